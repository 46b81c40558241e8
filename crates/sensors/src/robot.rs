//! The sensors other than cameras, as tools see them.
//!
//! [`Robot`] holds the data that is received continuously, such as TF, calibrations and costmaps. It reads any other
//! topic from the [`Source`] on demand, dates the message, and returns it as an [`Observation`].

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use super::camera_info::CameraInfos;
use super::clouds::Clouds;
use super::conventions::{ImageTopic, is_bag_player};
use super::costmap::Costmaps;
use super::detections::Detectors;
use super::moment::{check_stamps, delay_on_wall_clock};
use super::places::Places;
use super::privacy::HeldMessage;
use super::publishers::{ReceivedMessage, describe_publishers};
use super::upright::Turns;
use super::{
    Arrival, Graph, Map, MessageKind, Privacy, ReadError, Reading, Scan, SensorMessage, SensorSettings, Source, Topic,
    Transforms,
};
use crate::clock::{Clock, Time};
use crate::doubt::{Check, Doubt, Observation};
use crate::wait::MAX_DELAY;

/// The robot's topics, transforms, calibrations, scans and maps. It reaches only what the access
/// rules allow, as every read needs a [`Topic`] from its [`Graph`].
pub struct Robot {
    /// The transforms that have been heard.
    pub transforms: Transforms,
    /// The cameras' calibrations.
    pub camera_infos: CameraInfos,
    /// The grids that change while the robot runs.
    pub costmaps: Costmaps,
    /// The recent point clouds.
    pub clouds: Clouds,
    /// What the robot's object detectors have found.
    pub detectors: Detectors,
    /// The rotation that sets each camera's frames upright.
    pub turns: Turns,
    /// Decides which pictures and clouds are let in.
    pub privacy: Privacy,
    source: Arc<dyn Source>,
    settings: Arc<SensorSettings>,
    clock: Arc<dyn Clock>,
    graph: Mutex<Arc<Graph>>,
    /// The stamp that each topic had when it was first read.
    first_stamps: Mutex<HashMap<String, i64>>,
    /// The `frame_id` that each scan topic had when it was last read.
    scan_frames: Mutex<HashMap<String, String>>,
}

impl Robot {
    pub(super) fn new(source: Arc<dyn Source>, settings: Arc<SensorSettings>, clock: Arc<dyn Clock>) -> Self {
        let SensorSettings { robot_frame, cameras, history, turns, detections, places, .. } = &*settings;
        Self {
            transforms: Transforms::new(robot_frame.clone(), &cameras.namespace, history.window, clock.clone())
                .with_site_frame((!places.all.is_empty()).then(|| places.frame.clone())),
            privacy: Privacy::new(places.clone(), clock.clone()),
            camera_infos: CameraInfos::new(clock.clone()),
            costmaps: Costmaps::new(clock.clone()),
            clouds: Clouds::new(clock.clone()),
            detectors: Detectors::new(detections.clone()),
            turns: Turns::new(turns.clone()),
            source,
            settings,
            clock,
            graph: Mutex::default(),
            first_stamps: Mutex::default(),
            scan_frames: Mutex::default(),
        }
    }

    /// The topics that may be read.
    pub fn graph(&self) -> Arc<Graph> {
        self.graph.lock().clone()
    }

    /// The places of the site.
    pub fn places(&self) -> &Places {
        &self.settings.places
    }

    /// One message of any type, as compact JSON.
    pub async fn read_json(&self, topic: &Topic) -> Result<Observation<Reading<Value>>, ReadError> {
        let stamp_of = |json: &Value| {
            let part = |name: &str| json["header"]["stamp"][name].as_i64().unwrap_or(0);
            part("sec").saturating_mul(1_000_000_000).saturating_add(part("nanosec"))
        };
        self.observe(topic, || self.source.read_json(topic), stamp_of).await
    }

    /// One laser scan.
    pub async fn read_scan(&self, topic: &Topic) -> Result<Observation<Reading<Scan>>, ReadError> {
        let read = || async {
            match self.source.read_message(topic, MessageKind::Scan).await? {
                Reading { message: SensorMessage::Scan(message), time, latched } => {
                    Ok(Reading { message, time, latched })
                }
                _ => Err(ReadError::failed(topic, "it holds no scan")),
            }
        };
        let observed = self.observe(topic, read, |scan| scan.header.stamp_ns).await?;
        let mut doubt = Doubt::default();
        let reading = observed.inherit(&mut doubt);
        doubt.add(&reading.message.check(&topic.name));
        doubt.add(&self.check_scanners_on(topic, &reading.message.header.frame_id));
        let time = reading.time;
        Ok(Observation::new(reading, time, doubt))
    }

    /// Doubts a topic that several scanners publish on. A single message cannot show that, so we look for several
    /// publishing nodes, or for a `frame_id` that differs from the last read's.
    fn check_scanners_on(&self, topic: &Topic, frame: &str) -> Doubt {
        let earlier = self.scan_frames.lock().insert(topic.name.clone(), frame.to_owned());
        let senders = match earlier.filter(|earlier| earlier != frame) {
            Some(earlier) => vec![earlier, frame.to_owned()],
            None => topic.nodes().to_vec(),
        };
        let scanner = format!("scanner {}", topic.name);
        Check::Publishers.doubt_if(senders.len() > 1, || describe_publishers(&scanner, senders.len(), &senders))
    }

    /// Whether [`Self::read_map`] gives a map with its updates. Otherwise [`Self::costmaps`] must follow them.
    pub fn reads_maps_up_to_date(&self) -> bool {
        self.source.applies_map_updates()
    }

    /// One occupancy grid. Its stamp says when it was made, which may rightly be long ago.
    pub async fn read_map(&self, topic: &Topic) -> Result<Reading<Map>, ReadError> {
        match self.source.read_message(topic, MessageKind::Map).await? {
            Reading { message: SensorMessage::Map(message), time, latched } => Ok(Reading { message, time, latched }),
            _ => Err(ReadError::failed(topic, "it holds no map")),
        }
    }

    /// Reads a message, and dates it by its stamp.
    async fn observe<T, F: Future<Output = Result<Reading<T>, ReadError>>>(
        &self,
        topic: &Topic,
        read: impl Fn() -> F,
        stamp_of: impl Fn(&T) -> i64,
    ) -> Result<Observation<Reading<T>>, ReadError> {
        let read = || async {
            let reading = read().await?;
            let withheld = self.privacy.withholds_reading(&self.transforms);
            withheld.map_or(Ok(reading), |cause| Err(ReadError::failed(topic, cause)))
        };
        let mut reading = read().await?;
        let stamp_ns = stamp_of(&reading.message);
        // A recorder writes a latched message again into each file of a bag. So the time of recording is believed only
        // if the stamp agrees with it.
        if reading.latched && self.settings.cameras.is_recorded {
            reading.time = reading.time.filter(|time| time.abs_diff(Time::from_nanos(stamp_ns)) <= MAX_DELAY);
        }
        let is_datable = !reading.latched && stamp_ns > 0 && !self.ignores_stamps(&topic.name);
        let mut doubt = Doubt::default();
        if is_datable && let Some(arrived) = reading.time {
            let first_stamp_ns = *self.first_stamps.lock().entry(topic.name.clone()).or_insert(stamp_ns);
            let has_advanced = first_stamp_ns != stamp_ns;
            if let Some(delay) = self.delay_of(topic, stamp_ns, arrived) {
                reading.time = Some(arrived - delay);
                doubt = check_stamps(&topic.name, delay);
            } else if has_advanced || self.transforms.has_clock() {
                // The stamp is on a clock of its own, or it stopped long ago. The next message tells which.
                let next = read().await?;
                let is_later = next.time.is_some_and(|time| time > arrived);
                let has_stopped = is_later && stamp_of(&next.message) == stamp_ns;
                doubt = Check::Age.doubt_if(has_stopped, || format!("{} is stale: it repeats one message", topic.name));
                reading = next;
            }
        }
        let time = reading.time;
        Ok(Observation::new(reading, time, doubt))
    }

    /// How long before its arrival a message was stamped, or `None` if the stamp is on no known clock. TF's clock is
    /// tried first, because it is the robot's own, and this computer's wall clock may differ from it.
    fn delay_of(&self, topic: &Topic, stamp_ns: i64, arrived: Time) -> Option<Duration> {
        let sent_ns = Time::from_timestamp(self.clock.timestamp(arrived)).as_nanos();
        let sent_ns = self.follows_wall_clock(topic.nodes()).then_some(sent_ns);
        let arrival = Arrival { time: arrived, sent_ns, publisher: 0, sequence: None };
        self.transforms.delay_of(stamp_ns, arrived).or_else(|| delay_on_wall_clock(stamp_ns, arrival, false))
    }

    /// Removes `sent_ns` from an arrival if these nodes' stamps need not follow the wall clock, so that the two are not
    /// compared.
    pub(super) fn arrival_of(&self, nodes: &[String], arrival: Arrival) -> Arrival {
        Arrival { sent_ns: arrival.sent_ns.filter(|_| self.follows_wall_clock(nodes)), ..arrival }
    }

    /// Gathers everything that is needed to date a message that has just arrived.
    pub(super) fn delivery<'a>(
        &self,
        topic: &'a str,
        graph: &'a Graph,
        stamp_ns: i64,
        arrival: Arrival,
    ) -> ReceivedMessage<'a> {
        let nodes = graph.nodes_of(topic);
        ReceivedMessage {
            topic,
            nodes,
            arrival: self.arrival_of(nodes, arrival),
            delay_by_tf: self.transforms.delay_of(stamp_ns, arrival.time),
            ignores_stamp: self.ignores_stamps(topic),
            is_recorded: self.settings.cameras.is_recorded,
        }
    }

    /// A message as the privacy check needs it, before it has been dated.
    pub(super) fn to_hold(&self, topic: &str, message: SensorMessage, stamp_ns: i64, arrival: Arrival) -> HeldMessage {
        let stamp_ns = Some(stamp_ns).filter(|&stamp_ns| stamp_ns > 0 && !self.ignores_stamps(topic));
        let sent = self.arrival_of(self.graph().nodes_of(topic), arrival);
        let delay = stamp_ns.and_then(|stamp_ns| delay_on_wall_clock(stamp_ns, sent, false)).unwrap_or_default();
        HeldMessage { topic: topic.to_owned(), message, arrival, stamp_ns, delay }
    }

    /// Whether these nodes' stamps can be expected to follow the wall clock. Simulated and recorded time may run at any
    /// speed, and from any start.
    fn follows_wall_clock(&self, nodes: &[String]) -> bool {
        let selection = &self.settings.cameras;
        !selection.uses_sim_time && !selection.is_recorded && !nodes.iter().any(|node| is_bag_player(node))
    }

    fn ignores_stamps(&self, topic: &str) -> bool {
        let camera = ImageTopic::parse(topic).camera;
        self.settings.ignored_stamps.iter().any(|named| ImageTopic::parse(named).shares_device_with(camera))
    }

    /// Has the source deliver each camera's newest frame, and skip no frames for `period`.
    pub async fn catch_up(&self, period: Duration) {
        self.source.catch_up(period).await;
    }

    pub(super) fn set_graph(&self, graph: Graph) {
        self.first_stamps.lock().retain(|topic, _| graph.find(topic).is_ok());
        self.scan_frames.lock().retain(|topic, _| graph.find(topic).is_ok());
        *self.graph.lock() = Arc::new(graph);
    }
}
