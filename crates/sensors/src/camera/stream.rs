//! One image topic: when its frames were taken, and whether it is live.
//!
//! An [`ImageStream`] checks each message, dates it, and stores it in its [`History`]. It tracks the camera's
//! [`Startup`], and remembers any [`Problem`] with the last message so that it can say why the camera is stale.

use std::sync::Arc;
use std::time::Duration;

use lookout_frame::{Channel, Frame, FrameError, Layout, VideoStream};

use super::duplicates::Fingerprints;
use super::freeze::FreezeDetector;
use super::history::History;
use super::{CameraFrame, CameraSelection};
use crate::Arrival;
use crate::clock::Time;
use crate::conventions::ImageTopic;
use crate::doubt::{Check, Doubt};
use crate::frame_rate::FrameRate;
use crate::light::is_dark;
use crate::publishers::{Dated, ReceivedMessage, Senders};

/// For this long after a camera starts, nearly black frames are dropped, as the camera is probably still warming up.
const WARM_UP: Duration = Duration::from_secs(3);
/// A question gives a camera this long after its first picture to finish setting its exposure.
const EXPOSURE_SETTLING: Duration = Duration::from_millis(400);
/// After a pause of more than this many frame periods, we assume that video packets were lost.
/// H.264's frame numbers can wrap around after 16, so they might not reveal a loss of that size.
const MAX_VIDEO_PAUSE_PERIODS: f64 = 14.0;
/// A topic's bad frames are logged at most this often.
const FAULT_LOG_INTERVAL: Duration = Duration::from_secs(30);

/// The frames and the health of one image topic.
pub(super) struct ImageStream {
    pub topic: Arc<str>,
    pub history: History,
    pub rate: FrameRate,
    /// The doubt about the light in the last frame that was decoded, with that frame's time.
    pub light: Option<(Time, Doubt)>,
    pub fingerprints: Fingerprints,
    /// When another camera was last found to send the same picture, and that camera's topic.
    pub duplicate: Option<(Time, Arc<str>)>,
    /// What was wrong with the last bad frame. Unlike `problem`, it stays when good frames follow.
    pub last_fault: Option<String>,
    /// When we began to follow the topic.
    pub followed_since: Time,
    channel: Channel,
    senders: Senders,
    /// The part of the newest frame's age that might only be an offset between clocks.
    unproven_age: Duration,
    /// False for a bag. A recording starts with the camera already running, so its dark frames show a dark scene.
    can_warm_up: bool,
    freeze: FreezeDetector,
    video: VideoStream,
    /// The arrival of the last video packet.
    last_packet: Option<Arrival>,
    startup: Startup,
    /// What was wrong with the last message, if anything.
    problem: Option<Problem>,
    /// When a bad frame was last logged.
    fault_logged: Option<Time>,
}

/// How far a camera has got in starting up. It starts again after an outage.
#[derive(Clone, Copy)]
enum Startup {
    /// No frame has come.
    Waiting,
    /// Only dark frames have come since the camera started.
    Dark { started: Time },
    /// A frame that is not dark has come, or the time for warming up is over.
    Running { first_picture: Time },
}

/// Why a camera may be stale although its messages are arriving.
enum Problem {
    /// The frame is malformed, or cannot be decoded.
    BadFrame(FrameError),
    /// The driver is repeating an old frame.
    Frozen,
    /// The frame was already this old when we received it.
    Late(Duration),
}

impl ImageStream {
    /// A stream that has received nothing yet. `channel` says what the pixels of its frames measure.
    pub fn new(topic: &str, channel: Channel, selection: &CameraSelection, now: Time) -> Self {
        Self {
            topic: topic.into(),
            history: History::default(),
            rate: FrameRate::default(),
            light: None,
            fingerprints: Fingerprints::default(),
            duplicate: None,
            last_fault: None,
            followed_since: now,
            channel,
            senders: Senders::of("camera"),
            unproven_age: Duration::ZERO,
            can_warm_up: !selection.is_recorded,
            freeze: FreezeDetector::default(),
            video: VideoStream::default(),
            last_packet: None,
            startup: Startup::Waiting,
            problem: None,
            fault_logged: None,
        }
    }

    /// Checks, dates and stores a frame. `window` is how far back the history reaches.
    pub fn receive(&mut self, frame: Frame, received: ReceivedMessage<'_>, window: Duration, now: Time) {
        let arrival = received.arrival;
        let is_resent = self.is_resent(&frame, arrival);
        let Some(checked) = self.check(frame, arrival).transpose() else { return };
        let previous = self.rate.last();
        self.rate.record(arrival.time);
        // After an outage the driver may have restarted, so the camera may have to warm up again.
        if previous.is_some_and(|previous| arrival.time.since(previous) > self.rate.stale_after()) {
            self.startup = Startup::Waiting;
        }
        let frame = match checked {
            Ok(frame) => Frame { channel: self.channel, ..frame },
            Err(fault) => return self.note_fault(&fault, now),
        };
        if is_resent {
            self.problem = Some(Problem::Frozen);
            return;
        }
        let Dated { moment, unproven_age, doubt } = self.senders.date(&frame.header, received);
        self.unproven_age = unproven_age;
        let doubt = doubt.and(&self.check_layout(&frame)).and(&self.check_duplicate(now));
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

    /// Forgets the stream's timing, so that a question waits for its next frame as for a new camera's first.
    pub fn restart(&mut self, now: Time) {
        (self.rate, self.startup, self.followed_since) = (FrameRate::default(), Startup::Waiting, now);
    }

    fn check_layout(&self, frame: &Frame) -> Doubt {
        Check::Layout.doubt(frame.layout_warning().map(|fault| format!("the picture of camera {} {fault}", self.topic)))
    }

    /// Doubts the camera if another has recently sent the same picture.
    fn check_duplicate(&self, now: Time) -> Doubt {
        let Some((noticed, other)) = &self.duplicate else { return Doubt::default() };
        let is_recent = now.since(*noticed) <= self.rate.stale_after();
        Check::Publishers
            .doubt_if(is_recent, || format!("camera {} sends the very same pictures as {other}", self.topic))
    }

    /// Whether a message repeats both the stamp and the data of the last one, and so holds no new frame.
    fn is_resent(&self, frame: &Frame, arrival: Arrival) -> bool {
        let has_same_data = || self.newest().is_some_and(|newest| newest.frame.data.0 == frame.data.0);
        Check::Age.fails(self.senders.has_stopped_stamp(&frame.header, arrival) && has_same_data())
    }

    /// A frame's age, less the part that might only be an offset between clocks.
    fn proven_age(&self, frame: &CameraFrame, now: Time) -> Duration {
        now.since(frame.time).saturating_sub(self.unproven_age)
    }

    /// Why its current frames cannot be trusted.
    pub fn doubt(&self, now: Time) -> Doubt {
        let Some(frame) = self.current(now) else { return Doubt::default() };
        let light = match &self.light {
            Some((checked, doubt)) if frame.time.since(*checked) <= self.rate.stale_after() => doubt.clone(),
            _ => Doubt::default(),
        };
        light.and(&frame.doubt)
    }

    /// Finds the faults that show without decoding. It returns `None` for a video packet without a picture.
    fn check(&mut self, frame: Frame, arrival: Arrival) -> Result<Option<Frame>, FrameError> {
        if !frame.is_video_packet() {
            frame.check()?;
            return Ok(Some(frame));
        }
        if let Some(previous) = self.last_packet.replace(arrival)
            && self.may_have_lost_packets(previous, arrival)
        {
            self.video.note_loss();
        }
        let Some(video) = self.video.push(&frame.data.0)? else { return Ok(None) };
        Ok(Some(Frame { layout: Layout::Video(video), ..frame }))
    }

    /// Whether video packets may be missing between two that arrived one after the other.
    fn may_have_lost_packets(&self, previous: Arrival, next: Arrival) -> bool {
        let periods = next.time.since(previous.time).as_secs_f64() * self.rate.hz().unwrap_or(0.0);
        let has_skipped = previous.sequence.zip(next.sequence).is_some_and(|(previous, next)| next != previous + 1);
        previous.publisher != next.publisher || has_skipped || periods > MAX_VIDEO_PAUSE_PERIODS
    }

    /// Whether the source may skip the next frames.
    /// It may not while the camera is starting or has a problem, so that we notice at once when that ends.
    pub fn begin_skip(&mut self) -> bool {
        matches!(self.startup, Startup::Running { .. }) && self.problem.is_none() && self.rate.begin_skip()
    }

    /// Records a bad frame, and logs it unless another was logged recently.
    pub fn note_fault(&mut self, fault: &FrameError, now: Time) {
        if self.fault_logged.is_none_or(|logged| now.since(logged) > FAULT_LOG_INTERVAL) {
            tracing::warn!("bad frame on {}: {fault}", self.topic);
            self.fault_logged = Some(now);
        }
        self.last_fault = Some(fault.to_string());
        self.problem = Some(Problem::BadFrame(fault.clone()));
    }

    /// The newest usable frame, however old it is.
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

    /// When the last message arrived, or when we began to follow the topic if none has.
    pub fn silent_since(&self) -> Time {
        self.rate.last().unwrap_or(self.followed_since)
    }

    /// Whether the topic carries depth, going by its newest frame, or by its name until there is a frame.
    pub fn shows_depth(&self) -> bool {
        match self.newest() {
            Some(newest) => newest.frame.is_depth(),
            None => ImageTopic::parse(&self.topic).channel() == Channel::Depth,
        }
    }

    /// Until when a question should wait for a camera that has just started. The time may be in the past.
    ///
    /// A camera whose rate is not yet known may just be slow, so it gets `timeout` to send a frame. So does a video
    /// that has yet to send its first keyframe.
    pub fn unsettled_until(&self, timeout: Duration, now: Time) -> Option<Time> {
        let awaits_video_keyframe =
            self.newest().is_none() && matches!(self.problem, Some(Problem::BadFrame(FrameError::NoKeyframe)));
        match self.startup {
            Startup::Dark { started } => Some(started + timeout.max(WARM_UP + EXPOSURE_SETTLING)),
            Startup::Running { first_picture } if self.current(now).is_some() => {
                Some(first_picture + EXPOSURE_SETTLING)
            }
            _ if awaits_video_keyframe => Some(self.followed_since + timeout),
            _ if self.rate.is_known() => None,
            _ => Some(self.silent_since() + timeout),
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

    /// Updates `startup` with a new frame, and returns whether that frame is to be dropped as part of warming up.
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
