//! A small, safe wrapper around rcl, the C library under every ROS client.
//!
//! A [`Node`] is made from [`RosArguments`]. [`GenericPublisher`]s, [`GenericSubscription`]s and [`Service`]s are
//! created on a node, and a [`WaitSet`] waits until a subscription or a service has something to take. Messages go in
//! and out as CDR bytes. Their types are loaded by name at run time, so no message type is compiled in.
//!
//! Each of these entities keeps its node alive, and is finalised when it is dropped.
//!
//! - `arguments.rs` parses the command line: remapping rules, parameters and parameter files.
//! - `node.rs` creates the node, and lists the topics and publishers in the graph.
//! - `topics.rs` publishes and takes messages.
//! - `service.rs` takes requests and sends responses.
//! - `wait_set.rs` blocks a thread until there is work for it.
//! - `type_support.rs` loads types by name, and converts messages between CDR and C structs.
#![allow(unsafe_code)]

mod arguments;
mod node;
mod service;
mod topics;
mod type_support;
mod wait_set;

use std::ffi::{CStr, CString, c_char};

use parking_lot::Mutex;
use r2r_rcl as sys;

pub use arguments::RosArguments;
pub use node::{Node, PublisherInfo, middleware};
pub use service::{RequestId, Service};
pub use topics::{GenericPublisher, GenericSubscription, QosProfile, TakenMessage};
pub use type_support::fields_of;
pub use wait_set::{GuardCondition, WaitSet};

/// A call into ROS failed, or was refused because of a bad argument. The text says why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RclError(String);

type Result<T> = std::result::Result<T, RclError>;

/// Held while parsing arguments or creating a node. On first use, those calls set up ROS's global state (logging, the
/// middleware's library and its own message types), and ROS takes no lock to do so.
static GLOBAL_SETUP: Mutex<()> = Mutex::new(());

/// Turns a return code into a result, with the message that rcl left for this thread.
fn check(code: sys::rcl_ret_t) -> Result<()> {
    if code == 0 {
        return Ok(());
    }
    // SAFETY: the error string is a buffer that always ends in a NUL, and is local to this thread.
    let message = unsafe {
        let error = sys::rcutils_get_error_string();
        sys::rcutils_reset_error();
        string(error.str_.as_ptr())
    };
    // rcl ends its message with ", at FILE:LINE", a place in its own source that is of no use to our users.
    let cause = message.split(", at ").next().unwrap_or_default();
    Err(RclError(if cause == "error not set" { format!("rcl returned {code}") } else { cause.to_owned() }))
}

/// Logs a failure that the caller can do nothing about, such as a failure to finalise an entity.
fn log_failure(code: sys::rcl_ret_t) {
    if let Err(error) = check(code) {
        tracing::debug!("ignoring a failed call into ROS: {error}");
    }
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| RclError(format!("{text:?} contains a NUL character, which ROS does not allow")))
}

fn allocator() -> sys::rcl_allocator_t {
    // SAFETY: it has no preconditions.
    unsafe { sys::rcutils_get_default_allocator() }
}

/// Borrows a C array. A null pointer gives an empty slice.
///
/// # Safety
/// `start` is null, or points to `length` values that outlive the slice.
unsafe fn slice<'a, T>(start: *const T, length: usize) -> &'a [T] {
    // SAFETY: as the caller guarantees.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } }
}

/// Copies a C string. A null pointer gives an empty string.
///
/// # Safety
/// `text` is null or points to a C string.
unsafe fn string(text: *const c_char) -> String {
    // SAFETY: as the caller guarantees.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}
