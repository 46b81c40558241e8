//! The wire protocols. Each file maps messages to one provider's JSON, and its events back.

mod anthropic;
mod bedrock;
mod chat_completions;
mod gemini;
mod ollama;
mod responses;

use std::fmt;

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::body::Media;
use super::framing::Framing;
use super::partial_reply::PartialReply;
use super::schema::Dialect;
use super::{Limits, Request, Server};
use crate::message::{Message, ToolCall};

/// A wire protocol. It prints as its name in lower case, such as `openai-compatible`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    /// Chat Completions, as llama.cpp, vLLM and most other servers speak it.
    OpenAiCompatible,
    /// OpenAI's Responses.
    OpenAi,
    /// Anthropic's Messages.
    Anthropic,
    /// Google's Gemini API.
    Gemini,
    /// Ollama's own.
    Ollama,
    /// Amazon Bedrock's Converse.
    Bedrock,
}

impl Provider {
    /// All providers, the default first.
    pub const ALL: [Self; 6] =
        [Self::OpenAiCompatible, Self::OpenAi, Self::Anthropic, Self::Gemini, Self::Ollama, Self::Bedrock];

    /// The provider's own server. `{region}` stands for an AWS region.
    pub fn base_url(self) -> &'static str {
        self.protocol().facts().base_url
    }

    /// The variables in which its key is usually kept.
    pub fn key_variables(self) -> &'static [&'static str] {
        self.protocol().facts().key_variables
    }

    pub(super) fn protocol(self) -> &'static dyn Protocol {
        match self {
            Self::OpenAiCompatible => &chat_completions::ChatCompletions,
            Self::OpenAi => &responses::Responses,
            Self::Anthropic => &anthropic::Anthropic,
            Self::Gemini => &gemini::Gemini,
            Self::Ollama => &ollama::Ollama,
            Self::Bedrock => &bedrock::Bedrock,
        }
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.protocol().facts().name)
    }
}

pub struct Facts {
    pub name: &'static str,
    pub base_url: &'static str,
    pub key_variables: &'static [&'static str],
    pub framing: Framing,
    pub limits: Limits,
}

/// One request, with its media already where the protocol takes them.
pub struct ArrangedRequest<'a> {
    pub request: Request<'a>,
    pub model: &'a str,
    pub server: &'a Server,
    pub media: &'a Media,
}

pub trait Protocol: Sync {
    fn facts(&self) -> Facts;

    fn endpoint(&self, http: &reqwest::Client, call: &ArrangedRequest<'_>) -> RequestBuilder;

    fn list_models(&self, http: &reqwest::Client, server: &Server) -> Option<RequestBuilder>;

    fn authorise(&self, request: RequestBuilder, _server: &Server, key: &str) -> RequestBuilder {
        request.bearer_auth(key)
    }

    fn takes_images_in_results(&self, model: &str) -> bool;

    fn schema_dialect(&self, _server: &Server) -> Dialect {
        Dialect::ObjectAtRoot
    }

    /// Top-level fields that are null or an empty list are left out of the request.
    fn body(&self, call: &ArrangedRequest<'_>) -> Value;

    /// Adds one event of the stream to the reply. Events of unknown kinds are skipped.
    fn read(&self, event: &Value, reply: &mut PartialReply) -> serde_json::Result<()>;
}

impl ArrangedRequest<'_> {
    /// All system messages as one text, if there is any.
    fn system(&self) -> Option<String> {
        let system = self.request.messages.iter().filter(|message| matches!(message, Message::System(_)));
        let text = system.map(|message| message.content().text.as_str()).collect::<Vec<_>>().join("\n\n");
        (!text.trim().is_empty()).then_some(text)
    }

    /// Whether the model has begun to use tools. It may well go on, so the transcript is then worth caching.
    fn has_results(&self) -> bool {
        self.request.messages.iter().any(|message| matches!(message, Message::Tool(_)))
    }

    /// For protocols whose roles must alternate: joins the blocks of neighbours with one role.
    fn alternating(&self, blocks_key: &str, convert: impl Fn(&Message) -> (&'static str, Vec<Value>)) -> Vec<Value> {
        let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
        for message in self.request.messages.iter().filter(|message| !matches!(message, Message::System(_))) {
            match (convert(message), turns.last_mut()) {
                ((role, blocks), Some((last_role, last_blocks))) if role == *last_role => last_blocks.extend(blocks),
                (turn, _) => turns.push(turn),
            }
        }
        turns.into_iter().map(|(role, blocks)| json!({"role": role, blocks_key: blocks})).collect()
    }
}

/// A call's arguments for a protocol that needs an object, whatever the model wrote.
fn arguments_object(call: &ToolCall) -> Value {
    call.parsed_arguments().ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

/// Arguments that came as JSON text, or as the object itself.
fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        object => object.to_string(),
    }
}

/// The sum of the counts that a server gave.
fn total<const N: usize>(counts: [Option<u64>; N]) -> u64 {
    counts.into_iter().flatten().fold(0, u64::saturating_add)
}

/// An object without its null fields, for settings that are left to the server unless they are set.
fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
