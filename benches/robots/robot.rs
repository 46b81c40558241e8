//! A robot on controlled time, as the engine's source: the graph, subscriptions and clocks.
//! `drivers` has what its sensors send.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use glam::DVec3;
use lookout::clock::{Clock, Time};
use lookout::sensors::{
    Arrival, MessageKind, Publishers, Qos, ReadError, Reading, SensorInput, SensorMessage, Source, Topic, TopicInfo,
};
use parking_lot::Mutex;

use crate::design::{Design, Stamps};
use crate::faults::{Fault, ONSET_S};
use crate::optics::Optics;
use crate::random::Random;
use crate::world::World;

pub const START: Time = Time::from_nanos(1_800_000_000_000_000_000);

/// All that a seed makes.
#[derive(Debug)]
pub struct Scenario {
    pub seed: u64,
    pub world: World,
    pub design: Design,
    pub faults: Vec<Fault>,
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        let mut world = World::new(&mut Random::new(seed, "world"));
        let mut design = Design::new(&mut Random::new(seed, "design"));
        let faults = Fault::draw(&mut design, &mut world, &mut Random::new(seed, "faults"));
        Self { seed, world, design, faults }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// The figure of a fault, if the robot has that fault.
    pub fn figure<T>(&self, of: impl Fn(Fault) -> Option<T>) -> Option<T> {
        self.faults.iter().copied().find_map(of)
    }

    /// The stamp of what happened this many seconds after the start.
    pub fn stamp(&self, seconds: f64) -> i64 {
        match self.design.clock {
            Stamps::Wall => START.as_nanos() + (seconds * 1e9) as i64,
            Stamps::Other { .. } if self.has(Fault::ClockIsSetBack) && seconds >= ONSET_S => {
                ((seconds - ONSET_S + 1.0) * 1e9) as i64
            }
            Stamps::Other { start_s, speed } => (start_s * 1e9) as i64 + (seconds * speed * 1e9) as i64,
            Stamps::Zero => 0,
        }
    }
}

/// What really was in a picture.
#[derive(Debug, Clone, Copy)]
pub struct Exposure {
    /// Which of the robot's cameras took it, if any did.
    pub camera: Option<usize>,
    pub seconds: f64,
    pub optics: Optics,
}

/// What the sensors really saw, for the judge.
#[derive(Default)]
pub struct Log {
    /// By the number that is written in each picture.
    pub exposures: Vec<Exposure>,
    /// The time of each cloud, and its returns in the room.
    pub clouds: Vec<(f64, Vec<DVec3>)>,
    /// When a scanner was last read.
    pub scan_read_s: f64,
}

pub struct Robot {
    pub scenario: Scenario,
    pub log: Mutex<Log>,
    clock: Arc<dyn Clock>,
    input: Mutex<Option<SensorInput>>,
    topics: Mutex<BTreeMap<String, TopicInfo>>,
    subscribed: Mutex<HashSet<String>>,
    /// What each publisher keeps for new subscribers.
    latched: Mutex<Vec<(String, u128, SensorMessage)>>,
}

pub async fn pass(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds.max(0.0))).await;
}

impl Robot {
    pub fn new(scenario: Scenario, clock: Arc<dyn Clock>) -> Arc<Self> {
        let (topics, subscribed, latched) = Default::default();
        Arc::new(Self { scenario, log: Mutex::default(), clock, input: Mutex::default(), topics, subscribed, latched })
    }

    /// The seconds since the start.
    pub fn now(&self) -> f64 {
        self.clock.now().since(START).as_secs_f64()
    }

    pub fn input(&self) -> SensorInput {
        self.input.lock().clone().expect("the engine has connected")
    }

    /// The engine's sensors and their source hold each other, so neither is freed until this is called.
    pub fn disconnect(&self) {
        self.input.lock().take();
    }

    /// Keeps the subscriptions in step with what the engine wants, as the node does.
    pub async fn follow_subscriptions(self: Arc<Self>) {
        loop {
            self.input().set_topics(self.topics.lock().values().cloned().collect());
            let wanted = self.input().subscriptions().into_iter().map(|subscription| subscription.topic).collect();
            let before = std::mem::replace(&mut *self.subscribed.lock(), wanted);
            for (topic, publisher, message) in self.latched.lock().iter().filter(|(topic, ..)| !before.contains(topic))
            {
                self.publish(topic, *publisher, || message.clone());
            }
            pass(0.25).await;
        }
    }

    pub fn advertise(&self, topic: &str, kind: MessageKind) {
        let mut topics = self.topics.lock();
        let info = topics.entry(topic.into()).or_insert_with(|| TopicInfo {
            name: topic.into(),
            type_name: kind.type_name().into(),
            publishers: Some(Publishers { nodes: Vec::new(), qos: Qos { reliable: true, latched: false } }),
        });
        let nodes = &mut info.publishers.as_mut().expect("it was just given some").nodes;
        nodes.push(format!("/driver{}", nodes.len()));
    }

    pub fn latch(&self, topic: &str, kind: MessageKind, publisher: u128, message: SensorMessage) {
        self.advertise(topic, kind);
        self.latched.lock().push((topic.into(), publisher, message));
    }

    /// Like a lazy driver, it makes the message only if the topic is subscribed to.
    pub fn publish(&self, topic: &str, publisher: u128, make: impl FnOnce() -> SensorMessage) {
        if self.subscribed.lock().contains(topic) {
            let time = self.clock.now();
            self.input().receive(
                topic,
                make(),
                Arrival { time, sent_ns: Some(time.as_nanos()), publisher, sequence: None },
            );
        }
    }

    /// Calls `send` at a rate, first at `first_s`, with the time.
    pub fn every(self: &Arc<Self>, hz: f64, first_s: f64, mut send: impl FnMut(&Self, f64) + Send + 'static) {
        let robot = self.clone();
        tokio::spawn(async move {
            for count in 0.. {
                let due = first_s + f64::from(count) / hz;
                pass(due - robot.now()).await;
                send(&robot, due);
            }
        });
    }
}

#[async_trait]
impl Source for Robot {
    fn connect(&self, input: SensorInput) {
        *self.input.lock() = Some(input);
    }

    async fn read_json(&self, topic: &Topic) -> Result<Reading<serde_json::Value>, ReadError> {
        Err(ReadError::failed(topic, "the judge reads no topic as JSON"))
    }

    async fn read_message(&self, topic: &Topic, _: MessageKind) -> Result<Reading<SensorMessage>, ReadError> {
        // As on a robot, a read waits for the next message.
        pass(0.02).await;
        let Some(scan) = crate::drivers::scanner::read(self, &topic.name) else {
            pass(6.0).await;
            return Err(ReadError::Silent { topic: topic.name.clone(), waited: Duration::from_secs(6) });
        };
        Ok(Reading { message: SensorMessage::Scan(scan), time: Some(self.clock.now()), latched: false })
    }
}
