//! A rosbag2 recording, as a source of sensor messages. Nothing here writes to a bag.
//!
//! A [`Bag`] is one or more parts, each a `Storage`: an MCAP or an SQLite file. It lists a topic's messages by time
//! without reading them, and reads only those that are wanted. A `Recording` builds on that: it gives the sensors as
//! they were at any moment, and plays an interval through the keyframe sampler.
//!
//! We do not rely on `metadata.yaml`, because it is missing after a power loss and often wrong. Whatever cannot be read
//! is recorded as a `Loss`, so that a damaged stretch is not mistaken for one in which nothing happened.
//!
//! The files:
//!
//! - `files` finds and opens the parts of a bag.
//! - `file_format` has the interface to one part, which `mcap_file` and `sqlite_file` implement.
//! - `foxglove` reads pictures in the schemas of Foxglove's SDK.
//! - `scanned` is the index that we build for a part whose own index is unusable.
//! - `losses` collects what is missing or damaged.
//! - `span` decides when a bag begins and ends.
//! - `recording` rebuilds the sensors at one moment, `player` plays them over an interval, and `poses` plays only TF.
//! - `source` reads any topic for the tools, and `definitions` finds the fields of its message type.

mod definitions;
mod file_format;
mod files;
mod foxglove;
mod losses;
mod mcap_file;
mod player;
mod poses;
mod recording;
mod scanned;
mod source;
mod span;
mod sqlite_file;

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;

use crate::clock::Time;
use crate::frame::check_decoded_bytes;
use crate::sensors::conventions::{ImageTopic, lookout_nodes, topics_of_lookout};
use crate::text::rounded;
use file_format::{IndexEntry, Storage, Take, TopicDescription, Verify};
pub(crate) use losses::{Loss, Losses};
pub(crate) use player::PlaybackRound;
pub(crate) use recording::Recording;

/// How many losses are described to the user one by one.
const MAX_NOTES: usize = 8;
const EARLIEST: Time = Time::from_nanos(i64::MIN);
/// Parts that overlap in time by more than this are taken to be from different recordings.
const MAX_OVERLAP: Duration = Duration::from_secs(5);

/// An open recording.
pub struct Bag {
    parts: Vec<Box<dyn Storage>>,
    /// The topics that have messages, except those that a lookout node published.
    topics: BTreeMap<String, TopicDescription>,
    span: RangeInclusive<Time>,
    /// A hash of the files' paths, sizes and modification times.
    fingerprint: u64,
    /// Set if the folder seems to hold more than one recording.
    overlap_warning: Option<String>,
    pub(crate) losses: Losses,
}

/// Where to find a message that has been listed but not read: its entry in the index of one of the bag's parts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ListedMessage {
    entry: IndexEntry,
    part: usize,
}

impl Bag {
    /// Opens a rosbag2 folder, or one MCAP or SQLite file.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let files::Parts { parts, fingerprint, losses } = files::open(path)?;
        let topics = parts.iter().flat_map(|part| part.topics()).map(|topic| (topic.name.clone(), topic.clone()));
        let topics: BTreeMap<_, _> = topics.collect();
        ensure!(topics.is_empty() || topics.values().any(|topic| topic.encoding != "ros1"), files::ROS1_MCAP);
        let spans: Vec<_> = parts.iter().filter_map(|part| part.span()).collect();
        let start = spans.iter().map(|span| *span.start()).min();
        let end = spans.iter().map(|span| *span.end()).max();
        let (Some(start), Some(end)) = (start, end) else {
            let causes: Vec<_> = losses.all().into_iter().take(MAX_NOTES).map(|loss| loss.text).collect();
            anyhow::bail!([causes, vec!["it holds no message".into()]].concat().join("; "))
        };
        let overlap_warning = overlap_warning(&parts);
        let mut bag = Self {
            parts,
            topics: without_lookout_topics(&topics),
            span: start..=end,
            fingerprint,
            overlap_warning,
            losses,
        };
        bag.span = bag.span_without_strays(start..=end);
        let before_start = start..=bag.start() - Duration::from_nanos(1);
        if bag.span_of(bag.cameras(), &before_start).is_some() {
            let text = "the first frames were recorded before the clock was set, and are left out".into();
            bag.losses.add(Loss { topic: None, span: Some(bag.start()..=bag.start()), text });
        }
        Ok(bag)
    }

    /// When the first message was recorded, ignoring stray messages from long before the rest.
    pub fn start(&self) -> Time {
        *self.span.start()
    }

    /// When the last message was recorded, ignoring stray messages from long after the rest.
    pub fn end(&self) -> Time {
        *self.span.end()
    }

    /// The seconds from the start of the bag to a moment, rounded to milliseconds.
    pub fn offset_s(&self, time: Time) -> f64 {
        rounded(time.since(self.start()).as_secs_f64(), 3)
    }

    /// Warnings for the user about missing or damaged data. The list can grow as more of the bag is read.
    pub fn notes(&self) -> Vec<String> {
        let losses = self.losses.all();
        let mut notes: Vec<_> = losses.iter().take(MAX_NOTES).map(|loss| self.describe(loss)).collect();
        if losses.len() > MAX_NOTES {
            notes.push(format!("{} more parts of the bag cannot be read", losses.len() - MAX_NOTES));
        }
        notes.extend(self.overlap_warning.clone());
        notes
    }

    /// The losses within an interval that may have held frames of `camera`, or of any camera if that is `None`. Returns
    /// the time span and the description of each. A loss whose time is unknown is placed at the end of the interval.
    pub(crate) fn lost_frames(
        &self,
        camera: Option<&str>,
        interval: &Range<Time>,
    ) -> Vec<(RangeInclusive<Time>, String)> {
        let is_wanted = |topic: &String| match camera {
            Some(camera) => ImageTopic::parse(topic).camera == ImageTopic::parse(camera).camera,
            None => true,
        };
        let is_camera = |topic: &String| self.topics.get(topic).is_some_and(TopicDescription::is_camera);
        let mut lost = Vec::new();
        for loss in self.losses.all() {
            let last = interval.end - Duration::from_nanos(1);
            let (from, to) = loss.span.as_ref().map_or((last, last), |span| self.clamped(span));
            let has_frames = loss.topic.as_ref().is_none_or(|topic| is_camera(topic) && is_wanted(topic));
            if has_frames && from <= last && interval.start <= to {
                lost.push((from.max(interval.start)..=to.min(last), self.describe(&loss)));
            }
        }
        lost
    }

    fn describe(&self, Loss { span, text, .. }: &Loss) -> String {
        let Some((from, to)) = span.as_ref().map(|span| self.clamped(span)) else { return text.clone() };
        let [from, to] = [from, to].map(|time| format!("{:.1}", self.offset_s(time)));
        if from == to { format!("{text} (at {from} s)") } else { format!("{text} (from {from} to {to} s)") }
    }

    /// Limits a loss to the bag's span. A loss can lie before the first readable message, or after the last.
    fn clamped(&self, span: &RangeInclusive<Time>) -> (Time, Time) {
        [*span.start(), *span.end()].map(|time| time.clamp(self.start(), self.end())).into()
    }

    fn cameras(&self) -> impl Iterator<Item = &TopicDescription> {
        self.topics.values().filter(|topic| topic.is_camera())
    }

    /// A topic's messages in an interval, oldest first.
    fn list(&self, topic: &str, interval: RangeInclusive<Time>, take: Take) -> Vec<ListedMessage> {
        let mut listed = Vec::new();
        for (part, storage) in self.parts.iter().enumerate() {
            if storage.span().is_some_and(|span| span.start() <= interval.end() && interval.start() <= span.end()) {
                let entries = storage.list(topic, &interval, take);
                listed.extend(entries.into_iter().map(|entry| ListedMessage { entry, part }));
            }
        }
        take.apply(listed)
    }

    /// A topic's last `count` messages up to a time, oldest first. This includes stray messages from before the start
    /// of the bag, because a latched message stays valid however old it is.
    fn last(&self, topic: &str, time: Time, count: usize) -> Vec<ListedMessage> {
        self.list(topic, EARLIEST..=time, Take::Last(count))
    }

    /// A topic's first `count` messages after a time.
    fn next(&self, topic: &str, time: Time, count: usize) -> Vec<ListedMessage> {
        self.list(topic, time + Duration::from_nanos(1)..=self.end(), Take::First(count))
    }

    /// Reads a message's bytes.
    fn read(&self, listed: ListedMessage, verify: Verify) -> anyhow::Result<Bytes> {
        let data = self.parts[listed.part].read(listed.entry, verify)?;
        // rosbag2 can compress each message by itself. CDR never starts with zstd's magic bytes, so those tell us.
        if !data.starts_with(&files::ZSTD_MAGIC) {
            return Ok(data);
        }
        check_decoded_bytes(zstd::zstd_safe::get_frame_content_size(&data).ok().flatten().unwrap_or(0))?;
        let mut plain = Vec::new();
        file_format::decompress(zstd::Decoder::with_buffer(&data[..])?, &mut plain)?;
        Ok(plain.into())
    }
}

/// Drops the topics that a lookout node published while the bag was recorded. Otherwise its evidence would be taken for
/// a camera, and its answers for sensor readings.
fn without_lookout_topics(topics: &BTreeMap<String, TopicDescription>) -> BTreeMap<String, TopicDescription> {
    let mut others = topics.clone();
    for node in lookout_nodes(topics.iter().map(|(name, topic)| (name.as_str(), topic.type_name.as_str()))) {
        for topic in topics_of_lookout(&node, &topics.keys().collect::<Vec<_>>()) {
            others.remove(&topic);
        }
    }
    others
}

/// A warning if two parts have the same topic at the same time, as when two recordings share a folder.
fn overlap_warning(parts: &[Box<dyn Storage>]) -> Option<String> {
    let mut spans: Vec<_> = parts.iter().filter_map(|part| Some((part.span()?, part.topics()))).collect();
    spans.sort_by_key(|(span, _)| *span.start());
    for [(earlier, earlier_topics), (later, later_topics)] in spans.array_windows() {
        let overlap = (*earlier.end().min(later.end())).since(*later.start());
        if overlap <= MAX_OVERLAP {
            continue;
        }
        let shared = earlier_topics.iter().find(|topic| later_topics.iter().any(|other| other.name == topic.name));
        if let Some(topic) = shared {
            return Some(format!(
                "two files in the folder have {} at the same time, so their messages are mixed; name one file instead",
                topic.name
            ));
        }
    }
    None
}

impl ListedMessage {
    fn time(self) -> Time {
        self.entry.time
    }
}
