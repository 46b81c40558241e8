//! Removes a model's reasoning from its text.
//!
//! A server that lacks the right reasoning parser leaves the reasoning in the reply, between tags such as `<think>`.
//! [`after_reasoning`] returns the rest.

use memchr::memmem;

/// The tags with which the various model families open and close their reasoning.
const TAGS: [(&str, &str); 11] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
];

/// The text after the reasoning. It is empty while the reasoning is still open.
pub(crate) fn after_reasoning(text: &str) -> &str {
    let mut text = trim_start(text);
    // A chat template may have written the opening tag itself, which leaves only the closing one in the text.
    if closing_tag(text).is_none() {
        text = TAGS.iter().find_map(|(_, close)| after(close, text)).unwrap_or(text);
    }
    while let Some(close) = closing_tag(text) {
        text = after(close, text).unwrap_or_default();
    }
    text
}

/// Whether the start of a streamed reply may turn out to be an opening tag, once more of it has arrived.
pub(crate) fn may_open_reasoning(text: &str) -> bool {
    TAGS.iter().any(|(open, _)| open.starts_with(text))
}

/// If the text begins with an opening tag, returns the matching closing tag.
fn closing_tag(text: &str) -> Option<&'static str> {
    TAGS.iter().find(|(open, _)| text.starts_with(open)).map(|(_, close)| *close)
}

/// The text after the first occurrence of `tag`, if there is one.
fn after<'a>(tag: &str, text: &'a str) -> Option<&'a str> {
    memmem::find(text.as_bytes(), tag.as_bytes()).map(|start| trim_start(&text[start + tag.len()..]))
}

fn trim_start(text: &str) -> &str {
    text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control())
}
