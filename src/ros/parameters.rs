//! Parameter services. They show the values in use, and refuse changes, which would have no effect.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use r2r::indexmap::IndexMap;
use r2r::{Parameter, ParameterValue, RosParams};
use serde_json::Value;

/// Creates the services, and returns the future that answers them.
pub fn serve(
    node: &mut r2r::Node,
    values: &BTreeMap<String, Value>,
) -> r2r::Result<impl Future<Output = ()> + Send + use<>> {
    let parameters = values.iter().map(|(name, value)| (name.clone(), Parameter::new(convert(value)))).collect();
    Ok(node.make_derived_parameter_handler(Arc::new(Mutex::new(ReadOnly(parameters))))?.0)
}

fn convert(value: &Value) -> ParameterValue {
    let text = |value: &Value| super::text(value.as_str().unwrap_or_default());
    match value {
        Value::Bool(flag) => ParameterValue::Bool(*flag),
        Value::Number(number) => {
            number.as_i64().map_or(ParameterValue::Double(number.as_f64().unwrap_or(0.0)), ParameterValue::Integer)
        }
        Value::Array(items) => ParameterValue::StringArray(items.iter().map(text).collect()),
        other => ParameterValue::String(text(other)),
    }
}

struct ReadOnly(IndexMap<String, Parameter>);

impl RosParams for ReadOnly {
    /// Replaces what r2r has read, which includes other nodes' parameters from a shared file.
    fn register_parameters(
        &mut self,
        _: &str,
        _: Option<Parameter>,
        all: &mut IndexMap<String, Parameter>,
    ) -> r2r::Result<()> {
        *all = std::mem::take(&mut self.0);
        Ok(())
    }

    /// On an error, r2r answers with what was registered.
    fn get_parameter(&mut self, name: &str) -> r2r::Result<ParameterValue> {
        Err(r2r::Error::InvalidParameterName { name: name.to_owned() })
    }

    fn set_parameter(&mut self, name: &str, value: &ParameterValue) -> r2r::Result<()> {
        self.check_parameter(name, value)
    }

    fn check_parameter(&self, name: &str, _: &ParameterValue) -> r2r::Result<()> {
        Err(r2r::Error::ParameterValueConv {
            name: name.to_owned(),
            msg: "lookout reads its parameters once, at start".into(),
        })
    }
}
