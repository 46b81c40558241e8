//! How often a moving camera can be examined, given the budget and the model's speed.

use std::time::Duration;

use super::budget::CallBudget;
use crate::sensors::keyframes::SAMPLE_INTERVAL;

/// A moving camera is examined no more often than this, however many calls are left.
pub const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// The even sweep gets this share of the budget, and of the model's time. The rest is for close-ups and for calls
/// that cannot wait.
const SWEEP_SHARE: f64 = 0.85;

/// What limits the rate of checks.
#[derive(Clone, Copy)]
pub struct Pace {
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
        in_whole_rounds(self.call_interval().mul_f64(calls))
    }

    /// The budget that would make that the shortest interval; `None` if the model is too slow for it.
    pub fn budget_for_shortest_interval(&self, calls: f64) -> Option<u32> {
        let is_fast_enough = in_whole_rounds(self.latency.mul_f64(calls / SWEEP_SHARE)) == SHORTEST_INTERVAL;
        (is_fast_enough && calls > 0.0).then(|| CallBudget::needed_for(SHORTEST_INTERVAL.mul_f64(SWEEP_SHARE / calls)))
    }
}

/// Frames can be picked only when the cameras are sampled.
fn in_whole_rounds(time: Duration) -> Duration {
    SAMPLE_INTERVAL.mul_f64(time.div_duration_f64(SAMPLE_INTERVAL).ceil()).max(SHORTEST_INTERVAL)
}
