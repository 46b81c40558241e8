//! [`Node`] joins the ROS graph, and lists the topics and publishers that it has discovered there.
//! [`PublisherInfo`] describes one of those publishers.

use std::cell::UnsafeCell;
use std::sync::Arc;

use parking_lot::Mutex;
use r2r_rcl as sys;

use super::{GLOBAL_SETUP, Result, RosArguments, allocator, c_string, check, log_failure, slice, string};

/// A ROS node with a context of its own. A process should make only one, because ROS's logging settings are global.
pub struct Node {
    context: RclContext,
    /// rcl does not allow two threads to create, finalise or query through one node at once.
    handle: Mutex<Box<sys::rcl_node_t>>,
    /// The command line that the node was created with.
    pub arguments: RosArguments,
    /// The node's name after remapping, without its namespace.
    pub name: String,
    /// The node's namespace after remapping, such as `/` or `/robot7`.
    pub namespace: String,
    /// The name of the node's logger, such as `robot7.lookout`.
    pub logger: String,
}

// SAFETY: rcl's objects are tied to no thread, and the node's handle is behind a lock. The context
// is only read, until it is dropped.
unsafe impl Send for Node {}
// SAFETY: as above.
unsafe impl Sync for Node {}

/// An initialised rcl context, which is shut down when it is dropped. It is boxed so that its address stays fixed,
/// because rcl's node keeps a pointer to it.
struct RclContext(Box<UnsafeCell<sys::rcl_context_t>>);

/// A publisher in the graph.
pub struct PublisherInfo {
    /// The full name of the publisher's node. Discovery can report a publisher before its node, and until then
    /// this is `None`.
    pub node: Option<String>,
    /// Its id, as in the [`TakenMessage`](crate::TakenMessage)s that it sends.
    pub id: u128,
    /// The message type, such as `sensor_msgs/msg/Image`.
    pub type_name: String,
    /// Whether the publisher is reliable, rather than best effort.
    pub reliable: bool,
    /// Whether the publisher keeps its last messages for new subscriptions (transient local durability).
    pub latched: bool,
}

/// The name of the middleware that ROS has loaded, such as `rmw_fastrtps_cpp`.
pub fn middleware() -> String {
    // SAFETY: the function has no preconditions, and returns a static C string or null.
    unsafe { string(sys::rmw_get_implementation_identifier()) }
}

impl Node {
    /// Creates a node and joins the graph. Remapping rules in `arguments` may change the node's name and namespace.
    pub fn new(default_name: &str, arguments: RosArguments) -> Result<Arc<Self>> {
        let name = c_string(default_name)?;
        let words = arguments.pointers();
        let _setup = GLOBAL_SETUP.lock();
        // SAFETY: each object is zero-initialised before its `init`, and is boxed if rcl keeps its
        // address. The strings outlive the calls.
        unsafe {
            let context = Box::new(UnsafeCell::new(sys::rcl_get_zero_initialized_context()));
            let mut options = sys::rcl_get_zero_initialized_init_options();
            check(sys::rcl_init_options_init(&mut options, allocator()))?;
            let started = check(sys::rcl_init(words.len() as _, words.as_ptr(), &options, context.get()));
            log_failure(sys::rcl_init_options_fini(&mut options));
            started?;
            // From here on, an early return shuts the context down.
            let mut context = RclContext(context);
            check(sys::rcl_logging_configure(&context.0.get_mut().global_arguments, &allocator()))?;

            let mut handle = Box::new(sys::rcl_get_zero_initialized_node());
            // ROS distributions differ in whether rcl creates the `/rosout` publisher, so lookout creates its own.
            let options = sys::rcl_node_options_t { enable_rosout: false, ..sys::rcl_node_get_default_options() };
            check(sys::rcl_node_init(&mut *handle, name.as_ptr(), c"".as_ptr(), context.0.get(), &options))?;
            Ok(Arc::new(Self {
                name: string(sys::rcl_node_get_name(&*handle)),
                namespace: string(sys::rcl_node_get_namespace(&*handle)),
                logger: string(sys::rcl_node_get_logger_name(&*handle)),
                handle: Mutex::new(handle),
                context,
                arguments,
            }))
        }
    }

    /// The namespace and the name together, such as `/robot7/lookout`.
    pub fn full_name(&self) -> String {
        full_name(&self.namespace, &self.name)
    }

    /// What an absolute topic name becomes under the node's remapping rules.
    pub fn remap(&self, topic: &str) -> String {
        self.arguments.remap(topic, &self.name, &self.namespace)
    }

    /// The level that `--log-level` gives the node: 10 is debug, 50 fatal.
    pub fn log_level(&self) -> i32 {
        let logger = c_string(&self.logger).unwrap_or_default();
        // SAFETY: the name is a C string that outlives the call.
        unsafe { sys::rcutils_logging_get_logger_effective_level(logger.as_ptr()) }
    }

    /// Whether logs should be published on `/rosout`. False if the command line has `--disable-rosout-logs`.
    pub fn is_rosout_enabled(&self) -> bool {
        // SAFETY: it has no preconditions.
        unsafe { sys::rcl_logging_rosout_enabled() }
    }

    /// The name of each topic discovered so far, with its types. A topic has several if its endpoints disagree.
    pub fn topics(&self) -> Result<Vec<(String, Vec<String>)>> {
        let strings = |array: &sys::rcutils_string_array_t| {
            // SAFETY: rcl's arrays have their stated sizes, and hold C strings.
            unsafe { slice(array.data, array.size).iter().map(|&text| string(text)).collect::<Vec<_>>() }
        };
        // SAFETY: the list has an array of types for each name. It is freed once, after it is read.
        self.with_handle(|node| unsafe {
            let mut list = sys::rmw_get_zero_initialized_names_and_types();
            check(sys::rcl_get_topic_names_and_types(node, &mut allocator(), false, &mut list))?;
            let types = slice(list.types, list.names.size).iter().map(strings);
            let topics = strings(&list.names).into_iter().zip(types).collect();
            log_failure(sys::rcl_names_and_types_fini(&mut list));
            Ok(topics)
        })
    }

    /// The publishers discovered so far on a topic. `topic` is an absolute name, and is not remapped.
    pub fn publishers(&self, topic: &str) -> Result<Vec<PublisherInfo>> {
        use sys::rmw_qos_durability_policy_e::RMW_QOS_POLICY_DURABILITY_TRANSIENT_LOCAL as LATCHED;
        use sys::rmw_qos_reliability_policy_e::RMW_QOS_POLICY_RELIABILITY_RELIABLE as RELIABLE;
        let topic = c_string(topic)?;
        // SAFETY: the list has its stated size, and its names are C strings. It is freed once, after it is read.
        self.with_handle(|node| unsafe {
            let mut list = sys::rmw_get_zero_initialized_topic_endpoint_info_array();
            check(sys::rcl_get_publishers_info_by_topic(node, &mut allocator(), topic.as_ptr(), false, &mut list))?;
            let describe = |info: &sys::rmw_topic_endpoint_info_t| {
                let name = string(info.node_name);
                PublisherInfo {
                    node: (name != "_NODE_NAME_UNKNOWN_").then(|| full_name(&string(info.node_namespace), &name)),
                    id: info.endpoint_gid.first_chunk().copied().map_or(0, u128::from_be_bytes),
                    type_name: string(info.topic_type),
                    reliable: info.qos_profile.reliability == RELIABLE,
                    latched: info.qos_profile.durability == LATCHED,
                }
            };
            let publishers = slice(list.info_array, list.size).iter().map(describe).collect();
            log_failure(sys::rmw_topic_endpoint_info_array_fini(&mut list, &mut allocator()));
            Ok(publishers)
        })
    }

    /// Runs `call` with rcl's node, while holding the node's lock.
    pub(crate) fn with_handle<T>(&self, call: impl FnOnce(*mut sys::rcl_node_t) -> T) -> T {
        call(&mut **self.handle.lock())
    }

    pub(crate) fn context(&self) -> *mut sys::rcl_context_t {
        self.context.0.get()
    }
}

fn full_name(namespace: &str, name: &str) -> String {
    format!("{}/{name}", namespace.trim_end_matches('/'))
}

impl Drop for Node {
    fn drop(&mut self) {
        // SAFETY: every entity holds an `Arc` of the node, so all have been finalised by now.
        log_failure(unsafe { sys::rcl_node_fini(&mut **self.handle.get_mut()) });
    }
}

impl Drop for RclContext {
    fn drop(&mut self) {
        // SAFETY: `Node::new` initialised the context. Its node was never created, or has been finalised by
        // `Node::drop`, which runs before the node's fields are dropped.
        unsafe {
            log_failure(sys::rcl_shutdown(self.0.get()));
            log_failure(sys::rcl_context_fini(self.0.get()));
        }
    }
}
