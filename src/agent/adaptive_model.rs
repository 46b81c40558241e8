//! The model as the agent uses it: under a deadline, and with a memory of how it has behaved.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::events::ModelStatus;
use crate::llm::{Fault, Model, ModelError, OnText, Reply, Request};
use crate::message::Image;
use crate::tools::off_thread;

/// How long a refusal is taken to hold. The server may be given another model at any time.
const REMEMBERED: Duration = Duration::from_secs(600);

pub struct AdaptiveModel {
    model: Arc<dyn Model>,
    max_images: usize,
    status: Mutex<ModelStatus>,
    refused_tools: Mutex<Option<Instant>>,
    image_cap: Mutex<Option<(usize, Instant)>>,
}

impl AdaptiveModel {
    pub fn new(model: Arc<dyn Model>, name: String, max_images: usize) -> Self {
        let (max_images, status) =
            (max_images.min(model.limits().images), ModelStatus { name, ..ModelStatus::default() });
        Self {
            model,
            max_images,
            status: Mutex::new(status),
            refused_tools: Mutex::default(),
            image_cap: Mutex::default(),
        }
    }

    /// Makes one call.
    pub async fn ask(&self, request: Request<'_>, within: Duration, on_text: OnText<'_>) -> Result<Reply, ModelError> {
        let mut has_spoken = false;
        let mut listen = |text: &str| {
            has_spoken = true;
            on_text(text);
        };
        let outcome =
            tokio::time::timeout(within, self.model.complete(request, &mut listen)).await.unwrap_or_else(|_| {
                let detail =
                    if has_spoken { "its reply stalled, or ran on, before its end" } else { "no answer had begun" };
                Err(ModelError::new(Fault::Timeout, detail))
            });

        let images: usize = request.messages.iter().map(|message| message.content().artifact.images.len()).sum();
        match outcome.as_ref().map_err(|error| error.fault) {
            // With a schema, it may be only the two together that the server refuses.
            Err(Fault::NoTools) if !request.tools.is_empty() && request.schema.is_none() => {
                *self.refused_tools.lock() = Some(Instant::now())
            }
            Err(Fault::TooManyImages) if images > 1 => *self.image_cap.lock() = Some((images / 2, Instant::now())),
            _ => {}
        }
        let mut status = self.status.lock();
        (status.called, status.fault) = (true, outcome.as_ref().err().map(ModelError::to_string));
        outcome
    }

    pub fn status(&self) -> ModelStatus {
        self.status.lock().clone()
    }

    pub fn takes_tools(&self) -> bool {
        self.refused_tools.lock().is_none_or(|refused| refused.elapsed() > REMEMBERED)
    }

    /// How many pictures a request may hold.
    pub fn max_images(&self) -> usize {
        self.image_cap
            .lock()
            .filter(|(_, learnt)| learnt.elapsed() < REMEMBERED)
            .map_or(self.max_images, |(cap, _)| cap)
    }

    /// Shrinks an image that would pass the provider's limits.
    pub async fn fit(&self, image: &mut Image) -> Result<(), ModelError> {
        let limits = self.model.limits();
        let (side, bytes) = (limits.image_side, limits.bytes_for_each(self.max_images));
        if !image.fits(side, bytes) {
            let original = image.clone();
            let shrunk = off_thread(move || original.shrink(side, bytes)).await;
            *image = shrunk.map_err(|error| {
                ModelError::new(Fault::Rejected, format!("a picture cannot be made to fit: {error}"))
            })?;
        }
        Ok(())
    }
}
