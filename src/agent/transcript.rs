//! The messages of one query. They only grow, unless a limit forces something out.

use crate::message::{Content, Message};

pub struct Transcript {
    /// The system message, the conversation so far, the opening, and what has followed it.
    pub messages: Vec<Message>,
    /// Whether something that the model has seen has been changed.
    pub edited: bool,
    opening: usize,
}

impl Transcript {
    pub fn new(system: Content, history: Vec<Message>) -> Self {
        let messages: Vec<_> = [Message::System(system)].into_iter().chain(history).collect();
        Self { opening: messages.len(), messages, edited: false }
    }

    /// Sets the opening, in the place of any earlier one.
    pub fn open(&mut self, content: Content) {
        self.messages.truncate(self.opening);
        self.messages.push(Message::Human(content));
    }

    /// Whether the model has yet to reply.
    pub fn is_at_opening(&self) -> bool {
        self.messages.len() == self.opening + 1
    }

    pub fn images(&self) -> usize {
        self.messages.iter().map(|message| message.content().artifact.images.len()).sum()
    }

    /// Drops the older half of the conversation so far, and returns how many exchanges that was.
    pub fn shed_history(&mut self) -> usize {
        let exchanges = ((self.opening - 1) / 2).div_ceil(2);
        self.messages.drain(1..=exchanges * 2);
        self.opening -= exchanges * 2;
        self.edited = true;
        exchanges
    }

    /// Drops the oldest pictures until `max` are left, and tells the model in their place.
    /// Reference photos stay for as long as they leave room for one other.
    pub fn limit_images(&mut self, max: usize) {
        self.messages[0].content_mut().artifact.images.truncate(max - 1);
        let mut excess = self.images().saturating_sub(max);
        for content in self.messages[1..].iter_mut().map(Message::content_mut) {
            let count = excess.min(content.artifact.images.len());
            let ids: Vec<_> = content.artifact.images.drain(..count).filter_map(|image| image.id).collect();
            if count > 0 {
                content.text += &format!("\n[{} left out: a request holds at most {max} pictures]", ids.join(", "));
                (excess, self.edited) = (excess - count, true);
            }
        }
    }
}
