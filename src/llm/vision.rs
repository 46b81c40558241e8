//! Whether a model sees the pictures that it is sent. Some servers drop them, and let it answer anyway.
//!
//! Ollama is asked. Elsewhere, the first reply's count of tokens usually shows that the pictures were
//! read. Only if it does not is the model shown a test picture. All of this happens once for each model.

use serde::Deserialize;
use serde_json::json;

use super::client::{Client, ServedModel};
use super::response::json;
use super::{ModelError, ModelOptions, Provider, Request, Usage};
use crate::message::{Content, Image, Message};

/// No tokeniser needs more tokens than one for this many bytes of a prompt.
const BYTES_PER_TOKEN: usize = 2;
/// No model spends fewer on a picture. A placeholder for a dropped one does.
const TOKENS_PER_PICTURE: u64 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vision {
    Sees,
    Blind,
    Unknown,
}

#[derive(Deserialize)]
struct OllamaTags {
    #[serde(rename = "models")]
    _models: serde::de::IgnoredAny,
}

#[derive(Deserialize)]
struct OllamaModel {
    capabilities: Vec<String>,
}

/// A red picture, with the question what colour it is.
pub fn colour_test() -> Content {
    let red = Image::from_pixels(256, 256, &[220, 20, 20].repeat(256 * 256)).expect("three channels of that size");
    Content::from("What color is this image?").with_image(red)
}

/// Whether a reply to [`colour_test`] names the colour, and does not just offer it as an example.
pub fn passes_colour_test(reply: &str) -> bool {
    judge_colour_test(reply) == Vision::Sees
}

/// A reply with no colour and no excuse shows nothing. A model that thinks first may have run out of tokens.
fn judge_colour_test(reply: &str) -> Vision {
    const EXCUSES: [&str; 6] = ["no image", "no picture", "cannot", "can't", "don't see", "unable"];
    const GUESSES: [&str; 9] = ["blue", "green", "yellow", "purple", "brown", "black", "white", "grey", "gray"];
    let reply = reply.to_lowercase();
    let has = |wanted: &str| reply.split(|c: char| !c.is_alphabetic()).any(|word| word == wanted);
    if EXCUSES.iter().any(|words| reply.contains(words)) {
        Vision::Blind
    } else if has("red") && !(has("green") && has("blue") && !has("rgb")) {
        Vision::Sees
    } else if GUESSES.into_iter().any(has) {
        Vision::Blind
    } else {
        Vision::Unknown
    }
}

impl Client {
    /// What Ollama says of a model; `None` if the server is not Ollama. It serves four protocols on one port.
    pub(super) async fn ask_ollama(&self, model: &str) -> Option<Vision> {
        if self.server.provider != Provider::Ollama {
            json::<OllamaTags>(self.send(self.http.get(self.server.root_url(&["api", "tags"]))).await.ok()?)
                .await
                .ok()?;
        }
        let show = self.http.post(self.server.root_url(&["api", "show"])).json(&json!({"model": model}));
        let OllamaModel { capabilities } = json(self.send(show).await.ok()?).await.ok()?;
        Some(if capabilities.iter().any(|ability| ability == "vision") { Vision::Sees } else { Vision::Blind })
    }

    /// Judges a model by the usage of a request with pictures. Without proof that it is blind, it sees.
    pub(super) async fn judge_vision(
        &self,
        model: &ServedModel,
        request: Request<'_>,
        usage: Usage,
    ) -> Result<Vision, ModelError> {
        let texts = request.messages.iter().map(|message| message.content().to_string().len());
        let tools = request.tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len());
        if usage.input_tokens as usize > texts.chain(tools).sum::<usize>() / BYTES_PER_TOKEN {
            return Ok(Vision::Sees);
        }
        let options = ModelOptions { max_tokens: Some(32), ..request.options.clone() };
        let test = async |content: Content| {
            let messages = [Message::Human(content)];
            let reply = self.exchange(Request::new(&options, &messages), model, &mut |_| {}).await?;
            Ok::<_, ModelError>((judge_colour_test(reply.answer()), reply.usage.input_tokens))
        };
        let with_picture = match test(colour_test()).await? {
            // Without a count, the reply is all that there is to go by.
            (Vision::Blind, 0) => return Ok(Vision::Blind),
            (Vision::Sees, _) | (_, 0) => return Ok(Vision::Sees),
            // A count that is the same for every request shows nothing.
            (_, tokens) if tokens == usage.input_tokens => return Ok(Vision::Sees),
            (_, tokens) => tokens,
        };
        let (_, without) = test(colour_test().text.into()).await?;
        Ok(if without > 0 && with_picture < without + TOKENS_PER_PICTURE { Vision::Blind } else { Vision::Sees })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_naming_the_colour_passes() {
        for reply in ["Red.", "It is a bright **red**.", "Solid red (RGB: red 220, green 20, blue 20)"] {
            assert!(passes_colour_test(reply), "{reply}");
        }
        for reply in ["No image was shared.", "I can't see it. Is it red?", "It may be red, green or blue.", "Coloured"]
        {
            assert!(!passes_colour_test(reply), "{reply}");
        }
    }
}
