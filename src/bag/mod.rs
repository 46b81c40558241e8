//! A rosbag2 recording, as a source of sensor messages. Nothing here writes to a bag.
//!
//! A [`Bag`] is one or more parts, each a `Storage`: an MCAP or an SQLite file. It lists a topic's
//! messages by time without reading them, and reads only those that are wanted. A `Recording` builds
//! on that: it gives the sensors as they were at any moment, and plays an interval through the
//! keyframe sampler. `metadata.yaml` is not trusted, as it is missing after a power loss and often wrong.
//! Whatever cannot be read is kept as a `Loss`, so that it can be told from a time in which nothing happened.

mod definitions;
mod files;
mod losses;
mod mcap_file;
mod player;
mod recording;
mod scanned;
mod source;
mod span;
mod sqlite_file;
mod storage;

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
pub(crate) use losses::{Loss, Losses};
pub(crate) use player::PlaybackRound;
pub(crate) use recording::Recording;
use storage::{IndexEntry, Storage, Take, TopicDescription, Verify};

const MAX_NOTES: usize = 8;
const EARLIEST: Time = Time::from_nanos(i64::MIN);
/// At the end of a bag, a frame of up to this age is not yet stale.
const RECENT_FRAME: Duration = Duration::from_secs(1);
/// The parts of one recording overlap by less than this.
const MAX_OVERLAP: Duration = Duration::from_secs(5);

/// An open recording.
pub struct Bag {
    parts: Vec<Box<dyn Storage>>,
    /// Those that have messages, but for a lookout's own.
    topics: BTreeMap<String, TopicDescription>,
    span: RangeInclusive<Time>,
    fingerprint: u64,
    overlap: Option<String>,
    pub(crate) losses: Losses,
}

/// A message that has been listed, but not read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Listed {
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
        let span = spans.iter().map(|span| *span.start()).min().zip(spans.iter().map(|span| *span.end()).max());
        let Some((start, end)) = span else {
            let causes: Vec<_> = losses.all().into_iter().take(MAX_NOTES).map(|loss| loss.text).collect();
            anyhow::bail!([causes, vec!["it holds no message".into()]].concat().join("; "))
        };
        let overlap = overlap(&parts);
        let mut bag =
            Self { parts, topics: without_lookouts(&topics), span: start..=end, fingerprint, overlap, losses };
        bag.span = bag.span_without_strays(start..=end);
        if bag.span_of(bag.cameras(), &(start..=bag.start() - Duration::from_nanos(1))).is_some() {
            let text = "the first frames were recorded before the clock was set, and are left out".into();
            bag.losses.add(Loss { topic: None, span: Some(bag.start()..=bag.start()), text });
        }
        Ok(bag)
    }

    /// When its first message was recorded. A stray one from long before the rest does not count.
    pub fn start(&self) -> Time {
        *self.span.start()
    }

    /// When its last message was recorded. A stray one from long after the rest does not count.
    pub fn end(&self) -> Time {
        *self.span.end()
    }

    /// The moment to ask about if none is named: its end, or its last frame if the cameras stopped before that.
    pub fn default_moment(&self) -> Time {
        let last_frame = self.span_of(self.cameras(), &self.span).map(|frames| *frames.end());
        last_frame.filter(|&time| self.end().since(time) > RECENT_FRAME).unwrap_or(self.end())
    }

    /// The seconds from its start to a moment.
    pub fn offset_s(&self, time: Time) -> f64 {
        rounded(time.since(self.start()).as_secs_f64(), 3)
    }

    /// What is missing from it or damaged in it, as far as it has been read.
    pub fn notes(&self) -> Vec<String> {
        let losses = self.losses.all();
        let mut notes: Vec<_> = losses.iter().take(MAX_NOTES).map(|loss| self.describe(loss)).collect();
        if losses.len() > MAX_NOTES {
            notes.push(format!("{} more parts of the bag cannot be read", losses.len() - MAX_NOTES));
        }
        notes.extend(self.overlap.clone());
        notes
    }

    /// The losses that may have held frames of an interval, of one camera or of any. Each comes with
    /// its time and its description. One of unknown time is given as at the end of the interval.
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

    /// A lost stretch can lie before the first message that is left, or after the last.
    fn clamped(&self, span: &RangeInclusive<Time>) -> (Time, Time) {
        [*span.start(), *span.end()].map(|time| time.clamp(self.start(), self.end())).into()
    }

    fn cameras(&self) -> impl Iterator<Item = &TopicDescription> {
        self.topics.values().filter(|topic| topic.is_camera())
    }

    /// A topic's messages in an interval, oldest first.
    fn list(&self, topic: &str, interval: RangeInclusive<Time>, take: Take) -> Vec<Listed> {
        let mut listed = Vec::new();
        for (part, storage) in self.parts.iter().enumerate() {
            if storage.span().is_some_and(|span| span.start() <= interval.end() && interval.start() <= span.end()) {
                listed.extend(storage.list(topic, &interval, take).into_iter().map(|entry| Listed { entry, part }));
            }
        }
        take.apply(listed)
    }

    /// The last messages up to a time, oldest first. Strays from before the start count, as a latched one still holds.
    fn last(&self, topic: &str, time: Time, count: usize) -> Vec<Listed> {
        self.list(topic, EARLIEST..=time, Take::Last(count))
    }

    /// The first messages after a time.
    fn next(&self, topic: &str, time: Time, count: usize) -> Vec<Listed> {
        self.list(topic, time + Duration::from_nanos(1)..=self.end(), Take::First(count))
    }

    /// A message's CDR.
    fn read(&self, listed: Listed, verify: Verify) -> anyhow::Result<Bytes> {
        let data = self.parts[listed.part].read(listed.entry, verify)?;
        // rosbag2 can compress each message. CDR never starts as zstd does.
        if !data.starts_with(&files::ZSTD_MAGIC) {
            return Ok(data);
        }
        check_decoded_bytes(zstd::zstd_safe::get_frame_content_size(&data).ok().flatten().unwrap_or(0))?;
        let mut plain = Vec::new();
        storage::decompress(zstd::Decoder::with_buffer(&data[..])?, &mut plain)?;
        Ok(plain.into())
    }
}

/// A recording can have a lookout's topics, or only some of them. Its pictures are no camera's, and
/// its answers are no reading.
fn without_lookouts(topics: &BTreeMap<String, TopicDescription>) -> BTreeMap<String, TopicDescription> {
    let mut others = topics.clone();
    for node in lookout_nodes(topics.iter().map(|(name, topic)| (name.as_str(), topic.type_name.as_str()))) {
        for topic in topics_of_lookout(&node) {
            others.remove(&topic);
        }
    }
    others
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
