//! Keeps the standing watches and their budget in a file, so that they outlive the node.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::definition::Definition;
use crate::frame::Region;
use crate::storage::private_file;

pub const FILE_NAME: &str = "watches.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct WatchesFile<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

#[derive(Default, Serialize, Deserialize)]
pub struct SavedWatches {
    pub watches: Vec<StoredWatch>,
    /// `None` if it is unspent, and as it was configured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<StoredBudget>,
}

/// A watch, and how far it had come.
#[derive(Serialize, Deserialize)]
pub struct StoredWatch {
    #[serde(flatten)]
    pub definition: Definition,
    pub examined_until: Timestamp,
    pub triggered: bool,
    #[serde(default)]
    pub found_cameras: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub small_things: BTreeMap<String, Vec<Region>>,
    #[serde(default)]
    pub is_stop_announced: bool,
}

#[derive(Serialize, Deserialize)]
pub struct StoredBudget {
    /// The budget in use, and the one that the node was started with.
    pub calls_per_hour: u32,
    pub configured: u32,
    /// How many calls had been saved up at `time`.
    pub calls_saved: f64,
    pub time: Timestamp,
}

#[derive(Default)]
pub struct WatchStore {
    /// `None` if nothing is stored, or the file could not be read.
    path: Option<PathBuf>,
    contents: SavedWatches,
    /// Why the file could not be read. It is then left as it is, as it may hold watches.
    unreadable: Option<String>,
    write_fault: Mutex<Option<String>>,
    /// Held during a write, so that an older state cannot overtake a newer one.
    writing: std::sync::Arc<tokio::sync::Mutex<()>>,
}

impl WatchStore {
    pub fn open(path: Option<PathBuf>) -> Self {
        let Some(path) = path else { return Self::default() };
        match read(&path) {
            Ok(contents) => Self { path: Some(path), contents, ..Self::default() },
            Err(error) => {
                let fault =
                    format!("cannot read the stored watches in {}: {error}; mend or remove that file", path.display());
                tracing::error!("{fault}");
                Self { unreadable: Some(fault), ..Self::default() }
            }
        }
    }

    /// The budget that was set while the node last ran. It holds until the node is started with a new one.
    pub fn changed_budget(&self, configured: u32) -> Option<u32> {
        let stored = self.contents.budget.as_ref()?;
        (stored.configured == configured && stored.calls_per_hour != configured).then_some(stored.calls_per_hour)
    }

    /// What the file held when it was opened.
    pub fn take_contents(&mut self) -> SavedWatches {
        std::mem::take(&mut self.contents)
    }

    pub fn fault(&self) -> Option<String> {
        self.unreadable.clone().or_else(|| self.write_fault.lock().clone())
    }

    pub async fn save(&self, contents: impl FnOnce() -> SavedWatches) {
        let Some(path) = self.path.clone() else { return };
        let writing = self.writing.clone().lock_owned().await;
        let contents = contents();
        let job = tokio::task::spawn_blocking(move || {
            let _writing = writing;
            write(&path, &contents).map_err(|error| format!("cannot store the watches in {}: {error}", path.display()))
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

fn read(path: &Path) -> anyhow::Result<SavedWatches> {
    let bytes = match std::fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(SavedWatches::default());
        }
        bytes => bytes?,
    };
    let WatchesFile { version, contents } = serde_json::from_slice::<WatchesFile<serde_json::Value>>(&bytes)?;
    anyhow::ensure!(version <= VERSION, "its format is version {version}, from a later lookout");
    Ok(serde_json::from_value(contents)?)
}

fn write(path: &Path, contents: &SavedWatches) -> std::io::Result<()> {
    if contents.watches.is_empty() && contents.budget.is_none() {
        return if path.exists() { std::fs::remove_file(path) } else { Ok(()) };
    }
    private_file::replace(path, &serde_json::to_vec_pretty(&WatchesFile { version: VERSION, contents })?)
}
