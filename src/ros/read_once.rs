//! Reads one message from a topic, through a subscription that lasts only as long as the read.
//!
//! Each [`ReadRequest`] becomes a [`PendingRead`] in [`Reads`], and is answered with a [`RawReading`] or an error.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::oneshot;

use super::graph;
use super::rcl::{GenericSubscription, Node};
use super::send_time::{ArrivalEstimator, PauseDetector};
use crate::clock::Time;
use crate::sensors::{READ_TIMEOUT, ReadError, Topic};

/// A latched publisher sends all the messages that it has kept, oldest first. After a gap this long, we assume that the
/// newest has arrived.
const LATCHED_GAP: Duration = Duration::from_millis(50);
/// A busy latched topic never has such a gap, so the read ends at most this long after its first message.
const LATCHED_TIMEOUT: Duration = Duration::from_millis(500);

/// A request for one message.
pub struct ReadRequest {
    /// The topic to read.
    pub topic: Topic,
    /// Where to send the result. Dropping the receiver cancels the read.
    pub reply: oneshot::Sender<Result<RawReading, ReadError>>,
}

/// A message that has been read, but not decoded.
pub struct RawReading {
    /// The serialised message.
    pub cdr: Bytes,
    /// When the message arrived, on the engine's clock, corrected for any known delay.
    pub time: Time,
    /// Whether the topic is latched, in which case the message may be much older than `time`.
    pub latched: bool,
}

/// The reads in progress.
#[derive(Default)]
pub struct Reads(Vec<PendingRead>);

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
        match subscribe(node, &request.topic) {
            Ok((subscription, latched)) => {
                let deadline = Instant::now() + READ_TIMEOUT;
                self.0.push(PendingRead { request, subscription, latched, newest: None, due: deadline, deadline });
            }
            Err(error) => _ = request.reply.send(Err(error)),
        }
    }

    /// The subscriptions for the spin thread to wait on.
    pub fn subscriptions(&self) -> impl Iterator<Item = &GenericSubscription> {
        self.0.iter().map(|read| &read.subscription)
    }

    /// When the next read ends, if there is any.
    pub fn next_due(&self) -> Option<Instant> {
        self.0.iter().map(|read| read.due).min()
    }

    /// Takes the messages that have arrived, and ends the reads that are finished or cancelled.
    pub fn spin(&mut self, pauses: &PauseDetector, now: Time) {
        for read in &mut self.0 {
            read.take(pauses, now);
        }
        let is_over = |read: &mut PendingRead| read.due <= Instant::now() || read.request.reply.is_closed();
        for PendingRead { request, newest, .. } in self.0.extract_if(.., is_over) {
            let silent = ReadError::Silent { topic: request.topic.name, waited: READ_TIMEOUT };
            let _ = request.reply.send(newest.ok_or(silent));
        }
    }
}

impl PendingRead {
    fn take(&mut self, pauses: &PauseDetector, now: Time) {
        let Some(message) = self.subscription.take() else { return };
        let time = ArrivalEstimator::default().arrival_of(&message, pauses, now).time;
        self.newest = Some(RawReading { cdr: message.cdr, time, latched: self.latched });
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
