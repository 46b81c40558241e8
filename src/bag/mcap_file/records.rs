//! Reads the records of an MCAP file by their position, which the `mcap` crate's own readers do not reveal.
//!
//! [`RecordFile`] reads a [`RecordHeader`] or a record's body from the file. [`records_in`] splits an unpacked chunk
//! into [`RawRecord`]s.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, ensure};
use mcap::records::op;

use crate::clock::Time;
use crate::frame::check_decoded_bytes;

/// A record starts with its opcode and its length.
pub const RECORD_HEADER: usize = 9;
/// A message's channel, sequence number and two times come before its data.
pub const MESSAGE_HEADER: usize = 22;
/// How much is read at a time in a search through the file.
pub const SEARCH_WINDOW: u64 = 1 << 20;
/// No real record is a terabyte long, but nearly all random lengths are.
const IMPOSSIBLE_LENGTH: u64 = 1 << 40;

/// An MCAP file that can be read at any position.
pub struct RecordFile {
    pub file: File,
    /// The length without trailing zeros. After a power loss, a file system can fill the unwritten end with zeros.
    pub length: u64,
}

/// The start of every record: its type, and the length of its body.
#[derive(Clone, Copy)]
pub struct RecordHeader {
    pub opcode: u8,
    pub length: u64,
}

/// A record whose body has not been parsed. Its position is within its unpacked chunk, or else within the file.
pub struct RawRecord<'a> {
    pub position: u64,
    pub opcode: u8,
    pub body: &'a [u8],
}

impl RecordFile {
    /// Opens the file, and finds where its data ends.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = File::open(path)?;
        let mut records = Self { length: file.metadata()?.len(), file };
        while records.bytes_at(records.length.saturating_sub(1), 1)? == [0] {
            let start = records.length.saturating_sub(SEARCH_WINDOW);
            let last = records.bytes_at(start, SEARCH_WINDOW)?.iter().rposition(|&byte| byte != 0);
            records.length = start + last.map_or(0, |last| last as u64 + 1);
        }
        Ok(records)
    }

    /// Reads `count` bytes, or fewer if the file ends first.
    pub fn bytes_at(&self, position: u64, count: u64) -> anyhow::Result<Vec<u8>> {
        let count = count.min(self.length.saturating_sub(position));
        check_decoded_bytes(count)?;
        let mut bytes = vec![0; count as usize];
        self.file.read_exact_at(&mut bytes, position)?;
        Ok(bytes)
    }

    /// Reads a record's header, without checking that its body is there.
    pub fn header_at(&self, position: u64) -> anyhow::Result<RecordHeader> {
        RecordHeader::parse(&self.bytes_at(position, RECORD_HEADER as u64)?).context("a record is damaged")
    }

    /// Reads a record's header, and checks that the record ends within the file. It also checks that a valid header
    /// follows, because damage that overwrote the end of this record will have hit that header too.
    pub fn whole_record_at(&self, position: u64) -> anyhow::Result<RecordHeader> {
        let header = self.header_at(position)?;
        let end = header.end(position);
        ensure!(end <= self.length, io::Error::from(io::ErrorKind::UnexpectedEof));
        if end + RECORD_HEADER as u64 <= self.length {
            self.header_at(end)?;
        }
        Ok(header)
    }

    /// Reads the body of a record, which must be whole and have this opcode.
    pub fn body_at(&self, position: u64, opcode: u8) -> anyhow::Result<Vec<u8>> {
        let header = self.whole_record_at(position)?;
        ensure!(header.opcode == opcode, "a record is damaged");
        self.bytes_at(position + RECORD_HEADER as u64, header.length)
    }
}

impl RecordHeader {
    /// Parses a header. Returns `None` for zeros, and for nearly all random bytes.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (&opcode, rest) = bytes.split_first()?;
        let length = u64::from_le_bytes(*rest.first_chunk()?);
        // Some writers give a chunk this length until they have finished it.
        let is_unfinished = opcode == op::CHUNK && length == u64::MAX;
        (opcode != 0 && (length < IMPOSSIBLE_LENGTH || is_unfinished)).then_some(Self { opcode, length })
    }

    /// Where the record that starts at `position` ends.
    pub fn end(self, position: u64) -> u64 {
        position.saturating_add(RECORD_HEADER as u64).saturating_add(self.length)
    }
}

impl RawRecord<'_> {
    /// If the record is a message, its channel and when it was recorded. The first [`MESSAGE_HEADER`] bytes of the body
    /// are enough for this.
    pub fn as_message(&self) -> Option<(u16, Time)> {
        match mcap::parse_record(op::MESSAGE, self.body) {
            Ok(mcap::records::Record::Message { header, .. }) if self.opcode == op::MESSAGE => {
                Some((header.channel_id, time(header.log_time)))
            }
            _ => None,
        }
    }
}

/// The records of a chunk, up to the first that is not whole.
pub fn records_in(bytes: &[u8]) -> impl Iterator<Item = RawRecord<'_>> {
    let mut position = 0;
    std::iter::from_fn(move || {
        let RecordHeader { opcode, length } = RecordHeader::parse(&bytes[position..])?;
        let body = bytes[position + RECORD_HEADER..].get(..usize::try_from(length).ok()?)?;
        let record = RawRecord { position: position as u64, opcode, body };
        position += RECORD_HEADER + body.len();
        Some(record)
    })
}

/// Converts an MCAP time stamp. One that is too large becomes the latest possible time.
pub fn time(nanos: u64) -> Time {
    Time::from_nanos(nanos.try_into().unwrap_or(i64::MAX))
}
