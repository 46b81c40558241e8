//! Repairs a model's tool arguments when they do not match the schema but their meaning is clear. [`mend`] is the entry
//! point.

use serde_json::{Map, Value};

/// Models that were trained to point write a position as a list. These are the names of such lists, each with the
/// arguments that its values stand for. All of them put x first.
const POSITION_LISTS: [(&str, &[&str]); 4] = [
    ("point", &["x", "y"]),
    ("point_2d", &["x", "y"]),
    ("bbox", &["left", "top", "right", "bottom"]),
    ("bbox_2d", &["left", "top", "right", "bottom"]),
];

/// Repairs common slips: JSON encoded twice, a wrapper object, a position as a list, a placeholder for an omitted
/// argument, and a value of the wrong type. Anything else is left as it is, so that the tool's error can name it.
pub fn mend(arguments: Value, schema: &Value) -> Value {
    let mut fields = match arguments {
        Value::Object(fields) => fields,
        // Encoded twice.
        Value::String(text) => match serde_json::from_str(&text) {
            Ok(fields) => fields,
            Err(_) => return text.into(),
        },
        other => return other,
    };
    let properties = &schema["properties"];
    for wrapper in ["arguments", "parameters"] {
        let is_real_argument = !properties[wrapper].is_null();
        if !is_real_argument
            && fields.len() == 1
            && let Some(Value::Object(inner)) = fields.get(wrapper)
        {
            fields = inner.clone();
        }
    }
    spread_lists(&mut fields, properties);
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|one| one == name));
    fields.retain(|name, value| is_required(name) || !means_omitted(value, &properties[name]["type"]));
    fields.into_iter().map(|(name, value)| (name.clone(), convert(value, &properties[&name]))).collect()
}

/// Replaces a list such as `point` with separate arguments, if the tool takes those and they are not set yet.
fn spread_lists(fields: &mut Map<String, Value>, properties: &Value) {
    for (name, parts) in POSITION_LISTS {
        let can_be_filled = |part: &&str| !properties[part].is_null() && fields.get(*part).is_none_or(Value::is_null);
        if let Some(Value::Array(values)) = fields.get(name)
            && values.len() == parts.len()
            && properties[name].is_null()
            && parts.iter().all(can_be_filled)
        {
            let values = values.clone();
            fields.remove(name);
            fields.extend(parts.iter().map(|part| part.to_string()).zip(values));
        }
    }
}

/// Whether a value is a model's way of leaving an argument out.
fn means_omitted(value: &Value, wanted_type: &Value) -> bool {
    match value.as_str().map(str::trim) {
        Some("null" | "None") => true,
        Some("") => wanted_type != "string",
        _ => value.is_null(),
    }
}

/// Converts a value to the type that its schema wants, such as `"3"` to `3`. Returns it unchanged if that fails.
fn convert(value: Value, property: &Value) -> Value {
    let parsed =
        || value.as_str().and_then(|text| text.trim().to_lowercase().parse().ok()).unwrap_or_else(|| value.clone());
    let converted = match property["type"].as_str() {
        Some("number") => Some(parsed()).filter(Value::is_number),
        Some("integer") => {
            let whole = parsed().as_f64().filter(|number| number.fract() == 0.0 && number.abs() < 1e15);
            whole.map(|number| (number as i64).into())
        }
        Some("boolean") => Some(parsed()).filter(Value::is_boolean),
        Some("string") => value.is_number().then(|| value.to_string().into()),
        _ => None,
    };
    converted.unwrap_or(value)
}
