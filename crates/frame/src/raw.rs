//! Decodes `sensor_msgs/Image`. All geometry is checked before a pixel is read.
//!
//! [`Plane`] does that check, and strips the padding from the rows. [`RawSamples`] then reads the bytes as numbers.

use bytes::Bytes;
use yuv::{YuvBiPlanarImage, YuvConversionMode, YuvPackedImage, YuvRange, YuvStandardMatrix};

use super::bit_depth::RawSamples;
use super::encoding::{Encoding, SampleType, Yuv};
use super::{Channel, Decoded, DepthMap, FrameError, Pixels, RawLayout, bayer, check_decoded_bytes, check_size};

/// Checks the encoding, the size and the length of the buffer, and returns the width and height.
pub fn check(layout: &RawLayout, data: &Bytes) -> Result<(u32, u32), FrameError> {
    Plane::split(layout, Encoding::parse(&layout.encoding, Channel::Unstated)?, data)?;
    Ok((layout.width, layout.height))
}

/// Converts the frame to RGB, or to a depth map.
pub fn decode(layout: &RawLayout, data: &Bytes, channel: Channel) -> Result<Decoded, FrameError> {
    let encoding = Encoding::parse(&layout.encoding, channel)?;
    let (plane, chroma) = Plane::split(layout, encoding, data)?;
    let RawLayout { width, height, big_endian, .. } = *layout;
    let samples = RawSamples { bytes: plane.without_padding(), big_endian };

    if let Encoding::Interleaved { sample, channels: 1, .. } = encoding
        && let Some(greys) = samples.stretched(sample, channel == Channel::Thermal)
    {
        return Ok(Decoded::Stretched(Pixels::new(width, height, to_rgb(greys.into(), 1, false))));
    }
    let rgb = match encoding {
        Encoding::Depth(SampleType::U16) => {
            return Ok(Decoded::Depth(DepthMap::from_millimetres(width, height, samples.u16s())));
        }
        Encoding::Depth(sample) => {
            return Ok(Decoded::Depth(DepthMap::from_metres(width, height, samples.floats(sample))));
        }
        Encoding::Interleaved { sample, channels, blue_first } => {
            to_rgb(samples.to_8_bits(sample, channels), channels, blue_first)
        }
        Encoding::Bayer(sample, mosaic) => {
            bayer::demosaic(&samples.to_8_bits(sample, 1), width as usize, height as usize, mosaic).into()
        }
        Encoding::Yuv(kind) => from_yuv(kind, &samples.bytes, chroma, width, height)?,
    };
    Ok(Decoded::Colour(Pixels::new(width, height, rgb)))
}

/// Whether a YUYV frame is labelled UYVY, or the reverse.
///
/// In such a frame, the bytes that should be U and V are really the brightness of two neighbouring pixels, so they are
/// nearly equal to each other and far from the neutral 128. The two bytes that should be Y are really U and V, so they
/// are nearer to 128, or differ far more from each other.
pub fn has_swapped_luma(layout: &RawLayout, data: &Bytes) -> bool {
    let luma_at = match Encoding::parse(&layout.encoding, Channel::Unstated) {
        Ok(Encoding::Yuv(Yuv::Yuyv)) => 0,
        Ok(Encoding::Yuv(Yuv::Uyvy)) => 1,
        _ => return false,
    };
    let Ok((_, rows)) = sample_rows(layout, data, 8) else { return false };
    let sum = |measure: &dyn Fn(&[u8; 4]) -> u8| {
        rows.as_chunks().0.iter().map(|pair| usize::from(measure(pair))).sum::<usize>()
    };
    let from_grey = |at: usize| sum(&|pair| pair[at].abs_diff(128)) + sum(&|pair| pair[at + 2].abs_diff(128));
    let chroma_at = 1 - luma_at;
    let between_chromas = sum(&|pair| pair[chroma_at].abs_diff(pair[chroma_at + 2]));
    let between_lumas = sum(&|pair| pair[luma_at].abs_diff(pair[luma_at + 2]));
    let luma_is_like_chroma = from_grey(luma_at) <= from_grey(chroma_at) || between_chromas * 16 < between_lumas;
    luma_is_like_chroma && between_chromas * 16 < from_grey(chroma_at)
}

/// Whether the rows seem to be padded though `step` says that they are not: the buffer is too long for the stated step,
/// but divides exactly into longer rows of a multiple of 32 bytes.
pub fn has_hidden_padding(layout: &RawLayout, data: &Bytes) -> bool {
    /// A driver may round its buffer up to a whole page of memory, so this much excess means nothing.
    const PAGE: usize = 4096;
    let (step, rows) = (layout.step as usize, layout.height as usize);
    let is_planar = matches!(
        Encoding::parse(&layout.encoding, Channel::Unstated),
        Ok(Encoding::Yuv(Yuv::Nv12 | Yuv::Nv21 | Yuv::Nv24))
    );
    let fits = |step: usize| data.len().is_multiple_of(step) && data.len() / step >= rows;
    let mut padded_steps = ((step + 1).next_multiple_of(32)..step + 256).step_by(32);
    !is_planar && data.len() > step * rows + PAGE && !fits(step) && padded_steps.any(fits)
}

/// Copies `count` evenly spaced rows. Single rows of a Bayer or planar YUV frame do not have enough data for colour, so
/// they are relabelled as grey.
pub fn sample_rows(layout: &RawLayout, data: &Bytes, count: u32) -> Result<(RawLayout, Vec<u8>), FrameError> {
    let encoding = Encoding::parse(&layout.encoding, Channel::Unstated)?;
    let (plane, _) = Plane::split(layout, encoding, data)?;
    let height = count.min(layout.height);
    let mut rows = Vec::with_capacity(plane.row_bytes * height as usize);
    for index in 0..height {
        let start = (index * layout.height / height) as usize * plane.step;
        rows.extend_from_slice(&plane.data[start..start + plane.row_bytes]);
    }
    let name = match encoding {
        Encoding::Bayer(SampleType::U16, _) => "mono16",
        Encoding::Bayer(..) | Encoding::Yuv(Yuv::Nv12 | Yuv::Nv21 | Yuv::Nv24) => "mono8",
        _ => &layout.encoding,
    };
    Ok((RawLayout { height, encoding: name.into(), step: plane.row_bytes as u32, ..*layout }, rows))
}

/// Rows that are known to lie within their buffer.
struct Plane {
    data: Bytes,
    step: usize,
    /// The length of a row without its padding.
    row_bytes: usize,
    rows: usize,
}

impl Plane {
    fn new(data: &Bytes, start: usize, step: usize, row: usize, rows: usize) -> Result<Self, FrameError> {
        if step < row {
            return Err(FrameError::ShortStep { step, row });
        }
        // The last row needs no padding.
        let needed = start.saturating_add(step.saturating_mul(rows - 1)).saturating_add(row);
        if data.len() < needed {
            return Err(FrameError::ShortBuffer { actual: data.len(), needed });
        }
        Ok(Self { data: data.slice(start..needed), step, row_bytes: row, rows })
    }

    /// The frame's first plane, and its chroma plane if it has one.
    fn split(layout: &RawLayout, encoding: Encoding, data: &Bytes) -> Result<(Self, Option<Self>), FrameError> {
        check_size(layout.width, layout.height)?;
        let (width, height) = (layout.width as usize, layout.height as usize);
        let row = encoding.row_bytes(width);
        let step = layout.step as usize;
        check_decoded_bytes(encoding.decoded_row_bytes(width) as u64 * height as u64)?;

        let (chroma_row, chroma_rows, chroma_steps) = match encoding {
            Encoding::Yuv(Yuv::Nv12 | Yuv::Nv21) => (width.next_multiple_of(2), height.div_ceil(2), 1),
            Encoding::Yuv(Yuv::Nv24) => (width * 2, height, 2),
            _ => return Ok((Self::new(data, 0, step, row, height)?, None)),
        };
        // Drivers disagree on the step of planar frames. Some give the step of the luma plane. Others choose it so that
        // step x height is the size of the whole buffer, which we recognise by the buffer having no room for padding.
        let unpadded = row * height + chroma_row * chroma_rows;
        let step = if data.len() == unpadded && step > row { row } else { step };
        let luma = Self::new(data, 0, step, row, height)?;
        let chroma_step = step.saturating_mul(chroma_steps).max(chroma_row);
        let chroma = Self::new(data, step.saturating_mul(height), chroma_step, chroma_row, chroma_rows)?;
        Ok((luma, Some(chroma)))
    }

    fn without_padding(self) -> Bytes {
        if self.step == self.row_bytes {
            return self.data;
        }
        let mut packed = Vec::with_capacity(self.row_bytes * self.rows);
        for row in self.data.chunks(self.step) {
            packed.extend_from_slice(&row[..self.row_bytes]);
        }
        packed.into()
    }
}

fn to_rgb(samples: Bytes, channels: usize, blue_first: bool) -> Bytes {
    fn reorder<const N: usize>(samples: &[u8], pick: impl Fn(&[u8; N]) -> [u8; 3]) -> Bytes {
        samples.as_chunks().0.iter().map(pick).collect::<Vec<_>>().into_flattened().into()
    }
    match (channels, blue_first) {
        (1, _) => reorder(&samples, |&[grey]| [grey; 3]),
        (3, false) => samples,
        (3, true) => reorder(&samples, |&[b, g, r]| [r, g, b]),
        (_, false) => reorder(&samples, |&[r, g, b, _]| [r, g, b]),
        (_, true) => reorder(&samples, |&[b, g, r, _]| [r, g, b]),
    }
}

/// Converts to RGB as limited-range BT.601, which is what webcams send and `cv_bridge` assumes. `first` is the packed
/// data, or the luma plane if there is a `chroma` plane.
fn from_yuv(kind: Yuv, first: &[u8], chroma: Option<Plane>, width: u32, height: u32) -> Result<Bytes, FrameError> {
    let (range, matrix, mode) = (YuvRange::Limited, YuvStandardMatrix::Bt601, YuvConversionMode::Balanced);
    let uv_stride = chroma.as_ref().map_or(0, |plane| plane.row_bytes as u32);
    let chroma = chroma.map(Plane::without_padding).unwrap_or_default();
    let packed = YuvPackedImage { yuy: first, yuy_stride: width.next_multiple_of(2) * 2, width, height };
    let planar = YuvBiPlanarImage { y_plane: first, y_stride: width, uv_plane: &chroma, uv_stride, width, height };

    let stride = width * 3;
    let mut rgb = vec![0; stride as usize * height as usize];
    match kind {
        Yuv::Uyvy => yuv::uyvy422_to_rgb(&packed, &mut rgb, stride, range, matrix),
        Yuv::Yuyv => yuv::yuyv422_to_rgb(&packed, &mut rgb, stride, range, matrix),
        Yuv::Nv12 => yuv::yuv_nv12_to_rgb(&planar, &mut rgb, stride, range, matrix, mode),
        Yuv::Nv21 => yuv::yuv_nv21_to_rgb(&planar, &mut rgb, stride, range, matrix, mode),
        Yuv::Nv24 => yuv::yuv_nv24_to_rgb(&planar, &mut rgb, stride, range, matrix, mode),
    }
    .map_err(|error| FrameError::corrupt("YUV", error))?;
    Ok(rgb.into())
}
