//! The sensors other than cameras, as tools see them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::clouds::Clouds;
use super::costmap::Costmaps;
use super::upright::Turns;
use super::{Calibration, Graph, Map, MessageKind, ReadError, Reading, Scan, SensorMessage, Source, Topic, Transforms};
use crate::clock::Clock;

/// The robot's topics, transforms, calibrations, scans and maps. It reaches only what the access
/// rules allow, as every read needs a [`Topic`] from its [`Graph`].
pub struct Robot {
    /// The transforms that have been heard.
    pub transforms: Transforms,
    pub(crate) costmaps: Costmaps,
    pub(crate) clouds: Clouds,
    pub(crate) turns: Turns,
    source: Arc<dyn Source>,
    graph: Mutex<Arc<Graph>>,
    calibrations: Mutex<HashMap<String, Calibration>>,
}

impl Robot {
    pub(super) fn new(source: Arc<dyn Source>, transforms: Transforms, turns: Turns, clock: Arc<dyn Clock>) -> Self {
        let costmaps = Costmaps::new(clock.clone());
        let clouds = Clouds::new(clock);
        Self { transforms, costmaps, clouds, turns, source, graph: Mutex::default(), calibrations: Mutex::default() }
    }

    /// The topics that may be read.
    pub fn graph(&self) -> Arc<Graph> {
        self.graph.lock().clone()
    }

    /// The last message of a `camera_info` topic.
    pub fn calibration(&self, topic: &str) -> Option<Calibration> {
        self.calibrations.lock().get(topic).cloned()
    }

    /// One message of any type, as compact JSON.
    pub async fn read_json(&self, topic: &Topic) -> Result<Reading<serde_json::Value>, ReadError> {
        self.source.read_json(topic).await
    }

    /// One laser scan.
    pub async fn read_scan(&self, topic: &Topic) -> Result<Reading<Scan>, ReadError> {
        match self.source.read_message(topic, MessageKind::Scan).await? {
            Reading { message: SensorMessage::Scan(message), time, latched } => Ok(Reading { message, time, latched }),
            _ => Err(ReadError::failed(topic, "it holds no scan")),
        }
    }

    /// One occupancy grid.
    pub async fn read_map(&self, topic: &Topic) -> Result<Reading<Map>, ReadError> {
        match self.source.read_message(topic, MessageKind::Map).await? {
            Reading { message: SensorMessage::Map(message), time, latched } => Ok(Reading { message, time, latched }),
            _ => Err(ReadError::failed(topic, "it holds no map")),
        }
    }

    /// Brings the cameras up to date, and keeps them so for this long.
    pub(crate) async fn catch_up(&self, period: Duration) {
        self.source.catch_up(period).await;
    }

    pub(super) fn set_graph(&self, graph: Graph) {
        *self.graph.lock() = Arc::new(graph);
    }

    pub(super) fn set_calibration(&self, topic: &str, calibration: Calibration) {
        self.calibrations.lock().insert(topic.to_owned(), calibration);
    }

    /// Forgets the calibrations of all other topics.
    pub(super) fn keep_calibrations(&self, topics: &[String]) {
        self.calibrations.lock().retain(|topic, _| topics.contains(topic));
    }
}
