//! What a model can do besides look.
//!
//! A [`Tool`] gets its arguments and a [`Context`], through which it reads the sensors. The
//! `ToolRunner` runs a model's calls, and turns whatever happens into a result. Each picture goes
//! through the query's `QueryPictures`, which gives it an id and remembers the frame behind it, so
//! that a later call can zoom into it or measure in it. The `PictureCache` keeps those pictures for
//! follow-up questions.

mod arguments;
mod camera;
mod coordinates;
mod distance;
mod find;
mod look_back;
mod navigation;
mod picture;
mod picture_cache;
pub(crate) mod picture_ids;
mod query_pictures;
mod runner;
mod scan;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use crate::blocking::off_thread;
use crate::clock::Clock;
pub use crate::events::{Evidence, Mark};
use crate::message::Content;
use crate::past::Past;
use crate::sensors::{Cameras, Robot};
use crate::text::rounded;
pub(crate) use arguments::mend as mend_arguments;
pub(crate) use coordinates::Coordinates;
pub(crate) use distance::{can_measure, place_in_map};
pub use find::limits_of_search;
pub use picture::{HeldFrame, Style, render};
pub(crate) use picture_cache::PictureCache;
pub(crate) use query_pictures::QueryPictures;
pub(crate) use runner::{ToolOutcome, ToolRunner};

/// Something that a model can call.
pub trait Tool: Send + Sync + 'static {
    /// The name by which it is called: letters, digits and underscores.
    const NAME: &'static str;
    /// What it does, for the model. Keep it short: it is sent with every request.
    const DESCRIPTION: &'static str;
    /// Whether its result is an observation of the world as it is now, such as a sensor's reading.
    /// Only an observation can ground an answer. A picture from a camera always is one.
    const OBSERVES: bool = false;
    /// Whether it changes nothing. An assistant may then call it without asking its user.
    const READ_ONLY: bool = false;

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

/// A tool, as a caller without a model is told of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "`Tool` describes them")]
pub struct ToolDescription {
    pub name: String,
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    pub read_only: bool,
}

/// The arguments of a tool that takes none.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct NoArguments {}

/// What a tool can read during one query.
#[derive(Clone)]
pub struct Context {
    /// The cameras.
    pub cameras: Arc<Cameras>,
    /// The other sensors.
    pub robot: Arc<Robot>,
    /// The clock by which their data ages.
    pub clock: Arc<dyn Clock>,
    pub(crate) pictures: Arc<QueryPictures>,
    pub(crate) past: Arc<Past>,
    /// The most pictures that one call should return.
    pub(crate) max_pictures: usize,
    /// How long one call may take.
    pub(crate) timeout: Duration,
    pub(crate) coordinates: Coordinates,
}

/// Adds the tools that read the sensors.
pub(crate) fn add_built_in(runner: &mut ToolRunner) {
    runner.add(camera::GetImage);
    runner.add(camera::Zoom);
    runner.add(look_back::LookBack);
    runner.add(find::Find);
    runner.add(distance::MeasureDistance);
    runner.add(distance::PointAt);
    runner.add(topics::ListTopics);
    runner.add(topics::ReadTopic);
    runner.add(navigation::GetPose);
    runner.add(scan::GetScan);
    runner.add(navigation::GetMap);
}

fn seconds(age: Duration) -> Value {
    json!(rounded(age.as_secs_f64(), 2))
}

fn metres(point: glam::DVec3) -> Value {
    json!({"x": rounded(point.x, 3), "y": rounded(point.y, 3), "z": rounded(point.z, 3)})
}
