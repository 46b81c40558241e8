//! [`ModelCalls`] makes the model calls of one query. It keeps their time budget, and recovers from a failed call by
//! waiting or by changing the [`RequestShape`].

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::Settings;
use super::streaming::Deltas;
use super::transcript::Transcript;
use crate::events::{QueryReporter, Summary};
use crate::llm::{AdaptiveModel, Fault, ModelError, Remedy, Request, RequestShape, Retries, ToolSpec};
use crate::message::AssistantTurn;
use crate::text::milliseconds;

/// The state that one query's model calls share.
pub struct ModelCalls<'a> {
    model: &'a AdaptiveModel,
    settings: &'a Settings,
    /// What a request may hold, as far as we know what the server accepts.
    pub shape: RequestShape,
    /// The tools to offer.
    pub tools: Vec<ToolSpec>,
    /// Whether the model is being asked to restate its answer in the schema's form. It is then offered no tools.
    pub is_concluding: bool,
    schema: Option<Value>,
    /// The time used so far by calls, and by the waits between retries.
    spent: Duration,
    retries: Retries,
    /// How many tools the last request offered, and how many tokens the server counted in it.
    last_request: Option<(usize, u64)>,
    /// Warnings for the operator about the pictures or detail that were dropped to make the request fit.
    pub losses: Vec<&'static str>,
}

impl<'a> ModelCalls<'a> {
    /// Starts with the full time budget and no tools.
    pub fn new(model: &'a AdaptiveModel, settings: &'a Settings, schema: Option<Value>) -> Self {
        let shape = model.shape(&settings.model.model, settings.max_images);
        Self {
            model,
            settings,
            shape,
            tools: Vec::new(),
            is_concluding: false,
            schema,
            spent: Duration::ZERO,
            retries: Retries::default(),
            last_request: None,
            losses: Vec::new(),
        }
    }

    /// How many pictures a request has room for beside the reference photos.
    pub fn room_for_images(&self) -> usize {
        self.shape.max_images.saturating_sub(self.settings.system.artifact.images.len()).max(1)
    }

    /// A warning if the server refuses tools, with its own words.
    pub fn describe_lack_of_tools(&self) -> Option<String> {
        let words = self.model.refusal_of_tools(&self.settings.model.model).map(|words| format!(" ({words:.400})"));
        let warning = "the model does not take tools, so it saw only the attached pictures";
        (!self.shape.offers_tools).then(|| format!("{warning}{}", words.unwrap_or_default()))
    }

    /// Makes one call, and streams its text to `deltas` if that is given. The text is reported to `events` even if the
    /// call fails midway.
    pub async fn call(
        &mut self,
        transcript: &Transcript,
        deltas: Option<&Deltas<'_>>,
        events: &QueryReporter,
        summary: &mut Summary,
    ) -> Result<AssistantTurn, ModelError> {
        let started = Instant::now();
        let mut streamed = String::new();
        let mut on_text = |text: &str| {
            streamed.push_str(text);
            if let Some(deltas) = deltas {
                deltas.push(text);
            }
        };
        let request = self.request(transcript);
        summary.model = Some(self.model.name_of(&request.options.model));
        let call = self.model.call(request, self.time_left(), &mut on_text);
        let outcome = match deltas {
            Some(deltas) => deltas.publish_during(call).await,
            None => call.await,
        };
        self.spend(started.elapsed(), summary);
        events.reply(outcome.as_ref().map_or(&streamed, |reply| &reply.turn.content.text));
        let reply = outcome?;
        summary.usage += reply.usage;
        summary.model_calls += 1;
        if let Some(warning) = &reply.warning {
            summary.warn(warning);
        }
        self.check_growth(transcript, reply.usage.input_tokens)?;
        self.retries = Retries::default();
        Ok(reply.turn)
    }

    /// Detects a server that silently drops messages to fit its context. An unedited transcript only grows, so the sign
    /// is a token count lower than that of the last request.
    fn check_growth(&mut self, transcript: &Transcript, tokens: u64) -> Result<(), ModelError> {
        let tools = self.request(transcript).tools.len();
        let Some((last_tools, last)) = self.last_request.replace((tools, tokens)) else { return Ok(()) };
        let should_have_grown = last_tools == tools && !transcript.edited;
        // A count of zero means that the server does not report tokens.
        if should_have_grown && (1..last).contains(&tokens) {
            let detail =
                format!("the server dropped messages: it counted {tokens} tokens, after {last} in a shorter request");
            return Err(ModelError::new(Fault::Overflow, detail));
        }
        Ok(())
    }

    /// Gets ready to try a failed call again, by changing the request or by waiting. It returns
    /// the error if neither can help.
    pub async fn recover(
        &mut self,
        error: ModelError,
        transcript: &mut Transcript,
        summary: &mut Summary,
    ) -> Result<(), ModelError> {
        self.last_request = None;
        let mut shape = self.shape;
        let remedy = self.model.adapt(&mut shape, &self.request(transcript), &error);
        self.shape = shape;
        if remedy == Some(Remedy::NewShape) || (remedy == Some(Remedy::LessHistory) && transcript.drop_old_history()) {
            return Ok(());
        }
        if error.fault == Fault::Overflow
            && let Some(loss) = self.model.shed_pictures(&mut shape, &self.request(transcript))
        {
            self.shape = shape;
            self.losses.push(loss);
            return Ok(());
        }
        let Some(delay) = self.retries.after(&error).filter(|delay| *delay < self.time_left()) else {
            return Err(error);
        };
        tracing::debug!("trying the model again in {delay:.1?}, as {error}");
        tokio::time::sleep(delay).await;
        self.spend(delay, summary);
        Ok(())
    }

    fn request<'r>(&'r self, transcript: &'r Transcript) -> Request<'r> {
        let tools = if self.shape.offers_tools && !self.is_concluding { &self.tools[..] } else { &[] };
        Request {
            options: &self.settings.model,
            messages: &transcript.messages,
            tools,
            // Local servers turn a schema into a grammar, which rules out tool calls. So the schema is sent only when
            // no tools are offered.
            schema: self.schema.as_ref().filter(|_| self.shape.sends_schema && tools.is_empty()),
            edited: transcript.edited,
            needs_bridge: self.shape.needs_bridge,
        }
    }

    fn time_left(&self) -> Duration {
        self.settings.model_timeout.saturating_sub(self.spent)
    }

    fn spend(&mut self, time: Duration, summary: &mut Summary) {
        self.spent += time;
        summary.timings.model_ms = milliseconds(self.spent);
    }
}
