//! A small, safe wrapper around rcl, the C library under every ROS client.
//!
//! A [`Node`] makes [`GenericPublisher`]s, [`GenericSubscription`]s and [`Service`]s, and a [`WaitSet`] waits on
//! them. Messages cross this boundary as CDR bytes. Their types are loaded by name at run time, so
//! none is compiled in.
//!
//! Each entity keeps its node alive, and is finalised when it is dropped.
#![allow(unsafe_code)]

mod arguments;
mod node;
mod service;
mod topics;
mod type_support;
mod wait_set;

use std::ffi::{CStr, CString, c_char};

use r2r_rcl as sys;

pub use arguments::RosArguments;
pub use node::{Node, PublisherInfo};
pub use service::{RequestId, Service};
pub use topics::{GenericPublisher, GenericSubscription, QosProfile, TakenMessage};
pub use type_support::fields_of;
pub use wait_set::{GuardCondition, WaitSet};

/// A failed call into ROS.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RclError(String);

type Result<T> = std::result::Result<T, RclError>;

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
    // What follows is the place in ROS's own source.
    let cause = message.split(", at ").next().unwrap_or_default();
    Err(RclError(if cause == "error not set" { format!("rcl returned {code}") } else { cause.to_owned() }))
}

/// For finalising, where a failure leaves nothing to do.
fn log_failure(code: sys::rcl_ret_t) {
    if let Err(error) = check(code) {
        tracing::debug!("cannot finalise a ROS entity: {error}");
    }
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| RclError(format!("{text:?} has a NUL in it")))
}

fn allocator() -> sys::rcl_allocator_t {
    // SAFETY: it has no preconditions.
    unsafe { sys::rcutils_get_default_allocator() }
}

/// # Safety
/// `start` is null, or points to `length` values that outlive the slice.
unsafe fn slice<'a, T>(start: *const T, length: usize) -> &'a [T] {
    // SAFETY: as the caller guarantees.
    if start.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(start, length) } }
}

/// # Safety
/// `text` is null or points to a C string.
unsafe fn string(text: *const c_char) -> String {
    // SAFETY: as the caller guarantees.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}
