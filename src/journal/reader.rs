//! [`JournalReader`] reads [`Record`]s from the journal, and their pictures and recordings as [`StoredFile`]s.
//! A [`Selection`] reads them one at a time, so that a whole journal can be exported in little memory.

use std::path::Path;

use parking_lot::ReentrantMutex;
use rusqlite::{Connection, OptionalExtension, Row};
use serde_json::Value;

use super::database::SCHEMA;
use super::{Filter, Record, RecordKind, StorageError, search};

const SELECT_HEADING: &str = "SELECT number, kind, id, time, text FROM records";

/// A journal, open for reading. Threads can share it.
pub struct JournalReader(ReentrantMutex<Connection>);

/// Some records of a journal, by their numbers.
pub struct Selection<'a> {
    journal: &'a JournalReader,
    /// Oldest first. Some may yet be rejected by `filter`.
    numbers: Vec<i64>,
    filter: Option<Filter>,
}

/// A picture or a recording.
#[allow(missing_docs, reason = "the names say it")]
pub struct StoredFile {
    pub name: String,
    pub mime: String,
    pub data: Vec<u8>,
}

impl JournalReader {
    /// Opens a journal, whether its node is running, has stopped or was killed.
    pub fn open(path: &Path) -> Result<Self, StorageError> {
        Ok(Self(ReentrantMutex::new(SCHEMA.open_to_read(path)?)))
    }

    /// The latest records that match a filter, up to `count` of them, oldest first.
    pub fn select(&self, filter: &Filter, count: usize) -> Result<Vec<Record>, StorageError> {
        self.selection(filter, Some(count))?.records().collect()
    }

    /// Like [`Self::select`], but each record is read only when it is wanted. Without a count, all are taken.
    pub fn selection(&self, filter: &Filter, count: Option<usize>) -> Result<Selection<'_>, StorageError> {
        // This SQL is only an optimisation: it skips most records that the filter would reject. The filter decides.
        const CANDIDATES: &str = "number < ?1 AND kind = coalesce(?2, nullif(kind, 'check')) AND (?3 IS NULL
            OR ?3 = (SELECT json ->> 'conversation' FROM events WHERE record = number ORDER BY rowid LIMIT 1))";
        let connection = self.0.lock();
        let with_words = search::condition(&connection, filter.text.as_deref().unwrap_or_default())?;
        let sql = format!("{SELECT_HEADING} WHERE {CANDIDATES} AND {with_words} ORDER BY number DESC");
        let parameters = (filter.before.unwrap_or(i64::MAX), filter.kind.map(RecordKind::name), &filter.conversation);

        // The node cannot write while this statement runs, so no events are read until it has ended.
        let mut numbers = Vec::new();
        for heading in connection.prepare(&sql)?.query_map(parameters, heading)? {
            if count == Some(numbers.len()) && filter.text.is_none() {
                break;
            }
            let heading = heading?;
            if filter.admits_heading(&heading) {
                numbers.push(heading.number);
            }
        }
        numbers.reverse();

        let mut selection = Selection { journal: self, numbers, filter: Some(filter.clone()) };
        if let Some(count) = count.filter(|_| filter.text.is_some()) {
            // Only a record's events tell whether it has the words, and so whether it counts.
            let latest = selection.records().rev().take(count).map(|record| record.map(|record| record.number));
            selection.numbers = latest.collect::<Result<_, _>>()?;
            selection.numbers.reverse();
        }
        Ok(selection)
    }

    /// What the records that match a filter add up to, with the watches' calls to the model in the same time.
    pub fn totals(&self, filter: &Filter) -> Result<super::Totals, StorageError> {
        let mut totals = super::Totals::default();
        for kind in [None, Some(RecordKind::Check)] {
            for record in self.selection(&Filter { kind, ..filter.clone() }, None)?.records() {
                totals.add(&record?);
            }
        }
        Ok(totals)
    }

    /// The records of every kind.
    pub(super) fn everything(&self) -> Result<Selection<'_>, StorageError> {
        let sql = "SELECT number FROM records ORDER BY number";
        let numbers = self.0.lock().prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(Selection { journal: self, numbers, filter: None })
    }

    /// The records of the query or watch with this id, or with a tool call of this id; oldest first.
    pub fn find(&self, id: &str) -> Result<Vec<Record>, StorageError> {
        self.selection_by_id(id)?.records().collect()
    }

    /// Like [`Self::find`], but each record is read only when it is wanted.
    pub fn selection_by_id(&self, id: &str) -> Result<Selection<'_>, StorageError> {
        let sql = "SELECT number FROM records WHERE id = ?1 AND kind NOT IN ('result', 'round')
            OR number IN (SELECT record FROM events WHERE instr(json, json_quote(?1)) AND json ->> 'call_id' = ?1)
            ORDER BY number";
        let numbers = self.0.lock().prepare(sql)?.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(Selection { journal: self, numbers, filter: None })
    }

    /// The time from which no record has been evicted, if there is any record. Results are kept for longer than the
    /// rest, so they do not show it.
    pub(super) fn reaches_back_to(&self) -> Result<Option<jiff::Timestamp>, StorageError> {
        let sql = format!("{SELECT_HEADING} WHERE kind NOT IN ('result', 'round') ORDER BY number LIMIT 1");
        Ok(self.0.lock().query_row(&sql, [], heading).optional()?.map(|record| record.time))
    }

    /// The highest number in the id of a stored picture, such as the 7 of `img7`.
    pub(crate) fn last_picture_number(&self) -> Result<u64, StorageError> {
        let sql = "SELECT coalesce(max(CAST(substr(name, 4) AS INTEGER)), 0) FROM artifacts WHERE name LIKE 'img%'";
        Ok(self.0.lock().query_row(sql, [], |row| row.get::<_, i64>(0))?.unsigned_abs())
    }

    /// The artifacts of a query, a watch or a tool call, each with the number of its record.
    pub fn artifacts(&self, id: &str) -> Result<Vec<(i64, StoredFile)>, StorageError> {
        self.files("call_id = ?1 OR record IN (SELECT number FROM records WHERE id = ?1) ORDER BY rowid", id)
    }

    /// The artifact with this digest.
    pub fn artifact(&self, digest: &str) -> Result<Option<StoredFile>, StorageError> {
        Ok(self.files("digest = ? LIMIT 1", digest)?.pop().map(|(_, artifact)| artifact))
    }

    /// The record with this number, unless it has been evicted.
    pub(crate) fn record(&self, number: i64) -> Result<Option<Record>, StorageError> {
        let connection = self.0.lock();
        let mut select = connection.prepare_cached(&format!("{SELECT_HEADING} WHERE number = ?"))?;
        select.query_row([number], heading).optional()?.map(|heading| self.with_events(heading)).transpose()
    }

    /// Fills in a record's events and the model's replies, which are stored in the same table.
    fn with_events(&self, mut record: Record) -> Result<Record, StorageError> {
        let connection = self.0.lock();
        let mut select = connection.prepare_cached("SELECT json FROM events WHERE record = ? ORDER BY rowid")?;
        let rows: Vec<Value> = select.query_map([record.number], |row| row.get(0))?.collect::<Result<_, _>>()?;
        for mut row in rows {
            match row["type"].as_str() {
                Some("reply") => record.replies.extend(row["text"].as_str().map(str::to_owned)),
                Some("shown") => record.frames.extend(serde_json::from_value::<Vec<_>>(row["frames"].take())?),
                _ => record.events.push(row),
            }
        }
        Ok(record)
    }

    fn files(&self, condition: &str, value: &str) -> Result<Vec<(i64, StoredFile)>, StorageError> {
        let connection = self.0.lock();
        let mut select =
            connection.prepare(&format!("SELECT record, name, mime, data FROM artifacts WHERE {condition}"))?;
        let files = select.query_map([value], |row| {
            let (record, name, mime, data) = row.try_into()?;
            Ok((record, StoredFile { name, mime, data }))
        })?;
        Ok(files.collect::<Result<_, _>>()?)
    }
}

impl Selection<'_> {
    /// Reads the records, oldest first. The journal is not locked between two of them.
    pub fn records(&self) -> impl DoubleEndedIterator<Item = Result<Record, StorageError>> {
        let admits = |record: &Record| self.filter.as_ref().is_none_or(|filter| filter.admits(record));
        let read = move |&number| self.journal.record(number).map(|record| record.filter(admits)).transpose();
        self.numbers.iter().filter_map(read)
    }
}

/// A record without its events, from a row of [`SELECT_HEADING`].
fn heading(row: &Row<'_>) -> rusqlite::Result<Record> {
    let (number, kind, id, time, text): (_, _, _, String, _) = row.try_into()?;
    Ok(Record {
        number,
        kind,
        id,
        time: time.parse().unwrap_or_default(),
        text,
        events: Vec::new(),
        replies: Vec::new(),
        frames: Vec::new(),
    })
}
