//! Finds the lookout nodes on the domain.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rcl::{self, GenericSubscription, QosProfile, RosArguments, WaitSet};
use super::{STRING, graph, read_text};
use crate::events::{Status, new_id};
use crate::sensors::DISCOVERY_TIME;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How much longer we wait for the status of a node that was discovered late.
const SECOND_STATUS_TIMEOUT: Duration = Duration::from_secs(3);

/// Returns each node's full name, with its status if it is answering. Blocks for at least [`DISCOVERY_TIME`].
///
/// A node's first status proves nothing: it is latched, so it still arrives from a node that has hung.
pub fn list_nodes() -> anyhow::Result<Vec<(String, Option<Status>)>> {
    let node = operator_node()?;
    let mut wait_set = WaitSet::new(&node)?;
    let mut found = BTreeMap::new();
    let started = Instant::now();
    let mut heard_once = BTreeSet::new();
    let mut is_any_unheard = true;
    while started.elapsed() < DISCOVERY_TIME + if is_any_unheard { SECOND_STATUS_TIMEOUT } else { Duration::ZERO } {
        for name in running_nodes(&node) {
            if let Entry::Vacant(entry) = found.entry(name) {
                let topic = format!("{}/status", entry.key());
                entry.insert((GenericSubscription::new(&node, &topic, STRING, QosProfile::latched(1))?, None));
            }
        }
        wait_set.wait(&found.values().map(|(statuses, _)| statuses).collect::<Vec<_>>(), &[], POLL_INTERVAL)?;
        for (name, (statuses, status)) in &mut found {
            if let Some(message) = statuses.take()
                && let Ok(text) = read_text(&message.cdr)
                && let Ok(newest) = serde_json::from_str::<Status>(text)
                && !heard_once.insert(name.clone())
            {
                *status = Some(newest);
            }
        }
        is_any_unheard = found.values().any(|(_, status)| status.is_none());
    }
    Ok(found.into_iter().map(|(name, (_, status))| (name, status)).collect())
}

/// The advice to give the user when no node is found.
pub fn how_to_start() -> String {
    format!(
        "start it with `ros2 launch lookout lookout.launch.py`, and check that it has this ROS_DOMAIN_ID ({}) \
         and middleware ({}), and that ROS_AUTOMATIC_DISCOVERY_RANGE lets this command discover it",
        std::env::var("ROS_DOMAIN_ID").unwrap_or_else(|_| "0".into()),
        rcl::middleware()
    )
}

/// Creates the hidden ROS node through which the `lookout` command joins the graph.
pub(super) fn operator_node() -> anyhow::Result<Arc<rcl::Node>> {
    Ok(rcl::Node::new(&format!("_lookout_operator_{}", new_id()), RosArguments::parse(["lookout".into()])?)?)
}

/// The full names of the lookout nodes that are running. A node's topics also exist while another operator's command
/// waits for that node, so we require a publisher on its status topic.
pub(super) fn running_nodes(node: &rcl::Node) -> Vec<String> {
    let mut names = graph::lookout_nodes(&node.topics().unwrap_or_default());
    names.retain(|name| graph::publishers(node, &format!("{name}/status"), STRING).is_some());
    names
}
