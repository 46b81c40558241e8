//! Takes one message from a topic, through a subscription that lasts only as long as the read.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::oneshot;

use super::arrival::{ArrivalEstimator, PauseDetector};
use super::graph;
use super::rcl::{GenericSubscription, Node};
use crate::clock::Time;
use crate::sensors::{ReadError, Topic};

/// Long enough for a topic at 0.2 Hz.
const PATIENCE: Duration = Duration::from_secs(6);
/// A latched publisher sends all that it has kept, oldest first. The last has come when there is
/// a gap this long.
const LATCHED_GAP: Duration = Duration::from_millis(50);
/// On a latched topic that is also busy, there is no such gap.
const LATCHED_PATIENCE: Duration = Duration::from_millis(500);

pub struct ReadRequest {
    pub topic: Topic,
    pub reply: oneshot::Sender<Result<Taken, ReadError>>,
}

pub struct Taken {
    pub cdr: Bytes,
    pub time: Time,
    pub latched: bool,
}

#[derive(Default)]
pub struct Reads(Vec<Read>);

struct Read {
    request: ReadRequest,
    subscription: GenericSubscription,
    latched: bool,
    newest: Option<Taken>,
    /// When it ends, if no more comes.
    due: Instant,
    /// When it ends in any case.
    deadline: Instant,
}

impl Reads {
    pub fn start(&mut self, node: &Arc<Node>, request: ReadRequest) {
        match subscribe(node, &request.topic) {
            Ok((subscription, latched)) => {
                let deadline = Instant::now() + PATIENCE;
                self.0.push(Read { request, subscription, latched, newest: None, due: deadline, deadline });
            }
            Err(error) => _ = request.reply.send(Err(error)),
        }
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = &GenericSubscription> {
        self.0.iter().map(|read| &read.subscription)
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.0.iter().map(|read| read.due).min()
    }

    /// Takes what has come, and ends the reads that are done or that no one waits for any more.
    pub fn spin(&mut self, pauses: &PauseDetector, now: Time) {
        self.0.iter_mut().for_each(|read| read.take(pauses, now));
        let is_over = |read: &mut Read| read.due <= Instant::now() || read.request.reply.is_closed();
        for Read { request, newest, .. } in self.0.extract_if(.., is_over) {
            let silent = ReadError::Silent { topic: request.topic.name, waited: PATIENCE };
            let _ = request.reply.send(newest.ok_or(silent));
        }
    }
}

impl Read {
    fn take(&mut self, pauses: &PauseDetector, now: Time) {
        let Some(message) = self.subscription.take() else { return };
        let time = ArrivalEstimator::default().arrival_of(&message, pauses, now).time;
        self.newest = Some(Taken { cdr: message.cdr, time, latched: self.latched });
        self.deadline = self.deadline.min(Instant::now() + LATCHED_PATIENCE);
        self.due = if self.latched { self.deadline.min(Instant::now() + LATCHED_GAP) } else { Instant::now() };
    }
}

/// The subscription, and whether it is latched.
fn subscribe(node: &Arc<Node>, topic: &Topic) -> Result<(GenericSubscription, bool), ReadError> {
    let publishers = graph::publishers(node, &topic.name, &topic.kind);
    let qos = publishers.ok_or_else(|| ReadError::failed(topic, "it has no publisher"))?.qos;
    let subscription = GenericSubscription::new(node, &topic.name, &topic.kind, super::profile_for(qos, 1));
    Ok((subscription.map_err(|error| ReadError::failed(topic, error))?, qos.latched))
}
