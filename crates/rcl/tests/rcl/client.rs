//! [`SetBoolClient`] is a service client on bare rcl, because the wrapper has none.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::ptr::null;

use libloading::{Library, library_filename};
use r2r_rcl as sys;

use crate::support::{isolate, wait_until};

/// A client of a `std_srvs/srv/SetBool` service, with a node of its own.
pub struct SetBoolClient {
    client: sys::rcl_client_t,
    node: Box<sys::rcl_node_t>,
    context: Box<sys::rcl_context_t>,
    _library: Library,
}

#[repr(C)]
struct SetBoolResponse {
    success: bool,
    message: sys::rosidl_runtime_c__String,
}

impl SetBoolClient {
    /// Connects to the service `name` in `namespace`, and waits until it is available.
    pub fn connect(namespace: &str, name: &str) -> Self {
        isolate();
        let [namespace, name] = [namespace, name].map(|text| CString::new(text).unwrap());
        let symbol = b"rosidl_typesupport_c__get_service_type_support_handle__std_srvs__srv__SetBool";
        // SAFETY: the symbol is a function of this type. Each object is zero-initialised before its `init`, and is
        // boxed if rcl keeps its address. The strings outlive the calls.
        unsafe {
            let library = Library::new(library_filename("std_srvs__rosidl_typesupport_c")).unwrap();
            let support =
                library.get::<extern "C" fn() -> *const sys::rosidl_service_type_support_t>(symbol).unwrap()();

            let mut options = sys::rcl_get_zero_initialized_init_options();
            assert_eq!(sys::rcl_init_options_init(&mut options, sys::rcutils_get_default_allocator()), 0);
            let mut context = Box::new(sys::rcl_get_zero_initialized_context());
            assert_eq!(sys::rcl_init(0, null(), &options, &mut *context), 0);
            assert_eq!(sys::rcl_init_options_fini(&mut options), 0);

            let mut node = Box::new(sys::rcl_get_zero_initialized_node());
            let options = sys::rcl_node_options_t { enable_rosout: false, ..sys::rcl_node_get_default_options() };
            let code = sys::rcl_node_init(&mut *node, c"client".as_ptr(), namespace.as_ptr(), &mut *context, &options);
            assert_eq!(code, 0);

            let mut client = sys::rcl_get_zero_initialized_client();
            let mut options = sys::rcl_client_get_default_options();
            options.qos.depth = 100;
            assert_eq!(sys::rcl_client_init(&mut client, &*node, support, name.as_ptr(), &options), 0);
            wait_until("the service", || {
                let mut is_available = false;
                assert_eq!(sys::rcl_service_server_is_available(&*node, &client, &mut is_available), 0);
                is_available
            });
            Self { client, node, context, _library: library }
        }
    }

    /// Sends a request, and returns its sequence number.
    pub fn send(&self, data: bool) -> i64 {
        let mut number = 0;
        // SAFETY: the client is initialised, and the request's C struct is a single bool.
        assert_eq!(unsafe { sys::rcl_send_request(&self.client, (&raw const data).cast(), &mut number) }, 0);
        number
    }

    /// Waits for a response. Returns the sequence number of its request, and its two fields.
    pub fn receive(&self) -> (i64, bool, String) {
        // SAFETY: the client is initialised, and the struct has the response's layout. All zeroes is a valid value of
        // both structs. The string is initialised before the take, and is finalised once, after it is read.
        unsafe {
            let mut id: sys::rmw_request_id_t = std::mem::zeroed();
            let mut response: SetBoolResponse = std::mem::zeroed();
            assert!(sys::rosidl_runtime_c__String__init(&mut response.message));
            wait_until("a response", || sys::rcl_take_response(&self.client, &mut id, (&raw mut response).cast()) == 0);
            let message = CStr::from_ptr(response.message.data).to_string_lossy().into_owned();
            sys::rosidl_runtime_c__String__fini(&mut response.message);
            (id.sequence_number, response.success, message)
        }
    }
}

impl Drop for SetBoolClient {
    fn drop(&mut self) {
        // SAFETY: `connect` initialised all three, and each is finalised before what it depends on.
        unsafe {
            sys::rcl_client_fini(&mut self.client, &mut *self.node);
            sys::rcl_node_fini(&mut *self.node);
            sys::rcl_shutdown(&mut *self.context);
            sys::rcl_context_fini(&mut *self.context);
        }
    }
}
