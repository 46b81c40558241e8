//! One image topic: when its frames were taken, and whether it is live.

use std::sync::Arc;
use std::time::Duration;

use super::freeze::{FreezeDetector, is_dark};
use super::history::History;
use super::{CameraFrame, CameraSelection};
use crate::Arrival;
use crate::clock::Time;
use crate::doubt::{Check, Doubt};
use crate::rate::FrameRate;
use crate::senders::{Dated, ReceivedMessage, Senders};
use lookout_frame::{Channel, Frame, FrameError, Layout, VideoStream};

/// For this long after a camera starts, nearly black frames are taken for its warming up.
const WARM_UP: Duration = Duration::from_secs(3);
/// A question gives a camera this long after its first picture to finish setting its exposure.
const SETTLING: Duration = Duration::from_millis(400);
/// H.264's frame numbers can repeat after 16, so a pause of nearly as many periods may hide a loss.
const LONGEST_VIDEO_PAUSE: f64 = 14.0;
const FAULT_LOG_INTERVAL: Duration = Duration::from_secs(30);

pub struct ImageStream {
    pub topic: Arc<str>,
    pub history: History,
    pub rate: FrameRate,
    /// The doubt about the light in the last frame that was decoded, with that frame's time.
    pub light: Option<(Time, Doubt)>,
    /// When another camera was last found to send the same picture, and which.
    pub twin: Option<(Time, Arc<str>)>,
    pub last_fault: Option<String>,
    /// When the stream was first wanted.
    pub since: Time,
    channel: Channel,
    senders: Senders,
    /// The part of the newest frame's age that may be only a clock's offset.
    unproven_age: Duration,
    /// A recording is joined midway, where dark frames are a dark scene.
    can_warm_up: bool,
    freeze: FreezeDetector,
    video: VideoStream,
    last_arrival: Option<Arrival>,
    startup: Startup,
    /// Why the last message gave no current frame, if it did not.
    problem: Option<Problem>,
    fault_logged: Option<Time>,
}

#[derive(Clone, Copy)]
enum Startup {
    /// No frame has come.
    Waiting,
    /// Only dark frames have come since the camera started.
    Dark {
        started: Time,
    },
    Running {
        first_picture: Time,
    },
}

enum Problem {
    BadFrame(FrameError),
    Frozen,
    Late(Duration),
}

impl ImageStream {
    pub fn new(topic: &str, channel: Channel, selection: &CameraSelection, now: Time) -> Self {
        Self {
            topic: topic.into(),
            history: History::default(),
            rate: FrameRate::default(),
            light: None,
            twin: None,
            last_fault: None,
            since: now,
            channel,
            senders: Senders::of("camera"),
            unproven_age: Duration::ZERO,
            can_warm_up: !selection.is_recorded,
            freeze: FreezeDetector::default(),
            video: VideoStream::default(),
            last_arrival: None,
            startup: Startup::Waiting,
            problem: None,
            fault_logged: None,
        }
    }

    pub fn receive(&mut self, frame: Frame, delivery: ReceivedMessage<'_>, window: Duration, now: Time) {
        let arrival = delivery.arrival;
        let is_repeat = self.is_repeated_whole(&frame, arrival);
        let Some(checked) = self.check(frame, arrival).transpose() else { return };
        let last = self.rate.last();
        self.rate.record(arrival.time);
        if last.is_some_and(|last| arrival.time.since(last) > self.rate.stale_after()) {
            self.startup = Startup::Waiting;
        }
        let frame = match checked {
            Ok(frame) => Frame { channel: self.channel, ..frame },
            Err(fault) => return self.note_fault(&fault, now),
        };
        if is_repeat {
            self.problem = Some(Problem::Frozen);
            return;
        }
        let Dated { moment, unproven_age, doubt } = self.senders.date(&frame.header, delivery);
        self.unproven_age = unproven_age;
        let misfit = frame.layout_warning().map(|misfit| format!("the picture of camera {} {misfit}", self.topic));
        let twin = self.twin.as_ref().filter(|(time, _)| now.since(*time) <= self.rate.stale_after());
        let twin = twin.map(|(_, other)| format!("camera {} sends the very same pictures as {other}", self.topic));
        let doubt = doubt.and(&Check::Layout.doubt(misfit)).and(&Check::Publishers.doubt(twin));
        let topic = self.topic.clone();
        let new = CameraFrame { topic, frame: Arc::new(frame), time: moment.time, stamp: moment.stamp, doubt };
        if self.is_warming_up(&new.frame, arrival.time) {
            self.problem = None;
        } else if let Some(first_seen) = self.freeze.frozen_since(&new) {
            self.problem = Some(Problem::Frozen);
            self.history.replace_from(CameraFrame { time: first_seen, ..new }, window, now);
        } else {
            let delay = self.proven_age(&new, now);
            self.problem = (delay > self.rate.stale_after() / 2).then_some(Problem::Late(delay));
            self.history.push(new, window, now);
        }
    }

    /// A message that has the stamp and the data of the last is no new frame.
    fn is_repeated_whole(&self, frame: &Frame, arrival: Arrival) -> bool {
        let has_same_data = || self.newest().is_some_and(|newest| newest.frame.data.0 == frame.data.0);
        Check::Age.fails(self.senders.has_stopped_stamp(&frame.header, arrival) && has_same_data())
    }

    fn proven_age(&self, frame: &CameraFrame, now: Time) -> Duration {
        now.since(frame.time).saturating_sub(self.unproven_age)
    }

    /// Why its current frames cannot be trusted.
    pub fn doubt(&self, now: Time) -> Doubt {
        let Some(frame) = self.current(now) else { return Doubt::default() };
        let light = self.light.as_ref().filter(|(time, _)| frame.time.since(*time) <= self.rate.stale_after());
        light.map(|(_, doubt)| doubt.clone()).unwrap_or_default().and(&frame.doubt)
    }

    /// Finds the faults that show without decoding. It returns `None` for a video packet without a picture.
    fn check(&mut self, frame: Frame, arrival: Arrival) -> Result<Option<Frame>, FrameError> {
        if !frame.is_video_packet() {
            return frame.check().map(|_| Some(frame));
        }
        let may_follow_loss = self.last_arrival.replace(arrival).is_some_and(|last| {
            let periods = arrival.time.since(last.time).as_secs_f64() * self.rate.hz().unwrap_or(0.0);
            let has_skipped = last.sequence.zip(arrival.sequence).is_some_and(|(last, new)| new != last + 1);
            last.publisher != arrival.publisher || has_skipped || periods > LONGEST_VIDEO_PAUSE
        });
        if may_follow_loss {
            self.video.note_loss();
        }
        Ok(self.video.push(&frame.data.0)?.map(|video| Frame { layout: Layout::Video(video), ..frame }))
    }

    /// Frames are skipped only while all is well, so that a fault and its end show at once.
    pub fn begin_skip(&mut self) -> bool {
        matches!(self.startup, Startup::Running { .. }) && self.problem.is_none() && self.rate.begin_skip()
    }

    pub fn note_fault(&mut self, fault: &FrameError, now: Time) {
        if self.fault_logged.is_none_or(|logged| now.since(logged) > FAULT_LOG_INTERVAL) {
            tracing::warn!("bad frame on {}: {fault}", self.topic);
            self.fault_logged = Some(now);
        }
        self.last_fault = Some(fault.to_string());
        self.problem = Some(Problem::BadFrame(fault.clone()));
    }

    pub fn newest(&self) -> Option<&CameraFrame> {
        self.history.frames().next_back()
    }

    /// The newest frame, unless it is stale.
    pub fn current(&self, now: Time) -> Option<&CameraFrame> {
        self.newest().filter(|frame| !Check::Age.fails(self.proven_age(frame, now) > self.rate.stale_after()))
    }

    /// Whether messages are coming, even if they give no current frame.
    pub fn is_receiving(&self, now: Time) -> bool {
        self.rate.last().is_some_and(|last| now.since(last) <= self.rate.stale_after())
    }

    /// Until when a question should wait for a camera that has just started. One that has yet to
    /// show its rate gets `patience`.
    pub fn unsettled_until(&self, patience: Duration, now: Time) -> Option<Time> {
        match self.startup {
            Startup::Dark { started } => Some(started + patience.max(WARM_UP + SETTLING)),
            Startup::Running { first_picture } if self.current(now).is_some() => Some(first_picture + SETTLING),
            _ if self.newest().is_none() && matches!(self.problem, Some(Problem::BadFrame(FrameError::NoKeyframe))) => {
                Some(self.since + patience)
            }
            _ if self.rate.is_known() => None,
            _ => Some(self.rate.last().unwrap_or(self.since) + patience),
        }
    }

    /// Why there is no current frame.
    pub fn describe_staleness(&self, now: Time) -> String {
        let topic = &self.topic;
        let is_receiving = self.is_receiving(now);
        let age = self.newest().map(|frame| now.since(frame.time).as_secs_f64());
        match (age, &self.problem) {
            _ if is_receiving && matches!(self.startup, Startup::Dark { .. }) => {
                format!("camera {topic} is starting: its first frames are nearly black")
            }
            (None, Some(Problem::BadFrame(fault))) => format!("camera {topic} has sent no usable frame, as {fault}"),
            (None, _) => format!("camera {topic} has sent no frame"),
            (Some(age), Some(Problem::BadFrame(fault))) => {
                format!("camera {topic} is stale: no usable frame for {age:.0} s, as {fault}")
            }
            (Some(age), Some(Problem::Frozen)) if is_receiving => {
                format!("camera {topic} is stale: it is frozen, and has repeated one frame for {age:.0} s")
            }
            (Some(_), Some(Problem::Late(delay))) if is_receiving => {
                format!("camera {topic} is stale: its frames lag by {:.1} s", delay.as_secs_f64())
            }
            (Some(age), _) => format!("camera {topic} is stale: no frame for {age:.0} s"),
        }
    }

    fn is_warming_up(&mut self, frame: &Frame, time: Time) -> bool {
        let started = match self.startup {
            Startup::Running { .. } => return false,
            Startup::Waiting => time,
            Startup::Dark { started } => started,
        };
        let is_warming_up = self.can_warm_up && time.since(started) < WARM_UP && is_dark(frame);
        self.startup = if is_warming_up { Startup::Dark { started } } else { Startup::Running { first_picture: time } };
        is_warming_up
    }
}
