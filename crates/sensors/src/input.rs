//! The side of the sensors that a [`Source`] writes to.
//!
//! [`SensorInput`] is built from [`SensorSettings`], and owns the [`Cameras`] and the [`Robot`]. A source tells it
//! which topics exist, asks it which to subscribe to, and hands it each message.

use std::collections::BTreeSet;
use std::sync::Arc;

use lookout_frame::{Frame, Turn};
use parking_lot::Mutex;

use super::camera::ImageTopicInfo;
use super::places::Places;
use super::{
    AccessPolicy, Arrival, CameraSelection, Cameras, Graph, HistoryLimits, MessageKind, Qos, Robot, SensorMessage,
    Source, StampedTransform, Subscription, TopicInfo, Withheld, absolute_topic,
};
use crate::clock::{Clock, Time};
use crate::doubt::Doubt;

const MAX_OTHER_ROBOTS: usize = 4096;

/// The configuration of the sensors, fixed at start-up.
#[derive(Debug, Clone)]
pub struct SensorSettings {
    /// Which cameras to follow.
    pub cameras: CameraSelection,
    /// How many past frames to keep.
    pub history: HistoryLimits,
    /// Which topics may be read.
    pub access: AccessPolicy,
    /// The places of the site.
    pub places: Arc<Places>,
    /// The TF frame of the robot's body. If it is `None`, the usual names are tried.
    pub robot_frame: Option<String>,
    /// Camera topics, each with the rotation that the user configured for it.
    pub turns: Vec<(String, Turn)>,
    /// Camera topics, each with the topic of a detector that runs on it.
    pub detections: Vec<(String, String)>,
    /// The topics of `image.ignore_stamps`, whose messages are dated by their arrival.
    pub ignored_stamps: Vec<String>,
    /// The names of `tf` and `tf_static` in the node's namespace, after remapping.
    pub own_tf: [String; 2],
    /// The names of `/tf` and `/tf_static`, after remapping.
    pub shared_tf: [String; 2],
}

/// Takes topics and messages from a source. Cloning it gives another handle to the same sensors.
#[derive(Clone)]
pub struct SensorInput {
    /// The cameras and their frames.
    pub cameras: Arc<Cameras>,
    /// All other sensors, and TF.
    pub robot: Arc<Robot>,
    /// The clock by which sensor data ages.
    pub clock: Arc<dyn Clock>,
    /// The settings that the input was created with.
    pub settings: Arc<SensorSettings>,
    state: Arc<Mutex<InputState>>,
}

#[derive(Default)]
struct InputState {
    /// Whether a publisher of TF has been seen in the node's namespace. If so, we use those topics and not `/tf`.
    has_own_tf: bool,
    tf_subscriptions: Vec<Subscription>,
    /// The namespaces of other robots, each with a trailing slash. A namespace stays in the set when its lookout stops,
    /// because the robot is still there.
    other_robots: BTreeSet<String>,
    doubt: Doubt,
    forgotten_at: Option<Time>,
}

impl SensorSettings {
    /// Whether poses that were stored earlier may be used. They may have come from either TF topic, so one of the two
    /// must be readable and neither may be forbidden.
    pub fn may_read_stored_tf(&self) -> bool {
        let topics = [&self.own_tf[0], &self.shared_tf[0]];
        topics.iter().any(|topic| self.access.allows(topic)) && !topics.iter().any(|topic| self.access.forbids(topic))
    }
}

impl SensorInput {
    /// Creates sensors that know no topics yet. `source` serves the topics that are read on demand.
    pub fn new(settings: SensorSettings, clock: &Arc<dyn Clock>, source: Arc<dyn Source>) -> Self {
        let settings = Arc::new(settings);
        Self {
            cameras: Arc::new(Cameras::new(settings.cameras.clone(), settings.history.clone(), clock.clone())),
            robot: Arc::new(Robot::new(source, settings.clone(), clock.clone())),
            clock: clock.clone(),
            settings,
            state: Arc::default(),
        }
    }

    /// Replaces the list of topics that exist. Those that the access rules exclude are dropped here.
    pub fn set_topics(&self, topics: Vec<TopicInfo>) {
        // Robots that share a domain often keep TF in their namespace. /tf is then another robot's.
        let is_own_tf = |topic: &TopicInfo| topic.publishers.is_some() && self.settings.own_tf.contains(&topic.name);
        let mut state = self.state.lock();
        if !state.has_own_tf && topics.iter().any(is_own_tf) {
            state.has_own_tf = true;
            self.robot.transforms.clear();
        }
        let other_robots = state.other_robots.iter().cloned().collect();
        let graph = Graph::new(topics, &self.settings.access, &self.settings.cameras.namespace, other_robots);
        self.cameras.note_unsupported(graph.unsupported_cameras());
        self.robot.set_graph(graph);
    }

    /// Records that a lookout runs in `namespace`. If that is below our namespace, its sensors belong to another robot.
    /// After the next [`set_topics`](Self::set_topics), they are used only when asked for by name.
    pub fn note_lookout_in(&self, namespace: &str) {
        let [own, other] =
            [self.settings.cameras.namespace.as_str(), namespace].map(|namespace| absolute_topic("", namespace));
        let other_robots = &mut self.state.lock().other_robots;
        if other != own && other.starts_with(&own) && other_robots.len() < MAX_OTHER_ROBOTS {
            other_robots.insert(other);
        }
    }

    /// The topics to follow now. The answer changes with time, so ask a few times a second.
    pub fn subscriptions(&self) -> Vec<Subscription> {
        self.withheld();
        let graph = self.robot.graph();
        let is_other_robots = |topic: &str, frame_id: Option<&str>| {
            graph.is_other_robots(topic) || frame_id.is_some_and(|frame| self.robot.transforms.is_on_other_robot(frame))
        };
        let mut wanted = self.cameras.follow(graph.topics().filter_map(ImageTopicInfo::of).collect(), &is_other_robots);
        self.robot.turns.keep_only(|topic| wanted.iter().any(|subscription| subscription.topic == topic));

        let calibrations = self.cameras.calibration_topics(!graph.clouds().is_empty());
        self.robot.camera_infos.keep_only(&calibrations);
        wanted.extend(calibrations.iter().filter_map(|topic| graph.subscription(topic, MessageKind::CameraInfo)));
        wanted.extend(self.tf_subscriptions(&graph));
        wanted.extend(self.robot.costmaps.subscriptions(&graph));
        wanted.extend(self.robot.clouds.subscriptions(&graph));
        wanted.extend(self.robot.detectors.subscriptions(&graph));
        wanted
    }

    /// Takes a message from one of the [subscriptions](Self::subscriptions).
    ///
    /// What a camera or a lidar has seen is stored only once [`Privacy`](super::Privacy) has let it in.
    pub fn receive(&self, topic: &str, message: SensorMessage, arrival: Arrival) {
        let Robot { privacy, transforms, .. } = &*self.robot;
        let stamp_ns = match &message {
            SensorMessage::Frame(frame) => Some(frame.header.stamp_ns),
            SensorMessage::PointCloud(cloud) => Some(cloud.header.stamp_ns),
            SensorMessage::Detections(detections) => Some(detections.stamp_ns),
            _ => None,
        };
        match stamp_ns {
            Some(stamp_ns) => privacy.hold(self.robot.to_hold(topic, message, stamp_ns, arrival)),
            None => self.store(topic, message, arrival),
        }
        for admitted in privacy.release(transforms) {
            self.store(&admitted.topic, admitted.message, admitted.arrival);
        }
    }

    /// Why no picture is taken at present, if that is so. The cameras' status then gives the same cause.
    pub fn withheld(&self) -> Option<Withheld> {
        let withheld = self.robot.privacy.withheld(&self.robot.transforms);
        self.cameras.set_withheld(withheld.clone());
        withheld
    }

    /// Like [`Self::withheld`], but it first waits a little if that may be about to end, as when the node has just
    /// started.
    pub async fn settled_withheld(&self) -> Option<Withheld> {
        if let Some(Withheld::Unlocated(_) | Withheld::AtEdge(_)) = self.withheld() {
            self.cameras.settle(None).await;
        }
        self.withheld()
    }

    /// Stops taking in pictures and clouds, or goes on.
    pub fn set_paused(&self, is_paused: bool) {
        self.robot.privacy.set_paused(is_paused);
        self.withheld();
    }

    /// Drops all the frames and clouds that are kept.
    pub fn forget_pictures(&self) {
        self.state.lock().forgotten_at = Some(self.clock.now());
        self.cameras.forget();
        self.robot.clouds.forget();
    }

    /// When [`Self::forget_pictures`] was last called. Whoever still holds an earlier frame must drop it.
    pub fn forgotten_at(&self) -> Option<Time> {
        self.state.lock().forgotten_at
    }

    fn store(&self, topic: &str, message: SensorMessage, arrival: Arrival) {
        let graph = self.robot.graph();
        let delivery = |stamp_ns| self.robot.delivery(topic, &graph, stamp_ns, arrival);
        match message {
            SensorMessage::Frame(frame) => {
                let delivery = delivery(frame.header.stamp_ns);
                let turn = self.robot.turns.update(topic, &frame.header.frame_id, &self.robot.transforms, arrival.time);
                let is_other_robots = |frame_id: &str| self.robot.transforms.is_on_other_robot(frame_id);
                if self.has_detector(topic) {
                    self.cameras.note_detector(topic);
                }
                self.cameras.receive(Frame { turn, ..frame }, delivery, is_other_robots);
            }
            SensorMessage::Calibration(calibration) => {
                self.cameras.note_calibration(topic, &calibration.frame_id);
                self.robot.camera_infos.receive(topic, calibration, arrival.time);
            }
            SensorMessage::PointCloud(cloud) => {
                let delivery = delivery(cloud.header.stamp_ns);
                self.robot.clouds.receive(cloud, delivery);
            }
            SensorMessage::Transforms(transforms) => {
                self.receive_transforms(topic, transforms, self.robot.arrival_of(graph.nodes_of(topic), arrival));
            }
            SensorMessage::Map(map) => self.robot.costmaps.receive_grid(topic, map, arrival),
            SensorMessage::MapUpdate(update) => self.robot.costmaps.receive_update(topic, update, arrival),
            SensorMessage::Detections(detections) => {
                self.robot.detectors.receive(topic, detections, &self.cameras, arrival.time);
            }
            SensorMessage::Scan(_) => {}
        }
    }

    /// Whether the source may skip this camera's next frames, for up to [`LONGEST_SKIP`](super::LONGEST_SKIP). Ask
    /// after each frame. Skipping saves copying large raw frames, most of which are never looked at.
    pub fn may_skip_frames(&self, topic: &str) -> bool {
        // A camera with a detector needs all its frames, because a detection may refer to any of them.
        !self.has_detector(topic) && self.cameras.begin_skip(topic)
    }

    fn has_detector(&self, camera: &str) -> bool {
        self.robot.detectors.topics_of(camera).next().is_some()
    }

    /// Reports a problem that puts every answer in doubt. `None` clears it.
    pub fn set_doubt(&self, doubt: Option<String>) {
        self.state.lock().doubt = doubt.into();
    }

    /// The doubt that applies to every answer, from [`set_doubt`](Self::set_doubt).
    pub fn doubt(&self) -> Doubt {
        self.state.lock().doubt.clone()
    }

    /// The caps on cameras and TF frames that have been reached, in words.
    pub fn limits_reached(&self) -> Vec<String> {
        [self.cameras.limit_reached(), self.robot.transforms.limit_reached()].into_iter().flatten().collect()
    }

    /// The patterns of `access.forbidden` that have excluded no topic, and so may be misspelt.
    pub fn unused_access_patterns(&self) -> Vec<String> {
        self.settings.access.unused_patterns(self.robot.graph().excluded())
    }

    /// The topics of the moving transforms and of the static ones.
    pub fn tf_topics(&self) -> &[String; 2] {
        if self.state.lock().has_own_tf { &self.settings.own_tf } else { &self.settings.shared_tf }
    }

    fn tf_subscriptions(&self, graph: &Graph) -> Vec<Subscription> {
        let [tf, tf_static] = self.tf_topics();
        let mut wanted = Vec::new();
        if let Some(moving) = graph.subscription(tf, MessageKind::Tf) {
            wanted.push(Subscription { qos: Qos { latched: false, ..moving.qos }, ..moving });
        }
        // To get the latched transforms sent again, we leave the topic out of this list once. The source then
        // unsubscribes, and subscribes again after its next call.
        let is_left_out = !self.settings.cameras.is_recorded && self.robot.transforms.should_resubscribe_static();
        if let Some(fixed) = graph.subscription(tf_static, MessageKind::Tf).filter(|_| !is_left_out) {
            // If any publisher is volatile, the QoS that matches them all is not latched. So we also subscribe as
            // latched, to get the transforms that the other publishers have kept.
            wanted.push(Subscription { qos: Qos { reliable: true, latched: true }, ..fixed.clone() });
            wanted.push(fixed);
            wanted.dedup();
        }
        let mut state = self.state.lock();
        if wanted.iter().any(|subscription| !state.tf_subscriptions.contains(subscription)) {
            self.robot.transforms.note_new_subscription();
        }
        state.tf_subscriptions.clone_from(&wanted);
        wanted
    }

    fn receive_transforms(&self, topic: &str, transforms: Vec<StampedTransform>, arrival: Arrival) {
        let [tf, tf_static] = self.tf_topics();
        if topic != tf && topic != tf_static {
            return;
        }
        for mut transform in transforms {
            if topic == tf_static {
                transform.stamp_ns = None;
            }
            self.robot.transforms.add(&transform, arrival);
        }
    }
}
