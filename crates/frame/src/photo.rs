//! Decodes the picture files that people attach. Unlike frames, they may have an EXIF rotation or transparency.

use image::{DynamicImage, ImageDecoder, ImageError};

use super::limits::open_image;
use super::{FrameError, Pixels};

/// Reads a PNG, JPEG, TIFF or WebP file: upright, and on white where it was transparent.
pub fn decode_photo(file: &[u8]) -> Result<Pixels, FrameError> {
    let unreadable = |error: ImageError| FrameError::NotAPhoto(error.to_string());
    let format = image::guess_format(file).map_err(unreadable)?;
    let mut decoder = open_image(format, file, unreadable)?;
    let orientation = decoder.orientation().map_err(unreadable)?;
    let mut photo = DynamicImage::from_decoder(decoder).map_err(unreadable)?;
    photo.apply_orientation(orientation);
    let (width, height) = (photo.width(), photo.height());
    let rgb = if photo.has_alpha() {
        photo.into_rgba8().pixels().flat_map(|pixel| on_white(pixel.0)).collect()
    } else {
        photo.into_rgb8().into_raw()
    };
    Ok(Pixels::new(width, height, rgb.into()))
}

fn on_white(rgba: [u8; 4]) -> [u8; 3] {
    let [red, green, blue, alpha] = rgba.map(u16::from);
    [red, green, blue].map(|value| (value * alpha / 255 + 255 - alpha) as u8)
}
