//! Writes RGB pixels as a PNG file, on two threads if there are many.
//!
//! Compressing is most of the time that a question spends in lookout, and the `png` crate does it on one thread. So the
//! rows are split into bands, each [`Band`] is compressed by the same deflater that the crate uses, and the results are
//! joined into one zlib stream, as `pigz` does for gzip.

use std::io;
use std::ops::Range;

/// From this size on, a second thread saves more than it costs to start.
const BYTES_FOR_TWO_THREADS: usize = 500_000;
const BYTES_PER_PIXEL: usize = 3;
/// PNG's number for the Paeth filter. On photos, trying every filter on every row saves under 4%.
const PAETH: u8 = 4;
const ZLIB_HEADER_BYTES: usize = 2;

/// Some rows, as a zlib stream of a single deflate block.
struct Band {
    /// The stream without its checksum.
    stream: Vec<u8>,
    /// The Adler-32 checksum of the filtered rows, and their length.
    checksum: u32,
    length: usize,
}

/// The file for a picture that is `width` pixels wide.
pub fn encode(rgb: &[u8], width: u32) -> io::Result<Vec<u8>> {
    let row_bytes = width as usize * BYTES_PER_PIXEL;
    let height = rgb.len() / row_bytes;
    let compress = |rows| Band::compress(rgb, row_bytes, rows);
    let stream = if rgb.len() < BYTES_FOR_TWO_THREADS {
        compress(0..height)?.finish()
    } else {
        let (upper, lower) = std::thread::scope(|scope| {
            let lower = scope.spawn(|| compress(height / 2..height));
            (compress(0..height / 2), lower.join().expect("compressing does not panic"))
        });
        upper?.join(&lower?).finish()
    };

    let mut file = Vec::with_capacity(stream.len() + 100);
    let mut encoder = png::Encoder::new(&mut file, width, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_chunk(png::chunk::IDAT, &stream)?;
    writer.finish()?;
    Ok(file)
}

impl Band {
    fn compress(rgb: &[u8], row_bytes: usize, rows: Range<usize>) -> io::Result<Self> {
        let length = rows.len() * (1 + row_bytes);
        let mut deflater = fdeflate::Compressor::new(Vec::with_capacity(length))?;
        let row = |index: usize| &rgb[index * row_bytes..][..row_bytes];
        let above_first = vec![0; row_bytes];
        let mut filtered = vec![PAETH; 1 + row_bytes];
        for index in rows {
            filter(row(index), index.checked_sub(1).map_or(&above_first, row), &mut filtered[1..]);
            deflater.write_data(&filtered)?;
        }
        let mut stream = deflater.finish()?;
        let checksum = u32::from_be_bytes(*stream.last_chunk().expect("a zlib stream ends in its checksum"));
        stream.truncate(stream.len() - size_of::<u32>());
        Ok(Self { stream, checksum, length })
    }

    /// Appends the next band. That band's block begins at a whole byte, so an empty stored block fills the gap before
    /// it: three zero bits, zeros up to a whole byte, and then the length 0 and its complement.
    fn join(mut self, next: &Self) -> Self {
        // The first bit of a block says that it is the last.
        self.stream[ZLIB_HEADER_BYTES] &= !1;
        // The deflater's code for the end of a block ends in a one. So the zeros above that bit are padding, and can
        // serve as the three bits if there are enough of them. Cargo.toml pins its version for this reason.
        if self.stream.last().is_some_and(|last| last.leading_zeros() < 3) {
            self.stream.push(0);
        }
        self.stream.extend([0, 0, 0xFF, 0xFF]);
        self.stream.extend(&next.stream[ZLIB_HEADER_BYTES..]);
        Self { checksum: self.checksum_with(next), length: self.length + next.length, stream: self.stream }
    }

    /// The checksum of both bands' rows. Its low half is one plus the sum of all bytes, and its high half is the sum of
    /// the low half's values after each byte.
    fn checksum_with(&self, next: &Self) -> u32 {
        const MODULUS: u64 = 65_521;
        let halves = |checksum: u32| (u64::from(checksum & 0xFFFF), u64::from(checksum >> 16));
        let ((low, high), (next_low, next_high)) = (halves(self.checksum), halves(next.checksum));
        let own_sum = low + MODULUS - 1;
        let low = (own_sum + next_low) % MODULUS;
        let high = (high + next_high + own_sum * next.length as u64) % MODULUS;
        (high << 16 | low) as u32
    }

    fn finish(mut self) -> Vec<u8> {
        self.stream.extend(self.checksum.to_be_bytes());
        self.stream
    }
}

/// Writes how far each byte of a row is from its prediction.
fn filter(row: &[u8], above: &[u8], filtered: &mut [u8]) {
    for index in 0..BYTES_PER_PIXEL {
        filtered[index] = row[index].wrapping_sub(above[index]);
    }
    let neighbours = row.iter().zip(&above[BYTES_PER_PIXEL..]).zip(above);
    let bytes = filtered[BYTES_PER_PIXEL..].iter_mut().zip(&row[BYTES_PER_PIXEL..]);
    for ((filtered, byte), ((&left, &up), &corner)) in bytes.zip(neighbours) {
        *filtered = byte.wrapping_sub(predict(left, up, corner));
    }
}

/// Paeth's predictor: the neighbour that is nearest to `left + up - corner`. It is written without wider integers, so
/// that the processor can do 16 bytes at a time.
fn predict(left: u8, up: u8, corner: u8) -> u8 {
    let (left_error, up_error) = (up.abs_diff(corner), left.abs_diff(corner));
    // If both neighbours are on one side of the corner, its error is the sum of theirs, so it cannot win.
    let corner_error = if (left < corner) == (up < corner) { u8::MAX } else { left_error.abs_diff(up_error) };
    let (nearer, error) = if left_error <= up_error { (left, left_error) } else { (up, up_error) };
    if error <= corner_error { nearer } else { corner }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn noise(count: usize, seed: u64) -> Vec<u8> {
        (0..count).map(|place| xxhash_rust::xxh3::xxh3_64_with_seed(&place.to_le_bytes(), seed) as u8).collect()
    }

    #[test]
    fn joined_bands_are_one_valid_stream_wherever_the_first_ends() {
        let mut paddings = std::collections::BTreeSet::new();
        for seed in 0..200 {
            let rgb = noise(30 * 9, seed);
            let band = |rows| Band::compress(&rgb, 30, rows).unwrap();
            paddings.insert(band(0..4).stream.last().unwrap().leading_zeros());
            // This decoder shares no code with the deflater, and it verifies the checksum.
            let inflate = |band: Band| {
                let mut rows = Vec::new();
                flate2::read::ZlibDecoder::new(&*band.finish()).read_to_end(&mut rows).unwrap();
                rows
            };
            assert_eq!(inflate(band(0..4).join(&band(4..9))), inflate(band(0..9)));
        }
        assert_eq!(paddings, (0..8).collect());
    }

    #[test]
    fn a_file_decodes_to_the_same_pixels() {
        for (width, height) in [(1, 1), (7, 3), (640, 481), (200_000, 1), (1, 200_000)] {
            for rgb in [noise(width * height * 3, 0), vec![255; width * height * 3]] {
                let file = encode(&rgb, width as u32).unwrap();
                assert!(image::load_from_memory(&file).unwrap().into_bytes() == rgb, "{width}x{height}");
            }
        }
    }
}
