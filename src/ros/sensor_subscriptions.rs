//! Subscribes to the sensors that the engine wants, and delivers their messages to it.
//!
//! [`SensorSubscriptions`] runs on the spin thread, and serves the requests of [`RosSource`](super::source::RosSource).
//! It keeps an [`ActiveSubscription`] for each topic that the engine follows.
//!
//! Taking a raw frame copies it, and most frames are never looked at. So when the engine allows it, we skip a camera's
//! frames: we leave them in the middleware, which keeps only the newest, until the engine asks to catch up or
//! [`LONGEST_SKIP`] has passed.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::graph;
use super::rcl::{self, Node};
use super::read_once::Reads;
use super::send_time::{ArrivalEstimator, PauseDetector};
use super::source::SourceRequest;
use crate::blocking::with_cpu_time;
use crate::clock::Clock;
use crate::frame::Payload;
use crate::sensors::{LONGEST_SKIP, MessageKind, SensorInput, SensorMessage, Subscription};

/// How often the subscriptions are updated to match what the engine wants.
const UPDATE_INTERVAL: Duration = Duration::from_millis(250);
/// The longest wait between two reads of the graph, however large it is.
const LONGEST_GRAPH_INTERVAL: Duration = Duration::from_secs(2);
/// After reading the graph, we wait this many times the CPU time of the read. A large graph is thus read less often,
/// and costs no more CPU than a small one.
const GRAPH_WAIT_FACTOR: u32 = 400;

/// The spin thread's end of the engine's source.
pub struct SensorSubscriptions {
    node: Arc<Node>,
    clock: Arc<dyn Clock>,
    requests: Receiver<SourceRequest>,
    input: Option<SensorInput>,
    /// `None` where subscribing failed, so that it is not tried again four times a second.
    active: HashMap<Subscription, Option<ActiveSubscription>>,
    reads: Reads,
    pauses: PauseDetector,
    next_update: Instant,
    next_graph_read: Instant,
    /// No frames are skipped before this time.
    no_skipping_until: Instant,
}

/// A subscription that lasts for as long as the engine wants its topic.
struct ActiveSubscription {
    subscription: rcl::GenericSubscription,
    arrivals: ArrivalEstimator,
    has_warned: bool,
    /// While frames are being skipped, the time at which to start taking them again.
    skip_until: Option<Instant>,
}

impl SensorSubscriptions {
    /// Subscribes to nothing until the engine has connected through `requests`.
    pub fn new(node: &Arc<Node>, clock: &Arc<dyn Clock>, requests: Receiver<SourceRequest>) -> Self {
        Self {
            node: node.clone(),
            clock: clock.clone(),
            requests,
            input: None,
            active: HashMap::new(),
            reads: Reads::default(),
            pauses: PauseDetector::new(clock.now()),
            next_update: Instant::now(),
            next_graph_read: Instant::now(),
            no_skipping_until: Instant::now(),
        }
    }

    /// Where messages are delivered. It is `None` until the engine has connected.
    pub fn input(&self) -> Option<&SensorInput> {
        self.input.as_ref()
    }

    /// The subscriptions for the spin thread to wait on. A camera whose frames are being skipped is left out, or its
    /// untaken frame would end every wait at once.
    pub fn subscriptions(&self) -> impl Iterator<Item = &rcl::GenericSubscription> {
        let not_skipping = self.active.values().flatten().filter(|active| active.skip_until.is_none());
        not_skipping.map(|active| &active.subscription).chain(self.reads.subscriptions())
    }

    /// When [`Self::spin`] must run again, even if nothing arrives.
    pub fn next_due(&self) -> Instant {
        let skips = self.active.values().flatten().filter_map(|active| active.skip_until);
        skips.chain(self.reads.next_due()).fold(self.next_update, Instant::min)
    }

    /// Serves the engine's requests, delivers the messages that have arrived, and updates the subscriptions when due.
    pub fn spin(&mut self) -> anyhow::Result<()> {
        self.pauses.note_spin(self.clock.now());
        let mut catching_up = Vec::new();
        while let Ok(request) = self.requests.try_recv() {
            match request {
                SourceRequest::Connect(input) => self.input = Some(input),
                SourceRequest::Read(request) => self.reads.start(&self.node, request),
                SourceRequest::CatchUp { until, done } => {
                    self.no_skipping_until = until;
                    catching_up.push(done);
                }
            }
        }
        self.reads.spin(&self.pauses, self.clock.now());
        let Some(input) = self.input.clone() else { return Ok(()) };
        self.deliver(&input, !catching_up.is_empty());
        for done in catching_up {
            // The caller may have stopped waiting.
            let _ = done.send(());
        }

        let now = Instant::now();
        if now >= self.next_update {
            if now >= self.next_graph_read {
                let (read, cpu_time) = with_cpu_time(|| self.read_graph(&input));
                read?;
                self.next_graph_read = now + (cpu_time * GRAPH_WAIT_FACTOR).min(LONGEST_GRAPH_INTERVAL);
            }
            self.update_subscriptions(input.subscriptions());
            self.next_update = now + UPDATE_INTERVAL;
        }
        Ok(())
    }

    fn read_graph(&self, input: &SensorInput) -> anyhow::Result<()> {
        let (topics, lookouts) = graph::readable_topics(&self.node)?;
        for name in lookouts {
            input.note_lookout_in(name.rsplit_once('/').map_or("/", |(namespace, _)| namespace));
        }
        input.set_topics(topics);
        Ok(())
    }

    fn deliver(&mut self, input: &SensorInput, is_catching_up: bool) {
        let now = Instant::now();
        for (wanted, active) in &mut self.active {
            let Some(active) = active else { continue };
            if let Some(skip_until) = active.skip_until {
                if !is_catching_up && now < skip_until {
                    continue;
                }
                active.skip_until = None;
                // The subscription was left out of the last wait, so it has not been marked as ready.
                active.subscription.expect_message();
            }
            // Take at most one queue's worth, so that a fast publisher cannot keep the thread in this loop.
            for _ in 0..depth_for(wanted.kind) {
                match take(&active.subscription, wanted.kind) {
                    Ok(None) => break,
                    Ok(Some((raw, message))) => {
                        // The process may have been paused since this spin began.
                        let taken = self.clock.now();
                        self.pauses.note_spin(taken);
                        let arrival = active.arrivals.arrival_of(&raw, &self.pauses, taken);
                        input.receive(&wanted.topic, message, arrival);
                        let can_skip = wanted.kind == MessageKind::Image && now >= self.no_skipping_until;
                        if can_skip && input.may_skip_frames(&wanted.topic) {
                            active.skip_until = Some(now + LONGEST_SKIP);
                        }
                    }
                    Err(_) if active.has_warned => {}
                    Err(error) => {
                        tracing::warn!("bad message on {}: {error}", wanted.topic);
                        active.has_warned = true;
                    }
                }
            }
        }
    }

    fn update_subscriptions(&mut self, wanted: Vec<Subscription>) {
        self.active.retain(|subscription, _| wanted.contains(subscription));
        for subscription in wanted {
            self.active.entry(subscription).or_insert_with_key(|wanted| subscribe(&self.node, wanted));
        }
    }
}

fn subscribe(node: &Arc<Node>, Subscription { topic, kind, qos }: &Subscription) -> Option<ActiveSubscription> {
    tracing::info!("subscribing to {topic} ({})", if qos.reliable { "reliable" } else { "best effort" });
    let subscription =
        rcl::GenericSubscription::new(node, topic, kind.type_name(), super::profile_for(*qos, depth_for(*kind)));
    let subscription = subscription.inspect_err(|error| tracing::warn!("cannot subscribe to {topic}: {error}")).ok()?;
    Some(ActiveSubscription {
        subscription,
        arrivals: ArrivalEstimator::default(),
        has_warned: false,
        skip_until: None,
    })
}

/// Takes the next message, and returns it both raw and decoded. An image's pixels are taken separately, which saves a
/// copy.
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

/// The queue depth for a kind of message. Most messages replace the one before, so only the newest is kept. Transforms,
/// map updates and video packets add to the earlier ones, so none should be lost.
fn depth_for(kind: MessageKind) -> usize {
    match kind {
        MessageKind::Tf | MessageKind::MapUpdate => 100,
        MessageKind::CompressedImage | MessageKind::FoxgloveVideo | MessageKind::FfmpegPacket => 30,
        _ => 1,
    }
}
