//! The wire protocols.
//!
//! [`Provider`] is the public name of a protocol. Behind each is a [`Protocol`], which turns an [`ArrangedRequest`]
//! into that provider's JSON, and reads its events into a [`PartialReply`]. [`ProtocolFacts`] holds its constants.
//!
//! - `chat_completions`: Chat Completions, for OpenAI-compatible servers.
//! - `responses`: OpenAI's Responses API.
//! - `anthropic`: Anthropic's Messages API.
//! - `gemini`: Google's Gemini API.
//! - `ollama`: Ollama's native API.
//! - `bedrock`: Amazon Bedrock's Converse API.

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

/// For a server whose limits we cannot know, we use OpenAI's for an image and llama.cpp's for a request.
const ASSUMED_LIMITS: Limits =
    Limits { image_side: 16_384, image_bytes: 15_000_000, request_bytes: 75_000_000, images: 500, audio: true };

/// A wire protocol. It prints as its name in lower case, such as `openai-compatible`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    /// Chat Completions, as llama.cpp, vLLM and most other servers speak it.
    OpenAiCompatible,
    /// OpenAI's Responses API.
    OpenAi,
    /// Anthropic's Messages API.
    Anthropic,
    /// Google's Gemini API.
    Gemini,
    /// Ollama's native API.
    Ollama,
    /// Amazon Bedrock's Converse API.
    Bedrock,
}

impl Provider {
    /// All providers, the default first.
    pub const ALL: [Self; 6] =
        [Self::OpenAiCompatible, Self::OpenAi, Self::Anthropic, Self::Gemini, Self::Ollama, Self::Bedrock];

    /// The provider's default address. The caller must replace `{region}` in Bedrock's with an AWS region.
    pub fn base_url(self) -> &'static str {
        self.protocol().facts().base_url
    }

    /// The environment variables that usually hold the provider's API key. This crate does not read them itself.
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

/// The constants of a protocol.
pub struct ProtocolFacts {
    pub name: &'static str,
    pub base_url: &'static str,
    pub key_variables: &'static [&'static str],
    pub framing: Framing,
    pub limits: Limits,
}

/// A request whose media have been moved to the messages in which the protocol accepts them.
pub struct ArrangedRequest<'a> {
    pub request: Request<'a>,
    /// The model's name, which has been looked up if the request named none.
    pub model: &'a str,
    pub server: &'a Server,
    /// Provides the placeholders that stand for files in the body.
    pub media: &'a Media,
}

/// Maps requests and replies to and from one provider's JSON. The client does the sending and receiving.
pub trait Protocol: Sync {
    fn facts(&self) -> ProtocolFacts;

    /// Starts the HTTP request for a call, with its URL and any headers of the protocol.
    fn endpoint(&self, http: &reqwest::Client, call: &ArrangedRequest<'_>) -> RequestBuilder;

    /// The request that lists the server's models, or `None` if the protocol has none.
    fn list_models(&self, http: &reqwest::Client, server: &Server) -> Option<RequestBuilder>;

    /// Adds the API key to a request.
    fn authorise(&self, request: RequestBuilder, _server: &Server, key: &str) -> RequestBuilder {
        request.bearer_auth(key)
    }

    /// Whether this model accepts images inside a tool result.
    fn takes_images_in_results(&self, model: &str) -> bool;

    /// The subset of JSON Schema that this server can enforce.
    fn schema_dialect(&self, _server: &Server) -> Dialect {
        Dialect::ObjectAtRoot
    }

    /// Builds the request's JSON. The client removes top-level fields that are null or an empty list.
    fn body(&self, call: &ArrangedRequest<'_>) -> Value;

    /// Adds one event of the stream to the reply. Events of unknown kinds are skipped.
    fn read(&self, event: &Value, reply: &mut PartialReply) -> serde_json::Result<()>;
}

impl ArrangedRequest<'_> {
    /// The text of all system messages together, or `None` if it is blank.
    fn system_text(&self) -> Option<String> {
        let system = self.request.messages.iter().filter(|message| matches!(message, Message::System(_)));
        let text = system.map(|message| message.content().text.as_str()).collect::<Vec<_>>().join("\n\n");
        (!text.trim().is_empty()).then_some(text)
    }

    /// Whether the model has begun to use tools. More calls are then likely, so the conversation is worth caching.
    fn has_tool_results(&self) -> bool {
        self.request.messages.iter().any(|message| matches!(message, Message::Tool(_)))
    }

    /// Converts all but the system messages, for a protocol whose roles must alternate.
    /// `convert` gives a message's role and blocks.
    /// Consecutive messages with the same role are merged into one turn, with its blocks under `blocks_key`.
    fn alternating_turns(
        &self,
        blocks_key: &str,
        convert: impl Fn(&Message) -> (&'static str, Vec<Value>),
    ) -> Vec<Value> {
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

/// A call's arguments, for a protocol that requires a JSON object. Anything else that the model wrote becomes `{}`.
fn arguments_object(call: &ToolCall) -> Value {
    call.parsed_arguments().ok().filter(Value::is_object).unwrap_or_else(|| json!({}))
}

/// A call's arguments as text. Servers send them either as JSON in a string, or as the object itself.
fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        object => object.to_string(),
    }
}

/// Adds up token counts. A count that the server left out is zero.
fn sum_counts<const N: usize>(counts: [Option<u64>; N]) -> u64 {
    counts.into_iter().flatten().fold(0, u64::saturating_add)
}

/// An object without its null fields, for settings that are left to the server unless they are set.
fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
