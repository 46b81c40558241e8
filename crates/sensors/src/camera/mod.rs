//! The robot's cameras: which there are, whether they are live, and what they saw.
//!
//! [`Cameras`] is what the rest of lookout uses. It hands out [`CameraFrame`]s, and a [`CameraStatus`] for each camera.
//! Behind its lock is the [`Registry`], which decides which topics to follow and has a stream for each.
//!
//! A *camera* is a group of image topics that carry the same pictures, such as raw and compressed. It is *live* while
//! it has a recent frame, and *stale* otherwise. The *views* are the cameras that go out with a question that names
//! no camera.
//!
//! - `discovery`: groups image topics into cameras, and pairs each camera with its depth.
//! - `registry`: follows the cameras, finds them by name, and reports on them.
//! - `stream`: dates one topic's frames, and says whether the topic is live.
//! - `freeze`: notices a driver that keeps repeating its last frame.
//! - `duplicates`: notices two cameras that send the same frames.
//! - `frame`: a frame with its topic and its time.
//! - `history`: the frames that are kept of one topic.
//! - `coverage`: the times for which we know whether a camera's scene changed.
//! - `gone`: when a camera that has disappeared is forgotten, and the list of those that are.

mod coverage;
mod discovery;
mod duplicates;
mod frame;
mod freeze;
mod gone;
mod history;
mod registry;
mod stream;

use std::sync::Arc;
use std::time::Duration;

use lookout_frame::{Frame, FrameError};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::keyframes::{Keyframe, Thumbnail};
use super::publishers::ReceivedMessage;
use super::{Subscription, Withheld};
use crate::blocking::off_thread;
use crate::clock::Clock;
use crate::wait::{self, MAX_DELAY};
use registry::{IsOtherRobots, Registry};

pub use coverage::Coverage;
pub(crate) use discovery::ImageTopicInfo;
pub use discovery::{Alignment, CameraSelection, DepthSource};
pub use frame::CameraFrame;
pub use gone::GoneCamera;
pub use history::HistoryLimits;

/// The least that a question waits when no camera is live, in case one has just started and is yet to be discovered.
const DISCOVERY_GRACE: Duration = Duration::from_secs(1);
/// A depth frame that was taken this close to a picture is good enough, so we do not wait for the next one.
const GOOD_DEPTH_GAP: Duration = Duration::from_millis(50);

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
    /// Frames per second, over the last few frames. It is `None` while the camera is stale.
    pub rate_hz: Option<f64>,
    /// What was wrong with the last bad frame.
    pub last_fault: Option<String>,
    /// Whether the publishers' QoS is reliable; `None` if the topic has no publisher.
    pub reliable: Option<bool>,
    /// The depth topic that goes with it.
    pub depth: Option<String>,
    /// Which way it faces on the robot, if TF says. [`Cameras`] leaves this `None`, and the engine fills it in.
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
        /// A description of the cameras that do exist.
        known: String,
    },
    /// There is no current frame, for the reason given.
    #[error("{0}")]
    Silent(String),
}

/// What the history holds of one camera.
pub struct RecentFrames {
    /// The keyframes, oldest first.
    pub keyframes: Vec<Keyframe>,
    /// The newest frame, which may be stale.
    pub newest: CameraFrame,
    /// When the camera was being sampled, and when its scene was still.
    pub coverage: Coverage,
}

/// All cameras and their history.
pub struct Cameras {
    clock: Arc<dyn Clock>,
    registry: Mutex<Registry>,
    /// Notified when a frame arrives, and each time the followed topics are updated.
    changed: Notify,
}

impl Cameras {
    /// The health of every camera.
    pub fn status(&self) -> Vec<CameraStatus> {
        self.registry.lock().status(self.clock.now())
    }

    /// The cameras that sent frames and then disappeared. Each stays listed until it comes back or is dismissed.
    pub fn gone(&self) -> Vec<GoneCamera> {
        self.registry.lock().gone.all()
    }

    /// Takes a camera off the list of those that are gone.
    pub fn dismiss(&self, topic: &str) {
        self.registry.lock().gone.dismiss(topic);
    }

    /// The status of the named cameras, without duplicates. If `names` is `None`, it is that of the views.
    pub fn select(&self, names: Option<&[String]>) -> Result<Vec<CameraStatus>, CameraError> {
        self.registry.lock().select(names, self.clock.now())
    }

    /// The newest frame of a live camera. Without a name, the first live view is used.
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

    /// Compresses the frames that the history has newly kept, other than each camera's last few. It blocks.
    pub fn compress_history(&self) {
        let frames = self.registry.lock().take_uncompressed();
        for original in frames {
            if let Some(compressed) = original.frame.compress() {
                self.registry.lock().replace_with_compressed(&original, compressed);
            }
        }
    }

    /// Keeps the depth that goes with a frame, so that distances in that frame can be measured later.
    pub fn keep_depth_for(&self, frame: &CameraFrame) {
        self.registry.lock().keep_depth_for(frame);
    }

    /// Checks whether each camera's current frame is too dark or too bright, and records that in its status.
    /// Sampling does this as it goes, so this is for callers that run without a sampler.
    pub async fn judge_light(&self) {
        for camera in self.status() {
            let Ok(frame) = self.current(Some(&camera.topic)) else { continue };
            let data = frame.frame.clone();
            if let Ok(thumbnail) = off_thread(move || Thumbnail::of_frame(&data)).await {
                self.note_light(&frame, &thumbnail);
            }
        }
    }

    /// Checks whether a frame is too dark or too bright, and records that in its camera's status.
    pub(crate) fn note_light(&self, frame: &CameraFrame, thumbnail: &Thumbnail) {
        self.registry.lock().note_light(frame, thumbnail.check_light(&frame.topic));
    }

    /// Records in a camera's [`Coverage`] that a frame was sampled, and whether the scene had stayed the same.
    pub(super) fn note_sample(&self, frame: &CameraFrame, is_still: bool) {
        self.registry.lock().note_sample(frame, is_still, self.clock.now());
    }

    /// Waits for up to a few seconds for cameras that are too new to have shown whether they work.
    /// If `names` is `None`, it waits for the views.
    pub async fn settle(&self, names: Option<&[String]>) {
        let grace_end = self.clock.now() + DISCOVERY_GRACE;
        while !self.clock.is_stopped() {
            let changed = self.changed.notified();
            let now = self.clock.now();
            let Some(until) = self.registry.lock().unsettled_until(names, grace_end, now) else { return };
            let _ = tokio::time::timeout(until.since(now), changed).await;
        }
    }

    /// Says that no camera was found, in which namespace we looked, and which image topics do exist.
    pub fn describe_absence(&self) -> String {
        self.registry.lock().describe_absence()
    }

    /// A warning if there are more cameras than can be followed.
    pub fn limit_reached(&self) -> Option<String> {
        self.registry.lock().limit_reached()
    }

    /// The depth topic of a frame's camera, or `None` if it has none.
    /// With it comes that topic's frame that is nearest in time, if it has sent any.
    pub fn depth_for(&self, frame: &CameraFrame) -> Option<(DepthSource, Option<CameraFrame>)> {
        self.registry.lock().depth_for(frame, self.clock.now())
    }

    /// If a depth topic's name says that it is aligned with a colour camera, as `aligned_depth_to_color`
    /// does, returns that camera's frame that is nearest in time to `depth`.
    pub fn aligned_by_name_with(&self, depth: &CameraFrame) -> Option<CameraFrame> {
        self.registry.lock().aligned_by_name_with(depth, self.clock.now())
    }

    /// Waits for the depth that goes with a frame, if that may still be on its way.
    pub async fn wait_for_depth(&self, frame: &CameraFrame) {
        wait::while_behind(|| self.is_depth_on_its_way(frame), &self.changed, frame.time, &*self.clock).await;
    }

    /// Whether a better depth frame for `frame` is likely to arrive. That is so if the newest one is older
    /// than `frame`, but not so much older that the depth topic seems to have stopped.
    fn is_depth_on_its_way(&self, frame: &CameraFrame) -> bool {
        let Some((source, _)) = self.depth_for(frame) else { return false };
        let Ok(depths) = self.past(Some(&source.topic)) else { return false };
        let Some(newest) = depths.last() else { return false };
        newest.time < frame.time && (GOOD_DEPTH_GAP..=MAX_DELAY).contains(&newest.apart_from(frame))
    }

    /// Each depth topic's frame that is nearest in time to `frame`.
    pub fn depths_near(&self, frame: &CameraFrame) -> Vec<CameraFrame> {
        self.registry.lock().depths_near(frame)
    }

    /// Drops a frame whose fault showed only when it was decoded.
    pub fn discard(&self, frame: &CameraFrame, fault: &FrameError) {
        self.registry.lock().discard(frame, fault, self.clock.now());
    }

    /// Starts with only the cameras that `selection` names. [`follow`](Self::follow) finds the others.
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

    /// Says why no frame is let in, or with `None` that frames are. No camera has a current frame meanwhile.
    pub(super) fn set_withheld(&self, withheld: Option<Withheld>) {
        self.registry.lock().set_withheld(withheld, self.clock.now());
    }

    /// Drops every frame.
    pub(super) fn forget(&self) {
        self.registry.lock().forget(self.clock.now());
    }

    /// Takes the topics that seem to be cameras of a type that cannot be decoded, to name them when one is missing.
    pub(super) fn note_unsupported(&self, topics: Vec<String>) {
        self.registry.lock().unsupported = topics;
    }

    /// The `camera_info` topics that are needed to measure distances.
    /// `has_clouds` says whether the robot publishes point clouds.
    pub(super) fn calibration_topics(&self, has_clouds: bool) -> Vec<String> {
        self.registry.lock().calibration_topics(has_clouds, self.clock.now())
    }

    /// Records the `frame_id` of a `camera_info` message, which helps to pair cameras with their depth.
    pub(super) fn note_calibration(&self, topic: &str, frame_id: &str) {
        self.registry.lock().note_calibration(topic, frame_id);
    }

    /// Notes that an object detector works on a topic's frames, so that they are kept until its detections come.
    pub(super) fn note_detector(&self, topic: &str) {
        self.registry.lock().note_detector(topic);
    }

    /// Whether the source may skip a topic's next frames. If so, the gap that follows is left out of the topic's rate.
    pub(super) fn begin_skip(&self, topic: &str) -> bool {
        self.registry.lock().begin_skip(topic)
    }

    /// Stores a frame, or notes what is wrong with it.
    pub(super) fn receive(&self, frame: Frame, received: ReceivedMessage<'_>, is_other_robots: impl Fn(&str) -> bool) {
        self.registry.lock().receive(frame.unwrap_embedded_jpeg(), received, is_other_robots, self.clock.now());
        self.changed.notify_waiters();
    }
}
