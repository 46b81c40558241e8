//! One [`Watch`] inside the monitor. It keeps a [`WatchedCamera`] for each of its cameras, its [`Incidents`] and its
//! [`Blindness`], and turns verdicts into `triggered` and `cleared` alerts.

use std::collections::BTreeMap;
use std::time::Duration;

use super::blindness::{Blindness, Cause, CauseKind};
use super::incident::{Incidents, JudgedFrame, OUT_OF_VIEW_TIMEOUT};
use super::queue::QueuedPicture;
use super::sampled_camera::SampledCamera;
use super::watched_camera::{FIRST_FRAME_TIMEOUT, WatchedCamera};
use super::{CameraStateEntry, PendingAlert, PictureResult, Verdict, WatchNumber};
use crate::clock::Time;
use crate::events::{AlertKind, PeriodKind};
use crate::frame::Region;
use crate::watch::definition::Definition;

/// Cameras that are live within this time of the watch's first live camera are expected at once, without probation.
const START_WINDOW: Duration = Duration::from_secs(2);

/// The state of one active watch.
pub struct Watch {
    /// Identifies the watch in the queue and in results.
    pub number: WatchNumber,
    /// What the user asked for.
    pub definition: Definition,
    /// The watch's cameras, by key.
    pub cameras: BTreeMap<String, WatchedCamera>,
    /// Whether and why the watch cannot see.
    pub blindness: Blindness,
    /// Whether the watch has raised `triggered`, and no `cleared` since.
    pub is_triggered: bool,
    /// Whether it is outside its hours, or no picture is taken.
    pub is_off: bool,
    /// Why no picture is taken, if that is so on purpose.
    pub private: Option<String>,
    /// Whether the watch has a place, and the robot is not known to be in it.
    pub is_robot_away: bool,
    /// How many calls the watch has had a part in.
    pub calls: u64,
    /// The entries that the driver has yet to take. Only a watch over a bag uses them.
    pub timeline: Vec<CameraStateEntry>,
    /// The places of small things from before a restart, by camera key. They wait here until their camera is back.
    pub restored_small_things: BTreeMap<String, Vec<Region>>,
    /// The occurrences of its condition that are not known to be over.
    pub incidents: Incidents,
    /// Whether the user has named its cameras, here or for the whole node.
    pub has_named_cameras: bool,
    started: Time,
    /// When any of the watch's cameras was first live.
    first_frame: Option<Time>,
}

impl Watch {
    /// A watch with no cameras yet. `has_named_cameras` says whether the user has named the node's cameras.
    pub fn new(number: WatchNumber, definition: Definition, has_named_cameras: bool, now: Time) -> Self {
        Self {
            number,
            has_named_cameras: has_named_cameras || definition.cameras.is_some(),
            definition,
            cameras: BTreeMap::new(),
            blindness: Blindness::default(),
            is_triggered: false,
            is_off: false,
            private: None,
            is_robot_away: false,
            calls: 0,
            timeline: Vec::new(),
            restored_small_things: BTreeMap::new(),
            incidents: Incidents::default(),
            started: now,
            first_frame: None,
        }
    }

    /// The pair by which a [`PendingAlert`] names this watch.
    pub fn id_and_condition(&self) -> (String, String) {
        (self.definition.id.clone(), self.definition.condition.clone())
    }

    /// Takes the cameras as they are in this round.
    pub fn update_cameras(&mut self, all: &BTreeMap<String, SampledCamera>, now: Time) {
        let names = self.definition.cameras.as_ref();
        let is_chosen = |camera: &&SampledCamera| match names {
            Some(names) => names.iter().any(|name| camera.input.names.contains(name)),
            None => camera.input.is_view,
        };
        for (key, camera) in all.iter().filter(|(_, camera)| is_chosen(camera)) {
            let new = || WatchedCamera::new(&camera.input.topic, self.has_named_cameras, now);
            // A camera that is first met while no picture is taken has the same gap as the others.
            if let Some(cause) = self.private.as_ref().filter(|_| !self.cameras.contains_key(key)) {
                let entry = CameraStateEntry::new(key, &camera.input.topic, now, Some(PeriodKind::Blind));
                self.timeline.push(CameraStateEntry { text: cause.clone(), ..entry });
            }
            let watched = self.cameras.entry(key.clone()).or_insert_with(new);
            watched.small_things.extend(self.restored_small_things.remove(key).unwrap_or_default());
        }
        self.cameras.retain(|key, watched| {
            let camera = all.get(key).filter(is_chosen);
            let was_lost = watched.lost.is_some();
            watched.update(camera, self.is_off, now);
            match &watched.lost {
                None => {
                    let first_frame = *self.first_frame.get_or_insert(now);
                    watched.is_expected |= now.since(first_frame) < START_WINDOW;
                }
                Some(cause) if !was_lost && !self.is_off => {
                    watched.lost_at = Some(now);
                    self.incidents.forget_unannounced(key);
                    let entry =
                        CameraStateEntry::new(key, &watched.topic, watched.last_frame(), Some(PeriodKind::Blind));
                    self.timeline.push(CameraStateEntry { text: cause.clone(), ..entry });
                }
                Some(_) => {}
            }
            // Each name always has a camera in the round, if only a placeholder that is marked as lost. So if a named
            // watch's key has disappeared, another key has taken its place.
            let is_replaced = camera.is_none() && names.is_some();
            if is_replaced || !watched.counts(now) {
                self.incidents.forget_camera(key);
            }
            camera.is_some() || (watched.counts(now) && !is_replaced)
        });
    }

    /// Switches the watch off or on, according to its hours and to `private`, which says why no picture is taken.
    ///
    /// When it comes back on, it forgets its verdicts, as anything may have happened in between. After its hours it
    /// forgets its incidents too. They outlast a private place, as a patrol may pass through one on each lap.
    pub fn set_off(&mut self, is_outside_hours: bool, private: Option<String>, now: Time) {
        let is_off = is_outside_hours || private.is_some();
        for (key, camera) in &mut self.cameras {
            if is_off && !self.is_off {
                // Whoever looks through a bag must learn that a part of it was left out.
                let kind = private.as_ref().filter(|_| !is_outside_hours).map(|_| PeriodKind::Blind);
                let text = private.clone().unwrap_or_default();
                self.timeline.push(CameraStateEntry { text, ..CameraStateEntry::new(key, &camera.topic, now, kind) });
            } else if self.is_off && !is_off {
                // This cannot be done when the watch goes off, as verdicts on its last frames still arrive after that.
                camera.forget_verdict();
                if self.private.is_some() {
                    camera.restart(now);
                    self.incidents.forget_unannounced(key);
                } else {
                    self.incidents = Incidents::default();
                }
            }
        }
        (self.is_off, self.private) = (is_off, private);
    }

    /// Takes the model's answer for a picture, and returns the alert that it raises, if any.
    pub fn record(&mut self, queued: &QueuedPicture, result: PictureResult, now: Time) -> Option<PendingAlert> {
        let PictureResult { verdict, words, picture, viewpoint, point, is_elsewhere, .. } = result;
        let camera = self.cameras.get_mut(&queued.camera)?;
        if let (None, Some(picture)) = (queued.crop, &picture) {
            (camera.size, camera.delay) = (Some(picture.evidence.size), Some(now.since(queued.time)));
        }
        if is_elsewhere {
            camera.note_thing_elsewhere(queued);
        }
        if !camera.record(queued, &verdict, now) {
            return None;
        }
        let frame = JudgedFrame { camera: &queued.camera, time: queued.time, viewpoint };
        let mut entry = CameraStateEntry::new(&queued.camera, &camera.topic, queued.time, None);
        let cameras = vec![camera.topic.clone()];
        let kind = match verdict {
            Verdict::Yes => {
                let incident = self.incidents.note_yes(frame, point);
                let is_new = !incident.is_announced && queued.time.since(incident.since) >= self.definition.duration();
                incident.is_announced |= is_new;
                if incident.is_announced {
                    let evidence = picture.iter().map(|picture| picture.evidence.clone()).collect();
                    let incident_since = is_new.then_some(incident.since);
                    entry = CameraStateEntry {
                        kind: Some(PeriodKind::Held),
                        text: words.clone(),
                        evidence,
                        incident_since,
                        ..entry
                    };
                }
                // A slow model can answer for a frame from before a gap. That must not start a count that spans the
                // gap.
                if camera.lost_at.is_some_and(|lost_at| queued.time < lost_at) {
                    self.incidents.forget_unannounced(&queued.camera);
                }
                is_new.then_some(AlertKind::Triggered)
            }
            Verdict::No => {
                self.incidents.note_no(frame, OUT_OF_VIEW_TIMEOUT + self.definition.duration());
                (self.is_triggered && self.is_all_cleared(now)).then_some(AlertKind::Cleared)
            }
            Verdict::Unknown(_, text) => {
                entry = CameraStateEntry { kind: Some(PeriodKind::Blind), text, ..entry };
                None
            }
        };
        self.timeline.push(entry);
        let kind = kind?;
        self.is_triggered = kind == AlertKind::Triggered;
        Some(PendingAlert {
            cameras,
            frame_time: Some(queued.time),
            picture,
            ..PendingAlert::new(kind, vec![self.id_and_condition()], words)
        })
    }

    /// Whether every announced incident is known to be over. That needs a no from every camera.
    fn is_all_cleared(&self, now: Time) -> bool {
        !self.incidents.is_any_announced()
            && !self.is_any_starting(now)
            && self.counted_cameras(now).all(|camera| camera.holds() == Some(false))
    }

    /// Whether a camera must be examined even though its view has not changed. A verdict from before `recheck_before`
    /// is due for a recheck, and a frame that got no verdict is tried again after `retry_after`.
    pub fn needs_check(&self, key: &str, recheck_before: Time, retry_after: Duration, now: Time) -> bool {
        let Some(camera) = self.cameras.get(key) else { return false };
        let may_have_lasted = |since| camera.last_frame().since(since) >= self.definition.duration();
        match camera.verdict() {
            None => true,
            Some((Verdict::Unknown(..), time)) if !camera.is_in_doubt() => now.since(time) >= retry_after,
            Some((_, time)) if camera.is_in_doubt() => time < recheck_before,
            Some((_, time)) => {
                time < recheck_before
                    // A `cleared` alert is raised only by a verdict, so one more frame is needed.
                    || (self.is_triggered && self.is_all_cleared(now))
                    || (!camera.places_to_track().is_empty() && !camera.is_unchanged())
                    || self.incidents.unannounced_since(key).is_some_and(may_have_lasted)
            }
        }
    }

    /// The causes of blindness that lie with this watch's cameras. `no_camera_reason` is used if it has none.
    pub fn causes_of_blindness(&self, no_camera_reason: &str, now: Time) -> Vec<Cause> {
        if self.cameras.is_empty() && now.since(self.started) >= FIRST_FRAME_TIMEOUT {
            return vec![Cause {
                kind: CauseKind::NoCamera,
                camera: None,
                text: no_camera_reason.into(),
                since: self.started,
            }];
        }
        // If no camera counts, the faults of all are reported.
        let has_none = self.counted_cameras(now).next().is_none();
        let relevant =
            self.cameras.values().filter(|camera| (has_none || camera.counts(now)) && !camera.is_starting(now));
        relevant.filter_map(WatchedCamera::cause_of_blindness).collect()
    }

    /// The cameras that affect the watch's state. See [`WatchedCamera::counts`].
    pub fn counted_cameras(&self, now: Time) -> impl Iterator<Item = &WatchedCamera> {
        self.cameras.values().filter(move |camera| camera.counts(now))
    }

    /// Whether every camera has a yes or a no.
    pub fn has_verdicts(&self, now: Time) -> bool {
        self.counted_cameras(now).next().is_some() && self.counted_cameras(now).all(|camera| camera.holds().is_some())
    }

    /// Whether the watch is not blind, the robot is in its place, and every camera has a no that still applies.
    pub fn is_clear(&self, max_age: Duration, now: Time) -> bool {
        self.blindness.since.is_none()
            && !self.is_robot_away
            && self.has_verdicts(now)
            && !self.is_any_starting(now)
            && self.counted_cameras(now).all(|camera| camera.is_clear(max_age, now))
    }

    fn is_any_starting(&self, now: Time) -> bool {
        self.cameras.values().any(|camera| camera.is_starting(now))
    }
}
