//! [`Client`], the [`Model`] that talks to a server over HTTP.
//!
//! The client does what all providers have in common, and leaves the JSON to a [`Protocol`].
//! It caches what it finds out about each model, such as whether it sees images, in a [`ServedModel`].

use std::collections::HashMap;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, Response};
use serde::Deserialize;

use super::arrange_media::{ArrangeRules, arrange};
use super::body::Media;
use super::partial_reply::PartialReply;
use super::providers::{ArrangedRequest, Protocol};
use super::response::{json, receive, text};
use super::vision_check::{RequestKind, Vision};
use super::{
    ApiKey, Fault, Limits, MAX_MODELS, Model, ModelError, ModelOptions, OnText, Provider, Reply, Request, Server,
    Thinking,
};
use crate::http;

/// How long a [`ServedModel`] is cached. The server may load another model under the same name at any time.
const RECHECK_AFTER: Duration = Duration::from_secs(3600);
/// A model that cannot see is rechecked sooner, because the user who gets that error will probably replace it.
const RECHECK_BLIND_AFTER: Duration = Duration::from_secs(30);

/// A [`Model`] that sends its requests to a [`Server`] over HTTP.
///
/// The first call to a model may make a few extra requests, to find out its name and whether it sees images.
pub struct Client {
    pub(super) server: Server,
    protocol: &'static dyn Protocol,
    pub(super) http: reqwest::Client,
    /// Keyed by the model name in the request, which is empty for the server's only model.
    served: Mutex<HashMap<String, ServedModel>>,
    /// The server's key, as it was last renewed.
    key: Mutex<Option<ApiKey>>,
}

/// What is known of a model on the server.
#[derive(Clone)]
pub struct ServedModel {
    name: String,
    /// Whether the model sees, as far as we know without testing it.
    vision: Vision,
    /// The result of the vision test for each kind of request. Tests run only if `vision` is unknown.
    tested: HashMap<RequestKind, Vision>,
    is_on_ollama: bool,
    /// True until the server refuses a request because of its temperature.
    takes_temperature: bool,
    /// The level of thinking that the server has refused, and what it took instead.
    thinking_instead: Option<(Thinking, Option<Thinking>)>,
    /// When the model was looked up, or last tested.
    checked_at: Instant,
}

/// A server's list of models. OpenAI puts it in `data`; Ollama and Gemini put it in `models`.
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
    fn is_fresh(&self) -> bool {
        let is_blind = self.tested.values().chain([&self.vision]).any(|vision| *vision == Vision::Blind);
        let max_age = if is_blind { RECHECK_BLIND_AFTER } else { RECHECK_AFTER };
        self.checked_at.elapsed() < max_age
    }

    /// The level of thinking to send when the caller has asked for `asked`.
    fn thinking_for(&self, asked: Option<Thinking>) -> Option<Thinking> {
        self.thinking_instead.filter(|(refused, _)| Some(*refused) == asked).map_or(asked, |(_, instead)| instead)
    }

    /// A warning if the model does not think as the caller has asked.
    fn describe_thinking(&self, asked: Option<Thinking>) -> Option<String> {
        let used = self.thinking_for(asked);
        let asked = asked.filter(|_| used != asked)?.name();
        let instead = used.map_or("the server's own setting".into(), |level| format!("{:?}", level.name()));
        Some(format!("the server refuses llm.thinking {asked:?} for this model, so {instead} was used"))
    }

    fn vision_in(&self, kind: RequestKind) -> Vision {
        *self.tested.get(&kind).unwrap_or(&self.vision)
    }

    /// Fails with [`Fault::NoVision`] if the model is known not to see the pictures in this kind of request.
    fn check_vision(&self, kind: RequestKind) -> Result<(), ModelError> {
        let name = &self.name;
        let detail = match (self.vision_in(kind), kind) {
            (Vision::Sees | Vision::Unknown, _) => return Ok(()),
            _ if self.vision == Vision::Blind => name.clone(),
            (_, RequestKind::Plain) => format!("the server drops the pictures for {name}"),
            (_, RequestKind::WithSchema) => {
                format!("the server drops the pictures for {name}, at least in requests with a schema")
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
        let key = Mutex::new(server.key.clone());
        Ok(Self { protocol: server.provider.protocol(), http, served: Mutex::default(), key, server })
    }

    fn current_key(&self) -> Option<ApiKey> {
        let mut key = self.key.lock();
        if let Some(renewed) = key.as_ref().and_then(ApiKey::renewed) {
            *key = Some(renewed);
        }
        key.clone()
    }

    async fn call(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let has_audio = request.messages.iter().any(|message| !message.content().artifact.audios.is_empty());
        if has_audio && !self.limits().audio {
            let detail = format!("the provider {} accepts no audio", self.server.provider);
            return Err(ModelError::new(Fault::NoAudio, detail));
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
        let mut reply = self.exchange_adapting(request, &mut model, on_text).await?;
        if has_pictures && model.vision_in(kind) == Vision::Unknown {
            // A failed test proves nothing, so the caller still gets the answer. If the fault is transient, the next
            // call repeats the test. Otherwise we assume that the model sees.
            let vision = match self.judge_vision(&model, request, reply.usage).await {
                Ok(vision) => vision,
                Err(error) => match error.fault {
                    Fault::Busy | Fault::Loading | Fault::Unreachable | Fault::Cut => Vision::Unknown,
                    _ => Vision::Sees,
                },
            };
            model.tested.insert(kind, vision);
            model.checked_at = Instant::now();
        }
        self.served.lock().insert(request.options.model.clone(), model.clone());
        if has_pictures {
            model.check_vision(kind)?;
        }
        reply.note_token_limit(request.options.max_tokens);
        let warning = model.describe_thinking(request.options.thinking);
        Ok(Reply { warning, ..reply.into_reply(request.tools, on_text)? })
    }

    /// Like [`Self::exchange`], but if the server refuses a setting, it goes on with the nearest that the server takes.
    /// That is noted in `model`.
    async fn exchange_adapting(
        &self,
        request: Request<'_>,
        model: &mut ServedModel,
        on_text: OnText<'_>,
    ) -> Result<PartialReply, ModelError> {
        let chose_temperature = request.options.is_steady && request.options.temperature.is_none();
        let mut other_levels = request.options.thinking.map(Thinking::substitutes).into_iter().flatten();
        let mut first_error = None;
        loop {
            let error = match self.exchange(request, model, on_text).await {
                Err(error) => error,
                reply => return reply,
            };
            let is_about = |words: &[&str]| error.refuses_any_of(words, &model.name);
            // Some models refuse any temperature. The zero was our choice and not the caller's, so we can leave it out.
            if chose_temperature && model.takes_temperature && error.detail.contains("temperature") {
                model.takes_temperature = false;
            } else if !is_about(&["think", "reasoning", "effort"]) {
                return Err(error);
            } else if let Some(instead) = request.options.thinking.zip(other_levels.next()) {
                model.thinking_instead = Some(instead);
                first_error.get_or_insert(error);
            } else {
                return Err(first_error.unwrap_or(error));
            }
        }
    }

    /// Sends one request and reads its whole response, without any vision check or retry.
    pub(super) async fn exchange(
        &self,
        request: Request<'_>,
        model: &ServedModel,
        on_text: OnText<'_>,
    ) -> Result<PartialReply, ModelError> {
        let response = self.send_about(&model.name, self.build(request, model)).await?;
        receive(self.protocol, response, on_text).await
    }

    fn build(&self, request: Request<'_>, model: &ServedModel) -> RequestBuilder {
        let rules = ArrangeRules {
            images_in_results: self.protocol.takes_images_in_results(&model.name),
            bridge_after_results: request.needs_bridge,
            has_tools: !request.tools.is_empty(),
            numbers_captions: model.is_on_ollama || self.server.provider == Provider::Ollama,
        };
        let messages = arrange(request.messages, rules);
        let schema = request.schema.and_then(|schema| self.protocol.schema_dialect(&self.server).fit(schema));
        let steady = (request.options.is_steady && model.takes_temperature).then_some(0.0);
        let thinking = model.thinking_for(request.options.thinking);
        let options =
            ModelOptions { temperature: request.options.temperature.or(steady), thinking, ..request.options.clone() };
        let request = Request { messages: &messages, schema: schema.as_ref(), options: &options, ..request };
        let media = Media::new();
        let call = ArrangedRequest { request, model: &model.name, server: &self.server, media: &media };
        let builder = self.protocol.endpoint(&self.http, &call);
        let mut body = self.protocol.body(&call);
        // A protocol writes an unused field as null or as an empty list. Servers refuse those, so we remove them.
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()));
        }
        json_patch::merge(&mut body, &self.server.extra_body.clone().into());
        builder.header(CONTENT_TYPE, "application/json").body(media.finish(&body))
    }

    /// Adds the API key and sends a request. Any status but success becomes an error.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, ModelError> {
        self.send_about("", request).await
    }

    /// Like [`Self::send`], for a request to the model of this name.
    async fn send_about(&self, model: &str, request: RequestBuilder) -> Result<Response, ModelError> {
        let request = match self.current_key() {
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
        let mut error =
            ModelError::from_server_about(model, status.as_u16(), &text(response).await.unwrap_or_default());
        // Bedrock gives the type of an error only in this header.
        if headers.get("x-amzn-errortype").is_some_and(|name| name.as_bytes().starts_with(b"ModelNotReady")) {
            error.fault = Fault::Loading;
        }
        error.retry_after = http::retry_after(&headers).or(error.retry_after);
        if error.fault == Fault::Busy && headers.get("x-should-retry").is_some_and(|value| value == "false") {
            error.fault = Fault::Rejected;
        }
        if error.fault == Fault::Unauthorized && self.server.key.is_none() {
            error.detail.insert_str(0, "no key was sent, as none is configured for this server; ");
        }
        Err(error)
    }

    /// Looks a model up in the cache, or else on the server. An empty name means the server's only model.
    async fn find_model(&self, asked: &str) -> Result<ServedModel, ModelError> {
        if let Some(model) = self.served.lock().get(asked).filter(|model| model.is_fresh()) {
            return Ok(model.clone());
        }
        let name = if asked.is_empty() { self.only_model().await? } else { asked.to_owned() };
        // Hosted providers return an error if their model cannot see, so their models need no vision check.
        let url = &self.server.base_url;
        let is_hosted = (self.server.is_providers_own && url.scheme() == "https") || url.path().starts_with("/openai/");
        let may_be_ollama = !is_hosted && !matches!(self.server.provider, Provider::Gemini | Provider::Bedrock);
        let from_ollama = if may_be_ollama { self.ask_ollama(&name).await } else { None };
        let vision = match from_ollama {
            Some(vision) => vision,
            None if may_be_ollama => Vision::Unknown,
            None => Vision::Sees,
        };
        let model = ServedModel {
            name,
            vision,
            tested: HashMap::new(),
            is_on_ollama: from_ollama.is_some(),
            takes_temperature: true,
            thinking_instead: None,
            checked_at: Instant::now(),
        };
        let mut served = self.served.lock();
        if served.len() >= MAX_MODELS {
            served.clear();
        }
        served.insert(asked.to_owned(), model.clone());
        Ok(model)
    }

    /// The name of the server's only model. It fails unless the server lists exactly one.
    async fn only_model(&self) -> Result<String, ModelError> {
        let unnamed =
            |detail: String| ModelError::new(Fault::UnknownModel, format!("llm.model is empty, and {detail}"));
        let request = self.protocol.list_models(&self.http, &self.server);
        let request = request.ok_or_else(|| unnamed("this provider cannot list its models".into()))?;
        let list: ModelList = json(self.send(request).await?).await?;
        let entries = list.data.or(list.models).unwrap_or_default();
        let names: Vec<_> = entries.into_iter().filter_map(|entry| entry.id.or(entry.name)).collect();
        match names.as_slice() {
            [only] => Ok(only.clone()),
            names => Err(unnamed(format!("the server lists {} models: {}", names.len(), names.join(", ")))),
        }
    }
}

#[async_trait]
impl Model for Client {
    async fn complete(&self, request: Request<'_>, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let key_at_start = self.current_key();
        self.call(request, on_text).await.map_err(|mut error| {
            // The server may be restarting with another model, so we forget what we know of its models.
            if matches!(error.fault, Fault::Unreachable | Fault::Loading | Fault::UnknownModel | Fault::Cut) {
                self.served.lock().clear();
            }
            // The key may have been renewed during the call.
            for key in [key_at_start, self.current_key()].into_iter().flatten() {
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
