//! How often a camera's frames come.

use std::collections::VecDeque;
use std::time::Duration;

use crate::clock::Time;

const MIN_STALE_AFTER: Duration = Duration::from_secs(2);
/// A single gap longer than this is taken for an outage, until a second shows it to be the period.
const LONGEST_FIRST_GAP: Duration = Duration::from_secs(15);
const GAPS_KEPT: usize = 9;

#[derive(Default)]
pub struct FrameRate {
    last: Option<Time>,
    /// The times between frames, newest first.
    gaps: VecDeque<Duration>,
}

impl FrameRate {
    pub fn record(&mut self, time: Time) {
        let Some(previous) = self.last.replace(time) else { return };
        let gap = time.since(previous);
        // Two like gaps in a row, both too long for the old period, are the camera's new period.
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

    pub fn hz(&self) -> Option<f64> {
        let total: Duration = self.gaps.iter().sum();
        (!total.is_zero()).then(|| self.gaps.len() as f64 / total.as_secs_f64())
    }

    /// The lower median, so that an outage does not pass for the period.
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
        times.into_iter().for_each(|seconds| rate.record(Time::from_nanos((seconds * 1e9) as i64)));
        rate.stale_after().as_secs_f64()
    }

    fn ten_hertz() -> impl Iterator<Item = f64> {
        (0..=20).map(|frame| f64::from(frame) / 10.0)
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
