//! The route that serves an [`McpServer`] over HTTP. [`Sessions`] limits how many sessions are open.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{MethodRouter, any_service};
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::{SessionId, SessionManager as _};
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use crate::web::mcp::{McpServer, session_of};

/// Beyond this, the least recently used session is evicted. Its client then starts a new one.
const MAX_SESSIONS: usize = 64;

struct Sessions {
    manager: Arc<LocalSessionManager>,
    /// The open sessions, least recently used first.
    by_use: Mutex<VecDeque<SessionId>>,
}

/// Makes the route. It does no checks of its own, so the caller must check the token, the host and the origin.
pub fn route<S: Clone + Send + Sync + 'static>(server: McpServer) -> MethodRouter<S> {
    let mut manager = LocalSessionManager::default();
    // By default, rmcp keeps every result for a minute in case its stream is resumed.
    // With pictures, that takes too much memory.
    manager.session_config.completed_cache_ttl = Duration::ZERO;
    let manager = Arc::new(manager);
    let config = StreamableHttpServerConfig::default().disable_allowed_hosts();
    let service = StreamableHttpService::new(move || Ok(server.clone()), manager.clone(), config);
    let sessions = Arc::new(Sessions { manager, by_use: Mutex::default() });
    any_service(service).layer(middleware::from_fn_with_state(sessions, limit_sessions))
}

async fn limit_sessions(State(sessions): State<Arc<Sessions>>, request: Request, next: Next) -> Response {
    let known = session_of(request.headers()).map(SessionId::from);
    let response = next.run(request).await;
    if let Some(id) = known.or_else(|| session_of(response.headers()).map(SessionId::from)) {
        sessions.note_use(id).await;
    }
    response
}

impl Sessions {
    /// Marks a session as the most recently used, and evicts another if there are too many.
    async fn note_use(&self, id: SessionId) {
        let evicted = {
            let open = self.manager.sessions.read().await;
            let mut by_use = self.by_use.lock();
            by_use.retain(|other| *other != id && open.contains_key(other));
            if open.contains_key(&id) {
                by_use.push_back(id);
            }
            if by_use.len() > MAX_SESSIONS { by_use.pop_front() } else { None }
        };
        if let Some(oldest) = evicted {
            // It fails only if the session has ended meanwhile.
            let _ = self.manager.close_session(&oldest).await;
        }
    }
}
