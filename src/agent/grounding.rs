//! Decides whether an answer may be given, and what must be said before it.
//!
//! An answer must rest on an observation: a camera's picture, the operator's own photo, or a current
//! result of a tool that observes. If the question names its cameras, only their pictures count.
//!
//! A stale or doubtful sensor gets a notice before the answer. A program reads no notices, so under
//! a schema it is an error instead.

use super::Question;
use super::first_message::FirstMessage;
use crate::events::{ErrorCode, Failure};
use crate::sensors::CameraStatus;
use crate::text::list_some;
use crate::tools::Outcome;

#[derive(Default)]
pub struct Grounding {
    needs: Needs,
    /// The cameras that the question is about.
    asked: Vec<String>,
    /// The cameras of which the model has seen a picture.
    seen: Vec<String>,
    has_other_observation: bool,
    notices: Vec<Notice>,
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

struct Notice {
    text: String,
    camera: Option<String>,
    /// A question that names other cameras, or none, has chosen to do without this one.
    fails_a_schema: bool,
}

impl Grounding {
    /// `doubt` is what puts all of the engine's answers in doubt, if anything does.
    pub fn new(question: &Question, first: &FirstMessage, has_photo: bool, doubt: Option<String>) -> Self {
        let mut grounding = Self {
            needs: match question.cameras.as_deref() {
                None => Needs::AnyObservation,
                Some([]) => Needs::Nothing,
                Some(_) => Needs::PictureOfNamedCamera,
            },
            asked: first.cameras.iter().map(|camera| camera.topic.clone()).collect(),
            has_other_observation: has_photo,
            notices: doubt.map(|text| Notice { text, camera: None, fails_a_schema: true }).into_iter().collect(),
            warnings: first.warnings.clone(),
            is_past_camera_limit: first.is_past_camera_limit,
            ..Self::default()
        };
        first.cameras.iter().for_each(|camera| grounding.add_notices(camera));
        grounding
    }

    /// Notes that the model is shown a picture of a camera. `status` is `None` if that is gone.
    pub fn add_picture(&mut self, topic: &str, status: Option<&CameraStatus>) {
        self.seen.push(status.map_or(topic, |status| &status.topic).to_owned());
        match status {
            Some(status) => self.add_notices(status),
            None => self.add_camera_notice(topic, format!("camera {topic} is gone, so its picture is from the past")),
        }
    }

    pub fn add_tool_result(&mut self, outcome: &Outcome) {
        self.has_other_observation |= outcome.is_observation;
        if let Some(text) = outcome.result.content.stale.clone()
            && self.notices.iter().all(|notice| notice.text != text)
        {
            self.notices.push(Notice { text, camera: None, fails_a_schema: true });
        }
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
        let faults: Vec<_> = self.notices.iter().filter(|notice| notice.fails_a_schema).collect();
        if faults.is_empty() {
            return Ok(());
        }
        if !self.is_grounded() {
            return Err(self.no_evidence());
        }
        let causes: Vec<_> = faults.iter().map(|notice| &notice.text).collect();
        let mut message = format!("an answer under a schema is withheld, as {}", list_some(&causes, "; ", 8));
        if faults.iter().all(|notice| notice.camera.is_some()) {
            message += "; to ask regardless, name the live cameras in `cameras`";
        }
        Err(Failure::new(ErrorCode::UnreliableEvidence, message))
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
        self.notices.iter().map(|notice| &notice.text).chain(&self.warnings)
    }

    /// The line that goes before the answer. It is empty if all is well.
    pub fn notice(&self) -> String {
        let texts: Vec<_> = self.notices.iter().map(|notice| &notice.text).collect();
        if texts.is_empty() { String::new() } else { format!("[{}]\n", list_some(&texts, "; ", 8)) }
    }

    fn no_evidence(&self) -> Failure {
        let causes = list_some(&self.warnings().collect::<Vec<_>>(), "; ", 8);
        Failure::new(ErrorCode::NoEvidence, format!("there is no current picture to answer from: {causes}"))
    }

    fn add_notices(&mut self, camera: &CameraStatus) {
        if let Some(text) = camera.stale.as_ref().or(camera.doubt.as_ref()) {
            self.add_camera_notice(&camera.topic, text.clone());
        }
    }

    fn add_camera_notice(&mut self, topic: &str, text: String) {
        if self.notices.iter().all(|notice| notice.camera.as_deref() != Some(topic)) {
            let fails_a_schema = self.needs == Needs::AnyObservation || self.asked.iter().any(|camera| camera == topic);
            self.notices.push(Notice { text, camera: Some(topic.to_owned()), fails_a_schema });
        }
    }
}
