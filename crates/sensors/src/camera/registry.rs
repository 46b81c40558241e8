//! The cameras as they are now, each with the streams that may serve it.

use std::collections::HashMap;
use std::time::Duration;

use super::discovery::{self, CameraOrigin, CameraTopics, FrameIds, ImageTopicInfo};
use super::gone::{GoneCamera, GoneCameras};
use super::stream::ImageStream;
use super::{
    Alignment, CameraError, CameraFrame, CameraSelection, CameraStatus, DepthSource, HistoryLimits, RecentFrames,
    history,
};
use crate::clock::Time;
use crate::conventions::ImageTopic;
use crate::doubt::Doubt;
use crate::keyframes::Keyframe;
use crate::senders::ReceivedMessage;
use crate::text::list_some;
use crate::{Subscription, absolute_topic};
use lookout_frame::{Channel, Frame, FrameError};

const MAX_CAMERAS: usize = 64;
/// How long a camera's best topic may be silent before its other topics are tried too.
const HEAD_START: Duration = Duration::from_millis(1500);
/// How long a camera that has left the graph is still reported as stale.
const REMEMBERED: Duration = Duration::from_secs(300);
/// How long it may take to find the cameras that were there before the node. Fast DDS can miss a
/// peer's first reply, and then waits up to 3 s for its next announcement.
const DISCOVERY: Duration = Duration::from_secs(4);
/// How long a question waits for a new camera while another is live.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long it waits when none is: one period at 0.2 Hz, and a margin.
const PATIENCE_ALONE: Duration = Duration::from_millis(6500);
/// How long a camera may be silent before its depth is no longer subscribed to.
const DEPTH_LINGER: Duration = Duration::from_secs(10);

/// Tells by a camera's topic, and by its frame if that is known, whether it is another robot's.
pub type IsOtherRobots<'a> = &'a dyn Fn(&str, Option<&str>) -> bool;

pub struct Registry {
    selection: CameraSelection,
    limits: HistoryLimits,
    started: Time,
    advertised: Vec<ImageTopicInfo>,
    /// The advertised topics, and those that have left but are remembered.
    known: Vec<ImageTopicInfo>,
    frame_ids: FrameIds,
    has_new_frame_id: bool,
    /// All cameras that `known` and `frame_ids` make.
    found: Vec<CameraTopics>,
    /// Those of them that are followed: all, up to the cap.
    cameras: Vec<CameraTopics>,
    /// Has at least the best topic of each followed camera.
    streams: HashMap<String, ImageStream>,
    /// Past the cap, silent cameras take turns. This holds when each was last followed.
    last_followed: HashMap<String, Time>,
    pub gone: GoneCameras,
}

impl Registry {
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
            cameras: Vec::new(),
            streams: HashMap::new(),
            last_followed: HashMap::new(),
            gone: GoneCameras::default(),
        };
        registry.follow(Vec::new(), &|_, _| false, now);
        registry
    }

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
        let followed = self.within_cap(now);
        if followed != self.cameras {
            self.note_gone(&followed, now);
            self.cameras = followed;
        }
        self.update_streams(now);
        let is_wanted =
            |info: &&ImageTopicInfo| self.streams.contains_key(&info.topic) && !self.is_unused_depth(&info.topic, now);
        self.advertised.iter().filter(is_wanted).map(ImageTopicInfo::subscription).collect()
    }

    /// Notes the cameras that have had frames, and are not among those that will be followed from now on.
    fn note_gone(&mut self, followed: &[CameraTopics], now: Time) {
        let last_seen = |camera: &CameraTopics| {
            let newest = self.stream(camera, now).newest()?;
            let (topic, frame_id) = (newest.topic.to_string(), newest.frame.header.frame_id.clone());
            Some(GoneCamera { key: camera.key.clone(), topic, frame_id, last_seen: newest.time })
        };
        let until_now = self.views(now).into_iter().filter_map(last_seen).collect();
        let exists = |old: &GoneCamera| {
            followed.iter().any(|camera| camera.key == old.key || camera.topics.contains(&old.topic))
        };
        self.gone.update(until_now, exists);
    }

    fn update_found(&mut self, now: Time) {
        let namespace = absolute_topic("", &self.selection.namespace);
        let has_any_camera =
            self.advertised.iter().any(|info| info.topic.starts_with(&namespace) && !info.is_other_robots);
        let is_remembered = |gone: &&ImageTopicInfo| {
            let newest = self.streams.get(&gone.topic).and_then(ImageStream::newest);
            // A robot that has lost all its cameras must not come to pass for one that has none.
            let is_recent = |frame: &CameraFrame| now.since(frame.time) < REMEMBERED.max(self.limits.window);
            newest.is_some_and(|frame| is_recent(frame) || !has_any_camera) && self.advertised(&gone.topic).is_none()
        };
        let known: Vec<_> = self.advertised.iter().chain(self.known.iter().filter(is_remembered)).cloned().collect();
        if !std::mem::take(&mut self.has_new_frame_id) && known == self.known {
            return;
        }
        self.frame_ids.retain(|camera, _| known.iter().any(|info| ImageTopic::parse(&info.topic).camera == camera));
        let found = discovery::cameras(&self.selection, &known, &self.frame_ids);
        if found.len() > MAX_CAMERAS && self.found.len() <= MAX_CAMERAS {
            tracing::warn!("the limit of {MAX_CAMERAS} cameras is reached: silent ones give way to live ones");
        }
        self.last_followed.retain(|key, _| found.iter().any(|camera| camera.key == *key));
        self.found = found;
        self.known = known;
    }

    /// The cameras to follow. If there are too many, the live ones come first, then those on trial,
    /// then those that have waited longest for a trial, and last those that have left the graph.
    fn within_cap(&mut self, now: Time) -> Vec<CameraTopics> {
        if self.found.len() <= MAX_CAMERAS {
            return self.found.clone();
        }
        self.last_followed.extend(self.cameras.iter().map(|camera| (camera.key.clone(), now)));
        let priority = |index: &usize| {
            let camera = &self.found[*index];
            let streams = || camera.topics.iter().filter_map(|topic| self.streams.get(topic));
            // Among equals, the camera that has been followed for longest stays.
            let since = streams().map(|stream| stream.since).min();
            if camera.topics.iter().all(|topic| self.advertised(topic).is_none()) {
                (3, None, since)
            } else if streams().any(|stream| stream.is_receiving(now)) {
                (0, None, since)
            } else if since.is_some_and(|since| now.since(since) < PATIENCE_ALONE) {
                (1, None, since)
            } else {
                (2, self.last_followed.get(&camera.key).copied(), since)
            }
        };
        let mut chosen: Vec<_> = (0..self.found.len()).collect();
        chosen.sort_by_cached_key(priority);
        chosen.truncate(MAX_CAMERAS);
        chosen.sort_unstable();
        chosen.into_iter().map(|index| self.found[index].clone()).collect()
    }

    fn update_streams(&mut self, now: Time) {
        let mut previous = std::mem::take(&mut self.streams);
        for camera in &self.cameras {
            for topic in &camera.topics {
                let channel = if camera.role == CameraOrigin::Depth {
                    Channel::Depth
                } else {
                    ImageTopic::parse(topic).channel()
                };
                let new = || ImageStream::new(topic, channel, &self.selection, now);
                let stream =
                    self.streams.entry(topic.clone()).or_insert_with(|| previous.remove(topic).unwrap_or_else(new));
                stream.history.expire(self.limits.window, now);
                // An advertised topic can be silent for good, as `image_rect` without a calibration is.
                let has_fallback = camera.topics.iter().any(|other| previous.contains_key(other));
                let has_head_start = now.since(stream.since) < HEAD_START && !has_fallback;
                if stream.current(now).is_some() || has_head_start {
                    break;
                }
            }
        }
    }

    /// Some drivers compute depth only while it is subscribed to, so it is let go with its camera.
    fn is_unused_depth(&self, topic: &str, now: Time) -> bool {
        let Some(depth) =
            self.cameras.iter().find(|camera| camera.role == CameraOrigin::Depth && camera.answers_to(topic))
        else {
            return false;
        };
        let uses_it =
            |camera: &&CameraTopics| camera.depth.as_ref().is_some_and(|source| depth.answers_to(&source.topic));
        !self.cameras.iter().filter(uses_it).any(|camera| {
            let stream = self.stream(camera, now);
            stream.is_receiving(now) || now.since(stream.rate.last().unwrap_or(stream.since)) < DEPTH_LINGER
        })
    }

    pub fn limit_reached(&self) -> Option<String> {
        let is_advertised = |camera: &&CameraTopics| camera.topics.iter().any(|topic| self.advertised(topic).is_some());
        let count = if self.found.len() > MAX_CAMERAS { self.found.iter().filter(is_advertised).count() } else { 0 };
        (count > MAX_CAMERAS).then(|| {
            format!("there are {count} cameras, and the limit is {MAX_CAMERAS} at a time; choose them in `cameras`")
        })
    }

    /// `has_clouds` makes every camera one that can measure.
    pub fn calibration_topics(&self, has_clouds: bool, now: Time) -> Vec<String> {
        let depths = || {
            self.advertised
                .iter()
                .map(|info| ImageTopic::parse(&info.topic))
                .filter(|topic| topic.channel() == Channel::Depth && !self.selection.ignores_depth)
        };
        let can_measure = has_clouds || depths().next().is_some();
        let measurable = self.streams.values().filter(|stream| {
            let has_depth = |camera: &CameraTopics| camera.depth.is_some() && camera.answers_to(&stream.topic);
            if shows_depth(stream) {
                !self.is_unused_depth(&stream.topic, now)
            } else {
                can_measure || self.cameras.iter().any(has_depth)
            }
        });
        let mut topics: Vec<_> = measurable.map(|stream| ImageTopic::parse(&stream.topic).camera_info()).collect();
        // A depth topic's `camera_info` tells whose it is. It is heard only once, as it can wake a lazy driver.
        if self.views(now).iter().any(|camera| camera.depth.is_none()) {
            topics.extend(
                depths()
                    .filter(|depth| !self.frame_ids.contains_key(depth.camera))
                    .take(MAX_CAMERAS)
                    .map(|depth| depth.camera_info()),
            );
        }
        topics.sort_unstable();
        topics.dedup();
        topics
    }

    /// Notes the `frame_id` in a `camera_info`, for the cameras whose frames have not told theirs.
    pub fn note_calibration(&mut self, info_topic: &str, frame_id: &str) {
        let topics = self.advertised.iter().map(|info| ImageTopic::parse(&info.topic));
        let unknown =
            topics.filter(|topic| !self.frame_ids.contains_key(topic.camera) && topic.camera_info() == info_topic);
        for camera in unknown.map(|topic| topic.camera.to_owned()).collect::<Vec<_>>() {
            self.note_frame_id(&camera, frame_id);
        }
    }

    fn note_frame_id(&mut self, camera: &str, frame_id: &str) {
        if !frame_id.is_empty() && self.frame_ids.get(camera).is_none_or(|known| known != frame_id) {
            self.frame_ids.insert(camera.to_owned(), frame_id.to_owned());
            self.has_new_frame_id = true;
        }
    }

    pub fn receive(
        &mut self,
        frame: Frame,
        delivery: ReceivedMessage<'_>,
        is_other_robots: impl Fn(&str) -> bool,
        now: Time,
    ) {
        self.note_frame_id(ImageTopic::parse(delivery.topic).camera, &frame.header.frame_id);
        let Some(stream) = self.streams.get_mut(delivery.topic) else { return };
        // Only its first frame shows whose a camera is. It must not be seen before the camera is dropped.
        if stream.newest().is_none() && self.selection.topics.is_empty() && is_other_robots(&frame.header.frame_id) {
            return;
        }
        stream.receive(frame, delivery, self.limits.window, now);
        self.find_twin(delivery.topic, now);
        self.fit_in_budget(now);
    }

    /// Notes that two cameras send the very same picture, as those of some simulator plugins do.
    fn find_twin(&mut self, topic: &str, now: Time) {
        let Some(new) = self.streams[topic].newest() else { return };
        let twin = self
            .streams
            .values()
            .flat_map(|stream| stream.history.frames().rev().take(3))
            .find(|other| new.is_twin_of(other));
        let Some(topics) = twin.map(|twin| [new.topic.clone(), twin.topic.clone()]) else { return };
        for (topic, other) in topics.iter().zip(topics.iter().rev()) {
            if let Some(stream) = self.streams.get_mut(&**topic) {
                stream.twin = Some((now, other.clone()));
            }
        }
    }

    /// Depth must have the very frame that goes with a picture, and a second publisher shows only
    /// if each is heard.
    pub fn begin_skip(&mut self, topic: &str) -> bool {
        let has_one_publisher = self.advertised(topic).is_some_and(|info| info.publishers.nodes.len() == 1);
        let stream = self.streams.get_mut(topic).filter(|stream| has_one_publisher && !shows_depth(stream));
        stream.is_some_and(ImageStream::begin_skip)
    }

    pub fn keep(&mut self, keyframe: &Keyframe, now: Time) {
        let Some(stream) = self.streams.get_mut(&*keyframe.frame.topic) else { return };
        stream.history.keep(keyframe, self.limits.window, now);
        self.keep_depth_for(&keyframe.frame);
        self.fit_in_budget(now);
    }

    pub fn keep_depth_for(&mut self, frame: &CameraFrame) {
        let depths = self.streams.values_mut().filter(|stream| shows_depth(stream));
        depths.for_each(|stream| stream.history.want(frame.moment()));
    }

    pub fn note_light(&mut self, frame: &CameraFrame, doubt: Doubt) {
        if let Some(stream) = self.streams.get_mut(&*frame.topic) {
            stream.light = Some((frame.time, doubt));
        }
    }

    pub fn note_sample(&mut self, frame: &CameraFrame, is_still: bool, now: Time) {
        let Some(stream) = self.streams.get_mut(&*frame.topic) else { return };
        // That is a second, or one and a half periods of a slow camera.
        let longest_gap = stream.rate.stale_after() / 2;
        stream.history.coverage.add(frame.time, is_still, longest_gap);
        stream.history.coverage.keep_only(&(now - self.limits.window..now));
    }

    fn fit_in_budget(&mut self, now: Time) {
        let histories = self.streams.values_mut().map(|stream| &mut stream.history).collect();
        history::fit_in_budget(histories, self.limits.budget.left_for_history(), now);
    }

    pub fn discard(&mut self, frame: &CameraFrame, fault: &FrameError, now: Time) {
        if let Some(stream) = self.streams.get_mut(&*frame.topic) {
            stream.history.discard(frame);
            stream.note_fault(fault, now);
        }
    }

    /// Until when it is worth waiting for frames, if it is at all.
    pub fn unsettled_until(&self, names: Option<&[String]>, last_chance: Time, now: Time) -> Option<Time> {
        if names.is_some_and(<[String]>::is_empty) {
            return None;
        }
        let cameras = self.choose(names, now).unwrap_or_default();
        let streams: Vec<_> = cameras.iter().map(|camera| self.stream(camera, now)).collect();
        let any_live = streams.iter().any(|stream| stream.current(now).is_some());
        let patience = if any_live { PATIENCE } else { PATIENCE_ALONE };
        let for_known = streams.iter().filter_map(|stream| stream.unsettled_until(patience, now));
        let for_undiscovered = (!any_live).then(|| last_chance.max(self.started + DISCOVERY));
        // New topics may keep appearing, so the wait has an end of its own.
        let latest = last_chance + PATIENCE_ALONE;
        for_known.chain(for_undiscovered).max().map(|until| until.min(latest)).filter(|&until| until > now)
    }

    pub fn status(&self, now: Time) -> Vec<CameraStatus> {
        self.describe(self.cameras.iter().collect(), now)
    }

    pub fn select(&self, names: Option<&[String]>, now: Time) -> Result<Vec<CameraStatus>, CameraError> {
        Ok(self.describe(self.choose(names, now)?, now))
    }

    pub fn describe_absence(&self) -> String {
        let namespace = absolute_topic("", &self.selection.namespace);
        format!("no camera was found under {namespace}; {}", self.describe_image_topics())
    }

    pub fn current(&self, name: Option<&str>, now: Time) -> Result<CameraFrame, CameraError> {
        let stream = self.named_or_best(name, now)?;
        stream.current(now).cloned().ok_or_else(|| CameraError::Silent(self.describe_staleness(stream, now)))
    }

    pub fn past(&self, name: Option<&str>, now: Time) -> Result<Vec<CameraFrame>, CameraError> {
        Ok(self.with_frames(name, now)?.0.frames().cloned().collect())
    }

    pub fn recall(&self, name: Option<&str>, now: Time) -> Result<RecentFrames, CameraError> {
        let (history, newest) = self.with_frames(name, now)?;
        let keyframes = history.keyframes().cloned().collect();
        Ok(RecentFrames { keyframes, newest: newest.clone(), coverage: history.coverage.clone() })
    }

    /// A camera's history and its newest frame, unless it has none.
    fn with_frames(&self, name: Option<&str>, now: Time) -> Result<(&history::History, &CameraFrame), CameraError> {
        let stream = self.named_or_best(name, now)?;
        let newest = stream.newest().ok_or_else(|| CameraError::Silent(self.describe_staleness(stream, now)))?;
        Ok((&stream.history, newest))
    }

    pub fn depth_for(&self, frame: &CameraFrame, now: Time) -> Option<(DepthSource, Option<CameraFrame>)> {
        if frame.frame.is_depth() {
            let itself = DepthSource { topic: frame.topic.to_string(), alignment: Alignment::Vouched };
            return Some((itself, Some(frame.clone())));
        }
        let source = self.find(&frame.topic).ok()?.depth.clone()?;
        let depths = self.stream(self.find(&source.topic).ok()?, now).history.frames();
        Some((source, depths.min_by_key(|depth| depth.apart_from(frame)).cloned()))
    }

    pub fn aligned_by_name_with(&self, depth: &CameraFrame, now: Time) -> Option<CameraFrame> {
        let is_it = |source: &DepthSource| {
            let is_its_camera = |camera: &CameraTopics| camera.topics.iter().any(|topic| **topic == *depth.topic);
            source.alignment == Alignment::Named && self.find(&source.topic).is_ok_and(is_its_camera)
        };
        let camera = self.cameras.iter().find(|camera| camera.depth.as_ref().is_some_and(is_it))?;
        self.stream(camera, now).history.frames().min_by_key(|frame| frame.apart_from(depth)).cloned()
    }

    pub fn depths_near(&self, frame: &CameraFrame) -> Vec<CameraFrame> {
        let depths = self.streams.values().filter(|stream| shows_depth(stream));
        let mut nearest: Vec<_> = depths
            .filter_map(|stream| stream.history.frames().min_by_key(|depth| depth.apart_from(frame)))
            .cloned()
            .collect();
        nearest.sort_by(|a, b| a.topic.cmp(&b.topic));
        nearest
    }

    /// The camera's best live stream, or else the one that was heard last.
    fn stream(&self, camera: &CameraTopics, now: Time) -> &ImageStream {
        let streams = || camera.topics.iter().filter_map(|topic| self.streams.get(topic));
        let last_heard =
            |stream: &&ImageStream| (stream.newest().map(|frame| frame.time), stream.rate.last().is_some());
        let live = streams().find(|stream| stream.current(now).is_some());
        live.or_else(|| streams().rev().max_by_key(last_heard)).expect("`update_streams` made one")
    }

    /// The cameras that go out with every question. Depth is one only on a robot with nothing else,
    /// or if the user has named it.
    fn views(&self, now: Time) -> Vec<&CameraTopics> {
        let is_found_depth =
            |camera: &&CameraTopics| camera.role == CameraOrigin::Found && shows_depth(self.stream(camera, now));
        let candidates =
            self.cameras.iter().filter(|camera| !matches!(camera.role, CameraOrigin::Depth | CameraOrigin::Repeat));
        let (depth, pictures): (Vec<_>, Vec<_>) = candidates.partition(is_found_depth);
        if pictures.is_empty() { depth } else { pictures }
    }

    fn choose(&self, names: Option<&[String]>, now: Time) -> Result<Vec<&CameraTopics>, CameraError> {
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

    fn named_or_best(&self, name: Option<&str>, now: Time) -> Result<&ImageStream, CameraError> {
        if let Some(name) = name.filter(|name| !name.trim().is_empty()) {
            return Ok(self.stream(self.find(name)?, now));
        }
        let streams = self.views(now).into_iter().map(|camera| self.stream(camera, now));
        let best = streams.min_by_key(|stream| (stream.current(now).is_none(), stream.newest().is_none()));
        best.ok_or_else(|| CameraError::Silent(self.describe_absence()))
    }

    fn find(&self, name: &str) -> Result<&CameraTopics, CameraError> {
        let spellings = [absolute_topic(name, &self.selection.namespace), absolute_topic(name, "/")];
        let exact = spellings.iter().find_map(|name| self.cameras.iter().find(|camera| camera.answers_to(name)));
        let in_folder = |camera: &&CameraTopics| ImageTopic::parse(&camera.topics[0]).camera == spellings[0];
        exact.or_else(|| self.cameras.iter().find(in_folder)).ok_or_else(|| {
            let topics: Vec<_> = self.cameras.iter().map(|camera| &camera.topics[0]).collect();
            let known = if topics.is_empty() {
                self.describe_absence()
            } else {
                self.limit_reached().unwrap_or_else(|| format!("the cameras are {}", list_some(&topics, ", ", 20)))
            };
            CameraError::Unknown { name: name.chars().take(256).collect(), known }
        })
    }

    fn describe(&self, cameras: Vec<&CameraTopics>, now: Time) -> Vec<CameraStatus> {
        let views = self.views(now);
        let describe = |camera: &CameraTopics| {
            let stream = self.stream(camera, now);
            let is_live = stream.current(now).is_some();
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
        cameras.into_iter().map(describe).collect()
    }

    /// `advertised` is sorted by name, as the graph is.
    fn advertised(&self, topic: &str) -> Option<&ImageTopicInfo> {
        let index = self.advertised.binary_search_by(|info| info.topic.as_str().cmp(topic)).ok()?;
        Some(&self.advertised[index])
    }

    fn describe_staleness(&self, stream: &ImageStream, now: Time) -> String {
        let topic = &stream.topic;
        if self.advertised(topic).is_none() && stream.newest().is_none() {
            format!("camera {topic} has no publisher; {}", self.describe_image_topics())
        } else if self.is_unused_depth(topic, now) {
            format!("camera {topic} is stale: depth is not subscribed to while its colour camera is silent")
        } else {
            stream.describe_staleness(now)
        }
    }

    fn describe_image_topics(&self) -> String {
        let describe = |info: &ImageTopicInfo| {
            let owner = if info.is_other_robots { " (another robot's, unless `cameras` names it)" } else { "" };
            format!("{}{owner}", info.topic)
        };
        let topics: Vec<_> = self.advertised.iter().map(describe).collect();
        if topics.is_empty() {
            return "no image topic is published".into();
        }
        format!("the image topics are {}", list_some(&topics, ", ", 10))
    }
}

fn shows_depth(stream: &ImageStream) -> bool {
    let by_name = || ImageTopic::parse(&stream.topic).channel() == Channel::Depth;
    stream.newest().map_or_else(by_name, |frame| frame.frame.is_depth())
}
