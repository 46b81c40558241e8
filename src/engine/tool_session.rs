//! The tools, for a caller that brings its own model or needs none.

use std::sync::Arc;

use serde_json::Value;

use super::Inner;
use crate::agent::{QueryScope, run_tool_calls};
use crate::events::{Answer, EventKind, Listener, QueryReporter, Reporter, Summary, new_id};
use crate::llm::ToolSpec;
use crate::message::{Content, ToolCall};
use crate::tools::{Context, Evidence};

/// Calls tools one at a time. A picture's id from one call works in the next, and each call is
/// recorded in the journal.
pub struct ToolSession {
    engine: Arc<Inner>,
    /// The key under which its pictures are kept.
    key: String,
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
    /// Why a picture or a reading may not show the present.
    pub warnings: Vec<String>,
}

impl ToolSession {
    pub(super) fn new(engine: Arc<Inner>, name: &str) -> Self {
        // A query's conversation is trimmed, so none has a name that starts with a space.
        Self { engine, key: format!(" tools: {name}") }
    }

    /// The tools that can work now.
    pub fn available(&self) -> Vec<ToolSpec> {
        self.engine.agent.tools.offer(&self.engine.context(&self.engine.settings(), Some(self.key.clone())))
    }

    /// Calls a tool. Whatever happens to the call becomes its output.
    pub async fn call(&self, name: &str, arguments: &Value) -> ToolOutput {
        let settings = self.engine.settings();
        let context = self.engine.context(&settings, Some(self.key.clone()));
        let journal = self.engine.journal.iter().map(|journal| journal.clone() as Arc<dyn Listener>);
        let events = QueryReporter { id: new_id(), reporter: Reporter(journal.collect()), handle: None };
        let call = ToolCall { id: events.id.clone(), name: name.to_owned(), arguments: arguments.to_string() };
        events.asked(&format!("{:.200}", format!("{name} {arguments}")));
        context.cameras.settle(None).await;

        let mut summary = Summary::default();
        let scope = QueryScope { settings: &settings, context: &context, events: &events };
        let result = run_tool_calls(&self.engine.agent.tools, &[call], scope, &mut summary).await.remove(0).result;
        for image in &result.content.artifact.images {
            let Some(evidence) = context.pictures.mark_shown(image) else { continue };
            events.picture(Some(&result.call_id), &evidence, image);
            camera_faults(&evidence, &context).iter().for_each(|fault| summary.warn(fault));
            summary.evidence.push(evidence);
        }
        summary.warnings.extend(result.content.stale.clone());
        summary.timings.total_ms = summary.timings.tools_ms;
        events.event(EventKind::Answer(Answer {
            text: result.content.text.clone(),
            json: None,
            summary: summary.clone(),
        }));
        let Summary { evidence, warnings, .. } = summary;
        ToolOutput { id: events.id, content: result.content, is_error: result.is_error, evidence, warnings }
    }
}

fn camera_faults(evidence: &Evidence, context: &Context) -> Vec<String> {
    let cameras = context.cameras.select(Some(evidence.camera.as_slice())).unwrap_or_default();
    cameras.into_iter().filter_map(|camera| camera.stale.or(camera.doubt)).collect()
}
