//! [`serve`] accepts HTTP connections up to a limit, and closes those that go silent. `axum::serve` does neither.
//!
//! Each [`HttpConnection`] records its [`Activity`], so that an idle one can be evicted when the limit is reached.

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

/// This is far below the usual limit of 1,024 file descriptors, because the journal and DDS need descriptors too.
const MAX_CONNECTIONS: usize = 128;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// How long a client may take to send a request's headers, and how long it may stall in sending or reading a body.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(15);

struct HttpConnection {
    task: AbortOnDropHandle<()>,
    activity: Arc<Mutex<Activity>>,
}

struct Activity {
    /// When the connection's last request began, or when it was opened if it has had none.
    since: Instant,
    /// Has a strong reference until the response to that request has been sent in full.
    request: Weak<()>,
}

/// Serves the routes, and never returns. Dropping the future closes all connections.
pub async fn serve(mut listener: TcpListener, routes: Router) {
    let mut connections = Vec::<HttpConnection>::new();
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        connections.retain(|connection| !connection.task.is_finished());
        if connections.len() == MAX_CONNECTIONS {
            // Silent connections must not lock an operator out, so evict the one that has been idle longest.
            // If all are busy, the new one is closed instead.
            let idle = connections.iter().enumerate().filter_map(|(index, open)| Some((open.idle_since()?, index)));
            let Some((_, oldest)) = idle.min() else { continue };
            let evicted = connections.swap_remove(oldest).task;
            evicted.abort();
            // Wait for the task to end, as its file descriptor stays open until then.
            let _ = evicted.await;
        }
        connections.push(HttpConnection::start(stream, routes.clone()));
    }
}

impl HttpConnection {
    fn start(stream: TcpStream, routes: Router) -> Self {
        // This makes the kernel close the connection if the client vanishes or stops reading during a response.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(CLIENT_TIMEOUT));
        // Otherwise the second piece of a streamed response waits up to 40 ms for the first to be acknowledged.
        let _ = stream.set_nodelay(true);

        let activity = Arc::new(Mutex::new(Activity { since: Instant::now(), request: Weak::new() }));
        let routes = TowerToHyperService::new(routes);
        let service = service_fn({
            let activity = activity.clone();
            move |request| {
                let running = Arc::new(());
                *activity.lock() = Activity { since: Instant::now(), request: Arc::downgrade(&running) };
                let response = routes.call(request);
                async move { response.await.map(|response| response.map(|body| keep_alive_with(body, running))) }
            }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(CLIENT_TIMEOUT)
            .max_buf_size(MAX_HEADER_BYTES)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        // A connection's errors, such as a timeout or a reset, are caused by the client, so they are ignored.
        Self { task: AbortOnDropHandle::new(tokio::spawn(async { _ = connection.await })), activity }
    }

    /// When the connection was last used, or `None` while it is serving a request.
    fn idle_since(&self) -> Option<Instant> {
        let activity = self.activity.lock();
        (activity.request.strong_count() == 0).then_some(activity.since)
    }
}

/// Wraps a body so that it owns `value`, which is therefore dropped only once the body has been sent or abandoned.
fn keep_alive_with(body: axum::body::Body, value: Arc<()>) -> axum::body::Body {
    axum::body::Body::new(body.map_err(move |error| {
        let _held = &value;
        error
    }))
}
