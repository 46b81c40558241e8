//! The engine at a glance.

use serde::{Deserialize, Serialize};

use crate::sensors::CameraStatus;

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
    /// Why the watches cannot be stored, or their alerts cannot be posted.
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
    /// Whether its last alert of the two kinds was `triggered`, and not `cleared`.
    pub triggered: bool,
    /// Every reason why it cannot see, if there is any.
    pub blind: Option<String>,
    /// Whether all its cameras are seen, and the condition holds on none.
    #[serde(default)]
    pub clear: bool,
    /// The model calls that it has made.
    #[serde(default)]
    pub calls: u64,
    /// The cameras that it was limited to, if it was.
    #[serde(default)]
    pub chosen_cameras: Option<Vec<String>>,
    /// Its cameras.
    #[serde(default)]
    pub cameras: Vec<WatchedCameraStatus>,
}

/// One camera of a watch.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WatchedCameraStatus {
    /// The camera's topic.
    pub topic: String,
    /// The verdict on its newest examined frame; `None` before the first, and after the camera was lost.
    pub holds: Option<bool>,
    /// Why it is not being watched, if it is not.
    pub blind: Option<String>,
    /// The share of its time in the watch that has not been lost, from 0 to 1.
    pub coverage: f64,
    /// How long that time is. It begins again when the node does.
    pub coverage_over_s: u64,
    /// How many of its keyframes are waiting for a verdict.
    pub waiting: usize,
    /// The width and height at which its frames were last examined.
    pub size: Option<(u32, u32)>,
    /// How long the oldest of those had waited for its verdict, in seconds.
    pub delay_s: Option<f64>,
    /// The model calls that held any of its frames.
    pub calls: u64,
}
