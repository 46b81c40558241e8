//! What a caller can ask of the engine.
//!
//! An [`EngineRequest`] holds a [`Task`], such as a [`Question`], a [`WatchRequest`] or a [`ToolRequest`], and says
//! which kind of [`Caller`] it is from. Its limits are checked here, so that they apply to every front end.

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use crate::events::{ErrorCode, Failure};
use crate::message::{MediaError, decode_inline};
use crate::time_spec::Hours;
use crate::tools::HeldFrame;

/// The longest question, watch condition, schema or set of tool arguments.
pub const MAX_TEXT_BYTES: usize = 16 << 10;
/// The longest id, or name of a conversation or a tool.
pub const MAX_NAME_BYTES: usize = 128;
/// The most entries in a list of cameras, images or recordings.
pub const MAX_LIST: usize = 64;
const MAX_TOPIC_BYTES: usize = 1024;

/// A task, with how it is to be handled.
#[derive(Debug, Clone)]
pub struct EngineRequest {
    /// The id that the request's events carry. If it is `None`, one is generated.
    pub id: Option<String>,
    /// What to do.
    pub task: Task,
    /// How long it may take from its arrival, waiting included.
    pub timeout: Option<Duration>,
    /// Who is asking.
    pub caller: Caller,
}

/// What an [`EngineRequest`] asks for.
#[derive(Debug, Clone)]
pub enum Task {
    /// Answer a question.
    Question(Question),
    /// Start a watch, under the request's id.
    Watch(WatchRequest),
    /// Check the cameras and the model.
    Doctor,
    /// Posts a test to the webhook.
    TestAlert,
    /// Call one tool, with no model.
    Tool(ToolRequest),
    /// Describe the tools that can work now.
    ListTools,
    /// Run the site's check of this name.
    Check(String),
    /// Open an inspection round, and end any that is open.
    StartRound,
    /// End the open round.
    EndRound,
    /// Stop taking pictures, or with `false` go on.
    Pause(bool),
    /// Delete what is stored of a time or a place.
    Forget(ForgetRequest),
}

/// How the text of a query that runs a check begins.
pub const CHECK_PREFIX: &str = "Run the check ";

/// What to forget. It needs at least one of the three.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ForgetRequest {
    /// The start of the time, in any form that `find` takes.
    pub from: Option<String>,
    /// Its end.
    pub to: Option<String>,
    /// The name of a place.
    pub place: Option<String>,
}

impl Task {
    /// Whether it queues behind earlier requests. The others only change a state, which must not wait for a model.
    pub(crate) fn waits_for_turn(&self) -> bool {
        !matches!(self, Self::Watch(_) | Self::StartRound | Self::EndRound | Self::Pause(_) | Self::Forget(_))
    }

    /// Whether only the robot's own user, or someone with the page's token, may ask for it.
    pub(crate) fn is_privileged(&self) -> bool {
        matches!(self, Self::Pause(_) | Self::Forget(_))
    }
}

/// A call of a tool.
#[derive(Debug, Clone)]
pub struct ToolRequest {
    /// The tool's name.
    pub name: String,
    /// An object, as the tool's schema describes it.
    pub arguments: Value,
    /// The conversation that the call is part of. The call can use its pictures, and adds its own to them.
    pub conversation: Option<String>,
    /// Whether a result that is in doubt is returned with a notice, as a person would get it. Otherwise the call fails.
    pub allows_doubt: bool,
    /// The units of its positions, if they are not those of `tools.coordinates`.
    pub units: Option<crate::tools::Coordinates>,
}

/// Who sent a request. People and programs take turns in the queue, so that neither can starve the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Caller {
    Person,
    Program,
}

/// A question about what the robot sees.
#[derive(Debug, Clone, Default)]
pub struct Question {
    /// The text of the question. It may be empty if a recording asks the question.
    pub text: String,
    /// The conversation that it continues. Without one, it sees no earlier question and is not remembered.
    pub conversation: Option<String>,
    /// The cameras to attach. `None` attaches all. An empty list allows an answer without a picture.
    pub cameras: Option<Vec<String>>,
    /// PNG, JPEG, TIFF or WebP files.
    pub images: Vec<Attachment>,
    /// WAV or MP3 files.
    pub audios: Vec<Attachment>,
    /// A JSON Schema that the answer must match.
    pub schema: Option<Value>,
    /// What the operator points at.
    pub spot: Option<Box<Spot>>,
}

/// A spot in a frame that the operator has seen.
#[derive(Debug, Clone)]
pub struct Spot {
    /// The frame.
    pub frame: HeldFrame,
    /// From 0 at its left to 1 at its right, when it is upright.
    pub x: f64,
    /// From 0 at its top to 1 at its bottom.
    pub y: f64,
}

/// A file that goes with a question.
#[derive(Clone)]
pub enum Attachment {
    /// The file's bytes.
    File(Bytes),
    /// The file as base64, bare or in a data URL.
    Base64(String),
}

/// A condition to watch for.
#[derive(Debug, Clone, Default)]
pub struct WatchRequest {
    /// Such as "a person is in the aisle".
    pub condition: String,
    /// The cameras to watch. `None` watches all.
    pub cameras: Option<Vec<String>>,
    /// How long the condition must hold before it raises an alert. `None` is one frame.
    pub duration: Option<Duration>,
    /// The local hours in which to watch. `None` is all day.
    pub hours: Option<Hours>,
    /// The name of the only place in which the condition counts.
    pub place: Option<String>,
    /// Ties the watch to its caller. The watch ends unless it is renewed this often, and is not stored for a restart.
    pub lease: Option<Duration>,
}

impl EngineRequest {
    /// A person's request, with a generated id and no deadline.
    pub fn new(task: Task) -> Self {
        Self { id: None, task, timeout: None, caller: Caller::Person }
    }

    /// Trims the texts, and refuses what is empty or past a limit.
    pub(crate) fn validate(&mut self) -> Result<(), Failure> {
        match &mut self.task {
            Task::Question(question) => {
                if question.text.trim().is_empty() && !question.audios.is_empty() {
                    question.text = "Answer the question in the recording.".into();
                }
                question.text = checked_text("question", &question.text)?;
                if let Some(schema) = &question.schema {
                    checked_text("schema", &schema.to_string())?;
                }
                check_length("conversation's name", question.conversation.as_deref(), MAX_NAME_BYTES)?;
                check_cameras(question.cameras.as_deref())
            }
            Task::Watch(watch) => watch.validate(),
            Task::Tool(call) => {
                checked_text("tool's arguments", &call.arguments.to_string())?;
                check_length("tool's name", Some(&call.name), MAX_NAME_BYTES)?;
                check_length("conversation's name", call.conversation.as_deref(), MAX_NAME_BYTES)
            }
            Task::Check(name) => check_length("check's name", Some(name), MAX_NAME_BYTES),
            Task::Forget(ForgetRequest { from: None, to: None, place: None }) => {
                Err(Failure::new(ErrorCode::BadQuery, "forget needs a from, a to or a place"))
            }
            Task::Forget(ForgetRequest { from, to, place }) => [from, to, place]
                .iter()
                .try_for_each(|text| check_length("time or place", text.as_deref(), MAX_NAME_BYTES)),
            Task::Doctor | Task::TestAlert | Task::ListTools | Task::StartRound | Task::EndRound | Task::Pause(_) => {
                Ok(())
            }
        }
    }

    /// The conversation whose earlier questions must end before this request runs.
    pub(crate) fn conversation(&self) -> Option<&str> {
        match &self.task {
            Task::Question(question) => question.conversation.as_deref(),
            _ => None,
        }
    }

    /// What is asked, for the events and the journal.
    pub(crate) fn describe(&self) -> String {
        match &self.task {
            Task::Question(question) => question.text.clone(),
            Task::Watch(watch) => format!("Watch: {}", watch.condition),
            Task::Doctor => "Check the cameras and the model.".into(),
            Task::TestAlert => "Post a test to the webhook.".into(),
            Task::Tool(call) => format!("{:.200}", format!("{} {}", call.name, call.arguments)),
            Task::ListTools => "List the tools.".into(),
            Task::Check(name) => format!("{CHECK_PREFIX}{name}"),
            Task::StartRound => "Start a round.".into(),
            Task::EndRound => "End the round.".into(),
            Task::Pause(true) => "Pause.".into(),
            Task::Pause(false) => "Resume.".into(),
            Task::Forget(ForgetRequest { from, to, place }) => {
                let parts = [("from", from), ("to", to), ("in", place)];
                let given = parts.into_iter().filter_map(|(word, text)| Some(format!(" {word} {}", text.as_ref()?)));
                format!("Forget{}.", given.collect::<String>())
            }
        }
    }

    /// The memory that its attachments take while it waits.
    pub(crate) fn attachment_bytes(&self) -> usize {
        let Task::Question(question) = &self.task else { return 0 };
        question.images.iter().chain(&question.audios).map(Attachment::len).sum()
    }
}

impl From<Question> for EngineRequest {
    fn from(question: Question) -> Self {
        Self::new(Task::Question(question))
    }
}

impl From<WatchRequest> for EngineRequest {
    fn from(watch: WatchRequest) -> Self {
        Self::new(Task::Watch(watch))
    }
}

impl Question {
    /// A question to all cameras, outside any conversation.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl WatchRequest {
    /// Trims the condition, and refuses what is empty or past a limit.
    pub(crate) fn validate(&mut self) -> Result<(), Failure> {
        self.condition = checked_text("watch", &self.condition)?;
        self.place = self.place.take().filter(|place| !place.trim().is_empty());
        if self.cameras.as_ref().is_some_and(Vec::is_empty) {
            let cause = "a watch needs a camera; leave `cameras` out to watch them all";
            return Err(Failure::new(ErrorCode::BadQuery, cause));
        }
        check_cameras(self.cameras.as_deref())
    }
}

impl Attachment {
    /// The file's bytes, decoded from base64 if need be.
    pub(super) fn into_bytes(self) -> Result<Bytes, MediaError> {
        match self {
            Self::File(bytes) => Ok(bytes),
            Self::Base64(text) => decode_inline(&text),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::File(bytes) => bytes.len(),
            Self::Base64(text) => text.len(),
        }
    }
}

impl std::fmt::Debug for Attachment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

/// Trims a text, and refuses it if it is empty or too long. `what` names it in the error.
fn checked_text(what: &str, text: &str) -> Result<String, Failure> {
    let text = text.trim();
    if text.is_empty() {
        return Err(Failure::new(ErrorCode::BadQuery, format!("the {what} is empty")));
    }
    if text.len() > MAX_TEXT_BYTES {
        return Err(too_long(what, text.len()));
    }
    Ok(text.to_owned())
}

/// The error for a text that is longer than [`MAX_TEXT_BYTES`].
pub fn too_long(what: &str, bytes: usize) -> Failure {
    let cause = format!("the {what} has {bytes} bytes, past the limit of {} KiB", MAX_TEXT_BYTES >> 10);
    Failure::new(ErrorCode::QueryTooLarge, cause)
}

fn check_length(what: &str, text: Option<&str>, max_bytes: usize) -> Result<(), Failure> {
    if text.is_some_and(|text| text.len() > max_bytes) {
        return Err(Failure::new(ErrorCode::BadQuery, format!("the {what} is longer than {max_bytes} bytes")));
    }
    Ok(())
}

fn check_cameras(cameras: Option<&[String]>) -> Result<(), Failure> {
    let cameras = cameras.unwrap_or_default();
    if cameras.len() > MAX_LIST {
        return Err(Failure::new(ErrorCode::BadQuery, format!("more than {MAX_LIST} cameras are named")));
    }
    for camera in cameras {
        check_length("camera's name", Some(camera), MAX_TOPIC_BYTES)?;
    }
    Ok(())
}
