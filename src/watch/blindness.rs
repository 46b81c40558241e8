//! Why a watch cannot see, and which of those reasons are news.

use std::sync::Arc;

use crate::clock::Time;
use crate::text::list_some;

#[derive(Clone)]
pub struct Cause {
    /// `None` if it affects the whole watch.
    pub camera: Option<Arc<str>>,
    /// Stays the same for as long as the cause does, where the text has figures that change.
    pub kind: String,
    pub text: String,
    /// From when frames have gone without a verdict.
    pub since: Time,
}

impl Cause {
    pub fn of_watch(kind: impl Into<String>, text: String, since: Time) -> Self {
        Self { camera: None, kind: kind.into(), text, since }
    }

    /// Its kind is its text up to the first figure or list.
    pub fn of_camera(camera: &Arc<str>, text: String, since: Time) -> Self {
        let kind = text.replace(&**camera, "").chars().take_while(|&c| !c.is_ascii_digit() && c != ';').collect();
        Self { camera: Some(camera.clone()), kind, text, since }
    }
}

#[derive(Default)]
pub struct Blindness {
    causes: Vec<Cause>,
    /// Whether the last alert of the two kinds was `blind`, and not `resumed`.
    is_announced: bool,
}

impl Blindness {
    /// Takes the causes that there are now, and returns the new ones.
    pub fn update(&mut self, causes: Vec<Cause>) -> Vec<Cause> {
        let is_new = |new: &&Cause| !self.causes.iter().any(|old| old.camera == new.camera && old.kind == new.kind);
        let news: Vec<_> = causes.iter().filter(is_new).cloned().collect();
        self.is_announced |= !news.is_empty();
        self.causes = causes;
        news
    }

    /// Notes an alert for a gap that is already over.
    pub fn note_gap(&mut self) {
        self.is_announced = true;
    }

    /// Ends the blindness if it has no cause left, and says whether it did.
    pub fn resume(&mut self) -> bool {
        self.causes.is_empty() && std::mem::take(&mut self.is_announced)
    }

    pub fn has_cause(&self) -> bool {
        !self.causes.is_empty()
    }

    pub fn describe(&self) -> Option<String> {
        let waiting = || "it waits for a verdict on the present frames".into();
        self.is_announced.then(|| join(self.causes.iter()).unwrap_or_else(waiting))
    }

    pub fn describe_for(&self, camera: &str) -> Option<String> {
        join(self.causes.iter().filter(|cause| cause.camera.as_deref().is_none_or(|other| other == camera)))
    }
}

fn join<'a>(causes: impl Iterator<Item = &'a Cause>) -> Option<String> {
    let texts: Vec<_> = causes.map(|cause| &cause.text).collect();
    (!texts.is_empty()).then(|| list_some(&texts, "; ", 4))
}
