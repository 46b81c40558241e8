//! Reads the journal.

use std::path::Path;

use rusqlite::{Connection, OpenFlags, Params};
use serde::Serialize;
use serde_json::Value;

use super::{JournalError, VERSION};

/// A journal, open for reading.
pub struct JournalReader(Connection);

/// A query, an alert, or a watch's call to the model.
#[derive(Debug, Clone, Serialize)]
pub struct Record {
    /// Counts up.
    pub number: i64,
    /// `query`, `alert` or `check`.
    pub kind: String,
    /// The id of the query or the watch.
    pub id: String,
    /// When it began.
    pub time: jiff::Timestamp,
    /// The question, or the watch's condition.
    pub text: String,
    /// What happened, as on `~/events` and `~/alerts`.
    pub events: Vec<Value>,
}

/// A picture or a recording.
#[allow(missing_docs, reason = "the names say it")]
pub struct Artifact {
    pub name: String,
    pub mime: String,
    pub data: Vec<u8>,
}

impl JournalReader {
    /// Opens a journal, whether its node is running, has stopped or was killed.
    pub fn open(path: &Path) -> Result<Self, JournalError> {
        if !path.exists() {
            return Err(JournalError::Missing(path.to_owned()));
        }
        // Writable if it can be, as a write that was cut short must be rolled back first.
        let connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => Err(JournalError::Missing(path.to_owned())),
            VERSION => Ok(Self(connection)),
            other => Err(JournalError::Version(other)),
        }
    }

    /// The latest queries and alerts, oldest first.
    pub fn latest(&self, count: u32) -> Result<Vec<Record>, JournalError> {
        self.records("kind != 'check' ORDER BY number DESC LIMIT ?", [count])
    }

    /// The records of the query or watch with this id, or with a tool call of this id; oldest first.
    pub fn find(&self, id: &str) -> Result<Vec<Record>, JournalError> {
        self.records(
            "id = ?1 OR number IN (SELECT record FROM events WHERE json ->> 'call_id' = ?1) ORDER BY number DESC",
            [id],
        )
    }

    /// The artifacts of a query, a watch or a tool call, each with the number of its record.
    pub fn artifacts(&self, id: &str) -> Result<Vec<(i64, Artifact)>, JournalError> {
        self.files("call_id = ?1 OR record IN (SELECT number FROM records WHERE id = ?1) ORDER BY rowid", id)
    }

    /// The artifact with this digest.
    pub fn artifact(&self, digest: &str) -> Result<Option<Artifact>, JournalError> {
        Ok(self.files("digest = ? LIMIT 1", digest)?.pop().map(|(_, artifact)| artifact))
    }

    fn records(&self, newest_first: &str, parameters: impl Params) -> Result<Vec<Record>, JournalError> {
        let mut events = self.0.prepare("SELECT json FROM events WHERE record = ? ORDER BY rowid")?;
        let mut select =
            self.0.prepare(&format!("SELECT number, kind, id, time, text FROM records WHERE {newest_first}"))?;
        let records = select.query_map(parameters, |row| {
            let (number, kind, id, time, text): (_, _, _, String, _) = row.try_into()?;
            let events = events.query_map([number], |row| row.get(0))?.collect::<Result<_, _>>()?;
            Ok(Record { number, kind, id, time: time.parse().unwrap_or_default(), text, events })
        })?;
        let mut records = records.collect::<Result<Vec<_>, _>>()?;
        records.reverse();
        Ok(records)
    }

    fn files(&self, condition: &str, value: &str) -> Result<Vec<(i64, Artifact)>, JournalError> {
        let mut select =
            self.0.prepare(&format!("SELECT record, name, mime, data FROM artifacts WHERE {condition}"))?;
        let files = select.query_map([value], |row| {
            let (record, name, mime, data) = row.try_into()?;
            Ok((record, Artifact { name, mime, data }))
        })?;
        Ok(files.collect::<Result<_, _>>()?)
    }
}
