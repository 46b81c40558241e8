//! Chat Completions, read leniently, as each compatible server bends it another way.

use reqwest::RequestBuilder;
use serde_json::{Value, json};
use url::Url;

use super::{Call, Facts, Protocol, arguments_object, arguments_text, items, tokens};
use crate::llm::framing::Framing;
use crate::llm::partial_reply::{Finish, PartialReply};
use crate::llm::{Fault, Limits, Settings, ToolSpec, Usage};
use crate::message::{AssistantTurn, Content, Message, Part};

pub struct ChatCompletions;

impl Protocol for ChatCompletions {
    fn facts(&self) -> Facts {
        Facts {
            name: "openai-compatible",
            base_url: "http://127.0.0.1:8080/v1",
            key_variables: &[],
            framing: Framing::ServerSentEvents,
            // The server is unknown. These are OpenAI's limit for an image, and llama.cpp's for a request.
            limits: Limits {
                image_side: 16_384,
                image_bytes: 15_000_000,
                request_bytes: 75_000_000,
                images: 500,
                audio: true,
            },
        }
    }

    fn endpoint(&self, http: &reqwest::Client, call: &Call<'_>) -> RequestBuilder {
        http.post(url(call.settings, &["chat", "completions"]))
    }

    fn list_models(&self, http: &reqwest::Client, settings: &Settings) -> Option<RequestBuilder> {
        Some(http.get(url(settings, &["models"])))
    }

    fn authorise(&self, request: RequestBuilder, settings: &Settings, key: &str) -> RequestBuilder {
        if is_azure(settings) { request.header("api-key", key) } else { request.bearer_auth(key) }
    }

    fn takes_images_in_results(&self, _model: &str) -> bool {
        false
    }

    fn body(&self, call: &Call<'_>) -> Value {
        let message = |message: &Message| match message {
            Message::System(content) => json!({"role": "system", "content": content.text}),
            Message::Human(content) => json!({"role": "user", "content": user_content(call, content)}),
            Message::Assistant(turn) => assistant(turn),
            Message::Tool(result) => {
                json!({"role": "tool", "tool_call_id": result.call_id, "content": result.content.text})
            }
        };
        let format = |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
        // Local servers read only the old name, and Azure's newer models only the new one.
        let max_tokens = if is_azure(call.settings) { "max_completion_tokens" } else { "max_tokens" };
        json!({
            "model": call.model,
            "stream": true,
            "stream_options": {"include_usage": true},
            "tools": call.request.tools.iter().map(tool).collect::<Vec<_>>(),
            "messages": call.request.messages.iter().map(message).collect::<Vec<_>>(),
            "response_format": call.request.schema.map(format),
            max_tokens: call.settings.max_tokens,
        })
    }

    fn read(&self, event: &Value, reply: &mut PartialReply) {
        if let usage @ Value::Object(_) = &event["usage"] {
            reply.usage = Usage {
                input_tokens: tokens(usage, &["prompt_tokens"]),
                output_tokens: tokens(usage, &["completion_tokens"]),
            };
        }
        let choice = &event["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        reply.say(&delta["content"]);
        reply.say(&delta["refusal"]);
        // Mistral's reasoning models send a list of typed chunks.
        items(&delta["content"])
            .iter()
            .filter(|chunk| chunk["type"] == "text")
            .for_each(|chunk| reply.say(&chunk["text"]));
        reply.echo.extend(items(&delta["reasoning_details"]).iter().map(|item| json!({"reasoning_detail": item})));
        items(&delta["tool_calls"]).iter().for_each(|fragment| read_call(fragment, reply));
        reply.finish = Some(match choice["finish_reason"].as_str() {
            None | Some("") => return,
            Some("length" | "model_length" | "max_tokens") => Finish::Failed(Fault::TokenLimit, String::new()),
            Some(reason) if reason.starts_with("content_filter") => Finish::Failed(Fault::Filtered, reason.into()),
            Some(reason @ ("error" | "abort" | "insufficient_system_resource")) => {
                Finish::Failed(Fault::Cut, reason.into())
            }
            Some(_) => Finish::Complete,
        });
    }
}

fn url(settings: &Settings, segments: &[&str]) -> Url {
    if settings.base_url.path() == "/" { settings.versioned_url(segments) } else { settings.url(segments) }
}

fn is_azure(settings: &Settings) -> bool {
    settings.base_url.host_str().is_some_and(|host| host.ends_with(".azure.com"))
        || settings.base_url.path().starts_with("/openai/deployments/")
}

pub fn tool(spec: &ToolSpec) -> Value {
    json!({"type": "function", "function": {"name": spec.name, "description": spec.description, "parameters": spec.parameters}})
}

fn user_content(call: &Call<'_>, content: &Content) -> Value {
    if content.artifact.is_empty() {
        return json!(content.text);
    }
    let part = |part| match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Image(image) => {
            let url = call.media.data_url(image.kind().mime(), image.data());
            json!({"type": "image_url", "image_url": {"url": url, "detail": "high"}})
        }
        Part::Audio(audio) => {
            let input = json!({"data": call.media.base64(audio.data()), "format": audio.kind().extension()});
            json!({"type": "input_audio", "input_audio": input})
        }
    };
    content.parts().map(part).collect()
}

fn assistant(turn: &AssistantTurn) -> Value {
    let mut message = json!({"role": "assistant", "content": turn.content.text});
    let mut calls = Vec::new();
    for (position, call) in turn.calls.iter().enumerate() {
        // Chat templates parse the arguments, and fail on the broken ones that a model once wrote.
        let function = json!({"name": call.name, "arguments": arguments_object(call).to_string()});
        let entry = calls.push_mut(json!({"id": call.id, "type": "function", "function": function}));
        if let Some(echo) = turn.echo.iter().find(|echo| echo["call"] == position) {
            entry["extra_content"] = echo["extra_content"].clone();
        }
    }
    let reasoning: Vec<_> = turn.echo.iter().filter_map(|echo| echo.get("reasoning_detail").cloned()).collect();
    for (key, list) in [("tool_calls", calls), ("reasoning_details", reasoning)] {
        if !list.is_empty() {
            message[key] = list.into();
        }
    }
    message
}

/// Neither index nor id can be trusted: gateways omit the one, repeat it for every call, or change
/// the other with each fragment. A name starts a call, unless it only repeats the open call's.
fn read_call(fragment: &Value, reply: &mut PartialReply) {
    let (index, id, function) = (fragment["index"].as_u64(), &fragment["id"], &fragment["function"]);
    let name = function["name"].as_str().filter(|name| !name.is_empty());
    let continues = reply.call(index).is_some_and(|open| {
        let is_whole = || serde_json::from_str::<Value>(&open.arguments).is_ok();
        let has_other_id = id.as_str().is_some_and(|id| !id.is_empty() && id != open.id);
        name.is_none_or(|name| name == open.name && !is_whole() && !(has_other_id && open.arguments.is_empty()))
    });
    if !continues {
        reply.start_call(index, id, &function["name"]);
    }
    if let Some(open) = reply.call(index) {
        open.arguments += &arguments_text(&function["arguments"]);
    }
    if let extra @ Value::Object(_) = &fragment["extra_content"] {
        reply.echo.push(json!({"call": reply.calls.len() - 1, "extra_content": extra}));
    }
}
