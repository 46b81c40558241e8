//! The operator's page, and the routes behind it.
//!
//! The server holds the state: this run's questions and alerts in the `Timeline`, what is unread in
//! the `AlertGroups`, and the token in the `PageLink`. A browser asks for what has changed, in short
//! requests, so it needs no connection of its own that could stall or use up its quota. The `Guard`
//! admits each request, and `connections` and `uploads` limit what clients can take.
//! `static/` has the markup, the styles and the scripts.

mod actions;
mod alert_groups;
mod assets;
mod connections;
mod guard;
mod held_frames;
mod mcp;
mod pictures;
mod state;
mod timeline;
mod uploads;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::blocking::on_own_thread;
use crate::client::Client;
use crate::config::WebSettings;
use crate::engine::Engine;
use crate::events::Listener;
use crate::journal::{Filter, JournalReader, Record, RecordKind, StorageError};
use crate::sensors::PictureBudget;
use alert_groups::{AlertGroups, MAX_UNREAD};
use guard::Guard;
use held_frames::HeldFrames;
use timeline::Timeline;

const UPKEEP_INTERVAL: Duration = Duration::from_secs(10);

/// Each read of the journal takes a thread and descriptors, and goes on if its browser leaves.
static JOURNAL_READS: Semaphore = Semaphore::const_new(8);

/// The page's server, bound to its port.
pub struct Page {
    listener: TcpListener,
    guard: Arc<Guard>,
    timeline: Arc<Timeline>,
    alerts: Arc<AlertGroups>,
    frames: HeldFrames,
}

/// What the routes work with.
struct Site {
    node: String,
    engine: Engine,
    guard: Arc<Guard>,
    timeline: Arc<Timeline>,
    alerts: Arc<AlertGroups>,
    frames: HeldFrames,
}

type SiteState = State<Arc<Site>>;
type Fallible<T> = Result<T, (StatusCode, String)>;

impl Page {
    /// Takes the port, and stores the link.
    pub async fn bind(settings: WebSettings, budget: &PictureBudget) -> std::io::Result<Self> {
        let listener = TcpListener::bind(settings.address).await?;
        let alerts = Arc::new(AlertGroups::open(&settings.folder));
        Ok(Self {
            listener,
            guard: Arc::new(Guard::new(settings)?),
            timeline: Arc::new(Timeline::new(budget)),
            alerts,
            frames: HeldFrames::new(budget),
        })
    }

    /// What must listen to the engine from its start.
    pub fn listeners(&self) -> [Arc<dyn Listener>; 2] {
        [self.timeline.clone(), self.alerts.clone()]
    }

    /// The link to open. It holds the token, so it is for the console alone.
    pub fn url(&self) -> String {
        self.guard.link().urls().next().unwrap_or_default()
    }

    /// Serves the page of the node with this name, until it is dropped.
    pub async fn serve(self, node: String, engine: Engine) {
        let Self { listener, guard, timeline, alerts, frames } = self;
        let mcp = mcp::route(super::mcp::McpServer::new(Client::local(&node, engine.clone())));
        let site = Arc::new(Site { node, engine, guard: guard.clone(), timeline, alerts, frames });
        let only_alerts = Filter { kind: Some(RecordKind::Alert), ..Filter::default() };
        // If the journal is broken, the status says so.
        let earlier = site.read_journal(move |journal| journal.select(&only_alerts, MAX_UNREAD)).await;
        site.alerts.add_earlier(earlier.unwrap_or_default().iter().rev().filter_map(Record::alert));

        let routes = Router::new()
            .route("/mcp", mcp)
            .route("/", get(assets::index))
            .route("/page/{name}", get(assets::script))
            .route("/api/state", get(state::state))
            .route("/api/records", get(state::records))
            .route("/api/camera", get(pictures::camera))
            .route("/api/picture/{digest}", get(pictures::evidence))
            .route("/api/map", get(pictures::map))
            .route("/api/query", post(actions::query))
            .route("/api/cancel", post(actions::cancel))
            .route("/api/pin", post(actions::pin))
            .route("/api/forget-camera", post(actions::forget_camera))
            .route("/api/seen", post(actions::mark_seen))
            .with_state(site.clone())
            .layer(DefaultBodyLimit::disable())
            .layer(middleware::from_fn(uploads::receive))
            .layer(middleware::from_fn_with_state(guard, guard::admit));
        tokio::join!(connections::serve(listener, routes), site.keep_up());
    }
}

impl Site {
    /// What must be done even while no browser asks. It never ends.
    async fn keep_up(&self) {
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            self.frames.expire();
            self.guard.store_link_if_missing();
        }
    }

    /// A journal that is off, or has yet to be made, holds nothing.
    async fn read_journal<T: Default + Send + 'static>(
        &self,
        read: impl FnOnce(JournalReader) -> Result<T, StorageError> + Send + 'static,
    ) -> Result<T, String> {
        let Some(path) = self.engine.journal_path().map(ToOwned::to_owned) else { return Ok(T::default()) };
        // Not `off_thread`: a slow disk must not take the workers that answers need.
        let permit = JOURNAL_READS.acquire().await;
        let reading = on_own_thread(move || {
            let _permit = permit;
            JournalReader::open(&path).and_then(read)
        });
        match reading.await {
            Err(StorageError::Missing { .. }) => Ok(T::default()),
            outcome => outcome.map_err(|error| format!("the journal cannot be read: {error}")),
        }
    }
}
