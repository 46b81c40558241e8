//! A [`WatchedCamera`] is what one watch knows about one of its cameras: the last verdict, the small things being
//! tracked, and how much of the time has been covered.

use std::time::Duration;

use super::Verdict;
use super::blindness::{Cause, CauseKind};
use super::close_up::MAX_CLOSE_UPS;
use super::pace::MIN_INTERVAL;
use super::queue::QueuedPicture;
use super::sampled_camera::SampledCamera;
use crate::clock::Time;
use crate::frame::Region;
use crate::text::rounded;

/// How long a new camera gets to be discovered and send its first frame. This is enough for a camera at 0.2 Hz.
pub const FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(7);
/// A camera that appears after the watch began becomes expected once it has been live for this long.
const PROBATION: Duration = Duration::from_secs(60);
/// A camera that disappears during its probation was only a transient topic. It makes the watch blind for this long.
const TRANSIENT_LOSS_TIME: Duration = Duration::from_secs(10);

/// One camera, as seen by one watch.
pub struct WatchedCamera {
    /// The topic that the camera's frames last came from.
    pub topic: String,
    /// Whether the watch is blind for as long as this camera is lost.
    pub is_expected: bool,
    /// Why the camera has no current picture, if it has none.
    pub lost: Option<String>,
    /// When it was last lost.
    pub lost_at: Option<Time>,
    /// Where close-ups have shown the thing, or could not rule it out. A whole frame may be too coarse to show it, so a
    /// no on the frame counts only once a close-up of each of these places has had a no too.
    pub small_things: Vec<Region>,
    /// Whether the last whole frame got a yes.
    /// While that is so, no close-up is needed to know that the condition holds.
    is_seen_in_whole_frame: bool,
    /// How many calls have included a picture from this camera for this watch.
    pub calls: u64,
    /// The size at which the last whole frame was examined.
    pub size: Option<(u32, u32)>,
    /// The time from taking that frame to getting its answer.
    pub delay: Option<Duration>,
    last_verdict: Option<FrameVerdict>,
    doubt: Option<String>,
    steady_since: Option<Time>,
    changed_at: Option<Time>,
    /// When the watch first knew of this camera.
    joined_at: Time,
    /// When frames began to be let in again, until the first has come.
    restarted_at: Option<Time>,
    /// The last frame in which the thing was seen outside the watch's place, by its id in the queue.
    thing_elsewhere_in: Option<u64>,
    has_sent: bool,
    is_receiving: bool,
    /// The times of the first frame that the watch got, and of the last.
    live_span: Option<(Time, Time)>,
    covered: Duration,
    covered_until: Time,
    /// The time outside the watch's hours, which needs no covering.
    off_time: Duration,
    last_update: Time,
}

/// The verdict that stands for one frame and its close-ups.
struct FrameVerdict {
    whole_id: u64,
    time: Time,
    verdict: Verdict,
}

impl WatchedCamera {
    /// A camera that the watch has just learnt of.
    pub fn new(topic: &str, is_expected: bool, now: Time) -> Self {
        Self {
            topic: topic.to_owned(),
            is_expected,
            lost: None,
            lost_at: None,
            small_things: Vec::new(),
            is_seen_in_whole_frame: false,
            calls: 0,
            size: None,
            delay: None,
            last_verdict: None,
            doubt: None,
            steady_since: None,
            changed_at: None,
            joined_at: now,
            restarted_at: None,
            thing_elsewhere_in: None,
            has_sent: false,
            is_receiving: false,
            live_span: None,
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
        self.restarted_at = self.restarted_at.filter(|_| input.lost.is_some());
        self.doubt.clone_from(&input.doubt);
        (self.steady_since, self.changed_at) = (*steady_since, *changed_at);
        self.has_sent |= input.has_sent || input.is_receiving;
        self.is_receiving = input.is_receiving;
        if let Some((frame, _)) = &input.newest {
            let first = self.live_span.map_or(now, |(first, _)| first);
            self.live_span = Some((first, frame.time));
            self.is_expected |= now.since(first) >= PROBATION;
        }
        if is_off {
            self.off_time += now.since(self.last_update);
            self.covered_until = now;
        }
        self.last_update = now;
        self.count_coverage(now);
    }

    /// Takes the model's answer for a picture, and returns whether it has become the camera's verdict.
    pub fn record(&mut self, picture: &QueuedPicture, verdict: &Verdict, now: Time) -> bool {
        match picture.crop {
            None => self.is_seen_in_whole_frame = *verdict == Verdict::Yes,
            // A camera in doubt cannot show that a thing has gone.
            Some(_) if picture.doubt.is_some() && *verdict != Verdict::Yes => {}
            Some(crop) => {
                self.small_things.retain(|place| !crop.shows(*place));
                if *verdict != Verdict::No {
                    self.small_things.push(crop.subject);
                }
                self.small_things.drain(..self.small_things.len().saturating_sub(MAX_CLOSE_UPS));
            }
        }
        // The first yes or unknown among a frame's pictures stands for the whole frame, and only a yes can replace it.
        // A no counts only on the whole frame, and only when no small thing is being tracked.
        let frame_has_verdict = self.last_verdict.as_ref().is_some_and(|last| last.whole_id == picture.whole_id);
        let counts = match verdict {
            Verdict::Yes => true,
            Verdict::Unknown(..) => !frame_has_verdict,
            Verdict::No => !frame_has_verdict && picture.crop.is_none() && self.small_things.is_empty(),
        };
        if counts {
            self.last_verdict =
                Some(FrameVerdict { whole_id: picture.whole_id, time: picture.time, verdict: verdict.clone() });
            self.count_coverage(now);
        }
        counts
    }

    /// The places that need a close-up with the next frame.
    pub fn places_to_track(&self) -> &[Region] {
        if self.is_seen_in_whole_frame { &[] } else { &self.small_things }
    }

    /// Notes a yes about a thing outside the watch's place. The model boxes only one thing, so another may be inside.
    pub fn note_thing_elsewhere(&mut self, picture: &QueuedPicture) {
        self.thing_elsewhere_in = Some(picture.whole_id);
    }

    /// Gives the camera as long for its next frame as a new one has for its first.
    pub fn restart(&mut self, now: Time) {
        (self.restarted_at, self.lost_at) = (Some(now), Some(now));
    }

    /// Forgets the last verdict. The time until the next one is not covered.
    pub fn forget_verdict(&mut self) {
        self.last_verdict = None;
    }

    /// The last verdict and the time of its frame, unless the camera's view has been reset since.
    pub fn verdict(&self) -> Option<(&Verdict, Time)> {
        let last = self.last_verdict.as_ref()?;
        (last.time >= self.steady_since?).then_some((&last.verdict, last.time))
    }

    /// Whether the condition holds according to the last verdict. `None` without a yes or a no.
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

    /// Whether the last verdict is a no that still applies: its frame is recent, or the view has not changed since.
    pub fn is_clear(&self, max_age: Duration, now: Time) -> bool {
        let is_in_view = self.last_verdict.as_ref().is_some_and(|last| Some(last.whole_id) <= self.thing_elsewhere_in);
        !is_in_view
            && matches!(self.verdict(), Some((Verdict::No, time)) if now.since(time) < max_age || self.is_unchanged())
    }

    /// Whether this camera affects the watch's state. A discovered topic that has never sent anything, or that came and
    /// went, does not.
    pub fn counts(&self, now: Time) -> bool {
        self.is_expected
            || self.lost.is_none()
            || self.is_receiving
            || (self.has_sent && now.since(self.last_frame()) < TRANSIENT_LOSS_TIME)
    }

    /// Whether the camera's pictures may hide what is there.
    pub fn is_in_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    /// Whether it is too new to have shown that it works.
    pub fn is_starting(&self, now: Time) -> bool {
        let since = self.restarted_at.or((!self.has_sent).then_some(self.joined_at));
        since.is_some_and(|since| now.since(since) < FIRST_FRAME_TIMEOUT)
    }

    /// The time of its last frame, or else when the watch first knew of it.
    pub fn last_frame(&self) -> Time {
        self.live_span.map_or(self.joined_at, |(_, last)| last)
    }

    /// Why the watch cannot see through this camera, if it cannot.
    pub fn cause_of_blindness(&self) -> Option<Cause> {
        let (kind, text, since) = match (&self.lost, &self.doubt, self.verdict()) {
            (Some(lost), _, _) => (CauseKind::CameraLost, lost, self.last_frame()),
            (_, Some(doubt), _) => (CauseKind::CameraInDoubt, doubt, self.last_frame()),
            (_, _, Some((Verdict::Unknown(kind, text), time))) => (*kind, text, time),
            _ => return None,
        };
        Some(Cause { kind, camera: Some(self.topic.clone()), text: text.clone(), since })
    }

    /// The share of the watched time that had a verdict, and the length of the watched time.
    pub fn coverage(&self, now: Time) -> (f64, Duration) {
        let time = now.since(self.joined_at).saturating_sub(self.off_time);
        let share = if time.is_zero() { 0.0 } else { self.covered.div_duration_f64(time) };
        (rounded(share.min(1.0), 4), time)
    }

    /// A yes or a no covers the second after its frame, and any further time for which the view stays the same.
    fn count_coverage(&mut self, now: Time) {
        if self.is_in_doubt() {
            return;
        }
        let Some((Verdict::Yes | Verdict::No, time)) = self.verdict() else { return };
        let until = if self.is_unchanged() { now } else { now.min(time + MIN_INTERVAL) };
        self.covered += until.since(time.max(self.covered_until));
        self.covered_until = self.covered_until.max(until);
    }
}
