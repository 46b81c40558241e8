//! The [`Writer`] gets rows into the journal, whatever state its file is in.
//!
//! While another program has locked the file, rows wait in the [`Backlog`]. A damaged file is renamed,
//! never deleted, and a new one begins.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use super::backlog::{self, Backlog};
use super::database::JournalDatabase;
use super::rows::{Fields, JournalRow};
use super::{JournalSettings, RecordKind, StorageError};
use crate::storage;

/// Writes to the journal and its backlog. Its methods block.
pub struct Writer {
    settings: JournalSettings,
    /// `None` before the first write, and after a failure.
    /// The next write opens the file again, as the disk may have recovered.
    database: Option<JournalDatabase>,
    backlog: Option<Backlog>,
    /// The record row of each query that has not ended, by id. If a new file is started, these are written to it
    /// first, so that the queries' remaining events have a record to belong to.
    open_records: HashMap<String, JournalRow>,
    /// The new path of the last damaged file that was set aside.
    damaged_file: Option<PathBuf>,
}

impl Writer {
    /// No file is opened until the first write.
    pub fn new(settings: JournalSettings) -> Self {
        Self { settings, database: None, backlog: None, open_records: HashMap::new(), damaged_file: None }
    }

    /// Stores the rows, after any that are in the backlog. If this returns an error, the unwritten rows are lost.
    pub fn write(&mut self, mut rows: VecDeque<JournalRow>) -> Result<(), StorageError> {
        let outcome = self.move_backlog().and_then(|()| self.write_to_database(&mut rows));
        match outcome {
            Err(error) if error.is_busy() && rows.is_empty() => Ok(()),
            Err(error) if error.is_busy() => self.open_backlog()?.push(&rows),
            outcome => outcome,
        }
    }

    /// Whether rows are waiting for the journal to be unlocked.
    pub fn has_backlog(&self) -> bool {
        self.backlog.is_some()
    }

    /// A condition that the operator should know of, although no rows are being lost.
    pub fn note(&self) -> Option<String> {
        if self.has_backlog() {
            return Some(
                "another program holds the journal; new records wait in a backlog file until it is released".into(),
            );
        }
        self.damaged_file.as_ref().map(|path| format!("a damaged journal was set aside as {}", path.display()))
    }

    fn open_backlog(&mut self) -> Result<&mut Backlog, StorageError> {
        let backlog = match self.backlog.take() {
            Some(backlog) => backlog,
            None => Backlog::open(&backlog::path_beside(&self.settings.path), self.settings.max_bytes)?,
        };
        Ok(self.backlog.insert(backlog))
    }

    /// Moves the waiting rows into the journal, including any that an earlier run left behind.
    fn move_backlog(&mut self) -> Result<(), StorageError> {
        let path = backlog::path_beside(&self.settings.path);
        while path.exists() {
            let mut rows = match self.open_backlog().and_then(|backlog| backlog.peek()) {
                Ok(rows) if !rows.is_empty() => rows,
                Ok(_) => {
                    self.backlog = None;
                    return Ok(std::fs::remove_file(path)?);
                }
                Err(error) if error.is_corrupt() => {
                    self.backlog = None;
                    return self.set_aside(&path, &error);
                }
                Err(error) => return Err(error),
            };
            // We write first and pop second. A kill in between then duplicates a few rows instead of losing them.
            let count = rows.len();
            let outcome = self.write_to_database(&mut rows);
            self.open_backlog()?.pop(count - rows.len())?;
            outcome?;
        }
        self.backlog = None;
        Ok(())
    }

    /// A failed write is retried up to twice on a new connection, as the file may have been damaged, moved or emptied
    /// since it was opened. A locked file is not retried.
    fn write_to_database(&mut self, rows: &mut VecDeque<JournalRow>) -> Result<(), StorageError> {
        let mut outcome = self.try_write(rows);
        for _ in 0..2 {
            let Err(error) = &outcome else { break };
            if error.is_busy() {
                break;
            }
            if error.is_corrupt() {
                self.set_aside(&self.settings.path.clone(), error)?;
            }
            outcome = self.try_write(rows);
        }
        outcome
    }

    fn try_write(&mut self, rows: &mut VecDeque<JournalRow>) -> Result<(), StorageError> {
        let mut database = match self.database.take() {
            Some(database) => database,
            None => self.open_database()?,
        };
        let pending: Vec<_> = rows.iter().cloned().collect();
        let outcome = database.write(rows);
        let written = pending.len() - rows.len();
        for row in &pending[..written] {
            self.track_open_records(row);
        }
        let is_connection_usable = match &outcome {
            Ok(()) => true,
            Err(error) => error.is_busy(),
        };
        if is_connection_usable {
            self.database = Some(database);
        }
        outcome
    }

    fn open_database(&mut self) -> Result<JournalDatabase, StorageError> {
        let is_new = !std::fs::metadata(&self.settings.path).is_ok_and(|file| file.len() > 0);
        let mut database = JournalDatabase::open(&self.settings.path, self.settings.max_bytes)?;
        if is_new {
            database.write(&mut self.open_records.values().cloned().collect())?;
        } else {
            // The last failure may have lost a query's final event, which would leave its record in this map for ever.
            self.open_records.clear();
        }
        Ok(database)
    }

    /// Updates `open_records` for a row that has been written.
    fn track_open_records(&mut self, row: &JournalRow) {
        if row.kind != RecordKind::Query {
            return;
        }
        if matches!(row.fields, Fields::Record { .. }) {
            self.open_records.insert(row.id.clone(), row.clone());
        } else if row.is_final() {
            self.open_records.remove(&row.id);
        }
    }

    fn set_aside(&mut self, path: &Path, cause: &StorageError) -> Result<(), StorageError> {
        let new_path = self.damaged_file.insert(storage::set_aside(path)?).display();
        tracing::warn!("the journal is damaged ({cause}); it is set aside as {new_path}, and a new one begins");
        Ok(())
    }
}
