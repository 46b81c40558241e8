//! Plays an interval of a bag through the keyframe sampler, as fast as it can be read.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use indicatif::ProgressBar;

use super::storage::Take;
use super::{Listed, Recording};
use crate::blocking::off_thread;
use crate::clock::{Clock, ManualClock, Time};
use crate::progress;
use crate::sensors::conventions::ImageTopic;
use crate::sensors::keyframes::{CameraSamples, KEYFRAME_INTERVAL, SAMPLE_INTERVAL, Sampler};
use crate::sensors::{CameraStatus, MessageKind, SensorInput, Subscription};

/// One round of sampling.
pub struct PlaybackRound {
    pub time: Time,
    pub cameras: Vec<CameraStatus>,
    pub samples: CameraSamples,
}

struct Player {
    recording: Arc<Recording>,
    sensors: SensorInput,
    clock: Arc<ManualClock>,
    sampler: Sampler,
    cameras: Option<Vec<String>>,
    interval: RangeInclusive<Time>,
    /// It is ahead of the clock if TF was behind a frame.
    tf_fed_until: Time,
    /// Whether each camera topic is a video, of which every packet is needed.
    is_video: HashMap<String, bool>,
    bar: ProgressBar,
}

impl Recording {
    /// Plays the named cameras, or all. The sensors that it returns keep `history` of what has been played.
    pub async fn play(
        self: &Arc<Self>,
        interval: RangeInclusive<Time>,
        cameras: Option<Vec<String>>,
        history: Duration,
    ) -> (SensorInput, impl Stream<Item = PlaybackRound> + use<>) {
        let recording = self.clone();
        let interval = self.bag.start().max(*interval.start())..=*interval.end();
        let start = *interval.start();
        let mut settings = self.settings.clone();
        settings.history.window = history;
        let (sensors, clock) = off_thread(move || recording.load(settings, start, None)).await;
        let seconds = interval.end().since(start).as_secs();
        let player = Player {
            recording: self.clone(),
            sampler: Sampler::new(sensors.clone()),
            sensors: sensors.clone(),
            clock,
            cameras,
            interval,
            tf_fed_until: start,
            is_video: HashMap::new(),
            bar: progress::start(&format!("looking through {seconds} s of the bag"), seconds),
        };
        let next = |mut player: Player| off_thread(move || player.step().map(|step| (step, player)));
        (sensors, futures::stream::unfold(player, next))
    }
}

impl Player {
    fn step(&mut self) -> Option<PlaybackRound> {
        let now = self.clock.now();
        let end = *self.interval.end();
        // The last change may need a second more to be selected.
        if now > end + KEYFRAME_INTERVAL {
            return None;
        }
        self.bar.set_position(now.since(*self.interval.start()).as_secs());
        let cameras = self.sensors.cameras.select(self.cameras.as_deref()).unwrap_or_default();
        let topics: BTreeSet<_> = cameras.iter().map(|camera| camera.topic.clone()).collect();
        self.tf_fed_until = self.recording.catch_up_tf(&self.sensors, self.tf_fed_until.max(now.min(end)));
        let samples = self.sampler.sample(&topics, &topics);

        let mut wanted = self.sensors.subscriptions();
        let is_played = |topic: &str| {
            topics.iter().any(|played| ImageTopic::parse(played).camera == ImageTopic::parse(topic).camera)
        };
        wanted.retain(|one| match one.kind {
            MessageKind::Tf | MessageKind::Detections => true,
            kind => kind.is_camera() && is_played(&one.topic),
        });
        // TF decides how frames are turned, and a detection needs its frame.
        wanted.sort_by_key(|one| (one.kind != MessageKind::Tf, one.kind == MessageKind::Detections));
        wanted.dedup_by(|a, b| a.topic == b.topic);
        let mut next = now + SAMPLE_INTERVAL;
        if cameras.iter().all(|camera| camera.stale.is_some()) {
            next = next.max(self.next_frame(&wanted, now));
        }
        self.clock.advance_to(next);
        for subscription in &wanted {
            let is_tf = subscription.topic == self.sensors.tf_topics()[0];
            let messages = self.messages(subscription, if is_tf { self.tf_fed_until } else { now }, next.min(end));
            self.recording.feed(&self.sensors, subscription, messages);
        }
        Some(PlaybackRound { time: now.min(end), cameras, samples })
    }

    /// While no camera is live, time can skip to this. A bag's times can have years between them.
    fn next_frame(&self, wanted: &[Subscription], now: Time) -> Time {
        let bag = &self.recording.bag;
        let played: Vec<_> = wanted.iter().map(|one| ImageTopic::parse(&one.topic).camera).collect();
        let cameras = bag.cameras().filter(|topic| played.contains(&ImageTopic::parse(&topic.name).camera));
        cameras.flat_map(|topic| bag.next(&topic.name, now, 1)).map(Listed::time).fold(*self.interval.end(), Time::min)
    }

    fn messages(&mut self, subscription: &Subscription, after: Time, until: Time) -> Vec<Listed> {
        let after = (after + Duration::from_nanos(1)).max(until - SAMPLE_INTERVAL * 12);
        let mut messages = self.recording.bag.list(&subscription.topic, after..=until, Take::All);
        if let Some(&newest) = messages.last().filter(|_| subscription.kind.is_camera()) {
            let is_video = self.is_video.entry(subscription.topic.clone()).or_insert_with(|| {
                self.recording.frame(subscription, newest).is_none_or(|frame| frame.is_video_packet())
            });
            if !*is_video {
                messages = vec![newest];
            }
        }
        messages
    }
}
