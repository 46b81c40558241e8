//! Standing watches. Silence from one means "watched, and nothing happened": whenever it cannot
//! see, it says so.

mod change;
mod check;
mod patrol;
mod post;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use crate::agent::{Queue, Settings, WatchRequest};
use crate::clock::Clock;
use crate::events::{ErrorCode, Event, EventKind, Failure, Report, Reporter, WatchStatus, new_id};
use crate::llm::AdaptiveModel;
use crate::message::Content;
use crate::sensors::Cameras;
use crate::tasks::Tasks;
use crate::tools::{Context, PictureCache, Tool};
use patrol::Patrol;

const HOUR: Duration = Duration::from_secs(3600);

/// The `watch.` parameters.
#[derive(Debug, Clone)]
pub struct WatchConfig {
    /// The model calls that all watches together may make in an hour.
    pub calls_per_hour: usize,
    /// The conditions to watch for from the start.
    pub conditions: Vec<String>,
    /// The cameras for those; `None` for all.
    pub cameras: Option<Vec<String>>,
}

/// How many watches can stand at once.
pub const MAX_WATCHES: usize = 16;

/// What every watch works with.
pub struct Dependencies {
    pub config: WatchConfig,
    pub settings: tokio::sync::watch::Receiver<Arc<Settings>>,
    pub clock: Arc<dyn Clock>,
    pub model: Arc<AdaptiveModel>,
    pub cameras: Arc<Cameras>,
    pub pictures: Arc<PictureCache>,
    pub reporter: Reporter,
    pub queue: Arc<Queue>,
    pub tasks: Tasks,
}

pub struct Watches {
    with: Dependencies,
    patrols: Mutex<Vec<Arc<Patrol>>>,
    /// When each model call of the last hour was made.
    calls: Mutex<VecDeque<Instant>>,
}

impl Watches {
    pub fn start(with: Dependencies) -> Arc<Self> {
        let watches = Arc::new(Self { with, patrols: Mutex::default(), calls: Mutex::default() });
        let settings = &watches.with.config;
        for (index, condition) in settings.conditions.iter().enumerate() {
            watches.spawn(&format!("watch-{}", index + 1), condition, settings.cameras.clone());
        }
        watches
    }

    /// Starts a watch, unless it names a camera that does not exist. Returns the acknowledgement.
    pub async fn add(self: &Arc<Self>, id: &str, request: WatchRequest) -> Result<String, Failure> {
        let WatchRequest { condition, cameras } = request;
        if cameras.is_some() {
            self.with.cameras.settle(cameras.as_deref()).await;
            self.with
                .cameras
                .select(cameras.as_deref())
                .map_err(|error| Failure::new(ErrorCode::UnknownCamera, error))?;
        }
        if self.patrols.lock().len() >= MAX_WATCHES {
            let cause = format!("{} watches are standing already; cancel one first", MAX_WATCHES);
            return Err(Failure::new(ErrorCode::TooManyWatches, cause));
        }
        self.spawn(id, &condition, cameras);
        Ok(format!("Watch {id} has started: {condition}"))
    }

    fn spawn(self: &Arc<Self>, id: &str, condition: &str, cameras: Option<Vec<String>>) {
        let patrol = Arc::new(Patrol::new(id, condition, cameras));
        self.patrols.lock().push(patrol.clone());
        let watches = self.clone();
        self.with.tasks.spawn(async move { patrol.run(&watches).await });
    }

    pub fn holds(&self, id: &str) -> bool {
        self.patrols.lock().iter().any(|patrol| patrol.id == id)
    }

    pub fn cancel(&self, id: &str) {
        let cancelled: Vec<_> = self.patrols.lock().extract_if(.., |patrol| patrol.id == id).collect();
        for patrol in cancelled {
            patrol.cancel.cancel();
            self.with.reporter.report(&Report::Event(Event { id: id.to_owned(), kind: EventKind::WatchEnded }));
        }
    }

    pub fn status(&self) -> Vec<WatchStatus> {
        self.patrols.lock().iter().map(|patrol| patrol.status()).collect()
    }

    /// Takes one model call from the hourly budget, or says why not.
    fn spend(&self) -> Result<(), String> {
        let (mut calls, budget) = (self.calls.lock(), self.with.config.calls_per_hour);
        while calls.pop_front_if(|call| call.elapsed() >= HOUR).is_some() {}
        if calls.len() >= budget {
            return Err(format!("the budget of {budget} model calls an hour is spent; raise watch.calls_per_hour"));
        }
        calls.push_back(Instant::now());
        Ok(())
    }
}

/// Lets the model start a watch.
pub struct WatchTool(pub Arc<Watches>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Such as "a person is in the aisle"
    condition: String,
    /// Topic; default all
    camera: Option<String>,
}

impl Tool for WatchTool {
    const NAME: &str = "watch";
    const DESCRIPTION: &str =
        "Alerts the operator whenever a condition is seen from now on. Use only when asked to keep watch.";
    type Arguments = Arguments;

    fn available(&self, context: &Context) -> bool {
        !context.cameras.status().is_empty()
    }

    async fn call(&self, arguments: Arguments, _context: &Context) -> anyhow::Result<Content> {
        let condition = arguments.condition.trim();
        anyhow::ensure!(!condition.is_empty(), "the condition is empty");
        let cameras = arguments.camera.filter(|camera| !camera.trim().is_empty()).map(|camera| vec![camera]);
        let is_same = |patrol: &&Arc<Patrol>| patrol.condition == condition && patrol.cameras == cameras;
        if let Some(standing) = self.0.patrols.lock().iter().find(is_same) {
            return Ok(format!("Watch {} is standing already: {condition}", standing.id).into());
        }
        let started = self.0.add(&new_id(), WatchRequest { condition: condition.into(), cameras }).await;
        Ok(started.map_err(|failure| anyhow::anyhow!(failure.message))?.into())
    }
}
