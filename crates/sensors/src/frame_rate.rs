//! How often a camera's frames come.
//!
//! [`FrameRate`] estimates the period from the last few gaps between frames. From that it says when a camera is stale,
//! and whether a source may skip some of its frames.

use std::collections::VecDeque;
use std::time::Duration;

use crate::clock::Time;

const MIN_STALE_AFTER: Duration = Duration::from_secs(2);
/// If the only gap so far is longer than this, it counts as an outage until a second gap confirms it as the period.
const LONGEST_FIRST_GAP: Duration = Duration::from_secs(15);
const GAPS_KEPT: usize = 9;
/// The longest time for which a source may skip a camera's frames.
pub const LONGEST_SKIP: Duration = Duration::from_millis(300);
/// While frames are being skipped, two consecutive frames are received this often, to keep measuring the rate.
const MEASURE_INTERVAL: Duration = Duration::from_secs(1);

/// The recent timing of one stream of frames.
#[derive(Default)]
pub(crate) struct FrameRate {
    last: Option<Time>,
    /// The times between frames, newest first.
    gaps: VecDeque<Duration>,
    /// When the newest gap ended.
    measured: Option<Time>,
    /// Whether frames may have been skipped since the last.
    is_skipping: bool,
}

impl FrameRate {
    /// Records that a frame came at `time`.
    pub fn record(&mut self, time: Time) {
        let Some(previous) = self.last.replace(time) else { return };
        let gap = time.since(previous);
        let was_skipping = std::mem::take(&mut self.is_skipping);
        // A gap with skipped frames in it says nothing about the rate, unless it is too long for the skip to explain.
        if was_skipping && gap < LONGEST_SKIP * 2 {
            return;
        }
        self.measured = Some(time);
        // Two similar gaps in a row that are both far longer than the period mean that the camera has slowed down.
        // Forget the older gaps, so that the new period applies at once.
        if let Some(&before) = self.gaps.front()
            && gap.min(before) > self.period().unwrap_or_default() * 3
            && gap.max(before) <= gap.min(before) * 2
            && gap.min(before) > MIN_STALE_AFTER / 3
        {
            self.gaps.truncate(1);
        }
        self.gaps.truncate(GAPS_KEPT - 1);
        self.gaps.push_front(gap);
    }

    /// Whether the source may skip the next frames. It may if the camera is fast enough for that to save work, and its
    /// rate has been measured recently.
    pub fn begin_skip(&mut self) -> bool {
        let is_fast = self.gaps.len() == GAPS_KEPT && self.period().is_some_and(|period| period < LONGEST_SKIP / 2);
        let is_measured = self.last.zip(self.measured).is_some_and(|(last, then)| last.since(then) < MEASURE_INTERVAL);
        self.is_skipping = is_fast && is_measured;
        self.is_skipping
    }

    /// When the last frame came.
    pub fn last(&self) -> Option<Time> {
        self.last
    }

    /// Whether two frames have come. Until then, a slow camera cannot be told from a dead one.
    pub fn is_known(&self) -> bool {
        !self.gaps.is_empty()
    }

    /// The age at which a frame no longer counts as current.
    pub fn stale_after(&self) -> Duration {
        MIN_STALE_AFTER.max(self.period().unwrap_or_default() * 3)
    }

    /// The mean rate over the recent gaps.
    pub fn hz(&self) -> Option<f64> {
        let total: Duration = self.gaps.iter().sum();
        (!total.is_zero()).then(|| self.gaps.len() as f64 / total.as_secs_f64())
    }

    /// The lower median of the gaps, so that an outage is not mistaken for the period.
    fn period(&self) -> Option<Duration> {
        let mut gaps = Vec::from(self.gaps.clone());
        gaps.sort_unstable();
        let median = gaps.get(gaps.len().saturating_sub(1) / 2).copied();
        median.filter(|&gap| gaps.len() > 1 || gap <= LONGEST_FIRST_GAP)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stale_after(times: impl IntoIterator<Item = f64>) -> f64 {
        let mut rate = FrameRate::default();
        for seconds in times {
            rate.record(Time::from_nanos((seconds * 1e9) as i64));
        }
        rate.stale_after().as_secs_f64()
    }

    fn ten_hertz() -> impl Iterator<Item = f64> {
        (0..=20).map(|frame| f64::from(frame) / 10.0)
    }

    /// Feeds 20 s of frames, skipping where that is allowed. It returns how many were taken.
    fn feed_skipping(rate: &mut FrameRate, hz: u32) -> usize {
        let start = rate.last().unwrap_or(Time::from_nanos(0));
        let mut resume = start;
        let mut taken = 0;
        for time in (1..=20 * hz).map(|frame| start + Duration::from_secs(frame.into()) / hz) {
            if time >= resume {
                rate.record(time);
                resume = if rate.begin_skip() { time + LONGEST_SKIP } else { time };
                taken += 1;
            }
        }
        taken
    }

    #[test]
    fn the_rate_stays_true_while_frames_are_skipped() {
        let mut rate = FrameRate::default();
        for (hz, most_taken) in [(30, 100), (10, 90), (2, 40), (60, 100)] {
            assert!(feed_skipping(&mut rate, hz) <= most_taken, "{hz} Hz");
            assert_eq!(rate.hz().map(f64::round), Some(hz.into()));
        }
    }

    #[test]
    fn a_fast_camera_is_stale_after_two_seconds() {
        assert_eq!(stale_after([0.0, 0.1, 0.2]), 2.0);
    }

    #[test]
    fn a_slow_camera_is_stale_after_three_periods() {
        assert_eq!(stale_after([0.0, 5.0, 10.0]), 15.0);
    }

    #[test]
    fn an_outage_does_not_lengthen_the_period() {
        assert_eq!(stale_after([0.0, 0.1, 600.0]), 2.0);
        assert_eq!(stale_after([0.0, 600.0]), 2.0);
        assert_eq!(stale_after(ten_hertz().chain([600.0, 605.0])), 2.0);
    }

    #[test]
    fn a_new_period_holds_by_the_third_frame() {
        assert_eq!(stale_after(ten_hertz().chain([600.0, 605.0, 610.0])), 15.0);
        assert_eq!(stale_after(ten_hertz().chain([600.0, 605.0, 610.0, 615.0])), 15.0);
    }
}
