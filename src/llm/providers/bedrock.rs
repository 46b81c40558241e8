//! Amazon Bedrock's `ConverseStream`, with a bearer key.

use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Facts, Protocol, arguments_object, arguments_text, total, without_nulls};
use crate::llm::framing::Framing;
use crate::llm::partial_reply::{Finish, PartialReply, append};
use crate::llm::{Fault, Limits, Server, ToolSpec, Usage};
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
        http.post(call.server.url(&["model", call.model, "converse-stream"]))
    }

    fn list_models(&self, _http: &reqwest::Client, _server: &Server) -> Option<RequestBuilder> {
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
        let inference = without_nulls(json!({"maxTokens": options.max_tokens, "temperature": options.temperature}));
        json!({
            "system": call.system().map(|text| json!([{"text": text}])),
            "toolConfig": (!tools.is_empty()).then(|| json!({"tools": tools})),
            "messages": messages,
            "inferenceConfig": (inference != json!({})).then_some(inference),
            "outputConfig": call.request.schema.map(format),
        })
    }

    fn read(&self, event: &Value, reply: &mut PartialReply) -> serde_json::Result<()> {
        let event = Event::deserialize(event)?;
        if let Some(BlockStart { content_block_index, start }) = event.content_block_start
            && let Some(tool) = start.tool_use
        {
            reply.start_call(content_block_index, tool.tool_use_id, tool.name);
        }
        if let Some(BlockDelta { content_block_index, delta }) = event.content_block_delta {
            read_delta(content_block_index, delta, reply);
        }
        if let Some(MessageStop { stop_reason }) = event.message_stop {
            reply.finish = Some(match stop_reason.as_str() {
                "end_turn" | "tool_use" | "stop_sequence" => Finish::Complete,
                "max_tokens" | "model_context_window_exceeded" => Finish::Failed(Fault::TokenLimit, stop_reason),
                "guardrail_intervened" | "content_filtered" => Finish::Failed(Fault::Filtered, stop_reason),
                _ => Finish::Failed(Fault::Cut, stop_reason),
            });
        }
        if let Some(metadata) = event.metadata {
            let counts = metadata.usage.unwrap_or_default();
            reply.usage = Usage {
                input_tokens: total([
                    counts.input_tokens,
                    counts.cache_read_input_tokens,
                    counts.cache_write_input_tokens,
                ]),
                output_tokens: total([counts.output_tokens]),
            };
            reply.closed = true;
        }
        Ok(())
    }
}

fn read_delta(index: Option<u64>, delta: Block, reply: &mut PartialReply) {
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
struct Event {
    content_block_start: Option<BlockStart>,
    content_block_delta: Option<BlockDelta>,
    message_stop: Option<MessageStop>,
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlockStart {
    content_block_index: Option<u64>,
    start: Block,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BlockDelta {
    content_block_index: Option<u64>,
    delta: Block,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block {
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
struct Metadata {
    usage: Option<TokenCounts>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TokenCounts {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_write_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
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
