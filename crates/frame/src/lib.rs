//! Decodes, crops, scales, turns and encodes the pictures that ROS cameras send. It needs no ROS.
//!
//! A [`Frame`] holds a camera's message as it arrived: raw in any of the ROS encodings, compressed, or H.264.
//! [`Frame::check`] is cheap enough to run on each. [`Frame::decode`] does the work, and gives [`Pixels`] or a
//! [`DepthMap`]. `Pixels` can be cropped, scaled, drawn on with a [`Canvas`], and written in a [`FileFormat`].
//!
//! `examples/to_png.rs` turns the bytes of a raw frame into a PNG.
//!
//! The files:
//!
//! - `raw` decodes `sensor_msgs/Image`, with `encoding` for the names of encodings, `bayer` for demosaicing,
//!   `bit_depth` for samples of more than 8 bits, and `thermal` for thermal frames.
//! - `compressed` decodes `sensor_msgs/CompressedImage`, with `rvl` and `zstd` for the codecs of those names.
//! - `video` follows and decodes H.264 streams.
//! - `photo` decodes picture files that people attach.
//! - `limits` has the size limits that every decoder checks.
//! - `pixels` crops, scales and encodes RGB pictures, `turn` rotates them, and `canvas` draws on them.
//! - `png_writer` writes PNG files on two threads.
//! - `depth` holds distances, and paints them in false colours.

mod bayer;
mod bit_depth;
mod canvas;
mod compressed;
mod depth;
mod encoding;
mod limits;
mod photo;
mod pixels;
mod png_writer;
mod raw;
mod rvl;
mod thermal;
mod turn;
mod video;
mod zstd;

use bytes::Bytes;

use encoding::Encoding;

pub use canvas::{Canvas, Colour};
pub use depth::{DepthMap, DepthScale};
pub use limits::{MAX_DECODED_BYTES, MAX_PIXELS, MAX_SIDE, check_decoded_bytes, check_size};
pub use photo::decode_photo;
pub use pixels::{FileFormat, Pixels, Region, size_to_fit};
pub use turn::Turn;
pub use video::{VideoFrame, VideoStream};

/// At this JPEG quality, a model reads print of 6 pixels, and faint print, nearly as well as in the exact frame. At 85
/// it misreads a third of the smallest lines, and 95 takes a third more memory for no gain that could be measured.
const FINE_PRINT_QUALITY: u8 = 92;

/// When and where a message was taken, as its publisher states it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Header {
    /// Nanoseconds on the publisher's clock; zero if it sets none.
    pub stamp_ns: i64,
    /// The coordinate frame of the sensor.
    pub frame_id: String,
}

/// One camera message, not yet decoded.
#[derive(Debug, Clone)]
pub struct Frame {
    /// The message's header.
    pub header: Header,
    /// How `data` is laid out.
    pub layout: Layout,
    /// What the values mean if the frame has a single channel. The encoding often does not say.
    pub channel: Channel,
    /// The rotation that sets the picture upright. [`Self::decode`] does not apply it, because the camera's calibration
    /// describes the unrotated frame.
    pub turn: Turn,
    /// The message's bytes.
    pub data: Payload,
}

/// A frame's bytes. `Debug` prints only their length, which keeps pixels out of logs.
#[derive(Clone)]
pub struct Payload(pub Bytes);

impl std::fmt::Debug for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

/// The kinds of frame.
#[derive(Debug, Clone)]
pub enum Layout {
    /// A `sensor_msgs/Image`.
    Raw(RawLayout),
    /// A `sensor_msgs/CompressedImage`, with its format string.
    Compressed(String),
    /// An H.264 packet, together with the earlier packets that are needed to decode it.
    Video(VideoFrame),
}

/// The fields of a `sensor_msgs/Image` that describe its data.
#[derive(Debug, Clone)]
pub struct RawLayout {
    /// Columns.
    pub width: u32,
    /// Rows.
    pub height: u32,
    /// A name from `sensor_msgs/image_encodings.hpp`.
    pub encoding: String,
    /// Bytes from one row to the next.
    pub step: u32,
    /// Whether the most significant byte of a sample comes first.
    pub big_endian: bool,
}

/// What the topic's name says about a frame with one channel.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Channel {
    /// Distance, even if the encoding is `mono16`.
    Depth,
    /// Brightness, as from an infrared camera, even if the encoding is `16UC1`.
    Intensity,
    /// Temperature, in any encoding.
    Thermal,
    /// The name says nothing, so the encoding decides.
    #[default]
    Unstated,
}

/// What a frame holds.
#[derive(Debug, Clone)]
pub enum Decoded {
    /// A picture.
    Colour(Pixels),
    /// A grey picture whose contrast was stretched, as of a thermal camera.
    Stretched(Pixels),
    /// Distances.
    Depth(DepthMap),
}

/// What the colours of a picture mean, if they are not the real colours of the scene.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Legend {
    /// The contrast was stretched.
    Stretched,
    /// The colours are distances.
    Depth(DepthScale),
}

impl std::fmt::Display for Legend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Stretched => f.write_str("contrast stretched (in a thermal picture, brighter is warmer)"),
            Self::Depth(scale) => scale.fmt(f),
        }
    }
}

/// Why a frame cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum FrameError {
    #[error("the encoding {0:?} is not an image encoding that lookout supports")]
    UnknownEncoding(String),
    #[error("the frame is empty ({width}x{height})")]
    Empty { width: u32, height: u32 },
    #[error(
        "the frame is too large: {width}x{height} is past the limit of {MAX_SIDE} pixels a side and {MAX_PIXELS} in all"
    )]
    TooLarge { width: u32, height: u32 },
    #[error("it is too large: {} MiB when decoded, past the limit of {} MiB", .0.div_ceil(1 << 20), MAX_DECODED_BYTES >> 20)]
    TooManyBytes(u64),
    #[error("the step of {step} bytes is shorter than a row of {row} bytes")]
    ShortStep { step: usize, row: usize },
    #[error("the buffer is too short: {actual} bytes, where the frame needs {needed}")]
    ShortBuffer { actual: usize, needed: usize },
    #[error("the data is empty")]
    NoData,
    #[error("the data is not JPEG, PNG, TIFF or compressedDepth (its format field says {0:?})")]
    UnknownFormat(String),
    #[error(
        "the video is {0}, which lookout cannot decode; send H.264 in 8-bit 4:2:0 without B-frames, or republish it \
         as raw or compressed images"
    )]
    UnsupportedVideo(String),
    #[error(
        "the video waits for a keyframe, because lookout joined the stream midway or a packet was lost; have \
         the encoder send a keyframe every second or two"
    )]
    NoKeyframe,
    #[error("it is not a PNG, JPEG, TIFF or WebP image that can be read: {0}")]
    NotAPhoto(String),
    #[error("the {kind} data is truncated or corrupt: {cause}")]
    Corrupt { kind: &'static str, cause: String },
}

impl FrameError {
    fn corrupt(kind: &'static str, cause: impl ToString) -> Self {
        Self::Corrupt { kind, cause: cause.to_string().trim().to_owned() }
    }
}

impl Frame {
    /// A frame from the fields of a `sensor_msgs/Image`.
    pub fn raw(layout: RawLayout, data: impl Into<Bytes>) -> Self {
        Self::new(Layout::Raw(layout), data.into())
    }

    /// A frame from the fields of a `sensor_msgs/CompressedImage`.
    pub fn compressed(format: impl Into<String>, data: impl Into<Bytes>) -> Self {
        Self::new(Layout::Compressed(format.into()), data.into())
    }

    fn new(layout: Layout, data: Bytes) -> Self {
        Self {
            header: Header::default(),
            layout,
            channel: Channel::default(),
            turn: Turn::default(),
            data: Payload(data),
        }
    }

    /// Some webcam drivers put the camera's JPEG in a raw image, and label it `yuv422`. This turns such a frame into
    /// the compressed frame that it really is. Any other frame is returned unchanged.
    #[must_use]
    pub fn unwrap_embedded_jpeg(self) -> Self {
        if !matches!(self.layout, Layout::Raw(_)) {
            return self;
        }
        let Some(file) = compressed::embedded_jpeg(&self.data.0) else { return self };
        // A copy frees the padded buffer, which is many times larger.
        let data = Payload(Bytes::copy_from_slice(file));
        Self { layout: Layout::Compressed("jpeg".into()), data, ..self }
    }

    /// A copy of a raw frame that takes less memory, at its full resolution. A picture becomes a JPEG that keeps fine
    /// print. Depth and temperatures lose nothing. It is `None` if the frame is not raw, or would not get smaller.
    pub fn compress(&self) -> Option<Self> {
        let Layout::Raw(layout) = &self.layout else { return None };
        let decoded = if self.is_depth() { None } else { Some(self.decode().ok()?) };
        let (format, data) = match decoded {
            Some(Decoded::Colour(pixels)) => ("jpeg", pixels.encode_jpeg(FINE_PRINT_QUALITY)),
            _ => ("zstd", zstd::encode(layout, &self.data.0).into()),
        };
        let is_smaller = data.len() < self.data.0.len();
        is_smaller.then(|| Self { layout: Layout::Compressed(format.into()), data: Payload(data), ..self.clone() })
    }

    /// A small frame of some evenly spaced rows, for cheap comparisons. A compressed frame cannot
    /// be cut without decoding it, and is returned whole.
    pub fn sample_rows(&self, count: u32) -> Self {
        let Layout::Raw(layout) = &self.layout else { return self.clone() };
        match raw::sample_rows(layout, &self.data.0, count) {
            Ok((layout, data)) => Self { channel: self.channel, ..Self::raw(layout, data) },
            Err(_) => self.clone(),
        }
    }

    /// Decodes only about `count` evenly spaced rows, which is much cheaper than the whole frame. Compressed frames are
    /// decoded whole, and so are Bayer and planar YUV frames, whose sampled rows would have no colour.
    pub fn decode_some_rows(&self, count: u32) -> Result<Decoded, FrameError> {
        let sample = self.sample_rows(count);
        match (&self.layout, &sample.layout) {
            (Layout::Raw(whole), Layout::Raw(part)) if whole.encoding == part.encoding => sample.decode(),
            _ => self.decode(),
        }
    }

    /// Detects a raw frame that decodes, but wrongly, because its bytes do not match its stated encoding or step.
    /// Returns the rest of a sentence that starts with "the picture".
    pub fn layout_warning(&self) -> Option<&'static str> {
        let Layout::Raw(layout) = &self.layout else { return None };
        if raw::has_swapped_luma(layout, &self.data.0) {
            Some("is all green and magenta, as when YUYV and UYVY are mixed up")
        } else if raw::has_hidden_padding(layout, &self.data.0) {
            Some("may be sheared, as its rows seem to be longer than its step")
        } else {
            None
        }
    }

    /// Whether the frame can be decoded without earlier messages. Only an H.264 packet with no keyframe cannot.
    pub fn stands_alone(&self) -> bool {
        !self.is_video_packet() || video::has_keyframe(&self.data.0)
    }

    /// Whether the frame is a single H.264 packet, which must go through a [`VideoStream`] before it can be decoded.
    pub fn is_video_packet(&self) -> bool {
        matches!(&self.layout, Layout::Compressed(format) if video::is_h264(format))
    }

    /// The memory that the frame occupies.
    pub fn bytes(&self) -> usize {
        let data = if let Layout::Video(video) = &self.layout { video.bytes() } else { self.data.0.len() };
        size_of::<Self>() + self.header.frame_id.len() + data
    }

    /// Finds the faults that show without decoding, and returns the width and height.
    pub fn check(&self) -> Result<(u32, u32), FrameError> {
        match &self.layout {
            Layout::Raw(layout) => raw::check(layout, &self.data.0),
            Layout::Compressed(format) => compressed::check(format, &self.data.0),
            Layout::Video(video) => Ok(video.size()),
        }
    }

    /// Decodes the frame at its full resolution.
    pub fn decode(&self) -> Result<Decoded, FrameError> {
        match &self.layout {
            Layout::Raw(layout) => raw::decode(layout, &self.data.0, self.channel),
            Layout::Compressed(format) => compressed::decode(format, &self.data.0, self.channel),
            Layout::Video(video) => video.decode().map(Decoded::Colour),
        }
    }

    /// Whether the frame holds distances, judging by its encoding and its [`Channel`].
    pub fn is_depth(&self) -> bool {
        let is_depth = |name: &str| matches!(Encoding::parse(name, self.channel), Ok(Encoding::Depth(_)));
        match &self.layout {
            Layout::Raw(layout) => is_depth(&layout.encoding),
            Layout::Compressed(format) if format == "zstd" => {
                zstd::split(&self.data.0).is_ok_and(|(layout, _)| is_depth(&layout.encoding))
            }
            Layout::Compressed(format) => is_depth(compressed::original_encoding(format)),
            Layout::Video(_) => false,
        }
    }

    /// The frame's own bytes, if they are a JPEG that a viewer would show correctly and upright. Such a frame need not
    /// be encoded again.
    pub fn as_jpeg(&self) -> Option<&Bytes> {
        match &self.layout {
            Layout::Compressed(format)
                if self.turn == Turn::default() && compressed::is_plain_jpeg(format, &self.data.0) =>
            {
                Some(&self.data.0)
            }
            _ => None,
        }
    }
}

impl Decoded {
    /// Converts to an RGB picture, painting depth in false colours. The legend is present if the colours need
    /// explaining.
    pub fn into_picture(self) -> (Pixels, Option<Legend>) {
        match self {
            Self::Colour(pixels) => (pixels, None),
            Self::Stretched(pixels) => (pixels, Some(Legend::Stretched)),
            Self::Depth(depth) => {
                let scale = depth.scale();
                (depth.paint(scale), Some(Legend::Depth(scale)))
            }
        }
    }
}
