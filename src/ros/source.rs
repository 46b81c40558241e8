//! The live ROS graph, as the engine's source of sensor messages.
//!
//! The engine holds a [`RosSource`] and calls it from any thread. Only the spin thread may take messages, so each call
//! becomes a [`SourceRequest`], which [`SensorSubscriptions`](super::sensor_subscriptions::SensorSubscriptions) serves
//! on that thread.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use lookout_cdr::json as message_json;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore, oneshot};

use super::read_once::{RawReading, ReadRequest};
use super::{SpinWaker, rcl};
use crate::blocking::off_thread;
use crate::clock::{Clock, Time};
use crate::sensors::{MessageKind, ReadError, Reading, SensorInput, SensorMessage, Source, Topic};

const MAX_CONCURRENT_READS: usize = 8;
/// A stamp before this time, in 2001, cannot come from a wall clock.
const EARLIEST_WALL_TIME: Time = Time::from_nanos(1_000_000_000 * 1_000_000_000);

/// What the engine asks of the spin thread.
pub enum SourceRequest {
    /// Start delivering sensor messages to this input.
    Connect(SensorInput),
    /// Read one message from a topic.
    Read(ReadRequest),
    /// Deliver each camera's newest frame, then signal `done`, and skip no frames before `until`.
    CatchUp { until: Instant, done: oneshot::Sender<()> },
}

/// The engine's [`Source`] on a live robot.
pub struct RosSource {
    requests: Sender<SourceRequest>,
    waker: SpinWaker,
    clock: Arc<dyn Clock>,
    uses_sim_time: bool,
    read_slots: Semaphore,
    /// The spin thread has been asked to skip no frames before this time.
    no_skipping_until: Mutex<Instant>,
}

#[async_trait]
impl Source for RosSource {
    fn connect(&self, input: SensorInput) {
        self.send(SourceRequest::Connect(input));
    }

    async fn catch_up(&self, period: Duration) {
        // The lock is held while waiting, so that a second caller cannot go on before the frames are there.
        let mut no_skipping_until = self.no_skipping_until.lock().await;
        let now = Instant::now();
        let until = (now + period).max(*no_skipping_until);
        let (done, receiver) = oneshot::channel();
        self.send(SourceRequest::CatchUp { until, done });
        // If an earlier catch-up is still in force, no frame has been skipped, so there is nothing to wait for.
        if *no_skipping_until <= now {
            // It fails only if the node has stopped.
            let _ = receiver.await;
        }
        *no_skipping_until = until;
    }

    async fn read_json(&self, topic: &Topic) -> Result<Reading<Value>, ReadError> {
        let fields = rcl::fields_of(&topic.kind).map_err(|error| ReadError::failed(topic, error))?;
        let taken = self.take(topic).await?;
        let cdr = taken.cdr.clone();
        let json = off_thread(move || message_json::to_json(&fields, &cdr)).await;
        let json = json.map_err(|error| ReadError::failed(topic, error))?;
        let part = |name: &str| json["header"]["stamp"][name].as_i64().unwrap_or(0);
        let stamp_ns = part("sec").saturating_mul(1_000_000_000).saturating_add(part("nanosec"));
        Ok(self.reading(json, &taken, stamp_ns))
    }

    async fn read_message(&self, topic: &Topic, kind: MessageKind) -> Result<Reading<SensorMessage>, ReadError> {
        let taken = self.take(topic).await?;
        let cdr = taken.cdr.clone();
        let message = off_thread(move || SensorMessage::from_cdr(kind, &cdr)).await;
        let message = message.map_err(|error| ReadError::failed(topic, error))?;
        let stamp_ns = match &message {
            SensorMessage::Scan(scan) => scan.header.stamp_ns,
            SensorMessage::Map(map) => map.header.stamp_ns,
            _ => 0,
        };
        Ok(self.reading(message, &taken, stamp_ns))
    }
}

impl RosSource {
    /// Creates the source, and the receiver from which the spin thread takes its requests.
    pub fn new(waker: SpinWaker, clock: &Arc<dyn Clock>, uses_sim_time: bool) -> (Self, Receiver<SourceRequest>) {
        let (sender, receiver) = channel();
        let source = Self {
            requests: sender,
            waker,
            clock: clock.clone(),
            uses_sim_time,
            read_slots: Semaphore::new(MAX_CONCURRENT_READS),
            no_skipping_until: Mutex::new(Instant::now()),
        };
        (source, receiver)
    }

    fn send(&self, request: SourceRequest) {
        // Sending fails if the node has stopped. A read notices that, because its reply channel is dropped.
        let _ = self.requests.send(request);
        self.waker.wake_spin();
    }

    async fn take(&self, topic: &Topic) -> Result<RawReading, ReadError> {
        let _slot = self.read_slots.acquire().await;
        let (reply, receiver) = oneshot::channel();
        self.send(SourceRequest::Read(ReadRequest { topic: topic.clone(), reply }));
        receiver.await.map_err(|_| ReadError::failed(topic, "the node is shutting down"))?
    }

    /// Adds the time to a message. A latched message may have been sent long before it arrived, so it is dated by its
    /// stamp. That needs a stamp from the wall clock, because a simulator's clock may have stopped or been reset.
    fn reading<T>(&self, message: T, taken: &RawReading, stamp_ns: i64) -> Reading<T> {
        let stamp = Time::from_nanos(stamp_ns);
        let is_on_wall_clock = !self.uses_sim_time && (EARLIEST_WALL_TIME..=Time::wall()).contains(&stamp);
        let by_stamp = is_on_wall_clock.then(|| self.clock.now() - Time::wall().since(stamp));
        Reading { message, latched: taken.latched, time: if taken.latched { by_stamp } else { Some(taken.time) } }
    }
}
