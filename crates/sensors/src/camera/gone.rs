//! The cameras that were live in this run, and are gone.
//!
//! A camera whose topics have left the graph is first reported as stale, as it may be restarting. After some minutes
//! the registry drops it, and from then on it is gone: questions no longer wait for it or mention it. [`GoneCameras`]
//! keeps a note of it, so that an operator who comes back later still learns of the loss.

use crate::clock::Time;

const MAX_CAMERAS: usize = 128;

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

/// Oldest first.
#[derive(Default)]
pub struct GoneCameras(Vec<GoneCamera>);

impl GoneCameras {
    /// Takes the cameras that had frames until now. Of these and the earlier ones, it keeps those that do not exist.
    pub fn update(&mut self, until_now: Vec<GoneCamera>, exists: impl Fn(&GoneCamera) -> bool) {
        self.0.extend(until_now);
        self.0.retain(|camera| !exists(camera));
        self.0.truncate(MAX_CAMERAS);
    }

    pub fn all(&self) -> Vec<GoneCamera> {
        self.0.clone()
    }

    pub fn dismiss(&mut self, topic: &str) {
        self.0.retain(|camera| camera.topic != topic);
    }
}
