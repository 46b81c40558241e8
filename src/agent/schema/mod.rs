//! Answers that a program can branch on.
//!
//! A reply under a schema ends in one of three ways: a value that matches, `cannot_tell` with the model's reason,
//! or `schema_mismatch` with the value that does not match. Only the form of a reply is ever corrected. `reply`
//! does so where the meaning is plain. Elsewhere the model is asked once, and `restatement` checks what comes back.

mod budget;
mod reply;
mod restatement;

use std::sync::Arc;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use crate::events::{ErrorCode, Failure};
use crate::llm::CANNOT_TELL;
use budget::{Metered, MeteredJson, with_large_stack, within_budget};
use reply::{Outline, Written};

/// Bounds the work of one `pattern` with look-arounds or back-references.
const MAX_BACKTRACKS: usize = 10_000;
/// Bounds the memory of one `pattern`.
const MAX_PATTERN_BYTES: usize = 1 << 20;
/// How many characters of a reply an error quotes. The journal has all of it.
const QUOTED: usize = 1000;

/// A query's `schema`.
#[derive(Clone)]
pub struct AnswerSchema(Arc<Compiled>);

struct Compiled {
    source: Value,
    outline: Outline,
    validator: Validator<MeteredJson>,
}

/// What keeps a reply from being the answer.
enum Flaw {
    /// The model cannot tell, for this reason.
    Excuse(String),
    /// It may hold the answer, but not in the schema's form.
    Form(String),
    /// Its value is one that the schema rules out.
    Value(String),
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
            Ok(Self(Arc::new(Compiled { outline: Outline::of(&source), source, validator })))
        })
        .await
    }

    /// Goes after the question. Not every server enforces a schema, and those that do rarely show it to the model.
    pub fn instruction(&self) -> String {
        format!("\nAnswer with JSON alone, matching this schema: {}", self.0.source)
    }

    /// Tells the model how to say that it cannot tell, and not to bend a value to the schema.
    pub fn cannot_tell_instruction() -> String {
        format!(
            "A program acts on your answer, so never guess. If the pictures and tools do not show the answer, reply \
             {{\"{CANNOT_TELL}\": \"the reason\"}} instead, whatever the schema says. Give a value as you see it, \
             even if it is outside the schema's limits or choices."
        )
    }

    /// Asks for the same answer in the schema's form. It does not say what was wrong, as a small model takes
    /// "line 1 column 1" for the number that it is to give.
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
        with_large_stack(move || match schema.read(&Written::new(&reply))? {
            Ok(value) => Ok(Some(value)),
            Err(Flaw::Form(_)) => Ok(None),
            Err(Flaw::Excuse(reason)) => Err(cannot_tell(&reason)),
            Err(Flaw::Value(flaw)) => Err(mismatch(&flaw, &reply)),
        })
        .await
    }

    /// Reads the model's restatement of its `first` answer to a question.
    pub async fn read_restated(&self, reply: &str, first: &str, question: &str) -> Result<Value, Failure> {
        let (schema, [reply, first, question]) = (self.0.clone(), [reply, first, question].map(str::to_owned));
        with_large_stack(move || match (schema.read(&Written::new(&reply))?, Written::new(&first)) {
            (Ok(value), written) if restatement::is_faithful(&value, &written, &question) => Ok(value),
            (Ok(_), Written::Json(_)) => Err(mismatch("it gave another value when asked to mend the form", &first)),
            (Ok(_), Written::Words(_)) => {
                Err(Failure::new(ErrorCode::CannotTell, format!("the model gave no plain answer: {first:.QUOTED$}")))
            }
            (Err(Flaw::Excuse(reason)), _) => Err(cannot_tell(&reason)),
            (Err(Flaw::Form(flaw) | Flaw::Value(flaw)), _) => Err(mismatch(&flaw, &first)),
        })
        .await
    }
}

impl Compiled {
    /// The reply's value, or its flaw. It fails if checking takes too much work.
    fn read(&self, written: &Written) -> Result<Result<Value, Flaw>, Failure> {
        if let Some(reason) = written.excuse(&self.outline) {
            return Ok(Err(Flaw::Excuse(reason)));
        }
        let forms = written.forms(&self.outline);
        let valid = within_budget(|| forms.iter().find(|form| self.validator.is_valid(Metered(form))));
        let too_hard = "the answer cannot be checked against the schema within the limit on work; simplify the schema";
        if let Some(value) = valid.ok_or_else(|| Failure::new(ErrorCode::SchemaMismatch, too_hard))? {
            return Ok(Ok(value.clone()));
        }
        if forms.first().is_some_and(Value::is_null) {
            return Ok(Err(Flaw::Excuse("it answered null".into())));
        }
        // Saying what is wrong can take far more work than finding that something is. The library then
        // collects the errors of every branch of every `anyOf`.
        let Some(mut flaws) = within_budget(|| forms.iter().filter_map(|form| self.flaw(form)).collect::<Vec<_>>())
        else {
            return Ok(Err(Flaw::Value("it matches none of the schema's alternatives".into())));
        };
        // If the value is at fault in any of its forms, another form cannot help.
        let telling = flaws.iter().position(|flaw| matches!(flaw, Flaw::Value(_))).unwrap_or(0);
        Ok(Err(if flaws.is_empty() { Flaw::Form("it is not JSON".into()) } else { flaws.swap_remove(telling) }))
    }

    fn flaw(&self, json: &Value) -> Option<Flaw> {
        let error = self.validator.validate(Metered(json)).err()?;
        let mut text = format!("{:.300}", error.to_string());
        if !error.instance_path().as_str().is_empty() {
            text += &format!(", at {}", error.instance_path());
        }
        let has_other_shape = matches!(error.kind(), ValidationErrorKind::Type { .. })
            || json.pointer(error.instance_path().as_str()).is_some_and(Value::is_object);
        Some(if has_other_shape { Flaw::Form(text) } else { Flaw::Value(text) })
    }
}

fn cannot_tell(reason: &str) -> Failure {
    Failure::new(ErrorCode::CannotTell, format!("the model cannot tell: {reason:.QUOTED$}"))
}

fn mismatch(flaw: &str, reply: &str) -> Failure {
    let cause = format!("the model's answer does not match the schema ({flaw}); it said: {reply:.QUOTED$}");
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
