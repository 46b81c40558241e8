//! The feedback and result of `lookout_interfaces/action/Ask`, and the messages of ROS's action protocol around them.
//!
//! A query's events become [`Feedback`] and an [`AskResult`]. CDR has no field names, so each struct's fields must
//! stay in the order of its ROS definition.

use lookout_cdr::{HeaderMsg, TimeMsg};
use serde::{Deserialize, Serialize};

use crate::events::EventKind;
use crate::ros::without_nul;
use crate::tools;

/// The UUID that a client gives its goal.
pub type GoalId = [u8; 16];

/// The action's result: an answer or an error, with its evidence.
#[derive(Default, Serialize)]
pub struct AskResult {
    text: String,
    json: String,
    error_code: String,
    error_msg: String,
    warnings: Vec<String>,
    evidence: Vec<EvidenceMsg>,
}

impl AskResult {
    /// The result for a query's final event, or `None` for any other event.
    pub fn of(event: &EventKind) -> Option<Self> {
        let summary = event.summary()?;
        let mut result = Self {
            warnings: summary.warnings.iter().map(|warning| without_nul(warning)).collect(),
            evidence: summary.evidence.iter().map(EvidenceMsg::from).collect(),
            ..Self::default()
        };
        if let EventKind::Answer(answer) = event {
            result.text = without_nul(&answer.text);
            result.json = answer.json.as_ref().map(ToString::to_string).unwrap_or_default();
        }
        if let EventKind::Error(error) = event {
            result.error_code = error.code.to_string();
            result.error_msg = without_nul(&error.message);
        }
        Some(result)
    }
}

#[derive(Serialize)]
struct EvidenceMsg {
    header: HeaderMsg,
    id: String,
    camera: String,
    age_s: f64,
    time: TimeMsg,
    facing: String,
    pose_frame: String,
    pose: [f64; 3],
    caption: String,
    width: u32,
    height: u32,
    format: String,
    digest: String,
}

impl From<&tools::Evidence> for EvidenceMsg {
    fn from(evidence: &tools::Evidence) -> Self {
        Self {
            header: HeaderMsg {
                stamp: TimeMsg::from_nanos(evidence.stamp_ns),
                frame_id: without_nul(&evidence.frame_id),
            },
            id: evidence.id.clone(),
            camera: evidence.camera.clone().unwrap_or_default(),
            age_s: evidence.age_s.unwrap_or(f64::NAN),
            time: evidence.time.map(|time| TimeMsg::from_nanos(time.as_nanosecond() as i64)).unwrap_or_default(),
            facing: evidence.facing.clone().unwrap_or_default(),
            pose_frame: evidence.pose.as_ref().map(|pose| without_nul(&pose.frame)).unwrap_or_default(),
            pose: evidence.pose.as_ref().map_or([f64::NAN; 3], |pose| [pose.x, pose.y, pose.yaw_deg]),
            caption: without_nul(&evidence.caption),
            width: evidence.size.0,
            height: evidence.size.1,
            format: evidence.format.clone(),
            digest: evidence.digest.clone(),
        }
    }
}

/// The action's feedback: a piece of the answer, a tool call or a tool result.
#[derive(Serialize)]
pub struct Feedback {
    kind: &'static str,
    text: String,
    tool: String,
    step: u32,
    is_error: bool,
}

impl Feedback {
    /// The feedback for a delta, a tool call or a tool result, or `None` for any other event.
    pub fn of(event: &EventKind) -> Option<Self> {
        let new = |kind, text: &str, tool: &str| Self {
            kind,
            text: without_nul(text),
            tool: without_nul(tool),
            step: 0,
            is_error: false,
        };
        match event {
            EventKind::Delta { text, step } => Some(Self { step: *step as u32, ..new("delta", text, "") }),
            EventKind::ToolCall { name, arguments, .. } => Some(new("tool_call", &arguments.to_string(), name)),
            EventKind::ToolResult { name, text, is_error, .. } => {
                Some(Self { is_error: *is_error, ..new("tool_result", text, name) })
            }
            _ => None,
        }
    }
}

/// `action_msgs/GoalInfo`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct GoalInfo {
    pub id: GoalId,
    pub accepted: TimeMsg,
}

/// The numbers of `action_msgs/GoalStatus`.
pub mod status {
    pub const UNKNOWN: i8 = 0;
    pub const EXECUTING: i8 = 2;
    pub const CANCELING: i8 = 3;
    pub const SUCCEEDED: i8 = 4;
    pub const CANCELED: i8 = 5;
    pub const ABORTED: i8 = 6;
}

/// The return codes of `action_msgs/CancelGoal`.
pub mod cancel_code {
    pub const ACCEPTED: i8 = 0;
    pub const UNKNOWN_GOAL: i8 = 2;
    pub const GOAL_ENDED: i8 = 3;
}
