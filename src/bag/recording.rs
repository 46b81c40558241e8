//! The sensors as they were at a moment of a bag.
//!
//! They are a fresh [`SensorInput`] that is fed the few messages which a live node would still be
//! using then. So cameras are found, paired, turned and called stale by the same code as on a robot.

use std::sync::Arc;
use std::time::Duration;

use super::source::BagSource;
use super::storage::{Take, Verify};
use super::{Bag, EARLIEST, Listed, Loss};
use crate::clock::{Clock, ManualClock, Time};
use crate::frame::{Channel, Frame};
use crate::sensors::conventions::ImageTopic;
use crate::sensors::wait::MAX_DELAY;
use crate::sensors::{
    Arrival, CameraFrame, CameraStatus, MessageKind, Publishers, Qos, SensorInput, SensorMessage, SensorSettings,
    Subscription, TopicInfo,
};

/// How long the sensors seem to have been running: enough for a silent topic to be given up.
const LEAD_IN: Duration = Duration::from_secs(2);
/// How far back TF is read, before the moment or before a slow camera's frame.
const TF_LEAD_IN: Duration = Duration::from_millis(2500);
/// A camera whose last frame is older than this is stale, and needs no TF.
const SLOWEST_CAMERA: Duration = Duration::from_secs(20);
/// Enough to tell a camera's rate, and whether its sensor has noise.
const FRAMES: usize = 4;
/// For a topic that sends its static transforms over and over, only so many of each end are read.
const TRANSFORMS: usize = 64;
/// As many as a `VideoFrame` can hold.
const MAX_PACKETS: usize = 1000;
/// A recorder takes about this long to subscribe to its topics.
const START_UP: Duration = Duration::from_secs(1);
/// TF and range data that go with a frame can come this much after it.
const RANGE_DELAY: Duration = Duration::from_millis(300);

/// A bag, with the settings by which its sensors are read.
pub struct Recording {
    pub bag: Arc<Bag>,
    pub(super) settings: SensorSettings,
}

impl Recording {
    pub fn new(bag: Arc<Bag>, mut settings: SensorSettings) -> Self {
        settings.cameras.is_recorded = true;
        // A bag of one robot has its TF wherever that robot did.
        let namespaces: Vec<_> = bag.topics.keys().filter_map(|topic| topic.strip_suffix("/tf")).collect();
        if let ([only], "/") = (&namespaces[..], settings.cameras.namespace.as_str()) {
            settings.own_tf = ["tf", "tf_static"].map(|name| format!("{only}/{name}"));
        }
        Self { bag, settings }
    }

    /// Names the keyframes that this bag gives under these settings.
    pub fn fingerprint(&self) -> u64 {
        let SensorSettings { cameras, robot_frame, turns, own_tf, access, .. } = &self.settings;
        let allowed: Vec<_> = self.bag.topics.keys().filter(|topic| access.allows(topic)).collect();
        let settings = format!("{:?}", (&cameras.namespace, &cameras.topics, robot_frame, turns, own_tf, allowed));
        xxhash_rust::xxh3::xxh3_64_with_seed(settings.as_bytes(), self.bag.fingerprint)
    }

    /// A moment at the very start is moved on until each sensor that starts with the bag has been heard.
    pub fn first_usable(&self, time: Time) -> Time {
        let start = self.bag.start();
        let is_sensor = |name: &&String| MessageKind::of(&self.bag.topics[*name].type_name).is_some();
        let first = |topic: &String| self.bag.list(topic, start..=start + START_UP, Take::First(1)).pop();
        self.bag.topics.keys().filter(is_sensor).filter_map(first).map(Listed::time).fold(time, Time::max)
    }

    /// The sensors at a moment. It blocks.
    pub fn sensors_at(&self, time: Time) -> SensorInput {
        self.load_with_tf(time, None)
    }

    /// The sensors just after a frame was taken, with the depth and the clouds nearest to it. It blocks.
    pub fn sensors_to_measure(&self, frame_time: Time) -> SensorInput {
        self.load_with_tf(frame_time + RANGE_DELAY, Some(frame_time))
    }

    fn load_with_tf(&self, now: Time, measured: Option<Time>) -> SensorInput {
        let (sensors, _) = self.load(self.settings.clone(), now, measured);
        self.catch_up_tf(&sensors, now);
        sensors
    }

    /// Reads on in TF for as long as a live node would wait for it. It returns up to when TF has been fed.
    pub(super) fn catch_up_tf(&self, sensors: &SensorInput, mut fed_until: Time) -> Time {
        let newest = |camera: CameraStatus| sensors.cameras.current(Some(&camera.topic)).ok();
        let frames: Vec<_> = sensors.cameras.status().into_iter().filter_map(newest).collect();
        let is_behind =
            |frame: &CameraFrame| sensors.robot.transforms.is_behind(&frame.frame.header.frame_id, frame.moment());
        let is_tf = |wanted: &Subscription| wanted.topic == sensors.tf_topics()[0];
        let Some(tf) = frames.iter().any(is_behind).then(|| sensors.subscriptions().into_iter().find(is_tf)).flatten()
        else {
            return fed_until;
        };
        let later =
            self.bag.list(&tf.topic, fed_until + Duration::from_nanos(1)..=sensors.clock.now() + MAX_DELAY, Take::All);
        for messages in later.chunk_by(|a, b| a.time() == b.time()).take_while(|_| frames.iter().any(is_behind)) {
            fed_until = messages[0].time();
            self.feed(sensors, &tf, messages.to_vec());
        }
        fed_until
    }

    pub(super) fn load(
        &self,
        settings: SensorSettings,
        now: Time,
        measured: Option<Time>,
    ) -> (SensorInput, Arc<ManualClock>) {
        let manual = Arc::new(ManualClock::at(now - LEAD_IN));
        let clock: Arc<dyn Clock> = manual.clone();
        let source =
            BagSource { bag: self.bag.clone(), clock: clock.clone(), access: Arc::new(settings.access.clone()) };
        let sensors = SensorInput::new(settings, &clock, Arc::new(source));
        sensors.set_topics(self.topic_infos());
        if measured.is_some() {
            sensors.robot.clouds.want();
        }
        let mut fed = Vec::new();
        let mut wanted = sensors.subscriptions();
        manual.advance_to(now);
        // What one round feeds can make the sensors want more, such as a camera's depth.
        while !wanted.is_empty() {
            // TF goes first, as it decides how frames are turned.
            wanted.sort_by_key(|subscription| subscription.kind != MessageKind::Tf);
            for subscription in &wanted {
                if !fed.contains(&subscription.topic) {
                    fed.push(subscription.topic.clone());
                    let messages = self.messages_for(subscription, &wanted, &sensors, measured);
                    self.feed(&sensors, subscription, messages);
                }
            }
            wanted = sensors.subscriptions();
            wanted.retain(|subscription| !fed.contains(&subscription.topic));
        }
        (sensors, manual)
    }

    pub(super) fn feed(
        &self,
        sensors: &SensorInput,
        Subscription { topic, kind, .. }: &Subscription,
        messages: Vec<Listed>,
    ) {
        for listed in messages {
            if let Some(message) = self.bag.decode_or_note(topic, *kind, listed) {
                sensors.receive(
                    topic,
                    message,
                    Arrival { time: listed.time(), sent_ns: None, publisher: 0, sequence: None },
                );
            }
        }
    }

    fn topic_infos(&self) -> Vec<TopicInfo> {
        let info = |topic: &super::TopicDescription| TopicInfo {
            name: topic.name.clone(),
            type_name: topic.type_name.clone(),
            publishers: Some(Publishers { nodes: Vec::new(), qos: Qos { reliable: true, latched: false } }),
        };
        self.bag.topics.values().map(info).collect()
    }

    /// The messages of one subscription that still matter, in the order in which to feed them.
    fn messages_for(
        &self,
        subscription: &Subscription,
        all: &[Subscription],
        sensors: &SensorInput,
        measured: Option<Time>,
    ) -> Vec<Listed> {
        let (bag, topic, now) = (&self.bag, subscription.topic.as_str(), sensors.clock.now());
        let is_depth = || subscription.kind.is_camera() && ImageTopic::parse(topic).channel() == Channel::Depth;
        match (subscription.kind, measured) {
            (MessageKind::Tf, _) if topic == sensors.tf_topics()[1] => {
                // Those that were recorded later hold too, unless an earlier one says otherwise.
                let mut messages = bag.next(topic, now, TRANSFORMS);
                messages.reverse();
                messages.extend(bag.list(topic, EARLIEST..=now, Take::First(TRANSFORMS)));
                messages.extend(bag.last(topic, now, TRANSFORMS));
                messages
            }
            (MessageKind::Tf, _) => {
                let cameras = all.iter().filter(|other| other.kind.is_camera());
                let oldest = cameras.filter_map(|camera| self.last_exposure(camera, now)).fold(now, Time::min);
                let recent = bag.list(topic, oldest - TF_LEAD_IN..=now, Take::All);
                if recent.is_empty() { bag.last(topic, now, TRANSFORMS) } else { recent }
            }
            (MessageKind::CameraInfo, Some(time)) => {
                [bag.last(topic, time, TRANSFORMS), bag.next(topic, time, FRAMES)].concat()
            }
            (MessageKind::CameraInfo, None) => {
                bag.last(topic, now, 1).pop().or_else(|| bag.next(topic, now, 1).pop()).into_iter().collect()
            }
            (MessageKind::PointCloud, Some(time)) => {
                let around = [bag.last(topic, time, 1), bag.next(topic, time, 1)].concat();
                around.into_iter().min_by_key(|cloud| cloud.time().abs_diff(time)).into_iter().collect()
            }
            (_, Some(time)) if is_depth() => [bag.last(topic, time, 2), bag.next(topic, time, 1)].concat(),
            (kind, _) if kind.is_camera() => self.frames_for(subscription, now),
            // Grids are read only when a tool asks.
            _ => Vec::new(),
        }
    }

    pub(super) fn frame(&self, Subscription { topic, kind, .. }: &Subscription, listed: Listed) -> Option<Frame> {
        match self.bag.decode_or_note(topic, *kind, listed)? {
            SensorMessage::Frame(frame) => Some(frame),
            _ => None,
        }
    }

    /// When a camera's last frame was taken. A driver that lags sends it seconds later.
    fn last_exposure(&self, camera: &Subscription, now: Time) -> Option<Time> {
        let last = self.bag.list(&camera.topic, now - SLOWEST_CAMERA..=now, Take::Last(1)).pop()?;
        let stamp = self.frame(camera, last).map(|frame| Time::from_nanos(frame.header.stamp_ns));
        Some(stamp.filter(|stamp| (last.time() - SLOWEST_CAMERA..last.time()).contains(stamp)).unwrap_or(last.time()))
    }

    fn frames_for(&self, camera: &Subscription, now: Time) -> Vec<Listed> {
        let last = self.bag.list(&camera.topic, self.bag.start()..=now, Take::Last(FRAMES));
        let earlier = match last.last().and_then(|&newest| self.frame(camera, newest)) {
            Some(newest) if newest.is_video_packet() => self.packets_since_keyframe(camera, now),
            Some(newest) => self.frames_before_repeats(camera, &newest, &last).unwrap_or_default(),
            None => Vec::new(),
        };
        let mut frames = Take::All.apply([earlier, last].concat());
        frames.dedup();
        frames
    }

    fn packets_since_keyframe(&self, camera: &Subscription, now: Time) -> Vec<Listed> {
        let packets = self.bag.last(&camera.topic, now, MAX_PACKETS);
        let keyframe =
            packets.iter().rposition(|&packet| self.frame(camera, packet).is_some_and(|frame| frame.stands_alone()));
        // Some encoders send their parameter sets only at the start.
        let first = self.bag.list(&camera.topic, EARLIEST..=now, Take::First(2));
        [&first, &packets[keyframe.unwrap_or(packets.len())..]].concat()
    }

    /// If a camera repeats its frame, those from just before it began to tell whether it is frozen.
    fn frames_before_repeats(&self, camera: &Subscription, newest: &Frame, last: &[Listed]) -> Option<Vec<Listed>> {
        let mut same = last.iter().copied().nth_back(1)?;
        let before = self.frame(camera, same).filter(|before| before.data.0 == newest.data.0)?;
        // If the stamp is repeated too, what matters is whether that used to advance.
        let is_repeated_whole = before.header == newest.header;
        let is_copy =
            |frame: Frame| frame.data.0 == newest.data.0 && (!is_repeated_whole || frame.header == newest.header);
        let is_same = |listed| self.frame(camera, listed).is_some_and(is_copy);
        let first = self.bag.list(&camera.topic, self.bag.start()..=same.time(), Take::First(1)).pop()?;
        let mut different = Some(first).filter(|&listed| !is_same(listed))?.time();
        while same.time().since(different) > Duration::from_millis(1) {
            let middle = different + same.time().since(different) / 2;
            match self.bag.list(&camera.topic, different..=middle, Take::Last(1)).pop() {
                Some(listed) if is_same(listed) => same = listed,
                _ => different = middle,
            }
        }
        Some(self.bag.last(&camera.topic, same.time(), FRAMES))
    }
}

impl Bag {
    pub(super) fn decode(&self, kind: MessageKind, listed: Listed) -> anyhow::Result<SensorMessage> {
        // Damaged pixels still decode. A frame fills much of its chunk, so verifying that costs little.
        let verify = if kind.is_camera() { Verify::Always } else { Verify::IfFree };
        Ok(SensorMessage::from_cdr(kind, &self.read(listed, verify)?)?)
    }

    pub(super) fn decode_or_note(&self, topic: &str, kind: MessageKind, listed: Listed) -> Option<SensorMessage> {
        let note = |error: &anyhow::Error| {
            let text = format!("some messages of {topic} cannot be read: {error:#}");
            self.losses.add(Loss { topic: Some(topic.to_owned()), span: Some(listed.time()..=listed.time()), text });
        };
        self.decode(kind, listed).inspect_err(note).ok()
    }
}
