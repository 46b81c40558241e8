//! H.264 cameras.
//!
//! Most packets cannot be decoded without the earlier ones. A [`VideoStream`] reads only the headers of each packet,
//! and makes a [`VideoFrame`] that holds all packets since the last keyframe. They are decoded only if that frame is
//! wanted. After a lost packet there is no frame until the next keyframe, because the picture would be smeared.
//!
//! `stream` follows the headers, and `decode` turns a frame's packets into pixels.

mod decode;
mod stream;

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

pub use stream::{VideoStream, has_keyframe};

/// One frame of a video, with all that is needed to decode it.
#[derive(Clone)]
pub struct VideoFrame {
    /// From the keyframe to this frame.
    packets: Vec<Bytes>,
    format: VideoFormat,
    /// Identifies the keyframe that `packets` starts with, among those of its stream.
    keyframe_id: u64,
    /// The decoder that all frames of the stream share, so that a later frame can resume where an earlier one stopped.
    decoder: Arc<Mutex<Option<decode::PartialDecode>>>,
}

/// What a stream's parameter sets say of its pictures.
#[derive(Debug, Clone, Copy)]
struct VideoFormat {
    size: (u32, u32),
    is_full_range: bool,
    is_bt709: bool,
}

impl VideoFrame {
    pub(super) fn size(&self) -> (u32, u32) {
        self.format.size
    }

    pub(super) fn bytes(&self) -> usize {
        self.packets.iter().map(|packet| packet.len() + size_of::<Bytes>()).sum()
    }
}

impl std::fmt::Debug for VideoFrame {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "VideoFrame({} packets)", self.packets.len())
    }
}

/// Whether a format string names H.264, as `h264`, `libx264` and `h264_nvenc;yuv420p` do.
pub fn is_h264(format: &str) -> bool {
    ["264", "avc"].iter().any(|word| format.to_lowercase().contains(word))
}

/// Whether a format string names a video codec other than H.264.
pub fn is_other_codec(format: &str) -> bool {
    ["265", "hevc", "vp8", "vp9", "vpx", "av1", "theora", "mpeg"]
        .iter()
        .any(|word| format.to_lowercase().contains(word))
}
