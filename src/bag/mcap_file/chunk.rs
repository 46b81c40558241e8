//! The chunks of an MCAP file: runs of records, often compressed.
//!
//! A [`Chunk`] is the parsed header of one, and can unpack its records. The [`ChunkCache`] keeps recently unpacked
//! chunks.

use std::collections::VecDeque;
use std::io::Cursor;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use anyhow::{bail, ensure};
use byteorder::{LittleEndian, ReadBytesExt};
use bytes::Bytes;
use mcap::records::op;
use parking_lot::Mutex;

use super::records::{RECORD_HEADER, RecordFile, records_in, time};
use crate::bag::file_format::decompress;
use crate::clock::Time;
use crate::frame::{MAX_DECODED_BYTES, check_decoded_bytes};

/// Enough for a chunk's header, with the name of any compression.
const MAX_HEADER: u64 = 80;
const CACHED_BYTES: usize = 32 << 20;

/// What the header of a chunk says.
pub struct Chunk {
    /// The times of the chunk's first and last message.
    pub span: RangeInclusive<Time>,
    /// Where its records are in the file. In a file that was cut short, this runs past the end.
    pub data: Range<u64>,
    compression: String,
    unpacked_bytes: u64,
    /// The checksum of the unpacked records, or zero if the writer stored none.
    crc: u32,
    /// Whether the file ends within this chunk.
    is_cut_short: bool,
}

/// The most recently used chunks, unpacked. The topics of one moment are read one after another, and mostly lie in the
/// same chunks. All files of a bag share one cache, and cloning it gives another handle to it.
#[derive(Clone, Default)]
pub struct ChunkCache(Arc<Mutex<VecDeque<(ChunkKey, Bytes)>>>);

/// The number of a file in its bag, and a position in that file.
type ChunkKey = (usize, u64);

impl Chunk {
    /// Reads the header of the chunk that starts at a position in the file.
    pub fn at(file: &RecordFile, position: u64) -> anyhow::Result<Self> {
        let header = file.header_at(position)?;
        let body = position + RECORD_HEADER as u64;
        let mut fields = Cursor::new(file.bytes_at(body, MAX_HEADER)?);
        let span = time(fields.read_u64::<LittleEndian>()?)..=time(fields.read_u64::<LittleEndian>()?);
        let unpacked_bytes = fields.read_u64::<LittleEndian>()?;
        let crc = fields.read_u32::<LittleEndian>()?;
        let name = (0..fields.read_u32::<LittleEndian>()?).map(|_| fields.read_u8()).collect::<Result<Vec<_>, _>>()?;
        let packed_bytes = fields.read_u64::<LittleEndian>()?;

        let start = body + fields.position();
        let data = start..start.saturating_add(packed_bytes);
        ensure!(header.opcode == op::CHUNK && data.end == header.end(position), "a chunk is damaged");
        let compression = String::from_utf8_lossy(&name).into_owned();
        Ok(Self { span, is_cut_short: data.end > file.length, data, compression, unpacked_bytes, crc })
    }

    /// Whether the records can be read straight from the file.
    pub fn is_uncompressed(&self) -> bool {
        self.compression.is_empty()
    }

    /// Whether [`Self::unpack`] can verify the chunk against a checksum.
    pub fn has_checksum(&self) -> bool {
        self.crc != 0 && !self.is_cut_short && self.unpacked_bytes <= MAX_DECODED_BYTES
    }

    /// Unpacks and verifies the chunk's records. If the file ends within the chunk, this unpacks as much as is there.
    /// After an error, `records` has the bytes that were unpacked before the fault was noticed.
    pub fn unpack(&self, file: &RecordFile, records: &mut Vec<u8>) -> anyhow::Result<()> {
        if self.is_cut_short {
            // An error is to be expected at the cut, so it counts only if nothing was unpacked.
            return match self.decompress(file, records) {
                Err(error) if records.is_empty() => Err(error),
                _ => Ok(()),
            };
        }
        check_decoded_bytes(self.unpacked_bytes)?;
        self.decompress(file, records)?;
        let in_whole_records: usize = records_in(records).map(|record| RECORD_HEADER + record.body.len()).sum();
        ensure!(in_whole_records as u64 == self.unpacked_bytes, "its chunk is damaged");
        if self.has_checksum() {
            let mut crc = flate2::Crc::new();
            crc.update(records);
            ensure!(crc.sum() == self.crc, "its chunk does not match its checksum");
        }
        Ok(())
    }

    fn decompress(&self, file: &RecordFile, records: &mut Vec<u8>) -> anyhow::Result<()> {
        let packed = file.bytes_at(self.data.start, self.data.end - self.data.start)?;
        match self.compression.as_str() {
            "" => *records = packed,
            "zstd" => decompress(zstd::Decoder::with_buffer(&packed[..])?, records)?,
            "lz4" => decompress(lz4::Decoder::new(&packed[..])?, records)?,
            other => bail!("the compression {other:?} is unknown"),
        }
        Ok(())
    }
}

impl ChunkCache {
    /// A chunk's records, from the cache if possible. Evicts the least recently used chunks when the cache is full.
    pub fn get_or_unpack(&self, key: ChunkKey, chunk: &Chunk, file: &RecordFile) -> anyhow::Result<Bytes> {
        let mut cache = self.0.lock();
        let cached = cache.iter().position(|(cached, _)| *cached == key).and_then(|index| cache.remove(index));
        let records = match cached {
            Some((_, records)) => records,
            None => {
                let mut records = Vec::new();
                chunk.unpack(file, &mut records)?;
                records.into()
            }
        };
        cache.push_front((key, records.clone()));
        while cache.len() > 1 && cache.iter().map(|(_, records)| records.len()).sum::<usize>() > CACHED_BYTES {
            cache.pop_back();
        }
        Ok(records)
    }
}
