//! Reads an exam from a JSON Lines file, and marks answers.
//!
//! Each line is an [`ExamQuestion`], which has the [`Subject`] that it is about and the [`Expected`] answer.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::bag::Bag;
use crate::clock::Time;
use crate::command::bag_time::moment_in;
use crate::message::Image;
use crate::statement::Statement;

/// One question of an exam, checked and ready to be asked.
pub struct ExamQuestion {
    /// Its line in the exam's file, counted from 1.
    pub line: usize,
    /// The question itself.
    pub text: String,
    /// The category under which it is also scored.
    pub tag: Option<String>,
    /// What it is about.
    pub subject: Subject,
    /// A description of the subject, for the list of misses.
    pub source: String,
    /// The right answer.
    pub expected: Expected,
}

/// What a question is about.
pub enum Subject {
    /// Image files.
    Pictures(Vec<PathBuf>),
    /// A moment of a bag.
    Moment(Arc<Bag>, Time),
}

/// The right answer to a question.
#[derive(Debug, PartialEq)]
pub enum Expected {
    /// Yes or no.
    Verdict(bool),
    /// The answer must name any one of these texts.
    Words(Vec<String>),
    /// The first number in the answer must be within `tolerance` of `value`.
    Number { value: f64, tolerance: f64 },
}

/// A line as it is written in the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    question: String,
    #[serde(default)]
    images: Vec<PathBuf>,
    image: Option<PathBuf>,
    bag: Option<PathBuf>,
    at: Option<Value>,
    #[serde(alias = "expected_answer")]
    expected: Value,
    tolerance: Option<f64>,
    tag: Option<String>,
}

/// Reads and checks the whole exam, so that a mistake shows before any model is called. The error lists every bad line.
pub fn read(path: &Path) -> anyhow::Result<Vec<ExamQuestion>> {
    let text = std::fs::read_to_string(path)?;
    let text = text.trim_start_matches('\u{feff}');
    ensure!(!text.trim_start().starts_with('['), "the file is a JSON array, not JSON Lines; `jq -c '.[]'` converts it");
    let mut bags = HashMap::new();
    let mut questions = Vec::new();
    let mut faults = Vec::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        match read_line(number, line, path.parent().unwrap_or(path), &mut bags) {
            Ok(question) => questions.push(question),
            // serde_json sees one line at a time, so its own line number is always 1.
            Err(error) => faults.push(format!("line {number}: {error:#}").replace(" at line 1 column", ", at column")),
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n  "));
    ensure!(!questions.is_empty(), "the file has no questions");
    Ok(questions)
}

/// Paths are relative to `folder`, the exam's own. `bags` has the bags that earlier lines have opened.
fn read_line(
    number: usize,
    text: &str,
    folder: &Path,
    bags: &mut HashMap<PathBuf, Arc<Bag>>,
) -> anyhow::Result<ExamQuestion> {
    let line: Line = serde_json::from_str(text)?;
    ensure!(!line.question.trim().is_empty(), "the question is empty");
    let pictures: Vec<_> = line.image.iter().chain(&line.images).map(|path| folder.join(path)).collect();
    let (subject, source) = match line.bag.map(|path| folder.join(path)) {
        None if !pictures.is_empty() && line.at.is_none() => {
            for path in &pictures {
                Image::from_bytes(&read_picture(path)?).with_context(|| format!("cannot use {}", path.display()))?;
            }
            let names: Vec<_> = pictures.iter().map(|path| path.display().to_string()).collect();
            (Subject::Pictures(pictures), names.join(", "))
        }
        Some(path) if pictures.is_empty() => {
            if !bags.contains_key(&path) {
                let bag = Bag::open(&path).with_context(|| format!("cannot read the bag {}", path.display()))?;
                bags.insert(path.clone(), Arc::new(bag));
            }
            let bag = &bags[&path];
            let time = match line.at {
                Some(Value::String(text)) => moment_in(bag, text.parse()?)?,
                Some(number) => moment_in(bag, number.to_string().parse()?)?,
                None => bag.default_moment(),
            };
            (Subject::Moment(bag.clone(), time), format!("{} at {} s", path.display(), bag.offset_s(time)))
        }
        _ => bail!("give either images, or a bag with an optional \"at\""),
    };
    let expected = Expected::of(line.expected, line.tolerance)?;
    Ok(ExamQuestion { line: number, text: line.question, tag: line.tag, subject, source, expected })
}

/// Reads a file, and names it in the error.
pub fn read_picture(path: &Path) -> anyhow::Result<Bytes> {
    Ok(std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?.into())
}

impl Expected {
    fn of(expected: Value, tolerance: Option<f64>) -> anyhow::Result<Self> {
        if let Some(value) = expected.as_f64() {
            ensure!(tolerance.is_some() || value.fract() == 0.0, "a number that is not whole needs a tolerance");
            ensure!(tolerance.is_none_or(|tolerance| tolerance >= 0.0), "the tolerance is negative");
            return Ok(Self::Number { value, tolerance: tolerance.unwrap_or(0.0) });
        }
        ensure!(tolerance.is_none(), "only a number has a tolerance");
        let texts = match expected {
            Value::Bool(verdict) => return Ok(Self::Verdict(verdict)),
            Value::String(text) => vec![text],
            list => serde_json::from_value(list)
                .ok()
                .context("expected must be true, false, a number, a text or a list of texts")?,
        };
        let word_count = |text: &String| Statement::new(text).words().len();
        ensure!(!texts.is_empty() && texts.iter().all(|text| word_count(text) > 0), "the expected text is empty");
        // A single word such as "yes" or "false" is marked as a verdict, so that its synonyms count too.
        let verdict = match &texts[..] {
            [only] if word_count(only) == 1 => Statement::new(only).verdict(),
            _ => None,
        };
        Ok(verdict.map_or(Self::Words(texts), Self::Verdict))
    }

    /// The JSON Schema of the answer, for `--schema`.
    pub fn schema(&self) -> Value {
        match self {
            Self::Verdict(_) => json!({"type": "boolean"}),
            Self::Words(_) => json!({"type": "string"}),
            Self::Number { .. } => json!({"type": "number"}),
        }
    }

    /// A sentence to append to the question, so that the answer has a form that can be marked.
    pub fn instruction(&self) -> &'static str {
        match self {
            Self::Verdict(_) => " Answer yes or no.",
            Self::Words(_) => " Answer in a few words.",
            Self::Number { .. } => " Answer with one number.",
        }
    }

    /// Whether the answer is right. An answer that hedges is not.
    pub fn is_met_by(&self, answer: &str) -> bool {
        let said = Statement::new(answer);
        let is_confident = !said.undermines_answer() && !said.is_hedged();
        match self {
            Self::Verdict(verdict) => said.verdict() == Some(*verdict),
            Self::Words(texts) => texts.iter().map(|text| Statement::new(text)).any(|text| {
                // An excuse is right if the exam expects one, such as "cannot tell".
                said.names(&text) && (is_confident || text.is_excuse())
            }),
            Self::Number { value, tolerance } => {
                is_confident && said.numbers().first().is_some_and(|number| (number - value).abs() <= tolerance + 1e-9)
            }
        }
    }
}

impl std::fmt::Display for Expected {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Verdict(verdict) => f.write_str(if *verdict { "yes" } else { "no" }),
            Self::Words(texts) => f.write_str(&texts.join(" or ")),
            Self::Number { value, tolerance } => write!(f, "{value} ± {tolerance}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_are_marked_by_what_they_say() {
        for (expected, tolerance, right, wrong) in [
            (json!(true), None, "**Yes**, it is.", "Yesterday, yes"),
            (json!("No"), None, "no", "Not sure"),
            (json!(false), None, "No, no one is there.", "No image was provided."),
            (json!(false), None, "FALSE", "No, it is too dark"),
            (json!("TRUE"), None, "Yes.", "It is not true."),
            (json!(true), None, "\"TRUE\"", "Yes, probably"),
            (json!("left"), None, "Left, not right.", "I cannot tell if it is left or right"),
            (json!("left"), None, "On the left", "Right, not on the left."),
            (json!("left"), None, "LEFT", "Left or right"),
            (json!("cannot tell"), None, "I can't tell.", "Left"),
            (json!("Caf\u{e9}"), None, "CAFE\u{301}", "Cafe"),
            (json!("Straße"), None, "STRASSE", "Strand"),
            (json!(3), None, "3", "I cannot tell if there are 3."),
            (json!(1), None, "There is one.", "No one is there."),
            (json!(1), None, "1, by the door", "I can't tell which one."),
            (json!(1200), None, "1,200", "1,2"),
            (json!("BAY 47"), None, "It says \"Bay 47\".", "BAY 470"),
            (json!(["red", "crimson"]), None, "Crimson", "It is coloured."),
            (json!(2.5), Some(0.2), "In img1, about 2.7m.", "2.8 m"),
            (json!(-3), None, "-3.", "3"),
            (json!(-5), None, "\u{2212}5", "5"),
            (json!("-5"), None, "It reads \u{2212}5 °C.", "5"),
            (json!("12"), None, "Bay B-12.", "12.5"),
            (json!("出口"), None, "出口です", "入口です"),
            (json!(2), None, "Two boxes", "Some"),
        ] {
            let expected = Expected::of(expected, tolerance).unwrap();
            assert!(expected.is_met_by(right) && !expected.is_met_by(wrong), "{expected}");
        }
    }
}
