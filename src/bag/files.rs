//! Finds and opens the files of a bag.
//!
//! [`open`] takes the path that the user gave, and returns the [`Parts`]. A file that is compressed as a whole is first
//! unpacked into the cache folder.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use xxhash_rust::xxh3::Xxh3;

use super::file_format::Storage;
use super::losses::{FileLosses, Loss, Losses};
use super::mcap_file::{ChunkCache, McapFile};
use super::sqlite_file::SqliteFile;
use crate::progress;
use crate::storage::cache;

/// The first bytes of all zstd data.
pub const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
/// The error for an MCAP file that holds ROS 1 messages.
pub const ROS1_MCAP: &str = "its messages are those of ROS 1; convert the .bag that it was made from: pip install rosbags \
                             && rosbags-convert --src FILE.bag --dst FOLDER";
const METADATA: &str = "metadata.yaml";
/// Every file of a bag stays open, and so takes a file descriptor.
const MAX_FILES: usize = 4096;

/// The files of a bag that could be opened, and the losses that were found in opening them.
pub struct Parts {
    pub parts: Vec<Box<dyn Storage>>,
    /// Changes when any file does.
    pub fingerprint: u64,
    pub losses: Losses,
}

/// Opens a bag, given its folder, its `metadata.yaml`, or one of its files. If the bag has several files, one that
/// cannot be opened is recorded as a loss and skipped.
pub fn open(path: &Path) -> anyhow::Result<Parts> {
    let path = path.canonicalize()?;
    let path = if path.ends_with(METADATA) { path.parent().unwrap_or(&path) } else { &path };
    let files = if path.is_dir() { files_in(path)? } else { vec![path.to_owned()] };
    let losses = Losses::default();
    for name in missing_files(path, &files) {
        losses.add_anywhere(format!("the bag's part {name} is missing"));
    }
    let cache = ChunkCache::default();
    let mut parts = Vec::new();
    let mut fingerprint = Xxh3::new();
    for (number, file) in files.iter().enumerate() {
        let metadata = file.metadata()?;
        fingerprint.update(format!("{file:?} {} {:?}", metadata.len(), metadata.modified()?).as_bytes());
        let name = file.file_name().unwrap_or_default().display().to_string();
        match open_part(file, number, &cache, FileLosses { name: name.clone(), losses: losses.clone() }) {
            Ok(part) => parts.push((name, part)),
            Err(error) if files.len() == 1 => return Err(error),
            Err(error) => losses.add_anywhere(format!("the bag's part {name} is left out: {error:#}")),
        }
    }
    for (name, part) in parts.iter().filter(|(_, part)| part.is_cut_short()) {
        // The missing data runs up to the start of the next part, if there is one.
        let span = part.span().map(|span| {
            let end = *span.end();
            let starts = parts.iter().filter_map(|(_, other)| Some(*other.span()?.start()));
            let next_start = starts.filter(|&start| start > end).min();
            end..=next_start.unwrap_or(end)
        });
        let text = format!("{name} was cut short, as by a power loss; the messages before the cut are used");
        losses.add(Loss { topic: None, span, text });
    }
    Ok(Parts { parts: parts.into_iter().map(|(_, part)| part).collect(), fingerprint: fingerprint.digest(), losses })
}

fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let all = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let is_storage =
        |path: &Path| path.extension().is_some_and(|end| ["mcap", "db3", "bag"].iter().any(|one| end == *one));
    // Playing a compressed bag leaves an unpacked copy beside each part. If there is such a copy, we read only that.
    let is_packed = |path: &Path| is_storage(&without_zstd(path)) && !all.contains(&without_zstd(path));
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> =
        all.iter().filter(|path| (is_storage(path) || is_packed(path)) && !is_hidden(path)).cloned().collect();
    files.sort();
    ensure!(!files.is_empty(), "the folder holds no .mcap or .db3 file");
    ensure!(files.len() <= MAX_FILES, "the folder has more than the limit of {MAX_FILES} files; name one of them");
    Ok(files)
}

fn without_zstd(path: &Path) -> PathBuf {
    let is_packed = path.extension().is_some_and(|end| end == "zstd" || end == "zst");
    if is_packed { path.with_extension("") } else { path.to_owned() }
}

/// The parts that a folder's metadata names, but that are not there.
fn missing_files(folder: &Path, found: &[PathBuf]) -> impl Iterator<Item = String> {
    #[derive(Deserialize)]
    struct BagMetadata {
        rosbag2_bagfile_information: Information,
    }
    #[derive(Deserialize)]
    struct Information {
        relative_file_paths: Vec<PathBuf>,
    }
    let text = std::fs::read_to_string(folder.join(METADATA)).unwrap_or_default();
    let named = match serde_saphyr::from_str::<BagMetadata>(&text) {
        Ok(metadata) => metadata.rosbag2_bagfile_information.relative_file_paths,
        Err(_) => Vec::new(),
    };
    let name = |path: &PathBuf| without_zstd(path).file_name().unwrap_or_default().display().to_string();
    let found: Vec<_> = found.iter().map(name).collect();
    named.into_iter().map(move |path| name(&path)).filter(move |name| !found.contains(name))
}

fn open_part(path: &Path, number: usize, chunks: &ChunkCache, losses: FileLosses) -> anyhow::Result<Box<dyn Storage>> {
    if !first_bytes(path)?.starts_with(&ZSTD_MAGIC) {
        return open_plain(path, number, chunks, losses);
    }
    // The temporary file is unlinked when this function returns. Its data lasts as long as the storage keeps it open.
    let mut unpacked = tempfile::NamedTempFile::new_in(cache::folder("bags")?)?;
    unpack(path, unpacked.as_file_mut(), &losses).context("cannot unpack it into the cache")?;
    open_plain(unpacked.path(), number, chunks, losses)
}

fn open_plain(path: &Path, number: usize, chunks: &ChunkCache, losses: FileLosses) -> anyhow::Result<Box<dyn Storage>> {
    let start = first_bytes(path)?;
    if start.starts_with(mcap::MAGIC) {
        Ok(Box::new(McapFile::open(path, number, chunks.clone(), losses)?))
    } else if start.starts_with(b"SQLite format 3") {
        Ok(Box::new(SqliteFile::open(path, losses)?))
    } else if start.starts_with(b"#ROSBAG") {
        let (source, target) = (path.display(), path.with_extension(""));
        bail!(
            "it is a ROS 1 bag; convert it with: pip install rosbags && rosbags-convert --src '{source}' --dst '{}'",
            target.display()
        )
    } else if start.get(4..8) == Some(b"ftyp")
        || [&b"RIFF"[..], b"\x1a\x45\xdf\xa3"].iter().any(|magic| start.starts_with(magic))
    {
        bail!(
            "it is a video; convert it with a script from lookout's source: pip install opencv-python-headless rosbags && \
             python examples/video_to_bag.py '{}' '{}'",
            path.display(),
            path.with_extension("").display()
        )
    } else if start.is_empty() {
        bail!("the file is empty")
    } else {
        bail!("it is neither MCAP nor SQLite")
    }
}

fn first_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(16).read_to_end(&mut start)?;
    Ok(start)
}

/// Decompresses a whole file. If it is damaged or ends early, we keep what was unpacked before that point, and the
/// storage that opens the result reports it as cut short.
fn unpack(path: &Path, into: &mut File, losses: &FileLosses) -> anyhow::Result<()> {
    let packed = File::open(path)?;
    let bar = progress::start(&format!("unpacking {}", path.display()), packed.metadata()?.len());
    let disk = rustix::fs::fstatvfs(&*into)?;
    let max_bytes = disk.f_bavail.saturating_mul(disk.f_frsize) / 10 * 9;
    match io::copy(&mut zstd::Decoder::new(bar.wrap_read(packed))?.take(max_bytes), into) {
        Ok(length) => {
            ensure!(length < max_bytes, "it would fill over 90% of the free space; set LOOKOUT_CACHE to a larger disk")
        }
        Err(error) if error.raw_os_error().is_some() || into.metadata()?.len() == 0 => return Err(error.into()),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
        // The decoder may notice damage only at the final checksum, so we cannot tell where the damage is.
        Err(error) => losses.add_anywhere(error),
    }
    Ok(())
}
