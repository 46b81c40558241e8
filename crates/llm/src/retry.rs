//! Which failures are worth another try, and after how long.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::{Fault, ModelError};

/// The retries of one model call.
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
    /// How long to wait before trying again; `None` to give up.
    pub fn after(&mut self, error: &ModelError) -> Option<Duration> {
        let patience = match error.fault {
            // A model that is loading will be ready; only the caller's deadline ends the wait.
            Fault::Loading => return self.backoff.next().max(error.retry_after),
            Fault::Busy => 4,
            Fault::Unreachable | Fault::Cut => 3,
            Fault::Empty | Fault::Malformed | Fault::BrokeSchema => 1,
            _ => 0,
        };
        self.failures += 1;
        (self.failures <= patience).then(|| self.backoff.next().max(error.retry_after)).flatten()
    }
}
