//! What is said to and by a model. Every kind of [`Message`] holds text, images and audio.
//!
//! Media stay typed until a provider's adapter puts them on the wire. Printing a message,
//! with `{}` or `{:?}`, summarises them.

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
    /// Instructions.
    System(Content),
    /// What the operator said or showed.
    Human(Content),
    /// What the model said.
    Assistant(AssistantTurn),
    /// What a tool returned.
    Tool(ToolResult),
}

/// Text with its media.
#[derive(Debug, Clone, Default)]
pub struct Content {
    /// The words.
    pub text: String,
    /// What goes with them.
    pub artifact: Artifact,
    /// For a tool's result: the reasons why its reading may be wrong. They are not sent to the model.
    pub doubt: Vec<String>,
    /// For a tool's result: whether it shows nothing of the world, though its tool can.
    pub observes_nothing: bool,
}

/// Images and audio.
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
    /// What it said, without its reasoning.
    pub content: Content,
    /// The tools that it wants run.
    pub calls: Vec<ToolCall>,
    /// Signatures and reasoning items in the provider's own form, which it wants back unchanged.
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

    /// Marks a tool's result as out of date. Such a result grounds no answer. The cause is put
    /// before the answer, and is an error under a schema.
    #[must_use]
    pub fn with_stale_reading(self, cause: impl Into<String>) -> Self {
        self.with_doubt([cause.into()]).without_observation()
    }

    /// Marks a tool's result as one that may be wrong. A person gets the doubt as a notice before
    /// the answer, and a program as an error.
    #[must_use]
    pub fn with_doubt(mut self, causes: impl AsRef<[String]>) -> Self {
        self.doubt.extend_from_slice(causes.as_ref());
        self
    }

    /// Marks a result of an observing tool as one that shows nothing of the world.
    #[must_use]
    pub fn without_observation(mut self) -> Self {
        self.observes_nothing = true;
        self
    }

    /// Each image after its caption, then the audio, then the text: models answer best when the
    /// question comes last. Blank text is left out, as several providers refuse it.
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
        self.artifact.images.iter().try_for_each(|image| write!(f, " [{image:?}]"))?;
        self.artifact.audios.iter().try_for_each(|audio| write!(f, " [{audio:?}]"))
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
                turn.calls.iter().try_for_each(|call| write!(f, " [calls {}({})]", call.name, call.arguments))
            }
        }
    }
}
