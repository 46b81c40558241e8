//! Finding the node, and seeing one query through to its ending.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::bag::Bag;
use crate::engine::{MAX_QUERY_BYTES, Query};
use crate::events::Evidence;
use crate::events::{Event, Incoming, Status, new_id};
use anyhow::{Context, bail, ensure};
use futures::FutureExt;
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::command::delivery::{Delivery, Pictures};
use crate::command::target::TargetOptions;
use crate::command::terminal;
use crate::command::transport::{self, LocalTransport, Transport};

/// How long to wait for the node to confirm a cancellation.
pub const GRACE: Duration = Duration::from_secs(2);

/// The user pressed Ctrl-C, or the process was told to end.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub struct EngineConnection {
    pub transport: Box<dyn Transport>,
    pub bag: Option<Arc<Bag>>,
    wait_s: u32,
    signals: Vec<Signal>,
    /// Only `drop` takes it.
    runtime: Option<Runtime>,
}

impl EngineConnection {
    pub fn open(target: &TargetOptions, wants_pictures: bool) -> anyhow::Result<Self> {
        Self::open_with(target, wants_pictures, &[])
    }

    /// `forced` are parameters that a bag's engine gets, whatever was given.
    pub fn open_with(target: &TargetOptions, wants_pictures: bool, forced: &[(&str, Value)]) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let bag = target.open_bag()?;
        let name = target.bag.as_ref().map_or_else(|| target.node(), |path| path.display().to_string());
        let local = bag
            .clone()
            .map(|bag| LocalTransport::start(name.clone(), target.engine_for(bag, forced)?, &runtime))
            .transpose()?;
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let signals = runtime.block_on(async { kinds.into_iter().map(signal).collect::<Result<_, _>>() })?;
        let transport = match local {
            Some(local) => Box::new(local),
            None => transport::to_node(target, wants_pictures).with_context(|| format!("cannot look for {name}"))?,
        };
        let mut connection = Self { transport, bag, wait_s: target.wait_s, signals, runtime: Some(runtime) };
        if connection.bag.is_none() {
            connection.find()?;
        } else if !target.names_moment() && connection.has_stale_camera() {
            terminal::note("a camera has no current frame at the end of the bag; --at names an earlier moment");
        }
        Ok(connection)
    }

    fn has_stale_camera(&self) -> bool {
        let cameras = self.transport.status().map(|status| status.cameras).unwrap_or_default();
        cameras.iter().any(|camera| camera.is_view && camera.stale.is_some())
    }

    /// The node's name, or the bag's.
    pub fn name(&self) -> &str {
        self.transport.name()
    }

    /// Waits for the node, and returns its status.
    pub fn find(&mut self) -> anyhow::Result<Status> {
        let started = Instant::now();
        let mut has_told = false;
        loop {
            // Listening comes first, as the last status is old if the caller has been waiting for input.
            self.listen()?;
            if let Some(status) = self.transport.status() {
                return Ok(status);
            }
            if started.elapsed().as_secs() >= self.wait_s.max(1).into() {
                bail!("{} was not found in {} s; {}", self.name(), self.wait_s, describe_absence(&*self.transport));
            }
            if started.elapsed() > GRACE && !std::mem::replace(&mut has_told, true) {
                terminal::note(&format!("waiting for {}…", self.name()));
            }
        }
    }

    /// Listens for a moment.
    pub fn listen(&mut self) -> anyhow::Result<Vec<Incoming>> {
        let is_interrupted = self.signals.iter_mut().any(|signal| signal.recv().now_or_never().is_some());
        if is_interrupted { Err(Interrupted.into()) } else { self.transport.listen() }
    }

    /// Sends a query, and returns its ending. `on` gets its other events, and all alerts, pictures and statuses.
    /// If this fails, as on Ctrl-C, the query is cancelled.
    pub fn query(&mut self, mut query: Query, on: impl FnMut(Incoming) -> anyhow::Result<()>) -> anyhow::Result<Event> {
        let id = query.id.get_or_insert_with(new_id).clone();
        let text = serde_json::to_string(&query)?;
        ensure!(
            text.len() <= MAX_QUERY_BYTES,
            "with its files as base64, the query is past the limit of {} MiB",
            MAX_QUERY_BYTES >> 20
        );
        self.transport.ask(&text)?;
        self.follow(&id, on).inspect_err(|_| self.cancel(&id))
    }

    /// Cancels a query or a watch. It waits briefly for the ending, as a message that is published
    /// just before the process exits may never leave it.
    pub fn cancel(&mut self, id: &str) {
        let ends_it =
            |incoming: &Incoming| matches!(incoming, Incoming::Event(event) if event.id == id && event.kind.is_final());
        let started = Instant::now();
        let mut is_over = self.transport.cancel(id).is_err();
        while !is_over && started.elapsed() < GRACE {
            is_over = self.transport.listen().map_or(true, |incoming| incoming.iter().any(ends_it));
        }
    }

    /// Saves the pictures of this evidence, waiting for those that have yet to come.
    pub fn save(&mut self, mut pictures: Pictures, evidence: &[Evidence], folder: &Path) -> anyhow::Result<()> {
        let ended = Instant::now();
        for picture in evidence {
            let file = loop {
                if let Some(file) = pictures.file_of(picture, ended)? {
                    break file;
                }
                for incoming in self.listen()? {
                    if let Incoming::Evidence(file) = incoming {
                        pictures.add(file);
                    }
                }
            };
            terminal::save(folder, &picture.file_name(), &file)?;
        }
        Ok(())
    }

    fn follow(&mut self, id: &str, mut on: impl FnMut(Incoming) -> anyhow::Result<()>) -> anyhow::Result<Event> {
        let mut delivery = Delivery::new(id);
        let mut ending = None;
        loop {
            for incoming in self.listen()? {
                delivery.note(&incoming);
                match incoming {
                    Incoming::Event(event) if event.id != id => {}
                    Incoming::Event(event) if event.kind.is_final() => ending = Some(event),
                    other => on(other)?,
                }
            }
            if let Some(ending) = ending {
                return Ok(ending);
            }
            delivery.check()?;
        }
    }
}

/// What to do about a node that is not found.
pub fn describe_absence(transport: &dyn Transport) -> String {
    match transport.other_nodes().as_slice() {
        [] => transport::how_to_start(),
        others => format!("choose one that is running with --node: {}", others.join(", ")),
    }
}

/// Work on a bag that is still going on must not keep the command from ending.
impl Drop for EngineConnection {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
