//! The loop of model and tools that answers one question.
//!
//! A [`QuestionTurn`] starts a [`Transcript`] with the [`FirstMessage`], and extends it through [`ModelCalls`] and tool
//! calls until the model answers. [`Grounding`] then decides whether that answer may be given.

use std::time::Duration;

use serde_json::Value;

use super::first_message::{FirstMessage, decode_attachments};
use super::grounding::Grounding;
use super::model_calls::ModelCalls;
use super::schema::AnswerSchema;
use super::streaming::Deltas;
use super::transcript::Transcript;
use super::{Agent, AnswerBody, QueryScope, Question, run_tool_calls};
use crate::clock::Time;
use crate::events::{ErrorCode, EventKind, Evidence, Failure, Summary};
use crate::llm::{RequestShape, Rescaling};
use crate::message::{Artifact, AssistantTurn, Message, ToolCall};
use crate::text::list_some;
use crate::tools::POINTING;

/// When the first model call is retried, frames older than this are replaced with new ones.
const RECAPTURE_AFTER: Duration = Duration::from_secs(1);

/// The state of one question while it is being answered.
pub struct QuestionTurn<'a> {
    agent: &'a Agent,
    scope: QueryScope<'a>,
    summary: &'a mut Summary,
    question: Question,
    /// The operator's own photos and recordings, decoded.
    attached: Artifact,
    schema: Option<AnswerSchema>,
    transcript: Transcript,
    model: ModelCalls<'a>,
    rescaling: Option<Rescaling>,
    grounding: Grounding,
    /// When the first message's frames were captured.
    captured: Time,
    /// Whether a retry uses those frames, however old they have become.
    keeps_first_frames: bool,
}

impl<'a> QuestionTurn<'a> {
    /// Prepares the first request: the schema, the attachments, the conversation so far and the cameras' frames.
    pub async fn begin(
        agent: &'a Agent,
        mut question: Question,
        scope: QueryScope<'a>,
        summary: &'a mut Summary,
    ) -> Result<Self, Failure> {
        let context = scope.context;
        let schema = match question.schema.clone() {
            Some(source) => Some(AnswerSchema::compile(source).await?),
            None => None,
        };
        let mut model = ModelCalls::new(&agent.model, scope.settings, question.schema.take());
        let rescaling = agent.model.rescaling(&scope.settings.model.model).await;
        let attached = decode_attachments(&mut question, context, model.room_for_images(), rescaling).await?;
        for audio in &attached.audios {
            scope.events.recording(None, audio);
        }
        context.cameras.settle(question.cameras.as_deref()).await;
        if scope.settings.offers_tools {
            model.tools = scope.tools.offer(context);
        }

        let now = context.clock.now();
        let history = question.conversation.as_ref().map(|name| agent.conversations.recall(name, now));
        let mut system = scope.settings.system.clone();
        // These notes go in the system message, as a small model answers worse the more text there is beside the
        // question.
        let loss = question.conversation.as_ref().and_then(|name| agent.conversations.describe_loss(name));
        let notes =
            [schema.is_some().then(AnswerSchema::cannot_tell_instruction), loss.map(|loss| format!("[{loss}]"))];
        for note in notes.into_iter().flatten() {
            system.text = format!("{}\n\n{note}", system.text).trim_start().to_owned();
        }
        let transcript = Transcript::new(system, history.unwrap_or_default());
        let grounding = Grounding::default();
        let mut turn = Self {
            agent,
            scope,
            summary,
            question,
            attached,
            schema,
            transcript,
            model,
            rescaling,
            grounding,
            captured: now,
            keeps_first_frames: false,
        };
        turn.capture().await?;
        Ok(turn)
    }

    /// Keeps the frames that have been captured through any retry, for a question about where the robot is now.
    pub fn keep_first_frames(&mut self) {
        self.keeps_first_frames = true;
    }

    /// Calls the model and its tools until there is an answer, or the steps run out.
    pub async fn run(mut self) -> Result<AnswerBody, Failure> {
        let max_steps = self.scope.settings.max_steps;
        // An answer that was not in the schema's form, and that the model has been asked to restate.
        let mut answer_to_restate: Option<String> = None;
        for step in 0..max_steps {
            let reply = self.call_model(step).await?;
            let text = reply.content.text.clone();
            self.transcript.messages.push(Message::Assistant(reply.clone()));
            if !reply.calls.is_empty() && self.scope.settings.offers_tools {
                self.call_tools(&reply.calls).await;
                continue;
            }
            self.grounding.check()?;
            let Some(schema) = &self.schema else { return Ok(self.finish(text, None)) };
            self.grounding.check_coverage_for_program()?;
            let json = match &answer_to_restate {
                None => schema.read(&text).await?,
                Some(first) => Some(schema.read_restated(&text, first, &self.question.text).await?),
            };
            if let Some(json) = json {
                self.scope.events.event(EventKind::Delta { text: json.to_string(), step });
                return Ok(self.finish(json.to_string(), Some(json)));
            }
            answer_to_restate = Some(text);
            self.model.is_concluding = true;
            self.transcript.messages.push(Message::Human(schema.request_to_restate().into()));
        }
        let remedy = "ask more narrowly, or raise tools.max_steps";
        let cause = format!("the model was still calling tools after {max_steps} steps; {remedy}");
        Err(Failure::new(ErrorCode::TooManySteps, cause))
    }

    /// Captures the cameras, and begins the query's part of the transcript with their frames.
    async fn capture(&mut self) -> Result<(), Failure> {
        let room = self.model.room_for_images();
        let mut first = FirstMessage::capture(&self.question, &self.attached, self.scope.context, room).await?;
        let has_photo = !self.attached.images.is_empty();
        self.grounding = Grounding::new(&self.question, &first, has_photo, self.agent.sensors.doubt());
        self.captured = first.captured;
        let is_attached = |id: &String| self.attached.images.iter().any(|image| image.id.as_ref() == Some(id));
        self.summary.evidence.retain(|evidence| is_attached(&evidence.id));
        self.summary.warnings.clear();

        let conversation = self.question.conversation.as_deref();
        if let Some(loss) = conversation.and_then(|name| self.agent.conversations.describe_loss(name)) {
            self.summary.warn(&loss);
        }
        if let Some(schema) = &self.schema {
            first.content.text += &schema.instruction();
        }
        self.transcript.set_first_message(first.content);
        Ok(())
    }

    /// One step: a model call, with its retries.
    async fn call_model(&mut self, step: usize) -> Result<AssistantTurn, Failure> {
        loop {
            self.prepare_pictures().await?;
            for warning in self.grounding.warnings() {
                self.summary.warn(warning);
            }
            for loss in &self.model.losses {
                self.summary.warn(loss);
            }
            if let Some(warning) = self.model.describe_lack_of_tools() {
                self.summary.warn(&warning);
            }
            if self.schema.is_some() {
                self.grounding.check_sensors_for_program()?;
            }
            // An answer that may yet be withheld, or fail its schema, must not leak out in pieces.
            let may_stream = self.grounding.is_grounded() && self.schema.is_none();
            let deltas = may_stream.then(|| Deltas::new(self.scope.events, step, self.grounding.notice()));
            let outcome = self.model.call(&self.transcript, deltas.as_ref(), self.scope.events, self.summary).await;
            let error = match outcome {
                Ok(reply) => return Ok(reply),
                // Another try would publish the start of the answer twice.
                Err(error) if deltas.is_some_and(|deltas| deltas.has_published()) => return Err(error.into()),
                Err(error) => error,
            };
            let picture_limits = |shape: RequestShape| (shape.max_images, shape.max_side);
            let limits_before = picture_limits(self.model.shape);
            self.model.recover(error, &mut self.transcript, self.summary).await?;
            // Capture again if the frames have aged or the limits on pictures have changed, unless the model has
            // already replied to them.
            let is_outdated =
                !self.keeps_first_frames && self.scope.context.clock.now().since(self.captured) > RECAPTURE_AFTER;
            if (is_outdated || picture_limits(self.model.shape) != limits_before) && !self.transcript.has_reply() {
                self.capture().await?;
            }
        }
    }

    /// Makes the pictures fit the request, and reports those that go out for the first time.
    async fn prepare_pictures(&mut self) -> Result<(), Failure> {
        let context = self.scope.context;
        self.transcript.limit_images(self.model.shape.max_images);
        for message in &mut self.transcript.messages {
            let call_id = if let Message::Tool(result) = message { Some(result.call_id.clone()) } else { None };
            for image in &mut message.content_mut().artifact.images {
                self.agent
                    .model
                    .fit(image, self.scope.settings.max_images, self.model.shape.max_side, self.rescaling)
                    .await?;
                let Some(evidence) = context.pictures.mark_shown(image) else { continue };
                let status = context.cameras.select(Some(evidence.camera.as_slice())).unwrap_or_default();
                self.grounding.add_picture(&evidence, status.first());
                self.scope.events.picture(call_id.as_deref(), &evidence, image);
                self.summary.evidence.push(evidence);
            }
        }
        context.pictures.forget_unshown();
        Ok(())
    }

    async fn call_tools(&mut self, calls: &[ToolCall]) {
        for outcome in run_tool_calls(calls, self.scope, self.summary).await {
            self.grounding.add_tool_result(&outcome);
            self.transcript.messages.push(Message::Tool(outcome.result));
        }
    }

    /// Adds the exchange to its conversation, and puts any notice in front of a plain answer.
    fn finish(self, text: String, json: Option<Value>) -> AnswerBody {
        if let Some(name) = &self.question.conversation {
            // Exchanges that were dropped to fit the context are forgotten for good only at this point. Until the model
            // answered, we could not be sure that they were the problem.
            if self.transcript.dropped_exchanges > 0 {
                self.agent.conversations.forget_oldest(name, self.transcript.dropped_exchanges);
                self.summary.warn("earlier questions were forgotten, to fit the model's context");
            }
            let question = with_pictures(&self.question.text, &self.summary.evidence);
            self.agent.conversations.remember(name, self.captured, &question, &text);
        }
        let notice = if json.is_none() { self.grounding.notice() } else { String::new() };
        AnswerBody { text: notice + &text, json }
    }
}

/// The question as its conversation stores it. The ids of its pictures are appended, so that tools can use them in a
/// follow-up.
fn with_pictures(question: &str, evidence: &[Evidence]) -> String {
    let describe = |picture: &Evidence| {
        let source = picture.camera.as_deref().unwrap_or("photo");
        // "How far is it?" is about the spot that the operator pointed at.
        let spot =
            picture.caption.split(", camera ").next().and_then(|start| start.find(POINTING).map(|at| &start[at..]));
        format!("{} {source}{}", picture.id, spot.map(|spot| format!(" ({spot})")).unwrap_or_default())
    };
    let pictures: Vec<_> = evidence.iter().map(describe).collect();
    if pictures.is_empty() {
        return question.to_owned();
    }
    format!("{question}\n[shown then: {}]", list_some(&pictures, ", ", 8))
}
