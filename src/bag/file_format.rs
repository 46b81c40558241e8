//! What the two file formats have in common.
//!
//! [`Storage`] is one file of a bag. It describes its topics with [`TopicDescription`]s, lists messages as
//! [`IndexEntry`]s, and reads a message given its entry. [`Take`] limits a listing, and [`Verify`] says how carefully
//! to read.

use std::io::Read;
use std::ops::RangeInclusive;

use anyhow::ensure;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use super::foxglove::FoxgloveSchema;
use crate::clock::Time;
use crate::frame::MAX_DECODED_BYTES;
use crate::sensors::{MessageKind, absolute_topic};

/// One file of a bag. Listing never fails: what cannot be listed is reported to the bag's `Losses`.
pub trait Storage: Send + Sync {
    /// The topics that have messages.
    fn topics(&self) -> &[TopicDescription];

    /// The times of its first message and its last, if it has any.
    fn span(&self) -> Option<RangeInclusive<Time>>;

    /// Whether the end of the file is missing, as after a power loss.
    fn is_cut_short(&self) -> bool;

    /// A topic's messages in an interval, oldest first.
    fn list(&self, topic: &str, interval: &RangeInclusive<Time>, take: Take) -> Vec<IndexEntry>;

    /// Reads the data of a message that [`Self::list`] returned.
    fn read(&self, entry: IndexEntry, verify: Verify) -> anyhow::Result<Bytes>;
}

/// When to compare a message's chunk with its checksum, which means reading all of the chunk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verify {
    Always,
    /// Only if the chunk is compressed, and so must be read anyway.
    IfCompressed,
}

/// What a bag says about one of its topics.
#[derive(Debug, Clone)]
pub struct TopicDescription {
    /// The absolute name, with a leading slash.
    pub name: String,
    /// The message type, such as `sensor_msgs/msg/Image`.
    pub type_name: String,
    /// Set if the messages are in one of Foxglove's schemas. `type_name` is then the ROS type that they count as.
    pub foxglove: Option<FoxgloveSchema>,
    /// `cdr`, unless the bag is not from ROS 2.
    pub encoding: String,
    /// The type's `.msg` text, followed by that of each nested type. `None` if the bag does not have it.
    pub definition: Option<String>,
    /// `None` if the bag does not say.
    pub is_latched: Option<bool>,
}

/// Where a message is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexEntry {
    /// When it was recorded.
    pub time: Time,
    /// The file offset of the message's MCAP chunk, if it must be read through one.
    pub chunk: Option<u64>,
    /// For MCAP, the offset in the unpacked chunk, or in the file if `chunk` is `None`. For SQLite, the row id.
    pub position: u64,
}

/// Which of an interval's messages are wanted.
#[derive(Debug, Clone, Copy)]
pub enum Take {
    All,
    First(usize),
    Last(usize),
}

impl TopicDescription {
    /// Normalises what a file says of a topic. `qos` is the YAML list of the publishers' QoS profiles.
    pub fn new(name: &str, type_name: &str, encoding: &str, definition: Option<String>, qos: &str) -> Self {
        #[derive(Deserialize)]
        struct Profile {
            durability: Value,
        }
        // Jazzy writes a name where Humble wrote a number.
        let is_latched = |profile: &Profile| profile.durability == 1 || profile.durability == "transient_local";
        let profiles = serde_saphyr::from_str::<Vec<Profile>>(qos).ok().filter(|profiles| !profiles.is_empty());
        let type_name = match type_name.split('/').collect::<Vec<_>>()[..] {
            [package, name] => format!("{package}/msg/{name}"),
            _ => type_name.to_owned(),
        };
        let foxglove = FoxgloveSchema::named(&type_name);
        Self {
            name: absolute_topic(name, "/"),
            type_name: foxglove.map_or(type_name, |schema| schema.kind().type_name().to_owned()),
            foxglove,
            encoding: encoding.to_owned(),
            definition: definition.filter(|text| !text.trim().is_empty()),
            is_latched: profiles.map(|profiles| profiles.iter().any(is_latched)),
        }
    }

    /// Whether the topic's type is one that carries frames.
    pub fn is_camera(&self) -> bool {
        MessageKind::of(&self.type_name).is_some_and(MessageKind::is_camera)
    }
}

impl IndexEntry {
    /// The entry for a row of SQLite's `messages` table.
    pub fn of_row(time: Time, id: i64) -> Self {
        Self { time, chunk: None, position: id.cast_unsigned() }
    }
}

impl Take {
    /// Sorts the items, and keeps those that are wanted.
    pub fn apply<T: Ord + Copy>(self, mut items: Vec<T>) -> Vec<T> {
        items.sort_unstable();
        self.of_sorted(&items).to_vec()
    }

    /// The wanted part of items that are already sorted.
    pub fn of_sorted<T>(self, items: &[T]) -> &[T] {
        match self {
            Self::All => items,
            Self::First(count) => &items[..count.min(items.len())],
            Self::Last(count) => &items[items.len().saturating_sub(count)..],
        }
    }
}

/// Reads a decoder to its end, and fails if that gives more than [`MAX_DECODED_BYTES`]. After an error, `into` has the
/// bytes that were decoded before it.
pub fn decompress(decoder: impl Read, into: &mut Vec<u8>) -> anyhow::Result<()> {
    let length = decoder.take(MAX_DECODED_BYTES + 1).read_to_end(into)?;
    ensure!(length as u64 <= MAX_DECODED_BYTES, "it unpacks to more than the limit of {} MiB", MAX_DECODED_BYTES >> 20);
    Ok(())
}
