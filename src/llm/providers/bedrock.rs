//! Amazon Bedrock's `ConverseStream`, with a bearer key.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Call, Facts, Protocol, arguments_object, arguments_text, tokens};
use crate::llm::framing::Framing;
use crate::llm::partial_reply::{Finish, PartialReply, append};
use crate::llm::{Fault, Limits, Settings, ToolSpec, Usage};
use crate::message::{AssistantTurn, Content, Message, Part, ToolCall};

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

    fn endpoint(&self, http: &reqwest::Client, call: &Call<'_>) -> RequestBuilder {
        http.post(call.settings.url(&["model", call.model, "converse-stream"]))
    }

    fn list_models(&self, _http: &reqwest::Client, _settings: &Settings) -> Option<RequestBuilder> {
        None
    }

    fn takes_images_in_results(&self, model: &str) -> bool {
        model.contains("claude") || model.contains("nova")
    }

    fn body(&self, call: &Call<'_>) -> Value {
        let messages = call.alternating("content", |message| match message {
            Message::Assistant(turn) => ("assistant", assistant(call, turn)),
            Message::Tool(result) => {
                // `status` is left out, as only some models take it. The text says that a call failed.
                (
                    "user",
                    vec![
                        json!({"toolResult": {"toolUseId": result.call_id, "content": blocks(call, &result.content)}}),
                    ],
                )
            }
            other => ("user", blocks(call, other.content())),
        });
        let tool = |spec: &ToolSpec| json!({"toolSpec": {"name": spec.name, "description": spec.description, "inputSchema": {"json": spec.parameters}}});
        let tools: Vec<_> = call.request.tools.iter().map(tool).collect();
        let format = |schema: &Value| {
            let structure = json!({"jsonSchema": {"name": "answer", "schema": schema.to_string()}});
            json!({"textFormat": {"type": "json_schema", "structure": structure}})
        };
        json!({
            "system": call.system().map(|text| json!([{"text": text}])),
            "toolConfig": (!tools.is_empty()).then(|| json!({"tools": tools})),
            "messages": messages,
            "inferenceConfig": call.settings.max_tokens.map(|max_tokens| json!({"maxTokens": max_tokens})),
            "outputConfig": call.request.schema.map(format),
        })
    }

    fn read(&self, event: &Value, reply: &mut PartialReply) {
        let Some((kind, event)) = event.as_object().and_then(|wrapper| wrapper.iter().next()) else { return };
        let (index, delta) = (event["contentBlockIndex"].as_u64(), &event["delta"]);
        match kind.as_str() {
            "contentBlockStart" if event["start"]["toolUse"].is_object() => {
                reply.start_call(index, &event["start"]["toolUse"]["toolUseId"], &event["start"]["toolUse"]["name"]);
            }
            "contentBlockDelta" if delta["reasoningContent"].is_object() => {
                if reply.echo.last().is_none_or(|block| block["index"] != json!(index)) {
                    reply.echo.push(json!({"index": index}));
                }
                if let Some(block) = reply.echo.last_mut() {
                    for key in ["text", "signature", "redactedContent"] {
                        append(block, key, &delta["reasoningContent"][key]);
                    }
                }
            }
            "contentBlockDelta" => {
                reply.say(&delta["text"]);
                if let Some(call) = reply.call(index) {
                    call.arguments += &arguments_text(&delta["toolUse"]["input"]);
                }
            }
            "messageStop" => {
                reply.finish = Some(match event["stopReason"].as_str().unwrap_or_default() {
                    "end_turn" | "tool_use" | "stop_sequence" => Finish::Complete,
                    reason @ ("max_tokens" | "model_context_window_exceeded") => {
                        Finish::Failed(Fault::TokenLimit, reason.into())
                    }
                    reason @ ("guardrail_intervened" | "content_filtered") => {
                        Finish::Failed(Fault::Filtered, reason.into())
                    }
                    reason => Finish::Failed(Fault::Cut, reason.into()),
                });
            }
            "metadata" => {
                reply.usage = Usage {
                    input_tokens: tokens(
                        &event["usage"],
                        &["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"],
                    ),
                    output_tokens: tokens(&event["usage"], &["outputTokens"]),
                };
                reply.closed = true;
            }
            _ => {}
        }
    }
}

fn blocks(call: &Call<'_>, content: &Content) -> Vec<Value> {
    let file = |format: &str, data| json!({"format": format, "source": {"bytes": call.media.base64(data)}});
    let block = |part| match part {
        Part::Text(text) => json!({"text": text}),
        Part::Image(image) => json!({"image": file(image.kind().name(), image.data())}),
        Part::Audio(audio) => json!({"audio": file(audio.kind().extension(), audio.data())}),
    };
    content.parts().map(block).collect()
}

fn assistant(call: &Call<'_>, turn: &AssistantTurn) -> Vec<Value> {
    let reasoning = |block: &Value| match (block.get("redactedContent"), block.get("signature")) {
        (Some(redacted), _) => json!({"redactedContent": redacted}),
        (None, Some(signature)) => {
            json!({"reasoningText": {"text": block["text"].as_str().unwrap_or_default(), "signature": signature}})
        }
        (None, None) => json!({"reasoningText": {"text": block["text"]}}),
    };
    let tool_use = |call: &ToolCall| {
        // The server checks the names of replayed calls too, and a model can invent any.
        let name: String =
            call.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_").chars().take(64).collect();
        json!({"toolUse": {"toolUseId": call.id, "name": name, "input": arguments_object(call)}})
    };
    let reasoning = turn.echo.iter().map(|block| json!({"reasoningContent": reasoning(block)}));
    reasoning.chain(blocks(call, &turn.content)).chain(turn.calls.iter().map(tool_use)).collect()
}
