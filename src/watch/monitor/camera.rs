//! Follows one camera's view, for all watches: whether it has changed since its last frame was picked, and where.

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
/// The stated interval allows for the lateness of this many picks.
const PICKS_REMEMBERED: usize = 16;

/// A camera as it is in one round of sampling.
#[derive(Clone, Default)]
pub struct CameraInput {
    /// Stays the same when the camera falls back on another of its topics.
    pub key: String,
    pub topic: String,
    /// The names by which watches have chosen it.
    pub names: Vec<String>,
    /// Whether a watch on all cameras includes it.
    pub is_view: bool,
    pub has_sent: bool,
    /// The time between its frames, if that is known.
    pub period: Duration,
    /// Whether its messages are coming, even if they give no picture.
    pub is_receiving: bool,
    /// Why it has no current picture.
    pub lost: Option<String>,
    /// Why its pictures may hide what is there.
    pub doubt: Option<String>,
    /// Its newest frame, with a fine thumbnail.
    pub newest: Option<(CameraFrame, Thumbnail)>,
    pub detected: Detected,
}

#[derive(Default)]
pub struct SampledCamera {
    pub input: CameraInput,
    /// The time of the first frame since it was last lost, or its doubt came or went.
    /// Older verdicts say nothing of it now.
    pub steady_since: Option<Time>,
    /// No verdict on a frame before this time stands for the present: the view has
    /// changed since, or a close-up is still unsent.
    pub changed_at: Option<Time>,
    /// Whether its view has changed since its last frame was picked.
    pub has_changed: bool,
    /// Whether that change should not wait for the sweep: it broke a stillness, or a detector has found something new.
    pub is_urgent: bool,
    /// When its last frame was picked.
    pub picked_at: Option<Time>,
    /// That frame's time and thumbnail.
    reference: Option<(Time, Thumbnail)>,
    /// What changes are compared with to find the close-ups. It falls behind `reference` while the budget has no
    /// room for them, and outlasts an interruption, so that a small thing which came in that time still gets its own.
    close_up_reference: Option<Thumbnail>,
    /// The close-ups of what has changed since then, and of the latest new detections, until they are sent.
    of_change: Vec<CloseUp>,
    of_detections: Vec<CloseUp>,
    /// The time between the last two frames that were sampled.
    sample_gap: Duration,
    /// By how much the last picks came after their time, as no frame had come sooner.
    lateness: VecDeque<Duration>,
    /// Whether any of its pictures has had more than one colour.
    /// Otherwise it is a test pattern, and is blank on purpose.
    has_shown_detail: bool,
}

impl SampledCamera {
    pub fn update(&mut self, mut input: CameraInput, min_side: u32) {
        input.newest.take_if(|_| input.lost.is_some());
        if let Some((_, thumbnail)) = &input.newest {
            self.has_shown_detail |= thumbnail.cells().iter().any(|cell| *cell != thumbnail.cells()[0]);
            let is_blank = self.has_shown_detail && thumbnail.is_blank();
            let blank = || format!("the picture of camera {} is blank, as if its lens were covered", input.topic);
            input.doubt = input.doubt.take().or_else(|| is_blank.then(blank));
        }
        if input.lost.is_some() || input.doubt.is_some() != self.input.doubt.is_some() {
            self.interrupt();
        }
        let previous = std::mem::replace(&mut self.input, input).newest.map(|(frame, _)| frame.time);
        let Some((frame, thumbnail)) = self.input.newest.clone() else { return };
        if previous != Some(frame.time) || self.steady_since.is_none() {
            self.sample_gap = frame.time.since(previous.unwrap_or(frame.time));
            self.steady_since.get_or_insert(frame.time);
            self.compare(&frame, &thumbnail, min_side);
        }
        if let Some(new) = self.input.detected.new.take() {
            self.of_detections.splice(..0, close_ups(&new, min_side));
            self.of_detections.truncate(MAX_CLOSE_UPS);
            (self.has_changed, self.is_urgent) = (true, true);
        }
        // No verdict can stand for the present until the model has seen all that is known to be new.
        if self.has_changed || self.has_close_ups() {
            self.changed_at = Some(frame.time);
        }
    }

    /// Forgets its view, as anything may have happened unseen.
    pub fn interrupt(&mut self) {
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
        self.of_change =
            changed_boxes(frame, thumbnail, &cells).map_or_else(Vec::new, |boxes| close_ups(&boxes, min_side));
    }

    /// Whether this long has passed since its last frame was picked.
    /// Rounds come a little early or late, so the nearest counts.
    pub fn has_waited(&self, interval: Duration, now: Time) -> bool {
        self.picked_at.is_none_or(|time| now.since(time) + SAMPLE_INTERVAL / 2 >= interval)
    }

    /// Notes that its newest frame goes to the model.
    /// `interval` is how soon after the last one that was meant to happen.
    pub fn note_pick(&mut self, interval: Duration, now: Time) {
        let Some((frame, thumbnail)) = self.input.newest.clone() else { return };
        if self.of_change.is_empty() && self.input.doubt.is_none() {
            self.close_up_reference = Some(thumbnail.clone());
        }
        if let Some((last, _)) = self.reference.replace((frame.time, thumbnail)).filter(|_| !self.is_urgent) {
            self.lateness.truncate(PICKS_REMEMBERED - 1);
            self.lateness.push_front(frame.time.since(last).saturating_sub(interval).min(self.sample_gap));
        }
        (self.has_changed, self.is_urgent, self.picked_at) = (false, false, Some(now));
    }

    /// The real time between its picked frames, if they are meant to be this far apart.
    pub fn real_interval(&self, planned: Duration) -> Duration {
        let period = self.input.period.max(Duration::from_nanos(1));
        let in_whole_periods = period.mul_f64(planned.div_duration_f64(period).ceil());
        in_whole_periods.max(planned + self.lateness.iter().max().copied().unwrap_or_default())
    }

    pub fn has_close_ups(&self) -> bool {
        self.close_up_count() > 0
    }

    pub fn close_up_count(&self) -> usize {
        self.of_detections.len() + self.of_change.len()
    }

    pub fn take_close_ups(&mut self) -> Vec<CloseUp> {
        self.of_detections.drain(..).chain(self.of_change.drain(..)).collect()
    }

    /// New close-ups of a small thing: of where it was last seen, and of the nearest thing that a detector sees now.
    pub fn follow(&self, last_seen: Region, min_side: u32) -> Vec<CloseUp> {
        let distance = |region: &&Region| region.centre().distance(last_seen.centre()) as u32;
        let detected = self.input.detected.current.iter();
        let nearest =
            detected.filter_map(|Boxes { frame, regions }| Some((frame, *regions.iter().min_by_key(distance)?)));
        let in_place = self.input.newest.iter().map(|(frame, _)| (frame, last_seen));
        let boxes =
            nearest.chain(in_place).map(|(frame, region)| Boxes { frame: frame.clone(), regions: vec![region] });
        boxes.flat_map(|boxes| close_ups(&boxes, min_side)).collect()
    }
}
