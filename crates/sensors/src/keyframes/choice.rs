//! Chooses the few keyframes that tell most of what happened.

use super::Keyframe;

/// Past this share of the picture, one scene is as new as another, and time decides between them.
const NEW_SCENE: f32 = 0.3;

/// Up to `count` of the keyframes, oldest first. `end` is how things stood when their interval ended.
///
/// Each next choice is the frame that differs most from the end and from those chosen so far. So a
/// visitor comes before the empty room that they leave, and a moving camera's frames are spread out.
pub fn most_changed<'a>(keyframes: &'a [Keyframe], end: &Keyframe, count: usize) -> Vec<&'a Keyframe> {
    let span = keyframes.iter().map(|keyframe| seconds_apart(keyframe, end)).fold(1.0, f32::max);
    let mut candidates: Vec<_> = keyframes.iter().map(|keyframe| Candidate::new(keyframe, end)).collect();
    let mut chosen = Vec::new();
    while chosen.len() < count {
        let scores = candidates.iter().map(|candidate| candidate.score(span)).enumerate();
        let Some((index, _)) = scores.filter(|(_, score)| *score > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)) else {
            break;
        };
        let best = candidates.swap_remove(index).keyframe;
        candidates.iter_mut().for_each(|candidate| candidate.compare_with(best));
        chosen.push(best);
    }
    chosen.sort_by_key(|keyframe| keyframe.frame.time);
    chosen
}

struct Candidate<'a> {
    keyframe: &'a Keyframe,
    /// How much it differs from the most similar choice, and the seconds to the nearest.
    novelty: f32,
    gap_s: f32,
    /// Its worth whatever else is chosen. A second visit matters even if it looks like the first.
    own_worth: f32,
}

impl<'a> Candidate<'a> {
    fn new(keyframe: &'a Keyframe, end: &Keyframe) -> Self {
        let mut candidate = Self { keyframe, novelty: NEW_SCENE, gap_s: f32::MAX, own_worth: 0.0 };
        candidate.compare_with(end);
        let change = keyframe.change.min(NEW_SCENE);
        candidate.own_worth = change.min(candidate.novelty) / 2.0 + change / 1000.0;
        candidate
    }

    fn compare_with(&mut self, other: &Keyframe) {
        self.novelty = self.novelty.min(self.keyframe.thumbnail.change_since(&other.thumbnail));
        self.gap_s = self.gap_s.min(seconds_apart(self.keyframe, other));
    }

    fn score(&self, span_s: f32) -> f32 {
        (self.novelty + self.own_worth) * (1.0 + self.gap_s / span_s)
    }
}

fn seconds_apart(a: &Keyframe, b: &Keyframe) -> f32 {
    a.frame.time.abs_diff(b.frame.time).as_secs_f32()
}
