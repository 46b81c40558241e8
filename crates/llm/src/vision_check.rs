//! Finds out whether a model sees the pictures that it is sent.
//! Some servers drop them, and let the model answer anyway.
//!
//! Ollama can simply be asked. On other servers, the token count of the first reply usually shows that the pictures
//! were read. If it does not, we show the model a test picture, the [`colour_test`]. The result is a [`Vision`]. There
//! is one for each model and each [`RequestKind`], as a server may drop the pictures in only one kind of request.

use serde::Deserialize;
use serde_json::json;

use super::client::{Client, ServedModel};
use super::response::json;
use super::{ModelError, ModelOptions, Provider, Request, Usage};
use crate::message::{Content, Image, Message};
use crate::statement::Statement;

/// We assume that a token covers at least this many bytes of text.
/// That bounds the tokens that a prompt's text can cost.
const MIN_BYTES_PER_TOKEN: usize = 2;
/// Every model spends at least this many tokens on a picture. The placeholder for a dropped picture costs fewer.
const MIN_TOKENS_PER_PICTURE: u64 = 16;
/// The most tokens that a chat template spends on explaining to the model how to call tools.
const TOOL_PREAMBLE_TOKENS: usize = 512;

/// Whether a model sees the pictures that it is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vision {
    Sees,
    Blind,
    Unknown,
}

/// The kinds of request that servers handle in separate code, and that we therefore test separately.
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
struct OllamaVersion {
    #[serde(rename = "version")]
    _version: serde::de::IgnoredAny,
}

#[derive(Deserialize)]
struct OllamaModel {
    capabilities: Vec<String>,
}

/// A test of whether a model sees: a red picture, and a question about its colour. See [`passes_colour_test`].
pub fn colour_test() -> Content {
    let red = Image::from_pixels(256, 256, &[220, 20, 20].repeat(256 * 256)).expect("three channels of that size");
    Content::from("What color is this image?").with_image(red)
}

/// Whether a reply to [`colour_test`] names the colour, and does not just offer it as an example.
pub fn passes_colour_test(reply: &str) -> bool {
    judge_colour_test(reply) == Vision::Sees
}

/// Judges a reply to [`colour_test`]. A wrong colour or an "I cannot see" means that the model is blind. A reply with
/// no colour proves nothing, as a reasoning model may have run out of tokens before it answered.
fn judge_colour_test(reply: &str) -> Vision {
    const WRONG_COLOURS: [&str; 9] = ["blue", "green", "yellow", "purple", "brown", "black", "white", "grey", "gray"];
    let reply = Statement::new(reply);
    let words = reply.words();
    let has = |wanted: &str| words.contains(&wanted);
    // "Red, green or blue" only lists examples, whereas an RGB value describes the picture.
    let lists_colours = has("green") && has("blue") && !has("rgb");
    if reply.undermines_answer() {
        Vision::Blind
    } else if has("red") && !lists_colours {
        Vision::Sees
    } else if WRONG_COLOURS.into_iter().any(has) {
        Vision::Blind
    } else {
        Vision::Unknown
    }
}

impl Client {
    /// Asks Ollama whether a model has vision. Returns `None` if the server is not Ollama, or does not say.
    ///
    /// Ollama also serves other providers' protocols on its port, so it may be behind a provider other than its own.
    pub(super) async fn ask_ollama(&self, model: &str) -> Option<Vision> {
        if self.server.provider != Provider::Ollama {
            // SGLang and llama.cpp imitate Ollama's other endpoints, but do not list vision there. They lack this one.
            let version = self.http.get(self.server.root_url(&["api", "version"]));
            let response = self.send(version).await.ok()?;
            json::<OllamaVersion>(response).await.ok()?;
        }
        let show = self.http.post(self.server.root_url(&["api", "show"])).json(&json!({"model": model}));
        let response = self.send(show).await.ok()?;
        let OllamaModel { capabilities } = json(response).await.ok()?;
        Some(if capabilities.iter().any(|ability| ability == "vision") { Vision::Sees } else { Vision::Blind })
    }

    /// Decides whether a model saw the pictures in `request`, from the `usage` of its reply and, if need be, from up to
    /// two test requests. We assume that it sees unless there is evidence that it is blind.
    pub(super) async fn judge_vision(
        &self,
        model: &ServedModel,
        request: Request<'_>,
        usage: Usage,
    ) -> Result<Vision, ModelError> {
        let texts = request.messages.iter().map(|message| message.content().to_string().len());
        let tools = request.tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len());
        let preamble = if request.tools.is_empty() { 0 } else { TOOL_PREAMBLE_TOKENS };
        let max_text_tokens = texts.chain(tools).sum::<usize>() / MIN_BYTES_PER_TOKEN + preamble;
        // If the text cannot account for all the tokens, the rest were spent on the pictures.
        if usage.input_tokens as usize > max_text_tokens {
            return Ok(Vision::Sees);
        }
        let options = ModelOptions { max_tokens: Some(32), ..request.options.clone() };
        let any_text = json!({"type": "string"});
        // Returns what the reply shows, and its input tokens. A test offers the same tools as the real request, and has
        // a schema if that has one, unless `is_plain` is set.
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
            // The server reports the same count for every request, so the count is useless. But if the model names the
            // colour in a plain request after failing in this kind, the server dropped the picture in this kind.
            (vision, tokens) if tokens == usage.input_tokens => {
                vision == Vision::Blind
                    && RequestKind::of(&request) != RequestKind::Plain
                    && test(colour_test(), true).await?.0 == Vision::Sees
            }
            // The model may just have answered badly. Check whether the picture added to the token count.
            (_, with_picture) => {
                let (_, without) = test(colour_test().text.into(), false).await?;
                without > 0 && with_picture < without + MIN_TOKENS_PER_PICTURE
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
