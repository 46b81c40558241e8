//! [`RobotMemory`] fills a live robot's [`Memory`] with keyframes, and indexes them, in the background.
//!
//! To index a keyframe is to compute its embedding with the [`ImageTextModel`], so that a description can find it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::time::sleep;

use super::MemoryConfig;
use super::frames_to_store::FrameSelector;
use crate::blocking::{on_own_thread, with_cpu_time};
use crate::clock::{Clock, Time};
use crate::events::MemoryStatus;
use crate::past::memory::{KeyframeRecord, Memory, MemorySettings};
use crate::past::search::ImageTextModel;
use crate::ranging::StoredRanges;
use crate::sensors::SensorInput;
use crate::sensors::conventions::is_map_frame;
use crate::sensors::keyframes::{CameraSamples, Keyframe};
use crate::storage::{self, StorageError};
use crate::tasks::Tasks;

/// The longest side of a picture in a memory on disk.
const MAX_SIDE: u32 = 1280;
/// The longest side of a picture that is stored only to be indexed, as the history or the bag has the frame itself.
pub const SIDE_TO_INDEX: u32 = 448;
/// The size of a memory in RAM, which is used if there is an image-text model but `memory.max_mb` is zero.
const IN_RAM_MAX_BYTES: usize = 32_000_000;
/// How many keyframes may wait for a slow disk or for late TF. Each keeps its whole frame in RAM.
const MAX_WAITING: usize = 16;
/// How long the status shows that keyframes were lost.
const FAULT_SHOWN_FOR: Duration = Duration::from_secs(60);
const OPEN_RETRY: Duration = Duration::from_secs(5);
const LOAD_RETRY: Duration = Duration::from_secs(300);
const LOWEST_PRIORITY: i32 = 19;

/// A robot's memory, with the queue and the faults of the task that fills it.
pub struct RobotMemory {
    /// Empty for as long as its file cannot be used.
    memory: OnceLock<Arc<Memory>>,
    sensors: SensorInput,
    image_text_model: Option<Arc<ImageTextModel>>,
    waiting: mpsc::Sender<Keyframe>,
    selector: Mutex<FrameSelector>,
    /// Wakes the indexer when a keyframe has been stored.
    added: Notify,
    /// What was wrong with the file at the last try to open it.
    file_fault: Mutex<Option<String>>,
    /// The last failure to store or index a keyframe, and when it happened.
    last_fault: Mutex<Option<(String, Time)>>,
}

impl RobotMemory {
    /// Opens the memory, and starts the task that fills and indexes it. If opening fails, the task keeps trying.
    pub async fn start(
        sensors: &SensorInput,
        config: MemoryConfig,
        image_text_model: Option<Arc<ImageTextModel>>,
        tasks: &Tasks,
    ) -> Arc<Self> {
        let is_on_disk = config.max_bytes > 0;
        let settings = MemorySettings {
            path: is_on_disk.then_some(config.path),
            max_bytes: if is_on_disk { config.max_bytes } else { IN_RAM_MAX_BYTES },
            max_age: if is_on_disk { config.max_age } else { Some(sensors.settings.history.window) },
            max_side: if is_on_disk { MAX_SIDE } else { SIDE_TO_INDEX },
            model: image_text_model.as_ref().map(|model| model.name.clone()),
        };
        let (waiting, keyframes) = mpsc::channel(MAX_WAITING);
        let robot = Arc::new(Self {
            memory: OnceLock::new(),
            sensors: sensors.clone(),
            image_text_model,
            waiting,
            selector: Mutex::default(),
            added: Notify::new(),
            file_fault: Mutex::default(),
            last_fault: Mutex::default(),
        });
        robot.try_open(&settings).await;
        tasks.spawn_until_stopped({
            let robot = robot.clone();
            async move {
                let memory = robot.keep_opening(&settings).await;
                tokio::join!(robot.keep_writing(memory, keyframes), robot.keep_indexing(memory, config.index_share));
            }
        });
        robot
    }

    /// The memory, or `None` for as long as its file cannot be used.
    pub fn memory(&self) -> Option<&Arc<Memory>> {
        self.memory.get()
    }

    /// Queues the frames that are worth storing from a round of samples. It never waits.
    pub fn offer(&self, samples: &CameraSamples) {
        let chosen = self.selector.lock().choose(samples, &self.sensors.robot.transforms);
        if self.memory().is_none() {
            return;
        }
        for keyframe in chosen {
            if self.waiting.try_send(keyframe).is_err() {
                self.note_fault("keyframes come faster than they can be stored, so some are lost".into());
            }
        }
    }

    /// How many keyframes are stored and indexed, and any fault.
    pub fn status(&self) -> MemoryStatus {
        let records = self.memory().map(|memory| memory.records());
        let records = || records.iter().flat_map(|records| records.values());
        let recent =
            self.last_fault.lock().clone().filter(|(_, time)| self.clock().now().since(*time) < FAULT_SHOWN_FOR);
        let model_fault = self.image_text_model.as_ref().and_then(|model| model.fault());
        MemoryStatus {
            keyframes: records().count(),
            indexed: self
                .image_text_model
                .as_ref()
                .map(|_| records().filter(|record| record.embedding.is_some()).count()),
            fault: recent.map(|(fault, _)| fault).or(model_fault).or_else(|| self.file_fault.lock().clone()),
        }
    }

    /// Tries once to open the memory. A fault is logged only when it is new, as this is retried every few seconds.
    async fn try_open(&self, settings: &MemorySettings) {
        let (settings, sensors) = (settings.clone(), self.sensors.clone());
        let (memory, fault) = on_own_thread(move || open(settings, &sensors)).await;
        let earlier = std::mem::replace(&mut *self.file_fault.lock(), fault.clone());
        match fault {
            Some(fault) if earlier.as_ref() != Some(&fault) => tracing::error!("{fault}"),
            None if earlier.is_some() => tracing::info!("the memory can be used now"),
            _ => {}
        }
        if let Some(memory) = memory {
            self.memory.get_or_init(|| Arc::new(memory));
        }
    }

    /// A disk that is full or not yet mounted at the start may be usable later.
    async fn keep_opening(&self, settings: &MemorySettings) -> &Arc<Memory> {
        loop {
            if let Some(memory) = self.memory() {
                return memory;
            }
            sleep(OPEN_RETRY).await;
            self.try_open(settings).await;
        }
    }

    fn clock(&self) -> &dyn Clock {
        &*self.sensors.clock
    }

    /// Shows a fault in the status. It is logged too, unless it closely follows another.
    fn note_fault(&self, fault: String) {
        let now = self.clock().now();
        let last = self.last_fault.lock().replace((fault.clone(), now));
        if last.is_none_or(|(_, time)| now.since(time) >= FAULT_SHOWN_FOR) {
            tracing::warn!("memory: {fault}");
        }
    }

    async fn keep_writing(&self, memory: &Arc<Memory>, mut keyframes: mpsc::Receiver<Keyframe>) {
        while let Some(mut keyframe) = keyframes.recv().await {
            keyframe.placement = keyframe.placement.caught_up(&keyframe.frame, &self.sensors.robot.transforms).await;
            // A memory in RAM lasts only as long as the history, which has the range data itself.
            let mut ranges = None;
            if memory.settings.path.is_some() {
                ranges = StoredRanges::capture(&keyframe.frame, &keyframe.placement, &self.sensors).await;
            }
            if self.sensors.forgotten_at().is_some_and(|forgotten_at| keyframe.frame.time <= forgotten_at) {
                continue;
            }
            let (memory, date) = (memory.clone(), Time::from_timestamp(self.clock().timestamp(keyframe.frame.time)));
            let store = move || {
                // A memory on disk is expired every few minutes, which is too seldom for the short one in RAM.
                if memory.settings.path.is_none() {
                    memory.expire(date)?;
                }
                memory.add(&keyframe, date, ranges.as_ref())
            };
            match on_own_thread(store).await {
                Ok(()) => self.added.notify_one(),
                Err(error) => self.note_fault(format!("cannot store a keyframe: {error}")),
            }
        }
    }

    /// Loads the model, and then indexes keyframes as they come, using at most `share` of one core.
    async fn keep_indexing(&self, memory: &Arc<Memory>, share: f64) {
        let Some(model) = &self.image_text_model else { return };
        while let Err(error) = model.load().await {
            tracing::warn!("memory.model: {error:#}");
            sleep(LOAD_RETRY).await;
        }
        // The model would use every core. Inside this pool it has one thread, which yields to all others.
        let lower_priority = |_| _ = rustix::process::setpriority_process(None, LOWEST_PRIORITY);
        let pool = rayon_core::ThreadPoolBuilder::new().num_threads(1).start_handler(lower_priority).build();
        let pool = match pool {
            Ok(pool) => Arc::new(pool),
            Err(error) => {
                self.note_fault(format!("cannot index: {error}"));
                return;
            }
        };
        let mut failed = HashSet::new();
        loop {
            let next = next_to_index(memory.records().values().filter(|record| !failed.contains(&record.id)));
            let Some(id) = next else {
                self.added.notified().await;
                continue;
            };
            let (pool, model, memory) = (pool.clone(), model.clone(), memory.clone());
            let (outcome, cpu_time) =
                on_own_thread(move || pool.install(|| with_cpu_time(|| model.index(&memory, id)))).await;
            if let Err(error) = outcome {
                self.note_fault(format!("cannot index a keyframe: {error:#}"));
                failed.insert(id);
            }
            // Rest for so long that the work was only `share` of the whole time.
            sleep(cpu_time.mul_f64(1.0 / share - 1.0)).await;
        }
    }
}

/// The id of the record to index next.
///
/// Keyframes can come faster than they are indexed. Taking every eighth id, then every fourth and so on leaves no long
/// stretch of time without an indexed keyframe.
pub fn next_to_index<'a>(records: impl Iterator<Item = &'a KeyframeRecord>) -> Option<i64> {
    let waiting = records.filter(|record| record.embedding.is_none());
    waiting.max_by_key(|record| record.id.trailing_zeros()).map(|record| record.id)
}

/// Opens the memory, and starts a new one if its file is damaged. Returns the memory if it can be used, and any fault
/// that the operator should know of. Cameras and poses that the access policy forbids are not loaded, nor are
/// keyframes that may be from a private place.
fn open(settings: MemorySettings, sensors: &SensorInput) -> (Option<Memory>, Option<String>) {
    let rules = &sensors.settings;
    let may_read_tf = rules.may_read_stored_tf();
    let mut is_camera_allowed = HashMap::new();
    let mut admit = |mut record: KeyframeRecord| {
        if rules.places.hides(record.pose.as_ref()) {
            return None;
        }
        // Odometry starts from zero in each run, so only a pose in the map still holds.
        record.pose.take_if(|pose| !may_read_tf || !(is_map_frame(&pose.frame) || pose.frame == rules.places.frame));
        let is_allowed =
            is_camera_allowed.entry(record.camera.clone()).or_insert_with_key(|camera| rules.access.allows(camera));
        is_allowed.then_some(record)
    };
    let path = settings.path.clone().unwrap_or_default();
    let mut note = None;
    let memory = Memory::open(settings.clone(), &mut admit).or_else(|error: StorageError| {
        if !error.is_corrupt() {
            return Err(error);
        }
        let new_path = storage::set_aside(&path)?;
        note = Some(format!("the memory was damaged ({error}); it is set aside as {}", new_path.display()));
        Memory::open(settings, &mut admit)
    });
    match memory {
        Ok(memory) => (Some(memory), note),
        Err(error) => (None, Some(format!("cannot use the memory at {}: {error}", path.display()))),
    }
}
