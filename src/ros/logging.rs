//! Logs go to standard error and to `/rosout`, for which r2r makes no publisher on Jazzy.

use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::OnceLock;

use parking_lot::Mutex;
use r2r::rcl_interfaces::msg::Log;
use r2r::{Publisher, QosProfile};
use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::{arguments, convert};

/// The target of log lines that must not reach `/rosout`, which anyone on the domain can read.
pub const CONSOLE_ONLY: &str = "lookout::console";
const INFO: u8 = 20;

struct Rosout {
    logger: String,
    threshold: i32,
    publisher: Mutex<Publisher<Log>>,
}

static ROSOUT: OnceLock<Rosout> = OnceLock::new();

/// Starts logging to the console, unless the program has set up logging of its own.
pub fn start_logging() {
    let _ = tracing_subscriber::registry().with(RosLayer).try_init();
}

/// Adds `/rosout`, and applies `--log-level`.
pub(super) fn attach(node: &mut r2r::Node) -> r2r::Result<()> {
    let publisher =
        Mutex::new(node.create_publisher("/rosout", QosProfile::default().keep_last(1000).transient_local())?);
    let logger = node.logger().to_owned();
    ROSOUT.get_or_init(|| Rosout { threshold: arguments::log_level(&logger), logger, publisher });
    Ok(())
}

struct RosLayer;

impl<S: Subscriber> Layer<S> for RosLayer {
    /// Libraries' debug lines are never wanted: they can hold the headers of a request.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        *metadata.level() <= Level::INFO || metadata.target().starts_with("lookout")
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (metadata, rosout) = (event.metadata(), ROSOUT.get());
        let level = match *metadata.level() {
            Level::ERROR => 40,
            Level::WARN => 30,
            Level::INFO => INFO,
            _ => 10,
        };
        let is_private = metadata.target() == CONSOLE_ONLY;
        if i32::from(level) < rosout.map_or(INFO.into(), |rosout| rosout.threshold) && !is_private {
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

        let stamp = convert::time(jiff::Timestamp::now().as_nanosecond() as i64);
        let name = rosout.map_or("lookout", |rosout| &rosout.logger).to_owned();
        let line = format!("[{}] [{}.{:09}] [{name}]: {msg}\n", metadata.level(), stamp.sec, stamp.nanosec);
        // There is nowhere to report a failure to log.
        let _ = std::io::stderr().write_all(line.as_bytes());
        if let Some(rosout) = rosout.filter(|_| !is_private) {
            let (file, line) = (metadata.file().unwrap_or_default().to_owned(), metadata.line().unwrap_or_default());
            let _ = rosout.publisher.lock().publish(&Log {
                stamp,
                level,
                name,
                msg,
                file,
                function: metadata.target().to_owned(),
                line,
            });
        }
    }
}
