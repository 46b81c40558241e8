//! A rosbag2 recording, as a source of sensor messages. Nothing here writes to a bag.
//!
//! A [`Bag`] is one or more parts, each a `Storage`: an MCAP or an SQLite file. It lists a topic's
//! messages by time without reading them, and reads only those that are wanted. A `Recording` builds
//! on that: it gives the sensors as they were at any moment, and plays an interval through the
//! keyframe sampler. `metadata.yaml` is not trusted, as it is missing after a power loss and often wrong.

mod definitions;
mod files;
mod mcap_file;
mod player;
mod recording;
mod source;
mod sqlite_file;
mod storage;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::ensure;
use bytes::Bytes;
use parking_lot::Mutex;

use crate::clock::Time;
use crate::text::rounded;
pub(crate) use player::Step;
pub(crate) use recording::Recording;
use storage::{Entry, Listing, MAX_MESSAGE_BYTES, Storage, Take, TopicDescription};

const MAX_NOTES: usize = 8;
/// The parts of one recording overlap by less than this.
const MAX_OVERLAP: Duration = Duration::from_secs(5);

/// An open recording.
pub struct Bag {
    path: PathBuf,
    parts: Vec<Box<dyn Storage>>,
    /// Those that have messages.
    topics: BTreeMap<String, TopicDescription>,
    span: RangeInclusive<Time>,
    fingerprint: u64,
    notes: Vec<String>,
    /// By topic.
    damage: Mutex<BTreeMap<String, Damage>>,
}

/// What could not be read of a topic.
struct Damage {
    /// The first that was met.
    cause: String,
    /// From the earliest such message to the latest, where their times are known.
    span: Option<RangeInclusive<Time>>,
}

/// A message that has been listed, but not read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Listed {
    entry: Entry,
    part: usize,
}

impl Bag {
    /// Opens a rosbag2 folder, or one MCAP or SQLite file.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let files::Parts { parts, fingerprint, mut notes } = files::open(path)?;
        let topics = parts.iter().flat_map(|part| part.topics()).map(|topic| (topic.name.clone(), topic.clone()));
        let topics: BTreeMap<_, _> = topics.collect();
        ensure!(topics.is_empty() || topics.values().any(|topic| topic.encoding != "ros1"), files::ROS1_MCAP);
        let spans: Vec<_> = parts.iter().filter_map(|part| part.span()).collect();
        let span = spans.iter().map(|span| *span.start()).min().zip(spans.iter().map(|span| *span.end()).max());
        let Some((start, end)) = span else {
            anyhow::bail!([notes, vec!["it holds no message".into()]].concat().join("; "))
        };
        notes.extend(overlap(&parts));
        Ok(Self {
            path: path.to_owned(),
            parts,
            topics,
            span: start..=end,
            fingerprint,
            notes,
            damage: Mutex::default(),
        })
    }

    /// When its first message was recorded.
    pub fn start(&self) -> Time {
        *self.span.start()
    }

    /// When its last message was recorded.
    pub fn end(&self) -> Time {
        *self.span.end()
    }

    /// The seconds from its start to a moment.
    pub fn offset_s(&self, time: Time) -> f64 {
        rounded(time.since(self.start()).as_secs_f64(), 3)
    }

    /// What is missing from it or damaged in it, as far as it has been read.
    pub fn notes(&self) -> Vec<String> {
        let describe = |(topic, Damage { cause, span }): (&String, &Damage)| {
            let offsets = span.as_ref().map(|span| [span.start(), span.end()].map(|time| self.offset_s(*time)));
            let when = offsets.map(|[from, to]| format!(" from {from:.1} to {to:.1} s")).unwrap_or_default();
            format!("some messages of {topic}{when} in {} cannot be read: {cause}", self.path.display())
        };
        self.notes.iter().cloned().chain(self.damage.lock().iter().take(MAX_NOTES).map(describe)).collect()
    }

    /// A topic's messages in an interval, oldest first. What cannot be listed is noted.
    fn list(&self, topic: &str, interval: RangeInclusive<Time>, take: Take) -> Vec<Listed> {
        let mut listed = Vec::new();
        for (part, storage) in self.parts.iter().enumerate() {
            if storage.span().is_some_and(|span| span.start() <= interval.end() && interval.start() <= span.end()) {
                let Listing { entries, lost } = storage
                    .list(topic, &interval, take)
                    .inspect_err(|error| self.note_damage(topic, None, error))
                    .unwrap_or_default();
                lost.into_iter().for_each(|span| self.note_damage(topic, Some(span), "its index is damaged"));
                listed.extend(entries.into_iter().map(|entry| Listed { entry, part }));
            }
        }
        take.apply(listed)
    }

    /// A time before which a topic is sure to have no further message.
    fn silent_until(&self, topic: &str, now: Time) -> Time {
        let rest = self.after(now);
        let next = |storage: &dyn Storage| match storage.list(topic, &rest, Take::First(1)) {
            Ok(listing) => listing.entries.first().map(|entry| entry.time),
            Err(_) => storage.span().filter(|span| now < *span.end()).map(|span| now.max(*span.start())),
        };
        self.parts.iter().filter_map(|storage| next(&**storage)).fold(self.end(), Time::min)
    }

    /// The last messages up to a time, oldest first.
    fn last(&self, topic: &str, time: Time, count: usize) -> Vec<Listed> {
        self.list(topic, self.start()..=time, Take::Last(count))
    }

    /// The first messages after a time.
    fn next(&self, topic: &str, time: Time, count: usize) -> Vec<Listed> {
        self.list(topic, self.after(time), Take::First(count))
    }

    fn after(&self, time: Time) -> RangeInclusive<Time> {
        Time::from_nanos(time.as_nanos().saturating_add(1))..=self.end()
    }

    /// A message's CDR.
    fn read(&self, listed: Listed) -> anyhow::Result<Bytes> {
        let data = self.parts[listed.part].read(listed.entry)?;
        // rosbag2 can compress each message. CDR never starts as zstd does.
        if !data.starts_with(&files::ZSTD_MAGIC) {
            return Ok(data);
        }
        let mut plain = Vec::new();
        storage::read_at_most(zstd::Decoder::with_buffer(&data[..])?, MAX_MESSAGE_BYTES, &mut plain)?;
        Ok(plain.into())
    }

    fn note_damage(&self, topic: &str, span: Option<RangeInclusive<Time>>, cause: impl std::fmt::Display) {
        let mut damage = self.damage.lock();
        let damage =
            damage.entry(topic.to_owned()).or_insert_with(|| Damage { cause: format!("{cause:#}"), span: None });
        let spans = damage.span.take().into_iter().chain(span);
        damage.span = spans.reduce(|a, b| *a.start().min(b.start())..=*a.end().max(b.end()));
    }
}

/// Says so if two parts have the same topic at the same time, as when two recordings share a folder.
fn overlap(parts: &[Box<dyn Storage>]) -> Option<String> {
    let mut spans: Vec<_> = parts.iter().filter_map(|part| Some((part.span()?, part.topics()))).collect();
    spans.sort_by_key(|(span, _)| *span.start());
    let topic = spans.array_windows().find_map(|[(a, first), (b, second)]| {
        let is_overlap = (*a.end().min(b.end())).since(*b.start()) > MAX_OVERLAP;
        first.iter().find(|topic| is_overlap && second.iter().any(|other| other.name == topic.name))
    })?;
    Some(format!("two files of the folder have {} at the same time, and are mixed; name one file instead", topic.name))
}

impl Listed {
    fn time(self) -> Time {
        self.entry.time
    }
}
