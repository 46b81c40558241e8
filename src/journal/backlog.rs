//! The [`Backlog`]: rows that wait on disk while another program has locked the journal.
//!
//! SQLite cannot write the journal while someone reads it, and a reader may stay for hours. In a file of their
//! own, the rows take no memory and outlive a restart.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::params;
use serde_json::json;

use super::rows::JournalRow;
use crate::storage::{Database, Schema, StorageError, WriteMode};

static SCHEMA: Schema = Schema {
    name: "backlog",
    migrations: &["CREATE TABLE IF NOT EXISTS rows (
        number INTEGER PRIMARY KEY, json TEXT NOT NULL, data BLOB NOT NULL, size INTEGER NOT NULL
    )"],
    evictions: |_, _| Ok(&["DELETE FROM rows WHERE number = (SELECT min(number) FROM rows) RETURNING number"]),
    write_mode: WriteMode::Rollback,
    // Rows have nowhere else to go, so this is long.
    busy_timeout: Duration::from_secs(5),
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

    /// Appends rows, and evicts the oldest to make room for them.
    pub fn push(&mut self, rows: &VecDeque<JournalRow>) -> Result<(), StorageError> {
        // The journal would not take a file that fills over half of it, so such a file must not evict other rows here.
        let largest_file = self.0.capacity() / 2;
        for row in rows.iter().filter(|row| row.data.len() <= largest_file) {
            self.0.make_room(row.size())?;
            let values = params![json!(row), row.data.as_ref(), row.size() as i64];
            self.0.execute("INSERT INTO rows (json, data, size) VALUES (?, ?, ?)", values)?;
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::RecordKind;
    use crate::journal::rows::Fields;

    fn picture(number: usize, bytes: usize) -> JournalRow {
        let fields =
            Fields::Artifact { call_id: None, name: String::new(), digest: String::new(), mime: String::new() };
        JournalRow { kind: RecordKind::Query, id: number.to_string(), fields, data: vec![0; bytes].into() }
    }

    #[test]
    fn a_burst_stays_within_the_limit_and_a_huge_file_evicts_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("backlog.sqlite");
        let mut backlog = Backlog::open(&path, 2_000_000).unwrap();
        let burst = (0..50).map(|number| picture(number, 200_000));
        backlog.push(&burst.chain([picture(50, 1_850_000)]).collect()).unwrap();
        assert!(path.metadata().unwrap().len() <= 2_000_000);
        let ids: Vec<_> = backlog.peek().unwrap().into_iter().map(|row| row.id).collect();
        assert_eq!(ids, Vec::from_iter((42..50).map(|number| number.to_string())));
    }
}
