//! Picks one camera's keyframes from its samples.
//!
//! A change in a still scene is a keyframe at once. From then on there is one a second, for as long
//! as the scene changes. Something that comes and goes between two of them gets one of its own.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Decoded, KEYFRAME_INTERVAL, Keyframe, SAMPLE_INTERVAL, Sample, Thumbnail};
use crate::clock::Time;
use crate::frame::FrameError;
use crate::sensors::CameraFrame;

/// One frame that does not decode is no fault of the camera. This many in a row are.
const MAX_BAD_FRAMES: usize = 5;

#[derive(Default)]
pub struct Selector {
    /// The last keyframe's scene, and when that was selected.
    reference: Option<(Thumbnail, Time)>,
    newest: Option<Candidate>,
    /// The sample that has differed most from the reference.
    most_changed: Option<Candidate>,
    last_sampled: Option<Time>,
    resting_until: Option<Time>,
    bad_frames: usize,
    last_fault: Option<FrameError>,
}

#[derive(Clone)]
struct Candidate {
    frame: Arc<Keyframe>,
    /// How many cells differ from the reference.
    change: usize,
}

impl Selector {
    pub fn wants(&self, frame: &CameraFrame, now: Time) -> bool {
        self.last_sampled != Some(frame.time) && self.resting_until.is_none_or(|until| is_due(until, now))
    }

    /// Takes a sample. No other is wanted before `resting_until`.
    pub fn add(&mut self, source: &CameraFrame, decoded: Result<Decoded, FrameError>, resting_until: Option<Time>) {
        self.last_sampled = Some(source.time);
        self.resting_until = resting_until;
        let Decoded { pixels, legend, thumbnail } = match decoded {
            Ok(decoded) => decoded,
            Err(fault) => {
                self.bad_frames += 1;
                self.last_fault = Some(fault);
                return;
            }
        };
        self.bad_frames = 0;
        let frame = Arc::new(Keyframe {
            topic: source.topic.clone(),
            time: source.time,
            header: source.frame.header.clone(),
            legend,
            thumbnail: thumbnail.clone(),
            pixels: Mutex::new(pixels),
        });
        let change = self.reference.as_ref().map_or(usize::MAX, |(earlier, _)| thumbnail.change_since(earlier));
        let candidate = Candidate { frame, change };
        if self.most_changed.as_ref().is_none_or(|most| change > most.change) {
            self.most_changed = Some(candidate.clone());
        }
        self.newest = Some(candidate);
    }

    pub fn select(&mut self, now: Time) -> Sample {
        let is_time = self.reference.as_ref().is_none_or(|(_, selected)| is_due(*selected + KEYFRAME_INTERVAL, now));
        Sample {
            keyframes: if is_time { self.take_keyframes(now) } else { Vec::new() },
            newest: self.newest.as_ref().map(|newest| newest.frame.clone()),
            fault: self.last_fault.clone().filter(|_| self.bad_frames >= MAX_BAD_FRAMES),
        }
    }

    fn take_keyframes(&mut self, now: Time) -> Vec<Arc<Keyframe>> {
        let Some(newest) = &mut self.newest else { return Vec::new() };
        let brief = self.most_changed.take().filter(|most| most.change / 2 > newest.change);
        if brief.is_none() && newest.change == 0 {
            return Vec::new();
        }
        newest.change = 0;
        self.reference = Some((newest.frame.thumbnail.clone(), now));
        brief.map(|brief| brief.frame).into_iter().chain([newest.frame.clone()]).collect()
    }
}

/// Rounds come a little early or late, so the nearest one counts.
fn is_due(time: Time, now: Time) -> bool {
    now + SAMPLE_INTERVAL / 2 >= time
}
