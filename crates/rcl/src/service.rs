//! Services, with serialised requests and responses.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use r2r_rcl as sys;

use super::type_support::{NativeMessage, message_type, service_type};
use super::{Node, QosProfile, Result, c_string, check, log_failure};

/// A request can arrive before its client is ready for the response. Fast DDS then gives up after
/// 100 ms, so the response is offered again for this long.
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// Each failed try blocks the thread, so only this many responses wait for another.
const MAX_UNSENT: usize = 8;
/// Deep enough that a burst of requests is not overwritten before it is read.
const PROFILE: QosProfile = QosProfile::reliable(1000);

pub struct Service {
    node: Arc<Node>,
    pub(crate) handle: sys::rcl_service_t,
    pub(crate) is_ready: Cell<bool>,
    request: &'static sys::rosidl_message_type_support_t,
    response: &'static sys::rosidl_message_type_support_t,
    unsent: RefCell<Vec<Unsent>>,
}

// SAFETY: the handle is tied to no thread, and the type supports are static.
unsafe impl Send for Service {}

/// Says whom to respond to.
#[derive(Clone, Copy)]
pub struct RequestId(sys::rmw_request_id_t);

struct Unsent {
    id: RequestId,
    cdr: Vec<u8>,
    next_try: Instant,
    deadline: Instant,
}

impl Service {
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

    /// The next request, if the last wait found any. It also offers unsent responses again.
    pub fn take(&self) -> Option<(RequestId, Bytes)> {
        self.retry();
        if !self.is_ready.replace(false) {
            return None;
        }
        let taken = self.try_take().inspect_err(|error| tracing::warn!("cannot take a request: {error}")).ok()??;
        self.is_ready.set(true);
        Some(taken)
    }

    pub fn respond(&self, id: RequestId, cdr: Vec<u8>) {
        if let Err(error) = self.try_send(id, &cdr) {
            tracing::debug!("a client is not ready for its response: {error}");
            let now = Instant::now();
            let mut unsent = self.unsent.borrow_mut();
            if unsent.len() == MAX_UNSENT {
                unsent.remove(0);
            }
            unsent.push(Unsent { id, cdr, next_try: now + RETRY_INTERVAL, deadline: now + CLIENT_PATIENCE });
        }
    }

    /// Tries the response that has waited longest for a try.
    fn retry(&self) {
        let mut unsent = self.unsent.borrow_mut();
        unsent.retain(|response| response.deadline > Instant::now());
        if unsent.first().is_some_and(|response| response.next_try <= Instant::now()) {
            let response = unsent.remove(0);
            if self.try_send(response.id, &response.cdr).is_err() {
                unsent.push(response);
            }
            unsent.iter_mut().for_each(|response| response.next_try = Instant::now() + RETRY_INTERVAL);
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
