//! [`Reader`] converts plain parameter values to their types, and collects everything that is wrong with them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::{ConfigError, Parameter, Parameters, spelling};
use crate::progress::NOTICE;

/// Reads parameters by name. When a value is wrong, the getter records a fault and returns the default. Reading can
/// then go on, and [`Self::finish`] reports all faults at once.
pub struct Reader<'a> {
    given: &'a BTreeMap<String, Value>,
    /// The parameters that have been read so far, each with the value in use.
    read: BTreeMap<String, Parameter>,
    /// Whether we are inside [`Self::live`].
    is_live: bool,
    faults: Vec<String>,
}

impl<'a> Reader<'a> {
    /// Starts reading these values.
    pub fn new(given: &'a BTreeMap<String, Value>) -> Self {
        Self { given, read: BTreeMap::new(), is_live: false, faults: Vec::new() }
    }

    /// Records what is wrong with a parameter.
    pub fn fault(&mut self, name: &str, cause: impl std::fmt::Display) {
        self.faults.push(format!("{name}: {cause}"));
    }

    /// Runs `read`, and marks the parameters that it reads as changeable while the engine runs.
    pub fn live<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        self.is_live = true;
        let value = read(self);
        self.is_live = false;
        value
    }

    /// Reads true or false.
    pub fn flag(&mut self, name: &str, default: bool) -> bool {
        self.get(name, default, "true or false", Value::as_bool)
    }

    /// Reads text. Empty text counts as not set.
    pub fn optional_text(&mut self, name: &str) -> Option<String> {
        Some(self.text(name, "")).filter(|text| !text.is_empty())
    }

    /// Reads text, and trims it.
    pub fn text(&mut self, name: &str, default: &str) -> String {
        self.get(name, default.to_owned(), "text", |value| Some(value.as_str()?.trim().to_owned()))
    }

    /// Reads a list of strings. A single string counts as a list of one. Empty strings are dropped, because ROS users
    /// must write an empty list as `[""]`.
    pub fn list(&mut self, name: &str) -> Vec<String> {
        self.get(name, Vec::new(), "a list of strings", |value| {
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            let mut texts = Vec::new();
            for item in items {
                let text = item.as_str()?.trim();
                if !text.is_empty() {
                    texts.push(text.to_owned());
                }
            }
            Some(texts)
        })
    }

    /// Reads a number within `range`.
    pub fn number(&mut self, name: &str, default: f64, range: RangeInclusive<f64>) -> f64 {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        self.get(name, default, &expected, |value| value.as_f64().filter(|number| range.contains(number)))
    }

    /// Reads a number within `range` that has no default.
    pub fn optional_number(&mut self, name: &str, range: RangeInclusive<f64>) -> Option<f64> {
        let expected = format!("a number from {} to {}", range.start(), range.end());
        self.get(name, None, &expected, |value| value.as_f64().filter(|number| range.contains(number)).map(Some))
    }

    /// Reads a whole number within `range`. It may be written as a float, such as `8.0`.
    pub fn count(&mut self, name: &str, default: u32, range: RangeInclusive<u32>) -> u32 {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        let whole = |number: f64| (f64::from(number as u32) == number).then_some(number as u32);
        self.get(name, default, &expected, |value| whole(value.as_f64()?).filter(|count| range.contains(count)))
    }

    /// Reads a duration in seconds, from `min` up to one day.
    pub fn seconds(&mut self, name: &str, default: f64, min: f64) -> Duration {
        Duration::from_secs_f64(self.number(name, default, min..=86_400.0))
    }

    /// Reads a size in megabytes of a million bytes each, and returns it in bytes.
    pub fn megabytes(&mut self, name: &str, default: f64) -> usize {
        (self.number(name, default, 0.0..=1e6) * 1e6) as usize
    }

    /// Reads the name of one of `choices`, ignoring case. The first choice is the default.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(String, T)]) -> T {
        let names: Vec<_> = choices.iter().map(|(name, _)| name.as_str()).collect();
        let find = |text: &str| choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        let expected = format!("one of {}", names.join(", "));
        let chosen = self.get(name, names[0].to_owned(), &expected, |value| Some(find(value.as_str()?)?.0.clone()));
        find(&chosen).unwrap_or(&choices[0]).1
    }

    /// Like [`Self::choice`], but with no default: empty text counts as not set. YAML reads a bare `off` or `on` as a
    /// boolean, so false and true select the choices with those names.
    pub fn optional_choice<T: Copy>(&mut self, name: &str, choices: &[(&'static str, T)]) -> Option<T> {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let chosen = self.get(name, "", &format!("one of {}, or empty", names.join(", ")), |value| {
            let text = match value {
                Value::Bool(true) => "on",
                Value::Bool(false) => "off",
                other => other.as_str()?,
            };
            names.iter().copied().chain([""]).find(|name| name.eq_ignore_ascii_case(text.trim()))
        });
        choices.iter().find(|(name, _)| *name == chosen).map(|(_, choice)| *choice)
    }

    /// Reads a JSON object, given as its text or as a group of parameters below `name`. If both are given, the group is
    /// merged over the text.
    pub fn object(&mut self, name: &str) -> Map<String, Value> {
        let parse = |text: &str| serde_json::from_str::<Map<_, _>>(text).ok();
        let text = self.get(name, String::new(), "the text of a JSON object", |value| {
            value.as_str().filter(|text| text.trim().is_empty() || parse(text).is_some()).map(str::to_owned)
        });
        let mut object = Value::Object(parse(&text).unwrap_or_default());
        for member in self.given.keys() {
            let Some(path) = member.strip_prefix(name).and_then(|path| path.strip_prefix('.')) else { continue };
            let mut patch = self.get(member, Value::Null, "any value", |value| Some(value.clone()));
            // The path `a.b` becomes `{"a": {"b": value}}`.
            for key in path.rsplit('.') {
                patch = json!({key: patch});
            }
            json_patch::merge(&mut object, &patch);
        }
        object.as_object().cloned().unwrap_or_default()
    }

    /// Records a fault for each unknown name that looks like a mistake for one of ours. Call this after all parameters
    /// have been read.
    pub fn refuse_misspelt_names(mut self) -> Self {
        let known = || self.read.keys().map(String::as_str);
        for (name, value) in self.given.iter().filter(|(name, _)| !self.read.contains_key(*name)) {
            let text = value.as_str().unwrap_or_default();
            if let Some(space) = crate::text::describe_odd_space(name) {
                self.faults.push(format!("{name:?}: the name has {space}"));
            } else if let Some(meant) = spelling::swallowed_name(name, text, known()) {
                let space = crate::text::describe_odd_space(text).map(|space| format!("; its line has {space}"));
                let cause = "its name must be followed by a colon and a space";
                self.faults.push(format!("{meant}: {cause}{}", space.unwrap_or_default()));
            } else if let Some(meant) = spelling::intended_name(name, known()) {
                self.faults.push(format!("{name}: there is no such parameter; did you mean {meant}?"));
            } else if let Some(meant) =
                spelling::name_with_group(name, known().filter(|&known| !self.given.contains_key(known)))
            {
                // `model` or `port` may well be another node's, so this does not stop the start.
                tracing::warn!(target: NOTICE, "the parameter {name} is ignored; if you meant {meant}, indent it below its group");
            }
        }
        self
    }

    /// A copy of the parameters that have been read so far.
    pub fn read_so_far(&self) -> BTreeMap<String, Parameter> {
        self.read.clone()
    }

    /// Returns the parameters that were read, or all their faults.
    pub fn finish(self) -> Result<Parameters, ConfigError> {
        if self.faults.is_empty() { Ok(Parameters(self.read)) } else { Err(ConfigError(self.faults)) }
    }

    /// Reads one parameter, and records the value in use. `convert` returns `None` for a wrong value, and `expected`
    /// tells the user what would be right.
    fn get<T: serde::Serialize>(
        &mut self,
        name: &str,
        default: T,
        expected: &str,
        convert: impl Fn(&Value) -> Option<T>,
    ) -> T {
        let given = self.given.get(name).filter(|value| !value.is_null());
        let converted = given.and_then(convert);
        if let (Some(wrong), None) = (given, &converted) {
            self.fault(name, format!("expected {expected}, not {:.200}", wrong.to_string()));
        }
        let value = converted.unwrap_or(default);
        let parameter = Parameter { value: json!(value), expected: expected.to_owned(), is_live: self.is_live };
        self.read.insert(name.to_owned(), parameter);
        value
    }
}
