//! [`VideoStream`] follows an H.264 stream by its headers, without decoding it. It notices keyframes and lost packets,
//! and makes a [`VideoFrame`] of each packet that can be decoded.

use bytes::Bytes;
use h264_reader::Context;
use h264_reader::nal::pps::PicParameterSet;
use h264_reader::nal::slice::{SliceFamily, SliceHeader};
use h264_reader::nal::sps::{ChromaFormat, FrameMbsFlags, SeqParameterSet};
use h264_reader::nal::{Nal, RefNal, UnitType};

use super::{VideoFormat, VideoFrame};
use crate::{FrameError, check_decoded_bytes, check_size};

/// The most bytes in the packets since the last keyframe. A frame that needs more would take too long to decode.
const MAX_BYTES: usize = 64 << 20;
/// The decoded size of a macroblock: 16x16 pixels in 4:2:0.
const MACROBLOCK_BYTES: u64 = 384;
/// Level 5.2, as a stream writes it.
const HIGHEST_LEVEL: u8 = 52;
const START_CODE: [u8; 3] = [0, 0, 1];

/// Follows one camera's H.264 packets. Each packet must hold one picture, in Annex B form.
#[derive(Default)]
pub struct VideoStream {
    parameters: Context,
    /// The last sequence and picture parameter sets. We put them before each keyframe, because some encoders send them
    /// only once.
    parameter_sets: Vec<u8>,
    /// The last frame, and the frame number that the next packet must have. `None` while we wait for a keyframe.
    last: Option<(VideoFrame, u32)>,
    keyframes_seen: u64,
    decoder: std::sync::Arc<parking_lot::Mutex<Option<super::decode::PartialDecode>>>,
}

/// What the header of a packet's first slice says.
struct FirstSlice {
    is_keyframe: bool,
    number: u32,
    next_number: u32,
    format: VideoFormat,
}

impl VideoStream {
    /// The most packets since the last keyframe. A frame that needs more would take too long to decode.
    pub const MAX_PACKETS: usize = 1000;

    /// Takes the next packet, and returns its frame. Returns `None` if the packet holds no picture, as when it has only
    /// parameter sets.
    pub fn push(&mut self, packet: &Bytes) -> Result<Option<VideoFrame>, FrameError> {
        let picture = match self.read_headers(packet) {
            Ok(Some(picture)) => picture,
            Ok(None) => return Ok(None),
            Err(error) => {
                self.note_loss();
                return Err(error);
            }
        };
        let packet = &with_supported_level(packet);
        let frame = match self.last.take() {
            _ if picture.is_keyframe => {
                self.keyframes_seen += 1;
                let first = with_supported_level(&[&self.parameter_sets, &packet[..]].concat().into());
                VideoFrame {
                    packets: vec![first],
                    format: picture.format,
                    keyframe_id: self.keyframes_seen,
                    decoder: self.decoder.clone(),
                }
            }
            Some((mut frame, expected)) if picture.number == expected => {
                frame.packets.push(packet.clone());
                frame
            }
            _ => return Err(FrameError::NoKeyframe),
        };
        if frame.packets.len() > Self::MAX_PACKETS || frame.bytes() > MAX_BYTES {
            return Err(FrameError::NoKeyframe);
        }
        self.last = Some((frame.clone(), picture.next_number));
        Ok(Some(frame))
    }

    /// Tells the stream that packets may have been lost, so that it waits for a keyframe. The stream cannot detect
    /// every loss by itself, because frame numbers wrap around.
    pub fn note_loss(&mut self) {
        self.last = None;
    }

    fn read_headers(&mut self, packet: &[u8]) -> Result<Option<FirstSlice>, FrameError> {
        if !packet.starts_with(&START_CODE) && !packet.starts_with(&[0, 0, 0, 1]) {
            return Err(FrameError::UnsupportedVideo("H.264 without start codes (not in Annex B form)".into()));
        }
        for bytes in nal_units(packet) {
            let unit = RefNal::new(bytes, &[], true);
            let header = unit.header().map_err(corrupt)?;
            match header.nal_unit_type() {
                UnitType::SeqParameterSet => {
                    self.parameters.put_seq_param_set(SeqParameterSet::from_bits(unit.rbsp_bits()).map_err(corrupt)?);
                    self.parameter_sets = [&START_CODE, bytes].concat();
                }
                UnitType::PicParameterSet if !self.parameter_sets.is_empty() => {
                    let set = PicParameterSet::from_bits(&self.parameters, unit.rbsp_bits()).map_err(corrupt)?;
                    self.parameters.put_pic_param_set(set);
                    if memchr::memmem::find(&self.parameter_sets, bytes).is_none() && self.parameter_sets.len() < 4096 {
                        self.parameter_sets.extend([&START_CODE, bytes].concat());
                    }
                }
                UnitType::SliceLayerWithoutPartitioningIdr | UnitType::SliceLayerWithoutPartitioningNonIdr => {
                    return self.read_slice(&unit).map(Some);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn read_slice(&self, unit: &RefNal<'_>) -> Result<FirstSlice, FrameError> {
        if self.parameters.pps().next().is_none() {
            return Err(FrameError::NoKeyframe);
        }
        let header = unit.header().map_err(corrupt)?;
        let (slice, sequence, _) =
            SliceHeader::from_bits(&self.parameters, &mut unit.rbsp_bits(), header, None).map_err(corrupt)?;
        // B-frames are sent out of display order, so a decoded picture would not match its packet's time stamp.
        if slice.slice_type.family == SliceFamily::B {
            return Err(FrameError::UnsupportedVideo("H.264 with B-frames".into()));
        }
        let number = u32::from(slice.frame_num);
        let is_reference = header.nal_ref_idc() != 0;
        Ok(FirstSlice {
            is_keyframe: header.nal_unit_type() == UnitType::SliceLayerWithoutPartitioningIdr,
            number,
            next_number: (number + u32::from(is_reference)) % (1 << sequence.log2_max_frame_num()),
            format: format_of(sequence)?,
        })
    }
}

fn format_of(sequence: &SeqParameterSet) -> Result<VideoFormat, FrameError> {
    let chroma = &sequence.chroma_info;
    let is_progressive = sequence.frame_mbs_flags == FrameMbsFlags::Frames;
    if chroma.chroma_format != ChromaFormat::YUV420 || chroma.bit_depth_luma_minus8 != 0 || !is_progressive {
        return Err(FrameError::UnsupportedVideo("H.264 that is interlaced, or not 8-bit 4:2:0".into()));
    }
    let (width, height) = sequence.pixel_dimensions().map_err(corrupt)?;
    // The decoder holds each reference picture and the current one, all at their size before cropping.
    let macroblocks = u64::from(sequence.pic_width_in_mbs()) * u64::from(sequence.pic_height_in_map_units());
    let pictures = u64::from(sequence.max_num_ref_frames) + 1;
    check_decoded_bytes(macroblocks.saturating_mul(pictures * MACROBLOCK_BYTES))?;
    let signal = sequence.vui_parameters.as_ref().and_then(|vui| vui.video_signal_type.as_ref());
    let matrix = signal.and_then(|signal| Some(signal.colour_description.as_ref()?.matrix_coefficients));
    Ok(VideoFormat {
        size: check_size(width, height)?,
        is_full_range: signal.is_some_and(|signal| signal.video_full_range_flag),
        is_bt709: matrix == Some(1),
    })
}

/// Lowers the level that a packet declares to the highest that OpenH264 knows, as it refuses any other.
///
/// A level only states limits, which [`format_of`] checks for itself. x264 declares 6.2 if it is given no frame rate.
fn with_supported_level(packet: &Bytes) -> Bytes {
    let is_sequence_header = |byte: u8| byte & 0x1f == UnitType::SeqParameterSet.id();
    let mut lowered: Option<Vec<u8>> = None;
    for unit in memchr::memmem::find_iter(packet, &START_CODE).map(|start| start + START_CODE.len()) {
        if let [header, _profile, _constraints, level, ..] = packet[unit..]
            && is_sequence_header(header)
            && level > HIGHEST_LEVEL
        {
            lowered.get_or_insert_with(|| packet.to_vec())[unit + 3] = HIGHEST_LEVEL;
        }
    }
    lowered.map_or_else(|| packet.clone(), Bytes::from)
}

/// Whether a packet holds a picture that needs no earlier one.
pub fn has_keyframe(packet: &[u8]) -> bool {
    let kind = |unit: &[u8]| RefNal::new(unit, &[], true).header().map(|header| header.nal_unit_type());
    nal_units(packet).any(|unit| matches!(kind(unit), Ok(UnitType::SliceLayerWithoutPartitioningIdr)))
}

/// The NAL units of a packet, without their start codes and trailing zeros.
fn nal_units(packet: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut starts = memchr::memmem::find_iter(packet, &START_CODE).peekable();
    let units = std::iter::from_fn(move || {
        let start = starts.next()? + START_CODE.len();
        let end = starts.peek().copied().unwrap_or(packet.len());
        let unit = &packet[start..end];
        let length = unit.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        Some(&unit[..length])
    });
    units.filter(|unit| !unit.is_empty())
}

fn corrupt(cause: impl std::fmt::Debug) -> FrameError {
    FrameError::corrupt("H.264", format!("{cause:?}"))
}
