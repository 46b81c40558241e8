//! Whose turn it is: conversations side by side, each of them in order.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::events::Failure;

/// The text of all queries that are waiting or running.
const MAX_BYTES: usize = 128 << 20;

/// The `queue.` parameters.
#[derive(Debug, Clone, Copy)]
pub struct QueueLimits {
    /// How many queries may be waiting or running.
    pub capacity: usize,
    /// How many may be running.
    pub parallel: usize,
    /// How long one may wait.
    pub max_wait: Duration,
}

pub struct Queue {
    limits: QueueLimits,
    entries: watch::Sender<Vec<Entry>>,
}

struct Entry {
    /// `None` once the query has ended, so that its sender may use the id again.
    id: Option<String>,
    conversation: String,
    bytes: usize,
    running: bool,
    signals: Arc<Signals>,
}

#[derive(Default)]
struct Signals {
    start: tokio::sync::Notify,
    cancel: CancellationToken,
}

/// A query's place in the queue. Dropping it lets the next one run.
pub struct Place {
    queue: Arc<Queue>,
    signals: Arc<Signals>,
}

impl Queue {
    pub fn new(limits: QueueLimits) -> Self {
        Self { limits, entries: watch::Sender::default() }
    }

    pub fn join(self: &Arc<Self>, id: &str, conversation: &str, bytes: usize) -> Result<Place, Failure> {
        let signals = Arc::<Signals>::default();
        let mut is_full = false;
        self.change(|entries| {
            let held: usize = entries.iter().map(|entry| entry.bytes).sum();
            is_full = entries.len() >= self.limits.capacity || held + bytes > MAX_BYTES;
            if !is_full {
                let (id, conversation) = (Some(id.to_owned()), conversation.to_owned());
                entries.push(Entry { id, conversation, bytes, running: false, signals: signals.clone() });
            }
        });
        match is_full {
            true => Err(Failure::new("queue_full", "the queue is full; ask again when earlier queries have ended")),
            false => Ok(Place { queue: self.clone(), signals }),
        }
    }

    pub fn holds(&self, id: &str) -> bool {
        self.entries.borrow().iter().any(|entry| entry.id.as_deref() == Some(id))
    }

    /// Cancels one query, or all.
    pub fn cancel(&self, id: Option<&str>) {
        let entries = self.entries.borrow();
        // Last first, or ending one would start the next before that is cancelled too.
        let chosen = entries.iter().rev().filter(|entry| id.is_none() || entry.id.as_deref() == id);
        chosen.for_each(|entry| entry.signals.cancel.cancel());
    }

    /// How many are waiting, and how many running.
    pub fn length(&self) -> (usize, usize) {
        let entries = self.entries.borrow();
        let running = entries.iter().filter(|entry| entry.running).count();
        (entries.len() - running, running)
    }

    /// Waits until there is no query, or until there is one.
    pub async fn until_idle_is(&self, idle: bool) {
        let _ = self.entries.subscribe().wait_for(|entries| entries.is_empty() == idle).await;
    }

    fn change(&self, edit: impl FnOnce(&mut Vec<Entry>)) {
        self.entries.send_modify(|entries| {
            edit(entries);
            let mut free = self.limits.parallel - entries.iter().filter(|entry| entry.running).count();
            let mut seen = HashSet::new();
            for Entry { conversation, running, signals, .. } in entries {
                if seen.insert(&*conversation) && !*running && free > 0 {
                    (*running, free) = (true, free - 1);
                    signals.start.notify_one();
                }
            }
        });
    }
}

impl Place {
    /// Waits until the query may run.
    pub async fn turn(&self) -> Result<(), Failure> {
        let wait = self.queue.limits.max_wait;
        let cause = || {
            format!("the query waited {wait:?} behind others; ask again, or raise queue.parallel or queue.max_wait_s")
        };
        tokio::time::timeout(wait, self.signals.start.notified())
            .await
            .map_err(|_| Failure::new("queue_timeout", cause()))
    }

    pub async fn cancelled(&self) {
        self.signals.cancel.cancelled().await;
    }

    /// Frees the query's id, but not yet its turn.
    pub fn release_id(&self) {
        self.queue
            .change(|entries| entries.iter_mut().filter(|entry| self.is(entry)).for_each(|entry| entry.id = None));
    }

    fn is(&self, entry: &Entry) -> bool {
        Arc::ptr_eq(&entry.signals, &self.signals)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.queue.change(|entries| entries.retain(|entry| !self.is(entry)));
    }
}
