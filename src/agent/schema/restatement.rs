//! Checks that a model which was asked to put its answer into the schema's format has changed nothing else.
//!
//! A model that is asked again tends to give a value, even if it had no answer. So each value of the second reply
//! must be found in the first, and no number of the first may be dropped.

use serde_json::Value;

use super::reply::{ParsedReply, leaves, scalar_for};
use crate::llm::CANNOT_TELL;
use crate::statement::Statement;

/// Whether `restated` says what `first` said, in answer to the question.
pub fn is_faithful(restated: &Value, first: &ParsedReply, question: &str) -> bool {
    match first {
        ParsedReply::Json(json) => has_same_values(restated, json),
        ParsedReply::Words(text) => match json_within(text) {
            Some(json) => has_same_values(restated, &json),
            None => is_said_in(restated, &Statement::new(text), question),
        },
    }
}

/// Compares two JSON answers. Fields may be renamed, and strings dropped. A field that keeps its name must keep its
/// value, and all values other than strings must stay in the same order.
fn has_same_values(restated: &Value, first: &Value) -> bool {
    let (restated, first) = (normalised_leaves(restated), normalised_leaves(first));
    let is_in_first = |(new_name, new_value): &(Option<&str>, Value)| {
        let is_renamed = !first.iter().any(|(name, _)| name == new_name);
        first.iter().any(|(name, value)| value == new_value && (name == new_name || is_renamed))
    };
    let non_strings = |leaves: &[(Option<&str>, Value)]| -> Vec<Value> {
        leaves.iter().map(|(_, value)| value.clone()).filter(|value| !value.is_string()).collect()
    };
    restated.iter().all(is_in_first) && non_strings(&restated) == non_strings(&first)
}

/// The leaves of a value, in a form in which `"3"`, `3` and `3.0` are equal, and so are `"Red"` and `"red"`.
fn normalised_leaves(value: &Value) -> Vec<(Option<&str>, Value)> {
    let normalise = |leaf: &Value| {
        let leaf = match leaf.as_str() {
            Some(text) => scalar_for(text).unwrap_or_else(|| text.to_lowercase().into()),
            None => leaf.clone(),
        };
        leaf.as_f64().map_or(leaf, Value::from)
    };
    let answers = leaves(value).into_iter().filter(|(name, _)| *name != Some(CANNOT_TELL));
    answers.map(|(name, leaf)| (name, normalise(leaf))).collect()
}

/// Whether every value of a JSON answer is stated in the `words` of the first reply, and no number has been dropped.
fn is_said_in(restated: &Value, words: &Statement, question: &str) -> bool {
    // What follows the question mark, such as "Be brief", is not part of the claim that a yes would affirm.
    let claim = Statement::new(question.split_inclusive('?').next().unwrap_or(question));
    let question = Statement::new(question);
    let leaves = leaves(restated);
    let has_one_boolean = leaves.iter().filter(|(_, leaf)| leaf.is_boolean()).count() == 1;
    let numbers = words.numbers();
    let is_said = |&(name, leaf): &(Option<&str>, &Value)| match leaf {
        Value::Bool(verdict) => {
            let mut said = name.and_then(|name| words.affirms(&Statement::new(name), &question));
            // A yes or no to the whole question can stand for a field only if there is no other boolean.
            if said.is_none() && has_one_boolean {
                said = words.verdict().or_else(|| words.affirms(&claim, &question));
            }
            said == Some(*verdict)
        }
        Value::Number(number) => number.as_f64().is_some_and(|number| numbers.contains(&number)),
        Value::String(text) => words.names(&Statement::new(text)),
        // Null and an empty list mean "there is none", so the words must say zero or no.
        _ => numbers == [0.0] || words.verdict() == Some(false),
    };
    let kept: Vec<_> = leaves.iter().filter_map(|(_, leaf)| leaf.as_f64()).collect();
    let in_texts = leaves.iter().filter_map(|(_, leaf)| leaf.as_str()).flat_map(|text| Statement::new(text).numbers());
    let accounted_for: Vec<_> = in_texts.chain(question.numbers()).chain(kept.iter().copied()).collect();
    // From "it reads 0.15, below the minimum of 2", a model must not keep only the 2.
    let drops_a_number = !kept.is_empty() && numbers.iter().any(|number| !accounted_for.contains(number));
    leaves.iter().all(is_said) && !drops_a_number
}

/// The JSON on the last lines of a text, or else its first object or list.
fn json_within(text: &str) -> Option<Value> {
    let text = text.trim_end_matches(|c: char| c.is_whitespace() || c == '`');
    let on_last_lines = text.match_indices('\n').find_map(|(at, _)| serde_json::from_str(&text[at..]).ok());
    if on_last_lines.is_some() {
        return on_last_lines;
    }
    let start = text.find(['{', '['])?;
    // Unlike `from_str`, a stream of values allows more text after the first.
    let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter();
    values.next()?.ok()
}
