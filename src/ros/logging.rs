//! Sends logs to standard error and to `/rosout`, in the format of ROS's own.
//!
//! [`start_logging`] installs [`RosLayer`] before there is a node. Once there is one, [`attach`] gives the layer the
//! node's log level and its `/rosout` publisher.

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use lookout_cdr::{self as cdr, TimeMsg};
use serde::Serialize;
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::rcl::{GenericPublisher, Node, QosProfile, RclError};
use crate::clock::Time;

/// The target of log lines that must not reach `/rosout`, which anyone on the domain can read.
pub const CONSOLE_ONLY: &str = "lookout::console";
const INFO: u8 = 20;
/// The QoS that rcl uses for `/rosout`.
const ROSOUT_QOS: QosProfile = QosProfile { lifespan: Duration::from_secs(10), ..QosProfile::latched(1000) };

/// The node's logging settings.
struct Rosout {
    logger: String,
    threshold: i32,
    publisher: Weak<GenericPublisher>,
}

/// `rcl_interfaces/Log`.
#[derive(Serialize)]
struct LogMsg<'a> {
    stamp: TimeMsg,
    level: u8,
    name: &'a str,
    msg: &'a str,
    file: &'a str,
    function: &'a str,
    line: u32,
}

static ROSOUT: OnceLock<Rosout> = OnceLock::new();

/// Starts logging to the console, unless the program has set up logging of its own.
pub fn start_logging() {
    let _ = tracing_subscriber::registry().with(RosLayer).try_init();
}

/// Applies `--log-level`. Logs go to `/rosout` for as long as the returned publisher is kept.
pub(super) fn attach(node: &Arc<Node>) -> Result<Option<Arc<GenericPublisher>>, RclError> {
    let create = || GenericPublisher::new(node, "/rosout", "rcl_interfaces/msg/Log", ROSOUT_QOS).map(Arc::new);
    let publisher = node.is_rosout_enabled().then(create).transpose()?;
    let weak = publisher.as_ref().map_or_else(Weak::new, Arc::downgrade);
    ROSOUT.get_or_init(|| Rosout { threshold: node.log_level(), logger: node.logger.clone(), publisher: weak });
    Ok(publisher)
}

struct RosLayer;

impl<S: Subscriber> Layer<S> for RosLayer {
    /// Drops the debug lines of libraries at any log level, because they can hold a request's headers.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        *metadata.level() <= Level::INFO || metadata.target().starts_with("lookout")
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let metadata = event.metadata();
        let rosout = ROSOUT.get();
        let level = match *metadata.level() {
            Level::ERROR => 40,
            Level::WARN => 30,
            Level::INFO => INFO,
            _ => 10,
        };
        let threshold = rosout.map_or(INFO.into(), |rosout| rosout.threshold);
        let is_console_only = metadata.target() == CONSOLE_ONLY;
        if i32::from(level) < threshold && !is_console_only {
            return;
        }
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            let _ = if field.name() == "message" {
                write!(message, "{value:?}")
            } else {
                write!(message, " {field}={value:?}")
            };
        });
        // A line may quote a model or a server, whose escape codes a terminal would obey.
        let msg = message.replace(|c: char| c.is_control() && c != '\n', " ");

        let stamp = TimeMsg::from_nanos(Time::wall().as_nanos());
        let name = rosout.map_or("lookout", |rosout| &rosout.logger);
        let line = format!("[{}] [{}.{:09}] [{name}]: {msg}\n", metadata.level(), stamp.sec, stamp.nanosec);
        // There is nowhere to report a failure to log.
        let _ = std::io::stderr().write_all(line.as_bytes());
        if !is_console_only && let Some(publisher) = rosout.and_then(|rosout| rosout.publisher.upgrade()) {
            let file = metadata.file().unwrap_or_default();
            let line = metadata.line().unwrap_or_default();
            let log = LogMsg { stamp, level, name, msg: &msg, file, function: metadata.target(), line };
            let _ = publisher.publish(&cdr::encode(&log));
        }
    }
}
