//! Chooses the cameras to follow, and the topics to subscribe to for each.
//!
//! [`Registry::follow`] is called a few times a second. It finds the cameras among the advertised topics, picks by
//! [`FollowPriority`] if there are too many, and gives each one a stream for its best topic that works.

use std::time::Duration;

use lookout_frame::Channel;

use super::{FIRST_FRAME_TIMEOUT, IsOtherRobots, MAX_CAMERAS, Registry};
use crate::camera::discovery::{self, CameraRole, CameraTopics, ImageTopicInfo};
use crate::camera::gone::{self, GoneCamera};
use crate::camera::stream::ImageStream;
use crate::clock::Time;
use crate::conventions::ImageTopic;
use crate::{Subscription, absolute_topic};

/// How long a newly followed topic gets to send a frame before the camera's next best topic is tried too.
const FALLBACK_AFTER: Duration = Duration::from_millis(1500);

/// Which cameras are followed when there are too many. Earlier variants win.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum FollowPriority {
    /// Its messages are arriving.
    Receiving,
    /// It is silent, but we have not yet followed it for [`FIRST_FRAME_TIMEOUT`].
    OnTrial,
    /// It is silent or not followed.
    /// Cameras that have never had a turn come first, then those that have waited longest.
    Waiting { last_followed: Option<Time> },
    /// It has left the graph.
    NoPublisher,
}

impl Registry {
    /// Takes the image topics that exist now, and returns those to subscribe to.
    pub fn follow(
        &mut self,
        advertised: Vec<ImageTopicInfo>,
        is_other_robots: IsOtherRobots<'_>,
        now: Time,
    ) -> Vec<Subscription> {
        self.advertised = advertised;
        for info in &mut self.advertised {
            let frame_id = self.frame_ids.get(ImageTopic::parse(&info.topic).camera);
            info.is_other_robots = is_other_robots(&info.topic, frame_id.map(String::as_str));
        }
        self.update_found(now);
        let to_follow = self.cameras_to_follow(now);
        if to_follow != self.followed {
            self.update_gone(&to_follow, now);
            self.followed = to_follow;
        }
        self.update_streams(now);
        let is_wanted =
            |info: &&ImageTopicInfo| self.streams.contains_key(&info.topic) && !self.is_unused_depth(&info.topic, now);
        self.advertised.iter().filter(is_wanted).map(ImageTopicInfo::subscription).collect()
    }

    /// Runs discovery again if the known topics or their `frame_id`s have changed.
    fn update_found(&mut self, now: Time) {
        let known = self.known_topics(now);
        let has_new_frame_id = std::mem::take(&mut self.has_new_frame_id);
        if !has_new_frame_id && known == self.known {
            return;
        }
        self.frame_ids.retain(|camera, _| known.iter().any(|info| ImageTopic::parse(&info.topic).camera == camera));
        let found = discovery::cameras(&self.selection, &known, &self.frame_ids);
        if found.len() > MAX_CAMERAS && self.found.len() <= MAX_CAMERAS {
            tracing::warn!(
                "the limit of {MAX_CAMERAS} cameras is reached, so silent cameras are dropped in favour of live ones; \
                 name the ones that you need in `cameras`"
            );
        }
        self.last_followed.retain(|key, _| found.iter().any(|camera| camera.key == *key));
        self.found = found;
        self.known = known;
    }

    /// The advertised topics, followed by those that have left the graph but are not yet to be forgotten.
    fn known_topics(&self, now: Time) -> Vec<ImageTopicInfo> {
        let namespace = absolute_topic("", &self.selection.namespace);
        let has_any_camera =
            self.advertised.iter().any(|info| info.topic.starts_with(&namespace) && !info.is_other_robots);
        let mut known = self.advertised.clone();
        for info in self.known.iter().filter(|info| self.advertised(&info.topic).is_none()) {
            let Some(newest) = self.streams.get(&info.topic).and_then(ImageStream::newest) else { continue };
            if !gone::is_forgotten(now.since(newest.time), self.limits.window, has_any_camera) {
                known.push(info.clone());
            }
        }
        known
    }

    /// All the cameras found, or the [`MAX_CAMERAS`] with the best priority. They stay in the order of `found`.
    fn cameras_to_follow(&mut self, now: Time) -> Vec<CameraTopics> {
        if self.found.len() <= MAX_CAMERAS {
            return self.found.clone();
        }
        self.last_followed.extend(self.followed.iter().map(|camera| (camera.key.clone(), now)));
        let mut chosen: Vec<_> = (0..self.found.len()).collect();
        chosen.sort_by_cached_key(|&index| self.priority(&self.found[index], now));
        chosen.truncate(MAX_CAMERAS);
        chosen.sort_unstable();
        chosen.into_iter().map(|index| self.found[index].clone()).collect()
    }

    /// A camera's sort key: its priority, and since when we have followed it. So among cameras of equal priority, the
    /// one that has been followed for longest stays.
    fn priority(&self, camera: &CameraTopics, now: Time) -> (FollowPriority, Option<Time>) {
        let followed_since = self.streams_of(camera).map(|stream| stream.followed_since).min();
        let priority = if !self.has_publisher(camera) {
            FollowPriority::NoPublisher
        } else if self.streams_of(camera).any(|stream| stream.is_receiving(now)) {
            FollowPriority::Receiving
        } else if followed_since.is_some_and(|since| now.since(since) < FIRST_FRAME_TIMEOUT) {
            FollowPriority::OnTrial
        } else {
            FollowPriority::Waiting { last_followed: self.last_followed.get(&camera.key).copied() }
        };
        (priority, followed_since)
    }

    /// Lists as gone the views that have sent frames and are not in `to_follow`, and unlists cameras that are back.
    fn update_gone(&mut self, to_follow: &[CameraTopics], now: Time) {
        let mut candidates = Vec::new();
        for camera in self.views(now) {
            let Some(newest) = self.stream(camera, now).newest() else { continue };
            let (topic, frame_id) = (newest.topic.to_string(), newest.frame.header.frame_id.clone());
            candidates.push(GoneCamera { key: camera.key.clone(), topic, frame_id, last_seen: newest.time });
        }
        let is_followed = |old: &GoneCamera| {
            to_follow.iter().any(|camera| camera.key == old.key || camera.topics.contains(&old.topic))
        };
        self.gone.update(candidates, is_followed);
    }

    /// Gives each followed camera a stream for each of its topics, from the best down to the first that is live. All
    /// other streams are dropped.
    ///
    /// Fallbacks are needed because an advertised topic may never send anything, as `image_rect` does not when the
    /// camera has no calibration.
    fn update_streams(&mut self, now: Time) {
        let mut previous = std::mem::take(&mut self.streams);
        for camera in &self.followed {
            for topic in &camera.topics {
                let channel =
                    if camera.role == CameraRole::Depth { Channel::Depth } else { ImageTopic::parse(topic).channel() };
                let stream = self.streams.entry(topic.clone()).or_insert_with(|| {
                    previous.remove(topic).unwrap_or_else(|| ImageStream::new(topic, channel, &self.selection, now))
                });
                stream.history.expire(self.limits.window, now);
                // We wait for a new topic before trying the next, unless a worse topic is already in use. Stopping here
                // would then drop that one before the new one has shown that it works.
                let has_fallback = camera.topics.iter().any(|other| previous.contains_key(other));
                let should_wait = now.since(stream.followed_since) < FALLBACK_AFTER && !has_fallback;
                if stream.current(now).is_some() || should_wait {
                    break;
                }
            }
        }
    }
}
