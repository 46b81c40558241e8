//! Serves HTTP with a cap on connections, and closes those that go silent. `axum::serve` does neither.

use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use http_body_util::BodyExt as _;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

/// Far below the usual limit of 1,024 descriptors, which the journal and DDS need too.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// How long a client may take over a request's headers, and how long it may stall in sending or reading a body.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(15);

struct HttpConnection {
    task: AbortOnDropHandle<()>,
    activity: Arc<Mutex<Activity>>,
}

struct Activity {
    /// When its last request began, or else when it was opened.
    since: Instant,
    /// Alive until that request's response has been handed over in full.
    request: Weak<()>,
}

/// Never ends. Dropping it closes all connections.
pub async fn serve(mut listener: TcpListener, routes: Router) {
    let mut connections = Vec::<HttpConnection>::new();
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        connections.retain(|connection| !connection.task.is_finished());
        if connections.len() == MAX_CONNECTIONS {
            // Silent connections must not lock an operator out, so the oldest of them makes room.
            // If all are busy, the new one is closed instead.
            let idle = connections.iter().enumerate().filter_map(|(index, one)| Some((one.idle_since()?, index)));
            let Some((_, oldest)) = idle.min() else { continue };
            let evicted = connections.swap_remove(oldest).task;
            evicted.abort();
            // Its descriptor is free only once it has ended.
            let _ = evicted.await;
        }
        connections.push(HttpConnection::start(stream, routes.clone()));
    }
}

impl HttpConnection {
    fn start(stream: TcpStream, routes: Router) -> Self {
        // The kernel then drops a client that has vanished or stopped reading, with a response under way.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(CLIENT_TIMEOUT));

        let activity = Arc::new(Mutex::new(Activity { since: Instant::now(), request: Weak::new() }));
        let routes = TowerToHyperService::new(routes);
        let service = service_fn({
            let activity = activity.clone();
            move |request| {
                let running = Arc::new(());
                *activity.lock() = Activity { since: Instant::now(), request: Arc::downgrade(&running) };
                let response = routes.call(request);
                async move { response.await.map(|response| response.map(|body| holding(body, running))) }
            }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(CLIENT_TIMEOUT)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        // A connection's error is its client's, such as a timeout or a reset.
        Self { task: AbortOnDropHandle::new(tokio::spawn(async { _ = connection.await })), activity }
    }

    /// `None` while it serves a request.
    fn idle_since(&self) -> Option<Instant> {
        let activity = self.activity.lock();
        (activity.request.strong_count() == 0).then_some(activity.since)
    }
}

/// The same body, which keeps a value alive for as long as it is being sent.
fn holding(body: axum::body::Body, value: Arc<()>) -> axum::body::Body {
    axum::body::Body::new(body.map_err(move |error| {
        let _held = &value;
        error
    }))
}
