//! Runs one check of the site file, and turns however it ended into a [`CheckResult`].
//!
//! A check is a question under a schema, so it is refused on any doubt. It must also be about the right thing: the
//! robot must be at its place, and every picture and reading that the model saw must have been taken there.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Inner;
use crate::agent::{AnswerBody, QueryScope, Question, QueueTicket, Settings};
use crate::blocking::{off_thread, on_own_thread};
use crate::events::{CheckResult, CheckStatus, ErrorCode, Evidence, Failure, QueryReporter, Report, Summary};
use crate::frame::{FileFormat, Frame};
use crate::message::Image;
use crate::sensors::RobotPose;
use crate::sensors::places::Place;
use crate::site::{AnswerKind, RoundTicket, SiteCheck, check_stand};
use crate::tools::{self, Context, Style};

/// The picture that is kept with a result. A year of daily rounds must fit in the journal.
const KEPT_STYLE: Style = Style { format: FileFormat::Jpeg, max_side: 800 };
const REFERENCE_CAPTION: &str =
    "a stored photo, not live: it shows which thing the question is about, and says nothing of its state now";
const DIAL_INSTRUCTION: &str = "Never read a dial by eye: use read_dial, and answer with its value.";

/// One run of a check.
pub(super) struct CheckRun<'a> {
    engine: &'a Inner,
    check: &'a SiteCheck,
    round: Option<RoundTicket>,
    began: Timestamp,
    /// The pictures that have gone to the model.
    shown: Arc<Mutex<Vec<Image>>>,
}

/// What a check has found.
pub(super) enum Finding {
    Value(Value),
    /// The robot is not at the place, and this says where it is.
    Elsewhere(String),
}

impl<'a> CheckRun<'a> {
    /// Enters the check in the open round, if there is one.
    pub fn begin(engine: &'a Inner, check: &'a SiteCheck) -> Self {
        let began = engine.clock.timestamp(engine.clock.now());
        Self { engine, check, round: engine.rounds.ticket(), began, shown: Arc::default() }
    }

    /// Takes the pictures at once, as the robot may soon drive on, and then waits for its turn with the model.
    pub async fn ask(
        &self,
        ticket: &QueueTicket,
        events: &QueryReporter,
        summary: &mut Summary,
    ) -> Result<Finding, Failure> {
        let Self { engine, check, .. } = self;
        engine.refuse_if_private().await?;
        if let Some(place) = self.place()
            && let Err(distance) = check_stand(place, &self.robot_pose().await?)
        {
            return Ok(Finding::Elsewhere(format!("the robot is {distance}")));
        }
        let settings = self.settings();
        let coordinates = engine.coordinates_of_model(&settings).await;
        let context = Context { coordinates, place: self.place().cloned(), ..engine.context(&settings, None) };
        let question = Question {
            cameras: check.camera.clone().map(|camera| vec![camera]),
            schema: Some(check.kind.schema()),
            ..Question::new(&check.info.ask)
        };
        let events = &events.also_collecting_in(&self.shown);
        let scope = QueryScope { settings: &settings, context: &context, events, tools: &engine.check_tools };
        let mut turn = engine.agent.begin(question, scope, summary).await?;
        turn.keep_first_frames();
        ticket.wait_for_turn().await?;
        let value = turn.run().await?.json.unwrap_or_default();

        self.check_pictures(&summary.evidence)?;
        if check.kind == AnswerKind::Dial {
            return read_with_tool(&value, &summary.evidence).map(Finding::Value);
        }
        Ok(Finding::Value(value))
    }

    /// Records the result, and returns it as the query's answer. Any error is the status `cannot_tell`.
    pub async fn finish(
        self,
        finding: Result<Finding, Failure>,
        query: &str,
        summary: &Summary,
    ) -> Result<AnswerBody, Failure> {
        let (value, (status, text)) = match finding {
            Ok(Finding::Value(value)) => (value.clone(), self.check.judge(&value)),
            Ok(Finding::Elsewhere(text)) => (Value::Null, (CheckStatus::NotVisited, text)),
            Err(failure) => (Value::Null, (CheckStatus::CannotTell, failure.message)),
        };
        let (picture, image) = self.picture_to_keep(&summary.evidence).await.unzip();
        let result = CheckResult {
            round: self.round.as_ref().map(RoundTicket::round_id),
            value,
            query: Some(query.to_owned()),
            model: summary.model.clone(),
            evidence: summary.evidence.clone(),
            picture,
            ..CheckResult::new(&self.check.info, status, text, self.began)
        };
        let answer = AnswerBody { text: result.describe(), json: Some(json!(result)) };
        tracing::info!("check {:?} is {}", result.check, status.name());
        self.engine.reporter.report(&Report::CheckResult(result.clone(), image));
        if let Some(round) = self.round {
            round.hand_in(result);
            let rounds = self.engine.rounds.clone();
            if let Err(error) = on_own_thread(move || rounds.save()).await {
                tracing::warn!("cannot store the open round: {error}");
            }
        }
        Ok(answer)
    }

    fn place(&self) -> Option<&'a Place> {
        self.engine.site.places.named(self.check.info.place.as_ref()?).ok()
    }

    async fn robot_pose(&self) -> Result<RobotPose, Failure> {
        let frame = &self.engine.site.places.frame;
        let locate = |tf: &_| RobotPose::now(tf).filter(|pose| pose.frame == *frame).ok_or(());
        let pose = self.engine.agent.sensors.robot.transforms.wait_for(locate).await;
        pose.map_err(|()| cannot_tell(format!("the robot's position in {frame} is unknown, or in doubt")))
    }

    /// The engine's settings, with what the model must know for this check.
    fn settings(&self) -> Settings {
        let mut settings = Settings::clone(&self.engine.settings());
        let reference = self.check.reference.clone().map(|photo| photo.with_caption(REFERENCE_CAPTION));
        settings.system.artifact.images.extend(reference);
        if matches!(self.check.kind, AnswerKind::Number | AnswerKind::Dial) && settings.offers_tools {
            settings.system.text += &format!("\n\n{DIAL_INSTRUCTION}");
        }
        settings
    }

    /// Fails if the model saw no picture of the place, or one from anywhere else. That may show another machine of the
    /// same kind.
    fn check_pictures(&self, evidence: &[Evidence]) -> Result<(), Failure> {
        let Some(place) = self.place() else { return Ok(()) };
        if evidence.iter().all(|picture| picture.camera.is_none()) {
            return Err(cannot_tell(format!("no camera gave a picture of {}", place.name)));
        }
        for picture in evidence.iter().filter(|picture| picture.camera.is_some()) {
            let pose = picture.pose.as_ref().filter(|pose| pose.frame == self.engine.site.places.frame);
            let stand = pose.ok_or_else(|| "at an unknown position".into()).and_then(|pose| check_stand(place, pose));
            stand.map_err(|off| {
                cannot_tell(format!("{} was taken {off}; let the robot stand for longer", picture.id))
            })?;
        }
        Ok(())
    }

    /// The last camera picture that the model saw, which is its closest look.
    async fn picture_to_keep(&self, evidence: &[Evidence]) -> Option<(Evidence, Image)> {
        let mut picture = evidence.iter().rfind(|picture| picture.camera.is_some())?.clone();
        let shown = self.shown.lock().iter().rfind(|image| image.id.as_ref() == Some(&picture.id))?.data().clone();
        let image = off_thread(move || tools::render(&Frame::compressed("", shown), KEPT_STYLE)).await.ok()?;
        picture.describe_file(&image);
        Some((picture, image))
    }
}

/// The value of the `read_dial` call that the model's answer repeats, perhaps rounded.
fn read_with_tool(answer: &Value, evidence: &[Evidence]) -> Result<Value, Failure> {
    let decimals = answer.to_string().split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let is_answer = |reading: &f64| {
        answer.as_f64().is_some_and(|answer| (reading - answer).abs() <= 0.501 * 0.1f64.powi(decimals as i32))
    };
    let reading = evidence.iter().filter_map(|picture| picture.dial_value).rfind(is_answer);
    reading
        .map(Value::from)
        .ok_or_else(|| cannot_tell(format!("the model said {answer} by eye, and not from read_dial")))
}

fn cannot_tell(cause: String) -> Failure {
    Failure::new(ErrorCode::CannotTell, cause)
}
