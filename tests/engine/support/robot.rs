//! A source whose sensors publish on controlled time.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use glam::{DQuat, DVec3};
use lookout::clock::{Clock, Time};
use lookout::frame::{Frame, Layout};
use lookout::sensors::{
    Arrival, MessageKind, Publishers, Qos, ReadError, Reading, SensorInput, SensorMessage, Source, StampedTransform,
    Topic, TopicInfo,
};
use parking_lot::Mutex;
use serde_json::Value;

use super::{START, pass};

pub struct Robot {
    clock: Arc<dyn Clock>,
    input: OnceLock<SensorInput>,
    topics: Mutex<BTreeMap<String, TopicInfo>>,
    subscribed: Mutex<Vec<String>>,
    delays_s: Mutex<HashMap<String, f64>>,
    messages: Mutex<HashMap<String, SensorMessage>>,
    values: Mutex<HashMap<String, Value>>,
}

impl Robot {
    pub fn new(clock: Arc<dyn Clock>) -> Arc<Self> {
        let robot = Arc::new(Self {
            clock,
            input: OnceLock::new(),
            topics: Mutex::default(),
            subscribed: Mutex::default(),
            delays_s: Mutex::default(),
            messages: Mutex::default(),
            values: Mutex::default(),
        });
        tokio::spawn(robot.clone().keep_subscriptions_in_step());
        robot
    }

    async fn keep_subscriptions_in_step(self: Arc<Self>) {
        loop {
            if let Some(input) = self.input.get() {
                input.set_topics(self.topics.lock().values().cloned().collect());
                *self.subscribed.lock() = input.subscriptions().into_iter().map(|wanted| wanted.topic).collect();
            }
            pass(0.25).await;
        }
    }

    pub fn input(&self) -> &SensorInput {
        self.input.get().unwrap()
    }

    pub fn advertise(&self, topic: &str, type_name: &str) {
        let publishers =
            Some(Publishers { nodes: vec!["/driver".into()], qos: Qos { reliable: true, latched: false } });
        self.topics
            .lock()
            .insert(topic.into(), TopicInfo { name: topic.into(), type_name: type_name.into(), publishers });
    }

    pub fn withdraw(&self, topic: &str) {
        self.topics.lock().remove(topic);
    }

    pub fn is_subscribed(&self, topic: &str) -> bool {
        self.subscribed.lock().iter().any(|subscribed| subscribed == topic)
    }

    /// Publishes one message. As in DDS, it is lost unless the topic is subscribed to.
    pub fn publish(&self, topic: &str, message: SensorMessage, publisher: u128) {
        if !self.is_subscribed(topic) {
            return;
        }
        let (input, topic, time) = (self.input().clone(), topic.to_owned(), self.clock.now());
        let arrival = Arrival { time, sent_ns: Some(time.as_nanos()), publisher, sequence: None };
        let Some(delay_s) = self.delays_s.lock().get(&topic).copied() else {
            return input.receive(&topic, message, arrival);
        };
        tokio::spawn(async move {
            pass(delay_s).await;
            input.receive(&topic, message, arrival);
        });
    }

    /// From now on, a topic's messages take this long to arrive.
    pub fn delay(&self, topic: &str, seconds: f64) {
        self.delays_s.lock().insert(topic.into(), seconds);
    }

    /// Offers a message to whoever reads the topic.
    pub fn offer(&self, topic: &str, kind: MessageKind, message: SensorMessage) {
        self.advertise(topic, kind.type_name());
        self.messages.lock().insert(topic.into(), message);
    }

    pub fn offer_json(&self, topic: &str, type_name: &str, value: Value) {
        self.advertise(topic, type_name);
        self.values.lock().insert(topic.into(), value);
    }

    /// Publishes the robot's pose at 10 Hz, until the handle is aborted.
    pub fn place(self: &Arc<Self>, x: f64, y: f64) -> tokio::task::JoinHandle<()> {
        self.advertise("/tf", MessageKind::Tf.type_name());
        let robot = self.clone();
        tokio::spawn(async move {
            loop {
                let transform = StampedTransform {
                    parent: "map".into(),
                    child: "base_link".into(),
                    translation: [x, y, 0.0].into(),
                    rotation: Default::default(),
                    stamp_ns: Some(robot.clock.now().as_nanos() as u64),
                };
                robot.publish("/tf", SensorMessage::Transforms(vec![transform]), 1);
                pass(0.1).await;
            }
        })
    }

    /// Publishes a message at 10 Hz, made from the time.
    pub fn stream(
        self: &Arc<Self>,
        topic: &str,
        kind: MessageKind,
        make: impl Fn(Time) -> SensorMessage + Send + 'static,
    ) {
        self.advertise(topic, kind.type_name());
        let (robot, topic) = (self.clone(), topic.to_owned());
        tokio::spawn(async move {
            loop {
                robot.publish(&topic, make(robot.clock.now()), 1);
                pass(0.1).await;
            }
        });
    }

    /// Publishes static transforms from `base_link`.
    pub fn mount(self: &Arc<Self>, frames: &[(&str, DVec3, DQuat)]) {
        let link = |&(child, translation, rotation): &(&str, _, _)| StampedTransform {
            parent: "base_link".into(),
            child: child.into(),
            translation,
            rotation,
            stamp_ns: None,
        };
        let links: Vec<_> = frames.iter().map(link).collect();
        self.stream("/tf_static", MessageKind::Tf, move |_| SensorMessage::Transforms(links.clone()));
    }

    /// Publishes a transform that changes with the seconds from `START`.
    pub fn drive(
        self: &Arc<Self>,
        parent: &'static str,
        child: &'static str,
        pose: impl Fn(f64) -> (DVec3, DQuat) + Send + 'static,
    ) {
        self.stream("/tf", MessageKind::Tf, move |now| {
            let (translation, rotation) = pose(now.since(START).as_secs_f64());
            let stamp_ns = Some(now.as_nanos() as u64);
            SensorMessage::Transforms(vec![StampedTransform {
                parent: parent.into(),
                child: child.into(),
                translation,
                rotation,
                stamp_ns,
            }])
        });
    }

    /// A driver that publishes a frame at 10 Hz.
    pub fn camera(self: &Arc<Self>, topic: &str, frame: Frame) -> Camera {
        let is_raw = matches!(frame.layout, Layout::Raw(_));
        self.advertise(topic, if is_raw { MessageKind::Image } else { MessageKind::CompressedImage }.type_name());
        let state = CameraState { frames: Box::new(move |_, _| frame.clone()), hz: 10.0, is_running: true };
        let camera = Camera { robot: self.clone(), topic: topic.into(), state: Arc::new(Mutex::new(state)) };
        tokio::spawn(camera.clone().keep_publishing());
        camera
    }

    async fn read<T: Clone>(&self, from: &Mutex<HashMap<String, T>>, topic: &Topic) -> Result<Reading<T>, ReadError> {
        let message = from.lock().get(&topic.name).cloned();
        let Some(message) = message else {
            pass(6.0).await;
            return Err(ReadError::Silent { topic: topic.name.clone(), waited: Duration::from_secs(6) });
        };
        Ok(Reading { message, time: Some(self.clock.now()), latched: false })
    }
}

#[async_trait]
impl Source for Robot {
    fn connect(&self, input: SensorInput) {
        assert!(self.input.set(input).is_ok());
    }

    async fn read_json(&self, topic: &Topic) -> Result<Reading<Value>, ReadError> {
        self.read(&self.values, topic).await
    }

    async fn read_message(&self, topic: &Topic, _: MessageKind) -> Result<Reading<SensorMessage>, ReadError> {
        self.read(&self.messages, topic).await
    }
}

#[derive(Clone)]
pub struct Camera {
    robot: Arc<Robot>,
    topic: String,
    state: Arc<Mutex<CameraState>>,
}

struct CameraState {
    frames: Box<dyn FnMut(u64, Time) -> Frame + Send>,
    hz: f64,
    is_running: bool,
}

impl Camera {
    /// Like a lazy driver, it makes frames only while it is subscribed to.
    async fn keep_publishing(self) {
        let publisher = Arc::as_ptr(&self.state).addr() as u128;
        for number in 0.. {
            while !(self.state.lock().is_running && self.robot.is_subscribed(&self.topic)) {
                pass(0.05).await;
            }
            let frame = (self.state.lock().frames)(number, self.robot.clock.now());
            self.robot.publish(&self.topic, SensorMessage::Frame(frame), publisher);
            let period = 1.0 / self.state.lock().hz;
            pass(period).await;
        }
    }

    pub fn show(&self, frame: Frame) {
        self.show_each(move |_, _| frame.clone());
    }

    /// Makes each frame from its number and the time.
    pub fn show_each(&self, frames: impl FnMut(u64, Time) -> Frame + Send + 'static) {
        self.state.lock().frames = Box::new(frames);
    }

    pub fn set_rate(&self, hz: f64) {
        self.state.lock().hz = hz;
    }

    /// Stays in the graph, like a driver that has hung.
    pub fn hang(&self) {
        self.state.lock().is_running = false;
    }

    pub fn resume(&self) {
        self.state.lock().is_running = true;
    }

    pub fn unplug(&self) {
        self.hang();
        self.robot.withdraw(&self.topic);
    }
}
