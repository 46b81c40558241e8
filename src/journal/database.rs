//! Writes [`JournalRow`]s into the journal's SQLite file.

use std::collections::VecDeque;
use std::path::Path;

use rusqlite::{Connection, params};

use super::rows::{Fields, JournalRow};
use crate::storage::{Database, Schema, StorageError, WriteMode};

pub static SCHEMA: Schema = Schema {
    name: "journal",
    migrations: &[include_str!("schema.sql")],
    // The newest record always stays, as its query may still be running.
    evict_oldest: "DELETE FROM records
        WHERE number = (SELECT min(number) FROM records) AND number < (SELECT max(number) FROM records)
        RETURNING number",
    write_mode: WriteMode::Rollback,
};

/// The journal, open for writing.
pub struct JournalDatabase(Database);

impl JournalDatabase {
    /// Opens the file, or creates it.
    pub fn open(path: &Path, max_bytes: usize) -> Result<Self, StorageError> {
        Database::open(&SCHEMA, Some(path), max_bytes).map(Self)
    }

    /// Writes rows, and takes them out of the list. After an error, the list holds those that were not written.
    pub fn write(&mut self, rows: &mut VecDeque<JournalRow>) -> Result<(), StorageError> {
        while !rows.is_empty() {
            // A long list is written a quarter of the journal at a time. Its later rows can then evict its earlier
            // ones, and the newest records are what is left.
            let mut total = 0;
            let fitting = rows.iter().take_while(|row| {
                total += row.size();
                total <= self.0.capacity() / 4
            });
            let count = fitting.count().max(1);
            self.write_part(&rows.make_contiguous()[..count])?;
            rows.drain(..count);
            self.0.make_room(0)?;
        }
        Ok(())
    }

    fn write_part(&mut self, rows: &[JournalRow]) -> Result<(), StorageError> {
        let needed: usize = rows.iter().map(JournalRow::size).sum();
        // No one file may evict more than half of the journal.
        let is_worth_room = needed <= self.0.capacity() / 2;
        if is_worth_room {
            self.0.make_room(needed)?;
        }
        let has_room = is_worth_room && self.0.has_room(needed)?;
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

/// An event or an artifact whose record has been evicted already is left out.
fn insert(connection: &Connection, row: &JournalRow) -> rusqlite::Result<()> {
    const OF_RECORD: &str = "FROM records WHERE kind = ?1 AND id = ?2 ORDER BY number DESC LIMIT 1";
    let JournalRow { kind, id, fields, data } = row;
    let kind = kind.name();
    match fields {
        Fields::Record { time, text } => connection.execute(
            "INSERT INTO records (kind, id, time, text) VALUES (?, ?, ?, ?)",
            params![kind, id, time.to_string(), text],
        ),
        Fields::Event { json, .. } => {
            connection.execute(&format!("INSERT INTO events SELECT number, ?3 {OF_RECORD}"), params![kind, id, json])
        }
        Fields::Artifact { call_id, name, digest, mime } => connection.execute(
            &format!("INSERT INTO artifacts SELECT number, ?3, ?4, ?5, ?6, ?7 {OF_RECORD}"),
            params![kind, id, call_id, name, digest, mime, data.as_ref()],
        ),
    }?;
    Ok(())
}
