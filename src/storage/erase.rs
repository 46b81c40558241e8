//! Deletes rows so that their bytes are gone. An ordinary `DELETE` only marks their pages as free.

use std::path::{Path, PathBuf};

use rusqlite::Connection;

/// The setting for ordinary writes. A row that SQLite moves would otherwise leave a copy that outlasts its deletion.
/// Whole pages are not overwritten, as that would double the writes of evictions.
pub(super) const OVERWRITE_WITHIN_PAGES: &str = "PRAGMA secure_delete = FAST";

/// How many entries were deleted from a file, and how many were kept only because their place is unknown.
#[derive(Default)]
pub struct Erased {
    pub deleted: usize,
    pub unplaced: usize,
}

/// Runs `delete` in a transaction, overwrites what it deletes with zeros, and cuts the free pages off the file.
pub fn delete_overwriting<T>(
    connection: &Connection,
    delete: impl FnOnce(&Connection) -> rusqlite::Result<T>,
) -> rusqlite::Result<T> {
    connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")?;
    let outcome = connection.unchecked_transaction().and_then(|transaction| {
        let outcome = delete(&transaction)?;
        transaction.commit().map(|()| outcome)
    });
    connection.execute_batch(OVERWRITE_WITHIN_PAGES)?;
    let outcome = outcome?;
    shrink_file(connection)?;
    Ok(outcome)
}

/// Runs `delete` for each id, and then writes the whole file anew. That also removes the stale copies of a row that
/// SQLite leaves behind when it rearranges a page, and rows that were evicted earlier.
pub fn erase_rows(connection: &Connection, delete: &str, ids: &[i64]) -> rusqlite::Result<()> {
    delete_overwriting(connection, |connection| {
        ids.iter().try_for_each(|id| connection.execute(delete, [id]).map(drop))
    })?;
    connection.execute_batch("VACUUM")?;
    shrink_file(connection)
}

/// Gives the free pages back to the file system, and empties the write-ahead log.
pub fn shrink_file(connection: &Connection) -> rusqlite::Result<()> {
    let mut vacuum = connection.prepare("PRAGMA incremental_vacuum")?;
    // Each step of the statement frees one page.
    let mut steps = vacuum.query([])?;
    while steps.next()?.is_some() {}
    let is_blocked: bool = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))?;
    if is_blocked {
        let busy = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_BUSY);
        return Err(rusqlite::Error::SqliteFailure(busy, Some("another program is reading the file".into())));
    }
    Ok(())
}

/// The files in a data folder that were set aside as damaged.
pub fn damaged_files(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().contains("-damaged-"))
        .map(|entry| entry.path())
        .collect()
}
