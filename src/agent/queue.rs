//! Decides when each query may run.
//!
//! A query joins the [`QueryQueue`], and holds a [`QueueTicket`] until it ends. Different conversations run in
//! parallel, but the queries of one conversation run in order. People and programs each have their own capacity, and
//! share the running slots fairly, so that neither can starve the other.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{Caller, EngineRequest};
use crate::events::{ErrorCode, Failure};

/// The limit on the total size of the attachments of all waiting and running queries.
const MAX_ATTACHMENT_BYTES: usize = 128 << 20;

/// The `queue.` parameters.
#[derive(Debug, Clone, Copy)]
pub struct QueueLimits {
    /// How many queries may be waiting or running. People and programs each get this many.
    pub capacity: usize,
    /// How many queries may run at once.
    pub parallel: usize,
    /// How long a query may wait for its turn.
    pub max_wait: Duration,
}

/// The queries that are waiting or running.
pub struct QueryQueue {
    limits: QueueLimits,
    state: watch::Sender<QueueState>,
}

#[derive(Default)]
struct QueueState {
    /// In the order of arrival.
    entries: Vec<QueueEntry>,
    last_started: Option<Caller>,
}

struct QueueEntry {
    /// `None` once the query has ended, so that its sender may use the id again.
    id: Option<String>,
    conversation: Option<String>,
    caller: Caller,
    bytes: usize,
    is_running: bool,
    signals: Arc<Signals>,
}

#[derive(Default)]
struct Signals {
    start: Notify,
    cancel: CancellationToken,
}

/// A query's place in the queue. Dropping it lets the next one run.
pub struct QueueTicket {
    queue: Arc<QueryQueue>,
    signals: Arc<Signals>,
}

impl QueryQueue {
    /// An empty queue.
    pub fn new(limits: QueueLimits) -> Self {
        Self { limits, state: watch::Sender::default() }
    }

    /// Adds a query, or fails if the queue is full.
    pub fn join(self: &Arc<Self>, id: &str, request: &EngineRequest) -> Result<QueueTicket, Failure> {
        let entry = QueueEntry {
            id: Some(id.to_owned()),
            conversation: request.conversation().map(str::to_owned),
            caller: request.caller,
            bytes: request.attachment_bytes(),
            is_running: false,
            signals: Arc::default(),
        };
        let signals = entry.signals.clone();
        let mut is_full = false;
        self.change(|entries| {
            let count = entries.iter().filter(|other| other.caller == entry.caller).count();
            let bytes: usize = entries.iter().map(|other| other.bytes).sum();
            // A flood of questions must not keep an operator from pausing.
            is_full = !request.task.is_privileged()
                && (count >= self.limits.capacity || bytes + entry.bytes > MAX_ATTACHMENT_BYTES);
            if !is_full {
                entries.push(entry);
            }
        });
        if is_full {
            let cause = "the queue is full; ask again when earlier queries have ended";
            return Err(Failure::new(ErrorCode::QueueFull, cause));
        }
        Ok(QueueTicket { queue: self.clone(), signals })
    }

    /// Whether a waiting or running query has this id.
    pub fn contains(&self, id: &str) -> bool {
        self.state.borrow().entries.iter().any(|entry| entry.id.as_deref() == Some(id))
    }

    /// Cancels every query whose id `is_chosen` accepts.
    pub fn cancel(&self, is_chosen: impl Fn(&str) -> bool) {
        let state = self.state.borrow();
        // Go from last to first. Otherwise a cancelled query could end and start the next one, just before we cancel
        // that too.
        for entry in state.entries.iter().rev().filter(|entry| entry.id.as_deref().is_some_and(&is_chosen)) {
            entry.signals.cancel.cancel();
        }
    }

    /// Like [`Self::cancel`], and waits until those queries have ended.
    pub async fn cancel_and_wait(&self, is_chosen: impl Fn(&str) -> bool) {
        self.cancel(is_chosen);
        let is_cancelled = |entry: &QueueEntry| entry.signals.cancel.is_cancelled();
        let _ = self.state.subscribe().wait_for(|state| !state.entries.iter().any(is_cancelled)).await;
    }

    /// How many queries are waiting, and how many are running.
    pub fn length(&self) -> (usize, usize) {
        let entries = &self.state.borrow().entries;
        let running = entries.iter().filter(|entry| entry.is_running).count();
        (entries.len() - running, running)
    }

    /// Edits the entries, and then starts every query that may run.
    fn change(&self, edit: impl FnOnce(&mut Vec<QueueEntry>)) {
        self.state.send_modify(|state| {
            edit(&mut state.entries);
            while let Some(index) = state.next_to_start(self.limits.parallel) {
                let entry = &mut state.entries[index];
                entry.is_running = true;
                entry.signals.start.notify_one();
                state.last_started = Some(entry.caller);
            }
        });
    }
}

impl QueueState {
    /// The index of the next query to start, if any may start.
    fn next_to_start(&self, parallel: usize) -> Option<usize> {
        let running = |caller| self.entries.iter().filter(|entry| entry.is_running && entry.caller == caller).count();
        let is_full = running(Caller::Person) + running(Caller::Program) >= parallel;
        // If people hold every slot, a program gets one extra, and the other way round. A limit of one is meant for a
        // server with a single slot, so then there is no extra, and the two only take turns.
        let may_start = |caller| !is_full || (parallel > 1 && running(caller) == 0);

        let mut conversations = HashSet::new();
        let mut candidates = Vec::new();
        for (index, entry) in self.entries.iter().enumerate() {
            let is_first_of_conversation = entry.conversation.as_ref().is_none_or(|name| conversations.insert(name));
            if is_first_of_conversation && !entry.is_running && may_start(entry.caller) {
                candidates.push(index);
            }
        }
        // Prefer the kind of caller with fewer queries running, then the kind that did not start last, and then the
        // query that came first.
        candidates.into_iter().min_by_key(|&index| {
            let caller = self.entries[index].caller;
            (running(caller), self.last_started == Some(caller))
        })
    }
}

impl QueueTicket {
    /// Waits until the query may run.
    pub async fn wait_for_turn(&self) -> Result<(), Failure> {
        let wait = self.queue.limits.max_wait;
        tokio::time::timeout(wait, self.signals.start.notified()).await.map_err(|_| {
            let remedy = "ask again, or raise queue.parallel or queue.max_wait_s";
            Failure::new(ErrorCode::QueueTimeout, format!("the query waited {wait:?} behind others; {remedy}"))
        })
    }

    /// The token with which to cancel the query, or to learn that it was cancelled.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.signals.cancel
    }

    /// Lets the sender use the query's id again. The query keeps its slot until the ticket is dropped.
    pub fn release_id(&self) {
        self.queue.change(|entries| {
            if let Some(entry) = entries.iter_mut().find(|entry| self.is_for(entry)) {
                entry.id = None;
            }
        });
    }

    fn is_for(&self, entry: &QueueEntry) -> bool {
        Arc::ptr_eq(&entry.signals, &self.signals)
    }
}

impl Drop for QueueTicket {
    fn drop(&mut self) {
        self.queue.change(|entries| entries.retain(|entry| !self.is_for(entry)));
    }
}
