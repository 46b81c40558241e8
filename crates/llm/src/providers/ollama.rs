//! [`Ollama`], Ollama's native API. Each event is an [`OllamaEvent`].
//!
//! Unlike Ollama's OpenAI-compatible `/v1`, this API can be told to fail when a request overflows the context, rather
//! than silently drop messages.

use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ASSUMED_LIMITS, ArrangedRequest, Protocol, ProtocolFacts, arguments_object, arguments_text, chat_completions,
    sum_counts, without_nulls,
};
use crate::framing::Framing;
use crate::message::{Message, Part, ToolCall};
use crate::partial_reply::{Finish, PartialReply};
use crate::schema::Dialect;
use crate::{Fault, Server, Thinking, Usage};

/// By default, Ollama unloads a model after five idle minutes, and the next question waits for it.
const KEEP_LOADED: &str = "24h";

pub struct Ollama;

impl Protocol for Ollama {
    fn facts(&self) -> ProtocolFacts {
        ProtocolFacts {
            name: "ollama",
            base_url: "http://127.0.0.1:11434",
            key_variables: &["OLLAMA_API_KEY"],
            framing: Framing::JsonLines,
            limits: ASSUMED_LIMITS,
        }
    }

    fn endpoint(&self, http: &reqwest::Client, call: &ArrangedRequest<'_>) -> RequestBuilder {
        http.post(call.server.url(&["api", "chat"]))
    }

    fn list_models(&self, http: &reqwest::Client, server: &Server) -> Option<RequestBuilder> {
        Some(http.get(server.url(&["api", "tags"])))
    }

    fn takes_images_in_results(&self, _model: &str) -> bool {
        false
    }

    fn schema_dialect(&self, _server: &Server) -> Dialect {
        Dialect::Grammar
    }

    fn body(&self, call: &ArrangedRequest<'_>) -> Value {
        let options = without_nulls(json!({
            "num_ctx": call.request.options.context_tokens,
            "num_predict": call.request.options.max_tokens,
            "temperature": call.request.options.temperature,
        }));
        let think = match call.request.options.thinking {
            None => Value::Null,
            Some(Thinking::Off) => json!(false),
            Some(level) => json!(level.effort()),
        };
        json!({
            "model": call.model,
            "stream": true,
            "truncate": false,
            "shift": false,
            "keep_alive": KEEP_LOADED,
            "think": think,
            "options": options,
            "tools": call.request.tools.iter().map(chat_completions::tool).collect::<Vec<_>>(),
            "messages": call.request.messages.iter().flat_map(|each| messages(call, each)).collect::<Vec<_>>(),
            "format": call.request.schema,
        })
    }

    fn read(&self, event: &Value, reply: &mut PartialReply) -> serde_json::Result<()> {
        let event = OllamaEvent::deserialize(event)?;
        if let Some(message) = event.message {
            reply.push_text(message.content.as_deref());
            reply.echo.extend(message.thinking.map(Value::from));
            for call in message.tool_calls.into_iter().flatten() {
                let function = call.function.unwrap_or_default();
                reply.start_call(None, call.id, function.name).arguments = arguments_text(&function.arguments);
            }
        }
        if event.done == Some(true) {
            reply.usage = Usage::of_call(sum_counts([event.prompt_eval_count]), sum_counts([event.eval_count]));
            reply.finish = Some(match event.done_reason.as_deref() {
                Some("length") => {
                    Finish::Failed(Fault::TokenLimit, "the context may be full; if so, raise llm.context_tokens".into())
                }
                _ => Finish::Complete,
            });
            reply.closed = true;
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct OllamaEvent {
    message: Option<ReplyMessage>,
    done: Option<bool>,
    done_reason: Option<String>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
}

#[derive(Deserialize)]
struct ReplyMessage {
    content: Option<String>,
    thinking: Option<String>,
    tool_calls: Option<Vec<chat_completions::CallFragment>>,
}

/// Converts a message into one or more of Ollama's.
///
/// Ollama puts a message's files side by side before its text, and some models then mistake two pictures of the same
/// size for a single picture. So each file but the last goes in a message of its own, with its caption.
fn messages(call: &ArrangedRequest<'_>, message: &Message) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut lines = Vec::new();
    let mut files = Vec::new();
    let artifact = &message.content().artifact;
    let mut files_left = artifact.images.len() + artifact.audios.len();
    for part in message.content().parts() {
        match part {
            Part::Text(text) => lines.push(text),
            Part::Image(image) => files.push(call.media.base64(image.data())),
            Part::Audio(audio) => files.push(call.media.base64(audio.data())),
        }
        if !files.is_empty() && files_left > 1 {
            files_left -= 1;
            messages.push(one_message(message, lines.join("\n"), json!(files)));
            lines.clear();
            files.clear();
        }
    }
    messages.push(one_message(message, lines.join("\n"), json!(files)));
    messages
}

fn one_message(message: &Message, text: String, files: Value) -> Value {
    match message {
        Message::System(_) => json!({"role": "system", "content": text}),
        Message::Human(_) => json!({"role": "user", "content": text, "images": files}),
        Message::Assistant(turn) => {
            let call = |call: &ToolCall| {
                let function = json!({"name": call.name, "arguments": arguments_object(call)});
                json!({"id": call.id, "function": function})
            };
            let calls: Vec<_> = turn.calls.iter().map(call).collect();
            let thinking: String = turn.echo.iter().filter_map(Value::as_str).collect();
            json!({"role": "assistant", "content": text, "thinking": thinking, "tool_calls": calls})
        }
        Message::Tool(result) => {
            json!({"role": "tool", "content": text, "tool_name": result.name, "tool_call_id": result.call_id})
        }
    }
}
