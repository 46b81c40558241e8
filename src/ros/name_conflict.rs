//! Notices a second node with our name. ROS allows that, and both would answer every query.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::rcl::{GenericSubscription, Node, QosProfile, RclError};
use super::{STRING, read_text};

/// A node publishes its status each second. After this much silence, it is gone.
const SILENCE: Duration = Duration::from_secs(4);

/// Listens on our own `~/status`. The graph alone will not do, as a node that was killed stays in
/// it for many seconds, but only a live one can send.
pub struct NameConflict {
    node: Arc<Node>,
    pub statuses: GenericSubscription,
    run: String,
    other_heard: Option<Instant>,
}

#[derive(Deserialize)]
struct RunId {
    run: String,
}

impl NameConflict {
    /// `run` is the id in our own status.
    pub fn new(node: &Arc<Node>, run: String) -> Result<Self, RclError> {
        let statuses = GenericSubscription::new(node, "~/status", STRING, QosProfile::latched(10))?;
        Ok(Self { node: node.clone(), statuses, run, other_heard: None })
    }

    pub fn spin(&mut self) {
        while let Some(message) = self.statuses.take() {
            let status = read_text(&message.cdr).ok().and_then(|text| serde_json::from_str::<RunId>(text).ok());
            if status.is_some_and(|status| status.run != self.run) && self.count_namesakes() > 1 {
                self.other_heard = Some(Instant::now());
            }
        }
    }

    /// Describes the conflict, if there is one.
    pub fn describe(&self) -> Option<String> {
        self.other_heard.filter(|heard| heard.elapsed() < SILENCE).map(|_| {
            format!(
                "two nodes have the same name, {}, and both answer; stop one, or give it another name or namespace",
                self.node.full_name()
            )
        })
    }

    /// A bag that plays an old status is no namesake.
    fn count_namesakes(&self) -> usize {
        let name = self.node.full_name();
        let publishers = self.node.publishers(&self.node.remap(&format!("{name}/status"))).unwrap_or_default();
        publishers.iter().filter(|publisher| publisher.node.as_ref().is_none_or(|node| *node == name)).count()
    }
}
