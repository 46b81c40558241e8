//! [`BagMoment`] lets an assistant that works on a bag choose which moment counts as the present.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::bag::Bag;
use crate::client::EngineClient;
use crate::clock::Time;
use crate::time_spec::{TimeSpec, local_time};
use crate::tools::ToolDescription;

/// Starts an engine at a moment of the bag. Returns its client, and the moment.
pub type EngineAt = Box<dyn Fn(TimeSpec) -> BoxFuture<'static, anyhow::Result<(EngineClient, Time)>> + Send + Sync>;

/// A bag, and the moment in it that the tools see.
pub struct BagMoment {
    bag: Arc<Bag>,
    engine_at: EngineAt,
    now: Mutex<Time>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct MomentArguments {
    at: Value,
}

impl BagMoment {
    /// The name of the tool.
    pub const TOOL: &str = "set_moment";

    /// `now` is the moment of the engine that the server starts with.
    pub fn new(bag: Arc<Bag>, now: Time, engine_at: EngineAt) -> Self {
        Self { bag, engine_at, now: Mutex::new(now) }
    }

    /// When the bag starts and ends, and which moment is the present.
    pub(super) fn describe(&self) -> String {
        let at = |time: Time| format!("{} ({} s)", local_time(time.as_timestamp()), self.bag.offset_s(time));
        format!(
            "This is a recording, from {} to {}. The tools treat {} as now, and see nothing later.",
            at(self.bag.start()),
            at(self.bag.end()),
            at(*self.now.lock())
        )
    }

    /// The tool that moves the moment.
    pub(super) fn tool(&self) -> ToolDescription {
        let at = json!({"type": "string", "description": "Seconds from the start, or a time of day such as 14:05:30"});
        ToolDescription {
            name: Self::TOOL.into(),
            description: format!("Chooses the moment that counts as now. {}", self.describe()),
            parameters: json!({"type": "object", "properties": {"at": at}, "required": ["at"]}),
            read_only: true,
        }
    }

    /// Moves the moment, and returns the client to use from now on.
    pub(super) async fn set(&self, arguments: &Value) -> anyhow::Result<EngineClient> {
        let MomentArguments { at } = MomentArguments::deserialize(arguments)?;
        let at = at.as_str().map_or_else(|| at.to_string(), str::to_owned).trim().parse()?;
        let (client, now) = (self.engine_at)(at).await?;
        *self.now.lock() = now;
        Ok(client)
    }
}
