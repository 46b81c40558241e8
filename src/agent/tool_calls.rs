//! Runs one step's tool calls, and reports each as events.

use tokio::time::Instant;

use super::QueryScope;
use crate::events::{EventKind, Summary};
use crate::message::ToolCall;
use crate::text::milliseconds;
use crate::tools::ToolOutcome;

/// Runs the calls side by side, and adds their time to `summary`. The outcomes are in the order of the calls.
pub async fn run_tool_calls(calls: &[ToolCall], scope: QueryScope<'_>, summary: &mut Summary) -> Vec<ToolOutcome> {
    let started = Instant::now();
    for call in calls {
        let arguments = call.parsed_arguments().unwrap_or_else(|_| call.arguments.as_str().into());
        scope.events.event(EventKind::ToolCall { call_id: call.id.clone(), name: call.name.clone(), arguments });
    }
    let outcomes = scope.tools.run(calls, scope.context).await;
    scope.events.repeated(scope.context.pictures.take_repeated());
    for ToolOutcome { result, duration, .. } in &outcomes {
        let artifact = &result.content.artifact;
        scope.events.event(EventKind::ToolResult {
            call_id: result.call_id.clone(),
            name: result.name.clone(),
            text: result.content.text.clone(),
            is_error: result.is_error,
            duration_ms: milliseconds(*duration),
            images: artifact.images.iter().filter_map(|image| image.id.clone()).collect(),
        });
        for audio in &artifact.audios {
            scope.events.recording(Some(&result.call_id), audio);
        }
    }
    summary.timings.tools_ms += milliseconds(started.elapsed());
    outcomes
}
