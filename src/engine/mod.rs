//! The whole of lookout without ROS.
//!
//! An [`Engine`] is built from a [`Config`], a [`Clock`] and a [`Source`] of sensor messages. Give
//! it an [`EngineRequest`] and it returns a [`QueryHandle`], which has that query's events, its result and
//! its cancellation. A [`ToolSession`] uses the tools directly, with no model.
//!
//! ```no_run
//! # use std::sync::Arc;
//! # use lookout::{clock::SystemClock, config::{Config, NodeContext}, sensors::Source};
//! use lookout::engine::{Engine, Question};
//!
//! # async fn example(source: Arc<dyn Source>) -> anyhow::Result<()> {
//! let config = Config::read(&Default::default(), NodeContext::named("/lookout"))?;
//! let engine = Engine::builder(config, Arc::new(SystemClock::default()), source).start().await?;
//! let answer = engine.ask(Question::new("Is the way clear?")).result().await?;
//! # Ok(()) }
//! ```
//!
//! - `builder`: [`EngineBuilder`], which assembles an engine from its configuration.
//! - `queries`: admits, queues, runs and ends each request.
//! - `handle`: [`QueryHandle`], the caller's end of a query.
//! - `tool_session`: [`ToolSession`], the caller's end of direct tool calls.
//! - `tool_query`: runs one direct tool call.
//! - `checks`: runs one check of the site file.
//! - `rounds`: starts and ends inspection rounds, and runs checks where the robot stops.
//! - `privacy`: pausing and forgetting.
//! - `doctor`: the checks of `lookout doctor`, each of which gives a [`Diagnosis`].
//! - `operator`: the methods of [`Engine`] that the operator's page needs besides questions.
//! - `sampling`: the background loop that samples the cameras for keyframes.

mod builder;
mod checks;
mod doctor;
mod handle;
mod operator;
mod privacy;
mod queries;
mod rounds;
mod sampling;
mod tool_query;
mod tool_session;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{broadcast, watch};

use crate::agent::{Agent, QueryQueue, Settings};
pub use crate::agent::{
    Attachment, Caller, EngineRequest, ForgetRequest, MAX_NAME_BYTES, MAX_QUERY_BYTES, Query, Question, Refusal,
    RoundStep, Spot, Task, ToolRequest, WatchRequest,
};
use crate::bag::Bag;
use crate::clock::{Clock, Time};
use crate::config::{Config, ConfigError, Parameter, Parameters};
use crate::events::{Alert, ErrorCode, Failure, ModelStatus, Period, Reporter, RoundStatus, Status, WatchStatus};
use crate::journal::Journal;
use crate::past::Past;
use crate::sensors::{Cameras, Source, Withheld};
use crate::site::{Rounds, Site};
use crate::tasks::Tasks;
pub use crate::tools::HeldFrame;
use crate::tools::{Context, Coordinates, PictureCache, ToolDescription, ToolRunner};
pub use crate::watch::BagPace;
use crate::watch::{Dependencies, Watches, Webhook, watch_recording};
pub use builder::EngineBuilder;
use builder::Input;
pub use doctor::{Diagnosis, Level};
pub use handle::QueryHandle;
pub use tool_session::{ToolOutput, ToolSession};

/// Answers questions and keeps watch. Cloning it gives another handle to the same engine.
#[derive(Clone)]
pub struct Engine(Arc<Inner>);

struct Inner {
    /// An id that is new with each start, so that clients can detect a restart.
    run: String,
    middleware: Option<String>,
    clock: Arc<dyn Clock>,
    parameters: Mutex<Parameters>,
    settings: watch::Sender<Arc<Settings>>,
    agent: Agent,
    /// The agent's tools, without those that look into the past or leave something behind.
    check_tools: ToolRunner,
    site: Arc<Site>,
    rounds: Arc<Rounds>,
    /// The data folder, if this is the engine of a running node.
    folder: Option<PathBuf>,
    queue: Arc<QueryQueue>,
    watches: Arc<Watches>,
    watch_dependencies: Arc<Dependencies>,
    pictures: Arc<PictureCache>,
    past: Arc<Past>,
    reporter: Reporter,
    alerts: broadcast::Sender<Arc<Alert>>,
    journal: Option<Arc<Journal>>,
    webhook: Option<Arc<Webhook>>,
    tasks: Tasks,
    /// Held while a request is admitted, so that two with one id cannot both get in.
    admission: Mutex<()>,
}

impl Engine {
    /// Begins to build an engine.
    pub fn builder(config: Config, clock: Arc<dyn Clock>, source: Arc<dyn Source>) -> EngineBuilder {
        EngineBuilder::new(config, Input::Live { clock, source })
    }

    /// Begins to build an engine that answers from a bag, and treats the moment `at` as the present. The engine stores
    /// nothing but its index of the bag, so it ignores the parameters for the journal, the memory's size and the
    /// configured watches.
    pub fn builder_for_bag(config: Config, bag: Arc<Bag>, at: Time) -> EngineBuilder {
        EngineBuilder::new(config, Input::Recorded { bag, at })
    }

    /// Begins to build an engine that sees only the photos attached to its questions. It stores nothing.
    pub fn builder_without_sensors(config: Config) -> EngineBuilder {
        EngineBuilder::new(config, Input::Nothing)
    }

    /// Runs a watch over the engine's bag, up to the moment that the engine treats as the present. Calls `on_period`
    /// for each period in which the condition held or could not be judged. Returns the watch's final status.
    pub async fn watch_bag(
        &self,
        request: WatchRequest,
        pace: BagPace,
        on_period: impl FnMut(Period),
    ) -> Result<WatchStatus, Failure> {
        let recording =
            self.0.past.recording().ok_or_else(|| Failure::new(ErrorCode::BadQuery, "the engine has no bag"))?;
        watch_recording(self.0.watch_dependencies.clone(), recording, request, pace, on_period).await
    }

    /// Submits a request. Every request, even an invalid one, ends in exactly one answer or one error.
    pub fn ask(&self, request: impl Into<EngineRequest>) -> QueryHandle {
        queries::admit(&self.0, Ok(request.into()))
    }

    /// Like [`Self::ask`], for text that is either a plain question or a JSON [`Query`]. The text may come from
    /// anyone, so it cannot pause, resume or forget.
    pub fn ask_text(&self, text: &str) -> QueryHandle {
        queries::admit(&self.0, Query::parse(text).and_then(queries::unprivileged))
    }

    /// Like [`Self::ask_text`], for text from the robot's own user, or from someone with the page's token.
    pub(crate) fn ask_trusted_text(&self, text: &str) -> QueryHandle {
        queries::admit(&self.0, Query::parse(text))
    }

    /// Reports a request that a front end could not parse as a failed query, so that its sender and the journal learn
    /// why.
    pub fn refuse(&self, refusal: Refusal) -> QueryHandle {
        queries::admit(&self.0, Err(refusal))
    }

    /// Cancels the query or the watch with this id.
    pub fn cancel(&self, id: &str) {
        self.0.queue.cancel(|other| other == id);
        let was_watch = self.0.watches.contains(id);
        self.0.watches.cancel(id);
        // Without a watch, nothing would notice that the model is back.
        if was_watch && self.0.watches.status().is_empty() {
            self.0.agent.model.forget_passing_faults();
        }
    }

    /// Cancels each query for whose id `is_chosen` returns true. Watches are not affected.
    pub fn cancel_queries(&self, is_chosen: impl Fn(&str) -> bool) {
        self.0.queue.cancel(is_chosen);
    }

    /// Renews a watch's lease.
    pub fn renew_watch(&self, id: &str) {
        self.0.watches.renew(id);
    }

    /// The status of each active watch. None counts as clear while every answer is in doubt, as during a name conflict.
    pub fn watches(&self) -> Vec<WatchStatus> {
        let mut watches = self.0.watches.status();
        if !self.0.agent.sensors.doubt().is_empty() {
            for watch in &mut watches {
                watch.clear = false;
            }
        }
        watches
    }

    /// The alerts of all watches, from now on.
    pub(crate) fn alerts(&self) -> broadcast::Receiver<Arc<Alert>> {
        self.0.alerts.subscribe()
    }

    /// Opens a session that calls the tools without a model. Sessions with the same name share their pictures.
    pub fn tools(&self, name: &str) -> ToolSession {
        ToolSession::new(self.clone(), name)
    }

    /// The cameras.
    pub fn cameras(&self) -> &Cameras {
        &self.0.agent.sensors.cameras
    }

    /// The places and the checks.
    pub(crate) fn site(&self) -> &Site {
        &self.0.site
    }

    /// Why no picture is taken at present, if that is so.
    pub fn withheld(&self) -> Option<Withheld> {
        self.0.agent.sensors.withheld()
    }

    /// A snapshot of the engine's health and activity.
    pub fn status(&self) -> Status {
        let Inner { agent, run, queue, watches, webhook, journal, .. } = &*self.0;
        let (waiting, running) = queue.length();
        let model = self.0.settings().model.model.clone();
        let outcome = agent.model.last_outcome(&model);
        let withheld = self.withheld();
        let mut cameras = self.cameras().status();
        for camera in &mut cameras {
            camera.facing = self.facing_of(&camera.topic);
        }
        let mut watch_faults = watches.faults();
        watch_faults.extend(webhook.as_ref().and_then(|webhook| webhook.fault()));
        let context = self.0.context(&self.0.settings(), None);
        let tools = agent.tools.offer(&context).iter().map(|tool| tool.name.into()).collect();
        Status {
            run: run.clone(),
            version: Some(env!("CARGO_PKG_VERSION").into()),
            middleware: self.0.middleware.clone(),
            cameras,
            model: ModelStatus {
                name: agent.model.describe(&model),
                called: outcome.is_some(),
                fault: outcome.and_then(Result::err),
            },
            waiting,
            running,
            watches: self.watches(),
            watch_faults,
            doubt: agent.sensors.doubt().describe(),
            private: withheld.as_ref().map(ToString::to_string),
            unlocated: matches!(withheld, Some(Withheld::Unlocated(_))),
            round: self.open_round().map(|log| RoundStatus { checks: log.statuses(), id: log.round.id }),
            limits: agent.sensors.limits_reached(),
            journal: journal.as_ref().map(|journal| journal.status()),
            memory: self.0.past.status(),
            tools,
        }
    }

    /// Every parameter, with the value that is in use.
    pub fn parameters(&self) -> BTreeMap<String, Parameter> {
        self.0.parameters.lock().all().clone()
    }

    /// Changes parameters, either all of them or none. Queries that are running keep their settings.
    pub fn set_parameters(&self, changes: &BTreeMap<String, Value>) -> Result<(), ConfigError> {
        let mut parameters = self.0.parameters.lock();
        let mut settings = parameters.change(changes)?;
        // Keep the reference photos, which are loaded only at the start.
        settings.system.artifact = self.0.settings().system.artifact.clone();
        self.0.settings.send_replace(Arc::new(settings));
        Ok(())
    }

    /// Ends every query and watch, and waits until each has reported that it ended.
    pub async fn stop_queries(&self) {
        self.0.tasks.stop().await;
    }

    /// Ends every query and watch, and then closes the webhook and the journal.
    pub async fn stop(&self) {
        self.stop_queries().await;
        let journal = self.0.journal.clone().map(|journal| tokio::task::spawn_blocking(move || journal.close()));
        if let Some(webhook) = &self.0.webhook {
            webhook.close().await;
        }
        if let Some(closing) = journal {
            // It fails only if the runtime is shutting down.
            let _ = closing.await;
        }
    }

    /// The engine's time.
    pub(crate) fn now(&self) -> Time {
        self.0.clock.now()
    }

    /// Where the journal is, if there is one.
    pub fn journal_path(&self) -> Option<&std::path::Path> {
        self.0.journal.as_ref().map(|journal| journal.path())
    }
}

impl Inner {
    fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    fn context(&self, settings: &Settings, conversation: Option<String>) -> Context {
        settings.context(&self.agent.sensors, &self.past, &self.pictures, conversation)
    }

    /// The convention in which the engine's own model gives positions in a picture.
    async fn coordinates_of_model(&self, settings: &Settings) -> Coordinates {
        settings.coordinates_of(&settings.model, &self.agent.model).await
    }

    fn describe_tools(&self) -> Vec<ToolDescription> {
        self.agent.tools.describe(&self.context(&self.settings(), None))
    }
}
