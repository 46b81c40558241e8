//! Decodes `sensor_msgs/CompressedImage`.
//!
//! Format strings vary from driver to driver, so the bytes decide the file type. The string
//! only says what the file's channels were before compression: depth, a Bayer mosaic or a picture.
//!
//! [`PictureFile::sniff`] finds the file type, on which both [`check`] and [`decode`] then branch.

use std::io::Cursor;

use bytes::Bytes;
use image::{DynamicImage, ImageDecoder, ImageFormat, metadata::Orientation};
use tiff::decoder::DecodingResult;
use zune_core::{bytestream::ZCursor, colorspace::ColorSpace, options::DecoderOptions};
use zune_jpeg::JpegDecoder;

use super::limits::{check_jpegs_in_tiff, open_image};
use super::{Channel, Decoded, DepthMap, FrameError, Pixels, RawLayout, check_size, raw, rvl, video, zstd};

/// The format code and two quantisation constants that precede a compressedDepth payload.
const DEPTH_HEADER: usize = 12;

/// The type of file in a message, with its bytes. For compressedDepth, those are the bytes after the header.
enum PictureFile<'a> {
    Jpeg(&'a [u8]),
    Lossless(ImageFormat, &'a [u8]),
    /// One channel of floats, which `image` does not read.
    FloatTiff(&'a [u8]),
    DepthPng(&'a [u8]),
    DepthRvl(&'a [u8]),
    Zstd,
}

impl<'a> PictureFile<'a> {
    fn sniff(format: &str, data: &'a [u8]) -> Result<Self, FrameError> {
        let payload = data.get(DEPTH_HEADER..).unwrap_or_default();
        match image::guess_format(data) {
            _ if data.is_empty() => Err(FrameError::NoData),
            _ if format == "zstd" => Ok(Self::Zstd),
            Ok(ImageFormat::Jpeg) => Ok(Self::Jpeg(data)),
            Ok(ImageFormat::Tiff) if open_float_tiff(data).is_ok() => Ok(Self::FloatTiff(data)),
            Ok(file @ (ImageFormat::Png | ImageFormat::Tiff)) => Ok(Self::Lossless(file, data)),
            _ if matches!(image::guess_format(payload), Ok(ImageFormat::Png)) => Ok(Self::DepthPng(payload)),
            _ if format.contains("rvl") => Ok(Self::DepthRvl(payload)),
            _ if video::is_h264(format) => Err(FrameError::NoKeyframe),
            _ if video::is_other_codec(format) => Err(FrameError::UnsupportedVideo(format!("{format:.64}"))),
            _ => Err(FrameError::UnknownFormat(format.chars().take(64).collect())),
        }
    }
}

/// Reads only the file's headers, and returns its width and height.
pub fn check(format: &str, data: &[u8]) -> Result<(u32, u32), FrameError> {
    match PictureFile::sniff(format, data)? {
        PictureFile::Jpeg(file) => open_jpeg(file).map(|(_, size)| size),
        PictureFile::Lossless(kind, file) => Ok(open_lossless(kind, file)?.dimensions()),
        PictureFile::FloatTiff(file) => {
            open_float_tiff(file).and_then(|(_, (width, height))| check_size(width, height))
        }
        PictureFile::DepthPng(file) => Ok(open_lossless(ImageFormat::Png, file)?.dimensions()),
        PictureFile::DepthRvl(payload) => rvl::size(payload),
        PictureFile::Zstd => zstd::split(data).map(|(layout, _)| (layout.width, layout.height)),
    }
}

/// Decodes the file. `format` is the message's format string.
pub fn decode(format: &str, data: &[u8], channel: Channel) -> Result<Decoded, FrameError> {
    let original = original_encoding(format);
    match PictureFile::sniff(format, data)? {
        PictureFile::Jpeg(file) => {
            let (mut decoder, (width, height)) = open_jpeg(file)?;
            let rgb = decoder.decode().map_err(|error| FrameError::corrupt("JPEG", error))?;
            if is_mosaic(format) && decoder.input_colorspace() == Some(ColorSpace::Luma) {
                let mosaic = rgb.into_iter().step_by(3).collect();
                return decode_as(&original.replace("16", "8"), width, height, mosaic, channel);
            }
            if is_red_and_blue_swapped(format) {
                return decode_as("bgr8", width, height, rgb, channel);
            }
            Ok(Decoded::Colour(Pixels::new(width, height, rgb.into())))
        }
        PictureFile::Lossless(kind, file) => {
            let image = read_lossless(kind, file)?;
            let (width, height) = (image.width(), image.height());
            let swapped = is_red_and_blue_swapped(format);
            let (encoding, samples) = match image {
                DynamicImage::ImageLuma8(_) if is_mosaic(format) => (original, image.into_bytes()),
                DynamicImage::ImageLuma16(_) if is_mosaic(format) || original == "16UC1" => {
                    (original, image.into_bytes())
                }
                DynamicImage::ImageLuma8(_) => ("mono8", image.into_bytes()),
                DynamicImage::ImageLuma16(_) => ("mono16", image.into_bytes()),
                DynamicImage::ImageRgb16(_) | DynamicImage::ImageRgba16(_) => {
                    (if swapped { "bgr16" } else { "rgb16" }, DynamicImage::from(image.into_rgb16()).into_bytes())
                }
                _ => (if swapped { "bgr8" } else { "rgb8" }, image.into_rgb8().into_raw()),
            };
            decode_as(encoding, width, height, samples, channel)
        }
        PictureFile::FloatTiff(file) => {
            let (mut decoder, (width, height)) = open_float_tiff(file)?;
            check_size(width, height)?;
            check_jpegs_in_tiff(file)?;
            let DecodingResult::F32(values) = decoder.read_image().map_err(bad_tiff)? else {
                return Err(bad_tiff("its 32-bit samples are not floats"));
            };
            decode_as("32FC1", width, height, values.into_iter().flat_map(f32::to_ne_bytes).collect(), channel)
        }
        PictureFile::DepthPng(file) => {
            let DynamicImage::ImageLuma16(image) = read_lossless(ImageFormat::Png, file)? else {
                return Err(FrameError::corrupt("compressedDepth", "its PNG is not 16-bit grey"));
            };
            Ok(dequantise(original, data, image.dimensions(), image.into_raw()))
        }
        PictureFile::DepthRvl(payload) => Ok(dequantise(original, data, rvl::size(payload)?, rvl::decode(payload)?)),
        PictureFile::Zstd => zstd::decode(data, channel),
    }
}

/// Whether the data is a JPEG that a viewer would show just as we decode it. That is not so for a Bayer mosaic, for
/// swapped red and blue, or for a file with an EXIF rotation, which viewers apply and we ignore.
pub fn is_plain_jpeg(format: &str, data: &[u8]) -> bool {
    !is_mosaic(format)
        && !is_red_and_blue_swapped(format)
        && open_jpeg(data).is_ok_and(|(decoder, _)| {
            let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
            orientation.is_none_or(|turn| turn == Orientation::NoTransforms)
        })
}

/// The JPEG at the start of a buffer, without the zeros that pad it. Raw pixels can begin like a
/// JPEG by chance, so its headers must parse too.
pub fn embedded_jpeg(data: &[u8]) -> Option<&[u8]> {
    if !data.starts_with(&[0xFF, 0xD8, 0xFF]) {
        return None;
    }
    let file = &data[..=data.iter().rposition(|&byte| byte != 0)?];
    read_jpeg_headers(file).is_ok().then_some(file)
}

/// Whether the publisher gave RGB to OpenCV's encoder, which assumes BGR. A format string with `compressed rgb` says
/// so. For TIFF, image_transport does this to any RGB frame, and names no encoding after `compressed`.
fn is_red_and_blue_swapped(format: &str) -> bool {
    format.contains("compressed rgb")
        || (original_encoding(format).starts_with("rgb") && format.ends_with("; tiff compressed "))
}

/// The encoding that a format string such as `rgb8; jpeg compressed bgr8` starts with.
pub fn original_encoding(format: &str) -> &str {
    format.split(';').next().unwrap_or_default().trim()
}

/// Whether the file still holds a Bayer mosaic. By default, image_transport converts a mosaic to grey before it writes
/// a JPEG, and says so at the end of the format: `bayer_rggb8; jpeg compressed mono8`.
fn is_mosaic(format: &str) -> bool {
    original_encoding(format).starts_with("bayer_") && !format.contains("compressed mono")
}

type Jpeg<'a> = JpegDecoder<ZCursor<&'a [u8]>>;

fn read_jpeg_headers(file: &[u8]) -> Result<Jpeg<'_>, FrameError> {
    let options = DecoderOptions::default()
        .set_strict_mode(false)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX)
        .jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
    decoder.decode_headers().map_err(|error| FrameError::corrupt("JPEG", error))?;
    // The headers are read leniently, because webcams leave harmless stray bytes between them. The pixel data is read
    // strictly, because a lenient decoder would paint missing parts grey and report success.
    decoder.set_options(options.set_strict_mode(true));
    Ok(decoder)
}

fn open_jpeg(file: &[u8]) -> Result<(Jpeg<'_>, (u32, u32)), FrameError> {
    let decoder = read_jpeg_headers(file)?;
    let (width, height) = decoder.dimensions().unwrap_or_default();
    let size = check_size(width as u32, height as u32)?;
    if !file.windows(2).rev().any(|marker| marker == [0xFF, 0xD9]) {
        return Err(FrameError::corrupt("JPEG", "it has no end marker"));
    }
    Ok((decoder, size))
}

type Tiff<'a> = tiff::decoder::Decoder<Cursor<&'a [u8]>>;

fn open_float_tiff(file: &[u8]) -> Result<(Tiff<'_>, (u32, u32)), FrameError> {
    let mut decoder = Tiff::new(Cursor::new(file)).map_err(bad_tiff)?;
    match (decoder.colortype().map_err(bad_tiff)?, decoder.dimensions().map_err(bad_tiff)?) {
        (tiff::ColorType::Gray(32), size) => Ok((decoder, size)),
        _ => Err(bad_tiff("it is not one channel of 32 bits")),
    }
}

fn bad_tiff(cause: impl ToString) -> FrameError {
    FrameError::corrupt("TIFF", cause)
}

fn open_lossless(kind: ImageFormat, file: &[u8]) -> Result<impl ImageDecoder, FrameError> {
    open_image(kind, file, unreadable(kind))
}

fn read_lossless(kind: ImageFormat, file: &[u8]) -> Result<DynamicImage, FrameError> {
    DynamicImage::from_decoder(open_lossless(kind, file)?).map_err(unreadable(kind))
}

fn unreadable(kind: ImageFormat) -> impl Fn(image::ImageError) -> FrameError {
    move |error| FrameError::corrupt(if kind == ImageFormat::Png { "PNG" } else { "TIFF" }, error)
}

/// Treats decompressed samples as a raw frame, so that they get the same conversions as one.
fn decode_as(
    encoding: &str,
    width: u32,
    height: u32,
    samples: Vec<u8>,
    channel: Channel,
) -> Result<Decoded, FrameError> {
    let step = (samples.len() / height as usize) as u32;
    let layout = RawLayout { width, height, encoding: encoding.into(), step, big_endian: cfg!(target_endian = "big") };
    raw::decode(&layout, &Bytes::from(samples), channel)
}

/// Converts compressedDepth values to distances. A `16UC1` frame is stored as plain millimetres. A `32FC1` frame is
/// stored as quantised inverse depth, with the two constants in the header of `data`.
fn dequantise(original: &str, data: &[u8], (width, height): (u32, u32), values: Vec<u16>) -> Decoded {
    Decoded::Depth(if original == "32FC1" {
        let words = data[..DEPTH_HEADER].as_chunks().0;
        let (a, b) = (f32::from_le_bytes(words[1]), f32::from_le_bytes(words[2]));
        let metres = values.into_iter().map(|value| if value == 0 { f32::NAN } else { a / (f32::from(value) - b) });
        DepthMap::from_metres(width, height, metres.collect())
    } else {
        DepthMap::from_millimetres(width, height, values)
    })
}
