//! One question, from its opening to its answer: the loop of model and tools.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::Agent;
use super::events::{EventKind, Failure, Report, Summary, milliseconds};
use super::first_message::{FirstMessage, attachments};
use super::query::Question;
use super::schema::AnswerSchema;
use super::transcript::Transcript;
use crate::llm::{Fault, ModelError, Request, Retries, ToolSpec};
use crate::message::{Artifact, AssistantTurn, Message, ToolCall};
use crate::sensors::camera::list_some;
use crate::tools::{Context, Evidence, Outcome};

/// Frames that are older than this when a first call is tried again are taken anew.
const RECAPTURE_AFTER: Duration = Duration::from_secs(1);
const NO_TOOLS: &str = "the model does not take tools, so it saw only the attached pictures";

pub struct Turn<'a> {
    agent: &'a Agent,
    id: &'a str,
    context: &'a Context,
    summary: &'a mut Summary,
    question: Question,
    attached: Artifact,
    opening: FirstMessage,
    transcript: Transcript,
    tools: Vec<ToolSpec>,
    schema: Option<AnswerSchema>,
    server_takes_schema: bool,
    has_tool_result: bool,
    /// How many old exchanges were left out to make the request fit.
    shed: usize,
    /// What is left of `llm.timeout_s`.
    time_left: Duration,
}

impl<'a> Turn<'a> {
    pub async fn begin(
        agent: &'a Agent,
        id: &'a str,
        mut question: Question,
        context: &'a Context,
        summary: &'a mut Summary,
    ) -> Result<Self, Failure> {
        let schema = question.schema.take().map(AnswerSchema::compile).transpose()?;
        let attached = attachments(&mut question, context, agent.room_for_images()).await?;
        context.cameras.settle(question.cameras.as_deref()).await;
        let opening = FirstMessage::capture(&question, &attached, context, agent.room_for_images()).await?;
        for audio in &attached.audios {
            agent.reporter.report(Report::Recording { id: id.to_owned(), call_id: None, audio: audio.clone() });
        }
        let mut turn = Self {
            transcript: Transcript::new(
                agent.settings.system.clone(),
                agent.conversations.recall(&question.conversation),
            ),
            tools: if agent.model.takes_tools() { agent.toolbox.offer(context) } else { Vec::new() },
            time_left: agent.settings.timeout,
            server_takes_schema: true,
            has_tool_result: false,
            shed: 0,
            agent,
            id,
            context,
            summary,
            question,
            attached,
            opening,
            schema,
        };
        turn.open();
        Ok(turn)
    }

    /// The answer's text, and its JSON if the query has a schema.
    pub async fn answer(mut self) -> Result<(String, Option<Value>), Failure> {
        let mut was_corrected = false;
        for step in 0..self.agent.settings.max_steps {
            let reply = self.consult(step).await?;
            let (text, calls) = (reply.content.text.clone(), reply.calls.clone());
            self.transcript.messages.push(Message::Assistant(reply));
            if !calls.is_empty() {
                self.run_tools(&calls).await;
                continue;
            }
            if !self.is_grounded() {
                let causes = [self.opening.stale.as_slice(), &self.opening.warnings].concat();
                let cause = format!("there is no current picture to answer from: {}", list_some(&causes, "; ", 8));
                return Err(Failure::new("no_evidence", cause));
            }
            match self.schema.as_ref().map(|schema| schema.check(&text)) {
                None => return Ok(self.finish(self.opening.notice(), text, None)),
                Some(Ok(json)) => {
                    self.agent.reporter.event(self.id, EventKind::Delta { text: json.to_string(), step });
                    return Ok(self.finish(String::new(), json.to_string(), Some(json)));
                }
                Some(Err(flaw)) if was_corrected => {
                    return Err(Failure::new(
                        "schema_mismatch",
                        format!("the model's answer does not match the schema: {flaw}"),
                    ));
                }
                Some(Err(flaw)) => {
                    was_corrected = true;
                    self.transcript
                        .messages
                        .push(Message::Human(format!("That does not match the schema: {flaw}. Try again.").into()));
                }
            }
        }
        let steps = self.agent.settings.max_steps;
        let cause = format!(
            "the model was still calling tools after {steps} steps; ask more narrowly, or raise tools.max_steps"
        );
        Err(Failure::new("too_many_steps", cause))
    }

    fn open(&mut self) {
        let mut content = self.opening.content.clone();
        content.text.extend(self.schema.as_ref().map(AnswerSchema::instruction));
        self.transcript.open(content);
        self.summary.evidence.retain(|evidence| evidence.camera.is_none());
        self.summary.warnings = [self.opening.stale.as_slice(), &self.opening.warnings].concat();
        if !self.agent.model.takes_tools() {
            self.warn(NO_TOOLS);
        }
    }

    fn finish(&mut self, notice: String, text: String, json: Option<Value>) -> (String, Option<Value>) {
        let seen = |evidence: &Evidence| format!("{} {}", evidence.id, evidence.camera.as_deref().unwrap_or("photo"));
        let question = match self.summary.evidence.iter().map(seen).collect::<Vec<_>>().as_slice() {
            [] => self.question.text.clone(),
            pictures => format!("{}\n[shown then: {}]", self.question.text, list_some(pictures, ", ", 8)),
        };
        // Only now is it known that the conversation was what did not fit.
        if self.shed > 0 {
            self.agent.conversations.shed(&self.question.conversation, self.shed);
            self.warn("earlier questions were forgotten, to fit the model's context");
        }
        self.agent.conversations.remember(&self.question.conversation, self.opening.captured, &question, &text);
        (notice + &text, json)
    }

    fn is_grounded(&self) -> bool {
        !self.summary.evidence.is_empty()
            || self.has_tool_result
            || self.question.cameras.as_ref().is_some_and(Vec::is_empty)
    }

    /// One step: a model call, with its retries.
    async fn consult(&mut self, step: usize) -> Result<AssistantTurn, Failure> {
        let mut retries = Retries::default();
        loop {
            self.present().await?;
            let started = Instant::now();
            let (outcome, has_published) = self.call(step).await;
            self.spend(started.elapsed());
            let error = match outcome {
                Ok(reply) => return Ok(reply),
                // Another try would publish the start of the answer twice.
                Err(error) if has_published => return Err(error.into()),
                Err(error) => error,
            };
            if !self.adapt(&error) {
                let Some(delay) = retries.after(&error).filter(|delay| *delay < self.time_left) else {
                    return Err(error.into());
                };
                tracing::debug!("query {:?}: trying again in {delay:.1?}, as {error}", self.id);
                tokio::time::sleep(delay).await;
                self.spend(delay);
            }
            let is_outdated = error.fault == Fault::TooManyImages || self.opening.captured.elapsed() > RECAPTURE_AFTER;
            if is_outdated && self.transcript.is_at_opening() {
                self.opening =
                    FirstMessage::capture(&self.question, &self.attached, self.context, self.agent.room_for_images())
                        .await?;
                self.open();
            }
        }
    }

    /// Also says whether any of the reply's text was published.
    async fn call(&mut self, step: usize) -> (Result<AssistantTurn, ModelError>, bool) {
        let request = Request {
            messages: &self.transcript.messages,
            tools: &self.tools,
            schema: self.schema.as_ref().filter(|_| self.server_takes_schema).map(|schema| &schema.source),
            edited: self.transcript.edited,
        };
        // An answer that may yet be withheld or fail its schema must not leak out in pieces.
        let may_publish = self.is_grounded() && self.schema.is_none();
        let mut notice = Some(self.opening.notice());
        let mut publish = |text: &str| {
            if may_publish {
                self.agent
                    .reporter
                    .event(self.id, EventKind::Delta { text: notice.take().unwrap_or_default() + text, step });
            }
        };
        let outcome = self.agent.model.ask(request, self.time_left, &mut publish).await;
        self.summary.usage += outcome.as_ref().map(|reply| reply.usage).unwrap_or_default();
        (outcome.map(|reply| reply.turn), notice.is_none())
    }

    /// Changes the request to one that the server may accept; false if there is no such change.
    fn adapt(&mut self, error: &ModelError) -> bool {
        match error.fault {
            Fault::NoSchema | Fault::NoTools if self.schema.is_some() && self.server_takes_schema => {
                self.server_takes_schema = false
            }
            Fault::NoTools if !self.tools.is_empty() && self.transcript.is_at_opening() => {
                self.tools.clear();
                self.warn(NO_TOOLS);
            }
            Fault::TooManyImages if self.transcript.images() > self.agent.model.max_images() => {}
            Fault::Overflow => match self.transcript.shed_history() {
                0 => return false,
                exchanges => self.shed += exchanges,
            },
            _ => return false,
        }
        true
    }

    /// Makes the pictures fit the request, and reports those that go out for the first time.
    async fn present(&mut self) -> Result<(), ModelError> {
        self.transcript.limit_images(self.agent.model.max_images());
        for message in &mut self.transcript.messages {
            let call_id = if let Message::Tool(result) = message { Some(result.call_id.clone()) } else { None };
            for image in &mut message.content_mut().artifact.images {
                self.agent.model.fit(image).await?;
                let Some(evidence) = self.context.pictures.present(image) else { continue };
                self.summary.evidence.push(evidence.clone());
                let (id, call_id, image) = (self.id.to_owned(), call_id.clone(), image.clone());
                self.agent.reporter.report(Report::Picture { id, call_id, evidence, image });
            }
        }
        self.context.pictures.forget_unshown();
        Ok(())
    }

    async fn run_tools(&mut self, calls: &[ToolCall]) {
        let (reporter, started) = (&self.agent.reporter, Instant::now());
        for call in calls {
            let arguments = call.parsed_arguments().unwrap_or_else(|_| call.arguments.as_str().into());
            reporter
                .event(self.id, EventKind::ToolCall { call_id: call.id.clone(), name: call.name.clone(), arguments });
        }
        for Outcome { result, duration } in self.agent.toolbox.run(calls, self.context).await {
            let Artifact { images, audios } = &result.content.artifact;
            let event = EventKind::ToolResult {
                call_id: result.call_id.clone(),
                name: result.name.clone(),
                text: result.content.text.clone(),
                is_error: result.is_error,
                duration_ms: milliseconds(duration),
                images: images.iter().filter_map(|image| image.id.clone()).collect(),
            };
            reporter.event(self.id, event);
            for audio in audios.iter().cloned() {
                reporter.report(Report::Recording {
                    id: self.id.to_owned(),
                    call_id: Some(result.call_id.clone()),
                    audio,
                });
            }
            self.has_tool_result |= !result.is_error;
            self.transcript.messages.push(Message::Tool(result));
        }
        self.summary.timings.tools_ms += milliseconds(started.elapsed());
    }

    fn spend(&mut self, time: Duration) {
        self.time_left = self.time_left.saturating_sub(time);
        self.summary.timings.model_ms = milliseconds(self.agent.settings.timeout - self.time_left);
    }

    fn warn(&mut self, warning: &str) {
        if !self.summary.warnings.iter().any(|known| known == warning) {
            self.summary.warnings.push(warning.to_owned());
        }
    }
}
