//! What the cameras saw earlier, wherever it is kept.
//!
//! On a robot, that is the history and perhaps a `RobotMemory`. In a recording, it is the bag itself,
//! with a `BagIndex` to search it. [`Past`] is the same front for both, as the tools use it.
//! `memory` keeps keyframes on disk, and `search` finds them by description, time and place.

mod bag_index;
pub mod memory;
mod repeats;
mod robot_memory;
pub mod search;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use futures::StreamExt;

use crate::bag::Recording;
use crate::blocking::off_thread;
use crate::clock::Time;
use crate::events::MemoryStatus;
use crate::frame::Frame;
use crate::past::memory::{AboutPicture, Embedding, KeyframeRecord, Memory};
use crate::past::search::{ImageTextModel, Search, SearchResult};
use crate::sensors::keyframes::CameraSamples;
use crate::sensors::placement::Placement;
use crate::sensors::{CameraFrame, RecentFrames, SensorInput};
use crate::tasks::Tasks;
use bag_index::BagIndex;
use robot_memory::RobotMemory;

/// Turning a date back into a moment of the clock is exact only to about this.
const SAME_FRAME: Duration = Duration::from_millis(5);

/// The `memory.` parameters.
#[derive(Debug, Clone)]
pub struct MemoryConfig {
    pub path: PathBuf,
    /// Zero keeps nothing on disk.
    pub max_bytes: usize,
    pub model: Option<String>,
    /// The share of one core that indexing may take.
    pub index_share: f64,
}

pub struct Past {
    sensors: SensorInput,
    ranker: Option<Arc<ImageTextModel>>,
    store: PastStore,
}

enum PastStore {
    HistoryOnly,
    Robot(Arc<RobotMemory>),
    Bag(Arc<BagIndex>),
}

/// The frame behind a record.
pub enum PastFrame {
    /// As the camera sent it.
    Whole(CameraFrame, Box<Placement>),
    /// As the memory stored it: upright, smaller, and without depth.
    Stored(CameraFrame, AboutPicture),
}

impl Past {
    pub async fn of_robot(
        sensors: SensorInput,
        config: MemoryConfig,
        ranker: Option<Arc<ImageTextModel>>,
        tasks: &Tasks,
    ) -> Self {
        let store = if config.max_bytes > 0 || ranker.is_some() {
            PastStore::Robot(RobotMemory::start(&sensors, config, ranker.clone(), tasks).await)
        } else {
            PastStore::HistoryOnly
        };
        Self { sensors, ranker, store }
    }

    pub fn of_bag(sensors: SensorInput, recording: Arc<Recording>, ranker: Option<Arc<ImageTextModel>>) -> Self {
        Self { sensors, store: PastStore::Bag(Arc::new(BagIndex::new(recording, ranker.clone()))), ranker }
    }

    /// The bag, for the engine's own work on one. Tools need not know whether there is one.
    pub fn recording(&self) -> Option<&Arc<Recording>> {
        if let PastStore::Bag(index) = &self.store { Some(&index.recording) } else { None }
    }

    /// When the past begins, if it has a fixed beginning. Times can then be given as seconds from it.
    pub fn start(&self) -> Option<Time> {
        Some(self.recording()?.bag.start())
    }

    /// How many seconds after [`Self::start`] a moment lies.
    pub fn offset_s(&self, time: Time) -> Option<f64> {
        Some(self.recording()?.bag.offset_s(time))
    }

    /// The latest date that a search may find. A bag's frames after the present are not to be seen. A robot's memory
    /// has no such end: if its clock has been set back, it holds dates that seem to lie ahead.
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

    /// Whether the cameras must be sampled for it.
    pub fn wants_keyframes(&self) -> bool {
        matches!(self.store, PastStore::Robot(_)) || !self.sensors.settings.history.window.is_zero()
    }

    pub fn remember(&self, samples: &CameraSamples) {
        if let PastStore::Robot(memory) = &self.store {
            memory.offer(samples);
        }
    }

    /// Whether it may hold frames of cameras that have sent none in this run.
    pub fn outlasts_history(&self) -> bool {
        match &self.store {
            PastStore::HistoryOnly => false,
            PastStore::Robot(robot) => robot.memory().is_some_and(|memory| memory.settings.path.is_some()),
            PastStore::Bag(_) => !self.sensors.cameras.status().is_empty(),
        }
    }

    pub fn status(&self) -> Option<MemoryStatus> {
        if let PastStore::Robot(memory) = &self.store { Some(memory.status()) } else { None }
    }

    /// A camera's keyframes, at least those of an interval.
    pub async fn recall(&self, camera: Option<&str>, interval: &Range<Time>) -> anyhow::Result<RecentFrames> {
        let now = self.sensors.cameras.recall(camera)?;
        let Some(recording) = self.recording() else { return Ok(now) };
        let topic = now.newest.topic.to_string();
        let history = interval.end.since(interval.start) * 2 + Duration::from_secs(60);
        let (played, steps) = recording.play(interval.start..=interval.end, Some(vec![topic.clone()]), history).await;
        steps.count().await;
        Ok(played.cameras.recall(Some(&topic))?)
    }

    /// Why frames of an interval, of one camera or of any, are missing though they were recorded.
    /// Ask after reading the interval, as that is when damage shows.
    pub fn unreadable(&self, camera: Option<&str>, interval: &Range<Time>) -> Option<String> {
        let (_, cause) = self.recording()?.bag.lost_frames(camera, interval).into_iter().next()?;
        Some(cause)
    }

    pub async fn embed(&self, text: &str) -> anyhow::Result<Embedding> {
        let ranker = self.ranker.as_ref().context("no image-text model is set in memory.model")?;
        // A robot loads its model in the background, and no question should wait for that.
        if self.recording().is_some() {
            // The download goes on if this call runs out of time, and the next call has the model.
            let ranker = ranker.clone();
            tokio::spawn(async move { ranker.load().await }).await??;
        }
        ranker.embed_text(text).await
    }

    /// In a bag, it first indexes what the search could match, for no longer than `patience`.
    pub async fn search(&self, search: Search, patience: Duration) -> anyhow::Result<SearchResult> {
        if let PastStore::Bag(index) = &self.store {
            index.prepare(&search, patience).await?;
        }
        let Some(memory) = self.memory() else { return Ok(search.run(self.history_records().iter())) };
        let now = self.date_of(self.sensors.clock.now());
        off_thread(move || {
            if memory.settings.max_age.is_some() {
                memory.make_room(now)?;
            }
            Ok(search.run(memory.records().values()))
        })
        .await
    }

    /// The topic under which a camera's keyframes are kept, even if the camera is gone.
    pub fn topic_of(&self, name: &str) -> anyhow::Result<String> {
        let stored = |memory: Arc<Memory>| memory.records().values().any(|record| *record.camera == *name);
        if self.memory().is_some_and(stored) {
            return Ok(name.to_owned());
        }
        Ok(self.sensors.cameras.select(Some(&[name.to_owned()]))?.remove(0).topic)
    }

    /// The best frame that there is of a record.
    pub async fn frame_of(&self, record: &KeyframeRecord) -> anyhow::Result<PastFrame> {
        let time = self.sensors.clock.time_of(record.time.as_timestamp());
        let sensors = match self.recording().cloned() {
            Some(recording) => off_thread(move || recording.sensors_at(time)).await,
            None => self.sensors.clone(),
        };
        if let Ok(RecentFrames { keyframes, newest, .. }) = sensors.cameras.recall(Some(&record.camera)) {
            let kept = keyframes.into_iter().map(|keyframe| (keyframe.frame, keyframe.placement));
            let is_it = |(frame, _): &(CameraFrame, _)| frame.time.abs_diff(time) <= SAME_FRAME;
            if let Some((frame, earlier)) = kept.chain([(newest, Placement::default())]).find(is_it) {
                let placement = earlier.updated(&frame, &sensors.robot.transforms);
                return Ok(PastFrame::Whole(frame, Box::new(placement)));
            }
        }
        let (memory, id) = (self.memory(), record.id);
        let stored = off_thread(move || memory.map(|memory| memory.picture(id)).transpose()).await?;
        let mut stored = stored.flatten().context("its picture has just been deleted to make room for newer ones")?;
        stored.about.facing.take_if(|_| !self.sensors.settings.may_read_stored_tf());
        let mut frame = Frame::compressed("jpeg", stored.jpeg);
        frame.header =
            crate::frame::Header { stamp_ns: stored.about.stamp_ns, frame_id: stored.about.frame_id.clone() };
        Ok(PastFrame::Stored(CameraFrame::new(record.camera.clone(), frame, time), stored.about))
    }

    /// The sensors with which to measure in a frame of this time.
    pub async fn sensors_for(&self, time: Time) -> SensorInput {
        match self.recording().cloned() {
            Some(recording) => off_thread(move || recording.sensors_to_measure(time)).await,
            None => self.sensors.clone(),
        }
    }

    /// A moment of the clock as a date, which is how records are timed.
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

    /// A still camera has no keyframe in its history, so its newest frame stands in.
    fn history_records(&self) -> Vec<KeyframeRecord> {
        let SensorInput { cameras, robot, .. } = &self.sensors;
        let mut records = Vec::new();
        for camera in cameras.select(None).unwrap_or_default() {
            let Ok(RecentFrames { keyframes, newest, .. }) = cameras.recall(Some(&camera.topic)) else { continue };
            let stand_in = keyframes.is_empty().then(|| (Placement::default(), newest));
            let frames = keyframes.into_iter().map(|keyframe| (keyframe.placement, keyframe.frame)).chain(stand_in);
            records.extend(frames.map(|(earlier, frame)| {
                KeyframeRecord::new(&frame, &earlier.updated(&frame, &robot.transforms), self.date_of(frame.time))
            }));
        }
        records
    }
}
