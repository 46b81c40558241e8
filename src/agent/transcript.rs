//! The messages of one query. They only grow, unless a limit forces something out.

use crate::message::{Content, Message};

pub struct Transcript {
    /// The system message, the conversation so far, the query's first message, and what has followed.
    pub messages: Vec<Message>,
    /// Whether something that the model has seen has been changed.
    pub edited: bool,
    /// How many earlier exchanges were dropped to make the request fit.
    pub dropped_exchanges: usize,
    /// The index of the query's first message.
    first: usize,
}

impl Transcript {
    pub fn new(system: Content, history: Vec<Message>) -> Self {
        let messages: Vec<_> = [Message::System(system)].into_iter().chain(history).collect();
        Self { first: messages.len(), messages, edited: false, dropped_exchanges: 0 }
    }

    /// Sets the query's first message, in the place of any earlier one.
    pub fn set_first_message(&mut self, content: Content) {
        self.messages.truncate(self.first);
        self.messages.push(Message::Human(content));
    }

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

    /// Drops the oldest pictures until `max` are left, and tells the model in their place.
    /// Reference photos stay for as long as they leave room for one other.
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
