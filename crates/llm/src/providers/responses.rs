//! [`Responses`], OpenAI's Responses API. Each event is a [`ResponsesEvent`].
//!
//! We ask the server to store nothing, so each request must replay the model's earlier output items.

use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ArrangedRequest, Protocol, ProtocolFacts, arguments_text, sum_counts};
use crate::framing::Framing;
use crate::message::{AssistantTurn, Content, Message, Part, ToolCall};
use crate::partial_reply::{Finish, PartialReply};
use crate::{Fault, Limits, ModelError, Server, ToolSpec, Usage};

pub struct Responses;

impl Protocol for Responses {
    fn facts(&self) -> ProtocolFacts {
        ProtocolFacts {
            name: "openai",
            base_url: "https://api.openai.com/v1",
            key_variables: &["OPENAI_API_KEY"],
            framing: Framing::ServerSentEvents,
            // At high detail, the server would scale a longer side down to this.
            limits: Limits {
                image_side: 2048,
                image_bytes: 15_000_000,
                request_bytes: 36_000_000,
                images: 500,
                audio: true,
            },
        }
    }

    fn endpoint(&self, http: &reqwest::Client, call: &ArrangedRequest<'_>) -> RequestBuilder {
        http.post(call.server.versioned_url(&["responses"]))
    }

    fn list_models(&self, http: &reqwest::Client, server: &Server) -> Option<RequestBuilder> {
        Some(http.get(server.versioned_url(&["models"])))
    }

    fn takes_images_in_results(&self, _model: &str) -> bool {
        true
    }

    fn body(&self, call: &ArrangedRequest<'_>) -> Value {
        let items = |message: &Message| match message {
            Message::System(_) => Vec::new(),
            Message::Human(content) => vec![json!({"role": "user", "content": parts(call, content)})],
            Message::Assistant(turn) => assistant(turn),
            Message::Tool(result) => {
                let content = &result.content;
                let output = if content.artifact.is_empty() { json!(content.text) } else { parts(call, content) };
                vec![json!({"type": "function_call_output", "call_id": result.call_id, "output": output})]
            }
        };
        let tool = |spec: &ToolSpec| {
            json!({
                "type": "function",
                "name": spec.name,
                "description": spec.description,
                "parameters": spec.parameters,
                "strict": false,
            })
        };
        let format =
            |schema| json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}});
        json!({
            "model": call.model,
            "stream": true,
            "store": false,
            "reasoning": call.request.options.thinking.map(|level| json!({"effort": level.effort()})),
            "instructions": call.system_text(),
            "tools": call.request.tools.iter().map(tool).collect::<Vec<_>>(),
            "input": call.request.messages.iter().flat_map(items).collect::<Vec<_>>(),
            "text": call.request.schema.map(format),
            "temperature": call.request.options.temperature,
            "max_output_tokens": call.request.options.max_tokens,
        })
    }

    fn read(&self, event: &Value, reply: &mut PartialReply) -> serde_json::Result<()> {
        match ResponsesEvent::deserialize(event)? {
            ResponsesEvent::Text { delta } => reply.push_text(Some(&delta)),
            ResponsesEvent::ItemDone { item } => {
                if let OutputItem::FunctionCall { call_id, name, arguments } = OutputItem::deserialize(&item)? {
                    reply.start_call(None, call_id, name).arguments = arguments_text(&arguments);
                }
                reply.echo.push(item);
            }
            ResponsesEvent::Completed { response } => close_reply(reply, response.usage, Finish::Complete),
            ResponsesEvent::Incomplete { response } => {
                let reason = response.incomplete_details.and_then(|details| details.reason).unwrap_or_default();
                let finish = match reason.as_str() {
                    "max_output_tokens" => Finish::Failed(Fault::TokenLimit, String::new()),
                    "content_filter" => Finish::Failed(Fault::Filtered, reason),
                    _ => Finish::Failed(Fault::Cut, reason),
                };
                close_reply(reply, response.usage, finish);
            }
            ResponsesEvent::Failed { response } => {
                let error = ModelError::from_server(200, &response.error.to_string());
                close_reply(reply, response.usage, Finish::Failed(error.fault, error.detail));
            }
            ResponsesEvent::Other => {}
        }
        Ok(())
    }
}

fn close_reply(reply: &mut PartialReply, counts: Option<ResponsesUsage>, finish: Finish) {
    let counts = counts.unwrap_or_default();
    reply.usage = Usage::of_call(sum_counts([counts.input_tokens]), sum_counts([counts.output_tokens]));
    reply.finish = Some(finish);
    reply.closed = true;
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum ResponsesEvent {
    #[serde(rename = "response.output_text.delta", alias = "response.refusal.delta")]
    Text { delta: String },
    #[serde(rename = "response.output_item.done")]
    ItemDone { item: Value },
    #[serde(rename = "response.completed")]
    Completed { response: Response },
    #[serde(rename = "response.incomplete")]
    Incomplete { response: Response },
    #[serde(rename = "response.failed")]
    Failed { response: Response },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum OutputItem {
    FunctionCall {
        call_id: Option<String>,
        name: Option<String>,
        #[serde(default)]
        arguments: Value,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Response {
    usage: Option<ResponsesUsage>,
    incomplete_details: Option<IncompleteDetails>,
    #[serde(default)]
    error: Value,
}

#[derive(Deserialize)]
struct IncompleteDetails {
    reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct ResponsesUsage {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

fn parts(call: &ArrangedRequest<'_>, content: &Content) -> Value {
    let part = |part| match part {
        Part::Text(text) => json!({"type": "input_text", "text": text}),
        Part::Image(image) => {
            let url = call.media.data_url(image.kind().mime(), image.data());
            json!({"type": "input_image", "image_url": url, "detail": "high"})
        }
        Part::Audio(audio) => {
            json!({"type": "input_audio", "audio_url": call.media.data_url(audio.kind().mime(), audio.data())})
        }
    };
    content.parts().map(part).collect()
}

fn assistant(turn: &AssistantTurn) -> Vec<Value> {
    if !turn.echo.is_empty() {
        return turn.echo.clone();
    }
    let mut items = Vec::new();
    if !turn.content.text.is_empty() {
        items.push(json!({"role": "assistant", "content": turn.content.text}));
    }
    for ToolCall { id, name, arguments } in &turn.calls {
        items.push(json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}));
    }
    items
}
