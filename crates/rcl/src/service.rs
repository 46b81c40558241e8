//! The server side of a ROS service. A [`Service`] returns each request as CDR bytes with a [`RequestId`], and the
//! caller passes that id back with the response.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use r2r_rcl as sys;

use super::type_support::{NativeMessage, message_type, service_type};
use super::{Node, QosProfile, Result, c_string, check, log_failure};

/// How long we keep retrying a response. A request can arrive before discovery has found the client's reader for
/// responses. Fast DDS waits only 100 ms for that reader, and then fails the send.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// The most responses that are kept for a retry, because each failed send blocks the thread. The first in the queue
/// is evicted to make room.
const MAX_UNSENT: usize = 8;
/// Deep enough that a burst of requests is not overwritten before it is read.
const PROFILE: QosProfile = QosProfile::reliable(1000);

/// A service server, for a service type that is named at run time.
pub struct Service {
    node: Arc<Node>,
    pub(crate) handle: sys::rcl_service_t,
    /// Whether a request may be waiting. The wait set sets this, and a take that finds nothing clears it.
    pub(crate) is_ready: Cell<bool>,
    request: &'static sys::rosidl_message_type_support_t,
    response: &'static sys::rosidl_message_type_support_t,
    unsent: RefCell<Vec<UnsentResponse>>,
}

// SAFETY: the handle is tied to no thread, and the type supports are static.
unsafe impl Send for Service {}

/// Identifies a request and its client, so that the response reaches that client.
#[derive(Clone, Copy)]
pub struct RequestId(sys::rmw_request_id_t);

/// A response that could not be sent, and is queued for a retry.
struct UnsentResponse {
    id: RequestId,
    cdr: Vec<u8>,
    next_try: Instant,
    deadline: Instant,
}

impl Service {
    /// Offers the service `name`, after remapping. `type_name` is an installed type, such as `std_srvs/srv/Trigger`.
    pub fn new(node: &Arc<Node>, name: &str, type_name: &str) -> Result<Self> {
        let support = service_type(type_name)?;
        let request = message_type(&format!("{type_name}_Request"))?;
        let response = message_type(&format!("{type_name}_Response"))?;
        let name = c_string(name)?;
        // SAFETY: the handle is zero-initialised, the name outlives the call, and the type is static.
        node.with_handle(|raw_node| unsafe {
            let mut handle = sys::rcl_get_zero_initialized_service();
            let mut options = sys::rcl_service_get_default_options();
            PROFILE.apply_to(&mut options.qos);
            check(sys::rcl_service_init(&mut handle, raw_node, support, name.as_ptr(), &options))?;
            Ok(Self {
                node: node.clone(),
                handle,
                is_ready: Cell::new(false),
                request,
                response,
                unsent: RefCell::default(),
            })
        })
    }

    /// Takes the next request, if the last wait marked the service as ready. This also retries unsent responses, so
    /// call it regularly even when no request is waiting.
    pub fn take(&self) -> Option<(RequestId, Bytes)> {
        self.retry();
        if !self.is_ready.replace(false) {
            return None;
        }
        match self.try_take() {
            Ok(request) => {
                // After one request, more may be waiting.
                self.is_ready.set(request.is_some());
                request
            }
            Err(error) => {
                tracing::warn!("cannot take a request: {error}");
                None
            }
        }
    }

    /// Sends the response to a request. If that fails, later calls of [`Self::take`] retry it for up to 10 s.
    pub fn respond(&self, id: RequestId, cdr: Vec<u8>) {
        if let Err(error) = self.try_send(id, &cdr) {
            tracing::debug!("a client is not ready for its response: {error}");
            let now = Instant::now();
            let mut unsent = self.unsent.borrow_mut();
            if unsent.len() == MAX_UNSENT {
                unsent.remove(0);
            }
            unsent.push(UnsentResponse { id, cdr, next_try: now + RETRY_INTERVAL, deadline: now + RESPONSE_TIMEOUT });
        }
    }

    /// Retries the first response in the queue, if it is due. If the send fails again, the response goes to the back.
    fn retry(&self) {
        let mut unsent = self.unsent.borrow_mut();
        unsent.retain(|response| response.deadline > Instant::now());
        if unsent.first().is_some_and(|response| response.next_try <= Instant::now()) {
            let response = unsent.remove(0);
            if self.try_send(response.id, &response.cdr).is_err() {
                unsent.push(response);
            }
            // Postpone the whole queue, so that retries block the thread at most once in each interval.
            for response in unsent.iter_mut() {
                response.next_try = Instant::now() + RETRY_INTERVAL;
            }
        }
    }

    fn try_take(&self) -> Result<Option<(RequestId, Bytes)>> {
        let mut request = NativeMessage::new(self.request)?;
        let mut id = sys::rmw_request_id_t { writer_guid: Default::default(), sequence_number: 0 };
        // SAFETY: the handle is initialised, and the struct is an initialised request of its type.
        let code = unsafe { sys::rcl_take_request(&self.handle, &mut id, request.as_mut_ptr()) };
        if code == sys::RCL_RET_SERVICE_TAKE_FAILED as i32 {
            return Ok(None);
        }
        check(code)?;
        Ok(Some((RequestId(id), request.to_cdr()?)))
    }

    fn try_send(&self, RequestId(mut id): RequestId, cdr: &[u8]) -> Result<()> {
        let mut response = NativeMessage::from_cdr(self.response, cdr)?;
        // SAFETY: the handle is initialised, and the struct is an initialised response of its type.
        check(unsafe { sys::rcl_send_response(&self.handle, &mut id, response.as_mut_ptr()) })
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        // SAFETY: the handle was initialised with this node.
        let code = self.node.with_handle(|node| unsafe { sys::rcl_service_fini(&mut self.handle, node) });
        log_failure(code);
    }
}
