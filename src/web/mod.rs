//! The operator's page, and the few routes behind it.
//!
//! [`Page`] is the server. Its `Guard` admits each request, and the [`Broadcast`] passes the engine's
//! reports on to the browsers.

mod broadcast;
mod guard;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response, Sse, sse};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use futures::{Stream, stream};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;

use crate::config::WebSettings;
use crate::engine::{Engine, MAX_QUERY_BYTES};
use crate::frame::FileFormat;
use crate::journal::{JournalError, JournalReader};
use crate::mcp;
use crate::message::Image;
use crate::tools::{Style, off_thread, render};
pub use broadcast::Broadcast;
use guard::Guard;

const THUMBNAIL: Style = Style { format: FileFormat::Jpeg, max_side: 640 };
const PAST_RECORDS: u32 = 60;

/// What the page shows.
pub struct Sources {
    pub node: String,
    pub engine: Engine,
    pub broadcast: Arc<Broadcast>,
}

/// The page's server, bound to its port.
pub struct Page {
    listener: TcpListener,
    guard: Arc<Guard>,
}

type Shared = State<Arc<Sources>>;
type Fallible<T> = Result<T, (StatusCode, String)>;

impl Page {
    /// Takes the port, and draws a token.
    pub async fn bind(settings: WebSettings) -> std::io::Result<Self> {
        Ok(Self { listener: TcpListener::bind(settings.address).await?, guard: Arc::new(Guard::new(settings)?) })
    }

    /// The link to open. It holds the token, so it is for the console alone.
    pub fn link(&self) -> String {
        let mut address = self.guard.settings.address;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        format!("http://{address}/?token={}", self.guard.token)
    }

    /// Serves until it is dropped.
    pub async fn serve(self, sources: Sources) -> std::io::Result<()> {
        let html = include_str!("page.html")
            .replace("{nonce}", &self.guard.nonce)
            .replace("{node}", &sources.node)
            .replace("/* page.css */", include_str!("page.css"))
            .replace("/* page.js */", include_str!("page.js"));
        let server = mcp::Server::new(Arc::new(sources.engine.clone()));
        // The guard checks the host and the origin, as for every other route.
        let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
        let mcp =
            StreamableHttpService::new(move || Ok(server.clone()), Arc::new(LocalSessionManager::default()), config);
        let routes = Router::new()
            .route_service("/mcp", mcp)
            .route("/", get(Html(html)))
            .route("/api/events", get(events))
            .route("/api/past", get(past))
            .route("/api/thumbnail", get(thumbnail))
            .route("/api/picture/{digest}", get(picture))
            .route("/api/query", post(query))
            .route("/api/cancel", post(cancel))
            .with_state(Arc::new(sources))
            .layer(DefaultBodyLimit::max(MAX_QUERY_BYTES))
            .layer(middleware::from_fn_with_state(self.guard, guard::admit));
        axum::serve(self.listener, routes).await
    }
}

async fn query(State(page): Shared, text: String) -> Response {
    Json(json!({"id": page.engine.ask_text(&text).id()})).into_response()
}

async fn cancel(State(page): Shared, id: String) {
    match id.trim() {
        "" => page.engine.cancel_queries(|_| true),
        id => page.engine.cancel(id),
    }
}

/// Reports as they come, and the status twice a second. A browser that falls behind is cut off,
/// and catches up from the journal when it connects again.
async fn events(State(page): Shared) -> Sse<impl Stream<Item = Result<sse::Event, Infallible>>> {
    let start = (page.broadcast.subscribe(), tokio::time::interval(Duration::from_millis(500)), page);
    Sse::new(stream::unfold(start, async |(mut reports, mut clock, page)| {
        let (kind, data) = tokio::select! {
            report = reports.recv() => report.ok()?,
            _ = clock.tick() => ("status", json!(page.engine.status()).to_string().into()),
        };
        Some((Ok(sse::Event::default().event(kind).data(&*data)), (reports, clock, page)))
    }))
}

async fn past(State(page): Shared) -> Fallible<Response> {
    Ok(Json(read_journal(&page, |journal| journal.latest(PAST_RECORDS)).await?).into_response())
}

#[derive(Deserialize)]
struct Which {
    camera: String,
}

/// Made only when a browser asks, which it does only while its page is in view.
async fn thumbnail(State(page): Shared, Query(which): Query<Which>) -> Fallible<Response> {
    let newest = page
        .engine
        .cameras()
        .past(Some(&which.camera))
        .map_err(not_found)?
        .pop()
        .ok_or_else(|| not_found("no frame"))?;
    Ok(file(&off_thread(move || render(&newest.frame, THUMBNAIL)).await.map_err(not_found)?))
}

async fn picture(State(page): Shared, Path(digest): Path<String>) -> Fallible<Response> {
    if let Some(image) = page.broadcast.picture(&digest) {
        return Ok(file(&image));
    }
    let stored = read_journal(&page, move |journal| journal.artifact(&digest)).await?;
    let stored = stored.ok_or_else(|| not_found("the picture is no longer kept"))?;
    Ok(([(header::CONTENT_TYPE, stored.mime)], stored.data).into_response())
}

async fn read_journal<T: Default + Send + 'static>(
    page: &Sources,
    read: impl FnOnce(JournalReader) -> Result<T, JournalError> + Send + 'static,
) -> Fallible<T> {
    let Some(path) = page.engine.journal_path().map(ToOwned::to_owned) else { return Ok(T::default()) };
    // Not `off_thread`: a slow disk must not take the workers that answers need.
    let outcome = tokio::task::spawn_blocking(move || JournalReader::open(&path).and_then(read)).await;
    outcome.map_err(not_found)?.map_err(not_found)
}

fn file(image: &Image) -> Response {
    ([(header::CONTENT_TYPE, image.kind().mime())], image.data().clone()).into_response()
}

fn not_found(cause: impl ToString) -> (StatusCode, String) {
    (StatusCode::NOT_FOUND, cause.to_string())
}
