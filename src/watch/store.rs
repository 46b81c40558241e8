//! Keeps the watches and their call budget in a JSON file, so that they survive a restart.
//!
//! The [`WatchStore`] reads and writes [`SavedWatches`]: a [`StoredWatch`] for each watch, and a [`StoredBudget`].

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::definition::Definition;
use crate::frame::Region;
use crate::storage::private_file;

/// The name of the file in which the watches are stored.
pub const FILE_NAME: &str = "watches.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct WatchesFile<T> {
    version: u32,
    #[serde(flatten)]
    contents: T,
}

/// The contents of the file.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedWatches {
    /// Every watch that has no lease.
    pub watches: Vec<StoredWatch>,
    /// `None` if the budget is full and `watch.calls_per_hour` has not been changed since the start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<StoredBudget>,
}

/// A watch and its progress. [`WatchProgress`](super::monitor::WatchProgress) explains the fields.
#[derive(Serialize, Deserialize)]
pub struct StoredWatch {
    #[serde(flatten)]
    pub definition: Definition,
    pub examined_until: Timestamp,
    pub triggered: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_placed_sighting: Option<Timestamp>,
    #[serde(default)]
    pub found_cameras: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub small_things: BTreeMap<String, Vec<Region>>,
    #[serde(default)]
    pub is_stop_announced: bool,
}

/// The state of the call budget, stored so that a restart grants no extra calls.
#[derive(Serialize, Deserialize)]
pub struct StoredBudget {
    /// The budget in use, which may have been set while the node ran.
    pub calls_per_hour: u32,
    /// The budget that the node was started with.
    pub configured: u32,
    /// How many calls had been saved up at `time`.
    pub calls_saved: f64,
    pub time: Timestamp,
}

/// Reads the file once at the start, and rewrites it on each save. Failures are reported by [`Self::fault`].
#[derive(Default)]
pub struct WatchStore {
    /// `None` if nothing is stored, or the file could not be read.
    path: Option<PathBuf>,
    contents: SavedWatches,
    /// Why the file could not be read. Such a file is never overwritten, as it may still hold the user's watches.
    unreadable: Option<String>,
    write_fault: Mutex<Option<String>>,
    /// Held during a write, so that an older state cannot overtake a newer one.
    writing: std::sync::Arc<tokio::sync::Mutex<()>>,
}

impl WatchStore {
    /// Reads the file, which need not exist. Without a path, the store is empty and saves nothing.
    pub fn open(path: Option<PathBuf>) -> Self {
        let Some(path) = path else { return Self::default() };
        match read(&path) {
            Ok(contents) => Self { path: Some(path), contents, ..Self::default() },
            Err(error) => {
                let fault = format!(
                    "cannot read the stored watches in {}: {error}; repair or remove that file",
                    path.display()
                );
                tracing::error!("{fault}");
                Self { unreadable: Some(fault), ..Self::default() }
            }
        }
    }

    /// The budget that was set at run time during the last run, if any. It is ignored once the node is started
    /// with a different `configured` value.
    pub fn changed_budget(&self, configured: u32) -> Option<u32> {
        let stored = self.contents.budget.as_ref()?;
        (stored.configured == configured && stored.calls_per_hour != configured).then_some(stored.calls_per_hour)
    }

    /// What the file held when it was opened.
    pub fn take_contents(&mut self) -> SavedWatches {
        std::mem::take(&mut self.contents)
    }

    /// Why the file could not be read, or why the last write failed.
    pub fn fault(&self) -> Option<String> {
        self.unreadable.clone().or_else(|| self.write_fault.lock().clone())
    }

    /// Writes the file. `contents` is called only once any earlier write has finished, so it gives the newest state.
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
