//! What watches report. A live watch raises an [`Alert`] when its state changes, and a watch over a bag yields
//! [`Period`]s.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Evidence;
use crate::text::rounded;

/// A change in a watch's state.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Alert {
    /// The watch's id. If the alert is about several watches, this is the first.
    pub watch: String,
    /// The ids of all watches that the alert is about. One cause of blindness raises one alert, however many watches it
    /// affects.
    #[serde(default)]
    pub watches: Vec<String>,
    /// The change.
    #[serde(rename = "type")]
    pub kind: AlertKind,
    /// What is watched for.
    pub condition: String,
    /// The model's words, or why the watch is blind or has ended.
    pub text: String,
    /// The camera that the alert is about; `None` if it is about several, or about the whole watch.
    #[serde(default)]
    pub camera: Option<String>,
    /// All cameras that the alert is about.
    #[serde(default)]
    pub cameras: Vec<String>,
    /// When the frame that the model judged was taken.
    #[serde(default)]
    pub frame_time: Option<Timestamp>,
    /// The time that the watch has not covered.
    #[serde(default)]
    pub gap: Option<Gap>,
    /// The picture of the frame that the model judged. Its mark has the thing's box, and its place on the map.
    pub evidence: Vec<Evidence>,
    /// The model that judges the watch's frames.
    #[serde(default)]
    pub model: Option<String>,
    /// The named place of the thing, or of the robot if the thing's could not be measured.
    #[serde(default)]
    pub place: Option<String>,
    /// Which of the two `place` is about.
    #[serde(default)]
    pub place_of: Option<Located>,
    /// When the alert was raised.
    pub time: Timestamp,
}

/// Whose position stands for that of an alert.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Located {
    /// The thing's own, as it was measured.
    Thing,
    /// The robot's.
    Robot,
}

impl Located {
    /// The position that stands for what a picture shows, as a TF frame with x and y.
    pub(crate) fn of(picture: &Evidence) -> Option<(Self, &str, f64, f64)> {
        let measured = picture.mark.as_ref().and_then(|mark| mark.frame.as_ref().zip(mark.point_m));
        match measured {
            Some((frame, [x, y, _])) => Some((Self::Thing, frame, x, y)),
            None => picture.pose.as_ref().map(|pose| (Self::Robot, pose.frame.as_str(), pose.x, pose.y)),
        }
    }
}

impl Alert {
    /// Whether the alert is about the watch with this id.
    pub fn is_about(&self, id: &str) -> bool {
        self.watch == id || self.watches.iter().any(|watch| watch == id)
    }

    /// Where the thing is, in words. If that was not measured, it is the named place from which the robot saw it.
    pub fn describe_place(&self) -> Option<String> {
        let (located, frame, x, y) = Located::of(self.evidence.first()?)?;
        let point = format!("at {:.1}, {:.1} in {frame}", rounded(x, 1), rounded(y, 1));
        match (located, &self.place) {
            (Located::Thing, Some(place)) => Some(format!("in {place}, {point}")),
            (Located::Thing, None) => Some(point),
            (Located::Robot, place) => Some(format!("seen from {}", place.as_ref()?)),
        }
    }

    /// Says how many watches the alert is about besides the first, if there are any.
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
    /// Its end; `None` if the gap is still open, and lasts until the watch resumes.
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
    /// The watch cannot see, or could not see for a while, for a reason that has not been reported yet.
    Blind,
    /// The watch can see again: every cause of blindness has passed.
    Resumed,
    /// The watch was cancelled, or its lease ran out.
    Ended,
}

impl AlertKind {
    /// Every kind.
    pub const ALL: [Self; 5] = [Self::Triggered, Self::Cleared, Self::Blind, Self::Resumed, Self::Ended];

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

/// An interval of a bag in which, on one camera, the condition held or the watch was blind.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Period {
    /// Whether the condition held or the watch was blind.
    #[serde(rename = "type")]
    pub kind: PeriodKind,
    /// The camera's topic.
    pub camera: String,
    /// The time of the period's first frame.
    pub from: Timestamp,
    /// The time of the first frame after the period, or the time at which the watch ended.
    pub to: Timestamp,
    /// `from`, in seconds from the bag's start.
    pub from_offset_s: f64,
    /// `to`, in seconds from the bag's start.
    pub to_offset_s: f64,
    /// The model's words on the first frame, or why the watch was blind.
    pub text: String,
    /// That frame's picture.
    pub evidence: Vec<Evidence>,
    /// Whether a live watch would have raised `triggered` for this period. It would not if the period continues an
    /// earlier incident, as when the camera turns back to a thing that was already reported.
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
