//! Writes the files that commands save: pictures, recordings and reports.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use anyhow::Context;

use super::terminal::note;

/// Writes a file into a folder, and prints its path.
///
/// A different file of the same name is never overwritten, as picture ids can repeat between runs. The new file gets a
/// number instead, as in `img1-2.png`.
pub fn save(folder: &Path, name: &str, data: &[u8]) -> anyhow::Result<()> {
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    let mut path = folder.join(name);
    let mut number = 1;
    while std::fs::read(&path).is_ok_and(|other| other != data) {
        number += 1;
        path = folder.join(format!("{stem}-{number}{extension}"));
    }
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(&path, data))
        .with_context(|| format!("cannot write {}", path.display()))?;
    note(&format!("saved {}", path.display()));
    Ok(())
}

/// Writes a report's file, and says so.
pub fn write_file(path: &Path, write: impl FnOnce(BufWriter<File>) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let written = File::create(path).map_err(Into::into).and_then(|file| write(BufWriter::new(file)));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    note(&format!("saved {}", path.display()));
    Ok(())
}
