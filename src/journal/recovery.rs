//! Sets a damaged file aside, whole, so that a new one can begin.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::JournalError;

/// Renames the file, and returns its new path.
pub fn set_aside(path: &Path, cause: &JournalError) -> Result<PathBuf, JournalError> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let time = Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    let new_path = path.with_file_name(format!("{stem}-damaged-{time}.sqlite"));
    // Left behind, SQLite's own rollback journal would be applied to the new file.
    let rollback = |path: &Path| path.with_extension("sqlite-journal");
    if rollback(path).exists() {
        std::fs::rename(rollback(path), rollback(&new_path))?;
    }
    std::fs::rename(path, &new_path)?;
    tracing::warn!("the journal is damaged ({cause}); it is set aside as {}, and a new one begins", new_path.display());
    Ok(new_path)
}
