//! The cameras that were live in this run, and are gone.
//!
//! A camera whose topics have left the graph is first reported as stale, as it may be restarting. After some minutes
//! the registry drops it, and from then on it is gone: questions no longer wait for it or mention it. [`GoneCameras`]
//! keeps a note of it, so that an operator who comes back later still learns of the loss.

use crate::clock::Time;

/// The most gone cameras that are listed.
const MAX_GONE_CAMERAS: usize = 128;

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
