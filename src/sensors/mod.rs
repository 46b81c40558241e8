//! The robot's other sensors: its topics, transforms, calibrations, laser scans and maps.
//!
//! Everything here works from the [`Graph`], which holds only what the [`Policy`] allows. A topic
//! that is not in it cannot be listed, read or subscribed to.

mod access;
mod calibration;
pub mod camera;
mod graph;
mod map;
mod obstacles;
mod scan;
mod tf;
mod top_view;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;

pub use access::Policy;
pub use calibration::Calibration;
pub use graph::{Graph, Topic, TopicError, types};
pub use map::{Map, MapError};
pub use obstacles::NearestObstacles;
pub use scan::Scan;
pub use tf::{Pose, StampedTransform, TfError, Transforms};

/// A message, with how old it is.
#[derive(Debug, Clone)]
pub struct Reading<T> {
    /// The message.
    pub message: T,
    /// When it was new; `None` if it was latched at a time that cannot be told.
    pub time: Option<Instant>,
    /// Whether the publisher kept it from earlier, rather than sent it just now.
    pub latched: bool,
}

/// Why a topic gave no message.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ReadError {
    #[error("{topic} is silent: no message came in {} s", waited.as_secs())]
    Silent { topic: String, waited: Duration },
    #[error("{topic} has the type {kind}, which was not installed when lookout was built")]
    UnknownType { topic: String, kind: String },
    #[error("{topic} cannot be read: {cause}")]
    Failed { topic: String, cause: String },
}

/// Takes single messages from topics.
#[async_trait]
pub trait TopicReader: Send + Sync {
    /// One message of any type, as compact JSON.
    async fn json(&self, topic: &Topic) -> Result<Reading<serde_json::Value>, ReadError>;
    /// One laser scan.
    async fn scan(&self, topic: &Topic) -> Result<Reading<Scan>, ReadError>;
    /// One occupancy grid.
    async fn map(&self, topic: &Topic) -> Result<Reading<Map>, ReadError>;
}

/// What is known of the robot.
pub struct Robot {
    /// The transforms that have been heard.
    pub transforms: Transforms,
    /// Reads the topics of [`Self::graph`].
    pub reader: Box<dyn TopicReader>,
    graph: Mutex<Arc<Graph>>,
    calibrations: Mutex<HashMap<String, Calibration>>,
}

impl Robot {
    /// A robot of which nothing is known yet.
    pub fn new(reader: Box<dyn TopicReader>, transforms: Transforms) -> Self {
        Self { transforms, reader, graph: Mutex::default(), calibrations: Mutex::default() }
    }

    /// The topics that may be read.
    pub fn graph(&self) -> Arc<Graph> {
        self.graph.lock().clone()
    }

    /// Replaces the graph.
    pub fn set_graph(&self, graph: Arc<Graph>) {
        *self.graph.lock() = graph;
    }

    /// The last message of a `camera_info` topic.
    pub fn calibration(&self, topic: &str) -> Option<Calibration> {
        self.calibrations.lock().get(topic).cloned()
    }

    /// Stores the message of a `camera_info` topic.
    pub fn set_calibration(&self, topic: &str, calibration: Calibration) {
        self.calibrations.lock().insert(topic.to_owned(), calibration);
    }

    /// Forgets the calibrations of cameras that are gone.
    pub fn keep_calibrations(&self, topics: &[String]) {
        self.calibrations.lock().retain(|topic, _| topics.contains(topic));
    }
}

/// Rounds for a reader, who gains nothing from the last digits of a float.
pub fn rounded(value: f64, decimals: i32) -> f64 {
    let scale = 10f64.powi(decimals);
    // Adding zero turns -0.0 into 0.0.
    (value * scale).round() / scale + 0.0
}
