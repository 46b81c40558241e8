//! An exam's questions, and how their answers are marked.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use lookout::bag::Bag;
use lookout::clock::Time;
use lookout::message::Image;
use serde::Deserialize;
use serde_json::Value;

use crate::target::moment_in;

/// The typographer's, which models like to write.
const MINUS: char = '\u{2212}';

pub struct Item {
    pub line: usize,
    pub question: String,
    pub tag: Option<String>,
    pub subject: Subject,
    /// The subject, in words.
    pub source: String,
    pub expected: Expected,
}

pub enum Subject {
    Pictures(Vec<PathBuf>),
    Moment(Arc<Bag>, Time),
}

#[derive(Debug, PartialEq)]
pub enum Expected {
    Verdict(bool),
    /// Any one of them.
    Words(Vec<String>),
    Number {
        value: f64,
        tolerance: f64,
    },
}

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

/// Reads all of an exam before any model is called. Each bad line is named.
pub fn read(path: &Path) -> anyhow::Result<Vec<Item>> {
    let text = std::fs::read_to_string(path)?;
    let text = text.trim_start_matches('\u{feff}');
    ensure!(!text.trim_start().starts_with('['), "it is one JSON list; `jq -c '.[]'` makes JSON Lines of that");
    let mut bags = HashMap::new();
    let mut items = Vec::new();
    let mut faults = Vec::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        match read_line(number, line, path.parent().unwrap_or(path), &mut bags) {
            Ok(item) => items.push(item),
            Err(error) => faults.push(format!("line {number}: {error:#}").replace(" at line 1 column", ", at column")),
        }
    }
    ensure!(faults.is_empty(), "{}", faults.join("\n  "));
    ensure!(!items.is_empty(), "it has no question");
    Ok(items)
}

/// Paths count from the exam's folder.
fn read_line(number: usize, text: &str, folder: &Path, bags: &mut HashMap<PathBuf, Arc<Bag>>) -> anyhow::Result<Item> {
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
            let at = line.at.map(|at| at.as_str().map_or_else(|| at.to_string(), str::to_owned).parse()).transpose()?;
            let time = at.map_or_else(|| Ok(bag.default_moment()), |at| moment_in(bag, at))?;
            (Subject::Moment(bag.clone(), time), format!("{} at {} s", path.display(), bag.offset_s(time)))
        }
        _ => bail!("give either images, or a bag and perhaps its moment in at"),
    };
    let expected = Expected::of(line.expected, line.tolerance)?;
    Ok(Item { line: number, question: line.question, tag: line.tag, subject, source, expected })
}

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
        ensure!(!texts.is_empty() && texts.iter().all(|text| !words(text).is_empty()), "the expected text is empty");
        Ok(match &texts[..] {
            [only] if words(only) == ["yes"] || words(only) == ["no"] => Self::Verdict(words(only) == ["yes"]),
            _ => Self::Words(texts),
        })
    }

    /// Goes after the question, so that the answer can be marked.
    pub fn instruction(&self) -> &'static str {
        match self {
            Self::Verdict(_) => " Answer yes or no.",
            Self::Words(_) => " Answer in a few words.",
            Self::Number { .. } => " Answer with one number.",
        }
    }

    pub fn is_met_by(&self, answer: &str) -> bool {
        let said = words(answer);
        match self {
            Self::Verdict(_) if is_excuse(answer) => false,
            Self::Verdict(verdict) => said.first().is_some_and(|first| first == if *verdict { "yes" } else { "no" }),
            Self::Words(texts) => {
                texts.iter().map(|text| words(text)).any(|text| said.windows(text.len()).any(|run| run == text))
            }
            Self::Number { value, tolerance } => {
                first_number(answer).is_some_and(|number| (number - value).abs() <= tolerance + 1e-9)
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

/// A number's sign and decimals are part of it. Chinese and Japanese have no spaces, so each of their signs is a word.
fn words(text: &str) -> Vec<String> {
    let padded: Vec<_> = format!(" {} ", text.to_lowercase().replace(MINUS, "-")).chars().collect();
    let spaced = padded.array_windows().map(|&[before, c, after]| match c {
        '.' if before.is_ascii_digit() && after.is_ascii_digit() => c.to_string(),
        '-' if !before.is_alphanumeric() && after.is_ascii_digit() => c.to_string(),
        '\u{3040}'..='\u{9fff}' => format!(" {c} "),
        _ if c.is_alphanumeric() => c.to_string(),
        _ => " ".into(),
    });
    spaced.collect::<String>().split_whitespace().map(str::to_owned).collect()
}

/// Whether an answer that starts with "no" only says that there is none.
fn is_excuse(answer: &str) -> bool {
    let answer = answer.trim_start_matches(|c: char| !c.is_alphabetic()).to_lowercase();
    let excuses = ["no image", "no picture", "no photo", "no idea", "no way to", "no one can tell", "no one knows"];
    excuses.iter().any(|start| answer.starts_with(start))
}

/// A unit may follow it. The number in an id, such as `img2`, does not count.
fn first_number(text: &str) -> Option<f64> {
    const SMALL: [&str; 11] = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];
    let number = |token: &str| {
        let digits = token.trim_end_matches(|c: char| !c.is_ascii_digit());
        let has_thousands =
            digits.split(',').skip(1).all(|group| group.split('.').next().is_some_and(|whole| whole.len() == 3));
        digits.replace(',', if has_thousands { "" } else { "." }).parse().ok()
    };
    let in_digits =
        text.replace(MINUS, "-").split(|c: char| !c.is_alphanumeric() && !".,-".contains(c)).find_map(number);
    let said = [vec![String::new()], words(text)].concat();
    in_digits.or_else(|| {
        said.windows(2).find_map(|pair| match (pair[0].as_str(), pair[1].as_str()) {
            ("no", "one") | (_, "none" | "nobody") => Some(0.0),
            ("which" | "the" | "this" | "that" | "any", "one") => None,
            (_, word) => (0..).zip(SMALL).find(|(_, name)| *name == word).map(|(number, _)| f64::from(number)),
        })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn answers_are_marked_by_what_they_say() {
        for (expected, tolerance, right, wrong) in [
            (json!(true), None, "**Yes**, it is.", "Yesterday, yes"),
            (json!("No"), None, "no", "Not sure"),
            (json!(false), None, "No one is there.", "No image was provided."),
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
