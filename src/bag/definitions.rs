//! Turns the text of a message definition into the [`Field`]s that are needed to read such a message as JSON.
//!
//! [`fields_of`] uses the definition in the bag, and falls back on `common_types.txt`. A [`TypeResolver`] expands the
//! nested types.

use std::sync::LazyLock;

use anyhow::{Context, ensure};
use lookout_cdr::json::{Field, Kind, Repeat};
use re_ros_msg::MessageSchema;
use re_ros_msg::message_spec::{ArraySize, BuiltInType, ComplexType, MessageSpecification, Type, message_package};

use super::file_format::TopicDescription;

/// These limits stop a definition that contains itself, or whose size doubles with each level of nesting.
const MAX_FIELDS: usize = 10_000;
const MAX_DEPTH: usize = 32;

/// Definitions of common types, for bags that hold none, such as the SQLite bags of Humble.
static COMMON_TYPES: LazyLock<Vec<MessageSpecification>> = LazyLock::new(|| {
    // Each line of the file is one type: its name, a colon, and its fields separated by commas.
    let parse = |line: &str| {
        let (name, fields) = line.split_once(':')?;
        Some(MessageSchema::parse(name, &fields.replace(',', "\n")).expect("the tests read each of them").spec)
    };
    include_str!("common_types.txt").lines().filter_map(parse).collect()
});

/// The fields of a topic's message type, with all nested types expanded.
pub fn fields_of(topic: &TopicDescription) -> anyhow::Result<Vec<Field>> {
    ensure!(topic.encoding == "cdr", "its messages are encoded as {}, but ROS 2 uses cdr", topic.encoding);
    ensure!(topic.type_name.contains("/msg/"), "it holds the events of a service or an action, and not messages");
    let name = topic.type_name.replace("/msg/", "/");
    let from_bag = match &topic.definition {
        Some(text) => {
            let schema = MessageSchema::parse(&name, text)?;
            [vec![schema.spec], schema.dependencies].concat()
        }
        None => Vec::new(),
    };
    TypeResolver { from_bag, field_count: 0 }.fields(&name, 0)
}

/// Looks types up by name, first among the bag's definitions and then among the common ones.
struct TypeResolver {
    from_bag: Vec<MessageSpecification>,
    /// How many fields have been expanded so far, at all levels.
    field_count: usize,
}

impl TypeResolver {
    fn fields(&mut self, name: &str, depth: usize) -> anyhow::Result<Vec<Field>> {
        let mut known = self.from_bag.iter().chain(COMMON_TYPES.iter());
        let found = known.find(|known| known.name.replace("/msg/", "/") == name).cloned();
        let found =
            found.with_context(|| format!("the bag does not define the type {name}, and it is not a common one"))?;
        self.field_count += found.fields.len();
        ensure!(self.field_count <= MAX_FIELDS && depth <= MAX_DEPTH, "the definition of {name} is too large");
        if found.fields.is_empty() {
            // A type with only constants is sent as one byte.
            return Ok(vec![Field { name: "unused".into(), kind: Kind::Unsigned(1), repeat: Repeat::Once }]);
        }
        let package = message_package(name).unwrap_or_default();
        let mut fields = Vec::new();
        for field in &found.fields {
            let (element, repeat) = match &field.ty {
                Type::Array { ty, size: ArraySize::Fixed(count) } => (&**ty, Repeat::Fixed(*count)),
                Type::Array { ty, .. } => (&**ty, Repeat::Sequence),
                single => (single, Repeat::Once),
            };
            fields.push(Field { name: field.name.clone(), kind: self.kind(element, package, depth)?, repeat });
        }
        Ok(fields)
    }

    fn kind(&mut self, element: &Type, own_package: &str, depth: usize) -> anyhow::Result<Kind> {
        let name = match element {
            Type::BuiltIn(built_in) => return Ok(kind_of(built_in)),
            Type::Array { .. } => return Ok(Kind::Unsupported),
            Type::Complex(ComplexType::Absolute { package, name }) => {
                format!("{}/{name}", package.trim_end_matches("/msg"))
            }
            Type::Complex(ComplexType::Relative { name }) => format!("{own_package}/{name}"),
        };
        self.fields(&name, depth + 1).map(Kind::Message)
    }
}

fn kind_of(built_in: &BuiltInType) -> Kind {
    match built_in {
        BuiltInType::Bool => Kind::Bool,
        BuiltInType::Byte | BuiltInType::Char | BuiltInType::UInt8 => Kind::Unsigned(1),
        BuiltInType::UInt16 => Kind::Unsigned(2),
        BuiltInType::UInt32 => Kind::Unsigned(4),
        BuiltInType::UInt64 => Kind::Unsigned(8),
        BuiltInType::Int8 => Kind::Signed(1),
        BuiltInType::Int16 => Kind::Signed(2),
        BuiltInType::Int32 => Kind::Signed(4),
        BuiltInType::Int64 => Kind::Signed(8),
        BuiltInType::Float32 => Kind::F32,
        BuiltInType::Float64 => Kind::F64,
        BuiltInType::String(_) => Kind::Text,
        BuiltInType::WString(_) => Kind::Unsupported,
    }
}
