//! Rebuilds the sensors as they were at a moment of a bag.
//!
//! A [`Recording`] makes a fresh [`SensorInput`], and feeds it the few messages that a live node would still be using
//! at that moment. So the same code as on a robot finds the cameras, pairs them, turns their frames and decides whether
//! they are stale.

use std::sync::Arc;
use std::time::Duration;

use super::file_format::{Take, Verify};
use super::source::BagSource;
use super::{Bag, EARLIEST, ListedMessage, Loss};
use crate::clock::{Clock, ManualClock, Time};
use crate::frame::{Channel, Frame, VideoStream};
use crate::sensors::conventions::ImageTopic;
use crate::sensors::wait::MAX_DELAY;
use crate::sensors::{
    Arrival, CameraFrame, CameraStatus, MessageKind, Publishers, Qos, SensorInput, SensorMessage, SensorSettings,
    Subscription, TopicInfo,
};

/// The sensors are created this long before the wanted moment, so that their timeouts for silent topics have expired.
const LEAD_IN: Duration = Duration::from_secs(2);
/// How much TF history is read before the oldest of the cameras' current frames.
const TF_LEAD_IN: Duration = Duration::from_millis(2500);
/// The same with private places. TF must then also clear the video packets since the last keyframe.
const PRIVATE_TF_LEAD_IN: Duration = Duration::from_secs(20);
/// A camera whose last frame is older than this is stale, and needs no TF.
const MAX_FRAME_AGE: Duration = Duration::from_secs(20);
/// How many frames of each camera are fed: enough to tell its rate, and whether its sensor has noise.
const RECENT_FRAMES: usize = 4;
/// How many TF or calibration messages are read in one go. Some publishers repeat their static transforms throughout a
/// bag, and reading them all would be slow.
const MAX_MESSAGES: usize = 64;
/// A recorder takes about this long to subscribe to its topics.
const RECORDER_START_UP: Duration = Duration::from_secs(1);
/// TF and range data that go with a frame can come this much after it.
const RANGE_DELAY: Duration = Duration::from_millis(300);

/// A bag, with the settings by which its sensors are read.
pub struct Recording {
    pub bag: Arc<Bag>,
    pub(super) settings: SensorSettings,
}

impl Recording {
    /// Adapts the settings to the bag.
    pub fn new(bag: Arc<Bag>, mut settings: SensorSettings) -> Self {
        settings.cameras.is_recorded = true;
        // If the bag has exactly one `tf` topic and no namespace is configured, use that topic, whatever its namespace.
        let namespaces: Vec<_> = bag.topics.keys().filter_map(|topic| topic.strip_suffix("/tf")).collect();
        if let ([only], "/") = (&namespaces[..], settings.cameras.namespace.as_str()) {
            settings.own_tf = ["tf", "tf_static"].map(|name| format!("{only}/{name}"));
        }
        Self { bag, settings }
    }

    /// A hash of the bag and of the settings that affect its keyframes. It is the key under which those are cached.
    pub fn fingerprint(&self) -> u64 {
        let SensorSettings { cameras, robot_frame, turns, own_tf, access, places, .. } = &self.settings;
        let allowed: Vec<_> = self.bag.topics.keys().filter(|topic| access.allows(topic)).collect();
        let settings = format!("{:?}", (&cameras.namespace, &cameras.topics, robot_frame, turns, own_tf, allowed));
        let private: Vec<_> = places.all.iter().filter(|place| place.is_private).collect();
        let settings =
            if places.all.is_empty() { settings } else { format!("{settings}{:?}", (&places.frame, private)) };
        xxhash_rust::xxh3::xxh3_64_with_seed(settings.as_bytes(), self.bag.fingerprint)
    }

    /// Moves a moment at the very start of the bag forward, until every sensor that is recorded from the start has sent
    /// its first message. Later moments are returned unchanged.
    pub fn after_start_up(&self, time: Time) -> Time {
        let start = self.bag.start();
        let mut usable = time;
        for (name, topic) in &self.bag.topics {
            let is_sensor = MessageKind::of(&topic.type_name).is_some();
            if is_sensor
                && let Some(first) = self.bag.list(name, start..=start + RECORDER_START_UP, Take::First(1)).pop()
            {
                usable = usable.max(first.time());
            }
        }
        usable
    }

    /// The sensors at a moment. This blocks while it reads the bag.
    pub fn sensors_at(&self, time: Time) -> SensorInput {
        self.load_with_tf(time, None)
    }

    /// The sensors just after a frame was taken, with the depth frames and point clouds nearest to that frame. This
    /// blocks while it reads the bag.
    pub fn sensors_to_measure(&self, frame_time: Time) -> SensorInput {
        self.load_with_tf(frame_time + RANGE_DELAY, Some(frame_time))
    }

    fn load_with_tf(&self, now: Time, measured_at: Option<Time>) -> SensorInput {
        let (sensors, _) = self.load(self.settings.clone(), now, measured_at);
        self.catch_up_tf(&sensors, now);
        // This gives the cameras' status its cause, if the robot is in a private place.
        sensors.withheld();
        sensors
    }

    /// If TF has not yet reached some camera's newest frame, feeds later TF messages until it has. This reads ahead of
    /// the clock only as far as a live node would wait. Returns the time up to which TF has been fed.
    pub(super) fn catch_up_tf(&self, sensors: &SensorInput, mut fed_until: Time) -> Time {
        let newest = |camera: CameraStatus| sensors.cameras.current(Some(&camera.topic)).ok();
        let frames: Vec<_> = sensors.cameras.status().into_iter().filter_map(newest).collect();
        let is_behind =
            |frame: &CameraFrame| sensors.robot.transforms.is_behind(&frame.frame.header.frame_id, frame.moment());
        let needs_more = || frames.iter().any(is_behind) || sensors.robot.privacy.is_holding();
        if !needs_more() {
            return fed_until;
        }
        let is_tf = |wanted: &Subscription| wanted.topic == sensors.tf_topics()[0];
        let Some(tf) = sensors.subscriptions().into_iter().find(is_tf) else { return fed_until };
        let ahead = fed_until + Duration::from_nanos(1)..=sensors.clock.now() + MAX_DELAY;
        let later = self.bag.list(&tf.topic, ahead, Take::All);
        // Messages with the same time are fed together, because the next call starts after `fed_until`.
        for messages in later.chunk_by(|a, b| a.time() == b.time()) {
            if !needs_more() {
                break;
            }
            fed_until = messages[0].time();
            self.feed(sensors, &tf, messages.to_vec());
        }
        fed_until
    }

    /// Creates sensors on a manual clock that stands at `now`, and feeds them what they subscribe to. `measured_at` is
    /// the time of a frame in which distances will be measured, for which depth and point clouds are fed too.
    pub(super) fn load(
        &self,
        settings: SensorSettings,
        now: Time,
        measured_at: Option<Time>,
    ) -> (SensorInput, Arc<ManualClock>) {
        let manual = Arc::new(ManualClock::at(now - LEAD_IN));
        let clock: Arc<dyn Clock> = manual.clone();
        let source =
            BagSource { bag: self.bag.clone(), clock: clock.clone(), access: Arc::new(settings.access.clone()) };
        let sensors = SensorInput::new(settings, &clock, Arc::new(source));
        sensors.set_topics(self.topic_infos());
        if measured_at.is_some() {
            sensors.robot.clouds.want();
        }
        let mut fed = Vec::new();
        let mut wanted = sensors.subscriptions();
        manual.advance_to(now);
        // Feeding can make the sensors subscribe to more topics, such as a camera's depth, so repeat until none is new.
        while !wanted.is_empty() {
            // TF goes first, as it decides how frames are turned.
            wanted.sort_by_key(|subscription| subscription.kind != MessageKind::Tf);
            for subscription in &wanted {
                if !fed.contains(&subscription.topic) {
                    fed.push(subscription.topic.clone());
                    let messages = self.messages_for(subscription, &wanted, &sensors, measured_at);
                    self.feed(&sensors, subscription, messages);
                }
            }
            wanted = sensors.subscriptions();
            wanted.retain(|subscription| !fed.contains(&subscription.topic));
        }
        (sensors, manual)
    }

    /// Decodes messages and hands them to the sensors, as if each arrived when it was recorded.
    pub(super) fn feed(
        &self,
        sensors: &SensorInput,
        Subscription { topic, kind, .. }: &Subscription,
        messages: Vec<ListedMessage>,
    ) {
        for listed in messages {
            if let Some(message) = self.bag.decode_or_record_loss(topic, *kind, listed) {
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
        measured_at: Option<Time>,
    ) -> Vec<ListedMessage> {
        let (bag, topic, now) = (&self.bag, subscription.topic.as_str(), sensors.clock.now());
        let is_depth = || subscription.kind.is_camera() && ImageTopic::parse(topic).channel() == Channel::Depth;
        match (subscription.kind, measured_at) {
            (MessageKind::Tf, _) if topic == sensors.tf_topics()[1] => {
                // Static transforms are valid at any time, so even those recorded after `now` are fed. They go first,
                // in reverse, so that the ones recorded earlier overwrite them.
                let mut messages = bag.next(topic, now, MAX_MESSAGES);
                messages.reverse();
                messages.extend(bag.list(topic, EARLIEST..=now, Take::First(MAX_MESSAGES)));
                messages.extend(bag.last(topic, now, MAX_MESSAGES));
                messages
            }
            (MessageKind::Tf, _) => {
                let cameras = all.iter().filter(|other| other.kind.is_camera());
                let oldest = cameras.filter_map(|camera| self.last_exposure(camera, now)).fold(now, Time::min);
                let lead_in = if self.settings.places.has_private() { PRIVATE_TF_LEAD_IN } else { TF_LEAD_IN };
                let recent = bag.list(topic, oldest - lead_in..=now, Take::All);
                if recent.is_empty() { bag.last(topic, now, MAX_MESSAGES) } else { recent }
            }
            (MessageKind::CameraInfo, Some(time)) => {
                [bag.last(topic, time, MAX_MESSAGES), bag.next(topic, time, RECENT_FRAMES)].concat()
            }
            (MessageKind::CameraInfo, None) => {
                let last = bag.last(topic, now, 1);
                if last.is_empty() { bag.next(topic, now, 1) } else { last }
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

    pub(super) fn frame(
        &self,
        Subscription { topic, kind, .. }: &Subscription,
        listed: ListedMessage,
    ) -> Option<Frame> {
        match self.bag.decode_or_record_loss(topic, *kind, listed)? {
            SensorMessage::Frame(frame) => Some(frame),
            _ => None,
        }
    }

    /// When a camera's last frame was taken, which with a lagging driver is seconds before it was recorded. We use the
    /// frame's stamp if that is plausible, and otherwise the time of recording.
    fn last_exposure(&self, camera: &Subscription, now: Time) -> Option<Time> {
        let last = self.bag.list(&camera.topic, now - MAX_FRAME_AGE..=now, Take::Last(1)).pop()?;
        let stamp = self.frame(camera, last).map(|frame| Time::from_nanos(frame.header.stamp_ns));
        let plausible = last.time() - MAX_FRAME_AGE..last.time();
        match stamp {
            Some(stamp) if plausible.contains(&stamp) => Some(stamp),
            _ => Some(last.time()),
        }
    }

    /// A camera's last few frames, plus the earlier ones that are needed to decode a video or to detect a frozen
    /// camera.
    fn frames_for(&self, camera: &Subscription, now: Time) -> Vec<ListedMessage> {
        let last = self.bag.list(&camera.topic, self.bag.start()..=now, Take::Last(RECENT_FRAMES));
        let earlier = match last.last().and_then(|&newest| self.frame(camera, newest)) {
            Some(newest) if newest.is_video_packet() => self.packets_since_keyframe(camera, now),
            Some(newest) => self.frames_before_repeats(camera, &newest, &last).unwrap_or_default(),
            None => Vec::new(),
        };
        let mut frames = Take::All.apply([earlier, last].concat());
        frames.dedup();
        frames
    }

    fn packets_since_keyframe(&self, camera: &Subscription, now: Time) -> Vec<ListedMessage> {
        let packets = self.bag.last(&camera.topic, now, VideoStream::MAX_PACKETS);
        let keyframe =
            packets.iter().rposition(|&packet| self.frame(camera, packet).is_some_and(|frame| frame.stands_alone()));
        // Some encoders send their parameter sets only at the start.
        let first = self.bag.list(&camera.topic, EARLIEST..=now, Take::First(2));
        [&first, &packets[keyframe.unwrap_or(packets.len())..]].concat()
    }

    /// If the camera is repeating one frame, returns the last few frames up to the first copy. The sensors need those
    /// to tell a camera that has frozen from one whose picture never changed. `None` if the last two frames differ, or
    /// if the camera has sent this frame from the start.
    fn frames_before_repeats(
        &self,
        camera: &Subscription,
        newest: &Frame,
        last: &[ListedMessage],
    ) -> Option<Vec<ListedMessage>> {
        let mut same = last.iter().copied().nth_back(1)?;
        let before = self.frame(camera, same).filter(|before| before.data.0 == newest.data.0)?;
        // If the header is repeated too, look for the last frame that differed in either its pixels or its header.
        let is_repeated_whole = before.header == newest.header;
        let is_copy =
            |frame: Frame| frame.data.0 == newest.data.0 && (!is_repeated_whole || frame.header == newest.header);
        let is_same = |listed| self.frame(camera, listed).is_some_and(is_copy);
        let first = self.bag.list(&camera.topic, self.bag.start()..=same.time(), Take::First(1)).pop()?;
        if is_same(first) {
            return None;
        }
        // Binary search, by time, for the first copy.
        let mut different = first.time();
        while same.time().since(different) > Duration::from_millis(1) {
            let middle = different + same.time().since(different) / 2;
            match self.bag.list(&camera.topic, different..=middle, Take::Last(1)).pop() {
                Some(listed) if is_same(listed) => same = listed,
                _ => different = middle,
            }
        }
        Some(self.bag.last(&camera.topic, same.time(), RECENT_FRAMES))
    }
}

impl Bag {
    pub(super) fn decode(
        &self,
        topic: &str,
        kind: MessageKind,
        listed: ListedMessage,
    ) -> anyhow::Result<SensorMessage> {
        // Only the checksum reveals damaged pixels, as they still decode. A frame fills much of its chunk, so reading
        // the rest of the chunk to verify it costs little.
        let verify = if kind.is_camera() { Verify::Always } else { Verify::IfCompressed };
        let (topic, bytes) = (&self.topics[topic], self.read(listed, verify)?);
        match topic.foxglove {
            Some(schema) => schema.decode(&topic.encoding, bytes).map(SensorMessage::Frame),
            None => Ok(SensorMessage::from_cdr(kind, &bytes)?),
        }
    }

    pub(super) fn decode_or_record_loss(
        &self,
        topic: &str,
        kind: MessageKind,
        listed: ListedMessage,
    ) -> Option<SensorMessage> {
        match self.decode(topic, kind, listed) {
            Ok(message) => Some(message),
            Err(error) => {
                let text = format!("some messages of {topic} cannot be read: {error:#}");
                let span = Some(listed.time()..=listed.time());
                self.losses.add(Loss { topic: Some(topic.to_owned()), span, text });
                None
            }
        }
    }
}
