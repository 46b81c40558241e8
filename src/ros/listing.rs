//! Finds the lookout nodes on the domain.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rcl::{self, GenericSubscription, QosProfile, RosArguments, WaitSet};
use super::{STRING, graph, read_text};
use crate::events::{Status, new_id};

/// How long it takes to be sure of who is there. Fast DDS can miss a peer's first reply, and then
/// waits up to 3 s for its next announcement.
pub const DISCOVERY: Duration = Duration::from_secs(4);
const SPIN: Duration = Duration::from_millis(100);

/// Each node's full name, with its status if it has sent one. It blocks for [`DISCOVERY`], and fails if there is none.
pub fn list_nodes() -> anyhow::Result<Vec<(String, Option<Status>)>> {
    let node = operator_node()?;
    let mut wait_set = WaitSet::new(&node)?;
    let mut found = BTreeMap::new();
    let started = Instant::now();
    while started.elapsed() < DISCOVERY {
        for name in running_nodes(&node) {
            if let Entry::Vacant(entry) = found.entry(name) {
                let topic = format!("{}/status", entry.key());
                entry.insert((GenericSubscription::new(&node, &topic, STRING, QosProfile::latched(1))?, None));
            }
        }
        wait_set.wait(&found.values().map(|(statuses, _)| statuses).collect::<Vec<_>>(), &[], SPIN)?;
        for (statuses, status) in found.values_mut() {
            let newest = statuses.take().and_then(|message| serde_json::from_str(read_text(&message.cdr).ok()?).ok());
            *status = newest.or(status.take());
        }
    }
    anyhow::ensure!(!found.is_empty(), "no node was found; {}", how_to_start());
    Ok(found.into_iter().map(|(name, (_, status))| (name, status)).collect())
}

/// What to do if no node is found.
pub(super) fn how_to_start() -> String {
    format!(
        "start it with `ros2 launch lookout lookout.launch.py`, and check that it has this ROS_DOMAIN_ID ({}) \
         and that ROS_AUTOMATIC_DISCOVERY_RANGE lets the two meet",
        std::env::var("ROS_DOMAIN_ID").unwrap_or_else(|_| "0".into())
    )
}

/// A hidden node, for the command.
pub(super) fn operator_node() -> anyhow::Result<Arc<rcl::Node>> {
    Ok(rcl::Node::new(&format!("_lookout_operator_{}", new_id()), RosArguments::parse(["lookout".into()])?)?)
}

/// Another operator who waits for a node makes its topics exist too, but does not publish its status.
pub(super) fn running_nodes(node: &rcl::Node) -> Vec<String> {
    let mut names = graph::lookout_nodes(&node.topics().unwrap_or_default());
    names.retain(|name| graph::publishers(node, &format!("{name}/status"), STRING).is_some());
    names
}
