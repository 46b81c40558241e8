//! What goes out with a question: the operator's attachments, and each live camera's newest frame.

use std::time::Instant;

use futures::future::join_all;

use super::events::Failure;
use super::query::Question;
use crate::message::{Artifact, Audio, Content, Image, decode_inline};
use crate::sensors::camera::list_some;
use crate::tools::{Context, off_thread};

/// The first message of a query.
pub struct FirstMessage {
    pub content: Content,
    /// Why each silent camera is silent.
    pub stale: Vec<String>,
    /// What else the operator should know.
    pub warnings: Vec<String>,
    pub captured: Instant,
}

/// Decodes the query's own images and audio.
pub async fn attachments(question: &mut Question, context: &Context, room: usize) -> Result<Artifact, Failure> {
    if question.images.len() > room {
        let cause =
            format!("the query has {} images, but llm.max_images leaves room for {room}", question.images.len());
        return Err(Failure::new("too_many_images", cause));
    }
    let bad = |field: &str, index: usize, cause: String| {
        Failure::new("bad_query", format!("{field}[{index}] is unusable: {cause}"))
    };
    let mut artifact = Artifact::default();
    for (index, text) in std::mem::take(&mut question.images).into_iter().enumerate() {
        let photo = off_thread(move || Image::from_bytes(&decode_inline(&text)?)).await;
        let photo =
            photo.map_err(|cause| bad("images", index, cause.to_string()))?.with_caption("a photo from the operator");
        artifact
            .images
            .push(context.pictures.show_file(photo).await.map_err(|cause| bad("images", index, cause.to_string()))?);
    }
    for (index, text) in std::mem::take(&mut question.audios).into_iter().enumerate() {
        let audio = off_thread(move || Audio::from_bytes(decode_inline(&text)?)).await;
        artifact.audios.push(audio.map_err(|cause| bad("audios", index, cause.to_string()))?);
    }
    Ok(artifact)
}

impl FirstMessage {
    /// `room` is for all pictures, the attached ones included.
    pub async fn capture(
        question: &Question,
        attached: &Artifact,
        context: &Context,
        room: usize,
    ) -> Result<Self, Failure> {
        let cameras = context
            .cameras
            .select(question.cameras.as_deref())
            .map_err(|error| Failure::new("unknown_camera", error))?;
        let mut stale: Vec<_> = cameras.iter().filter_map(|camera| camera.stale.clone()).collect();
        let live: Vec<_> =
            cameras.iter().filter(|camera| camera.stale.is_none()).map(|camera| camera.topic.as_str()).collect();
        let (chosen, left_out) = live.split_at(room.saturating_sub(attached.images.len()).min(live.len()));

        let (captured, mut artifact) = (Instant::now(), Artifact::default());
        for shown in join_all(chosen.iter().map(|topic| context.pictures.show_current(Some(topic)))).await {
            match shown {
                Ok(image) => artifact.images.push(image),
                Err(error) => stale.push(error.to_string()),
            }
        }
        // Attachments come last, as a question that brings a photo is about it, and tools default to the last.
        artifact.append(&mut attached.clone());

        let mut warnings = Vec::new();
        if !left_out.is_empty() {
            warnings.push(format!("not attached, for lack of room: {}", list_some(left_out, ", ", 64)));
        }
        if cameras.is_empty() && question.cameras.is_none() {
            warnings.push(context.cameras.absence());
        }
        let mut notes: Vec<_> = stale.iter().chain(&warnings).cloned().collect();
        if question.cameras.is_none() {
            let spare = context.cameras.status().into_iter().filter(|camera| !camera.is_view && camera.stale.is_none());
            let spare: Vec<_> = spare.map(|camera| camera.topic).collect();
            notes.extend((!spare.is_empty()).then(|| format!("depth, not attached: {}", list_some(&spare, ", ", 8))));
        }
        let text = notes.iter().map(|note| format!("[{note}]\n")).chain([question.text.clone()]).collect();
        Ok(Self { content: Content { text, artifact }, stale, warnings, captured })
    }

    /// What the node itself puts before the answer.
    pub fn notice(&self) -> String {
        if self.stale.is_empty() { String::new() } else { format!("[{}]\n", list_some(&self.stale, "; ", 8)) }
    }
}
