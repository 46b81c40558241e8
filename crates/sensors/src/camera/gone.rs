//! Decides when a camera that was live in this run is gone, and lists those that are.
//!
//! A camera whose topics have left the graph is first reported as stale, as it may be restarting. After some minutes
//! it [is forgotten](is_forgotten), and from then on it is gone: questions no longer wait for it or mention it.
//! [`GoneCameras`] keeps a note of it, so that an operator who comes back later still learns of the loss.

use std::time::Duration;

use crate::clock::Time;

/// How long after its last frame a camera that has left the graph is forgotten. Until then it is reported as stale.
const FORGET_AFTER: Duration = Duration::from_secs(300);
/// The most gone cameras that are listed.
const MAX_GONE_CAMERAS: usize = 128;

/// Whether a topic that has left the graph is forgotten, given the `age` of its last frame and the history's `window`.
///
/// A robot that has lost all its cameras keeps reporting them, or it would look like one that never had any.
pub(super) fn is_forgotten(age: Duration, window: Duration, has_any_camera: bool) -> bool {
    has_any_camera && age >= FORGET_AFTER.max(window)
}

/// What is known of a camera that is gone.
#[derive(Debug, Clone)]
pub struct GoneCamera {
    /// The name that all its topics share.
    pub key: String,
    /// The topic that carried its last frame.
    pub topic: String,
    /// The `frame_id` of its last frame.
    pub frame_id: String,
    /// When its last frame was taken.
    pub last_seen: Time,
}

/// The cameras that are gone, in the order in which they went.
#[derive(Default)]
pub(super) struct GoneCameras(Vec<GoneCamera>);

impl GoneCameras {
    /// Adds the `candidates` to the list, and then removes every camera that
    /// `is_followed`, as it is still there or has come back.
    pub fn update(&mut self, candidates: Vec<GoneCamera>, is_followed: impl Fn(&GoneCamera) -> bool) {
        self.0.extend(candidates);
        self.0.retain(|camera| !is_followed(camera));
        self.0.drain(..self.0.len().saturating_sub(MAX_GONE_CAMERAS));
    }

    /// A copy of the list.
    pub fn all(&self) -> Vec<GoneCamera> {
        self.0.clone()
    }

    /// Takes a camera off the list.
    pub fn dismiss(&mut self, topic: &str) {
        self.0.retain(|camera| camera.topic != topic);
    }
}
