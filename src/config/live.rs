//! The parameters that can change while the engine runs. None of them decides where data goes, or what may be read.
//!
//! [`read`] turns them into [`Settings`]. [`Parameters`] holds every [`Parameter`], changeable or not, and validates
//! changes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::ConfigError;
use super::reader::Reader;
use crate::agent::{SYSTEM_PROMPT, Settings};
use crate::frame::{FileFormat, MAX_SIDE};
use crate::llm::{ModelOptions, Provider, Thinking};
use crate::tools::{Coordinates, Style};

/// The longest text that a parameter can be changed to.
const MAX_TEXT_BYTES: usize = 64 << 10;

/// A parameter with its current value.
#[derive(Debug, Clone)]
pub struct Parameter {
    /// Its value. It is null if the parameter is not set and has no default.
    pub value: Value,
    /// The values that it takes, in words.
    pub expected: String,
    /// Whether it can change while the engine runs.
    pub is_live: bool,
}

/// Every parameter, by name.
#[derive(Debug, Clone)]
pub struct Parameters(pub(super) BTreeMap<String, Parameter>);

impl Parameters {
    /// Every parameter, keyed by its full name.
    pub fn all(&self) -> &BTreeMap<String, Parameter> {
        &self.0
    }

    /// Applies the changes if all of them are valid, and returns the new settings. Otherwise nothing changes.
    pub fn change(&mut self, changes: &BTreeMap<String, Value>) -> Result<Settings, ConfigError> {
        let mut values: BTreeMap<_, _> =
            self.0.iter().map(|(name, known)| (name.clone(), known.value.clone())).collect();
        values.extend(changes.clone());
        let mut reader = Reader::new(&values);
        for (name, value) in changes {
            if let Err(cause) = self.check_change(name, value) {
                reader.fault(name, cause);
            }
        }
        let settings = read(&mut reader, &self.0);
        self.0.extend(reader.finish()?.0);
        Ok(settings)
    }

    fn check_change(&self, name: &str, value: &Value) -> Result<(), String> {
        let known = self.0.get(name).ok_or("there is no such parameter")?;
        if !known.is_live {
            return Err("it is read-only; set it at the start".into());
        }
        if value.is_null() && name != "llm.temperature" {
            return Err(format!("it cannot be unset; expected {}", known.expected));
        }
        if value.as_str().is_some_and(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(format!("the text is past the limit of {} KiB", MAX_TEXT_BYTES >> 10));
        }
        Ok(())
    }
}

/// Reads the changeable parameters. `fixed` holds those that cannot change, because some values must be checked against
/// them.
pub fn read(reader: &mut Reader<'_>, fixed: &BTreeMap<String, Parameter>) -> Settings {
    let photos = fixed["prompt.images"].value.as_array().map_or(0, Vec::len);
    reader.live(|reader| {
        let model = ModelOptions {
            model: reader.text("llm.model", ""),
            max_tokens: Some(reader.count("llm.max_tokens", 0, 0..=1_000_000)).filter(|&tokens| tokens > 0),
            temperature: reader.optional_number("llm.temperature", 0.0..=2.0),
            is_steady: false,
            thinking: thinking(reader),
            context_tokens: reader.count(
                "llm.context_tokens",
                ModelOptions::default().context_tokens,
                512..=10_000_000,
            ),
        };
        if model.temperature.is_some() && fixed["llm.provider"].value == Provider::Anthropic.to_string() {
            reader.fault("llm.temperature", "Anthropic's API takes no temperature; leave it unset");
        }
        let max_images = reader.count("llm.max_images", 8, 1..=500) as usize;
        if photos >= max_images {
            reader.fault(
                "prompt.images",
                "the reference photos leave no room for a camera within llm.max_images; use fewer, or raise that limit",
            );
        }
        let formats = [("png", FileFormat::Png), ("jpeg", FileFormat::Jpeg), ("jpg", FileFormat::Jpeg)];
        Settings {
            system: reader.optional_text("prompt.system").unwrap_or_else(|| SYSTEM_PROMPT.into()).into(),
            watch: super::watch::settings(reader, &model),
            model,
            model_timeout: reader.seconds("llm.timeout_s", 120.0, 0.1),
            tool_timeout: reader.seconds("tools.timeout_s", 15.0, 0.1),
            max_images,
            max_steps: reader.count("tools.max_steps", 10, 1..=100) as usize,
            offers_tools: reader.flag("tools.enabled", true),
            coordinates: reader.optional_choice(
                "tools.coordinates",
                &[Coordinates::Thousandths, Coordinates::Pixels].map(|one| (one.name(), one)),
            ),
            style: Style {
                format: reader.choice("image.format", &formats.map(|(name, format)| (name.to_owned(), format))),
                max_side: reader.count("image.max_side", 1024, 0..=MAX_SIDE),
            },
        }
    })
}

/// Reads `llm.thinking`. Plain `on` means medium.
fn thinking(reader: &mut Reader<'_>) -> Option<Thinking> {
    use Thinking::{High, Low, Medium, Off};
    let choices = [("off", Off), ("low", Low), ("medium", Medium), ("high", High), ("on", Medium)];
    reader.optional_choice("llm.thinking", &choices)
}
