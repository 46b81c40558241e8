//! An MCAP file.
//!
//! With its indexes, a message of an uncompressed chunk costs one read, however large the file.
//! Without them, as after a power loss, the file is scanned once.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use mcap::Summary;
use mcap::read::ChannelAccumulator;
use mcap::records::{ChunkIndex, Record, op};
use mcap::sans_io::summary_reader::{SummaryReadEvent, SummaryReader, SummaryReaderOptions};
use parking_lot::Mutex;

use super::storage::{Entry, Listing, MAX_MESSAGE_BYTES, ScannedIndex, Storage, Take, TopicDescription, read_at_most};
use crate::clock::Time;
use crate::progress;

/// A record starts with its opcode and its length.
const RECORD_HEADER: usize = 9;
/// A message's channel, sequence number and two times come before its data.
const MESSAGE_HEADER: usize = 22;
/// In a chunk's record, the name of its compression follows two times, a size and a checksum.
const CHUNK_COMPRESSION_AT: usize = 28;
/// Unpacked chunks are kept up to this size, as a moment's topics are read one after another.
const CACHED_BYTES: usize = 32 << 20;

pub struct McapFile {
    file: File,
    topics: Vec<TopicDescription>,
    span: Option<RangeInclusive<Time>>,
    index: Index,
    is_cut_short: bool,
    /// By position, the last used first.
    unpacked: Mutex<VecDeque<(u64, Bytes)>>,
}

enum Index {
    Chunks(ChunkIndexes),
    Scanned(ScannedIndex),
}

struct ChunkIndexes {
    /// By their start.
    chunks: Vec<ChunkIndex>,
    longest_ns: u64,
    /// A topic can have several.
    channels: HashMap<String, Vec<u16>>,
}

impl McapFile {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = File::open(path)?;
        let summary = read_summary(&file);
        let is_indexed = |summary: &Summary| {
            let chunks = &summary.chunk_indexes;
            let has_index = |chunk: &ChunkIndex| !chunk.message_index_offsets.is_empty();
            !summary.channels.is_empty() && chunks.iter().any(has_index)
        };
        let is_cut_short = summary.is_err();
        let (topics, span, index) = match summary.ok().flatten().filter(is_indexed) {
            Some(summary) => from_summary(summary),
            None => scan(&file, path)?,
        };
        Ok(Self { file, topics, span, index, is_cut_short, unpacked: Mutex::default() })
    }

    fn bytes_at(&self, position: u64, length: u64) -> anyhow::Result<Vec<u8>> {
        ensure!(length <= MAX_MESSAGE_BYTES, "a record's length is damaged");
        let mut bytes = vec![0; length.min(self.file.metadata()?.len().saturating_sub(position)) as usize];
        self.file.read_exact_at(&mut bytes, position)?;
        Ok(bytes)
    }

    /// The body of a record, or as much of it as the file has.
    fn record_at(&self, position: u64, opcode: u8) -> anyhow::Result<Vec<u8>> {
        let header = self.bytes_at(position, RECORD_HEADER as u64)?;
        let (_, length) =
            record_header(&header).filter(|(found, _)| *found == opcode).context("its index is damaged")?;
        self.bytes_at(position + RECORD_HEADER as u64, length)
    }

    fn unpacked_chunk(&self, position: u64) -> anyhow::Result<Bytes> {
        let mut cache = self.unpacked.lock();
        let records = match cache.iter().position(|(cached, _)| *cached == position) {
            Some(index) => cache.remove(index).expect("it was just found").1,
            None => unpack_chunk(self.record_at(position, op::CHUNK)?.into())?,
        };
        cache.push_front((position, records.clone()));
        while cache.len() > 1 && cache.iter().map(|(_, records)| records.len()).sum::<usize>() > CACHED_BYTES {
            cache.pop_back();
        }
        Ok(records)
    }

    fn entries_in(&self, chunk: &ChunkIndex, channels: &[u16]) -> anyhow::Result<Vec<Entry>> {
        let plain_at = if chunk.compression.is_empty() { Some(chunk.compressed_data_offset()?) } else { None };
        let mut entries = Vec::new();
        for &position in channels.iter().filter_map(|channel| chunk.message_index_offsets.get(channel)) {
            let body = self.record_at(position, op::MESSAGE_INDEX)?;
            let Record::MessageIndex(index) = mcap::parse_record(op::MESSAGE_INDEX, &body)? else { continue };
            entries.extend(index.records.iter().map(|record| Entry {
                time: time(record.log_time),
                chunk: plain_at.is_none().then_some(chunk.chunk_start_offset),
                position: record.offset.saturating_add(plain_at.unwrap_or(0)),
            }));
        }
        Ok(entries)
    }

    /// Reads only the message indexes of the chunks that can hold what is wanted.
    fn list_in_chunks(
        &self,
        index: &ChunkIndexes,
        topic: &str,
        interval: &RangeInclusive<Time>,
        take: Take,
    ) -> Listing {
        let Some(channels) = index.channels.get(topic) else { return Listing::default() };
        let latest_end = |chunk: &ChunkIndex| time(chunk.message_start_time.saturating_add(index.longest_ns));
        let chunks = &index.chunks[index.chunks.partition_point(|chunk| latest_end(chunk) < *interval.start())..];
        let mut chunks =
            chunks[..chunks.partition_point(|chunk| time(chunk.message_start_time) <= *interval.end())].iter();
        let Listing { mut entries, mut lost } = Listing::default();
        while let Some(chunk) = if matches!(take, Take::Last(_)) { chunks.next_back() } else { chunks.next() } {
            // Chunks can overlap in time, so the search goes on until none is left that could do better.
            let (earliest, latest) = match take {
                Take::First(count) if entries.len() >= count => (*interval.start(), entries[count - 1].time),
                Take::Last(count) if entries.len() >= count => (entries[0].time, *interval.end()),
                _ => (*interval.start(), *interval.end()),
            };
            if latest_end(chunk) < earliest || time(chunk.message_start_time) > latest {
                break;
            }
            if time(chunk.message_end_time) >= earliest {
                match self.entries_in(chunk, channels) {
                    Ok(found) => entries.extend(found.into_iter().filter(|entry| interval.contains(&entry.time))),
                    Err(_) => lost.push(time(chunk.message_start_time)..=time(chunk.message_end_time)),
                }
                if !matches!(take, Take::All) {
                    entries = take.apply(entries);
                }
            }
        }
        Listing { entries: take.apply(entries), lost }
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

    fn list(&self, topic: &str, interval: &RangeInclusive<Time>, take: Take) -> anyhow::Result<Listing> {
        Ok(match &self.index {
            Index::Chunks(index) => self.list_in_chunks(index, topic, interval, take),
            Index::Scanned(index) => index.list(topic, interval, take).into(),
        })
    }

    fn read(&self, entry: Entry) -> anyhow::Result<Bytes> {
        let body: Bytes = match entry.chunk {
            None => self.record_at(entry.position, op::MESSAGE)?.into(),
            Some(chunk) => {
                let records = self.unpacked_chunk(chunk)?;
                let record = records.get(entry.position as usize..).and_then(|rest| records_in(rest).next());
                // A copy, as a frame that is kept must not keep its whole chunk.
                Bytes::copy_from_slice(record.context("its chunk is damaged")?.body)
            }
        };
        ensure!(body.len() >= MESSAGE_HEADER, "a message is damaged");
        Ok(body.slice(MESSAGE_HEADER..))
    }
}

type Contents = (Vec<TopicDescription>, Option<RangeInclusive<Time>>, Index);

/// It fails if the file's end is missing.
fn read_summary(mut file: &File) -> anyhow::Result<Option<Summary>> {
    let mut reader =
        SummaryReader::new_with_options(SummaryReaderOptions::default().with_file_size(file.metadata()?.len()));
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

fn from_summary(summary: Summary) -> Contents {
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
    let longest_ns = chunks.iter().map(length).max().unwrap_or(0);
    (topics, span, Index::Chunks(ChunkIndexes { chunks, longest_ns, channels }))
}

/// Reads records up to the first that is damaged.
fn scan(mut file: &File, path: &Path) -> anyhow::Result<Contents> {
    let bar =
        progress::start(&format!("reading all of {}, as it has no index", path.display()), file.metadata()?.len());
    let mut position = file.seek(std::io::SeekFrom::Start(mcap::MAGIC.len() as u64))?;
    let mut reader = BufReader::new(bar.wrap_read(file));
    let mut scan = Scan::default();
    let mut header = [0; RECORD_HEADER];
    while reader.read_exact(&mut header).is_ok() {
        // A file system fills what a power loss cut off with zeros, which are no opcode.
        let Some((opcode @ 1.., length)) = record_header(&header).filter(|(opcode, _)| *opcode != op::DATA_END) else {
            break;
        };
        let mut body = Vec::new();
        read_at_most(&mut reader, length, &mut body)?;
        if opcode == op::CHUNK {
            let records = unpack_chunk(body.into()).unwrap_or_default();
            records_in(&records).for_each(|record| scan.add(&record, Some(position)));
        } else if body.len() as u64 == length {
            scan.add(&RawRecord { position, opcode, body: &body }, None);
        }
        position = position.saturating_add(length).saturating_add(RECORD_HEADER as u64);
    }
    let Scan { mut index, topics, .. } = scan;
    index.sort();
    Ok((topics.into_values().filter(|topic| index.has(&topic.name)).collect(), index.span(), Index::Scanned(index)))
}

#[derive(Default)]
struct Scan {
    channels: ChannelAccumulator<'static>,
    topics: HashMap<u16, TopicDescription>,
    index: ScannedIndex,
}

impl Scan {
    /// A record that is damaged, or whose channel is unknown, is skipped.
    fn add(&mut self, record: &RawRecord<'_>, chunk: Option<u64>) {
        match mcap::parse_record(record.opcode, record.body) {
            Ok(Record::Schema { header, data }) => _ = self.channels.add_schema(header, data.into_owned().into()),
            Ok(Record::Channel(channel)) => {
                let id = channel.id;
                let added = self.channels.add_channel(channel).ok().and_then(|()| self.channels.get(id));
                self.topics.extend(added.map(|channel| (id, describe(&channel))));
            }
            Ok(Record::Message { header, .. }) => {
                if let Some(topic) = self.topics.get(&header.channel_id) {
                    self.index
                        .add(&topic.name, Entry { time: time(header.log_time), chunk, position: record.position });
                }
            }
            _ => {}
        }
    }
}

struct RawRecord<'a> {
    position: u64,
    opcode: u8,
    body: &'a [u8],
}

fn record_header(bytes: &[u8]) -> Option<(u8, u64)> {
    let (&opcode, rest) = bytes.split_first()?;
    Some((opcode, u64::from_le_bytes(*rest.first_chunk()?)))
}

/// The whole records. `mcap`'s own reader does not tell where each is.
fn records_in(bytes: &[u8]) -> impl Iterator<Item = RawRecord<'_>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let (opcode, length) = record_header(&bytes[position..]).filter(|(opcode, _)| *opcode != 0)?;
        let body = bytes[position + RECORD_HEADER..].get(..usize::try_from(length).ok()?)?;
        let record = RawRecord { position: position as u64, opcode, body };
        position += RECORD_HEADER + body.len();
        Some(record)
    })
}

/// A chunk's records. `mcap` refuses a chunk that was cut short; this gives as much as is there.
fn unpack_chunk(chunk: Bytes) -> anyhow::Result<Bytes> {
    let split = || {
        let (length, rest) = chunk.get(CHUNK_COMPRESSION_AT..)?.split_first_chunk()?;
        let (compression, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        Some((compression, rest.get(size_of::<u64>()..)?))
    };
    let (compression, packed) = split().context("a chunk is damaged")?;
    let decoder: Box<dyn Read> = match compression {
        b"" => return Ok(chunk.slice_ref(packed)),
        b"zstd" => Box::new(zstd::Decoder::with_buffer(packed)?),
        b"lz4" => Box::new(lz4::Decoder::new(packed)?),
        other => bail!("the compression {:.20} is unknown", String::from_utf8_lossy(other)),
    };
    let mut records = Vec::new();
    let outcome = read_at_most(decoder, MAX_MESSAGE_BYTES, &mut records);
    if records.is_empty() {
        outcome?;
    }
    Ok(records.into())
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

fn time(nanos: u64) -> Time {
    Time::from_nanos(nanos.try_into().unwrap_or(i64::MAX))
}
