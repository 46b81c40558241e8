//! Fits an answer's schema to what a provider accepts.
//!
//! The prompt has the whole schema, and the answer is checked against that. So the server's copy may
//! ask for less, but must never rule a right answer out.

use serde_json::{Map, Value, json};

const WRAPPER: &str = "answer";
/// The keywords that Anthropic takes and that hold no schema.
const PLAIN_KEYWORDS: [&str; 6] = ["type", "enum", "const", "required", "description", "title"];

/// The subsets of JSON Schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Any,
    /// A local server's. It takes any schema, but a small model that is told to write JSON begins with
    /// a brace. Forced to begin with a digit or a truth value instead, it picks one at random.
    Grammar,
    /// OpenAI's: the root must be an object.
    ObjectAtRoot,
    /// Anthropic's: closed objects, no limits on numbers or lengths, and no recursion.
    Closed,
}

impl Dialect {
    /// The schema to send; `None` if the provider cannot express it.
    pub fn fit(self, schema: &Value) -> Option<Value> {
        match self {
            // A reference would point to the wrong place inside the wrapper.
            _ if self.wraps(schema) && has_reference(schema) => None,
            _ if self.wraps(schema) => Some(
                json!({"type": "object", "properties": {WRAPPER: schema}, "required": [WRAPPER], "additionalProperties": false}),
            ),
            Self::Closed => closed(schema, schema, &mut 1000),
            _ => Some(schema.clone()),
        }
    }

    /// The answer to the schema as it was given.
    pub fn restore(self, schema: &Value, answer: String) -> String {
        let wrapped =
            serde_json::from_str::<Map<_, _>>(&answer).ok().filter(|fields| self.wraps(schema) && fields.len() == 1);
        wrapped.and_then(|fields| Some(fields.get(WRAPPER)?.to_string())).unwrap_or(answer)
    }

    fn wraps(self, schema: &Value) -> bool {
        schema["type"] != "object" && (self == Self::ObjectAtRoot || (self == Self::Grammar && !has_reference(schema)))
    }
}

fn has_reference(schema: &Value) -> bool {
    schema.to_string().contains("\"$ref\"")
}

/// References are written out. `budget` counts the parts that may yet be visited, which ends a recursive schema.
fn closed(schema: &Value, root: &Value, budget: &mut u32) -> Option<Value> {
    *budget = budget.checked_sub(1)?;
    let given = schema.as_object()?;
    if let Some(reference) = given.get("$ref") {
        *budget = budget.checked_sub(10)?;
        return closed(root.pointer(reference.as_str()?.strip_prefix('#')?)?, root, budget);
    }
    if let Some(options) = given.get("anyOf").or(given.get("oneOf")) {
        let options: Option<Vec<_>> = options.as_array()?.iter().map(|option| closed(option, root, budget)).collect();
        return Some(json!({"anyOf": options?}));
    }
    let plain = given.iter().filter(|(keyword, _)| PLAIN_KEYWORDS.contains(&keyword.as_str()));
    let mut fitted: Value = plain.map(|(keyword, value)| (keyword, value.clone())).collect();
    let kind = ["type", "enum", "const"].into_iter().find_map(|keyword| given.get(keyword))?;
    let is = |name: &str| kind == name || kind.as_array().is_some_and(|kinds| kinds.contains(&json!(name)));
    if given.contains_key("type") && is("object") {
        // Closing a map would leave it nothing to hold.
        let is_map =
            given.get("additionalProperties").is_some_and(Value::is_object) || given.contains_key("patternProperties");
        let properties = given.get("properties")?.as_object().filter(|_| !is_map)?;
        let properties = properties.iter().map(|(name, property)| Some((name, closed(property, root, budget)?)));
        fitted["properties"] = properties.collect::<Option<_>>()?;
        fitted["additionalProperties"] = false.into();
    }
    if given.contains_key("type") && is("array") {
        fitted["items"] = closed(given.get("items").filter(|_| !given.contains_key("prefixItems"))?, root, budget)?;
    }
    Some(fitted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_value_is_wrapped_and_unwrapped() {
        let schema = json!({"type": "boolean"});
        for dialect in [Dialect::ObjectAtRoot, Dialect::Grammar] {
            assert_eq!(dialect.fit(&schema).unwrap()["properties"][WRAPPER], schema);
        }
        for answer in [r#"{"answer": true}"#, "true"] {
            assert_eq!(Dialect::ObjectAtRoot.restore(&schema, answer.into()), "true");
        }
        assert_eq!(
            Dialect::ObjectAtRoot.restore(&json!({"type": "object"}), r#"{"answer":1}"#.into()),
            r#"{"answer":1}"#
        );
    }

    #[test]
    fn objects_are_closed_and_limits_dropped_unless_that_loses_answers() {
        let count = json!({"type": "integer", "minimum": 0});
        let schema =
            json!({"type": "object", "properties": {"minimum": {"$ref": "#/$defs/count"}}, "$defs": {"count": count}});
        let fitted =
            json!({"type": "object", "properties": {"minimum": {"type": "integer"}}, "additionalProperties": false});
        assert_eq!(Dialect::Closed.fit(&schema), Some(fitted));
        for schema in [
            json!({"type": "object"}),
            json!({"type": "object", "properties": {}, "additionalProperties": count}),
            json!({"type": "array", "items": {"$ref": "#"}}),
            json!({"not": count}),
        ] {
            assert_eq!(Dialect::Closed.fit(&schema), None, "{schema}");
        }
    }
}
