//! Runs a model's tool calls.
//!
//! The [`ToolRunner`] holds the tools. Every call ends in a [`ToolOutcome`] that the model can read, even if the tool
//! fails, panics or times out.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail, ensure};
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::coordinates::PLACEHOLDER;
use super::{Context, Coordinates, Tool, ToolDescription, mend_arguments};
use crate::doubt::Doubt;
use crate::llm::ToolSpec;
use crate::message::{Content, ToolCall, ToolResult};
use crate::sensors::RobotPose;
use crate::site::check_stand;

/// A longer result is cut off, so that it cannot fill the model's context.
const MAX_RESULT_BYTES: usize = 8 << 10;

/// A set of tools.
#[derive(Clone, Default)]
pub struct ToolRunner {
    tools: Vec<(ToolSpec, Arc<dyn AnyTool>)>,
}

/// How a call ended.
#[derive(Debug)]
pub struct ToolOutcome {
    pub result: ToolResult,
    pub duration: Duration,
    /// Whether the result is a current observation of the world.
    pub is_observation: bool,
}

impl ToolRunner {
    /// Adds a tool, replacing any other of the same name.
    pub fn add<T: Tool>(&mut self, tool: T) {
        let entry: (_, Arc<dyn AnyTool>) = (spec_of::<T>(), Arc::new(tool));
        match self.tools.iter_mut().find(|(spec, _)| spec.name == T::NAME) {
            Some(same_name) => *same_name = entry,
            None => self.tools.push(entry),
        }
    }

    /// Adds the tools of another runner, replacing any of the same names.
    pub fn extend(&mut self, other: Self) {
        self.tools.retain(|(spec, _)| other.find(spec.name).is_none());
        self.tools.extend(other.tools);
    }

    /// The same tools, without those of these names.
    pub fn without(&self, names: &[&str]) -> Self {
        Self { tools: self.tools.iter().filter(|(spec, _)| !names.contains(&spec.name)).cloned().collect() }
    }

    /// The tools that can work now.
    pub fn offer(&self, context: &Context) -> Vec<ToolSpec> {
        let with_units = |spec: &ToolSpec| ToolSpec {
            description: spec.description.replace(PLACEHOLDER, context.coordinates.words()),
            ..spec.clone()
        };
        self.tools.iter().filter(|(_, tool)| tool.available(context)).map(|(spec, _)| with_units(spec)).collect()
    }

    /// The tools that can work now, described for a caller that uses them without a model.
    pub fn describe(&self, context: &Context) -> Vec<ToolDescription> {
        let describe = |ToolSpec { name, description, parameters }| ToolDescription {
            name: name.to_owned(),
            description,
            parameters,
            read_only: self.find(name).is_some_and(|tool| tool.is_read_only()),
        };
        self.offer(context).into_iter().map(describe).collect()
    }

    /// Every tool, whether or not it can work now. Positions are in thousandths.
    pub fn describe_all(&self) -> Vec<ToolDescription> {
        self.tools.iter().map(|(spec, tool)| ToolDescription::of_spec(spec, tool.is_read_only())).collect()
    }

    /// Runs calls side by side, and returns their outcomes in call order. Dropping the future stops them.
    pub async fn run(&self, calls: &[ToolCall], context: &Context) -> Vec<ToolOutcome> {
        let mut outcomes = join_all(calls.iter().map(|call| self.run_one(call, context))).await;
        let mut contents: Vec<_> = outcomes.iter_mut().map(|outcome| &mut outcome.result.content).collect();
        context.pictures.number_in_order(&mut contents);
        outcomes
    }

    fn find(&self, name: &str) -> Option<&Arc<dyn AnyTool>> {
        self.tools.iter().find(|(spec, _)| spec.name == name).map(|(_, tool)| tool)
    }

    async fn run_one(&self, call: &ToolCall, context: &Context) -> ToolOutcome {
        let started = Instant::now();
        let outcome = self.attempt(call, context).await;
        let duration = started.elapsed();
        let is_error = outcome.is_err();
        let is_current = outcome.as_ref().is_ok_and(|content| !content.observes_nothing);
        let is_observation = is_current && self.find(&call.name).is_some_and(|tool| tool.observes());
        match &outcome {
            Ok(_) => tracing::info!("tool {:?} took {duration:.1?}", call.name),
            Err(error) => {
                tracing::info!("tool {:?} failed after {duration:.1?}: {:?}", call.name, format!("{error:#}"))
            }
        }
        let mut content = outcome.unwrap_or_else(|error| format!("error: {error:#}").into());
        content.text = with_doubt(std::mem::take(&mut content.text), &content.doubt.iter().cloned().collect());
        if content.text.len() > MAX_RESULT_BYTES {
            content.text.truncate(content.text.floor_char_boundary(MAX_RESULT_BYTES));
            content.text.push_str("… (cut off: the result is too long)");
        } else if content.text.trim().is_empty() {
            content.text = "done".into();
        }
        ToolOutcome {
            result: ToolResult { call_id: call.id.clone(), name: call.name.clone(), content, is_error },
            duration,
            is_observation,
        }
    }

    async fn attempt(&self, call: &ToolCall, context: &Context) -> anyhow::Result<Content> {
        let (spec, tool) = self.tools.iter().find(|(spec, _)| spec.name == call.name).ok_or_else(|| {
            let names: Vec<_> = self.offer(context).iter().map(|spec| spec.name).collect();
            anyhow!("unknown tool {:?}; the tools are {}", call.name, names.join(", "))
        })?;
        let arguments =
            mend_arguments(call.parsed_arguments().context("the arguments are not valid JSON")?, &spec.parameters);
        // The tool runs in its own task, so that if it blocks or panics, the query can carry on.
        let task = AbortOnDropHandle::new(tokio::spawn(tool.clone().start(arguments, context.clone())));
        let content = match tokio::time::timeout(context.timeout, task).await {
            Ok(finished) => finished.context("the tool crashed")??,
            Err(_) => bail!("the tool timed out after {:?}", context.timeout),
        };
        if let Some(place) = context.place.as_ref().filter(|_| tool.observes()) {
            let pose = RobotPose::now(&context.robot.transforms);
            let pose = pose.filter(|pose| pose.frame == context.robot.places().frame);
            let is_there = pose.is_some_and(|pose| check_stand(place, &pose).is_ok());
            ensure!(is_there, "the robot is no longer at {}, so no new reading is of that place", place.name);
        }
        Ok(content)
    }
}

impl ToolDescription {
    /// Describes a tool without making one.
    pub(crate) fn of<T: Tool>() -> Self {
        Self::of_spec(&spec_of::<T>(), T::READ_ONLY)
    }

    fn of_spec(spec: &ToolSpec, read_only: bool) -> Self {
        let description = spec.description.replace(PLACEHOLDER, Coordinates::Thousandths.words());
        Self { name: spec.name.to_owned(), description, parameters: spec.parameters.clone(), read_only }
    }
}

fn spec_of<T: Tool>() -> ToolSpec {
    ToolSpec { name: T::NAME, description: T::DESCRIPTION.into(), parameters: parameters::<T>() }
}

/// Adds a result's doubt to its text. The doubt goes at the start, so that the model reads it first and it is never cut
/// off.
fn with_doubt(text: String, doubt: &Doubt) -> String {
    let Some(causes) = doubt.describe() else { return text };
    match serde_json::from_str(&text) {
        Ok(Value::Object(fields)) => {
            let doubt_field = ("doubt".to_owned(), causes.into());
            Value::Object(std::iter::once(doubt_field).chain(fields).collect()).to_string()
        }
        _ => doubt.notice() + &text,
    }
}

/// [`Tool`] with its types erased, so that different tools fit in one list.
trait AnyTool: Send + Sync {
    fn observes(&self) -> bool;
    fn is_read_only(&self) -> bool;
    fn available(&self, context: &Context) -> bool;
    fn start(self: Arc<Self>, arguments: Value, context: Context) -> BoxFuture<'static, anyhow::Result<Content>>;
}

impl<T: Tool> AnyTool for T {
    fn observes(&self) -> bool {
        T::OBSERVES
    }

    fn is_read_only(&self) -> bool {
        T::READ_ONLY
    }

    fn available(&self, context: &Context) -> bool {
        Tool::available(self, context)
    }

    fn start(self: Arc<Self>, arguments: Value, context: Context) -> BoxFuture<'static, anyhow::Result<Content>> {
        async move {
            let arguments = serde_path_to_error::deserialize(arguments).context("bad arguments")?;
            let mut content = self.call(arguments, &context).await?;
            for image in content.artifact.images.iter_mut().filter(|image| image.id.is_none()) {
                *image = context.pictures.show_file(image.clone()).await?;
            }
            Ok(content)
        }
        .boxed()
    }
}

/// The schema of a tool's arguments, in the plain form that small models and all providers take.
fn parameters<T: Tool>() -> Value {
    let simplify = |schema: &mut schemars::Schema| {
        schema.remove("format");
        // Several servers refuse a list of types, so `[T, "null"]` becomes `T`. The argument stays optional, as it is
        // not listed in `required`.
        if let Some(kind) = schema.get_mut("type")
            && let Some([only, null]) = kind.as_array().map(Vec::as_slice)
            && null == "null"
        {
            *kind = only.clone();
        }
    };
    let mut settings = SchemaSettings::draft07();
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let mut schema =
        settings.with_transform(RecursiveTransform(simplify)).into_generator().into_root_schema_for::<T::Arguments>();
    schema.remove("title");
    schema.remove("description");
    schema.ensure_object().entry("properties").or_insert(json!({}));
    schema.to_value()
}
