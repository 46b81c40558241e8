//! Moves media to the places where a protocol accepts them.

use crate::message::{Content, Message};

/// What a protocol allows.
#[derive(Debug, Clone, Copy)]
pub struct Rules {
    /// Whether a tool result may hold images.
    pub images_in_results: bool,
    /// Whether an assistant message must come between a tool result and a user message.
    pub bridge_after_results: bool,
    /// Without tools, some servers refuse earlier calls and results. They are then told as text.
    pub has_tools: bool,
    /// Ollama puts all of a message's pictures before all its text, so captions must say which is theirs.
    pub numbers_captions: bool,
}

/// Leaves media only in user messages, and images in tool results if the rules allow.
/// What is moved goes into a user message after any results that are still due.
pub fn arrange(messages: &[Message], rules: Rules) -> Vec<Message> {
    let mut arranged = move_media(&if rules.has_tools { messages.to_vec() } else { calls_as_text(messages) }, rules);
    for message in arranged.iter_mut().filter(|_| rules.numbers_captions) {
        let images = &mut message.content_mut().artifact.images;
        let count = images.len();
        for (number, image) in (1..).zip(images).filter(|_| count > 1) {
            image.caption = format!("Picture {number} of {count} is {}\n", image.caption);
        }
    }
    arranged
}

fn calls_as_text(messages: &[Message]) -> Vec<Message> {
    let mut told: Vec<Message> = Vec::new();
    for message in messages {
        match (message, told.last_mut()) {
            (Message::Assistant(turn), _) => {
                let calls = turn.calls.iter().map(|call| format!("\nI call {} with {}.", call.name, call.arguments));
                let text = turn.content.text.clone() + &calls.collect::<String>();
                told.push(Message::assistant(Content { text: text.trim_start().into(), ..turn.content.clone() }));
            }
            (Message::Tool(result), last) => {
                let text = format!("{} returned: {}\n", result.name, result.content.text);
                if let Some(Message::Human(results)) = last {
                    results.text += &text;
                    results.artifact.append(&mut result.content.artifact.clone());
                } else {
                    told.push(Message::Human(Content { text, ..result.content.clone() }));
                }
            }
            _ => told.push(message.clone()),
        }
    }
    told
}

fn move_media(messages: &[Message], rules: Rules) -> Vec<Message> {
    let mut arranged = Vec::with_capacity(messages.len() + 2);
    let mut moved = Content::default();
    for (index, message) in messages.iter().enumerate() {
        let mut message = message.clone();
        take_media(&mut message, &mut moved, rules);
        arranged.push(message);
        if moved.artifact.is_empty() || matches!(messages.get(index + 1), Some(Message::Tool(_) | Message::Human(_))) {
            continue;
        }
        if rules.bridge_after_results && matches!(arranged.last(), Some(Message::Tool(_))) {
            arranged.push(Message::assistant("I will look at what the tools returned."));
        }
        arranged.push(Message::Human(std::mem::take(&mut moved)));
    }
    arranged
}

fn take_media(message: &mut Message, moved: &mut Content, rules: Rules) {
    let (origin, images_stay) = match message {
        // Many chat templates refuse two user messages in a row, so a waiting one is merged.
        Message::Human(content) => {
            moved.artifact.append(&mut content.artifact);
            content.artifact = std::mem::take(moved).artifact;
            return;
        }
        Message::System(_) => ("for reference".to_owned(), false),
        Message::Assistant(_) => ("from your earlier reply".to_owned(), false),
        Message::Tool(result) => {
            (format!("from {}, call {}", result.name, result.call_id), rules.images_in_results && !result.is_error)
        }
    };
    let artifact = &mut message.content_mut().artifact;
    moved.artifact.audios.append(&mut artifact.audios);
    if !images_stay {
        for mut image in artifact.images.drain(..) {
            image.caption = format!("{} ({origin})", image.caption).trim_start().to_owned();
            moved.artifact.images.push(image);
        }
    }
}
