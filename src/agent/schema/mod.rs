//! Answers that a program can branch on.

mod budget;

use std::sync::Arc;

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use crate::events::{ErrorCode, Failure};
use budget::{Metered, MeteredJson, with_large_stack, within_budget};

/// Bounds the work of one `pattern` with look-arounds or back-references.
const MAX_BACKTRACKS: usize = 10_000;
/// Bounds the memory of one `pattern`.
const MAX_PATTERN_BYTES: usize = 1 << 20;

/// A query's `schema`.
pub struct AnswerSchema {
    text: String,
    validator: Arc<Validator<MeteredJson>>,
}

impl AnswerSchema {
    /// References to other documents are refused, as the node opens nothing that a query names.
    pub async fn compile(source: Value) -> Result<Self, Failure> {
        with_large_stack(move || {
            let patterns = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS).size_limit(MAX_PATTERN_BYTES);
            let validator = jsonschema::options_for::<MeteredJson>().with_pattern_options(patterns).build(&source);
            let validator = validator.map_err(|error| {
                let cause = format!("the schema is not valid JSON Schema: {:.300}", error.to_string());
                Failure::new(ErrorCode::BadQuery, cause)
            })?;
            Ok(Self { text: source.to_string(), validator: Arc::new(validator) })
        })
        .await
    }

    /// Not every server enforces a schema, and those that do rarely show it to the model.
    pub fn instruction(&self) -> String {
        format!("\nAnswer with JSON alone, matching this schema: {}", self.text)
    }

    /// What to tell a model whose answer did not match. One that answered in words is not told the
    /// parser's complaint, as a small model takes "line 1 column 1" for the number that it is to give.
    pub fn correction(&self, answer: &str, flaw: &str) -> String {
        if answer.contains(['{', '[']) || serde_json::from_str::<Value>(answer).is_ok() {
            return format!("That does not match the schema: {flaw}. Try again.");
        }
        format!("Now give that same answer without the words, as JSON that matches the schema: {}", self.text)
    }

    /// Gives the answer's JSON, or what is wrong with it. It fails if checking takes too much work.
    pub async fn check(&self, answer: &str) -> Result<Result<Value, String>, Failure> {
        let fenced = answer.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
        let json = match serde_json::from_str(fenced.map_or(answer, |inner| inner.trim_start_matches("json"))) {
            Ok(json) => json,
            Err(error) => return Ok(Err(format!("it is not JSON: {error}"))),
        };
        let validator = self.validator.clone();
        with_large_stack(move || match within_budget(|| validator.is_valid(Metered(&json))) {
            Some(true) => Ok(Ok(json)),
            Some(false) => Ok(Err(describe_flaw(&validator, &json))),
            None => Err(Failure::new(
                ErrorCode::SchemaMismatch,
                "the answer cannot be checked against the schema within the limit on work; simplify the schema",
            )),
        })
        .await
    }
}

/// Saying what is wrong can take far more work than finding that something is. The library then
/// collects the errors of every branch of every `anyOf`.
fn describe_flaw(validator: &Validator<MeteredJson>, json: &Value) -> String {
    let describe = || {
        let error = validator.validate(Metered(json)).err()?;
        Some(format!("{:.300}, at \"{}\"", error.to_string(), error.instance_path()))
    };
    within_budget(describe).flatten().unwrap_or_else(|| "it matches none of the schema's alternatives".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    async fn check(schema: Value, answer: &Value) -> Result<Result<Value, String>, Failure> {
        AnswerSchema::compile(schema).await?.check(&answer.to_string()).await
    }

    fn nested(depth: usize, leaf: Value) -> Value {
        (0..depth).fold(leaf, |inner, _| json!([inner]))
    }

    #[tokio::test]
    async fn a_recursive_schema_takes_a_right_answer_and_refuses_a_wrong_one() {
        let mut branches = vec![json!({"type": "array", "items": {"$ref": "#"}}); 8];
        branches.push(json!({"type": "boolean"}));
        let schema = json!({"anyOf": branches});
        for depth in [10, 100] {
            assert!(check(schema.clone(), &nested(depth, json!(true))).await.unwrap().is_ok());
            assert!(check(schema.clone(), &nested(depth, json!("leaf"))).await.unwrap().is_err());
        }
    }

    #[tokio::test]
    async fn no_schema_takes_unbounded_work_or_stack() {
        let chain = |keyword: &str, copies: usize, length: usize, last: Value| {
            let link = |n: usize| json!({keyword: vec![json!({"$ref": format!("#/$defs/{}", n + 1)}); copies]});
            let mut links: serde_json::Map<_, _> = (0..length).map(|n| (n.to_string(), link(n))).collect();
            links.insert(length.to_string(), last);
            json!({"$ref": "#/$defs/0", "$defs": links, "unevaluatedItems": false})
        };
        for schema in [
            chain("anyOf", 2, 100, json!({"type": "null"})),
            chain("anyOf", 2, 100, json!(false)),
            chain("allOf", 2, 100, json!({"type": "null"})),
            chain("oneOf", 3, 100, json!({"type": "null"})),
            chain("allOf", 1, 350, json!({"type": "array", "items": {"$ref": "#"}})),
            json!({"items": {"$ref": "#"}, "pattern": "^(?=(a+)+\\1$)"}),
        ] {
            let answer = nested(120, json!("a".repeat(60) + "!"));
            assert!(!matches!(check(schema, &answer).await, Ok(Ok(_))));
        }
    }
}
