//! Detects whether, and where, a camera's view has changed since its last frame was picked.
//!
//! A [`SampledCamera`] is updated with a [`CameraInput`] in each round. All watches on a camera share it.

use std::collections::VecDeque;
use std::time::Duration;

use super::close_up::{CloseUp, MAX_CLOSE_UPS, changed_boxes, close_ups};
use crate::clock::Time;
use crate::frame::Region;
use crate::sensors::CameraFrame;
use crate::sensors::detections::{Boxes, Detected};
use crate::sensors::keyframes::{SAMPLE_INTERVAL, Thumbnail};

/// A view that has not changed for this long is still.
const STILL_AFTER: Duration = Duration::from_secs(2);
/// The interval in the status allows for the worst lateness among this many recent picks.
const PICKS_REMEMBERED: usize = 16;

/// A camera as it is in one round of sampling.
#[derive(Clone, Default)]
pub struct CameraInput {
    /// Identifies the camera. It stays the same when the camera falls back on another of its topics.
    pub key: String,
    /// The topic that its frames currently come from.
    pub topic: String,
    /// The names by which watches have chosen it.
    pub names: Vec<String>,
    /// Whether a watch on all cameras includes it.
    pub is_view: bool,
    /// Whether it has ever sent a frame.
    pub has_sent: bool,
    /// The time between its frames, or zero if that is unknown.
    pub period: Duration,
    /// Whether its messages are coming, even if they give no picture.
    pub is_receiving: bool,
    /// Why it has no current picture.
    pub lost: Option<String>,
    /// Why its pictures may hide what is there.
    pub doubt: Option<String>,
    /// Its newest frame, with a fine thumbnail.
    pub newest: Option<(CameraFrame, Thumbnail)>,
    /// What its detectors see.
    pub detected: Detected,
}

/// One camera's view, followed from round to round.
#[derive(Default)]
pub struct SampledCamera {
    /// The camera as it was in the last round.
    pub input: CameraInput,
    /// The time of the first frame since the view was last [reset](Self::reset_view). Verdicts on earlier frames are
    /// out of date.
    pub steady_since: Option<Time>,
    /// The time of the last frame that had something new: a change, or a close-up that was still unsent. A verdict on
    /// an earlier frame does not describe the current view.
    pub changed_at: Option<Time>,
    /// Whether its view has changed since its last frame was picked.
    pub has_changed: bool,
    /// Whether the change should be checked without waiting for the sweep: the view was still or unknown before, or a
    /// detector has found something new.
    pub is_urgent: bool,
    /// When its last frame was picked.
    pub picked_at: Option<Time>,
    /// The time and thumbnail of the last picked frame, against which changes are detected.
    reference: Option<(Time, Thumbnail)>,
    /// The thumbnail against which the regions for close-ups are found. Unlike `reference`, it is not advanced while
    /// the budget has no room for close-ups, and it survives a reset. So a small thing that appeared in such a time
    /// still gets its close-up.
    close_up_reference: Option<Thumbnail>,
    /// The unsent close-ups of what differs from `close_up_reference`.
    change_close_ups: Vec<CloseUp>,
    /// The unsent close-ups of the latest new detections.
    detection_close_ups: Vec<CloseUp>,
    /// The time between the last two frames that were sampled.
    sample_gap: Duration,
    /// How late each recent pick was because the camera had sent no frame sooner. Newest first.
    lateness: VecDeque<Duration>,
    /// Whether any of its pictures has been other than a test pattern. Until then, it is blank on purpose.
    is_real: bool,
}

impl SampledCamera {
    /// Takes the camera's state in a new round, and looks for changes if there is a new frame.
    pub fn update(&mut self, mut input: CameraInput, min_side: u32) {
        if input.lost.is_some() {
            input.newest = None;
        }
        if let Some((newest, thumbnail)) = &input.newest {
            self.is_real |= !thumbnail.is_test_pattern(&newest.frame);
            if self.is_real && thumbnail.is_blank() && input.doubt.is_none() {
                input.doubt =
                    Some(format!("the picture of camera {} is blank, as if its lens were covered", input.topic));
            }
        }
        if input.lost.is_some() || input.doubt.is_some() != self.input.doubt.is_some() {
            self.reset_view();
        }
        let previous = std::mem::replace(&mut self.input, input).newest.map(|(frame, _)| frame.time);
        let Some((frame, thumbnail)) = self.input.newest.clone() else { return };
        if previous != Some(frame.time) || self.steady_since.is_none() {
            self.sample_gap = frame.time.since(previous.unwrap_or(frame.time));
            self.steady_since.get_or_insert(frame.time);
            self.compare(&frame, &thumbnail, min_side);
        }
        if let Some(new) = self.input.detected.new.take() {
            self.detection_close_ups.splice(..0, close_ups(&new, min_side));
            self.detection_close_ups.truncate(MAX_CLOSE_UPS);
            (self.has_changed, self.is_urgent) = (true, true);
        }
        // No verdict describes the current view until the model has seen everything that we know to be new.
        if self.has_changed || self.has_close_ups() {
            self.changed_at = Some(frame.time);
        }
    }

    /// Forgets the view, so that earlier verdicts stop counting and the next frame is checked at once. Used when
    /// anything may have happened unseen, as when the camera was lost.
    pub fn reset_view(&mut self) {
        (self.steady_since, self.reference) = (None, None);
        self.take_close_ups();
    }

    fn compare(&mut self, frame: &CameraFrame, thumbnail: &Thumbnail, min_side: u32) {
        let is_still = self.changed_at.is_none_or(|time| frame.time.since(time) >= STILL_AFTER);
        match &self.reference {
            Some((_, reference)) if thumbnail.changed_cells(reference).is_empty() => return,
            Some(_) => self.is_urgent |= is_still,
            None => self.is_urgent = true,
        }
        self.has_changed = true;
        let cells = thumbnail.changed_cells(self.close_up_reference.get_or_insert_with(|| thumbnail.clone()));
        self.change_close_ups =
            changed_boxes(frame, thumbnail, &cells).map_or_else(Vec::new, |boxes| close_ups(&boxes, min_side));
    }

    /// Whether `interval` has passed since the last pick. Rounds come a little early or late, so half a round of
    /// tolerance is allowed.
    pub fn has_waited(&self, interval: Duration, now: Time) -> bool {
        self.picked_at.is_none_or(|time| now.since(time) + SAMPLE_INTERVAL / 2 >= interval)
    }

    /// Notes that the newest frame has been picked. `interval` is the planned time since the previous pick.
    pub fn note_pick(&mut self, interval: Duration, now: Time) {
        let Some((frame, thumbnail)) = self.input.newest.clone() else { return };
        if self.change_close_ups.is_empty() && self.input.doubt.is_none() {
            self.close_up_reference = Some(thumbnail.clone());
        }
        let previous = self.reference.replace((frame.time, thumbnail));
        if !self.is_urgent
            && let Some((last, _)) = previous
        {
            self.lateness.truncate(PICKS_REMEMBERED - 1);
            self.lateness.push_front(frame.time.since(last).saturating_sub(interval).min(self.sample_gap));
        }
        (self.has_changed, self.is_urgent, self.picked_at) = (false, false, Some(now));
    }

    /// The time to expect between picked frames, given the `planned` interval, the frame rate and recent lateness.
    pub fn real_interval(&self, planned: Duration) -> Duration {
        let period = self.input.period.max(Duration::from_nanos(1));
        let in_whole_periods = period.mul_f64(planned.div_duration_f64(period).ceil());
        in_whole_periods.max(planned + self.lateness.iter().max().copied().unwrap_or_default())
    }

    /// Whether any close-up is unsent.
    pub fn has_close_ups(&self) -> bool {
        self.close_up_count() > 0
    }

    /// How many close-ups are unsent.
    pub fn close_up_count(&self) -> usize {
        self.detection_close_ups.len() + self.change_close_ups.len()
    }

    /// Removes and returns the unsent close-ups, those of detections first.
    pub fn take_close_ups(&mut self) -> Vec<CloseUp> {
        self.detection_close_ups.drain(..).chain(self.change_close_ups.drain(..)).collect()
    }

    /// Fresh close-ups for tracking a small thing: one of the detector's box that is nearest to where the thing was
    /// last seen, and one of that place itself.
    pub fn tracking_close_ups(&self, last_seen: Region, min_side: u32) -> Vec<CloseUp> {
        let distance = |region: &&Region| region.centre().distance(last_seen.centre()) as u32;
        let close_ups_of =
            |frame: &CameraFrame, region| close_ups(&Boxes { frame: frame.clone(), regions: vec![region] }, min_side);
        let mut found = Vec::new();
        if let Some(Boxes { frame, regions }) = &self.input.detected.current
            && let Some(nearest) = regions.iter().min_by_key(distance)
        {
            found.extend(close_ups_of(frame, *nearest));
        }
        if let Some((frame, _)) = &self.input.newest {
            found.extend(close_ups_of(frame, last_seen));
        }
        found
    }
}
