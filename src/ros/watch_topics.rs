//! Publishes `~/watches/NAME/clear` for each watch, and takes lease renewals from `~/renew`.
//!
//! [`WatchTopics`] polls the engine's watches, and keeps one [`ClearTopic`] for each NAME.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::rcl::{GenericPublisher, GenericSubscription, Node, QosProfile, RclError};
use super::{STRING, publish, read_text};
use crate::engine::Engine;
use crate::sensors::conventions::legal_name;

/// How often an unchanged value is published again.
const PUBLISH_INTERVAL: Duration = Duration::from_secs(1);
/// How often the watches are checked. A changed value is published at once.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// After a watch ends, its topic publishes false for this long, so that no subscriber is left with a stale true.
const LINGER: Duration = Duration::from_secs(5);

/// The topics of all watches.
pub struct WatchTopics {
    node: Arc<Node>,
    /// The subscription to `~/renew`.
    pub renewals: GenericSubscription,
    /// Keyed by the NAME in `~/watches/NAME/clear`.
    topics: BTreeMap<String, ClearTopic>,
    last_poll: Instant,
}

struct ClearTopic {
    /// `None` if the publisher could not be created. The entry stays, so that we warn only once.
    publisher: Option<GenericPublisher>,
    last_published: Option<(bool, Instant)>,
    /// When the engine last had a watch with this name.
    watch_last_seen: Instant,
}

impl WatchTopics {
    /// Subscribes to `~/renew`. The other topics are created as watches appear.
    pub fn new(node: &Arc<Node>) -> Result<Self, RclError> {
        let renewals = GenericSubscription::new(node, "~/renew", STRING, QosProfile::reliable(100))?;
        Ok(Self { node: node.clone(), renewals, topics: BTreeMap::new(), last_poll: Instant::now() })
    }

    /// When the watches must next be polled, or `None` if there is no topic to publish.
    pub fn next_due(&self) -> Option<Instant> {
        (!self.topics.is_empty()).then(|| self.last_poll + POLL_INTERVAL)
    }

    /// Passes on a lease renewal, if one has arrived, and polls the watches if that is due.
    pub fn spin(&mut self, engine: &Engine) {
        if let Some(message) = self.renewals.take()
            && let Ok(id) = read_text(&message.cdr)
        {
            engine.renew_watch(id.trim());
        }
        if self.last_poll.elapsed() >= POLL_INTERVAL {
            self.publish(engine);
        }
    }

    /// Polls the watches, creates and removes their topics, and publishes the values that are due.
    pub fn publish(&mut self, engine: &Engine) {
        let now = Instant::now();
        self.last_poll = now;
        // Two ids can map to the same name. That topic is then clear only while both watches are.
        let mut clear_by_name = BTreeMap::new();
        for watch in engine.watches() {
            *clear_by_name.entry(legal_name(&watch.id, "watch")).or_insert(true) &= watch.clear;
        }
        for name in clear_by_name.keys() {
            match self.topics.entry(name.clone()) {
                Entry::Occupied(topic) => topic.into_mut().watch_last_seen = now,
                Entry::Vacant(entry) => {
                    entry.insert(ClearTopic::new(&self.node, name));
                }
            }
        }
        self.topics.retain(|_, topic| now - topic.watch_last_seen < LINGER);
        for (name, topic) in &mut self.topics {
            topic.publish_if_due(clear_by_name.get(name) == Some(&true));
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
        let publisher =
            publisher.inspect_err(|error| tracing::warn!("cannot create ~/watches/{name}/clear: {error}")).ok();
        Self { publisher, last_published: None, watch_last_seen: Instant::now() }
    }

    fn publish_if_due(&mut self, is_clear: bool) {
        // Half a poll of slack makes us publish on the poll nearest to the interval, and not the one after.
        let is_due = self.last_published.is_none_or(|(was_clear, when)| {
            was_clear != is_clear || when.elapsed() + POLL_INTERVAL / 2 >= PUBLISH_INTERVAL
        });
        if is_due && let Some(publisher) = &self.publisher {
            publish(publisher, &is_clear);
            self.last_published = Some((is_clear, Instant::now()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_id_makes_a_legal_name() {
        let names = ["aisle_3", "watch-1", "3fa9", "_a//b ", "дверь"].map(|id| legal_name(id, "watch"));
        assert_eq!(names, ["aisle_3", "watch_1", "watch_3fa9", "a_b", "watch"]);
    }
}
