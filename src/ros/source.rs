//! The live ROS graph, as the engine's source of sensor messages.
//!
//! [`RosSource`] is the end that the engine holds. It sends commands to the node's thread, where
//! [`SensorSubscriptions`] carries them out and keeps the standing subscriptions in step with what
//! the engine wants.
//!
//! Taking a raw frame copies it, so a camera's frames are left with the middleware, which keeps only
//! the newest, until the engine catches up or the skip has run out.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore, oneshot};

use super::arrival::{ArrivalEstimator, PauseDetector};
use super::rcl::{self, Node};
use super::reads::{ReadRequest, Reads, Taken};
use super::{SpinWaker, graph};
use crate::blocking::off_thread;
use crate::clock::{Clock, Time};
use crate::frame::Payload;
use crate::sensors::{
    LONGEST_SKIP, MessageKind, ReadError, Reading, SensorInput, SensorMessage, Source, Subscription, Topic,
};
use lookout_cdr::json as message_json;

const MAX_READS: usize = 8;
/// How often the subscriptions are brought in step.
const UPDATE_INTERVAL: Duration = Duration::from_millis(250);
/// A large graph is read less often, down to this, so that it takes no more of a core than a small one.
const LONGEST_GRAPH_INTERVAL: Duration = Duration::from_secs(2);
/// The wait after reading the graph, as a multiple of how long that took.
const GRAPH_REST: u32 = 400;
/// Stamps before this, in 2001, are not from a wall clock.
const EARLIEST_WALL_TIME: Time = Time::from_nanos(1_000_000_000 * 1_000_000_000);

enum SourceRequest {
    Connect(SensorInput),
    Read(ReadRequest),
    CatchUp { until: Instant, done: oneshot::Sender<()> },
}

pub struct RosSource {
    commands: Sender<SourceRequest>,
    waker: SpinWaker,
    clock: Arc<dyn Clock>,
    uses_sim_time: bool,
    read_slots: Semaphore,
    /// Until when no frame is skipped.
    caught_up_until: Mutex<Instant>,
}

pub struct SensorSubscriptions {
    node: Arc<Node>,
    clock: Arc<dyn Clock>,
    commands: Receiver<SourceRequest>,
    input: Option<SensorInput>,
    /// `None` where subscribing failed, so that it is not tried again four times a second.
    standing: HashMap<Subscription, Option<Standing>>,
    reads: Reads,
    pauses: PauseDetector,
    next_update: Instant,
    next_graph: Instant,
    caught_up_until: Instant,
}

struct Standing {
    subscription: rcl::GenericSubscription,
    arrivals: ArrivalEstimator,
    has_warned: bool,
    /// Until when its messages are left untaken.
    skip_until: Option<Instant>,
}

pub fn create(
    node: &Arc<Node>,
    waker: SpinWaker,
    clock: &Arc<dyn Clock>,
    uses_sim_time: bool,
) -> (RosSource, SensorSubscriptions) {
    let (sender, receiver) = channel();
    let source = RosSource {
        commands: sender,
        waker,
        clock: clock.clone(),
        uses_sim_time,
        read_slots: Semaphore::new(MAX_READS),
        caught_up_until: Mutex::new(Instant::now()),
    };
    let subscriptions = SensorSubscriptions {
        node: node.clone(),
        clock: clock.clone(),
        commands: receiver,
        input: None,
        standing: HashMap::new(),
        reads: Reads::default(),
        pauses: PauseDetector::new(clock.now()),
        next_update: Instant::now(),
        next_graph: Instant::now(),
        caught_up_until: Instant::now(),
    };
    (source, subscriptions)
}

#[async_trait]
impl Source for RosSource {
    fn connect(&self, input: SensorInput) {
        self.send(SourceRequest::Connect(input));
    }

    async fn catch_up(&self, period: Duration) {
        // The lock is held while waiting, so that a second caller cannot go on before the frames are there.
        let mut caught_up_until = self.caught_up_until.lock().await;
        let now = Instant::now();
        let until = (now + period).max(*caught_up_until);
        let (done, receiver) = oneshot::channel();
        self.send(SourceRequest::CatchUp { until, done });
        if *caught_up_until <= now {
            // It fails only if the node has stopped.
            let _ = receiver.await;
        }
        *caught_up_until = until;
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
    fn send(&self, command: SourceRequest) {
        // If the node has stopped, a read learns it from its dropped sender.
        let _ = self.commands.send(command);
        self.waker.wake_spin();
    }

    async fn take(&self, topic: &Topic) -> Result<Taken, ReadError> {
        let _slot = self.read_slots.acquire().await;
        let (reply, receiver) = oneshot::channel();
        self.send(SourceRequest::Read(ReadRequest { topic: topic.clone(), reply }));
        receiver.await.map_err(|_| ReadError::failed(topic, "the node is shutting down"))?
    }

    /// A latched message is dated by its stamp. A simulator's clock may have stopped or been reset,
    /// so only a stamp on the wall clock will do.
    fn reading<T>(&self, message: T, taken: &Taken, stamp_ns: i64) -> Reading<T> {
        let stamp = Time::from_nanos(stamp_ns);
        let is_on_wall_clock = !self.uses_sim_time && (EARLIEST_WALL_TIME..=Time::wall()).contains(&stamp);
        let by_stamp = is_on_wall_clock.then(|| self.clock.now() - Time::wall().since(stamp));
        Reading { message, latched: taken.latched, time: if taken.latched { by_stamp } else { Some(taken.time) } }
    }
}

impl SensorSubscriptions {
    pub fn input(&self) -> Option<&SensorInput> {
        self.input.as_ref()
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = &rcl::GenericSubscription> {
        let awaited = self.standing.values().flatten().filter(|standing| standing.skip_until.is_none());
        awaited.map(|standing| &standing.subscription).chain(self.reads.subscriptions())
    }

    /// When it needs to run again, even if nothing arrives.
    pub fn next_due(&self) -> Instant {
        let skips = self.standing.values().flatten().filter_map(|standing| standing.skip_until);
        skips.chain(self.reads.next_due()).fold(self.next_update, Instant::min)
    }

    /// Hands on what has arrived, and does what is due.
    pub fn spin(&mut self) -> anyhow::Result<()> {
        self.pauses.note_spin(self.clock.now());
        let mut catching_up = Vec::new();
        while let Ok(command) = self.commands.try_recv() {
            match command {
                SourceRequest::Connect(input) => self.input = Some(input),
                SourceRequest::Read(request) => self.reads.start(&self.node, request),
                SourceRequest::CatchUp { until, done } => {
                    self.caught_up_until = until;
                    catching_up.push(done);
                }
            }
        }
        self.reads.spin(&self.pauses, self.clock.now());
        let Some(input) = self.input.clone() else { return Ok(()) };
        self.deliver(&input, !catching_up.is_empty());
        catching_up.into_iter().for_each(|done| _ = done.send(()));

        let now = Instant::now();
        if now >= self.next_update {
            if now >= self.next_graph {
                let (topics, lookouts) = graph::readable_topics(&self.node)?;
                for name in lookouts {
                    input.note_lookout_in(name.rsplit_once('/').map_or("/", |(namespace, _)| namespace));
                }
                input.set_topics(topics);
                self.next_graph = now + (now.elapsed() * GRAPH_REST).min(LONGEST_GRAPH_INTERVAL);
            }
            self.update_subscriptions(input.subscriptions());
            self.next_update = now + UPDATE_INTERVAL;
        }
        Ok(())
    }

    fn deliver(&mut self, input: &SensorInput, is_catching_up: bool) {
        let now = Instant::now();
        for (wanted, standing) in &mut self.standing {
            let Some(standing) = standing else { continue };
            if standing.skip_until.take_if(|until| is_catching_up || *until <= now).is_some() {
                standing.subscription.expect_message();
            }
            if standing.skip_until.is_some() {
                continue;
            }
            // A fast publisher must not keep the thread here.
            for _ in 0..depth_for(wanted.kind) {
                match take(&standing.subscription, wanted.kind) {
                    Ok(None) => break,
                    Ok(Some((raw, message))) => {
                        let arrival = standing.arrivals.arrival_of(&raw, &self.pauses, self.clock.now());
                        input.receive(&wanted.topic, message, arrival);
                        let can_skip = wanted.kind == MessageKind::Image && now >= self.caught_up_until;
                        if can_skip && input.may_skip_frames(&wanted.topic) {
                            standing.skip_until = Some(now + LONGEST_SKIP);
                        }
                    }
                    Err(_) if standing.has_warned => {}
                    Err(error) => {
                        tracing::warn!("bad message on {}: {error}", wanted.topic);
                        standing.has_warned = true;
                    }
                }
            }
        }
    }

    fn update_subscriptions(&mut self, wanted: Vec<Subscription>) {
        self.standing.retain(|subscription, _| wanted.contains(subscription));
        for subscription in wanted {
            self.standing.entry(subscription).or_insert_with_key(|wanted| subscribe(&self.node, wanted));
        }
    }
}

fn subscribe(node: &Arc<Node>, Subscription { topic, kind, qos }: &Subscription) -> Option<Standing> {
    tracing::info!("subscribing to {topic} ({})", if qos.reliable { "reliable" } else { "best effort" });
    let subscription =
        rcl::GenericSubscription::new(node, topic, kind.type_name(), super::profile_for(*qos, depth_for(*kind)));
    let subscription = subscription.inspect_err(|error| tracing::warn!("cannot subscribe to {topic}: {error}")).ok()?;
    Some(Standing { subscription, arrivals: ArrivalEstimator::default(), has_warned: false, skip_until: None })
}

/// The next message, as it came and as the engine takes it.
fn take(
    subscription: &rcl::GenericSubscription,
    kind: MessageKind,
) -> anyhow::Result<Option<(rcl::TakenMessage, SensorMessage)>> {
    let taken = match kind {
        MessageKind::Image => subscription.take_split("data")?.map(|(raw, pixels)| (raw, Some(pixels))),
        _ => subscription.take().map(|raw| (raw, None)),
    };
    let Some((raw, pixels)) = taken else { return Ok(None) };
    let mut message = SensorMessage::from_cdr(kind, &raw.cdr)?;
    if let (SensorMessage::Frame(frame), Some(pixels)) = (&mut message, pixels) {
        frame.data = Payload(pixels);
    }
    Ok(Some((raw, message)))
}

/// Where each message replaces the one before, only the newest is worth keeping. A video needs every packet.
fn depth_for(kind: MessageKind) -> usize {
    match kind {
        MessageKind::Tf | MessageKind::MapUpdate => 100,
        MessageKind::CompressedImage | MessageKind::FoxgloveVideo | MessageKind::FfmpegPacket => 30,
        _ => 1,
    }
}
