//! A model's reply under a schema, and the values that it can stand for.

use serde_json::Value;

use crate::llm::{ANSWER, CANNOT_TELL};
use crate::statement::Statement;

/// What reading a reply needs to know of its schema.
pub struct Outline {
    /// The texts that it lists in `enum` and `const`.
    options: Vec<String>,
    /// The schema as JSON.
    text: String,
    is_object: bool,
}

impl Outline {
    pub fn of(schema: &Value) -> Self {
        let listed = leaves(schema).into_iter().filter(|(keyword, _)| matches!(keyword, Some("enum" | "const")));
        let options = listed.filter_map(|(_, value)| Some(value.as_str()?.to_owned())).collect();
        Self { options, text: schema.to_string(), is_object: schema["type"] == "object" }
    }

    /// Whether it has a field or a type of this name.
    fn has(&self, name: &str) -> bool {
        self.text.contains(&Value::from(name).to_string())
    }

    /// The one listed text that differs from this only in case, or in the marks around it.
    fn option_for(&self, text: &str) -> Option<Value> {
        if self.options.iter().any(|option| option == text) {
            return Some(text.into());
        }
        let plain = |text: &str| text.trim_matches(|c: char| c.is_whitespace() || "*`\".".contains(c)).to_lowercase();
        let text = plain(text);
        let mut matches = self.options.iter().filter(|option| plain(option) == text);
        let first = matches.next()?;
        matches.all(|other| other == first).then(|| first.as_str().into())
    }
}

/// What the model wrote.
pub enum Written {
    /// JSON alone, perhaps in a code fence.
    Json(Value),
    /// Anything else.
    Words(String),
}

impl Written {
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
        let json = serde_json::from_str(fenced.map_or(text, |inner| inner.trim_start_matches("json")));
        json.map_or_else(|_| Self::Words(text.to_owned()), Self::Json)
    }

    /// The model's reason, if it says that it cannot tell. A doubt outweighs any value beside it.
    /// But if the schema lists "unknown" as a choice, that is an answer.
    pub fn excuse(&self, schema: &Outline) -> Option<String> {
        match self {
            Self::Words(text) if schema.option_for(text).is_some() => None,
            Self::Words(text) => {
                let words = Statement::new(text);
                (words.verdict().is_none() && (words.is_excuse() || words.is_hedged())).then(|| text.clone())
            }
            Self::Json(json) => declared_excuse(json).or_else(|| excuse_in_a_value(json, schema)),
        }
    }

    /// The same value in each form that the model may have meant, from the most literal on.
    pub fn forms(&self, schema: &Outline) -> Vec<Value> {
        let mut json = match self {
            Self::Words(text) => return schema.option_for(text).into_iter().chain(scalar_for(text)).collect(),
            // 3.0 is an integer to JSON Schema, but not to most programs.
            Self::Json(json) if schema.has("integer") => with_leaves(json, &as_integer),
            Self::Json(json) => json.clone(),
        };
        // `excuse` has found this field to be empty, if it is there.
        if let Some(fields) = json.as_object_mut().filter(|_| !schema.has(CANNOT_TELL)) {
            fields.shift_remove(CANNOT_TELL);
        }
        let mut literal: Vec<_> = unwrapped(&json).into_iter().chain([json]).collect();
        if schema.is_object {
            literal.reverse();
        }
        let as_option = |leaf: &Value| schema.option_for(leaf.as_str()?);
        let as_scalar = |leaf: &Value| as_option(leaf).or_else(|| scalar_for(leaf.as_str()?));
        let mended = literal.iter().flat_map(|form| [with_leaves(form, &as_option), with_leaves(form, &as_scalar)]);
        let mut forms: Vec<_> = literal.iter().cloned().chain(mended).collect();
        forms.dedup();
        forms
    }
}

/// The scalars and empty containers of a value in order, each with the name of the field that holds it.
pub fn leaves(value: &Value) -> Vec<(Option<&str>, &Value)> {
    fn collect<'a>(name: Option<&'a str>, value: &'a Value, found: &mut Vec<(Option<&'a str>, &'a Value)>) {
        match value {
            Value::Array(items) if !items.is_empty() => items.iter().for_each(|item| collect(name, item, found)),
            Value::Object(fields) if !fields.is_empty() => {
                fields.iter().for_each(|(name, field)| collect(Some(name), field, found));
            }
            _ => found.push((name, value)),
        }
    }
    let mut found = Vec::new();
    collect(None, value, &mut found);
    found
}

/// The truth value or the number that a text plainly is. "15 cm" is none, as the question may be in metres.
pub fn scalar_for(text: &str) -> Option<Value> {
    let words = Statement::new(text);
    let bare = text.trim_matches(|c: char| c.is_whitespace() || "*`\"".contains(c)).trim_end_matches('.');
    let in_words = || words.numbers().pop().filter(|_| bare.chars().all(char::is_alphabetic));
    let number = bare.parse().ok().map(Value::Number).or_else(|| in_words().map(|number| (number as u64).into()));
    words.verdict().map(Value::Bool).or(number)
}

fn as_integer(leaf: &Value) -> Option<Value> {
    let number = leaf.as_f64().filter(|_| leaf.is_f64())?;
    (number == number as i64 as f64).then(|| (number as i64).into())
}

/// The way out that the model is offered. Some models write the field beside every answer, and leave it empty.
fn declared_excuse(json: &Value) -> Option<String> {
    let leaves = leaves(json);
    let is_empty = |reason: &Value| reason.is_null() || reason == false || reason == "";
    let mut reasons = leaves.iter().filter(|(name, _)| *name == Some(CANNOT_TELL)).map(|(_, reason)| *reason);
    let reason = reasons.find(|reason| !is_empty(reason) || leaves.len() == 1);
    let reason = reason.or(json.get(CANNOT_TELL).filter(|reason| reason.is_object()))?;
    Some(reason.as_str().filter(|text| !text.is_empty()).map_or_else(|| json.to_string(), str::to_owned))
}

/// An excuse that was put where a text was asked for, or into a remark beside the answer.
fn excuse_in_a_value(json: &Value, schema: &Outline) -> Option<String> {
    let leaves = leaves(json);
    leaves.iter().find_map(|(name, leaf)| {
        let text = leaf.as_str().filter(|text| schema.option_for(text).is_none())?;
        let words = Statement::new(text);
        let is_excuse = if leaves.len() == 1 { words.is_excuse() } else { words.undermines_answer() };
        // A description that was asked for may guess at a detail. No program would read any other remark.
        let was_asked_for = leaves.len() == 1 || name.is_none_or(|name| schema.has(name));
        let is_guess = if was_asked_for { words.opens_with_hedge() } else { words.is_hedged() };
        (is_excuse || is_guess).then(|| text.to_owned())
    })
}

/// The value in `{"answer": …}`. Only remarks may stand beside it.
fn unwrapped(json: &Value) -> Option<Value> {
    let has_only_remarks = json.as_object()?.iter().all(|(name, value)| name == ANSWER || value.is_string());
    json.get(ANSWER).filter(|_| has_only_remarks).cloned()
}

/// A copy in which each leaf is replaced, if `replace` has a value for it.
fn with_leaves(value: &Value, replace: &dyn Fn(&Value) -> Option<Value>) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| with_leaves(item, replace)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (name, with_leaves(field, replace))).collect(),
        leaf => replace(leaf).unwrap_or_else(|| leaf.clone()),
    }
}
