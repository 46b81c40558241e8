//! The loop in which [`Watches`] makes the monitor's model calls, one at a time. Users' questions have priority.

use std::time::Duration;

use super::Watches;
use crate::watch::monitor::CallOutcome;

/// How long a question waits for a watch's call before that call is aborted. A local server handles only one request at
/// a time.
const MAX_QUESTION_WAIT: Duration = Duration::from_millis(1500);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Watches {
    /// Makes each call as it becomes due. Never returns.
    pub(super) async fn keep_calling(&self) {
        let mut changes = self.changed.subscribe();
        let mut was_aborted = false;
        loop {
            let has_questions = self.has_questions();
            let Some(call) = self.update(|state, now| state.monitor.next_call(has_questions, now)) else {
                let _ = changes.changed().await;
                continue;
            };
            self.needs_saving.notify_one();
            let pay_for_resend = || self.update(|state, now| state.monitor.pay_for_resend(&call, now));
            // Never abort two calls in a row, or a script that keeps asking questions could starve the watches.
            let finished = tokio::select! {
                biased;
                finished = self.checker.make_call(&call, pay_for_resend) => Some(finished),
                () = self.until_question_has_waited(), if !has_questions && !was_aborted => None,
            };
            was_aborted = finished.is_none();
            let (outcome, took) = finished.unwrap_or((CallOutcome::Aborted, Duration::ZERO));
            self.update(|state, now| state.monitor.end_call(call, outcome, took, now));
            self.changed.send_replace(());
        }
    }

    /// Whether any question is queued or running. Requests that only start a watch are in the same queue, but do not
    /// count, as they make no model call of their own.
    fn has_questions(&self) -> bool {
        let (waiting, running) = self.deps.queue.length();
        waiting + running > self.starting.receiver_count()
    }

    async fn until_question_has_waited(&self) {
        let mut waited = Duration::ZERO;
        while waited < MAX_QUESTION_WAIT {
            tokio::time::sleep(POLL_INTERVAL).await;
            waited = if self.has_questions() { waited + POLL_INTERVAL } else { Duration::ZERO };
        }
    }
}
