//! 8-bit RGB pictures: cropping, scaling, and writing PNG and JPEG.
//!
//! [`Pixels`] is the picture. A [`Region`] is a rectangle within it, and [`FileFormat`] is what it can be encoded as.

use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer, pixels::U8x3};
use glam::DVec2;

use super::{Frame, RawLayout, png_writer};

const JPEG_QUALITY: u8 = 85;
/// Pictures of at least this many bytes are scaled on two threads. Scaling takes a third of the time that we spend on a
/// question, and from this size on a second thread saves more than it costs to start.
const BYTES_FOR_TWO_THREADS: usize = 4_000_000;

/// An RGB picture without padding. Cloning it shares the pixels.
#[derive(Clone, PartialEq, Eq)]
pub struct Pixels {
    width: u32,
    height: u32,
    rgb: Bytes,
}

/// A rectangle, in pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Region {
    pub left: u32,
    pub top: u32,
    pub width: u32,
    pub height: u32,
}

/// The file formats that every model provider accepts.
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

    /// The smallest region that holds both.
    pub fn union(self, other: Self) -> Self {
        let (left, top) = (self.left.min(other.left), self.top.min(other.top));
        let right = (self.left + self.width).max(other.left + other.width);
        let bottom = (self.top + self.height).max(other.top + other.height);
        Self { left, top, width: right - left, height: bottom - top }
    }

    /// The top left and the bottom right corner.
    pub fn corners(self) -> [DVec2; 2] {
        let top_left = DVec2::new(self.left.into(), self.top.into());
        [top_left, top_left + DVec2::new(self.width.into(), self.height.into())]
    }

    /// The point in its middle.
    pub fn centre(self) -> DVec2 {
        let [top_left, bottom_right] = self.corners();
        top_left.midpoint(bottom_right)
    }

    /// Its width or its height, whichever is larger.
    pub fn longest_side(self) -> u32 {
        self.width.max(self.height)
    }
}

impl Pixels {
    /// Wraps RGB bytes, row by row.
    ///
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

    /// The part of the picture within a region.
    ///
    /// # Panics
    /// If the region is empty or reaches outside the picture.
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
        let all_rows = f64::from(self.height);
        if self.rgb.len() < BYTES_FOR_TWO_THREADS || height == 1 {
            self.scale_rows(0.0..all_rows, width, &mut rgb);
        } else {
            let upper_height = height.div_ceil(2);
            let middle = all_rows * f64::from(upper_height) / f64::from(height);
            let (upper, lower) = rgb.split_at_mut(upper_height as usize * width as usize * 3);
            std::thread::scope(|scope| {
                scope.spawn(|| self.scale_rows(middle..all_rows, width, lower));
                self.scale_rows(0.0..middle, width, upper);
            });
        }
        Self::new(width, height, rgb.into())
    }

    /// Scales a range of source rows into `rgb`. The filter also reads the rows just outside the range, so two halves
    /// that are scaled separately meet without a seam.
    fn scale_rows(&self, rows: Range<f64>, width: u32, rgb: &mut [u8]) {
        let height = (rgb.len() / 3 / width as usize) as u32;
        let source = TypedImageRef::<U8x3>::from_buffer(self.width, self.height, &self.rgb).expect("checked in `new`");
        let mut target = TypedImage::<U8x3>::from_buffer(width, height, rgb).expect("allocated to fit");
        // For shrinking, Hamming is as cheap as bilinear and keeps small print sharper. But it enlarges each pixel to a
        // block, and a vision model then fails to recognise what it knows at once in a smooth picture.
        let filter = if width > self.width { FilterType::CatmullRom } else { FilterType::Hamming };
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter));
        let options = options.crop(0.0, rows.start, self.width.into(), rows.end - rows.start);
        Resizer::new().resize_typed(&source, &mut target, &options).expect("the rows lie in the picture");
    }

    /// The picture as an `rgb8` frame, which shares its pixels.
    pub fn into_frame(self) -> Frame {
        let Self { width, height, rgb } = self;
        Frame::raw(RawLayout { width, height, encoding: "rgb8".into(), step: width * 3, big_endian: false }, rgb)
    }

    /// Writes the picture as a file.
    pub fn encode(&self, format: FileFormat) -> Bytes {
        match format {
            FileFormat::Jpeg => self.encode_jpeg(JPEG_QUALITY),
            FileFormat::Png => png_writer::encode(&self.rgb, self.width).expect("memory takes any write").into(),
        }
    }

    /// Writes a JPEG of a quality from 1 to 100. Its colour has the full resolution, which keeps coloured print sharp.
    pub fn encode_jpeg(&self, quality: u8) -> Bytes {
        let mut file = self.write_jpeg(quality).expect("the size is valid, and memory takes any write");
        // The file may be kept for long, and its buffer can be twice its size.
        file.shrink_to_fit();
        file.into()
    }

    fn write_jpeg(&self, quality: u8) -> std::io::Result<Vec<u8>> {
        let mut encoder = mozjpeg::Compress::new(mozjpeg::ColorSpace::JCS_RGB);
        // This turns off all that MozJPEG has added to libjpeg-turbo, which makes files smaller at many times the cost.
        encoder.set_fastest_defaults();
        encoder.set_size(self.width as usize, self.height as usize);
        encoder.set_quality(quality.into());
        encoder.set_chroma_sampling_pixel_sizes((1, 1), (1, 1));
        let mut writer = encoder.start_compress(Vec::new())?;
        writer.write_scanlines(&self.rgb)?;
        writer.finish()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gradient_is_enlarged_to_a_gradient_and_not_to_steps() {
        let gradient = (0..6).flat_map(|x| [x * 40; 3]).collect();
        let enlarged = Pixels::new(6, 1, gradient).resize((24, 1));
        let middle: Vec<_> = enlarged.rgb().iter().step_by(3).skip(8).take(8).copied().collect();
        assert_eq!(middle, [65, 75, 85, 95, 105, 115, 125, 135]);
    }

    #[test]
    fn two_threads_give_the_pixels_that_one_does() {
        let noise = (0..1920 * 1081 * 3u32).map(|place| xxhash_rust::xxh3::xxh3_64(&place.to_le_bytes()) as u8);
        let picture = Pixels::new(1920, 1081, noise.collect());
        for (width, height) in [(1024, 576), (1024, 577), (960, 1081), (224, 224), (5, 3), (2, 1)] {
            let mut whole = vec![0; (width * height * 3) as usize];
            picture.scale_rows(0.0..1081.0, width, &mut whole);
            let in_halves = picture.resize((width, height));
            let largest = whole.iter().zip(in_halves.rgb()).map(|(a, b)| a.abs_diff(*b)).max().unwrap_or(0);
            assert!(largest <= 1, "{width}x{height}: {largest}");
        }
    }
}
