//! Why a query has no answer. A [`Failure`] pairs an [`ErrorCode`], for programs, with a message for people.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::llm::{Fault, ModelError};

/// The `code` of an error. It prints as it is written in JSON, such as `no_evidence`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "docs/troubleshooting.md describes each")]
pub enum ErrorCode {
    BadQuery,
    QueryTooLarge,
    UnknownCamera,
    NoEvidence,
    UnreliableEvidence,
    CannotTell,
    Private,
    QueueFull,
    QueueTimeout,
    TooManyWatches,
    Cancelled,
    ShuttingDown,
    Timeout,
    ModelUnreachable,
    ModelLoading,
    ModelUnavailable,
    ModelUnauthorized,
    ModelQuota,
    ModelUnknown,
    NoVision,
    NoAudio,
    NoTools,
    TooManyImages,
    ContextOverflow,
    ModelRejected,
    ModelRefused,
    ReplyCut,
    TokenLimit,
    ReplyEmpty,
    ReplyGarbled,
    ReplyTooLarge,
    SchemaMismatch,
    TooManySteps,
    ToolFailed,
    Internal,
    /// A code from a later version of lookout.
    #[serde(other)]
    Unknown,
}

impl ErrorCode {
    /// Whether a message with this code may quote the model, and so must stay out of logs. That includes some errors
    /// from the server, because a server that cannot parse a reply often quotes it.
    pub(crate) fn may_quote_model(self) -> bool {
        matches!(
            self,
            Self::CannotTell | Self::SchemaMismatch | Self::ReplyGarbled | Self::ModelRejected | Self::ModelUnavailable
        )
    }
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<Fault> for ErrorCode {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Unreachable => Self::ModelUnreachable,
            Fault::Loading => Self::ModelLoading,
            Fault::Busy => Self::ModelUnavailable,
            Fault::Unauthorized => Self::ModelUnauthorized,
            Fault::Quota => Self::ModelQuota,
            Fault::UnknownModel => Self::ModelUnknown,
            Fault::NoVision => Self::NoVision,
            Fault::NoAudio => Self::NoAudio,
            Fault::NoTools => Self::NoTools,
            Fault::TooManyImages => Self::TooManyImages,
            Fault::Overflow => Self::ContextOverflow,
            Fault::NoSchema | Fault::TurnOrder | Fault::Rejected => Self::ModelRejected,
            Fault::Timeout => Self::Timeout,
            Fault::Cut => Self::ReplyCut,
            Fault::Garbled | Fault::UnparsedCall | Fault::Malformed => Self::ReplyGarbled,
            Fault::BrokeSchema => Self::SchemaMismatch,
            Fault::Empty => Self::ReplyEmpty,
            Fault::TokenLimit => Self::TokenLimit,
            Fault::Oversized => Self::ReplyTooLarge,
            Fault::Filtered => Self::ModelRefused,
        }
    }
}

/// An error code with its message.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The kind of error.
    pub code: ErrorCode,
    /// The cause and the remedy, in words.
    pub message: String,
}

impl Failure {
    pub(crate) fn new(code: ErrorCode, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self::new(error.fault.into(), error)
    }
}
