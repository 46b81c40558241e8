//! Keyframes that outlast the history, each with its time, camera and pose.
//!
//! A [`Memory`] stores them in SQLite. It also keeps their [`KeyframeRecord`]s in RAM, so that a search reads no file;
//! only a [`StoredPicture`] is read on demand. A robot's memory and a bag's index are each a `Memory`. All times here
//! are dates, as the readings of a [`Clock`](crate::clock::Clock) mean nothing after a restart.
//!
//! - `database`: the SQL.
//! - `embedding`: the vector by which a description finds a picture.

mod database;
mod embedding;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::doubt::Doubt;
use crate::events::Forgetting;
use crate::frame::{FrameError, Pixels};
use crate::ranging::StoredRanges;
use crate::sensors::keyframes::Keyframe;
use crate::sensors::placement::Placement;
use crate::sensors::{CameraFrame, RobotPose};
use crate::storage::{Erased, StorageError};
use database::MemoryDatabase;
pub use embedding::Embedding;

/// The memory's name in a node's data folder.
pub const FILE_NAME: &str = "memory.sqlite";
/// At a keyframe a second, this keeps eight hours of a camera under 2.5 GB, with its range data.
const MAX_PICTURE_BYTES: usize = 54_000;
const JPEG_QUALITY: u8 = 65;

/// Where a [`Memory`] is, and what it keeps.
#[derive(Debug, Clone)]
pub struct MemorySettings {
    /// The file. Without one, the database is in RAM.
    pub path: Option<PathBuf>,
    /// Past this size, the records are thinned evenly.
    pub max_bytes: usize,
    /// Records that are older than this are evicted too.
    pub max_age: Option<Duration>,
    /// The longest side of a stored picture.
    pub max_side: u32,
    /// The name of the image-text model. Stored embeddings of any other model are ignored.
    pub model: Option<String>,
}

impl MemorySettings {
    /// For a file from which nothing is evicted.
    pub fn unlimited(path: PathBuf, model: Option<String>) -> Self {
        Self { path: Some(path), max_bytes: usize::MAX, max_age: None, max_side: 0, model }
    }
}

/// All that a search knows of a keyframe.
#[derive(Debug, Clone)]
pub struct KeyframeRecord {
    /// A later record has a higher id. It is zero until the record is stored.
    pub id: i64,
    /// The camera's topic.
    pub camera: Arc<str>,
    /// The date at which the frame was taken.
    pub time: Time,
    /// In a record of format 1, the earlier dates at which the camera saw the same, oldest first.
    pub earlier: Vec<Time>,
    /// Where the robot stood.
    pub pose: Option<RobotPose>,
    /// `None` until the keyframe has been indexed.
    pub embedding: Option<Embedding>,
    /// Whether range data is stored with it.
    pub has_ranges: bool,
}

/// A keyframe's picture, upright and scaled down.
pub struct StoredPicture {
    pub about: AboutPicture,
    pub jpeg: Bytes,
}

/// What is stored with a picture for its caption and its evidence.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AboutPicture {
    /// The stamp in the frame's header.
    pub stamp_ns: i64,
    /// The TF frame in that header.
    pub frame_id: String,
    /// Which way the camera faced, in words.
    pub facing: Option<String>,
    /// What its colours mean, if they are not the scene's.
    pub legend: Option<String>,
    /// Any reasons to distrust the frame that were known when it was stored.
    #[serde(default, skip_serializing_if = "Doubt::is_empty")]
    pub doubt: Doubt,
}

/// A store of keyframes. Its methods block.
pub struct Memory {
    /// What it was opened with.
    pub settings: MemorySettings,
    database: Mutex<MemoryDatabase>,
    /// By id, which is oldest first.
    records: RwLock<BTreeMap<i64, KeyframeRecord>>,
}

impl Memory {
    /// Opens the memory, or creates it. Each stored record passes through `admit`, which may hide the record or blank
    /// some of its fields. That does not change the file.
    pub fn open(
        settings: MemorySettings,
        admit: impl FnMut(KeyframeRecord) -> Option<KeyframeRecord>,
    ) -> Result<Self, StorageError> {
        let database = MemoryDatabase::open(settings.path.as_deref(), settings.max_bytes)?;
        let records = database.records(settings.model.as_deref())?.into_iter().filter_map(admit);
        let records = RwLock::new(records.map(|record| (record.id, record)).collect());
        Ok(Self { settings, database: Mutex::new(database), records })
    }

    /// All records by id. No keyframe can be added while the guard is held.
    pub fn records(&self) -> RwLockReadGuard<'_, BTreeMap<i64, KeyframeRecord>> {
        self.records.read()
    }

    /// Stores a keyframe that was taken at this date and time.
    pub fn add(&self, keyframe: &Keyframe, time: Time, ranges: Option<&StoredRanges>) -> anyhow::Result<()> {
        let picture = self.picture_of(keyframe)?;
        let mut record = KeyframeRecord::new(&keyframe.frame, &keyframe.placement, time);
        let mut database = self.database.lock();
        (record.id, record.has_ranges) = (database.add(&record, &picture, ranges)?, ranges.is_some());
        self.records.write().insert(record.id, record);
        self.drop_records(&database.make_room()?);
        Ok(())
    }

    /// Deletes the records that are too old at this date.
    pub fn expire(&self, now: Time) -> Result<(), StorageError> {
        if let Some(max_age) = self.settings.max_age {
            self.drop_records(&self.database.lock().expire(now - max_age)?);
        }
        Ok(())
    }

    /// Erases the records that `forgetting` covers, the hidden ones too.
    pub fn erase(&self, forgetting: &Forgetting) -> Result<Erased, StorageError> {
        let database = self.database.lock();
        let (mut ids, mut unplaced) = (Vec::new(), 0);
        for record in database.records(None)? {
            let (times, pose) = (|| record.times().map(Time::as_timestamp), record.pose.as_ref());
            if times().any(|time| forgetting.covers_frame(time, pose)) {
                ids.push(record.id);
            } else {
                unplaced += usize::from(times().any(|time| forgetting.may_miss_frame(time, pose)));
            }
        }
        self.drop_records(&ids);
        database.erase(&ids)?;
        Ok(Erased { deleted: ids.len(), unplaced })
    }

    fn drop_records(&self, ids: &[i64]) {
        let mut records = self.records.write();
        for id in ids {
            records.remove(id);
        }
    }

    /// A record's picture, or `None` if the record has been evicted.
    pub fn picture(&self, id: i64) -> Result<Option<StoredPicture>, StorageError> {
        self.database.lock().picture(id)
    }

    /// A record's range data, if it has any.
    pub fn ranges(&self, id: i64) -> Result<Option<StoredRanges>, StorageError> {
        self.database.lock().ranges(id)
    }

    /// Sets a record's embedding. Searches use it at once, even if writing it to the file then fails.
    pub fn set_embedding(&self, id: i64, embedding: Embedding) -> Result<(), StorageError> {
        if let Some(record) = self.records.write().get_mut(&id) {
            record.embedding = Some(embedding.clone());
        }
        self.database.lock().set_embedding(id, self.settings.model.as_deref().unwrap_or_default(), &embedding)
    }

    fn picture_of(&self, keyframe: &Keyframe) -> Result<StoredPicture, FrameError> {
        let frame = &keyframe.frame.frame;
        let (pixels, legend) = frame.decode()?.into_picture();
        let about = AboutPicture {
            stamp_ns: frame.header.stamp_ns,
            frame_id: frame.header.frame_id.clone(),
            facing: keyframe.placement.facing(),
            legend: legend.map(|legend| legend.to_string()),
            doubt: keyframe.placement.doubt().and(&keyframe.frame.doubt),
        };
        Ok(StoredPicture { about, jpeg: small_jpeg(frame.turn.apply(&pixels.fit(self.settings.max_side))) })
    }
}

impl KeyframeRecord {
    /// Each date at which the camera saw this, oldest first.
    pub fn times(&self) -> impl DoubleEndedIterator<Item = Time> {
        self.earlier.iter().copied().chain([self.time])
    }

    /// A record that has not been stored.
    pub fn new(frame: &CameraFrame, placement: &Placement, time: Time) -> Self {
        Self {
            id: 0,
            camera: frame.topic.clone(),
            time,
            earlier: Vec::new(),
            pose: placement.robot_pose(),
            embedding: None,
            has_ranges: false,
        }
    }
}

/// Encodes a JPEG of at most [`MAX_PICTURE_BYTES`]. A scene with much detail is scaled down until it fits.
fn small_jpeg(mut pixels: Pixels) -> Bytes {
    loop {
        let jpeg = pixels.encode_jpeg(JPEG_QUALITY);
        if jpeg.len() <= MAX_PICTURE_BYTES {
            return jpeg;
        }
        let scale = (MAX_PICTURE_BYTES as f64 / jpeg.len() as f64).powf(0.6) * 0.97;
        pixels = pixels.fit(((f64::from(pixels.longest_side()) * scale) as u32).max(1));
    }
}
