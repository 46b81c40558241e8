//! From a path to the open parts of a bag.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use xxhash_rust::xxh3::Xxh3;

use super::mcap_file::McapFile;
use super::sqlite_file::SqliteFile;
use super::storage::Storage;
use crate::{cache, progress};

pub const ZSTD_MAGIC: [u8; 4] = [0x28, 0xB5, 0x2F, 0xFD];
pub const ROS1_MCAP: &str = "its messages are those of ROS 1; convert the .bag that it was made from: pip install rosbags \
                             && rosbags-convert --src FILE.bag --dst FOLDER";
const METADATA: &str = "metadata.yaml";

pub struct Parts {
    pub parts: Vec<Box<dyn Storage>>,
    /// Changes when any file does.
    pub fingerprint: u64,
    pub notes: Vec<String>,
}

pub fn open(path: &Path) -> anyhow::Result<Parts> {
    let path = path.canonicalize()?;
    let path = if path.ends_with(METADATA) { path.parent().unwrap_or(&path) } else { &path };
    let files = if path.is_dir() { files_in(path)? } else { vec![path.to_owned()] };
    let mut notes: Vec<_> =
        missing_files(path, &files).map(|name| format!("the bag's part {name} is missing")).collect();
    let mut parts = Vec::new();
    let mut fingerprint = Xxh3::new();
    for file in &files {
        let metadata = file.metadata()?;
        fingerprint.update(format!("{file:?} {} {:?}", metadata.len(), metadata.modified()?).as_bytes());
        let name = file.file_name().unwrap_or_default().display();
        match open_part(file) {
            Ok(part) => {
                let note = || format!("{name} was cut short, as by a power loss; what it holds up to there is used");
                notes.extend(part.is_cut_short().then(note));
                parts.push(part);
            }
            Err(error) if files.len() == 1 => return Err(error),
            Err(error) => notes.push(format!("the bag's part {name} is left out: {error:#}")),
        }
    }
    Ok(Parts { parts, fingerprint: fingerprint.digest(), notes })
}

fn files_in(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let all = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let is_storage =
        |path: &Path| path.extension().is_some_and(|end| ["mcap", "db3", "bag"].iter().any(|one| end == *one));
    // Playing a compressed bag leaves each part beside it, unpacked.
    let is_packed = |path: &Path| is_storage(&without_zstd(path)) && !all.contains(&without_zstd(path));
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> =
        all.iter().filter(|path| (is_storage(path) || is_packed(path)) && !is_hidden(path)).cloned().collect();
    files.sort();
    ensure!(!files.is_empty(), "the folder holds no .mcap or .db3 file");
    Ok(files)
}

fn without_zstd(path: &Path) -> PathBuf {
    let is_packed = path.extension().is_some_and(|end| end == "zstd" || end == "zst");
    if is_packed { path.with_extension("") } else { path.to_owned() }
}

/// The parts that a folder's metadata names, but that are not there.
fn missing_files(folder: &Path, found: &[PathBuf]) -> impl Iterator<Item = String> {
    #[derive(Deserialize)]
    struct Metadata {
        rosbag2_bagfile_information: Information,
    }
    #[derive(Deserialize)]
    struct Information {
        relative_file_paths: Vec<PathBuf>,
    }
    let text = std::fs::read_to_string(folder.join(METADATA)).unwrap_or_default();
    let named =
        serde_saphyr::from_str::<Metadata>(&text).map(|all| all.rosbag2_bagfile_information.relative_file_paths);
    let name = |path: &PathBuf| without_zstd(path).file_name().unwrap_or_default().display().to_string();
    let found: Vec<_> = found.iter().map(name).collect();
    named.unwrap_or_default().into_iter().map(move |path| name(&path)).filter(move |name| !found.contains(name))
}

fn open_part(path: &Path) -> anyhow::Result<Box<dyn Storage>> {
    let start = first_bytes(path)?;
    if !start.starts_with(&ZSTD_MAGIC) {
        return open_plain(path, &start);
    }
    // The file is deleted at once, and lasts for as long as it is open.
    let mut unpacked = tempfile::NamedTempFile::new_in(cache::folder("bags")?)?;
    unpack(path, unpacked.as_file_mut()).context("cannot unpack it into the cache")?;
    open_plain(unpacked.path(), &first_bytes(unpacked.path())?)
}

fn open_plain(path: &Path, start: &[u8]) -> anyhow::Result<Box<dyn Storage>> {
    if start.starts_with(mcap::MAGIC) {
        Ok(Box::new(McapFile::open(path)?))
    } else if start.starts_with(b"SQLite format 3") {
        Ok(Box::new(SqliteFile::open(path)?))
    } else if start.starts_with(b"#ROSBAG") {
        let (source, target) = (path.display(), path.with_extension(""));
        bail!(
            "it is a ROS 1 bag; convert it with: pip install rosbags && rosbags-convert --src '{source}' --dst '{}'",
            target.display()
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

/// A file that ends early unpacks as far as it goes, and its storage then finds it cut short.
fn unpack(path: &Path, into: &mut File) -> io::Result<()> {
    let packed = File::open(path)?;
    let bar = progress::start(&format!("unpacking {}", path.display()), packed.metadata()?.len());
    match io::copy(&mut zstd::Decoder::new(bar.wrap_read(packed))?, into) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
        _ => into.rewind(),
    }
}
