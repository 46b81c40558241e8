//! A model whose replies are scripted.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use image::RgbImage;
use lookout::llm::{Fault, Limits, Model, ModelError, ModelOptions, OnText, Reply, Request, Usage};
use lookout::message::{AssistantTurn, Image, Message, ToolCall};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Colour, pass, pixels_of};

/// One reply.
#[derive(Clone, Default)]
pub struct Scripted {
    text: String,
    calls: Vec<(String, Value)>,
    fault: Option<Fault>,
    delay_s: f64,
    word_delay_s: f64,
    stalls: bool,
}

pub fn saying(text: &str) -> Scripted {
    Scripted { text: text.into(), ..Scripted::default() }
}

pub fn calling<const N: usize>(calls: [(&str, Value); N]) -> Scripted {
    Scripted { calls: calls.map(|(name, arguments)| (name.into(), arguments)).into(), ..Scripted::default() }
}

pub fn failing(fault: Fault) -> Scripted {
    Scripted { fault: Some(fault), ..Scripted::default() }
}

pub fn never() -> Scripted {
    saying("").then_stalling()
}

impl Scripted {
    pub fn after(self, delay_s: f64) -> Self {
        Self { delay_s, ..self }
    }

    pub fn each_word_after(self, word_delay_s: f64) -> Self {
        Self { word_delay_s, ..self }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn then_failing(self, fault: Fault) -> Self {
        Self { fault: Some(fault), ..self }
    }

    pub fn then_stalling(self) -> Self {
        Self { stalls: true, ..self }
    }
}

/// A request as the model got it.
pub struct Seen {
    pub options: ModelOptions,
    pub messages: Vec<Message>,
    pub tools: Vec<&'static str>,
    pub descriptions: String,
    pub has_schema: bool,
}

impl Seen {
    pub fn images(&self) -> Vec<&Image> {
        self.messages.iter().flat_map(|message| &message.content().artifact.images).collect()
    }

    pub fn last_picture(&self) -> RgbImage {
        pixels_of(self.images().last().unwrap())
    }

    /// The first pixel of each picture.
    pub fn colours(&self) -> Vec<Colour> {
        self.images().into_iter().map(super::colour_of).collect()
    }

    /// All text, captions included.
    pub fn text(&self) -> String {
        let captions = self.images().into_iter().map(|image| image.caption.as_str());
        captions
            .chain(self.messages.iter().map(|message| message.content().text.as_str()))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The text of the last message.
    pub fn question(&self) -> &str {
        &self.messages.last().unwrap().content().text
    }

    pub fn roles(&self) -> Vec<&'static str> {
        let role = |message: &Message| match message {
            Message::System(_) => "system",
            Message::Human(_) => "user",
            Message::Assistant(_) => "assistant",
            Message::Tool(_) => "tool",
        };
        self.messages.iter().map(role).collect()
    }
}

type Rule = Box<dyn FnMut(&Seen) -> Scripted + Send>;

pub struct ScriptedModel {
    rule: Mutex<Rule>,
    pub requests: Mutex<Vec<Arc<Seen>>>,
}

impl Default for ScriptedModel {
    fn default() -> Self {
        Self { rule: Mutex::new(Box::new(|_| saying("All clear."))), requests: Mutex::default() }
    }
}

impl ScriptedModel {
    /// Gives these replies in turn. The last is repeated.
    pub fn script<const N: usize>(&self, replies: [Scripted; N]) {
        let mut replies = VecDeque::from(replies);
        self.reply_with(move |_| if replies.len() > 1 { replies.pop_front().unwrap() } else { replies[0].clone() });
    }

    pub fn reply_with(&self, rule: impl FnMut(&Seen) -> Scripted + Send + 'static) {
        *self.rule.lock() = Box::new(rule);
    }

    pub fn count(&self) -> usize {
        self.requests.lock().len()
    }

    pub fn request(&self, index: usize) -> Arc<Seen> {
        self.requests.lock()[index].clone()
    }

    pub fn last(&self) -> Arc<Seen> {
        self.request(self.count() - 1)
    }
}

#[async_trait]
impl Model for ScriptedModel {
    async fn complete(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let seen = Arc::new(Seen {
            options: request.options.clone(),
            messages: request.messages.to_vec(),
            tools: request.tools.iter().map(|tool| tool.name).collect(),
            descriptions: request.tools.iter().map(|tool| tool.description.as_str()).collect(),
            has_schema: request.schema.is_some(),
        });
        let reply = self.rule.lock()(&seen);
        self.requests.lock().push(seen);
        let number = self.count();
        if reply.delay_s > 0.0 {
            pass(reply.delay_s).await;
        }
        for word in reply.text.split_inclusive(' ') {
            if reply.word_delay_s > 0.0 {
                pass(reply.word_delay_s).await;
            }
            on_text(word);
        }
        if reply.stalls {
            std::future::pending::<()>().await;
        }
        if let Some(fault) = reply.fault {
            return Err(ModelError::new(fault, "scripted"));
        }
        let call = |(index, (name, arguments)): (usize, (String, Value))| ToolCall {
            id: format!("call_{number}_{index}"),
            name,
            arguments: arguments.to_string(),
        };
        let calls = reply.calls.into_iter().enumerate().map(call).collect();
        let turn = AssistantTurn { content: reply.text.into(), calls, echo: Vec::new() };
        Ok(Reply { turn, usage: Usage::of_call(100, 7), warning: None })
    }

    fn limits(&self) -> Limits {
        Limits { image_side: 16_384, image_bytes: 15_000_000, request_bytes: 75_000_000, images: 500, audio: true }
    }
}
