//! Standing watches. Silence from one means "watched, and nothing happened": whenever it cannot
//! see, it says so.

mod change;
mod check;
mod patrol;
mod post;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::adaptive_model::AdaptiveModel;
use super::events::{EventKind, Failure, Reporter, WatchStatus};
use super::queue::Queue;
use super::{Tasks, new_id};
use crate::message::Content;
use crate::sensors::camera::Cameras;
use crate::tools::{Context, PictureCache, Tool};
use patrol::Patrol;

const HOUR: Duration = Duration::from_secs(3600);

/// The `watch.` parameters.
#[derive(Debug, Clone)]
pub struct WatchSettings {
    /// The model calls that all watches together may make in an hour.
    pub calls_per_hour: usize,
    /// The conditions to watch for from the start.
    pub conditions: Vec<String>,
    /// The cameras for those; `None` for all.
    pub cameras: Option<Vec<String>>,
}

impl WatchSettings {
    /// How many watches can stand at once.
    pub const MAX_WATCHES: usize = 16;
}

/// What every watch works with.
pub struct Surroundings {
    pub settings: WatchSettings,
    pub timeout: Duration,
    pub model: Arc<AdaptiveModel>,
    pub cameras: Arc<Cameras>,
    pub gallery: Arc<PictureCache>,
    pub reporter: Reporter,
    pub queue: Arc<Queue>,
    pub tasks: Tasks,
}

pub struct Watches {
    with: Surroundings,
    patrols: Mutex<Vec<Arc<Patrol>>>,
    /// When each model call of the last hour was made.
    calls: Mutex<VecDeque<Instant>>,
}

impl Watches {
    pub fn start(with: Surroundings) -> Arc<Self> {
        let watches = Arc::new(Self { with, patrols: Mutex::default(), calls: Mutex::default() });
        let settings = &watches.with.settings;
        for (index, condition) in settings.conditions.iter().enumerate() {
            watches.add(&format!("watch-{}", index + 1), condition, settings.cameras.clone());
        }
        watches
    }

    /// Starts a watch, unless it names a camera that does not exist. Returns the acknowledgement.
    pub async fn add_checked(
        self: &Arc<Self>,
        id: &str,
        condition: &str,
        cameras: Option<Vec<String>>,
    ) -> Result<String, Failure> {
        if cameras.as_ref().is_some_and(Vec::is_empty) {
            return Err(Failure::new("bad_query", "a watch needs a camera; leave `cameras` out to watch them all"));
        }
        if cameras.is_some() {
            self.with.cameras.settle(cameras.as_deref()).await;
            self.with.cameras.select(cameras.as_deref()).map_err(|error| Failure::new("unknown_camera", error))?;
        }
        if self.patrols.lock().len() >= WatchSettings::MAX_WATCHES {
            let cause = format!("{} watches are standing already; cancel one first", WatchSettings::MAX_WATCHES);
            return Err(Failure::new("too_many_watches", cause));
        }
        self.add(id, condition, cameras);
        Ok(format!("Watch {id} has started: {condition}"))
    }

    fn add(self: &Arc<Self>, id: &str, condition: &str, cameras: Option<Vec<String>>) {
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
            self.with.reporter.event(id, EventKind::WatchEnded);
        }
    }

    pub fn status(&self) -> Vec<WatchStatus> {
        self.patrols.lock().iter().map(|patrol| patrol.status()).collect()
    }

    /// Takes one model call from the hourly budget, or says why not.
    fn spend(&self) -> Result<(), String> {
        let (mut calls, budget) = (self.calls.lock(), self.with.settings.calls_per_hour);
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
        let started = self.0.add_checked(&new_id(), condition, cameras).await;
        Ok(started.map_err(|failure| anyhow::anyhow!(failure.message))?.into())
    }
}
