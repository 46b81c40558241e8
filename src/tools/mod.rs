//! The tools that a model can call, and the pictures that it is shown.
//!
//! A [`Tool`] gets its arguments and a [`Context`], through which it reads the sensors. The
//! `ToolRunner` runs a model's calls, and turns whatever happens into a result. Each picture goes
//! through the query's `QueryPictures`, which gives it an id and remembers the frame behind it, so
//! that a later call can zoom into it or measure in it. The `PictureCache` keeps those pictures for
//! follow-up questions.
//!
//! The built-in tools:
//!
//! - `camera`: `get_image` and `zoom`.
//! - `look_back`: what changed in front of a camera lately.
//! - `find`: searches the past by description, time and place.
//! - `distance`: `measure_distance` and `point_at`.
//! - `topics`: `list_topics` and `read_topic`.
//! - `pose_and_map`: `get_pose` and `get_map`.
//! - `scan`: what the laser scanners see around the robot.
//!
//! Running them:
//!
//! - `runner`: runs a model's calls, each with a timeout.
//! - `arguments`: repairs arguments whose meaning is clear.
//! - `coordinates`: the units in which a model gives positions in a picture.
//!
//! Pictures:
//!
//! - `picture`: renders a frame into an image, and records where its pixels came from.
//! - `caption`: writes the text that goes with an image.
//! - `query_pictures`: makes and tracks the pictures of one query.
//! - `picture_cache`: keeps them for follow-up questions.
//! - `picture_ids`: hands out their ids.

mod arguments;
mod camera;
mod caption;
mod coordinates;
mod dial;
mod distance;
mod find;
mod look_back;
mod picture;
mod picture_cache;
pub(crate) mod picture_ids;
mod pose_and_map;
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
use crate::clock::{Clock, Time};
pub use crate::events::{Evidence, Mark};
use crate::message::Content;
use crate::past::Past;
use crate::sensors::places::Place;
use crate::sensors::{Cameras, Robot};
use crate::text::rounded;
pub(crate) use arguments::mend as mend_arguments;
pub use coordinates::Coordinates;
pub(crate) use distance::{can_measure, place_in_map};
pub(crate) use find::FindWithoutWords;
pub use find::limits_of_search;
pub use picture::{HeldFrame, Style, render};
pub(crate) use picture_cache::PictureCache;
pub(crate) use query_pictures::{POINTING, QueryPictures};
pub(crate) use runner::{ToolOutcome, ToolRunner};

/// Something that a model can call.
pub trait Tool: Send + Sync + 'static {
    /// The name by which it is called: letters, digits and underscores.
    const NAME: &'static str;
    /// What it does, for the model. Keep it short: it is sent with every request.
    const DESCRIPTION: &'static str;
    /// Whether its result is an observation of the world as it is now, such as a sensor's reading.
    /// Only an observation can ground an answer. A picture from a camera always counts as an observation.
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

/// Describes a tool to a client that calls it directly, such as an assistant over MCP.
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
    /// The clock against which the age of sensor data is measured.
    pub clock: Arc<dyn Clock>,
    pub(crate) pictures: Arc<QueryPictures>,
    pub(crate) past: Arc<Past>,
    /// The most pictures that one call should return.
    pub(crate) max_pictures: usize,
    /// How long one call may take.
    pub(crate) timeout: Duration,
    pub(crate) coordinates: Coordinates,
    /// When the question was asked. "Ten seconds ago" counts from then, however long the model has taken.
    pub(crate) asked_at: Time,
    /// For a check, its place. A reading from anywhere else is refused.
    pub(crate) place: Option<Place>,
}

/// Adds the tools that read the sensors.
pub(crate) fn add_built_in(runner: &mut ToolRunner) {
    runner.add(camera::GetImage);
    runner.add(camera::Zoom);
    runner.add(look_back::LookBack);
    runner.add(find::Find);
    runner.add(distance::MeasureDistance);
    runner.add(distance::PointAt);
    runner.add(dial::ReadDial);
    runner.add(topics::ListTopics);
    runner.add(topics::ReadTopic);
    runner.add(pose_and_map::GetPose);
    runner.add(scan::GetScan);
    runner.add(pose_and_map::GetMap);
}

/// An age as it appears in a tool's result.
fn seconds(age: Duration) -> Value {
    json!(rounded(age.as_secs_f64(), 2))
}

/// A point as it appears in a tool's result.
fn metres(point: glam::DVec3) -> Value {
    json!({"x": rounded(point.x, 3), "y": rounded(point.y, 3), "z": rounded(point.z, 3)})
}
