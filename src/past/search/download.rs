//! Fetches a model's files from Hugging Face into the cache, once.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::progress;
use crate::storage::cache;

/// A download fails if no data arrives for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(300);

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
        "it is neither a folder nor a name on Hugging Face, such as {}",
        super::DEFAULT_MODEL
    );
    let folder = cache::folder(&format!("models/{name}"))?;
    let hub = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    for file in files.iter().filter(|file| !folder.join(file).exists()) {
        let url = format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/'));
        download(&url, &folder, file).await.with_context(|| format!("cannot download its {file}"))?;
    }
    Ok(folder)
}

/// Downloads a file under a temporary name first, so that an interrupted download is not taken for a whole one.
async fn download(url: &str, folder: &Path, name: &str) -> anyhow::Result<()> {
    let client = reqwest::Client::builder().read_timeout(READ_TIMEOUT).build()?;
    let mut response = client.get(url).send().await?.error_for_status()?;
    let length = response.content_length().unwrap_or(0);
    let what = format!("downloading {url} ({:.0} MB) to {}, once", length as f64 / 1e6, folder.display());
    let bar = progress::start(&what, length);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
    }
    file.as_file().sync_all()?;
    file.persist(folder.join(name))?;
    Ok(())
}
