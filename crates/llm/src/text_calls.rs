//! Recovers tool calls from a model's text. A server leaves them there if it lacks the model's tool parser.
//!
//! While a reply streams, [`prose_length`] says how much of it is safe to show. Once the reply is complete,
//! [`take_calls`] parses each [`WrittenCall`] in it, and turns those into [`ToolCall`]s.

use serde_json::{Value, json};

use super::{Fault, ModelError, ToolSpec};
use crate::message::ToolCall;

/// The tokens with which the model families begin a call. A call in JSON is parsed; any other syntax is an error.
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
/// Tags and code fences that may surround the JSON of a call, and are skipped.
const WRAPPING: [&str; 6] = ["<tool_call>", "</tool_call>", "[TOOL_CALLS]", "<|python_tag|>", "```json", "```"];
/// How the first line of a call begins if the server has stripped its marker.
const BARE_STARTS: [&str; 3] = ["{", "[{", "```"];
/// The JSON fields in which the model families nest a call.
const CALL_FIELDS: [&str; 5] = ["function", "function_call", "functionCall", "tool_call", "tool_calls"];
/// The JSON fields that may hold the tool's name.
const NAME_FIELDS: [&str; 5] = ["name", "tool", "tool_name", "function", "action"];
/// The JSON fields that may hold the arguments.
const ARGUMENT_FIELDS: [&str; 6] = ["arguments", "parameters", "args", "input", "tool_input", "action_input"];

/// JSON in a model's text that has the form of a tool call.
struct WrittenCall {
    name: String,
    arguments: Option<Value>,
    /// Whether the JSON declares itself a call, as `{"type": "function", …}` does. Other JSON may just be an answer.
    is_labelled: bool,
}

/// The length in bytes of the start of `text` that cannot be part of a tool call, whatever text arrives next.
pub fn prose_length(text: &str) -> usize {
    let bare_start = line_starts(text).find(|&at| may_start_with(&text[at..], &BARE_STARTS));
    let text = &text[..bare_start.unwrap_or(text.len())];
    let mut brackets = text.match_indices(['<', '[']).map(|(at, _)| at);
    brackets.find(|&at| may_start_with(&text[at..], &MARKERS)).unwrap_or(text.len())
}

/// Whether `text` starts with one of `prefixes`, or may do so once more of it has arrived.
fn may_start_with(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix) || prefix.starts_with(text))
}

/// Cuts a complete reply's `text` off where its tool calls begin, and returns those calls.
///
/// Fails with [`Fault::UnparsedCall`] if the text has a call that we cannot parse or should not run.
pub fn take_calls(text: &mut String, tools: &[ToolSpec]) -> Result<Vec<ToolCall>, ModelError> {
    let is_offered = |name: &str| tools.iter().any(|tool| tool.name == name);
    let is_real_call = |call: &WrittenCall| call.is_labelled || (is_offered(&call.name) && call.arguments.is_some());
    let has_calls_at = |at: &usize| parse(&text[*at..]).is_some_and(|calls| calls.iter().all(is_real_call));
    // The error does not quote the text, because errors are logged and the model's words must stay out of the log.
    let unparsed = ModelError::new(Fault::UnparsedCall, "");

    let marked = MARKERS.iter().filter_map(|marker| text.find(marker)).min();
    let Some(start) = marked.or_else(|| line_starts(text).find(has_calls_at)) else {
        // A call inside a sentence is not run, as the model may be quoting a sign.
        let has_json_call = text.match_indices('{').any(|(at, _)| has_calls_at(&at));
        let has_code_call = text.lines().any(|line| function_called_by(line).is_some_and(is_offered));
        return if has_json_call || has_code_call { Err(unparsed) } else { Ok(Vec::new()) };
    };
    if tools.is_empty() {
        return Err(unparsed);
    }
    let calls = parse(&text[start..]).ok_or(unparsed)?;
    text.truncate(text[..start].trim_end().len());
    let call = |WrittenCall { name, arguments, .. }| ToolCall {
        id: String::new(),
        name,
        arguments: arguments.unwrap_or_else(|| json!({})).to_string(),
    };
    Ok(calls.into_iter().map(call).collect())
}

fn line_starts(text: &str) -> impl Iterator<Item = usize> {
    [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1))
}

/// The name in a line such as `[zoom(left=0)]`, which is how Llama and Gemma write a call.
fn function_called_by(line: &str) -> Option<&str> {
    let call = line.trim().trim_matches(['[', ']', '`']).trim_start_matches("print(").strip_suffix(')')?;
    call.split_once('(')?.0.rsplit('.').next()
}

/// The calls at the start of a text. Models often go on to invent the result, which is dropped.
fn parse(mut text: &str) -> Option<Vec<WrittenCall>> {
    let mut written = Vec::new();
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == ';');
        if let Some(rest) = WRAPPING.iter().find_map(|wrapping| text.strip_prefix(wrapping)) {
            text = rest;
            continue;
        }
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        let Some(Ok(value)) = values.next() else { break };
        let Some(calls) = calls_in(&value, false) else { break };
        written.extend(calls);
        text = &text[values.byte_offset()..];
    }
    (!written.is_empty()).then_some(written)
}

/// The calls that a JSON value consists of, however they are wrapped.
fn calls_in(value: &Value, is_labelled: bool) -> Option<Vec<WrittenCall>> {
    if let Some(items) = value.as_array().filter(|items| !items.is_empty()) {
        let calls: Vec<_> = items.iter().map(|item| calls_in(item, is_labelled)).collect::<Option<_>>()?;
        return Some(calls.into_iter().flatten().collect());
    }
    if let Some(calls) = CALL_FIELDS.iter().find_map(|field| calls_in(value.get(field)?, true)) {
        return Some(calls);
    }
    let name = NAME_FIELDS.iter().find_map(|field| value[field].as_str())?.to_owned();
    let arguments = ARGUMENT_FIELDS.iter().find_map(|field| value.get(field)).filter(|value| !value.is_null());
    // OpenAI's form has the arguments as JSON inside a string.
    let arguments = arguments.map(|value| match value {
        Value::String(text) => text.parse().unwrap_or_else(|_| value.clone()),
        _ => value.clone(),
    });
    let is_labelled = is_labelled || matches!(value["type"].as_str(), Some("function" | "function_call" | "tool_use"));
    Some(vec![WrittenCall { name, arguments, is_labelled }])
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
            (r#"{"type": "function", "function": {"name": "f", "parameters": {"n": 1}}}"#.into(), "", 1),
            (r#"{"tool_calls": [{"function": {"name": "f", "arguments": "{\"n\": 1}"}}]}"#.into(), "", 1),
            (r#"{"type": "tool_use", "name": "f", "input": {"n": 1}}"#.into(), "", 1),
            (r#"{"action": "f", "action_input": {"n": 1}}"#.into(), "", 1),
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
        for text in [
            "<tool_call>\n<function=f>\n</function>",
            "<tool_call>{\"name\": \"f\"",
            "[TOOL_CALLS]f[ARGS]{}",
            "[f(n=1)]",
            "```tool_code\nprint(default_api.f())\n```",
            r#"I will call {"name": "f", "arguments": {}} now."#,
        ] {
            assert_eq!(take(text), Err(Fault::UnparsedCall), "{text}");
        }
        for text in
            [r#"{"name": "Ann", "arguments": 2}"#, r#"{"name": "f"}"#, "[]", "1 < 2 [roughly]", "A shelf (empty)"]
        {
            assert_eq!(take(text), Ok((text.into(), Vec::new())));
        }
    }
}
