//! The HTTP client for servers that get pictures and secrets.

use std::time::Duration;

use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A client that follows no redirect, and uses no proxy for a server on this machine.
pub fn client_for(url: &Url) -> reqwest::Result<reqwest::Client> {
    // A redirect would carry the secrets and the pictures to a server that nobody named.
    let mut http =
        reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    if is_local {
        http = http.no_proxy();
    }
    if url.scheme() == "http" {
        // Loading the system's certificates takes longer than the rest of the start, and a
        // slim container has none.
        http = http.tls_certs_only([]);
    }
    http.build()
}
