//! What the cameras saw earlier, wherever it is kept.
//!
//! [`Past`] gives the tools one interface for a robot and for a bag. A robot has the cameras' short history in RAM, and
//! perhaps a [`RobotMemory`] that reaches further back. A bag holds its own past, and a [`BagIndex`] makes that
//! searchable.
//!
//! Two kinds of time appear here, both as a [`Time`]. A clock time is a reading of the engine's clock, and means
//! nothing after a restart. A date counts from the Unix epoch, and is what stored keyframes and searches use.
//!
//! - [`memory`]: stores keyframes in SQLite.
//! - [`search`]: finds keyframes by description, time and place.
//! - `frames_to_store`: chooses the frames to store.
//! - `later_looks`: tells when a point of the map was in view again.
//! - `robot_memory`: fills and indexes a robot's memory in the background.
//! - `bag_index`: builds a bag's memory once, and caches it.

mod bag_index;
mod frames_to_store;
mod later_looks;
pub mod memory;
mod robot_memory;
pub mod search;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use futures::StreamExt;

use crate::bag::Recording;
use crate::blocking::off_thread;
use crate::clock::Time;
use crate::events::{Forgetting, MemoryStatus};
use crate::frame::{Frame, Header};
use crate::past::memory::{AboutPicture, Embedding, KeyframeRecord, Memory, MemorySettings};
use crate::past::search::{ImageTextModel, Search, SearchResult};
use crate::ranging::StoredRanges;
use crate::sensors::keyframes::CameraSamples;
use crate::sensors::placement::Placement;
use crate::sensors::{CameraFrame, RecentFrames, SensorInput};
use crate::storage::{Erased, StorageError};
use crate::tasks::Tasks;
use bag_index::BagIndex;
pub use later_looks::LaterLooks;
use robot_memory::RobotMemory;

/// Frames this close in time are the same frame. Converting a date back to a clock time is only about this exact.
const SAME_FRAME_TOLERANCE: Duration = Duration::from_millis(5);

/// The `memory.` parameters.
#[derive(Debug, Clone)]
pub struct MemoryConfig {
    /// The memory's file.
    pub path: PathBuf,
    /// The limit on the file's size. Zero keeps nothing on disk.
    pub max_bytes: usize,
    /// Keyframes that are older than this are deleted.
    pub max_age: Option<Duration>,
    /// The image-text model, as a name on Hugging Face or a folder. Without one, a search cannot use a description.
    pub model: Option<String>,
    /// The share of one core that indexing may take.
    pub index_share: f64,
}

/// The cameras' earlier frames, on a robot or in a bag.
pub struct Past {
    sensors: SensorInput,
    image_text_model: Option<Arc<ImageTextModel>>,
    store: PastStore,
}

/// Where keyframes are kept besides the cameras' history.
enum PastStore {
    HistoryOnly,
    Robot(Arc<RobotMemory>),
    Bag(Arc<BagIndex>),
}

/// The frame that a [`KeyframeRecord`] refers to.
pub enum PastFrame {
    /// As the camera sent it.
    Whole(CameraFrame, Box<Placement>),
    /// As the memory stored it: upright, smaller, and with any coarse range data.
    Stored(CameraFrame, AboutPicture, Option<Arc<StoredRanges>>),
}

impl Past {
    /// The past of a live robot. If a memory or an image-text model is configured, this starts a background task.
    pub async fn of_robot(
        sensors: SensorInput,
        config: MemoryConfig,
        image_text_model: Option<Arc<ImageTextModel>>,
        tasks: &Tasks,
    ) -> Self {
        let store = if config.max_bytes > 0 || image_text_model.is_some() {
            PastStore::Robot(RobotMemory::start(&sensors, config, image_text_model.clone(), tasks).await)
        } else {
            PastStore::HistoryOnly
        };
        Self { sensors, image_text_model, store }
    }

    /// The past in a bag. The bag is not indexed until the first search.
    pub fn of_bag(
        sensors: SensorInput,
        recording: Arc<Recording>,
        image_text_model: Option<Arc<ImageTextModel>>,
    ) -> Self {
        let index = Arc::new(BagIndex::new(recording, image_text_model.clone()));
        Self { sensors, image_text_model, store: PastStore::Bag(index) }
    }

    /// The bag, if there is one. This is for the engine; tools should work the same with or without a bag.
    pub fn recording(&self) -> Option<&Arc<Recording>> {
        if let PastStore::Bag(index) = &self.store { Some(&index.recording) } else { None }
    }

    /// When the bag starts, so that times can be given as seconds into it. A robot's past has no fixed start.
    pub fn start(&self) -> Option<Time> {
        Some(self.recording()?.bag.start())
    }

    /// How many seconds after [`Self::start`] a moment lies.
    pub fn offset_s(&self, time: Time) -> Option<f64> {
        Some(self.recording()?.bag.offset_s(time))
    }

    /// The latest date that a search may find. In a bag, frames after the chosen present must stay hidden. A robot's
    /// memory has no such limit: if the clock has been set back, it holds dates that seem to be in the future.
    pub fn latest_date(&self) -> Time {
        match self.store {
            PastStore::Bag(_) => self.date_of(self.sensors.clock.now()),
            _ => Time::from_nanos(i64::MAX),
        }
    }

    /// Whether a search reaches further back than [`Self::recall`] does.
    pub fn search_reaches_further(&self) -> bool {
        self.outlasts_history() && self.recording().is_none()
    }

    /// What every answer must say about the state of the past, such as that a part of a bag is damaged.
    pub fn warnings(&self) -> Vec<String> {
        self.recording().map(|recording| recording.bag.notes()).unwrap_or_default()
    }

    /// Whether the engine must sample the cameras for keyframes, to fill the history or the memory.
    pub fn wants_keyframes(&self) -> bool {
        matches!(self.store, PastStore::Robot(_)) || !self.sensors.settings.history.window.is_zero()
    }

    /// Passes a round of samples to the robot's memory, if there is one.
    pub fn remember(&self, samples: &CameraSamples) {
        if let PastStore::Robot(memory) = &self.store {
            memory.offer(samples);
        }
    }

    /// Erases what `forgetting` covers from the memory. Its file may be in `folder` although the memory is now turned
    /// off. It blocks.
    pub fn erase(&self, folder: &Path, forgetting: &Forgetting) -> anyhow::Result<Erased> {
        let running = self.memory();
        let mut erased = running.as_ref().map_or(Ok(Erased::default()), |memory| memory.erase(forgetting))?;
        let path = folder.join(memory::FILE_NAME);
        if running.is_none_or(|memory| memory.settings.path.is_none()) && path.exists() {
            erased = Memory::open(MemorySettings::unlimited(path, None), Some)?.erase(forgetting)?;
        }
        Ok(erased)
    }

    /// Deletes the keyframes that have passed their age. It blocks.
    pub fn expire(&self) -> Result<(), StorageError> {
        self.memory().map_or(Ok(()), |memory| memory.expire(self.date_of(self.sensors.clock.now())))
    }

    /// Whether there may be frames that the history does not have, even of cameras that have sent none in this run.
    pub fn outlasts_history(&self) -> bool {
        match &self.store {
            PastStore::HistoryOnly => false,
            PastStore::Robot(robot) => robot.memory().is_some_and(|memory| memory.settings.path.is_some()),
            PastStore::Bag(_) => !self.sensors.cameras.status().is_empty(),
        }
    }

    /// The state of the robot's memory, if there is one.
    pub fn status(&self) -> Option<MemoryStatus> {
        if let PastStore::Robot(memory) = &self.store { Some(memory.status()) } else { None }
    }

    /// A camera's keyframes. A robot returns its whole history. A bag is played over `interval` to find them.
    pub async fn recall(&self, camera: Option<&str>, interval: &Range<Time>) -> anyhow::Result<RecentFrames> {
        let recent = self.sensors.cameras.recall(camera)?;
        let Some(recording) = self.recording() else { return Ok(recent) };
        let topic = recent.newest.topic.to_string();
        // The window is generous, so that nothing that is played expires from the history.
        let history = interval.end.since(interval.start) * 2 + Duration::from_secs(60);
        let (played, steps) = recording.play(interval.start..=interval.end, Some(vec![topic.clone()]), history).await;
        // Draining the stream plays the interval.
        steps.count().await;
        Ok(played.cameras.recall(Some(&topic))?)
    }

    /// Why frames of an interval, of one camera or of any, are missing though they were recorded.
    /// Call this after reading the interval, as damage in a bag is found only by reading it.
    pub fn unreadable(&self, camera: Option<&str>, interval: &Range<Time>) -> Option<String> {
        let (_, cause) = self.recording()?.bag.lost_frames(camera, interval).into_iter().next()?;
        Some(cause)
    }

    /// The embedding of a description, to search with.
    pub async fn embed(&self, text: &str) -> anyhow::Result<Embedding> {
        let model = self.image_text_model.as_ref().context("no image-text model is set in memory.model")?;
        // Only a bag loads the model on demand. A robot loads it in the background, and no question waits for that.
        if self.recording().is_some() {
            // In its own task, the download continues if this call times out, so that a later call has the model.
            let model = model.clone();
            tokio::spawn(async move { model.load().await }).await??;
        }
        model.embed_text(text).await
    }

    /// Runs a search. In a bag, the keyframes that it could match are indexed first, for at most `index_timeout`.
    pub async fn search(&self, search: Search, index_timeout: Duration) -> anyhow::Result<SearchResult> {
        if let PastStore::Bag(index) = &self.store {
            index.prepare(&search, index_timeout).await?;
        }
        let Some(memory) = self.memory() else { return Ok(search.run(self.history_records().iter())) };
        let now = self.date_of(self.sensors.clock.now());
        off_thread(move || {
            memory.expire(now)?;
            Ok(search.run(memory.records().values()))
        })
        .await
    }

    /// The topic under which a camera's keyframes are kept, even if the camera is gone.
    pub fn topic_of(&self, name: &str) -> anyhow::Result<String> {
        if let Some(memory) = self.memory()
            && memory.records().values().any(|record| *record.camera == *name)
        {
            return Ok(name.to_owned());
        }
        Ok(self.sensors.cameras.select(Some(&[name.to_owned()]))?.remove(0).topic)
    }

    /// The frame of a record: the original if the history or the bag has it, or else the memory's smaller picture.
    pub async fn frame_of(&self, record: &KeyframeRecord) -> anyhow::Result<PastFrame> {
        let time = self.sensors.clock.time_of(record.time.as_timestamp());
        match self.original_frame(&record.camera, time).await {
            Some(original) => Ok(original),
            None => self.stored_frame(record, time).await,
        }
    }

    async fn original_frame(&self, camera: &str, time: Time) -> Option<PastFrame> {
        let sensors = match self.recording().cloned() {
            Some(recording) => off_thread(move || recording.sensors_at(time)).await,
            None => self.sensors.clone(),
        };
        let RecentFrames { keyframes, newest, .. } = sensors.cameras.recall(Some(camera)).ok()?;
        let keyframes = keyframes.into_iter().map(|keyframe| (keyframe.frame, keyframe.placement));
        let mut candidates = keyframes.chain([(newest, Placement::default())]);
        let (frame, placement) = candidates.find(|(frame, _)| frame.time.abs_diff(time) <= SAME_FRAME_TOLERANCE)?;
        let placement = placement.updated(&frame, &sensors.robot.transforms);
        Some(PastFrame::Whole(frame, Box::new(placement)))
    }

    async fn stored_frame(&self, record: &KeyframeRecord, time: Time) -> anyhow::Result<PastFrame> {
        let id = record.id;
        let (stored, mut ranges) = match self.memory() {
            Some(memory) => {
                off_thread(move || Ok::<_, StorageError>((memory.picture(id)?, memory.ranges(id)?))).await?
            }
            None => (None, None),
        };
        ranges.take_if(|ranges| !self.sensors.settings.access.allows(&ranges.geometry.source));
        // A record has lost its pose if that no longer holds, or may no longer be read.
        if let Some(ranges) = ranges.as_mut().filter(|_| record.pose.is_none()) {
            ranges.geometry.camera_in_map = None;
        }
        let mut stored = stored.context("its picture has just been deleted to make room for newer ones")?;
        // The direction came from TF, which may have been forbidden since the picture was stored.
        if !self.sensors.settings.may_read_stored_tf() {
            stored.about.facing = None;
        }
        let mut frame = Frame::compressed("jpeg", stored.jpeg);
        frame.header = Header { stamp_ns: stored.about.stamp_ns, frame_id: stored.about.frame_id.clone() };
        Ok(PastFrame::Stored(CameraFrame::new(record.camera.clone(), frame, time), stored.about, ranges.map(Arc::new)))
    }

    /// Whether any remembered picture can be measured in.
    pub fn has_ranges(&self) -> bool {
        self.memory().is_some_and(|memory| memory.records().values().rev().any(|record| record.has_ranges))
    }

    /// When a point in the TF frame `map` has been in view since a clock time. It is `None` if no memory can tell.
    pub async fn later_looks(&self, map: String, point: glam::DVec3, after: Time) -> Option<LaterLooks> {
        let (memory, after) = (self.memory().filter(|_| self.has_ranges())?, self.date_of(after));
        off_thread(move || later_looks::later_looks(&memory, &map, point, after)).await.ok()
    }

    /// Whether a search can use a description.
    pub fn can_rank(&self) -> bool {
        self.image_text_model.is_some()
    }

    /// The sensors at the present.
    pub fn sensors(&self) -> &SensorInput {
        &self.sensors
    }

    /// The sensors with which to measure distances in a frame of this time. A bag is read again at that time.
    pub async fn sensors_for(&self, time: Time) -> SensorInput {
        match self.recording().cloned() {
            Some(recording) => off_thread(move || recording.sensors_to_measure(time)).await,
            None => self.sensors.clone(),
        }
    }

    /// Converts a clock time to a date, which is how records are timed.
    pub fn date_of(&self, time: Time) -> Time {
        Time::from_timestamp(self.sensors.clock.timestamp(time))
    }

    fn memory(&self) -> Option<Arc<Memory>> {
        match &self.store {
            PastStore::HistoryOnly => None,
            PastStore::Robot(robot) => robot.memory().cloned(),
            PastStore::Bag(index) => index.memory(),
        }
    }

    /// Records of the keyframes in the cameras' history, to search when there is no memory.
    /// A camera whose scene is still may have no keyframe there, so its newest frame is used instead.
    fn history_records(&self) -> Vec<KeyframeRecord> {
        let SensorInput { cameras, robot, .. } = &self.sensors;
        let mut records = Vec::new();
        for camera in cameras.select(None).unwrap_or_default() {
            let Ok(RecentFrames { keyframes, newest, .. }) = cameras.recall(Some(&camera.topic)) else { continue };
            let mut frames: Vec<_> =
                keyframes.into_iter().map(|keyframe| (keyframe.frame, keyframe.placement)).collect();
            if frames.is_empty() {
                frames.push((newest, Placement::default()));
            }
            for (frame, placement) in frames {
                let placement = placement.updated(&frame, &robot.transforms);
                records.push(KeyframeRecord::new(&frame, &placement, self.date_of(frame.time)));
            }
        }
        records
    }
}
