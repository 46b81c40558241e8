//! A [`Thumbnail`] tells whether two frames show the same picture, sensor noise aside.
//!
//! The keyframes, the watches and the memory all use this one test. The checks for a frozen or a duplicated camera do
//! not. They compare bytes, because they look for exact copies.
//!
//! A thumbnail's pixels are called *cells*, to tell them from the pixels of the frame.

use lookout_frame::{Colour, Frame, FrameError, Layout, Pixels, size_to_fit};

use crate::doubt::Doubt;
use crate::light::check_light;

/// The longer side of an ordinary thumbnail, in cells. Each cell averages many pixels, which removes most noise.
const SIDE: u32 = 64;
/// How many rows of a raw frame go into its thumbnail. The rest would cost time and add little.
const ROWS: u32 = 256;
/// A fine thumbnail's cell covers this many pixels a side, unless the frame is very large or very small.
const FINE_CELL: u32 = 8;
/// On a camera without noise, a cell has changed if a channel differs by more than this, of 255.
const MIN_THRESHOLD: i16 = 10;
/// The threshold rises with a camera's noise, but no higher than this.
const MAX_THRESHOLD: i16 = 40;
/// A change must cover this many cells. A single cell is more likely a flickering lamp, or noise.
const MIN_CELLS: usize = 2;

/// A small, upright copy of a frame, for comparing it with other frames.
#[derive(Clone)]
pub struct Thumbnail {
    pixels: Pixels,
    /// Whether its colours are the scene's own, and not distances or stretched contrast.
    shows_light: bool,
}

impl From<Pixels> for Thumbnail {
    fn from(pixels: Pixels) -> Self {
        Self { pixels: pixels.fit(SIDE), shows_light: true }
    }
}

impl Thumbnail {
    /// Decodes a frame into an ordinary thumbnail.
    pub fn of_frame(frame: &Frame) -> Result<Self, FrameError> {
        Self::with_side(frame, SIDE)
    }

    /// Decodes a frame into a larger thumbnail, in which a small or distant object still shows.
    pub(crate) fn fine(frame: &Frame) -> Result<Self, FrameError> {
        let (width, height) = frame.check()?;
        Self::with_side(frame, (width.max(height) / FINE_CELL).clamp(SIDE, ROWS))
    }

    /// Scales a fine thumbnail down to an ordinary one.
    pub(crate) fn coarse(&self) -> Self {
        Self { pixels: self.pixels.fit(SIDE), shows_light: self.shows_light }
    }

    fn with_side(frame: &Frame, side: u32) -> Result<Self, FrameError> {
        let size = size_to_fit(frame.check()?, side);
        let (pixels, legend) = frame.decode_some_rows(ROWS)?.into_picture();
        Ok(Self { pixels: frame.turn.apply(&pixels.resize(size)), shows_light: legend.is_none() })
    }

    /// Doubts a picture that is too dark or too bright. Depth and pictures with stretched contrast always pass.
    pub(crate) fn check_light(&self, topic: &str) -> Doubt {
        if self.shows_light { check_light(&format!("camera {topic}"), &self.pixels) } else { Doubt::default() }
    }

    /// The thumbnail as a picture.
    pub fn pixels(&self) -> &Pixels {
        &self.pixels
    }

    /// The colour of each cell, row by row.
    pub fn cells(&self) -> &[Colour] {
        self.pixels.rgb().as_chunks().0
    }

    /// Whether it has next to no edges, as when the lens is covered or misted over.
    pub fn is_blank(&self) -> bool {
        let cells = self.cells();
        let is_edge =
            |(a, b): &(&Colour, &Colour)| a.iter().zip(*b).any(|(a, b)| i16::from(a.abs_diff(*b)) > MIN_THRESHOLD);
        let columns = self.pixels.size().0 as usize;
        let across = cells.chunks(columns).flat_map(|row| row.iter().zip(&row[1..]));
        let down = cells.iter().zip(&cells[columns..]);
        let edges = across.chain(down).filter(is_edge);
        self.shows_light && edges.take(MIN_CELLS).count() < MIN_CELLS
    }

    /// Whether its frame is exactly one colour, as only a test rig's or a simulator's is. Grey is the exception, as a
    /// covered lens gives that once its noise is filtered out. A camera with 16 bits keeps its noise.
    pub fn is_test_pattern(&self, frame: &Frame) -> bool {
        let colour @ [red, green, blue] = self.cells()[0];
        let is_grey = i16::from(red.abs_diff(green).max(green.abs_diff(blue))) <= MIN_THRESHOLD;
        let is_deep = matches!(&frame.layout, Layout::Raw(raw) if raw.encoding == "mono16");
        (is_deep || !is_grey) && self.cells().iter().all(|cell| *cell == colour)
    }

    /// The share of the cells that differ from `earlier`; zero if the scene is the same.
    pub(crate) fn change_since(&self, earlier: &Self) -> f32 {
        self.changed_cells(earlier).len() as f32 / self.cells().len() as f32
    }

    /// The cells that differ from `earlier`, by their index in [`Self::cells`].
    /// All cells count as changed if the size differs, or if the whole picture's brightness has jumped.
    pub fn changed_cells(&self, earlier: &Self) -> Vec<usize> {
        let all = 0..self.cells().len();
        if self.pixels.size() != earlier.pixels.size() {
            return all.collect();
        }
        let differences: Vec<i16> = self
            .pixels
            .rgb()
            .iter()
            .zip(earlier.pixels.rgb())
            .map(|(&now, &then)| i16::from(now) - i16::from(then))
            .collect();
        // Most of a scene stands still, so the median difference is the change in exposure, and the median deviation
        // from that is the noise.
        let exposure = median(differences.clone());
        if exposure.abs() > MIN_THRESHOLD {
            return all.collect();
        }
        let noise = median(differences.iter().map(|difference| (difference - exposure).abs()).collect());
        let threshold = (noise * 8 + 4).clamp(MIN_THRESHOLD, MAX_THRESHOLD);
        let has_changed = |cell: &usize| {
            differences[cell * 3..][..3].iter().any(|difference| (difference - exposure).abs() > threshold)
        };
        let changed: Vec<_> = all.filter(has_changed).collect();
        if changed.len() < MIN_CELLS { Vec::new() } else { changed }
    }
}

fn median(mut values: Vec<i16>) -> i16 {
    let middle = values.len() / 2;
    *values.select_nth_unstable(middle).1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A grey 640x480 scene with uniform noise of ±`noise`, and a darker square of this side.
    fn scene(seed: u64, noise: u64, square: usize) -> Thumbnail {
        let sample = |index: usize| {
            let (x, y) = (index / 3 % 640, index / 3 / 640);
            let base = if (300..300 + square).contains(&x) && (200..200 + square).contains(&y) { 70 } else { 128 };
            (base + xxhash_rust::xxh3::xxh3_64_with_seed(&index.to_le_bytes(), seed) % (2 * noise + 1) - noise) as u8
        };
        Thumbnail::of_frame(&Pixels::new(640, 480, (0..640 * 480 * 3).map(sample).collect()).into_frame()).unwrap()
    }

    #[test]
    fn noise_is_no_change_and_a_small_object_is() {
        for noise in [0, 10, 30, 60] {
            let empty = scene(0, noise, 0);
            assert!((1..10).all(|seed| scene(seed, noise, 0).change_since(&empty) == 0.0), "noise {noise}");
            assert!(scene(1, noise, 24).change_since(&empty) > 0.0, "noise {noise}");
        }
    }

    #[test]
    fn a_drift_in_exposure_hides_nothing_and_a_step_is_a_change() {
        let lit = |thumbnail: Thumbnail, by: u8, faint: u8| {
            let mut rgb: Vec<u8> = thumbnail.pixels.rgb().iter().map(|value| value + by).collect();
            rgb[..12].iter_mut().for_each(|value| *value -= faint);
            Thumbnail::from(Pixels::new(64, 48, rgb.into()))
        };
        let changes =
            [(8, 0), (8, 20), (20, 0)].map(|(by, faint)| lit(scene(0, 0, 0), by, faint).change_since(&scene(0, 0, 0)));
        assert_eq!(changes, [0.0, 4.0 / (64.0 * 48.0), 1.0]);
    }
}
