//! The robot's cameras: which there are, whether they are live, and what they saw.
//!
//! [`Cameras`] is told which image topics exist, says which to subscribe to, and is handed their
//! frames. All ages are measured from arrival on the monotonic clock, as stamps can be zero,
//! stand still or jump back.

mod discovery;
mod history;
mod registry;
mod stream;

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::frame::{Frame, FrameError};
pub use discovery::{Advertised, Alignment, DepthSource, Selection};
pub use history::HistoryLimits;
use registry::Registry;

/// How long a question waits when no camera is live: one may have started just now.
const LAST_CHANCE: Duration = Duration::from_secs(1);

/// A frame, with where and when it arrived.
#[derive(Debug, Clone)]
pub struct CameraFrame {
    /// The topic that carried it.
    pub topic: Arc<str>,
    /// The frame as it arrived.
    pub frame: Arc<Frame>,
    /// When it arrived.
    pub received: Instant,
}

/// A camera's health.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CameraStatus {
    /// The topic in use, which is also the camera's name.
    pub topic: String,
    /// Why the camera has no current frame; `None` while it is live.
    pub stale: Option<String>,
    /// Seconds since the last usable frame.
    pub age_s: Option<f64>,
    /// Frames a second, over the last few.
    pub rate_hz: Option<f64>,
    /// What was wrong with the last bad frame.
    pub last_fault: Option<String>,
    /// Whether the publishers are reliable; `None` without one.
    pub reliable: Option<bool>,
    /// The depth topic that goes with it.
    pub depth: Option<String>,
    /// Whether it goes out with questions that name no camera.
    pub is_view: bool,
}

/// Why a camera cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CameraError {
    /// No camera has that name.
    #[error("there is no camera {name:?}; {known}")]
    Unknown {
        /// The name that was asked for.
        name: String,
        /// The cameras that there are, in words.
        known: String,
    },
    /// There is no current frame, for the reason given.
    #[error("{0}")]
    Silent(String),
}

/// All cameras and their history.
pub struct Cameras {
    registry: Mutex<Registry>,
    changed: Notify,
}

impl Cameras {
    /// Cameras that have seen nothing yet.
    pub fn new(selection: Selection, limits: HistoryLimits) -> Self {
        Self { registry: Mutex::new(Registry::new(selection, limits, Instant::now())), changed: Notify::new() }
    }

    /// Takes the image topics that exist now, and returns those to subscribe to.
    pub fn survey(&self, advertised: Vec<Advertised>) -> Vec<Advertised> {
        let wanted = self.registry.lock().survey(advertised, Instant::now());
        self.changed.notify_waiters();
        wanted
    }

    /// The `camera_info` topics that measuring distances needs.
    pub fn calibration_topics(&self) -> Vec<String> {
        self.registry.lock().calibration_topics()
    }

    /// Stores a frame, or notes what is wrong with it.
    pub fn receive(&self, topic: &str, frame: Frame) {
        let checked = frame.check().map(|_| frame);
        self.registry.lock().receive(topic, checked, Instant::now());
        self.changed.notify_waiters();
    }

    /// Drops a frame whose fault showed only when it was decoded.
    pub fn discard(&self, shot: &CameraFrame, fault: &FrameError) {
        self.registry.lock().discard(shot, fault);
    }

    /// Waits, briefly, for cameras that are too new to have shown whether they work.
    pub async fn settle(&self, names: Option<&[String]>) {
        let last_chance = Instant::now() + LAST_CHANCE;
        loop {
            let changed = self.changed.notified();
            let Some(until) = self.registry.lock().unsettled_until(names, last_chance, Instant::now()) else { return };
            let _ = tokio::time::timeout_at(until.into(), changed).await;
        }
    }

    /// The health of every camera.
    pub fn status(&self) -> Vec<CameraStatus> {
        self.registry.lock().status(Instant::now())
    }

    /// The named cameras, each once, or else those that go out with every question.
    pub fn select(&self, names: Option<&[String]>) -> Result<Vec<CameraStatus>, CameraError> {
        self.registry.lock().select(names, Instant::now())
    }

    /// Says that there is no camera, and where they were looked for.
    pub fn absence(&self) -> String {
        self.registry.lock().absence()
    }

    /// The newest frame of a live camera; of the first live one if none is named.
    pub fn current(&self, name: Option<&str>) -> Result<CameraFrame, CameraError> {
        self.registry.lock().current(name, Instant::now())
    }

    /// All frames kept of a camera, live or not, oldest first. Never empty.
    pub fn past(&self, name: Option<&str>) -> Result<Vec<CameraFrame>, CameraError> {
        self.registry.lock().past(name, Instant::now())
    }

    /// The depth that goes with a frame's camera, and its frame nearest in time, if it has any.
    pub fn depth_for(&self, shot: &CameraFrame) -> Option<(DepthSource, Option<CameraFrame>)> {
        self.registry.lock().depth_for(shot, Instant::now())
    }
}

impl CameraFrame {
    /// The time since the frame arrived.
    pub fn age(&self) -> Duration {
        self.received.elapsed()
    }

    /// How far apart two frames were taken. Stamps are exact, but repeat when a bag loops or a
    /// clock stops, so they count only between frames that arrived together.
    pub fn apart_from(&self, other: &Self) -> Duration {
        let by_arrival = self.received.max(other.received) - self.received.min(other.received);
        let (mine, theirs) = (self.frame.header.stamp_ns, other.frame.header.stamp_ns);
        if mine == 0 || theirs == 0 || by_arrival > Duration::from_secs(1) {
            return by_arrival;
        }
        // A trace of the arrival gap breaks ties between equal stamps.
        Duration::from_nanos(mine.abs_diff(theirs)) + by_arrival / 1000
    }
}

/// Joins names for a message, and counts those past the first few.
pub fn list_some<T: AsRef<str>>(items: &[T], separator: &str, most: usize) -> String {
    let shown = items.iter().take(most).map(AsRef::as_ref).collect::<Vec<_>>().join(separator);
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown}{separator}and {more} more"),
    }
}
