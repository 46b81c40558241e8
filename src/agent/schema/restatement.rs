//! Checks that a model which was asked to put its answer into the schema's form has changed nothing else.
//!
//! A model that is asked again tends to oblige, even if it had no answer. So each value of the second reply
//! must be found in the first, and no number of the first may be dropped.

use serde_json::Value;

use super::reply::{Written, leaves, scalar_for};
use crate::llm::CANNOT_TELL;
use crate::statement::Statement;

/// Whether `restated` says what `first` said, in answer to the question.
pub fn is_faithful(restated: &Value, first: &Written, question: &str) -> bool {
    match first {
        Written::Json(json) => has_same_values(restated, json),
        Written::Words(text) => match json_within(text) {
            Some(json) => has_same_values(restated, &json),
            None => is_said_in(restated, &Statement::new(text), question),
        },
    }
}

/// Fields may be renamed, and remarks dropped. A field that keeps its name keeps its value.
fn has_same_values(restated: &Value, first: &Value) -> bool {
    let (restated, first) = (plain_leaves(restated), plain_leaves(first));
    let is_kept = |leaf: &(Option<&str>, Value)| {
        let has_name = first.iter().any(|(name, _)| *name == leaf.0);
        first.iter().any(|(name, value)| *value == leaf.1 && (*name == leaf.0 || !has_name))
    };
    let facts = |leaves: &[(Option<&str>, Value)]| -> Vec<Value> {
        leaves.iter().map(|(_, value)| value.clone()).filter(|value| !value.is_string()).collect()
    };
    restated.iter().all(is_kept) && facts(&restated) == facts(&first)
}

/// The leaves of a value, in a form in which `"3"`, `3` and `3.0` are equal, and so are `"Red"` and `"red"`.
fn plain_leaves(value: &Value) -> Vec<(Option<&str>, Value)> {
    let plain = |leaf: &Value| {
        let leaf = match leaf.as_str() {
            Some(text) => scalar_for(text).unwrap_or_else(|| text.to_lowercase().into()),
            None => leaf.clone(),
        };
        leaf.as_f64().map_or(leaf, Value::from)
    };
    let answers = leaves(value).into_iter().filter(|(name, _)| *name != Some(CANNOT_TELL));
    answers.map(|(name, leaf)| (name, plain(leaf))).collect()
}

fn is_said_in(restated: &Value, words: &Statement, question: &str) -> bool {
    // What follows the question mark, such as "Be brief", is no part of what an answer would affirm.
    let claim = Statement::new(question.split_inclusive('?').next().unwrap_or(question));
    let question = Statement::new(question);
    let leaves = leaves(restated);
    let has_one_boolean = leaves.iter().filter(|(_, leaf)| leaf.is_boolean()).count() == 1;
    let numbers = words.numbers();
    let is_said = |&(name, leaf): &(Option<&str>, &Value)| match leaf {
        Value::Bool(verdict) => {
            let of_field = name.and_then(|name| words.affirms(&Statement::new(name), &question));
            let of_question = || words.verdict().or_else(|| words.affirms(&claim, &question));
            of_field.or_else(|| of_question().filter(|_| has_one_boolean)) == Some(*verdict)
        }
        Value::Number(number) => number.as_f64().is_some_and(|number| numbers.contains(&number)),
        Value::String(text) => words.names(&Statement::new(text)),
        // Null and an empty list say that there is none.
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
    on_last_lines
        .or_else(|| serde_json::Deserializer::from_str(&text[text.find(['{', '['])?..]).into_iter().next()?.ok())
}
