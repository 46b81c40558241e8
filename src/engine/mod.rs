//! The whole of lookout without ROS.
//!
//! An [`Engine`] is built from a [`Config`], a [`Clock`] and a [`Source`] of sensor messages. Give
//! it a [`Request`] and it returns a [`QueryHandle`], which has that query's events, its result and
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

mod builder;
mod doctor;
mod handle;
mod operator;
mod queries;
mod sampling;
mod tool_session;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use crate::agent::{Agent, QueryQueue, Settings};
pub use crate::agent::{
    Attachment, Caller, MAX_QUERY_BYTES, Query, Question, Refusal, Request, Spot, Task, ToolRequest, WatchRequest,
};
use crate::bag::Bag;
use crate::clock::{Clock, Time};
use crate::config::{Config, ConfigError, Parameter, Parameters};
use crate::events::{ErrorCode, Failure, ModelStatus, Period, Reporter, Status, WatchStatus};
use crate::journal::Journal;
use crate::past::Past;
use crate::sensors::{Cameras, Source};
use crate::tasks::Tasks;
pub use crate::tools::HeldFrame;
use crate::tools::{Context, Coordinates, PictureCache, ToolDescription};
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
    /// Tells this run from the next.
    run: String,
    clock: Arc<dyn Clock>,
    parameters: Mutex<Parameters>,
    settings: watch::Sender<Arc<Settings>>,
    agent: Agent,
    queue: Arc<QueryQueue>,
    watches: Arc<Watches>,
    for_watches: Arc<Dependencies>,
    pictures: Arc<PictureCache>,
    past: Arc<Past>,
    reporter: Reporter,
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

    /// Begins to build an engine whose present is a moment of a bag. It stores nothing but its index of
    /// the bag, so the parameters of the journal, the memory's size and the standing watches do not apply.
    pub fn builder_for_bag(config: Config, bag: Arc<Bag>, at: Time) -> EngineBuilder {
        EngineBuilder::new(config, Input::Recorded { bag, at })
    }

    /// Begins to build an engine that sees only the photos of its questions. It stores nothing.
    pub fn builder_without_sensors(config: Config) -> EngineBuilder {
        EngineBuilder::new(config, Input::Nothing)
    }

    /// Looks through the engine's bag, up to its moment. It tells each period in which a condition
    /// held, and each in which it could not be judged. It returns the watch's last status.
    pub async fn watch_bag(
        &self,
        request: WatchRequest,
        pace: BagPace,
        tell: impl FnMut(Period),
    ) -> Result<WatchStatus, Failure> {
        let recording =
            self.0.past.recording().ok_or_else(|| Failure::new(ErrorCode::BadQuery, "the engine has no bag"))?;
        watch_recording(self.0.for_watches.clone(), recording, request, pace, tell).await
    }

    /// Takes a request. Whatever it holds, it ends in one answer or one error.
    pub fn ask(&self, request: impl Into<Request>) -> QueryHandle {
        queries::admit(&self.0, Ok(request.into()))
    }

    /// The same for the text of a plain question or a JSON [`Query`].
    pub fn ask_text(&self, text: &str) -> QueryHandle {
        queries::admit(&self.0, Query::parse(text))
    }

    /// Ends a request that a front end could not read, so that its sender and the journal hear why.
    pub fn refuse(&self, refusal: Refusal) -> QueryHandle {
        queries::admit(&self.0, Err(refusal))
    }

    /// Cancels the query or the watch with this id.
    pub fn cancel(&self, id: &str) {
        self.0.queue.cancel(|other| other == id);
        self.0.watches.cancel(id);
    }

    /// Cancels each query whose id is chosen. Watches go on.
    pub fn cancel_queries(&self, is_chosen: impl Fn(&str) -> bool) {
        self.0.queue.cancel(is_chosen);
    }

    /// Starts the lease of a watch afresh.
    pub fn renew_watch(&self, id: &str) {
        self.0.watches.renew(id);
    }

    /// The standing watches.
    pub fn watches(&self) -> Vec<WatchStatus> {
        let mut watches = self.0.watches.status();
        if !self.0.agent.sensors.doubt().is_empty() {
            watches.iter_mut().for_each(|watch| watch.clear = false);
        }
        watches
    }

    /// Uses the tools without a model. Sessions of one name share their pictures.
    pub fn tools(&self, name: &str) -> ToolSession {
        ToolSession::new(self.clone(), name)
    }

    /// The cameras.
    pub fn cameras(&self) -> &Cameras {
        &self.0.agent.sensors.cameras
    }

    /// The engine at a glance.
    pub fn status(&self) -> Status {
        let Inner { agent, run, queue, watches, webhook, journal, .. } = &*self.0;
        let (waiting, running) = queue.length();
        let model = self.0.settings().model.model.clone();
        let outcome = agent.model.last_outcome(&model);
        let mut cameras = self.cameras().status();
        cameras.iter_mut().for_each(|camera| camera.facing = self.facing_of(&camera.topic));
        Status {
            run: run.clone(),
            cameras,
            model: ModelStatus {
                name: agent.model.describe(&model),
                called: outcome.is_some(),
                fault: outcome.and_then(Result::err),
            },
            waiting,
            running,
            watches: self.watches(),
            watch_faults: watches.faults().into_iter().chain(webhook.as_ref().and_then(|hook| hook.fault())).collect(),
            doubt: agent.sensors.doubt().describe(),
            limits: agent.sensors.limits_reached(),
            journal: journal.as_ref().map(|journal| journal.status()),
            memory: self.0.past.status(),
            tools: agent
                .tools
                .offer(&self.0.context(&self.0.settings(), None))
                .iter()
                .map(|tool| tool.name.into())
                .collect(),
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
        settings.system.artifact = self.0.settings().system.artifact.clone();
        self.0.settings.send_replace(Arc::new(settings));
        Ok(())
    }

    /// Ends every query and watch, and waits until each has said so.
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

    /// How the engine's own model gives positions.
    async fn coordinates_of_model(&self, settings: &Settings) -> Coordinates {
        settings.coordinates_of(&settings.model, &self.agent.model).await
    }

    fn describe_tools(&self) -> Vec<ToolDescription> {
        self.agent.tools.describe(&self.context(&self.settings(), None))
    }
}
