//! Whether a picture has light to see by.
//!
//! [`check_light`] samples a coarse grid of the picture, and raises a [`Doubt`] if nearly all of it is black or white.
//! `is_dark` recognises a camera that is still warming up.

use lookout_frame::{Colour, Decoded, Frame, Pixels};

use crate::doubt::{Check, Doubt};

/// The picture is judged in a grid of this many cells a side.
const CELLS: u32 = 24;
/// A cell is the mean of this many pixels a side, so that a dark sensor's noise does not pass for light.
const SAMPLES: u32 = 4;
/// A cell is black if no channel is brighter than this. Many cameras give 16 for no light at all.
const BLACK: u32 = 18;
/// A cell is burnt out if every channel is at least this bright.
const WHITE: u32 = 250;
/// A picture is unusable if this share of its cells is black, or this share is burnt out. The rest may be just a lamp,
/// or a clock that the driver has drawn in.
const LOST_PERCENT: usize = 95;

/// Doubts a picture that is black or burnt out nearly all over. `subject` names it, as in "camera /front".
pub fn check_light(subject: &str, pixels: &Pixels) -> Doubt {
    let cells: Vec<_> = (0..CELLS * CELLS).map(|cell| mean_of_cell(pixels, cell % CELLS, cell / CELLS)).collect();
    let black = cells.iter().filter(|cell| cell.iter().all(|&value| value <= BLACK)).count();
    let white = cells.iter().filter(|cell| cell.iter().all(|&value| value >= WHITE)).count();
    Check::Light.doubt_if(black.max(white) * 100 >= cells.len() * LOST_PERCENT, || {
        let state = if black > white { "too dark" } else { "too overexposed" };
        format!("the picture of {subject} is {state} to show anything")
    })
}

/// Whether a frame is nearly black, as those of a camera that is still setting its exposure are. Dim frames
/// count too, which [`check_light`] would let pass.
pub(crate) fn is_dark(frame: &Frame) -> bool {
    /// The mean brightness, of 255, below which a frame is dark.
    const DARK: usize = 28;
    let Ok(Decoded::Colour(pixels)) = frame.sample_rows(CELLS).decode() else { return false };
    pixels.rgb().iter().map(|&value| usize::from(value)).sum::<usize>() < DARK * pixels.rgb().len()
}

fn mean_of_cell(pixels: &Pixels, column: u32, row: u32) -> [u32; 3] {
    let (width, height) = pixels.size();
    let colours: &[Colour] = pixels.rgb().as_chunks().0;
    let place = |cell: u32, sample: u32, side: u32| (cell * SAMPLES + sample) * side / (CELLS * SAMPLES);
    let mut sum = [0; 3];
    for sample in 0..SAMPLES * SAMPLES {
        let (x, y) = (place(column, sample % SAMPLES, width), place(row, sample / SAMPLES, height));
        let colour = colours[(y * width + x) as usize];
        sum = std::array::from_fn(|channel| sum[channel] + u32::from(colour[channel]));
    }
    sum.map(|total| total / (SAMPLES * SAMPLES))
}
