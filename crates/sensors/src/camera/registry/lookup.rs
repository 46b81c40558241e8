//! The part of the [`Registry`] that finds the cameras that a question asks for, and hands out their frames.
//!
//! A question either names its cameras, or gets the [views](Registry::views). If one of those has only just appeared,
//! [`Registry::unsettled_until`] says how long the question should wait for it.

use std::time::Duration;

use super::{FIRST_FRAME_TIMEOUT, Registry};
use crate::absolute_topic;
use crate::camera::discovery::{CameraRole, CameraTopics};
use crate::camera::history::History;
use crate::camera::stream::ImageStream;
use crate::camera::{CameraError, CameraFrame, RecentFrames};
use crate::clock::Time;
use crate::conventions::ImageTopic;
use crate::source::DISCOVERY_TIME;

/// Replaces [`FIRST_FRAME_TIMEOUT`] for a question that already has another live camera to answer from.
const SHORT_FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(1);

impl Registry {
    /// The newest frame of a camera, or an error if it is stale.
    pub fn current(&self, name: Option<&str>, now: Time) -> Result<CameraFrame, CameraError> {
        let stream = self.named_or_best(name, now)?;
        self.current_of(stream, now).cloned().ok_or_else(|| CameraError::Silent(self.describe_staleness(stream, now)))
    }

    /// All the frames in a camera's history, oldest first.
    pub fn past(&self, name: Option<&str>, now: Time) -> Result<Vec<CameraFrame>, CameraError> {
        let (history, _) = self.history_and_newest(name, now)?;
        Ok(history.frames().cloned().collect())
    }

    /// A camera's keyframes, its newest frame and its coverage.
    pub fn recall(&self, name: Option<&str>, now: Time) -> Result<RecentFrames, CameraError> {
        let (history, newest) = self.history_and_newest(name, now)?;
        let keyframes = history.keyframes().cloned().collect();
        Ok(RecentFrames { keyframes, newest: newest.clone(), coverage: history.coverage.clone() })
    }

    /// Until when a question should wait for its cameras' first frames, or `None` if it can go ahead.
    /// If none of them is live, it waits at least until `grace_end`, in case a camera is about to be discovered.
    pub fn unsettled_until(&self, names: Option<&[String]>, grace_end: Time, now: Time) -> Option<Time> {
        if names.is_some_and(<[String]>::is_empty) {
            return None;
        }
        let cameras = self.named_or_views(names, now).unwrap_or_default();
        let streams: Vec<_> = cameras.iter().map(|camera| self.stream(camera, now)).collect();
        let any_live = streams.iter().any(|stream| self.current_of(stream, now).is_some());
        let timeout = if any_live { SHORT_FIRST_FRAME_TIMEOUT } else { FIRST_FRAME_TIMEOUT };
        let for_known = streams.iter().filter_map(|stream| stream.unsettled_until(timeout, now));
        let for_undiscovered = (!any_live).then(|| grace_end.max(self.started + DISCOVERY_TIME));
        let wanted = for_known.chain(for_undiscovered).max()?;
        // Each topic that appears extends the wait, so the wait needs an overall deadline.
        let until = wanted.min(grace_end + FIRST_FRAME_TIMEOUT);
        (until > now).then_some(until)
    }

    /// The views, which are the cameras that go out with a question that names none. A depth camera is a view only if
    /// the robot has no other kind, or if the user has named it in `cameras`.
    pub(super) fn views(&self, now: Time) -> Vec<&CameraTopics> {
        let is_found_depth =
            |camera: &&CameraTopics| camera.role == CameraRole::Found && self.stream(camera, now).shows_depth();
        let candidates =
            self.followed.iter().filter(|camera| !matches!(camera.role, CameraRole::Depth | CameraRole::Repeat));
        let (depth, pictures): (Vec<_>, Vec<_>) = candidates.partition(is_found_depth);
        if pictures.is_empty() { depth } else { pictures }
    }

    /// The named cameras without duplicates, or the views if `names` is `None`.
    pub(super) fn named_or_views(
        &self,
        names: Option<&[String]>,
        now: Time,
    ) -> Result<Vec<&CameraTopics>, CameraError> {
        let Some(names) = names else { return Ok(self.views(now)) };
        let mut chosen = Vec::new();
        for name in names {
            let camera = self.find(name)?;
            if !chosen.contains(&camera) {
                chosen.push(camera);
            }
        }
        Ok(chosen)
    }

    /// Finds a followed camera by its key or any of its topics. A relative name is tried under the node's namespace
    /// first, and then under the root.
    pub(super) fn find(&self, name: &str) -> Result<&CameraTopics, CameraError> {
        let in_namespace = absolute_topic(name, &self.selection.namespace);
        let in_root = absolute_topic(name, "/");
        for absolute in [&in_namespace, &in_root] {
            if let Some(camera) = self.followed.iter().find(|camera| camera.answers_to(absolute)) {
                return Ok(camera);
            }
        }
        // A configured camera's key is its whole topic, so its folder, such as `/front`, has not been tried yet.
        let is_in_folder = |camera: &&CameraTopics| ImageTopic::parse(&camera.topics[0]).camera == in_namespace;
        let unknown = || CameraError::Unknown { name: name.chars().take(256).collect(), known: self.list_cameras() };
        self.followed.iter().find(is_in_folder).ok_or_else(unknown)
    }

    /// The stream of the named camera. Without a name, it is that of the first live view, or else of the first view
    /// that has any frame, or else of the first view.
    fn named_or_best(&self, name: Option<&str>, now: Time) -> Result<&ImageStream, CameraError> {
        if let Some(name) = name.filter(|name| !name.trim().is_empty()) {
            return Ok(self.stream(self.find(name)?, now));
        }
        let streams = self.views(now).into_iter().map(|camera| self.stream(camera, now));
        let best = streams.min_by_key(|stream| (stream.current(now).is_none(), stream.newest().is_none()));
        best.ok_or_else(|| CameraError::Silent(self.describe_absence()))
    }

    /// A camera's history and its newest frame, or an error if it has no frame.
    fn history_and_newest(&self, name: Option<&str>, now: Time) -> Result<(&History, &CameraFrame), CameraError> {
        let stream = self.named_or_best(name, now)?;
        let newest = stream.newest().ok_or_else(|| CameraError::Silent(self.describe_staleness(stream, now)))?;
        Ok((&stream.history, newest))
    }
}
