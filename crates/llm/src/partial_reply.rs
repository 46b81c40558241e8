//! A reply, put together from the pieces of a stream.

use serde_json::Value;

use super::{Fault, ModelError, OnText, Reply, ToolSpec, Usage, text_calls};
use crate::message::{AssistantTurn, ToolCall};
use crate::statement::{after_reasoning, may_open_reasoning};

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_CALLS: usize = 32;

/// Why a model stopped.
#[derive(Debug, Clone)]
pub enum Finish {
    Complete,
    Failed(Fault, String),
}

/// What has arrived so far. Providers fill it in.
#[derive(Default)]
pub struct PartialReply {
    pub calls: Vec<ToolCall>,
    pub echo: Vec<Value>,
    pub usage: Usage,
    /// Set by the event that says why the model stopped. Without one, the stream was cut.
    pub finish: Option<Finish>,
    /// Set by the last event, as some servers then keep the connection open.
    pub closed: bool,
    /// The provider's index for each of `calls`.
    indices: Vec<Option<u64>>,
    text: String,
    /// Where the answer starts in `text`, and how much of `text` has been passed on. `None` until it has begun.
    passed: Option<(usize, usize)>,
}

impl PartialReply {
    /// Adds to the answer.
    pub fn push_text(&mut self, text: Option<&str>) {
        self.text.push_str(text.unwrap_or_default());
    }

    pub fn start_call(&mut self, index: Option<u64>, id: Option<String>, name: Option<String>) -> &mut ToolCall {
        self.indices.push(index);
        let call = ToolCall { id: id.unwrap_or_default(), name: name.unwrap_or_default(), arguments: String::new() };
        self.calls.push_mut(call)
    }

    /// The last call with this index; without an index, the last call.
    pub fn call(&mut self, index: Option<u64>) -> Option<&mut ToolCall> {
        let position = self.indices.iter().rposition(|known| index.is_none() || *known == index)?;
        self.calls.get_mut(position)
    }

    /// Passes on the text that is new, and enforces the limits.
    pub fn flush(&mut self, on_text: OnText<'_>) -> Result<(), ModelError> {
        let arguments: usize =
            self.calls.iter().map(|call| call.arguments.len() + call.name.len() + call.id.len()).sum();
        let answer_bytes = self.answer().len();
        if self.text.len() > MAX_TEXT_BYTES * 5 || answer_bytes + arguments > MAX_TEXT_BYTES {
            return Err(ModelError::new(Fault::Oversized, format!("more than {} KiB", MAX_TEXT_BYTES >> 10)));
        }
        if self.calls.len() > MAX_CALLS {
            return Err(ModelError::new(Fault::Oversized, format!("more than {MAX_CALLS} tool calls at once")));
        }
        let start = self.passed.map_or(self.text.len() - answer_bytes, |(start, _)| start);
        if !may_open_reasoning(&self.text[start..]) {
            self.pass_on(start, start + text_calls::prose_length(&self.text[start..]), on_text);
        }
        Ok(())
    }

    fn pass_on(&mut self, start: usize, end: usize, on_text: OnText<'_>) {
        let from = self.passed.map_or(start, |(_, passed)| passed);
        if from < end {
            on_text(&self.text[from..end]);
            self.passed = Some((start, end));
        }
    }

    /// The text after any reasoning that a server left in it.
    pub fn answer(&self) -> &str {
        after_reasoning(&self.text)
    }

    /// Some servers cut a call off at the limit, and still say that it is complete. Its arguments may
    /// then be valid JSON that lacks a field, so only the count of tokens tells.
    pub fn note_token_limit(&mut self, max_tokens: Option<u32>) {
        if !self.calls.is_empty() && max_tokens.is_some_and(|limit| self.usage.output_tokens >= limit.into()) {
            self.finish = Some(Finish::Failed(Fault::TokenLimit, String::new()));
        }
    }

    /// Passes on any text that was held back, and has turned out to be no tool call.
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
            // What would be replayed has them as text, which no result can follow.
            self.echo.clear();
        } else if self.calls.is_empty() {
            self.pass_on(self.text.len() - self.answer().len(), self.text.len(), on_text);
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
