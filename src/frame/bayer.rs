//! Bilinear demosaicing, as `cv_bridge` does it. The libraries work in floats, and take ten times as long.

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
        let [above, here, below] = rows.each_ref().map(|row| row.array_windows::<3>());
        for (x, (pixel, ((above, here), below))) in out.iter_mut().zip(above.zip(here).zip(below)).enumerate() {
            let [own, green, other] = interpolate([above, here, below], x % 2 == colour_column);
            *pixel = if is_red_row { [own, green, other] } else { [other, green, own] };
        }
    }
    rgb.into_flattened()
}

/// The colour of this row, green, and the colour of the next row, at the middle of 3 by 3 samples.
fn interpolate(samples: [&[u8; 3]; 3], is_colour: bool) -> [u8; 3] {
    let [above, here, below] = samples.map(|row| row.map(u16::from));
    let across = here[0] + here[2];
    let down = above[1] + below[1];
    let corners = above[0] + above[2] + below[0] + below[2];
    let values = if is_colour {
        [here[1], (across + down + 2) / 4, (corners + 2) / 4]
    } else {
        [across.div_ceil(2), here[1], down.div_ceil(2)]
    };
    values.map(|value| value as u8)
}

/// An index from one before the start to one past the end. Mirroring keeps each sample's colour.
fn mirrored(index: usize, length: usize) -> usize {
    match index {
        usize::MAX => 1.min(length - 1),
        _ if index == length => length.saturating_sub(2),
        _ => index,
    }
}
