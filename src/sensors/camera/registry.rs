//! The cameras as they are now, each with the streams that may serve it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::discovery::{self, Camera, Role};
use super::stream::ImageStream;
use super::{
    Advertised, Alignment, CameraError, CameraFrame, CameraStatus, DepthSource, HistoryLimits, Selection, history,
    list_some,
};
use crate::frame::{Channel, Frame, FrameError, ImageTopic, absolute_topic};

const MAX_CAMERAS: usize = 64;
/// How long a camera's best topic may be silent before its other topics are tried too.
const HEAD_START: Duration = Duration::from_millis(1500);
/// How long a camera that has left the graph is still reported as stale.
const REMEMBERED: Duration = Duration::from_secs(300);
/// How long it may take to find the cameras that were there before the node. Fast DDS can miss a
/// peer's first reply, and then waits up to 3 s for its next announcement.
const DISCOVERY: Duration = Duration::from_secs(4);
/// How long a question waits for a new camera: a period at 0.2 Hz if it is the only hope.
const PATIENCE_ALONE: Duration = Duration::from_millis(6500);
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Registry {
    selection: Selection,
    limits: HistoryLimits,
    started: Instant,
    advertised: Vec<Advertised>,
    /// What `cameras` was worked out from: `advertised`, and topics that have left with frames.
    known: Vec<Advertised>,
    cameras: Vec<Camera>,
    /// Holds at least the best topic of each camera.
    streams: HashMap<String, ImageStream>,
}

impl Registry {
    pub fn new(selection: Selection, limits: HistoryLimits, now: Instant) -> Self {
        let cameras = discovery::cameras(&selection, &[]);
        let (advertised, known, streams) = Default::default();
        let mut registry = Self { selection, limits, started: now, advertised, known, cameras, streams };
        registry.survey(Vec::new(), now);
        registry
    }

    pub fn survey(&mut self, advertised: Vec<Advertised>, now: Instant) -> Vec<Advertised> {
        let is_remembered = |gone: &&Advertised| {
            let newest = self.streams.get(&gone.topic).and_then(ImageStream::newest);
            newest.is_some_and(|shot| now - shot.received < REMEMBERED.max(self.limits.window))
                && advertised.iter().all(|present| present.topic != gone.topic)
        };
        let known: Vec<_> = advertised.iter().chain(self.known.iter().filter(is_remembered)).cloned().collect();
        if known != self.known {
            self.cameras = discovery::cameras(&self.selection, &known);
            if self.cameras.len() > MAX_CAMERAS {
                tracing::warn!(
                    "using the first {MAX_CAMERAS} of {} cameras; choose with `cameras`",
                    self.cameras.len()
                );
                self.cameras.truncate(MAX_CAMERAS);
            }
            self.known = known;
        }
        self.advertised = advertised;

        let mut previous = std::mem::take(&mut self.streams);
        for camera in &self.cameras {
            for topic in &camera.topics {
                let new = || ImageStream::new(topic, camera.role == Role::Depth, now);
                let stream =
                    self.streams.entry(topic.clone()).or_insert_with(|| previous.remove(topic).unwrap_or_else(new));
                stream.history.expire(self.limits.window, now);
                // An advertised topic can be silent for good: `image_rect` without a calibration is.
                let next_is_running = camera.topics.iter().any(|other| previous.contains_key(other));
                if stream.current(now).is_some() || (now - stream.since < HEAD_START && !next_is_running) {
                    break;
                }
            }
        }
        self.advertised.iter().filter(|source| self.streams.contains_key(&source.topic)).cloned().collect()
    }

    pub fn calibration_topics(&self) -> Vec<String> {
        let measurable = self.streams.values().filter(|stream| {
            let has_depth = |camera: &Camera| camera.depth.is_some() && camera.answers_to(&stream.topic);
            shows_depth(stream) || self.cameras.iter().any(has_depth)
        });
        measurable.map(|stream| ImageTopic::parse(&stream.topic).camera_info()).collect()
    }

    pub fn receive(&mut self, topic: &str, checked: Result<Frame, FrameError>, now: Instant) {
        let Some(stream) = self.streams.get_mut(topic) else { return };
        stream.receive(checked, self.limits.window, now);
        history::share(
            self.streams.values_mut().map(|stream| &mut stream.history).collect(),
            self.limits.max_bytes,
            now,
        );
    }

    pub fn discard(&mut self, shot: &CameraFrame, fault: &FrameError) {
        if let Some(stream) = self.streams.get_mut(&*shot.topic) {
            stream.history.discard(shot);
            stream.note_fault(fault);
        }
    }

    /// Until when it is worth waiting for frames; `None` if it is not.
    pub fn unsettled_until(&self, names: Option<&[String]>, last_chance: Instant, now: Instant) -> Option<Instant> {
        if names.is_some_and(<[String]>::is_empty) {
            return None;
        }
        let streams: Vec<_> = self.choose(names, now).unwrap_or_default().iter().map(|c| self.stream(c, now)).collect();
        let any_live = streams.iter().any(|stream| stream.current(now).is_some());
        let patience = if any_live { PATIENCE } else { PATIENCE_ALONE };
        let unproven =
            streams.iter().filter(|stream| stream.current(now).is_none()).filter_map(|stream| stream.unproven_since());
        let hope = (!any_live).then(|| last_chance.max(self.started + DISCOVERY));
        unproven.map(|since| since + patience).chain(hope).max().filter(|&until| until > now)
    }

    pub fn status(&self, now: Instant) -> Vec<CameraStatus> {
        self.describe(self.cameras.iter().collect(), now)
    }

    pub fn select(&self, names: Option<&[String]>, now: Instant) -> Result<Vec<CameraStatus>, CameraError> {
        Ok(self.describe(self.choose(names, now)?, now))
    }

    pub fn absence(&self) -> String {
        let namespace = absolute_topic("", &self.selection.namespace);
        format!("no camera was found under {namespace}; {}", self.image_topics())
    }

    pub fn current(&self, name: Option<&str>, now: Instant) -> Result<CameraFrame, CameraError> {
        let stream = self.one(name, now)?;
        stream.current(now).cloned().ok_or_else(|| CameraError::Silent(self.silence(stream, now)))
    }

    pub fn past(&self, name: Option<&str>, now: Instant) -> Result<Vec<CameraFrame>, CameraError> {
        let stream = self.one(name, now)?;
        stream.newest().ok_or_else(|| CameraError::Silent(self.silence(stream, now)))?;
        Ok(stream.history.shots().iter().cloned().collect())
    }

    pub fn depth_for(&self, shot: &CameraFrame, now: Instant) -> Option<(DepthSource, Option<CameraFrame>)> {
        if shot.frame.is_depth() {
            return Some((
                DepthSource { topic: shot.topic.to_string(), alignment: Alignment::Vouched },
                Some(shot.clone()),
            ));
        }
        let source = self.find(&shot.topic).ok()?.depth.clone()?;
        let shots = self.stream(self.find(&source.topic).ok()?, now).history.shots();
        Some((source, shots.iter().min_by_key(|depth| depth.apart_from(shot)).cloned()))
    }

    /// The camera's best live stream, or else the one that was heard last.
    fn stream(&self, camera: &Camera, now: Instant) -> &ImageStream {
        let streams = || camera.topics.iter().filter_map(|topic| self.streams.get(topic));
        let heard_last =
            || streams().rev().max_by_key(|stream| (stream.newest().map(|s| s.received), stream.last_fault.is_some()));
        streams().find(|stream| stream.current(now).is_some()).or_else(heard_last).expect("`survey` made a stream")
    }

    /// Depth that was merely found is a view only on a robot that has nothing else.
    fn views(&self, now: Instant) -> Vec<&Camera> {
        let (depth, pictures): (Vec<_>, Vec<_>) = (self.cameras.iter().filter(|camera| camera.role != Role::Depth))
            .partition(|camera| camera.role == Role::Found && shows_depth(self.stream(camera, now)));
        if pictures.is_empty() { depth } else { pictures }
    }

    fn choose(&self, names: Option<&[String]>, now: Instant) -> Result<Vec<&Camera>, CameraError> {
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

    fn one(&self, name: Option<&str>, now: Instant) -> Result<&ImageStream, CameraError> {
        if let Some(name) = name.filter(|name| !name.trim().is_empty()) {
            return Ok(self.stream(self.find(name)?, now));
        }
        let streams = self.views(now).into_iter().map(|camera| self.stream(camera, now));
        let best = streams.min_by_key(|stream| (stream.current(now).is_none(), stream.newest().is_none()));
        best.ok_or_else(|| CameraError::Silent(self.absence()))
    }

    fn find(&self, name: &str) -> Result<&Camera, CameraError> {
        let spellings = [absolute_topic(name, &self.selection.namespace), absolute_topic(name, "/")];
        let exact = spellings.iter().find_map(|name| self.cameras.iter().find(|camera| camera.answers_to(name)));
        let by_folder = || {
            let in_folder = |camera: &&Camera| ImageTopic::parse(&camera.topics[0]).camera == spellings[0];
            self.cameras.iter().find(in_folder)
        };
        exact.or_else(by_folder).ok_or_else(|| {
            let topics: Vec<_> = self.cameras.iter().map(|camera| &camera.topics[0]).collect();
            let known = match topics.is_empty() {
                true => self.absence(),
                false => format!("the cameras are {}", list_some(&topics, ", ", 20)),
            };
            CameraError::Unknown { name: name.chars().take(256).collect(), known }
        })
    }

    fn describe(&self, cameras: Vec<&Camera>, now: Instant) -> Vec<CameraStatus> {
        let views = self.views(now);
        let describe = |camera: &Camera| {
            let stream = self.stream(camera, now);
            CameraStatus {
                topic: stream.topic.to_string(),
                stale: stream.current(now).is_none().then(|| self.silence(stream, now)),
                age_s: stream.newest().map(|shot| now.saturating_duration_since(shot.received).as_secs_f64()),
                rate_hz: stream.current(now).and(stream.rate_hz()),
                last_fault: stream.last_fault.clone(),
                reliable: self.source(stream).map(|source| source.reliable),
                depth: camera.depth.as_ref().map(|depth| depth.topic.clone()),
                is_view: views.iter().any(|view| std::ptr::eq(*view, camera)),
            }
        };
        cameras.into_iter().map(describe).collect()
    }

    fn source(&self, stream: &ImageStream) -> Option<&Advertised> {
        self.advertised.iter().find(|source| *source.topic == *stream.topic)
    }

    fn silence(&self, stream: &ImageStream, now: Instant) -> String {
        match self.source(stream).is_none() && stream.newest().is_none() {
            true => format!("camera {} has no publisher; {}", stream.topic, self.image_topics()),
            false => stream.silence(now),
        }
    }

    fn image_topics(&self) -> String {
        match self.advertised.iter().map(|source| &source.topic).collect::<Vec<_>>().as_slice() {
            [] => "no image topic is published".into(),
            topics => format!("the image topics are {}", list_some(topics, ", ", 10)),
        }
    }
}

fn shows_depth(stream: &ImageStream) -> bool {
    let by_name = || ImageTopic::parse(&stream.topic).channel() == Channel::Depth;
    stream.newest().map_or_else(by_name, |shot| shot.frame.is_depth())
}
