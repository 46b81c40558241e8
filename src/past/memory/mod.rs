//! Keyframes that outlast the history, each with its time, camera and pose.
//!
//! A [`Memory`] keeps their pictures in a `MemoryDatabase`, and their [`KeyframeRecord`]s in RAM too, so that a
//! search reads no file. A robot's memory and a bag's index are both one of these. Its times are
//! dates, as a [`Clock`](crate::clock::Clock)'s own do not outlive a restart.

mod copies;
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
use crate::frame::{FrameError, Pixels};
use crate::sensors::keyframes::Keyframe;
use crate::sensors::placement::Placement;
use crate::sensors::{CameraFrame, RobotPose};
use crate::storage::StorageError;
use database::MemoryDatabase;
pub use embedding::Embedding;

/// The memory's name in a node's data folder.
pub const FILE_NAME: &str = "memory.sqlite";
/// At a keyframe a second, this keeps eight hours of a camera under 2 GB.
const MAX_PICTURE_BYTES: usize = 54_000;
const JPEG_QUALITY: u8 = 65;
/// Past this many, the earlier times of a record are thinned.
const MAX_EARLIER: usize = 64;

#[derive(Debug, Clone)]
pub struct MemorySettings {
    /// Without it, nothing goes to disk.
    pub path: Option<PathBuf>,
    pub max_bytes: usize,
    pub max_age: Option<Duration>,
    /// The longest side of a stored picture.
    pub max_side: u32,
    /// Whether a keyframe replaces an earlier one that looked the same.
    pub drops_copies: bool,
    /// The model whose embeddings count.
    pub model: Option<String>,
}

/// All that a search knows of a keyframe.
#[derive(Debug, Clone)]
pub struct KeyframeRecord {
    pub id: i64,
    pub camera: Arc<str>,
    pub time: Time,
    pub pose: Option<RobotPose>,
    /// The pose of the first keyframe that looked the same.
    pub first_pose: Option<RobotPose>,
    /// The earlier times at which the camera saw the same from there, oldest first.
    pub earlier: Vec<Time>,
    pub embedding: Option<Embedding>,
    /// Whether that is of the picture which this one replaced. It serves until there is time to index this one.
    pub is_embedding_inherited: bool,
}

pub struct StoredPicture {
    pub about: AboutPicture,
    pub jpeg: Bytes,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct AboutPicture {
    pub stamp_ns: i64,
    pub frame_id: String,
    pub facing: Option<String>,
    /// What its colours mean, if they are not the scene's.
    pub legend: Option<String>,
    /// The doubt that there was about the frame.
    #[serde(default, skip_serializing_if = "Doubt::is_empty")]
    pub doubt: Doubt,
}

/// Its methods block.
pub struct Memory {
    pub settings: MemorySettings,
    database: Mutex<MemoryDatabase>,
    /// By id, which is oldest first.
    records: RwLock<BTreeMap<i64, KeyframeRecord>>,
}

impl Memory {
    /// `admit` gets each stored record, and returns as much of it as may be used. The rest stays in the file.
    pub fn open(
        settings: MemorySettings,
        admit: impl FnMut(KeyframeRecord) -> Option<KeyframeRecord>,
    ) -> Result<Self, StorageError> {
        let database = MemoryDatabase::open(settings.path.as_deref(), settings.max_bytes)?;
        let records = database.records(settings.model.as_deref())?.into_iter().filter_map(admit);
        let records = RwLock::new(records.map(|record| (record.id, record)).collect());
        Ok(Self { settings, database: Mutex::new(database), records })
    }

    pub fn records(&self) -> RwLockReadGuard<'_, BTreeMap<i64, KeyframeRecord>> {
        self.records.read()
    }

    /// Stores a keyframe that was taken at this date and time.
    pub fn add(&self, keyframe: &Keyframe, time: Time) -> anyhow::Result<()> {
        let picture = self.picture_of(keyframe)?;
        let mut record = KeyframeRecord::new(&keyframe.frame, &keyframe.placement, time);
        let mut database = self.database.lock();
        let find_copy = || {
            let records = self.records();
            copies::repeated(&record, &keyframe.thumbnail, records.values(), |id| database.thumbnail(id)).cloned()
        };
        let copy = self.settings.drops_copies.then(find_copy).flatten();
        let replaced = copy.as_ref().map(|copy| copy.id);
        // Later passes are still compared with the first, or a slow change would pass for none.
        let thumbnail = replaced.and_then(|id| database.thumbnail(id)).unwrap_or_else(|| keyframe.thumbnail.clone());
        if let Some(copy) = copy {
            record.replace(copy);
        }
        record.id = database.add(&record, &picture, &thumbnail, replaced)?;
        {
            let mut records = self.records.write();
            replaced.and_then(|id| records.remove(&id));
            records.insert(record.id, record);
        }
        drop(database);
        Ok(self.make_room(time)?)
    }

    /// Drops the oldest records while there are too many, or they are too old.
    pub fn make_room(&self, now: Time) -> Result<(), StorageError> {
        let oldest = self.settings.max_age.map(|age| now - age);
        let dropped = self.database.lock().make_room(oldest)?;
        let mut records = self.records.write();
        dropped.iter().for_each(|id| _ = records.remove(id));
        Ok(())
    }

    /// `None` if it has given way.
    pub fn picture(&self, id: i64) -> Result<Option<StoredPicture>, StorageError> {
        self.database.lock().picture(id)
    }

    /// It counts at once, even if the disk then refuses it.
    pub fn set_embedding(&self, id: i64, embedding: Embedding) -> Result<(), StorageError> {
        if let Some(record) = self.records.write().get_mut(&id) {
            record.embedding = Some(embedding.clone());
            record.is_embedding_inherited = false;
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
    /// A record that has not been stored.
    pub fn new(frame: &CameraFrame, placement: &Placement, time: Time) -> Self {
        Self {
            id: 0,
            camera: frame.topic.clone(),
            time,
            pose: placement.robot_pose(),
            first_pose: placement.robot_pose(),
            earlier: Vec::new(),
            embedding: None,
            is_embedding_inherited: false,
        }
    }

    /// Takes over from an earlier record that looked the same.
    fn replace(&mut self, copy: Self) {
        self.first_pose = copy.first_pose;
        self.embedding = copy.embedding;
        self.is_embedding_inherited = true;
        self.earlier = [copy.earlier, vec![copy.time]].concat();
        if self.earlier.len() > MAX_EARLIER {
            let gap_without = |index: &usize| self.earlier[index + 1].since(self.earlier[index - 1]);
            self.earlier.remove((1..MAX_EARLIER).min_by_key(gap_without).unwrap_or(1));
        }
    }
}

/// A scene with much detail gives up pixels until its file fits.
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
