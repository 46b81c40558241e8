//! Answers a question about what the robot sees.
//!
//! A [`Query`] is the JSON that a caller sends, and an [`EngineRequest`] is its typed form. The `QueryQueue` decides
//! when a request may run. The `Agent` then answers it by calling the model and its tools in a loop.
//!
//! - `query`: parses the text on `~/query`.
//! - `request`: the typed requests, and their limits.
//! - `queue`: decides when each query may run.
//! - `tool_loop`: the loop of model and tools for one question.
//! - `system_prompt`: the default system message.
//! - `first_message`: gathers the pictures and notes that go out with the question.
//! - `transcript`: the messages that the model is sent.
//! - `model_calls`: calls the model, with retries and a time budget.
//! - `tool_calls`: runs the model's tool calls, and reports them as events.
//! - `streaming`: publishes the answer as it streams in.
//! - `grounding`: decides whether the answer rests on enough evidence to be given.
//! - `schema`: reads an answer that must match a JSON Schema.
//! - `conversation`: keeps earlier questions and answers for follow-up questions.

mod conversation;
mod first_message;
mod grounding;
mod model_calls;
mod query;
mod queue;
mod request;
mod schema;
mod streaming;
mod system_prompt;
mod tool_calls;
mod tool_loop;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::events::{Failure, QueryReporter, Summary};
use crate::llm::{AdaptiveModel, ModelOptions};
use crate::message::Content;
use crate::past::Past;
use crate::sensors::SensorInput;
use crate::tools::{Context, Coordinates, PictureCache, QueryPictures, Style, ToolRunner};
pub use conversation::{ConversationLimits, Conversations};
pub use grounding::refuse_doubt;
pub use query::{MAX_QUERY_BYTES, Query, Refusal, RoundStep};
pub use queue::{QueryQueue, QueueLimits, QueueTicket};
pub use request::{
    Attachment, CHECK_PREFIX, Caller, EngineRequest, ForgetRequest, MAX_NAME_BYTES, Question, Spot, Task, ToolRequest,
    WatchRequest,
};
pub use system_prompt::SYSTEM_PROMPT;
pub use tool_calls::run_tool_calls;
use tool_loop::QuestionTurn;

/// The settings that can change while the engine runs. A query keeps those that it began with.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The system message, with its reference photos.
    pub system: Content,
    /// The model that answers questions, and its options.
    pub model: ModelOptions,
    /// The settings of watches.
    pub watch: WatchSettings,
    /// The time for all model calls of one query.
    pub model_timeout: Duration,
    /// The time for one tool call.
    pub tool_timeout: Duration,
    /// The most pictures in one request.
    pub max_images: usize,
    /// The most model calls for one query, not counting retries.
    pub max_steps: usize,
    /// How pictures are rendered for the model.
    pub style: Style,
    /// Whether the model is offered tools.
    pub offers_tools: bool,
    /// The units in which the model gives positions. `None` chooses them by the model's name.
    pub coordinates: Option<Coordinates>,
}

/// The `watch.` parameters that can change while the engine runs.
#[derive(Debug, Clone)]
pub struct WatchSettings {
    /// The model that checks frames, and its options.
    pub model: ModelOptions,
    /// The model calls that all watches together may make in an hour.
    pub calls_per_hour: u32,
    /// The longer side of a checked frame, in pixels. A smaller frame is not enlarged.
    pub min_side: u32,
    /// How many pictures go into one check. With `None`, the model is tested to find how many it can handle.
    pub frames_per_call: Option<usize>,
    /// Once the view has changed, a watch reports `clear` only while its last checked frame is younger than this.
    pub max_age: Duration,
}

impl Settings {
    /// Builds the context through which one query's tools read the sensors.
    pub fn context(
        &self,
        sensors: &SensorInput,
        past: &Arc<Past>,
        cache: &Arc<PictureCache>,
        conversation: Option<String>,
    ) -> Context {
        Context {
            place: None,
            cameras: sensors.cameras.clone(),
            robot: sensors.robot.clone(),
            clock: sensors.clock.clone(),
            pictures: Arc::new(QueryPictures::new(cache.clone(), sensors, past.clone(), self.style, conversation)),
            past: past.clone(),
            max_pictures: self.max_images,
            timeout: self.tool_timeout,
            asked_at: sensors.clock.now(),
            coordinates: self.coordinates.unwrap_or_default(),
        }
    }

    /// The units in which a model gives positions: as configured, or else by the model's name.
    pub async fn coordinates_of(&self, options: &ModelOptions, model: &AdaptiveModel) -> Coordinates {
        match self.coordinates {
            Some(given) => given,
            None if model.rescaling(&options.model).await.is_some() => Coordinates::Pixels,
            None => Coordinates::Thousandths,
        }
    }
}

/// Answers questions.
pub struct Agent {
    pub model: Arc<AdaptiveModel>,
    pub tools: ToolRunner,
    pub sensors: SensorInput,
    pub conversations: Conversations,
}

/// The settings, tool context and event reporter of one running query.
#[derive(Clone, Copy)]
pub struct QueryScope<'a> {
    pub settings: &'a Settings,
    pub context: &'a Context,
    pub events: &'a QueryReporter,
    /// The tools that the query may use.
    pub tools: &'a ToolRunner,
}

/// An answer's text, and its JSON if it has any.
pub struct AnswerBody {
    pub text: String,
    pub json: Option<Value>,
}

impl Agent {
    /// Takes the pictures for a question. [`QuestionTurn::run`] then answers it. `summary` is updated along the way, so
    /// that it is valid even if a future is dropped.
    pub async fn begin<'a>(
        &'a self,
        question: Question,
        scope: QueryScope<'a>,
        summary: &'a mut Summary,
    ) -> Result<QuestionTurn<'a>, Failure> {
        QuestionTurn::begin(self, question, scope, summary).await
    }
}
