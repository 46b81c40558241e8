//! Standing watches. A watch says how often and how closely it looks, and announces any time that it did not cover.
//!
//! All decisions are made by the `Monitor`, a state machine without input or output. The `Checker` makes the
//! pictures and the model calls that it asks for. Two drivers join them: [`Watches`] on a robot, and
//! [`watch_recording`] over a bag.
//! The [`WatchStore`] keeps the watches over a restart, and a [`Webhook`] may post their alerts.

mod check;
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
pub use webhook::{Webhook, WebhookConfig};

/// How many watches can stand at once.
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
    /// Where the watches are stored. Without it, they are not.
    pub file: Option<PathBuf>,
    pub webhook: Option<WebhookConfig>,
}

/// What the watches work with.
pub struct Dependencies {
    pub config: WatchConfig,
    pub settings: tokio::sync::watch::Receiver<Arc<Settings>>,
    pub clock: Arc<dyn Clock>,
    pub model: Arc<AdaptiveModel>,
    pub sensors: SensorInput,
    pub past: Arc<Past>,
    pub pictures: Arc<PictureCache>,
    pub reporter: Reporter,
    pub queue: Arc<QueryQueue>,
    pub tasks: Tasks,
}

impl Dependencies {
    fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }
}
