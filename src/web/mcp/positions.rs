//! Makes an assistant say in which picture, and in which units, it gives a position.
//!
//! Told to use thousandths of the picture, some assistants still give pixels. The two look alike, so the wrong spot
//! would be measured. Over MCP, the tools that take positions therefore need `units` and `image`, and [`SentPictures`]
//! converts each position by the size at which that picture was sent.

use std::collections::VecDeque;

use anyhow::{Context, bail};
use glam::DVec2;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::tools::{Coordinates, ToolDescription, mend_arguments};

const UNITS: [Coordinates; 2] = [Coordinates::Pixels, Coordinates::Thousandths];
/// The arguments that are positions, in pairs of across and down. Any `NAME_x` with a `NAME_y` is one too.
const POSITIONS: [[&str; 2]; 3] = [["x", "y"], ["left", "top"], ["right", "bottom"]];
const WORDS: &str = "Positions run from the top left of the picture that `image` names. `units` says whether they are \
                     its pixels, or thousandths (0-1000).";
/// More than the node keeps.
const MAX_PICTURES: usize = 1024;

/// The ids and sizes of the pictures that assistants were sent, newest first.
#[derive(Default)]
pub struct SentPictures(Mutex<VecDeque<(String, (u32, u32))>>);

/// Whether a tool of the engine takes positions in a picture.
pub fn takes_positions(tool: &ToolDescription) -> bool {
    UNITS.iter().any(|units| tool.description.contains(units.words()))
}

/// A tool as an assistant is told of it.
pub fn describe(mut tool: ToolDescription) -> ToolDescription {
    if takes_positions(&tool) {
        tool.description = UNITS.iter().fold(tool.description, |text, units| text.replace(units.words(), WORDS));
        let parameters = &mut tool.parameters;
        parameters["properties"]["image"] = json!({"type": "string", "description": "Picture id, such as img7"});
        parameters["properties"]["units"] = json!({"type": "string", "enum": UNITS.map(Coordinates::name)});
        let required = parameters["required"].as_array().into_iter().flatten().cloned();
        parameters["required"] = required.chain([json!("image"), json!("units")]).collect();
    }
    tool
}

impl SentPictures {
    /// Notes the size at which a picture is sent.
    pub fn add(&self, id: &str, size: (u32, u32)) {
        let mut pictures = self.0.lock();
        pictures.truncate(MAX_PICTURES - 1);
        pictures.push_front((id.to_owned(), size));
    }

    /// Turns an assistant's arguments into the engine's, with positions in thousandths.
    pub fn to_thousandths(&self, mut arguments: Value, tool: &ToolDescription) -> anyhow::Result<Value> {
        let given = arguments.as_object_mut().and_then(|arguments| arguments.remove("units")).unwrap_or_default();
        let Some(units) = UNITS.into_iter().find(|units| given == units.name()) else {
            bail!("give `units`, as \"pixels\" or \"thousandths\". {WORDS}");
        };
        // This comes first, so that a position in any other form, such as a list, is converted too.
        let mut arguments = mend_arguments(arguments, &tool.parameters);
        let id = arguments["image"].as_str().context("give `image`, the id in the picture's caption")?;
        let size = self.0.lock().iter().find(|(sent, _)| sent == id.trim()).map(|(_, size)| *size);
        let size = size.with_context(|| format!("{id:?} is no picture that you were sent; get_image gives one"))?;
        let names = arguments.as_object().into_iter().flat_map(|arguments| arguments.keys());
        let named = names.filter_map(|name| Some([name.clone(), format!("{}_y", name.strip_suffix("_x")?)]));
        let pairs: Vec<_> = POSITIONS.map(|pair| pair.map(str::to_owned)).into_iter().chain(named).collect();
        for [across, down] in &pairs {
            let position = match [across, down].map(|name| arguments.get(name).and_then(Value::as_f64)) {
                [Some(x), Some(y)] => DVec2::new(x, y),
                // The tool says what is missing.
                _ => continue,
            };
            units.check(position, size)?;
            let thousandths = (position / units.extent(size) * 1000.0).round();
            arguments[across] = (thousandths.x as u32).into();
            arguments[down] = (thousandths.y as u32).into();
        }
        Ok(arguments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_position_of_every_built_in_tool_is_converted() {
        let (mut runner, sent) = (crate::tools::ToolRunner::default(), SentPictures::default());
        crate::tools::add_built_in(&mut runner);
        sent.add("img1", (200, 200));
        for tool in runner.describe_all().into_iter().filter(takes_positions) {
            let properties = tool.parameters["properties"].as_object().unwrap();
            let is_position = |name: &&String| properties[*name]["type"] == "number" && !name.ends_with("_value");
            let mut arguments: Value = properties.keys().filter(is_position).map(|name| (name.clone(), 100)).collect();
            (arguments["image"], arguments["units"]) = (json!("img1"), json!("pixels"));
            let converted = sent.to_thousandths(arguments, &tool).unwrap();
            let positions: Vec<_> = properties.keys().filter(is_position).map(|name| &converted[name]).collect();
            assert!(positions.len() >= 4 && positions.iter().all(|value| **value == 500), "{}: {converted}", tool.name);
        }
    }
}
