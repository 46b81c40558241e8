//! Decides when each query may run.
//!
//! Conversations run side by side, and the queries of one run in order. People and programs each
//! have a queue of their own, and share the running places, so that neither can starve the other.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{Caller, Request};
use crate::events::{ErrorCode, Failure};

/// The attachments of all queries that are waiting or running.
const MAX_BYTES: usize = 128 << 20;

/// The `queue.` parameters.
#[derive(Debug, Clone, Copy)]
pub struct QueueLimits {
    /// How many queries of people may be waiting or running, and how many of programs.
    pub capacity: usize,
    /// How many may be running.
    pub parallel: usize,
    /// How long one may wait.
    pub max_wait: Duration,
}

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
    pub fn new(limits: QueueLimits) -> Self {
        Self { limits, state: watch::Sender::default() }
    }

    pub fn join(self: &Arc<Self>, id: &str, request: &Request) -> Result<QueueTicket, Failure> {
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
            is_full = count >= self.limits.capacity || bytes + entry.bytes > MAX_BYTES;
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

    pub fn contains(&self, id: &str) -> bool {
        self.state.borrow().entries.iter().any(|entry| entry.id.as_deref() == Some(id))
    }

    /// Cancels the queries whose ids are chosen.
    pub fn cancel(&self, is_chosen: impl Fn(&str) -> bool) {
        let state = self.state.borrow();
        // Last first, or ending one would start the next before that is cancelled too.
        for entry in state.entries.iter().rev().filter(|entry| entry.id.as_deref().is_some_and(&is_chosen)) {
            entry.signals.cancel.cancel();
        }
    }

    /// How many are waiting, and how many running.
    pub fn length(&self) -> (usize, usize) {
        let entries = &self.state.borrow().entries;
        let running = entries.iter().filter(|entry| entry.is_running).count();
        (entries.len() - running, running)
    }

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
    fn next_to_start(&self, parallel: usize) -> Option<usize> {
        let running = |caller| self.entries.iter().filter(|entry| entry.is_running && entry.caller == caller).count();
        let is_full = running(Caller::Person) + running(Caller::Program) >= parallel;
        // When one kind of caller holds every place, the other gets one more. A limit of one is
        // for a server with one slot, so there the two only take turns.
        let may_start = |caller| !is_full || (parallel > 1 && running(caller) == 0);

        let mut conversations = HashSet::new();
        let ready = self.entries.iter().enumerate().filter(|(_, entry)| {
            let is_first = entry.conversation.as_ref().is_none_or(|name| conversations.insert(name));
            is_first && !entry.is_running
        });
        let mut ready: Vec<_> = ready.map(|(index, entry)| (index, entry.caller)).collect();
        ready.dedup_by_key(|(_, caller)| *caller);
        let allowed = ready.into_iter().filter(|&(_, caller)| may_start(caller));
        allowed.min_by_key(|&(_, caller)| (running(caller), self.last_started == Some(caller))).map(|(index, _)| index)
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

    /// Cancels the query, or tells that it was cancelled.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.signals.cancel
    }

    /// Frees the query's id, but not yet its place.
    pub fn release_id(&self) {
        self.queue.change(|entries| {
            if let Some(entry) = entries.iter_mut().find(|entry| self.is(entry)) {
                entry.id = None;
            }
        });
    }

    fn is(&self, entry: &QueueEntry) -> bool {
        Arc::ptr_eq(&entry.signals, &self.signals)
    }
}

impl Drop for QueueTicket {
    fn drop(&mut self) {
        self.queue.change(|entries| entries.retain(|entry| !self.is(entry)));
    }
}
