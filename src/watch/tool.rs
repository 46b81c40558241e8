//! The tool with which the model starts a watch.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Watches;
use crate::agent::WatchRequest;
use crate::events::new_id;
use crate::message::Content;
use crate::tools::{Context, Tool};

pub struct WatchTool(pub Arc<Watches>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Such as "a person is in the aisle"
    condition: String,
    /// Topic; default all
    camera: Option<String>,
}

impl Tool for WatchTool {
    const NAME: &str = "watch";
    const DESCRIPTION: &str =
        "Alerts the operator whenever a condition is seen from now on. Use only when asked to keep watch.";
    type Arguments = Arguments;

    fn available(&self, context: &Context) -> bool {
        !context.cameras.status().is_empty()
    }

    async fn call(&self, arguments: Arguments, context: &Context) -> anyhow::Result<Content> {
        let cameras = match arguments.camera.filter(|camera| !camera.trim().is_empty()) {
            Some(name) => Some(context.cameras.select(Some(&[name]))?.into_iter().map(|camera| camera.topic).collect()),
            None => None,
        };
        let mut request = WatchRequest { condition: arguments.condition, cameras, lease: None };
        request.validate().map_err(|failure| anyhow::anyhow!(failure.message))?;
        for standing in self.0.all().iter().map(|watch| &watch.definition) {
            if standing.condition == request.condition && standing.cameras == request.cameras {
                return Ok(format!("Watch {} is standing already: {}", standing.id, standing.condition).into());
            }
        }
        let started = self.0.add(&new_id(), request).await;
        Ok(started.map_err(|failure| anyhow::anyhow!(failure.message))?.into())
    }
}
