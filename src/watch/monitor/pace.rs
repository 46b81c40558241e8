//! [`Pace`] computes how often a changing view can be examined, given the budget and the model's speed.

use std::time::Duration;

use super::budget::CallBudget;
use crate::sensors::keyframes::SAMPLE_INTERVAL;

/// A moving camera is examined no more often than this, however many calls are left.
pub const MIN_INTERVAL: Duration = Duration::from_secs(1);
/// The even sweep gets this share of the budget, and of the model's time. The rest is for close-ups and for calls
/// that cannot wait.
const SWEEP_SHARE: f64 = 0.85;

/// What limits the rate of checks.
#[derive(Clone, Copy)]
pub struct Pace {
    /// Limits how often a call can be paid for.
    pub budget: CallBudget,
    /// How long a call takes.
    pub latency: Duration,
}

impl Pace {
    /// The time between the calls of the sweep.
    pub fn call_interval(&self) -> Duration {
        self.budget.period().max(self.latency).div_f64(SWEEP_SHARE)
    }

    /// The time between a camera's frames, if one frame from each camera takes this many calls in all.
    pub fn frame_interval(&self, calls: f64) -> Duration {
        round_up_to_samples(self.call_interval().mul_f64(calls))
    }

    /// The `calls_per_hour` at which a sweep of `calls` calls would run at [`MIN_INTERVAL`]. `None` if the model is too
    /// slow for that, or if there is nothing to sweep.
    pub fn budget_for_min_interval(&self, calls: f64) -> Option<u32> {
        let is_fast_enough = round_up_to_samples(self.latency.mul_f64(calls / SWEEP_SHARE)) == MIN_INTERVAL;
        (is_fast_enough && calls > 0.0).then(|| CallBudget::needed_for(MIN_INTERVAL.mul_f64(SWEEP_SHARE / calls)))
    }
}

/// Rounds up to whole sampling rounds, as frames are picked only in a round, and to at least [`MIN_INTERVAL`].
fn round_up_to_samples(time: Duration) -> Duration {
    SAMPLE_INTERVAL.mul_f64(time.div_duration_f64(SAMPLE_INTERVAL).ceil()).max(MIN_INTERVAL)
}
