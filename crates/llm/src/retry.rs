//! [`Retries`] decides whether a failed call is worth repeating, and how long to wait first.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::{Fault, ModelError};

/// The retry state of one model call, with exponential backoff. Use a new value for each call.
pub struct Retries {
    backoff: ExponentialBackoff,
    failures: usize,
}

impl Default for Retries {
    fn default() -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(200))
            .with_max_delay(Duration::from_secs(3))
            .with_jitter()
            .without_max_times();
        Self { backoff: backoff.build(), failures: 0 }
    }
}

impl Retries {
    /// Records a failure, and returns how long to wait before trying again, or `None` to give up.
    ///
    /// There is no limit on retries after [`Fault::Loading`], so the caller needs a deadline of its own.
    pub fn after(&mut self, error: &ModelError) -> Option<Duration> {
        let max_retries = match error.fault {
            // A model that is loading will be ready eventually, so only the caller's deadline ends the wait.
            Fault::Loading => return self.next_delay(error),
            Fault::Busy => 4,
            Fault::Unreachable | Fault::Cut => 3,
            Fault::Empty | Fault::Malformed | Fault::BrokeSchema => 1,
            _ => 0,
        };
        self.failures += 1;
        if self.failures <= max_retries { self.next_delay(error) } else { None }
    }

    /// The next backoff delay, or the delay that the server asked for if that is longer.
    fn next_delay(&mut self, error: &ModelError) -> Option<Duration> {
        self.backoff.next().max(error.retry_after)
    }
}
