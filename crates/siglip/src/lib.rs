//! Runs Google's SigLIP models on the CPU. A [`Siglip`] turns a picture or a description into a vector, and the two
//! point the same way if the description fits the picture.
//!
//! The model is two plain transformers, so it is written out here on `ndarray`. A general framework would add minutes
//! to the build. It uses the threads of the Rayon pool that it is called in.
//!
//! - `weights` reads the tensors of a safetensors file.
//! - `layers` has the parts of a transformer.

mod layers;
mod weights;

use std::path::Path;

use anyhow::{Context, ensure};
use ndarray::{Array2, Axis, s};
use serde::Deserialize;
use tokenizers::Tokenizer;

use layers::{Attention, Encoder, LayerNorm, Linear, Perceptron};
use weights::Weights;

/// The files of a model. The largest comes last.
pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];
/// The token that ends a text, and that pads it to its full length.
const END_OF_TEXT: usize = 1;

/// A loaded model.
pub struct Siglip {
    vision: VisionTower,
    text: TextTower,
}

#[derive(Deserialize)]
struct ModelConfig {
    vision_config: TowerConfig,
    text_config: TowerConfig,
}

/// What the shapes of the weights do not tell. A file leaves out whatever is as in the base model.
#[derive(Deserialize)]
#[serde(default)]
struct TowerConfig {
    hidden_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f32,
    image_size: usize,
    patch_size: usize,
}

/// Embeds pictures. Each square patch is a token, and one learned query, the probe, pools them all.
struct VisionTower {
    side: usize,
    patch_side: usize,
    patches: Linear,
    positions: Array2<f32>,
    encoder: Encoder,
    probe: Array2<f32>,
    pooling: Attention,
    pooled_norm: LayerNorm,
    pooled_perceptron: Perceptron,
}

/// Embeds texts. The last token stands for the whole.
struct TextTower {
    tokenizer: Tokenizer,
    tokens: Array2<f32>,
    positions: Array2<f32>,
    encoder: Encoder,
    head: Linear,
}

impl Default for TowerConfig {
    fn default() -> Self {
        Self {
            hidden_size: 768,
            num_attention_heads: 12,
            num_hidden_layers: 12,
            layer_norm_eps: 1e-6,
            image_size: 224,
            patch_size: 16,
        }
    }
}

impl Siglip {
    /// Loads a model from a folder with its [`FILES`].
    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let [config, tokenizer, weights] = FILES.map(|name| folder.join(name));
        let has_files = [&config, &tokenizer, &weights].iter().all(|file| file.exists());
        ensure!(has_files, "the folder needs {}", FILES.join(", "));
        let load = || {
            let config: ModelConfig = serde_json::from_slice(&std::fs::read(config)?)?;
            let weights = Weights::open(&weights)?;
            let tokenizer =
                std::fs::read_to_string(tokenizer)?.parse::<Tokenizer>().map_err(anyhow::Error::from_boxed)?;
            let vision = VisionTower::load(&weights, &config.vision_config)?;
            anyhow::Ok(Self { vision, text: TextTower::load(&weights, &config.text_config, tokenizer)? })
        };
        load().context("it is not a SigLIP model")
    }

    /// The side of the square picture that the model takes, in pixels.
    pub fn side(&self) -> usize {
        self.vision.side
    }

    /// Embeds a picture, given as RGB bytes row by row. It must be a square of [`Self::side`].
    pub fn embed_picture(&self, rgb: &[u8]) -> anyhow::Result<Vec<f32>> {
        let tower = &self.vision;
        ensure!(rgb.len() == tower.side * tower.side * 3, "the picture is not {0}x{0}", tower.side);
        let tokens = tower.encoder.apply(tower.patches.apply(&tower.cut_into_patches(rgb)) + &tower.positions);
        let pooled = tower.pooling.apply(&tower.probe, &tokens);
        let embedding = tower.pooled_perceptron.apply(&tower.pooled_norm.apply(&pooled)) + pooled;
        Ok(embedding.into_iter().collect())
    }

    /// Embeds a description. The end of a long one is left out.
    pub fn embed_text(&self, text: &str) -> anyhow::Result<Vec<f32>> {
        let tower = &self.text;
        let length = tower.positions.nrows();
        let encoded = tower.tokenizer.encode(text.to_lowercase(), false).map_err(anyhow::Error::from_boxed)?;
        let mut ids: Vec<_> = encoded.get_ids().iter().map(|&id| id as usize).take(length - 1).collect();
        ids.resize(length, END_OF_TEXT);
        ensure!(ids.iter().all(|&id| id < tower.tokens.nrows()), "the tokenizer belongs to another model");
        let tokens = tower.encoder.apply(tower.tokens.select(Axis(0), &ids) + &tower.positions);
        Ok(tower.head.apply(&tokens.slice(s![-1.., ..]).to_owned()).into_iter().collect())
    }
}

impl VisionTower {
    fn load(weights: &Weights, config: &TowerConfig) -> anyhow::Result<Self> {
        let &TowerConfig { hidden_size: width, image_size: side, patch_size: patch_side, .. } = config;
        let positions = weights.matrix("vision_model.embeddings.position_embedding.weight", width)?;
        let patch_count = side.checked_div(patch_side).map(|per_side| per_side * per_side);
        ensure!(patch_count == Some(positions.nrows()), "its weights are for pictures of another size");
        Ok(Self {
            side,
            patch_side,
            patches: Linear::load(weights, "vision_model.embeddings.patch_embedding", 3 * patch_side * patch_side)?,
            positions,
            encoder: Encoder::load(weights, "vision_model", "post_layernorm", config)?,
            probe: weights.matrix("vision_model.head.probe", width)?,
            pooling: Attention::load_packed(weights, "vision_model.head.attention", config)?,
            pooled_norm: LayerNorm::load(weights, "vision_model.head.layernorm", config)?,
            pooled_perceptron: Perceptron::load(weights, "vision_model.head.mlp", width)?,
        })
    }

    /// A row for each patch: its red values, then its green and its blue, each from -1 to 1.
    fn cut_into_patches(&self, rgb: &[u8]) -> Array2<f32> {
        let Self { side, patch_side, .. } = *self;
        let (per_side, area) = (side / patch_side, patch_side * patch_side);
        Array2::from_shape_fn((per_side * per_side, 3 * area), |(patch, value)| {
            let (channel, pixel) = (value / area, value % area);
            let x = patch % per_side * patch_side + pixel % patch_side;
            let y = patch / per_side * patch_side + pixel / patch_side;
            f32::from(rgb[(y * side + x) * 3 + channel]) / 127.5 - 1.0
        })
    }
}

impl TextTower {
    fn load(weights: &Weights, config: &TowerConfig, tokenizer: Tokenizer) -> anyhow::Result<Self> {
        let width = config.hidden_size;
        Ok(Self {
            tokenizer,
            tokens: weights.matrix("text_model.embeddings.token_embedding.weight", width)?,
            positions: weights.matrix("text_model.embeddings.position_embedding.weight", width)?,
            encoder: Encoder::load(weights, "text_model", "final_layer_norm", config)?,
            head: Linear::load(weights, "text_model.head", width)?,
        })
    }
}
