//! [`Grounding`] decides whether an answer may be given, and what must be said before it.
//!
//! An answer must rest on an observation: a camera's picture, the operator's own photo, or a current result of a tool
//! that observes. If the question names its cameras, only their pictures count.
//!
//! The answer also inherits the doubt of everything that the model was shown. A person gets that doubt as a notice
//! before the answer. A program would not read a notice, so an answer under a schema fails with an error instead.

use super::Question;
use super::first_message::FirstMessage;
use crate::doubt::Doubt;
use crate::events::{ErrorCode, Evidence, Failure};
use crate::sensors::CameraStatus;
use crate::text::list_some;
use crate::tools::ToolOutcome;

/// The evidence that the model has seen for one question, and the doubts about it.
#[derive(Default)]
pub struct Grounding {
    required: RequiredEvidence,
    /// The cameras that the question is about.
    asked: Vec<String>,
    /// The cameras of which the model has seen a picture.
    seen: Vec<String>,
    /// Whether the model has seen the operator's photo, or a tool's current observation.
    has_other_observation: bool,
    doubt: Doubt,
    /// The cameras already reported as stale. The message includes an age that keeps growing, so without this list a
    /// camera would be reported again and again.
    stale: Vec<String>,
    /// Staleness of cameras that the question did not ask about. It goes into the notice, but does not fail a program's
    /// answer.
    unasked_staleness: Doubt,
    /// Why pictures are missing, other than stale cameras.
    warnings: Vec<String>,
    /// Whether there are more cameras than lookout can subscribe to.
    is_past_camera_limit: bool,
}

/// What an answer must rest on.
#[derive(Default, PartialEq, Eq)]
enum RequiredEvidence {
    #[default]
    AnyObservation,
    PictureOfNamedCamera,
    /// The question gave an empty list of cameras, which allows an answer without a picture.
    Nothing,
}

impl Grounding {
    /// Starts from the first message. `doubt` is any doubt that applies to all of the engine's answers.
    pub fn new(question: &Question, first: &FirstMessage, has_photo: bool, doubt: Doubt) -> Self {
        let mut grounding = Self {
            required: match question.cameras.as_deref() {
                None => RequiredEvidence::AnyObservation,
                Some([]) => RequiredEvidence::Nothing,
                Some(_) => RequiredEvidence::PictureOfNamedCamera,
            },
            asked: first.cameras.iter().map(|camera| camera.topic.clone()).collect(),
            has_other_observation: has_photo,
            doubt,
            warnings: first.warnings.clone(),
            is_past_camera_limit: first.is_past_camera_limit,
            ..Self::default()
        };
        for camera in &first.cameras {
            grounding.note_staleness(&camera.topic, camera.stale.clone());
        }
        grounding
    }

    /// Notes that the model is shown a picture. `status` is that of the picture's camera, if the camera still exists.
    pub fn add_picture(&mut self, picture: &Evidence, status: Option<&CameraStatus>) {
        self.doubt.add(&picture.doubt);
        let Some(topic) = status.map(|status| &status.topic).or(picture.camera.as_ref()) else { return };
        self.seen.push(topic.clone());
        let staleness = match status {
            Some(status) => status.stale.clone(),
            None => Some(format!("camera {topic} is gone, so its picture is from the past")),
        };
        self.note_staleness(topic, staleness);
    }

    /// Notes that the model is shown a tool's result.
    pub fn add_tool_result(&mut self, outcome: &ToolOutcome) {
        self.has_other_observation |= outcome.is_observation;
        self.doubt.add(&outcome.result.content.doubt.iter().cloned().collect());
    }

    /// Whether the model has seen enough for an answer to be given.
    pub fn is_grounded(&self) -> bool {
        match self.required {
            RequiredEvidence::AnyObservation => !self.seen.is_empty() || self.has_other_observation,
            RequiredEvidence::PictureOfNamedCamera => self.asked.iter().any(|camera| self.seen.contains(camera)),
            RequiredEvidence::Nothing => true,
        }
    }

    /// Refuses an answer that rests on nothing.
    pub fn check(&self) -> Result<(), Failure> {
        if self.is_grounded() { Ok(()) } else { Err(self.no_evidence()) }
    }

    /// Fails a program's query if there is any doubt. If there is no evidence either, that is the error reported.
    pub fn check_sensors_for_program(&self) -> Result<(), Failure> {
        if !self.doubt.is_empty() {
            self.check()?;
        }
        let has_other_cameras = self.asked.len() > 1;
        refuse_doubt(&self.doubt, has_other_cameras.then_some("to do without a camera, name the others in `cameras`"))
    }

    /// Refuses a program's answer if the model never saw a camera that the question is about.
    pub fn check_coverage_for_program(&self) -> Result<(), Failure> {
        if self.asked.iter().all(|camera| self.seen.contains(camera)) && !self.is_past_camera_limit {
            return Ok(());
        }
        let message = format!(
            "an answer under a schema is withheld, as the model did not see every camera ({}); name fewer in \
             `cameras`, or raise llm.max_images",
            self.warnings.join("; ")
        );
        Err(Failure::new(ErrorCode::TooManyImages, message))
    }

    /// Every warning for the operator: the causes in the notice first, and then the rest.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.doubt.causes().iter().chain(self.unasked_staleness.causes()).chain(&self.warnings)
    }

    /// The line that goes before the answer. It is empty if all is well.
    pub fn notice(&self) -> String {
        self.doubt.clone().and(&self.unasked_staleness).notice()
    }

    fn no_evidence(&self) -> Failure {
        let causes = list_some(&self.warnings().collect::<Vec<_>>(), "; ", 8);
        Failure::new(ErrorCode::NoEvidence, format!("there is no current picture to answer from: {causes}"))
    }

    fn note_staleness(&mut self, topic: &str, cause: Option<String>) {
        if cause.is_none() || self.stale.iter().any(|known| known == topic) {
            return;
        }
        self.stale.push(topic.to_owned());
        let is_asked =
            self.required == RequiredEvidence::AnyObservation || self.asked.iter().any(|camera| camera == topic);
        let doubt = if is_asked { &mut self.doubt } else { &mut self.unasked_staleness };
        doubt.add(&cause.into());
    }
}

/// Turns any doubt into an error. This is for results that a program reads: an answer under a schema, or the result of
/// a direct tool call.
pub fn refuse_doubt(doubt: &Doubt, remedy: Option<&str>) -> Result<(), Failure> {
    if doubt.is_empty() {
        return Ok(());
    }
    let remedy = remedy.map(|remedy| format!("; {remedy}")).unwrap_or_default();
    Err(Failure::new(ErrorCode::UnreliableEvidence, format!("the result is withheld, as {doubt}{remedy}")))
}
