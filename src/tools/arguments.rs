//! Accepts a model's arguments where their meaning is plain, though their form is not the schema's.

use serde_json::{Map, Value};

/// Models that were trained to point write a position as a list. All of these put x first.
const LISTS: [(&str, &[&str]); 4] = [
    ("point", &["x", "y"]),
    ("point_2d", &["x", "y"]),
    ("bbox", &["left", "top", "right", "bottom"]),
    ("bbox_2d", &["left", "top", "right", "bottom"]),
];

/// What cannot be mended is left as it is, for the tool to refuse by name.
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
    for wrapper in ["arguments", "parameters"].into_iter().filter(|name| properties[name].is_null()) {
        if let Some(Value::Object(inner)) = fields.get(wrapper).filter(|_| fields.len() == 1) {
            fields = inner.clone();
        }
    }
    spread_lists(&mut fields, properties);
    let is_required =
        |name: &str| schema["required"].as_array().is_some_and(|names| names.iter().any(|one| one == name));
    fields.retain(|name, value| is_required(name) || !is_nothing(value, &properties[name]["type"]));
    fields.into_iter().map(|(name, value)| (name.clone(), convert(value, &properties[&name]))).collect()
}

fn spread_lists(fields: &mut Map<String, Value>, properties: &Value) {
    for (name, parts) in LISTS {
        let is_free = |part: &&str| !properties[part].is_null() && fields.get(*part).is_none_or(Value::is_null);
        let fits = |values: &&Vec<Value>| {
            values.len() == parts.len() && properties[name].is_null() && parts.iter().all(is_free)
        };
        if let Some(values) = fields.get(name).and_then(Value::as_array).filter(fits).cloned() {
            fields.remove(name);
            fields.extend(parts.iter().map(|part| part.to_string()).zip(values));
        }
    }
}

fn is_nothing(value: &Value, wanted_type: &Value) -> bool {
    match value.as_str().map(str::trim) {
        Some("null" | "None") => true,
        Some("") => wanted_type != "string",
        _ => value.is_null(),
    }
}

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
