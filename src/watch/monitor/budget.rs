//! How many model calls the watches may make now.
//!
//! It is a token bucket that fills a little more slowly than the budget, so that no hour has more
//! calls than that, even one that starts with a full bucket. A quiet watch saves up, and can then
//! check a change at once.

use std::time::Duration;

use crate::clock::Time;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy)]
pub struct CallBudget {
    pub calls_per_hour: u32,
    /// The calls that were in the bucket at `counted`.
    saved: f64,
    counted: Time,
}

impl CallBudget {
    pub fn full(calls_per_hour: u32, now: Time) -> Self {
        Self::holding(f64::INFINITY, calls_per_hour, now)
    }

    /// A bucket that held this many calls at a time.
    pub fn holding(saved: f64, calls_per_hour: u32, time: Time) -> Self {
        Self { calls_per_hour, saved, counted: time }
    }

    /// The same bucket, filling at another rate from now on.
    pub fn with_rate(self, calls_per_hour: u32, now: Time) -> Self {
        Self::holding(self.saved(now), calls_per_hour, now)
    }

    /// The calls that are in the bucket.
    pub fn saved(&self, now: Time) -> f64 {
        let earned = now.since(self.counted).div_duration_f64(self.period());
        (self.saved + earned).min(self.capacity().into())
    }

    /// Takes a call out, if there is one.
    pub fn spend(&mut self, now: Time) -> bool {
        let saved = self.saved(now);
        if saved >= 1.0 {
            *self = Self::holding(saved - 1.0, self.calls_per_hour, now);
        }
        saved >= 1.0
    }

    /// The time in which one call is earned.
    pub fn period(&self) -> Duration {
        HOUR / (self.calls_per_hour - self.capacity() + 1)
    }

    /// Two minutes' worth of calls. A small budget gets a few more, so that a watch can start at once.
    pub fn capacity(&self) -> u32 {
        (self.calls_per_hour / 30).max((self.calls_per_hour / 2).clamp(1, 4))
    }

    /// The calls that are kept for a sudden change or a new detection.
    pub fn reserve(&self) -> f64 {
        (self.capacity() / 2).into()
    }

    /// The least round budget that earns a call in this time.
    pub fn needed_for(period: Duration) -> u32 {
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
