//! Access control for the page. The middleware [`admit`] has the [`Guard`] check each request.
//!
//! A request must have the token, be addressed to one of the node's own host names, and not come from another site.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use url::{Host, Url};

use crate::config::WebSettings;
use crate::web::link::{LINK_FILE, PageLink, random_token};

/// Knows the page's token and host names, and checks requests against them.
pub struct Guard {
    settings: WebSettings,
    /// The link as it was last read. It remains in force if the file cannot be read.
    link: Mutex<PageLink>,
    /// The nonce of the content security policy. Only the page's own scripts and styles have it, so no others run.
    pub nonce: String,
}

impl Guard {
    /// Stores the link for these settings, and makes a new nonce.
    pub fn new(settings: WebSettings) -> std::io::Result<Self> {
        Ok(Self { link: Mutex::new(PageLink::open(&settings)?), settings, nonce: random_token()? })
    }

    /// The current link. Its file is read on every call, because `lookout link --new` may have replaced the token.
    pub fn link(&self) -> PageLink {
        let mut link = self.link.lock();
        if let Ok(stored) = PageLink::read(&self.settings.folder) {
            *link = stored;
        }
        link.clone()
    }

    /// Writes the link's file if there is none, as when the disk was full when the node started.
    pub fn store_link_if_missing(&self) {
        if !self.settings.folder.join(LINK_FILE).exists() {
            // `PageLink::open` has logged the first failure, and repeating it would only fill the log.
            let _ = self.link().write(&self.settings.folder);
        }
    }

    /// The current token.
    pub fn token(&self) -> String {
        self.link().token
    }

    /// Says why a request may not be served.
    pub fn check(&self, request: &Request) -> Result<(), (StatusCode, &'static str)> {
        let header = |name: HeaderName| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(header::HOST).unwrap_or_default();
        if !self.is_own_host(host) {
            return Err((StatusCode::FORBIDDEN, "This host name is not the node's. Add it to web.hosts."));
        }
        if header(header::ORIGIN)
            .is_some_and(|origin| origin.split_once("://").is_none_or(|(_, origin)| origin != host))
        {
            return Err((StatusCode::FORBIDDEN, "Requests from other sites are refused."));
        }
        let query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let in_query = query.into_owned().find(|(name, _)| name == "token").map(|(_, token)| token);
        let token =
            header(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")).or(in_query.as_deref());
        if !bool::from(token.unwrap_or_default().as_bytes().ct_eq(self.token().as_bytes())) {
            let advice = "The token is missing or wrong. Run `lookout link` on the robot to get the link.";
            return Err((StatusCode::UNAUTHORIZED, advice));
        }
        Ok(())
    }

    /// Whether a `Host` header names this node. This guards against DNS rebinding, in which another site points its own
    /// host name at this machine.
    fn is_own_host(&self, host: &str) -> bool {
        let Ok(url) = Url::parse(&format!("http://{host}")) else { return false };
        let bound = self.settings.address.ip();
        let is_bound = |address: IpAddr| bound.is_unspecified() || address == bound || address.is_loopback();
        let is_listed =
            self.settings.hosts.iter().any(|name| url.host_str().is_some_and(|host| name.eq_ignore_ascii_case(host)));
        match url.host() {
            _ if is_listed => true,
            Some(Host::Ipv4(address)) => is_bound(address.into()),
            Some(Host::Ipv6(address)) => is_bound(address.into()),
            host => host == Some(Host::Domain("localhost")),
        }
    }
}

/// Checks each request before it reaches a route, and adds the security headers to the route's response.
pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => return refusal.into_response(),
    };
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{0}'; worker-src 'self'; style-src 'nonce-{0}'; \
         img-src data: blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        guard.nonce
    );
    response.headers_mut().extend([
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_str(&policy).expect("the policy is ASCII")),
        (header::REFERRER_POLICY, HeaderValue::from_static("no-referrer")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    ]);
    response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}
