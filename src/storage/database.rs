//! A [`Database`]: an SQLite file with the tables of a [`Schema`], kept within a size limit.
//!
//! The schema's [`WriteMode`] decides which kind of log SQLite keeps beside the file.
//! That log counts towards the limit.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Transaction, TransactionBehavior};

use super::erase::{OVERWRITE_WITHIN_PAGES, shrink_file};
use super::{StorageError, private_file};

const PAGE_BYTES: usize = 4096;
/// The write-ahead log is checkpointed into the file at this size, or at a twentieth of the limit if that is less.
const LOG_BYTES: usize = 4 << 20;
/// Evictions and checkpoints happen only after a write. This much of the limit is reserved for what is written first.
const WRITE_MARGIN_BYTES: usize = 384 << 10;

/// The tables of one kind of database, and how they are migrated, evicted and written.
pub struct Schema {
    /// What users call it, such as "journal".
    pub name: &'static str,
    /// The SQL that takes a file from each version to the next. The first creates version 1 in an empty file.
    /// A released entry never changes: a new format is a new entry at the end.
    pub migrations: &'static [&'static str],
    /// How to make room in a full file of this capacity: SQL statements in the order in which to use them. Each deletes
    /// one entry and returns its id, or returns no row if it has nothing left to evict.
    pub evictions: fn(&Connection, usize) -> rusqlite::Result<&'static [&'static str]>,
    /// Which kind of log SQLite keeps.
    pub write_mode: WriteMode,
    /// How long a write waits for another program that holds the file.
    pub busy_timeout: Duration,
}

/// How SQLite makes a write survive a crash.
pub enum WriteMode {
    /// With a rollback journal. A reader blocks writes, but cannot make the file grow. This is for files that other
    /// programs read: a write-ahead log would grow past the size limit for as long as one of them kept reading.
    Rollback,
    /// With a write-ahead log, so that no write waits for the disk.
    WriteAhead,
}

/// A database that is open for writing. It dereferences to its connection.
pub struct Database {
    connection: Connection,
    schema: &'static Schema,
    capacity: usize,
}

impl Schema {
    fn version(&self) -> u32 {
        self.migrations.len() as u32
    }

    /// The version of an open file. A file from a later release is an error, so that we never modify it.
    fn version_of(&self, connection: &Connection) -> Result<u32, StorageError> {
        let found = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if found > self.version() {
            return Err(StorageError::Version { found, known: self.version() });
        }
        Ok(found)
    }

    /// Opens an existing file for reading, whether its node is running, has stopped or was killed.
    /// A file in an older format is migrated first.
    pub fn open_to_read(&self, path: &Path) -> Result<Connection, StorageError> {
        let missing = || StorageError::Missing { name: self.name, path: path.to_owned() };
        if !path.exists() {
            return Err(missing());
        }
        // We ask for write access where we can get it, as SQLite must roll back an interrupted write before reading.
        let mut connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        if self.version_of(&connection)? == 0 {
            return Err(missing());
        }
        self.migrate(&mut connection)?;
        Ok(connection)
    }

    /// Brings a file up to the current version.
    /// All steps share one transaction, so a kill leaves the file in either the old format or the new.
    fn migrate(&self, connection: &mut Connection) -> Result<(), StorageError> {
        if self.version_of(connection)? == self.version() {
            return Ok(());
        }
        // A migration may rebuild a table.
        // With foreign keys on, dropping the old one would delete all that refers to it.
        connection.pragma_update(None, "foreign_keys", false)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Exclusive)?;
        // The version is read again under the lock, as another process may have migrated the file meanwhile.
        for migration in &self.migrations[self.version_of(&transaction)? as usize..] {
            transaction.execute_batch(migration)?;
        }
        transaction.pragma_update(None, "user_version", self.version())?;
        Ok(transaction.commit()?)
    }
}

impl Database {
    /// Opens a file, or creates it. Without a path, the database is in RAM. The file and SQLite's logs together stay
    /// within `max_bytes`, if [`Self::make_room`] is called for each write.
    pub fn open(schema: &'static Schema, path: Option<&Path>, max_bytes: usize) -> Result<Self, StorageError> {
        let mut connection = match path {
            Some(path) => {
                private_file::create_if_missing(path)?;
                Connection::open(path)?
            }
            None => Connection::open_in_memory()?,
        };
        connection.busy_timeout(schema.busy_timeout)?;
        // This comes before anything that writes, so that a later release's file is not touched.
        schema.version_of(&connection)?;
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA synchronous = NORMAL")?;
        connection.execute_batch(OVERWRITE_WITHIN_PAGES)?;
        let room_for_logs = match schema.write_mode {
            WriteMode::Rollback => (max_bytes / 10).max(32 << 10),
            WriteMode::WriteAhead => start_write_ahead_log(&connection, max_bytes)? + WRITE_MARGIN_BYTES,
        };
        schema.migrate(&mut connection)?;
        connection.pragma_update(None, "foreign_keys", true)?;

        let mut database = Self { connection, schema, capacity: max_bytes.saturating_sub(room_for_logs) };
        // The limit may have been lowered since the last run.
        database.make_room(0)?;
        // While another program reads the file it cannot shrink, but it can be used.
        let _ = shrink_file(&database);
        Ok(database)
    }

    /// How many bytes the rows may take.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Whether this many more bytes would fit.
    pub fn has_room(&self, bytes: usize) -> Result<bool, StorageError> {
        Ok(used_bytes(&self.connection)? + bytes <= self.capacity)
    }

    /// Evicts the oldest entries until this many more bytes fit or nothing more may be evicted, and returns their ids.
    ///
    /// This has a transaction of its own, separate from the write that needs the room. If they shared one, SQLite
    /// would copy every page that is freed and then reused to its log.
    pub fn make_room(&mut self, bytes: usize) -> Result<Vec<i64>, StorageError> {
        let (capacity, evictions) = (self.capacity, self.schema.evictions);
        let transaction = self.begin_write()?;
        let is_full = || used_bytes(&transaction).map(|used| used + bytes > capacity);
        let mut evicted = Vec::new();
        for evict in if is_full()? { evictions(&transaction, capacity)? } else { &[] } {
            while is_full()?
                && let Some(id) = transaction.query_row(evict, [], |row| row.get(0)).optional()?
            {
                evicted.push(id);
            }
        }
        transaction.commit()?;
        Ok(evicted)
    }

    /// Begins a transaction that takes its lock at once, so that a busy file fails before any work is done.
    pub fn begin_write(&mut self) -> rusqlite::Result<Transaction<'_>> {
        self.connection.transaction_with_behavior(TransactionBehavior::Exclusive)
    }
}

impl Deref for Database {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Database {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

/// Switches the database to a write-ahead log, and returns the size to which the log may grow.
fn start_write_ahead_log(connection: &Connection, max_bytes: usize) -> rusqlite::Result<usize> {
    let log_bytes = LOG_BYTES.min(max_bytes / 20);
    let log_pages = (log_bytes / PAGE_BYTES).max(1);
    connection.execute_batch(&format!(
        "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = {log_bytes}; PRAGMA wal_autocheckpoint = {log_pages}"
    ))?;
    Ok(log_bytes)
}

fn used_bytes(connection: &Connection) -> rusqlite::Result<usize> {
    const USED: &str = "SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    connection.query_row(USED, [], |row| Ok(row.get::<_, i64>(0)? as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CREATE: &str = "CREATE TABLE notes (id INTEGER PRIMARY KEY, data BLOB)";

    const fn schema(migrations: &'static [&'static str], write_mode: WriteMode) -> Schema {
        const EVICT: &str = "DELETE FROM notes WHERE id = (SELECT min(id) FROM notes) RETURNING id";
        Schema {
            name: "notebook",
            migrations,
            evictions: |_, _| Ok(&[EVICT]),
            write_mode,
            busy_timeout: Duration::ZERO,
        }
    }

    static FIRST: Schema = schema(&[CREATE], WriteMode::Rollback);

    fn number(database: &Connection, sql: &str) -> i64 {
        database.query_row(sql, [], |row| row.get(0)).unwrap()
    }

    #[test]
    fn a_file_is_migrated_whole_or_not_at_all_and_a_later_one_is_refused() {
        const ADD: &str = "ALTER TABLE notes ADD COLUMN stars INTEGER DEFAULT 3";
        static SECOND: Schema = schema(&[CREATE, ADD], WriteMode::Rollback);
        static BROKEN: Schema = schema(&[CREATE, ADD, "not SQL"], WriteMode::Rollback);
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notes.sqlite");
        let open = |schema| Database::open(schema, Some(&path), 1 << 20);

        open(&FIRST).unwrap().execute("INSERT INTO notes (id) VALUES (7)", []).unwrap();
        assert!(open(&BROKEN).is_err());
        assert_eq!(number(&open(&FIRST).unwrap(), "SELECT count(*) FROM pragma_table_info('notes')"), 2);
        assert_eq!(number(&SECOND.open_to_read(&path).unwrap(), "SELECT id * stars FROM notes"), 21);
        assert!(matches!(open(&FIRST), Err(StorageError::Version { found: 2, known: 1 })));
    }

    #[test]
    fn a_row_that_was_moved_leaves_no_copy_once_it_is_deleted() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notes.sqlite");
        let database = Database::open(&FIRST, Some(&path), 1 << 20).unwrap();
        // The first rows fill the root page, and are moved out of it when the table grows.
        for id in 0..2000 {
            let text = if id < 100 { "an old secret" } else { "a later note" };
            database.execute("INSERT INTO notes VALUES (?, ?)", (id, text)).unwrap();
        }
        let delete = |connection: &Connection| connection.execute("DELETE FROM notes WHERE id < 100", []);
        crate::storage::delete_overwriting(&database, delete).unwrap();
        let file = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
        assert!(file.contains("a later note") && !file.contains("secret"));
    }

    #[test]
    fn the_oldest_rows_are_evicted_to_keep_the_files_within_the_limit_even_if_that_is_lowered() {
        static LOGGED: Schema = schema(&[CREATE], WriteMode::WriteAhead);
        for schema in [&FIRST, &LOGGED] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("notes.sqlite");
            let on_disk = || -> u64 {
                folder.path().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
            };
            let mut database = Database::open(schema, Some(&path), 4_000_000).unwrap();
            let mut evicted = Vec::new();
            for _ in 0..200 {
                evicted.extend(database.make_room(50_000).unwrap());
                database.execute("INSERT INTO notes (data) VALUES (zeroblob(50000))", []).unwrap();
                assert!(on_disk() <= 4_000_000);
            }
            assert!((125..140).contains(&evicted.len()) && evicted.iter().copied().eq(1..=evicted.len() as i64));

            drop(database);
            let database = Database::open(schema, Some(&path), 1_000_000).unwrap();
            assert!(on_disk() <= 1_000_000);
            assert_eq!(number(&database, "SELECT max(id) FROM notes"), 200);
        }
    }
}
