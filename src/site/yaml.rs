//! Parses YAML into [`Yaml`] values that know their lines, so that every fault in a file can be reported with its own.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

/// A value, with the line on which it begins.
pub struct Yaml {
    pub line: u64,
    pub content: YamlContent,
}

/// What a value holds. A scalar is kept as text, as only its reader knows whether it should be a number.
pub enum YamlContent {
    Nothing,
    Scalar(String),
    List(Vec<Yaml>),
    Mapping(Vec<YamlEntry>),
}

/// A name in a mapping, with its line and its value.
pub struct YamlEntry {
    pub line: u64,
    pub name: String,
    pub value: Yaml,
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { line: referenced.line(), content: value })
    }
}

impl<'de> Deserialize<'de> for YamlContent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E>(self, value: $kind) -> Result<YamlContent, E> {
            Ok(YamlContent::Scalar(value.to_string()))
        }
    )*};
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = YamlContent;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<YamlContent, E> {
        Ok(YamlContent::Nothing)
    }

    fn visit_none<E>(self) -> Result<YamlContent, E> {
        Ok(YamlContent::Nothing)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<YamlContent, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(YamlContent::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<YamlContent, A::Error> {
        let mut entries = Vec::new();
        while let Some((name, value)) = map.next_entry::<Spanned<String>, Yaml>()? {
            entries.push(YamlEntry { line: name.referenced.line(), name: name.value, value });
        }
        Ok(YamlContent::Mapping(entries))
    }
}
