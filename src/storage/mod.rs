//! How lookout keeps things on disk.
//!
//! A [`Database`] is an SQLite file that is migrated when it is opened, and that stays within a size by evicting its
//! oldest rows. The journal, its backlog, the memory and a bag's index each use one, and describe their tables in a
//! [`Schema`]. If a file turns out to be damaged, [`set_aside`] renames it so that a new one can be started.
//!
//! - `database`: opens, migrates and evicts.
//! - `erase`: deletes rows so that their bytes are gone.
//! - [`private_file`]: creates and replaces files that only their owner can read.
//! - [`cache`]: the folder for files that can be made again.

pub mod cache;
mod database;
mod erase;
pub mod private_file;

use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;

pub use database::{Database, Schema, WriteMode};
pub use erase::{Erased, damaged_files, delete_overwriting, erase_rows};

/// Why a stored file cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum StorageError {
    #[error("there is no {name} at {path}")]
    Missing { name: &'static str, path: PathBuf },
    #[error("its format is version {found}, and this lookout reads only up to version {known}; use a newer lookout")]
    Version { found: u32, known: u32 },
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

impl StorageError {
    /// Whether another program has locked the file, so that a retry may succeed.
    pub(crate) fn is_busy(&self) -> bool {
        self.sqlite_code() == Some(ErrorCode::DatabaseBusy)
    }

    /// Whether the file's contents are corrupt, so that no retry will succeed.
    pub(crate) fn is_corrupt(&self) -> bool {
        matches!(self, Self::Json(_))
            || matches!(self.sqlite_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
    }

    fn sqlite_code(&self) -> Option<ErrorCode> {
        if let Self::Sqlite(error) = self { error.sqlite_error_code() } else { None }
    }
}

/// Renames a damaged SQLite file, and returns its new path. It is not deleted, as much can often be recovered.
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
