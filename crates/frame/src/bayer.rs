//! Bilinear demosaicing of Bayer frames, as `cv_bridge` does it.
//!
//! We do it by hand because the libraries work in floats, and take ten times as long.

use super::encoding::Mosaic;

/// Turns a mosaic of 8-bit samples into RGB.
pub fn demosaic(samples: &[u8], width: usize, height: usize, mosaic: Mosaic) -> Vec<u8> {
    let (red_column, red_row) = match mosaic {
        Mosaic::Rggb => (0, 0),
        Mosaic::Grbg => (1, 0),
        Mosaic::Gbrg => (0, 1),
        Mosaic::Bggr => (1, 1),
    };
    let mut rgb = vec![[0; 3]; width * height];
    let mut rows = [Vec::new(), Vec::new(), Vec::new()];
    let mut planes = [vec![0; width], vec![0; width], vec![0; width]];
    for (y, out) in rgb.chunks_mut(width).enumerate() {
        for (padded, source) in rows.iter_mut().zip([y.wrapping_sub(1), y, y + 1]) {
            let row = &samples[mirrored(source, height) * width..][..width];
            padded.clear();
            padded.push(row[mirrored(usize::MAX, width)]);
            padded.extend_from_slice(row);
            padded.push(row[mirrored(width, width)]);
        }
        let is_red_row = y % 2 == red_row;
        let colour_column = if is_red_row { red_column } else { 1 - red_column };
        interpolate(&rows, colour_column, &mut planes);
        let [own, green, other] = &planes;
        let (red, blue) = if is_red_row { (own, other) } else { (other, own) };
        for (pixel, ((&red, &green), &blue)) in out.iter_mut().zip(red.iter().zip(green).zip(blue)) {
            *pixel = [red, green, blue];
        }
    }
    rgb.into_flattened()
}

/// Interpolates the middle one of three rows, each of which is padded by one sample at either end.
///
/// A Bayer row alternates green with either red or blue, and `colour_column` (0 or 1) is where that red or blue starts.
/// The three `planes` receive the row's own colour, green, and the colour of the rows above and below. Separate planes
/// let the compiler use vector instructions.
fn interpolate(rows: &[Vec<u8>; 3], colour_column: usize, planes: &mut [Vec<u8>; 3]) {
    let width = planes[0].len();
    let [above, here, below] = rows.each_ref().map(|row| &row[..width + 2]);
    let [own, green, other] = planes.each_mut().map(|plane| &mut plane[..width]);
    for x in 0..width {
        let at = |row: &[u8], column: usize| u16::from(row[x + column]);
        let middle = at(here, 1);
        let across = at(here, 0) + at(here, 2);
        let down = at(above, 1) + at(below, 1);
        let corners = at(above, 0) + at(above, 2) + at(below, 0) + at(below, 2);
        let is_colour = x as u16 % 2 == colour_column as u16;
        own[x] = if is_colour { middle } else { across.div_ceil(2) } as u8;
        green[x] = if is_colour { (across + down + 2) / 4 } else { middle } as u8;
        other[x] = if is_colour { (corners + 2) / 4 } else { down.div_ceil(2) } as u8;
    }
}

/// Reflects an index that is just outside `0..length` back inside; `usize::MAX` stands for -1. Reflecting moves it by
/// two, so it lands on a sample of the same colour, which clamping would not.
fn mirrored(index: usize, length: usize) -> usize {
    match index {
        usize::MAX => 1.min(length - 1),
        _ if index == length => length.saturating_sub(2),
        _ => index,
    }
}
