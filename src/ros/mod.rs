//! The only module that names r2r.
//!
//! [`Node`] is made on the main thread, and then handed to the one thread that spins it.
//! [`NodeClient`] is the other end of its topics, for the `lookout` command.

mod arguments;
mod cdr;
mod client;
mod convert;
mod diagnostics;
mod graph;
mod introspection;
mod logging;
mod node;
mod parameters;
mod reader;
mod report_publisher;
mod sensors;

use futures::{FutureExt, Stream, StreamExt};
use r2r::QosProfile;

pub use client::{Incoming, Interest, NodeClient};
pub use logging::{CONSOLE_ONLY, start_logging};
pub use node::{Node, Wiring};

/// Deep enough that a burst of queries, or of deltas, is not overwritten before it is read.
const DEEP: QosProfile = QosProfile::default().keep_last(2000);
const EVIDENCE: QosProfile = QosProfile::default().keep_last(32);
const LATCHED: QosProfile = QosProfile::default().keep_last(1).transient_local();

/// The messages that the last spin left in a stream.
fn drain<T>(stream: &mut (impl Stream<Item = T> + Unpin)) -> impl Iterator<Item = T> {
    std::iter::from_fn(|| stream.next().now_or_never().flatten())
}

/// All text goes to r2r through here, as it panics on a NUL.
fn text(text: &str) -> String {
    text.replace('\0', "")
}

fn string_message(data: &str) -> r2r::std_msgs::msg::String {
    r2r::std_msgs::msg::String { data: text(data) }
}
