//! [`StatusPublisher`] publishes `~/status` and `/diagnostics` once a second.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lookout_cdr::{self as cdr, TimeMsg};
use serde_json::json;

use super::rcl::{GenericPublisher, GenericSubscription, Node, QosProfile, RclError};
use super::{STRING, diagnostics, publish, publish_text};
use crate::clock::Time;
use crate::engine::Engine;

const INTERVAL: Duration = Duration::from_secs(1);

/// Publishes the engine's status on both topics.
pub struct StatusPublisher {
    node: Arc<Node>,
    status: GenericPublisher,
    diagnostics: GenericPublisher,
    /// The subscription to `/clock`, with `use_sim_time`. The spin thread does not wait on it: we read it only when a
    /// diagnostics message needs a stamp.
    sim_clock: Option<GenericSubscription>,
    /// The stamp of the last diagnostics. It is used again if `/clock` has sent nothing since.
    stamp: TimeMsg,
    /// When to publish next. Set it to the present to publish a change at once.
    pub next_due: Instant,
}

impl StatusPublisher {
    /// Creates the publishers. The first status is due at once.
    pub fn new(node: &Arc<Node>, uses_sim_time: bool) -> Result<Self, RclError> {
        // A best-effort subscription matches a publisher of any reliability.
        let clock_qos = QosProfile::best_effort(1);
        let subscribe = || GenericSubscription::new(node, "/clock", "rosgraph_msgs/msg/Clock", clock_qos);
        Ok(Self {
            node: node.clone(),
            sim_clock: uses_sim_time.then(subscribe).transpose()?,
            diagnostics: GenericPublisher::new(node, "/diagnostics", diagnostics::TYPE, QosProfile::reliable(10))?,
            status: GenericPublisher::new(node, "~/status", STRING, QosProfile::latched(1))?,
            stamp: TimeMsg::default(),
            next_due: Instant::now(),
        })
    }

    /// Publishes the status and the diagnostics, if they are due.
    pub fn spin(&mut self, engine: &Engine) {
        if Instant::now() < self.next_due {
            return;
        }
        self.next_due = Instant::now() + INTERVAL;
        self.stamp = match &self.sim_clock {
            Some(clock) => clock.take_now().and_then(|tick| cdr::decode(&tick.cdr).ok()).unwrap_or(self.stamp),
            None => TimeMsg::from_nanos(Time::wall().as_nanos()),
        };
        let status = engine.status();
        publish_text(&self.status, &json!(status).to_string());
        publish(&self.diagnostics, &diagnostics::describe(&self.node.full_name(), &status, self.stamp));
    }
}
