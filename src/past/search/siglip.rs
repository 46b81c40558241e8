//! [`Siglip`], the built-in [`Embedder`]. It runs on the CPU in this process, with the candle library.

use std::path::Path;

use anyhow::{Context, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::siglip::{Config, Model};
use tokenizers::Tokenizer;

use super::Embedder;
use crate::frame::Pixels;

/// The files of a model, in the order in which they are downloaded. The largest comes last.
pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// The token that ends a text, and that pads it to its full length.
const END_OF_TEXT: u32 = 1;

/// A loaded SigLIP model.
pub struct Siglip {
    model: Model,
    tokenizer: Tokenizer,
    /// The side of the square picture that the model takes, in pixels.
    side: usize,
    /// The exact number of tokens that the model takes.
    text_length: usize,
}

impl Siglip {
    /// Loads the model from a folder with its [`FILES`]. It blocks.
    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let [config, tokenizer, weights] = FILES.map(|name| folder.join(name));
        ensure!(
            [&config, &tokenizer, &weights].iter().all(|file| file.exists()),
            "the folder needs {}",
            FILES.join(", ")
        );
        let config: Config = serde_json::from_slice(&std::fs::read(config)?).context("it is not a SigLIP model")?;
        #[allow(unsafe_code, reason = "reading the file instead would take twice the memory")]
        // SAFETY: the file is mapped only while its tensors are copied out, and a download replaces it by renaming.
        let weights = unsafe { VarBuilder::from_mmaped_safetensors(&[weights], DType::F32, &Device::Cpu)? };
        Ok(Self {
            model: Model::new(&config, weights).context("it is not a SigLIP model")?,
            tokenizer: Tokenizer::from_file(tokenizer).map_err(anyhow::Error::from_boxed)?,
            side: config.vision_config.image_size,
            text_length: config.text_config.max_position_embeddings,
        })
    }
}

impl Embedder for Siglip {
    fn embed_picture(&self, picture: &Pixels) -> anyhow::Result<Vec<f32>> {
        let square = picture.resize((self.side as u32, self.side as u32));
        let pixels = Tensor::from_slice(square.rgb(), (1, self.side, self.side, 3), &Device::Cpu)?;
        let from_minus_one_to_one = pixels.permute((0, 3, 1, 2))?.to_dtype(DType::F32)?.affine(2.0 / 255.0, -1.0)?;
        Ok(self.model.get_image_features(&from_minus_one_to_one)?.flatten_all()?.to_vec1()?)
    }

    fn embed_text(&self, text: &str) -> anyhow::Result<Vec<f32>> {
        let encoded = self.tokenizer.encode(text.to_lowercase(), false).map_err(anyhow::Error::from_boxed)?;
        let mut tokens: Vec<_> = encoded.get_ids().iter().copied().take(self.text_length - 1).collect();
        tokens.resize(self.text_length, END_OF_TEXT);
        let tokens = Tensor::from_vec(tokens, (1, self.text_length), &Device::Cpu)?;
        Ok(self.model.get_text_features(&tokens)?.flatten_all()?.to_vec1()?)
    }
}
