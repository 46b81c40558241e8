//! A model's reply under a schema, and the values that it can stand for.

use serde_json::Value;

use crate::llm::{ANSWER, CANNOT_TELL};
use crate::statement::Statement;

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
    /// `options` are the texts that the schema lists. If "unknown" is one of them, it is an answer.
    pub fn excuse(&self, options: &[String]) -> Option<String> {
        match self {
            Self::Words(text) if option_for(text, options).is_some() => None,
            Self::Words(text) => {
                let words = Statement::new(text);
                (words.verdict().is_none() && (words.is_excuse() || words.is_hedged())).then(|| text.clone())
            }
            Self::Json(json) => declared_excuse(json).or_else(|| excuse_in_a_value(json, options)),
        }
    }

    /// The same value in each form that the model may have meant, from the most literal on.
    pub fn forms(&self, options: &[String], wants_object: bool) -> Vec<Value> {
        let json = match self {
            Self::Words(text) => return option_for(text, options).into_iter().chain(scalar_for(text)).collect(),
            Self::Json(json) => json,
        };
        let mut whole = json.clone();
        // `excuse` has found this field to be empty, if it is there.
        if let Some(fields) = whole.as_object_mut() {
            fields.shift_remove(CANNOT_TELL);
        }
        let mut literal: Vec<_> = unwrapped(&whole).into_iter().chain([whole, json.clone()]).collect();
        if wants_object && literal.len() > 2 {
            literal.rotate_left(1);
        }
        let with_options = |form| with_texts(form, &|text| option_for(text, options));
        let with_scalars = |form| with_texts(form, &|text| option_for(text, options).or_else(|| scalar_for(text)));
        let mended: Vec<_> = literal.iter().flat_map(|form| [with_options(form), with_scalars(form)]).collect();
        let mut forms: Vec<Value> = Vec::new();
        for form in literal.into_iter().chain(mended) {
            if !forms.contains(&form) {
                forms.push(form);
            }
        }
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

/// The one listed text that differs from this only in case, or in the marks around it.
fn option_for(text: &str, options: &[String]) -> Option<Value> {
    let plain = |text: &str| text.trim_matches(|c: char| c.is_whitespace() || "*`\".".contains(c)).to_lowercase();
    if options.iter().any(|option| option == text) {
        return Some(text.into());
    }
    let text = plain(text);
    let mut matches = options.iter().filter(|option| plain(option) == text);
    let first = matches.next()?;
    matches.all(|other| other == first).then(|| first.as_str().into())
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
fn excuse_in_a_value(json: &Value, options: &[String]) -> Option<String> {
    let leaves = leaves(json);
    let is_excuse = |text: &&str| {
        let words = Statement::new(text);
        words.opens_with_hedge() || if leaves.len() == 1 { words.is_excuse() } else { words.undermines_answer() }
    };
    let texts = leaves.iter().filter_map(|(_, leaf)| leaf.as_str());
    texts.filter(|text| option_for(text, options).is_none()).find(is_excuse).map(str::to_owned)
}

/// The value in `{"answer": …}`. Only remarks may stand beside it.
fn unwrapped(json: &Value) -> Option<Value> {
    let has_only_remarks = json.as_object()?.iter().all(|(name, value)| name == ANSWER || value.is_string());
    json.get(ANSWER).filter(|_| has_only_remarks).cloned()
}

/// A copy in which each text is replaced, if `replace` has a value for it.
fn with_texts(value: &Value, replace: &dyn Fn(&str) -> Option<Value>) -> Value {
    match value {
        Value::String(text) => replace(text).unwrap_or_else(|| value.clone()),
        Value::Array(items) => items.iter().map(|item| with_texts(item, replace)).collect(),
        Value::Object(fields) => fields.iter().map(|(name, field)| (name, with_texts(field, replace))).collect(),
        _ => value.clone(),
    }
}
