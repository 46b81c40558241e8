//! Tools that read any topic.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, Tool, seconds};
use crate::message::Content;
use crate::sensors::{MessageKind, Reading};
use crate::text::list_some;

const MAX_LISTED: usize = 100;
/// The types whose infinities have the meanings of REP 117.
const DISTANCE_TYPES: [&str; 2] = ["sensor_msgs/msg/Range", "sensor_msgs/msg/LaserScan"];
/// Logs, parameter events and the clock are about the software, and not about the world.
const NOT_SENSORS: [&str; 2] = ["rcl_interfaces/", "rosgraph_msgs/"];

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
        let reading = context.robot.read_json(topic).await?;
        let mut result = provenance(&topic.name, &reading, context);
        result["type"] = json!(topic.kind);
        result["message"] = reading.message;
        if DISTANCE_TYPES.contains(&topic.kind.as_str()) {
            result["special_ranges"] = json!("-inf: too close to measure; inf: nothing in range; NaN: invalid");
        }
        let content = Content::from(result.to_string());
        Ok(if NOT_SENSORS.iter().any(|prefix| topic.kind.starts_with(prefix)) || is_picture(&topic.kind) {
            content.without_observation()
        } else {
            content
        })
    }
}

/// A picture's pixels are left out of its JSON, so reading it shows nothing of the scene.
fn is_picture(type_name: &str) -> bool {
    matches!(
        MessageKind::of(type_name),
        Some(MessageKind::Image | MessageKind::CompressedImage | MessageKind::CameraInfo)
    )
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
