//! A bag's keyframes, found once and kept in the cache.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use futures::StreamExt;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::repeats::Repeats;
use super::robot_memory::next_to_index;
use crate::bag::{Loss, Recording};
use crate::blocking::off_thread;
use crate::past::memory::{Memory, MemorySettings};
use crate::past::search::{ImageTextModel, Search};
use crate::progress;
use crate::storage::cache;

/// Its pictures are only for the image-text model. What is shown comes from the bag.
const MAX_SIDE: u32 = 448;
/// What has not been used for this long leaves the cache.
const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);

pub struct BagIndex {
    pub recording: Arc<Recording>,
    ranker: Option<Arc<ImageTextModel>>,
    memory: OnceCell<Arc<Memory>>,
}

impl BagIndex {
    pub fn new(recording: Arc<Recording>, ranker: Option<Arc<ImageTextModel>>) -> Self {
        Self { recording, ranker, memory: OnceCell::new() }
    }

    pub fn memory(&self) -> Option<Arc<Memory>> {
        self.memory.get().cloned()
    }

    /// Finds the keyframes, and indexes those that a search could match until `patience` runs out.
    pub async fn prepare(self: &Arc<Self>, search: &Search, patience: Duration) -> anyhow::Result<()> {
        let deadline = Instant::now() + patience;
        // It goes on when the patience has run out, so that a later call does not begin again.
        let index = self.clone();
        let opening = tokio::spawn(async move { index.memory.get_or_try_init(|| index.open()).await.cloned() });
        let opened = tokio::time::timeout(patience, opening).await.ok();
        let memory = opened.context("the bag is still being indexed; search again in a while")??;
        let memory = memory.context("cannot index the bag")?;
        let Some(ranker) = self.ranker.as_ref().filter(|_| search.text.is_some()) else { return Ok(()) };
        let waiting =
            memory.records().values().filter(|record| record.embedding.is_none() && search.matches(record)).count();
        if waiting == 0 {
            return Ok(());
        }
        let bar = progress::start(&format!("indexing {waiting} keyframes with {}, once", ranker.name), waiting as u64);
        let next = || next_to_index(memory.records().values().filter(|record| search.matches(record)));
        while let Some(id) = next().filter(|_| Instant::now() < deadline) {
            let (ranker, memory) = (ranker.clone(), memory.clone());
            off_thread(move || ranker.index(&memory, id)).await?;
            bar.inc(1);
        }
        Ok(())
    }

    async fn open(&self) -> anyhow::Result<Arc<Memory>> {
        let folder = cache::folder("bags")?;
        let path = folder.join(format!("{:016x}.sqlite", self.recording.fingerprint()));
        // Damage is found only while the bag is played, so it is stored with the keyframes.
        let losses_path = path.with_extension("losses.json");
        for path in [&path, &losses_path] {
            // Its time of change shows that it is in use.
            let _ = std::fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        remove_unused(&folder)?;
        let losses = &self.recording.bag.losses;
        if path.exists()
            && let Ok(stored) = read_losses(&losses_path)
            && let Ok(memory) = Memory::open(self.settings(&path), Some)
        {
            stored.into_iter().for_each(|loss| losses.add(loss));
            return Ok(Arc::new(memory));
        }
        // It gets its name only when it is whole.
        let draft = tempfile::tempdir_in(&folder)?;
        let draft = draft.path().join("index.sqlite");
        self.fill(Memory::open(self.settings(&draft), Some)?).await?;
        std::fs::rename(draft, &path)?;
        std::fs::write(losses_path, serde_json::to_vec(&losses.all())?)?;
        Ok(Arc::new(Memory::open(self.settings(&path), Some)?))
    }

    async fn fill(&self, mut memory: Memory) -> anyhow::Result<()> {
        let bag = &self.recording.bag;
        let (sensors, steps) = self.recording.play(bag.start()..=bag.end(), None, Duration::ZERO).await;
        let mut steps = std::pin::pin!(steps);
        let mut repeats = Repeats::default();
        while let Some(step) = steps.next().await {
            for keyframe in repeats.choose(&step.samples, &sensors.robot.transforms) {
                memory = off_thread(move || memory.add(&keyframe, keyframe.frame.time).map(|()| memory)).await?;
            }
        }
        Ok(())
    }

    fn settings(&self, path: &Path) -> MemorySettings {
        MemorySettings {
            path: Some(path.to_owned()),
            max_bytes: usize::MAX,
            max_age: None,
            max_side: MAX_SIDE,
            drops_copies: false,
            model: self.ranker.as_ref().map(|ranker| ranker.name.clone()),
        }
    }
}

fn read_losses(path: &Path) -> anyhow::Result<Vec<Loss>> {
    Ok(serde_json::from_slice(&std::fs::read(path)?)?)
}

fn remove_unused(folder: &Path) -> std::io::Result<()> {
    for entry in folder.read_dir()?.flatten() {
        let changed = entry.metadata().and_then(|metadata| metadata.modified());
        if changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
            // Another process may have been quicker.
            let _ = std::fs::remove_file(entry.path()).or_else(|_| std::fs::remove_dir_all(entry.path()));
        }
    }
    Ok(())
}
