//! The settings of a call.
//!
//! A [`Server`] says where requests go, and with which [`ApiKey`]. [`ModelOptions`] choose a model on that server, and
//! how it samples and how much it [thinks](Thinking). They may differ for each request.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde_json::{Map, Value};
use url::Url;

use super::Provider;

/// How to reach a model server. A [`Client`](crate::Client) keeps one for life, as it decides where pictures are sent.
#[derive(Debug, Clone)]
pub struct Server {
    /// The wire protocol.
    pub provider: Provider,
    /// The server's address.
    pub base_url: Url,
    /// The key, which goes to `base_url` and nowhere else.
    pub key: Option<ApiKey>,
    /// Whether this is the provider's own server, rather than another that speaks its protocol. If so, and the URL is
    /// HTTPS, we trust it not to drop images silently, and skip the vision check.
    pub is_providers_own: bool,
    /// Extra fields for the body of each request, applied as a JSON Merge Patch. A null removes a field.
    pub extra_body: Map<String, Value>,
}

/// Which model on the server to ask, and how.
#[derive(Debug, Clone, PartialEq)]
pub struct ModelOptions {
    /// The model's name. If it is empty, the server must list exactly one model, and that one is used.
    pub model: String,
    /// A cap on the tokens of one reply.
    pub max_tokens: Option<u32>,
    /// The sampling temperature. `None` leaves it to the server.
    pub temperature: Option<f64>,
    /// Whether replies should be as repeatable as possible.
    /// If so, and `temperature` is `None`, a temperature of zero is sent to models that accept one.
    pub is_steady: bool,
    /// How much the model reasons before it answers. `None` leaves it to the server.
    pub thinking: Option<Thinking>,
    /// The context size to ask for. Only [`Provider::Ollama`] uses it.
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
    /// What to try if a server refuses this level, nearest first. `None` leaves thinking to the server.
    pub(super) fn substitutes(self) -> [Option<Self>; 3] {
        let [nearest, next] = match self {
            Self::Off => [Self::Low, Self::Medium],
            Self::Low => [Self::Medium, Self::High],
            Self::Medium => [Self::Low, Self::High],
            Self::High => [Self::Medium, Self::Low],
        };
        [Some(nearest), Some(next), None]
    }

    pub(super) fn name(self) -> &'static str {
        if self == Self::Off { "off" } else { self.effort() }
    }

    /// The name that most providers use for this level of reasoning effort.
    pub(super) fn effort(self) -> &'static str {
        match self {
            Self::Off => "none",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

/// An API key. Its `Debug` output shows the variable or the file that it came from, and never the secret.
#[derive(Clone)]
pub struct ApiKey {
    origin: KeyOrigin,
    secret: String,
}

#[derive(Clone)]
enum KeyOrigin {
    Variable(String),
    File(PathBuf),
}

impl Server {
    /// A server of this protocol at this address, with no key.
    pub fn new(provider: Provider, base_url: Url) -> Self {
        Self { provider, base_url, key: None, is_providers_own: false, extra_body: Map::new() }
    }

    /// The server's scheme, host and port. This is safe to log, unlike the rest of the URL, which may hold secrets.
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

    /// As [`Self::url`], but first removes a trailing `/v1` from `base_url`.
    pub(super) fn root_url(&self, segments: &[&str]) -> Url {
        let mut base_url = self.base_url.clone();
        base_url.set_path(self.base_url.path().trim_end_matches('/').trim_end_matches("/v1"));
        Self { base_url, ..self.clone() }.url(segments)
    }

    /// As [`Self::url`], but inserts `/v1` unless `base_url` already ends in a version such as `v1` or `v1beta`.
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
    /// Wraps the `secret` that was read from `variable`. Returns `None` if it is blank or cannot be sent in a header.
    pub fn new(variable: &str, secret: &str) -> Option<Self> {
        Self::checked(KeyOrigin::Variable(variable.to_owned()), secret)
    }

    /// The key that a file holds. The file is read again for each call, so that a key which expires can be replaced.
    pub fn in_file(path: &Path) -> io::Result<Self> {
        let key = Self::checked(KeyOrigin::File(path.to_owned()), &std::fs::read_to_string(path)?);
        key.ok_or_else(|| io::Error::other("it must hold the key, and nothing else"))
    }

    fn checked(origin: KeyOrigin, secret: &str) -> Option<Self> {
        let secret = secret.trim_start_matches('\u{feff}').trim();
        let is_usable = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
        is_usable.then(|| Self { origin, secret: secret.to_owned() })
    }

    /// The key that its file holds now. It is `None` for a variable's key, and while the file is being replaced.
    pub(super) fn renewed(&self) -> Option<Self> {
        match &self.origin {
            KeyOrigin::Variable(_) => None,
            KeyOrigin::File(path) => Self::in_file(path).ok(),
        }
    }

    pub(super) fn secret(&self) -> &str {
        &self.secret
    }

    /// Replaces the key in a server's message with `[key]`, also where it is escaped for JSON or for a URL.
    pub(super) fn redact(&self, text: &str) -> String {
        let in_json = self.secret.replace('/', "\\/");
        let in_url: String = url::form_urlencoded::byte_serialize(self.secret.as_bytes()).collect();
        text.replace(&self.secret, "[key]").replace(&in_json, "[key]").replace(&in_url, "[key]")
    }
}

impl fmt::Debug for ApiKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            KeyOrigin::Variable(name) => write!(f, "${name}"),
            KeyOrigin::File(path) => path.display().fmt(f),
        }
    }
}
