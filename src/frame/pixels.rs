//! 8-bit RGB pictures: cropping, scaling, and writing PNG and JPEG.

use std::fmt;

use bytes::Bytes;
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer, pixels::U8x3};
use image::{ExtendedColorType, codecs::jpeg::JpegEncoder};

use super::{Frame, RawLayout};

const JPEG_QUALITY: u8 = 85;

/// An RGB picture without padding. Cloning it shares the pixels.
#[derive(Clone, PartialEq, Eq)]
pub struct Pixels {
    width: u32,
    height: u32,
    rgb: Bytes,
}

/// A rectangle, in pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Region {
    pub left: u32,
    pub top: u32,
    pub width: u32,
    pub height: u32,
}

/// The files that models accept everywhere.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileFormat {
    /// Lossless.
    Png,
    /// Several times smaller.
    Jpeg,
}

impl FileFormat {
    /// The name that ROS and the providers use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Png => "png",
            Self::Jpeg => "jpeg",
        }
    }

    /// The media type.
    pub fn mime(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
        }
    }
}

impl Region {
    /// All of a picture of this size.
    pub fn whole((width, height): (u32, u32)) -> Self {
        Self { left: 0, top: 0, width, height }
    }
}

impl Pixels {
    /// # Panics
    /// If the picture is empty, or `rgb` is not three bytes for each pixel.
    pub fn new(width: u32, height: u32, rgb: Bytes) -> Self {
        assert!(!rgb.is_empty() && rgb.len() == width as usize * height as usize * 3);
        Self { width, height, rgb }
    }

    /// Width and height.
    pub fn size(&self) -> (u32, u32) {
        (self.width, self.height)
    }

    /// The width or the height, whichever is larger.
    pub fn longest_side(&self) -> u32 {
        self.width.max(self.height)
    }

    /// The pixels, row by row.
    pub fn rgb(&self) -> &[u8] {
        &self.rgb
    }

    /// # Panics
    /// If the region is empty or leaves the picture.
    pub fn crop(&self, region: Region) -> Self {
        if region == Region::whole(self.size()) {
            return self.clone();
        }
        let columns = region.left as usize * 3..(region.left + region.width) as usize * 3;
        let rows = self.rgb.chunks(self.width as usize * 3).skip(region.top as usize).take(region.height as usize);
        let rgb = rows.map(|row| &row[columns.clone()]).collect::<Vec<_>>().concat();
        Self::new(region.width, region.height, rgb.into())
    }

    /// The size that [`Self::fit`] gives.
    pub fn size_to_fit(&self, max_side: u32) -> (u32, u32) {
        size_to_fit(self.size(), max_side)
    }

    /// Scales down, keeping the aspect, until no side is longer than `max_side`. Zero is no limit.
    pub fn fit(&self, max_side: u32) -> Self {
        self.resize(self.size_to_fit(max_side))
    }

    /// Scales to a width and a height, which must not be zero.
    pub fn resize(&self, (width, height): (u32, u32)) -> Self {
        if (width, height) == self.size() {
            return self.clone();
        }
        let mut rgb = vec![0; width as usize * height as usize * 3];
        let source = TypedImageRef::<U8x3>::from_buffer(self.width, self.height, &self.rgb).expect("checked in `new`");
        let mut target = TypedImage::<U8x3>::from_buffer(width, height, &mut rgb).expect("allocated to fit");
        // Hamming is as cheap as bilinear, and keeps small print sharper.
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Hamming));
        Resizer::new().resize_typed(&source, &mut target, &options).expect("no crop box is given");
        Self::new(width, height, rgb.into())
    }

    /// The picture as an `rgb8` frame, which shares its pixels.
    pub fn into_frame(self) -> Frame {
        let Self { width, height, rgb } = self;
        Frame::raw(RawLayout { width, height, encoding: "rgb8".into(), step: width * 3, big_endian: false }, rgb)
    }

    /// Writes the picture as a file.
    pub fn encode(&self, format: FileFormat) -> Bytes {
        if format == FileFormat::Jpeg {
            return self.encode_jpeg(JPEG_QUALITY);
        }
        let mut file = Vec::new();
        self.write_png(&mut file).expect("the size is valid, and memory takes any write");
        file.into()
    }

    /// Writes a JPEG of a quality from 1 to 100.
    pub fn encode_jpeg(&self, quality: u8) -> Bytes {
        let mut file = Vec::new();
        JpegEncoder::new_with_quality(&mut file, quality)
            .encode(&self.rgb, self.width, self.height, ExtendedColorType::Rgb8)
            .expect("the size is valid, and memory takes any write");
        file.into()
    }

    fn write_png(&self, file: &mut Vec<u8>) -> Result<(), png::EncodingError> {
        let mut encoder = png::Encoder::new(file, self.width, self.height);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        // On photos, trying every filter on every row takes a sixth longer and saves under 4%.
        encoder.set_filter(png::Filter::Paeth);
        encoder.write_header()?.write_image_data(&self.rgb)
    }
}

/// A size, scaled down until no side is longer than `max_side`. Zero is no limit.
pub fn size_to_fit((width, height): (u32, u32), max_side: u32) -> (u32, u32) {
    let longest = width.max(height);
    if max_side == 0 || longest <= max_side {
        return (width, height);
    }
    let scale = |side: u32| ((f64::from(side) * f64::from(max_side) / f64::from(longest)).round() as u32).max(1);
    (scale(width), scale(height))
}

impl fmt::Debug for Pixels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pixels({}x{})", self.width, self.height)
    }
}
