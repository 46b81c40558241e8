//! The values that pass between the monitor and its driver.
//!
//! [`MonitorSettings`], [`SampleRound`]s and [`PictureResult`]s go in. [`PictureJob`]s, [`PendingAlert`]s and
//! [`CameraStateEntry`]s come out. The types that describe a model call are in `calls`.

use std::time::Duration;

use glam::DVec3;

use super::{CameraInput, CauseKind, CloseUp, Viewpoint};
use crate::clock::Time;
use crate::events::{AlertKind, Evidence, PeriodKind};
use crate::message::Image;
use crate::sensors::CameraFrame;

/// Identifies a watch inside the monitor. Unlike an id it is never reused, so a late answer for a cancelled watch
/// cannot reach a new watch with the same id.
pub type WatchNumber = u64;

/// The parameters that the monitor follows. They can change from one round to the next.
#[derive(Debug, Clone, PartialEq)]
pub struct MonitorSettings {
    /// The model's name. When it changes, the new model is tested.
    pub model: String,
    /// The budget of model calls, shared by all watches.
    pub calls_per_hour: u32,
    /// The length in pixels of the longer side at which frames are sent.
    pub min_side: u32,
    /// How long a no keeps a watch `clear` once the view has changed.
    pub max_age: Duration,
    /// The user's choice of pictures per call, which replaces the tests.
    pub frames_per_call: Option<usize>,
    /// How many pictures a request has room for.
    pub max_pictures: usize,
}

/// The state of all cameras at one sampling.
pub struct SampleRound {
    /// Every camera that a watch has chosen.
    pub cameras: Vec<CameraInput>,
    /// Why no camera was found, if none was.
    pub no_camera_reason: String,
    /// Why no picture is taken, if that is so on purpose.
    pub private: Option<String>,
    /// The names of the places that the robot is in.
    pub robot_places: Vec<String>,
    /// The local time, to compare with the watches' hours.
    pub time_of_day: jiff::civil::Time,
}

/// Asks the driver to make the pictures of a frame that has just been picked.
pub struct PictureJob {
    /// The frame, with the id of its [`QueuedPicture`](super::QueuedPicture).
    pub whole: (u64, CameraFrame),
    /// Its close-ups, each with its own id.
    pub close_ups: Vec<(u64, CloseUp)>,
}

/// Whether a condition holds in a picture.
#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    /// The condition holds.
    Yes,
    /// The condition does not hold.
    No,
    /// There is no verdict. Holds the kind of cause, and its description for the user.
    Unknown(CauseKind, String),
}

/// The outcome for one picture and one watch.
#[derive(Clone)]
pub struct PictureResult {
    /// The id of the [`QueuedPicture`](super::QueuedPicture).
    pub picture_id: u64,
    /// The watch whose condition was asked about.
    pub watch: WatchNumber,
    /// Whether that condition holds.
    pub verdict: Verdict,
    /// What the model said.
    pub words: String,
    /// The picture as it was sent, with any box drawn on it. `None` if the model gave no answer at all.
    pub picture: Option<AlertPicture>,
    /// Where the camera was, if TF knows.
    pub viewpoint: Option<Viewpoint>,
    /// Where the thing is in the map, if it was measured.
    pub point: Option<DVec3>,
    /// Whether the model said yes of a thing outside the watch's place, which makes the verdict a no.
    pub is_elsewhere: bool,
}

impl PictureResult {
    /// A result with only a verdict.
    pub fn new(picture_id: u64, watch: WatchNumber, verdict: Verdict) -> Self {
        Self {
            picture_id,
            watch,
            verdict,
            words: String::new(),
            picture: None,
            viewpoint: None,
            point: None,
            is_elsewhere: false,
        }
    }
}

/// A picture that can be attached to an alert.
#[derive(Clone)]
pub struct AlertPicture {
    /// Where and when the picture was taken, and any box on it.
    pub evidence: Evidence,
    /// The encoded picture.
    pub image: Image,
}

/// An alert for the driver to raise. It becomes an [`Alert`](crate::events::Alert), with its times converted.
pub struct PendingAlert {
    /// What has happened.
    pub kind: AlertKind,
    /// The id and the condition of each watch that it is about. There is at least one.
    pub watches: Vec<(String, String)>,
    /// The model's words, or the reason for the alert.
    pub text: String,
    /// The topics of the cameras that the alert is about.
    pub cameras: Vec<String>,
    /// When the frame that caused the alert was taken.
    pub frame_time: Option<Time>,
    /// The start and end of the time that was not covered. There is no end while the gap lasts.
    pub gap: Option<(Time, Option<Time>)>,
    /// The picture that caused the alert.
    pub picture: Option<AlertPicture>,
}

impl PendingAlert {
    pub(super) fn new(kind: AlertKind, watches: Vec<(String, String)>, text: impl Into<String>) -> Self {
        Self { kind, watches, text: text.into(), cameras: Vec::new(), frame_time: None, gap: None, picture: None }
    }
}

/// The state of one camera of a watch from some time on. A watch over a bag merges these into periods.
pub struct CameraStateEntry {
    /// The camera's key.
    pub key: String,
    /// The camera's topic.
    pub topic: String,
    /// When the state began.
    pub from: Time,
    /// Whether the condition held or the camera was blind. `None` if there is nothing to report.
    pub kind: Option<PeriodKind>,
    /// The model's words, or the reason for the blindness.
    pub text: String,
    /// The picture in which the condition held.
    pub evidence: Vec<Evidence>,
    /// If this entry raised a `triggered` alert, when its incident began. With `for_s`, that is before `from`.
    pub incident_since: Option<Time>,
}

impl CameraStateEntry {
    /// An entry without text or evidence.
    pub fn new(key: &str, topic: &str, from: Time, kind: Option<PeriodKind>) -> Self {
        let (key, topic) = (key.to_owned(), topic.to_owned());
        Self { key, topic, from, kind, text: String::new(), evidence: Vec::new(), incident_since: None }
    }
}
