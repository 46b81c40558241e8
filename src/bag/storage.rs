//! What the two file formats have in common.

use std::collections::HashMap;
use std::io::Read;
use std::ops::RangeInclusive;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use crate::clock::Time;
use crate::sensors::absolute_topic;

/// No message or chunk is larger than this. A damaged length must not exhaust the memory.
pub const MAX_MESSAGE_BYTES: u64 = 1 << 30;

/// One file of a bag.
pub trait Storage: Send + Sync {
    /// The topics that have messages.
    fn topics(&self) -> &[TopicDescription];

    /// The times of its first message and its last, if it has any.
    fn span(&self) -> Option<RangeInclusive<Time>>;

    /// Whether its end is missing.
    fn is_cut_short(&self) -> bool;

    /// A topic's messages in an interval, oldest first.
    fn list(&self, topic: &str, interval: &RangeInclusive<Time>, take: Take) -> anyhow::Result<Listing>;

    fn read(&self, entry: Entry) -> anyhow::Result<Bytes>;
}

#[derive(Debug, Clone)]
pub struct TopicDescription {
    /// Absolute.
    pub name: String,
    pub type_name: String,
    /// `cdr`, unless the bag is not from ROS 2.
    pub encoding: String,
    /// The type's `.msg` text, followed by those of the types in it.
    pub definition: Option<String>,
    /// `None` if the bag does not say.
    pub is_latched: Option<bool>,
}

/// Where a message is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// When it was recorded.
    pub time: Time,
    /// The position of its MCAP chunk, if it is in one.
    pub chunk: Option<u64>,
    /// Its position in the chunk or the file, or its row.
    pub position: u64,
}

#[derive(Default)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// The intervals that were passed over, as their index is damaged.
    pub lost: Vec<RangeInclusive<Time>>,
}

/// Which of an interval's messages are wanted.
#[derive(Debug, Clone, Copy)]
pub enum Take {
    All,
    First(usize),
    Last(usize),
}

/// Each topic's entries, for a file that has no usable index of its own.
#[derive(Default)]
pub struct ScannedIndex(HashMap<String, Vec<Entry>>);

impl TopicDescription {
    /// `qos` is the YAML of the publishers' profiles.
    pub fn new(name: &str, type_name: &str, encoding: &str, definition: Option<String>, qos: &str) -> Self {
        #[derive(Deserialize)]
        struct Profile {
            durability: Value,
        }
        // Jazzy writes a name where Humble wrote a number.
        let is_latched = |profile: &Profile| profile.durability == 1 || profile.durability == "transient_local";
        let profiles = serde_saphyr::from_str::<Vec<Profile>>(qos).ok().filter(|profiles| !profiles.is_empty());
        Self {
            name: absolute_topic(name, "/"),
            type_name: match type_name.split('/').collect::<Vec<_>>()[..] {
                [package, name] => format!("{package}/msg/{name}"),
                _ => type_name.to_owned(),
            },
            encoding: encoding.to_owned(),
            definition: definition.filter(|text| !text.trim().is_empty()),
            is_latched: profiles.map(|profiles| profiles.iter().any(is_latched)),
        }
    }
}

impl From<Vec<Entry>> for Listing {
    fn from(entries: Vec<Entry>) -> Self {
        Self { entries, lost: Vec::new() }
    }
}

impl Take {
    /// Sorts the items, and keeps those that are wanted.
    pub fn apply<T: Ord + Copy>(self, mut items: Vec<T>) -> Vec<T> {
        items.sort_unstable();
        self.of_sorted(&items).to_vec()
    }

    fn of_sorted<T>(self, items: &[T]) -> &[T] {
        match self {
            Self::All => items,
            Self::First(count) => &items[..count.min(items.len())],
            Self::Last(count) => &items[items.len().saturating_sub(count)..],
        }
    }
}

impl ScannedIndex {
    pub fn add(&mut self, topic: &str, entry: Entry) {
        self.0.entry(topic.to_owned()).or_default().push(entry);
    }

    /// Call this after the last entry has been added.
    pub fn sort(&mut self) {
        self.0.values_mut().for_each(|entries| entries.sort_unstable());
    }

    pub fn has(&self, topic: &str) -> bool {
        self.0.contains_key(topic)
    }

    pub fn span(&self) -> Option<RangeInclusive<Time>> {
        let times = || self.0.values().flatten().map(|entry| entry.time);
        Some(times().min()?..=times().max()?)
    }

    pub fn list(&self, topic: &str, interval: &RangeInclusive<Time>, take: Take) -> Vec<Entry> {
        let entries = self.0.get(topic).map_or(&[][..], Vec::as_slice);
        let entries = &entries[entries.partition_point(|entry| entry.time < *interval.start())..];
        take.of_sorted(&entries[..entries.partition_point(|entry| entry.time <= *interval.end())]).to_vec()
    }
}

/// After an error, `into` has what came before it.
pub fn read_at_most(reader: impl Read, limit: u64, into: &mut Vec<u8>) -> std::io::Result<()> {
    reader.take(limit.min(MAX_MESSAGE_BYTES)).read_to_end(into).map(drop)
}
