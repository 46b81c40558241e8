//! The [`WatchTool`], with which the model starts a watch when a user asks for one.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Watches;
use crate::agent::WatchRequest;
use crate::events::new_id;
use crate::message::Content;
use crate::tools::{Context, Tool};

/// The `watch` tool. If an equivalent watch exists, the tool names it and starts no second one.
pub struct WatchTool(pub Arc<Watches>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WatchArguments {
    /// Such as "a person is in the aisle"
    condition: String,
    /// Topic; default all
    camera: Option<String>,
    /// Alert only once it has held for this many seconds
    for_s: Option<f64>,
    /// Only in these local hours, as "22:00-06:00"
    hours: Option<String>,
    /// Only in this named place
    place: Option<String>,
}

impl Tool for WatchTool {
    const NAME: &str = "watch";
    const DESCRIPTION: &str =
        "Alerts the operator whenever a condition is seen from now on. Use only when asked to keep watch.";
    type Arguments = WatchArguments;

    fn available(&self, context: &Context) -> bool {
        !context.cameras.status().is_empty()
    }

    async fn call(&self, arguments: WatchArguments, context: &Context) -> anyhow::Result<Content> {
        let cameras = match arguments.camera.filter(|camera| !camera.trim().is_empty()) {
            Some(name) => {
                let selected = context.cameras.select(Some(&[name]))?;
                Some(selected.into_iter().map(|camera| camera.topic).collect())
            }
            None => None,
        };
        let mut request = WatchRequest {
            condition: arguments.condition,
            cameras,
            duration: arguments.for_s.filter(|seconds| *seconds != 0.0).map(Duration::try_from_secs_f64).transpose()?,
            hours: arguments.hours.filter(|hours| !hours.trim().is_empty()).map(|hours| hours.parse()).transpose()?,
            place: arguments.place,
            lease: None,
        };
        request.validate()?;
        if let Some(id) = self.0.find_equivalent(&request) {
            return Ok(format!("Watch {id} is standing already: {}", request.condition).into());
        }
        let started = self.0.add(&new_id(), request, Some(context.timeout)).await?;
        Ok(started.acknowledgement.into())
    }
}
