//! Decides whether an answer may be given, and what must be said before it.
//!
//! An answer must rest on an observation: a camera's picture, the operator's own photo, or a current
//! result of a tool that observes. If the question names its cameras, only their pictures count.
//!
//! The answer also inherits the doubt of all that the model was shown. A person gets that as a
//! notice. A program reads no notices, so under a schema it is an error instead.

use super::Question;
use super::first_message::FirstMessage;
use crate::doubt::Doubt;
use crate::events::Evidence;
use crate::events::{ErrorCode, Failure};
use crate::sensors::CameraStatus;
use crate::text::list_some;
use crate::tools::ToolOutcome;

#[derive(Default)]
pub struct Grounding {
    needs: Needs,
    /// The cameras that the question is about.
    asked: Vec<String>,
    /// The cameras of which the model has seen a picture.
    seen: Vec<String>,
    has_other_observation: bool,
    doubt: Doubt,
    /// The cameras that have no current picture. Each is told of once, though its age goes on growing.
    stale: Vec<String>,
    /// Those of them that the question has chosen to do without, in words. They are told of, and fail nothing.
    asides: Doubt,
    /// Why pictures are missing, other than stale cameras.
    warnings: Vec<String>,
    /// Whether there are more cameras than can be followed.
    is_past_camera_limit: bool,
}

#[derive(Default, PartialEq, Eq)]
enum Needs {
    #[default]
    AnyObservation,
    PictureOfNamedCamera,
    /// The question named no cameras on purpose.
    Nothing,
}

impl Grounding {
    /// `doubt` is that about all of the engine's answers.
    pub fn new(question: &Question, first: &FirstMessage, has_photo: bool, doubt: Doubt) -> Self {
        let mut grounding = Self {
            needs: match question.cameras.as_deref() {
                None => Needs::AnyObservation,
                Some([]) => Needs::Nothing,
                Some(_) => Needs::PictureOfNamedCamera,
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

    /// Notes that the model is shown a picture. `status` is that of its camera, if there still is one.
    pub fn add_picture(&mut self, picture: &Evidence, status: Option<&CameraStatus>) {
        self.doubt.add(&picture.doubt);
        let Some(topic) = status.map(|status| &status.topic).or(picture.camera.as_ref()) else { return };
        self.seen.push(topic.clone());
        let gone = || Some(format!("camera {topic} is gone, so its picture is from the past"));
        self.note_staleness(topic, status.map_or_else(gone, |status| status.stale.clone()));
    }

    pub fn add_tool_result(&mut self, outcome: &ToolOutcome) {
        self.has_other_observation |= outcome.is_observation;
        self.doubt.add(&outcome.result.content.doubt.iter().cloned().collect());
    }

    pub fn is_grounded(&self) -> bool {
        match self.needs {
            Needs::AnyObservation => !self.seen.is_empty() || self.has_other_observation,
            Needs::PictureOfNamedCamera => self.asked.iter().any(|camera| self.seen.contains(camera)),
            Needs::Nothing => true,
        }
    }

    /// Refuses an answer that rests on nothing.
    pub fn check(&self) -> Result<(), Failure> {
        if self.is_grounded() { Ok(()) } else { Err(self.no_evidence()) }
    }

    /// Refuses to go on for a program, if a person would get a notice.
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

    /// The notices, and then what else the operator should know.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.doubt.causes().iter().chain(self.asides.causes()).chain(&self.warnings)
    }

    /// The line that goes before the answer. It is empty if all is well.
    pub fn notice(&self) -> String {
        self.doubt.clone().and(&self.asides).notice()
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
        let is_asked = self.needs == Needs::AnyObservation || self.asked.iter().any(|camera| camera == topic);
        if is_asked { &mut self.doubt } else { &mut self.asides }.add(&cause.into());
    }
}

/// What becomes of a doubt where a program reads the result: an answer under a schema, or a tool's own.
pub fn refuse_doubt(doubt: &Doubt, remedy: Option<&str>) -> Result<(), Failure> {
    if doubt.is_empty() {
        return Ok(());
    }
    let remedy = remedy.map(|remedy| format!("; {remedy}")).unwrap_or_default();
    Err(Failure::new(ErrorCode::UnreliableEvidence, format!("the result is withheld, as {doubt}{remedy}")))
}
