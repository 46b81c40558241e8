//! Anthropic's Messages API.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Call, Facts, Protocol, arguments_object, arguments_text, tokens};
use crate::llm::framing::Framing;
use crate::llm::partial_reply::{Finish, PartialReply, append};
use crate::llm::{Fault, Limits, Settings, ToolSpec};
use crate::message::{AssistantTurn, Content, Message, Part, ToolCall};

const VERSION: (&str, &str) = ("anthropic-version", "2026-10-21");
/// The field is required, and thinking counts against it.
const DEFAULT_MAX_TOKENS: u32 = 8192;

pub struct Anthropic;

impl Protocol for Anthropic {
    fn facts(&self) -> Facts {
        Facts {
            name: "anthropic",
            base_url: "https://api.anthropic.com",
            key_variables: &["ANTHROPIC_API_KEY"],
            framing: Framing::ServerSentEvents,
            // 5 MiB of base64 for an image and 32 MB for a request. Past 20 images, sides must be shorter.
            limits: Limits {
                image_side: 8000,
                image_bytes: 3_900_000,
                request_bytes: 23_000_000,
                images: 20,
                audio: false,
            },
        }
    }

    fn endpoint(&self, http: &reqwest::Client, call: &Call<'_>) -> RequestBuilder {
        let request = http.post(call.settings.versioned_url(&["messages"])).header(VERSION.0, VERSION.1);
        match outdates_thinking(call) {
            true => request.header("anthropic-beta", "thinking-binding-controls-2026-08-01"),
            false => request,
        }
    }

    fn list_models(&self, http: &reqwest::Client, settings: &Settings) -> Option<RequestBuilder> {
        Some(http.get(settings.versioned_url(&["models"])).header(VERSION.0, VERSION.1))
    }

    fn takes_images_in_results(&self, _model: &str) -> bool {
        true
    }

    fn body(&self, call: &Call<'_>) -> Value {
        let messages = call.alternating("content", |message| match message {
            Message::Assistant(turn) => ("assistant", assistant(call, turn)),
            Message::Tool(result) => {
                let (id, content) = (&result.call_id, blocks(call, &result.content));
                ("user", vec![json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.is_error})])
            }
            other => ("user", blocks(call, other.content())),
        });
        let tool = |spec: &ToolSpec| json!({"name": spec.name, "description": spec.description, "input_schema": spec.parameters});
        let drop_outdated = json!({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}});
        json!({
            "model": call.model,
            "stream": true,
            "max_tokens": call.settings.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            "system": call.system(),
            "tools": call.request.tools.iter().map(tool).collect::<Vec<_>>(),
            "messages": messages,
            "thinking": outdates_thinking(call).then_some(drop_outdated),
            "output_config": call.request.schema.map(|schema| json!({"format": {"type": "json_schema", "schema": schema}})),
        })
    }

    /// Blocks come one after another, so a delta belongs to the last one of `echo`.
    fn read(&self, event: &Value, reply: &mut PartialReply) {
        let delta = &event["delta"];
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => {
                let counts = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
                reply.usage.input_tokens = tokens(&event["message"]["usage"], &counts);
            }
            "content_block_start" => {
                let block = &event["content_block"];
                if block["type"] == "tool_use" {
                    reply.start_call(event["index"].as_u64(), &block["id"], &block["name"]);
                }
                reply.say(&block["text"]);
                reply.echo.push(block.clone());
            }
            "content_block_delta" => {
                reply.say(&delta["text"]);
                if let Some(call) = reply.call(event["index"].as_u64()) {
                    call.arguments += &arguments_text(&delta["partial_json"]);
                }
                if let Some(block) = reply.echo.last_mut() {
                    ["text", "thinking", "signature"].into_iter().for_each(|key| append(block, key, &delta[key]));
                }
            }
            "message_delta" => {
                reply.usage.output_tokens = tokens(&event["usage"], &["output_tokens"]);
                reply.finish = delta["stop_reason"].as_str().map(|reason| match reason {
                    "end_turn" | "tool_use" | "stop_sequence" => Finish::Complete,
                    "max_tokens" | "model_context_window_exceeded" => Finish::Failed(Fault::TokenLimit, reason.into()),
                    "refusal" => Finish::Failed(Fault::Filtered, reason.into()),
                    _ => Finish::Failed(Fault::Cut, reason.into()),
                });
            }
            "message_stop" => reply.closed = true,
            _ => {}
        }
    }
}

/// A signature binds all that came before it. Once that has changed, the server must be allowed to
/// drop the block, or it refuses the request.
fn outdates_thinking(call: &Call<'_>) -> bool {
    let is_thinking = |block: &Value| block["type"] == "thinking" || block["type"] == "redacted_thinking";
    let has_thought =
        |message: &Message| matches!(message, Message::Assistant(turn) if turn.echo.iter().any(is_thinking));
    call.request.edited && call.request.messages.iter().any(has_thought)
}

fn blocks(call: &Call<'_>, content: &Content) -> Vec<Value> {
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

fn assistant(call: &Call<'_>, turn: &AssistantTurn) -> Vec<Value> {
    let tool_use = |call: &ToolCall| json!({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments_object(call)});
    let mut calls = turn.calls.iter().map(tool_use);
    if turn.echo.is_empty() {
        return blocks(call, &turn.content).into_iter().chain(calls).collect();
    }
    let replay = |block: &Value| match block["type"].as_str() {
        Some("tool_use") => calls.next(),
        Some("text") => block["text"].as_str().filter(|text| !text.trim().is_empty()).map(|_| block.clone()),
        _ => Some(block.clone()),
    };
    turn.echo.iter().filter_map(replay).collect()
}
