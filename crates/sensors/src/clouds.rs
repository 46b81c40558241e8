//! Point clouds. They are heavy, so they are subscribed to only for a while after one was wanted.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::conventions::is_derived_cloud;
use super::senders::{Dated, ReceivedMessage, Senders};
use super::{Graph, MessageKind, Moment, PointCloud, Qos, Subscription};
use crate::clock::{Clock, Time};
use crate::doubt::{Check, Doubt};
use crate::wait::{self, MAX_DELAY};

const MAX_TOPICS: usize = 4;
/// How long clouds stay subscribed to after they were last wanted.
const LINGER: Duration = Duration::from_secs(60);
/// How long to wait for the first cloud, and then for those of the other topics.
const FIRST_WAIT: Duration = Duration::from_secs(5);
const OTHERS_WAIT: Duration = Duration::from_secs(1);
/// With older clouds this far apart, every picture is within a quarter of a second of one.
const SPACING: Duration = Duration::from_millis(400);
const MAX_BYTES_PER_TOPIC: usize = 32_000_000;

#[derive(Clone)]
pub struct CloudReading {
    pub topic: String,
    pub cloud: Arc<PointCloud>,
    pub moment: Moment,
    pub doubt: Doubt,
}

pub struct Clouds {
    clock: Arc<dyn Clock>,
    state: Mutex<CloudState>,
    arrived: Notify,
}

#[derive(Default)]
struct CloudState {
    /// When clouds were first and last wanted, in this stretch.
    wanted: Option<(Time, Time)>,
    /// Oldest first.
    by_topic: BTreeMap<String, VecDeque<CloudReading>>,
    senders: BTreeMap<String, Senders>,
}

impl Graph {
    /// The robot's clouds that seem to come straight from a sensor.
    pub fn clouds(&self) -> Vec<Subscription> {
        let own = self.topics().filter(|topic| self.is_own(topic) && !is_derived_cloud(&topic.name));
        let clouds = own.filter_map(|topic| self.subscription(&topic.name, MessageKind::PointCloud));
        // A latched cloud would arrive looking new.
        clouds
            .map(|cloud| Subscription { qos: Qos { latched: false, ..cloud.qos }, ..cloud })
            .take(MAX_TOPICS)
            .collect()
    }
}

impl Clouds {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, state: Mutex::default(), arrived: Notify::new() }
    }

    /// Has the clouds subscribed to, and returns since when they have been.
    pub fn want(&self) -> Time {
        let now = self.clock.now();
        let wanted = &mut self.state.lock().wanted;
        wanted.insert((wanted.map_or(now, |(first, _)| first), now)).0
    }

    /// Each topic's cloud that is nearest to a moment. It waits if they have only just been wanted.
    pub async fn nearest(&self, moment: Moment, topics: usize) -> Vec<CloudReading> {
        let patience = (self.want() + FIRST_WAIT).since(self.clock.now());
        self.wait_for_topics(1, patience).await;
        self.wait_for_topics(topics, patience.min(OTHERS_WAIT)).await;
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

    pub(super) fn subscriptions(&self, graph: &Graph) -> Vec<Subscription> {
        let mut state = self.state.lock();
        state.wanted.take_if(|(_, last)| self.clock.now().since(*last) > LINGER);
        let wanted = if state.wanted.is_some() { graph.clouds() } else { Vec::new() };
        let is_wanted = |topic: &String| wanted.iter().any(|subscription| subscription.topic == *topic);
        state.by_topic.retain(|topic, _| is_wanted(topic));
        state.senders.retain(|topic, _| is_wanted(topic));
        wanted
    }

    pub(super) fn receive(&self, cloud: PointCloud, delivery: ReceivedMessage<'_>) {
        let topic = delivery.topic;
        let mut state = self.state.lock();
        let senders = state.senders.entry(topic.to_owned()).or_insert_with(|| Senders::of("lidar"));
        if senders.has_stopped_stamp(&cloud.header, delivery.arrival) {
            let last = state.by_topic.get(topic).and_then(VecDeque::back);
            // A cloud that is repeated whole is no new one.
            if Check::Age.fails(last.is_some_and(|last| last.cloud.data == cloud.data)) {
                return;
            }
        }
        let Dated { moment, doubt, .. } =
            state.senders.entry(topic.to_owned()).or_insert_with(|| Senders::of("lidar")).date(&cloud.header, delivery);
        let time = moment.time;
        let clouds = state.by_topic.entry(topic.to_owned()).or_default();
        // The last stays only if the new one is too far from the one before it.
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

    async fn wait_for_topics(&self, count: usize, patience: Duration) {
        wait::until(|| self.state.lock().by_topic.len() >= count, &self.arrived, patience, &*self.clock).await;
    }
}
