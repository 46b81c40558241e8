//! [`NameConflict`] detects a second node with our name. ROS allows that, and both nodes would answer every query.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::rcl::{GenericSubscription, Node, QosProfile, RclError};
use super::{STRING, read_text};

/// A node publishes its status every second. After this long without one, we consider the other node gone.
const STATUS_TIMEOUT: Duration = Duration::from_secs(4);

/// Listens on our own `~/status` for a status from another run. Checking the graph is not enough: a node that was
/// killed stays in the graph for many seconds, whereas only a live node publishes.
pub struct NameConflict {
    node: Arc<Node>,
    /// The subscription to our own `~/status`.
    pub statuses: GenericSubscription,
    run: String,
    other_last_heard: Option<Instant>,
}

#[derive(Deserialize)]
struct RunId {
    run: String,
}

impl NameConflict {
    /// `run` is the id in our own status.
    pub fn new(node: &Arc<Node>, run: String) -> Result<Self, RclError> {
        let statuses = GenericSubscription::new(node, "~/status", STRING, QosProfile::latched(10))?;
        Ok(Self { node: node.clone(), statuses, run, other_last_heard: None })
    }

    /// Checks the statuses that have arrived.
    pub fn spin(&mut self) {
        while let Some(message) = self.statuses.take() {
            let status = read_text(&message.cdr).ok().and_then(|text| serde_json::from_str::<RunId>(text).ok());
            if status.is_some_and(|status| status.run != self.run) && self.count_nodes_with_our_name() > 1 {
                self.other_last_heard = Some(Instant::now());
            }
        }
    }

    /// Describes the conflict, if there is one.
    pub fn describe(&self) -> Option<String> {
        if self.other_last_heard?.elapsed() >= STATUS_TIMEOUT {
            return None;
        }
        Some(format!(
            "two nodes have the same name, {}, and both answer; stop one, or give it another name or namespace",
            self.node.full_name()
        ))
    }

    /// Counts the publishers of `~/status` whose node has our name, or an unknown one. This excludes a bag player that
    /// replays an old status.
    fn count_nodes_with_our_name(&self) -> usize {
        let name = self.node.full_name();
        let publishers = self.node.publishers(&self.node.remap(&format!("{name}/status"))).unwrap_or_default();
        publishers.iter().filter(|publisher| publisher.node.as_ref().is_none_or(|node| *node == name)).count()
    }
}
