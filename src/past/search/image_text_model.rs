//! The [`ImageTextModel`] loads an [`Embedder`], and uses it to embed descriptions and stored keyframes.

use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::Embedder;
use crate::blocking::off_thread;
use crate::frame::decode_photo;
use crate::past::memory::{Embedding, Memory};

/// The model of `memory.model`, which may not have been loaded yet.
pub struct ImageTextModel {
    /// A name on Hugging Face, or a folder.
    pub name: String,
    embedder: OnceCell<Arc<dyn Embedder>>,
    fault: Mutex<Option<String>>,
}

impl ImageTextModel {
    /// If an `embedder` is given, nothing is loaded, and the name only labels its embeddings in the memory.
    pub fn new(name: String, embedder: Option<Arc<dyn Embedder>>) -> Self {
        Self { name, embedder: OnceCell::new_with(embedder), fault: Mutex::default() }
    }

    /// Downloads and loads the model, unless that has been done. After a failure it can be called again.
    pub async fn load(&self) -> anyhow::Result<()> {
        let loaded = self.embedder.get_or_try_init(|| load(&self.name)).await;
        let loaded = loaded.with_context(|| format!("cannot load {}", self.name));
        *self.fault.lock() = loaded.as_ref().err().map(|error| format!("{error:#}"));
        loaded?;
        Ok(())
    }

    /// Why the model could not be loaded.
    pub fn fault(&self) -> Option<String> {
        self.fault.lock().clone()
    }

    /// The embedding of a description. It fails if the model has not been loaded.
    pub async fn embed_text(&self, text: &str) -> anyhow::Result<Embedding> {
        let (embedder, text) = (self.embedder()?, text.to_owned());
        Ok(Embedding::new(&off_thread(move || embedder.embed_text(&text)).await?))
    }

    /// Computes and stores the embedding of a record's picture, unless the record has been evicted. It blocks.
    pub fn index(&self, memory: &Memory, id: i64) -> anyhow::Result<()> {
        let Some(picture) = memory.picture(id)? else { return Ok(()) };
        let vector = self.embedder()?.embed_picture(&decode_photo(&picture.jpeg)?)?;
        Ok(memory.set_embedding(id, Embedding::new(&vector))?)
    }

    fn embedder(&self) -> anyhow::Result<Arc<dyn Embedder>> {
        let reason = || self.fault().unwrap_or_else(|| format!("{} is still loading", self.name));
        self.embedder.get().cloned().with_context(reason)
    }
}

#[cfg(feature = "siglip")]
async fn load(name: &str) -> anyhow::Result<Arc<dyn Embedder>> {
    let folder = super::download::folder_of(name, &lookout_siglip::FILES).await?;
    Ok(Arc::new(off_thread(move || lookout_siglip::Siglip::load(&folder)).await?))
}

#[cfg(feature = "siglip")]
impl Embedder for lookout_siglip::Siglip {
    fn embed_picture(&self, picture: &crate::frame::Pixels) -> anyhow::Result<Vec<f32>> {
        let side = self.side() as u32;
        self.embed_picture(picture.resize((side, side)).rgb())
    }

    fn embed_text(&self, text: &str) -> anyhow::Result<Vec<f32>> {
        self.embed_text(text)
    }
}

#[cfg(not(feature = "siglip"))]
async fn load(_: &str) -> anyhow::Result<Arc<dyn Embedder>> {
    anyhow::bail!("this lookout was built without `--features siglip`")
}
