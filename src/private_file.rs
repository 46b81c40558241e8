//! Files that only their owner can read, as they hold pictures and questions.

use std::fs::{DirBuilder, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

/// Creates an empty file, and its folders. An existing file is not opened, as closing it would
/// release the locks that SQLite holds on it in this process.
pub fn create_if_missing(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(path))?;
    if !path.exists() {
        OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    }
    Ok(())
}
