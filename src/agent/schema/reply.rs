//! Parses a model's reply into a [`ParsedReply`], and lists the values that the model may have meant by it.
//!
//! A [`SchemaOutline`] holds the few facts about the schema that this needs. Validation is left to the caller.

use serde_json::Value;

use crate::llm::{ANSWER, CANNOT_TELL};
use crate::statement::Statement;

/// The facts about a schema that help to interpret a reply.
pub struct SchemaOutline {
    /// The strings that the schema lists in `enum` and `const`.
    options: Vec<String>,
    /// The schema as JSON.
    text: String,
    is_object: bool,
}

impl SchemaOutline {
    /// Collects the facts from a schema.
    pub fn of(schema: &Value) -> Self {
        let listed = leaves(schema).into_iter().filter(|(keyword, _)| matches!(keyword, Some("enum" | "const")));
        let options = listed.filter_map(|(_, value)| Some(value.as_str()?.to_owned())).collect();
        Self { options, text: schema.to_string(), is_object: schema["type"] == "object" }
    }

    /// Whether this string appears anywhere in the schema, such as in the name of a field or a type.
    fn mentions(&self, name: &str) -> bool {
        self.text.contains(&Value::from(name).to_string())
    }

    /// The option that a text names, ignoring case and surrounding punctuation. `None` if none matches, or several do.
    fn option_for(&self, text: &str) -> Option<Value> {
        if self.options.iter().any(|option| option == text) {
            return Some(text.into());
        }
        let normalise =
            |text: &str| text.trim_matches(|c: char| c.is_whitespace() || "*`\".".contains(c)).to_lowercase();
        let text = normalise(text);
        let mut matches = self.options.iter().filter(|option| normalise(option) == text);
        let first = matches.next()?;
        matches.all(|other| other == first).then(|| first.as_str().into())
    }
}

/// What the model wrote.
pub enum ParsedReply {
    /// JSON alone, perhaps in a code fence.
    Json(Value),
    /// Anything else.
    Words(String),
}

impl ParsedReply {
    /// Parses a reply as JSON if it can, and otherwise keeps its text.
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
        let unfenced = fenced.map_or(text, |inner| inner.trim_start_matches("json"));
        match serde_json::from_str(unfenced) {
            Ok(json) => Self::Json(json),
            Err(_) => Self::Words(text.to_owned()),
        }
    }

    /// The model's reason, if it says that it cannot tell. This takes precedence over any value in the same reply.
    /// But if the schema lists "unknown" as an option, that word is an answer.
    pub fn excuse(&self, schema: &SchemaOutline) -> Option<String> {
        match self {
            Self::Words(text) if schema.option_for(text).is_some() => None,
            Self::Words(text) => {
                let words = Statement::new(text);
                (words.verdict().is_none() && (words.is_excuse() || words.is_hedged())).then(|| text.clone())
            }
            Self::Json(json) => declared_excuse(json).or_else(|| excuse_in_a_value(json, schema)),
        }
    }

    /// The values that the model may have meant, the most literal first. They differ only in format.
    pub fn candidates(&self, schema: &SchemaOutline) -> Vec<Value> {
        let mut json = match self {
            Self::Words(text) => return schema.option_for(text).into_iter().chain(scalar_for(text)).collect(),
            // 3.0 is an integer to JSON Schema, but not to most programs.
            Self::Json(json) if schema.mentions("integer") => with_leaves(json, &as_integer),
            Self::Json(json) => json.clone(),
        };
        // If this field is there, it is empty: otherwise `excuse` would have returned its reason.
        if let Some(fields) = json.as_object_mut().filter(|_| !schema.mentions(CANNOT_TELL)) {
            fields.shift_remove(CANNOT_TELL);
        }
        // If the schema asks for an object, `{"answer": …}` may be that very object, so it is tried first.
        let literal = match unwrapped(&json) {
            Some(inner) if schema.is_object => vec![json, inner],
            Some(inner) => vec![inner, json],
            None => vec![json],
        };
        let as_option = |leaf: &Value| schema.option_for(leaf.as_str()?);
        let as_scalar = |leaf: &Value| as_option(leaf).or_else(|| scalar_for(leaf.as_str()?));
        let mut candidates = literal.clone();
        for candidate in &literal {
            candidates.push(with_leaves(candidate, &as_option));
            candidates.push(with_leaves(candidate, &as_scalar));
        }
        candidates.dedup();
        candidates
    }
}

/// The scalars and empty containers of a value in order, each with the name of the field that holds it.
pub fn leaves(value: &Value) -> Vec<(Option<&str>, &Value)> {
    fn collect<'a>(name: Option<&'a str>, value: &'a Value, found: &mut Vec<(Option<&'a str>, &'a Value)>) {
        match value {
            Value::Array(items) if !items.is_empty() => {
                for item in items {
                    collect(name, item, found);
                }
            }
            Value::Object(fields) if !fields.is_empty() => {
                for (name, field) in fields {
                    collect(Some(name), field, found);
                }
            }
            _ => found.push((name, value)),
        }
    }
    let mut found = Vec::new();
    collect(None, value, &mut found);
    found
}

/// The boolean or number that a text clearly stands for. "15 cm" gives `None`, as the question may be in metres.
pub fn scalar_for(text: &str) -> Option<Value> {
    let words = Statement::new(text);
    let bare = text.trim_matches(|c: char| c.is_whitespace() || "*`\"".contains(c)).trim_end_matches('.');
    if let Some(verdict) = words.verdict() {
        return Some(Value::Bool(verdict));
    }
    if let Ok(number) = bare.parse() {
        return Some(Value::Number(number));
    }
    // What is left is a number in one word, such as "three".
    if !bare.chars().all(char::is_alphabetic) {
        return None;
    }
    words.numbers().pop().map(|number| (number as u64).into())
}

/// Turns a whole float, such as 3.0, into an integer.
fn as_integer(leaf: &Value) -> Option<Value> {
    let number = leaf.as_f64().filter(|_| leaf.is_f64())?;
    (number == number as i64 as f64).then(|| (number as i64).into())
}

/// The reason in the `cannot_tell` field, which the model is told to use. Some models add an empty such field to every
/// answer, so an empty one counts only if the reply holds nothing else.
fn declared_excuse(json: &Value) -> Option<String> {
    let leaves = leaves(json);
    let is_empty = |reason: &Value| reason.is_null() || reason == false || reason == "";
    let mut reasons = leaves.iter().filter(|(name, _)| *name == Some(CANNOT_TELL)).map(|(_, reason)| *reason);
    let reason = reasons.find(|reason| !is_empty(reason) || leaves.len() == 1);
    let reason = reason.or(json.get(CANNOT_TELL).filter(|reason| reason.is_object()))?;
    match reason.as_str() {
        Some(text) if !text.is_empty() => Some(text.to_owned()),
        _ => Some(json.to_string()),
    }
}

/// A string in the reply that says that the model cannot tell or is guessing.
/// The string may be one that the schema asks for, or a remark that the model added beside its answer.
fn excuse_in_a_value(json: &Value, schema: &SchemaOutline) -> Option<String> {
    let leaves = leaves(json);
    leaves.iter().find_map(|(name, leaf)| {
        let text = leaf.as_str().filter(|text| schema.option_for(text).is_none())?;
        let words = Statement::new(text);
        let is_excuse = if leaves.len() == 1 { words.is_excuse() } else { words.undermines_answer() };
        // A description that the schema asks for may guess at a detail, as long as it is not all a guess. In any other
        // remark every guess counts, as the program that gets the answer would never read it.
        let was_asked_for = leaves.len() == 1 || name.is_none_or(|name| schema.mentions(name));
        let is_guess = if was_asked_for { words.opens_with_hedge() } else { words.is_hedged() };
        (is_excuse || is_guess).then(|| text.to_owned())
    })
}

/// The value in `{"answer": …}`. Any other fields must be strings, which we take for remarks.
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
