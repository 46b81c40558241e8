//! Ollama's own API. Unlike its `/v1`, it can be told to fail rather than drop what does not fit.

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{Call, Facts, Protocol, arguments_object, arguments_text, chat_completions, items, tokens};
use crate::llm::framing::Framing;
use crate::llm::partial_reply::{Finish, PartialReply};
use crate::llm::{Fault, Limits, Settings, Usage};
use crate::message::{Message, Part, ToolCall};

pub struct Ollama;

impl Protocol for Ollama {
    fn facts(&self) -> Facts {
        Facts {
            name: "ollama",
            base_url: "http://127.0.0.1:11434",
            key_variables: &["OLLAMA_API_KEY"],
            framing: Framing::JsonLines,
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
        http.post(call.settings.url(&["api", "chat"]))
    }

    fn list_models(&self, http: &reqwest::Client, settings: &Settings) -> Option<RequestBuilder> {
        Some(http.get(settings.url(&["api", "tags"])))
    }

    fn takes_images_in_results(&self, _model: &str) -> bool {
        false
    }

    fn body(&self, call: &Call<'_>) -> Value {
        let mut options = json!({"num_ctx": call.settings.context_tokens});
        if let Some(max_tokens) = call.settings.max_tokens {
            options["num_predict"] = max_tokens.into();
        }
        json!({
            "model": call.model,
            "stream": true,
            "truncate": false,
            "shift": false,
            "options": options,
            "tools": call.request.tools.iter().map(chat_completions::tool).collect::<Vec<_>>(),
            "messages": call.request.messages.iter().map(|each| message(call, each)).collect::<Vec<_>>(),
            "format": call.request.schema,
        })
    }

    fn read(&self, event: &Value, reply: &mut PartialReply) {
        let message = &event["message"];
        reply.say(&message["content"]);
        reply.echo.extend(message.get("thinking").cloned());
        for call in items(&message["tool_calls"]) {
            let function = &call["function"];
            reply.start_call(None, &call["id"], &function["name"]).arguments = arguments_text(&function["arguments"]);
        }
        if event["done"] == true {
            reply.usage = Usage {
                input_tokens: tokens(event, &["prompt_eval_count"]),
                output_tokens: tokens(event, &["eval_count"]),
            };
            let was_cut = event["done_reason"] == "length";
            reply.finish =
                Some(if was_cut { Finish::Failed(Fault::TokenLimit, String::new()) } else { Finish::Complete });
            reply.closed = true;
        }
    }
}

fn message(call: &Call<'_>, message: &Message) -> Value {
    let (mut lines, mut files) = (Vec::new(), Vec::new());
    for part in message.content().parts() {
        match part {
            Part::Text(text) => lines.push(text),
            Part::Image(image) => files.push(call.media.base64(image.data())),
            Part::Audio(audio) => files.push(call.media.base64(audio.data())),
        }
    }
    let text = lines.join("\n");
    match message {
        Message::System(_) => json!({"role": "system", "content": text}),
        Message::Human(_) => json!({"role": "user", "content": text, "images": files}),
        Message::Assistant(turn) => {
            let call = |call: &ToolCall| json!({"function": {"name": call.name, "arguments": arguments_object(call)}});
            let calls: Vec<_> = turn.calls.iter().map(call).collect();
            let thinking: String = turn.echo.iter().filter_map(Value::as_str).collect();
            json!({"role": "assistant", "content": text, "thinking": thinking, "tool_calls": calls})
        }
        Message::Tool(result) => json!({"role": "tool", "content": text, "tool_name": result.name}),
    }
}
