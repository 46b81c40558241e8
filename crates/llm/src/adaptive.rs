//! The one place where lookout adapts to what a server refuses.
//!
//! A caller starts from [`AdaptiveModel::shape`], which holds what has been learnt of the model so
//! far. When a call fails, [`AdaptiveModel::adapt`] changes the shape to one that may be accepted.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::{Fault, Model, ModelError, OnText, Reply, Request};
use crate::message::{Image, Message};

/// How long a refusal is taken to hold. The server may be given another model at any time.
const REMEMBERED: Duration = Duration::from_secs(600);
/// The model's name can be changed at run time. What was learnt is kept for this many names.
const MAX_MODELS: usize = 16;
/// A picture that must give way is scaled to this.
const SMALL_SIDE: u32 = 512;
const NAME_PATIENCE: Duration = Duration::from_secs(2);

/// A [`Model`] with deadlines, and with a memory of how it has behaved.
pub struct AdaptiveModel {
    model: Arc<dyn Model>,
    /// The server, in words.
    server: String,
    /// By the model's name.
    learnt: Mutex<HashMap<String, Learnt>>,
}

#[derive(Default, Clone)]
struct Learnt {
    refused_tools: Option<Instant>,
    image_cap: Option<(usize, Instant)>,
    needs_bridge: bool,
    /// How the last call ended.
    outcome: Option<Result<(), String>>,
}

/// What a request to a model may hold.
#[derive(Debug, Clone, Copy)]
pub struct RequestShape {
    /// Whether it may list tools.
    pub offers_tools: bool,
    /// Whether the server is asked to enforce the schema. If not, only the prompt has it.
    pub sends_schema: bool,
    /// The most pictures.
    pub max_images: usize,
    /// The longest side of a picture.
    pub max_side: u32,
    /// Whether an assistant message must come between a tool result and a user message.
    pub needs_bridge: bool,
}

/// How a caller can go on after a refusal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    /// Send the request again, in the shape as it now is.
    NewShape,
    /// Send it again with less of the earlier conversation.
    LessHistory,
}

impl AdaptiveModel {
    /// Wraps a model. `server` names its server in messages.
    pub fn new(model: Arc<dyn Model>, server: String) -> Self {
        Self { model, server, learnt: Mutex::default() }
    }

    /// The model and its server, in words.
    pub fn describe(&self, name: &str) -> String {
        format!("{} at {}", if name.is_empty() { "the only model" } else { name }, self.server)
    }

    /// How the last call to a model ended, if there has been one.
    pub fn last_outcome(&self, name: &str) -> Option<Result<(), String>> {
        self.learnt.lock().get(name)?.outcome.clone()
    }

    /// The shape in which to send a new request, with at most `max_images` pictures.
    pub fn shape(&self, name: &str, max_images: usize) -> RequestShape {
        let learnt = self.learnt.lock().get(name).cloned().unwrap_or_default();
        let image_cap = learnt.image_cap.filter(|(_, when)| when.elapsed() < REMEMBERED);
        let is_mistral = self.describe(name).to_lowercase().contains("stral");
        RequestShape {
            offers_tools: learnt.refused_tools.is_none_or(|when| when.elapsed() > REMEMBERED),
            sends_schema: true,
            max_side: self.model.limits().image_side,
            max_images: max_images.min(self.model.limits().images).min(image_cap.map_or(usize::MAX, |(cap, _)| cap)),
            needs_bridge: learnt.needs_bridge || is_mistral,
        }
    }

    /// Changes `shape` after `request` was refused. It returns `None` if no change can help.
    pub fn adapt(&self, shape: &mut RequestShape, request: &Request<'_>, fault: Fault) -> Option<Remedy> {
        let name = &request.options.model;
        let images: usize = request.messages.iter().map(|message| message.content().artifact.images.len()).sum();
        let has_used_tools = request.messages.iter().any(|message| matches!(message, Message::Tool(_)));
        match fault {
            Fault::NoSchema | Fault::NoTools if request.schema.is_some() => shape.sends_schema = false,
            Fault::NoTools if !request.tools.is_empty() && !has_used_tools => {
                shape.offers_tools = false;
                self.learn(name, |learnt| learnt.refused_tools = Some(Instant::now()));
            }
            Fault::TooManyImages if images > 1 => {
                shape.max_images = images / 2;
                self.learn(name, |learnt| learnt.image_cap = Some((images / 2, Instant::now())));
            }
            Fault::TurnOrder if !shape.needs_bridge => {
                shape.needs_bridge = true;
                self.learn(name, |learnt| learnt.needs_bridge = true);
            }
            Fault::Overflow => return Some(Remedy::LessHistory),
            _ => return None,
        }
        Some(Remedy::NewShape)
    }

    /// Has pictures give way in a request that overflows even without its conversation. It returns what was
    /// given up. Older pictures go first, then detail, and last of all cameras.
    pub fn shed_pictures(&self, shape: &mut RequestShape, request: &Request<'_>) -> Option<&'static str> {
        let sides: Vec<_> = request
            .messages
            .iter()
            .flat_map(|message| &message.content().artifact.images)
            .map(Image::longest_side)
            .collect();
        let has_replied = request.messages.iter().any(|message| matches!(message, Message::Tool(_)));
        if !has_replied && sides.iter().any(|&side| side > SMALL_SIDE) {
            shape.max_side = SMALL_SIDE;
            return Some("the pictures were scaled down, to fit the model's context");
        }
        shape.max_images = Some(sides.len() / 2).filter(|&count| count > 0)?;
        Some("pictures were left out, to fit the model's context")
    }

    /// The model that answers if none is named.
    pub async fn default_name(&self) -> Option<String> {
        tokio::time::timeout(NAME_PATIENCE, self.model.default_name()).await.ok()?
    }

    /// Makes one call, which must end within the given time.
    pub async fn call(&self, request: Request<'_>, within: Duration, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let mut has_begun = false;
        let mut pass_on = |text: &str| {
            has_begun = true;
            on_text(text);
        };
        let outcome = match tokio::time::timeout(within, self.model.complete(request, &mut pass_on)).await {
            Ok(outcome) => outcome,
            Err(_) if has_begun => Err(ModelError::new(Fault::Timeout, "its reply stalled, or ran on, before its end")),
            Err(_) => Err(ModelError::new(Fault::Timeout, "no answer had begun")),
        };
        let summary = outcome.as_ref().map(drop).map_err(ModelError::to_string);
        self.learn(&request.options.model, |learnt| learnt.outcome = Some(summary));
        outcome
    }

    /// Shrinks an image so that a request with `max_images` of them keeps within the provider's limits.
    pub async fn fit(&self, image: &mut Image, max_images: usize, max_side: u32) -> Result<(), ModelError> {
        let limits = self.model.limits();
        let bytes = limits.image_bytes.min(limits.request_bytes / max_images.min(limits.images).max(1));
        if !image.fits(max_side, bytes) {
            let original = image.clone();
            let shrunk =
                spawn_blocking(move || original.shrink(max_side, bytes)).await.expect("scaling does not panic");
            *image = shrunk.map_err(|error| {
                ModelError::new(Fault::Rejected, format!("a picture cannot be made to fit: {error}"))
            })?;
        }
        Ok(())
    }

    fn learn(&self, name: &str, change: impl FnOnce(&mut Learnt)) {
        let mut learnt = self.learnt.lock();
        if learnt.len() >= MAX_MODELS && !learnt.contains_key(name) {
            learnt.clear();
        }
        change(learnt.entry(name.to_owned()).or_default());
    }
}
