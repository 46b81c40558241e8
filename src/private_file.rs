//! Files that only their owner can read, as they hold pictures and questions.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Creates an empty file, and its folders. An existing file is not opened, as closing it would
/// release the locks that SQLite holds on it in this process.
pub fn create_if_missing(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    if !path.exists() {
        OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    }
    Ok(())
}

/// Replaces a file's contents. After a kill or a power cut, it has either the old or the new.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let new = path.with_extension("new");
    create_if_missing(&new)?;
    let mut file = OpenOptions::new().write(true).truncate(true).open(&new)?;
    file.write_all(contents)?;
    file.sync_all()?;
    std::fs::rename(new, path)
}

/// Renames a damaged SQLite file, whole, so that a new one can begin. It returns the new path.
pub fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
    let new_path = path.with_file_name(format!("{stem}-damaged-{time}.sqlite"));
    // Left behind, SQLite's own logs would be applied to the new file.
    for log in ["sqlite-journal", "sqlite-wal"].into_iter().filter(|log| path.with_extension(log).exists()) {
        std::fs::rename(path.with_extension(log), new_path.with_extension(log))?;
    }
    std::fs::rename(path, &new_path)?;
    Ok(new_path)
}
