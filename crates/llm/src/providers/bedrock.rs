//! [`Bedrock`], Amazon Bedrock's `ConverseStream` API. Each event is a [`BedrockEvent`].
//!
//! Requests are authorised with a Bedrock API key as a bearer token, and are not signed with AWS credentials.

use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ArrangedRequest, Protocol, ProtocolFacts, arguments_object, arguments_text, sum_counts, without_nulls};
use crate::framing::Framing;
use crate::message::{AssistantTurn, Content, Message, Part, ToolCall};
use crate::partial_reply::{Finish, PartialReply, append};
use crate::schema::Dialect;
use crate::{Fault, Limits, Server, Thinking, ToolSpec, Usage};

/// We always send a cap. Without one, each call reserves the model's maximum output from the account's quota.
const DEFAULT_MAX_TOKENS: u32 = 4096;
/// Claude 3.7 and later get a higher cap, which not every other model accepts.
const DEFAULT_MAX_TOKENS_OF_NEWER_CLAUDE: u32 = 8192;

pub struct Bedrock;

impl Protocol for Bedrock {
    fn facts(&self) -> ProtocolFacts {
        ProtocolFacts {
            name: "bedrock",
            base_url: "https://bedrock-runtime.{region}.amazonaws.com",
            key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
            framing: Framing::AwsEventStream,
            limits: Limits {
                image_side: 8000,
                image_bytes: 3_750_000,
                request_bytes: 14_000_000,
                images: 20,
                audio: true,
            },
        }
    }

    fn endpoint(&self, http: &reqwest::Client, call: &ArrangedRequest<'_>) -> RequestBuilder {
        http.post(call.server.url(&["model", call.model, "converse-stream"]))
    }

    fn list_models(&self, _http: &reqwest::Client, _server: &Server) -> Option<RequestBuilder> {
        None
    }

    fn takes_images_in_results(&self, model: &str) -> bool {
        model.contains("claude") || model.contains("nova")
    }

    fn schema_dialect(&self, _server: &Server) -> Dialect {
        Dialect::Closed
    }

    fn body(&self, call: &ArrangedRequest<'_>) -> Value {
        let mut messages = call.alternating_turns("content", |message| match message {
            Message::Assistant(turn) => ("assistant", assistant(call, turn)),
            Message::Tool(result) => {
                // `status` is left out, as only some models take it. The text says that a call failed.
                let block = json!({"toolUseId": result.call_id, "content": blocks(call, &result.content)});
                ("user", vec![json!({"toolResult": block})])
            }
            other => ("user", blocks(call, other.content())),
        });
        let tools: Vec<_> = call.request.tools.iter().map(tool).collect();
        let format = |schema: &Value| {
            let structure = json!({"jsonSchema": {"name": "answer", "schema": schema.to_string()}});
            json!({"textFormat": {"type": "json_schema", "structure": structure}})
        };
        let options = call.request.options;
        let is_older_claude = call.model.contains("claude-3") && !call.model.contains("claude-3-7");
        let is_newer_claude = call.model.contains("claude") && !is_older_claude;
        let default_max_tokens = if is_newer_claude { DEFAULT_MAX_TOKENS_OF_NEWER_CLAUDE } else { DEFAULT_MAX_TOKENS };
        let max_tokens = options.max_tokens.unwrap_or(default_max_tokens);
        // Other models refuse a request that asks for caching.
        let cache =
            (is_newer_claude || call.model.contains("nova")).then(|| json!({"cachePoint": {"type": "default"}}));
        // Nova refuses a cache point after a tool's result.
        if call.has_tool_results()
            && is_newer_claude
            && let Some(cache) = &cache
            && let Some(last) = messages.last_mut()
            && let Some(blocks) = last["content"].as_array_mut()
        {
            blocks.push(cache.clone());
        }
        let system = call.system_text().map(|text| match cache {
            Some(cache) => json!([{"text": text}, cache]),
            None => json!([{"text": text}]),
        });
        json!({
            "system": system,
            "additionalModelRequestFields": options.thinking.map(|level| thinking_fields(call.model, level)),
            "toolConfig": (!tools.is_empty()).then(|| json!({"tools": tools})),
            "messages": messages,
            "inferenceConfig": without_nulls(json!({"maxTokens": max_tokens, "temperature": options.temperature})),
            "outputConfig": call.request.schema.map(format),
        })
    }

    fn read(&self, event: &Value, reply: &mut PartialReply) -> serde_json::Result<()> {
        let event = BedrockEvent::deserialize(event)?;
        if let Some(BlockStart { content_block_index, start }) = event.content_block_start
            && let Some(tool) = start.tool_use
        {
            reply.start_call(content_block_index, tool.tool_use_id, tool.name);
        }
        if let Some(BedrockDelta { content_block_index, delta }) = event.content_block_delta {
            read_delta(content_block_index, delta, reply);
        }
        if let Some(MessageStop { stop_reason }) = event.message_stop {
            reply.finish = Some(match stop_reason.as_str() {
                "end_turn" | "tool_use" | "stop_sequence" => Finish::Complete,
                "max_tokens" | "model_context_window_exceeded" => Finish::Failed(Fault::TokenLimit, stop_reason),
                "malformed_model_output" | "malformed_tool_use" => Finish::Failed(Fault::Malformed, stop_reason),
                "guardrail_intervened" | "content_filtered" => Finish::Failed(Fault::Filtered, stop_reason),
                _ => Finish::Failed(Fault::Cut, stop_reason),
            });
        }
        if let Some(metadata) = event.metadata {
            let counts = metadata.usage.unwrap_or_default();
            reply.usage = Usage::of_call(
                sum_counts([counts.input_tokens, counts.cache_read_input_tokens, counts.cache_write_input_tokens]),
                sum_counts([counts.output_tokens]),
            );
            reply.closed = true;
        }
        Ok(())
    }
}

/// The fields that set the level of reasoning. Each model family has its own.
fn thinking_fields(model: &str, level: Thinking) -> Value {
    if model.contains("claude") {
        match level {
            Thinking::Off => json!({"thinking": {"type": "disabled"}}),
            _ => json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": level.effort()}}),
        }
    } else if model.contains("nova") {
        match level {
            Thinking::Off => json!({"reasoningConfig": {"type": "disabled"}}),
            _ => json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": level.effort()}}),
        }
    } else {
        json!({"reasoning_effort": level.effort()})
    }
}

fn read_delta(index: Option<u64>, delta: BedrockBlock, reply: &mut PartialReply) {
    reply.push_text(delta.text.as_deref());
    if let (Some(tool), Some(call)) = (delta.tool_use, reply.call(index)) {
        call.arguments += &arguments_text(&tool.input);
    }
    let Some(reasoning) = delta.reasoning_content else { return };
    if reply.echo.last().is_none_or(|block| block["index"] != json!(index)) {
        reply.echo.push(json!({"index": index}));
    }
    if let Some(block) = reply.echo.last_mut() {
        append(block, "text", reasoning.text.as_deref());
        append(block, "signature", reasoning.signature.as_deref());
        append(block, "redactedContent", reasoning.redacted_content.as_deref());
    }
}

/// An event sets at most one of these fields. Events of the kinds that we ignore set none.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BedrockEvent {
    content_block_start: Option<BlockStart>,
    content_block_delta: Option<BedrockDelta>,
    message_stop: Option<MessageStop>,
    metadata: Option<BedrockMetadata>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlockStart {
    content_block_index: Option<u64>,
    start: BedrockBlock,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BedrockDelta {
    content_block_index: Option<u64>,
    delta: BedrockBlock,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BedrockBlock {
    text: Option<String>,
    tool_use: Option<ToolUse>,
    reasoning_content: Option<Reasoning>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolUse {
    tool_use_id: Option<String>,
    name: Option<String>,
    #[serde(default)]
    input: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reasoning {
    text: Option<String>,
    signature: Option<String>,
    redacted_content: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MessageStop {
    stop_reason: String,
}

#[derive(Deserialize)]
struct BedrockMetadata {
    usage: Option<BedrockUsage>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BedrockUsage {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_write_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

fn tool(spec: &ToolSpec) -> Value {
    json!({"toolSpec": {"name": spec.name, "description": spec.description, "inputSchema": {"json": spec.parameters}}})
}

fn blocks(call: &ArrangedRequest<'_>, content: &Content) -> Vec<Value> {
    let file = |format: &str, data| json!({"format": format, "source": {"bytes": call.media.base64(data)}});
    let block = |part| match part {
        Part::Text(text) => json!({"text": text}),
        Part::Image(image) => json!({"image": file(image.kind().name(), image.data())}),
        Part::Audio(audio) => json!({"audio": file(audio.kind().extension(), audio.data())}),
    };
    content.parts().map(block).collect()
}

fn assistant(call: &ArrangedRequest<'_>, turn: &AssistantTurn) -> Vec<Value> {
    let mut content = Vec::new();
    // The server refuses reasoning whose signature covers a message that has since changed.
    if !call.request.edited {
        content.extend(turn.echo.iter().filter_map(reasoning_block));
    }
    content.extend(blocks(call, &turn.content));
    content.extend(turn.calls.iter().map(tool_use_block));
    content
}

/// The block that replays a piece of reasoning. Returns `None` for unsigned reasoning, which the server refuses.
fn reasoning_block(echo: &Value) -> Option<Value> {
    if let Some(redacted) = echo.get("redactedContent") {
        return Some(json!({"reasoningContent": {"redactedContent": redacted}}));
    }
    let signature = echo.get("signature")?;
    let text = echo["text"].as_str().unwrap_or_default();
    Some(json!({"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}}))
}

fn tool_use_block(call: &ToolCall) -> Value {
    // The server validates the names of replayed calls too, and the model may have invented an invalid name.
    let sanitised = call.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let name: String = sanitised.chars().take(64).collect();
    json!({"toolUse": {"toolUseId": call.id, "name": name, "input": arguments_object(call)}})
}
