//! From the text of a message's definition to the fields by which it is read.

use std::sync::LazyLock;

use anyhow::{Context, ensure};
use re_ros_msg::MessageSchema;
use re_ros_msg::message_spec::{ArraySize, BuiltInType, ComplexType, MessageSpecification, Type, message_package};

use super::storage::TopicDescription;
use lookout_cdr::json::{Field, Kind, Repeat};

/// A definition that names itself, or that doubles at each level, ends here.
const MAX_FIELDS: usize = 10_000;
const MAX_DEPTH: usize = 32;

/// For bags that hold no definitions, as Humble's SQLite ones do not.
static COMMON: LazyLock<Vec<MessageSpecification>> = LazyLock::new(|| {
    // The file has a type to a line: its name, a colon, and its fields between commas.
    let parse = |line: &str| {
        let (name, fields) = line.split_once(':')?;
        Some(MessageSchema::parse(name, &fields.replace(',', "\n")).expect("the tests read each of them").spec)
    };
    include_str!("common_types.txt").lines().filter_map(parse).collect()
});

pub fn fields_of(topic: &TopicDescription) -> anyhow::Result<Vec<Field>> {
    ensure!(topic.encoding == "cdr", "its messages are {}, and not those of ROS 2", topic.encoding);
    ensure!(topic.type_name.contains("/msg/"), "it holds the events of a service or an action, and not messages");
    let name = topic.type_name.replace("/msg/", "/");
    let own = match &topic.definition {
        Some(text) => {
            MessageSchema::parse(&name, text).map(|schema| [vec![schema.spec], schema.dependencies].concat())?
        }
        None => Vec::new(),
    };
    Types { own, fields: 0 }.fields(&name, 0)
}

struct Types {
    own: Vec<MessageSpecification>,
    fields: usize,
}

impl Types {
    fn fields(&mut self, name: &str, depth: usize) -> anyhow::Result<Vec<Field>> {
        let found =
            self.own.iter().chain(COMMON.iter()).find(|known| known.name.replace("/msg/", "/") == name).cloned();
        let found =
            found.with_context(|| format!("the bag does not define the type {name}, and it is not a common one"))?;
        self.fields += found.fields.len();
        ensure!(self.fields <= MAX_FIELDS && depth <= MAX_DEPTH, "the definition of {name} is too large");
        if found.fields.is_empty() {
            // A type with only constants is sent as one byte.
            return Ok(vec![Field { name: "unused".into(), kind: Kind::Unsigned(1), repeat: Repeat::Once }]);
        }
        let package = message_package(name).unwrap_or_default();
        let field = |field: &re_ros_msg::message_spec::Field| {
            let (element, repeat) = match &field.ty {
                Type::Array { ty, size: ArraySize::Fixed(count) } => (&**ty, Repeat::Fixed(*count)),
                Type::Array { ty, .. } => (&**ty, Repeat::Sequence),
                one => (one, Repeat::Once),
            };
            Ok(Field { name: field.name.clone(), kind: self.kind(element, package, depth)?, repeat })
        };
        found.fields.iter().map(field).collect()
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
