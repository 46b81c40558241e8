//! Makes an assistant say in which units it gives a position.
//!
//! The engine's tools take thousandths of the picture. Told so, some assistants still give pixels, and both look alike,
//! so the wrong spot would be measured. Over MCP, these tools therefore also take the size of the picture in the units
//! that the assistant has used.

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use crate::tools::{Coordinates, ToolDescription};

/// For each axis, the argument with the picture's size, and the arguments that are positions along it.
const AXES: [(&str, [&str; 3]); 2] =
    [("image_width", ["x", "left", "right"]), ("image_height", ["y", "top", "bottom"])];
const WORDS: &str = "Positions are pixels from the top left, and image_width and image_height are the picture's size \
                     as its caption gives it. If you give positions from 0 to 1000 instead, give 1000 for both.";

/// Whether a tool takes positions in a picture.
pub fn takes_positions(tool: &ToolDescription) -> bool {
    tool.description.contains(Coordinates::Thousandths.words())
}

/// A tool as an assistant is told of it.
pub fn describe(mut tool: ToolDescription) -> ToolDescription {
    if takes_positions(&tool) {
        tool.description = tool.description.replace(Coordinates::Thousandths.words(), WORDS);
        let mut required = tool.parameters["required"].as_array().cloned().unwrap_or_default();
        for (size, _) in AXES {
            tool.parameters["properties"][size] = json!({"type": "number"});
            required.push(size.into());
        }
        tool.parameters["required"] = required.into();
    }
    tool
}

/// Turns an assistant's arguments into the engine's.
pub fn to_thousandths(mut arguments: Value, tool: &ToolDescription) -> anyhow::Result<Value> {
    let mut sizes = Vec::new();
    for (name, _) in AXES {
        let size = arguments.as_object_mut().and_then(|arguments| arguments.remove(name));
        let size = size.and_then(|size| size.as_f64().or_else(|| size.as_str()?.parse().ok()));
        sizes.push(size.filter(|size| *size > 0.0).with_context(|| format!("{name} is missing. {WORDS}"))?);
    }
    // This comes first, so that a position in any other form, such as a list, is converted too.
    let mut arguments = crate::tools::mend_arguments(arguments, &tool.parameters);
    for ((size_name, names), size) in AXES.into_iter().zip(sizes) {
        for name in names {
            let Some(position) = arguments.get(name).and_then(Value::as_f64) else { continue };
            ensure!((0.0..=size).contains(&position), "{name} is {position}, but {size_name} is {size}");
            let is_fraction = size > 1.0 && position > 0.0 && position < 1.0;
            ensure!(!is_fraction, "{name} seems to be a fraction of the picture, but {size_name} is {size}");
            arguments[name] = ((position / size * 1000.0).round() as u32).into();
        }
    }
    Ok(arguments)
}
