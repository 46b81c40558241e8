//! Connects the engine to a ROS graph. This is the only module that calls ROS, and it does so through `rcl`.
//!
//! [`LookoutNode`] is created on the main thread, and then handed to the one thread that spins it, the "spin thread".
//! That thread takes all incoming messages and requests. Other threads only publish.
//!
//! The node:
//! - `node`: [`LookoutNode`] and the loop of the spin thread.
//! - `command_line`: reads and checks the ROS arguments.
//! - `discovery_server`: makes the whole graph visible through such a server.
//! - `logging`: sends logs to the console and `/rosout`.
//! - `name_conflict`: detects a second node with our name.
//!
//! Its sensors:
//! - `source`: the engine's source of sensor messages, which sends requests to the spin thread.
//! - `sensor_subscriptions`: serves those requests, and delivers messages to the engine.
//! - `read_once`: reads a single message from a topic.
//! - `send_time`: estimates when a message was sent, on our clock.
//! - `graph`: lists topics and their publishers.
//!
//! Its interface:
//! - `queries`: `~/query` and `~/cancel`.
//! - `action`: the action `~/ask`.
//! - `checks`: the services of checks and rounds, and `~/results`.
//! - `parameters`: the parameter services.
//! - `watch_topics`: `~/watches/NAME/clear` and `~/renew`.
//! - `report_publisher`: `~/response`, `~/events`, `~/alerts` and `~/evidence`.
//! - `markers`: `~/markers`.
//! - `status`: publishes `~/status` and `/diagnostics`.
//! - `diagnostics`: builds the message for `/diagnostics`.
//!
//! The other end of that interface, for the `lookout` command:
//! - `nearest_node`: [`NearestNode`], which uses the node's socket if it can, and otherwise `remote_node`.
//! - `remote_node`: the connection to a running node over DDS.
//! - `remote_topics`: the publishers and subscriptions of that connection.
//! - `find_nodes`: finds the lookout nodes on the domain.

mod action;
mod checks;
mod command_line;
mod diagnostics;
mod discovery_server;
mod find_nodes;
mod graph;
mod logging;
mod markers;
mod name_conflict;
mod nearest_node;
mod node;
mod parameters;
mod queries;
mod read_once;
mod remote_node;
mod remote_topics;
mod report_publisher;
mod send_time;
mod sensor_subscriptions;
mod source;
mod status;
mod watch_topics;

use std::sync::{Arc, Weak};

use lookout_cdr as cdr;
use lookout_rcl::{self as rcl, GenericPublisher, GuardCondition, QosProfile};
use serde::Serialize;

use crate::sensors::Qos;
pub use discovery_server::become_super_client;
pub use find_nodes::{how_to_start, list_nodes};
pub(crate) use logging::{CONSOLE_ONLY, start_logging};
pub use nearest_node::NearestNode;
pub(crate) use node::LookoutNode;
pub use remote_node::RemoteOptions;

const STRING: &str = "std_msgs/msg/String";
const COMPRESSED_IMAGE: &str = "sensor_msgs/msg/CompressedImage";
/// A queue deep enough that a burst of queries or deltas is not overwritten before it is read.
const DEEP_QOS: QosProfile = QosProfile::reliable(2000);
const EVIDENCE_QOS: QosProfile = QosProfile::reliable(32);

fn profile_for(Qos { reliable, latched }: Qos, depth: usize) -> QosProfile {
    QosProfile { reliable, latched, ..QosProfile::best_effort(depth) }
}

/// Removes NUL characters. All text that we send must go through here, because a ROS string ends at its first NUL.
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

/// Wakes the spin thread from any other thread.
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
