//! Decodes the packets of a [`VideoFrame`] with OpenH264.
//!
//! The decoder is kept between frames as a [`PartialDecode`], so that frames decoded in order do not each start again
//! from the keyframe.

use openh264::decoder::{DecodedYUV, Decoder};
use openh264::formats::YUVSource;
use yuv::{YuvPlanarImage, YuvRange, YuvStandardMatrix};

use super::{VideoFormat, VideoFrame};
use crate::{FrameError, Pixels};

/// A decoder that has been fed a keyframe and some of the packets after it.
pub struct PartialDecode {
    decoder: Decoder,
    keyframe_id: u64,
    packets_fed: usize,
    /// The picture of the last packet that was fed, in case the same frame is wanted again.
    pixels: Option<Pixels>,
}

impl VideoFrame {
    pub(crate) fn decode(&self) -> Result<Pixels, FrameError> {
        let mut shared = self.decoder.lock();
        // A decoder cannot go back, so it is of use only if it has not passed this frame.
        let reusable = shared
            .take()
            .filter(|state| state.keyframe_id == self.keyframe_id && state.packets_fed <= self.packets.len());
        let mut state = match reusable {
            Some(state) => state,
            None => {
                let decoder = Decoder::new().map_err(corrupt)?;
                PartialDecode { decoder, keyframe_id: self.keyframe_id, packets_fed: 0, pixels: None }
            }
        };
        for packet in &self.packets[state.packets_fed..] {
            state.packets_fed += 1;
            let picture = state.decoder.decode(packet).map_err(corrupt)?;
            if state.packets_fed == self.packets.len() {
                state.pixels = picture.map(|picture| to_rgb(&picture, self.format)).transpose()?;
            }
        }
        let pixels = state.pixels.clone().filter(|pixels| pixels.size() == self.format.size);
        *shared = Some(state);
        pixels.ok_or_else(|| corrupt("its packet holds no whole picture"))
    }
}

fn to_rgb(picture: &DecodedYUV<'_>, format: VideoFormat) -> Result<Pixels, FrameError> {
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
