//! `~/query` and `~/cancel`.
//!
//! DDS keeps no order between two topics, so a cancel can overtake the queries that it is meant
//! for, or fall behind later ones. A cancel applies to what was sent before it, whenever that comes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rcl::{GenericSubscription, Node, RclError, TakenMessage};
use super::{DEEP, STRING, read_text};
use crate::clock::Time;
use crate::engine::{Engine, Refusal};
use crate::events::{ErrorCode, Failure};

/// How long a message is remembered. A large query can take this long on a poor link.
const REMEMBERED: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 2000;
/// A flood of queries must not keep the thread from the sensors.
const MAX_AT_ONCE: usize = 200;
/// No id is longer than this.
const MAX_ID_BYTES: usize = 128;

pub struct QueryTopics {
    queries: GenericSubscription,
    cancels: GenericSubscription,
    recent_queries: VecDeque<Sent>,
    recent_cancels: VecDeque<Sent>,
}

/// A query or a cancel.
struct Sent {
    /// It is empty for a cancel of all queries.
    id: String,
    process: u128,
    sent_ns: Option<i64>,
    received_ns: i64,
    taken: Instant,
}

impl Sent {
    fn new(id: &str, message: &TakenMessage) -> Self {
        Self {
            id: id.to_owned(),
            process: message.publisher >> 32,
            sent_ns: message.sent_ns,
            received_ns: message.received_ns.unwrap_or_else(|| Time::wall().as_nanos()),
            taken: Instant::now(),
        }
    }

    /// Send times can be compared only within one process, as other clocks may be skewed.
    fn is_before(&self, other: &Self) -> bool {
        match self.sent_ns.zip(other.sent_ns) {
            Some((own, others)) if self.process == other.process => own <= others,
            _ => self.received_ns <= other.received_ns,
        }
    }
}

impl QueryTopics {
    pub fn new(node: &Arc<Node>) -> Result<Self, RclError> {
        Ok(Self {
            queries: GenericSubscription::new(node, "~/query", STRING, DEEP)?,
            cancels: GenericSubscription::new(node, "~/cancel", STRING, DEEP)?,
            recent_queries: VecDeque::new(),
            recent_cancels: VecDeque::new(),
        })
    }

    pub fn subscriptions(&self) -> [&GenericSubscription; 2] {
        [&self.queries, &self.cancels]
    }

    pub fn spin(&mut self, engine: &Engine) {
        // Cancels go first, so that a query which they cover never reaches the model.
        for _ in 0..MAX_AT_ONCE {
            let Some(message) = self.cancels.take() else { break };
            self.cancel(engine, &message);
        }
        for _ in 0..MAX_AT_ONCE {
            let Some(message) = self.queries.take() else { break };
            self.submit(engine, &message);
        }
    }

    fn submit(&mut self, engine: &Engine, message: &TakenMessage) {
        let handle = match read_text(&message.cdr) {
            Ok(text) => engine.ask_text(text),
            Err(error) => {
                let failure = Failure::new(ErrorCode::BadQuery, format!("the query is not UTF-8 text: {error}"));
                engine.refuse(Refusal { id: None, text: String::new(), failure })
            }
        };
        let query = Sent::new(handle.id(), message);
        for cancel in self.recent_cancels.iter().filter(|cancel| query.is_before(cancel)) {
            if cancel.id == query.id {
                engine.cancel(&query.id);
            } else if cancel.id.is_empty() {
                handle.cancel();
            }
        }
        remember(&mut self.recent_queries, query);
    }

    fn cancel(&mut self, engine: &Engine, message: &TakenMessage) {
        let Some(id) = read_text(&message.cdr).ok().map(str::trim).filter(|id| id.len() <= MAX_ID_BYTES) else {
            return;
        };
        let cancel = Sent::new(id, message);
        let was_sent_later = |id: &str| {
            self.recent_queries.iter().rfind(|query| query.id == id).is_some_and(|query| !query.is_before(&cancel))
        };
        if id.is_empty() {
            engine.cancel_queries(|id| !was_sent_later(id));
        } else if !was_sent_later(id) {
            engine.cancel(id);
        }
        remember(&mut self.recent_cancels, cancel);
    }
}

fn remember(recent: &mut VecDeque<Sent>, new: Sent) {
    while recent.len() >= MAX_REMEMBERED || recent.front().is_some_and(|old| old.taken.elapsed() > REMEMBERED) {
        recent.pop_front();
    }
    recent.push_back(new);
}
