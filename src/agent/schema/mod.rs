//! Checks a model's answer against a query's JSON Schema, so that a program can branch on it.
//!
//! An [`AnswerSchema`] reads a reply with one of three outcomes: a value that matches, `cannot_tell` with the model's
//! reason, or `schema_mismatch` with the value that does not match. Only the format of a reply is ever corrected, never
//! its value. If we cannot correct the format ourselves, the model is asked once to restate its answer.
//!
//! - `reply`: parses a reply, recognises "cannot tell", and corrects the format where the meaning is clear.
//! - `restatement`: checks that a restated answer still says what the first one did.
//! - `work_limit`: limits the time and stack that validation may take.

mod reply;
mod restatement;
mod work_limit;

use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use crate::events::{ErrorCode, Failure};
use crate::llm::CANNOT_TELL;
use reply::{ParsedReply, SchemaOutline};
use work_limit::{Metered, MeteredJson, with_large_stack, within_budget};

/// Bounds the work of one `pattern` with look-arounds or back-references.
const MAX_BACKTRACKS: usize = 10_000;
/// Bounds the memory of one `pattern`.
const MAX_PATTERN_BYTES: usize = 1 << 20;
/// How many characters of a reply an error quotes. The journal has all of it.
const MAX_QUOTED_CHARS: usize = 1000;

/// A query's `schema`, compiled. It is cheap to clone.
#[derive(Clone)]
pub struct AnswerSchema(Arc<CompiledSchema>);

struct CompiledSchema {
    source: Value,
    outline: SchemaOutline,
    validator: Validator<MeteredJson>,
}

/// Why a reply cannot be accepted as the answer.
enum Flaw {
    /// The model cannot tell, for this reason.
    CannotTell(String),
    /// The reply may hold the answer, but not in the schema's format. Restating it can help.
    Format(String),
    /// The reply has a value that the schema rules out. Restating it cannot help.
    Value(String),
}

impl AnswerSchema {
    /// Compiles a schema.
    /// References to other documents are refused, as a query must not make the node open a file or URL.
    pub async fn compile(source: Value) -> Result<Self, Failure> {
        with_large_stack(move || {
            let patterns = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS).size_limit(MAX_PATTERN_BYTES);
            let validator = jsonschema::options_for::<MeteredJson>().with_pattern_options(patterns).build(&source);
            let validator = validator.map_err(|error| {
                let cause = format!("the schema is not valid JSON Schema: {:.300}", error.to_string());
                Failure::new(ErrorCode::BadQuery, cause)
            })?;
            Ok(Self(Arc::new(CompiledSchema { outline: SchemaOutline::of(&source), source, validator })))
        })
        .await
    }

    /// The text that follows the question and shows the schema.
    /// Not every server enforces a schema, and those that do rarely show it to the model.
    pub fn instruction(&self) -> String {
        format!("\nAnswer with JSON alone, matching this schema: {}", self.0.source)
    }

    /// Tells the model how to say that it cannot tell, and not to change a value to fit the schema.
    pub fn cannot_tell_instruction() -> String {
        format!(
            "A program acts on your answer, so never guess. If the pictures and tools do not show the answer, reply \
             {{\"{CANNOT_TELL}\": \"the reason\"}} instead, whatever the schema says. Give a value as you find it, \
             even if it is outside the schema's limits or choices."
        )
    }

    /// Asks the model for the same answer in the schema's format. The request does not quote the validation error, as
    /// a small model mistakes the numbers in "line 1 column 1" for the answer.
    pub fn request_to_restate(&self) -> String {
        format!(
            "Now give that same answer as JSON alone, adding nothing and changing no value. If it was no answer, reply \
             {{\"{CANNOT_TELL}\": \"the reason\"}}. The schema: {}",
            self.0.source
        )
    }

    /// Reads the model's first answer. It returns `None` if the model must be asked to restate it.
    pub async fn read(&self, reply: &str) -> Result<Option<Value>, Failure> {
        let (schema, reply) = (self.0.clone(), reply.to_owned());
        with_large_stack(move || match schema.read(&ParsedReply::new(&reply))? {
            Ok(value) => Ok(Some(value)),
            Err(Flaw::Format(_)) => Ok(None),
            Err(Flaw::CannotTell(reason)) => Err(cannot_tell(&reason)),
            Err(Flaw::Value(flaw)) => Err(mismatch(&flaw, &reply)),
        })
        .await
    }

    /// Reads the model's restatement of its `first` answer to a question.
    pub async fn read_restated(&self, reply: &str, first: &str, question: &str) -> Result<Value, Failure> {
        let schema = self.0.clone();
        let [reply, first, question] = [reply, first, question].map(str::to_owned);
        with_large_stack(move || {
            let value = match schema.read(&ParsedReply::new(&reply))? {
                Ok(value) => value,
                Err(Flaw::CannotTell(reason)) => return Err(cannot_tell(&reason)),
                Err(Flaw::Format(flaw) | Flaw::Value(flaw)) => return Err(mismatch(&flaw, &first)),
            };
            let first_reply = ParsedReply::new(&first);
            if restatement::is_faithful(&value, &first_reply, &question) {
                return Ok(value);
            }
            Err(match first_reply {
                ParsedReply::Json(_) => mismatch("it changed its answer when asked to correct the format", &first),
                ParsedReply::Words(_) => Failure::new(
                    ErrorCode::CannotTell,
                    format!("the model gave no plain answer: {first:.MAX_QUOTED_CHARS$}"),
                ),
            })
        })
        .await
    }
}

impl CompiledSchema {
    /// Returns the reply's value, or its flaw. The outer error means that validation passed the work limit.
    fn read(&self, reply: &ParsedReply) -> Result<Result<Value, Flaw>, Failure> {
        if let Some(reason) = reply.excuse(&self.outline) {
            return Ok(Err(Flaw::CannotTell(reason)));
        }
        let candidates = reply.candidates(&self.outline);
        let valid = within_budget(|| candidates.iter().find(|candidate| self.validator.is_valid(Metered(candidate))));
        let too_much_work =
            "the answer cannot be checked against the schema within the limit on work; simplify the schema";
        let valid = valid.ok_or_else(|| Failure::new(ErrorCode::SchemaMismatch, too_much_work))?;
        if let Some(value) = valid {
            return Ok(Ok(value.clone()));
        }
        if candidates.first().is_some_and(Value::is_null) {
            return Ok(Err(Flaw::CannotTell("it answered null".into())));
        }
        // Explaining a mismatch can take far more work than detecting it, as the library then collects the errors of
        // every branch of every `anyOf`.
        let flaws =
            within_budget(|| candidates.iter().filter_map(|candidate| self.flaw(candidate)).collect::<Vec<_>>());
        let Some(mut flaws) = flaws else {
            return Ok(Err(Flaw::Value("it matches none of the schema's alternatives".into())));
        };
        if flaws.is_empty() {
            return Ok(Err(Flaw::Format("it is not JSON".into())));
        }
        // A wrong value in any candidate takes precedence, as restating the reply in another format cannot fix it.
        let decisive = flaws.iter().position(|flaw| matches!(flaw, Flaw::Value(_))).unwrap_or(0);
        Ok(Err(flaws.swap_remove(decisive)))
    }

    /// Why a value does not match the schema, or `None` if it does.
    fn flaw(&self, json: &Value) -> Option<Flaw> {
        let error = self.validator.validate(Metered(json)).err()?;
        let mut text = format!("{:.300}", error.to_string());
        if !error.instance_path().as_str().is_empty() {
            text += &format!(", at {}", error.instance_path());
        }
        let has_other_shape = matches!(error.kind(), ValidationErrorKind::Type { .. })
            || json.pointer(error.instance_path().as_str()).is_some_and(Value::is_object);
        Some(if has_other_shape { Flaw::Format(text) } else { Flaw::Value(text) })
    }
}

fn cannot_tell(reason: &str) -> Failure {
    Failure::new(ErrorCode::CannotTell, format!("the model cannot tell: {reason:.MAX_QUOTED_CHARS$}"))
}

fn mismatch(flaw: &str, reply: &str) -> Failure {
    let cause = format!("the model's answer does not match the schema ({flaw}); it said: {reply:.MAX_QUOTED_CHARS$}");
    Failure::new(ErrorCode::SchemaMismatch, cause)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    async fn check(schema: Value, answer: &Value) -> Result<Option<Value>, Failure> {
        AnswerSchema::compile(schema).await?.read(&answer.to_string()).await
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
            assert!(check(schema.clone(), &nested(depth, json!(true))).await.unwrap().is_some());
            assert!(check(schema.clone(), &nested(depth, json!("leaf"))).await.unwrap_err().message.contains("leaf"));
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
            assert!(!matches!(check(schema, &answer).await, Ok(Some(_))));
        }
    }
}
