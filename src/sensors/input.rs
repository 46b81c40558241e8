//! The side of the sensors that a [`Source`] writes to.

use std::sync::Arc;

use parking_lot::Mutex;

use super::camera::ImageTopicInfo;
use super::upright::Turns;
use super::{
    AccessPolicy, Arrival, CameraSelection, Cameras, Graph, HistoryLimits, MessageKind, Qos, Robot, SensorMessage,
    Source, StampedTransform, Subscription, TopicInfo, Transforms,
};
use crate::clock::Clock;
use crate::frame::{Frame, Turn};

/// What the sensors are told at the start.
#[derive(Debug, Clone)]
pub struct SensorSettings {
    pub cameras: CameraSelection,
    pub history: HistoryLimits,
    pub access: AccessPolicy,
    pub robot_frame: Option<String>,
    /// Camera topics, each with the turn that the user gave it.
    pub turns: Vec<(String, Turn)>,
    /// The names of `tf` and `tf_static` in the node's namespace, after remapping.
    pub own_tf: [String; 2],
    /// The same of `/tf` and `/tf_static`.
    pub shared_tf: [String; 2],
}

/// Takes topics and messages from a source. Cloning it gives another handle to the same sensors.
#[derive(Clone)]
pub struct SensorInput {
    pub(crate) cameras: Arc<Cameras>,
    pub(crate) robot: Arc<Robot>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) settings: Arc<SensorSettings>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    has_own_tf: bool,
    tf_subscriptions: Vec<Subscription>,
    doubt: Option<String>,
}

impl SensorSettings {
    /// What was stored may be from either TF topic, so a rule against one holds for it.
    pub fn may_read_stored_tf(&self) -> bool {
        let topics = [&self.own_tf[0], &self.shared_tf[0]];
        topics.iter().any(|topic| self.access.allows(topic)) && !topics.iter().any(|topic| self.access.forbids(topic))
    }
}

impl SensorInput {
    pub(crate) fn new(settings: SensorSettings, clock: &Arc<dyn Clock>, source: Arc<dyn Source>) -> Self {
        let transforms = Transforms::new(
            settings.robot_frame.clone(),
            &settings.cameras.namespace,
            settings.history.window,
            clock.clone(),
        );
        Self {
            cameras: Arc::new(Cameras::new(settings.cameras.clone(), settings.history, clock.clone())),
            robot: Arc::new(Robot::new(source, transforms, Turns::new(settings.turns.clone()), clock.clone())),
            clock: clock.clone(),
            settings: Arc::new(settings),
            state: Arc::default(),
        }
    }

    /// Says which topics exist now. Those that the access rules exclude are dropped here.
    pub fn set_topics(&self, topics: Vec<TopicInfo>) {
        // Robots that share a domain often keep TF in their namespace. /tf is then another robot's.
        let is_own_tf = |topic: &TopicInfo| topic.publishers.is_some() && self.settings.own_tf.contains(&topic.name);
        let mut state = self.state.lock();
        if !state.has_own_tf && topics.iter().any(is_own_tf) {
            state.has_own_tf = true;
            self.robot.transforms.clear();
        }
        self.robot.set_graph(Graph::new(topics, &self.settings.access, &self.settings.cameras.namespace));
    }

    /// The topics to follow now. The answer changes with time, so ask a few times a second.
    pub fn subscriptions(&self) -> Vec<Subscription> {
        let graph = self.robot.graph();
        let mut wanted = self.cameras.follow(graph.topics().filter_map(ImageTopicInfo::of).collect());
        self.robot.turns.keep_only(|topic| wanted.iter().any(|subscription| subscription.topic == topic));

        let calibrations = self.cameras.calibration_topics(!graph.clouds().is_empty());
        self.robot.keep_calibrations(&calibrations);
        wanted.extend(calibrations.iter().filter_map(|topic| graph.subscription(topic, MessageKind::CameraInfo)));
        wanted.extend(self.tf_subscriptions(&graph));
        wanted.extend(self.robot.costmaps.subscriptions(&graph));
        wanted.extend(self.robot.clouds.subscriptions(&graph));
        wanted
    }

    /// Files a message of one of the [subscriptions](Self::subscriptions).
    pub fn receive(&self, topic: &str, message: SensorMessage, arrival: Arrival) {
        match message {
            SensorMessage::Frame(frame) => {
                let turn = self.robot.turns.update(topic, &frame.header.frame_id, &self.robot.transforms, arrival.time);
                self.cameras.receive(topic, Frame { turn, ..frame }, arrival);
            }
            SensorMessage::Calibration(calibration) => {
                self.cameras.note_calibration(topic, &calibration.frame_id);
                self.robot.set_calibration(topic, calibration);
            }
            SensorMessage::PointCloud(cloud) => self.robot.clouds.receive(topic, cloud, arrival.time),
            SensorMessage::Transforms(transforms) => self.receive_transforms(topic, transforms, arrival),
            SensorMessage::Map(map) => self.robot.costmaps.receive_grid(topic, map, arrival),
            SensorMessage::MapUpdate(update) => self.robot.costmaps.receive_update(topic, update, arrival),
            SensorMessage::Scan(_) => {}
        }
    }

    /// Whether the source may pass over this camera's next frames, for up to [`LONGEST_SKIP`](super::LONGEST_SKIP).
    /// Ask after each frame. A large raw frame costs a copy, and most are never looked at.
    pub fn may_skip_frames(&self, topic: &str) -> bool {
        self.cameras.begin_skip(topic)
    }

    /// Reports something that puts every answer in doubt, or that it has passed.
    pub fn set_doubt(&self, doubt: Option<String>) {
        self.state.lock().doubt = doubt;
    }

    pub(crate) fn doubt(&self) -> Option<String> {
        self.state.lock().doubt.clone()
    }

    /// The caps on cameras and TF frames that have been reached, in words.
    pub(crate) fn limits_reached(&self) -> Vec<String> {
        [self.cameras.limit_reached(), self.robot.transforms.limit_reached()].into_iter().flatten().collect()
    }

    /// The patterns of `access.forbidden` that have excluded no topic, and so may be misspelt.
    pub(crate) fn unused_access_patterns(&self) -> Vec<String> {
        self.settings.access.unused_patterns(self.robot.graph().excluded())
    }

    /// The topics of the moving transforms and of the static ones.
    pub(crate) fn tf_topics(&self) -> &[String; 2] {
        if self.state.lock().has_own_tf { &self.settings.own_tf } else { &self.settings.shared_tf }
    }

    fn tf_subscriptions(&self, graph: &Graph) -> Vec<Subscription> {
        let [tf, tf_static] = self.tf_topics();
        let mut wanted = Vec::new();
        if let Some(moving) = graph.subscription(tf, MessageKind::Tf) {
            wanted.push(Subscription { qos: Qos { latched: false, ..moving.qos }, ..moving });
        }
        if let Some(fixed) = graph.subscription(tf_static, MessageKind::Tf) {
            // One volatile publisher must not cost the transforms that the others have latched.
            wanted.push(Subscription { qos: Qos { reliable: true, latched: true }, ..fixed.clone() });
            wanted.push(fixed);
            wanted.dedup();
        }
        let mut state = self.state.lock();
        if wanted.iter().any(|subscription| !state.tf_subscriptions.contains(subscription)) {
            self.robot.transforms.expect_more();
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
            self.robot.transforms.add(&transform, arrival.time);
        }
    }
}
