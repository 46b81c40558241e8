//! The tools, for a caller that brings its own model or needs none.

use serde_json::Value;

use super::{Engine, Inner, Request, Task, ToolRequest};
use crate::agent::{AnswerBody, QueryScope, refuse_doubt, run_tool_calls};
use crate::events::Evidence;
use crate::events::{ErrorCode, Failure, QueryReporter, Summary};
use crate::message::{Content, ToolCall};
use crate::tools::{Context, ToolDescription};

/// With no model's limit to keep to, a call may return this many pictures.
const MAX_PICTURES: usize = 20;

/// Calls tools. A picture's id from one call works in the next. Each call is a query, with its place
/// in the queue and its record in the journal.
pub struct ToolSession {
    engine: Engine,
    name: String,
    allows_doubt: bool,
}

/// What a tool returned.
#[derive(Debug)]
pub struct ToolOutput {
    /// The id of the call in the journal.
    pub id: String,
    /// The result with its pictures, or what went wrong.
    pub content: Content,
    /// Whether the call failed.
    pub is_error: bool,
    /// Where each picture came from.
    pub evidence: Vec<Evidence>,
    /// Why a picture or a reading may be wrong, or may not show the present.
    pub warnings: Vec<String>,
}

impl ToolSession {
    pub(super) fn new(engine: Engine, name: &str) -> Self {
        Self { engine, name: name.to_owned(), allows_doubt: false }
    }

    /// Gives a result that is in doubt with its warnings, as for a person. Otherwise it is an error.
    #[must_use]
    pub fn allowing_doubt(self) -> Self {
        Self { allows_doubt: true, ..self }
    }

    /// The tools that can work now.
    pub fn available(&self) -> Vec<ToolDescription> {
        self.engine.0.describe_tools()
    }

    /// Calls a tool. Whatever happens to the call becomes its output.
    pub async fn call(&self, name: &str, arguments: &Value) -> ToolOutput {
        let call = ToolRequest {
            name: name.to_owned(),
            arguments: arguments.clone(),
            conversation: Some(self.name.clone()),
            allows_doubt: self.allows_doubt,
        };
        let mut handle = self.engine.ask(Request::new(Task::Tool(call)));
        let id = handle.id().to_owned();
        let (text, is_error, Summary { evidence, warnings, .. }) = match handle.ending().await {
            Ok(answer) => (answer.text, false, answer.summary),
            Err(error) => (format!("error: {error}"), true, error.summary),
        };
        let content = handle.take_pictures().into_iter().fold(text.into(), Content::with_image);
        ToolOutput { id, content, is_error, evidence, warnings }
    }
}

pub(super) async fn perform(
    engine: &Inner,
    request: ToolRequest,
    events: &QueryReporter,
    summary: &mut Summary,
) -> Result<AnswerBody, Failure> {
    let settings = engine.settings();
    let context = Context { max_pictures: MAX_PICTURES, ..engine.context(&settings, request.conversation) };
    if !context.past.outlasts_history() || request.name != "find" {
        context.cameras.settle(None).await;
    }
    let call = ToolCall { id: events.id.clone(), name: request.name, arguments: request.arguments.to_string() };
    let scope = QueryScope { settings: &settings, context: &context, events };
    let result = run_tool_calls(&engine.agent.tools, &[call], scope, summary).await.remove(0).result;
    if result.is_error {
        return Err(Failure::new(ErrorCode::ToolFailed, result.content.text.trim_start_matches("error: ")));
    }
    let mut doubt = engine.agent.sensors.doubt().and(&result.content.doubt.iter().cloned().collect());
    for image in &result.content.artifact.images {
        let Some(evidence) = context.pictures.mark_shown(image) else { continue };
        events.picture(Some(&result.call_id), &evidence, image);
        doubt.add(&evidence.doubt);
        // A picture of the past is none the worse for its camera having stopped since.
        staleness(&evidence, &context).iter().for_each(|cause| summary.warn(cause));
        summary.evidence.push(evidence);
    }
    doubt.causes().iter().for_each(|cause| summary.warn(cause));
    if !request.allows_doubt {
        refuse_doubt(&doubt, Some("to have it regardless, set allow_doubt"))?;
    }
    let json = serde_json::from_str(&result.content.text).ok().filter(Value::is_object);
    Ok(AnswerBody { text: result.content.text, json })
}

fn staleness(evidence: &Evidence, context: &Context) -> Option<String> {
    context.cameras.select(Some(evidence.camera.as_slice())).ok()?.pop()?.stale
}
