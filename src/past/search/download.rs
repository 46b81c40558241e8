//! Fetches a model's files from Hugging Face into the cache, once.
//!
//! The default model is pinned: we fetch one revision of it, and know each file's digest. A download that breaks off
//! goes on from where it stopped.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use reqwest::StatusCode;
use reqwest::header::RANGE;
use sha2::{Digest, Sha256};

use super::DEFAULT_MODEL;
use crate::blocking::off_thread;
use crate::progress;
use crate::storage::cache;

/// A download fails if no data arrives for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_REVISION: &str = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed";
/// The SHA-256 of each file of the default model at that revision.
const DEFAULT_DIGESTS: [(&str, &str); 3] = [
    ("config.json", "cd85b3d28829722820bcb89a2cfbb4160e55fd359249a3044da724166a8d9688"),
    ("tokenizer.json", "c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920"),
    ("model.safetensors", "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8"),
];

/// The folder with a model's files. `name` is either that folder, or the model's name on Hugging Face, in which case
/// any missing files are downloaded.
pub async fn folder_of(name: &str, files: &[&str]) -> anyhow::Result<PathBuf> {
    if Path::new(name).is_dir() {
        return Ok(name.into());
    }
    let is_word = |word: &str| {
        word.starts_with(char::is_alphanumeric) && word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
    };
    ensure!(
        name.split_once('/').is_some_and(|(owner, model)| is_word(owner) && is_word(model)),
        "it is neither a folder nor a name on Hugging Face, such as {DEFAULT_MODEL}"
    );
    let folder = cache::folder(&format!("models/{name}"))?;
    let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let (revision, digests) =
        if name == DEFAULT_MODEL { (DEFAULT_REVISION, &DEFAULT_DIGESTS[..]) } else { ("main", &[][..]) };
    for file in files {
        let url = format!("{}/{name}/resolve/{revision}/{file}", hub.trim_end_matches('/'));
        let digest = digests.iter().find(|(known, _)| known == file).map(|(_, digest)| *digest);
        fetch(&url, &folder.join(file), digest).await.with_context(|| format!("cannot download its {file}"))?;
    }
    Ok(folder)
}

/// Downloads a file unless it exists. It has another name until it is whole, and matches its digest if that is known.
async fn fetch(url: &str, path: &Path, digest: Option<&str>) -> anyhow::Result<()> {
    if path.exists() {
        return Ok(());
    }
    let partial_path = path.with_added_extension("partial");
    let mut partial = File::options().read(true).append(true).create(true).open(&partial_path)?;
    partial.try_lock().context("another lookout is downloading it")?;
    // Without a digest, we could not tell if the two parts were of different versions.
    if digest.is_none() {
        partial.set_len(0)?;
    }
    append_rest(url, &mut partial).await?;
    if let Some(digest) = digest
        && sha256_of(&partial_path).await? != digest
    {
        fs::remove_file(&partial_path)?;
        bail!("it does not match its checksum, and was deleted");
    }
    partial.sync_all()?;
    Ok(fs::rename(partial_path, path)?)
}

async fn append_rest(url: &str, file: &mut File) -> anyhow::Result<()> {
    let client = reqwest::Client::builder().read_timeout(READ_TIMEOUT).build()?;
    let range = format!("bytes={}-", file.metadata()?.len());
    let response = client.get(url).header(RANGE, range).send().await?;
    match response.status() {
        StatusCode::RANGE_NOT_SATISFIABLE => return Ok(()),
        // The server sends the whole file.
        StatusCode::OK => file.set_len(0)?,
        _ => {}
    }
    let mut response = response.error_for_status()?;
    let length = response.content_length().unwrap_or(0);
    let bar = progress::start(&format!("downloading {url} ({:.0} MB) to the cache, once", length as f64 / 1e6), length);
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
    }
    Ok(())
}

async fn sha256_of(path: &Path) -> std::io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 20, File::open(path)?);
    off_thread(move || {
        let mut hash = Sha256::new();
        while let bytes @ [_, ..] = reader.fill_buf()? {
            hash.update(bytes);
            let length = bytes.len();
            reader.consume(length);
        }
        Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    })
    .await
}
