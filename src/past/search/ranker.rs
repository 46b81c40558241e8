//! The image-text model, loaded when it is first needed.

use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::Embedder;
use crate::blocking::off_thread;
use crate::frame::decode_photo;
use crate::past::memory::{Embedding, Memory};

pub struct ImageTextModel {
    /// A name on Hugging Face, or a folder.
    pub name: String,
    embedder: OnceCell<Arc<dyn Embedder>>,
    fault: Mutex<Option<String>>,
}

impl ImageTextModel {
    /// With an `embedder`, the name only tells its embeddings from those of other models.
    pub fn new(name: String, embedder: Option<Arc<dyn Embedder>>) -> Self {
        Self { name, embedder: OnceCell::new_with(embedder), fault: Mutex::default() }
    }

    pub async fn load(&self) -> anyhow::Result<()> {
        let loaded = self.embedder.get_or_try_init(|| load(&self.name)).await;
        let loaded = loaded.map(drop).with_context(|| format!("cannot load {}", self.name));
        *self.fault.lock() = loaded.as_ref().err().map(|error| format!("{error:#}"));
        loaded
    }

    /// Why the model could not be loaded.
    pub fn fault(&self) -> Option<String> {
        self.fault.lock().clone()
    }

    pub async fn embed_text(&self, text: &str) -> anyhow::Result<Embedding> {
        let (embedder, text) = (self.embedder()?, text.to_owned());
        Ok(Embedding::new(&off_thread(move || embedder.embed_text(&text)).await?))
    }

    /// Gives a record its embedding. It blocks.
    pub fn index(&self, memory: &Memory, id: i64) -> anyhow::Result<()> {
        let Some(picture) = memory.picture(id)? else { return Ok(()) };
        let vector = self.embedder()?.embed_picture(&decode_photo(&picture.jpeg)?)?;
        Ok(memory.set_embedding(id, Embedding::new(&vector))?)
    }

    fn embedder(&self) -> anyhow::Result<Arc<dyn Embedder>> {
        self.embedder
            .get()
            .cloned()
            .with_context(|| self.fault().unwrap_or_else(|| format!("{} is still loading", self.name)))
    }
}

#[cfg(feature = "siglip")]
async fn load(name: &str) -> anyhow::Result<Arc<dyn Embedder>> {
    let folder = super::download::folder_of(name, &super::siglip::FILES).await?;
    Ok(Arc::new(off_thread(move || super::siglip::Siglip::load(&folder)).await?))
}

#[cfg(not(feature = "siglip"))]
async fn load(_: &str) -> anyhow::Result<Arc<dyn Embedder>> {
    anyhow::bail!("this lookout was built without `--features siglip`")
}
