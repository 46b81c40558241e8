//! Publishers and subscriptions, of serialised messages.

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
    /// How long a publisher keeps each. Zero is for ever.
    pub lifespan: Duration,
}

impl QosProfile {
    /// Messages may be lost. Such a subscription hears any publisher.
    pub const fn best_effort(depth: usize) -> Self {
        Self { reliable: false, latched: false, depth, lifespan: Duration::ZERO }
    }

    /// Lost messages are sent again.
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

pub struct GenericPublisher {
    node: Arc<Node>,
    handle: sys::rcl_publisher_t,
}

// SAFETY: rcl allows publishing, and counting subscriptions, from any number of threads at once.
unsafe impl Send for GenericPublisher {}
// SAFETY: as above.
unsafe impl Sync for GenericPublisher {}

impl GenericPublisher {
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

    pub fn publish(&self, cdr: &[u8]) -> Result<()> {
        // SAFETY: the handle is initialised, and the bytes are only read, during the call.
        check(unsafe {
            sys::rcl_publish_serialized_message(&self.handle, &SerializedMessage::borrowing(cdr), null_mut())
        })
    }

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

pub struct GenericSubscription {
    node: Arc<Node>,
    support: &'static sys::rosidl_message_type_support_t,
    pub(crate) handle: sys::rcl_subscription_t,
    /// Set by the wait set, so that a subscription without messages is not asked for one.
    pub(crate) is_ready: Cell<bool>,
}

// SAFETY: the handle is tied to no thread, and the type support is static.
unsafe impl Send for GenericSubscription {}

/// A message that was taken.
pub struct TakenMessage {
    pub cdr: Bytes,
    /// When it was sent, on the publisher's wall clock. Not every middleware tells.
    pub sent_ns: Option<i64>,
    /// When the middleware got it, on our wall clock. Not every middleware tells.
    pub received_ns: Option<i64>,
    /// The start of the publisher's GID. In DDS, its first 12 bytes name the process.
    pub publisher: u128,
    /// Its number among its publisher's messages. Not every middleware tells.
    pub sequence: Option<u64>,
}

impl GenericSubscription {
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

    /// Makes the next take ask the middleware, for a subscription that was not in the last wait.
    pub fn expect_message(&self) {
        self.is_ready.set(true);
    }

    /// The next message, if the last wait found any and they have not all been taken.
    pub fn take(&self) -> Option<TakenMessage> {
        self.is_ready.get().then(|| self.take_now()).flatten()
    }

    /// The next message, even if it came after the last wait.
    pub fn take_now(&self) -> Option<TakenMessage> {
        let mut cdr = SerializedMessage::new();
        let mut info = sys::rmw_message_info_t::default();
        // SAFETY: the handle is initialised, and the buffer grows through its allocator.
        let code = unsafe { sys::rcl_take_serialized_message(&self.handle, &mut cdr.0, &mut info, null_mut()) };
        self.was_taken(code).then(|| TakenMessage::new(Bytes::from_owner(cdr), &info))
    }

    /// As [`Self::take`], with the bytes of one large field apart, and that field empty in the
    /// message. Fast DDS copies a serialised message twice, and these bytes only once.
    pub fn take_split(&self, field: &str) -> Result<Option<(TakenMessage, Bytes)>> {
        if !self.is_ready.get() {
            return Ok(None);
        }
        let mut native = NativeMessage::new(self.support)?;
        let mut info = sys::rmw_message_info_t::default();
        // SAFETY: the handle is initialised, and the struct is an initialised message of its type.
        let code = unsafe { sys::rcl_take(&self.handle, native.as_mut_ptr(), &mut info, null_mut()) };
        let split = self.was_taken(code).then(|| native.split(field)).transpose()?;
        Ok(split.map(|(cdr, bytes)| (TakenMessage::new(cdr, &info), bytes)))
    }

    fn was_taken(&self, code: sys::rcl_ret_t) -> bool {
        self.is_ready.set(code == 0);
        code != sys::RCL_RET_SUBSCRIPTION_TAKE_FAILED as i32
            && check(code).inspect_err(|error| tracing::warn!("cannot take a message: {error}")).is_ok()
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

    /// For a call that only reads the bytes.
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
