//! The part of the [`Registry`] that reports on the cameras.
//!
//! It builds each camera's [`CameraStatus`], and the messages that say why a camera is missing or stale. Both the
//! operator and the model read those messages.

use super::{MAX_CAMERAS, Registry};
use crate::absolute_topic;
use crate::camera::discovery::{CameraTopics, ImageTopicInfo};
use crate::camera::stream::ImageStream;
use crate::camera::{CameraError, CameraStatus};
use crate::clock::Time;
use crate::text::list_some;

impl Registry {
    /// The status of every followed camera.
    pub fn status(&self, now: Time) -> Vec<CameraStatus> {
        self.status_of(self.followed.iter().collect(), now)
    }

    /// The status of the named cameras, or of the views if `names` is `None`.
    pub fn select(&self, names: Option<&[String]>, now: Time) -> Result<Vec<CameraStatus>, CameraError> {
        Ok(self.status_of(self.named_or_views(names, now)?, now))
    }

    /// Says that no camera was found, and lists the image topics that do exist.
    pub fn describe_absence(&self) -> String {
        let namespace = absolute_topic("", &self.selection.namespace);
        format!("no camera was found under {namespace}; {}", self.list_image_topics())
    }

    /// A warning if more cameras have a publisher than can be followed.
    pub fn limit_reached(&self) -> Option<String> {
        if self.found.len() <= MAX_CAMERAS {
            return None;
        }
        let count = self.found.iter().filter(|camera| self.has_publisher(camera)).count();
        (count > MAX_CAMERAS).then(|| {
            format!("there are {count} cameras, and the limit is {MAX_CAMERAS} at a time; choose them in `cameras`")
        })
    }

    /// Says why a stream has no current frame. This adds the causes that the stream itself cannot know.
    pub(super) fn describe_staleness(&self, stream: &ImageStream, now: Time) -> String {
        let topic = &stream.topic;
        if let Some(cause) = &self.withheld {
            format!("camera {topic} is off, as {cause}")
        } else if self.advertised(topic).is_none() && stream.newest().is_none() {
            format!("camera {topic} has no publisher; {}", self.list_image_topics())
        } else if self.is_unused_depth(topic, now) {
            format!("camera {topic} is stale: depth is not subscribed to while its colour camera is silent")
        } else {
            stream.describe_staleness(now)
        }
    }

    /// Says which cameras there are, for someone who has asked for an unknown one.
    pub(super) fn list_cameras(&self) -> String {
        if self.followed.is_empty() {
            return self.describe_absence();
        }
        let topics: Vec<_> = self.followed.iter().map(|camera| &camera.topics[0]).collect();
        self.limit_reached().unwrap_or_else(|| format!("the cameras are {}", list_some(&topics, ", ", 20)))
    }

    fn list_image_topics(&self) -> String {
        let describe = |info: &ImageTopicInfo| {
            let owner = if info.is_other_robots { " (another robot's, unless `cameras` names it)" } else { "" };
            format!("{}{owner}", info.topic)
        };
        let topics: Vec<_> = self.advertised.iter().map(describe).collect();
        let kinds = [("the image topics are", &topics), ("these have an unsupported type:", &self.unsupported)];
        let list = |(words, topics): (&str, &Vec<String>)| {
            (!topics.is_empty()).then(|| format!("{words} {}", list_some(topics, ", ", 10)))
        };
        let lists: Vec<_> = kinds.into_iter().filter_map(list).collect();
        if lists.is_empty() { "no image topic is published".into() } else { lists.join("; ") }
    }

    fn status_of(&self, cameras: Vec<&CameraTopics>, now: Time) -> Vec<CameraStatus> {
        let views = self.views(now);
        let status = |camera: &CameraTopics| {
            let stream = self.stream(camera, now);
            let is_live = self.current_of(stream, now).is_some();
            CameraStatus {
                topic: stream.topic.to_string(),
                stale: (!is_live).then(|| self.describe_staleness(stream, now)),
                doubt: stream.doubt(now).describe(),
                age_s: stream.newest().map(|frame| now.since(frame.time).as_secs_f64()),
                rate_hz: stream.rate.hz().filter(|_| is_live),
                last_fault: stream.last_fault.clone(),
                reliable: self.advertised(&stream.topic).map(|info| info.publishers.qos.reliable),
                depth: camera.depth.as_ref().map(|depth| depth.topic.clone()),
                facing: None,
                is_view: views.iter().any(|view| std::ptr::eq(*view, camera)),
                key: camera.key.clone(),
                is_receiving: stream.is_receiving(now),
            }
        };
        cameras.into_iter().map(status).collect()
    }
}
