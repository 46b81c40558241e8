//! Moves media to the places where a protocol accepts them.

use crate::message::{Content, Message};

/// What a protocol allows.
#[derive(Debug, Clone, Copy)]
pub struct Rules {
    /// Whether a tool result may hold images.
    pub images_in_results: bool,
    /// Whether an assistant message must come between a tool result and a user message.
    pub bridge_after_results: bool,
}

/// Leaves media only in user messages, and images in tool results if the rules allow.
/// What is moved goes into a user message after any results that are still due.
pub fn arrange(messages: &[Message], rules: Rules) -> Vec<Message> {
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
