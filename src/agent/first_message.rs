//! Builds the [`FirstMessage`] of a query: the question, the operator's attachments, each live camera's newest frame,
//! and notes on what is missing.

use futures::future::join_all;
use glam::DVec2;

use super::{Question, Spot};
use crate::blocking::off_thread;
use crate::clock::Time;
use crate::events::{ErrorCode, Failure};
use crate::llm::Rescaling;
use crate::message::{Artifact, Audio, Content, Image};
use crate::sensors::CameraStatus;
use crate::text::list_some;
use crate::tools::Context;

/// The first message of a query.
pub struct FirstMessage {
    pub content: Content,
    /// The cameras that the question is about. One whose frame did not decode is marked stale.
    pub cameras: Vec<CameraStatus>,
    /// The live cameras that were left out because the request had no room for their pictures.
    left_out: Vec<String>,
    /// Whether the question is about all cameras, but there are more than lookout can subscribe to.
    pub is_past_camera_limit: bool,
    /// What the operator should know besides stale cameras, such as pictures that were left out.
    pub warnings: Vec<String>,
    /// When the frames were captured.
    pub captured: Time,
}

/// Takes the images, spot and audio out of a question, and decodes them. `room` is the most pictures allowed.
pub async fn decode_attachments(
    question: &mut Question,
    context: &Context,
    room: usize,
    rescaling: Option<Rescaling>,
) -> Result<Artifact, Failure> {
    let count = question.images.len() + usize::from(question.spot.is_some());
    if count > room {
        let cause = format!("the query has {count} images, but llm.max_images leaves room for {room}");
        return Err(Failure::new(ErrorCode::TooManyImages, cause));
    }
    let unusable = |field: &str, index: usize, cause: String| {
        Failure::new(ErrorCode::BadQuery, format!("{field}[{index}] is unusable: {cause}"))
    };
    let mut artifact = Artifact::default();
    for (index, file) in std::mem::take(&mut question.images).into_iter().enumerate() {
        let photo = off_thread(move || Image::from_bytes(&file.into_bytes()?)).await;
        let photo = photo.map_err(|cause| unusable("images", index, cause.to_string()))?;
        let shown = context.pictures.show_photo(photo.with_caption("a photo from the operator")).await;
        artifact.images.push(shown.map_err(|cause| unusable("images", index, cause.to_string()))?);
    }
    if let Some(Spot { frame, x, y }) = question.spot.take().map(|spot| *spot) {
        let shown = context.pictures.show_spot(frame, DVec2::new(x, y), context.coordinates, rescaling).await;
        let failure = |cause| Failure::new(ErrorCode::BadQuery, format!("the spot is unusable: {cause:#}"));
        artifact.images.push(shown.map_err(failure)?);
    }
    for (index, file) in std::mem::take(&mut question.audios).into_iter().enumerate() {
        let audio = off_thread(move || Audio::from_bytes(file.into_bytes()?)).await;
        artifact.audios.push(audio.map_err(|cause| unusable("audios", index, cause.to_string()))?);
    }
    Ok(artifact)
}

impl FirstMessage {
    /// Captures the cameras, and writes the message. `room` is the most pictures allowed, including the attached ones.
    pub async fn capture(
        question: &Question,
        attached: &Artifact,
        context: &Context,
        room: usize,
    ) -> Result<Self, Failure> {
        let selected = context.cameras.select(question.cameras.as_deref());
        let mut cameras = selected.map_err(|error| Failure::new(ErrorCode::UnknownCamera, error))?;
        let mut live: Vec<_> = cameras.iter_mut().filter(|camera| camera.stale.is_none()).collect();
        let room = room.saturating_sub(attached.images.len()).min(live.len());
        let left_out: Vec<_> = live.drain(room..).map(|camera| camera.topic.clone()).collect();

        let captured = context.clock.now();
        let shown = join_all(live.iter().map(|camera| context.pictures.show_current(Some(&camera.topic)))).await;
        let mut content = Content::default();
        for (camera, image) in live.into_iter().zip(shown) {
            match image {
                Ok(image) => content.artifact.images.push(image),
                Err(error) => camera.stale = Some(error.to_string()),
            }
        }
        // Attached photos go last. A question that comes with a photo is about that photo, and tools default to the
        // last picture.
        content.artifact.append(&mut attached.clone());

        let limit = if question.cameras.is_none() { context.cameras.limit_reached() } else { None };
        let is_past_camera_limit = limit.is_some();
        let mut message = Self { content, cameras, left_out, is_past_camera_limit, warnings: Vec::new(), captured };
        message.warnings = message.find_warnings(question, context);
        message.warnings.extend(limit);
        message.content.text = message.write_text(question, context);
        Ok(message)
    }

    fn find_warnings(&self, question: &Question, context: &Context) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.left_out.is_empty() {
            warnings.push(format!("not attached, for lack of room: {}", list_some(&self.left_out, ", ", 64)));
        }
        if question.cameras.is_none() && self.cameras.is_empty() {
            warnings.push(context.cameras.describe_absence());
        }
        warnings
    }

    /// The question, after notes that tell the model what it is not shown.
    fn write_text(&self, question: &Question, context: &Context) -> String {
        let faults = self.cameras.iter().flat_map(|camera| &camera.stale);
        let mut notes: Vec<_> = faults.chain(&self.warnings).cloned().collect();
        if question.cameras.is_none() {
            let others =
                context.cameras.status().into_iter().filter(|camera| !camera.is_view && camera.stale.is_none());
            let is_depth =
                |topic: &String| context.cameras.current(Some(topic)).is_ok_and(|frame| frame.frame.is_depth());
            let (depth, repeats): (Vec<_>, Vec<_>) = others.map(|camera| camera.topic).partition(is_depth);
            for (kind, topics) in [("depth", depth), ("the same views again", repeats)] {
                if !topics.is_empty() {
                    notes.push(format!("{kind}, not attached: {}", list_some(&topics, ", ", 8)));
                }
            }
        }
        notes.iter().map(|note| format!("[{note}]\n")).chain([question.text.clone()]).collect()
    }
}
