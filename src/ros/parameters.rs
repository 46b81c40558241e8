//! The parameter services, through which `ros2 param` reads and changes the engine's parameters.
//!
//! [`ParameterServices`] serves them. The other types mirror messages of `rcl_interfaces`, field for field.

use std::collections::BTreeMap;
use std::sync::Arc;

use lookout_cdr::{self as cdr, TimeMsg};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::rcl::{GenericPublisher, Node, QosProfile, RclError, Service};
use super::{publish, without_nul};
use crate::clock::Time;
use crate::config;
use crate::engine::Engine;

/// A node's six standard parameter services, and its publisher on `/parameter_events`.
pub struct ParameterServices {
    node_name: String,
    list: Service,
    get: Service,
    get_types: Service,
    describe: Service,
    set: Service,
    set_atomically: Service,
    events: GenericPublisher,
}

impl ParameterServices {
    /// Creates the services and the publisher.
    pub fn new(node: &Arc<Node>) -> Result<Self, RclError> {
        let service = |name, kind| Service::new(node, &format!("~/{name}"), &format!("rcl_interfaces/srv/{kind}"));
        let event_type = "rcl_interfaces/msg/ParameterEvent";
        Ok(Self {
            node_name: node.full_name(),
            list: service("list_parameters", "ListParameters")?,
            get: service("get_parameters", "GetParameters")?,
            get_types: service("get_parameter_types", "GetParameterTypes")?,
            describe: service("describe_parameters", "DescribeParameters")?,
            set: service("set_parameters", "SetParameters")?,
            set_atomically: service("set_parameters_atomically", "SetParametersAtomically")?,
            events: GenericPublisher::new(node, "/parameter_events", event_type, QosProfile::reliable(1000))?,
        })
    }

    /// The services for the spin thread to wait on.
    pub fn services(&self) -> [&Service; 6] {
        [&self.list, &self.get, &self.get_types, &self.describe, &self.set, &self.set_atomically]
    }

    /// Answers the requests that have arrived.
    pub fn spin(&self, engine: &Engine) {
        let values = |names: Vec<String>| -> Vec<ParameterValue> {
            let all = engine.parameters();
            names.iter().map(|name| all.get(name).map(|known| (&known.value).into()).unwrap_or_default()).collect()
        };
        serve(&self.list, |request| list(engine, &request));
        serve(&self.get, values);
        serve(&self.get_types, |names| values(names).iter().map(|value| value.kind).collect::<Vec<_>>());
        serve(&self.describe, |names: Vec<String>| {
            let all = engine.parameters();
            names.iter().map(|name| Descriptor::new(name, all.get(name))).collect::<Vec<_>>()
        });
        serve(&self.set, |changes: Vec<ParameterMsg>| {
            changes.chunks(1).map(|one| self.set(engine, one)).collect::<Vec<_>>()
        });
        serve(&self.set_atomically, |changes: Vec<ParameterMsg>| self.set(engine, &changes));
    }

    /// Applies all of the changes or none, and announces them on `/parameter_events`.
    fn set(&self, engine: &Engine, changes: &[ParameterMsg]) -> SetResult {
        // A file from `ros2 param dump` also holds the read-only parameters. So that such a file can be loaded, setting
        // one to its current value is ignored.
        let current = engine.parameters();
        let is_change = |change: &&ParameterMsg| {
            current.get(&change.name).is_none_or(|known| known.is_live || known.value != change.value.to_json())
        };
        let values: BTreeMap<_, _> =
            changes.iter().filter(is_change).map(|change| (change.name.clone(), change.value.to_json())).collect();
        if let Err(error) = engine.set_parameters(&values) {
            return SetResult { successful: false, reason: without_nul(&error.0.join("; ")) };
        }
        let current = engine.parameters();
        let mut changed = Vec::new();
        for name in values.into_keys() {
            let value = ParameterValue::from(&current[&name].value);
            tracing::info!("{name} was changed");
            changed.push(ParameterMsg { name, value });
        }
        let event = ParameterEvent {
            stamp: TimeMsg::from_nanos(Time::wall().as_nanos()),
            node: &self.node_name,
            new: Vec::new(),
            changed,
            deleted: Vec::new(),
        };
        publish(&self.events, &event);
        SetResult { successful: true, reason: String::new() }
    }
}

/// Answers each waiting request of a service. In CDR, a message with one field is encoded the same as that field, so
/// `Request` and `Response` need no struct around a single field.
pub fn serve<Request: DeserializeOwned, Response: Serialize>(
    service: &Service,
    mut handle: impl FnMut(Request) -> Response,
) {
    while let Some((id, request)) = service.take() {
        match cdr::decode(&request) {
            Ok(request) => service.respond(id, cdr::encode(&handle(request))),
            Err(error) => tracing::warn!("a service request cannot be read: {error}"),
        }
    }
}

/// Serves `ListParameters`. As in rclcpp, the request's depth counts the levels below a prefix, and zero means any
/// depth.
fn list(engine: &Engine, request: &ListRequest) -> ListResult {
    let is_within_depth = |rest: &str| request.depth == 0 || (rest.matches('.').count() as u64) < request.depth;
    let is_under = |name: &str, prefix: &str| {
        name == prefix || name.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('.')).is_some_and(is_within_depth)
    };
    let is_listed = |name: &String| match request.prefixes.as_slice() {
        [] => is_within_depth(name),
        prefixes => prefixes.iter().any(|prefix| is_under(name, prefix)),
    };
    let names: Vec<_> = engine.parameters().into_keys().filter(is_listed).collect();
    let mut prefixes: Vec<_> = names.iter().filter_map(|name| Some(name.rsplit_once('.')?.0.to_owned())).collect();
    prefixes.dedup();
    ListResult { names, prefixes }
}

#[derive(Deserialize)]
struct ListRequest {
    prefixes: Vec<String>,
    depth: u64,
}

#[derive(Serialize)]
struct ListResult {
    names: Vec<String>,
    prefixes: Vec<String>,
}

#[derive(Serialize)]
struct SetResult {
    successful: bool,
    reason: String,
}

#[derive(Serialize)]
struct ParameterEvent<'a> {
    stamp: TimeMsg,
    node: &'a str,
    new: Vec<ParameterMsg>,
    changed: Vec<ParameterMsg>,
    deleted: Vec<ParameterMsg>,
}

#[derive(Serialize, Deserialize)]
struct ParameterMsg {
    name: String,
    value: ParameterValue,
}

// The numbers of `rcl_interfaces/ParameterType`.
const NOT_SET: u8 = 0;
const BOOL: u8 = 1;
const INTEGER: u8 = 2;
const DOUBLE: u8 = 3;
const STRING: u8 = 4;
const STRING_ARRAY: u8 = 9;

#[derive(Default, Serialize, Deserialize)]
struct ParameterValue {
    kind: u8,
    bool: bool,
    integer: i64,
    double: f64,
    string: String,
    bytes: Vec<u8>,
    bools: Vec<bool>,
    integers: Vec<i64>,
    doubles: Vec<f64>,
    strings: Vec<String>,
}

impl ParameterValue {
    fn to_json(&self) -> Value {
        match self.kind {
            NOT_SET => Value::Null,
            BOOL => json!(self.bool),
            INTEGER => json!(self.integer),
            DOUBLE if self.double.is_finite() => json!(self.double),
            DOUBLE => json!(self.double.to_string()),
            STRING => json!(self.string),
            STRING_ARRAY => json!(self.strings),
            // No parameter takes any other kind of list, but an empty list may arrive as any kind. So only the length
            // matters: an empty list is accepted, and any other is refused.
            _ => json!(vec![0; self.bytes.len() + self.bools.len() + self.integers.len() + self.doubles.len()]),
        }
    }
}

impl From<&Value> for ParameterValue {
    fn from(value: &Value) -> Self {
        let text = |value: &Value| without_nul(value.as_str().unwrap_or_default());
        match value {
            Value::Bool(flag) => Self { kind: BOOL, bool: *flag, ..Self::default() },
            Value::Number(number) => match number.as_i64() {
                Some(integer) => Self { kind: INTEGER, integer, ..Self::default() },
                None => Self { kind: DOUBLE, double: number.as_f64().unwrap_or_default(), ..Self::default() },
            },
            Value::String(_) => Self { kind: STRING, string: text(value), ..Self::default() },
            Value::Array(items) => {
                Self { kind: STRING_ARRAY, strings: items.iter().map(text).collect(), ..Self::default() }
            }
            Value::Null | Value::Object(_) => Self::default(),
        }
    }
}

#[derive(Default, Serialize)]
struct Descriptor {
    name: String,
    kind: u8,
    description: String,
    additional_constraints: String,
    read_only: bool,
    dynamic_typing: bool,
    floating_point_range: Vec<()>,
    integer_range: Vec<()>,
}

impl Descriptor {
    fn new(name: &str, parameter: Option<&config::Parameter>) -> Self {
        let Some(parameter) = parameter else { return Self { name: name.to_owned(), ..Self::default() } };
        Self {
            name: name.to_owned(),
            kind: ParameterValue::from(&parameter.value).kind,
            additional_constraints: parameter.expected.clone(),
            read_only: !parameter.is_live,
            dynamic_typing: parameter.value.is_null(),
            ..Self::default()
        }
    }
}
