//! Files that only their owner can read, as they hold pictures and questions.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// Creates a folder and its parents, if they are missing.
pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Creates an empty file and its parent folders. An existing file is not opened, as closing it would
/// release the locks that SQLite holds on it in this process.
pub fn create_if_missing(path: &Path) -> io::Result<()> {
    create_folder(path.parent().unwrap_or(path))?;
    if !path.exists() {
        OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    }
    Ok(())
}

/// Replaces a file's contents. After a kill or a power cut, the file has either the old contents or the new.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let temporary = path.with_extension("new");
    create_if_missing(&temporary)?;
    let mut file = OpenOptions::new().write(true).truncate(true).open(&temporary)?;
    file.write_all(contents)?;
    file.sync_all()?;
    std::fs::rename(temporary, path)
}
