//! Tool calls that a server has left in a model's text, as it does without the right tool parser.

use serde_json::{Value, json};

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
/// The fields under which the model families put a call, its tool's name and its arguments.
const CALL_FIELDS: [&str; 5] = ["function", "function_call", "functionCall", "tool_call", "tool_calls"];
const NAME_FIELDS: [&str; 5] = ["name", "tool", "tool_name", "function", "action"];
const ARGUMENT_FIELDS: [&str; 6] = ["arguments", "parameters", "args", "input", "tool_input", "action_input"];

struct WrittenCall {
    name: String,
    arguments: Option<Value>,
    /// Whether it says that it is a call, as `{"type": "function", …}` does. Other JSON may be an answer.
    is_labelled: bool,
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
    let is_offered = |name: &str| tools.iter().any(|tool| tool.name == name);
    let is_meant = |call: &WrittenCall| call.is_labelled || (is_offered(&call.name) && call.arguments.is_some());
    let has_calls_at = |at: &usize| parse(&text[*at..]).is_some_and(|calls| calls.iter().all(is_meant));
    // The error does not quote the text, as it goes to the log.
    let unparsed = ModelError::new(Fault::UnparsedCall, "");

    let marked = MARKERS.iter().filter_map(|marker| text.find(marker)).min();
    let Some(start) = marked.or_else(|| line_starts(text).find(has_calls_at)) else {
        // A call inside a sentence is not run, as the model may be quoting a sign.
        let has_json_call = text.match_indices('{').any(|(at, _)| has_calls_at(&at));
        let has_code_call = text.lines().any(|line| function_called_by(line).is_some_and(is_offered));
        return if has_json_call || has_code_call { Err(unparsed) } else { Ok(Vec::new()) };
    };
    let calls = parse(&text[start..]).filter(|_| !tools.is_empty()).ok_or(unparsed)?;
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
        let Some(calls) = values.next().and_then(|value| calls_in(&value.ok()?, false)) else { break };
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
    let arguments = arguments.map(|value| value.as_str().and_then(|text| text.parse().ok()).unwrap_or(value.clone()));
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
