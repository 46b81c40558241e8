//! Earlier questions and answers, kept as text within a budget.

use std::collections::VecDeque;
use std::time::Instant;

use parking_lot::Mutex;

use crate::message::Message;

/// About what an exchange adds to a request besides its words: its age, and two JSON messages.
const OVERHEAD_BYTES: usize = 100;

/// The `conversation.` parameters.
#[derive(Debug, Clone, Copy)]
pub struct ConversationLimits {
    /// How many conversations are kept. The one that was used least lately goes first.
    pub count: usize,
    /// How much text each keeps.
    pub bytes: usize,
}

pub struct Conversations {
    limits: ConversationLimits,
    /// The most lately used first.
    kept: Mutex<VecDeque<(String, VecDeque<Exchange>)>>,
}

struct Exchange {
    asked: Instant,
    question: String,
    answer: String,
}

impl Conversations {
    pub fn new(limits: ConversationLimits) -> Self {
        Self { limits, kept: Mutex::default() }
    }

    /// A conversation so far. Each question carries its age, so that no old answer passes for news.
    pub fn recall(&self, name: &str) -> Vec<Message> {
        let kept = self.kept.lock();
        let exchanges = kept.iter().filter(|(known, _)| known == name).flat_map(|(_, exchanges)| exchanges);
        let messages = |Exchange { asked, question, answer }: &Exchange| {
            let question = format!("(asked {} s ago) {question}", asked.elapsed().as_secs());
            [Message::Human(question.into()), Message::assistant(answer.as_str())]
        };
        exchanges.flat_map(messages).collect()
    }

    pub fn remember(&self, name: &str, asked: Instant, question: &str, answer: &str) {
        let mut kept = self.kept.lock();
        let known = kept.iter().position(|(known, _)| known == name).and_then(|index| kept.remove(index));
        let (name, mut exchanges) = known.unwrap_or_else(|| (name.to_owned(), VecDeque::new()));

        // One long exchange is shortened, so that a follow-up to it still has something to follow.
        let room = self.limits.bytes.saturating_sub(OVERHEAD_BYTES);
        let question = shorten(question, room.saturating_sub(answer.len()).max(room / 2));
        let answer = shorten(answer, room.saturating_sub(question.len()));
        exchanges.push_back(Exchange { asked, question, answer });
        let size = |exchange: &Exchange| exchange.question.len() + exchange.answer.len() + OVERHEAD_BYTES;
        while exchanges.iter().map(size).sum::<usize>() > self.limits.bytes {
            exchanges.pop_front();
        }
        kept.push_front((name, exchanges));
        kept.truncate(self.limits.count);
    }

    /// Forgets a conversation's oldest exchanges.
    pub fn shed(&self, name: &str, count: usize) {
        if let Some((_, exchanges)) = self.kept.lock().iter_mut().find(|(known, _)| known == name) {
            exchanges.drain(..count.min(exchanges.len()));
        }
    }
}

fn shorten(text: &str, bytes: usize) -> String {
    match text.len() > bytes {
        true => format!("{}…", &text[..text.floor_char_boundary(bytes.saturating_sub('…'.len_utf8()))]),
        false => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_lately_used_conversation_goes_first() {
        let conversations = Conversations::new(ConversationLimits { count: 2, bytes: 1000 });
        for name in ["a", "b", "a", "c"] {
            conversations.remember(name, Instant::now(), "?", "!");
        }
        assert_eq!(["a", "b", "c"].map(|name| conversations.recall(name).len()), [4, 0, 2]);
    }

    #[test]
    fn an_exchange_past_the_budget_is_shortened() {
        let conversations = Conversations::new(ConversationLimits { count: 1, bytes: 300 });
        conversations.remember("", Instant::now(), "Describe it.", &"é".repeat(5000));
        let recalled = conversations.recall("");
        assert!(recalled[0].content().text.ends_with("Describe it."));
        assert!((150..200).contains(&recalled[1].content().text.len()));
    }
}
