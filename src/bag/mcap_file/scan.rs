//! Reads an MCAP file that has no usable index from start to end.
//!
//! After a damaged record, it searches for the next sound one and reads on. The time between the
//! messages on either side is reported as lost.

use std::collections::HashMap;

use anyhow::ensure;
use mcap::read::ChannelAccumulator;
use mcap::records::{Record, op};

use super::chunk::Chunk;
use super::describe;
use super::records::{MESSAGE_HEADER, RECORD_HEADER, RawRecord, RecordFile, RecordHeader, WINDOW, records_in};
use crate::bag::losses::FileLosses;
use crate::bag::scanned::{ScannedIndex, check_count};
use crate::bag::storage::{IndexEntry, TopicDescription};
use crate::clock::Time;
use crate::progress;

/// Pixels can look like one record by chance, but not like this many in a row.
const RECORDS_TO_TRUST: usize = 3;

pub struct Scanned {
    pub topics: Vec<TopicDescription>,
    pub index: ScannedIndex,
    pub is_cut_short: bool,
}

struct RecordScanner<'a> {
    file: &'a RecordFile,
    losses: &'a FileLosses,
    channels: ChannelAccumulator<'static>,
    /// By channel, as are the entries.
    topics: HashMap<i64, TopicDescription>,
    entries: HashMap<i64, Vec<IndexEntry>>,
    messages: usize,
    last_time: Option<Time>,
    /// Whether something was skipped since the last message.
    has_skipped: bool,
    /// Whether a record that marks the end of the messages has come since the last one.
    has_reached_end: bool,
}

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
                next_sound_record(file, position + 1)
            }
        };
        check_count(scan.messages)?;
    }
    let index = ScannedIndex::new(scan.entries, &scan.topics, losses);
    let topics = scan.topics.into_values().filter(|topic| index.has(&topic.name)).collect();
    Ok(Scanned { topics, index, is_cut_short: !scan.has_reached_end })
}

impl RecordScanner<'_> {
    /// Returns where to go on.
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
            // The scan goes on, as the summary repeats descriptions that may have been lost.
            self.has_reached_end = true;
            if let Some(last) = self.last_time.filter(|_| self.has_skipped) {
                self.losses.between(last, last);
            }
        }
        Ok(header.end(position))
    }

    /// Returns where to go on.
    fn read_chunk(&mut self, chunk: &Chunk, position: u64) -> u64 {
        if chunk.is_plain() && !chunk.has_checksum() {
            // Its records are read like any others, so damage costs only those that it touches.
            return chunk.data.start;
        }
        let mut records = Vec::new();
        let is_sound = chunk.unpack(self.file, &mut records).is_ok();
        for record in records_in(&records) {
            // Even a damaged chunk's descriptions are needed, as later chunks do not repeat them.
            self.add_description(&record);
            if is_sound {
                self.add_message(&record, Some(position));
            }
        }
        if !is_sound && chunk.data.end <= self.file.length {
            self.losses.between(*chunk.span.start(), *chunk.span.end());
        }
        chunk.data.end
    }

    /// One that is damaged is passed over. Its messages then have no topic, which the index reports.
    fn add_description(&mut self, record: &RawRecord<'_>) {
        if !matches!(record.opcode, op::SCHEMA | op::CHANNEL) {
            return;
        }
        match mcap::parse_record(record.opcode, record.body) {
            Ok(Record::Schema { header, data }) => _ = self.channels.add_schema(header, data.into_owned().into()),
            Ok(Record::Channel(channel)) => {
                let id = channel.id;
                let added = self.channels.add_channel(channel).ok().and_then(|()| self.channels.get(id));
                self.topics.extend(added.map(|channel| (id.into(), describe(&channel))));
            }
            _ => {}
        }
    }

    fn add_message(&mut self, record: &RawRecord<'_>, chunk: Option<u64>) {
        let Some((channel, time)) = record.as_message() else { return };
        if std::mem::take(&mut self.has_skipped) {
            self.losses.between(self.last_time.unwrap_or(time), time);
        }
        self.last_time = Some(time);
        self.has_reached_end = false;
        self.messages += 1;
        self.entries.entry(channel.into()).or_default().push(IndexEntry { time, chunk, position: record.position });
    }
}

/// The position of the next chunk, message or description, or else the end of the file.
fn next_sound_record(file: &RecordFile, from: u64) -> u64 {
    for start in (from..file.length).step_by(WINDOW as usize) {
        // A bad sector is passed over like any other damage.
        let bytes = file.bytes_at(start, WINDOW + RECORD_HEADER as u64 - 1).unwrap_or_default();
        for (position, bytes) in (start..).zip(bytes.windows(RECORD_HEADER)) {
            let is_sound = match RecordHeader::parse(bytes).map(|header| header.opcode) {
                Some(op::CHUNK) => Chunk::at(file, position).is_ok(),
                Some(op::SCHEMA | op::CHANNEL | op::MESSAGE) => starts_run_of_records(file, position),
                _ => false,
            };
            if is_sound {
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
