//! The messages of a conversation with a model.
//!
//! Every kind of [`Message`] has a [`Content`], which is text plus an [`Artifact`] of [`Image`]s and [`Audio`]. The
//! model's message is an [`AssistantTurn`]. It may hold [`ToolCall`]s, each of which is answered by a [`ToolResult`].
//!
//! Media are encoded as base64 only when a request is sent.
//! Printing a message, with `{}` or `{:?}`, shows only the type and size of its media.
//!
//! - `image`: pictures, and how to shrink them.
//! - `audio`: recordings.
//! - `source`: reads media from paths, URLs and base64.

mod audio;
mod image;
mod source;

use std::fmt;

pub use self::image::Image;
pub use audio::{Audio, AudioType};
pub use source::{MediaError, decode_inline, load};

/// One turn of a conversation.
#[derive(Debug, Clone)]
pub enum Message {
    /// Instructions for the model.
    System(Content),
    /// What the user said or showed.
    Human(Content),
    /// What the model said.
    Assistant(AssistantTurn),
    /// What a tool returned.
    Tool(ToolResult),
}

/// Text with its media.
#[derive(Debug, Clone, Default)]
pub struct Content {
    /// The text, which may be empty.
    pub text: String,
    /// The images and audio that go with the text.
    pub artifact: Artifact,
    /// For a tool's result: reasons why it may be wrong, such as a stale sensor reading. This field is for the
    /// code that runs the tools. This crate neither reads it nor sends it to the model.
    pub doubt: Vec<String>,
    /// For the result of a tool that normally observes the world: whether this result has no current observation, and
    /// so is no evidence for an answer. As with `doubt`, this crate neither reads nor sends it.
    pub observes_nothing: bool,
}

/// The images and audio of a message.
#[derive(Debug, Clone, Default)]
pub struct Artifact {
    /// The images, in order.
    pub images: Vec<Image>,
    /// The recordings, in order.
    pub audios: Vec<Audio>,
}

/// A piece of [`Content`], as it goes on the wire.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Part<'a> {
    Text(&'a str),
    Image(&'a Image),
    Audio(&'a Audio),
}

/// A model's reply.
#[derive(Debug, Clone, Default)]
pub struct AssistantTurn {
    /// What the model said, without its reasoning.
    pub content: Content,
    /// The tool calls that the model asks for.
    pub calls: Vec<ToolCall>,
    /// Parts of the reply, such as reasoning and its signatures, that the provider needs back in later requests.
    /// They are in the provider's own JSON, so leave them unchanged.
    pub echo: Vec<serde_json::Value>,
}

/// A model's request to run a tool.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ToolCall {
    /// Ties the result to the call.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// The arguments as the model wrote them, which need not be valid JSON.
    pub arguments: String,
}

/// The outcome of a [`ToolCall`].
#[derive(Debug, Clone)]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// The tool's name.
    pub name: String,
    /// The result, or what went wrong.
    pub content: Content,
    /// Whether the call failed.
    pub is_error: bool,
}

impl Message {
    /// The message's text and media.
    pub fn content(&self) -> &Content {
        match self {
            Self::System(content) | Self::Human(content) => content,
            Self::Assistant(AssistantTurn { content, .. }) | Self::Tool(ToolResult { content, .. }) => content,
        }
    }

    /// The message's text and media, for changing.
    pub fn content_mut(&mut self) -> &mut Content {
        match self {
            Self::System(content) | Self::Human(content) => content,
            Self::Assistant(AssistantTurn { content, .. }) | Self::Tool(ToolResult { content, .. }) => content,
        }
    }

    /// An assistant message without tool calls.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self::Assistant(AssistantTurn { content: content.into(), ..AssistantTurn::default() })
    }
}

impl Content {
    /// Adds an image.
    #[must_use]
    pub fn with_image(mut self, image: Image) -> Self {
        self.artifact.images.push(image);
        self
    }

    /// Adds a recording.
    #[must_use]
    pub fn with_audio(mut self, audio: Audio) -> Self {
        self.artifact.audios.push(audio);
        self
    }

    /// Marks a tool's result as out of date, so that it is no evidence for an answer.
    /// This combines [`Self::with_doubt`] and [`Self::without_observation`].
    #[must_use]
    pub fn with_stale_reading(self, cause: impl Into<String>) -> Self {
        self.with_doubt([cause.into()]).without_observation()
    }

    /// Adds reasons why a tool's result may be wrong. See [`Self::doubt`].
    #[must_use]
    pub fn with_doubt(mut self, causes: impl AsRef<[String]>) -> Self {
        self.doubt.extend_from_slice(causes.as_ref());
        self
    }

    /// Marks a tool's result as having no current observation. See [`Self::observes_nothing`].
    #[must_use]
    pub fn without_observation(mut self) -> Self {
        self.observes_nothing = true;
        self
    }

    /// The parts in the order in which they are sent: each image after its caption, then the audio, then the text.
    /// Models answer best when the question comes last. Blank text is left out, as several providers refuse it.
    pub(crate) fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let images = self.artifact.images.iter().flat_map(|image| [Part::Text(&image.caption), Part::Image(image)]);
        let audios = self.artifact.audios.iter().map(Part::Audio);
        let parts = images.chain(audios).chain([Part::Text(&self.text)]);
        parts.filter(|part| !matches!(part, Part::Text(text) if text.trim().is_empty()))
    }
}

impl Artifact {
    /// Whether there is neither image nor audio.
    pub fn is_empty(&self) -> bool {
        self.images.is_empty() && self.audios.is_empty()
    }

    /// Moves the media of `other` to the end of these.
    pub fn append(&mut self, other: &mut Self) {
        self.images.append(&mut other.images);
        self.audios.append(&mut other.audios);
    }
}

impl ToolCall {
    /// The arguments as JSON. Models write nothing, or `null`, when they mean `{}`.
    pub fn parsed_arguments(&self) -> serde_json::Result<serde_json::Value> {
        match self.arguments.trim() {
            "" | "null" => Ok(serde_json::json!({})),
            text => serde_json::from_str(text),
        }
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        for image in &self.artifact.images {
            write!(f, " [{image:?}]")?;
        }
        for audio in &self.artifact.audios {
            write!(f, " [{audio:?}]")?;
        }
        Ok(())
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::System(content) => write!(f, "system: {content}"),
            Self::Human(content) => write!(f, "human: {content}"),
            Self::Tool(result) => write!(f, "tool {}: {}", result.name, result.content),
            Self::Assistant(turn) => {
                write!(f, "assistant: {}", turn.content)?;
                for call in &turn.calls {
                    write!(f, " [calls {}({})]", call.name, call.arguments)?;
                }
                Ok(())
            }
        }
    }
}
