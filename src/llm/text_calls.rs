//! Tool calls that a server has left in a model's text, as it does without the right tool parser.

use serde::Deserialize;
use serde_json::Value;

use super::{Fault, ModelError, ToolSpec};
use crate::message::ToolCall;

/// How the model families begin a call. Those that go on in JSON are run; the rest are only recognised.
const MARKERS: [&str; 11] = [
    "<tool_call>",
    "[TOOL_CALLS]",
    "<|python_tag|>",
    "<function=",
    "<function_calls>",
    "<|tool_call>",
    "<|tool_call_start|>",
    "<|tool_calls_section_begin|>",
    "<start_function_call>",
    "<｜tool▁calls▁begin｜>",
    "<|START_ACTION|>",
];
/// What can stand around the JSON of calls.
const WRAPPING: [&str; 6] = ["<tool_call>", "</tool_call>", "[TOOL_CALLS]", "<|python_tag|>", "```json", "```"];
/// Servers may strip a marker, which leaves a line that starts like one of these.
const BARE_STARTS: [&str; 3] = ["{", "[{", "```"];

#[derive(Deserialize)]
struct WrittenCall {
    name: String,
    #[serde(default, alias = "parameters")]
    arguments: Value,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum WrittenCalls {
    Several(Vec<WrittenCall>),
    One(WrittenCall),
}

/// How much of a text that is still growing cannot turn out to be a call.
pub fn prose_length(text: &str) -> usize {
    let could_be_bare = |rest: &str| BARE_STARTS.iter().any(|start| rest.starts_with(start) || start.starts_with(rest));
    let text = &text[..line_starts(text).find(|&at| could_be_bare(&text[at..])).unwrap_or(text.len())];
    let could_be_marker =
        |rest: &str| MARKERS.iter().any(|marker| rest.starts_with(marker) || marker.starts_with(rest));
    text.match_indices(['<', '[']).map(|(at, _)| at).find(|&at| could_be_marker(&text[at..])).unwrap_or(text.len())
}

/// Takes the calls out of a whole text. It fails if there is one that cannot be run.
pub fn take_calls(text: &mut String, tools: &[ToolSpec]) -> Result<Vec<ToolCall>, ModelError> {
    let Some(start) = MARKERS.iter().filter_map(|marker| text.find(marker)).min() else {
        let is_offered = |call: &ToolCall| tools.iter().any(|tool| tool.name == call.name);
        let are_meant = |calls: &Vec<ToolCall>| calls.iter().all(|call| is_offered(call) && call.arguments != "null");
        let bare = line_starts(text).find_map(|at| Some((at, parse(&text[at..]).filter(are_meant)?)));
        let Some((start, calls)) = bare else { return Ok(Vec::new()) };
        text.truncate(text[..start].trim_end().len());
        return Ok(calls);
    };
    let written = text.split_off(start);
    text.truncate(text.trim_end().len());
    parse(&written)
        .filter(|_| !tools.is_empty())
        .ok_or_else(|| ModelError::new(Fault::UnparsedCall, format!("{written:.120}")))
}

fn line_starts(text: &str) -> impl Iterator<Item = usize> {
    [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1))
}

/// The calls at the start of a text. Models often go on to invent the result, which is dropped.
fn parse(mut text: &str) -> Option<Vec<ToolCall>> {
    let mut written = Vec::new();
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == ';');
        if let Some(rest) = WRAPPING.iter().find_map(|wrapping| text.strip_prefix(wrapping)) {
            text = rest;
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        match values.next() {
            Some(Ok(WrittenCalls::Several(calls))) => written.extend(calls),
            Some(Ok(WrittenCalls::One(call))) => written.push(call),
            _ => break,
        }
        text = &text[values.byte_offset()..];
    }
    let call = |WrittenCall { name, arguments }| ToolCall { id: String::new(), name, arguments: arguments.to_string() };
    (!written.is_empty()).then(|| written.into_iter().map(call).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(text: &str) -> Result<(String, Vec<String>), Fault> {
        let tools = [ToolSpec { name: "f", description: String::new(), parameters: Value::Null }];
        let mut text = text.to_owned();
        let calls = take_calls(&mut text, &tools).map_err(|error| error.fault)?;
        Ok((text, calls.into_iter().map(|call| call.name + &call.arguments).collect()))
    }

    #[test]
    fn calls_in_json_are_run_and_never_streamed() {
        let call = r#"{"name": "f", "arguments": {"n": 1}}"#;
        for (text, prose, count) in [
            (format!("I will look.\n<tool_call>\n{call}\n</tool_call>\n<tool_call>{call}"), "I will look.", 2),
            (format!("<tool_call>[{call}]</tool_call> The result is 5."), "", 1),
            (format!("[TOOL_CALLS] [{call}, {call}]"), "", 2),
            (format!("<|python_tag|>{}; {call}", call.replace("arguments", "parameters")), "", 2),
            (format!("```json\n{call}\n```"), "", 1),
            (call.to_owned(), "", 1),
            (format!("I will look.\n\n```json\n{call}\n```"), "I will look.", 1),
        ] {
            assert_eq!(take(&text), Ok((prose.into(), vec![r#"f{"n":1}"#.into(); count])), "{text}");
            assert!(
                (0..text.len()).all(|end| text[..prose_length(&text[..end])].trim().len() <= prose.len()),
                "{text}"
            );
        }
    }

    #[test]
    fn other_calls_are_an_error_and_other_json_is_an_answer() {
        for text in ["<tool_call>\n<function=f>\n</function>", "<tool_call>{\"name\": \"f\"", "[TOOL_CALLS]f[ARGS]{}"] {
            assert_eq!(take(text), Err(Fault::UnparsedCall), "{text}");
        }
        for text in [r#"{"name": "Ann", "arguments": 2}"#, r#"{"name": "f"}"#, "[]", "1 < 2 [roughly]"] {
            assert_eq!(take(text), Ok((text.into(), Vec::new())));
        }
    }
}
