//! Turns a [`Goal`] of the action into a request to the engine.
//!
//! CDR has no field names, so the goal's fields must stay in the order of its ROS definition.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::engine::{Caller, EngineRequest, Query, Refusal};
use crate::events::{ErrorCode, Failure};

/// The action's goal: a question with its options.
#[derive(Deserialize)]
pub struct Goal {
    text: String,
    schema: String,
    cameras: Vec<String>,
    conversation: String,
    timeout_s: f64,
}

impl Goal {
    /// Converts the goal to a request with this id. An empty field counts as not given.
    pub fn into_request(self, id: String) -> Result<EngineRequest, Refusal> {
        let refusal_text = Refusal::excerpt(&self.text);
        let request = self.into_query(id.clone()).and_then(Query::into_request);
        match request {
            Ok(request) => Ok(EngineRequest { caller: Caller::Program, ..request }),
            Err(failure) => Err(Refusal { id: Some(id), text: refusal_text, failure }),
        }
    }

    fn into_query(self, id: String) -> Result<Query, Failure> {
        let schema = non_empty(&self.schema)
            .map(|schema| Query::schema_of_type(&schema).map_or_else(|| RawValue::from_string(schema), Ok))
            .transpose();
        let schema = schema.map_err(|error| {
            Failure::new(ErrorCode::BadQuery, format!("the schema is not JSON, nor the name of a type: {error}"))
        })?;
        let conversation = non_empty(&self.conversation);
        let names_a_camera = self.cameras.iter().any(|camera| !camera.is_empty());
        Ok(Query {
            id: Some(id),
            text: Some(self.text),
            remember: Some(conversation.is_some()),
            conversation,
            cameras: names_a_camera.then_some(self.cameras),
            schema,
            timeout_s: Some(self.timeout_s),
            ..Query::default()
        })
    }
}

/// The text without a byte-order mark or surrounding space, or `None` if nothing is left.
fn non_empty(text: &str) -> Option<String> {
    let text = text.trim_start_matches('\u{feff}').trim();
    (!text.is_empty()).then(|| text.to_owned())
}
