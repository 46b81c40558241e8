//! A reply, put together from the pieces of a stream.

use serde_json::Value;

use super::{Fault, ModelError, OnText, Reply, Usage};
use crate::message::{AssistantTurn, ToolCall};

const MAX_TEXT_BYTES: usize = 64 << 10;
const MAX_CALLS: usize = 32;
const THINK_START: &str = "<think>";
const THINK_END: &str = "</think>";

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
    /// How much of `text` has been passed on or skipped; zero until the answer has begun.
    passed: usize,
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
        if self.text.len() - self.passed > MAX_TEXT_BYTES * 4 || self.answer().len() + arguments > MAX_TEXT_BYTES {
            return Err(ModelError::new(Fault::Oversized, format!("more than {} KiB", MAX_TEXT_BYTES >> 10)));
        }
        if self.calls.len() > MAX_CALLS {
            return Err(ModelError::new(Fault::Oversized, format!("more than {MAX_CALLS} tool calls at once")));
        }
        let new = if self.passed == 0 { self.answer() } else { &self.text[self.passed..] };
        if !new.is_empty() && (self.passed > 0 || !THINK_START.starts_with(new)) {
            on_text(new);
            self.passed = self.text.len();
        }
        Ok(())
    }

    /// The text after any reasoning that a server left in it.
    fn answer(&self) -> &str {
        let is_blank = |c: char| c.is_whitespace() || c.is_control();
        let text = self.text.trim_start_matches(is_blank);
        match text.split_once(THINK_END) {
            Some((_, answer)) => answer.trim_start_matches(is_blank),
            None if text.starts_with(THINK_START) => "",
            None => text,
        }
    }

    pub fn into_reply(mut self) -> Result<Reply, ModelError> {
        let text = self.answer().trim_end().to_owned();
        match self.finish {
            None => return Err(ModelError::new(Fault::Cut, "")),
            Some(Finish::Failed(fault, detail)) => return Err(ModelError::new(fault, detail)),
            Some(Finish::Complete) if text.is_empty() && self.calls.is_empty() => {
                return Err(ModelError::new(Fault::Empty, ""));
            }
            Some(Finish::Complete) => {}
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
            usage: self.usage,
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
        (streamed, reply.into_reply().unwrap().turn.content.text)
    }

    #[test]
    fn reasoning_in_the_text_is_held_back() {
        assert_eq!(assemble("\n<think>Is it red?</think>\n\nBlue."), ("Blue.".into(), "Blue.".into()));
        assert_eq!(assemble("<thin wall> ahead"), ("<thin wall> ahead".into(), "<thin wall> ahead".into()));
    }

    #[test]
    fn reasoning_that_the_template_opened_stays_out_of_the_answer() {
        assert_eq!(assemble("Is it red?</think>Blue.").1, "Blue.");
    }
}
