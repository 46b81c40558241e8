//! A client for vision models in six wire protocols. Any message may hold images and audio, tool results included.
//!
//! A [`Model`] answers a [`Request`], which holds a list of [`message`]s, with a [`Reply`]. It streams the reply's text
//! to a callback as the text arrives.
//!
//! - [`Client`] is the [`Model`] that talks to a [`Server`] over HTTP, in the protocol of one [`Provider`].
//! - [`AdaptiveModel`] wraps a model, adds timeouts, and works around features that its server refuses.
//! - [`Retries`] decides whether to repeat a call that failed with a [`ModelError`], and how long to wait first.
//! - [`statement`] finds a plain yes or no, a number, or an "I cannot tell" in a model's text.
//!
//! # Example
//!
//! ```no_run
//! use lookout_llm::message::{Content, Image, Message};
//! use lookout_llm::{Client, Model, ModelOptions, Provider, Request, Server};
//!
//! # async fn describe() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::new(Server::new(Provider::OpenAiCompatible, "http://127.0.0.1:8080/v1".parse()?))?;
//! let messages = [Message::Human(Content::from("What is this?").with_image(Image::load("photo.jpg").await?))];
//!
//! let options = ModelOptions::default();
//! let reply = client.complete(Request::new(&options, &messages), &mut |text| print!("{text}")).await?;
//! println!("\n({})", reply.usage);
//! # Ok(())
//! # }
//! ```
//!
//! `examples/describe.rs` is the same as a whole program. Calls need a Tokio runtime.
//!
//! # Source files
//!
//! - `message`: the conversation, with its images and audio.
//! - `settings`: the server's address and key, and the model's options.
//! - `client`: makes a call, by way of the files below.
//! - `arrange_media`: moves media into the messages in which a protocol accepts them.
//! - `rescaling`: the size at which to send a picture to a model that points in pixels.
//! - `schema`: reduces an answer's JSON Schema to what a server should enforce.
//! - `providers`: maps requests and replies to and from each protocol's JSON.
//! - `body`: serialises a request, and writes its media as base64.
//! - `http`: configures the HTTP client.
//! - `response`: reads a response, up to a size limit.
//! - `framing`: splits a response into JSON events.
//! - `partial_reply`: collects those events into a reply.
//! - `text_calls`: recovers tool calls that a server left in the reply's text.
//! - `vision_check`: detects a server that silently drops images.
//! - `error`: classifies failures, and words them for the user.
//! - `adaptive`, `retry`: recover from failures.
//! - `statement`: interprets a reply's text.

mod adaptive;
mod arrange_media;
mod body;
mod client;
mod error;
mod framing;
pub mod http;
pub mod message;
mod partial_reply;
mod providers;
mod rescaling;
mod response;
mod retry;
mod schema;
mod settings;
pub mod statement;
mod text_calls;
mod vision_check;

use std::fmt;
use std::iter::Sum;
use std::ops::AddAssign;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::message::{AssistantTurn, Message};

pub use adaptive::{AdaptiveModel, Remedy, RequestShape};
pub use body::to_base64;
pub use client::Client;
pub use error::{Fault, ModelError};
pub use http::client_for;
pub use providers::Provider;
pub use rescaling::Rescaling;
pub use retry::Retries;
pub use schema::{ANSWER, CANNOT_TELL};
pub use settings::{ApiKey, ModelOptions, Server, Thinking};
pub use vision_check::{colour_test, passes_colour_test};

/// How many models we keep records for. Each request may name another model, so the number needs a bound.
const MAX_MODELS: usize = 16;

/// Receives the answer's text, piece by piece.
pub type OnText<'a> = &'a mut (dyn FnMut(&str) + Send);

/// A vision model.
#[async_trait]
pub trait Model: Send + Sync {
    /// Makes one call, and passes the answer's text to `on_text` as it arrives.
    ///
    /// The call has no timeout of its own. Drop the future to cancel it.
    async fn complete(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError>;

    /// The limits that the model's provider puts on the media in a request.
    fn limits(&self) -> Limits;

    /// The name of the model that answers when [`ModelOptions::model`] is empty, if it can be found out.
    async fn default_name(&self) -> Option<String> {
        None
    }
}

/// The input of one model call.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// Which model to ask, and its sampling settings.
    pub options: &'a ModelOptions,
    /// The conversation so far, oldest message first.
    pub messages: &'a [Message],
    /// The tools that the model may call.
    pub tools: &'a [ToolSpec],
    /// A JSON Schema for the answer.
    ///
    /// The server is asked to enforce only its types and fields, so put the whole schema in the prompt too, and
    /// validate the answer yourself. The model may reply with the field [`CANNOT_TELL`] instead of an answer.
    /// An answer that is not an object arrives in the field [`ANSWER`].
    pub schema: Option<&'a Value>,
    /// Whether the caller has changed or removed messages that the model has already replied to. Some providers sign
    /// the model's reasoning together with the messages before it, and reject that reasoning once they have changed.
    pub edited: bool,
    /// Whether the server rejects a user message directly after a tool result, as Mistral's does. If so, a short
    /// assistant message (the "bridge") is inserted before the user message that carries the results' media.
    pub needs_bridge: bool,
}

impl<'a> Request<'a> {
    /// A request without tools or a schema.
    pub fn new(options: &'a ModelOptions, messages: &'a [Message]) -> Self {
        Self { options, messages, tools: &[], schema: None, edited: false, needs_bridge: false }
    }
}

/// The description of a tool that a model may call.
#[derive(Debug, Clone)]
pub struct ToolSpec {
    /// The name by which the model calls the tool.
    pub name: &'static str,
    /// What the tool does, written for the model.
    pub description: String,
    /// The JSON Schema of the tool's arguments.
    pub parameters: Value,
}

/// A model's complete reply. A reply that was cut short is reported as a [`ModelError`] instead.
#[derive(Debug, Clone, Default)]
pub struct Reply {
    /// The model's text and tool calls.
    pub turn: AssistantTurn,
    /// The tokens that the call used.
    pub usage: Usage,
    /// What the user should know about the call, such as that the server refused a setting.
    pub warning: Option<String>,
}

/// The tokens used by one or more calls, as the server counted them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Tokens in the prompt, including cached ones.
    pub input_tokens: u64,
    /// Tokens that the model generated, including its reasoning.
    pub output_tokens: u64,
    /// The calls for which the server gave no count. Their tokens are unknown, and not in the two sums.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub uncounted_calls: u64,
}

/// What a provider accepts in one request.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The maximum width or height of an image, in pixels.
    pub image_side: u32,
    /// The maximum size of one image file, before base64 encoding.
    pub image_bytes: usize,
    /// The maximum size of all image files together, before base64 encoding.
    pub request_bytes: usize,
    /// The maximum number of images.
    pub images: usize,
    /// Whether the provider accepts audio.
    pub audio: bool,
}

impl Usage {
    /// The usage of one call. A prompt is never empty, so zero input tokens means that the server gave no count.
    pub fn of_call(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, uncounted_calls: u64::from(input_tokens == 0) }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.uncounted_calls = self.uncounted_calls.saturating_add(other.uncounted_calls);
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        let mut sum = Self::default();
        for usage in usages {
            sum += usage;
        }
        sum
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { input_tokens, output_tokens, uncounted_calls } = self;
        match (input_tokens, uncounted_calls) {
            (_, 0) => write!(f, "{input_tokens} tokens in, {output_tokens} out"),
            (0, _) => f.write_str("tokens unknown"),
            _ => write!(f, "{input_tokens} tokens in, {output_tokens} out, and unknown for {uncounted_calls} calls"),
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
