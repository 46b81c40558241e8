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
    /// What puts every answer in doubt, such as a second node of the same name.
    #[serde(default)]
    pub doubt: Option<String>,
    /// The caps that have been reached, in words.
    #[serde(default)]
    pub limits: Vec<String>,
    /// The journal's health, if there is a journal.
    #[serde(default)]
    pub journal: Option<JournalStatus>,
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
    /// Why the last write failed, if it did.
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
    /// Whether the condition held at the last verdict.
    pub triggered: bool,
    /// Why it cannot see, if it cannot.
    pub blind: Option<String>,
}
