//! [`Forgetting`] says which records are to be deleted, by time or by place. Each keeper of records applies it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Evidence;
use crate::sensors::RobotPose;
use crate::sensors::places::Area;

/// What is to be forgotten: all that is in the interval, and also in the place if there is one.
#[derive(Debug, Clone, Default)]
pub struct Forgetting {
    /// The start of the interval, if it has one.
    pub from: Option<Timestamp>,
    /// Its end.
    pub to: Option<Timestamp>,
    /// A TF frame, and an area in it.
    pub place: Option<(String, Area)>,
    /// Whether it is the routine deletion of what has passed `max_days`, which mostly finds nothing.
    pub is_expiry: bool,
}

/// When and where a camera's frame was taken, and where its mark lies. That is all that it takes to forget it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FrameOrigin {
    /// When it was taken.
    pub time: Timestamp,
    /// Where the robot stood.
    pub pose: Option<RobotPose>,
    /// The TF frame and the point of its mark, if that was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marked: Option<(String, [f64; 3])>,
}

impl FrameOrigin {
    /// That of a picture, if it is from a camera.
    pub fn of(picture: &Evidence) -> Option<Self> {
        Some(Self::taken_at(picture.camera.as_ref().and(picture.time)?, picture))
    }

    fn taken_at(time: Timestamp, picture: &Evidence) -> Self {
        let marked = picture.mark.as_ref().and_then(|mark| mark.frame.clone().zip(mark.point_m));
        Self { time, pose: picture.pose.clone(), marked }
    }
}

impl Forgetting {
    /// Whether it covers a picture that was taken at this time, from this pose.
    pub fn covers_frame(&self, time: Timestamp, pose: Option<&RobotPose>) -> bool {
        let is_in_place = pose.is_some_and(|pose| self.has_point(&pose.frame, pose.x, pose.y));
        self.has_time(time) && (self.place.is_none() || is_in_place)
    }

    /// Whether it covers a picture, by where the robot stood or by where its mark lies.
    pub fn covers_origin(&self, FrameOrigin { time, pose, marked }: &FrameOrigin) -> bool {
        let marks_place = marked.as_ref().is_some_and(|(frame, [x, y, _])| self.has_point(frame, *x, *y));
        self.covers_frame(*time, pose.as_ref()) || (marks_place && self.has_time(*time))
    }

    /// Whether it covers a record of this time, or any picture that the record rests on. The whole record goes then,
    /// as its words tell what the picture showed.
    pub fn covers_record(&self, time: Timestamp, evidence: &[Evidence]) -> bool {
        let mut origins = evidence.iter().map(|picture| FrameOrigin::taken_at(picture.time.unwrap_or(time), picture));
        self.covers_frame(time, None) || origins.any(|origin| self.covers_origin(&origin))
    }

    /// Whether a picture of this time may be of the place, although its pose cannot show it.
    pub fn may_miss_frame(&self, time: Timestamp, pose: Option<&RobotPose>) -> bool {
        let Some((frame, _)) = &self.place else { return false };
        self.has_time(time) && pose.is_none_or(|pose| pose.frame != *frame)
    }

    /// Whether a time is in its interval.
    pub fn has_time(&self, time: Timestamp) -> bool {
        self.from.is_none_or(|from| from <= time) && self.to.is_none_or(|to| time <= to)
    }

    fn has_point(&self, frame: &str, x: f64, y: f64) -> bool {
        self.place.as_ref().is_some_and(|(own, area)| own == frame && area.contains([x, y].into()))
    }
}
