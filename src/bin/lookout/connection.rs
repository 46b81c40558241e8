//! Finding the node, and seeing one query through to its ending.

use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use futures::FutureExt;
use lookout::engine::{MAX_QUERY_BYTES, Query};
use lookout::events::{Event, Status, new_id};
use lookout::ros::{Incoming, Interest, NodeClient};
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::terminal;

/// How long to wait for the node to confirm a cancellation.
pub const GRACE: Duration = Duration::from_secs(2);
/// How long a query may take to reach the node, photos and all.
const DELIVERY: Duration = Duration::from_secs(60);
/// On a poor link, an event can come later than a status. After this many statuses that show an idle
/// node, it is taken to be lost.
const MAX_IDLE_STATUSES: usize = 20;

/// Which node to speak to.
pub struct Target {
    pub node: String,
    pub wait_s: u32,
}

/// The user pressed Ctrl-C, or the process was told to end.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub struct Connection {
    pub client: NodeClient,
    signals: Vec<Signal>,
    _runtime: Runtime,
}

impl Connection {
    pub fn open(target: &Target, interest: Interest) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let signals = runtime.block_on(async { kinds.into_iter().map(signal).collect::<Result<_, _>>() })?;
        let client =
            NodeClient::new(&target.node, interest).with_context(|| format!("cannot look for {}", target.node))?;
        let mut connection = Self { client, signals, _runtime: runtime };
        connection.find(target)?;
        Ok(connection)
    }

    /// Waits for the node, and returns its status.
    pub fn find(&mut self, target: &Target) -> anyhow::Result<Status> {
        let started = Instant::now();
        let mut has_told = false;
        loop {
            // Listening comes first, as the last status is old if the caller has been waiting for input.
            self.listen()?;
            if let Some(status) = self.client.status() {
                return Ok(status.clone());
            }
            if started.elapsed().as_secs() >= target.wait_s.max(1).into() {
                bail!("{} was not found in {} s; {}", target.node, target.wait_s, self.advice());
            }
            if started.elapsed() > GRACE && !std::mem::replace(&mut has_told, true) {
                terminal::note(&format!("waiting for {}…", target.node));
            }
        }
    }

    /// Listens for a moment.
    pub fn listen(&mut self) -> anyhow::Result<Vec<Incoming>> {
        let is_interrupted = self.signals.iter_mut().any(|signal| signal.recv().now_or_never().is_some());
        if is_interrupted { Err(Interrupted.into()) } else { self.client.listen() }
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
        self.client.ask(&text)?;
        self.follow(&id, on).inspect_err(|_| self.cancel(&id))
    }

    /// Cancels a query or a watch. It waits briefly for the ending, as a message that is published
    /// just before the process exits may never leave it.
    pub fn cancel(&mut self, id: &str) {
        let ends_it =
            |incoming: &Incoming| matches!(incoming, Incoming::Event(event) if event.id == id && event.kind.is_final());
        let started = Instant::now();
        let mut is_over = self.client.cancel(id).is_err();
        while !is_over && started.elapsed() < GRACE {
            is_over = self.client.listen().map_or(true, |incoming| incoming.iter().any(ends_it));
        }
    }

    fn follow(&mut self, id: &str, mut on: impl FnMut(Incoming) -> anyhow::Result<()>) -> anyhow::Result<Event> {
        let sent = Instant::now();
        let mut has_arrived = false;
        let mut ending = None;
        let mut idle_statuses = 0;
        loop {
            for incoming in self.listen()? {
                has_arrived |= matches!(&incoming, Incoming::Event(event) if event.id == id);
                if let Incoming::Status(status) = &incoming {
                    idle_statuses =
                        if has_arrived && status.waiting + status.running == 0 { idle_statuses + 1 } else { 0 };
                }
                match incoming {
                    Incoming::Event(event) if event.id != id => {}
                    Incoming::Event(event) if event.kind.is_final() => ending = Some(event),
                    other => on(other)?,
                }
            }
            if let Some(ending) = ending {
                return Ok(ending);
            }
            ensure!(
                idle_statuses < MAX_IDLE_STATUSES,
                "the query has ended, but its ending was lost; see `lookout log {id}` on the robot"
            );
            ensure!(has_arrived || sent.elapsed() < DELIVERY, "the query has not reached the node in {DELIVERY:?}");
        }
    }

    fn advice(&self) -> String {
        match self.client.other_nodes().as_slice() {
            [] => format!(
                "start it with `ros2 launch lookout lookout.launch.py`, and check that it has this ROS_DOMAIN_ID ({}) \
                 and that ROS_AUTOMATIC_DISCOVERY_RANGE lets the two meet",
                std::env::var("ROS_DOMAIN_ID").unwrap_or_else(|_| "0".into())
            ),
            others => format!("choose one that is running with --node: {}", others.join(", ")),
        }
    }
}
