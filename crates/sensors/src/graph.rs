//! The topics that exist and may be read.
//!
//! A [`Graph`] is a snapshot of the source's topics, filtered by the [`AccessPolicy`]. Looking a name up gives a
//! [`Topic`], which every read needs, or a [`TopicError`].

use std::collections::BTreeMap;

use super::conventions::{is_camera_type, is_costmap_name, is_unfiltered_scan};
use super::{AccessPolicy, MessageKind, Publishers, Subscription, TopicInfo, absolute_topic};

/// A topic of the [`Graph`]. Only the graph can create one, so having a `Topic` proves that it may be read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    /// Its absolute name.
    pub name: String,
    /// Its message type.
    pub kind: String,
    pub(super) publishers: Option<Publishers>,
}

impl Topic {
    /// The nodes that publish it, where the source has looked them up.
    pub(super) fn nodes(&self) -> &[String] {
        self.publishers.as_ref().map_or(&[], |publishers| &publishers.nodes)
    }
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
    /// The node's namespace, with a trailing slash.
    namespace: String,
    /// The namespaces below ours that belong to other robots, each with a trailing slash.
    other_robots: Vec<String>,
    topics: BTreeMap<String, Topic>,
    excluded: Vec<String>,
}

impl Graph {
    /// Keeps the topics that `policy` allows. This is the only place where the policy is applied to a source's topics.
    pub(super) fn new(all: Vec<TopicInfo>, policy: &AccessPolicy, namespace: &str, other_robots: Vec<String>) -> Self {
        let mut graph = Self { namespace: absolute_topic("", namespace), other_robots, ..Self::default() };
        for TopicInfo { name, type_name, publishers } in all {
            // RViz subscribes to topics of these types whether or not the robot has them, which puts them in the graph.
            // So they count only if they have a publisher.
            let needs_publisher =
                matches!(MessageKind::of(&type_name), Some(MessageKind::Scan | MessageKind::Map | MessageKind::Tf));
            if !policy.allows(&name) {
                graph.excluded.push(name);
            } else if publishers.is_some() || !needs_publisher {
                graph.topics.insert(name.clone(), Topic { name, kind: type_name, publishers });
            }
        }
        graph
    }

    /// All topics, by name.
    pub fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.topics.values()
    }

    /// Finds a topic. A relative name is looked for in the namespace, and then at the root.
    pub fn find(&self, name: &str) -> Result<&Topic, TopicError> {
        let found =
            [self.namespace.as_str(), "/"].into_iter().find_map(|base| self.topics.get(&absolute_topic(name, base)));
        found.ok_or_else(|| TopicError::Unknown(name.chars().take(256).collect()))
    }

    /// Finds the named topic, which must be of this kind. Without a name, it finds this robot's main topic of the kind.
    pub fn of_kind(&self, kind: MessageKind, name: Option<&str>) -> Result<&Topic, TopicError> {
        let wanted = kind.type_name();
        let Some(name) = name.filter(|name| !name.trim().is_empty()) else {
            return self.main_topic(kind).ok_or(TopicError::NoneOfType(wanted));
        };
        let topic = self.find(name)?;
        if topic.kind != wanted {
            return Err(TopicError::WrongType { name: topic.name.clone(), kind: topic.kind.clone(), wanted });
        }
        Ok(topic)
    }

    /// A subscription whose QoS matches the topic's publishers. It is `None` if the topic is of another kind or has no
    /// publisher.
    pub(super) fn subscription(&self, name: &str, kind: MessageKind) -> Option<Subscription> {
        let topic = self.topics.get(name).filter(|topic| topic.kind == kind.type_name())?;
        Some(Subscription { topic: name.to_owned(), kind, qos: topic.publishers.as_ref()?.qos })
    }

    /// Whether a topic lies in the node's namespace, and in no other robot's.
    pub(super) fn is_own(&self, topic: &Topic) -> bool {
        topic.name.starts_with(&self.namespace) && !self.is_other_robots(&topic.name)
    }

    pub(super) fn is_other_robots(&self, topic: &str) -> bool {
        self.other_robots.iter().any(|namespace| topic.starts_with(namespace))
    }

    /// Whether the topic with this absolute name may be read, and is known to have a publisher.
    pub fn has_publisher(&self, topic: &str) -> bool {
        self.topics.get(topic).is_some_and(|topic| topic.publishers.is_some())
    }

    /// The nodes that publish a topic.
    pub(super) fn nodes_of(&self, topic: &str) -> &[String] {
        self.topics.get(topic).map_or(&[], Topic::nodes)
    }

    /// This robot's laser scans, the main one (with the shortest name) first. An unfiltered scan is left out if its
    /// filtered version exists.
    pub fn scans(&self) -> Vec<&Topic> {
        let all = || self.topics().filter(|topic| topic.kind == MessageKind::Scan.type_name() && self.is_own(topic));
        let has_filtered_version = |topic: &&Topic| all().any(|other| is_unfiltered_scan(&topic.name, &other.name));
        let mut scans: Vec<_> = all().filter(|topic| !has_filtered_version(topic)).collect();
        scans.sort_by_key(|topic| topic.name.len());
        scans
    }

    /// The topics whose type suggests a camera, but is not one that can be decoded.
    pub(super) fn unsupported_cameras(&self) -> Vec<String> {
        let is_unsupported = |topic: &&Topic| is_camera_type(&topic.kind) && MessageKind::of(&topic.kind).is_none();
        self.topics().filter(is_unsupported).map(|topic| format!("{} ({})", topic.name, topic.kind)).collect()
    }

    /// The names that the access rules keep out.
    pub(super) fn excluded(&self) -> &[String] {
        &self.excluded
    }

    fn main_topic(&self, kind: MessageKind) -> Option<&Topic> {
        // Robots share a top-level map. Anything else outside the namespace is another robot's.
        let is_shared = |topic: &Topic| kind == MessageKind::Map && topic.name.rfind('/') == Some(0);
        let of_kind = self.topics().filter(|topic| topic.kind == kind.type_name());
        let candidates = of_kind.filter(|topic| self.is_own(topic) || is_shared(topic));
        // The shortest name is `/map` or `/scan` rather than a filtered copy.
        candidates.min_by_key(|topic| (is_costmap_name(&topic.name), !self.is_own(topic), topic.name.len()))
    }
}
