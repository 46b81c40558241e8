//! The [`Definition`] of a watch: what it looks for, on which cameras and when.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::agent::WatchRequest;
use crate::time_spec::Hours;

/// What the user asked a watch to do. It is stored as part of the watches' file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// The name by which users and alerts refer to the watch.
    pub id: String,
    /// What the model is asked about each picture, such as "a person is in the aisle".
    pub condition: String,
    /// The cameras to watch. `None` means all cameras.
    pub cameras: Option<Vec<String>>,
    /// How long the condition must hold before it raises an alert, in seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub for_s: Option<f64>,
    /// The hours of the day in which the watch is on. `None` means all day.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hours: Option<Hours>,
    /// The name of the only place in which the condition counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// Whether the watch comes from the parameter `watch.conditions`.
    pub is_configured: bool,
}

impl Definition {
    /// Defines a watch that does not come from `watch.conditions`. The request's lease is left to the caller.
    pub fn new(id: impl Into<String>, request: WatchRequest) -> Self {
        let WatchRequest { condition, cameras, duration, hours, place, .. } = request;
        let for_s = duration.map(|duration| duration.as_secs_f64());
        Self { id: id.into(), condition, cameras, for_s, hours, place, is_configured: false }
    }

    /// Whether the two have the same condition, cameras, duration, hours and place.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        *self == Self { id: self.id.clone(), is_configured: self.is_configured, ..other.clone() }
    }

    /// `for_s` as a duration, or zero if it is not set.
    pub fn duration(&self) -> Duration {
        self.for_s.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or_default()
    }
}
