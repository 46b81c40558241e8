//! One check: asks the model whether a condition holds in any of some frames.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::Dependencies;
use super::frames::ScaledFrame;
use super::sheets::{Sheet, lay_out};
use super::standing::Definition;
use super::timeline::{Finding, Picture};
use crate::agent::Settings;
use crate::blocking::off_thread;
use crate::events::Report;
use crate::frame::{Frame, Header};
use crate::llm::{Fault, ModelError, Request};
use crate::message::{Content, Message};
use crate::sensors::CameraFrame;
use crate::statement::Statement;
use crate::text::list_some;
use crate::tools::QueryPictures;

/// How much of a reply is kept. A model that has said yes and goes on for longer is not heard out. One that has
/// said no is, as that may be the start of its reasoning.
const ENOUGH_BYTES: usize = 300;

/// The model's reply to a check.
pub struct Verdict {
    pub holds: bool,
    pub frames: Vec<Examined>,
}

/// One frame of a check.
pub struct Examined {
    pub frame: Arc<ScaledFrame>,
    /// The size at which the model saw it.
    pub size: (u32, u32),
    /// Whether the reply names its picture.
    pub is_named: bool,
    pub finding: Finding,
}

/// Why there is no verdict.
pub enum CheckError {
    Model(ModelError),
    /// The model said this, which is not plainly yes or no.
    NoVerdict(String),
    /// The server takes fewer pictures, and the next check will have fewer.
    Adapted,
}

/// A picture of a check.
struct Shown {
    frames: Vec<(Arc<ScaledFrame>, (u32, u32))>,
    picture: Picture,
}

pub async fn check(
    with: &Dependencies,
    watch: &Definition,
    mut frames: Vec<Arc<ScaledFrame>>,
) -> Result<Verdict, CheckError> {
    let settings = with.settings.borrow().clone();
    let mut shape = with.model.shape(&settings.watch_model.model, settings.max_images);
    let mut system = settings.system.clone();
    system.artifact.images.truncate(shape.max_images - 1);
    let max_pictures = shape.max_images - system.artifact.images.len();
    for photo in &mut system.artifact.images {
        with.model.fit(photo, shape.max_images, shape.max_side).await.map_err(CheckError::Model)?;
    }

    frames.sort_by_key(|frame| (frame.topic.clone(), frame.time));
    let mut pictures = show(with, &settings, frames, max_pictures).await;
    for Shown { picture, .. } in &mut pictures {
        with.model.fit(&mut picture.image, shape.max_images, shape.max_side).await.map_err(CheckError::Model)?;
        picture.evidence.describe_file(&picture.image);
        report(with, watch, picture);
    }

    let messages = messages(system, &watch.condition, &pictures);
    let request = Request::new(&settings.watch_model, &messages);
    let words = ask(with, &watch.id, request, settings.model_timeout).await.map_err(|error| {
        // A check has no earlier conversation to leave out, so only fewer pictures can make it shorter.
        let fault = if error.fault == Fault::Overflow { Fault::TooManyImages } else { error.fault };
        with.model.adapt(&mut shape, &request, fault).map_or(CheckError::Model(error), |_| CheckError::Adapted)
    })?;
    let verdict = Statement::new(&words).verdict();
    let words = format!("{words:.ENOUGH_BYTES$}");
    let Some(holds) = verdict else { return Err(CheckError::NoVerdict(words)) };
    Ok(Verdict { holds, frames: pictures.into_iter().flat_map(|picture| examined(picture, holds, &words)).collect() })
}

/// All these frames on one sheet, for a person to look at.
pub async fn overview(with: &Dependencies, watch: &Definition, examined: &[Examined]) -> Picture {
    let settings = with.settings.borrow().clone();
    let frames = examined.iter().map(|one| one.frame.clone()).collect();
    let picture = show(with, &settings, frames, 1).await.remove(0).picture;
    report(with, watch, &picture);
    picture
}

fn report(with: &Dependencies, watch: &Definition, picture: &Picture) {
    let Picture { evidence, image } = picture.clone();
    with.reporter.report(&Report::Picture { id: watch.id.clone(), call_id: None, evidence, image });
}

/// A small model says no to most things if there is more beside the picture than a short question.
/// So all else goes in the system message.
fn messages(mut system: Content, condition: &str, pictures: &[Shown]) -> [Message; 2] {
    let frames: usize = pictures.iter().map(|shown| shown.frames.len()).sum();
    let mut images: Vec<_> = pictures.iter().map(|shown| shown.picture.image.clone()).collect();
    let instruction = match images.as_mut_slice() {
        [image] if frames == 1 => {
            format!(
                "The picture is {}. After your yes or no, give one short reason.",
                std::mem::take(&mut image.caption)
            )
        }
        _ => format!(
            "You get {frames} camera frames. If it is so in any one of them, say yes and the id of its picture."
        ),
    };
    system.text = format!("{instruction}\n\n{}", system.text).trim_end().to_owned();
    let noun = if images.len() == 1 { "picture" } else { "pictures" };
    let question = format!("Look at the {noun}: {}? Answer yes or no.", condition.trim_end_matches(['?', '.']));
    [Message::System(system), Message::Human(images.into_iter().fold(question.into(), Content::with_image))]
}

async fn show(
    with: &Dependencies,
    settings: &Settings,
    frames: Vec<Arc<ScaledFrame>>,
    max_pictures: usize,
) -> Vec<Shown> {
    let style = settings.style;
    let pixels: Vec<_> = frames.iter().map(|frame| frame.pixels()).collect();
    let sheets = off_thread(move || lay_out(&pixels, max_pictures, style.max_side)).await;
    let pictures = QueryPictures::new(with.pictures.clone(), &with.sensors, with.bag.clone(), style, None);

    let mut frames = frames.into_iter();
    let mut shown = Vec::new();
    for Sheet { pixels, frame_sizes } in sheets {
        let own: Vec<_> = frames.by_ref().take(frame_sizes.len()).collect();
        let image = if let [frame] = own.as_slice() {
            let scaled = Arc::new(Frame { header: frame.header.clone(), ..pixels.into_frame() });
            let source = CameraFrame {
                topic: frame.topic.clone(),
                frame: scaled,
                time: frame.time,
                stamp: frame.stamp,
                doubt: frame.doubt.clone(),
            };
            pictures.show_placed(source, frame.placement.clone()).await
        } else {
            let mut topics: Vec<_> = own.iter().map(|frame| &frame.topic).collect();
            topics.dedup();
            let about = format!("{} frames of camera {}", own.len(), list_some(&topics, ", ", 4));
            pictures.show_drawing(pixels, Header::default(), about).await
        };
        let mut image = image.expect("these pixels have been decoded already");
        if let Some(legend) = own.iter().find_map(|frame| frame.legend) {
            image.caption = format!("{}, {legend}", image.caption);
        }
        let evidence = pictures.mark_shown(&image).expect("made just now");
        shown.push(Shown { frames: own.into_iter().zip(frame_sizes).collect(), picture: Picture { evidence, image } });
    }
    shown
}

/// The model's reply, or as much of it as was heard.
async fn ask(with: &Dependencies, watch: &str, request: Request<'_>, timeout: Duration) -> Result<String, ModelError> {
    let mut words = String::new();
    let enough = Notify::new();
    let mut listen = |text: &str| {
        let was_short = words.len() <= ENOUGH_BYTES;
        words.push_str(text);
        if was_short && words.len() > ENOUGH_BYTES && Statement::new(&words).verdict() == Some(true) {
            enough.notify_one();
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = with.model.call(request, timeout, &mut listen) => Some(outcome),
        () = enough.notified() => None,
    };
    match outcome {
        Some(Ok(reply)) => {
            words = reply.turn.content.text;
            with.reporter.report(&Report::Checked {
                watch: watch.to_owned(),
                reply: words.clone(),
                usage: reply.usage,
            });
        }
        Some(Err(error)) if error.fault != Fault::TokenLimit => return Err(error),
        _ => words.push('…'),
    }
    Ok(words)
}

fn examined(Shown { frames, picture }: Shown, holds: bool, words: &str) -> Vec<Examined> {
    let is_named = Statement::new(words).words().contains(&picture.evidence.id.as_str());
    let one = |(frame, size): (Arc<ScaledFrame>, _)| {
        let finding = Finding {
            topic: frame.topic.clone(),
            time: frame.time,
            holds,
            words: words.to_owned(),
            picture: picture.clone(),
        };
        Examined { frame, size, is_named, finding }
    };
    frames.into_iter().map(one).collect()
}
