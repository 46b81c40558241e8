//! OpenAI's Responses API. Nothing is stored there, so each request replays the model's items.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Call, Facts, Protocol, arguments_text, tokens};
use crate::llm::framing::Framing;
use crate::llm::partial_reply::{Finish, PartialReply};
use crate::llm::{Fault, Limits, ModelError, Settings, ToolSpec, Usage};
use crate::message::{AssistantTurn, Content, Message, Part};

pub struct Responses;

impl Protocol for Responses {
    fn facts(&self) -> Facts {
        Facts {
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

    fn endpoint(&self, http: &reqwest::Client, call: &Call<'_>) -> RequestBuilder {
        http.post(call.settings.versioned_url(&["responses"]))
    }

    fn list_models(&self, http: &reqwest::Client, settings: &Settings) -> Option<RequestBuilder> {
        Some(http.get(settings.versioned_url(&["models"])))
    }

    fn takes_images_in_results(&self, _model: &str) -> bool {
        true
    }

    fn body(&self, call: &Call<'_>) -> Value {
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
        let tool = |ToolSpec { name, description, parameters }: &ToolSpec| json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": false});
        let format =
            |schema| json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}});
        json!({
            "model": call.model,
            "stream": true,
            "store": false,
            "instructions": call.system(),
            "tools": call.request.tools.iter().map(tool).collect::<Vec<_>>(),
            "input": call.request.messages.iter().flat_map(items).collect::<Vec<_>>(),
            "text": call.request.schema.map(format),
            "max_output_tokens": call.settings.max_tokens,
        })
    }

    fn read(&self, event: &Value, reply: &mut PartialReply) {
        let response = &event["response"];
        let finish = match event["type"].as_str().unwrap_or_default() {
            "response.output_text.delta" | "response.refusal.delta" => return reply.say(&event["delta"]),
            "response.output_item.done" => {
                let item = &event["item"];
                if item["type"] == "function_call" {
                    reply.start_call(None, &item["call_id"], &item["name"]).arguments =
                        arguments_text(&item["arguments"]);
                }
                return reply.echo.push(item.clone());
            }
            "response.completed" => Finish::Complete,
            "response.incomplete" => match response["incomplete_details"]["reason"].as_str() {
                Some("max_output_tokens") => Finish::Failed(Fault::TokenLimit, String::new()),
                Some(reason @ "content_filter") => Finish::Failed(Fault::Filtered, reason.into()),
                reason => Finish::Failed(Fault::Cut, reason.unwrap_or_default().into()),
            },
            "response.failed" => {
                let error = ModelError::from_server(200, &response["error"].to_string());
                Finish::Failed(error.fault, error.detail)
            }
            _ => return,
        };
        let usage = &response["usage"];
        reply.usage =
            Usage { input_tokens: tokens(usage, &["input_tokens"]), output_tokens: tokens(usage, &["output_tokens"]) };
        (reply.finish, reply.closed) = (Some(finish), true);
    }
}

fn parts(call: &Call<'_>, content: &Content) -> Value {
    let part = |part| match part {
        Part::Text(text) => json!({"type": "input_text", "text": text}),
        Part::Image(image) => {
            json!({"type": "input_image", "image_url": call.media.data_url(image.kind().mime(), image.data()), "detail": "high"})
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
    let text = (!turn.content.text.is_empty()).then(|| json!({"role": "assistant", "content": turn.content.text}));
    let calls = turn.calls.iter();
    let calls = calls.map(
        |call| json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}),
    );
    text.into_iter().chain(calls).collect()
}
