//! Where a model is, and the key to it.

use std::fmt;

use serde_json::{Map, Value};
use url::Url;

use super::Provider;

/// How to reach a model server. It is fixed at the start, as it decides where pictures go.
#[derive(Debug, Clone)]
pub struct Server {
    /// The wire protocol.
    pub provider: Provider,
    /// The server's address.
    pub base_url: Url,
    /// The key, which goes to `base_url` and nowhere else.
    pub key: Option<ApiKey>,
    /// Whether it is the provider's own, rather than one that speaks its protocol.
    pub is_providers_own: bool,
    /// Merged into each request.
    pub extra_body: Map<String, Value>,
}

/// Which model on the server to ask, and how.
#[derive(Debug, Clone, PartialEq)]
pub struct ModelOptions {
    /// The model's name. If it is empty, the server is asked for its only one.
    pub model: String,
    /// A cap on the tokens of one reply.
    pub max_tokens: Option<u32>,
    /// The sampling temperature. `None` leaves it to the server.
    pub temperature: Option<f64>,
    /// Whether the same request should get the same reply. Unless a temperature is set, zero is then
    /// sent, if the model takes one.
    pub is_steady: bool,
    /// `None` leaves it to the server.
    pub thinking: Option<Thinking>,
    /// The context size to ask of Ollama.
    pub context_tokens: u32,
}

/// How much a model reasons before it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Thinking {
    Off,
    Low,
    Medium,
    High,
}

impl Default for ModelOptions {
    /// The server's only model, with the server's own settings.
    fn default() -> Self {
        Self {
            model: String::new(),
            max_tokens: None,
            temperature: None,
            is_steady: false,
            thinking: None,
            context_tokens: 16_384,
        }
    }
}

impl Thinking {
    /// The name that most providers have for it.
    pub(super) fn effort(self) -> &'static str {
        match self {
            Self::Off => "none",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

/// A secret. It prints as the name of the variable that it came from.
#[derive(Clone)]
pub struct ApiKey {
    variable: String,
    secret: String,
}

impl Server {
    /// A server of this protocol at this address, with no key.
    pub fn new(provider: Provider, base_url: Url) -> Self {
        Self { provider, base_url, key: None, is_providers_own: false, extra_body: Map::new() }
    }

    /// The server, without the parts of its URL that may be private.
    pub fn origin(&self) -> String {
        self.base_url.origin().ascii_serialization()
    }

    /// `base_url` with more path segments.
    pub(super) fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base_url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// As [`Self::url`], but beside a final `/v1`.
    pub(super) fn root_url(&self, segments: &[&str]) -> Url {
        let mut base_url = self.base_url.clone();
        base_url.set_path(self.base_url.path().trim_end_matches('/').trim_end_matches("/v1"));
        Self { base_url, ..self.clone() }.url(segments)
    }

    /// As [`Self::url`], under `/v1` unless `base_url` already ends in a version.
    pub(super) fn versioned_url(&self, segments: &[&str]) -> Url {
        let last = self.base_url.path().trim_end_matches('/').rsplit('/').next();
        if last.is_some_and(|last| last.starts_with("v1")) {
            self.url(segments)
        } else {
            self.url(&[&["v1"], segments].concat())
        }
    }
}

impl ApiKey {
    /// A key with the name of its variable; `None` if it is blank or cannot be sent in a header.
    pub fn new(variable: &str, secret: &str) -> Option<Self> {
        let secret = secret.trim();
        let is_usable = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
        is_usable.then(|| Self { variable: variable.to_owned(), secret: secret.to_owned() })
    }

    pub(super) fn secret(&self) -> &str {
        &self.secret
    }

    /// Takes the key out of a server's words, also where they quote it as JSON or in a URL.
    pub(super) fn redact(&self, text: &str) -> String {
        let in_json = self.secret.replace('/', "\\/");
        let in_url: String = url::form_urlencoded::byte_serialize(self.secret.as_bytes()).collect();
        [&self.secret, &in_json, &in_url].into_iter().fold(text.to_owned(), |text, form| text.replace(form, "[key]"))
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${}", self.variable)
    }
}
