//! Decodes RVL, the run-length depth codec of `compressed_depth_image_transport` (Wilson, 2017).
//!
//! The payload starts with the width and the height. Then this repeats: a count of holes, a count of readings, and each
//! of those readings as a zigzag-coded difference from the one before.
//!
//! These numbers have a variable length. Each nibble holds three bits, lowest first, and its top bit says that another
//! nibble follows. Nibbles fill 32-bit words from the most significant end.

use super::{FrameError, check_size};

/// The width and height that the payload states, if they are within the limits.
pub fn size(payload: &[u8]) -> Result<(u32, u32), FrameError> {
    match payload.as_chunks().0 {
        [width, height, ..] => check_size(u32::from_le_bytes(*width), u32::from_le_bytes(*height)),
        _ => Err(corrupt("it has no size")),
    }
}

/// The depth values, row by row, with zero for a hole.
pub fn decode(payload: &[u8]) -> Result<Vec<u16>, FrameError> {
    let (width, height) = size(payload)?;
    let total = width as usize * height as usize;
    let words = payload.as_chunks().0[2..].iter().map(|&word| u32::from_le_bytes(word));
    let mut nibbles = words.flat_map(|word| (0..8).rev().map(move |place| (word >> (place * 4)) & 0xF));

    let mut values = Vec::new();
    let mut previous = 0u16;
    while values.len() < total {
        let holes = number(&mut nibbles)? as usize;
        let readings = number(&mut nibbles)? as usize;
        if holes.saturating_add(readings) > total - values.len() {
            return Err(corrupt("a run passes the end of the frame"));
        }
        values.resize(values.len() + holes, 0);
        for _ in 0..readings {
            let zigzag = number(&mut nibbles)?;
            previous = previous.wrapping_add(((zigzag >> 1) ^ (zigzag & 1).wrapping_neg()) as u16);
            values.push(previous);
        }
    }
    Ok(values)
}

fn number(nibbles: &mut impl Iterator<Item = u32>) -> Result<u32, FrameError> {
    let mut value = 0;
    for shift in (0..u32::BITS).step_by(3) {
        let nibble = nibbles.next().ok_or_else(|| corrupt("it ends early"))?;
        value |= (nibble & 0b111) << shift;
        if nibble & 0b1000 == 0 {
            return Ok(value);
        }
    }
    Err(corrupt("a number has more than 32 bits"))
}

fn corrupt(cause: &str) -> FrameError {
    FrameError::corrupt("RVL", cause)
}
