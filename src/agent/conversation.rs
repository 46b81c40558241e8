//! Earlier questions and answers, kept as text within a budget.

use std::collections::VecDeque;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::clock::Time;
use crate::message::Message;

/// About what an exchange adds to a request besides its words: its age, and two JSON messages.
const OVERHEAD_BYTES: usize = 100;
/// How many forgotten conversations are still known by name, so that their loss can be told.
const MAX_FORGOTTEN: usize = 65_536;

/// The `conversation.` parameters.
#[derive(Debug, Clone, Copy)]
pub struct ConversationLimits {
    /// How many conversations are kept.
    pub count: usize,
    /// How much text each keeps.
    pub bytes: usize,
}

pub struct Conversations {
    limits: ConversationLimits,
    state: Mutex<KeptConversations>,
}

#[derive(Default)]
struct KeptConversations {
    /// The most lately used first.
    kept: VecDeque<Conversation>,
    /// Hashes of the names, oldest first.
    forgotten: VecDeque<u64>,
}

struct Conversation {
    name: String,
    exchanges: VecDeque<Exchange>,
    /// Scripts often give each question a new conversation. One with a follow-up is a real chat.
    is_chat: bool,
    /// Whether any of its text has been dropped.
    is_partial: bool,
}

struct Exchange {
    asked: Time,
    question: String,
    answer: String,
}

impl Conversations {
    pub fn new(limits: ConversationLimits) -> Self {
        Self { limits, state: Mutex::default() }
    }

    /// A conversation so far. Each question carries its age, so that no old answer passes for news.
    pub fn recall(&self, name: &str, now: Time) -> Vec<Message> {
        let state = self.state.lock();
        let conversation = state.kept.iter().find(|conversation| conversation.name == name);
        let messages = |Exchange { asked, question, answer }: &Exchange| {
            let question = format!("(asked {} s ago) {question}", now.since(*asked).as_secs());
            [Message::Human(question.into()), Message::assistant(answer.as_str())]
        };
        conversation.into_iter().flat_map(|conversation| &conversation.exchanges).flat_map(messages).collect()
    }

    /// Says what a conversation has lost to the limits, if anything.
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

    pub fn contains(&self, name: &str) -> bool {
        self.state.lock().contains(name)
    }

    pub fn remember(&self, name: &str, asked: Time, question: &str, answer: &str) {
        self.add(&mut self.state.lock(), name, asked, question, answer);
    }

    /// Takes the earlier questions and answers of a conversation, unless it has begun anew meanwhile.
    pub fn restore(&self, name: &str, exchanges: Vec<(Time, String, String)>) {
        let mut state = self.state.lock();
        if !state.contains(name) {
            exchanges.iter().for_each(|(asked, question, answer)| self.add(&mut state, name, *asked, question, answer));
        }
    }

    fn add(&self, state: &mut KeptConversations, name: &str, asked: Time, question: &str, answer: &str) {
        let mut conversation = state.take(name);

        // One long exchange is shortened, so that a follow-up to it still has something to follow.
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
            state.forget_one();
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

    /// Takes a conversation out to add to it, or begins one.
    fn take(&mut self, name: &str) -> Conversation {
        let index = self.kept.iter().position(|conversation| conversation.name == name);
        if let Some(known) = index.and_then(|index| self.kept.remove(index)) {
            return Conversation { is_chat: true, ..known };
        }
        let index = self.forgotten.iter().position(|&hash| hash == xxh3_64(name.as_bytes()));
        let was_forgotten = index.and_then(|index| self.forgotten.remove(index)).is_some();
        // The unnamed conversation is the one that people's plain questions share.
        let is_chat = was_forgotten || name.is_empty();
        Conversation { name: name.to_owned(), exchanges: VecDeque::new(), is_chat, is_partial: false }
    }

    /// Drops the least lately used conversation of one question, or else the least lately used of all.
    fn forget_one(&mut self) {
        let index = self.kept.iter().rposition(|conversation| !conversation.is_chat).unwrap_or(self.kept.len() - 1);
        if self.forgotten.len() == MAX_FORGOTTEN {
            self.forgotten.pop_front();
        }
        self.forgotten.extend(self.kept.remove(index).map(|conversation| xxh3_64(conversation.name.as_bytes())));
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
    fn the_least_lately_used_conversation_goes_first() {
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
