//! Builds an index for an MCAP file that has no usable one, by reading it from start to end.
//!
//! [`scan`] drives a [`RecordScanner`] through the file, and returns what it found as [`Scanned`]. After a damaged
//! record, it searches for the next intact one and reads on. The time between the messages on either side is reported
//! as lost.

use std::collections::HashMap;

use anyhow::ensure;
use mcap::read::ChannelAccumulator;
use mcap::records::{Record, op};

use super::chunk::Chunk;
use super::describe;
use super::records::{MESSAGE_HEADER, RECORD_HEADER, RawRecord, RecordFile, RecordHeader, SEARCH_WINDOW, records_in};
use crate::bag::file_format::{IndexEntry, TopicDescription};
use crate::bag::losses::FileLosses;
use crate::bag::scanned::{ScannedIndex, check_message_count};
use crate::clock::Time;
use crate::progress;

/// After damage, we resume only where this many valid records follow each other. Pixel data can look like one record by
/// chance, but not like several in a row.
const RECORDS_TO_TRUST: usize = 3;

/// What a scan found in a file.
pub struct Scanned {
    pub topics: Vec<TopicDescription>,
    pub index: ScannedIndex,
    pub is_cut_short: bool,
}

struct RecordScanner<'a> {
    file: &'a RecordFile,
    losses: &'a FileLosses,
    channels: ChannelAccumulator<'static>,
    /// Keyed by channel id, like `entries`.
    topics: HashMap<i64, TopicDescription>,
    entries: HashMap<i64, Vec<IndexEntry>>,
    messages: usize,
    last_time: Option<Time>,
    /// Whether something was skipped since the last message.
    has_skipped: bool,
    /// Whether we have seen a data end or footer record since the last message. If not, the file was cut short.
    has_reached_end: bool,
}

/// Scans a whole file, and reports its damaged stretches to `losses`.
pub fn scan(file: &RecordFile, losses: &FileLosses) -> anyhow::Result<Scanned> {
    let bar = progress::start(&format!("reading all of {}, as it has no usable index", losses.name), file.length);
    let mut scan = RecordScanner {
        file,
        losses,
        channels: ChannelAccumulator::default(),
        topics: HashMap::new(),
        entries: HashMap::new(),
        messages: 0,
        last_time: None,
        has_skipped: false,
        has_reached_end: false,
    };
    let mut position = mcap::MAGIC.len() as u64;
    // The file begins and ends with the same magic bytes.
    while position.saturating_add(mcap::MAGIC.len() as u64) < file.length {
        bar.set_position(position);
        position = match scan.read_record(position) {
            Ok(next) => next,
            Err(_) => {
                scan.has_skipped = true;
                next_intact_record(file, position + 1)
            }
        };
        check_message_count(scan.messages)?;
    }
    let index = ScannedIndex::new(scan.entries, &scan.topics, losses);
    let topics = scan.topics.into_values().filter(|topic| index.has(&topic.name)).collect();
    Ok(Scanned { topics, index, is_cut_short: !scan.has_reached_end })
}

impl RecordScanner<'_> {
    /// Reads one record, and returns the position at which to continue.
    fn read_record(&mut self, position: u64) -> anyhow::Result<u64> {
        if self.file.header_at(position)?.opcode == op::CHUNK {
            return Ok(self.read_chunk(&Chunk::at(self.file, position)?, position));
        }
        let header @ RecordHeader { opcode, length } = self.file.whole_record_at(position)?;
        ensure!(opcode <= op::DATA_END, "no record has this opcode");
        let wanted = match opcode {
            op::SCHEMA | op::CHANNEL => length,
            op::MESSAGE => length.min(MESSAGE_HEADER as u64),
            _ => 0,
        };
        let body = self.file.bytes_at(position + RECORD_HEADER as u64, wanted)?;
        let record = RawRecord { position, opcode, body: &body };
        self.add_description(&record);
        self.add_message(&record, None);
        if matches!(opcode, op::DATA_END | op::FOOTER) && !self.has_reached_end {
            // The scan continues into the summary, which repeats schemas and channels that damage may have destroyed.
            self.has_reached_end = true;
            if self.has_skipped
                && let Some(last) = self.last_time
            {
                self.losses.add_between(last, last);
            }
        }
        Ok(header.end(position))
    }

    /// Indexes a chunk's messages, and returns the position at which to continue.
    fn read_chunk(&mut self, chunk: &Chunk, position: u64) -> u64 {
        if chunk.is_uncompressed() && !chunk.has_checksum() {
            // Step into the chunk and read its records one by one, so that damage loses only the records that it
            // touches.
            return chunk.data.start;
        }
        let mut records = Vec::new();
        let is_intact = chunk.unpack(self.file, &mut records).is_ok();
        for record in records_in(&records) {
            // Take schemas and channels even from a damaged chunk, because later chunks do not repeat them.
            self.add_description(&record);
            if is_intact {
                self.add_message(&record, Some(position));
            }
        }
        if !is_intact && chunk.data.end <= self.file.length {
            self.losses.add_between(*chunk.span.start(), *chunk.span.end());
        }
        chunk.data.end
    }

    /// Remembers a schema or a channel, and ignores any other record. A damaged one is skipped: its messages then have
    /// no topic, which [`ScannedIndex::new`] reports as a loss.
    fn add_description(&mut self, record: &RawRecord<'_>) {
        if !matches!(record.opcode, op::SCHEMA | op::CHANNEL) {
            return;
        }
        match mcap::parse_record(record.opcode, record.body) {
            Ok(Record::Schema { header, data }) => _ = self.channels.add_schema(header, data.into_owned().into()),
            Ok(Record::Channel(channel)) => {
                let id = channel.id;
                if self.channels.add_channel(channel).is_ok()
                    && let Some(channel) = self.channels.get(id)
                {
                    self.topics.insert(id.into(), describe(&channel));
                }
            }
            _ => {}
        }
    }

    fn add_message(&mut self, record: &RawRecord<'_>, chunk: Option<u64>) {
        let Some((channel, time)) = record.as_message() else { return };
        if std::mem::take(&mut self.has_skipped) {
            self.losses.add_between(self.last_time.unwrap_or(time), time);
        }
        self.last_time = Some(time);
        self.has_reached_end = false;
        self.messages += 1;
        self.entries.entry(channel.into()).or_default().push(IndexEntry { time, chunk, position: record.position });
    }
}

/// The position of the next intact chunk, message, schema or channel, or else the end of the file.
fn next_intact_record(file: &RecordFile, from: u64) -> u64 {
    for start in (from..file.length).step_by(SEARCH_WINDOW as usize) {
        // A bad sector is skipped like any other damage.
        let bytes = file.bytes_at(start, SEARCH_WINDOW + RECORD_HEADER as u64 - 1).unwrap_or_default();
        for (position, bytes) in (start..).zip(bytes.windows(RECORD_HEADER)) {
            let is_intact = match RecordHeader::parse(bytes).map(|header| header.opcode) {
                Some(op::CHUNK) => Chunk::at(file, position).is_ok(),
                Some(op::SCHEMA | op::CHANNEL | op::MESSAGE) => starts_run_of_records(file, position),
                _ => false,
            };
            if is_intact {
                return position;
            }
        }
    }
    file.length
}

fn starts_run_of_records(file: &RecordFile, mut position: u64) -> bool {
    for _ in 0..RECORDS_TO_TRUST {
        match file.whole_record_at(position) {
            Ok(header) if header.opcode <= op::DATA_END && header.length > 0 => position = header.end(position),
            _ => return false,
        }
    }
    true
}
