//! Keeps the standing watches in a file, so that they outlive the node.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::standing::Definition;
use crate::private_file;

pub const FILE_NAME: &str = "watches.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct File<Watches> {
    version: u32,
    watches: Watches,
}

#[derive(Serialize, Deserialize)]
pub struct StoredWatch {
    #[serde(flatten)]
    pub definition: Definition,
    #[serde(flatten)]
    pub progress: Progress,
}

/// How far a watch had come.
#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub examined_until: Timestamp,
    pub triggered: bool,
}

pub struct Store {
    /// `None` if nothing is stored, or the file could not be read.
    path: Option<PathBuf>,
    /// Why the file could not be read. It is then left as it is, as it may hold watches.
    unreadable: Option<String>,
    write_fault: Mutex<Option<String>>,
    /// Held during a write, so that an older state cannot overtake a newer one.
    writing: std::sync::Arc<tokio::sync::Mutex<()>>,
}

impl Store {
    /// Returns the store and the watches that it has.
    pub fn open(path: Option<PathBuf>) -> (Self, Vec<StoredWatch>) {
        let mut store =
            Self { path: None, unreadable: None, write_fault: Mutex::default(), writing: Default::default() };
        let Some(path) = path else { return (store, Vec::new()) };
        match read(&path) {
            Ok(stored) => (Self { path: Some(path), ..store }, stored),
            Err(error) => {
                let fault =
                    format!("cannot read the stored watches in {}: {error}; mend or remove that file", path.display());
                tracing::error!("{fault}");
                store.unreadable = Some(fault);
                (store, Vec::new())
            }
        }
    }

    pub fn fault(&self) -> Option<String> {
        self.unreadable.clone().or_else(|| self.write_fault.lock().clone())
    }

    pub async fn save(&self, watches: impl FnOnce() -> Vec<StoredWatch>) {
        let Some(path) = self.path.clone() else { return };
        let writing = self.writing.clone().lock_owned().await;
        let watches = watches();
        let job = tokio::task::spawn_blocking(move || {
            let _writing = writing;
            write(&path, &watches).map_err(|error| format!("cannot store the watches in {}: {error}", path.display()))
        });
        // The job is lost only if the runtime is shutting down.
        let Ok(outcome) = job.await else { return };
        let mut fault = self.write_fault.lock();
        if let (None, Err(new)) = (&*fault, &outcome) {
            tracing::warn!("{new}");
        }
        *fault = outcome.err();
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<StoredWatch>> {
    let bytes = match std::fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        bytes => bytes?,
    };
    let File { version, watches } = serde_json::from_slice::<File<serde_json::Value>>(&bytes)?;
    anyhow::ensure!(version <= VERSION, "its format is version {version}, from a later lookout");
    Ok(serde_json::from_value(watches)?)
}

fn write(path: &Path, watches: &[StoredWatch]) -> std::io::Result<()> {
    if watches.is_empty() {
        return if path.exists() { std::fs::remove_file(path) } else { Ok(()) };
    }
    private_file::replace(path, &serde_json::to_vec_pretty(&File { version: VERSION, watches })?)
}
