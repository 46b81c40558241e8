//! What one watch knows of one of its cameras: its last verdict, and how much of its time has had one.

use std::time::Duration;

use super::Verdict;
use super::blindness::{Cause, CauseKind};
use super::camera::SampledCamera;
use super::close_up::MAX_CLOSE_UPS;
use super::pace::SHORTEST_INTERVAL;
use super::queue::Shot;
use crate::clock::Time;
use crate::frame::Region;
use crate::text::rounded;

/// Time for a camera to be found and send its first frame, at 0.2 Hz.
pub const FIRST_FRAME: Duration = Duration::from_secs(7);
/// A camera that came after the watch began belongs to it for good once it has been live for this long.
const PROBATION: Duration = Duration::from_secs(60);
/// If it goes before then, it was a passing topic. Its loss counts as blindness for this long.
const MISSED_FOR: Duration = Duration::from_secs(10);

pub struct WatchedCamera {
    pub topic: String,
    /// Whether the watch is blind for as long as this camera is lost.
    pub is_expected: bool,
    pub lost: Option<String>,
    /// Where close-ups have shown the thing, or could not rule it out. A whole frame may be too coarse to show it, so
    /// its no counts only once a close-up of each place has had one too.
    pub small_things: Vec<Region>,
    /// Whether the last whole frame got a yes.
    /// While that is so, no close-up is needed to know that the condition holds.
    is_plain_to_see: bool,
    pub calls: u64,
    /// The size at which its last whole frame was examined, and how long that had waited.
    pub size: Option<(u32, u32)>,
    pub delay: Option<Duration>,
    last: Option<Examined>,
    doubt: Option<String>,
    steady_since: Option<Time>,
    changed_at: Option<Time>,
    joined: Time,
    has_sent: bool,
    is_receiving: bool,
    /// The times of the first frame that the watch got, and of the last.
    live: Option<(Time, Time)>,
    covered: Duration,
    covered_until: Time,
    /// The time outside the watch's hours, which needs no covering.
    off_time: Duration,
    last_update: Time,
}

struct Examined {
    whole: u64,
    time: Time,
    verdict: Verdict,
}

impl WatchedCamera {
    pub fn new(topic: &str, is_expected: bool, now: Time) -> Self {
        Self {
            topic: topic.to_owned(),
            is_expected,
            lost: None,
            small_things: Vec::new(),
            is_plain_to_see: false,
            calls: 0,
            size: None,
            delay: None,
            last: None,
            doubt: None,
            steady_since: None,
            changed_at: None,
            joined: now,
            has_sent: false,
            is_receiving: false,
            live: None,
            covered: Duration::ZERO,
            covered_until: now,
            off_time: Duration::ZERO,
            last_update: now,
        }
    }

    /// Takes the camera as it is in this round; `None` if it is no longer there.
    pub fn update(&mut self, camera: Option<&SampledCamera>, is_off: bool, now: Time) {
        let Some(SampledCamera { input, steady_since, changed_at, .. }) = camera else {
            let remedy = "if that is for good, cancel the watch and start it again";
            self.lost = Some(format!("camera {} is gone; {remedy}", self.topic));
            (self.steady_since, self.is_receiving) = (None, false);
            return;
        };
        self.topic.clone_from(&input.topic);
        self.lost.clone_from(&input.lost);
        self.doubt.clone_from(&input.doubt);
        (self.steady_since, self.changed_at) = (*steady_since, *changed_at);
        self.has_sent |= input.has_sent || input.is_receiving;
        self.is_receiving = input.is_receiving;
        if let Some((frame, _)) = &input.newest {
            let first = self.live.map_or(now, |(first, _)| first);
            self.live = Some((first, frame.time));
            self.is_expected |= now.since(first) >= PROBATION;
        }
        if is_off {
            self.off_time += now.since(self.last_update);
            self.covered_until = now;
        }
        self.last_update = now;
        self.count_coverage(now);
    }

    /// Takes the model's answer for a shot, and returns whether that is now the camera's verdict.
    pub fn record(&mut self, shot: &Shot, verdict: &Verdict, now: Time) -> bool {
        match shot.cut {
            None => self.is_plain_to_see = *verdict == Verdict::Yes,
            // A camera in doubt cannot show that a thing has gone.
            Some(_) if shot.doubt.is_some() && *verdict != Verdict::Yes => {}
            Some(cut) => {
                self.small_things.retain(|place| !cut.shows(*place));
                self.small_things.extend((*verdict != Verdict::No).then_some(cut.subject));
                self.small_things.drain(..self.small_things.len().saturating_sub(MAX_CLOSE_UPS));
            }
        }
        // What a close-up has shown, or could not rule out, stands for its frame. Only a yes outranks it.
        let has_one_for_frame = self.last.as_ref().is_some_and(|last| last.whole == shot.whole);
        let counts = match verdict {
            Verdict::Yes => true,
            Verdict::Unknown(..) => !has_one_for_frame,
            Verdict::No => !has_one_for_frame && shot.cut.is_none() && self.small_things.is_empty(),
        };
        if counts {
            self.last = Some(Examined { whole: shot.whole, time: shot.time, verdict: verdict.clone() });
            self.count_coverage(now);
        }
        counts
    }

    /// The places of which its next frame needs close-ups.
    pub fn places_to_follow(&self) -> &[Region] {
        if self.is_plain_to_see { &[] } else { &self.small_things }
    }

    /// Forgets its verdict. The time until the next is not covered.
    pub fn forget_verdict(&mut self) {
        self.last = None;
    }

    /// Its last verdict and that frame's time, unless the camera has been interrupted since.
    pub fn verdict(&self) -> Option<(&Verdict, Time)> {
        let last = self.last.as_ref()?;
        (last.time >= self.steady_since?).then_some((&last.verdict, last.time))
    }

    pub fn holds(&self) -> Option<bool> {
        match self.verdict()?.0 {
            Verdict::Yes => Some(true),
            Verdict::No => Some(false),
            Verdict::Unknown(..) => None,
        }
    }

    /// Whether its view is still that of the frame that got the last verdict.
    pub fn is_unchanged(&self) -> bool {
        self.verdict().is_some_and(|(_, time)| self.changed_at.is_none_or(|changed| changed <= time))
    }

    /// Whether it has a no that stands for the present.
    pub fn is_clear(&self, max_age: Duration, now: Time) -> bool {
        matches!(self.verdict(), Some((Verdict::No, time)) if now.since(time) < max_age || self.is_unchanged())
    }

    /// Whether the watch answers for this camera. It does not for a topic that was found, and has
    /// never sent anything or has come and gone.
    pub fn counts(&self, now: Time) -> bool {
        self.is_expected
            || self.lost.is_none()
            || self.is_receiving
            || (self.has_sent && now.since(self.last_frame()) < MISSED_FOR)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    /// Whether it is too new to have shown that it works.
    pub fn is_starting(&self, now: Time) -> bool {
        !self.has_sent && now.since(self.joined) < FIRST_FRAME
    }

    /// The time of its last frame, or else when the watch first knew of it.
    pub fn last_frame(&self) -> Time {
        self.live.map_or(self.joined, |(_, last)| last)
    }

    /// Why it is not being watched, if it is not.
    pub fn cause_of_blindness(&self) -> Option<Cause> {
        let (kind, text, since) = match (&self.lost, &self.doubt, self.verdict()) {
            (Some(lost), _, _) => (CauseKind::CameraLost, lost, self.last_frame()),
            (_, Some(doubt), _) => (CauseKind::CameraInDoubt, doubt, self.last_frame()),
            (_, _, Some((Verdict::Unknown(kind, text), time))) => (*kind, text, time),
            _ => return None,
        };
        Some(Cause { kind, camera: Some(self.topic.clone()), text: text.clone(), since })
    }

    /// The share of its time that had a verdict, and the length of that time.
    pub fn coverage(&self, now: Time) -> (f64, Duration) {
        let time = now.since(self.joined).saturating_sub(self.off_time);
        let share = if time.is_zero() { 0.0 } else { self.covered.div_duration_f64(time) };
        (rounded(share.min(1.0), 4), time)
    }

    /// A yes or a no covers the second after its frame, and any further time for which the view stays the same.
    fn count_coverage(&mut self, now: Time) {
        let Some((Verdict::Yes | Verdict::No, time)) = self.verdict().filter(|_| self.doubt.is_none()) else { return };
        let until = if self.is_unchanged() { now } else { now.min(time + SHORTEST_INTERVAL) };
        self.covered += until.since(time.max(self.covered_until));
        self.covered_until = self.covered_until.max(until);
    }
}
