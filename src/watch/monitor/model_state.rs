//! [`ModelState`] tracks how fast the model answers, whether a call is in flight, and how long to back off after a
//! failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::clock::Time;
use crate::llm::ModelError;

/// A model that keeps failing is tried less and less often.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(2))
    .with_factor(1.5)
    .with_max_delay(Duration::from_secs(30))
    .without_max_times();
/// The longest `Retry-After` from a server that is honoured.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// What recent calls have shown about the model.
#[derive(Default)]
pub struct ModelState {
    /// How long a call takes, as a running average. `None` until a call has been timed.
    pub latency: Option<Duration>,
    /// Whether `latency` was measured on a test. The first real check then replaces it instead of being averaged in.
    is_latency_from_test: bool,
    /// When the call in flight began.
    pub busy_since: Option<Time>,
    /// Why the last call failed, and when to try again.
    fault: Option<(String, Time)>,
    /// How many calls in a row have failed.
    pub failures: usize,
}

impl ModelState {
    /// Why the last call failed, if it did.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_ref().map(|(text, _)| text.as_str())
    }

    /// Whether it is too soon after a failure to call again.
    pub fn is_backing_off(&self, now: Time) -> bool {
        self.fault.as_ref().is_some_and(|(_, until)| now < *until)
    }

    /// Whether a call is in flight.
    pub fn is_busy(&self) -> bool {
        self.busy_since.is_some()
    }

    /// Whether any call has been timed yet.
    pub fn has_latency(&self) -> bool {
        self.latency.is_some()
    }

    /// How long a call takes. Until one has been timed, this is how long the call in flight has taken so far.
    pub fn expected_latency(&self, now: Time) -> Duration {
        self.latency.unwrap_or_else(|| now.since(self.busy_since.unwrap_or(now)))
    }

    /// Clears the fault and resets the backoff.
    pub fn forget_fault(&mut self) {
        (self.fault, self.failures) = (None, 0);
    }

    /// Records a failure. The next call waits for the backoff or the server's `Retry-After`, whichever is longer.
    pub fn note_fault(&mut self, error: &ModelError, now: Time) {
        let retry_after = error.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER);
        // The backoff reaches its maximum well before 20 failures, so there is no need to iterate further.
        let backoff = BACKOFF.build().nth(self.failures.min(20)).unwrap_or_default();
        self.fault = Some((error.to_string(), now + backoff.max(retry_after)));
        self.failures += 1;
    }

    /// Updates the latency with the time of one call. Tests are ignored once a real check has been timed.
    pub fn note_latency(&mut self, took: Duration, is_test: bool) {
        let earlier = self.latency.filter(|_| !self.is_latency_from_test);
        if is_test && earlier.is_some() {
            return;
        }
        self.latency = Some(earlier.map_or(took, |earlier| (earlier + took) / 2));
        self.is_latency_from_test = is_test;
    }
}
