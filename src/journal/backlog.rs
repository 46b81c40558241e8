//! Rows that wait on disk while another program holds the journal.
//!
//! SQLite cannot write while someone reads, and a reader may stay for hours. In a file of their
//! own, the rows take no memory and outlive a restart.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};
use serde_json::json;

use super::JournalError;
use super::rows::JournalRow;
use crate::private_file;

const VERSION: u32 = 1;
const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS rows (
    number INTEGER PRIMARY KEY, json TEXT NOT NULL, data BLOB NOT NULL, size INTEGER NOT NULL
); PRAGMA user_version = 1";
/// Rows are moved to the journal this many at a time.
const CHUNK: u32 = 32;

pub struct Backlog {
    connection: Connection,
    bytes: usize,
}

/// Where the backlog of a journal lies. The file exists only while rows wait in it.
pub fn path_beside(journal: &Path) -> PathBuf {
    journal.with_file_name("journal-backlog.sqlite")
}

impl Backlog {
    pub fn open(path: &Path) -> Result<Self, JournalError> {
        private_file::create_if_missing(path)?;
        let connection = Connection::open(path)?;
        let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version > VERSION {
            return Err(JournalError::Version(version));
        }
        connection.execute_batch(SCHEMA)?;
        let bytes = connection.query_row("SELECT total(size) FROM rows", [], |row| row.get::<_, f64>(0))? as usize;
        Ok(Self { connection, bytes })
    }

    /// Adds rows. Past `max_bytes` the oldest give way, as they would in the journal.
    pub fn push(&mut self, rows: &VecDeque<JournalRow>, max_bytes: usize) -> Result<(), JournalError> {
        const DROP_OLDEST: &str = "DELETE FROM rows WHERE number = (SELECT min(number) FROM rows) RETURNING size";
        let transaction = self.connection.transaction()?;
        let mut bytes = self.bytes;
        for row in rows {
            let values = params![json!(row), row.data.as_ref(), row.size() as i64];
            transaction.execute("INSERT INTO rows (json, data, size) VALUES (?, ?, ?)", values)?;
            bytes += row.size();
            while bytes > max_bytes {
                bytes -= transaction.query_row(DROP_OLDEST, [], |row| row.get::<_, i64>(0))? as usize;
            }
        }
        transaction.commit()?;
        self.bytes = bytes;
        Ok(())
    }

    /// The oldest rows. The list is empty if there are none.
    pub fn peek(&self) -> Result<VecDeque<JournalRow>, JournalError> {
        let mut select = self.connection.prepare("SELECT json, data FROM rows ORDER BY number LIMIT ?")?;
        let stored = select.query_map([CHUNK], |row| <(String, Vec<u8>)>::try_from(row))?;
        let read = |stored: rusqlite::Result<(String, Vec<u8>)>| {
            let (json, data) = stored?;
            Ok(JournalRow { data: data.into(), ..serde_json::from_str(&json)? })
        };
        stored.map(read).collect()
    }

    /// Removes the oldest rows, once they are in the journal.
    pub fn pop(&mut self, count: usize) -> Result<(), JournalError> {
        const DELETE: &str =
            "DELETE FROM rows WHERE number IN (SELECT number FROM rows ORDER BY number LIMIT ?) RETURNING size";
        let mut delete = self.connection.prepare(DELETE)?;
        let freed: i64 = delete.query_map([count as i64], |row| row.get::<_, i64>(0))?.sum::<Result<_, _>>()?;
        self.bytes = self.bytes.saturating_sub(freed as usize);
        Ok(())
    }
}
