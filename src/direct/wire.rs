//! The messages of a direct connection: a [`ClientMessage`] to the node, and a [`NodeMessage`] from it.
//!
//! Each is one frame. A frame is JSON, except that a picture is sent as its plain file.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::client::Incoming;
use crate::engine::MAX_QUERY_BYTES;

/// The name of this protocol, for the greeting and for HTTP's `Upgrade` header. Its number rises with any change that
/// an older end would misread.
pub const PROTOCOL: &str = "lookout/1";
/// The route of the operator's page that upgrades a request to this protocol.
pub const PAGE_PATH: &str = "/api/direct";
/// The largest query with its envelope.
#[cfg(feature = "ros")]
pub const MAX_CLIENT_FRAME: usize = MAX_QUERY_BYTES + 4096;
/// A picture that is not scaled down can be far larger than a query.
pub const MAX_NODE_FRAME: usize = MAX_QUERY_BYTES * 8;

/// What the command sends.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientMessage {
    /// The first message. Pictures are most of the traffic, so they are sent only if they are wanted.
    Greeting { protocol: String, wants_pictures: bool },
    /// A query, as on `~/query`.
    Query { id: String, query: Box<RawValue> },
    /// Cancels the query or the watch with this id.
    Cancel(String),
    /// Renews the lease of the watch with this id.
    Renew(String),
    /// Asks for a status now, besides the one that comes every second.
    GetStatus,
}

/// What the node sends.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "only one is held at a time")]
pub enum NodeMessage {
    /// The first message, with the node's full name.
    Greeting { name: String },
    /// A status, an alert, or an event or picture of one of this client's queries.
    Report(Incoming),
    /// The last message, which says why the node ends the connection.
    Refusal(String),
}

impl ClientMessage {
    pub fn encode(&self) -> serde_json::Result<Bytes> {
        serde_json::to_vec(self).map(Bytes::from)
    }
}

impl NodeMessage {
    #[cfg(feature = "ros")]
    pub fn encode(self) -> serde_json::Result<Bytes> {
        match self {
            Self::Report(Incoming::Picture(file)) => Ok(file),
            message => serde_json::to_vec(&message).map(Bytes::from),
        }
    }

    pub fn decode(frame: Bytes) -> serde_json::Result<Self> {
        // Neither a PNG nor a JPEG begins with a brace.
        if frame.starts_with(b"{") {
            serde_json::from_slice(&frame)
        } else {
            Ok(Self::Report(Incoming::Picture(frame)))
        }
    }
}
