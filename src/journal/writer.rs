//! Gets rows into the journal, whatever state its file is in.
//!
//! While another program holds the file, rows wait in the [`Backlog`]. A damaged file is renamed,
//! never deleted, and a new one begins.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use super::backlog::{self, Backlog};
use super::database::JournalDatabase;
use super::rows::{Fields, JournalRow};
use super::{JournalSettings, RecordKind, StorageError};
use crate::storage;

pub struct Writer {
    settings: JournalSettings,
    /// Opened anew after a failure, as the disk may have been mended.
    database: Option<JournalDatabase>,
    backlog: Option<Backlog>,
    /// The record of each query that has not ended. A new file needs them again.
    open_records: HashMap<String, JournalRow>,
    /// Where a damaged file was last put.
    set_aside: Option<PathBuf>,
}

impl Writer {
    pub fn new(settings: JournalSettings) -> Self {
        Self { settings, database: None, backlog: None, open_records: HashMap::new(), set_aside: None }
    }

    /// Stores the rows, after any that have been waiting. They are lost only if this fails.
    pub fn write(&mut self, mut rows: VecDeque<JournalRow>) -> Result<(), StorageError> {
        let outcome = self.move_backlog().and_then(|()| self.write_to_database(&mut rows));
        match outcome {
            Err(error) if error.is_busy() && rows.is_empty() => Ok(()),
            Err(error) if error.is_busy() => self.open_backlog()?.push(&rows),
            outcome => outcome,
        }
    }

    pub fn has_backlog(&self) -> bool {
        self.backlog.is_some()
    }

    /// What the operator should know, though nothing is being lost.
    pub fn note(&self) -> Option<String> {
        if self.has_backlog() {
            return Some("another program holds the journal; new records wait beside it until that lets go".into());
        }
        self.set_aside.as_ref().map(|path| format!("a damaged journal was set aside as {}", path.display()))
    }

    fn open_backlog(&mut self) -> Result<&mut Backlog, StorageError> {
        let backlog = match self.backlog.take() {
            Some(backlog) => backlog,
            None => Backlog::open(&backlog::path_beside(&self.settings.path), self.settings.max_bytes)?,
        };
        Ok(self.backlog.insert(backlog))
    }

    /// Moves the waiting rows into the journal, those of an earlier run too.
    fn move_backlog(&mut self) -> Result<(), StorageError> {
        let path = backlog::path_beside(&self.settings.path);
        while path.exists() {
            let mut rows = match self.open_backlog().and_then(|backlog| backlog.peek()) {
                Ok(rows) if !rows.is_empty() => rows,
                Ok(_) => {
                    self.backlog = None;
                    return Ok(std::fs::remove_file(path)?);
                }
                Err(error) if error.is_damage() => {
                    self.backlog = None;
                    return self.set_aside(&path, &error);
                }
                Err(error) => return Err(error),
            };
            // A kill between these two steps repeats a few rows, where the other order would lose them.
            let count = rows.len();
            let outcome = self.write_to_database(&mut rows);
            self.open_backlog()?.pop(count - rows.len())?;
            outcome?;
        }
        self.backlog = None;
        Ok(())
    }

    /// A failed write is tried once more on a new connection, as the file may have been damaged,
    /// moved or emptied since it was opened.
    fn write_to_database(&mut self, rows: &mut VecDeque<JournalRow>) -> Result<(), StorageError> {
        let mut outcome = self.try_write(rows);
        for _ in 0..2 {
            match &outcome {
                Err(error) if error.is_damage() => self.set_aside(&self.settings.path.clone(), error)?,
                Err(error) if !error.is_busy() => {}
                _ => break,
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
        pending[..pending.len() - rows.len()].iter().for_each(|row| self.track(row));
        if outcome.as_ref().err().is_none_or(StorageError::is_busy) {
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
            // An ending may have been lost with the last failure, and its record must not stay for ever.
            self.open_records.clear();
        }
        Ok(database)
    }

    fn track(&mut self, row: &JournalRow) {
        match row.fields {
            Fields::Record { .. } if row.kind == RecordKind::Query => {
                _ = self.open_records.insert(row.id.clone(), row.clone())
            }
            Fields::Event { is_final: true, .. } if row.kind == RecordKind::Query => {
                _ = self.open_records.remove(&row.id)
            }
            _ => {}
        }
    }

    fn set_aside(&mut self, path: &Path, cause: &StorageError) -> Result<(), StorageError> {
        let new_path = self.set_aside.insert(storage::set_aside(path)?).display();
        tracing::warn!("the journal is damaged ({cause}); it is set aside as {new_path}, and a new one begins");
        Ok(())
    }
}
