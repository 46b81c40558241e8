//! How lookout keeps things on disk.
//!
//! A [`Database`] is an SQLite file that is migrated when it is opened, and that stays within a size by evicting its
//! oldest rows. The journal, its backlog, the memory and a bag's index are each one of these, with a [`Schema`] of
//! their own. If one turns out to be damaged, [`set_aside`] renames it so that a new one can begin.
//!
//! [`private_file`] writes the small JSON files, and [`cache`] is the folder for what can be made again.

pub mod cache;
mod database;
pub mod private_file;

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

pub use database::{Database, Schema, WriteMode};

/// Why a stored file cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum StorageError {
    #[error("there is no {name} at {path}")]
    Missing { name: &'static str, path: PathBuf },
    #[error("its format is version {found}, and this lookout knows only version {known}")]
    Version { found: u32, known: u32 },
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl StorageError {
    /// Whether another program holds the file, so that a later try may succeed.
    pub(crate) fn is_busy(&self) -> bool {
        self.sqlite_code() == Some(ErrorCode::DatabaseBusy)
    }

    /// Whether the file's contents are at fault, so that no later try will succeed.
    pub(crate) fn is_damage(&self) -> bool {
        matches!(self, Self::Json(_))
            || matches!(self.sqlite_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
    }

    fn sqlite_code(&self) -> Option<ErrorCode> {
        if let Self::Sqlite(error) = self { error.sqlite_error_code() } else { None }
    }
}

/// Renames a damaged SQLite file, and returns its new path. The file is never deleted, as much of it can often be saved.
pub fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    let new_path = path.with_file_name(format!("{stem}-damaged-{time}.sqlite"));
    // If SQLite's own logs were left behind, it would apply them to the new file.
    for log in ["sqlite-journal", "sqlite-wal"] {
        if path.with_extension(log).exists() {
            std::fs::rename(path.with_extension(log), new_path.with_extension(log))?;
        }
    }
    std::fs::rename(path, &new_path)?;
    Ok(new_path)
}
