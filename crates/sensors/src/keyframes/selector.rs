//! Picks one camera's keyframes from its samples.
//!
//! A change in a still scene is a keyframe at once. From then on there is one a second, for as long
//! as the scene changes. Something that comes and goes between two of them gets one of its own.
//!
//! The [`Selector`] is given each sample, and returns a [`Comparison`] with the sample before. Once in each round it is
//! asked for the keyframes that are due.

use lookout_frame::FrameError;

use super::{CameraSample, KEYFRAME_INTERVAL, Keyframe, SAMPLE_INTERVAL, Thumbnail};
use crate::CameraFrame;
use crate::clock::Time;
use crate::placement::Placement;

/// A camera is reported as faulty once this many frames in a row have failed to decode. An odd bad frame is tolerated.
const MAX_BAD_FRAMES: usize = 5;

/// The state of keyframe selection for one camera.
#[derive(Default)]
pub(super) struct Selector {
    /// The newest sample's fine thumbnail, if it has one.
    pub fine: Option<Thumbnail>,
    /// The last keyframe's thumbnail, which samples are compared with, and when that keyframe was selected.
    reference: Option<(Thumbnail, Time)>,
    /// The newest sample that decoded.
    newest: Option<Keyframe>,
    /// The sample that has differed most from the reference.
    most_changed: Option<Keyframe>,
    /// The time of the last frame that was sampled, so that no frame is sampled twice.
    last_sampled: Option<Time>,
    paused_until: Option<Time>,
    /// How many frames in a row have failed to decode.
    bad_frames: usize,
    last_fault: Option<FrameError>,
}

/// How a sample compares with the one before it.
pub(super) struct Comparison {
    /// Whether both samples look like the last keyframe.
    pub is_still: bool,
    /// The previous sample, if the scene had been still for a while and has changed in this one.
    /// It is worth keeping, as it shows the scene just before the change.
    pub last_still: Option<Keyframe>,
}

impl Selector {
    /// Whether to sample a frame: it is new, and the camera's pause is over.
    pub fn wants(&self, frame: &CameraFrame, now: Time) -> bool {
        self.last_sampled != Some(frame.time) && self.paused_until.is_none_or(|until| is_due(until, now))
    }

    /// Samples no frame before `time`.
    pub fn pause_until(&mut self, time: Time) {
        self.paused_until = Some(time);
    }

    /// Takes a sample, and compares it with the last keyframe and with the previous sample.
    pub fn add(&mut self, frame: CameraFrame, thumbnail: Thumbnail) -> Comparison {
        self.last_sampled = Some(frame.time);
        self.bad_frames = 0;
        let change = self.reference.as_ref().map_or(1.0, |(earlier, _)| thumbnail.change_since(earlier));
        let sample = Keyframe { frame, thumbnail, change, placement: Placement::default() };
        if self.most_changed.as_ref().is_none_or(|most| change > most.change) {
            self.most_changed = Some(sample.clone());
        }
        let unchanged_previous = self.newest.replace(sample).filter(|previous| previous.change == 0.0);
        let was_still_for_long = |previous: &Keyframe| {
            self.reference.as_ref().is_some_and(|(_, selected)| previous.frame.time > *selected + KEYFRAME_INTERVAL)
        };
        Comparison {
            is_still: change == 0.0 && unchanged_previous.is_some(),
            last_still: unchanged_previous.filter(|previous| change > 0.0 && was_still_for_long(previous)),
        }
    }

    /// Records that a frame failed to decode.
    pub fn add_fault(&mut self, frame: &CameraFrame, fault: FrameError) {
        self.last_sampled = Some(frame.time);
        self.bad_frames += 1;
        self.last_fault = Some(fault);
    }

    /// This round's result. It has keyframes only if the scene has changed, and the last keyframe is old enough.
    pub fn select(&mut self, now: Time) -> CameraSample {
        let is_keyframe_due =
            self.reference.as_ref().is_none_or(|(_, selected)| is_due(*selected + KEYFRAME_INTERVAL, now));
        CameraSample {
            keyframes: if is_keyframe_due { self.take_keyframes(now) } else { Vec::new() },
            newest: self.newest.clone(),
            fine: self.fine.clone(),
            fault: self.last_fault.clone().filter(|_| self.bad_frames >= MAX_BAD_FRAMES),
            ..CameraSample::default()
        }
    }

    /// The keyframes for what has changed since the last one: none, the newest sample, or a brief event and then the
    /// newest sample.
    fn take_keyframes(&mut self, now: Time) -> Vec<Keyframe> {
        let Some(newest) = &mut self.newest else { return Vec::new() };
        // If a sample differed over twice as much as the newest does, something came and went in between.
        let brief = self.most_changed.take().filter(|most| most.change / 2.0 > newest.change);
        if brief.is_none() && newest.change == 0.0 {
            return Vec::new();
        }
        let change = brief.as_ref().map_or(newest.change, |brief| newest.thumbnail.change_since(&brief.thumbnail));
        // The newest sample becomes the reference, so it does not differ from it.
        newest.change = 0.0;
        self.reference = Some((newest.thumbnail.clone(), now));
        brief.into_iter().chain([Keyframe { change, ..newest.clone() }]).collect()
    }
}

/// Whether `time` has come, to the nearest round.
/// Rounds run a little early or late, and an exact comparison would often put things off by a whole round.
fn is_due(time: Time, now: Time) -> bool {
    now + SAMPLE_INTERVAL / 2 >= time
}
