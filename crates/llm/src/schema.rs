//! Turns an answer's schema into the one that a server is asked to enforce.
//!
//! A server enforces a schema by ruling out tokens. Under a minimum of 2, a model that reads 0.15 on a gauge is forced
//! to write some other number. The server's copy therefore has only the answer's shape (its types, fields and items),
//! and always lets the model say that it cannot tell. The caller should put the whole schema in the prompt, and
//! validate the answer against that.
//!
//! [`Shaper`] extracts the shape, and [`Dialect::fit`] wraps it in a form that the provider accepts.

use serde_json::{Map, Value, json};

/// The field in which a model says why it cannot tell.
pub const CANNOT_TELL: &str = "cannot_tell";
/// The field that wraps an answer that is not a JSON object.
///
/// There are two reasons to wrap it. OpenAI requires an object at the root. And a small model that is told to write
/// JSON wants to begin with a brace; if it is forced to begin with a digit or a boolean, it picks one at random.
pub const ANSWER: &str = "answer";

/// The subset of JSON Schema that a provider accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Local servers, which compile the schema to a grammar. The root may be an `anyOf`.
    Grammar,
    /// OpenAI and Gemini. The root must be one object.
    ObjectAtRoot,
    /// Anthropic and Bedrock. The root must be one object, and each object must list all of its fields.
    Closed,
}

impl Dialect {
    /// The schema to send; `None` if the provider cannot express the answer's shape.
    pub fn fit(self, schema: &Value) -> Option<Value> {
        let shape = Shaper { root: schema, closes_objects: self == Self::Closed, budget: 1000 }.shape(schema)?;
        let mut answer = if shape["type"] == "object" { shape } else { object_of(ANSWER, shape) };
        let reason = json!({"type": "string"});
        if self == Self::Grammar {
            return Some(json!({"anyOf": [answer, object_of(CANNOT_TELL, reason)]}));
        }
        // The same object must hold either the answer or `cannot_tell`, so none of its fields can be required.
        answer.as_object_mut()?.shift_remove("required");
        // An object that does not restrict its fields already accepts `cannot_tell`.
        if answer.get("properties").is_some() || answer.get("additionalProperties").is_some() {
            answer["properties"][CANNOT_TELL] = reason;
        }
        Some(answer)
    }
}

/// The schema of an object with exactly one field.
fn object_of(field: &str, schema: Value) -> Value {
    json!({"type": "object", "properties": {field: schema}, "required": [field], "additionalProperties": false})
}

/// Copies the types, fields and items of a schema, but nothing that limits a value. It inlines each `$ref`.
/// Its methods return `None` for a schema whose shape cannot be copied without forbidding valid answers.
struct Shaper<'a> {
    root: &'a Value,
    /// Whether every object must list its fields, and every array the type of its items.
    closes_objects: bool,
    /// How many more subschemas may be visited. This stops a recursive schema from expanding for ever.
    budget: u32,
}

impl Shaper<'_> {
    fn shape(&mut self, schema: &Value) -> Option<Value> {
        self.budget = self.budget.checked_sub(1)?;
        let given = schema.as_object()?;
        let mut combinators =
            ["$ref", "anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| given.get_key_value(key));
        match (combinators.next(), combinators.next()) {
            (None, _) => self.shape_of_types(given),
            (Some((keyword, parts)), None) if !given.contains_key("properties") => {
                self.shape_of_combinator(keyword, parts)
            }
            // The schema declares fields in several places.
            // Copying just one place would forbid the fields of the others.
            _ => None,
        }
    }

    fn shape_of_combinator(&mut self, keyword: &str, parts: &Value) -> Option<Value> {
        if keyword == "$ref" {
            // A reference costs more, so that a recursive schema is given up before it is 100 references deep.
            self.budget = self.budget.checked_sub(10)?;
            return self.shape(self.root.pointer(parts.as_str()?.strip_prefix('#')?)?);
        }
        let mut shapes: Vec<_> = parts.as_array()?.iter().map(|part| self.shape(part)).collect::<Option<_>>()?;
        shapes.dedup();
        match shapes.len() {
            1 => shapes.pop(),
            _ if keyword == "allOf" => None,
            _ => Some(json!({"anyOf": shapes})),
        }
    }

    fn shape_of_types(&mut self, given: &Map<String, Value>) -> Option<Value> {
        let mut shapes: Vec<_> =
            types(given)?.iter().map(|name| self.shape_of_type(name, given)).collect::<Option<_>>()?;
        if shapes.len() == 1 { shapes.pop() } else { Some(json!({"anyOf": shapes})) }
    }

    fn shape_of_type(&mut self, name: &str, given: &Map<String, Value>) -> Option<Value> {
        match name {
            "object" => self.shape_of_object(given),
            "array" if given.contains_key("prefixItems") => None,
            "array" => match given.get("items") {
                Some(items) => Some(json!({"type": "array", "items": self.shape(items)?})),
                None if self.closes_objects => None,
                None => Some(json!({"type": "array"})),
            },
            // If the model could not write a decimal point, a reading of 2.5 would come out as 2 or 25.
            "integer" => Some(json!({"type": "number"})),
            _ => Some(json!({"type": name})),
        }
    }

    fn shape_of_object(&mut self, given: &Map<String, Value>) -> Option<Value> {
        let other_fields = given.get("additionalProperties").filter(|schema| schema.is_object());
        let is_map = other_fields.is_some() || !given.contains_key("properties");
        if given.contains_key("patternProperties") || (is_map && self.closes_objects) {
            return None;
        }
        let mut shape = json!({"type": "object"});
        if let Some(fields) = given.get("properties") {
            let fields = fields.as_object()?.iter().map(|(name, field)| Some((name, self.shape(field)?)));
            shape["properties"] = fields.collect::<Option<_>>()?;
        }
        if let Some(required) = given.get("required") {
            shape["required"] = required.clone();
        }
        if let Some(other_fields) = other_fields {
            shape["additionalProperties"] = self.shape(other_fields)?;
        } else if !is_map {
            shape["additionalProperties"] = false.into();
        }
        Some(shape)
    }
}

/// The types that a schema allows. A list of values counts as the types of those values: a model that sees a
/// blue lamp must be able to say so, though only red and green are listed.
fn types(given: &Map<String, Value>) -> Option<Vec<&str>> {
    let type_of = |value: &Value| match value {
        Value::Null => Some("null"),
        Value::Bool(_) => Some("boolean"),
        Value::Number(_) => Some("number"),
        Value::String(_) => Some("string"),
        Value::Array(_) | Value::Object(_) => None,
    };
    let mut types: Vec<_> = match (given.get("type"), given.get("enum")) {
        (Some(Value::Array(names)), _) => names.iter().map(Value::as_str).collect::<Option<_>>()?,
        (Some(name), _) => vec![name.as_str()?],
        (None, Some(values)) => values.as_array()?.iter().map(type_of).collect::<Option<_>>()?,
        (None, None) => vec![type_of(given.get("const")?)?],
    };
    types.sort_unstable();
    types.dedup();
    Some(types)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_holds_the_model_to_the_shape_but_not_to_the_limits_and_leaves_the_way_out() {
        let bar = json!({"type": "number", "minimum": 2.0});
        let gauge = json!({"type": "object", "properties": {"bar": {"$ref": "#/$defs/bar"}}, "required": ["bar"], "$defs": {"bar": bar}});
        for (schema, past_limits, misshapen) in [
            (bar.clone(), json!({"answer": 0.15}), json!({"answer": "low"})),
            (json!({"type": "integer", "multipleOf": 5}), json!({"answer": 2.5}), json!({"answer": true})),
            (json!({"const": true}), json!({"answer": false}), json!({"answer": 0})),
            (json!({"enum": ["red", "green", null]}), json!({"answer": "blue"}), json!({"answer": 1})),
            (json!({"type": "string", "pattern": "^B", "maxLength": 2}), json!({"answer": "A-12"}), json!("B1")),
            (json!({"type": "array", "items": bar, "minItems": 3}), json!({"answer": [1]}), json!({"answer": [[]]})),
            (json!({"oneOf": [bar, {"type": "null"}]}), json!({"answer": 1}), json!({"answer": "1"})),
            (json!({"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": bar}}), json!({"answer": 1}), json!(1)),
            (gauge, json!({"bar": 0.15}), json!({"psi": 2})),
        ] {
            for dialect in [Dialect::Grammar, Dialect::ObjectAtRoot, Dialect::Closed] {
                let sent = dialect.fit(&schema).unwrap();
                let replies = [&past_limits, &json!({"cannot_tell": "it is dark"}), &misshapen];
                assert_eq!(replies.map(|reply| jsonschema::is_valid(&sent, reply)), [true, true, false], "{sent}");
                assert!(dialect == Dialect::Grammar || sent["type"] == "object", "{sent}");
            }
        }
    }

    #[test]
    fn a_shape_that_would_rule_answers_out_is_not_sent() {
        let number = json!({"type": "number"});
        for map in [json!({"type": "object"}), json!({"type": "object", "additionalProperties": number})] {
            assert_eq!(Dialect::Closed.fit(&map), None, "{map}");
            let sent = Dialect::ObjectAtRoot.fit(&map).unwrap();
            assert!(
                [json!({"a": 1}), json!({"cannot_tell": "dark"})].iter().all(|one| jsonschema::is_valid(&sent, one))
            );
        }
        for schema in [
            json!({"type": "array", "items": {"$ref": "#"}}),
            json!({"not": number}),
            json!({"type": "object", "properties": {"a": number}, "oneOf": [{"properties": {"b": number}}]}),
        ] {
            assert_eq!(Dialect::Grammar.fit(&schema), None, "{schema}");
        }
    }
}
