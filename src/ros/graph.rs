//! Asks ROS which topics exist, and how they are published.

use r2r::QosProfile;
use r2r::qos::{DurabilityPolicy, ReliabilityPolicy};

use crate::sensors::types;

/// How a topic's publishers offer it. A subscription must ask for no more than the least of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Offer {
    pub reliable: bool,
    pub latched: bool,
}

impl Offer {
    /// `None` if nothing publishes the topic with this type.
    pub fn of(node: &r2r::Node, topic: &str, kind: &str) -> Option<Self> {
        let publishers = node.get_publishers_info_by_topic(topic, false).ok()?;
        let offers = publishers.iter().filter(|publisher| publisher.topic_type == kind).map(|publisher| Self {
            reliable: publisher.qos_profile.reliability == ReliabilityPolicy::Reliable,
            latched: publisher.qos_profile.durability == DurabilityPolicy::TransientLocal,
        });
        offers.reduce(|a, b| Self { reliable: a.reliable && b.reliable, latched: a.latched && b.latched })
    }

    pub fn qos(self, depth: usize) -> QosProfile {
        let qos = QosProfile::default().keep_last(depth);
        let qos = if self.reliable { qos.reliable() } else { qos.best_effort() };
        if self.latched { qos.transient_local() } else { qos.volatile() }
    }
}

/// For a topic with several types, r2r reads the entries of the topics after it in the sorted list,
/// past the list's end if there are too few. These hidden topics sort last, and are read instead.
pub fn pad(node: &mut r2r::Node) -> r2r::Result<()> {
    (0..4).try_for_each(|index| {
        let name = format!("/zzzzzzzzzzzzzzzz/_lookout_padding_{index}");
        node.create_publisher::<r2r::std_msgs::msg::Empty>(&name, QosProfile::sensor_data()).map(drop)
    })
}

/// The name and type of each topic that is not hidden. The node must have been [`pad`]ded.
pub fn topics(node: &r2r::Node) -> r2r::Result<Vec<(String, String)>> {
    let visible = node.get_topic_names_and_types()?.into_iter().filter(|(name, _)| !name.contains("/_"));
    let with_type = |(name, mut kinds): (String, Vec<String>)| {
        // Only the first type is the topic's own, and it may be that of a mistaken subscriber.
        let published = || {
            node.get_publishers_info_by_topic(&name, false)
                .ok()?
                .into_iter()
                .map(|publisher| publisher.topic_type)
                .min()
        };
        let kind = (kinds.len() > 1).then(published).flatten().or_else(|| kinds.drain(..).next())?;
        // RViz subscribes to these whether or not the robot has them.
        let is_phantom =
            [types::SCAN, types::MAP, types::TF].contains(&kind.as_str()) && Offer::of(node, &name, &kind).is_none();
        (!is_phantom).then_some((name, kind))
    };
    let mut topics: Vec<_> = visible.filter_map(with_type).collect();
    topics.sort_unstable();
    Ok(topics)
}

/// The full names of the lookout nodes among these topics.
pub fn lookouts(topics: &[(String, String)]) -> Vec<&str> {
    let has = |name: String| topics.binary_search_by(|(topic, _)| topic.cmp(&name)).is_ok();
    let candidates = topics.iter().filter_map(|(topic, _)| topic.strip_suffix("/events"));
    candidates.filter(|node| has(format!("{node}/alerts")) && has(format!("{node}/status"))).collect()
}
