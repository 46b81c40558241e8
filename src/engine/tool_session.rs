//! Direct access to the tools, for a caller that brings its own model or needs none.
//!
//! A [`ToolSession`] submits each call to the engine as a query, and turns the outcome into a [`ToolOutput`].

use serde_json::Value;

use super::{Engine, EngineRequest, Task, ToolRequest};
use crate::events::{Evidence, Summary};
use crate::message::Content;
use crate::tools::ToolDescription;

/// Calls tools. A picture's id from one call can be used in the next. Each call is a query, so it waits in the queue
/// and is recorded in the journal.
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

    /// Returns a doubtful result together with its warnings, which suits a person who will read them. By default, such
    /// a result is an error.
    #[must_use]
    pub fn allowing_doubt(self) -> Self {
        Self { allows_doubt: true, ..self }
    }

    /// The tools that can work now.
    pub fn available(&self) -> Vec<ToolDescription> {
        self.engine.0.describe_tools()
    }

    /// Calls a tool. Any failure is returned as an output with `is_error` set.
    pub async fn call(&self, name: &str, arguments: &Value) -> ToolOutput {
        let call = ToolRequest {
            name: name.to_owned(),
            arguments: arguments.clone(),
            conversation: Some(self.name.clone()),
            allows_doubt: self.allows_doubt,
            units: None,
        };
        let mut handle = self.engine.ask(EngineRequest::new(Task::Tool(call)));
        let id = handle.id().to_owned();
        let (text, is_error, Summary { evidence, warnings, .. }) = match handle.ending().await {
            Ok(answer) => (answer.text, false, answer.summary),
            Err(error) => (format!("error: {error}"), true, error.summary),
        };
        let content = handle.take_pictures().into_iter().fold(text.into(), Content::with_image);
        ToolOutput { id, content, is_error, evidence, warnings }
    }
}
