//! Where sensor messages come from.
//!
//! A [`Source`] is the live ROS graph, a bag or a test's robot. It reports its topics as [`TopicInfo`]s, follows the
//! [`Subscription`]s that the [`SensorInput`] asks for, and gives each message an [`Arrival`]. A read on demand returns
//! a [`Reading`] or a [`ReadError`].

use std::time::Duration;

use async_trait::async_trait;

use super::{MessageKind, SensorInput, SensorMessage, Topic};
use crate::clock::Time;

/// How long it may take to discover the nodes that were running before ours. Fast DDS can miss a peer's first reply,
/// and then waits up to 3 s for its next announcement.
pub const DISCOVERY_TIME: Duration = Duration::from_secs(4);
/// How long a live read waits for a message, which is enough for a topic at 0.2 Hz. In a bag, an older message does not
/// count as the topic's current value.
pub const READ_TIMEOUT: Duration = Duration::from_secs(6);

/// Feeds an engine with sensor messages.
///
/// Cameras and TF are followed all the time: the source pushes them into the [`SensorInput`].
/// Other topics are read only when a tool asks.
#[async_trait]
pub trait Source: Send + Sync {
    /// Called once, when the engine starts.
    fn connect(&self, input: SensorInput);

    /// Delivers each camera's newest frame, and skips no frames for the given period. Only a source that [skips
    /// frames](SensorInput::may_skip_frames) needs to implement this.
    async fn catch_up(&self, _period: Duration) {}

    /// Whether a map that is read has had all its updates applied, so that they need not be followed.
    fn applies_map_updates(&self) -> bool {
        false
    }

    /// One message of any type, as compact JSON.
    async fn read_json(&self, topic: &Topic) -> Result<Reading<serde_json::Value>, ReadError>;

    /// One message of a sensor's topic.
    async fn read_message(&self, topic: &Topic, kind: MessageKind) -> Result<Reading<SensorMessage>, ReadError>;
}

/// A topic that exists.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicInfo {
    /// Its absolute name.
    pub name: String,
    /// Its message type, such as `sensor_msgs/msg/Image`.
    pub type_name: String,
    /// Its publishers, if it has any. A source has to look them up only if the type is a [`MessageKind`].
    pub publishers: Option<Publishers>,
}

/// The publishers of a topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Publishers {
    /// The full names of their nodes.
    pub nodes: Vec<String>,
    /// The strictest QoS that a subscription can ask for and still match all of them.
    pub qos: Qos,
}

/// The parts of a topic's quality of service that decide whether two ends match.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Qos {
    /// Reliable, rather than best effort.
    pub reliable: bool,
    /// Transient local: a new subscription gets the last messages.
    pub latched: bool,
}

/// A topic that the engine wants to follow.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Subscription {
    /// Its absolute name.
    pub topic: String,
    /// Its type.
    pub kind: MessageKind,
    /// What to ask of its publishers.
    pub qos: Qos,
}

/// When a message came, and from whom.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    /// When it was sent, on the engine's clock. Time spent in queues must not make it look newer.
    pub time: Time,
    /// When it was sent, on the publisher's own wall clock, if that is known.
    pub sent_ns: Option<i64>,
    /// Tells the publishers of a topic apart.
    pub publisher: u128,
    /// Its number among its publisher's messages, if that is known. A gap shows that one was lost.
    pub sequence: Option<u64>,
}

/// A message, with how old it is.
#[derive(Debug, Clone)]
pub struct Reading<T> {
    /// The message.
    pub message: T,
    /// When the message was produced. It is `None` for a latched message that cannot be dated by its stamp.
    pub time: Option<Time>,
    /// Whether the publisher kept it from earlier, rather than sent it just now.
    pub latched: bool,
}

/// Why a topic gave no message.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum ReadError {
    #[error("{topic} is silent: no message came in {} s", waited.as_secs())]
    Silent { topic: String, waited: Duration },
    #[error("{topic} is silent at this moment of the recording: its last message is {} s old", age.as_secs())]
    Old { topic: String, age: Duration },
    #[error("{topic} cannot be read: {cause}")]
    Failed { topic: String, cause: String },
}

impl ReadError {
    /// A failure to read a topic.
    pub fn failed(topic: &Topic, cause: impl ToString) -> Self {
        Self::Failed { topic: topic.name.clone(), cause: cause.to_string() }
    }
}

/// The source of an engine without sensors. It has no topic, so nothing can be asked of it.
pub struct NoSource;

#[async_trait]
impl Source for NoSource {
    fn connect(&self, _: SensorInput) {}

    async fn read_json(&self, topic: &Topic) -> Result<Reading<serde_json::Value>, ReadError> {
        Err(ReadError::failed(topic, "there is no robot"))
    }

    async fn read_message(&self, topic: &Topic, _: MessageKind) -> Result<Reading<SensorMessage>, ReadError> {
        Err(ReadError::failed(topic, "there is no robot"))
    }
}
