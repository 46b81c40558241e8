//! The engine in a ROS graph. This is the only module that calls ROS, and it does so through `rcl`.
//!
//! `LookoutNode` is made on the main thread, and then handed to the one thread that spins it. That thread
//! feeds the engine through `source`, takes requests from `queries`, `action` and `parameters`, and
//! publishes the status. Other threads only publish. [`RemoteNode`] is the other end of the node's
//! topics, for the `lookout` command.

mod action;
mod arrival;
mod command_line;
mod diagnostics;
mod graph;
mod listing;
mod logging;
mod markers;
mod name_conflict;
mod node;
mod node_topics;
mod parameters;
mod queries;
mod reads;
mod remote_node;
mod report_publisher;
mod source;
mod status;
mod watch_topics;

use std::sync::{Arc, Weak};

use serde::Serialize;

use crate::sensors::Qos;
pub use listing::list_nodes;
pub(crate) use logging::{CONSOLE_ONLY, start_logging};
use lookout_cdr as cdr;
use lookout_rcl as rcl;
pub(crate) use node::LookoutNode;
use rcl::{GenericPublisher, GuardCondition, QosProfile};
pub use remote_node::{RemoteNode, RemoteOptions};

const STRING: &str = "std_msgs/msg/String";
const COMPRESSED_IMAGE: &str = "sensor_msgs/msg/CompressedImage";
/// Deep enough that a burst of queries, or of deltas, is not overwritten before it is read.
const DEEP: QosProfile = QosProfile::reliable(2000);
const EVIDENCE: QosProfile = QosProfile::reliable(32);

fn profile_for(Qos { reliable, latched }: Qos, depth: usize) -> QosProfile {
    QosProfile { reliable, latched, ..QosProfile::best_effort(depth) }
}

/// All text that is sent goes through here, as a ROS string ends at its first NUL.
fn without_nul(text: &str) -> String {
    text.replace('\0', "")
}

/// The text of a `std_msgs/String`.
fn read_text(message: &[u8]) -> anyhow::Result<&str> {
    let bytes: &[u8] = cdr::decode(message)?;
    Ok(std::str::from_utf8(bytes)?.trim_end_matches('\0'))
}

fn publish(publisher: &GenericPublisher, message: &impl Serialize) {
    if let Err(error) = publisher.publish(&cdr::encode(message)) {
        tracing::warn!("cannot publish: {error}");
    }
}

fn publish_text(publisher: &GenericPublisher, text: &str) {
    publish(publisher, &without_nul(text));
}

/// Wakes the node's thread from any other.
#[derive(Clone)]
struct SpinWaker(Weak<GuardCondition>);

impl SpinWaker {
    fn wake_spin(&self) {
        if let Some(guard) = self.0.upgrade() {
            guard.trigger();
        }
    }
}

impl std::task::Wake for SpinWaker {
    fn wake(self: Arc<Self>) {
        self.wake_spin();
    }
}
