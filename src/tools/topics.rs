//! Tools that read any topic.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, Tool, seconds};
use crate::message::Content;
use crate::sensors::Reading;
use crate::sensors::camera::list_some;

const MAX_LISTED: usize = 100;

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
    type Arguments = ListArguments;

    fn available(&self, context: &Context) -> bool {
        context.robot.graph().topics().next().is_some()
    }

    async fn call(&self, arguments: ListArguments, context: &Context) -> anyhow::Result<Content> {
        let (graph, wanted) = (context.robot.graph(), arguments.containing.unwrap_or_default().to_lowercase());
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
    type Arguments = ReadArguments;

    fn available(&self, context: &Context) -> bool {
        ListTopics.available(context)
    }

    async fn call(&self, arguments: ReadArguments, context: &Context) -> anyhow::Result<Content> {
        let graph = context.robot.graph();
        let topic = graph.find(&arguments.topic)?;
        let reading = context.robot.reader.json(topic).await?;
        let mut result = provenance(&topic.name, &reading);
        (result["type"], result["message"]) = (json!(topic.kind), reading.message);
        Ok(result.to_string().into())
    }
}

/// Where a reading is from and how old it is.
pub fn provenance<T>(topic: &str, reading: &Reading<T>) -> Value {
    let age = reading.time.map_or(json!("unknown"), |time| seconds(time.elapsed()));
    let mut result = json!({"topic": topic, "age_s": age});
    if reading.latched {
        result["latched"] = json!("the publisher's last message, which may be old");
    }
    result
}
