//! The [`FrameSelector`] chooses the frames to store in a memory: every keyframe, and a still scene at intervals.

use std::collections::HashMap;
use std::time::Duration;

use crate::clock::Time;
use crate::sensors::Transforms;
use crate::sensors::keyframes::{CameraSamples, Keyframe};
use crate::sensors::placement::Placement;

/// A still scene is stored again this often, so that the memory shows how long it lasted.
const REPEAT_INTERVAL: Duration = Duration::from_secs(30);

/// Chooses the frames to store.
#[derive(Default)]
pub struct FrameSelector {
    /// When the last chosen frame of each topic was taken.
    last_chosen: HashMap<String, Time>,
}

impl FrameSelector {
    /// The frames of a round of samples that are to be stored.
    pub fn choose(&mut self, samples: &CameraSamples, tf: &Transforms) -> Vec<Keyframe> {
        self.last_chosen.retain(|topic, _| samples.contains_key(topic));
        let mut chosen = Vec::new();
        for (topic, sample) in samples {
            let first_new = chosen.len();
            chosen.extend(sample.keyframes.iter().cloned());
            if sample.keyframes.is_empty()
                && let Some(newest) = &sample.newest
                && let Some(last) = self.last_chosen.get(topic)
                && newest.frame.time.since(*last) >= REPEAT_INTERVAL
            {
                chosen.push(Keyframe { placement: Placement::of(&newest.frame, tf), ..newest.clone() });
            }
            if let Some(last) = chosen[first_new..].last() {
                self.last_chosen.insert(topic.clone(), last.frame.time);
            }
        }
        chosen
    }
}
