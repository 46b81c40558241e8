//! Tracks why watches cannot see, and raises the `blind` and `resumed` alerts.
//!
//! Each watch has a [`Blindness`] with its current [`Cause`]s. New causes wait briefly in [`UnannouncedCauses`], so
//! that one failure gives one alert, however many watches and cameras it affects.

use std::time::Duration;

use super::watch::Watch;
use super::{Monitor, PendingAlert};
use crate::clock::Time;
use crate::events::AlertKind;
use crate::text::list_some;

/// Cameras that fail together are not all noticed in the same round, so a `blind` alert waits this long for more.
const GROUPING_WINDOW: Duration = Duration::from_secs(1);

/// The kinds of reason why a watch is blind. Causes of the same kind share an alert.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CauseKind {
    /// The watch has no camera at all.
    NoCamera,
    /// A camera is stale or gone, or its frames cannot be decoded.
    CameraLost,
    /// A camera's picture may hide what is there, or could not be made.
    CameraInDoubt,
    /// A model call failed.
    ModelFault,
    /// The model answered with neither yes nor no.
    NoVerdict,
    /// Frames have waited too long for their verdicts.
    Behind,
    /// The node is shutting down, or has hit a bug.
    Stopped,
}

/// One reason why a watch is blind.
#[derive(Debug, Clone)]
pub struct Cause {
    /// Decides which causes are grouped, and which count as new.
    pub kind: CauseKind,
    /// The topic of the affected camera. `None` if the cause affects every camera.
    pub camera: Option<String>,
    /// The description for the user.
    pub text: String,
    /// From when frames have gone without a verdict.
    pub since: Time,
}

impl Cause {
    /// Whether one alert covers both causes. A second camera that fails needs its own alert. A model that fails on a
    /// second camera does not.
    fn is_same_as(&self, other: &Self) -> bool {
        let is_per_camera = matches!(self.kind, CauseKind::CameraLost | CauseKind::CameraInDoubt);
        self.kind == other.kind && (!is_per_camera || self.camera == other.camera)
    }
}

/// One watch's blindness. It lasts from its first cause until all have passed and every camera has a verdict.
#[derive(Default)]
pub struct Blindness {
    /// When the blindness began. `None` while the watch is not blind.
    pub since: Option<Time>,
    causes: Vec<Cause>,
}

impl Blindness {
    /// Replaces the current causes, and returns those that need to be announced.
    pub fn update(&mut self, causes: Vec<Cause>) -> Vec<Cause> {
        let is_new = |new: &&Cause| {
            // Most other causes leave a backlog behind, so it is not announced for a watch that is already blind.
            let is_aftermath = new.kind == CauseKind::Behind && self.since.is_some();
            !is_aftermath && !self.causes.iter().any(|old| old.is_same_as(new))
        };
        let new_causes: Vec<_> = causes.iter().filter(is_new).cloned().collect();
        self.since = self.since.or(new_causes.iter().map(|cause| cause.since).min());
        self.causes = causes;
        new_causes
    }

    /// Ends the blindness if it has no cause left, and returns when it began.
    pub fn resume(&mut self) -> Option<Time> {
        self.since.take_if(|_| self.causes.is_empty())
    }

    /// Why the watch is blind, or `None` if it is not.
    pub fn describe(&self) -> Option<String> {
        self.since?;
        Some(describe(self.causes.iter()).unwrap_or_else(|| "it is waiting for a verdict on the current frames".into()))
    }

    /// The causes that affect the camera with this topic, if any.
    pub fn describe_for(&self, camera: &str) -> Option<String> {
        describe(self.causes.iter().filter(|cause| cause.camera.as_deref().is_none_or(|other| other == camera)))
    }
}

/// The new causes of all watches, while they wait to be announced.
#[derive(Default)]
pub struct UnannouncedCauses {
    /// Each cause, with the id and condition of its watch.
    waiting: Vec<((String, String), Cause)>,
    first_added: Option<Time>,
}

impl UnannouncedCauses {
    /// Adds a cause. The first one starts the grouping window.
    pub fn add(&mut self, watch: (String, String), cause: Cause, now: Time) {
        self.first_added.get_or_insert(now);
        self.waiting.push((watch, cause));
    }

    /// Whether the grouping window has passed.
    pub fn is_due(&self, now: Time) -> bool {
        self.first_added.is_some_and(|time| now.since(time) >= GROUPING_WINDOW)
    }

    /// Removes the causes, and returns one alert for each kind, naming all the watches and cameras that it affects.
    pub fn take_alerts(&mut self) -> Vec<PendingAlert> {
        self.first_added = None;
        let mut alerts = Vec::new();
        while let Some(kind) = self.waiting.first().map(|(_, cause)| cause.kind) {
            let (watches, causes): (Vec<_>, Vec<_>) =
                self.waiting.extract_if(.., |(_, cause)| cause.kind == kind).unzip();
            let cameras = distinct(causes.iter().filter_map(|cause| cause.camera.clone()));
            let text = match kind {
                // These causes quote what the model said of a picture. An alert without that picture could not be
                // forgotten or hidden with its place.
                CauseKind::NoVerdict => format!(
                    "the model gave no verdict on {}; `lookout watch --list` has its words",
                    list_some(&cameras, ", ", 8)
                ),
                _ => describe(causes.iter()).unwrap_or_default(),
            };
            alerts.push(PendingAlert {
                cameras,
                gap: causes.iter().map(|cause| cause.since).min().map(|since| (since, None)),
                ..PendingAlert::new(AlertKind::Blind, distinct(watches), text)
            });
        }
        alerts
    }
}

impl Monitor {
    /// Raises `blind` for the new causes, and `resumed` for the watches that have none left.
    pub(super) fn update_blindness(&mut self, now: Time) {
        self.update_causes(now);
        if self.unannounced_causes.is_due(now) {
            self.alerts.extend(self.unannounced_causes.take_alerts());
        }
        let (mut resumed, mut topics, mut from) = (Vec::new(), Vec::new(), now);
        for watch in self.watches.iter_mut().filter(|watch| !watch.is_off && watch.has_verdicts(now)) {
            let Some(since) = watch.blindness.resume() else { continue };
            resumed.push(watch.id_and_condition());
            topics.extend(watch.counted_cameras(now).map(|camera| camera.topic.clone()));
            from = from.min(since);
        }
        let text = format!("watching {}", list_some(&distinct(topics), ", ", 8));
        self.announce(PendingAlert {
            gap: Some((from, Some(now))),
            ..PendingAlert::new(AlertKind::Resumed, resumed, text)
        });
    }

    /// Recomputes every watch's causes, and collects the new ones for announcement.
    pub(super) fn update_causes(&mut self, now: Time) {
        let causes: Vec<_> = self.watches.iter().map(|watch| self.causes_for(watch, now)).collect();
        for (watch, causes) in self.watches.iter_mut().zip(causes) {
            for cause in watch.blindness.update(causes) {
                self.unannounced_causes.add(watch.id_and_condition(), cause, now);
            }
        }
    }

    fn causes_for(&self, watch: &Watch, now: Time) -> Vec<Cause> {
        let since = self.examined_until(watch);
        let for_all_cameras = |kind, text: &str| Cause { kind, camera: None, text: text.to_owned(), since };
        if let Some(cause) = &self.stopped {
            return vec![for_all_cameras(CauseKind::Stopped, cause)];
        }
        if watch.is_off {
            return Vec::new();
        }
        let mut causes = watch.causes_of_blindness(&self.no_camera_reason, now);
        if let Some(fault) = self.model.fault() {
            causes.push(for_all_cameras(CauseKind::ModelFault, fault));
        } else if self.is_behind(watch, now) {
            causes.push(for_all_cameras(CauseKind::Behind, &self.describe_backlog(now)));
        }
        causes
    }
}

fn describe<'a>(causes: impl Iterator<Item = &'a Cause>) -> Option<String> {
    let texts = distinct(causes.map(|cause| &cause.text));
    (!texts.is_empty()).then(|| list_some(&texts, "; ", 4))
}

/// Removes duplicates, keeping the first of each in its place.
fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
