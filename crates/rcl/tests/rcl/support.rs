//! What the tests share. Each test must call [`isolate`] before it calls into ROS. The helpers here do so.

use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use lookout_rcl::{
    GenericPublisher, GenericSubscription, Node, QosProfile, RclError, RosArguments, TakenMessage, WaitSet,
};

pub const STRING: &str = "std_msgs/msg/String";
pub const IMAGE: &str = "sensor_msgs/msg/Image";
pub const SET_BOOL: &str = "std_srvs/srv/SetBool";
pub const RELIABLE: QosProfile = QosProfile::reliable(10);
/// Only a failing test waits this long. It allows for a busy machine, and for valgrind.
pub const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// How long a test may run before we conclude that it is stuck inside ROS, where no deadline of ours can end it.
const HANG_TIMEOUT: Duration = Duration::from_secs(300);

/// Makes the tests use ROS one at a time. Fast DDS 2.14 can deadlock if a node is destroyed while it is handling a
/// discovery event, and tests that ran at once would cause such events for each other all the time.
struct ExclusiveUse {
    _lock: MutexGuard<'static, ()>,
    /// Dropping this stops the watchdog thread.
    _watchdog: mpsc::Sender<()>,
}

impl ExclusiveUse {
    fn acquire() -> Self {
        static LOCK: Mutex<()> = Mutex::new(());
        let lock = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
        let test = std::thread::current();
        let (watchdog, finished) = mpsc::channel();
        std::thread::spawn(move || {
            if finished.recv_timeout(HANG_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
                // The test harness would capture `eprintln!`, and the abort would lose it.
                let _ = writeln!(std::io::stderr(), "{} is stuck inside ROS", test.name().unwrap_or("a test"));
                std::process::abort();
            }
        });
        Self { _lock: lock, _watchdog: watchdog }
    }
}

thread_local! {
    /// Each test has a thread of its own, so this is held from its first use until the test ends.
    static EXCLUSIVE_USE: ExclusiveUse = ExclusiveUse::acquire();
}

/// Keeps DDS on this machine, picks a domain for this process, and waits until no other test is using ROS.
/// Call this only on the test's own thread: a thread that the test spawned would wait for the test to end.
#[allow(unsafe_code)]
pub fn isolate() {
    static ISOLATED: Once = Once::new();
    require_localhost(env::var("ROS_AUTOMATIC_DISCOVERY_RANGE").ok().as_deref());
    ISOLATED.call_once(|| {
        // Domains 20 to 99 are left to the Python tests, some of which look at everything in their domain.
        let domain = 10 + std::process::id() % 10;
        // Each of these can send traffic to other machines, whatever the discovery range is.
        let overrides = [
            "ROS_STATIC_PEERS",
            "ROS_DISCOVERY_SERVER",
            "FASTRTPS_DEFAULT_PROFILES_FILE",
            "FASTDDS_DEFAULT_PROFILES_FILE",
        ];
        // SAFETY: no C code is reading the environment, as every test waits for this closure before it calls into ROS.
        // Rust's own readers take a lock.
        unsafe {
            env::set_var("ROS_DOMAIN_ID", domain.to_string());
            for name in overrides {
                env::remove_var(name);
            }
        }
    });
    EXCLUSIVE_USE.with(|_| {});
}

fn require_localhost(range: Option<&str>) {
    assert!(
        range == Some("LOCALHOST"),
        "set ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST, as scripts/test does, so that these tests cannot reach a robot"
    );
}

#[test]
#[should_panic(expected = "set ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST")]
fn the_tests_refuse_the_default_discovery_range() {
    require_localhost(None);
}

/// Parses the words that follow a program's name.
pub fn parse(words: &[&str]) -> Result<RosArguments, RclError> {
    isolate();
    RosArguments::parse(["program"].iter().chain(words).map(OsString::from))
}

pub fn wall_clock_ns() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64
}

/// A namespace that no other test uses, in this process or in another.
pub fn unique_namespace() -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("/rcl_test_{}_{}_{}", std::process::id(), wall_clock_ns(), COUNT.fetch_add(1, Ordering::Relaxed))
}

/// Arguments that put a node in `namespace`, followed by more words for ROS.
pub fn arguments_in(namespace: &str, more: &[&str]) -> RosArguments {
    let rule = format!("__ns:={namespace}");
    parse(&[&["--ros-args", "-r", &rule], more].concat()).unwrap()
}

/// A node in a namespace of its own.
pub fn new_node() -> Arc<Node> {
    Node::new("first", arguments_in(&unique_namespace(), &[])).unwrap()
}

/// Two nodes in one new namespace. Each is a DDS participant, and has to discover the other.
pub fn two_nodes() -> (Arc<Node>, Arc<Node>) {
    let first = new_node();
    let second = Node::new("second", arguments_in(&first.namespace, &[])).unwrap();
    (first, second)
}

/// A publisher and a subscription on `topic`, which have been matched with each other.
pub fn connect(
    from: &Arc<Node>,
    to: &Arc<Node>,
    topic: &str,
    type_name: &str,
    profile: QosProfile,
) -> (GenericPublisher, GenericSubscription) {
    let subscription = GenericSubscription::new(to, topic, type_name, profile).unwrap();
    let publisher = GenericPublisher::new(from, topic, type_name, profile).unwrap();
    wait_until("the subscription to be matched", || publisher.has_subscribers());
    (publisher, subscription)
}

/// Polls until `poll` gives a value. Panics after [`TIMEOUT`].
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Blocks until the subscription has a message, and has been marked as ready.
#[track_caller]
pub fn wait_for_message(node: &Arc<Node>, subscription: &GenericSubscription) {
    let started = Instant::now();
    WaitSet::new(node).unwrap().wait(&[subscription], &[], TIMEOUT).unwrap();
    assert!(started.elapsed() < TIMEOUT, "timed out waiting for a message");
}

#[track_caller]
pub fn next_message(subscription: &GenericSubscription) -> TakenMessage {
    wait_for("a message", || subscription.take_now())
}

#[track_caller]
pub fn next_text(subscription: &GenericSubscription) -> String {
    text_of(&next_message(subscription))
}

pub fn publish_text(publisher: &GenericPublisher, text: &str) {
    publisher.publish(&lookout_cdr::encode(&text)).unwrap();
}

pub fn text_of(message: &TakenMessage) -> String {
    lookout_cdr::decode(&message.cdr).unwrap()
}

/// The text of the error. Unlike `unwrap_err`, this does not need `T` to be `Debug`.
#[track_caller]
pub fn error_of<T>(result: Result<T, RclError>) -> String {
    match result {
        Ok(_) => panic!("the call should have failed"),
        Err(error) => error.to_string(),
    }
}

/// Like [`assert_fails`], but allows for Humble, whose rcl does not say what is wrong with a name.
#[track_caller]
pub fn assert_bad_name<T>(result: Result<T, RclError>, cause: &str) {
    let error = error_of(result);
    assert!(error.contains(cause) || error == "topic name is invalid", "{error:?} does not contain {cause:?}");
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T, RclError>, expected: &str) {
    let error = error_of(result);
    assert!(error.contains(expected), "{error:?} does not contain {expected:?}");
}
