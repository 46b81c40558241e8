//! Puts a reply together from the events of a stream.
//!
//! A protocol adds each event to a [`PartialReply`], and sets its [`Finish`] when the model stops.
//! [`PartialReply::into_reply`] then checks that the reply is complete, and turns it into a [`Reply`].

use std::ops::Range;

use serde_json::Value;

use super::{Fault, ModelError, OnText, Reply, ToolSpec, Usage, text_calls};
use crate::message::{AssistantTurn, ToolCall};
use crate::statement::{after_reasoning, may_open_reasoning};

/// The limit on a reply's answer and tool calls together.
const MAX_TEXT_BYTES: usize = 64 << 10;
/// The limit on all of a reply's text, including any reasoning that the server left in it.
const MAX_RAW_TEXT_BYTES: usize = MAX_TEXT_BYTES * 5;
const MAX_CALLS: usize = 32;

/// Why a model stopped.
#[derive(Debug, Clone)]
pub enum Finish {
    Complete,
    /// The reply is unusable. The string becomes [`ModelError::detail`].
    Failed(Fault, String),
}

/// The part of a reply that has arrived so far.
#[derive(Default)]
pub struct PartialReply {
    pub calls: Vec<ToolCall>,
    /// Becomes [`AssistantTurn::echo`].
    pub echo: Vec<Value>,
    pub usage: Usage,
    /// Set by the event that says why the model stopped. If the stream ends while this is `None`, it was cut off.
    pub finish: Option<Finish>,
    /// Set by the protocol's final event. We stop reading then, as some servers keep the connection open.
    pub closed: bool,
    /// The provider's index for each of `calls`.
    indices: Vec<Option<u64>>,
    text: String,
    /// The byte range of `text` that has been streamed to the caller. `None` until any has been.
    streamed: Option<Range<usize>>,
}

impl PartialReply {
    /// Appends to the reply's text.
    pub fn push_text(&mut self, text: Option<&str>) {
        self.text.push_str(text.unwrap_or_default());
    }

    /// Adds a tool call with no arguments yet. Later events refer to it by the provider's `index`.
    pub fn start_call(&mut self, index: Option<u64>, id: Option<String>, name: Option<String>) -> &mut ToolCall {
        self.indices.push(index);
        let call = ToolCall { id: id.unwrap_or_default(), name: name.unwrap_or_default(), arguments: String::new() };
        self.calls.push_mut(call)
    }

    /// The latest call with this index, or the latest call of all if `index` is `None`.
    pub fn call(&mut self, index: Option<u64>) -> Option<&mut ToolCall> {
        let position = self.indices.iter().rposition(|known| index.is_none() || *known == index)?;
        self.calls.get_mut(position)
    }

    /// Enforces the size limits, and streams any new text to `on_text`.
    /// Text that may turn out to be reasoning or a tool call is held back.
    pub fn flush(&mut self, on_text: OnText<'_>) -> Result<(), ModelError> {
        let call_bytes: usize =
            self.calls.iter().map(|call| call.arguments.len() + call.name.len() + call.id.len()).sum();
        let answer_bytes = self.answer().len();
        if self.text.len() > MAX_RAW_TEXT_BYTES || answer_bytes + call_bytes > MAX_TEXT_BYTES {
            return Err(ModelError::new(Fault::Oversized, format!("more than {} KiB", MAX_TEXT_BYTES >> 10)));
        }
        if self.calls.len() > MAX_CALLS {
            return Err(ModelError::new(Fault::Oversized, format!("more than {MAX_CALLS} tool calls at once")));
        }
        let start = self.streamed.as_ref().map_or(self.text.len() - answer_bytes, |streamed| streamed.start);
        if !may_open_reasoning(&self.text[start..]) {
            self.stream_up_to(start, start + text_calls::prose_length(&self.text[start..]), on_text);
        }
        Ok(())
    }

    /// Streams the part of `text[start..end]` that has not been streamed yet.
    fn stream_up_to(&mut self, start: usize, end: usize, on_text: OnText<'_>) {
        let from = self.streamed.as_ref().map_or(start, |streamed| streamed.end);
        if from < end {
            on_text(&self.text[from..end]);
            self.streamed = Some(start..end);
        }
    }

    /// The text after any reasoning that a server left in it.
    pub fn answer(&self) -> &str {
        after_reasoning(&self.text)
    }

    /// Marks a reply with tool calls as failed if it used all of `max_tokens`.
    ///
    /// Some servers cut a call off at the limit, and still report it as complete. Its arguments may then be valid JSON
    /// that lacks a field, so the token count is the only sign.
    pub fn note_token_limit(&mut self, max_tokens: Option<u32>) {
        let reached_limit = max_tokens.is_some_and(|limit| self.usage.output_tokens >= limit.into());
        if reached_limit && !self.calls.is_empty() {
            self.finish = Some(Finish::Failed(Fault::TokenLimit, String::new()));
        }
    }

    /// Finishes the reply, or fails if it is incomplete or empty.
    ///
    /// Tool calls in the text are recovered, and every call gets a unique id. If there are no calls, the text that was
    /// held back is streamed to `on_text`.
    pub fn into_reply(mut self, tools: &[ToolSpec], on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let mut text = self.answer().trim_end().to_owned();
        match self.finish.take() {
            None => return Err(ModelError::new(Fault::Cut, "")),
            Some(Finish::Failed(fault, detail)) => return Err(ModelError::new(fault, detail)),
            Some(Finish::Complete) if text.is_empty() && self.calls.is_empty() => {
                return Err(ModelError::new(Fault::Empty, ""));
            }
            Some(Finish::Complete) => {}
        }
        let written = if self.calls.is_empty() { text_calls::take_calls(&mut text, tools)? } else { Vec::new() };
        if !written.is_empty() {
            self.calls = written;
            self.calls.truncate(MAX_CALLS);
            // The echo has these calls as plain text. If we replayed it, their results would match no call.
            self.echo.clear();
        } else if self.calls.is_empty() {
            self.stream_up_to(self.text.len() - self.answer().len(), self.text.len(), on_text);
        }
        for index in 0..self.calls.len() {
            let id = &self.calls[index].id;
            if id.is_empty() || self.calls[..index].iter().any(|earlier| earlier.id == *id) {
                // Nine letters and digits: the only form that Mistral accepts.
                self.calls[index].id = uuid::Uuid::new_v4().simple().to_string()[..9].to_owned();
            }
        }
        Ok(Reply {
            turn: AssistantTurn { content: text.into(), calls: self.calls, echo: self.echo },
            usage: Usage::of_call(self.usage.input_tokens, self.usage.output_tokens),
            warning: None,
        })
    }
}

/// Adds `more` to the string under `key` of a JSON object.
pub fn append(object: &mut Value, key: &str, more: Option<&str>) {
    if let (Some(object), Some(more)) = (object.as_object_mut(), more) {
        match object.entry(key).or_insert(Value::Null) {
            Value::String(text) => text.push_str(more),
            other => *other = more.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The streamed text and the answer, when `text` arrives a character at a time.
    fn assemble(text: &str) -> (String, String) {
        let mut reply = PartialReply::default();
        let mut streamed = String::new();
        for character in text.chars() {
            reply.push_text(Some(&character.to_string()));
            reply.flush(&mut |delta| streamed.push_str(delta)).unwrap();
        }
        reply.finish = Some(Finish::Complete);
        let answer = reply.into_reply(&[], &mut |delta| streamed.push_str(delta)).unwrap().turn.content.text;
        (streamed, answer)
    }

    #[test]
    fn reasoning_in_the_text_is_held_back() {
        assert_eq!(assemble("\n<think>Is it red?</think>\n\nBlue."), ("Blue.".into(), "Blue.".into()));
        assert_eq!(assemble("[THINK]Is it red?[/THINK]Yes"), ("Yes".into(), "Yes".into()));
        for text in ["{\"clear\": true}", "1 < 2 [", "[a]"] {
            assert_eq!(assemble(text), (text.into(), text.into()));
        }
        assert_eq!(assemble("<thin wall> ahead"), ("<thin wall> ahead".into(), "<thin wall> ahead".into()));
    }

    #[test]
    fn reasoning_that_the_template_opened_stays_out_of_the_answer() {
        assert_eq!(assemble("Is it red?</think>Blue.").1, "Blue.");
    }
}
