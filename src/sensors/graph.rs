//! The topics that exist and may be read.

use std::collections::BTreeMap;

use super::Policy;
use crate::frame::absolute_topic;

/// The message types that lookout understands beyond their fields.
#[allow(missing_docs, reason = "the values say it")]
pub mod types {
    pub const IMAGE: &str = "sensor_msgs/msg/Image";
    pub const COMPRESSED_IMAGE: &str = "sensor_msgs/msg/CompressedImage";
    pub const CAMERA_INFO: &str = "sensor_msgs/msg/CameraInfo";
    pub const SCAN: &str = "sensor_msgs/msg/LaserScan";
    pub const MAP: &str = "nav_msgs/msg/OccupancyGrid";
    pub const TF: &str = "tf2_msgs/msg/TFMessage";
}

/// A topic of the [`Graph`]. Only the graph makes these, so holding one shows that it may be read.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Topic {
    /// Its absolute name.
    pub name: String,
    /// Its message type.
    pub kind: String,
}

/// Why a name leads to no topic.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum TopicError {
    #[error("there is no topic {0:?} that may be read; list_topics names those that may")]
    Unknown(String),
    #[error("{name} has the type {kind}, not {wanted}")]
    WrongType { name: String, kind: String, wanted: &'static str },
    #[error("this robot has no topic of the type {0}")]
    NoneOfType(&'static str),
}

/// The readable topics at one moment.
#[derive(Debug, Default)]
pub struct Graph {
    namespace: String,
    topics: BTreeMap<String, Topic>,
}

impl Graph {
    /// Keeps those of the names and types that `policy` allows. This is where it is enforced.
    pub fn new(all: impl IntoIterator<Item = (String, String)>, policy: &Policy, namespace: &str) -> Self {
        let allowed = all.into_iter().filter(|(name, _)| policy.allows(name));
        let topics = allowed.map(|(name, kind)| (name.clone(), Topic { name, kind })).collect();
        Self { namespace: absolute_topic("", namespace), topics }
    }

    /// All topics, by name.
    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics.values()
    }

    /// Finds a topic. A relative name is looked for in the namespace, then at the root.
    pub fn find(&self, name: &str) -> Result<&Topic, TopicError> {
        let found =
            [self.namespace.as_str(), "/"].into_iter().find_map(|base| self.topics.get(&absolute_topic(name, base)));
        found.ok_or_else(|| TopicError::Unknown(name.chars().take(256).collect()))
    }

    /// The named topic if it has this type; without a name, this robot's likeliest.
    pub fn of_type(&self, wanted: &'static str, name: Option<&str>) -> Result<&Topic, TopicError> {
        let Some(name) = name.filter(|name| !name.trim().is_empty()) else {
            // Robots share a top-level map. Anything else outside the namespace is another robot's.
            let is_own = |topic: &Topic| topic.name.starts_with(&self.namespace);
            let candidates = self
                .topics()
                .filter(|t| t.kind == wanted && (is_own(t) || (wanted == types::MAP && t.name.rfind('/') == Some(0))));
            // The shortest name is `/map` or `/scan` rather than a costmap or a filtered copy.
            let best =
                candidates.min_by_key(|topic| (topic.name.contains("costmap"), !is_own(topic), topic.name.len()));
            return best.ok_or(TopicError::NoneOfType(wanted));
        };
        match self.find(name)? {
            topic if topic.kind == wanted => Ok(topic),
            Topic { name, kind } => Err(TopicError::WrongType { name: name.clone(), kind: kind.clone(), wanted }),
        }
    }
}
