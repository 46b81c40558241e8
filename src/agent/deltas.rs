//! Publishes an answer as it streams, at a rate that subscribers can keep up with.

use std::time::Duration;

use parking_lot::Mutex;

use crate::events::{EventKind, QueryReporter};

/// The first pieces go out as they come, so that an answer begins without delay.
const UNMERGED: usize = 8;
/// After those, pieces are merged into one delta for each such interval.
const INTERVAL: Duration = Duration::from_millis(50);

/// The deltas of one model call.
pub struct Deltas<'a> {
    events: &'a QueryReporter,
    step: usize,
    state: Mutex<DeltaState>,
}

struct DeltaState {
    /// Goes before the first piece.
    notice: String,
    pending: String,
    pieces: usize,
}

impl<'a> Deltas<'a> {
    pub fn new(events: &'a QueryReporter, step: usize, notice: String) -> Self {
        Self { events, step, state: Mutex::new(DeltaState { notice, pending: String::new(), pieces: 0 }) }
    }

    pub fn push(&self, piece: &str) {
        let mut state = self.state.lock();
        let notice = std::mem::take(&mut state.notice);
        state.pending.extend([notice.as_str(), piece]);
        state.pieces += 1;
        if state.pieces <= UNMERGED {
            drop(state);
            self.flush();
        }
    }

    /// Runs a model call that pushes its text here. All of that text is published before this returns.
    pub async fn publish_during<T>(&self, call: impl Future<Output = T>) -> T {
        let mut call = std::pin::pin!(call);
        loop {
            let outcome = tokio::time::timeout(INTERVAL, &mut call).await;
            self.flush();
            if let Ok(outcome) = outcome {
                return outcome;
            }
        }
    }

    pub fn has_published(&self) -> bool {
        self.state.lock().pieces > 0
    }

    fn flush(&self) {
        let text = std::mem::take(&mut self.state.lock().pending);
        if !text.is_empty() {
            self.events.event(EventKind::Delta { text, step: self.step });
        }
    }
}
