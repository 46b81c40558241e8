//! [`Anthropic`], Anthropic's Messages API. Each event is an [`AnthropicEvent`].

use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ArrangedRequest, Protocol, ProtocolFacts, arguments_object, arguments_text, sum_counts, without_nulls};
use crate::framing::Framing;
use crate::message::{AssistantTurn, Content, Message, Part, ToolCall};
use crate::partial_reply::{Finish, PartialReply, append};
use crate::schema::Dialect;
use crate::{Fault, Limits, Server, Thinking, ToolSpec};

const VERSION_HEADER: (&str, &str) = ("anthropic-version", "2026-10-21");
/// The API requires `max_tokens`. The default is generous, because thinking counts against it.
const DEFAULT_MAX_TOKENS: u32 = 8192;

pub struct Anthropic;

impl Protocol for Anthropic {
    fn facts(&self) -> ProtocolFacts {
        ProtocolFacts {
            name: "anthropic",
            base_url: "https://api.anthropic.com",
            key_variables: &["ANTHROPIC_API_KEY"],
            framing: Framing::ServerSentEvents,
            // The API allows 5 MiB of base64 for an image, and 32 MB for a request. It takes more than 20 images only
            // if they are smaller.
            limits: Limits {
                image_side: 8000,
                image_bytes: 3_900_000,
                request_bytes: 23_000_000,
                images: 20,
                audio: false,
            },
        }
    }

    fn endpoint(&self, http: &reqwest::Client, call: &ArrangedRequest<'_>) -> RequestBuilder {
        let request = http.post(call.server.versioned_url(&["messages"])).header(VERSION_HEADER.0, VERSION_HEADER.1);
        if has_outdated_thinking(call) {
            request.header("anthropic-beta", "thinking-binding-controls-2026-08-01")
        } else {
            request
        }
    }

    fn list_models(&self, http: &reqwest::Client, server: &Server) -> Option<RequestBuilder> {
        Some(http.get(server.versioned_url(&["models"])).header(VERSION_HEADER.0, VERSION_HEADER.1))
    }

    fn takes_images_in_results(&self, _model: &str) -> bool {
        true
    }

    fn schema_dialect(&self, _server: &Server) -> Dialect {
        Dialect::Closed
    }

    fn body(&self, call: &ArrangedRequest<'_>) -> Value {
        let messages = call.alternating_turns("content", |message| match message {
            Message::Assistant(turn) => ("assistant", assistant(call, turn)),
            Message::Tool(result) => {
                let block = json!({
                    "type": "tool_result",
                    "tool_use_id": result.call_id,
                    "content": blocks(call, &result.content),
                    "is_error": result.is_error,
                });
                ("user", vec![block])
            }
            other => ("user", blocks(call, other.content())),
        });
        let drop_outdated = json!({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}});
        let thinking = match call.request.options.thinking {
            _ if has_outdated_thinking(call) => drop_outdated,
            Some(Thinking::Off) => json!({"type": "disabled"}),
            Some(_) => json!({"type": "adaptive"}),
            None => Value::Null,
        };
        let output = without_nulls(json!({
            "format": call.request.schema.map(|schema| json!({"type": "json_schema", "schema": schema})),
            "effort": call.request.options.thinking.filter(|level| *level != Thinking::Off).map(Thinking::effort),
        }));
        let cache = json!({"type": "ephemeral"});
        json!({
            "model": call.model,
            "stream": true,
            "max_tokens": call.request.options.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            // The tools and the system message are the same for every question, so they are always cached.
            "system": call.system_text().map(|text| json!([{"type": "text", "text": text, "cache_control": cache}])),
            "cache_control": call.has_tool_results().then_some(&cache),
            "tools": call.request.tools.iter().map(tool).collect::<Vec<_>>(),
            "messages": messages,
            "thinking": thinking,
            "output_config": (output != json!({})).then_some(output),
        })
    }

    /// Content blocks never interleave, so a delta always belongs to the last block in `echo`.
    fn read(&self, event: &Value, reply: &mut PartialReply) -> serde_json::Result<()> {
        match AnthropicEvent::deserialize(event)? {
            AnthropicEvent::MessageStart { message } => {
                reply.usage.input_tokens = message.usage.unwrap_or_default().all_input_tokens();
            }
            AnthropicEvent::ContentBlockStart { index, content_block } => {
                match AnthropicBlock::deserialize(&content_block)? {
                    AnthropicBlock::ToolUse { id, name } => _ = reply.start_call(index, id, name),
                    AnthropicBlock::Text { text } => reply.push_text(text.as_deref()),
                    AnthropicBlock::Other => {}
                }
                reply.echo.push(content_block);
            }
            AnthropicEvent::ContentBlockDelta { index, delta } => {
                reply.push_text(delta.text.as_deref());
                if let Some(call) = reply.call(index) {
                    call.arguments += &arguments_text(&delta.partial_json);
                }
                if let Some(block) = reply.echo.last_mut() {
                    append(block, "text", delta.text.as_deref());
                    append(block, "thinking", delta.thinking.as_deref());
                    append(block, "signature", delta.signature.as_deref());
                }
            }
            AnthropicEvent::MessageDelta { delta, usage } => {
                let usage = usage.unwrap_or_default();
                // When Ollama serves this protocol, its first event has only an estimate. The real count comes here.
                if usage.input_tokens.is_some_and(|tokens| tokens > 0) {
                    reply.usage.input_tokens = usage.all_input_tokens();
                }
                reply.usage.output_tokens = sum_counts([usage.output_tokens]);
                reply.finish = delta.stop_reason.map(|reason| match reason.as_str() {
                    "end_turn" | "tool_use" | "stop_sequence" => Finish::Complete,
                    "max_tokens" | "model_context_window_exceeded" => Finish::Failed(Fault::TokenLimit, reason),
                    "schema_enforcement_failed" => Finish::Failed(Fault::BrokeSchema, reason),
                    "refusal" => Finish::Failed(Fault::Filtered, reason),
                    _ => Finish::Failed(Fault::Cut, reason),
                });
            }
            AnthropicEvent::MessageStop => reply.closed = true,
            AnthropicEvent::Other => {}
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum AnthropicEvent {
    MessageStart {
        message: StartedMessage,
    },
    ContentBlockStart {
        index: Option<u64>,
        content_block: Value,
    },
    ContentBlockDelta {
        index: Option<u64>,
        delta: AnthropicDelta,
    },
    MessageDelta {
        delta: MessageDelta,
        usage: Option<AnthropicUsage>,
    },
    MessageStop,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct StartedMessage {
    usage: Option<AnthropicUsage>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum AnthropicBlock {
    Text {
        text: Option<String>,
    },
    ToolUse {
        id: Option<String>,
        name: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct AnthropicDelta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    #[serde(default)]
    partial_json: Value,
}

#[derive(Deserialize)]
struct MessageDelta {
    stop_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct AnthropicUsage {
    input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

impl AnthropicUsage {
    fn all_input_tokens(&self) -> u64 {
        sum_counts([self.input_tokens, self.cache_creation_input_tokens, self.cache_read_input_tokens])
    }
}

/// Whether the request replays thinking whose signature may be invalid.
///
/// A thinking block's signature covers everything before it. If any of that has changed, the server refuses the
/// request, unless we allow it to drop the block.
fn has_outdated_thinking(call: &ArrangedRequest<'_>) -> bool {
    let is_thinking = |block: &Value| block["type"] == "thinking" || block["type"] == "redacted_thinking";
    let has_thought =
        |message: &Message| matches!(message, Message::Assistant(turn) if turn.echo.iter().any(is_thinking));
    call.request.edited && call.request.messages.iter().any(has_thought)
}

fn tool(spec: &ToolSpec) -> Value {
    json!({"name": spec.name, "description": spec.description, "input_schema": spec.parameters})
}

fn blocks(call: &ArrangedRequest<'_>, content: &Content) -> Vec<Value> {
    let block = |part| match part {
        Part::Text(text) => Some(json!({"type": "text", "text": text})),
        Part::Image(image) => {
            let source =
                json!({"type": "base64", "media_type": image.kind().mime(), "data": call.media.base64(image.data())});
            Some(json!({"type": "image", "source": source}))
        }
        Part::Audio(_) => None,
    };
    content.parts().filter_map(block).collect()
}

fn assistant(call: &ArrangedRequest<'_>, turn: &AssistantTurn) -> Vec<Value> {
    let tool_use = |call: &ToolCall| {
        let input = arguments_object(call);
        json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
    };
    let mut calls = turn.calls.iter().map(tool_use);
    if turn.echo.is_empty() {
        return blocks(call, &turn.content).into_iter().chain(calls).collect();
    }
    // Replay the blocks in their original order. An echoed `tool_use` block lacks its arguments, which were streamed
    // separately, so the call takes its place. The server refuses a blank text block.
    let replay = |block: &Value| match block["type"].as_str() {
        Some("tool_use") => calls.next(),
        Some("text") if block["text"].as_str().unwrap_or_default().trim().is_empty() => None,
        _ => Some(block.clone()),
    };
    turn.echo.iter().filter_map(replay).collect()
}
