//! The HTTP side of every provider.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{RequestBuilder, Response};
use serde::Deserialize;

use super::arrange::{Rules, arrange};
use super::body::Media;
use super::partial_reply::PartialReply;
use super::providers::{ArrangedRequest, Protocol};
use super::response::{json, receive, text};
use super::vision::{RequestKind, Vision};
use super::{Fault, Limits, Model, ModelError, ModelOptions, OnText, Provider, Reply, Request, Server};
use crate::http;

/// The server may be given another model under the same name at any time.
const RECHECK_AFTER: Duration = Duration::from_secs(3600);
/// An operator who is told that the model cannot see will soon change it.
const RECHECK_BLIND_AFTER: Duration = Duration::from_secs(30);
const MAX_MODELS: usize = 16;

/// A model on a server.
pub struct Client {
    pub(super) server: Server,
    protocol: &'static dyn Protocol,
    pub(super) http: reqwest::Client,
    /// By the name that was asked for.
    served: Mutex<HashMap<String, ServedModel>>,
}

/// What is known of a model on the server.
#[derive(Clone)]
pub struct ServedModel {
    name: String,
    /// What is known without a test.
    vision: Vision,
    /// What tests have shown, where that is not known.
    tested: HashMap<RequestKind, Vision>,
    is_on_ollama: bool,
    takes_temperature: bool,
    /// When it was found.
    since: Instant,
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

impl ServedModel {
    fn is_current(&self) -> bool {
        let is_blind = self.tested.values().chain([&self.vision]).any(|vision| *vision == Vision::Blind);
        self.since.elapsed() < if is_blind { RECHECK_BLIND_AFTER } else { RECHECK_AFTER }
    }

    fn vision_in(&self, kind: RequestKind) -> Vision {
        *self.tested.get(&kind).unwrap_or(&self.vision)
    }

    fn check_vision(&self, kind: RequestKind) -> Result<(), ModelError> {
        let name = &self.name;
        let detail = match (self.vision_in(kind), kind) {
            (Vision::Sees | Vision::Unknown, _) => return Ok(()),
            _ if self.vision == Vision::Blind => name.clone(),
            (_, RequestKind::Plain) => format!("the server drops the pictures for {name}"),
            (_, RequestKind::WithSchema) => {
                format!("the server drops the pictures for {name}, at least under a schema")
            }
            (_, RequestKind::WithTools) => format!(
                "the server drops the pictures for {name}; if it does so only when tools are offered, which `lookout \
                 doctor` tests, set tools.enabled to false"
            ),
        };
        Err(ModelError::new(Fault::NoVision, detail))
    }
}

impl Client {
    /// Makes a client. It does not connect until it is used.
    pub fn new(server: Server) -> reqwest::Result<Self> {
        let http = http::client_for(&server.base_url)?;
        Ok(Self { protocol: server.provider.protocol(), http, served: Mutex::default(), server })
    }

    async fn call(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let has_audio = request.messages.iter().any(|message| !message.content().artifact.audios.is_empty());
        if has_audio && !self.limits().audio {
            return Err(ModelError::new(Fault::NoAudio, format!("the provider {} takes none", self.server.provider)));
        }
        let mut model = self.find_model(&request.options.model).await?;
        let has_pictures = request.messages.iter().any(|message| !message.content().artifact.images.is_empty());
        if has_pictures && model.vision == Vision::Blind && model.is_on_ollama {
            // Asking again costs little, and the model may just have been replaced.
            model.vision = self.ask_ollama(&model.name).await.unwrap_or(Vision::Blind);
        }
        let kind = RequestKind::of(&request);
        if has_pictures {
            model.check_vision(kind)?;
        }
        let is_steadied = request.options.is_steady && request.options.temperature.is_none();
        let mut reply = match self.exchange(request, &model, on_text).await {
            Err(error) if is_steadied && model.takes_temperature && error.detail.contains("temperature") => {
                model.takes_temperature = false;
                self.exchange(request, &model, on_text).await
            }
            outcome => outcome,
        }?;
        if has_pictures && model.vision_in(kind) == Vision::Unknown {
            // A test that fails proves nothing, and must not cost the answer. After a passing fault, it is repeated.
            let vision = self.judge_vision(&model, request, reply.usage).await.unwrap_or_else(|error| {
                let may_pass = matches!(error.fault, Fault::Busy | Fault::Loading | Fault::Unreachable | Fault::Cut);
                if may_pass { Vision::Unknown } else { Vision::Sees }
            });
            model.tested.insert(kind, vision);
            model.since = Instant::now();
        }
        self.served.lock().insert(request.options.model.clone(), model.clone());
        if has_pictures {
            model.check_vision(kind)?;
        }
        reply.note_token_limit(request.options.max_tokens);
        reply.into_reply(request.tools, on_text)
    }

    /// One request, and all that came back for it.
    pub(super) async fn exchange(
        &self,
        request: Request<'_>,
        model: &ServedModel,
        on_text: OnText<'_>,
    ) -> Result<PartialReply, ModelError> {
        receive(self.protocol, self.send(self.build(request, model)).await?, on_text).await
    }

    fn build(&self, request: Request<'_>, model: &ServedModel) -> RequestBuilder {
        let rules = Rules {
            images_in_results: self.protocol.takes_images_in_results(&model.name),
            bridge_after_results: request.needs_bridge,
            has_tools: !request.tools.is_empty(),
            numbers_captions: model.is_on_ollama || self.server.provider == Provider::Ollama,
        };
        let messages = arrange(request.messages, rules);
        let schema = request.schema.and_then(|schema| self.protocol.schema_dialect(&self.server).fit(schema));
        let steady = (request.options.is_steady && model.takes_temperature).then_some(0.0);
        let options = ModelOptions { temperature: request.options.temperature.or(steady), ..request.options.clone() };
        let request = Request { messages: &messages, schema: schema.as_ref(), options: &options, ..request };
        let media = Media::new();
        let call = ArrangedRequest { request, model: &model.name, server: &self.server, media: &media };
        let builder = self.protocol.endpoint(&self.http, &call);
        let mut body = self.protocol.body(&call);
        // Providers write what they may leave out as null or an empty list, which servers refuse.
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
        }
        json_patch::merge(&mut body, &self.server.extra_body.clone().into());
        builder.header(CONTENT_TYPE, "application/json").body(media.finish(&body))
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, ModelError> {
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
        // Bedrock names its errors only here.
        if headers.get("x-amzn-errortype").is_some_and(|name| name.as_bytes().starts_with(b"ModelNotReady")) {
            error.fault = Fault::Loading;
        }
        error.retry_after = retry_after(&headers).or(error.retry_after);
        if error.fault == Fault::Busy && headers.get("x-should-retry").is_some_and(|value| value == "false") {
            error.fault = Fault::Rejected;
        }
        if error.fault == Fault::Unauthorized && self.server.key.is_none() {
            error.detail.insert_str(0, "no key was sent, as none is named for this server; ");
        }
        Err(error)
    }

    async fn find_model(&self, asked: &str) -> Result<ServedModel, ModelError> {
        if let Some(model) = self.served.lock().get(asked).filter(|model| model.is_current()) {
            return Ok(model.clone());
        }
        let name = if asked.is_empty() { self.only_model().await? } else { asked.to_owned() };
        // The hosted providers refuse a picture that their model cannot see.
        let url = &self.server.base_url;
        let is_hosted = (self.server.is_providers_own && url.scheme() == "https") || url.path().starts_with("/openai/");
        let may_be_ollama = !is_hosted && !matches!(self.server.provider, Provider::Gemini | Provider::Bedrock);
        let from_ollama = if may_be_ollama { self.ask_ollama(&name).await } else { None };
        let vision = from_ollama.unwrap_or(if may_be_ollama { Vision::Unknown } else { Vision::Sees });
        let model = ServedModel {
            name,
            vision,
            tested: HashMap::new(),
            is_on_ollama: from_ollama.is_some(),
            takes_temperature: true,
            since: Instant::now(),
        };
        let mut served = self.served.lock();
        if served.len() >= MAX_MODELS {
            served.clear();
        }
        served.insert(asked.to_owned(), model.clone());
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
}

#[async_trait]
impl Model for Client {
    async fn complete(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        self.call(request, on_text).await.map_err(|mut error| {
            // The server may come back with another model.
            if matches!(error.fault, Fault::Unreachable | Fault::Loading | Fault::UnknownModel | Fault::Cut) {
                self.served.lock().clear();
            }
            if let Some(key) = &self.server.key {
                error.detail = key.redact(&error.detail);
            }
            error
        })
    }

    fn limits(&self) -> Limits {
        self.protocol.facts().limits
    }

    async fn default_name(&self) -> Option<String> {
        Some(self.find_model("").await.ok()?.name)
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number =
        |name: &str, per_second: f64| Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok();
    let date = || httpdate::parse_http_date(header("retry-after")?).ok()?.duration_since(SystemTime::now()).ok();
    number("retry-after-ms", 1000.0).or_else(|| number("retry-after", 1.0)).or_else(date)
}
