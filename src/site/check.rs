//! A [`SiteCheck`]: a question at a place, whose answer is judged against limits that the model never sees.

use serde_json::{Value, json};

use crate::events::{CheckInfo, CheckStatus};
use crate::message::Image;

/// One check of the site file.
#[derive(Debug)]
pub struct SiteCheck {
    /// Its name, place, question and limits.
    pub info: CheckInfo,
    /// What kind of answer it wants.
    pub kind: AnswerKind,
    /// The only camera to use. `None` attaches all.
    pub camera: Option<String>,
    /// An earlier picture of what is to be checked.
    pub reference: Option<Image>,
}

/// The `type` of a check.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AnswerKind {
    Boolean,
    Number,
    Integer,
    String,
    /// A number that must come from the `read_dial` tool, and not from the model's own estimate.
    Dial,
}

impl AnswerKind {
    /// Each kind, by its name in the site file.
    pub const ALL: [(&str, Self); 5] = [
        ("boolean", Self::Boolean),
        ("number", Self::Number),
        ("integer", Self::Integer),
        ("string", Self::String),
        ("dial", Self::Dial),
    ];

    /// Whether its answers are numbers.
    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Number | Self::Integer | Self::Dial)
    }

    /// The schema of the answer. It has the type alone, as a model that knew the limits would lean towards them.
    pub fn schema(self) -> Value {
        let name = match self {
            Self::Boolean => "boolean",
            Self::Number | Self::Dial => "number",
            Self::Integer => "integer",
            Self::String => "string",
        };
        json!({"type": name})
    }
}

impl SiteCheck {
    /// Whether a value passes, and that in words.
    pub fn judge(&self, value: &Value) -> (CheckStatus, String) {
        let CheckInfo { min, max, expect, .. } = &self.info;
        let is_same = |expected: &Value| match (expected.as_str(), value.as_str()) {
            (Some(expected), Some(text)) => expected.trim().to_lowercase() == text.trim().to_lowercase(),
            _ => expected == value || (expected.is_number() && expected.as_f64() == value.as_f64()),
        };
        let fault = match (value.as_f64(), min, max, expect) {
            (Some(number), Some(min), _, _) if number < *min => format!("{value} is below the minimum of {min}"),
            (Some(number), _, Some(max), _) if number > *max => format!("{value} is above the maximum of {max}"),
            (_, _, _, Some(expected)) if !is_same(expected) => format!("{value}, where {expected} is expected"),
            _ => return (CheckStatus::Ok, value.to_string()),
        };
        (CheckStatus::Failed, fault)
    }
}
