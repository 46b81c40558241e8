//! The engine at a glance.

use serde::{Deserialize, Serialize};

use crate::sensors::CameraStatus;
use crate::time_spec::Hours;

/// The JSON of `~/status`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Status {
    /// An id that is new with each start.
    pub run: String,
    /// Each camera's health.
    pub cameras: Vec<CameraStatus>,
    /// The model's health.
    pub model: ModelStatus,
    /// How many queries are waiting for their turn.
    pub waiting: usize,
    /// How many are being answered.
    pub running: usize,
    /// The standing watches.
    pub watches: Vec<WatchStatus>,
    /// Why the watches cannot be stored, their alerts cannot be posted or a detector cannot be heard.
    #[serde(default)]
    pub watch_faults: Vec<String>,
    /// What puts every answer in doubt, such as a second node of the same name.
    #[serde(default)]
    pub doubt: Option<String>,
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

/// How the memory fares.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct MemoryStatus {
    /// How many keyframes it holds.
    pub keyframes: usize,
    /// How many of them can be found by description; `None` without `memory.model`.
    pub indexed: Option<usize>,
    /// Why keyframes are not being stored or indexed, if they are not.
    pub fault: Option<String>,
}

/// How the model fared when it was last called.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ModelStatus {
    /// Its name and server.
    pub name: String,
    /// Whether it has been called at all.
    pub called: bool,
    /// Why the last call failed, if it did.
    pub fault: Option<String>,
}

/// How the journal fares.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JournalStatus {
    /// Why a recent write failed, if one did.
    pub fault: Option<String>,
    /// What the operator should know, though nothing is being lost.
    pub note: Option<String>,
}

/// A standing watch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WatchStatus {
    /// Its id.
    pub id: String,
    /// What it watches for.
    pub condition: String,
    /// How long that must hold before it raises an alert, in seconds.
    #[serde(default)]
    pub for_s: Option<f64>,
    /// The local hours in which it watches; `None` is all day.
    #[serde(default)]
    pub hours: Option<Hours>,
    /// Whether it is outside those now.
    #[serde(default)]
    pub off: bool,
    /// Whether its last alert of the two kinds was `triggered`, and not `cleared`.
    pub triggered: bool,
    /// Every reason why it cannot see, if there is any.
    pub blind: Option<String>,
    /// Whether every camera has a no that stands for the present.
    #[serde(default)]
    pub clear: bool,
    /// How often it looks, and what would make it look each second, in words.
    #[serde(default)]
    pub pace: String,
    /// The budget that would make it look each second; `None` if the model is too slow for that.
    #[serde(default)]
    pub calls_per_hour_for_1_s: Option<u32>,
    /// The most pictures that the model gets in one call. With one, it also gets one condition.
    #[serde(default)]
    pub frames_per_call: usize,
    /// What is amiss with the wording of its condition.
    #[serde(default)]
    pub advice: Option<String>,
    /// The model calls that it had a part in.
    #[serde(default)]
    pub calls: u64,
    /// The cameras that it was limited to, if it was.
    #[serde(default)]
    pub chosen_cameras: Option<Vec<String>>,
    /// Its cameras.
    #[serde(default)]
    pub cameras: Vec<WatchedCameraStatus>,
}

impl WatchStatus {
    /// What its user should know, a sentence or two at a time.
    pub fn notes(&self) -> Vec<String> {
        let now = if self.off { ", so not now" } else { "" };
        let hours = self.hours.map(|hours| format!("It watches in the hours {hours}{now}."));
        let duration =
            self.for_s.map(|seconds| format!("It raises an alert once the condition has held for {seconds} s."));
        [Some(self.pace.clone()), duration, hours, self.advice.clone()].into_iter().flatten().collect()
    }
}

/// One camera of a watch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WatchedCameraStatus {
    /// The camera's topic.
    pub topic: String,
    /// The verdict on its newest examined frame; `None` if that got none, or the camera has been lost since.
    pub holds: Option<bool>,
    /// Why it is not being watched, if it is not.
    pub blind: Option<String>,
    /// The time between the frames that get a verdict while its view moves, in seconds.
    /// Whatever stays in view this long is examined.
    #[serde(default)]
    pub interval_s: f64,
    /// The share of its time in the watch that had a verdict, from 0 to 1.
    /// A verdict covers a second, and any further time for which the view stays the same.
    pub coverage: f64,
    /// How long that time is. It begins again when the node does.
    pub coverage_over_s: u64,
    /// How many of its frames are waiting for a verdict.
    pub waiting: usize,
    /// The width and height at which its frames were last examined.
    pub size: Option<(u32, u32)>,
    /// How long the last of those had waited for its verdict, in seconds.
    pub delay_s: Option<f64>,
    /// The model calls that held any of its frames.
    pub calls: u64,
}
