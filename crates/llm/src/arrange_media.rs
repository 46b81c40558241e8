//! Moves media into the messages in which a protocol accepts them.
//!
//! Any [`Message`] may hold media, but most protocols accept them only from the user. [`arrange`] rewrites a
//! conversation to follow one protocol's [`ArrangeRules`].

use crate::message::{Content, Image, Message};

/// What a protocol and its server allow in one request.
#[derive(Debug, Clone, Copy)]
pub struct ArrangeRules {
    /// Whether a tool result may hold images.
    pub images_in_results: bool,
    /// Whether an assistant message must come between a tool result and a user message.
    pub bridge_after_results: bool,
    /// Whether the request offers tools. If it does not, some servers refuse earlier calls and results in the
    /// conversation, so those are rewritten as plain text.
    pub has_tools: bool,
    /// Whether captions are numbered. Ollama puts all of a message's pictures before all of its text, so each caption
    /// must say which picture it belongs to.
    pub numbers_captions: bool,
}

/// Returns a copy of `messages` with media only in user messages, and images also in tool results if `rules` allow.
///
/// Media that must move go into a user message directly after their own message, or after the last of a run of tool
/// results.
pub fn arrange(messages: &[Message], rules: ArrangeRules) -> Vec<Message> {
    let mut arranged =
        if rules.has_tools { move_media(messages, rules) } else { move_media(&calls_as_text(messages), rules) };
    if rules.numbers_captions {
        for message in &mut arranged {
            number_captions(&mut message.content_mut().artifact.images);
        }
    }
    arranged
}

fn number_captions(images: &mut [Image]) {
    let count = images.len();
    if count > 1 {
        for (number, image) in (1..).zip(images) {
            image.caption = format!("Picture {number} of {count} is {}\n", image.caption);
        }
    }
}

/// Rewrites tool calls as the assistant's text, and tool results as the user's.
fn calls_as_text(messages: &[Message]) -> Vec<Message> {
    let mut converted: Vec<Message> = Vec::new();
    for message in messages {
        match (message, converted.last_mut()) {
            (Message::Assistant(turn), _) => {
                let calls = turn.calls.iter().map(|call| format!("\nI call {} with {}.", call.name, call.arguments));
                let text = turn.content.text.clone() + &calls.collect::<String>();
                converted.push(Message::assistant(Content { text: text.trim_start().into(), ..turn.content.clone() }));
            }
            (Message::Tool(result), last) => {
                let text = format!("{} returned: {}\n", result.name, result.content.text);
                if let Some(Message::Human(results)) = last {
                    results.text += &text;
                    results.artifact.append(&mut result.content.artifact.clone());
                } else {
                    converted.push(Message::Human(Content { text, ..result.content.clone() }));
                }
            }
            _ => converted.push(message.clone()),
        }
    }
    converted
}

fn move_media(messages: &[Message], rules: ArrangeRules) -> Vec<Message> {
    let mut arranged = Vec::with_capacity(messages.len() + 2);
    let mut moved = Content::default();
    for (index, message) in messages.iter().enumerate() {
        let mut message = message.clone();
        take_media(&mut message, &mut moved, rules);
        arranged.push(message);
        // Nothing may come between tool results, and a user message that follows can carry the media itself.
        let can_wait = matches!(messages.get(index + 1), Some(Message::Tool(_) | Message::Human(_)));
        if moved.artifact.is_empty() || can_wait {
            continue;
        }
        if rules.bridge_after_results && matches!(arranged.last(), Some(Message::Tool(_))) {
            arranged.push(Message::assistant("I will look at what the tools returned."));
        }
        arranged.push(Message::Human(std::mem::take(&mut moved)));
    }
    arranged
}

/// Takes the media that `message` may not hold, and adds them to `moved`.
/// Each image's caption notes where it came from.
/// A user message instead receives everything in `moved`.
fn take_media(message: &mut Message, moved: &mut Content, rules: ArrangeRules) {
    let (origin, images_stay) = match message {
        // Many chat templates refuse two user messages in a row, so the moved media join this message.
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
