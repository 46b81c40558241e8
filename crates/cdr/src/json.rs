//! From a serialised message of any type to JSON that is short enough for a model.

use serde_json::{Value, json};

/// How much detail to keep, from most to least: the entries of a list, and the characters of a string.
/// Follows the count of a field's bytes, in their place.
const HIDDEN_BYTES: &str = " bytes, not shown";
const DETAIL: [(usize, usize); 4] = [(36, 2000), (12, 300), (4, 100), (1, 40)];
const MAX_JSON_BYTES: usize = 6000;

pub struct Field {
    pub name: String,
    pub kind: Kind,
    pub repeat: Repeat,
}

pub enum Kind {
    Bool,
    Unsigned(usize),
    Signed(usize),
    F32,
    F64,
    Text,
    Message(Vec<Field>),
    /// Wide strings and long doubles, whose encoding differs between middlewares.
    Unsupported,
}

pub enum Repeat {
    Once,
    Fixed(usize),
    Sequence,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("the message is not in plain CDR")]
    Encapsulation,
    #[error("the message ends before its fields do")]
    Truncated,
    #[error("wide strings and long doubles are not supported")]
    Unsupported,
}

pub fn to_json(fields: &[Field], message: &[u8]) -> Result<Value, JsonError> {
    let (big_endian, body) = crate::split_header(message).map_err(|_| JsonError::Encapsulation)?;
    let mut json = Value::Null;
    for (max_items, max_chars) in DETAIL {
        json = Cursor { body, at: 0, big_endian, max_items, max_chars }.message(fields)?;
        if json.to_string().len() <= MAX_JSON_BYTES {
            break;
        }
    }
    Ok(json)
}

struct Cursor<'a> {
    body: &'a [u8],
    at: usize,
    big_endian: bool,
    max_items: usize,
    max_chars: usize,
}

impl<'a> Cursor<'a> {
    fn message(&mut self, fields: &[Field]) -> Result<Value, JsonError> {
        let entry = |field: &Field| {
            let value = match field.repeat {
                Repeat::Once => self.one(&field.kind)?,
                Repeat::Fixed(count) => self.many(field, count)?,
                Repeat::Sequence => self.unsigned(4).and_then(|count| self.many(field, count as usize))?,
            };
            Ok((field.name.clone(), value))
        };
        fields.iter().map(entry).collect::<Result<_, _>>().map(Value::Object)
    }

    fn many(&mut self, field: &Field, count: usize) -> Result<Value, JsonError> {
        if count > self.body.len() - self.at {
            return Err(JsonError::Truncated);
        }
        let is_bytes = matches!(field.kind, Kind::Unsigned(1));
        if is_bytes && count > self.max_items {
            return self.take(count).map(|_| json!(format!("{count}{HIDDEN_BYTES}")));
        }
        if count <= self.max_items {
            return (0..count).map(|_| self.one(&field.kind)).collect();
        }
        let mut summary = json!({"length": count});
        if matches!(field.kind, Kind::Bool | Kind::Text | Kind::Message(_)) {
            summary["first"] = (0..self.max_items).map(|_| self.one(&field.kind)).collect::<Result<_, _>>()?;
            (self.max_items..count).try_for_each(|_| self.one(&field.kind).map(drop))?;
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
                summary[key] = single(value as f32);
            }
        }
        Ok(summary)
    }

    fn one(&mut self, kind: &Kind) -> Result<Value, JsonError> {
        Ok(match kind {
            Kind::Bool => json!(self.unsigned(1)? != 0),
            Kind::Unsigned(size) => json!(self.unsigned(*size)?),
            Kind::Signed(size) => json!(self.signed(*size)?),
            Kind::F32 => single(self.number(kind)? as f32),
            Kind::F64 => double(self.number(kind)?),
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

    /// Each number is aligned to its own size.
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
fn double(value: f64) -> Value {
    if value.is_finite() { json!(value) } else { json!(value.to_string()) }
}

/// Goes through the number's shortest text, or 0.1 would be written as 0.10000000149011612.
fn single(value: f32) -> Value {
    double(value.to_string().parse().unwrap_or(f64::NAN))
}

/// Whether a message has a field of bytes that [`to_json`] has left out.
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
