//! The [`Backlog`]: rows that wait on disk while another program has locked the journal.
//!
//! SQLite cannot write the journal while someone reads it, and a reader may stay for hours. In a file of their
//! own, the rows take no memory and outlive a restart.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use rusqlite::params;
use serde_json::json;

use super::rows::JournalRow;
use crate::storage::{Database, Schema, StorageError, WriteMode};

static SCHEMA: Schema = Schema {
    name: "backlog",
    migrations: &["CREATE TABLE IF NOT EXISTS rows (
        number INTEGER PRIMARY KEY, json TEXT NOT NULL, data BLOB NOT NULL, size INTEGER NOT NULL
    )"],
    evict_oldest: "DELETE FROM rows WHERE number = (SELECT min(number) FROM rows) RETURNING number",
    write_mode: WriteMode::Rollback,
};
/// Rows are moved to the journal this many at a time.
const ROWS_PER_MOVE: u32 = 32;

/// A queue of rows in a file.
pub struct Backlog(Database);

/// The path of a journal's backlog. The file exists only while rows wait in it.
pub fn path_beside(journal: &Path) -> PathBuf {
    journal.with_file_name("journal-backlog.sqlite")
}

impl Backlog {
    /// Opens the file, or creates it. Past `max_bytes` the oldest rows are evicted, as they would be in the journal.
    pub fn open(path: &Path, max_bytes: usize) -> Result<Self, StorageError> {
        Database::open(&SCHEMA, Some(path), max_bytes).map(Self)
    }

    /// Appends rows, and then evicts the oldest if the file is too full.
    pub fn push(&mut self, rows: &VecDeque<JournalRow>) -> Result<(), StorageError> {
        let transaction = self.0.begin_write()?;
        for row in rows {
            let values = params![json!(row), row.data.as_ref(), row.size() as i64];
            transaction.execute("INSERT INTO rows (json, data, size) VALUES (?, ?, ?)", values)?;
        }
        transaction.commit()?;
        self.0.make_room(0)?;
        Ok(())
    }

    /// The oldest rows, which stay in the file until [`Self::pop`]. The list is empty if there are none.
    pub fn peek(&self) -> Result<VecDeque<JournalRow>, StorageError> {
        let mut select = self.0.prepare("SELECT json, data FROM rows ORDER BY number LIMIT ?")?;
        let rows = select.query_and_then([ROWS_PER_MOVE], |stored| {
            let (json, data): (String, Vec<u8>) = stored.try_into()?;
            Ok(JournalRow { data: data.into(), ..serde_json::from_str(&json)? })
        })?;
        rows.collect()
    }

    /// Removes the oldest rows, once they are in the journal.
    pub fn pop(&mut self, count: usize) -> Result<(), StorageError> {
        const DELETE: &str = "DELETE FROM rows WHERE number IN (SELECT number FROM rows ORDER BY number LIMIT ?)";
        self.0.execute(DELETE, [count as i64])?;
        Ok(())
    }
}
