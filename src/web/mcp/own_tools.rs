//! The tools that exist only over MCP: `get_status`, `ask` and `cancel_watch`. lookout's own model does not need them.
//!
//! [`describe`] lists them, and [`call`] turns a call into an [`OwnToolResult`].

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::EngineClient;
use crate::engine::Query;
use crate::tools::ToolDescription;

/// What a call of one of these tools comes to.
pub enum OwnToolResult {
    /// The finished result.
    Text(String),
    /// A query for the caller to send. Its answer is the result.
    Query(Box<Query>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AskArguments {
    question: String,
    cameras: Option<Vec<String>>,
    schema: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CancelWatch {
    id: String,
}

/// Describes these tools. `cancel_watch` is offered only if the engine has the `watch` tool.
pub fn describe(engine_tools: &[ToolDescription]) -> Vec<ToolDescription> {
    let tool = |name: &str, description: &str, properties: Value, required: &[&str], read_only| ToolDescription {
        name: name.into(),
        description: description.into(),
        parameters: json!({"type": "object", "properties": properties, "required": required}),
        read_only,
    };
    let cameras = json!({"type": "array", "items": {"type": "string"}, "description": "Topics; default all"});
    let schema = json!({"type": "object", "description": "A JSON Schema: the answer matches it, or is an error"});
    let mut tools = vec![
        tool(
            "get_status",
            "The robot's cameras and whether each is live, and the state of each watch.",
            json!({}),
            &[],
            true,
        ),
        // `ask` is not read-only, because the robot's model may start a watch while it answers.
        tool(
            "ask",
            "Asks the robot's own vision model. To see for yourself, use get_image.",
            json!({"question": {"type": "string"}, "cameras": cameras, "schema": schema}),
            &["question"],
            false,
        ),
    ];
    if engine_tools.iter().any(|tool| tool.name == "watch") {
        tools.push(tool("cancel_watch", "Ends a watch.", json!({"id": {"type": "string"}}), &["id"], false));
    }
    tools
}

/// Handles a call. Returns `None` if `name` is not one of these tools, so that the caller passes it to the engine.
pub async fn call(name: &str, arguments: &Value, client: &EngineClient) -> anyhow::Result<Option<OwnToolResult>> {
    Ok(Some(match name {
        "get_status" => {
            let status = client.status()?;
            OwnToolResult::Text(
                json!({"cameras": status.cameras, "watches": status.watches, "memory": status.memory, "private": status.private}).to_string(),
            )
        }
        "ask" => {
            let AskArguments { question, cameras, schema } =
                AskArguments::deserialize(arguments).context("bad arguments")?;
            let schema = schema.as_ref().map(serde_json::value::to_raw_value).transpose()?;
            OwnToolResult::Query(Box::new(Query { text: Some(question), cameras, schema, ..Query::default() }))
        }
        "cancel_watch" => {
            let CancelWatch { id } = CancelWatch::deserialize(arguments).context("bad arguments")?;
            let mut inbox = client.listen();
            // A node that is absent would never send the status that we wait for.
            client.status()?;
            ensure!(client.end_watch(&id, &mut inbox).await?, "there is no watch {id:?}; get_status names them");
            OwnToolResult::Text(format!("Watch {id} is cancelled."))
        }
        _ => return Ok(None),
    }))
}
