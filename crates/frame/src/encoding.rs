//! Parses the encoding names of `sensor_msgs/image_encodings.hpp`.
//!
//! An [`Encoding`] says how the pixels are laid out, and aliases parse to the same value. [`SampleType`], [`Mosaic`]
//! and [`Yuv`] give its details.

use super::{Channel, FrameError};

/// How the bytes of a raw frame represent its pixels.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// One, three or four channels side by side. A fourth is alpha.
    Interleaved {
        sample: SampleType,
        channels: usize,
        blue_first: bool,
    },
    Depth(SampleType),
    Bayer(SampleType, Mosaic),
    Yuv(Yuv),
}

/// The number type of one channel of one pixel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SampleType {
    U8,
    I8,
    U16,
    I16,
    I32,
    F32,
    F64,
}

/// The colours of the top left 2x2 pixels of a Bayer frame, row by row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mosaic {
    Rggb,
    Bggr,
    Gbrg,
    Grbg,
}

/// UYVY and YUYV pack luma and chroma together. The NV layouts have a luma plane and then a chroma plane.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Yuv {
    Uyvy,
    Yuyv,
    Nv12,
    Nv21,
    Nv24,
}

impl SampleType {
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

impl Encoding {
    /// Parses a name in any case. `channel` decides whether an ambiguous encoding, such as `16UC1`, is depth.
    pub fn parse(name: &str, channel: Channel) -> Result<Self, FrameError> {
        let lower = name.trim().to_ascii_lowercase();
        Self::named(&lower, channel)
            .or_else(|| Self::opencv(&lower, channel))
            .ok_or_else(|| FrameError::UnknownEncoding(name.chars().take(64).collect()))
    }

    fn named(name: &str, channel: Channel) -> Option<Self> {
        match name {
            "uyvy" | "yuv422" => return Some(Self::Yuv(Yuv::Uyvy)),
            "yuyv" | "yuv422_yuy2" => return Some(Self::Yuv(Yuv::Yuyv)),
            "nv12" => return Some(Self::Yuv(Yuv::Nv12)),
            "nv21" => return Some(Self::Yuv(Yuv::Nv21)),
            "nv24" => return Some(Self::Yuv(Yuv::Nv24)),
            "mono16" if channel == Channel::Depth => return Some(Self::Depth(SampleType::U16)),
            _ => {}
        }
        let (family, sample) = match name.strip_suffix("16") {
            Some(family) => (family, SampleType::U16),
            None => (name.strip_suffix('8')?, SampleType::U8),
        };
        let interleaved = |channels, blue_first| Self::Interleaved { sample, channels, blue_first };
        Some(match family {
            "mono" => interleaved(1, false),
            "rgb" => interleaved(3, false),
            "rgba" => interleaved(4, false),
            "bgr" => interleaved(3, true),
            "bgra" => interleaved(4, true),
            "bayer_rggb" => Self::Bayer(sample, Mosaic::Rggb),
            "bayer_bggr" => Self::Bayer(sample, Mosaic::Bggr),
            "bayer_gbrg" => Self::Bayer(sample, Mosaic::Gbrg),
            "bayer_grbg" => Self::Bayer(sample, Mosaic::Grbg),
            _ => return None,
        })
    }

    /// Matrix types such as `8UC3`, whose colours are in OpenCV's order.
    fn opencv(name: &str, channel: Channel) -> Option<Self> {
        let (sample, channels) = name.split_once('c')?;
        let sample = match sample {
            "8u" => SampleType::U8,
            "8s" => SampleType::I8,
            "16u" => SampleType::U16,
            "16s" => SampleType::I16,
            "32s" => SampleType::I32,
            "32f" => SampleType::F32,
            "64f" => SampleType::F64,
            _ => return None,
        };
        let channels = match channels {
            "" | "1" => 1,
            "3" => 3,
            "4" => 4,
            _ => return None,
        };
        let can_be_depth = channels == 1 && matches!(sample, SampleType::U16 | SampleType::F32 | SampleType::F64);
        Some(if can_be_depth && !matches!(channel, Channel::Intensity | Channel::Thermal) {
            Self::Depth(sample)
        } else {
            Self::Interleaved { sample, channels, blue_first: true }
        })
    }

    /// The memory that one row takes during decoding. Signed 8- and 16-bit samples are widened to floats, and so take
    /// more than in the message.
    pub fn decoded_row_bytes(self, width: usize) -> usize {
        match self {
            Self::Interleaved { sample: SampleType::I8 | SampleType::I16, channels, .. } => {
                width * channels * size_of::<f32>()
            }
            _ => self.row_bytes(width),
        }
    }

    /// The bytes of one row without padding; for planar YUV, of the luma plane.
    pub fn row_bytes(self, width: usize) -> usize {
        match self {
            Self::Interleaved { sample, channels, .. } => width * channels * sample.bytes(),
            Self::Depth(sample) | Self::Bayer(sample, _) => width * sample.bytes(),
            Self::Yuv(Yuv::Uyvy | Yuv::Yuyv) => width.next_multiple_of(2) * 2,
            Self::Yuv(Yuv::Nv12 | Yuv::Nv21 | Yuv::Nv24) => width,
        }
    }
}
