//! Answers that a program can branch on.

use jsonschema::Validator;
use serde_json::Value;

use super::events::Failure;

/// A query's `schema`.
pub struct AnswerSchema {
    pub source: Value,
    validator: Validator,
}

impl AnswerSchema {
    /// References to other documents are refused, as the node opens nothing that a query names.
    pub fn compile(source: Value) -> Result<Self, Failure> {
        let invalid = |error| Failure::new("bad_query", format!("the schema is not valid JSON Schema: {error}"));
        Ok(Self { validator: jsonschema::validator_for(&source).map_err(invalid)?, source })
    }

    /// Not every server enforces a schema, and those that do rarely show it to the model.
    pub fn instruction(&self) -> String {
        format!("\nAnswer with JSON alone, matching this schema: {}", self.source)
    }

    /// The answer's JSON, or what is wrong with it.
    pub fn check(&self, answer: &str) -> Result<Value, String> {
        let fenced = answer.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
        let text = fenced.map_or(answer, |inner| inner.trim_start_matches("json"));
        let json = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        match self.validator.validate(&json) {
            Ok(()) => Ok(json),
            Err(error) => Err(format!("{:.300}, at \"{}\"", error.to_string(), error.instance_path())),
        }
    }
}
