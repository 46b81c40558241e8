//! Builds the HTTP client for servers that are sent pictures and API keys. See [`client_for`].

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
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
        // llama.cpp closes a connection after each stream, although it has offered to keep it. A request that reused
        // it would fail, and without TLS a new one costs next to nothing.
        http = http.pool_max_idle_per_host(0);
    }
    http
}

/// The delay that a response's headers ask for. `Retry-After` holds either seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let duration = |name: &str, units_per_second: f64| {
        let units: f64 = header(name)?.parse().ok()?;
        Duration::try_from_secs_f64(units / units_per_second).ok()
    };
    if let Some(delay) = duration("retry-after-ms", 1000.0).or_else(|| duration("retry-after", 1.0)) {
        return Some(delay);
    }
    let date = httpdate::parse_http_date(header("retry-after")?).ok()?;
    date.duration_since(SystemTime::now()).ok()
}
