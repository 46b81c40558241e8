//! Finds the messages of a damaged `.db3` file without SQLite.
//!
//! SQLite reaches a row through the inner pages of a tree, and those may lie anywhere in the file.
//! Once the end is cut off, it may reach no row at all, though most are still there. So this reads
//! every page, and takes the rows of each leaf. <https://sqlite.org/fileformat2.html> has the format.
//!
//! [`Salvage`] holds a [`MessageRow`] for each message that it found, and reads their data through the file's
//! [`PageLayout`].

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, ensure};

use crate::bag::file_format::{IndexEntry, TopicDescription};
use crate::bag::losses::FileLosses;
use crate::bag::scanned::{ScannedIndex, check_message_count};
use crate::clock::Time;
use crate::frame::check_decoded_bytes;
use crate::progress;

/// The first byte of a leaf page of a table.
const TABLE_LEAF: u8 = 0x0D;
const LEAF_HEADER: usize = 8;
/// An overflow page starts with a link: the number of the next overflow page.
const LINK_BYTES: usize = 4;

/// The messages of a damaged file that are still complete.
pub struct Salvage {
    pub index: ScannedIndex,
    pages: PageLayout,
    /// Sorted by id.
    rows: Vec<MessageRow>,
}

/// The size of the file's pages, from its header.
#[derive(Clone, Copy)]
struct PageLayout {
    size: usize,
    /// The bytes of each page that hold data. SQLite reserves the rest for extensions.
    usable: usize,
}

/// A row of the table `messages`.
struct MessageRow {
    id: i64,
    topic: i64,
    time: Time,
    page: u32,
    /// The range of that page which holds the first part of the message's data.
    local: Range<u32>,
    /// How many more bytes of data follow in overflow pages.
    overflow_bytes: u32,
    /// The number of the first overflow page.
    overflow_page: u32,
}

impl Salvage {
    /// Reads every page of the file, and reports the gaps between the messages that it finds to `losses`.
    pub fn new(file: &File, topics: &HashMap<i64, TopicDescription>, losses: &FileLosses) -> anyhow::Result<Self> {
        let pages = PageLayout::of(file)?;
        let count = u32::try_from(file.metadata()?.len() / pages.size as u64)?;
        let bar = progress::start(&format!("reading all of {}, as it is damaged", losses.name), count.into());
        let mut rows = Vec::new();
        // For each page number, the next page in its chain, supposing that it is an overflow page. There is no page 0.
        let mut links = vec![0];
        for number in 1..=count {
            // A bad sector is skipped like any other damage.
            let page = pages.read(file, number).unwrap_or_default();
            links.push(link_at(&page, 0).unwrap_or(0));
            rows.extend(cells(&page).filter_map(|cell| MessageRow::parse(&page, number, cell)));
            check_message_count(rows.len())?;
            bar.inc(1);
        }
        rows.retain(|row| row.has_all_overflow_pages(pages, &links));
        rows.sort_unstable_by_key(|row| row.id);
        rows.dedup_by_key(|row| row.id);

        // The recorder numbers its messages from 1, so a gap shows what is lost.
        if let Some(first) = rows.first().filter(|first| first.id > 1) {
            losses.add_between(first.time, first.time);
        }
        for [before, after] in rows.array_windows().filter(|[before, after]| after.id.abs_diff(before.id) > 1) {
            losses.add_between(before.time, after.time);
        }
        let mut entries = HashMap::<_, Vec<_>>::new();
        for row in &rows {
            entries.entry(row.topic).or_default().push(IndexEntry::of_row(row.time, row.id));
        }
        Ok(Self { index: ScannedIndex::new(entries, topics, losses), pages, rows })
    }

    /// The id and the time of the salvaged message with the highest id.
    pub fn last(&self) -> Option<(i64, Time)> {
        self.rows.last().map(|row| (row.id, row.time))
    }

    /// Reads the data of the message with this row id.
    pub fn read(&self, file: &File, id: i64) -> anyhow::Result<Vec<u8>> {
        let index = self.rows.binary_search_by_key(&id, |row| row.id).ok().context("its row is damaged")?;
        let row = &self.rows[index];
        let length = row.local.len() + row.overflow_bytes as usize;
        check_decoded_bytes(length as u64)?;
        let mut data = self.pages.read(file, row.page)?[row.local.start as usize..][..row.local.len()].to_vec();
        let mut next = row.overflow_page;
        while data.len() < length {
            let page = self.pages.read(file, next)?;
            next = link_at(&page, 0).unwrap_or(0);
            data.extend_from_slice(&page[LINK_BYTES..]);
        }
        data.truncate(length);
        Ok(data)
    }
}

impl PageLayout {
    fn of(file: &File) -> anyhow::Result<Self> {
        let mut header = [0; 21];
        file.read_exact_at(&mut header, 0)?;
        let [.., high, low, _, _, reserved] = header;
        let size = match u16::from_be_bytes([high, low]) {
            1 => 1 << 16,
            size => usize::from(size),
        };
        ensure!(size >= 512, "its header is damaged");
        Ok(Self { size, usable: size - usize::from(reserved) })
    }

    /// Reads the usable part of a page. Pages are numbered from 1.
    fn read(self, file: &File, number: u32) -> anyhow::Result<Vec<u8>> {
        let index = number.checked_sub(1).context("its row is damaged")?;
        let mut page = vec![0; self.usable];
        file.read_exact_at(&mut page, u64::from(index) * self.size as u64)?;
        Ok(page)
    }
}

impl MessageRow {
    /// Parses the row at offset `cell` of page `number`. Returns `None` for a row of another table, or a damaged one.
    fn parse(page: &[u8], number: u32, cell: usize) -> Option<Self> {
        let mut bytes = page.get(cell..)?;
        let payload_bytes = usize::try_from(varint(&mut bytes)?).ok()?;
        let id = varint(&mut bytes)?.cast_signed();
        let local_bytes = bytes_in_leaf(payload_bytes, page.len());
        let local_end = page.len() - bytes.len() + local_bytes;
        let mut record = bytes.get(..local_bytes)?;

        // The columns are id, topic_id, timestamp and data. SQLite stores the id as null, since it equals the row id.
        let _header_bytes = varint(&mut record)?;
        let [Some(0), Some(topic_type), Some(time_type), Some(data_type)] = [(); 4].map(|()| varint(&mut record))
        else {
            return None;
        };
        let topic = integer(&mut record, topic_type)?;
        let time = Time::from_nanos(integer(&mut record, time_type)?);
        let overflow_bytes = u32::try_from(payload_bytes - local_bytes).ok()?;
        let blob_type = 12 + 2 * (record.len() as u64 + u64::from(overflow_bytes));
        let overflow_page = if overflow_bytes > 0 { link_at(page, local_end)? } else { 0 };
        let local = (local_end - record.len()) as u32..local_end as u32;
        (data_type == blob_type).then_some(Self { id, topic, time, page: number, local, overflow_bytes, overflow_page })
    }

    fn has_all_overflow_pages(&self, pages: PageLayout, links: &[u32]) -> bool {
        let needed = (self.overflow_bytes as usize).div_ceil(pages.usable - LINK_BYTES);
        let mut page = self.overflow_page as usize;
        for _ in 0..needed {
            if !(1..links.len()).contains(&page) {
                return false;
            }
            page = links[page] as usize;
        }
        true
    }
}

/// The offsets at which the rows of a page begin. There are none unless the page is a leaf of a table.
fn cells(page: &[u8]) -> impl Iterator<Item = usize> {
    let count = match *page {
        [TABLE_LEAF, _, _, high, low, ..] => u16::from_be_bytes([high, low]),
        _ => 0,
    };
    let pointers = page.get(LEAF_HEADER..).unwrap_or_default().as_chunks().0;
    pointers.iter().take(count.into()).map(|&pointer| u16::from_be_bytes(pointer).into())
}

/// How many bytes of a row are stored in its leaf rather than in overflow pages, by the file format's formula.
fn bytes_in_leaf(payload: usize, usable: usize) -> usize {
    let (most, least) = (usable - 35, (usable - 12) * 32 / 255 - 23);
    if payload <= most {
        return payload;
    }
    let filling_whole_pages = least + (payload - least) % (usable - LINK_BYTES);
    if filling_whole_pages <= most { filling_whole_pages } else { least }
}

fn link_at(page: &[u8], position: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*page.get(position..)?.first_chunk()?))
}

/// Reads one of SQLite's variable-length integers: seven bits from each byte, most significant first, and all eight
/// bits of a ninth byte.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        value = value << 7 | u64::from(byte & 0x7F);
        if byte < 0x80 {
            return Some(value);
        }
    }
    Some(value << 8 | u64::from(*bytes.split_off_first()?))
}

/// A column's value, if its serial type is one of those for integers.
fn integer(record: &mut &[u8], serial_type: u64) -> Option<i64> {
    let width = match serial_type {
        1..=4 => serial_type as usize,
        5 => 6,
        6 => 8,
        8 => return Some(0),
        9 => return Some(1),
        _ => return None,
    };
    let (first, rest) = record.split_off(..width)?.split_first()?;
    Some(rest.iter().fold(first.cast_signed().into(), |value: i64, &byte| value << 8 | i64::from(byte)))
}
