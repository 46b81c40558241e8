//! The [`Transcript`]: the messages that the model is sent for one query. Messages are only appended, unless a limit
//! forces us to drop something.

use crate::message::{Content, Message};

/// The messages of one query, and a record of what was dropped from them.
pub struct Transcript {
    /// The system message, the conversation so far, the query's first message, and what has followed.
    pub messages: Vec<Message>,
    /// Whether earlier messages have been changed or dropped, so that the next request does not simply extend the last.
    pub edited: bool,
    /// How many earlier exchanges were dropped to make the request fit.
    pub dropped_exchanges: usize,
    /// The index of the query's first message.
    first: usize,
}

impl Transcript {
    /// Starts with the system message and the earlier exchanges, each a question and its answer.
    pub fn new(system: Content, history: Vec<Message>) -> Self {
        let messages: Vec<_> = [Message::System(system)].into_iter().chain(history).collect();
        Self { first: messages.len(), messages, edited: false, dropped_exchanges: 0 }
    }

    /// Sets the query's first message, replacing any earlier version and all that followed it.
    pub fn set_first_message(&mut self, content: Content) {
        self.messages.truncate(self.first);
        self.messages.push(Message::Human(content));
    }

    /// Whether the model has replied to the first message.
    pub fn has_reply(&self) -> bool {
        self.messages.len() > self.first + 1
    }

    /// Drops the older half of the conversation so far. It returns false if there was none left.
    pub fn drop_old_history(&mut self) -> bool {
        let exchanges = ((self.first - 1) / 2).div_ceil(2);
        self.messages.drain(1..=exchanges * 2);
        self.first -= exchanges * 2;
        self.dropped_exchanges += exchanges;
        self.edited = true;
        exchanges > 0
    }

    /// Drops the oldest pictures until `max` are left, and leaves a note for the model where they were. The system
    /// message's reference photos are kept, up to `max - 1` of them.
    pub fn limit_images(&mut self, max: usize) {
        self.messages[0].content_mut().artifact.images.truncate(max - 1);
        let images: usize = self.messages.iter().map(|message| message.content().artifact.images.len()).sum();
        let mut excess = images.saturating_sub(max);
        for content in self.messages[1..].iter_mut().map(Message::content_mut) {
            let count = excess.min(content.artifact.images.len());
            let ids: Vec<_> = content.artifact.images.drain(..count).filter_map(|image| image.id).collect();
            if count > 0 {
                content.text += &format!("\n[{} left out: a request holds at most {max} pictures]", ids.join(", "));
                excess -= count;
                self.edited = true;
            }
        }
    }
}
