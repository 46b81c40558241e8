//! Asks ROS which topics exist, and how they are published.

use super::rcl::{Node, RclError};
use crate::sensors::conventions::{self, topics_of_lookout};
use crate::sensors::{MessageKind, Publishers, Qos, TopicInfo};

/// The publishers of a topic that use this type, if there are any.
pub fn publishers(node: &Node, topic: &str, type_name: &str) -> Option<Publishers> {
    let mut all = node.publishers(topic).ok()?;
    all.retain(|publisher| publisher.type_name == type_name);
    let qos = Qos {
        reliable: all.iter().all(|publisher| publisher.reliable),
        latched: all.iter().all(|publisher| publisher.latched),
    };
    let mut nodes: Vec<_> =
        all.into_iter().map(|publisher| publisher.node.unwrap_or_else(|| "unknown".into())).collect();
    nodes.sort_unstable();
    (!nodes.is_empty()).then_some(Publishers { nodes, qos })
}

/// Returns the topics that the engine may know about, and the full names of all lookout nodes.
pub fn readable_topics(node: &Node) -> Result<(Vec<TopicInfo>, Vec<String>), RclError> {
    let all = node.topics()?;
    // Hide our own topics and those of other lookouts: they hold what other operators asked and were shown.
    let lookouts = lookout_nodes(&all);
    let nodes: Vec<_> = lookouts.iter().cloned().chain([node.full_name()]).collect();
    let names: Vec<_> = all.iter().map(|(name, _)| name).collect();
    let own: Vec<_> =
        nodes.iter().flat_map(|name| topics_of_lookout(name, &names)).map(|topic| node.remap(&topic)).collect();
    // Also hide the names that ROS treats as hidden, and those that a rule remaps. Subscribing to a remapped name would
    // reach a different topic from the one that the access rules allowed.
    let is_readable = |name: &String| !name.contains("/_") && !own.contains(name) && node.remap(name) == *name;
    let readable = all.into_iter().filter(|(name, _)| is_readable(name));
    Ok((readable.filter_map(|(name, types)| describe(node, name, types)).collect(), lookouts))
}

/// The full names of the lookout nodes, recognised by their topics in this list of names and types.
pub fn lookout_nodes(topics: &[(String, Vec<String>)]) -> Vec<String> {
    let with_types = topics.iter().filter_map(|(name, types)| Some((name.as_str(), types.first()?.as_str())));
    conventions::lookout_nodes(with_types).into_iter().collect()
}

fn describe(node: &Node, name: String, types: Vec<String>) -> Option<TopicInfo> {
    // If a topic has several types, one may come from a mistaken subscriber, so the publishers decide.
    let mut published_type = None;
    if types.len() > 1
        && let Ok(publishers) = node.publishers(&name)
    {
        published_type = publishers.into_iter().map(|publisher| publisher.type_name).min();
    }
    let type_name = published_type.or_else(|| types.into_iter().min())?;
    let is_sensor = MessageKind::of(&type_name).is_some();
    let publishers = if is_sensor { publishers(node, &name, &type_name) } else { None };
    Some(TopicInfo { name, type_name, publishers })
}
