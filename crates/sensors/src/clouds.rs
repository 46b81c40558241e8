//! Recent point clouds.
//!
//! Clouds are large, so [`Clouds`] subscribes to them only for a while after a tool or a watch has asked for one. It
//! keeps a thinned-out history of [`CloudReading`]s for each topic, so that a picture can be matched with the cloud
//! nearest to it in time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::conventions::is_derived_cloud;
use super::publishers::{Dated, ReceivedMessage, Senders};
use super::{Graph, MessageKind, Moment, PointCloud, Qos, Subscription};
use crate::clock::{Clock, Time};
use crate::doubt::{Check, Doubt};
use crate::wait::{self, MAX_DELAY};

const MAX_TOPICS: usize = 4;
/// How long the subscriptions are kept after clouds were last wanted. This is also the length of the history.
const LINGER: Duration = Duration::from_secs(60);
/// How long after clouds are first wanted we wait for one to arrive.
const FIRST_WAIT: Duration = Duration::from_secs(5);
/// How much longer we then wait for the clouds of the other topics.
const OTHERS_WAIT: Duration = Duration::from_secs(1);
/// The history is thinned to about one cloud in this time. Every picture is then within a quarter of a second of a
/// cloud.
const SPACING: Duration = Duration::from_millis(400);
const MAX_BYTES_PER_TOPIC: usize = 32_000_000;

/// A point cloud that has been received and dated.
#[derive(Clone)]
pub struct CloudReading {
    /// The topic that it came on.
    pub topic: String,
    /// The message.
    pub cloud: Arc<PointCloud>,
    /// When it was taken.
    pub moment: Moment,
    /// Any reasons not to trust its time or its publisher.
    pub doubt: Doubt,
}

/// The recent clouds of each topic. It is empty until clouds are [wanted](Self::want).
pub struct Clouds {
    clock: Arc<dyn Clock>,
    state: Mutex<CloudState>,
    arrived: Notify,
}

#[derive(Default)]
struct CloudState {
    /// When clouds were first and last wanted. It is reset to `None` once they have not been wanted for `LINGER`.
    wanted: Option<(Time, Time)>,
    /// Each topic's history, oldest first.
    by_topic: BTreeMap<String, VecDeque<CloudReading>>,
    senders: BTreeMap<String, Senders>,
}

impl Graph {
    /// Subscriptions for this robot's clouds that, by their names, come straight from a sensor.
    pub fn clouds(&self) -> Vec<Subscription> {
        let own = self.topics().filter(|topic| self.is_own(topic) && !is_derived_cloud(&topic.name));
        let clouds = own.filter_map(|topic| self.subscription(&topic.name, MessageKind::PointCloud));
        // Latched clouds are not asked for, because an old one would look new when it arrived.
        clouds
            .map(|cloud| Subscription { qos: Qos { latched: false, ..cloud.qos }, ..cloud })
            .take(MAX_TOPICS)
            .collect()
    }
}

impl Clouds {
    pub(crate) fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, state: Mutex::default(), arrived: Notify::new() }
    }

    /// Asks for the cloud topics to be subscribed to, or to stay so. Returns since when they have been wanted.
    pub fn want(&self) -> Time {
        let now = self.clock.now();
        let mut state = self.state.lock();
        let first = state.wanted.map_or(now, |(first, _)| first);
        state.wanted = Some((first, now));
        first
    }

    /// For each topic, the cloud that was taken nearest to `moment`.
    ///
    /// If the subscriptions are new, this first waits for clouds on as many topics as `topics` says. It also waits
    /// briefly if a nearer cloud may still be on its way.
    pub async fn nearest(&self, moment: Moment, topics: usize) -> Vec<CloudReading> {
        let timeout = (self.want() + FIRST_WAIT).since(self.clock.now());
        self.wait_for_topics(1, timeout).await;
        self.wait_for_topics(topics, timeout.min(OTHERS_WAIT)).await;
        let is_behind = || {
            let state = self.state.lock();
            let mut newest = state.by_topic.values().filter_map(VecDeque::back).map(|cloud| cloud.moment.time);
            newest.any(|time| (SPACING / 2..=MAX_DELAY).contains(&moment.time.since(time)))
        };
        wait::while_behind(is_behind, &self.arrived, moment.time, &*self.clock).await;
        let state = self.state.lock();
        let nearest = |clouds: &VecDeque<CloudReading>| {
            clouds.iter().min_by_key(|cloud| cloud.moment.apart_from(moment)).cloned()
        };
        state.by_topic.values().filter_map(nearest).collect()
    }

    /// The cloud topics to subscribe to at present. The history of any other topic is dropped.
    pub(super) fn subscriptions(&self, graph: &Graph) -> Vec<Subscription> {
        let mut state = self.state.lock();
        if state.wanted.is_some_and(|(_, last)| self.clock.now().since(last) > LINGER) {
            state.wanted = None;
        }
        let wanted = if state.wanted.is_some() { graph.clouds() } else { Vec::new() };
        let is_wanted = |topic: &String| wanted.iter().any(|subscription| subscription.topic == *topic);
        state.by_topic.retain(|topic, _| is_wanted(topic));
        state.senders.retain(|topic, _| is_wanted(topic));
        wanted
    }

    /// Drops the history.
    pub(super) fn forget(&self) {
        self.state.lock().by_topic.clear();
    }

    pub(super) fn receive(&self, cloud: PointCloud, delivery: ReceivedMessage<'_>) {
        let topic = delivery.topic;
        let mut state = self.state.lock();
        let senders = state.senders.entry(topic.to_owned()).or_insert_with(|| Senders::of("lidar"));
        if senders.has_stopped_stamp(&cloud.header, delivery.arrival) {
            let last = state.by_topic.get(topic).and_then(VecDeque::back);
            // The same stamp and the same data mean that the driver is repeating an old cloud.
            if Check::Age.fails(last.is_some_and(|last| last.cloud.data == cloud.data)) {
                return;
            }
        }
        let Dated { moment, doubt, .. } =
            state.senders.entry(topic.to_owned()).or_insert_with(|| Senders::of("lidar")).date(&cloud.header, delivery);
        let time = moment.time;
        let clouds = state.by_topic.entry(topic.to_owned()).or_default();
        // Thin the history: the new cloud replaces the last one, unless that would leave a gap longer than `SPACING`.
        if clouds.iter().nth_back(1).is_some_and(|earlier| time.since(earlier.moment.time) <= SPACING) {
            clouds.pop_back();
        }
        clouds.push_back(CloudReading { topic: topic.to_owned(), cloud: Arc::new(cloud), moment, doubt });
        let bytes =
            |clouds: &VecDeque<CloudReading>| clouds.iter().map(|reading| reading.cloud.data.len()).sum::<usize>();
        while clouds.len() > 1 && (bytes(clouds) > MAX_BYTES_PER_TOPIC || time.since(clouds[0].moment.time) > LINGER) {
            clouds.pop_front();
        }
        self.arrived.notify_waiters();
    }

    async fn wait_for_topics(&self, count: usize, timeout: Duration) {
        wait::until(|| self.state.lock().by_topic.len() >= count, &self.arrived, timeout, &*self.clock).await;
    }
}
