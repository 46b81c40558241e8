//! The server of the operator's page.
//!
//! A [`Page`] binds the port and serves the routes, which share a [`PageState`]. All state is on the server. A browser
//! polls for changes with short requests, so it needs no long-lived connection, which could stall or use up one of the
//! few that a browser allows per host.
//!
//! A request passes through these, in order:
//!
//! - `connections` accepts connections, up to a limit.
//! - `guard` checks the token, the host and the origin.
//! - `uploads` reads the body, up to a limit.
//!
//! The routes are in:
//!
//! - `assets`: the markup, the styles and the scripts, whose sources are in `static/`.
//! - `state`: the status and the cards.
//! - `pictures`: camera frames, evidence and the map.
//! - `rounds`: inspection rounds and their reports.
//! - `actions`: what an operator can do, such as asking and cancelling.
//! - `mcp`: MCP over HTTP.
//! - `direct`: the connection of the `lookout` command.
//!
//! The state is in:
//!
//! - `timeline`: this run's latest questions and alerts.
//! - `alert_groups`: each watch's unread alerts.
//! - `held_frames`: the frames that an operator can point at.

mod actions;
mod alert_groups;
mod assets;
mod connections;
mod direct;
mod guard;
mod held_frames;
mod mcp;
mod pictures;
mod rounds;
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
use crate::client::EngineClient;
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

/// Limits concurrent reads of the journal. Each takes a thread and file descriptors, and continues even if the browser
/// has dropped its request.
static JOURNAL_READS: Semaphore = Semaphore::const_new(8);

/// The page's server, bound to its port.
pub struct Page {
    listener: TcpListener,
    guard: Arc<Guard>,
    timeline: Arc<Timeline>,
    alerts: Arc<AlertGroups>,
    frames: HeldFrames,
}

/// The state that all routes share.
struct PageState {
    node: String,
    engine: Engine,
    guard: Arc<Guard>,
    timeline: Arc<Timeline>,
    alerts: Arc<AlertGroups>,
    frames: HeldFrames,
}

type SharedPage = State<Arc<PageState>>;
/// A route's result. The error is an HTTP status, with a message for the operator.
type Fallible<T> = Result<T, (StatusCode, String)>;

impl Page {
    /// Binds the port, and stores the link.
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

    /// The listeners to add to the engine before it starts, so that the page misses no report.
    pub fn listeners(&self) -> [Arc<dyn Listener>; 2] {
        [self.timeline.clone(), self.alerts.clone()]
    }

    /// The page's URL. It contains the token, so print it only to the console, and never to a log.
    pub fn url(&self) -> String {
        self.guard.link().urls().next().unwrap_or_default()
    }

    /// Serves the page until this future is dropped. `node` is the name of the node.
    pub async fn serve(self, node: String, engine: Engine) {
        let Self { listener, guard, timeline, alerts, frames } = self;
        let mcp = mcp::route(super::mcp::McpServer::new(EngineClient::local(&node, engine.clone()), None));
        let page = Arc::new(PageState { node, engine, guard: guard.clone(), timeline, alerts, frames });
        let only_alerts = Filter { kind: Some(RecordKind::Alert), ..Filter::default() };
        // An error can be ignored here, as the node's status reports a broken journal.
        let earlier = page.read_journal(move |journal| journal.select(&only_alerts, MAX_UNREAD)).await;
        page.alerts.add_earlier(earlier.unwrap_or_default().iter().rev().filter_map(Record::alert));

        let routes = Router::new()
            .route("/mcp", mcp)
            .route(crate::direct::PAGE_PATH, get(direct::connect))
            .route("/", get(assets::index))
            .route("/page/{name}", get(assets::script))
            .route("/api/state", get(state::state))
            .route("/api/records", get(state::records))
            .route("/api/report", get(state::report))
            .route("/api/camera", get(pictures::camera))
            .route("/api/picture/{digest}", get(pictures::evidence))
            .route("/api/map", get(pictures::map))
            .route("/api/round", get(rounds::show))
            .route("/api/round/report", get(rounds::download))
            .route("/api/query", post(actions::query))
            .route("/api/cancel", post(actions::cancel))
            .route("/api/pin", post(actions::pin))
            .route("/api/forget-camera", post(actions::forget_camera))
            .route("/api/seen", post(actions::mark_seen))
            .with_state(page.clone())
            .layer(DefaultBodyLimit::disable())
            .layer(middleware::from_fn(uploads::receive))
            .layer(middleware::from_fn_with_state(guard, guard::admit));
        tokio::join!(connections::serve(listener, routes), page.run_upkeep());
    }
}

impl PageState {
    /// Does the periodic work that is needed even while no browser is connected. It never returns.
    async fn run_upkeep(&self) {
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            self.frames.expire(&self.engine);
            self.guard.store_link_if_missing();
        }
    }

    /// Runs `read` on the journal. If the journal is turned off or does not exist yet, the result is `T::default()`.
    async fn read_journal<T: Default + Send + 'static>(
        &self,
        read: impl FnOnce(JournalReader) -> Result<T, StorageError> + Send + 'static,
    ) -> Result<T, String> {
        let Some(path) = self.engine.journal_path().map(ToOwned::to_owned) else { return Ok(T::default()) };
        // This avoids `off_thread`, because a slow disk would then tie up the few workers that queries need.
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
