//! Random numbers that depend on nothing but a seed.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub struct Random {
    seed: u64,
    drawn: u64,
}

impl Random {
    /// Each `purpose` has numbers of its own, so that drawing one more for the room leaves the robot as it was.
    pub fn new(seed: u64, purpose: &str) -> Self {
        Self { seed: xxh3_64_with_seed(purpose.as_bytes(), seed), drawn: 0 }
    }

    pub fn bits(&mut self) -> u64 {
        self.drawn += 1;
        xxh3_64_with_seed(&self.drawn.to_le_bytes(), self.seed)
    }

    pub fn within(&mut self, range: Range<f64>) -> f64 {
        range.start + (range.end - range.start) * (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// The same, with either sign.
    pub fn either_way(&mut self, range: Range<f64>) -> f64 {
        self.within(range) * self.pick(&[-1.0, 1.0])
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.within(0.0..1.0) < probability
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[(self.bits() % choices.len() as u64) as usize].clone()
    }
}
