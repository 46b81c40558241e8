//! [`Deltas`] publishes an answer as it streams in, at a rate that subscribers can keep up with.

use std::time::Duration;

use parking_lot::Mutex;

use crate::events::{EventKind, QueryReporter};

/// This many pieces at the start are published one by one, so that the answer begins without delay.
const UNMERGED_PIECES: usize = 8;
/// Later pieces are merged, and published at this interval.
const MERGE_INTERVAL: Duration = Duration::from_millis(50);

/// The deltas of one model call.
pub struct Deltas<'a> {
    events: &'a QueryReporter,
    step: usize,
    state: Mutex<DeltaState>,
}

struct DeltaState {
    /// The notice of doubt that goes before the first piece. It is empty once that has been pushed.
    notice: String,
    pending: String,
    pieces: usize,
}

impl<'a> Deltas<'a> {
    /// Starts the deltas of one step. `notice` is published only if some text follows it.
    pub fn new(events: &'a QueryReporter, step: usize, notice: String) -> Self {
        Self { events, step, state: Mutex::new(DeltaState { notice, pending: String::new(), pieces: 0 }) }
    }

    /// Adds a piece of text from the model.
    pub fn push(&self, piece: &str) {
        let mut state = self.state.lock();
        let notice = std::mem::take(&mut state.notice);
        state.pending.extend([notice.as_str(), piece]);
        state.pieces += 1;
        if state.pieces <= UNMERGED_PIECES {
            drop(state);
            self.flush();
        }
    }

    /// Runs a model call that pushes its text here. All of that text is published before this returns.
    pub async fn publish_during<T>(&self, call: impl Future<Output = T>) -> T {
        let mut call = std::pin::pin!(call);
        loop {
            let outcome = tokio::time::timeout(MERGE_INTERVAL, &mut call).await;
            self.flush();
            if let Ok(outcome) = outcome {
                return outcome;
            }
        }
    }

    /// Whether any of the model's text has been pushed, and so has reached subscribers by the end of the call.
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
