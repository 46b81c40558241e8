//! Carries out what the monitor decides: it makes the pictures, and the calls to the model.
//!
//! The [`Checker`] holds the `Prepared` pictures of the waiting shots. For each call it fills in a
//! `Form`, with those or with the `eye_test`, has the `Asker` send it, and turns the answers into findings.

mod ask;
mod eye_test;
mod form;
mod pictures;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;

use super::Dependencies;
use super::monitor::{
    AlertPicture, CallOutcome, CallPurpose, CauseKind, Finding, Monitor, PictureCheck, Shot, Verdict, WatchCall,
    WatchNumber,
};
use crate::agent::Settings;
use crate::blocking::off_thread;
use crate::events::Report;
use crate::llm::ModelError;
use crate::message::{Content, Image};
use crate::sensors::Transforms;
use crate::text::rounded;
use crate::tools::{Context, Style};
use ask::Asker;
use form::{Answers, Form, FormAnswer};
use pictures::{PendingPictures, Prepared};

pub struct Checker {
    with: Arc<Dependencies>,
    /// By the id of the whole frame's shot.
    pictures: Mutex<BTreeMap<u64, PendingPictures>>,
    asker: Asker,
}

impl Checker {
    pub fn new(with: Arc<Dependencies>) -> Self {
        Self { with, pictures: Mutex::default(), asker: Asker::default() }
    }

    /// Starts on the pictures that the monitor has ordered, and drops those that it no longer waits for.
    pub fn take_orders(&self, monitor: &mut Monitor, tf: &Transforms) {
        let mut pictures = self.pictures.lock();
        for order in monitor.take_orders() {
            pictures.insert(order.whole.0, pictures::prepare(order, self.context(), tf));
        }
        pictures.retain(|whole, _| monitor.waiting().any(|shot| shot.whole == *whole));
    }

    /// Makes a call, and returns its outcome with the time that the model took.
    pub async fn make(&self, call: &WatchCall, pay_for_copy: impl Fn() -> bool) -> (CallOutcome, Duration) {
        let settings = self.with.settings();
        let outcome = match &call.task {
            CallPurpose::Test(count) => self.test(call, *count, &settings, pay_for_copy).await,
            CallPurpose::Check(check) => self.check(call, check, &settings, pay_for_copy).await,
        };
        outcome.unwrap_or_else(|error| (CallOutcome::Failed(error, Vec::new()), Duration::ZERO))
    }

    async fn test(
        &self,
        call: &WatchCall,
        count: usize,
        settings: &Settings,
        pay_for_copy: impl Fn() -> bool,
    ) -> Result<(CallOutcome, Duration), ModelError> {
        let (width, format) = (settings.watch.min_side, settings.style.format);
        let mut form = Form {
            pictures: off_thread(move || eye_test::pictures(count, width, format)).await,
            conditions: eye_test::conditions(),
            is_plain: false,
            coordinates: Some(settings.coordinates_of(&settings.watch.model, &self.with.model).await),
        };
        let system = self.fit_to_provider(&mut form, settings).await?;
        let heard = self.asker.ask(&self.with, settings, (call, &form, system), pay_for_copy).await;
        let outcome = match heard.error {
            _ if heard.needs_more_tokens => CallOutcome::Withdrawn,
            Some(error) => CallOutcome::Failed(error, Vec::new()),
            None => CallOutcome::Tested(eye_test::mark(count, &form.read(&heard.text))),
        };
        Ok((outcome, heard.took))
    }

    async fn check(
        &self,
        call: &WatchCall,
        check: &PictureCheck,
        settings: &Settings,
        pay_for_copy: impl Fn() -> bool,
    ) -> Result<(CallOutcome, Duration), ModelError> {
        let mut shown = Vec::new();
        // By their ids, the shots are in the order of time, and each frame is before its close-ups.
        let mut shots: Vec<_> = check.shots.iter().collect();
        shots.sort_by_key(|shot| shot.id);
        for shot in shots {
            match self.picture_of(shot).await {
                Ok(prepared) => shown.push((shot, prepared)),
                // The other shots stay in the queue for the next call.
                Err(cause) => return Ok((CallOutcome::Unusable(shot.clone(), cause), Duration::ZERO)),
            }
        }
        let coordinates = settings.coordinates_of(&settings.watch.model, &self.with.model).await;
        let mut form = Form {
            pictures: shown.iter().map(|(_, prepared)| prepared.picture.image.clone()).collect(),
            conditions: check.conditions.iter().map(|(_, condition)| condition.clone()).collect(),
            is_plain: check.is_plain,
            coordinates: check.wants_boxes.then_some(coordinates),
        };
        let system = self.fit_to_provider(&mut form, settings).await?;
        for ((_, prepared), image) in shown.iter_mut().zip(&form.pictures) {
            self.note_sent(&mut prepared.picture, image, &call.watch);
        }

        let heard = self.asker.ask(&self.with, settings, (call, &form, system), pay_for_copy).await;
        let answers = form.read(&heard.text);
        let mut findings = self.findings(check, &shown, &answers, &heard.text).await;
        let outcome = match heard.error {
            _ if heard.needs_more_tokens => CallOutcome::Withdrawn,
            Some(error) => {
                // A no may be the start of reasoning that would have ended otherwise.
                findings.retain(|finding| finding.verdict == Verdict::Yes);
                CallOutcome::Failed(error, findings)
            }
            None => CallOutcome::Answered { findings, was_readable: !answers.is_empty() },
        };
        Ok((outcome, heard.took))
    }

    /// Brings a picture's evidence up to date as it goes to the model, and reports it.
    fn note_sent(&self, picture: &mut AlertPicture, sent: &Image, watch: &str) {
        let Dependencies { clock, reporter, .. } = &*self.with;
        picture.image = sent.clone();
        picture.evidence.describe_file(sent);
        let age = picture.evidence.time.map(|taken| clock.now().since(clock.time_of(taken)));
        picture.evidence.age_s = age.map(|age| rounded(age.as_secs_f64(), 3));
        let AlertPicture { evidence, image } = picture.clone();
        reporter.report(&Report::Picture { id: watch.to_owned(), call_id: None, evidence, image });
    }

    /// One finding for each shot and each of its watches. Where an answer is missing, it quotes the whole reply.
    async fn findings(
        &self,
        check: &PictureCheck,
        shown: &[(&Shot, Prepared)],
        answers: &Answers,
        reply: &str,
    ) -> Vec<Finding> {
        let context = self.context();
        let mut findings = Vec::new();
        for (picture, (shot, prepared)) in shown.iter().enumerate() {
            for (index, (watch, condition)) in check.conditions.iter().enumerate() {
                if shot.watches.contains(watch) {
                    let answer = answers.get(&(picture, index)).cloned().unwrap_or_else(|| FormAnswer::none(reply));
                    findings.push(finding(shot, prepared, (*watch, condition), answer, &context));
                }
            }
        }
        join_all(findings).await
    }

    async fn picture_of(&self, shot: &Shot) -> Result<Prepared, String> {
        let pending = self.pictures.lock().get(&shot.whole).cloned().ok_or("it was dropped")?;
        let prepared = pending.await.get(&shot.id).cloned().ok_or("lookout hit a bug")?;
        prepared.map_err(|fault| fault.to_string())
    }

    /// Keeps the pictures within the provider's limits, and returns the system message
    /// with the photos that there is room for.
    async fn fit_to_provider(&self, form: &mut Form, settings: &Settings) -> Result<Content, ModelError> {
        let shape = self.with.model.shape(&settings.watch.model.model, settings.max_images);
        let mut system = settings.system.clone();
        system.artifact.images.truncate(shape.max_images.saturating_sub(form.pictures.len()));
        for image in system.artifact.images.iter_mut().chain(&mut form.pictures) {
            self.with.model.fit(image, shape.max_images, shape.max_side).await?;
        }
        Ok(system)
    }

    /// What pictures are made and measured with.
    fn context(&self) -> Context {
        let Dependencies { sensors, past, pictures, .. } = &*self.with;
        let settings = self.with.settings();
        let style = Style { max_side: settings.watch.min_side, ..settings.style };
        Settings { style, ..Settings::clone(&settings) }.context(sensors, past, pictures, None)
    }
}

/// A yes gets its box drawn and its place measured.
async fn finding(
    shot: &Shot,
    prepared: &Prepared,
    (watch, condition): (WatchNumber, &String),
    answer: FormAnswer,
    context: &Context,
) -> Finding {
    let FormAnswer { holds, words, corners } = answer;
    let verdict = match (holds, prepared.picture.evidence.doubt.describe()) {
        (Some(true), _) => Verdict::Yes,
        (_, Some(doubt)) => Verdict::Unknown(CauseKind::CameraInDoubt, doubt),
        (Some(false), None) => Verdict::No,
        (None, None) => Verdict::Unknown(CauseKind::NoVerdict, format!("the model gave no verdict: {words:?}")),
    };
    // Without a box from the model, a close-up still has the box that it was cut out for.
    let of_subject = || Some((prepared.corners_of(shot.cut?.subject), "what was looked at closely"));
    let (picture, point) = match corners.map(|corners| (corners, condition.as_str())).or_else(of_subject) {
        Some((corners, label)) if verdict == Verdict::Yes => prepared.marked(corners, label, context).await,
        _ => (prepared.picture.clone(), None),
    };
    Finding {
        words,
        picture: Some(picture),
        viewpoint: prepared.viewpoint(),
        point,
        ..Finding::new(shot.id, watch, verdict)
    }
}
