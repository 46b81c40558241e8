//! [`ChatCompletions`], the protocol of OpenAI-compatible servers. Each event is a [`CompletionChunk`].
//!
//! Events are parsed leniently, because each server departs from the protocol in its own way.

use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{ASSUMED_LIMITS, ArrangedRequest, Protocol, ProtocolFacts, arguments_object, arguments_text, sum_counts};
use crate::framing::Framing;
use crate::message::{AssistantTurn, Content, Message, Part, ToolCall};
use crate::partial_reply::{Finish, PartialReply};
use crate::schema::Dialect;
use crate::{Fault, Server, Thinking, ToolSpec, Usage};

pub struct ChatCompletions;

impl Protocol for ChatCompletions {
    fn facts(&self) -> ProtocolFacts {
        ProtocolFacts {
            name: "openai-compatible",
            base_url: "http://127.0.0.1:8080/v1",
            key_variables: &[],
            framing: Framing::ServerSentEvents,
            limits: ASSUMED_LIMITS,
        }
    }

    fn endpoint(&self, http: &reqwest::Client, call: &ArrangedRequest<'_>) -> RequestBuilder {
        http.post(url(call.server, &["chat", "completions"]))
    }

    fn list_models(&self, http: &reqwest::Client, server: &Server) -> Option<RequestBuilder> {
        Some(http.get(url(server, &["models"])))
    }

    fn authorise(&self, request: RequestBuilder, server: &Server, key: &str) -> RequestBuilder {
        if is_azure(server) { request.header("api-key", key) } else { request.bearer_auth(key) }
    }

    fn takes_images_in_results(&self, _model: &str) -> bool {
        false
    }

    fn schema_dialect(&self, server: &Server) -> Dialect {
        if is_openai(server) { Dialect::ObjectAtRoot } else { Dialect::Grammar }
    }

    fn body(&self, call: &ArrangedRequest<'_>) -> Value {
        let message = |message: &Message| match message {
            Message::System(content) => json!({"role": "system", "content": content.text}),
            Message::Human(content) => json!({"role": "user", "content": user_content(call, content)}),
            Message::Assistant(turn) => assistant(turn),
            Message::Tool(result) => {
                json!({"role": "tool", "tool_call_id": result.call_id, "content": result.content.text})
            }
        };
        let format = |schema| json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
        // Local servers read only the old name, and OpenAI's newer models only the new one.
        let max_tokens = if is_openai(call.server) { "max_completion_tokens" } else { "max_tokens" };
        let thinking = call.request.options.thinking;
        // llama.cpp and vLLM control thinking through `chat_template_kwargs`, which hosted servers refuse.
        // We take plain HTTP as the sign of a local server.
        let template_arguments = match thinking {
            Some(level) if call.server.base_url.scheme() == "http" => {
                json!({"enable_thinking": level != Thinking::Off})
            }
            _ => Value::Null,
        };
        json!({
            "reasoning_effort": thinking.map(Thinking::effort),
            "chat_template_kwargs": template_arguments,
            "model": call.model,
            "stream": true,
            "stream_options": {"include_usage": true},
            "tools": call.request.tools.iter().map(tool).collect::<Vec<_>>(),
            "messages": call.request.messages.iter().map(message).collect::<Vec<_>>(),
            "response_format": call.request.schema.map(format),
            "temperature": call.request.options.temperature,
            max_tokens: call.request.options.max_tokens,
        })
    }

    fn read(&self, event: &Value, reply: &mut PartialReply) -> serde_json::Result<()> {
        let chunk = CompletionChunk::deserialize(event)?;
        if let Some(counts) = chunk.usage {
            reply.usage = Usage::of_call(sum_counts([counts.prompt_tokens]), sum_counts([counts.completion_tokens]));
        }
        let Some(choice) = chunk.choices.into_iter().flatten().next() else { return Ok(()) };
        if let Some(delta) = choice.delta.or(choice.message) {
            read_delta(delta, reply);
        }
        if let Some(reason) = choice.finish_reason.filter(|reason| !reason.is_empty()) {
            reply.finish = Some(match reason.as_str() {
                "length" | "model_length" | "max_tokens" => Finish::Failed(Fault::TokenLimit, String::new()),
                "repetition" => Finish::Failed(Fault::Malformed, "it kept repeating itself".into()),
                "error" | "abort" | "insufficient_system_resource" => Finish::Failed(Fault::Cut, reason),
                _ if reason.starts_with("content_filter") => Finish::Failed(Fault::Filtered, reason),
                _ => Finish::Complete,
            });
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct CompletionChunk {
    choices: Option<Vec<Choice>>,
    usage: Option<CompletionUsage>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// A server that does not stream sends this instead of `delta`.
    message: Option<Delta>,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<DeltaContent>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<Value>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<CallFragment>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum DeltaContent {
    Text(String),
    /// From Mistral's reasoning models.
    Parts(Vec<ContentPart>),
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ContentPart {
    Text {
        text: String,
    },
    #[serde(other)]
    Other,
}

/// A piece of a tool call. Ollama's own API sends whole calls in the same form.
#[derive(Deserialize)]
pub struct CallFragment {
    index: Option<u64>,
    pub id: Option<String>,
    pub function: Option<Function>,
    /// Gemini's signature, which must be sent back.
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
pub struct Function {
    pub name: Option<String>,
    #[serde(default)]
    pub arguments: Value,
}

#[derive(Deserialize)]
struct CompletionUsage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
}

fn read_delta(delta: Delta, reply: &mut PartialReply) {
    match delta.content {
        Some(DeltaContent::Text(text)) => reply.push_text(Some(&text)),
        Some(DeltaContent::Parts(parts)) => {
            for part in parts {
                if let ContentPart::Text { text } = part {
                    reply.push_text(Some(&text));
                }
            }
        }
        None => {}
    }
    reply.push_text(delta.refusal.as_deref());
    reply.echo.extend(delta.reasoning_content.map(|text| json!({"reasoning_content": text})));
    reply.echo.extend(delta.reasoning.filter(Value::is_string).map(|text| json!({"reasoning": text})));
    reply.echo.extend(delta.reasoning_details.into_iter().flatten().map(|item| json!({"reasoning_detail": item})));
    for fragment in delta.tool_calls.into_iter().flatten() {
        read_call(fragment, reply);
    }
}

/// An endpoint's URL. `/v1` is added only if the base URL has no path, as compatible servers use many different paths.
fn url(server: &Server, segments: &[&str]) -> Url {
    if server.base_url.path() == "/" { server.versioned_url(segments) } else { server.url(segments) }
}

fn is_azure(server: &Server) -> bool {
    server.base_url.host_str().is_some_and(|host| host.ends_with(".azure.com"))
        || server.base_url.path().starts_with("/openai/deployments/")
}

fn is_openai(server: &Server) -> bool {
    is_azure(server) || server.base_url.host_str().is_some_and(|host| host.ends_with("api.openai.com"))
}

/// A tool's declaration. Ollama's native API uses the same form.
pub fn tool(spec: &ToolSpec) -> Value {
    let function = json!({"name": spec.name, "description": spec.description, "parameters": spec.parameters});
    json!({"type": "function", "function": function})
}

fn user_content(call: &ArrangedRequest<'_>, content: &Content) -> Value {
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
        // Chat templates parse the arguments of earlier calls, and fail if the model wrote invalid JSON there.
        let function = json!({"name": call.name, "arguments": arguments_object(call).to_string()});
        let entry = calls.push_mut(json!({"id": call.id, "type": "function", "function": function}));
        if let Some(echo) = turn.echo.iter().find(|echo| echo["call"] == position) {
            entry["extra_content"] = echo["extra_content"].clone();
        }
    }
    let reasoning: Vec<_> = turn.echo.iter().filter_map(|echo| echo.get("reasoning_detail").cloned()).collect();
    // Kimi and DeepSeek refuse a tool call without its reasoning. We send it back in the field in which it arrived.
    if reasoning.is_empty() && !calls.is_empty() {
        for key in ["reasoning_content", "reasoning"] {
            let pieces: Vec<_> = turn.echo.iter().filter_map(|echo| echo[key].as_str()).collect();
            if !pieces.is_empty() {
                message[key] = pieces.concat().into();
            }
        }
    }
    for (key, list) in [("tool_calls", calls), ("reasoning_details", reasoning)] {
        if !list.is_empty() {
            message[key] = list.into();
        }
    }
    message
}

/// Adds a fragment to the call that it continues, or starts a new call with it.
fn read_call(fragment: CallFragment, reply: &mut PartialReply) {
    let CallFragment { index, id, function, extra_content } = fragment;
    let Function { name, arguments } = function.unwrap_or_default();
    let continues = reply.call(index).is_some_and(|open| continues_call(open, id.as_deref(), name.as_deref()));
    if !continues {
        reply.start_call(index, id, name);
    }
    if let Some(open) = reply.call(index) {
        open.arguments += &arguments_text(&arguments);
    }
    if let Some(extra) = extra_content {
        reply.echo.push(json!({"call": reply.calls.len() - 1, "extra_content": extra}));
    }
}

/// Whether a fragment with this id and name belongs to the `open` call.
///
/// Neither index nor id is enough to tell. Some gateways omit the index or use the same one for every call, and some
/// change the id with each fragment. So a fragment with a name starts a new call, unless it only repeats the name of a
/// call whose arguments are unfinished.
fn continues_call(open: &ToolCall, id: Option<&str>, name: Option<&str>) -> bool {
    let Some(name) = name.filter(|name| !name.is_empty()) else { return true };
    let is_whole = serde_json::from_str::<Value>(&open.arguments).is_ok();
    let has_other_id = id.is_some_and(|id| !id.is_empty() && id != open.id);
    // A call without arguments never looks whole, so only a new id shows that the same tool is being called again.
    let is_second_call = has_other_id && open.arguments.is_empty();
    name == open.name && !is_whole && !is_second_call
}
