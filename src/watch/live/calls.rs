//! Makes the monitor's calls, one after the other, and lets questions go first.

use std::time::Duration;

use super::Watches;
use crate::watch::monitor::CallOutcome;

/// How long a question waits for a check to end, before that is broken off. A local server has one slot.
const GRACE: Duration = Duration::from_millis(1500);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Watches {
    pub(super) async fn keep_calling(&self) {
        let mut changes = self.changed.subscribe();
        let mut was_broken_off = false;
        loop {
            let has_questions = self.has_questions();
            let Some(call) = self.update(|state, now| state.monitor.next_call(has_questions, now)) else {
                let _ = changes.changed().await;
                continue;
            };
            self.needs_saving.notify_one();
            let pay_for_copy = || self.update(|state, now| state.monitor.pay_for_copy(&call, now));
            // No two calls in a row are broken off, or a script that keeps asking could starve the watches.
            let ending = tokio::select! {
                biased;
                ending = self.checker.make(&call, pay_for_copy) => Some(ending),
                () = self.until_question_has_waited(), if !has_questions && !was_broken_off => None,
            };
            was_broken_off = ending.is_none();
            let (outcome, took) = ending.unwrap_or((CallOutcome::Withdrawn, Duration::ZERO));
            self.update(|state, now| state.monitor.end_call(call, outcome, took, now));
            self.changed.send_replace(());
        }
    }

    /// Requests that only start a watch are in the queue too, but need no model of their own.
    fn has_questions(&self) -> bool {
        let (waiting, running) = self.with.queue.length();
        waiting + running > self.starting.receiver_count()
    }

    async fn until_question_has_waited(&self) {
        let mut waited = Duration::ZERO;
        while waited < GRACE {
            tokio::time::sleep(POLL_INTERVAL).await;
            waited = if self.has_questions() { waited + POLL_INTERVAL } else { Duration::ZERO };
        }
    }
}
