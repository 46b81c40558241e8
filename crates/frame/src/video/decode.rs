//! From the packets of a frame to its pixels.

use openh264::decoder::{DecodedYUV, Decoder};
use openh264::formats::YUVSource;
use yuv::{YuvPlanarImage, YuvRange, YuvStandardMatrix};

use super::{Format, VideoFrame};
use crate::{FrameError, Pixels};

/// A decoder part of the way through the packets of one keyframe.
pub struct PartialDecode {
    decoder: Decoder,
    keyframe: u64,
    packets: usize,
    pixels: Option<Pixels>,
}

impl VideoFrame {
    pub(crate) fn decode(&self) -> Result<Pixels, FrameError> {
        let mut shared = self.decoder.lock();
        let on_the_way = shared.take().filter(|at| at.keyframe == self.keyframe && at.packets <= self.packets.len());
        let mut at = match on_the_way {
            Some(position) => position,
            None => PartialDecode {
                decoder: Decoder::new().map_err(corrupt)?,
                keyframe: self.keyframe,
                packets: 0,
                pixels: None,
            },
        };
        for packet in &self.packets[at.packets..] {
            at.packets += 1;
            let picture = at.decoder.decode(packet).map_err(corrupt)?;
            if at.packets == self.packets.len() {
                at.pixels = picture.map(|picture| to_rgb(&picture, self.format)).transpose()?;
            }
        }
        let pixels = at.pixels.clone().filter(|pixels| pixels.size() == self.format.size);
        *shared = Some(at);
        pixels.ok_or_else(|| corrupt("its packet holds no whole picture"))
    }
}

fn to_rgb(picture: &DecodedYUV<'_>, format: Format) -> Result<Pixels, FrameError> {
    let (width, height) = picture.dimensions();
    let (y_stride, u_stride, v_stride) = picture.strides();
    let planes = YuvPlanarImage {
        y_plane: picture.y(),
        y_stride: y_stride as u32,
        u_plane: picture.u(),
        u_stride: u_stride as u32,
        v_plane: picture.v(),
        v_stride: v_stride as u32,
        width: width as u32,
        height: height as u32,
    };
    let range = if format.is_full_range { YuvRange::Full } else { YuvRange::Limited };
    let matrix = if format.is_bt709 { YuvStandardMatrix::Bt709 } else { YuvStandardMatrix::Bt601 };
    let mut rgb = vec![0; width * height * 3];
    yuv::yuv420_to_rgb(&planes, &mut rgb, planes.width * 3, range, matrix).map_err(corrupt)?;
    Ok(Pixels::new(planes.width, planes.height, rgb.into()))
}

fn corrupt(cause: impl ToString) -> FrameError {
    FrameError::corrupt("H.264", cause)
}
