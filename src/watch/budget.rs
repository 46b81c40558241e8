//! Paces the model calls of all watches over the hour.
//!
//! It is a token bucket that fills a little more slowly than the budget, so that no hour has more
//! calls than that even with a full bucket at its start. A quiet watch saves up, and can check a
//! change at once. Part of the bucket is kept for traces, so that they do not wait either.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const HOUR: Duration = Duration::from_secs(3600);
/// How often a still scene is checked again, if the budget allows.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

pub struct Budget {
    pub calls_per_hour: u32,
    /// The time in which one call is earned.
    pub interval: Duration,
    capacity: u32,
    reserve: u32,
    /// When the bucket will be full, if no more is taken.
    full_at: Mutex<Instant>,
    /// Fair, so that the watches take turns.
    turn: tokio::sync::Mutex<()>,
}

impl Budget {
    pub fn new(calls_per_hour: u32) -> Self {
        let capacity = (calls_per_hour / 15).max(1);
        let reserve = capacity / 5;
        let interval = HOUR / (calls_per_hour - capacity + 1);
        // It starts low, or a node that keeps restarting would spend a bucketful each time.
        let at_start = ((capacity - 1) / 3).max(reserve + 1);
        let full_at = Mutex::new(Instant::now() + interval * (capacity - at_start));
        Self { calls_per_hour, interval, capacity, reserve, full_at, turn: tokio::sync::Mutex::default() }
    }

    /// Waits for a call for a batch whose oldest frame has waited this long, and takes it.
    pub async fn take(&self, waited: Duration) {
        let deadline = Instant::now() + (self.interval * 2).saturating_sub(waited);
        let _turn = self.turn.lock().await;
        // Frames that have waited for two calls go before refilling the reserve.
        if tokio::time::timeout_at(deadline, self.take_leaving(self.reserve)).await.is_err() {
            self.take_leaving(self.reserve.min(1)).await;
        }
    }

    /// The same for a closer look at a batch, which goes before any new one.
    pub async fn take_from_reserve(&self) {
        self.take_leaving(0).await;
    }

    /// Whether a call can be made without touching the reserve.
    pub fn has_spare(&self) -> bool {
        self.time_until_above(self.reserve).is_zero()
    }

    /// Whether at most one call is left.
    pub fn is_spent(&self) -> bool {
        !self.time_until_above(self.reserve.min(1)).is_zero()
    }

    /// Rechecks take at most a quarter of the budget.
    pub fn recheck_interval(&self, watches: usize) -> Duration {
        RECHECK_INTERVAL.max(self.interval * 4 * watches as u32)
    }

    async fn take_leaving(&self, calls: u32) {
        while !self.try_take_leaving(calls) {
            tokio::time::sleep(self.time_until_above(calls)).await;
        }
    }

    fn try_take_leaving(&self, calls: u32) -> bool {
        let mut full_at = self.full_at.lock();
        let is_allowed = self.wait_for(*full_at, calls).is_zero();
        if is_allowed {
            *full_at = (*full_at).max(Instant::now()) + self.interval;
        }
        is_allowed
    }

    fn time_until_above(&self, calls: u32) -> Duration {
        self.wait_for(*self.full_at.lock(), calls)
    }

    /// The time until one call can be taken, with `calls` left over.
    fn wait_for(&self, full_at: Instant, calls: u32) -> Duration {
        full_at.saturating_duration_since(Instant::now()).saturating_sub(self.interval * (self.capacity - calls - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn no_hour_has_more_calls_than_the_budget_and_little_of_it_goes_unused() {
        for calls_per_hour in [1, 2, 19, 20, 120, 600, 5000] {
            let budget = Budget::new(calls_per_hour);
            tokio::time::sleep(HOUR).await;
            let started = Instant::now();
            let mut calls = 0;
            while {
                budget.take_from_reserve().await;
                started.elapsed() < HOUR - Duration::from_millis(1)
            } {
                calls += 1;
            }
            assert_eq!(calls, calls_per_hour);
        }
    }
}
