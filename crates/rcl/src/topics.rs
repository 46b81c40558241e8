//! Publishes and takes serialised messages. A [`GenericPublisher`] sends CDR bytes, and a [`GenericSubscription`]
//! returns them as [`TakenMessage`]s. Each is created with a type's name and a [`QosProfile`].

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use r2r_rcl as sys;

use super::type_support::{NativeMessage, message_type};
use super::{Node, Result, allocator, c_string, check, log_failure, slice};

/// The quality of service of one endpoint.
#[derive(Debug, Clone, Copy)]
pub struct QosProfile {
    /// Reliable, rather than best effort.
    pub reliable: bool,
    /// Transient local: a new subscription gets the last messages.
    pub latched: bool,
    /// How many messages are kept.
    pub depth: usize,
    /// How long after publication a message expires. Zero means that it never does.
    pub lifespan: Duration,
}

impl QosProfile {
    /// Messages may be lost. A best-effort subscription matches both reliable and best-effort publishers.
    pub const fn best_effort(depth: usize) -> Self {
        Self { reliable: false, latched: false, depth, lifespan: Duration::ZERO }
    }

    /// Lost messages are sent again. A reliable subscription gets nothing from a best-effort publisher.
    pub const fn reliable(depth: usize) -> Self {
        Self { reliable: true, ..Self::best_effort(depth) }
    }

    /// Reliable, and a new subscription gets the last messages.
    pub const fn latched(depth: usize) -> Self {
        Self { latched: true, ..Self::reliable(depth) }
    }

    pub(crate) fn apply_to(self, profile: &mut sys::rmw_qos_profile_t) {
        use sys::rmw_qos_durability_policy_e::*;
        use sys::rmw_qos_reliability_policy_e::*;
        let Self { reliable, latched, .. } = self;
        profile.depth = self.depth;
        profile.reliability =
            if reliable { RMW_QOS_POLICY_RELIABILITY_RELIABLE } else { RMW_QOS_POLICY_RELIABILITY_BEST_EFFORT };
        profile.durability =
            if latched { RMW_QOS_POLICY_DURABILITY_TRANSIENT_LOCAL } else { RMW_QOS_POLICY_DURABILITY_VOLATILE };
        profile.lifespan = sys::rmw_time_t { sec: self.lifespan.as_secs(), nsec: self.lifespan.subsec_nanos().into() };
    }
}

/// Publishes serialised messages of a type that is named at run time. Threads may share one publisher.
pub struct GenericPublisher {
    node: Arc<Node>,
    handle: sys::rcl_publisher_t,
}

// SAFETY: rcl allows publishing, and counting subscriptions, from any number of threads at once.
unsafe impl Send for GenericPublisher {}
// SAFETY: as above.
unsafe impl Sync for GenericPublisher {}

impl GenericPublisher {
    /// Advertises `topic`, after remapping. `type_name` is an installed type, such as `std_msgs/msg/String`.
    pub fn new(node: &Arc<Node>, topic: &str, type_name: &str, profile: QosProfile) -> Result<Self> {
        let support = message_type(type_name)?;
        let topic = c_string(topic)?;
        // SAFETY: the handle is zero-initialised, the name outlives the call, and the type is static.
        node.with_handle(|raw_node| unsafe {
            let mut handle = sys::rcl_get_zero_initialized_publisher();
            let mut options = sys::rcl_publisher_get_default_options();
            profile.apply_to(&mut options.qos);
            check(sys::rcl_publisher_init(&mut handle, raw_node, support, topic.as_ptr(), &options))?;
            Ok(Self { node: node.clone(), handle })
        })
    }

    /// Sends one message. `cdr` includes the four-byte header, and is not checked against the topic's type.
    pub fn publish(&self, cdr: &[u8]) -> Result<()> {
        // SAFETY: the handle is initialised, and the bytes are only read, during the call.
        check(unsafe {
            sys::rcl_publish_serialized_message(&self.handle, &SerializedMessage::borrowing(cdr), null_mut())
        })
    }

    /// Whether a subscription with a compatible QoS has been discovered.
    pub fn has_subscribers(&self) -> bool {
        let mut count = 0;
        // SAFETY: the handle is initialised.
        check(unsafe { sys::rcl_publisher_get_subscription_count(&self.handle, &mut count) }).is_ok() && count > 0
    }
}

impl Drop for GenericPublisher {
    fn drop(&mut self) {
        // SAFETY: the handle was initialised with this node.
        let code = self.node.with_handle(|node| unsafe { sys::rcl_publisher_fini(&mut self.handle, node) });
        log_failure(code);
    }
}

/// Receives serialised messages of a type that is named at run time.
pub struct GenericSubscription {
    node: Arc<Node>,
    support: &'static sys::rosidl_message_type_support_t,
    pub(crate) handle: sys::rcl_subscription_t,
    /// Whether a message may be waiting. The wait set sets this, and a take that finds nothing clears it. It saves
    /// a call into the middleware for each idle subscription.
    pub(crate) is_ready: Cell<bool>,
}

// SAFETY: the handle is tied to no thread, and the type support is static.
unsafe impl Send for GenericSubscription {}

/// A received message, with what the middleware knows about its delivery.
pub struct TakenMessage {
    /// The serialised message, including the four-byte header.
    pub cdr: Bytes,
    /// When the message was sent, on the publisher's wall clock. `None` if the middleware does not report it.
    pub sent_ns: Option<i64>,
    /// When the middleware received the message, on our wall clock. `None` if the middleware does not report it.
    pub received_ns: Option<i64>,
    /// The first 16 bytes of the publisher's global id (GID), big-endian. In DDS, the first 12 identify the
    /// participant, which is usually one per process.
    pub publisher: u128,
    /// The message's number among those of its publisher, from 1. `None` if the middleware does not report it.
    pub sequence: Option<u64>,
}

impl GenericSubscription {
    /// Subscribes to `topic`, after remapping. `type_name` is an installed type, such as `std_msgs/msg/String`.
    pub fn new(node: &Arc<Node>, topic: &str, type_name: &str, profile: QosProfile) -> Result<Self> {
        let support = message_type(type_name)?;
        let topic = c_string(topic)?;
        // SAFETY: the handle is zero-initialised, the name outlives the call, and the type is static.
        node.with_handle(|raw_node| unsafe {
            let mut handle = sys::rcl_get_zero_initialized_subscription();
            let mut options = sys::rcl_subscription_get_default_options();
            profile.apply_to(&mut options.qos);
            check(sys::rcl_subscription_init(&mut handle, raw_node, support, topic.as_ptr(), &options))?;
            Ok(Self { node: node.clone(), support, handle, is_ready: Cell::new(false) })
        })
    }

    /// Marks the subscription as ready, so that the next take asks the middleware. Use this for a subscription that
    /// was left out of the last wait.
    pub fn expect_message(&self) {
        self.is_ready.set(true);
    }

    /// Takes the next message. Returns `None` without asking the middleware unless the last wait marked the
    /// subscription as ready.
    pub fn take(&self) -> Option<TakenMessage> {
        if self.is_ready.get() { self.take_now() } else { None }
    }

    /// Takes the next message, whether or not a wait has marked the subscription as ready.
    pub fn take_now(&self) -> Option<TakenMessage> {
        let mut cdr = SerializedMessage::new();
        let mut info = sys::rmw_message_info_t::default();
        // SAFETY: the handle is initialised, and the buffer grows through its allocator.
        let code = unsafe { sys::rcl_take_serialized_message(&self.handle, &mut cdr.0, &mut info, null_mut()) };
        self.finish_take(code).then(|| TakenMessage::new(Bytes::from_owner(cdr), &info))
    }

    /// Like [`Self::take`], but returns the bytes of one `uint8[]` field separately, and leaves that field empty in
    /// the message. This is faster for a large field, such as an image's pixels: Fast DDS copies a serialised message
    /// twice, but copies these bytes only once.
    ///
    /// If the type has no such field, this fails and the message is lost.
    pub fn take_split(&self, field: &str) -> Result<Option<(TakenMessage, Bytes)>> {
        if !self.is_ready.get() {
            return Ok(None);
        }
        let mut native = NativeMessage::new(self.support)?;
        let mut info = sys::rmw_message_info_t::default();
        // SAFETY: the handle is initialised, and the struct is an initialised message of its type.
        let code = unsafe { sys::rcl_take(&self.handle, native.as_mut_ptr(), &mut info, null_mut()) };
        if !self.finish_take(code) {
            return Ok(None);
        }
        let (cdr, bytes) = native.split(field)?;
        Ok(Some((TakenMessage::new(cdr, &info), bytes)))
    }

    /// Returns whether a take that returned `code` got a message. If it did, the subscription stays ready, because
    /// more messages may be waiting.
    fn finish_take(&self, code: sys::rcl_ret_t) -> bool {
        self.is_ready.set(code == 0);
        // Despite its name, this code only means that no message was waiting.
        if code == sys::RCL_RET_SUBSCRIPTION_TAKE_FAILED as i32 {
            return false;
        }
        if let Err(error) = check(code) {
            tracing::warn!("cannot take a message: {error}");
            return false;
        }
        true
    }
}

impl TakenMessage {
    fn new(cdr: Bytes, info: &sys::rmw_message_info_t) -> Self {
        Self {
            cdr,
            sent_ns: Some(info.source_timestamp).filter(|&time| time > 0),
            received_ns: Some(info.received_timestamp).filter(|&time| time > 0),
            publisher: info.publisher_gid.data.first_chunk().copied().map_or(0, u128::from_be_bytes),
            sequence: Some(info.publication_sequence_number).filter(|number| (1..u64::MAX).contains(number)),
        }
    }
}

impl Drop for GenericSubscription {
    fn drop(&mut self) {
        // SAFETY: the handle was initialised with this node.
        let code = self.node.with_handle(|node| unsafe { sys::rcl_subscription_fini(&mut self.handle, node) });
        log_failure(code);
    }
}

/// A buffer that the middleware fills.
pub(crate) struct SerializedMessage(pub sys::rcl_serialized_message_t);

// SAFETY: it is heap memory that this value alone owns.
unsafe impl Send for SerializedMessage {}

impl SerializedMessage {
    pub fn new() -> Self {
        Self(sys::rcl_serialized_message_t {
            buffer: null_mut(),
            buffer_length: 0,
            buffer_capacity: 0,
            allocator: allocator(),
        })
    }

    pub fn fill_with_zeros(&mut self) {
        // SAFETY: the buffer has room for that many bytes. If it is null the count is zero, which is allowed.
        unsafe { self.0.buffer.write_bytes(0, self.0.buffer_capacity) };
    }

    /// Wraps `cdr` without copying it. Pass the result only to a call that reads the bytes, and never finalise it.
    pub fn borrowing(cdr: &[u8]) -> sys::rcl_serialized_message_t {
        let buffer = cdr.as_ptr().cast_mut();
        sys::rcl_serialized_message_t {
            buffer,
            buffer_length: cdr.len(),
            buffer_capacity: cdr.len(),
            allocator: allocator(),
        }
    }
}

impl AsRef<[u8]> for SerializedMessage {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the buffer holds that many bytes, and lives unchanged for as long as this value.
        unsafe { slice(self.0.buffer, self.0.buffer_length) }
    }
}

impl Drop for SerializedMessage {
    fn drop(&mut self) {
        // SAFETY: the buffer is null, or came from the message's own allocator.
        log_failure(unsafe { sys::rcutils_uint8_array_fini(&mut self.0) });
    }
}
