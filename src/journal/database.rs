//! [`JournalDatabase`] writes [`JournalRow`]s into the journal's SQLite file.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, params};

use super::rows::{Fields, JournalRow};
use super::search;
use crate::storage::{Database, Schema, StorageError, WriteMode};

/// The journal's tables. Evicting a record deletes its events and artifacts too.
pub static SCHEMA: Schema = Schema {
    name: "journal",
    migrations: &[include_str!("schema.sql")],
    evictions,
    write_mode: WriteMode::Rollback,
    // `lookout log` and the page read much faster than this. Behind a slower reader, rows go to the backlog.
    busy_timeout: Duration::from_millis(200),
};

/// About what a result takes without its picture.
const RESULT_BYTES: i64 = 3000;

/// Questions, alerts and the calls of watches go first, oldest first, for as long as the results of checks take no more
/// than half of the journal. Past that, the oldest results lose their pictures, and only in the end their values.
fn evictions(connection: &Connection, capacity: usize) -> rusqlite::Result<&'static [&'static str]> {
    // The newest record always stays, as its query may still be running.
    const OTHER: &str = "DELETE FROM records WHERE number < (SELECT max(number) FROM records) AND number = (
            SELECT min((SELECT min(number) FROM records WHERE kind = column1)) FROM (VALUES ('query'), ('alert'), ('check'))
        ) RETURNING number";
    const PICTURE: &str = "DELETE FROM artifacts WHERE rowid = (
            SELECT artifacts.rowid FROM artifacts JOIN records ON record = number
            WHERE kind IN ('result', 'round') ORDER BY record LIMIT 1
        ) RETURNING record";
    const ANY: &str = "DELETE FROM records
        WHERE number = (SELECT min(number) FROM records) AND number < (SELECT max(number) FROM records)
        RETURNING number";
    const SIZES: &str =
        "SELECT count(*), coalesce(sum((SELECT sum(length(data)) FROM artifacts WHERE record = number)), 0)
        FROM records WHERE kind IN ('result', 'round')";
    let (count, pictures): (i64, i64) = connection.query_row(SIZES, [], |row| row.try_into())?;
    let (values, half) = (count * RESULT_BYTES, capacity as i64 / 2);
    Ok(if values + pictures <= half {
        &[OTHER, PICTURE, ANY]
    } else if values <= half / 2 {
        &[PICTURE, OTHER, ANY]
    } else {
        &[ANY]
    })
}

/// The journal, open for writing.
pub struct JournalDatabase(Database);

impl JournalDatabase {
    /// Opens the file, or creates it.
    pub fn open(path: &Path, max_bytes: usize) -> Result<Self, StorageError> {
        let database = Database::open(&SCHEMA, Some(path), max_bytes)?;
        if let Err(error) = search::create_indexes(&database) {
            tracing::info!("searching the journal will be slower until the next start: {error}");
        }
        Ok(Self(database))
    }

    /// Writes rows, and takes them out of the list. After an error, the list holds those that were not written.
    pub fn write(&mut self, rows: &mut VecDeque<JournalRow>) -> Result<(), StorageError> {
        while !rows.is_empty() {
            // A long list is written a quarter of the capacity at a time. Its later rows can then evict its earlier
            // ones, so that the journal ends up with the newest records.
            let count = count_fitting(rows, self.0.capacity() / 4).max(1);
            self.write_part(&rows.make_contiguous()[..count])?;
            rows.drain(..count);
            self.0.make_room(0)?;
        }
        Ok(())
    }

    /// Writes rows in one transaction. If no room can be made for them, their artifacts are left out.
    fn write_part(&mut self, rows: &[JournalRow]) -> Result<(), StorageError> {
        let needed: usize = rows.iter().map(JournalRow::size).sum();
        // A single large artifact must not evict more than half of the journal.
        let may_evict = needed <= self.0.capacity() / 2;
        if may_evict {
            self.0.make_room(needed)?;
        }
        let has_room = may_evict && self.0.has_room(needed)?;
        let transaction = self.0.begin_write()?;
        for row in rows {
            match &row.fields {
                Fields::Artifact { name, .. } if !has_room => {
                    tracing::warn!("{name} is too large for the journal; raise journal.max_mb to keep such files");
                }
                _ => insert(&transaction, row)?,
            }
        }
        Ok(transaction.commit()?)
    }
}

/// How many of the first rows fit into `max_bytes` together.
fn count_fitting(rows: &VecDeque<JournalRow>, max_bytes: usize) -> usize {
    let mut total = 0;
    for (index, row) in rows.iter().enumerate() {
        total += row.size();
        if total > max_bytes {
            return index;
        }
    }
    rows.len()
}

/// Inserts a row into its table. An event or an artifact whose record has been evicted already is left out.
fn insert(connection: &Connection, row: &JournalRow) -> rusqlite::Result<()> {
    const FROM_ITS_RECORD: &str = "FROM records WHERE kind = ?1 AND id = ?2 ORDER BY number DESC LIMIT 1";
    let JournalRow { kind, id, fields, data } = row;
    let kind = kind.name();
    match fields {
        Fields::Record { time, text } => connection.execute(
            "INSERT INTO records (kind, id, time, text) VALUES (?, ?, ?, ?)",
            params![kind, id, time.to_string(), text],
        ),
        Fields::Event { json, .. } => connection
            .execute(&format!("INSERT INTO events SELECT number, ?3 {FROM_ITS_RECORD}"), params![kind, id, json]),
        Fields::Artifact { call_id, name, digest, mime } => connection.execute(
            &format!("INSERT INTO artifacts SELECT number, ?3, ?4, ?5, ?6, ?7 {FROM_ITS_RECORD}"),
            params![kind, id, call_id, name, digest, mime, data.as_ref()],
        ),
    }?;
    Ok(())
}
