//! Picks one camera's keyframes from its samples.
//!
//! A change in a still scene is a keyframe at once. From then on there is one a second, for as long
//! as the scene changes. Something that comes and goes between two of them gets one of its own.

use super::{CameraSample, KEYFRAME_INTERVAL, Keyframe, SAMPLE_INTERVAL, Thumbnail};
use crate::CameraFrame;
use crate::clock::Time;
use crate::placement::Placement;
use lookout_frame::FrameError;

/// One frame that does not decode is no fault of the camera. This many in a row are.
const MAX_BAD_FRAMES: usize = 5;

#[derive(Default)]
pub struct Selector {
    /// The newest sample's fine thumbnail, if it has one.
    pub fine: Option<Thumbnail>,
    /// The last keyframe's scene, and when that was selected.
    reference: Option<(Thumbnail, Time)>,
    newest: Option<Keyframe>,
    /// The sample that has differed most from the reference.
    most_changed: Option<Keyframe>,
    last_sampled: Option<Time>,
    resting_until: Option<Time>,
    bad_frames: usize,
    last_fault: Option<FrameError>,
}

/// How a sample compares with the one before it.
pub struct Comparison {
    pub is_still: bool,
    /// The sample before it, if this one ends a time of stillness. It shows how things were.
    pub last_still: Option<Keyframe>,
}

impl Selector {
    pub fn wants(&self, frame: &CameraFrame, now: Time) -> bool {
        self.last_sampled != Some(frame.time) && self.resting_until.is_none_or(|until| is_due(until, now))
    }

    pub fn rest_until(&mut self, time: Time) {
        self.resting_until = Some(time);
    }

    pub fn add(&mut self, frame: CameraFrame, thumbnail: Thumbnail) -> Comparison {
        self.last_sampled = Some(frame.time);
        self.bad_frames = 0;
        let change = self.reference.as_ref().map_or(1.0, |(earlier, _)| thumbnail.change_since(earlier));
        let sample = Keyframe { frame, thumbnail, change, placement: Placement::default() };
        if self.most_changed.as_ref().is_none_or(|most| change > most.change) {
            self.most_changed = Some(sample.clone());
        }
        let unchanged = self.newest.replace(sample).filter(|previous| previous.change == 0.0);
        let has_lasted = |previous: &Keyframe| {
            self.reference.as_ref().is_some_and(|(_, selected)| previous.frame.time > *selected + KEYFRAME_INTERVAL)
        };
        Comparison {
            is_still: change == 0.0 && unchanged.is_some(),
            last_still: unchanged.filter(|previous| change > 0.0 && has_lasted(previous)),
        }
    }

    pub fn add_fault(&mut self, frame: &CameraFrame, fault: FrameError) {
        self.last_sampled = Some(frame.time);
        self.bad_frames += 1;
        self.last_fault = Some(fault);
    }

    pub fn select(&mut self, now: Time) -> CameraSample {
        let is_time = self.reference.as_ref().is_none_or(|(_, selected)| is_due(*selected + KEYFRAME_INTERVAL, now));
        CameraSample {
            keyframes: if is_time { self.take_keyframes(now) } else { Vec::new() },
            newest: self.newest.clone(),
            fine: self.fine.clone(),
            fault: self.last_fault.clone().filter(|_| self.bad_frames >= MAX_BAD_FRAMES),
            ..CameraSample::default()
        }
    }

    fn take_keyframes(&mut self, now: Time) -> Vec<Keyframe> {
        let Some(newest) = &mut self.newest else { return Vec::new() };
        let brief = self.most_changed.take().filter(|most| most.change / 2.0 > newest.change);
        if brief.is_none() && newest.change == 0.0 {
            return Vec::new();
        }
        let change = brief.as_ref().map_or(newest.change, |brief| newest.thumbnail.change_since(&brief.thumbnail));
        newest.change = 0.0;
        self.reference = Some((newest.thumbnail.clone(), now));
        brief.into_iter().chain([Keyframe { change, ..newest.clone() }]).collect()
    }
}

/// Rounds come a little early or late, so the nearest one counts.
fn is_due(time: Time, now: Time) -> bool {
    now + SAMPLE_INTERVAL / 2 >= time
}
