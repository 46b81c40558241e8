//! Takes queries from `~/query` and cancellations from `~/cancel`.
//!
//! DDS keeps no order between two topics, so a cancel can overtake the query that it is meant for, or arrive after a
//! later query. [`QueryTopics`] therefore remembers recent messages of both kinds as [`SentMessage`]s, and applies a
//! cancel to the queries that were sent before it, in whichever order they arrive.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rcl::{self, GenericSubscription, Node, RclError, TakenMessage};
use super::{DEEP_QOS, STRING, read_text};
use crate::clock::Time;
use crate::engine::{Engine, MAX_NAME_BYTES, Refusal};
use crate::events::{ErrorCode, Failure};

/// How long a message is remembered. A large query can take this long to arrive over a poor link.
const REMEMBER_FOR: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 2000;
/// The most messages taken from each topic in one spin, so that a flood of queries cannot starve the sensors.
const MAX_PER_SPIN: usize = 200;
/// Where the middleware does not say which process sent a message, send times this close are taken to be of one clock.
const SAME_CLOCK_WITHIN: Duration = Duration::from_secs(1);

/// The two subscriptions, and the messages that they received recently.
pub struct QueryTopics {
    queries: GenericSubscription,
    cancels: GenericSubscription,
    recent_queries: VecDeque<SentMessage>,
    recent_cancels: VecDeque<SentMessage>,
}

/// A recent query or cancel, with the times that put it in order.
struct SentMessage {
    /// The query's id. It is empty for a cancel of all queries.
    id: String,
    /// Identifies the sender's process, by the participant's part of the publisher's id. Only Fast DDS is known to
    /// have such a part: Cyclone DDS gives a local handle, and Zenoh a hash.
    process: Option<u128>,
    sent_ns: Option<i64>,
    received_ns: i64,
    taken: Instant,
}

impl SentMessage {
    fn new(id: &str, message: &TakenMessage) -> Self {
        Self {
            id: id.to_owned(),
            process: rcl::middleware().starts_with("rmw_fastrtps").then_some(message.publisher >> 32),
            sent_ns: message.sent_ns,
            received_ns: message.received_ns.unwrap_or_else(|| Time::wall().as_nanos()),
            taken: Instant::now(),
        }
    }

    /// Whether this message was sent no later than `other`. Send times are compared only if they are of one clock,
    /// because two processes' clocks may be skewed. Otherwise the order of arrival decides.
    fn is_before(&self, other: &Self) -> bool {
        let is_one_clock = |own: i64, others: i64| match self.process {
            Some(_) => self.process == other.process,
            None => Duration::from_nanos(own.abs_diff(others)) <= SAME_CLOCK_WITHIN,
        };
        match self.sent_ns.zip(other.sent_ns) {
            Some((own, others)) if is_one_clock(own, others) => own <= others,
            _ => self.received_ns <= other.received_ns,
        }
    }
}

impl QueryTopics {
    /// Subscribes to both topics.
    pub fn new(node: &Arc<Node>) -> Result<Self, RclError> {
        Ok(Self {
            queries: GenericSubscription::new(node, "~/query", STRING, DEEP_QOS)?,
            cancels: GenericSubscription::new(node, "~/cancel", STRING, DEEP_QOS)?,
            recent_queries: VecDeque::new(),
            recent_cancels: VecDeque::new(),
        })
    }

    /// The subscriptions for the spin thread to wait on.
    pub fn subscriptions(&self) -> [&GenericSubscription; 2] {
        [&self.queries, &self.cancels]
    }

    /// Passes the queries and cancels that have arrived to the engine.
    pub fn spin(&mut self, engine: &Engine) {
        // Cancels go first, so that a query which they cover never reaches the model.
        for _ in 0..MAX_PER_SPIN {
            let Some(message) = self.cancels.take() else { break };
            self.cancel(engine, &message);
        }
        for _ in 0..MAX_PER_SPIN {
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
        let query = SentMessage::new(handle.id(), message);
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
        let Ok(id) = read_text(&message.cdr).map(str::trim) else { return };
        // No query has a longer id.
        if id.len() > MAX_NAME_BYTES {
            return;
        }
        let cancel = SentMessage::new(id, message);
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

fn remember(recent: &mut VecDeque<SentMessage>, new: SentMessage) {
    while recent.len() >= MAX_REMEMBERED || recent.front().is_some_and(|old| old.taken.elapsed() > REMEMBER_FOR) {
        recent.pop_front();
    }
    recent.push_back(new);
}
