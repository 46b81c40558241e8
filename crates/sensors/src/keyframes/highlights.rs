//! Chooses the few keyframes that best show what happened in an interval.
//!
//! [`most_changed`] picks them one at a time. Each keyframe that is still left is a [`Candidate`], whose score falls
//! when a keyframe that looks like it, or is near it in time, is picked.

use super::Keyframe;

/// Differences are capped at this share of the picture. Frames that differ by more all count as a new scene, so the
/// choice among them goes by their distance in time.
const NEW_SCENE: f32 = 0.3;

/// Up to `count` of the keyframes, oldest first. `end` shows the scene at the end of their interval.
///
/// Each pick is the frame that differs most from `end` and from the frames picked so far. So a frame with a visitor is
/// preferred to one of the empty room after they left, and a moving camera's frames are spread out in time.
pub fn most_changed<'a>(keyframes: &'a [Keyframe], end: &Keyframe, count: usize) -> Vec<&'a Keyframe> {
    let span_s = keyframes.iter().map(|keyframe| seconds_apart(keyframe, end)).fold(1.0, f32::max);
    let mut candidates: Vec<_> = keyframes.iter().map(|keyframe| Candidate::new(keyframe, end)).collect();
    let mut chosen = Vec::new();
    while chosen.len() < count {
        let scores = candidates.iter().map(|candidate| candidate.score(span_s)).enumerate();
        let Some((index, _)) = scores.filter(|(_, score)| *score > 0.0).max_by(|a, b| a.1.total_cmp(&b.1)) else {
            break;
        };
        let best = candidates.swap_remove(index).keyframe;
        for candidate in &mut candidates {
            candidate.compare_with(best);
        }
        chosen.push(best);
    }
    chosen.sort_by_key(|keyframe| keyframe.frame.time);
    chosen
}

/// A keyframe that has not been picked yet. Here `end` counts as a picked frame.
struct Candidate<'a> {
    keyframe: &'a Keyframe,
    /// The share of the picture in which it differs from the most similar picked frame.
    novelty: f32,
    /// The seconds between it and the nearest picked frame.
    gap_s: f32,
    /// The part of its score that other picks do not reduce, because a second visit
    /// matters even if it looks like the first.
    base_score: f32,
}

impl<'a> Candidate<'a> {
    fn new(keyframe: &'a Keyframe, end: &Keyframe) -> Self {
        let mut candidate = Self { keyframe, novelty: NEW_SCENE, gap_s: f32::MAX, base_score: 0.0 };
        candidate.compare_with(end);
        let change = keyframe.change.min(NEW_SCENE);
        // The small second term lets a change back to the final scene be picked too, once nothing better is left.
        candidate.base_score = change.min(candidate.novelty) / 2.0 + change / 1000.0;
        candidate
    }

    /// Updates the candidate for a newly picked frame.
    fn compare_with(&mut self, other: &Keyframe) {
        self.novelty = self.novelty.min(self.keyframe.thumbnail.change_since(&other.thumbnail));
        self.gap_s = self.gap_s.min(seconds_apart(self.keyframe, other));
    }

    /// `span_s` is the length of the whole interval. Being far in time from all picks can double the score.
    fn score(&self, span_s: f32) -> f32 {
        (self.novelty + self.base_score) * (1.0 + self.gap_s / span_s)
    }
}

fn seconds_apart(a: &Keyframe, b: &Keyframe) -> f32 {
    a.frame.time.abs_diff(b.frame.time).as_secs_f32()
}
