//! Why watches cannot see, and the one notice that each cause gets.

use std::time::Duration;

use super::Notice;
use crate::clock::Time;
use crate::events::AlertKind;
use crate::text::list_some;

/// Cameras that fail together are not all noticed in the same round. A notice waits this long for the others.
const GATHERING: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CauseKind {
    NoCamera,
    CameraLost,
    CameraInDoubt,
    ModelFault,
    NoVerdict,
    /// Frames have waited too long for their verdicts.
    Behind,
    Stopped,
}

#[derive(Debug, Clone)]
pub struct Cause {
    pub kind: CauseKind,
    /// `None` if it affects every camera.
    pub camera: Option<String>,
    pub text: String,
    /// From when frames have gone without a verdict.
    pub since: Time,
}

impl Cause {
    /// A second camera that fails is news. A second camera that a failing model gives no verdict on is not.
    fn is_same_as(&self, other: &Self) -> bool {
        let is_of_camera = matches!(self.kind, CauseKind::CameraLost | CauseKind::CameraInDoubt);
        self.kind == other.kind && (!is_of_camera || self.camera == other.camera)
    }
}

/// One watch's blindness. It lasts from its first cause until all have passed and every camera has a verdict.
#[derive(Default)]
pub struct Blindness {
    pub since: Option<Time>,
    causes: Vec<Cause>,
}

impl Blindness {
    /// Takes the causes that there are now, and returns the new ones.
    pub fn update(&mut self, causes: Vec<Cause>) -> Vec<Cause> {
        let is_new = |new: &&Cause| {
            // A backlog is the usual aftermath of any other cause.
            let is_aftermath = new.kind == CauseKind::Behind && self.since.is_some();
            !is_aftermath && !self.causes.iter().any(|old| old.is_same_as(new))
        };
        let news: Vec<_> = causes.iter().filter(is_new).cloned().collect();
        self.since = self.since.or(news.iter().map(|cause| cause.since).min());
        self.causes = causes;
        news
    }

    /// Ends the blindness if it has no cause left, and returns when it began.
    pub fn resume(&mut self) -> Option<Time> {
        self.since.take_if(|_| self.causes.is_empty())
    }

    pub fn describe(&self) -> Option<String> {
        let waiting = || "it waits for a verdict on the present frames".into();
        self.since.map(|_| describe(self.causes.iter()).unwrap_or_else(waiting))
    }

    pub fn describe_for(&self, camera: &str) -> Option<String> {
        describe(self.causes.iter().filter(|cause| cause.camera.as_deref().is_none_or(|other| other == camera)))
    }
}

/// The new causes of all watches, while they wait to be announced.
#[derive(Default)]
pub struct NewCauses {
    /// Each with its watch's id and condition.
    waiting: Vec<((String, String), Cause)>,
    first_added: Option<Time>,
}

impl NewCauses {
    pub fn add(&mut self, watch: (String, String), cause: Cause, now: Time) {
        self.first_added.get_or_insert(now);
        self.waiting.push((watch, cause));
    }

    pub fn is_due(&self, now: Time) -> bool {
        self.first_added.is_some_and(|time| now.since(time) >= GATHERING)
    }

    /// One notice for each kind of cause, which names all the watches and cameras that it affects.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.first_added = None;
        let mut notices = Vec::new();
        while let Some(kind) = self.waiting.first().map(|(_, cause)| cause.kind) {
            let (watches, causes): (Vec<_>, Vec<_>) =
                self.waiting.extract_if(.., |(_, cause)| cause.kind == kind).unzip();
            notices.push(Notice {
                cameras: distinct(causes.iter().filter_map(|cause| cause.camera.clone())),
                gap: causes.iter().map(|cause| cause.since).min().map(|since| (since, None)),
                ..Notice::new(AlertKind::Blind, distinct(watches), describe(causes.iter()).unwrap_or_default())
            });
        }
        notices
    }
}

fn describe<'a>(causes: impl Iterator<Item = &'a Cause>) -> Option<String> {
    let texts = distinct(causes.map(|cause| &cause.text));
    (!texts.is_empty()).then(|| list_some(&texts, "; ", 4))
}

/// Each item once, in the order in which they first come.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
