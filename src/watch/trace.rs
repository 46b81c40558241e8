//! Narrows the model's yes to a batch down to one frame.
//!
//! The likeliest frame is tried alone, then the next four, and so on. A group that gets a yes is
//! halved. A trace ends only with a yes to a single frame, or with a no to every frame.

use std::sync::Arc;

use super::check::Examined;
use super::frames::ScaledFrame;
use super::ranking::Ranking;

pub struct Trace {
    /// The likeliest first.
    suspects: Vec<Arc<ScaledFrame>>,
    group_size: usize,
}

impl Trace {
    /// With `guesses`, it starts with the likeliest frame alone, and otherwise with the likelier half.
    pub fn new(examined: &[Examined], ranking: &Ranking, guesses: bool) -> Self {
        let mut scored: Vec<_> =
            examined.iter().map(|one| (one.is_named, ranking.score(&one.frame), &one.frame)).collect();
        // The model's own word on which picture it was comes before the ranking.
        scored.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        let suspects = scored.into_iter().map(|(_, _, frame)| frame.clone()).collect();
        Self { suspects, group_size: if guesses { 1 } else { usize::MAX } }
    }

    /// The frames to check next.
    pub fn group(&self) -> &[Arc<ScaledFrame>] {
        &self.suspects[..self.group_size.min(self.suspects.len().div_ceil(2))]
    }

    /// Takes a no to the group. It returns `None` if no frame is left, so that the yes was wrong.
    pub fn without_group(mut self) -> Option<Self> {
        self.suspects.drain(..self.group().len());
        self.group_size = self.group_size.saturating_mul(4);
        (!self.suspects.is_empty()).then_some(self)
    }
}
