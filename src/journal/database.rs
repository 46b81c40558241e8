//! The journal's SQLite file, kept within its size limit.
//!
//! SQLite runs with a rollback journal. A write-ahead log would grow past the limit for as long as
//! a reader held it, and keeps a second copy of every picture.

use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior, params};

use super::rows::{Fields, JournalRow};
use super::{JournalError, VERSION};
use crate::private_file;

/// How long a write waits for readers. `lookout log` and the page need far less.
const READER_PATIENCE: Duration = Duration::from_millis(200);

pub struct JournalDatabase {
    connection: Connection,
    /// The pages in use stay below this, which leaves room for the rollback journal.
    budget: usize,
}

impl JournalDatabase {
    /// Opens the file, or creates it.
    pub fn open(path: &Path, max_bytes: usize) -> Result<Self, JournalError> {
        private_file::create_if_missing(path)?;
        let mut connection = Connection::open(path)?;
        connection.busy_timeout(READER_PATIENCE)?;
        let version =
            |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0));
        let found = version(&connection)?;
        if found > VERSION {
            return Err(JournalError::Version(found));
        }
        connection
            .execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Exclusive)?;
        if version(&transaction)? < VERSION {
            transaction.execute_batch(include_str!("schema.sql"))?;
        }
        transaction.commit()?;

        let mut database = Self { connection, budget: max_bytes - (max_bytes / 10).max(32 << 10) };
        // The limit may have been lowered since the last run.
        database.make_room(0)?;
        database
            .connection
            .prepare("PRAGMA incremental_vacuum")?
            .query_map([], |_| Ok(()))?
            .try_for_each(|step| step)?;
        Ok(database)
    }

    /// Writes rows, and takes them out of the list. After an error, the list holds what is left.
    pub fn write(&mut self, rows: &mut VecDeque<JournalRow>) -> Result<(), JournalError> {
        while !rows.is_empty() {
            // Room is made for a part of the budget at a time, so that the newest records are what is left.
            let mut total = 0;
            let fitting = rows.iter().take_while(|row| {
                total += row.size();
                total <= self.budget / 4
            });
            let count = fitting.count().max(1);
            self.write_part(&rows.make_contiguous()[..count])?;
            rows.drain(..count);
            self.make_room(0)?;
        }
        Ok(())
    }

    fn write_part(&mut self, rows: &[JournalRow]) -> Result<(), JournalError> {
        let needed: usize = rows.iter().map(JournalRow::size).sum();
        let has_room = needed <= self.budget / 2 && self.make_room(needed)?;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Exclusive)?;
        for row in rows {
            match &row.fields {
                Fields::Artifact { name, .. } if !has_room => {
                    tracing::warn!("{name} is too large for the journal; raise journal.max_mb to keep such files");
                }
                _ => _ = insert(&transaction, row)?,
            }
        }
        Ok(transaction.commit()?)
    }

    /// Drops the oldest records, but never the newest. It has a transaction of its own, as pages
    /// that are freed and used again within one are copied to the rollback journal.
    fn make_room(&mut self, needed: usize) -> Result<bool, JournalError> {
        const USED: &str = "SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        const DROP_OLDEST: &str = "DELETE FROM records
            WHERE number = (SELECT min(number) FROM records) AND number < (SELECT max(number) FROM records)";
        let budget = self.budget;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Exclusive)?;
        let fits = || transaction.query_row(USED, [], |row| Ok(row.get::<_, i64>(0)? as usize + needed <= budget));
        while !fits()? && transaction.execute(DROP_OLDEST, [])? > 0 {}
        let fits = fits()?;
        transaction.commit()?;
        Ok(fits)
    }
}

/// An event or an artifact whose record has been dropped already is left out.
fn insert(connection: &Connection, row: &JournalRow) -> rusqlite::Result<usize> {
    const OF_RECORD: &str = "FROM records WHERE kind = ?1 AND id = ?2 ORDER BY number DESC LIMIT 1";
    let JournalRow { kind, id, fields, data } = row;
    match fields {
        Fields::Record { time, text } => connection.execute(
            "INSERT INTO records (kind, id, time, text) VALUES (?, ?, ?, ?)",
            [kind, id, &time.to_string(), text],
        ),
        Fields::Event { json, .. } => {
            connection.execute(&format!("INSERT INTO events SELECT number, ?3 {OF_RECORD}"), [kind, id, json])
        }
        Fields::Artifact { call_id, name, digest, mime } => connection.execute(
            &format!("INSERT INTO artifacts SELECT number, ?3, ?4, ?5, ?6, ?7 {OF_RECORD}"),
            params![kind, id, call_id, name, digest, mime, data.as_ref()],
        ),
    }
}
