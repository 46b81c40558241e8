//! The [`BagIndex`] makes a bag searchable.
//! It plays the bag once, and stores the keyframes in a [`Memory`] in the cache folder, where later runs find them.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use futures::StreamExt;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::frames_to_store::FrameSelector;
use super::robot_memory::{SIDE_TO_INDEX, next_to_index};
use crate::bag::{Loss, Recording};
use crate::blocking::off_thread;
use crate::past::memory::{Memory, MemorySettings};
use crate::past::search::{ImageTextModel, Search};
use crate::progress;
use crate::storage::cache;

/// An index that has not been used for this long is deleted from the cache.
const MAX_UNUSED_AGE: Duration = Duration::from_secs(30 * 86_400);

/// A bag, with its keyframes once they have been found.
pub struct BagIndex {
    /// The bag.
    pub recording: Arc<Recording>,
    image_text_model: Option<Arc<ImageTextModel>>,
    memory: OnceCell<Arc<Memory>>,
}

impl BagIndex {
    /// Nothing is read until [`Self::prepare`] is called.
    pub fn new(recording: Arc<Recording>, image_text_model: Option<Arc<ImageTextModel>>) -> Self {
        Self { recording, image_text_model, memory: OnceCell::new() }
    }

    /// The keyframes, or `None` until [`Self::prepare`] has found them.
    pub fn memory(&self) -> Option<Arc<Memory>> {
        self.memory.get().cloned()
    }

    /// Finds the keyframes, and computes the embeddings of those that a search could match. It stops after `timeout`.
    pub async fn prepare(self: &Arc<Self>, search: &Search, timeout: Duration) -> anyhow::Result<()> {
        let deadline = Instant::now() + timeout;
        // In its own task, the work continues after a timeout, so that a later call does not have to start over.
        let index = self.clone();
        let opening = tokio::spawn(async move { index.memory.get_or_try_init(|| index.open()).await.cloned() });
        let opened = tokio::time::timeout(timeout, opening).await.ok();
        let memory = opened.context("the bag is still being indexed; search again in a while")??;
        let memory = memory.context("cannot index the bag")?;
        let Some(model) = &self.image_text_model else { return Ok(()) };
        if search.text.is_none() {
            return Ok(());
        }
        let waiting =
            memory.records().values().filter(|record| record.embedding.is_none() && search.matches(record)).count();
        if waiting == 0 {
            return Ok(());
        }
        let bar = progress::start(&format!("indexing {waiting} keyframes with {}, once", model.name), waiting as u64);
        let next = || next_to_index(memory.records().values().filter(|record| search.matches(record)));
        while let Some(id) = next()
            && Instant::now() < deadline
        {
            let (model, memory) = (model.clone(), memory.clone());
            off_thread(move || model.index(&memory, id)).await?;
            bar.inc(1);
        }
        Ok(())
    }

    /// Opens the cached index, or builds it.
    async fn open(&self) -> anyhow::Result<Arc<Memory>> {
        let folder = cache::folder("bags")?;
        let path = folder.join(format!("{:016x}.sqlite", self.recording.fingerprint()));
        // Damage is found only while the bag is played, so it is stored with the keyframes.
        let losses_path = path.with_extension("losses.json");
        for path in [&path, &losses_path] {
            // Touch the file, so that `remove_unused` keeps it.
            let _ = std::fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        remove_unused(&folder)?;
        let losses = &self.recording.bag.losses;
        if path.exists()
            && let Ok(stored) = read_losses(&losses_path)
            && let Ok(memory) = Memory::open(self.settings(&path), Some)
        {
            for loss in stored {
                losses.add(loss);
            }
            return Ok(Arc::new(memory));
        }
        // The index is built under a temporary name, so that an interrupted run leaves no partial index in use.
        let draft_folder = tempfile::tempdir_in(&folder)?;
        let draft = draft_folder.path().join("index.sqlite");
        self.fill(Memory::open(self.settings(&draft), Some)?).await?;
        std::fs::rename(draft, &path)?;
        std::fs::write(losses_path, serde_json::to_vec(&losses.all())?)?;
        Ok(Arc::new(Memory::open(self.settings(&path), Some)?))
    }

    /// Plays the whole bag, and stores its keyframes.
    async fn fill(&self, mut memory: Memory) -> anyhow::Result<()> {
        let bag = &self.recording.bag;
        let (sensors, steps) = self.recording.play(bag.start()..=bag.end(), None, Duration::ZERO).await;
        let mut steps = std::pin::pin!(steps);
        let mut selector = FrameSelector::default();
        while let Some(step) = steps.next().await {
            for keyframe in selector.choose(&step.samples, &sensors.robot.transforms) {
                memory = off_thread(move || memory.add(&keyframe, keyframe.frame.time, None).map(|()| memory)).await?;
            }
        }
        Ok(())
    }

    fn settings(&self, path: &Path) -> MemorySettings {
        let model = self.image_text_model.as_ref().map(|model| model.name.clone());
        // The stored pictures are for the image-text model. Those that are shown come from the bag.
        MemorySettings { max_side: SIDE_TO_INDEX, ..MemorySettings::unlimited(path.to_owned(), model) }
    }
}

fn read_losses(path: &Path) -> anyhow::Result<Vec<Loss>> {
    Ok(serde_json::from_slice(&std::fs::read(path)?)?)
}

fn remove_unused(folder: &Path) -> std::io::Result<()> {
    for entry in folder.read_dir()?.flatten() {
        let changed = entry.metadata().and_then(|metadata| metadata.modified());
        if changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_UNUSED_AGE)) {
            // Errors are ignored, as another process may have removed the entry first.
            let _ = std::fs::remove_file(entry.path()).or_else(|_| std::fs::remove_dir_all(entry.path()));
        }
    }
    Ok(())
}
