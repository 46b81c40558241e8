//! Keyframes: the frames in which something changed.
//!
//! A [`Sampler`] looks at its cameras' newest frames a few times a second. The history, the memory and the watches all
//! use its [`CameraSample`]s, so a frame is decoded only once for the three. For each camera, a `Selector` compares the
//! frames' [`Thumbnail`]s and picks the [`Keyframe`]s.
//!
//! - `thumbnail`: tells whether two frames show the same picture, and where they differ.
//! - `selector`: decides which of a camera's sampled frames are keyframes.
//! - `highlights`: [`most_changed`], which chooses the few keyframes that best show what happened.

mod highlights;
mod selector;
mod thumbnail;

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use lookout_frame::FrameError;

use super::detections::Detected;
use super::placement::Placement;
use super::{CameraFrame, SensorInput};
use crate::clock::Time;
use selector::Selector;

pub use highlights::most_changed;
pub use thumbnail::Thumbnail;

/// How often [`Sampler::sample`] should be called.
pub const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// The time between the keyframes of a moving camera.
pub const KEYFRAME_INTERVAL: Duration = Duration::from_secs(1);
/// After a camera is sampled, it pauses for this many times as long as that took, multiplied by the number of cameras.
/// This keeps sampling within about a tenth of a core when frames are costly to decode.
const PAUSE_FACTOR: u32 = 10;
/// The longest such pause. A longer one could miss a visit of one second.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// With more cameras than this, those without a watch may pause for longer than [`LONGEST_PAUSE`].
const CAMERAS_AT_FULL_PACE: usize = 8;

/// A sampled frame, with how much it differs from the last keyframe. The type also holds samples that were not selected
/// as keyframes, such as [`CameraSample::newest`].
#[derive(Clone)]
pub struct Keyframe {
    /// The frame itself.
    pub frame: CameraFrame,
    /// The small picture by which it is compared with other frames.
    pub thumbnail: Thumbnail,
    /// The share of the picture that differs from the last keyframe, from 0 to 1.
    pub change: f32,
    /// Where the camera was.
    /// This is looked up when the keyframe is selected, because keyframes are kept for longer than transforms.
    pub placement: Placement,
}

/// The result of sampling one camera once.
#[derive(Default)]
pub struct CameraSample {
    /// The new keyframes, oldest first.
    pub keyframes: Vec<Keyframe>,
    /// The newest frame that was decoded, whether or not anything changed in it.
    pub newest: Option<Keyframe>,
    /// A finer thumbnail of the same frame, in which small objects still show. Only a watched camera has one.
    pub fine: Option<Thumbnail>,
    /// What its detectors see, if it is watched.
    pub detected: Detected,
    /// Why its frames do not decode, if several in a row have not.
    pub fault: Option<FrameError>,
}

/// Each camera's sample, by its topic.
pub type CameraSamples = HashMap<String, CameraSample>;

/// Samples the cameras, and picks their keyframes.
pub struct Sampler {
    sensors: SensorInput,
    selectors: HashMap<String, Selector>,
    /// When the sensors had last been told to forget, as of the last round.
    forgotten_at: Option<Time>,
}

impl Sampler {
    /// A sampler that has seen no frame yet, so that each camera's first frame will be a keyframe.
    pub fn new(sensors: SensorInput) -> Self {
        Self { sensors, selectors: HashMap::new(), forgotten_at: None }
    }

    /// Samples the cameras in `topics`, stores their keyframes in the history, and forgets all other cameras. `watched`
    /// names those that a watch depends on. This decodes frames, so call it on a blocking thread.
    pub fn sample(&mut self, topics: &BTreeSet<String>, watched: &BTreeSet<String>) -> CameraSamples {
        // A selector holds on to frames.
        let forgotten_at = self.sensors.forgotten_at();
        let has_forgotten = std::mem::replace(&mut self.forgotten_at, forgotten_at) != forgotten_at;
        self.selectors.retain(|topic, _| topics.contains(topic) && !has_forgotten);
        let unwatched_pause = LONGEST_PAUSE * topics.len().div_ceil(CAMERAS_AT_FULL_PACE) as u32;
        let sample = |topic: &String| {
            let is_watched = watched.contains(topic);
            let longest_pause = if is_watched { LONGEST_PAUSE } else { unwatched_pause };
            (topic.clone(), self.sample_camera(topic, is_watched, topics.len() as u32, longest_pause))
        };
        topics.iter().map(sample).collect()
    }

    fn sample_camera(
        &mut self,
        topic: &str,
        is_watched: bool,
        camera_count: u32,
        longest_pause: Duration,
    ) -> CameraSample {
        let SensorInput { cameras, robot, clock, .. } = &self.sensors;
        let selector = self.selectors.entry(topic.to_owned()).or_default();
        let keep = |keyframe: &mut Keyframe| {
            keyframe.placement = Placement::of(&keyframe.frame, &robot.transforms);
            cameras.keep(keyframe);
        };
        let now = clock.now();
        if let Some(frame) = cameras.current(Some(topic)).ok().filter(|frame| selector.wants(frame, now)) {
            let decoded = if is_watched { Thumbnail::fine(&frame.frame) } else { Thumbnail::of_frame(&frame.frame) };
            match decoded {
                Ok(decoded) => {
                    let thumbnail = decoded.coarse();
                    selector.fine = is_watched.then_some(decoded);
                    cameras.note_light(&frame, &thumbnail);
                    let mut comparison = selector.add(frame.clone(), thumbnail);
                    if let Some(last_still) = &mut comparison.last_still {
                        keep(last_still);
                    }
                    cameras.note_sample(&frame, comparison.is_still);
                }
                Err(fault) => {
                    cameras.discard(&frame, &fault);
                    selector.add_fault(&frame, fault);
                }
            }
            let time_taken = clock.now().since(now);
            let pause = (time_taken * camera_count * PAUSE_FACTOR).min(longest_pause);
            selector.pause_until(now + pause);
        }
        let mut sample = selector.select(now);
        for keyframe in &mut sample.keyframes {
            keep(keyframe);
        }
        if is_watched {
            sample.detected = robot.detectors.take(topic, now);
        }
        sample
    }
}
