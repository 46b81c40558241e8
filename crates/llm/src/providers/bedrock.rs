//! Amazon Bedrock's `ConverseStream`, with a bearer key.

use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ArrangedRequest, Facts, Protocol, arguments_object, arguments_text, total, without_nulls};
use crate::framing::Framing;
use crate::message::{AssistantTurn, Content, Message, Part, ToolCall};
use crate::partial_reply::{Finish, PartialReply, append};
use crate::schema::Dialect;
use crate::{Fault, Limits, Server, Thinking, ToolSpec, Usage};

/// Without a cap, each call reserves the model's maximum from the quota. Not every model takes the larger one.
const DEFAULT_MAX_TOKENS: u32 = 4096;
const DEFAULT_MAX_TOKENS_OF_CLAUDE: u32 = 8192;

pub struct Bedrock;

impl Protocol for Bedrock {
    fn facts(&self) -> Facts {
        Facts {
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
        let mut messages = call.alternating("content", |message| match message {
            Message::Assistant(turn) => ("assistant", assistant(call, turn)),
            Message::Tool(result) => {
                // `status` is left out, as only some models take it. The text says that a call failed.
                let block = json!({"toolUseId": result.call_id, "content": blocks(call, &result.content)});
                ("user", vec![json!({"toolResult": block})])
            }
            other => ("user", blocks(call, other.content())),
        });
        let tool = |spec: &ToolSpec| json!({"toolSpec": {"name": spec.name, "description": spec.description, "inputSchema": {"json": spec.parameters}}});
        let tools: Vec<_> = call.request.tools.iter().map(tool).collect();
        let format = |schema: &Value| {
            let structure = json!({"jsonSchema": {"name": "answer", "schema": schema.to_string()}});
            json!({"textFormat": {"type": "json_schema", "structure": structure}})
        };
        let options = call.request.options;
        let is_older_claude = call.model.contains("claude-3") && !call.model.contains("claude-3-7");
        let is_claude = call.model.contains("claude") && !is_older_claude;
        let max_tokens =
            options.max_tokens.unwrap_or(if is_claude { DEFAULT_MAX_TOKENS_OF_CLAUDE } else { DEFAULT_MAX_TOKENS });
        // Other models refuse a request that asks for caching.
        let cache = (is_claude || call.model.contains("nova")).then(|| json!({"cachePoint": {"type": "default"}}));
        if let Some(blocks) = messages.last_mut().and_then(|last| last["content"].as_array_mut()) {
            blocks.extend(cache.clone().filter(|_| call.has_results()));
        }
        json!({
            "system": call.system().map(|text| [json!({"text": text})].into_iter().chain(cache).collect::<Value>()),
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
                total([counts.input_tokens, counts.cache_read_input_tokens, counts.cache_write_input_tokens]),
                total([counts.output_tokens]),
            );
            reply.closed = true;
        }
        Ok(())
    }
}

fn thinking_fields(model: &str, level: Thinking) -> Value {
    match (model.contains("claude"), model.contains("nova"), level) {
        (true, _, Thinking::Off) => json!({"thinking": {"type": "disabled"}}),
        (true, _, _) => json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": level.effort()}}),
        (_, true, Thinking::Off) => json!({"reasoningConfig": {"type": "disabled"}}),
        (_, true, _) => json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": level.effort()}}),
        _ => json!({"reasoning_effort": level.effort()}),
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

/// Each event has one of these fields, or one that is not needed.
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
    // The server refuses reasoning that is unsigned, or whose signature covers a message that has changed.
    let reasoning = |block: &Value| match (block.get("redactedContent"), block.get("signature")) {
        _ if call.request.edited => None,
        (Some(redacted), _) => Some(json!({"redactedContent": redacted})),
        (None, signature) => Some(
            json!({"reasoningText": {"text": block["text"].as_str().unwrap_or_default(), "signature": signature?}}),
        ),
    };
    let tool_use = |call: &ToolCall| {
        // The server checks the names of replayed calls too, and a model can invent any.
        let name: String =
            call.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_").chars().take(64).collect();
        json!({"toolUse": {"toolUseId": call.id, "name": name, "input": arguments_object(call)}})
    };
    let reasoning = turn.echo.iter().filter_map(reasoning).map(|content| json!({"reasoningContent": content}));
    reasoning.chain(blocks(call, &turn.content)).chain(turn.calls.iter().map(tool_use)).collect()
}
