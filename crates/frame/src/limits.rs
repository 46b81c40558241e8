//! How large a picture may be. Decoders check the size that a file states against these limits before they allocate.

use std::io::Cursor;

use image::{ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};
use tiff::tags::{CompressionMethod, Tag};

use super::FrameError;

/// The longest side that a frame may have.
pub const MAX_SIDE: u32 = 16_384;
/// The most pixels that a frame may have. 8K is 33 million.
pub const MAX_PIXELS: u64 = 8192 * 8192;
/// The most bytes that one frame, photo, bag message or bag chunk may decode to.
pub const MAX_DECODED_BYTES: u64 = 256 << 20;
/// The most that opening a PNG may allocate. Its colour profile is decompressed then, before we can check any size.
const MAX_PNG_METADATA_BYTES: u64 = 16 << 20;

/// Returns the width and height unchanged, or an error if the picture is empty or past the limits.
pub fn check_size(width: u32, height: u32) -> Result<(u32, u32), FrameError> {
    if width == 0 || height == 0 {
        Err(FrameError::Empty { width, height })
    } else if width.max(height) > MAX_SIDE || u64::from(width) * u64::from(height) > MAX_PIXELS {
        Err(FrameError::TooLarge { width, height })
    } else {
        Ok((width, height))
    }
}

/// Refuses more than [`MAX_DECODED_BYTES`].
pub fn check_decoded_bytes(bytes: u64) -> Result<(), FrameError> {
    if bytes > MAX_DECODED_BYTES { Err(FrameError::TooManyBytes(bytes)) } else { Ok(()) }
}

/// Opens a file with the `image` crate, if it is within the limits.
pub fn open_image(
    format: ImageFormat,
    file: &[u8],
    unreadable: impl Fn(ImageError) -> FrameError,
) -> Result<impl ImageDecoder, FrameError> {
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    if format == ImageFormat::Png {
        let mut limits = Limits::default();
        limits.max_alloc = Some(MAX_PNG_METADATA_BYTES);
        reader.limits(limits);
    }
    let decoder = reader.into_decoder().map_err(unreadable)?;
    let (width, height) = decoder.dimensions();
    check_size(width, height)?;
    check_decoded_bytes(decoder.total_bytes())?;
    check_jpegs_in_tiff(file)?;
    Ok(decoder)
}

/// Checks the size of each JPEG inside a TIFF. The strips of a TIFF can be JPEGs, and the decoder allocates for the
/// size that each JPEG states, however small the TIFF says it is. Other files pass.
pub fn check_jpegs_in_tiff(file: &[u8]) -> Result<(), FrameError> {
    let compression = tiff::decoder::Decoder::new(Cursor::new(file))
        .and_then(|mut decoder| decoder.get_tag_unsigned::<u16>(Tag::Compression));
    if compression.ok() != Some(CompressionMethod::ModernJPEG.to_u16()) {
        return Ok(());
    }
    for bytes in file.array_windows() {
        // A JPEG's frame header: its marker, its length, 8 bits a sample, the height and the width.
        if let [0xFF, 0xC0..=0xC2, 0, _, 8, h1, h0, w1, w0] = *bytes {
            check_size(u16::from_be_bytes([w1, w0]).into(), u16::from_be_bytes([h1, h0]).into())?;
        }
    }
    Ok(())
}
