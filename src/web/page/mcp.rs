//! MCP over HTTP, with a cap on sessions.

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

/// One more ends the session that was used longest ago. Its client then starts a new one.
const MAX_SESSIONS: usize = 64;

struct Sessions {
    manager: Arc<LocalSessionManager>,
    /// The one that was used last is at the back.
    by_use: Mutex<VecDeque<SessionId>>,
}

/// The route. Whoever mounts it must check the token, the host and the origin.
pub fn route<S: Clone + Send + Sync + 'static>(server: McpServer) -> MethodRouter<S> {
    let mut manager = LocalSessionManager::default();
    // By default, every result is kept for a minute, pictures and all, in case its stream is resumed.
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
    async fn note_use(&self, id: SessionId) {
        let evicted = {
            let open = self.manager.sessions.read().await;
            let mut by_use = self.by_use.lock();
            by_use.retain(|other| *other != id && open.contains_key(other));
            by_use.extend(open.contains_key(&id).then_some(id));
            if by_use.len() > MAX_SESSIONS { by_use.pop_front() } else { None }
        };
        if let Some(oldest) = evicted {
            // It fails only if the session has ended meanwhile.
            let _ = self.manager.close_session(&oldest).await;
        }
    }
}
