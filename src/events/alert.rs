//! What watches tell.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::tools::Evidence;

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
    /// The model's words, or why the watch is blind or has ended.
    pub text: String,
    /// The camera that it is about; `None` if it is about the whole watch.
    #[serde(default)]
    pub camera: Option<String>,
    /// When the frame was taken on which the model gave its verdict.
    #[serde(default)]
    pub frame_time: Option<Timestamp>,
    /// The time that the watch has not covered, or has not been able to narrow a yes down in.
    #[serde(default)]
    pub gap: Option<Gap>,
    /// The picture that held that frame.
    pub evidence: Vec<Evidence>,
    /// When the alert was raised.
    pub time: Timestamp,
}

/// An interval that a watch has not covered, in whole or in part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// Its start.
    pub from: Timestamp,
    /// Its end; `None` if it goes on until the watch has resumed.
    pub to: Option<Timestamp>,
}

/// The kinds of [`Alert`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    /// The condition has come to hold on a camera.
    Triggered,
    /// It holds on none any more.
    Cleared,
    /// There is a new reason why the watch cannot see, or could not.
    Blind,
    /// All those reasons have passed.
    Resumed,
    /// The watch was cancelled, or its lease ran out.
    Ended,
}

impl AlertKind {
    /// The name that it has in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Triggered => "triggered",
            Self::Cleared => "cleared",
            Self::Blind => "blind",
            Self::Resumed => "resumed",
            Self::Ended => "ended",
        }
    }
}

/// A stretch of a bag, as a watch over it has found it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Period {
    /// What was so.
    #[serde(rename = "type")]
    pub kind: PeriodKind,
    /// The camera's topic.
    pub camera: String,
    /// The time of the first frame of which it is true.
    pub from: Timestamp,
    /// The time of the first frame of which it is not, or the end.
    pub to: Timestamp,
    /// `from`, in seconds from the bag's start.
    pub from_offset_s: f64,
    /// The same for `to`.
    pub to_offset_s: f64,
    /// The model's words on the first frame, or why the watch was blind.
    pub text: String,
    /// That frame's picture.
    pub evidence: Vec<Evidence>,
}

/// The kinds of [`Period`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PeriodKind {
    /// The condition held.
    Held,
    /// There was no picture, or no verdict.
    Blind,
}
