//! Learns from a watch's verdicts which frames are likely to show its condition.
//!
//! A yes or no is one bit, so finding one frame in fifty by halving takes six calls. A good first
//! guess takes one. The guess goes by colour: the likeliest frame has a colour that the frames
//! with a no have lacked, and better still one that those with a yes have had. It only sets the
//! order in which frames are tried, and decides no verdict.

use super::frames::ScaledFrame;
use crate::frame::Colour;

/// Eight levels each of red, green and blue.
const COLOURS: usize = 8 * 8 * 8;
/// A colour is a feature once for each of these shares of the frame that it fills.
const SHARES: [f32; 3] = [0.002, 0.01, 0.05];
/// How much of what was learnt remains after each frame, so that a new place is learnt afresh.
const RETENTION: f32 = 0.999;

pub struct Ranking {
    /// For each feature, how many frames with a no had it.
    in_no: Vec<f32>,
    in_yes: Vec<f32>,
}

impl Default for Ranking {
    fn default() -> Self {
        Self { in_no: vec![0.0; COLOURS * SHARES.len()], in_yes: vec![0.0; COLOURS * SHARES.len()] }
    }
}

impl Ranking {
    pub fn learn(&mut self, frame: &ScaledFrame, holds: bool) {
        let counts = if holds { &mut self.in_yes } else { &mut self.in_no };
        counts.iter_mut().for_each(|count| *count *= RETENTION);
        features(frame.thumbnail.cells()).for_each(|feature| counts[feature] += 1.0);
    }

    /// Higher is likelier.
    pub fn score(&self, frame: &ScaledFrame) -> f32 {
        let odds = |feature: usize| (self.in_yes[feature] + 0.25) / (self.in_no[feature] + 0.25);
        // The larger patches count for more, and squaring lets one telling colour outweigh many that are merely rare.
        features(frame.thumbnail.cells()).map(|feature| (odds(feature) * (1 + feature / COLOURS) as f32).powi(2)).sum()
    }
}

fn features(cells: &[Colour]) -> impl Iterator<Item = usize> {
    let mut shares = [0.0; COLOURS];
    for cell in cells {
        let [red, green, blue] = cell.map(|value| usize::from(value / 32));
        shares[red * 64 + green * 8 + blue] += 1.0 / cells.len() as f32;
    }
    (0..COLOURS * SHARES.len()).filter(move |feature| shares[feature % COLOURS] >= SHARES[feature / COLOURS])
}
