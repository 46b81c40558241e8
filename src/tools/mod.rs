//! What a model can do besides look: the [`Tool`] trait, the [`ToolRunner`] that runs calls, and
//! the built-in tools.
//!
//! Every picture that a model sees goes through an [`QueryPictures`], which gives it an id and remembers
//! the frame behind it, so that a later call can zoom into it or measure in it.

mod camera;
mod distance;
mod navigation;
mod picture;
mod picture_cache;
mod query_pictures;
mod runner;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::message::Content;
use crate::sensors::camera::Cameras;
use crate::sensors::{Robot, rounded};
pub use picture::{Style, render};
pub use picture_cache::PictureCache;
pub use query_pictures::{Evidence, QueryPictures};
pub use runner::{Outcome, ToolRunner};

/// Something that a model can call.
pub trait Tool: Send + Sync + 'static {
    /// The name by which it is called: letters, digits and underscores.
    const NAME: &'static str;
    /// What it does, for the model. Keep it short: it is sent with every request.
    const DESCRIPTION: &'static str;
    /// Its arguments. Their JSON Schema is derived, with doc comments as descriptions.
    type Arguments: DeserializeOwned + JsonSchema + Send;

    /// Whether it can work on this robot now. If not, the model is not told of it.
    fn available(&self, _context: &Context) -> bool {
        true
    }

    /// Runs it. An error goes back to the model, so say what would have worked.
    fn call(
        &self,
        arguments: Self::Arguments,
        context: &Context,
    ) -> impl Future<Output = anyhow::Result<Content>> + Send;
}

/// The arguments of a tool that takes none.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct NoArguments {}

/// What a tool can reach during one query.
#[derive(Clone)]
pub struct Context {
    /// The cameras.
    pub cameras: Arc<Cameras>,
    /// The other sensors.
    pub robot: Arc<Robot>,
    /// The query's pictures.
    pub pictures: Arc<QueryPictures>,
}

/// Adds the tools that lookout comes with.
pub fn add_built_in(toolbox: &mut ToolRunner) {
    toolbox.add(camera::GetImage);
    toolbox.add(camera::Zoom);
    toolbox.add(camera::LookBack);
    toolbox.add(distance::MeasureDistance);
    toolbox.add(topics::ListTopics);
    toolbox.add(topics::ReadTopic);
    toolbox.add(navigation::GetPose);
    toolbox.add(navigation::GetScan);
    toolbox.add(navigation::GetMap);
}

/// Runs heavy work off the async threads, and only a few at once, as each may hold a decoded frame.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static WORKERS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(4);
    let permit = WORKERS.acquire().await;
    let done = tokio::task::spawn_blocking(move || (work(), permit).0).await;
    done.unwrap_or_else(|error| {
        std::panic::resume_unwind(error.try_into_panic().unwrap_or_else(|error| Box::new(error)))
    })
}

fn seconds(age: Duration) -> Value {
    json!(rounded(age.as_secs_f64(), 2))
}

fn metres(point: glam::DVec3) -> Value {
    json!({"x": rounded(point.x, 3), "y": rounded(point.y, 3), "z": rounded(point.z, 3)})
}
