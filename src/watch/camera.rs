//! What a watch knows of one of its cameras.

use std::sync::Arc;
use std::time::Duration;

use super::blindness::Cause;
use super::frames::ScaledSample;
use super::timeline::Timeline;
use crate::clock::Time;
use crate::events::WatchedCameraStatus;
use crate::sensors::CameraStatus;
use crate::sensors::keyframes::KEYFRAME_INTERVAL;
use crate::text::rounded;

/// Time for a camera to be found and send its first frame, at 0.2 Hz.
pub const FIRST_FRAME: Duration = Duration::from_secs(7);
/// A frame that has waited this long for its verdict is not being watched.
const OVERDUE: Duration = Duration::from_secs(30);
/// A camera that came later, and was live for less than this, is a passing topic.
const PASSING: Duration = Duration::from_secs(60);
/// How long the loss of a passing topic counts as blindness.
const PASSING_MISSED_FOR: Duration = Duration::from_secs(10);
/// The same for any other camera that came later.
const LATECOMER_MISSED_FOR: Duration = Duration::from_secs(300);

/// A camera as the engine has it in this round.
pub struct View {
    /// Stays the same when the camera falls back on another topic.
    pub key: String,
    pub topic: String,
    pub stale: Option<String>,
    pub doubt: Option<String>,
    pub has_sent: bool,
}

impl View {
    pub fn missing(name: &str, cause: String) -> Self {
        Self { key: name.to_owned(), topic: name.to_owned(), stale: Some(cause), doubt: None, has_sent: false }
    }
}

impl From<CameraStatus> for View {
    fn from(CameraStatus { key, topic, stale, doubt, age_s, .. }: CameraStatus) -> Self {
        Self { key, topic, stale, doubt, has_sent: age_s.is_some() }
    }
}

pub struct WatchedCamera {
    pub topic: String,
    pub timeline: Timeline,
    /// Whether the watch is blind for as long as this camera is lost.
    pub is_expected: bool,
    pub last_checked: Option<Time>,
    joined: Time,
    has_sent: bool,
    /// The times of the first frame that the watch got, and of the last.
    live: Option<(Time, Time)>,
    last_queued: Option<Time>,
    lost: Option<String>,
    doubt: Option<String>,
    is_behind: bool,
    /// The frames that were dropped and have yet to be announced: the first, the last and their number.
    dropped: Option<(Time, Time, usize)>,
    uncovered: Duration,
    calls: u64,
    size: Option<(u32, u32)>,
    delay: Option<Duration>,
}

impl WatchedCamera {
    pub fn new(topic: &str, is_expected: bool, now: Time) -> Self {
        Self {
            topic: topic.to_owned(),
            timeline: Timeline::default(),
            is_expected,
            last_checked: None,
            joined: now,
            has_sent: false,
            live: None,
            last_queued: None,
            lost: None,
            doubt: None,
            is_behind: false,
            dropped: None,
            uncovered: Duration::ZERO,
            calls: 0,
            size: None,
            delay: None,
        }
    }

    /// Takes a round's sample. If it needs a check, the newest frame is queued, changed or not.
    pub fn take_sample(&mut self, view: &View, sample: &ScaledSample, now: Time) {
        self.topic.clone_from(&view.topic);
        self.doubt.clone_from(&view.doubt);
        self.has_sent |= view.has_sent;
        let fault = sample.fault.as_ref().map(|fault| format!("the frames of {} are unusable, as {fault}", view.topic));
        let lost = fault.or_else(|| view.stale.clone());
        if let Some(newest) = sample.newest_time.filter(|_| lost.is_none()) {
            self.live = Some((self.live.map_or(now, |(first, _)| first), newest));
        }
        let newest = sample.newest.as_ref().filter(|_| lost.is_none() && self.needs_check());
        for frame in sample.keyframes.iter().chain(newest) {
            self.timeline.push(frame);
            self.last_queued = Some(now);
        }
        self.set_lost(lost);
    }

    /// Asks for a check, unless a frame has been queued since `before`.
    pub fn schedule_recheck(&mut self, before: Option<Time>) {
        self.last_queued.take_if(|queued| Some(*queued) < before);
    }

    pub fn needs_check(&self) -> bool {
        self.last_queued.is_none()
    }

    pub fn set_lost(&mut self, cause: Option<String>) {
        if cause.is_some() {
            self.last_queued = None;
            if let (None, Some((_, last_frame))) = (&self.lost, self.live) {
                self.timeline.mark_lost_after(last_frame);
            }
        }
        self.lost = cause;
    }

    /// Counts a round of this length towards its coverage.
    pub fn count_round(&mut self, length: Duration, was_paused: bool) {
        if was_paused || self.lost.is_some() {
            self.uncovered += length;
        }
    }

    pub fn is_live(&self) -> bool {
        self.lost.is_none()
    }

    /// Whether the watch answers for this camera. It does not for a topic that was found, and has
    /// never sent a frame or has come and gone.
    pub fn counts(&self, now: Time) -> bool {
        if self.is_expected || self.is_live() {
            return true;
        }
        let (first, last) = self.live.unwrap_or((self.joined, self.joined));
        let missed_for = if last.since(first) < PASSING { PASSING_MISSED_FOR } else { LATECOMER_MISSED_FOR };
        self.has_sent && now.since(last) < missed_for
    }

    /// Whether it is too new to have shown that it works.
    pub fn is_starting(&self, now: Time) -> bool {
        !self.has_sent && now.since(self.joined) < FIRST_FRAME
    }

    pub fn drop_frames(&mut self, is_chosen: impl Fn(Time) -> bool) {
        for time in self.timeline.remove(is_chosen) {
            let (first, last, count) = self.dropped.unwrap_or((time, time, 0));
            self.dropped = Some((first.min(time), last.max(time), count + 1));
            self.uncovered += KEYFRAME_INTERVAL;
        }
    }

    /// The interval of the frames that were dropped since this was last called, and their number.
    pub fn take_dropped(&mut self) -> Option<(Time, Time, usize)> {
        self.dropped.take().map(|(first, last, count)| (first, last + KEYFRAME_INTERVAL, count))
    }

    pub fn count_call(&mut self, now: Time) {
        self.calls += 1;
        self.last_checked = Some(now);
    }

    /// Notes that its frames, of which the oldest was taken at `taken`, were examined at this size.
    pub fn note_examined(&mut self, size: (u32, u32), taken: Time, now: Time) {
        self.size = Some(size);
        self.delay = Some(now.since(taken));
    }

    pub fn oldest_waiting(&self) -> Option<Time> {
        self.timeline.waiting().front().map(|frame| frame.time)
    }

    /// Why it is not being watched. `slowness` says why verdicts are late, unless that is told elsewhere.
    pub fn causes(&mut self, slowness: Option<&str>, now: Time) -> Vec<Cause> {
        // It has caught up only once a verdict has come in time, or each late one would be a return of sight.
        let was_late = self.is_behind && self.delay.is_some_and(|delay| delay > OVERDUE);
        self.is_behind = self.oldest_waiting().is_some_and(|oldest| now.since(oldest) > OVERDUE || was_late);

        let camera: Arc<str> = self.topic.as_str().into();
        let since = self.live.map_or(self.joined, |(_, last)| last);
        let faults = self.lost.iter().chain(&self.doubt);
        let mut causes: Vec<_> = faults.map(|text| Cause::of_camera(&camera, text.clone(), since)).collect();
        if let (true, Some(slowness), Some(oldest)) = (self.is_behind, slowness, self.oldest_waiting()) {
            let text = format!("frames of camera {camera} have waited {OVERDUE:?} for a verdict, as {slowness}");
            causes.push(Cause { kind: "behind".into(), ..Cause::of_camera(&camera, text, oldest) });
        }
        causes
    }

    pub fn status(&self, blind: Option<String>, now: Time) -> WatchedCameraStatus {
        let lost_share = self.uncovered.as_secs_f64() / now.since(self.joined).as_secs_f64().max(f64::EPSILON);
        WatchedCameraStatus {
            topic: self.topic.clone(),
            holds: self.timeline.holds(),
            blind: blind.or_else(|| self.lost.clone()),
            coverage: rounded((1.0 - lost_share).max(0.0), 4),
            coverage_over_s: now.since(self.joined).as_secs(),
            waiting: self.timeline.waiting().len(),
            size: self.size,
            delay_s: self.delay.map(|delay| rounded(delay.as_secs_f64(), 1)),
            calls: self.calls,
        }
    }
}
