//! `~/watches/NAME/clear` and `~/renew`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rcl::{GenericPublisher, GenericSubscription, Node, QosProfile, RclError};
use super::{STRING, publish, read_text};
use crate::engine::Engine;

const INTERVAL: Duration = Duration::from_secs(1);
/// A change is published without waiting for the next second.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The topic of a watch that has ended says false for this long, so that no one is left with a true.
const LINGER: Duration = Duration::from_secs(5);

pub struct WatchTopics {
    node: Arc<Node>,
    pub renewals: GenericSubscription,
    /// By NAME.
    topics: BTreeMap<String, ClearTopic>,
    polled: Instant,
}

struct ClearTopic {
    /// `None` if it could not be made, so that the warning is not repeated.
    publisher: Option<GenericPublisher>,
    last_published: Option<(bool, Instant)>,
    last_standing: Instant,
}

impl WatchTopics {
    pub fn new(node: &Arc<Node>) -> Result<Self, RclError> {
        let renewals = GenericSubscription::new(node, "~/renew", STRING, QosProfile::reliable(100))?;
        Ok(Self { node: node.clone(), renewals, topics: BTreeMap::new(), polled: Instant::now() })
    }

    pub fn next_due(&self) -> Option<Instant> {
        (!self.topics.is_empty()).then(|| self.polled + POLL_INTERVAL)
    }

    pub fn spin(&mut self, engine: &Engine) {
        if let Some(message) = self.renewals.take()
            && let Ok(id) = read_text(&message.cdr)
        {
            engine.renew_watch(id.trim());
        }
        if self.polled.elapsed() >= POLL_INTERVAL {
            self.publish(engine);
        }
    }

    pub fn publish(&mut self, engine: &Engine) {
        let now = Instant::now();
        self.polled = now;
        // Two ids can make one name. That topic is then clear only while both watches are.
        let mut standing = BTreeMap::new();
        for watch in engine.watches() {
            *standing.entry(legal_name(&watch.id)).or_insert(true) &= watch.clear;
        }
        for name in standing.keys() {
            match self.topics.entry(name.clone()) {
                Entry::Occupied(topic) => topic.into_mut().last_standing = now,
                Entry::Vacant(place) => _ = place.insert(ClearTopic::new(&self.node, name)),
            }
        }
        self.topics.retain(|_, topic| now - topic.last_standing < LINGER);
        for (name, topic) in &mut self.topics {
            topic.publish_if_due(standing.get(name) == Some(&true));
        }
    }
}

impl ClearTopic {
    fn new(node: &Arc<Node>, name: &str) -> Self {
        // Not latched, as an old true must never reach a new subscriber.
        let publisher = GenericPublisher::new(
            node,
            &format!("~/watches/{name}/clear"),
            "std_msgs/msg/Bool",
            QosProfile::reliable(1),
        );
        let publisher = publisher.inspect_err(|error| tracing::warn!("the watch {name} has no topic: {error}")).ok();
        Self { publisher, last_published: None, last_standing: Instant::now() }
    }

    fn publish_if_due(&mut self, is_clear: bool) {
        let is_due = self
            .last_published
            .is_none_or(|(was_clear, when)| was_clear != is_clear || when.elapsed() + POLL_INTERVAL / 2 >= INTERVAL);
        if let Some(publisher) = self.publisher.as_ref().filter(|_| is_due) {
            publish(publisher, &is_clear);
            self.last_published = Some((is_clear, Instant::now()));
        }
    }
}

/// A part of a topic's name has only letters, digits and underscores. It cannot start with a digit,
/// and is hidden if it starts with an underscore.
fn legal_name(id: &str) -> String {
    let words: Vec<_> = id.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let prefix = words.first().is_none_or(|word| word.starts_with(|c: char| c.is_ascii_digit())).then_some("watch");
    prefix.into_iter().chain(words).collect::<Vec<_>>().join("_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_id_makes_a_legal_name() {
        let names = ["aisle_3", "watch-1", "3fa9", "_a//b ", "дверь"].map(legal_name);
        assert_eq!(names, ["aisle_3", "watch_1", "watch_3fa9", "a_b", "watch"]);
    }
}
