//! Standing watches. Silence from one means that it looked: any time that it did not cover is announced.
//!
//! In each `Round` of sampling, [`Watches`] hands the new keyframes to each `Watch`. There
//! they wait in a `Timeline` for each camera. The watch's `Checker` shows them to the model in
//! batches, as the `Budget` allows, and a `Trace` narrows a yes down to its frame, trying first those
//! that the `Ranking` favours. `WatchState` turns verdicts and causes of blindness into alerts, which a [`Webhook`] may post. The `Store`
//! keeps the watches over a restart.

mod batch_size;
mod blindness;
mod budget;
mod camera;
mod check;
mod checker;
mod frames;
mod ranking;
mod recorded;
mod round;
mod sheets;
mod standing;
mod state;
mod store;
mod timeline;
mod tool;
mod trace;
mod webhook;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::agent::{Queue, Settings, WatchRequest};
use crate::bag::Bag;
use crate::clock::Clock;
use crate::events::{ErrorCode, Failure, Reporter, WatchStatus, new_id};
use crate::llm::AdaptiveModel;
use crate::sensors::SensorInput;
use crate::tasks::Tasks;
use crate::tools::PictureCache;
use budget::Budget;
use checker::Checker;
pub use frames::Scaler;
use standing::{Definition, Watch};
pub use store::FILE_NAME;
use store::{Store, StoredWatch};
pub use tool::WatchTool;
pub use webhook::{Webhook, WebhookConfig};

/// How many watches can stand at once.
pub const MAX_WATCHES: usize = 16;
/// After a kill, the announced gap starts at most this much too early.
const SAVE_INTERVAL: Duration = Duration::from_secs(30);
const BUG: &str = "the watch hit a bug and has stopped; the node's console says where";

/// The `watch.` parameters.
#[derive(Debug, Clone)]
pub struct WatchConfig {
    /// The model calls that all watches together may make in an hour.
    pub calls_per_hour: u32,
    /// The conditions to watch for from the start.
    pub conditions: Vec<String>,
    /// The cameras for those; `None` for all.
    pub cameras: Option<Vec<String>>,
    /// Whether the node's cameras were named by the user, rather than discovered.
    pub has_named_cameras: bool,
    /// Where the watches are stored. Without it, they are not.
    pub file: Option<PathBuf>,
    pub webhook: Option<WebhookConfig>,
}

/// What every watch works with.
pub struct Dependencies {
    pub config: WatchConfig,
    pub settings: tokio::sync::watch::Receiver<Arc<Settings>>,
    pub clock: Arc<dyn Clock>,
    pub model: Arc<AdaptiveModel>,
    pub sensors: SensorInput,
    /// The bag that they come from, if they do.
    pub bag: Option<Arc<Bag>>,
    pub pictures: Arc<PictureCache>,
    pub reporter: Reporter,
    pub queue: Arc<Queue>,
    pub tasks: Tasks,
}

/// All standing watches.
pub struct Watches {
    with: Arc<Dependencies>,
    standing: Mutex<Vec<Arc<Watch>>>,
    budget: Budget,
    store: Store,
    added: Notify,
    needs_saving: Notify,
    /// Why no watch gets frames any more.
    stopped: Mutex<Option<&'static str>>,
}

impl Watches {
    /// Starts the configured watches, and those that an earlier run stored.
    pub fn start(with: Dependencies) -> Arc<Self> {
        let (store, stored) = Store::open(with.config.file.clone());
        let watches = Arc::new(Self {
            budget: Budget::new(with.config.calls_per_hour),
            with: Arc::new(with),
            standing: Mutex::default(),
            store,
            added: Notify::new(),
            needs_saving: Notify::new(),
            stopped: Mutex::default(),
        });
        watches.restore(stored);
        watches.with.tasks.spawn(watches.clone().run());
        watches
    }

    /// Starts a watch, unless it names a camera that does not exist. Returns the acknowledgement.
    pub async fn add(self: &Arc<Self>, id: &str, request: WatchRequest) -> Result<String, Failure> {
        let WatchRequest { condition, cameras, lease } = request;
        let cameras = match cameras {
            Some(names) => Some(self.topics_of(&names).await?),
            None => None,
        };
        let acknowledgement = format!("Watch {id} has started: {condition}");
        {
            let mut standing = self.standing.lock();
            if let Some(cause) = *self.stopped.lock() {
                return Err(Failure::new(ErrorCode::Internal, cause));
            }
            if standing.len() >= MAX_WATCHES {
                let cause = format!("{MAX_WATCHES} watches are standing already; cancel one first");
                return Err(Failure::new(ErrorCode::TooManyWatches, cause));
            }
            let definition = Definition { id: id.to_owned(), condition, cameras, is_configured: false };
            standing.push(self.spawn(Watch::new(definition, lease, &self.with)));
        }
        if lease.is_some() {
            return Ok(acknowledgement);
        }
        self.save().await;
        Ok(match self.fault() {
            Some(fault) => format!("{acknowledgement}. It will not outlive a restart: {fault}"),
            None => acknowledgement,
        })
    }

    pub fn contains(&self, id: &str) -> bool {
        self.standing.lock().iter().any(|watch| watch.definition.id == id)
    }

    pub fn renew(&self, id: &str) {
        self.standing.lock().iter().filter(|watch| watch.definition.id == id).for_each(|watch| watch.renew());
    }

    pub fn cancel(&self, id: &str) {
        self.end(|watch| watch.definition.id == id, "the watch was cancelled");
    }

    pub fn status(&self) -> Vec<WatchStatus> {
        self.all().iter().map(|watch| watch.status()).collect()
    }

    /// Why the watches cannot be stored, if they cannot.
    pub fn fault(&self) -> Option<String> {
        self.store.fault()
    }

    fn all(&self) -> Vec<Arc<Watch>> {
        self.standing.lock().clone()
    }

    async fn topics_of(&self, names: &[String]) -> Result<Vec<String>, Failure> {
        self.with.sensors.cameras.settle(Some(names)).await;
        let cameras = self
            .with
            .sensors
            .cameras
            .select(Some(names))
            .map_err(|error| Failure::new(ErrorCode::UnknownCamera, error))?;
        Ok(cameras.into_iter().map(|camera| camera.topic).collect())
    }

    fn restore(self: &Arc<Self>, mut stored: Vec<StoredWatch>) {
        let config = &self.with.config;
        let mut standing = self.standing.lock();
        for (number, condition) in (1..).zip(&config.conditions) {
            let id = format!("watch-{number}");
            let is_same =
                |old: &mut StoredWatch| old.definition.is_configured && old.definition.condition == *condition;
            let earlier = stored.extract_if(.., is_same).next().map(|old| old.progress);
            let definition =
                Definition { id, condition: condition.clone(), cameras: config.cameras.clone(), is_configured: true };
            standing.push(self.spawn(Watch::at_start(definition, earlier, &self.with)));
        }
        // The configured watches that are left over are no longer in the parameters.
        for StoredWatch { mut definition, progress } in stored.into_iter().filter(|old| !old.definition.is_configured) {
            let has_same_id = |watch: &&Arc<Watch>| watch.definition.id == definition.id;
            if let Some(Definition { condition, cameras, .. }) =
                standing.iter().find(has_same_id).map(|watch| &watch.definition)
            {
                // It is a configured watch that was cancelled, and started again by hand.
                if *condition == definition.condition && *cameras == definition.cameras {
                    continue;
                }
                definition.id = new_id();
            }
            standing.push(self.spawn(Watch::at_start(definition, Some(progress), &self.with)));
        }
        self.needs_saving.notify_one();
    }

    fn spawn(self: &Arc<Self>, watch: Watch) -> Arc<Watch> {
        let watch = Arc::new(watch);
        let checker = Checker::new(self.clone(), watch.clone());
        let for_task = watch.clone();
        let tasks = self.with.tasks.clone();
        self.with.tasks.spawn(async move {
            tokio::select! {
                biased;
                () = for_task.ended() => {}
                () = tasks.stopping() => {}
                _ = AssertUnwindSafe(checker.run()).catch_unwind() => for_task.stop(BUG),
            }
        });
        self.added.notify_one();
        watch
    }

    fn end(&self, is_chosen: impl Fn(&Watch) -> bool, cause: &str) {
        let ended: Vec<_> = self.standing.lock().extract_if(.., |watch| is_chosen(watch)).collect();
        for watch in ended {
            watch.end(cause);
            self.needs_saving.notify_one();
        }
    }

    /// Leaves every watch blind, as no more frames will come.
    pub fn stop_after_bug(&self) {
        self.stop(BUG);
    }

    /// Waits until a watch is standing.
    pub async fn until_any(&self) {
        while self.standing.lock().is_empty() {
            self.added.notified().await;
        }
    }

    fn stop(&self, cause: &'static str) {
        *self.stopped.lock() = Some(cause);
        self.all().iter().for_each(|watch| watch.stop(cause));
    }

    async fn run(self: Arc<Self>) {
        self.stop(tokio::select! {
            biased;
            () = self.with.tasks.stopping() => "the node is shutting down",
            _ = AssertUnwindSafe(self.keep_saving()).catch_unwind() => BUG,
        });
        self.save().await;
    }

    async fn keep_saving(&self) {
        loop {
            let _ = tokio::time::timeout(SAVE_INTERVAL, self.needs_saving.notified()).await;
            self.save().await;
        }
    }

    async fn save(&self) {
        self.store.save(|| self.all().iter().filter_map(|watch| watch.to_store()).collect()).await;
    }
}
