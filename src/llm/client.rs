//! The HTTP side of every provider.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{RequestBuilder, Response};
use serde::Deserialize;
use serde_json::json;

use super::arrange::{Rules, arrange};
use super::body::Media;
use super::providers::{Call, Protocol};
use super::response::{json, receive, text};
use super::{Fault, Limits, Model, ModelError, OnText, Provider, Reply, Request, Server};
use crate::http;

/// A model on a server.
pub struct Client {
    server: Server,
    protocol: &'static dyn Protocol,
    http: reqwest::Client,
    /// The name that was last asked for, and the model that the server has confirmed for it.
    confirmed: Mutex<Option<(String, Arc<str>)>>,
}

/// The models of a server, in OpenAI's form or in Ollama's and Gemini's.
#[derive(Deserialize)]
struct ModelList {
    data: Option<Vec<ListedModel>>,
    models: Option<Vec<ListedModel>>,
}

#[derive(Deserialize)]
struct ListedModel {
    id: Option<String>,
    name: Option<String>,
}

#[derive(Default, Deserialize)]
struct OllamaModel {
    capabilities: Option<Vec<String>>,
}

impl Client {
    /// Makes a client. It does not connect until it is used.
    pub fn new(server: Server) -> reqwest::Result<Self> {
        let http = http::client_for(&server.base_url)?;
        Ok(Self { protocol: server.provider.protocol(), http, confirmed: Mutex::default(), server })
    }

    async fn call(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let has_audio = request.messages.iter().any(|message| !message.content().artifact.audios.is_empty());
        if has_audio && !self.limits().audio {
            return Err(ModelError::new(Fault::NoAudio, format!("the provider {} takes none", self.server.provider)));
        }
        let model = self.confirm_model(&request.options.model).await?;
        let response = self.send(self.build(request, &model)).await?;
        receive(self.protocol, response, on_text).await
    }

    fn build(&self, request: Request<'_>, model: &str) -> RequestBuilder {
        let rules = Rules {
            images_in_results: self.protocol.takes_images_in_results(model),
            bridge_after_results: request.needs_bridge,
        };
        let messages = arrange(request.messages, rules);
        let media = Media::new();
        let call =
            Call { request: Request { messages: &messages, ..request }, model, server: &self.server, media: &media };
        let builder = self.protocol.endpoint(&self.http, &call);
        let mut body = self.protocol.body(&call);
        // Providers write what they may leave out as null or an empty list, which servers refuse.
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
        }
        builder.header(CONTENT_TYPE, "application/json").body(media.finish(&body))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, ModelError> {
        let request = match &self.server.key {
            Some(key) => self.protocol.authorise(request, &self.server, key.secret()),
            None => request,
        };
        let response = request.send().await.map_err(|error| {
            let cause = anyhow::Error::from(error.without_url());
            ModelError::new(Fault::Unreachable, format!("{}: {}", self.server.origin(), cause.root_cause()))
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        if status.is_redirection() {
            let detail = format!(
                "HTTP {}: redirects are not followed, so llm.base_url must be the final address",
                status.as_u16()
            );
            return Err(ModelError::new(Fault::Rejected, detail));
        }
        let headers = response.headers().clone();
        let mut error = ModelError::from_server(status.as_u16(), &text(response).await.unwrap_or_default());
        error.retry_after = retry_after(&headers).or(error.retry_after);
        if error.fault == Fault::Busy && headers.get("x-should-retry").is_some_and(|value| value == "false") {
            error.fault = Fault::Rejected;
        }
        if error.fault == Fault::Unauthorized && self.server.key.is_none() {
            error.detail.insert_str(0, "no key was sent, as none is named for this server; ");
        }
        Err(error)
    }

    async fn confirm_model(&self, name: &str) -> Result<Arc<str>, ModelError> {
        if let Some((_, model)) = self.confirmed.lock().as_ref().filter(|(asked, _)| asked == name) {
            return Ok(model.clone());
        }
        let model: Arc<str> = if name.is_empty() { self.only_model().await?.into() } else { name.into() };
        if self.server.provider == Provider::Ollama {
            self.require_vision(&model).await?;
        }
        *self.confirmed.lock() = Some((name.to_owned(), model.clone()));
        Ok(model)
    }

    async fn only_model(&self) -> Result<String, ModelError> {
        let unnamed =
            |detail: String| ModelError::new(Fault::UnknownModel, format!("llm.model is empty, and {detail}"));
        let request = self.protocol.list_models(&self.http, &self.server);
        let request = request.ok_or_else(|| unnamed("the provider lists none".into()))?;
        let list: ModelList = json(self.send(request).await?).await?;
        let entries = list.data.or(list.models).unwrap_or_default();
        match entries.into_iter().filter_map(|entry| entry.id.or(entry.name)).collect::<Vec<_>>().as_slice() {
            [only] => Ok(only.clone()),
            names => Err(unnamed(format!("the server lists {} models: {}", names.len(), names.join(", ")))),
        }
    }

    /// Ollama lets a model without vision answer as if there had been no picture.
    async fn require_vision(&self, model: &str) -> Result<(), ModelError> {
        let request = self.http.post(self.server.url(&["api", "show"])).json(&json!({"model": model}));
        let shown: OllamaModel = match self.send(request).await {
            // A proxy may pass on the chat alone. If it is the model that is missing, the chat says so.
            Err(error) if matches!(error.fault, Fault::UnknownModel | Fault::Rejected) => return Ok(()),
            sent => json(sent?).await.unwrap_or_default(),
        };
        match shown.capabilities {
            Some(abilities) if !abilities.iter().any(|ability| ability == "vision") => {
                Err(ModelError::new(Fault::NoVision, model))
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Model for Client {
    async fn complete(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        self.call(request, on_text).await.map_err(|mut error| {
            // The server may come back with another model.
            *self.confirmed.lock() = None;
            if let Some(key) = &self.server.key {
                error.detail = key.redact(&error.detail);
            }
            error
        })
    }

    fn limits(&self) -> Limits {
        self.protocol.facts().limits
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number =
        |name: &str, per_second: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok();
    let date = || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(date)
}
