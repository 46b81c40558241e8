//! [`Status`] is a snapshot of the engine's health and activity. The other types here are its parts.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::CheckStatus;
use crate::sensors::CameraStatus;
use crate::time_spec::Hours;

/// The JSON of `~/status`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    /// An id that is new with each start.
    pub run: String,
    /// lookout's version. It is `None` from a node of 0.2.0 or before.
    #[serde(default)]
    pub version: Option<String>,
    /// The name of the ROS middleware, such as `rmw_fastrtps_cpp`, if the engine is in a node.
    #[serde(default)]
    pub middleware: Option<String>,
    /// Each camera's health.
    pub cameras: Vec<CameraStatus>,
    /// The model's health.
    pub model: ModelStatus,
    /// How many queries are waiting for their turn.
    pub waiting: usize,
    /// How many are being answered.
    pub running: usize,
    /// The active watches.
    pub watches: Vec<WatchStatus>,
    /// Faults around the watches: they cannot be stored, the webhook cannot post their alerts, or a detector cannot be
    /// heard.
    #[serde(default)]
    pub watch_faults: Vec<String>,
    /// What puts every answer in doubt, such as a second node of the same name.
    #[serde(default)]
    pub doubt: Option<String>,
    /// Why no picture is taken at present: a private place, an unknown position or a pause.
    #[serde(default)]
    pub private: Option<String>,
    /// Whether that is because the robot's position is unknown, which is a fault and not a choice.
    #[serde(default)]
    pub unlocated: bool,
    /// The inspection round that is open.
    #[serde(default)]
    pub round: Option<RoundStatus>,
    /// The caps that have been reached, in words.
    #[serde(default)]
    pub limits: Vec<String>,
    /// The journal's health, if there is a journal.
    #[serde(default)]
    pub journal: Option<JournalStatus>,
    /// The memory's health, if there is a memory or an image-text model.
    #[serde(default)]
    pub memory: Option<MemoryStatus>,
    /// The names of the tools that can work now.
    #[serde(default)]
    pub tools: Vec<String>,
}

impl Status {
    /// Whether a watch with this id is standing.
    pub fn has_watch(&self, id: &str) -> bool {
        self.watches.iter().any(|watch| watch.id == id)
    }
}

/// An open round.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RoundStatus {
    /// Its id.
    pub id: String,
    /// The status of each check so far, by its name.
    pub checks: BTreeMap<String, CheckStatus>,
}

/// The health of the robot's memory of keyframes.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct MemoryStatus {
    /// How many keyframes it holds.
    pub keyframes: usize,
    /// How many of them can be found by description; `None` without `memory.model`.
    pub indexed: Option<usize>,
    /// Why keyframes are not being stored or indexed, if they are not.
    pub fault: Option<String>,
}

/// The model's health, judged by the last call to it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ModelStatus {
    /// Its name and server.
    pub name: String,
    /// Whether it has been called at all.
    pub called: bool,
    /// Why the last call failed, if it did.
    pub fault: Option<String>,
}

/// The journal's health.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JournalStatus {
    /// Why a recent write failed, if one did.
    pub fault: Option<String>,
    /// Something that the operator should know, although no records are being lost.
    pub note: Option<String>,
}

/// The state of an active watch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WatchStatus {
    /// Its id.
    pub id: String,
    /// What it watches for.
    pub condition: String,
    /// How long the condition must hold before the watch raises an alert, in seconds.
    #[serde(default)]
    pub for_s: Option<f64>,
    /// The local hours in which it watches; `None` is all day.
    #[serde(default)]
    pub hours: Option<Hours>,
    /// The only place in which the condition counts.
    #[serde(default)]
    pub place: Option<String>,
    /// Whether the watch is off on purpose: outside its `hours`, in a private place, or during a pause.
    #[serde(default)]
    pub off: bool,
    /// Why no picture is taken, if that is why it is off.
    #[serde(default)]
    pub private: Option<String>,
    /// Whether the watch has raised `triggered`, and has not raised `cleared` since.
    pub triggered: bool,
    /// Every reason why it cannot see, if there is any.
    pub blind: Option<String>,
    /// Whether the condition is known not to hold right now. On every camera, the latest verdict must be "no", and
    /// either that verdict is recent or the view has not changed since.
    #[serde(default)]
    pub clear: bool,
    /// How often the watch checks its cameras, and what it would take to check every second, in words.
    #[serde(default)]
    pub pace: String,
    /// The `watch.calls_per_hour` needed to check every second; `None` if the model is too slow for that.
    #[serde(default)]
    pub calls_per_hour_for_1_s: Option<u32>,
    /// The most pictures that the model gets in one call. If this is 1, each call also has only one condition.
    #[serde(default)]
    pub frames_per_call: usize,
    /// How to reword the condition, if it asks for something that a single picture cannot show.
    #[serde(default)]
    pub advice: Option<String>,
    /// How many model calls have included this watch.
    #[serde(default)]
    pub calls: u64,
    /// The cameras that the watch was limited to; `None` if it uses the default cameras.
    #[serde(default)]
    pub chosen_cameras: Option<Vec<String>>,
    /// Its cameras.
    #[serde(default)]
    pub cameras: Vec<WatchedCameraStatus>,
}

impl WatchStatus {
    /// What the user should know about the watch, as notes of a sentence or two each.
    pub fn notes(&self) -> Vec<String> {
        let now = if self.off && self.private.is_none() { ", so not now" } else { "" };
        let place = self.place.as_ref().map(|place| format!("Only what is in {place} counts."));
        let private = self.private.as_ref().map(|cause| format!("It is off on purpose now, as {cause}."));
        let hours = self.hours.map(|hours| format!("It watches in the hours {hours}{now}."));
        let duration =
            self.for_s.map(|seconds| format!("It raises an alert once the condition has held for {seconds} s."));
        [Some(self.pace.clone()), duration, hours, place, private, self.advice.clone()].into_iter().flatten().collect()
    }

    /// Why the watch is off, if it is.
    pub fn describe_off(&self) -> Option<String> {
        let private = self.private.as_ref().map(|cause| format!("off on purpose, as {cause}"));
        self.off.then(|| private.unwrap_or_else(|| "outside its hours".into()))
    }
}

/// One camera of a watch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WatchedCameraStatus {
    /// The camera's topic.
    pub topic: String,
    /// Whether the condition holds in the camera's newest examined frame; `None` if that frame got no verdict, or the
    /// camera has been lost since.
    pub holds: Option<bool>,
    /// Why it is not being watched, if it is not.
    pub blind: Option<String>,
    /// The time between the frames that get a verdict while its view moves, in seconds.
    /// Whatever stays in view this long is examined.
    #[serde(default)]
    pub interval_s: f64,
    /// The share of the last `coverage_over_s` seconds that a verdict covered, from 0 to 1. A verdict covers one
    /// second, and any further time for which the view stays the same.
    pub coverage: f64,
    /// How long the camera has been watched, in seconds, not counting time outside the watch's hours. It is reset when
    /// the node restarts.
    pub coverage_over_s: u64,
    /// How many of its frames are waiting for a verdict.
    pub waiting: usize,
    /// The width and height at which its frames were last examined.
    pub size: Option<(u32, u32)>,
    /// How long the last examined frame waited for its verdict, in seconds.
    pub delay_s: Option<f64>,
    /// How many model calls have included a frame of this camera.
    pub calls: u64,
}
