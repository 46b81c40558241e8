//! The one way in which the command, MCP and `eval` speak to an engine, wherever that runs.
//!
//! An [`EngineClient`] sends a [`Query`], and gets a [`SentQuery`] from which it reads the events, the ending and the
//! pictures. It reaches the engine through a [`Transport`]: [`LocalEngine`] for an engine in this process, as on a
//! bag; `direct::DirectNode` for a node's socket or page; or `ros::remote_node` for a node's topics. The last two share
//! [`RemoteState`].

mod local;
mod remote_state;
mod sent_query;
mod watches;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::engine::{Engine, MAX_QUERY_BYTES, Query};
use crate::events::{Alert, Event, EventKind, Status, new_id};
use crate::tools::ToolDescription;
pub use local::LocalEngine;
pub use remote_state::{CLOSE_TIMEOUT, MAX_SILENCE, RemoteState};
pub use sent_query::SentQuery;
pub use watches::{fresh_status, receive};

/// How often the transport is asked whether it has found the engine.
const FIND_INTERVAL: Duration = Duration::from_millis(1);

/// Something that is heard from an engine.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "few are held at once")]
pub enum Incoming {
    Event(Event),
    Alert(Alert),
    /// The file of a picture. Its digest tells whose evidence it is.
    #[serde(skip)]
    Picture(Bytes),
    Status(Status),
}

/// All that is heard from some moment on. An error means that the node has gone silent, has been restarted, or
/// shares its name with another. Whatever the reader was waiting for will then not come.
pub type Inbox = BoxStream<'static, anyhow::Result<Incoming>>;

/// A way to reach an engine.
pub trait Transport: Send + Sync {
    /// The node's name, or the bag's.
    fn name(&self) -> String;

    /// The engine's last status, or `None` while a query would not reach it. It fails if the node is not safe to
    /// use, as when two nodes have its name.
    fn status(&self) -> anyhow::Result<Option<Status>>;

    /// What the user can do about an engine that is not found.
    fn advice_if_absent(&self) -> String;

    /// The tools that can work now, if the transport knows them without sending a query.
    fn tools(&self) -> Option<Vec<ToolDescription>>;

    /// Sends a query as JSON. The inbox has its events and pictures, and may have those of other queries too.
    fn send(&self, id: &str, json: &str) -> anyhow::Result<Inbox>;

    /// Begins to listen for alerts and statuses.
    fn listen(&self) -> Inbox;

    /// Cancels a query or a watch.
    fn cancel(&self, id: &str);

    /// Renews the lease of a watch.
    fn renew(&self, id: &str) -> anyhow::Result<()>;

    /// Lets go of the connection, having cancelled the queries that would outlive this process.
    /// It may block for a moment.
    fn close(&self);
}

/// Sends queries to an engine, and follows them. Its clones share the connection.
#[derive(Clone)]
pub struct EngineClient {
    transport: Arc<dyn Transport>,
    /// How long [`Self::find`] waits for the engine.
    find_timeout: Duration,
    tools: Arc<Mutex<KnownTools>>,
}

/// The last list of tools that we got. We ask again only if the node has restarted, or its status names other tools.
#[derive(Default)]
struct KnownTools {
    run_and_names: (String, Vec<String>),
    descriptions: Vec<ToolDescription>,
}

impl EngineClient {
    pub fn new(transport: impl Transport + 'static, find_timeout: Duration) -> Self {
        Self { transport: Arc::new(transport), find_timeout, tools: Arc::default() }
    }

    /// A client of an engine in this process.
    pub fn local(name: impl Into<String>, engine: Engine) -> Self {
        Self::new(LocalEngine { name: name.into(), engine }, Duration::ZERO)
    }

    /// The node's name, or the bag's.
    pub fn name(&self) -> String {
        self.transport.name()
    }

    /// The engine's last status. It fails, with the cause, while the engine cannot be reached.
    pub fn status(&self) -> anyhow::Result<Status> {
        self.transport.status()?.with_context(|| {
            format!("{} is not running, or cannot be reached; {}", self.name(), self.transport.advice_if_absent())
        })
    }

    /// Waits until a query would reach the engine, and returns its status.
    pub async fn find(&self) -> anyhow::Result<Status> {
        let deadline = Instant::now() + self.find_timeout.max(Duration::from_secs(1));
        loop {
            if let Some(status) = self.transport.status()? {
                return Ok(status);
            }
            if Instant::now() >= deadline {
                let advice = self.transport.advice_if_absent();
                bail!("{} was not found in {} s; {advice}", self.name(), self.find_timeout.as_secs());
            }
            tokio::time::sleep(FIND_INTERVAL).await;
        }
    }

    /// Sends a query. It gets a new id unless it has one.
    pub fn send(&self, mut query: Query) -> anyhow::Result<SentQuery> {
        let id = query.id.get_or_insert_with(new_id).clone();
        let json = serde_json::to_string(&query)?;
        ensure!(
            json.len() <= MAX_QUERY_BYTES,
            "with its files as base64, the query is past the limit of {} MiB",
            MAX_QUERY_BYTES >> 20
        );
        let inbox = self.transport.send(&id, &json)?;
        Ok(SentQuery::new(id, inbox, self.transport.clone()))
    }

    /// Sends a query, and waits for its ending.
    pub async fn ask(&self, query: Query) -> anyhow::Result<Event> {
        self.send(query)?.ending().await
    }

    /// The tools that can work now.
    pub async fn tools(&self) -> anyhow::Result<Vec<ToolDescription>> {
        if let Some(tools) = self.transport.tools() {
            return Ok(tools);
        }
        let status = self.find().await?;
        let run_and_names = (status.run, status.tools);
        if self.tools.lock().run_and_names != run_and_names {
            let listed = self.ask(Query { tools: Some(true), ..Query::default() }).await;
            // If this query fails, as when the queue is full, the last list is better than none.
            if let Ok(Event { kind: EventKind::Answer(answer), .. }) = listed {
                let descriptions = serde_json::from_value(answer.json.unwrap_or_default())?;
                *self.tools.lock() = KnownTools { run_and_names, descriptions };
            }
        }
        Ok(self.tools.lock().descriptions.clone())
    }

    /// Begins to listen for alerts and statuses.
    pub fn listen(&self) -> Inbox {
        self.transport.listen()
    }

    /// Cancels a query or a watch.
    pub fn cancel(&self, id: &str) {
        self.transport.cancel(id);
    }

    /// Renews the lease of a watch.
    pub fn renew(&self, id: &str) -> anyhow::Result<()> {
        self.transport.renew(id)
    }

    /// Call this before the process exits, or a cancellation that was just sent may never leave it.
    pub fn close(&self) {
        self.transport.close();
    }
}
