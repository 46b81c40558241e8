//! Which frames go into a memory: the keyframes, and now and then a still scene again.

use std::collections::HashMap;
use std::time::Duration;

use crate::clock::Time;
use crate::sensors::Transforms;
use crate::sensors::keyframes::{CameraSamples, Keyframe};
use crate::sensors::placement::Placement;

/// A still scene is stored again this often, so that it is known to have lasted.
const REPEAT_INTERVAL: Duration = Duration::from_secs(30);

/// When each topic's last frame to store was taken.
#[derive(Default)]
pub struct Repeats(HashMap<String, Time>);

impl Repeats {
    /// The frames of a round of samples that are to be stored.
    pub fn choose(&mut self, samples: &CameraSamples, tf: &Transforms) -> Vec<Keyframe> {
        self.0.retain(|topic, _| samples.contains_key(topic));
        let mut chosen = Vec::new();
        for (topic, sample) in samples {
            let is_due = |newest: &&Keyframe| {
                sample.keyframes.is_empty()
                    && self.0.get(topic).is_some_and(|last| newest.frame.time.since(*last) >= REPEAT_INTERVAL)
            };
            let placed = |newest: &Keyframe| Keyframe { placement: Placement::of(&newest.frame, tf), ..newest.clone() };
            let repeat = sample.newest.as_ref().filter(is_due).map(placed);
            for keyframe in sample.keyframes.iter().cloned().chain(repeat) {
                self.0.insert(topic.clone(), keyframe.frame.time);
                chosen.push(keyframe);
            }
        }
        chosen
    }
}
