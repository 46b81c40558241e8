//! Builds the HTTP client for servers that are sent pictures and API keys. See [`client_for`].

use std::time::Duration;

use url::{Host, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Builds an HTTP client for `url`. It follows no redirects, and bypasses any proxy if `url` is a loopback address.
pub fn client_for(url: &Url) -> reqwest::Result<reqwest::Client> {
    builder_for(url).build()
}

/// The settings of [`client_for`], for a caller that has more to add.
pub fn builder_for(url: &Url) -> reqwest::ClientBuilder {
    // A redirect would carry the secrets and the pictures to a server that the user did not configure.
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
        // Loading the system's certificates is slow, and a slim container has none.
        // Plain HTTP does not need them.
        http = http.tls_certs_only([]);
    }
    http
}
