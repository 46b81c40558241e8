//! Reads the pictures that Foxglove's SDK records, in its own schemas.
//!
//! A [`FoxgloveSchema`] is one of the three that carry pictures. Its messages come as JSON, protobuf or CDR, and one
//! struct serves for all three: its fields are in CDR's order, and have protobuf's tags.

use anyhow::bail;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

use crate::frame::{Frame, Header, RawLayout};
use crate::sensors::MessageKind;

/// A schema of Foxglove's that carries pictures.
#[derive(Debug, Clone, Copy)]
pub enum FoxgloveSchema {
    RawImage,
    CompressedImage,
    CompressedVideo,
}

impl FoxgloveSchema {
    /// The schema of this name, as the SDK or the ROS package `foxglove_msgs` spells it.
    pub fn named(name: &str) -> Option<Self> {
        match name.strip_prefix("foxglove.").or_else(|| name.strip_prefix("foxglove_msgs/msg/"))? {
            "RawImage" => Some(Self::RawImage),
            "CompressedImage" => Some(Self::CompressedImage),
            "CompressedVideo" => Some(Self::CompressedVideo),
            _ => None,
        }
    }

    /// The ROS type that such a topic counts as.
    pub fn kind(self) -> MessageKind {
        match self {
            Self::RawImage => MessageKind::Image,
            Self::CompressedImage => MessageKind::CompressedImage,
            Self::CompressedVideo => MessageKind::FoxgloveVideo,
        }
    }

    /// Reads a message. `encoding` is that of its MCAP channel.
    pub fn decode(self, encoding: &str, message: Bytes) -> anyhow::Result<Frame> {
        let (timestamp, frame_id, frame) = match self {
            Self::RawImage => {
                let RawImage { timestamp, frame_id, width, height, encoding, step, data } = read(encoding, message)?;
                (timestamp, frame_id, Frame::raw(RawLayout { width, height, encoding, step, big_endian: false }, data))
            }
            Self::CompressedImage => {
                let CompressedImage { timestamp, frame_id, data, format } = read(encoding, message)?;
                (timestamp, frame_id, Frame::compressed(format, data))
            }
            Self::CompressedVideo => {
                let CompressedVideo { timestamp, frame_id, data, format } = read(encoding, message)?;
                (timestamp, frame_id, Frame::compressed(format, data))
            }
        };
        let stamp_ns = i64::from(timestamp.sec) * 1_000_000_000 + i64::from(timestamp.nsec);
        Ok(Frame { header: Header { stamp_ns, frame_id }, ..frame })
    }
}

fn read<T: DeserializeOwned + prost::Message + Default>(encoding: &str, message: Bytes) -> anyhow::Result<T> {
    Ok(match encoding {
        "json" => serde_json::from_slice(&message)?,
        "protobuf" => T::decode(message)?,
        "cdr" => lookout_cdr::decode(&message)?,
        other => bail!("they are encoded as {other}, and only json, protobuf and cdr are supported"),
    })
}

#[derive(Deserialize, prost::Message)]
#[serde(default)]
struct FoxgloveTime {
    #[prost(uint32, tag = 1)]
    sec: u32,
    #[prost(uint32, tag = 2)]
    nsec: u32,
}

#[derive(Deserialize, prost::Message)]
#[serde(default)]
struct RawImage {
    #[prost(message, required, tag = 1)]
    timestamp: FoxgloveTime,
    #[prost(string, tag = 7)]
    frame_id: String,
    #[prost(fixed32, tag = 2)]
    width: u32,
    #[prost(fixed32, tag = 3)]
    height: u32,
    #[prost(string, tag = 4)]
    encoding: String,
    #[prost(fixed32, tag = 5)]
    step: u32,
    #[prost(bytes = "bytes", tag = 6)]
    #[serde(deserialize_with = "bytes_or_base64")]
    data: Bytes,
}

#[derive(Deserialize, prost::Message)]
#[serde(default)]
struct CompressedImage {
    #[prost(message, required, tag = 1)]
    timestamp: FoxgloveTime,
    #[prost(string, tag = 4)]
    frame_id: String,
    #[prost(bytes = "bytes", tag = 2)]
    #[serde(deserialize_with = "bytes_or_base64")]
    data: Bytes,
    #[prost(string, tag = 3)]
    format: String,
}

#[derive(Deserialize, prost::Message)]
#[serde(default)]
struct CompressedVideo {
    #[prost(message, required, tag = 1)]
    timestamp: FoxgloveTime,
    #[prost(string, tag = 2)]
    frame_id: String,
    #[prost(bytes = "bytes", tag = 3)]
    #[serde(deserialize_with = "bytes_or_base64")]
    data: Bytes,
    #[prost(string, tag = 4)]
    format: String,
}

/// JSON has bytes as base64, and CDR has them as they are.
fn bytes_or_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    if !deserializer.is_human_readable() {
        return Bytes::deserialize(deserializer);
    }
    BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Bytes::from).map_err(D::Error::custom)
}
