//! Limits how many model calls the watches make.
//!
//! [`CallBudget`] is a token bucket. It refills a little more slowly than `calls_per_hour`, so that even an hour that
//! starts with a full bucket stays within that number. While nothing moves, calls are saved up, so a sudden change can
//! be checked at once.

use std::time::Duration;

use crate::clock::Time;

const HOUR: Duration = Duration::from_secs(3600);

/// A token bucket of model calls, shared by all watches.
#[derive(Debug, Clone, Copy)]
pub struct CallBudget {
    /// The most calls that any hour may have.
    pub calls_per_hour: u32,
    /// The calls that were in the bucket at `counted_at`.
    saved: f64,
    counted_at: Time,
}

impl CallBudget {
    /// A bucket that starts full.
    pub fn full(calls_per_hour: u32, now: Time) -> Self {
        Self::with_saved(f64::INFINITY, calls_per_hour, now)
    }

    /// A bucket that held `saved` calls at `time`.
    pub fn with_saved(saved: f64, calls_per_hour: u32, time: Time) -> Self {
        Self { calls_per_hour, saved, counted_at: time }
    }

    /// The same bucket, filling at another rate from now on.
    pub fn with_rate(self, calls_per_hour: u32, now: Time) -> Self {
        Self::with_saved(self.saved(now), calls_per_hour, now)
    }

    /// The calls that are in the bucket.
    pub fn saved(&self, now: Time) -> f64 {
        let earned = now.since(self.counted_at).div_duration_f64(self.period());
        (self.saved + earned).min(self.capacity().into())
    }

    /// Takes one call out of the bucket, and returns whether there was one.
    pub fn spend(&mut self, now: Time) -> bool {
        let saved = self.saved(now);
        if saved >= 1.0 {
            *self = Self::with_saved(saved - 1.0, self.calls_per_hour, now);
        }
        saved >= 1.0
    }

    /// The time in which one call is earned.
    pub fn period(&self) -> Duration {
        HOUR / (self.calls_per_hour - self.capacity() + 1)
    }

    /// The size of the bucket: two minutes' worth of calls. A small budget gets a few more, so that a watch can start
    /// at once.
    pub fn capacity(&self) -> u32 {
        (self.calls_per_hour / 30).max((self.calls_per_hour / 2).clamp(1, 4))
    }

    /// The calls that are kept for a sudden change or a new detection.
    pub fn reserve(&self) -> f64 {
        (self.capacity() / 2).into()
    }

    /// The smallest `calls_per_hour`, rounded up to a hundred, that earns one call per `period`.
    pub fn needed_for(period: Duration) -> u32 {
        // A thirtieth of the budget is the bucket's capacity, so only the other 29 are earned during the hour.
        let earned = HOUR.div_duration_f64(period);
        ((earned * 30.0 / 29.0).ceil() as u32).next_multiple_of(100)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_that_starts_with_a_full_bucket_has_just_the_budget() {
        for calls_per_hour in [1, 2, 6, 19, 120, 600, 5000] {
            let start = Time::from_nanos(0);
            let mut budget = CallBudget::full(calls_per_hour, start);
            let times = (0..360_000).map(|step| start + Duration::from_millis(10) * step);
            assert_eq!(times.filter(|&now| budget.spend(now)).count(), calls_per_hour as usize);
        }
    }

    #[test]
    fn the_budget_that_is_needed_is_enough() {
        for period in [50, 300, 850, 1700, 6800].map(Duration::from_millis) {
            assert!(CallBudget::full(CallBudget::needed_for(period), Time::from_nanos(0)).period() <= period);
        }
    }
}
