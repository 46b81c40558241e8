//! What watches tell.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Evidence;
use crate::text::rounded;

/// A change in a watch's state.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Alert {
    /// The watch's id. If it is about several, this is the first.
    pub watch: String,
    /// The ids of all watches that it is about. One cause of blindness raises one alert, however many it affects.
    #[serde(default)]
    pub watches: Vec<String>,
    /// The change.
    #[serde(rename = "type")]
    pub kind: AlertKind,
    /// What is watched for.
    pub condition: String,
    /// The model's words, or why the watch is blind or has ended.
    pub text: String,
    /// The camera that it is about; `None` if it is about several, or about the whole watch.
    #[serde(default)]
    pub camera: Option<String>,
    /// All cameras that it is about.
    #[serde(default)]
    pub cameras: Vec<String>,
    /// When the frame was taken on which the model gave its verdict.
    #[serde(default)]
    pub frame_time: Option<Timestamp>,
    /// The time that the watch has not covered.
    #[serde(default)]
    pub gap: Option<Gap>,
    /// That frame's picture. Its mark has the thing's box, and its place on the map.
    pub evidence: Vec<Evidence>,
    /// When the alert was raised.
    pub time: Timestamp,
}

impl Alert {
    /// Whether it is about the watch with this id.
    pub fn is_about(&self, id: &str) -> bool {
        self.watch == id || self.watches.iter().any(|watch| watch == id)
    }

    /// Where the thing is, in words, if that was measured.
    pub fn describe_place(&self) -> Option<String> {
        let mark = self.evidence.first()?.mark.as_ref()?;
        let [x, y, _] = mark.point_m?.map(|metres| rounded(metres, 1));
        Some(format!("at {x:.1}, {y:.1} in {}", mark.frame.as_ref()?))
    }

    /// Says how many watches it is about besides the first, if there are any.
    pub fn describe_other_watches(&self) -> Option<String> {
        match self.watches.len() {
            0 | 1 => None,
            2 => Some("and 1 other watch".into()),
            all => Some(format!("and {} other watches", all - 1)),
        }
    }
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
    /// A new incident has begun: the condition has come to hold.
    Triggered,
    /// Every incident is over.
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
    /// Whether a robot would have raised `triggered` for it. It does not for a thing that it has only looked back at.
    #[serde(default)]
    pub alert: bool,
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
