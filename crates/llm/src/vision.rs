//! Whether a model sees the pictures that it is sent. Some servers drop them, and let it answer anyway.
//!
//! Ollama is asked. Elsewhere, the first reply's count of tokens usually shows that the pictures were
//! read. Only if it does not is the model shown a test picture. This happens once for each model and
//! each [`RequestKind`], as a server may drop the pictures of only one kind.

use serde::Deserialize;
use serde_json::json;

use super::client::{Client, ServedModel};
use super::response::json;
use super::{ModelError, ModelOptions, Provider, Request, Usage};
use crate::message::{Content, Image, Message};
use crate::statement::Statement;

/// No tokeniser needs more tokens than one for this many bytes of a prompt.
const BYTES_PER_TOKEN: usize = 2;
/// No model spends fewer on a picture. A placeholder for a dropped one does.
const TOKENS_PER_PICTURE: u64 = 16;
/// A chat template explains to the model how to call tools, in no more tokens than this.
const TOOL_PREAMBLE_TOKENS: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vision {
    Sees,
    Blind,
    Unknown,
}

/// Servers take another path through their code for each of these.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum RequestKind {
    Plain,
    WithTools,
    WithSchema,
}

impl RequestKind {
    pub fn of(request: &Request<'_>) -> Self {
        match (request.tools, request.schema) {
            ([], None) => Self::Plain,
            ([], Some(_)) => Self::WithSchema,
            _ => Self::WithTools,
        }
    }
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
    const GUESSES: [&str; 9] = ["blue", "green", "yellow", "purple", "brown", "black", "white", "grey", "gray"];
    let reply = Statement::new(reply);
    let words = reply.words();
    let has = |wanted: &str| words.contains(&wanted);
    if reply.undermines_answer() {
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
        let preamble = if request.tools.is_empty() { 0 } else { TOOL_PREAMBLE_TOKENS };
        if usage.input_tokens as usize > texts.chain(tools).sum::<usize>() / BYTES_PER_TOKEN + preamble {
            return Ok(Vision::Sees);
        }
        let options = ModelOptions { max_tokens: Some(32), ..request.options.clone() };
        let any_text = json!({"type": "string"});
        let test = async |content: Content, is_plain: bool| {
            let messages = [Message::Human(content)];
            let mut test = Request::new(&options, &messages);
            if !is_plain {
                test = Request { tools: request.tools, schema: request.schema.and(Some(&any_text)), ..test };
            }
            let reply = self.exchange(test, model, &mut |_| {}).await?;
            Ok::<_, ModelError>((judge_colour_test(reply.answer()), reply.usage.input_tokens))
        };
        let is_blind = match test(colour_test(), false).await? {
            (Vision::Sees, _) => false,
            // Without a count, the reply is all that there is to go by.
            (vision, 0) => vision == Vision::Blind,
            // A count that is the same for every request shows nothing. But a model that names the colour only
            // in a plain request got no picture in the other.
            (vision, tokens) if tokens == usage.input_tokens => {
                vision == Vision::Blind
                    && RequestKind::of(&request) != RequestKind::Plain
                    && test(colour_test(), true).await?.0 == Vision::Sees
            }
            (_, with_picture) => {
                let (_, without) = test(colour_test().text.into(), false).await?;
                without > 0 && with_picture < without + TOKENS_PER_PICTURE
            }
        };
        Ok(if is_blind { Vision::Blind } else { Vision::Sees })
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
