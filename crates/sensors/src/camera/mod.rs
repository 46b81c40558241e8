//! The robot's cameras: which there are, whether they are live, and what they saw.
//!
//! `discovery` groups image topics into cameras. The `Registry` picks the topics to follow, and has
//! an `ImageStream` for each. A stream works out when each frame was taken, whether the camera is
//! stale, frozen or shared by two drivers, and keeps its `History`. [`Cameras`] is the locked front
//! of all this, and hands out [`CameraFrame`]s.

mod coverage;
mod discovery;
mod freeze;
mod gone;
mod history;
mod registry;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::keyframes::{Keyframe, Thumbnail};
use super::senders::ReceivedMessage;
use super::{Moment, Stamp, Subscription};
use crate::blocking::off_thread;
use crate::clock::{Clock, Time};
use crate::doubt::Doubt;
use crate::wait::{self, MAX_DELAY};
pub use coverage::Coverage;
pub use discovery::{Alignment, CameraSelection, DepthSource, ImageTopicInfo};
pub use gone::GoneCamera;
pub use history::HistoryLimits;
use lookout_frame::{Frame, FrameError};
use registry::{IsOtherRobots, Registry};

/// How long a question waits when no camera is live: one may have started just now.
const LAST_CHANCE: Duration = Duration::from_secs(1);
/// Depth that is this near to its picture is used at once.
const NEAR_ENOUGH: Duration = Duration::from_millis(50);

/// The bytes of a raw picture of one colour repeat after this many, whatever the size of its pixels.
const PLAIN_PERIOD: usize = 12;

/// A frame, with its camera and its time.
#[derive(Debug, Clone)]
pub struct CameraFrame {
    /// The topic that carried it.
    pub topic: Arc<str>,
    /// The frame as it arrived.
    pub frame: Arc<Frame>,
    /// When it was taken, on the engine's clock.
    pub time: Time,
    /// What its stamp is good for.
    pub stamp: Stamp,
    /// Why it may not be this camera's, or of this time. Its light is judged when it is decoded.
    pub doubt: Doubt,
}

/// A camera's health.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CameraStatus {
    /// The topic in use, which is also the camera's name.
    pub topic: String,
    /// Why the camera has no current frame; `None` while it is live.
    pub stale: Option<String>,
    /// Why its frames cannot be trusted, though they are current.
    #[serde(default)]
    pub doubt: Option<String>,
    /// The age of its newest usable frame, in seconds.
    pub age_s: Option<f64>,
    /// Frames a second, over the last few.
    pub rate_hz: Option<f64>,
    /// What was wrong with the last bad frame.
    pub last_fault: Option<String>,
    /// Whether the publishers are reliable; `None` without one.
    pub reliable: Option<bool>,
    /// The depth topic that goes with it.
    pub depth: Option<String>,
    /// Which way it looks, seen from the robot, if TF tells. Only the engine's status has it.
    #[serde(default)]
    pub facing: Option<String>,
    /// Whether it goes out with questions that name no camera.
    pub is_view: bool,
    /// A name that stays the same when the camera falls back on another of its topics.
    #[serde(skip)]
    pub key: String,
    /// Whether its messages are coming, even if they give no current frame.
    #[serde(skip)]
    pub is_receiving: bool,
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

/// What the history holds of one camera.
pub struct RecentFrames {
    /// Oldest first.
    pub keyframes: Vec<Keyframe>,
    pub newest: CameraFrame,
    pub coverage: Coverage,
}

/// All cameras and their history.
pub struct Cameras {
    clock: Arc<dyn Clock>,
    registry: Mutex<Registry>,
    changed: Notify,
}

impl Cameras {
    /// The health of every camera.
    pub fn status(&self) -> Vec<CameraStatus> {
        self.registry.lock().status(self.clock.now())
    }

    /// The cameras that have had frames in this run and are gone, until they come back or are dismissed.
    pub fn gone(&self) -> Vec<GoneCamera> {
        self.registry.lock().gone.all()
    }

    /// Takes a camera off the list of those that are gone.
    pub fn dismiss(&self, topic: &str) {
        self.registry.lock().gone.dismiss(topic);
    }

    /// The named cameras, each once. Without names, they are those that go out with every question.
    pub fn select(&self, names: Option<&[String]>) -> Result<Vec<CameraStatus>, CameraError> {
        self.registry.lock().select(names, self.clock.now())
    }

    /// The newest frame of a live camera. Without a name, it is that of the first live one.
    pub fn current(&self, name: Option<&str>) -> Result<CameraFrame, CameraError> {
        self.registry.lock().current(name, self.clock.now())
    }

    /// All frames that are kept of a camera, live or not, oldest first. There is at least one.
    pub fn past(&self, name: Option<&str>) -> Result<Vec<CameraFrame>, CameraError> {
        self.registry.lock().past(name, self.clock.now())
    }

    /// The time since a frame was taken.
    pub fn age(&self, frame: &CameraFrame) -> Duration {
        self.clock.now().since(frame.time)
    }

    /// The keyframes of a camera, live or not.
    pub fn recall(&self, name: Option<&str>) -> Result<RecentFrames, CameraError> {
        self.registry.lock().recall(name, self.clock.now())
    }

    /// Keeps a keyframe in the history, with the depth that goes with it.
    pub(super) fn keep(&self, keyframe: &Keyframe) {
        self.registry.lock().keep(keyframe, self.clock.now());
    }

    /// Keeps the depth that goes with a frame, so that it can be measured in later.
    pub fn keep_depth_for(&self, frame: &CameraFrame) {
        self.registry.lock().keep_depth_for(frame);
    }

    /// Judges the light in each camera's current frame, for where the cameras are not sampled.
    pub async fn judge_light(&self) {
        for frame in self.status().into_iter().filter_map(|camera| self.current(Some(&camera.topic)).ok()) {
            let data = frame.frame.clone();
            if let Ok(thumbnail) = off_thread(move || Thumbnail::of_frame(&data)).await {
                self.note_light(&frame, &thumbnail);
            }
        }
    }

    /// Judges the light in a frame, for its camera's status.
    pub fn note_light(&self, frame: &CameraFrame, thumbnail: &Thumbnail) {
        self.registry.lock().note_light(frame, thumbnail.check_light(&frame.topic));
    }

    /// Notes that a frame was compared with the last, and whether nothing had changed.
    pub(super) fn note_sample(&self, frame: &CameraFrame, is_still: bool) {
        self.registry.lock().note_sample(frame, is_still, self.clock.now());
    }

    /// Waits, briefly, for cameras that are too new to have shown whether they work.
    pub async fn settle(&self, names: Option<&[String]>) {
        let last_chance = self.clock.now() + LAST_CHANCE;
        while !self.clock.is_stopped() {
            let changed = self.changed.notified();
            let now = self.clock.now();
            let Some(until) = self.registry.lock().unsettled_until(names, last_chance, now) else { return };
            let _ = tokio::time::timeout(until.since(now), changed).await;
        }
    }

    /// Says that there is no camera, and where they were looked for.
    pub fn describe_absence(&self) -> String {
        self.registry.lock().describe_absence()
    }

    /// Says that there are more cameras than can be followed, if there are.
    pub fn limit_reached(&self) -> Option<String> {
        self.registry.lock().limit_reached()
    }

    /// The depth that goes with a frame's camera, and its frame nearest in time, if it has any.
    pub fn depth_for(&self, frame: &CameraFrame) -> Option<(DepthSource, Option<CameraFrame>)> {
        self.registry.lock().depth_for(frame, self.clock.now())
    }

    /// The nearest frame of the camera that a depth frame's topic is aligned with by its name.
    pub fn aligned_by_name_with(&self, depth: &CameraFrame) -> Option<CameraFrame> {
        self.registry.lock().aligned_by_name_with(depth, self.clock.now())
    }

    /// Waits for the depth that goes with a frame, if that may still be on its way.
    pub async fn wait_for_depth(&self, frame: &CameraFrame) {
        let is_behind = || {
            let newest = self.past(Some(&self.depth_for(frame)?.0.topic)).ok()?.pop()?;
            Some(newest.time < frame.time && (NEAR_ENOUGH..=MAX_DELAY).contains(&newest.apart_from(frame)))
        };
        wait::while_behind(|| is_behind() == Some(true), &self.changed, frame.time, &*self.clock).await;
    }

    /// Each depth camera's frame that is nearest in time.
    pub fn depths_near(&self, frame: &CameraFrame) -> Vec<CameraFrame> {
        self.registry.lock().depths_near(frame)
    }

    /// Drops a frame whose fault showed only when it was decoded.
    pub fn discard(&self, frame: &CameraFrame, fault: &FrameError) {
        self.registry.lock().discard(frame, fault, self.clock.now());
    }

    pub(super) fn new(selection: CameraSelection, limits: HistoryLimits, clock: Arc<dyn Clock>) -> Self {
        Self { registry: Mutex::new(Registry::new(selection, limits, clock.now())), changed: Notify::new(), clock }
    }

    /// Takes the image topics that exist now, and returns those to subscribe to.
    pub(super) fn follow(
        &self,
        advertised: Vec<ImageTopicInfo>,
        is_other_robots: IsOtherRobots<'_>,
    ) -> Vec<Subscription> {
        let wanted = self.registry.lock().follow(advertised, is_other_robots, self.clock.now());
        self.changed.notify_waiters();
        wanted
    }

    /// The `camera_info` topics that measuring distances needs.
    pub(super) fn calibration_topics(&self, has_clouds: bool) -> Vec<String> {
        self.registry.lock().calibration_topics(has_clouds, self.clock.now())
    }

    /// Notes the `frame_id` of a `camera_info`, by which depth is paired.
    pub(super) fn note_calibration(&self, topic: &str, frame_id: &str) {
        self.registry.lock().note_calibration(topic, frame_id);
    }

    /// Notes that a topic's next frames will be skipped, unless they are needed.
    pub(super) fn begin_skip(&self, topic: &str) -> bool {
        self.registry.lock().begin_skip(topic)
    }

    /// Stores a frame, or notes what is wrong with it.
    pub(super) fn receive(&self, frame: Frame, delivery: ReceivedMessage<'_>, is_other_robots: impl Fn(&str) -> bool) {
        self.registry.lock().receive(frame.unwrap_embedded_jpeg(), delivery, is_other_robots, self.clock.now());
        self.changed.notify_waiters();
    }
}

impl CameraFrame {
    /// A frame of which no more is known than its time.
    pub fn new(topic: Arc<str>, frame: Frame, time: Time) -> Self {
        Self { topic, frame: Arc::new(frame), time, stamp: Stamp::Unusable, doubt: Doubt::default() }
    }

    pub fn moment(&self) -> Moment {
        Moment { time: self.time, stamp: self.stamp }
    }

    /// Whether two frames from different places have the same stamp and the same data. Two cameras
    /// that show one plain colour do not count.
    fn is_twin_of(&self, other: &Self) -> bool {
        let (header, data) = (&self.frame.header, &self.frame.data.0);
        let is_plain = || data.get(PLAIN_PERIOD..).is_none_or(|rest| data.starts_with(rest));
        header.stamp_ns > 0
            && header.stamp_ns == other.frame.header.stamp_ns
            && header.frame_id != other.frame.header.frame_id
            && *data == other.frame.data.0
            && !is_plain()
    }

    /// How far apart two frames were taken.
    pub fn apart_from(&self, other: &Self) -> Duration {
        self.moment().apart_from(other.moment())
    }
}
