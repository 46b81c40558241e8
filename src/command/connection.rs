//! An [`EngineConnection`] gives a command its [`EngineClient`], and runs the
//! client's work until the user interrupts it.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::target::TargetOptions;
use super::{ask, files, terminal};
use crate::bag::Bag;
use crate::client::{EngineClient, SentQuery};
use crate::engine::{Engine, EngineBuilder, Query};
use crate::events::{Answer, Evidence, Status};

/// After this long, the user is told that the node has yet to be found.
const SLOW_TO_FIND: Duration = Duration::from_secs(2);

/// The user pressed Ctrl-C, or the process was told to end.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub struct EngineConnection {
    pub client: EngineClient,
    /// The bag, if the engine works on one.
    pub bag: Option<Arc<Bag>>,
    /// The engine, if it runs inside the command.
    pub engine: Option<Engine>,
    signals: RefCell<Vec<Signal>>,
    /// It is an `Option` so that `drop` can take it, and shut it down without waiting.
    runtime: Option<Runtime>,
}

impl EngineConnection {
    /// Starts an engine on the bag, or waits for the node.
    pub fn open(target: &TargetOptions, wants_pictures: bool) -> anyhow::Result<Self> {
        Self::open_with(target, wants_pictures, &[])
    }

    /// Like [`Self::open`]. A question with a photo needs no robot, so if there is none, the command answers it itself.
    pub fn open_for_question(target: &TargetOptions, wants_pictures: bool, has_photo: bool) -> anyhow::Result<Self> {
        if !has_photo || target.bag.is_some() || target.names_node() || target.link().is_some() {
            return Self::open(target, wants_pictures);
        }
        if !target.has_parameters() {
            match Self::open(target, wants_pictures) {
                Err(error) if !error.is::<Interrupted>() => {
                    terminal::note(&format!("{error:#}\nAsking about the photo alone."))
                }
                opened => return opened,
            }
        }
        Self::connect(target, wants_pictures, None, Some(Engine::builder_without_sensors(target.config(&[])?)))
    }

    /// `forced` are parameters that a bag's engine gets, whatever the user has given.
    pub fn open_with(target: &TargetOptions, wants_pictures: bool, forced: &[(&str, Value)]) -> anyhow::Result<Self> {
        let connection = Self::start(target, wants_pictures, forced)?;
        let status = connection.find()?;
        let has_stale_camera = status.cameras.iter().any(|camera| camera.is_view && camera.stale.is_some());
        if connection.bag.is_some() && !target.names_moment() && has_stale_camera {
            terminal::note("a camera has no current frame at the end of the bag; --at names an earlier moment");
        }
        Ok(connection)
    }

    /// As [`Self::open_with`], but it does not wait for the node.
    pub fn start(target: &TargetOptions, wants_pictures: bool, forced: &[(&str, Value)]) -> anyhow::Result<Self> {
        let bag = target.open_bag()?;
        let engine = bag.clone().map(|bag| target.engine_for(bag, forced)).transpose()?;
        Self::connect(target, wants_pictures, bag, engine)
    }

    /// Starts an engine inside the command, or without one connects to the node.
    fn connect(
        target: &TargetOptions,
        wants_pictures: bool,
        bag: Option<Arc<Bag>>,
        engine: Option<EngineBuilder>,
    ) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let engine = engine.map(|engine| runtime.block_on(engine.start())).transpose()?;
        // The signals are caught only from here on.
        // Opening a bag blocks, so during that Ctrl-C must end the process at once.
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let signals = runtime.block_on(async { kinds.into_iter().map(signal).collect::<Result<_, _>>() })?;
        let client = match engine.clone() {
            Some(engine) => {
                EngineClient::local(target.bag.as_deref().unwrap_or("lookout".as_ref()).display().to_string(), engine)
            }
            None => runtime.block_on(async { target.client_of_node(wants_pictures) })?,
        };
        Ok(Self { client, bag, engine, signals: RefCell::new(signals), runtime: Some(runtime) })
    }

    /// Runs some work to its end. On Ctrl-C it drops the work, and fails with [`Interrupted`].
    pub fn run<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let mut signals = self.signals.borrow_mut();
        let any_signal = futures::future::select_all(signals.iter_mut().map(|signal| signal.recv().boxed()));
        self.runtime.as_ref().expect("only `drop` takes it").block_on(async {
            tokio::select! {
                biased;
                _ = any_signal => Err(Interrupted.into()),
                outcome = work => outcome,
            }
        })
    }

    /// Waits for the node, and returns its status.
    pub fn find(&self) -> anyhow::Result<Status> {
        self.run(async {
            let mut finding = std::pin::pin!(self.client.find());
            if let Ok(outcome) = tokio::time::timeout(SLOW_TO_FIND, &mut finding).await {
                return outcome;
            }
            terminal::note(&format!("waiting for {}…", self.client.name()));
            finding.await
        })
    }

    /// Sends a query, and waits for its answer.
    pub fn answer(&self, query: Query) -> anyhow::Result<Answer> {
        ask::answer_of(self.run(self.client.ask(query))?)
    }

    /// Saves the pictures of a query that has ended.
    pub fn save(&self, query: &mut SentQuery, evidence: &[Evidence], folder: &Path) -> anyhow::Result<()> {
        for picture in evidence {
            files::save(folder, &picture.file_name(), &self.run(query.file_of(picture))?)?;
        }
        Ok(())
    }
}

impl Drop for EngineConnection {
    fn drop(&mut self) {
        self.client.close();
        // Neither a read of standard input nor work on a bag may keep the command from ending.
        if let Some(runtime) = self.runtime.take() {
            if let Some(engine) = self.engine.as_ref().filter(|engine| engine.journal_path().is_some()) {
                runtime.block_on(engine.stop());
            }
            runtime.shutdown_background();
        }
    }
}
