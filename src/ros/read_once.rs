//! Reads one message from a topic, through a subscription that lasts only as long as the read.
//!
//! Each [`ReadRequest`] becomes a [`PendingRead`] in [`Reads`], and is answered with a [`RawReading`] or an error.
//!
//! A latched map is the exception. It is large and rarely changes, so its subscription stays for a while as a
//! [`KeptMap`], and the next read need not have it sent again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::oneshot;

use super::graph;
use super::rcl::{GenericSubscription, Node};
use super::send_time::{ArrivalEstimator, PauseDetector};
use crate::clock::Time;
use crate::sensors::{MessageKind, READ_TIMEOUT, ReadError, Topic};

/// A latched publisher sends all the messages that it has kept, oldest first. After a gap this long, we assume that the
/// newest has arrived.
const LATCHED_GAP: Duration = Duration::from_millis(50);
/// A busy latched topic never has such a gap, so the read ends at most this long after its first message.
const LATCHED_TIMEOUT: Duration = Duration::from_millis(500);
/// How long after a read the subscription to a map stays.
const KEEP_MAP_FOR: Duration = Duration::from_secs(120);

/// A request for one message.
pub struct ReadRequest {
    /// The topic to read.
    pub topic: Topic,
    /// Where to send the result. Dropping the receiver cancels the read.
    pub reply: oneshot::Sender<Result<RawReading, ReadError>>,
}

/// A message that has been read, but not decoded.
#[derive(Clone)]
pub struct RawReading {
    /// The serialised message.
    pub cdr: Bytes,
    /// When the message arrived, on the engine's clock, corrected for any known delay.
    pub time: Time,
    /// Whether the topic is latched, in which case the message may be much older than `time`.
    pub latched: bool,
    publisher: u128,
}

/// The reads in progress.
#[derive(Default)]
pub struct Reads {
    pending: Vec<PendingRead>,
    map: Option<KeptMap>,
}

/// The map that was read last, with the subscription that brings any newer one.
struct KeptMap {
    topic: String,
    subscription: GenericSubscription,
    newest: RawReading,
    until: Instant,
}

struct PendingRead {
    request: ReadRequest,
    subscription: GenericSubscription,
    latched: bool,
    newest: Option<RawReading>,
    /// When the read ends if no further message arrives.
    due: Instant,
    /// When the read ends even if messages keep arriving.
    deadline: Instant,
}

impl Reads {
    /// Subscribes to the requested topic, or replies with an error at once if that fails.
    pub fn start(&mut self, node: &Arc<Node>, request: ReadRequest) {
        if let Some(mut map) = self.map.take_if(|map| map.topic == request.topic.name)
            && let Some(reading) = map.read(node)
        {
            self.map = Some(map);
            let _ = request.reply.send(Ok(reading));
            return;
        }
        match subscribe(node, &request.topic) {
            Ok((subscription, latched)) => {
                let deadline = Instant::now() + READ_TIMEOUT;
                self.pending.push(PendingRead {
                    request,
                    subscription,
                    latched,
                    newest: None,
                    due: deadline,
                    deadline,
                });
            }
            Err(error) => _ = request.reply.send(Err(error)),
        }
    }

    /// The subscriptions for the spin thread to wait on.
    pub fn subscriptions(&self) -> impl Iterator<Item = &GenericSubscription> {
        self.pending.iter().map(|read| &read.subscription)
    }

    /// When the next read ends, if there is any.
    pub fn next_due(&self) -> Option<Instant> {
        self.pending.iter().map(|read| read.due).min()
    }

    /// Takes the messages that have arrived, and ends the reads that are finished or cancelled.
    pub fn spin(&mut self, pauses: &PauseDetector, now: Time) {
        for read in &mut self.pending {
            read.take(pauses, now);
        }
        let is_over = |read: &mut PendingRead| read.due <= Instant::now() || read.request.reply.is_closed();
        for PendingRead { request, subscription, newest, .. } in self.pending.extract_if(.., is_over) {
            let is_map = MessageKind::of(&request.topic.kind) == Some(MessageKind::Map);
            if let Some(newest) = newest.clone().filter(|newest| newest.latched && is_map) {
                let topic = request.topic.name.clone();
                self.map = Some(KeptMap { topic, subscription, newest, until: Instant::now() + KEEP_MAP_FOR });
            }
            let silent = ReadError::Silent { topic: request.topic.name, waited: READ_TIMEOUT };
            let _ = request.reply.send(newest.ok_or(silent));
        }
        self.map.take_if(|map| map.until <= Instant::now());
    }
}

impl KeptMap {
    /// The newest map, unless the topic now has any other publisher than the one that sent it.
    fn read(&mut self, node: &Node) -> Option<RawReading> {
        if let Some(message) = self.subscription.take_now() {
            self.newest = RawReading { cdr: message.cdr, publisher: message.publisher, ..self.newest };
        }
        self.until = Instant::now() + KEEP_MAP_FOR;
        let [publisher] = node.publishers(&self.topic).ok()?.try_into().ok()?;
        (publisher.id == self.newest.publisher).then(|| self.newest.clone())
    }
}

impl PendingRead {
    fn take(&mut self, pauses: &PauseDetector, now: Time) {
        let Some(message) = self.subscription.take() else { return };
        let time = ArrivalEstimator::default().arrival_of(&message, pauses, now).time;
        self.newest = Some(RawReading { cdr: message.cdr, time, latched: self.latched, publisher: message.publisher });
        self.deadline = self.deadline.min(Instant::now() + LATCHED_TIMEOUT);
        self.due = if self.latched { self.deadline.min(Instant::now() + LATCHED_GAP) } else { Instant::now() };
    }
}

/// Subscribes with the publishers' QoS. Returns the subscription, and whether it is latched.
fn subscribe(node: &Arc<Node>, topic: &Topic) -> Result<(GenericSubscription, bool), ReadError> {
    let publishers = graph::publishers(node, &topic.name, &topic.kind);
    let qos = publishers.ok_or_else(|| ReadError::failed(topic, "it has no publisher"))?.qos;
    let subscription = GenericSubscription::new(node, &topic.name, &topic.kind, super::profile_for(qos, 1));
    Ok((subscription.map_err(|error| ReadError::failed(topic, error))?, qos.latched))
}
