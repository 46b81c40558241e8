//! What the engine reports to the outside.
//!
//! A query's life is a series of [`Event`]s that ends in one [`Answer`] or one [`QueryError`]. Watches raise
//! [`Alert`]s, and [`Status`] is a snapshot of the engine's health. As JSON, these are the messages of `~/events`,
//! `~/alerts` and `~/status`. A [`Listener`] gets the events, the alerts and the pictures as [`Report`]s.
//!
//! - `alert`: alerts, and the [`Period`]s that a watch finds in a bag.
//! - `error`: [`ErrorCode`] and [`Failure`].
//! - `evidence`: [`Evidence`], the record of a picture that a model has seen.
//! - `round`: [`CheckResult`] and [`InspectionRound`].
//! - `forgetting`: [`Forgetting`], which says what is to be deleted.
//! - `status`: [`Status`] and its parts.

mod alert;
mod error;
mod evidence;
mod forgetting;
mod round;
mod status;

use std::sync::{Arc, Weak};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;

use crate::llm::Usage;
use crate::message::{Audio, Image};
pub use alert::{Alert, AlertKind, Gap, Located, Period, PeriodKind};
pub use error::{ErrorCode, Failure};
pub(crate) use evidence::KeptImage;
pub use evidence::{Evidence, Mark};
pub use forgetting::{Forgetting, FrameOrigin};
pub use round::{CheckInfo, CheckResult, CheckStatus, InspectionRound, MapPicture};
pub use status::{JournalStatus, MemoryStatus, ModelStatus, RoundStatus, Status, WatchStatus, WatchedCameraStatus};

/// A step in the life of a query.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Event {
    /// The query's id.
    pub id: String,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// The kinds of [`Event`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "docs/interface.md describes the fields")]
pub enum EventKind {
    Accepted { text: String, conversation: String },
    Delta { text: String, step: usize },
    ToolCall { call_id: String, name: String, arguments: Value },
    ToolResult { call_id: String, name: String, text: String, is_error: bool, duration_ms: f64, images: Vec<String> },
    Answer(Answer),
    Error(QueryError),
    WatchEnded,
}

/// How a query ends if all goes well.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Answer {
    /// The answer. If sensors were stale, it starts with a notice that says so.
    pub text: String,
    /// The answer as a JSON value, if the query had a schema or its result is structured, as that of a tool can be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub json: Option<Value>,
    /// What it rests on, and what it cost.
    #[serde(flatten)]
    pub summary: Summary,
}

/// How a query ends without an answer.
#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct QueryError {
    /// The kind of error.
    pub code: ErrorCode,
    /// The cause and the remedy, in words.
    pub message: String,
    /// What had been seen and spent by then.
    #[serde(flatten)]
    pub summary: Summary,
}

/// What a query rested on and what it cost, however it ended.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "docs/interface.md describes the fields")]
pub struct Summary {
    pub evidence: Vec<Evidence>,
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    pub usage: Usage,
    #[serde(default)]
    pub model_calls: u64,
    pub timings: Timings,
}

impl Summary {
    /// The warnings that the answer's text does not already contain.
    pub fn warnings_not_in<'a>(&'a self, answer: &'a str) -> impl Iterator<Item = &'a str> {
        self.warnings.iter().map(String::as_str).filter(|warning| !answer.contains(warning))
    }

    /// Adds a warning, unless it is there already.
    pub(crate) fn warn(&mut self, warning: &str) {
        if !self.warnings.iter().any(|known| known == warning) {
            self.warnings.push(warning.to_owned());
        }
    }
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

/// Everything that a [`Listener`] gets.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "the fields' names say it")]
#[allow(clippy::large_enum_variant, reason = "reports are lent to listeners, and not stored")]
pub enum Report {
    /// A query has arrived, and may yet be refused.
    Asked { id: String, text: String, time: Timestamp },
    /// For `~/events`.
    Event(Event),
    /// A picture is on its way to the model for a query.
    Picture { id: String, call_id: Option<String>, evidence: Evidence, image: Image },
    /// A picture is on its way to the model for a watch, or has had the box of an alert drawn on it.
    WatchPicture { watch: String, evidence: Evidence, image: Image },
    /// An audio recording is on its way to the model.
    Recording { id: String, call_id: Option<String>, audio: Audio },
    /// The model has replied to a query. Only the journal may use this, because the reply may yet be withheld from the
    /// caller.
    Reply { id: String, text: String },
    /// A query repeats, in words alone, what these earlier frames showed. To forget one of them is to forget it too.
    Repeated { id: String, frames: Vec<FrameOrigin> },
    /// For `~/alerts`, with the picture of its evidence.
    Alert(Alert, Option<Image>),
    /// A watch has called the model.
    Checked { watch: String, model: String, reply: String, usage: Usage, frames: Vec<FrameOrigin> },
    /// For `~/results`, with the picture that is kept.
    CheckResult(CheckResult, Option<Image>),
    /// A round has started or ended. At its end it comes with the picture of the map.
    Round(InspectionRound, Option<Image>),
    /// Whatever a listener keeps of this must be dropped.
    Forgotten(Forgetting),
}

/// Gets the reports of all queries and watches. The query waits while a listener runs, so a listener must hand slow
/// work to a thread of its own.
pub trait Listener: Send + Sync {
    /// Takes a report.
    fn on_report(&self, report: &Report);
}

/// Passes reports to all listeners.
#[derive(Clone)]
pub(crate) struct Reporter(pub Arc<[Arc<dyn Listener>]>);

impl Reporter {
    pub fn report(&self, report: &Report) {
        for listener in self.0.iter() {
            listener.on_report(report);
        }
    }
}

/// Reports what happens to one query, to the listeners and to the query's own handle.
#[derive(Clone)]
pub(crate) struct QueryReporter {
    pub id: String,
    pub reporter: Reporter,
    pub handle: UnboundedSender<EventKind>,
    /// Where the query's pictures are collected, such as in its handle. The references are weak, so that none are kept
    /// once the caller has dropped the handle.
    pub pictures: Vec<Weak<Mutex<Vec<Image>>>>,
}

impl QueryReporter {
    /// Reports that the query has arrived, before it is accepted or refused.
    pub fn asked(&self, text: &str, time: Timestamp) {
        self.reporter.report(&Report::Asked { id: self.id.clone(), text: text.to_owned(), time });
    }

    /// A reporter for the same query that also adds each picture to a list.
    pub fn also_collecting_in(&self, list: &Arc<Mutex<Vec<Image>>>) -> Self {
        let mut reporter = self.clone();
        reporter.pictures.push(Arc::downgrade(list));
        reporter
    }

    /// Sends an event to the listeners and to the handle.
    pub fn event(&self, kind: EventKind) {
        self.reporter.report(&Report::Event(Event { id: self.id.clone(), kind: kind.clone() }));
        // A caller that has dropped its handle does not want the events.
        let _ = self.handle.send(kind);
    }

    /// Reports a picture that the query uses. `call_id` names the tool call that made it, if one did.
    pub fn picture(&self, call_id: Option<&str>, evidence: &Evidence, image: &Image) {
        for pictures in self.pictures.iter().filter_map(Weak::upgrade) {
            pictures.lock().push(image.clone());
        }
        self.reporter.report(&Report::Picture {
            id: self.id.clone(),
            call_id: call_id.map(str::to_owned),
            evidence: evidence.clone(),
            image: image.clone(),
        });
    }

    /// Reports the model's reply for the journal, unless it is empty.
    pub fn reply(&self, text: &str) {
        if !text.is_empty() {
            self.reporter.report(&Report::Reply { id: self.id.clone(), text: text.to_owned() });
        }
    }

    /// Reports the earlier frames whose findings the query repeats, if there are any.
    pub fn repeated(&self, frames: Vec<FrameOrigin>) {
        if !frames.is_empty() {
            self.reporter.report(&Report::Repeated { id: self.id.clone(), frames });
        }
    }

    /// Reports an audio recording that goes to the model.
    pub fn recording(&self, call_id: Option<&str>, audio: &Audio) {
        let call_id = call_id.map(str::to_owned);
        self.reporter.report(&Report::Recording { id: self.id.clone(), call_id, audio: audio.clone() });
    }
}

impl EventKind {
    /// Whether this ends a query or a watch.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Answer(_) | Self::Error(_) | Self::WatchEnded)
    }

    /// The summary, if this ends a query.
    pub fn summary(&self) -> Option<&Summary> {
        match self {
            Self::Answer(Answer { summary, .. }) | Self::Error(QueryError { summary, .. }) => Some(summary),
            _ => None,
        }
    }

    /// The text for `~/response`, if this ends a query.
    pub fn response(&self) -> Option<String> {
        match self {
            Self::Answer(answer) => Some(answer.text.clone()),
            Self::Error(error) => Some(format!("error: {error}")),
            _ => None,
        }
    }
}

/// A fresh id for a query or a watch.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}
