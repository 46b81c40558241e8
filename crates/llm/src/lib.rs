//! Talks to vision models in six wire protocols, with pictures and audio in any message, tool results included.
//!
//! A [`Model`] turns a [`Request`], which is a list of [`message`]s, into a [`Reply`]. It streams the text as it comes.
//!
//! - [`Client`] is the model that speaks HTTP to a [`Server`]. It owns the transport and the framing of the stream.
//!   Each file in `providers` only maps requests and replies to one [`Provider`]'s JSON.
//! - [`AdaptiveModel`] wraps a model, and works around what its server refuses.
//! - [`Retries`] says which other failures are worth another try.
//! - A [`statement`] is a model's words, read for a plain yes or no, a number or an excuse.
//!
//! `examples/describe.rs` asks a local server about a picture.

mod adaptive;
mod arrange;
mod body;
mod client;
mod error;
mod framing;
mod http;
pub mod message;
mod partial_reply;
mod providers;
mod response;
mod retry;
mod schema;
mod settings;
pub mod statement;
mod text_calls;
mod vision;

use std::fmt;
use std::iter::Sum;
use std::ops::AddAssign;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::message::{AssistantTurn, Message};
pub use adaptive::{AdaptiveModel, Remedy, RequestShape};
pub use client::Client;
pub use error::{Fault, ModelError};
pub use http::client_for;
pub use providers::Provider;
pub use retry::Retries;
pub use schema::{ANSWER, CANNOT_TELL};
pub use settings::{ApiKey, ModelOptions, Server, Thinking};
pub use vision::{colour_test, passes_colour_test};

/// Receives the answer's text, piece by piece.
pub type OnText<'a> = &'a mut (dyn FnMut(&str) + Send);

/// A vision model.
#[async_trait]
pub trait Model: Send + Sync {
    /// Makes one call. It has no deadline of its own: drop the future to stop it.
    async fn complete(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError>;

    /// What the model's provider accepts.
    fn limits(&self) -> Limits;

    /// The name of the model that answers if none is named.
    async fn default_name(&self) -> Option<String> {
        None
    }
}

/// What a model is asked.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// Which model, and how it is to sample.
    pub options: &'a ModelOptions,
    /// The transcript.
    pub messages: &'a [Message],
    /// The tools that it may call.
    pub tools: &'a [ToolSpec],
    /// The answer's JSON Schema. The server holds the model to its shape, or to saying that it cannot tell.
    pub schema: Option<&'a Value>,
    /// Whether earlier messages have changed since the model signed its reasoning about them.
    pub edited: bool,
    /// Whether an assistant message must come between a tool result and a user message.
    pub needs_bridge: bool,
}

impl<'a> Request<'a> {
    /// A request without tools or a schema.
    pub fn new(options: &'a ModelOptions, messages: &'a [Message]) -> Self {
        Self { options, messages, tools: &[], schema: None, edited: false, needs_bridge: false }
    }
}

/// A tool, as a model is told of it.
#[derive(Debug, Clone)]
pub struct ToolSpec {
    /// Its name.
    pub name: &'static str,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// A model's whole reply. One that was cut short is an error, never a reply.
#[derive(Debug, Clone, Default)]
pub struct Reply {
    /// What it said and wants done.
    pub turn: AssistantTurn,
    /// What it cost.
    pub usage: Usage,
}

/// Tokens, as the server counted them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Read, cached ones included.
    pub input_tokens: u64,
    /// Written, reasoning included.
    pub output_tokens: u64,
    /// The calls for which the server gave no count. Their tokens are unknown, and not in the two sums.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub uncounted_calls: u64,
}

/// What a provider accepts in one request.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The longest side of an image.
    pub image_side: u32,
    /// The size of an image's file.
    pub image_bytes: usize,
    /// The size of all images' files together.
    pub request_bytes: usize,
    /// The number of images.
    pub images: usize,
    /// Whether it takes audio.
    pub audio: bool,
}

impl Usage {
    /// The usage of one call. No prompt is empty, so a server that counts none has not counted.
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
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|one| sum += one);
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
