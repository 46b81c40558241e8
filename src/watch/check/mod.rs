//! Carries out the monitor's decisions: makes the pictures, and calls the model.
//!
//! The [`Checker`] holds a [`PreparedPicture`] for each picture in the monitor's queue. For each call it builds a
//! [`CheckPrompt`], has the [`ModelCaller`] send it, and turns the answers into [`PictureResult`]s.
//!
//! - `pictures`: encodes frames and close-ups, draws boxes and measures positions.
//! - `prompt`: writes the prompt and parses the reply.
//! - `caller`: sends one request, with a timeout, a resend and a token cap.
//! - `eye_test`: draws the pictures that test the model, and grades its answers.

mod caller;
mod eye_test;
mod pictures;
mod prompt;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;

use super::Dependencies;
use super::definition::Definition;
use super::monitor::{
    AlertPicture, CallOutcome, CallPurpose, CauseKind, Monitor, PictureCheck, PictureResult, QueuedPicture, Verdict,
    WatchCall, WatchNumber,
};
use crate::agent::Settings;
use crate::blocking::off_thread;
use crate::events::FrameOrigin;
use crate::events::{Evidence, Located, Report};
use crate::llm::ModelError;
use crate::message::{Content, Image};
use crate::sensors::Transforms;
use crate::text::rounded;
use crate::tools::{Context, Style};
use caller::ModelCaller;
use pictures::{PendingPictures, PreparedPicture};
use prompt::{Answers, CheckPrompt, ParsedAnswer};

/// Makes the pictures and the model calls that a [`Monitor`] asks for.
pub struct Checker {
    deps: Arc<Dependencies>,
    /// The pictures of each waiting frame, by the id of the whole frame's [`QueuedPicture`].
    pictures: Mutex<BTreeMap<u64, PendingPictures>>,
    caller: ModelCaller,
}

impl Checker {
    /// A checker with no pictures yet.
    pub fn new(deps: Arc<Dependencies>) -> Self {
        Self { deps, pictures: Mutex::default(), caller: ModelCaller::default() }
    }

    /// Starts the monitor's new picture jobs, and drops the pictures that have left its queue.
    pub fn start_picture_jobs(&self, monitor: &mut Monitor, tf: &Transforms) {
        let mut pictures = self.pictures.lock();
        for job in monitor.take_picture_jobs() {
            pictures.insert(job.whole.0, pictures::prepare(job, self.context(), tf));
        }
        pictures.retain(|whole_id, _| monitor.waiting().any(|queued| queued.whole_id == *whole_id));
    }

    /// Makes a call, and returns its outcome with the time that the model took.
    ///
    /// If the reply is slow, `pay_for_resend` is asked whether the budget allows sending the request again.
    pub async fn make_call(&self, call: &WatchCall, pay_for_resend: impl Fn() -> bool) -> (CallOutcome, Duration) {
        let settings = self.deps.settings();
        let outcome = match &call.purpose {
            CallPurpose::Test(count) => self.test(call, *count, &settings, pay_for_resend).await,
            CallPurpose::Check(check) => self.check(call, check, &settings, pay_for_resend).await,
        };
        outcome.unwrap_or_else(|error| (CallOutcome::Failed(error, Vec::new()), Duration::ZERO))
    }

    async fn test(
        &self,
        call: &WatchCall,
        count: usize,
        settings: &Settings,
        pay_for_resend: impl Fn() -> bool,
    ) -> Result<(CallOutcome, Duration), ModelError> {
        let (width, format) = (settings.watch.min_side, settings.style.format);
        let mut prompt = CheckPrompt {
            pictures: off_thread(move || eye_test::pictures(count, width, format)).await,
            origins: Vec::new(),
            has_close_up: false,
            conditions: eye_test::conditions(),
            is_single_question: false,
            coordinates: Some(settings.coordinates_of(&settings.watch.model, &self.deps.model).await),
        };
        let system = self.fit_to_provider(&mut prompt, settings).await?;
        let response = self.caller.ask(&self.deps, settings, call, &prompt, system, pay_for_resend).await;
        let outcome = match response.error {
            _ if response.needs_more_tokens => CallOutcome::Aborted,
            Some(error) => CallOutcome::Failed(error, Vec::new()),
            None => CallOutcome::Tested(eye_test::grade(count, &prompt.read(&response.text))),
        };
        Ok((outcome, response.took))
    }

    async fn check(
        &self,
        call: &WatchCall,
        check: &PictureCheck,
        settings: &Settings,
        pay_for_resend: impl Fn() -> bool,
    ) -> Result<(CallOutcome, Duration), ModelError> {
        let mut shown = Vec::new();
        // Sorting by id puts the pictures in time order, with each frame before its close-ups.
        let mut pictures: Vec<_> = check.pictures.iter().collect();
        pictures.sort_by_key(|queued| queued.id);
        for queued in pictures {
            match self.picture_of(queued).await {
                Ok(prepared) => shown.push((queued, prepared)),
                // The other pictures stay in the queue for the next call.
                Err(cause) => return Ok((CallOutcome::Unusable(queued.clone(), cause), Duration::ZERO)),
            }
        }
        let coordinates = settings.coordinates_of(&settings.watch.model, &self.deps.model).await;
        let mut prompt = CheckPrompt {
            pictures: shown.iter().map(|(_, prepared)| prepared.picture.image.clone()).collect(),
            origins: shown.iter().filter_map(|(_, prepared)| FrameOrigin::of(&prepared.picture.evidence)).collect(),
            has_close_up: shown.iter().any(|(queued, _)| queued.crop.is_some()),
            conditions: check.watches.iter().map(|(_, watch)| watch.condition.clone()).collect(),
            is_single_question: check.is_single_question,
            coordinates: check.wants_boxes.then_some(coordinates),
        };
        let system = self.fit_to_provider(&mut prompt, settings).await?;
        for ((_, prepared), image) in shown.iter_mut().zip(&prompt.pictures) {
            self.note_sent(&mut prepared.picture, image, &call.watch_id);
        }

        let response = self.caller.ask(&self.deps, settings, call, &prompt, system, pay_for_resend).await;
        let answers = prompt.read(&response.text);
        let mut results = self.make_results(check, &shown, &answers, &response.text).await;
        let outcome = match response.error {
            _ if response.needs_more_tokens => CallOutcome::Aborted,
            Some(error) => {
                // Keep only the yeses of an incomplete reply. A no may be the start of reasoning that would have ended
                // in a yes.
                results.retain(|result| result.verdict == Verdict::Yes);
                CallOutcome::Failed(error, results)
            }
            None => CallOutcome::Answered { results, was_readable: !answers.is_empty() },
        };
        Ok((outcome, response.took))
    }

    /// Updates a picture's evidence to describe the image as it is sent to the model, and reports the picture.
    fn note_sent(&self, picture: &mut AlertPicture, sent: &Image, watch: &str) {
        let Dependencies { clock, reporter, .. } = &*self.deps;
        picture.image = sent.clone();
        picture.evidence.describe_file(sent);
        let age = picture.evidence.time.map(|taken| clock.now().since(clock.time_of(taken)));
        picture.evidence.age_s = age.map(|age| rounded(age.as_secs_f64(), 3));
        let AlertPicture { evidence, image } = picture.clone();
        reporter.report(&Report::WatchPicture { watch: watch.to_owned(), evidence, image });
    }

    /// Turns the model's answer into a result. For a yes, this draws the box and measures the position on the map.
    async fn make_results(
        &self,
        check: &PictureCheck,
        shown: &[(&QueuedPicture, PreparedPicture)],
        answers: &Answers,
        reply: &str,
    ) -> Vec<PictureResult> {
        let context = self.context();
        let mut results = Vec::new();
        for (picture, (queued, prepared)) in shown.iter().enumerate() {
            for (index, (watch, definition)) in check.watches.iter().enumerate() {
                if queued.watches.contains(watch) {
                    let answer =
                        answers.get(&(picture, index)).cloned().unwrap_or_else(|| ParsedAnswer::no_verdict(reply));
                    results.push(make_result(queued, prepared, *watch, definition, answer, &context));
                }
            }
        }
        join_all(results).await
    }

    async fn picture_of(&self, queued: &QueuedPicture) -> Result<PreparedPicture, String> {
        let pending =
            self.pictures.lock().get(&queued.whole_id).cloned().ok_or("its picture was dropped from the queue")?;
        let prepared = pending.await.get(&queued.id).cloned().ok_or("lookout hit a bug")?;
        prepared.map_err(|fault| fault.to_string())
    }

    /// Fits the prompt's pictures to the provider's limits. Returns the system message, with as many of its reference
    /// photos as the request still has room for.
    async fn fit_to_provider(&self, prompt: &mut CheckPrompt, settings: &Settings) -> Result<Content, ModelError> {
        let shape = self.deps.model.shape(&settings.watch.model.model, settings.max_images);
        let mut system = settings.system.clone();
        system.artifact.images.truncate(shape.max_images.saturating_sub(prompt.pictures.len()));
        let rescaling = self.deps.model.rescaling(&settings.watch.model.model).await;
        for image in system.artifact.images.iter_mut().chain(&mut prompt.pictures) {
            self.deps.model.fit(image, shape.max_images, shape.max_side, rescaling).await?;
        }
        Ok(system)
    }

    /// The tool context for making and measuring pictures, set to the watches' picture size.
    fn context(&self) -> Context {
        let Dependencies { sensors, past, pictures, .. } = &*self.deps;
        let settings = self.deps.settings();
        let style = Style { max_side: settings.watch.min_side, ..settings.style };
        Settings { style, ..Settings::clone(&settings) }.context(sensors, past, pictures, None)
    }
}

/// A yes gets its box drawn and its place measured.
async fn make_result(
    queued: &QueuedPicture,
    prepared: &PreparedPicture,
    watch: WatchNumber,
    definition: &Definition,
    answer: ParsedAnswer,
    context: &Context,
) -> PictureResult {
    let ParsedAnswer { holds, words, corners } = answer;
    let verdict = match (holds, prepared.picture.evidence.doubt.describe()) {
        (Some(true), _) => Verdict::Yes,
        (_, Some(doubt)) => Verdict::Unknown(CauseKind::CameraInDoubt, doubt),
        (Some(false), None) => Verdict::No,
        (None, None) => Verdict::Unknown(CauseKind::NoVerdict, format!("the model gave no verdict: {words:?}")),
    };
    // If the model gave no box for a close-up, use the region that the close-up was cropped around.
    let labelled_box = match (corners, queued.crop) {
        (Some(corners), _) => Some((corners, definition.condition.as_str())),
        (None, Some(crop)) => Some((prepared.corners_of(crop.subject), "what was looked at closely")),
        (None, None) => None,
    };
    let (picture, point) = match labelled_box {
        Some((corners, label)) if verdict == Verdict::Yes => prepared.marked(corners, label, context).await,
        _ => (prepared.picture.clone(), None),
    };
    let is_elsewhere = verdict == Verdict::Yes && is_outside_place(definition, &picture.evidence, context);
    let verdict = if is_elsewhere { Verdict::No } else { verdict };
    PictureResult {
        is_elsewhere,
        words,
        picture: Some(picture),
        viewpoint: prepared.viewpoint(),
        point,
        ..PictureResult::new(queued.id, watch, verdict)
    }
}

/// Whether what a picture shows is known to be outside the watch's place. If that cannot be told, it raises an alert.
fn is_outside_place(definition: &Definition, picture: &Evidence, context: &Context) -> bool {
    let places = context.robot.places();
    let place = definition.place.as_ref().and_then(|name| places.named(name).ok());
    let point = Located::of(picture).and_then(|(_, frame, x, y)| places.point(frame, x, y));
    place.zip(point).is_some_and(|(place, point)| !place.area.contains(point))
}
