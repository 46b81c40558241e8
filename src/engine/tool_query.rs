//! Runs a query that calls one tool directly, with no model.
//!
//! The [`ToolRequest`] comes from a [`ToolSession`](super::ToolSession), or from a JSON query that names a `tool`.

use serde_json::Value;

use super::{Inner, ToolRequest};
use crate::agent::{AnswerBody, QueryScope, refuse_doubt, run_tool_calls};
use crate::events::{ErrorCode, Evidence, Failure, QueryReporter, Summary};
use crate::message::ToolCall;
use crate::tools::Context;

/// The most pictures that one call may return. No model is involved, so `llm.max_images` does not apply.
const MAX_PICTURES: usize = 20;

/// Calls the tool, and adds its pictures and warnings to `summary`. A doubtful result is an error, unless the request
/// allows doubt.
pub(super) async fn perform(
    engine: &Inner,
    request: ToolRequest,
    events: &QueryReporter,
    summary: &mut Summary,
) -> Result<AnswerBody, Failure> {
    // These only show pictures that were let in earlier.
    if !["find", "read_journal", "zoom"].contains(&request.name.as_str()) {
        engine.refuse_if_private().await?;
    }
    let settings = engine.settings();
    let context = engine.context(&settings, request.conversation);
    let context =
        Context { max_pictures: MAX_PICTURES, coordinates: request.units.unwrap_or(context.coordinates), ..context };
    // Wait for cameras that have only just appeared. `find` need not wait if it has stored frames to search.
    if !context.past.outlasts_history() || !["find", "read_journal"].contains(&request.name.as_str()) {
        context.cameras.settle(None).await;
    }
    let call = ToolCall { id: events.id.clone(), name: request.name, arguments: request.arguments.to_string() };
    let scope = QueryScope { settings: &settings, context: &context, events, tools: &engine.agent.tools };
    let result = run_tool_calls(&[call], scope, summary).await.remove(0).result;
    if result.is_error {
        return Err(Failure::new(ErrorCode::ToolFailed, result.content.text.trim_start_matches("error: ")));
    }
    let mut doubt = engine.agent.sensors.doubt().and(&result.content.doubt.iter().cloned().collect());
    for image in &result.content.artifact.images {
        let Some(evidence) = context.pictures.mark_shown(image) else { continue };
        events.picture(Some(&result.call_id), &evidence, image);
        doubt.add(&evidence.doubt);
        // A stale camera is a warning, and not a doubt: a picture of the past stays valid after its camera stops.
        if let Some(cause) = staleness(&evidence, &context) {
            summary.warn(&cause);
        }
        summary.evidence.push(evidence);
    }
    for cause in doubt.causes() {
        summary.warn(cause);
    }
    if !request.allows_doubt {
        refuse_doubt(&doubt, Some("set allow_doubt to get it anyway"))?;
    }
    let json = serde_json::from_str(&result.content.text).ok().filter(Value::is_object);
    Ok(AnswerBody { text: result.content.text, json })
}

/// Why the picture's camera is stale, if it is.
fn staleness(evidence: &Evidence, context: &Context) -> Option<String> {
    let mut cameras = context.cameras.select(Some(evidence.camera.as_slice())).ok()?;
    cameras.pop()?.stale
}
