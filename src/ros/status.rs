//! Publishes `~/status` and `/diagnostics`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::rcl::{GenericPublisher, GenericSubscription, Node, QosProfile, RclError};
use super::{STRING, diagnostics, publish, publish_text};
use crate::clock::Time;
use crate::engine::Engine;
use lookout_cdr::{self as cdr, TimeMsg};

const INTERVAL: Duration = Duration::from_secs(1);

pub struct StatusPublisher {
    node: Arc<Node>,
    status: GenericPublisher,
    diagnostics: GenericPublisher,
    /// `/clock`, if diagnostics are stamped in simulated time. It is read only when they are.
    sim_clock: Option<GenericSubscription>,
    stamp: TimeMsg,
    pub next_due: Instant,
}

impl StatusPublisher {
    pub fn new(node: &Arc<Node>, uses_sim_time: bool) -> Result<Self, RclError> {
        let any_clock = QosProfile::best_effort(1);
        let subscribe = || GenericSubscription::new(node, "/clock", "rosgraph_msgs/msg/Clock", any_clock);
        Ok(Self {
            node: node.clone(),
            sim_clock: uses_sim_time.then(subscribe).transpose()?,
            diagnostics: GenericPublisher::new(node, "/diagnostics", diagnostics::TYPE, QosProfile::reliable(10))?,
            status: GenericPublisher::new(node, "~/status", STRING, QosProfile::latched(1))?,
            stamp: TimeMsg::default(),
            next_due: Instant::now(),
        })
    }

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
