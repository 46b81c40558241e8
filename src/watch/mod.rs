//! Watches: conditions that the model checks again and again on the cameras. A watch states how often it looks, and
//! announces any time that it did not cover. docs/watches.md describes them for users.
//!
//! The [`Monitor`](monitor::Monitor) makes all decisions, and does no input or output. The [`Checker`](check::Checker)
//! makes the pictures and the model calls that the monitor asks for. Two drivers connect them: [`Watches`] on a robot,
//! and [`watch_recording`] over a bag.
//!
//! - `definition`: a watch's condition, cameras and times.
//! - `condition_wording`: warns of a condition that speaks of time, and notices one that is about an absence.
//! - `monitor`: the state machine. Its documentation also defines the terms that all these modules use.
//! - `check`: pictures, prompts and model calls.
//! - `input`: converts camera samples and parameters into the monitor's input.
//! - `alerts`: reports the monitor's alerts.
//! - `live`: the driver for a running robot.
//! - `recorded`: the driver for a bag.
//! - `periods`: merges the verdicts on a bag into periods.
//! - `store`: the [`WatchStore`], which keeps watches over a restart.
//! - `tool`: the [`WatchTool`], with which the model starts a watch.
//! - `webhook`: the [`Webhook`], which posts alerts to a URL.

mod alerts;
mod check;
mod condition_wording;
mod definition;
mod input;
mod live;
mod monitor;
mod periods;
mod recorded;
mod store;
mod tool;
mod webhook;

use std::path::PathBuf;
use std::sync::Arc;

use crate::agent::{QueryQueue, Settings, WatchRequest};
use crate::clock::Clock;
use crate::events::Reporter;
use crate::llm::AdaptiveModel;
use crate::past::Past;
use crate::sensors::SensorInput;
use crate::tasks::Tasks;
use crate::tools::PictureCache;
pub use live::Watches;
pub use recorded::{BagPace, watch_recording};
pub use store::{FILE_NAME, WatchStore};
pub use tool::WatchTool;
pub use webhook::{Webhook, WebhookConfig, WebhookFormat};

/// How many watches can be active at once.
pub const MAX_WATCHES: usize = 16;

/// The `watch.` parameters that are fixed at the start.
#[derive(Debug, Clone)]
pub struct WatchConfig {
    /// The watches that start with the node.
    pub watches: Vec<WatchRequest>,
    /// `watch.calls_per_hour` as it was given at the start.
    pub calls_per_hour: u32,
    /// Whether the node's cameras were named by the user, rather than discovered.
    pub has_named_cameras: bool,
    /// The file in which the watches are stored. `None` turns storing off.
    pub file: Option<PathBuf>,
    /// Where alerts are posted, if anywhere.
    pub webhook: Option<WebhookConfig>,
}

/// The parts of the engine that the watches use.
pub struct Dependencies {
    /// The parameters that are fixed at the start.
    pub config: WatchConfig,
    /// The parameters that can change while the node runs.
    pub settings: tokio::sync::watch::Receiver<Arc<Settings>>,
    /// The robot's clock, or the bag's.
    pub clock: Arc<dyn Clock>,
    /// The model that judges the pictures.
    pub model: Arc<AdaptiveModel>,
    /// The cameras, TF and the detectors.
    pub sensors: SensorInput,
    /// Not read by the watches themselves, but needed to build the tool context that makes and measures pictures.
    pub past: Arc<Past>,
    /// Also part of that tool context.
    pub pictures: Arc<PictureCache>,
    /// Receives the alerts, the pictures that were sent and the usage of each call.
    pub reporter: Reporter,
    /// The users' questions, which get the model before the watches do.
    pub queue: Arc<QueryQueue>,
    /// Runs the watches' background task, and signals shutdown.
    pub tasks: Tasks,
}

impl Dependencies {
    fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }
}
