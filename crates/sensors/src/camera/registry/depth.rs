//! The part of the [`Registry`] that serves measuring distances.
//!
//! It decides which depth and `camera_info` topics are worth subscribing to, and finds the depth frames that go with a
//! picture. Which depth topic belongs to which camera is decided in `discovery`.

use std::time::Duration;

use lookout_frame::Channel;

use super::{MAX_CAMERAS, Registry};
use crate::camera::CameraFrame;
use crate::camera::discovery::{Alignment, CameraRole, CameraTopics, DepthSource};
use crate::clock::Time;
use crate::conventions::ImageTopic;

/// How long a camera may be silent before we unsubscribe from its depth.
const UNSUBSCRIBE_DEPTH_AFTER: Duration = Duration::from_secs(10);

impl Registry {
    /// The `camera_info` topics to subscribe to. If the robot `has_clouds`, distances can be measured in any camera's
    /// pictures, so every camera's calibration is needed.
    pub fn calibration_topics(&self, has_clouds: bool, now: Time) -> Vec<String> {
        let has_range_sensor = has_clouds || self.depth_topics().next().is_some();
        let mut topics = Vec::new();
        for stream in self.streams.values() {
            let has_own_depth = |camera: &CameraTopics| camera.depth.is_some() && camera.answers_to(&stream.topic);
            let is_needed = if stream.shows_depth() {
                !self.is_unused_depth(&stream.topic, now)
            } else {
                has_range_sensor || self.followed.iter().any(has_own_depth)
            };
            if is_needed {
                topics.push(ImageTopic::parse(&stream.topic).camera_info());
            }
        }
        // The `frame_id` in a depth topic's `camera_info` can pair it with a camera that still
        // lacks depth. We subscribe only until we have that `frame_id`, because a subscription
        // can make a lazy driver start computing depth.
        if self.views(now).iter().any(|camera| camera.depth.is_none()) {
            let unidentified = self.depth_topics().filter(|depth| !self.frame_ids.contains_key(depth.camera));
            topics.extend(unidentified.take(MAX_CAMERAS).map(|depth| depth.camera_info()));
        }
        topics.sort_unstable();
        topics.dedup();
        topics
    }

    /// Takes the `frame_id` of a `camera_info` message as that of its cameras, unless theirs is already known.
    pub fn note_calibration(&mut self, info_topic: &str, frame_id: &str) {
        let topics = self.advertised.iter().map(|info| ImageTopic::parse(&info.topic));
        let unidentified =
            topics.filter(|topic| !self.frame_ids.contains_key(topic.camera) && topic.camera_info() == info_topic);
        let cameras: Vec<_> = unidentified.map(|topic| topic.camera.to_owned()).collect();
        for camera in cameras {
            self.note_frame_id(&camera, frame_id);
        }
    }

    /// Asks every depth stream to keep its frame that is nearest in time to `frame`.
    pub fn keep_depth_for(&mut self, frame: &CameraFrame) {
        for stream in self.streams.values_mut().filter(|stream| stream.shows_depth()) {
            stream.history.pin_nearest(frame.moment());
        }
    }

    /// The depth topic of a frame's camera, with its frame that is nearest in time. A depth frame is its own depth.
    pub fn depth_for(&self, frame: &CameraFrame, now: Time) -> Option<(DepthSource, Option<CameraFrame>)> {
        if frame.frame.is_depth() {
            let itself = DepthSource { topic: frame.topic.to_string(), alignment: Alignment::Vouched };
            return Some((itself, Some(frame.clone())));
        }
        let source = self.find(&frame.topic).ok()?.depth.clone()?;
        let depth_camera = self.find(&source.topic).ok()?;
        Some((source, self.stream(depth_camera, now).history.nearest_to(frame).cloned()))
    }

    /// The colour frame nearest in time to `depth`, from the camera that the depth
    /// topic's name says it is aligned with.
    pub fn aligned_by_name_with(&self, depth: &CameraFrame, now: Time) -> Option<CameraFrame> {
        let carries_depth = |camera: &CameraTopics| camera.topics.iter().any(|topic| **topic == *depth.topic);
        let is_aligned = |camera: &&CameraTopics| {
            let Some(source) = &camera.depth else { return false };
            source.alignment == Alignment::Named && self.find(&source.topic).is_ok_and(carries_depth)
        };
        let colour = self.followed.iter().find(is_aligned)?;
        self.stream(colour, now).history.nearest_to(depth).cloned()
    }

    /// Each depth stream's frame that is nearest in time to `frame`, sorted by topic.
    pub fn depths_near(&self, frame: &CameraFrame) -> Vec<CameraFrame> {
        let depths = self.streams.values().filter(|stream| stream.shows_depth());
        let mut nearest: Vec<_> = depths.filter_map(|stream| stream.history.nearest_to(frame)).cloned().collect();
        nearest.sort_by(|a, b| a.topic.cmp(&b.topic));
        nearest
    }

    /// Whether a topic is the depth of cameras that have all been silent for a while. We then unsubscribe from it,
    /// which saves work in drivers that compute depth only while it has a subscriber.
    pub(super) fn is_unused_depth(&self, topic: &str, now: Time) -> bool {
        let is_this_depth = |camera: &&CameraTopics| camera.role == CameraRole::Depth && camera.answers_to(topic);
        let Some(depth) = self.followed.iter().find(is_this_depth) else { return false };
        let uses_depth =
            |camera: &&CameraTopics| camera.depth.as_ref().is_some_and(|source| depth.answers_to(&source.topic));
        let is_active = |camera: &CameraTopics| {
            let stream = self.stream(camera, now);
            stream.is_receiving(now) || now.since(stream.silent_since()) < UNSUBSCRIBE_DEPTH_AFTER
        };
        !self.followed.iter().filter(uses_depth).any(is_active)
    }

    /// The advertised topics that are named as depth. There are none if the user has switched depth off.
    fn depth_topics(&self) -> impl Iterator<Item = ImageTopic<'_>> {
        let topics = self.advertised.iter().map(|info| ImageTopic::parse(&info.topic));
        topics.filter(|topic| topic.channel() == Channel::Depth && !self.selection.ignores_depth)
    }
}
