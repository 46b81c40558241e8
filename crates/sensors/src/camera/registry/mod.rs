//! The state behind [`Cameras`](super::Cameras): which cameras exist, and the streams that carry their frames.
//!
//! The [`Registry`] describes each camera by its [`CameraTopics`], and has an [`ImageStream`] for each topic that it
//! follows. This file defines it, and passes incoming frames to their streams. Its other jobs have a file each:
//!
//! - `following`: chooses the cameras and topics to subscribe to.
//! - `depth`: finds the depth frames and the calibrations that are needed to measure distances.
//! - `lookup`: finds a camera by name, and says how long a question should wait for its frames.
//! - `describe`: reports each camera's status, and says why a camera is missing or stale.

mod depth;
mod describe;
mod following;
mod lookup;

use std::collections::HashMap;
use std::time::Duration;

use lookout_frame::{Frame, FrameError};

use super::discovery::{self, CameraTopics, FrameIds, ImageTopicInfo};
use super::gone::GoneCameras;
use super::stream::ImageStream;
use super::{CameraFrame, CameraSelection, HistoryLimits, history};
use crate::Withheld;
use crate::clock::Time;
use crate::conventions::ImageTopic;
use crate::doubt::Doubt;
use crate::keyframes::Keyframe;
use crate::publishers::ReceivedMessage;

/// The most cameras that are followed at once.
const MAX_CAMERAS: usize = 64;
/// How long a newly followed camera gets to send its first frame: one period at 0.2 Hz, and a margin.
const FIRST_FRAME_TIMEOUT: Duration = Duration::from_millis(6500);

/// Tells whether a camera belongs to another robot, given its topic and, if that is known, its `frame_id`.
pub(crate) type IsOtherRobots<'a> = &'a dyn Fn(&str, Option<&str>) -> bool;

/// All cameras and their streams. Most methods serve the method of the same name on [`Cameras`](super::Cameras).
pub(super) struct Registry {
    selection: CameraSelection,
    limits: HistoryLimits,
    started: Time,
    /// The image topics that have a publisher. They are sorted by name, as the graph is.
    advertised: Vec<ImageTopicInfo>,
    /// The advertised topics, and those that have left the graph but are still reported as stale.
    known: Vec<ImageTopicInfo>,
    frame_ids: FrameIds,
    /// Whether `frame_ids` has changed since `found` was worked out.
    has_new_frame_id: bool,
    /// All the cameras that discovery finds in `known`.
    found: Vec<CameraTopics>,
    /// The cameras that we follow: all of `found`, or [`MAX_CAMERAS`] of them if there are more.
    followed: Vec<CameraTopics>,
    /// The streams, by topic. Every followed camera has a stream for its best topic, and may have others as fallbacks.
    streams: HashMap<String, ImageStream>,
    /// When each camera was last followed, by its key. If there are too many cameras, the silent ones take turns in
    /// this order.
    last_followed: HashMap<String, Time>,
    /// The cameras that once sent frames, and have been dropped from `followed`.
    pub gone: GoneCameras,
    /// The topics that seem to be cameras, but whose types cannot be decoded.
    pub unsupported: Vec<String>,
    /// Why no frame is let in at present.
    withheld: Option<Withheld>,
}

impl Registry {
    /// Starts with only the cameras that the user has named, as no topic is known yet.
    pub fn new(selection: CameraSelection, limits: HistoryLimits, now: Time) -> Self {
        let mut registry = Self {
            found: discovery::cameras(&selection, &[], &FrameIds::new()),
            frame_ids: FrameIds::new(),
            has_new_frame_id: false,
            selection,
            limits,
            started: now,
            advertised: Vec::new(),
            known: Vec::new(),
            followed: Vec::new(),
            streams: HashMap::new(),
            last_followed: HashMap::new(),
            gone: GoneCameras::default(),
            unsupported: Vec::new(),
            withheld: None,
        };
        registry.follow(Vec::new(), &|_, _| false, now);
        registry
    }

    /// Passes a frame to its topic's stream. `is_other_robots` tells whether a `frame_id` is on another robot.
    pub fn receive(
        &mut self,
        frame: Frame,
        received: ReceivedMessage<'_>,
        is_other_robots: impl Fn(&str) -> bool,
        now: Time,
    ) {
        self.note_frame_id(ImageTopic::parse(received.topic).camera, &frame.header.frame_id);
        let Some(stream) = self.streams.get_mut(received.topic) else { return };
        // We may learn only from its first frame that a discovered camera is another robot's. The next `follow` then
        // drops the camera. Until that call, its frames are ignored so that no question gets to see them.
        if stream.newest().is_none() && self.selection.topics.is_empty() && is_other_robots(&frame.header.frame_id) {
            return;
        }
        stream.receive(frame, received, self.limits.window, now);
        self.detect_duplicate(received.topic, now);
        self.fit_in_budget(now);
    }

    /// Notes why no frame is let in. When that ends, the cameras get time for their first frames, as at the start.
    pub fn set_withheld(&mut self, withheld: Option<Withheld>, now: Time) {
        if self.withheld.is_some() && withheld.is_none() && !self.selection.is_recorded {
            self.streams.values_mut().for_each(|stream| stream.restart(now));
        }
        self.withheld = withheld;
    }

    /// Empties every history.
    pub fn forget(&mut self, now: Time) {
        for stream in self.streams.values_mut() {
            stream.history = history::History::default();
            stream.restart(now);
        }
    }

    /// Whether the source may skip a topic's next frames.
    ///
    /// Depth is never skipped, because measuring needs the depth frame that was taken with the picture. Nor is a topic
    /// with several publishers, because we notice that they share it only by hearing from each.
    pub fn begin_skip(&mut self, topic: &str) -> bool {
        let has_one_publisher = self.advertised(topic).is_some_and(|info| info.publishers.nodes.len() == 1);
        let Some(stream) = self.streams.get_mut(topic) else { return false };
        has_one_publisher && !stream.shows_depth() && stream.begin_skip()
    }

    /// Keeps a keyframe in its camera's history, and the depth frames that go with it in theirs.
    pub fn keep(&mut self, keyframe: &Keyframe, now: Time) {
        let Some(stream) = self.streams.get_mut(&*keyframe.frame.topic) else { return };
        stream.history.keep_keyframe(keyframe, self.limits.window, now);
        self.keep_depth_for(&keyframe.frame);
        self.fit_in_budget(now);
    }

    /// Notes that an object detector works on a topic's frames.
    pub fn note_detector(&mut self, topic: &str) {
        if let Some(stream) = self.streams.get_mut(topic) {
            stream.history.has_detector = true;
        }
    }

    /// The kept frames of all topics that are due to be compressed.
    pub fn take_uncompressed(&mut self) -> Vec<CameraFrame> {
        self.streams.values_mut().flat_map(|stream| stream.history.take_uncompressed()).collect()
    }

    /// Puts a compressed copy in the place of a kept frame.
    pub fn replace_with_compressed(&mut self, original: &CameraFrame, compressed: Frame) {
        if let Some(stream) = self.streams.get_mut(&*original.topic) {
            stream.history.replace_with_compressed(original, compressed);
        }
    }

    /// Records the result of checking a frame's light.
    pub fn note_light(&mut self, frame: &CameraFrame, doubt: Doubt) {
        if let Some(stream) = self.streams.get_mut(&*frame.topic) {
            stream.light = Some((frame.time, doubt));
        }
    }

    /// Adds a sampled frame to its camera's coverage.
    pub fn note_sample(&mut self, frame: &CameraFrame, is_still: bool, now: Time) {
        let Some(stream) = self.streams.get_mut(&*frame.topic) else { return };
        // This comes to one second, or to one and a half periods for a slow camera.
        let longest_gap = stream.rate.stale_after() / 2;
        stream.history.coverage.add(frame.time, is_still, longest_gap);
        stream.history.coverage.keep_only(&(now - self.limits.window..now));
    }

    /// Removes a frame that failed to decode from the history, and records its fault.
    pub fn discard(&mut self, frame: &CameraFrame, fault: &FrameError, now: Time) {
        if let Some(stream) = self.streams.get_mut(&*frame.topic) {
            stream.history.discard(frame);
            stream.note_fault(fault, now);
        }
    }

    fn note_frame_id(&mut self, camera: &str, frame_id: &str) {
        if !frame_id.is_empty() && self.frame_ids.get(camera).is_none_or(|known| known != frame_id) {
            self.frame_ids.insert(camera.to_owned(), frame_id.to_owned());
            self.has_new_frame_id = true;
        }
    }

    /// Marks both streams if a topic's newest frame is a copy of another camera's recent frame. Some simulator plugins
    /// send the same picture for two cameras.
    fn detect_duplicate(&mut self, topic: &str, now: Time) {
        let has_other_streams = self.streams.len() > 1;
        let Some(stream) = self.streams.get_mut(topic).filter(|_| has_other_streams) else { return };
        if !stream.newest().cloned().is_some_and(|new| stream.fingerprints.add(&new.frame)) {
            return;
        }
        let stream = &self.streams[topic];
        let duplicate = self.streams.values().find(|other| stream.fingerprints.newest_repeats(&other.fingerprints));
        let Some(duplicate) = duplicate else { return };
        let (first, second) = (stream.topic.clone(), duplicate.topic.clone());
        for (topic, other) in [(&first, &second), (&second, &first)] {
            if let Some(stream) = self.streams.get_mut(&**topic) {
                stream.duplicate = Some((now, other.clone()));
            }
        }
    }

    fn fit_in_budget(&mut self, now: Time) {
        let histories = self.streams.values_mut().map(|stream| &mut stream.history).collect();
        history::fit_in_budget(histories, self.limits.budget.left_for_history(), now);
    }

    /// A stream's newest frame, unless that is stale or frames are withheld.
    fn current_of<'a>(&self, stream: &'a ImageStream, now: Time) -> Option<&'a CameraFrame> {
        stream.current(now).filter(|_| self.withheld.is_none())
    }

    /// The stream that a followed camera's frames are taken from: its best live one, or else the one heard last.
    fn stream(&self, camera: &CameraTopics, now: Time) -> &ImageStream {
        if let Some(live) = self.streams_of(camera).find(|stream| stream.current(now).is_some()) {
            return live;
        }
        // A stream that has sent only bad frames beats a silent one, because it can say what is wrong.
        let last_heard =
            |stream: &&ImageStream| (stream.newest().map(|frame| frame.time), stream.rate.last().is_some());
        // `max_by_key` returns the last of equals, so reversing makes the best topic win a tie.
        self.streams_of(camera).rev().max_by_key(last_heard).expect("`update_streams` made one")
    }

    /// The streams that exist for a camera's topics, the best first.
    fn streams_of(&self, camera: &CameraTopics) -> impl DoubleEndedIterator<Item = &ImageStream> {
        camera.topics.iter().filter_map(|topic| self.streams.get(topic))
    }

    /// What the graph says of a topic, or `None` if it has no publisher.
    fn advertised(&self, topic: &str) -> Option<&ImageTopicInfo> {
        let index = self.advertised.binary_search_by(|info| info.topic.as_str().cmp(topic)).ok()?;
        Some(&self.advertised[index])
    }

    /// Whether any of a camera's topics has a publisher.
    fn has_publisher(&self, camera: &CameraTopics) -> bool {
        camera.topics.iter().any(|topic| self.advertised(topic).is_some())
    }
}
