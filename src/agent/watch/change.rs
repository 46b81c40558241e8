//! Whether a scene has changed, sensor noise aside.

use crate::frame::{Frame, FrameError, Pixels};

/// Each pixel of a sketch averages many of the frame's, which takes out most noise.
const SKETCH_SIDE: u32 = 64;
/// The step in a colour that counts as change: the least on a clean camera, the most on a noisy one.
const THRESHOLD: (u8, u8) = (10, 40);
/// One cell alone is a flickering lamp, or noise.
const MIN_CELLS: usize = 2;

/// A frame, reduced to what is compared.
#[derive(Clone)]
pub struct Sketch(Pixels);

impl Sketch {
    pub fn of(frame: &Frame) -> Result<Self, FrameError> {
        Ok(Self(frame.decode()?.into_picture().0.fit(SKETCH_SIDE)))
    }

    /// How many cells differ from `earlier`; zero if the scene is the same.
    pub fn change_since(&self, earlier: &Self) -> usize {
        if self.0.size() != earlier.0.size() {
            return usize::MAX;
        }
        let steps: Vec<u8> = self.0.rgb().iter().zip(earlier.0.rgb()).map(|(now, then)| now.abs_diff(*then)).collect();
        // Most of a scene stands still, so the median step measures the noise.
        let noise = *steps.clone().select_nth_unstable(steps.len() / 2).1;
        let threshold = noise.saturating_mul(8).saturating_add(4).clamp(THRESHOLD.0, THRESHOLD.1);
        let cells = steps.chunks(3).filter(|cell| cell.iter().any(|&step| step > threshold)).count();
        if cells < MIN_CELLS { 0 } else { cells }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::RawLayout;

    /// A grey 640x480 scene with uniform noise of ±`noise`, and a darker square of this side.
    fn scene(seed: u64, noise: u64, square: usize) -> Sketch {
        let sample = |index: usize| {
            let (x, y) = (index / 3 % 640, index / 3 / 640);
            let base = if (300..300 + square).contains(&x) && (200..200 + square).contains(&y) { 70 } else { 128 };
            (base + xxhash_rust::xxh3::xxh3_64_with_seed(&index.to_le_bytes(), seed) % (2 * noise + 1) - noise) as u8
        };
        let layout = RawLayout { width: 640, height: 480, encoding: "rgb8".into(), step: 640 * 3, big_endian: false };
        Sketch::of(&Frame::raw(layout, (0..640 * 480 * 3).map(sample).collect::<Vec<_>>())).unwrap()
    }

    #[test]
    fn noise_is_no_change_and_a_small_object_is() {
        for noise in [0, 10, 30, 60] {
            let empty = scene(0, noise, 0);
            assert!((1..10).all(|seed| scene(seed, noise, 0).change_since(&empty) == 0), "noise {noise}");
            assert!(scene(1, noise, 24).change_since(&empty) > 0, "noise {noise}");
        }
    }
}
