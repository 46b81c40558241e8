//! Turns a serialised message of any type into JSON that is short enough for a model.
//!
//! The caller describes the type as a list of [`Field`]s. Each has a [`Kind`], and a [`Repeat`] that says whether it is
//! an array. [`to_json`] reads the bytes by that description, and summarises long arrays and strings.

use serde_json::{Value, json};

/// A long byte array is replaced by its length followed by this text.
const HIDDEN_BYTES: &str = " bytes, not shown";
/// How much detail to keep, from most to least, as (entries of an array, characters of a string).
const DETAIL_LEVELS: [(usize, usize); 4] = [(36, 2000), (12, 300), (4, 100), (1, 40)];
/// JSON that is longer than this is made again at the next level of detail, if there is one.
const MAX_JSON_BYTES: usize = 6000;

/// One field of a message type.
pub struct Field {
    /// The name in the message definition, which becomes the JSON key.
    pub name: String,
    /// The type of the value, or of each element if the field is an array.
    pub kind: Kind,
    /// Whether the field is an array.
    pub repeat: Repeat,
}

/// The type of a single value.
pub enum Kind {
    /// `bool`.
    Bool,
    /// An unsigned integer of this many bytes.
    Unsigned(usize),
    /// A signed integer of this many bytes.
    Signed(usize),
    /// `float32`.
    F32,
    /// `float64`.
    F64,
    /// `string`.
    Text,
    /// A nested message with these fields.
    Message(Vec<Field>),
    /// Wide strings and long doubles, whose encoding differs between middlewares.
    Unsupported,
}

/// How many values a field holds.
pub enum Repeat {
    /// A single value.
    Once,
    /// An array of this length.
    Fixed(usize),
    /// An array whose length is sent before its elements.
    Sequence,
}

/// Why a message could not be turned into JSON.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    /// The encapsulation header is missing, or names a format other than plain CDR.
    #[error("the message is not in plain CDR")]
    Encapsulation,
    /// The message has fewer bytes than its fields need.
    #[error("the message ends before its fields do")]
    Truncated,
    /// The message holds a value of [`Kind::Unsupported`].
    #[error("wide strings and long doubles are not supported")]
    Unsupported,
}

/// Converts a serialised message to a JSON object, with as much detail as fits in about 6 kB.
///
/// A type with very many fields can exceed that size even at the least detail.
pub fn to_json(fields: &[Field], message: &[u8]) -> Result<Value, JsonError> {
    let (big_endian, body) = crate::split_header(message).map_err(|_| JsonError::Encapsulation)?;
    let mut json = Value::Null;
    for (max_items, max_chars) in DETAIL_LEVELS {
        json = JsonReader { body, at: 0, big_endian, max_items, max_chars }.message(fields)?;
        if json.to_string().len() <= MAX_JSON_BYTES {
            break;
        }
    }
    Ok(json)
}

/// One pass through a message, at one level of detail.
struct JsonReader<'a> {
    body: &'a [u8],
    at: usize,
    big_endian: bool,
    max_items: usize,
    max_chars: usize,
}

impl<'a> JsonReader<'a> {
    fn message(&mut self, fields: &[Field]) -> Result<Value, JsonError> {
        let mut object = serde_json::Map::new();
        for field in fields {
            let value = match field.repeat {
                Repeat::Once => self.value(&field.kind)?,
                Repeat::Fixed(count) => self.array(field, count)?,
                Repeat::Sequence => {
                    let count = self.unsigned(4)? as usize;
                    self.array(field, count)?
                }
            };
            object.insert(field.name.clone(), value);
        }
        Ok(Value::Object(object))
    }

    /// Reads an array. A long one is summarised: bytes by their count, other numbers by statistics, and anything else
    /// by its first elements.
    fn array(&mut self, field: &Field, count: usize) -> Result<Value, JsonError> {
        // Each element takes at least a byte, so a corrupt length is caught here, before we loop over it.
        if count > self.body.len() - self.at {
            return Err(JsonError::Truncated);
        }
        let is_bytes = matches!(field.kind, Kind::Unsigned(1));
        if is_bytes && count > self.max_items {
            self.take(count)?;
            return Ok(json!(format!("{count}{HIDDEN_BYTES}")));
        }
        if count <= self.max_items {
            return (0..count).map(|_| self.value(&field.kind)).collect();
        }
        let mut summary = json!({"length": count});
        if matches!(field.kind, Kind::Bool | Kind::Text | Kind::Message(_)) {
            summary["first"] = (0..self.max_items).map(|_| self.value(&field.kind)).collect::<Result<_, _>>()?;
            // The other elements are read only to find where the next field starts.
            for _ in self.max_items..count {
                self.value(&field.kind)?;
            }
            return Ok(summary);
        }

        let mut low = f64::INFINITY;
        let mut high = f64::NEG_INFINITY;
        let mut sum = 0.0;
        let mut finite = 0.0;
        for _ in 0..count {
            match self.number(&field.kind)? {
                value if value.is_finite() => {
                    low = low.min(value);
                    high = high.max(value);
                    sum += value;
                    finite += 1.0;
                }
                other => {
                    let tally = &mut summary[format!("{other}_count")];
                    *tally = json!(tally.as_u64().unwrap_or(0) + 1);
                }
            }
        }
        if finite > 0.0 {
            for (key, value) in [("min", low), ("max", high), ("mean", sum / finite)] {
                summary[key] = f32_to_json(value as f32);
            }
        }
        Ok(summary)
    }

    fn value(&mut self, kind: &Kind) -> Result<Value, JsonError> {
        Ok(match kind {
            Kind::Bool => json!(self.unsigned(1)? != 0),
            Kind::Unsigned(size) => json!(self.unsigned(*size)?),
            Kind::Signed(size) => json!(self.signed(*size)?),
            Kind::F32 => f32_to_json(self.number(kind)? as f32),
            Kind::F64 => f64_to_json(self.number(kind)?),
            Kind::Message(fields) => self.message(fields)?,
            Kind::Unsupported => return Err(JsonError::Unsupported),
            Kind::Text => {
                let length = self.unsigned(4)? as usize;
                let text = String::from_utf8_lossy(self.take(length)?);
                let text = text.trim_end_matches('\0');
                match text.char_indices().nth(self.max_chars) {
                    Some((end, _)) => json!(format!("{}… ({} bytes in all)", &text[..end], text.len())),
                    None => json!(text),
                }
            }
        })
    }

    fn number(&mut self, kind: &Kind) -> Result<f64, JsonError> {
        match kind {
            Kind::Unsigned(size) => Ok(self.unsigned(*size)? as f64),
            Kind::Signed(size) => Ok(self.signed(*size)? as f64),
            Kind::F32 => Ok(f32::from_bits(self.unsigned(4)? as u32).into()),
            Kind::F64 => Ok(f64::from_bits(self.unsigned(8)?)),
            _ => Err(JsonError::Unsupported),
        }
    }

    fn signed(&mut self, size: usize) -> Result<i64, JsonError> {
        let spare_bits = 64 - 8 * size;
        Ok((self.unsigned(size)? << spare_bits).cast_signed() >> spare_bits)
    }

    /// Skips the padding first, as CDR aligns each number to its own size.
    fn unsigned(&mut self, size: usize) -> Result<u64, JsonError> {
        self.take(self.at.next_multiple_of(size) - self.at)?;
        let bytes = self.take(size)?.iter();
        let join = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        Ok(if self.big_endian { bytes.fold(0, join) } else { bytes.rev().fold(0, join) })
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], JsonError> {
        let bytes = self.body[self.at..].get(..count).ok_or(JsonError::Truncated)?;
        self.at += count;
        Ok(bytes)
    }
}

/// JSON has no NaN or infinity, so they are named in strings.
fn f64_to_json(value: f64) -> Value {
    if value.is_finite() { json!(value) } else { json!(value.to_string()) }
}

/// Converts by way of the shortest decimal text. A cast to `f64` would print 0.1 as 0.10000000149011612.
fn f32_to_json(value: f32) -> Value {
    f64_to_json(value.to_string().parse().unwrap_or(f64::NAN))
}

/// Whether [`to_json`] replaced a byte array in this message by its length. Arrays of messages are not searched.
pub fn hides_bytes(json: &Value) -> bool {
    match json {
        Value::String(text) => text.ends_with(HIDDEN_BYTES),
        Value::Object(fields) => fields.values().any(hides_bytes),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn layout() -> Vec<Field> {
        let field = |name: &str, kind, repeat| Field { name: name.into(), kind, repeat };
        let nested = vec![field("name", Kind::Text, Repeat::Once), field("data", Kind::Unsigned(1), Repeat::Sequence)];
        vec![
            field("level", Kind::Signed(1), Repeat::Once),
            field("pair", Kind::F32, Repeat::Fixed(2)),
            field("items", Kind::Message(nested), Repeat::Sequence),
            field("values", Kind::F64, Repeat::Sequence),
        ]
    }

    #[test]
    fn a_big_endian_message_reads_like_any_other() {
        let numbers = [0.1f32.to_be_bytes(), f32::NEG_INFINITY.to_be_bytes(), [0; 4], [0; 4]].concat();
        let json = to_json(&layout(), &[&[0, 0, 0, 0, 0xFE, 0, 0, 0], numbers.as_slice()].concat());
        assert_eq!(json, Ok(json!({"level": -2, "pair": [0.1, "-inf"], "items": [], "values": []})));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_bytes_give_short_json_or_an_error(body in prop::collection::vec(prop_oneof![6 => Just(0), 2 => 0..4u8, 1 => any::<u8>()], 0..600)) {
            match to_json(&layout(), &[&[0, 1, 0, 0], body.as_slice()].concat()) {
                Ok(json) => prop_assert!(json.to_string().len() <= MAX_JSON_BYTES),
                Err(error) => prop_assert_eq!(error, JsonError::Truncated),
            }
        }
    }
}
