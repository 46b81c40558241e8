//! The tools for topics of any type: [`ListTopics`] finds them, and [`ReadTopic`] reads one message as JSON.

use lookout_cdr::json::hides_bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, Tool, seconds};
use crate::doubt::Doubt;
use crate::message::Content;
use crate::sensors::conventions::is_description;
use crate::sensors::{MessageKind, Reading, STALE_AFTER, Topic};
use crate::text::list_some;

const MAX_LISTED: usize = 100;
/// The types whose infinities have the meanings of REP 117.
const DISTANCE_TYPES: [&str; 2] = ["sensor_msgs/msg/Range", "sensor_msgs/msg/LaserScan"];
/// Logs, parameter events, the clock and calibrations are about the software, and not about the world.
const NOT_SENSORS: [&str; 5] =
    ["rcl_interfaces/", "rosgraph_msgs/", "lifecycle_msgs/", "statistics_msgs/", "sensor_msgs/msg/CameraInfo"];

/// The `list_topics` tool.
pub struct ListTopics;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListArguments {
    /// Only names or types with this text
    containing: Option<String>,
}

impl Tool for ListTopics {
    const NAME: &str = "list_topics";
    const DESCRIPTION: &str = "The ROS topics that may be read, with their types.";
    const READ_ONLY: bool = true;
    type Arguments = ListArguments;

    fn available(&self, context: &Context) -> bool {
        context.robot.graph().topics().next().is_some()
    }

    async fn call(&self, arguments: ListArguments, context: &Context) -> anyhow::Result<Content> {
        let graph = context.robot.graph();
        let wanted = arguments.containing.unwrap_or_default().to_lowercase();
        let lines = graph.topics().map(|topic| format!("{} {}", topic.name, topic.kind.replace("/msg/", "/")));
        let lines: Vec<_> = lines.filter(|line| line.to_lowercase().contains(&wanted)).collect();
        Ok(match lines.len() {
            0 => "no topic matches".into(),
            1..=MAX_LISTED => lines.join("\n").into(),
            _ => format!("Too many to list; narrow them with `containing`.\n{}", list_some(&lines, "\n", MAX_LISTED))
                .into(),
        })
    }
}

/// The `read_topic` tool.
pub struct ReadTopic;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadArguments {
    topic: String,
}

impl Tool for ReadTopic {
    const NAME: &str = "read_topic";
    const DESCRIPTION: &str = "One message of a topic, as JSON. Not for pictures.";
    const OBSERVES: bool = true;
    const READ_ONLY: bool = true;
    type Arguments = ReadArguments;

    fn available(&self, context: &Context) -> bool {
        ListTopics.available(context)
    }

    async fn call(&self, arguments: ReadArguments, context: &Context) -> anyhow::Result<Content> {
        let graph = context.robot.graph();
        let topic = graph.find(&arguments.topic)?;
        let mut doubt = Doubt::default();
        let reading = context.robot.read_json(topic).await?.inherit(&mut doubt);
        let is_observation = shows_the_present(topic, &reading, context);
        let mut result = provenance(&topic.name, &reading, context);
        result["type"] = json!(topic.kind);
        result["message"] = reading.message;
        if DISTANCE_TYPES.contains(&topic.kind.as_str()) {
            result["special_ranges"] = json!("-inf: too close to measure; inf: nothing in range; NaN: invalid");
        }
        let content = Content::from(result.to_string()).with_doubt(&doubt);
        Ok(if is_observation { content } else { content.without_observation() })
    }
}

/// Whether a message tells the model something about the world as it is now.
fn shows_the_present(topic: &Topic, reading: &Reading<Value>, context: &Context) -> bool {
    // A latched message would read the same on a dead robot, unless its stamp shows that it is new.
    let is_current =
        !reading.latched || reading.time.is_some_and(|time| context.clock.now().since(time) <= STALE_AFTER);
    let is_about_setup = is_description(&topic.name) || NOT_SENSORS.iter().any(|prefix| topic.kind.starts_with(prefix));
    // The content of a picture, a video or a cloud is in its bytes, which the JSON leaves out.
    let is_unreadable =
        hides_bytes(&reading.message) || MessageKind::of(&topic.kind).is_some_and(MessageKind::is_camera);
    is_current && !is_about_setup && !is_unreadable
}

/// Where a reading is from and how old it is.
pub fn provenance<T>(topic: &str, reading: &Reading<T>, context: &Context) -> Value {
    let age = reading.time.map_or(json!("unknown"), |time| seconds(context.clock.now().since(time)));
    let mut result = json!({"topic": topic, "age_s": age});
    if reading.latched {
        result["latched"] = json!("the publisher's last message, which may be old");
    }
    result
}
