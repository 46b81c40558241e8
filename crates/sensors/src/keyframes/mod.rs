//! Keyframes: the frames in which something changed.
//!
//! A [`Sampler`] looks at its cameras' newest frames a few times a second, once for the history,
//! the memory and the watches. For each camera, a `Selector` compares their [`Thumbnail`]s and picks
//! the [`Keyframe`]s. [`most_changed`] chooses the few of them that tell what happened.

mod choice;
mod selector;
mod shifted;
mod thumbnail;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::detections::Detected;
use super::placement::Placement;
use super::{CameraFrame, SensorInput};
pub use choice::most_changed;
use lookout_frame::FrameError;
use selector::Selector;
pub use thumbnail::Thumbnail;

/// How often [`Sampler::sample`] should be called.
pub const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// The time between the keyframes of a moving camera.
pub const KEYFRAME_INTERVAL: Duration = Duration::from_secs(1);
/// Cameras that are costly to decode are sampled less often, to stay within a tenth of a core.
const REST_PER_WORK: u32 = 10;
/// A longer rest could miss a visit of one second.
const LONGEST_REST: Duration = Duration::from_millis(500);
/// Past this many cameras, those that no one watches may rest for longer.
const CAMERAS_AT_FULL_PACE: usize = 8;

/// A frame that has been compared with those before it.
#[derive(Clone)]
pub struct Keyframe {
    pub frame: CameraFrame,
    pub thumbnail: Thumbnail,
    /// The share of the picture that differs from the last keyframe, from 0 to 1.
    pub change: f32,
    /// What TF said when it was selected. TF does not reach as far back as keyframes can.
    pub placement: Placement,
}

/// What one camera gave in one round.
#[derive(Default)]
pub struct CameraSample {
    /// The new keyframes, oldest first.
    pub keyframes: Vec<Keyframe>,
    /// The newest frame that was decoded, whether or not anything changed in it.
    pub newest: Option<Keyframe>,
    /// The same frame's [fine](Thumbnail::fine) thumbnail, if the camera is watched.
    pub fine: Option<Thumbnail>,
    /// What its detectors see, if it is watched.
    pub detected: Detected,
    /// Why its frames do not decode, if several in a row have not.
    pub fault: Option<FrameError>,
}

/// By topic.
pub type CameraSamples = HashMap<String, CameraSample>;

pub struct Sampler {
    sensors: SensorInput,
    selectors: HashMap<String, Selector>,
}

impl Sampler {
    pub fn new(sensors: SensorInput) -> Self {
        Self { sensors, selectors: HashMap::new() }
    }

    /// Samples these cameras, files their keyframes in the history, and forgets all other cameras.
    /// `watched` are those of them that a watch depends on. It blocks.
    pub fn sample(&mut self, topics: &BTreeSet<String>, watched: &BTreeSet<String>) -> CameraSamples {
        self.selectors.retain(|topic, _| topics.contains(topic));
        let unwatched_rest = LONGEST_REST * topics.len().div_ceil(CAMERAS_AT_FULL_PACE) as u32;
        let sample = |topic: &String| {
            let is_watched = watched.contains(topic);
            let longest_rest = if is_watched { LONGEST_REST } else { unwatched_rest };
            (topic.clone(), self.sample_camera(topic, is_watched, topics.len() as u32, longest_rest))
        };
        topics.iter().map(sample).collect()
    }

    fn sample_camera(
        &mut self,
        topic: &str,
        is_watched: bool,
        camera_count: u32,
        longest_rest: Duration,
    ) -> CameraSample {
        let SensorInput { cameras, robot, clock, .. } = &self.sensors;
        let selector = self.selectors.entry(topic.to_owned()).or_default();
        let keep = |keyframe: &mut Keyframe| {
            keyframe.placement = Placement::of(&keyframe.frame, &robot.transforms);
            cameras.keep(keyframe);
        };
        let now = clock.now();
        if let Some(frame) = cameras.current(Some(topic)).ok().filter(|frame| selector.wants(frame, now)) {
            match if is_watched { Thumbnail::fine(&frame.frame) } else { Thumbnail::of_frame(&frame.frame) } {
                Ok(made) => {
                    let thumbnail = made.coarse();
                    selector.fine = is_watched.then_some(made);
                    cameras.note_light(&frame, &thumbnail);
                    let mut comparison = selector.add(frame.clone(), thumbnail);
                    comparison.last_still.iter_mut().for_each(keep);
                    cameras.note_sample(&frame, comparison.is_still);
                }
                Err(fault) => {
                    cameras.discard(&frame, &fault);
                    selector.add_fault(&frame, fault);
                }
            }
            selector.rest_until(now + (clock.now().since(now) * camera_count * REST_PER_WORK).min(longest_rest));
        }
        let mut sample = selector.select(now);
        sample.keyframes.iter_mut().for_each(keep);
        if is_watched {
            sample.detected = robot.detectors.take(topic, now);
        }
        sample
    }
}
