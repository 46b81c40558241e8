//! [`Conversations`] keeps earlier questions and answers as text, so that the model can answer a follow-up.
//!
//! Each [`Conversation`] is a list of [`Exchange`]s. To stay within the [`ConversationLimits`], the oldest exchanges
//! and the least recently used conversations are evicted.

use std::collections::VecDeque;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::clock::Time;
use crate::message::Message;

/// Roughly what an exchange adds to a request besides its text: the note of its age, and two JSON messages.
const OVERHEAD_BYTES: usize = 100;
/// How many names of evicted conversations we remember, so that we can warn whoever continues one.
const MAX_FORGOTTEN: usize = 65_536;

/// The `conversation.` parameters.
#[derive(Debug, Clone, Copy)]
pub struct ConversationLimits {
    /// How many conversations are kept.
    pub count: usize,
    /// How much text each keeps.
    pub bytes: usize,
}

/// All conversations, by name.
pub struct Conversations {
    limits: ConversationLimits,
    state: Mutex<KeptConversations>,
}

#[derive(Default)]
struct KeptConversations {
    /// The most recently used first.
    kept: VecDeque<Conversation>,
    /// Hashes of the names of evicted conversations, oldest first.
    forgotten: VecDeque<u64>,
}

struct Conversation {
    name: String,
    exchanges: VecDeque<Exchange>,
    /// Whether it has had a follow-up, or is the unnamed conversation. Scripts often start a new conversation for each
    /// question, and those are evicted before any chat.
    is_chat: bool,
    /// Whether any of its text has been dropped.
    is_partial: bool,
}

/// A question and its answer.
struct Exchange {
    asked: Time,
    question: String,
    answer: String,
}

impl Conversations {
    /// Starts with no conversations.
    pub fn new(limits: ConversationLimits) -> Self {
        Self { limits, state: Mutex::default() }
    }

    /// Drops every conversation.
    pub fn clear(&self) {
        *self.state.lock() = KeptConversations::default();
    }

    /// A conversation so far, as messages.
    /// Each question states its age, so that the model does not take an old answer for a current one.
    pub fn recall(&self, name: &str, now: Time) -> Vec<Message> {
        let state = self.state.lock();
        let Some(conversation) = state.kept.iter().find(|conversation| conversation.name == name) else {
            return Vec::new();
        };
        let mut messages = Vec::new();
        for Exchange { asked, question, answer } in &conversation.exchanges {
            let question = format!("(asked {} s ago) {question}", now.since(*asked).as_secs());
            messages.push(Message::Human(question.into()));
            messages.push(Message::assistant(answer.as_str()));
        }
        messages
    }

    /// A warning for the user, if all or part of a conversation has been evicted.
    pub fn describe_loss(&self, name: &str) -> Option<String> {
        let ConversationLimits { count, bytes } = self.limits;
        let state = self.state.lock();
        if state.forgotten.contains(&xxh3_64(name.as_bytes())) {
            let cause = format!("conversation.max_count keeps {count}");
            return Some(format!("this conversation's earlier questions were forgotten: {cause}"));
        }
        let is_partial = state.kept.iter().any(|conversation| conversation.name == name && conversation.is_partial);
        is_partial
            .then(|| format!("the start of this conversation was forgotten: conversation.max_bytes keeps {bytes}"))
    }

    /// Whether a conversation of this name is kept.
    pub fn contains(&self, name: &str) -> bool {
        self.state.lock().contains(name)
    }

    /// Adds an exchange to a conversation, and starts the conversation if it is new.
    pub fn remember(&self, name: &str, asked: Time, question: &str, answer: &str) {
        self.add(&mut self.state.lock(), name, asked, question, answer);
    }

    /// Restores a conversation from the time, question and answer of each exchange, as read from the journal.
    /// It does nothing if a new question has started the conversation again meanwhile.
    pub fn restore(&self, name: &str, exchanges: Vec<(Time, String, String)>) {
        let mut state = self.state.lock();
        if state.contains(name) {
            return;
        }
        for (asked, question, answer) in exchanges {
            self.add(&mut state, name, asked, &question, &answer);
        }
    }

    fn add(&self, state: &mut KeptConversations, name: &str, asked: Time, question: &str, answer: &str) {
        let mut conversation = state.take(name);

        // An exchange that is over the limit by itself is shortened instead of evicted, so
        // that a follow-up has context.
        let room = self.limits.bytes.saturating_sub(OVERHEAD_BYTES);
        conversation.is_partial |= question.len() + answer.len() > room;
        let question = shorten(question, room.saturating_sub(answer.len()).max(room / 2));
        let answer = shorten(answer, room.saturating_sub(question.len()));
        conversation.exchanges.push_back(Exchange { asked, question, answer });
        let size = |exchange: &Exchange| exchange.question.len() + exchange.answer.len() + OVERHEAD_BYTES;
        while conversation.exchanges.iter().map(size).sum::<usize>() > self.limits.bytes {
            conversation.exchanges.pop_front();
            conversation.is_partial = true;
        }
        if state.kept.len() >= self.limits.count {
            state.evict_one();
        }
        state.kept.push_front(conversation);
    }

    /// Forgets a conversation's oldest exchanges.
    pub fn forget_oldest(&self, name: &str, count: usize) {
        if let Some(conversation) = self.state.lock().kept.iter_mut().find(|conversation| conversation.name == name) {
            conversation.exchanges.drain(..count.min(conversation.exchanges.len()));
        }
    }
}

impl KeptConversations {
    fn contains(&self, name: &str) -> bool {
        self.kept.iter().any(|conversation| conversation.name == name)
    }

    /// Removes a conversation from the list so that the caller can add to it.
    /// An unknown name gives an empty conversation.
    fn take(&mut self, name: &str) -> Conversation {
        let index = self.kept.iter().position(|conversation| conversation.name == name);
        if let Some(known) = index.and_then(|index| self.kept.remove(index)) {
            return Conversation { is_chat: true, ..known };
        }
        let index = self.forgotten.iter().position(|&hash| hash == xxh3_64(name.as_bytes()));
        let was_forgotten = index.and_then(|index| self.forgotten.remove(index)).is_some();
        // Questions that name no conversation share the unnamed one, and usually come from people.
        let is_chat = was_forgotten || name.is_empty();
        Conversation { name: name.to_owned(), exchanges: VecDeque::new(), is_chat, is_partial: false }
    }

    /// Evicts the least recently used conversation that is not a chat, or else the least recently used of all.
    fn evict_one(&mut self) {
        let index = self.kept.iter().rposition(|conversation| !conversation.is_chat).unwrap_or(self.kept.len() - 1);
        if self.forgotten.len() == MAX_FORGOTTEN {
            self.forgotten.pop_front();
        }
        if let Some(evicted) = self.kept.remove(index) {
            self.forgotten.push_back(xxh3_64(evicted.name.as_bytes()));
        }
    }
}

fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))])
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time::from_nanos(0);

    #[test]
    fn the_least_recently_used_conversation_is_evicted_first() {
        let conversations = Conversations::new(ConversationLimits { count: 2, bytes: 1000 });
        for name in ["a", "b", "b", "a", "c"] {
            conversations.remember(name, NOW, "?", "!");
        }
        assert_eq!(["a", "b", "c"].map(|name| conversations.recall(name, NOW).len()), [4, 0, 2]);
    }

    #[test]
    fn an_exchange_past_the_budget_is_shortened() {
        let conversations = Conversations::new(ConversationLimits { count: 1, bytes: 300 });
        conversations.remember("", NOW, "Describe it.", &"é".repeat(5000));
        let recalled = conversations.recall("", NOW);
        assert!(recalled[0].content().text.ends_with("Describe it."));
        assert!((150..200).contains(&recalled[1].content().text.len()));
    }
}
