//! An image-text model that knows only colours.

use lookout::frame::Pixels;
use lookout::search::Embedder;

use super::{BLUE, GREEN, RED};

pub struct ColourEmbedder;

impl Embedder for ColourEmbedder {
    fn embed_picture(&self, picture: &Pixels) -> anyhow::Result<Vec<f32>> {
        let pixels = picture.rgb().as_chunks::<3>().0;
        let share = |colour: [u8; 3]| {
            let is_near =
                |pixel: &&[u8; 3]| pixel.iter().zip(colour).all(|(&value, wanted)| value.abs_diff(wanted) < 30);
            pixels.iter().filter(is_near).count() as f32 / pixels.len() as f32
        };
        Ok(vec![share(RED), share(GREEN), share(BLUE), 0.05])
    }

    fn embed_text(&self, text: &str) -> anyhow::Result<Vec<f32>> {
        Ok(["red", "green", "blue", "grey"].map(|word| f32::from(text.contains(word))).into())
    }
}
