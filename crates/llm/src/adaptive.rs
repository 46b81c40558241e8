//! Adapts requests to what a server accepts, by learning from its refusals.
//!
//! [`AdaptiveModel`] wraps a [`Model`]. A caller builds its request within the [`RequestShape`] from
//! [`AdaptiveModel::shape`], which reflects earlier refusals. When a call fails, [`AdaptiveModel::adapt`] changes the
//! shape to one that the server may accept, and returns a [`Remedy`] that tells the caller how to try again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::{Fault, MAX_MODELS, Model, ModelError, OnText, Reply, Request, Rescaling};
use crate::message::{Image, Message};

/// How long we remember a refusal of tools or images. It expires because the server may switch models at any time.
const REFUSAL_TTL: Duration = Duration::from_secs(600);
/// The longest side, in pixels, to which images are scaled down when a request overflows the context.
const REDUCED_SIDE: u32 = 512;
const DEFAULT_NAME_TIMEOUT: Duration = Duration::from_secs(2);

/// A wrapper around a [`Model`] that adds timeouts, and remembers what the server has refused.
pub struct AdaptiveModel {
    model: Arc<dyn Model>,
    /// The server's name, for messages to the user.
    server: String,
    /// Keyed by model name.
    records: Mutex<HashMap<String, ModelRecord>>,
}

/// What earlier calls have taught us about one model.
#[derive(Default, Clone)]
struct ModelRecord {
    /// When the server last refused a request because it offered tools, and its words.
    refused_tools: Option<(Instant, String)>,
    /// The image limit that we chose after the server refused too many, and when we chose it.
    image_cap: Option<(usize, Instant)>,
    /// Whether the server has refused a user message directly after a tool result.
    needs_bridge: bool,
    /// How the last call ended.
    outcome: Option<Result<(), String>>,
    /// Whether that was a failure which nobody need have mended for the next call to work.
    may_pass: bool,
    /// What the server calls the model, if the user has not named it.
    own_name: Option<String>,
}

/// The limits within which a caller should build its next request, so that the server accepts it.
#[derive(Debug, Clone, Copy)]
pub struct RequestShape {
    /// Whether the request may offer tools.
    pub offers_tools: bool,
    /// Whether the server is asked to enforce the schema. If not, only the prompt has it.
    pub sends_schema: bool,
    /// The maximum number of images.
    pub max_images: usize,
    /// The maximum width or height of an image, in pixels.
    pub max_side: u32,
    /// The value for [`Request::needs_bridge`].
    pub needs_bridge: bool,
}

/// How a caller can go on after a refusal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// Rebuild the request within the updated [`RequestShape`], and send it again.
    NewShape,
    /// Drop some of the earlier conversation, and send the request again.
    LessHistory,
}

impl AdaptiveModel {
    /// Wraps a model. `server` is how [`Self::describe`] refers to the model's server.
    pub fn new(model: Arc<dyn Model>, server: String) -> Self {
        Self { model, server, records: Mutex::default() }
    }

    /// Names a model and its server for the user, as in `llava at http://127.0.0.1:11434`.
    pub fn describe(&self, name: &str) -> String {
        format!("{} at {}", if name.is_empty() { "the only model" } else { name }, self.server)
    }

    /// How the last call to a model ended, if there has been one.
    pub fn last_outcome(&self, name: &str) -> Option<Result<(), String>> {
        self.records.lock().get(name)?.outcome.clone()
    }

    /// What the server said when it last refused tools for a model. It often says how to mend that.
    pub fn refusal_of_tools(&self, name: &str) -> Option<String> {
        Some(self.records.lock().get(name)?.refused_tools.as_ref()?.1.clone())
    }

    /// The shape in which to send a new request, with at most `max_images` pictures.
    pub fn shape(&self, name: &str, max_images: usize) -> RequestShape {
        let record = self.records.lock().get(name).cloned().unwrap_or_default();
        let image_cap = match record.image_cap {
            Some((cap, when)) if when.elapsed() < REFUSAL_TTL => cap,
            _ => usize::MAX,
        };
        // This matches Mistral, and its relatives such as Ministral and Devstral.
        let is_mistral = self.describe(name).to_lowercase().contains("stral");
        RequestShape {
            offers_tools: record.refused_tools.is_none_or(|(when, _)| when.elapsed() > REFUSAL_TTL),
            sends_schema: true,
            max_side: self.model.limits().image_side,
            max_images: max_images.min(self.model.limits().images).min(image_cap),
            needs_bridge: record.needs_bridge || is_mistral,
        }
    }

    /// Changes `shape` after `request` was refused. It returns `None` if no change can help.
    pub fn adapt(&self, shape: &mut RequestShape, request: &Request<'_>, error: &ModelError) -> Option<Remedy> {
        let name = &request.options.model;
        let images: usize = request.messages.iter().map(|message| message.content().artifact.images.len()).sum();
        let has_used_tools = request.messages.iter().any(|message| matches!(message, Message::Tool(_)));
        match error.fault {
            Fault::NoSchema | Fault::NoTools if request.schema.is_some() => shape.sends_schema = false,
            Fault::NoTools if !request.tools.is_empty() && !has_used_tools => {
                shape.offers_tools = false;
                self.learn(name, |record| record.refused_tools = Some((Instant::now(), error.detail.clone())));
            }
            Fault::TooManyImages if images > 1 => {
                shape.max_images = images / 2;
                self.learn(name, |record| record.image_cap = Some((images / 2, Instant::now())));
            }
            Fault::TurnOrder if !shape.needs_bridge => {
                shape.needs_bridge = true;
                self.learn(name, |record| record.needs_bridge = true);
            }
            Fault::Overflow => return Some(Remedy::LessHistory),
            _ => return None,
        }
        Some(Remedy::NewShape)
    }

    /// Reduces the pictures that `shape` allows, for a request that overflows the context even without its history.
    ///
    /// Large pictures are scaled down first, unless the model has already used tools. Otherwise the number of pictures
    /// is halved. Returns a notice for the user about what was lost, or `None` if nothing more can be reduced.
    pub fn shed_pictures(&self, shape: &mut RequestShape, request: &Request<'_>) -> Option<&'static str> {
        let sides: Vec<_> = request
            .messages
            .iter()
            .flat_map(|message| &message.content().artifact.images)
            .map(Image::longest_side)
            .collect();
        let has_used_tools = request.messages.iter().any(|message| matches!(message, Message::Tool(_)));
        if !has_used_tools && sides.iter().any(|&side| side > REDUCED_SIDE) {
            shape.max_side = REDUCED_SIDE;
            return Some("the pictures were scaled down, to fit the model's context");
        }
        if sides.len() < 2 {
            return None;
        }
        shape.max_images = sides.len() / 2;
        Some("pictures were left out, to fit the model's context")
    }

    /// As [`Model::default_name`], but returns `None` if the server is slow to answer.
    pub async fn default_name(&self) -> Option<String> {
        let name = tokio::time::timeout(DEFAULT_NAME_TIMEOUT, self.model.default_name()).await.ok()??;
        self.learn("", |record| record.own_name = Some(name.clone()));
        Some(name)
    }

    /// A model's name, for records. An empty one stands for the server's only model, if that has been found out.
    pub fn name_of(&self, name: &str) -> String {
        let found = || self.records.lock().get(name)?.own_name.clone();
        if name.is_empty() { found().unwrap_or_else(|| self.describe(name)) } else { name.to_owned() }
    }

    /// Forgets each model's last call if it failed for a reason that may have passed, such as a server that was down.
    pub fn forget_passing_faults(&self) {
        for record in self.records.lock().values_mut().filter(|record| record.may_pass) {
            record.outcome = None;
        }
    }

    /// Makes one call, and records how it ended. It fails with [`Fault::Timeout`] unless it ends within `timeout`.
    pub async fn call(
        &self,
        request: Request<'_>,
        timeout: Duration,
        on_text: OnText<'_>,
    ) -> Result<Reply, ModelError> {
        let mut has_begun = false;
        let mut pass_on = |text: &str| {
            has_begun = true;
            on_text(text);
        };
        let outcome = match tokio::time::timeout(timeout, self.model.complete(request, &mut pass_on)).await {
            Ok(outcome) => outcome,
            Err(_) if has_begun => {
                Err(ModelError::new(Fault::Timeout, "its reply began, but stalled or took too long"))
            }
            Err(_) => Err(ModelError::new(Fault::Timeout, "no answer had begun")),
        };
        let summary = match &outcome {
            Ok(_) => Ok(()),
            Err(error) => Err(error.to_string()),
        };
        let may_pass = outcome.as_ref().is_err_and(|error| {
            matches!(error.fault, Fault::Unreachable | Fault::Cut | Fault::Busy | Fault::Loading | Fault::Timeout)
        });
        self.learn(&request.options.model, |record| (record.outcome, record.may_pass) = (Some(summary), may_pass));
        outcome
    }

    /// How the server rescales the pictures of this model, if that would shift the model's positions.
    pub async fn rescaling(&self, name: &str) -> Option<Rescaling> {
        match name {
            "" => Rescaling::of_model(&self.default_name().await?),
            name => Rescaling::of_model(name),
        }
    }

    /// Gives an image a size that the server will not rescale, and shrinks it so that a request with `max_images` of
    /// them keeps within the provider's limits.
    pub async fn fit(
        &self,
        image: &mut Image,
        max_images: usize,
        max_side: u32,
        rescaling: Option<Rescaling>,
    ) -> Result<(), ModelError> {
        let limits = self.model.limits();
        let image_count = max_images.min(limits.images).max(1);
        let max_bytes = limits.image_bytes.min(limits.request_bytes / image_count);
        let new_size = rescaling.map(|rule| rule.size_for(image.size()));
        let new_size = new_size.filter(|&size| size != image.size() && size.0.max(size.1) <= max_side);
        if new_size.is_none() && image.fits(max_side, max_bytes) {
            return Ok(());
        }
        let original = image.clone();
        let fitted = spawn_blocking(move || {
            let resized = new_size.map_or(Ok(original.clone()), |size| original.resize(size))?;
            if resized.fits(max_side, max_bytes) { Ok(resized) } else { resized.shrink(max_side, max_bytes) }
        });
        *image = fitted
            .await
            .expect("scaling does not panic")
            .map_err(|error| ModelError::new(Fault::Rejected, format!("a picture cannot be made to fit: {error}")))?;
        Ok(())
    }

    /// Updates a model's record. If there is no room for a new record, all the others are evicted.
    fn learn(&self, name: &str, change: impl FnOnce(&mut ModelRecord)) {
        let mut records = self.records.lock();
        if records.len() >= MAX_MODELS && !records.contains_key(name) {
            records.clear();
        }
        change(records.entry(name.to_owned()).or_default());
    }
}
