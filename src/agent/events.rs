//! What the agent tells the world. These types are the JSON of `~/events`, `~/alerts` and `~/status`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::llm::{ModelError, Usage};
use crate::message::{Audio, Image};
use crate::sensors::camera::CameraStatus;
use crate::tools::Evidence;

/// A step in the life of a query.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event {
    /// The query's id.
    pub id: String,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// The kinds of [`Event`]. Each query ends in one `Answer` or one `Error`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "docs/interface.md describes the fields")]
pub enum EventKind {
    Accepted {
        text: String,
        conversation: String,
    },
    Delta {
        text: String,
        step: usize,
    },
    ToolCall {
        call_id: String,
        name: String,
        arguments: Value,
    },
    ToolResult {
        call_id: String,
        name: String,
        text: String,
        is_error: bool,
        duration_ms: f64,
        images: Vec<String>,
    },
    Answer {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        json: Option<Value>,
        #[serde(flatten)]
        summary: Summary,
    },
    Error {
        code: String,
        message: String,
        #[serde(flatten)]
        summary: Summary,
    },
    WatchEnded,
}

/// What a query rested on and what it cost, however it ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "docs/interface.md describes the fields")]
pub struct Summary {
    pub evidence: Vec<Evidence>,
    pub warnings: Vec<String>,
    pub usage: Usage,
    pub timings: Timings,
}

/// Where a query's time went, in milliseconds.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Timings {
    pub queue_ms: f64,
    pub model_ms: f64,
    pub tools_ms: f64,
    pub total_ms: f64,
}

/// A change in a watch's state.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Alert {
    /// The watch's id.
    pub watch: String,
    /// The change.
    #[serde(rename = "type")]
    pub kind: AlertKind,
    /// What is watched for.
    pub condition: String,
    /// The model's words, or why the watch is blind.
    pub text: String,
    /// The picture on which the model gave its verdict.
    pub evidence: Vec<Evidence>,
    /// When the alert was raised.
    pub time: jiff::Timestamp,
}

/// The kinds of [`Alert`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it")]
pub enum AlertKind {
    Triggered,
    Cleared,
    Blind,
    Resumed,
}

/// The node at a glance.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[allow(missing_docs, reason = "docs/interface.md describes the fields")]
pub struct Status {
    pub run: String,
    pub cameras: Vec<CameraStatus>,
    pub model: ModelStatus,
    pub waiting: usize,
    pub running: usize,
    pub watches: Vec<WatchStatus>,
}

/// How the model fared when it was last called.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ModelStatus {
    /// Its name, provider and server.
    pub name: String,
    /// Whether it has been called at all.
    pub called: bool,
    /// Why the last call failed, if it did.
    pub fault: Option<String>,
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

/// Everything that a [`Listener`] hears.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "the fields' names say it")]
pub enum Report {
    /// A query has arrived, and may yet be refused.
    Asked { id: String, text: String },
    /// For `~/events`.
    Event(Event),
    /// A picture is on its way to the model, for a query or a watch.
    Picture { id: String, call_id: Option<String>, evidence: Evidence, image: Image },
    /// So is a recording.
    Recording { id: String, call_id: Option<String>, audio: Audio },
    /// For `~/alerts`, with the picture of its evidence.
    Alert(Alert, Option<Image>),
    /// A watch has called the model.
    Checked { watch: String, usage: Usage },
}

/// A front end. It is called on the answer's path, so it must hand slow work to a thread of its own.
pub trait Listener: Send + Sync {
    /// Takes a report.
    fn on_report(&self, report: &Report);
}

/// All listeners.
#[derive(Clone)]
pub(super) struct Reporter(pub Arc<[Arc<dyn Listener>]>);

impl Reporter {
    pub fn report(&self, report: Report) {
        self.0.iter().for_each(|listener| listener.on_report(&report));
    }

    pub fn event(&self, id: &str, kind: EventKind) {
        self.report(Report::Event(Event { id: id.to_owned(), kind }));
    }
}

/// Why a query has no answer.
#[derive(Debug)]
pub(super) struct Failure {
    pub code: &'static str,
    pub message: String,
}

impl Failure {
    pub fn new(code: &'static str, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self::new(error.fault.code(), error)
    }
}

impl EventKind {
    /// Whether this ends a query or a watch.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Answer { .. } | Self::Error { .. } | Self::WatchEnded)
    }

    /// The text for `~/response`, if this ends a query.
    pub fn response(&self) -> Option<String> {
        match self {
            Self::Answer { text, .. } => Some(text.clone()),
            Self::Error { message, .. } => Some(format!("error: {message}")),
            _ => None,
        }
    }
}

impl AlertKind {
    /// The name that it has in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Triggered => "triggered",
            Self::Cleared => "cleared",
            Self::Blind => "blind",
            Self::Resumed => "resumed",
        }
    }
}

pub(super) fn milliseconds(duration: std::time::Duration) -> f64 {
    crate::sensors::rounded(duration.as_secs_f64() * 1000.0, 1)
}
