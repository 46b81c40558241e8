//! [`JournalReader`] reads [`Record`]s from the journal, and their pictures and recordings as [`StoredFile`]s.

use std::path::Path;

use rusqlite::{Connection, Params};
use serde_json::Value;

use super::database::SCHEMA;
use super::{Filter, Record, RecordKind, StorageError};

/// A journal, open for reading.
pub struct JournalReader(Connection);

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
        SCHEMA.open_to_read(path).map(Self)
    }

    /// The latest records that match a filter, up to `count` of them, oldest first.
    pub fn select(&self, filter: &Filter, count: usize) -> Result<Vec<Record>, StorageError> {
        // This SQL is only an optimisation: it skips most records that the filter would reject. The filter decides.
        const CANDIDATES: &str = "number < ?1 AND kind = coalesce(?2, nullif(kind, 'check')) AND (?3 IS NULL
            OR ?3 = (SELECT json ->> 'conversation' FROM events WHERE record = number ORDER BY rowid LIMIT 1))";
        let parameters = (filter.before.unwrap_or(i64::MAX), filter.kind.map(RecordKind::name), &filter.conversation);
        let mut records = Vec::new();
        for record in self.headings(CANDIDATES, parameters, |record| filter.admits_heading(record))? {
            if records.len() == count {
                break;
            }
            let record = self.with_events(record)?;
            if filter.admits(&record) {
                records.push(record);
            }
        }
        records.reverse();
        Ok(records)
    }

    /// The records of the query or watch with this id, or with a tool call of this id; oldest first.
    pub fn find(&self, id: &str) -> Result<Vec<Record>, StorageError> {
        let condition = "id = ?1 OR number IN (SELECT record FROM events WHERE json ->> 'call_id' = ?1)";
        let newest_first = self.headings(condition, [id], |_| true)?;
        newest_first.into_iter().rev().map(|record| self.with_events(record)).collect()
    }

    /// The highest number in the id of a stored picture, such as the 7 of `img7`.
    pub(crate) fn last_picture_number(&self) -> Result<u64, StorageError> {
        let sql = "SELECT coalesce(max(CAST(substr(name, 4) AS INTEGER)), 0) FROM artifacts WHERE name LIKE 'img%'";
        Ok(self.0.query_row(sql, [], |row| row.get::<_, i64>(0))?.unsigned_abs())
    }

    /// The artifacts of a query, a watch or a tool call, each with the number of its record.
    pub fn artifacts(&self, id: &str) -> Result<Vec<(i64, StoredFile)>, StorageError> {
        self.files("call_id = ?1 OR record IN (SELECT number FROM records WHERE id = ?1) ORDER BY rowid", id)
    }

    /// The artifact with this digest.
    pub fn artifact(&self, digest: &str) -> Result<Option<StoredFile>, StorageError> {
        Ok(self.files("digest = ? LIMIT 1", digest)?.pop().map(|(_, artifact)| artifact))
    }

    /// Records without their events, newest first. The read lock is released before the events are read, so
    /// that a long search does not keep the node from writing.
    fn headings(
        &self,
        condition: &str,
        parameters: impl Params,
        is_wanted: impl Fn(&Record) -> bool,
    ) -> Result<Vec<Record>, StorageError> {
        let sql = format!("SELECT number, kind, id, time, text FROM records WHERE {condition} ORDER BY number DESC");
        let mut select = self.0.prepare(&sql)?;
        let records = select.query_map(parameters, |row| {
            let (number, kind, id, time, text): (_, _, _, String, _) = row.try_into()?;
            let time = time.parse().unwrap_or_default();
            Ok(Record { number, kind, id, time, text, events: Vec::new(), replies: Vec::new() })
        })?;
        let mut wanted = Vec::new();
        for record in records {
            let record = record?;
            if is_wanted(&record) {
                wanted.push(record);
            }
        }
        Ok(wanted)
    }

    /// Fills in a record's events and the model's replies, which are stored in the same table.
    fn with_events(&self, record: Record) -> Result<Record, StorageError> {
        let mut select = self.0.prepare("SELECT json FROM events WHERE record = ? ORDER BY rowid")?;
        let rows: Vec<Value> = select.query_map([record.number], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let (replies, events): (Vec<_>, _) = rows.into_iter().partition(|row| row["type"] == "reply");
        let replies = replies.iter().filter_map(|reply| Some(reply["text"].as_str()?.to_owned())).collect();
        Ok(Record { events, replies, ..record })
    }

    fn files(&self, condition: &str, value: &str) -> Result<Vec<(i64, StoredFile)>, StorageError> {
        let mut select =
            self.0.prepare(&format!("SELECT record, name, mime, data FROM artifacts WHERE {condition}"))?;
        let files = select.query_map([value], |row| {
            let (record, name, mime, data) = row.try_into()?;
            Ok((record, StoredFile { name, mime, data }))
        })?;
        Ok(files.collect::<Result<_, _>>()?)
    }
}
