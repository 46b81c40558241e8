//! [`McapFile`] is the [`Storage`] for an MCAP file.
//!
//! If the file has its indexes, we read only the chunks that hold what is wanted, however large the file is. If it has
//! none, as after a power loss, we scan it once and build our own. [`Index`] is one or the other.
//!
//! `records` reads records by their position, `chunk` unpacks and caches chunks, and `scan` does the scan.

mod chunk;
mod records;
mod scan;

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use mcap::Summary;
use mcap::records::{ChunkIndex, Record, op};
use mcap::sans_io::summary_reader::{SummaryReadEvent, SummaryReader, SummaryReaderOptions};

use super::file_format::{IndexEntry, Storage, Take, TopicDescription, Verify};
use super::losses::FileLosses;
use super::scanned::ScannedIndex;
use crate::clock::Time;
use crate::frame::MAX_DECODED_BYTES;
use chunk::Chunk;
pub use chunk::ChunkCache;
use records::{MESSAGE_HEADER, RecordFile, records_in, time};
use scan::{Scanned, scan};

/// One open MCAP file of a bag.
pub struct McapFile {
    file: RecordFile,
    /// The file's place among those of its bag, which is part of its keys in the shared cache.
    number: usize,
    topics: Vec<TopicDescription>,
    span: Option<RangeInclusive<Time>>,
    index: Index,
    is_cut_short: bool,
    cache: ChunkCache,
    losses: FileLosses,
}

/// How messages are found: by the file's own chunk indexes, or by an index from scanning it.
enum Index {
    Chunks(ChunkIndexes),
    Scanned(ScannedIndex),
}

struct ChunkIndexes {
    /// Sorted by the time of their first message.
    chunks: Vec<ChunkIndex>,
    /// The longest time that any chunk spans. It bounds how long before an interval a chunk that overlaps it can start.
    longest_chunk_ns: u64,
    /// The channel ids of each topic. A topic can have several.
    channels: HashMap<String, Vec<u16>>,
}

impl McapFile {
    /// Reads the file's summary, or scans the whole file if the summary is missing or incomplete.
    pub fn open(path: &Path, number: usize, cache: ChunkCache, losses: FileLosses) -> anyhow::Result<Self> {
        let file = RecordFile::open(path)?;
        let summary = read_summary(&file.file).ok().flatten().filter(has_complete_index);
        let ((topics, span, index), is_cut_short) = match summary {
            Some(summary) => (from_summary(summary), false),
            None => {
                let Scanned { topics, index, is_cut_short } = scan(&file, &losses)?;
                ((topics, index.span(), Index::Scanned(index)), is_cut_short)
            }
        };
        Ok(Self { file, number, topics, span, index, is_cut_short, cache, losses })
    }

    fn unpacked(&self, chunk: &Chunk, position: u64) -> anyhow::Result<Bytes> {
        self.cache.get_or_unpack((self.number, position), chunk, &self.file)
    }

    /// Lists a chunk's messages on these channels from its message indexes, without unpacking it.
    fn indexed_entries(&self, chunk: &ChunkIndex, channels: &[u16]) -> anyhow::Result<Vec<IndexEntry>> {
        let mut entries = Vec::new();
        for &position in channels.iter().filter_map(|channel| chunk.message_index_offsets.get(channel)) {
            let body = self.file.body_at(position, op::MESSAGE_INDEX)?;
            let Record::MessageIndex(index) = mcap::parse_record(op::MESSAGE_INDEX, &body)? else {
                bail!("its index is damaged")
            };
            // The body is a channel id (2 bytes) and a length (4), and then a time (8) and an offset (8) per message.
            ensure!(body.len() == 6 + 16 * index.records.len(), "its index is damaged");
            for record in index.records {
                let is_in_chunk = (chunk.message_start_time..=chunk.message_end_time).contains(&record.log_time);
                ensure!(is_in_chunk, "its index is damaged");
                let chunk = Some(chunk.chunk_start_offset);
                entries.push(IndexEntry { time: time(record.log_time), chunk, position: record.offset });
            }
        }
        Ok(entries)
    }

    /// Lists a chunk's messages on these channels by unpacking it, for when its message indexes are damaged.
    fn unpacked_entries(&self, position: u64, channels: &[u16]) -> anyhow::Result<Vec<IndexEntry>> {
        let records = self.unpacked(&Chunk::at(&self.file, position)?, position)?;
        let mut entries = Vec::new();
        for record in records_in(&records) {
            if let Some((channel, time)) = record.as_message()
                && channels.contains(&channel)
            {
                entries.push(IndexEntry { time, chunk: Some(position), position: record.position });
            }
        }
        Ok(entries)
    }

    fn message_in_chunk(&self, position: u64, offset: u64, verify: Verify) -> anyhow::Result<Bytes> {
        let chunk = Chunk::at(&self.file, position)?;
        if chunk.is_uncompressed() && (verify == Verify::IfCompressed || !chunk.has_checksum()) {
            return Ok(self.file.body_at(chunk.data.start.saturating_add(offset), op::MESSAGE)?.into());
        }
        let records = self.unpacked(&chunk, position)?;
        let record = records.get(offset as usize..).and_then(|rest| records_in(rest).next());
        let message = record.filter(|record| record.opcode == op::MESSAGE).context("its index is damaged")?;
        // Copy the message, because a slice would keep the whole chunk in memory for as long as the frame is kept.
        Ok(Bytes::copy_from_slice(message.body))
    }

    /// Lists a topic's messages in an interval. It reads the message indexes of only those chunks that can hold a
    /// wanted message, and goes backwards in time for [`Take::Last`].
    fn list_in_chunks(
        &self,
        index: &ChunkIndexes,
        topic: &str,
        interval: &RangeInclusive<Time>,
        take: Take,
    ) -> Vec<IndexEntry> {
        let Some(channels) = index.channels.get(topic) else { return Vec::new() };
        let latest_end = |chunk: &ChunkIndex| time(chunk.message_start_time.saturating_add(index.longest_chunk_ns));
        let chunks = &index.chunks[index.chunks.partition_point(|chunk| latest_end(chunk) < *interval.start())..];
        let mut chunks =
            chunks[..chunks.partition_point(|chunk| time(chunk.message_start_time) <= *interval.end())].iter();
        let mut entries = Vec::<IndexEntry>::new();
        while let Some(chunk) = if matches!(take, Take::Last(_)) { chunks.next_back() } else { chunks.next() } {
            // Chunks can overlap in time, so having enough entries does not end the search. It only narrows the times
            // in which a better entry could lie, and we stop when no further chunk can reach those.
            let (earliest, latest) = match take {
                Take::First(count) if entries.len() >= count => (*interval.start(), entries[count - 1].time),
                Take::Last(count) if entries.len() >= count => (entries[0].time, *interval.end()),
                _ => (*interval.start(), *interval.end()),
            };
            if latest_end(chunk) < earliest || time(chunk.message_start_time) > latest {
                break;
            }
            if time(chunk.message_end_time) >= earliest {
                let found = self.indexed_entries(chunk, channels);
                match found.or_else(|_| self.unpacked_entries(chunk.chunk_start_offset, channels)) {
                    Ok(found) => entries.extend(found.into_iter().filter(|entry| interval.contains(&entry.time))),
                    Err(_) => self.losses.add_between(time(chunk.message_start_time), time(chunk.message_end_time)),
                }
                if !matches!(take, Take::All) {
                    entries = take.apply(entries);
                }
            }
        }
        take.apply(entries)
    }
}

impl Storage for McapFile {
    fn topics(&self) -> &[TopicDescription] {
        &self.topics
    }

    fn span(&self) -> Option<RangeInclusive<Time>> {
        self.span.clone()
    }

    fn is_cut_short(&self) -> bool {
        self.is_cut_short
    }

    fn list(&self, topic: &str, interval: &RangeInclusive<Time>, take: Take) -> Vec<IndexEntry> {
        match &self.index {
            Index::Chunks(index) => self.list_in_chunks(index, topic, interval, take),
            Index::Scanned(index) => index.list(topic, interval, take),
        }
    }

    fn read(&self, entry: IndexEntry, verify: Verify) -> anyhow::Result<Bytes> {
        let body = match entry.chunk {
            None => self.file.body_at(entry.position, op::MESSAGE)?.into(),
            Some(chunk) => self.message_in_chunk(chunk, entry.position, verify)?,
        };
        ensure!(body.len() >= MESSAGE_HEADER, "a message is damaged");
        Ok(body.slice(MESSAGE_HEADER..))
    }
}

/// A file's topics, the times of its first and last message, and its index.
type McapContents = (Vec<TopicDescription>, Option<RangeInclusive<Time>>, Index);

/// Reads the summary section at the end of the file. Fails if the file was cut short.
fn read_summary(mut file: &File) -> anyhow::Result<Option<Summary>> {
    let options = SummaryReaderOptions::default().with_record_length_limit(MAX_DECODED_BYTES as usize);
    let mut reader = SummaryReader::new_with_options(options.with_file_size(file.metadata()?.len()));
    file.rewind()?;
    let mut file = BufReader::new(file);
    while let Some(event) = reader.next_event() {
        match event? {
            SummaryReadEvent::ReadRequest(length) => {
                let read = file.read(reader.insert(length))?;
                reader.notify_read(read);
            }
            SummaryReadEvent::SeekRequest(to) => reader.notify_seeked(file.seek(to)?),
        }
    }
    Ok(reader.finish())
}

/// Whether a summary indexes the whole file. A writer may leave the indexes out, and a damaged summary can still parse
/// though some of its records are gone.
fn has_complete_index(summary: &Summary) -> bool {
    let chunks = &summary.chunk_indexes;
    let mut channels = chunks.iter().flat_map(|chunk| chunk.message_index_offsets.keys()).peekable();
    summary.stats.as_ref().is_some_and(|stats| stats.chunk_count as usize == chunks.len())
        && channels.peek().is_some()
        && channels.all(|channel| summary.channels.contains_key(channel))
}

fn from_summary(summary: Summary) -> McapContents {
    let mut chunks = summary.chunk_indexes;
    chunks.retain(|chunk| !chunk.message_index_offsets.is_empty());
    chunks.sort_by_key(|chunk| chunk.message_start_time);
    let mut topics = Vec::new();
    let mut channels = HashMap::<_, Vec<_>>::new();
    for (id, channel) in &summary.channels {
        let is_counted = summary.stats.as_ref().is_none_or(|stats| stats.channel_message_counts.get(id) != Some(&0));
        if is_counted && chunks.iter().any(|chunk| chunk.message_index_offsets.contains_key(id)) {
            let topic = topics.push_mut(describe(channel));
            channels.entry(topic.name.clone()).or_default().push(*id);
        }
    }
    let end = chunks.iter().map(|chunk| chunk.message_end_time).max();
    let span = chunks.first().zip(end).map(|(first, end)| time(first.message_start_time)..=time(end));
    let length = |chunk: &ChunkIndex| chunk.message_end_time.saturating_sub(chunk.message_start_time);
    let longest_chunk_ns = chunks.iter().map(length).max().unwrap_or(0);
    (topics, span, Index::Chunks(ChunkIndexes { chunks, longest_chunk_ns, channels }))
}

fn describe(channel: &mcap::Channel<'_>) -> TopicDescription {
    let schema = channel.schema.as_deref();
    let definition = schema.filter(|schema| schema.encoding == "ros2msg");
    TopicDescription::new(
        &channel.topic,
        schema.map_or("", |schema| &schema.name),
        &channel.message_encoding,
        definition.map(|schema| String::from_utf8_lossy(&schema.data).into_owned()),
        channel.metadata.get("offered_qos_profiles").map_or("", String::as_str),
    )
}
