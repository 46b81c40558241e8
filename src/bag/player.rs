//! Plays an interval of a bag through the keyframe sampler, as fast as it can be read.
//!
//! [`Recording::play`] returns a stream of [`PlaybackRound`]s. Behind it, a [`Player`] advances a manual clock by one
//! sampling interval at a time, and feeds the sensors the messages that were recorded in that interval.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use indicatif::ProgressBar;

use super::file_format::Take;
use super::{ListedMessage, Recording};
use crate::blocking::off_thread;
use crate::clock::{Clock, ManualClock, Time};
use crate::progress;
use crate::sensors::conventions::ImageTopic;
use crate::sensors::keyframes::{CameraSamples, KEYFRAME_INTERVAL, SAMPLE_INTERVAL, Sampler};
use crate::sensors::{CameraStatus, MessageKind, SensorInput, Subscription};

/// The result of sampling the cameras once, at one time in the bag.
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
    /// The time up to which TF has been fed. This is ahead of the clock if we had to read ahead to place a frame.
    tf_fed_until: Time,
    /// Whether each camera topic is H.264. A video needs every packet, whereas other cameras need only the newest
    /// frame.
    is_video: HashMap<String, bool>,
    bar: ProgressBar,
}

impl Recording {
    /// Plays the named cameras, or all if `cameras` is `None`. Returns the sensors that are being fed, which keep the
    /// last `history` of what has been played, and the stream that drives the playback.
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
        // Run on a little past the end, because the sampler may wait this long before it makes a keyframe of the last
        // change.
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
        wanted.retain(|subscription| match subscription.kind {
            MessageKind::Tf | MessageKind::Detections => true,
            kind => kind.is_camera() && is_played(&subscription.topic),
        });
        // Feed TF first, as it decides how frames are turned, and detections last, as each needs its frame.
        wanted.sort_by_key(|subscription| {
            (subscription.kind != MessageKind::Tf, subscription.kind == MessageKind::Detections)
        });
        wanted.dedup_by(|a, b| a.topic == b.topic);
        let mut next = now + SAMPLE_INTERVAL;
        if cameras.iter().all(|camera| camera.stale.is_some()) {
            next = next.max(self.next_frame(&wanted, now));
        }
        self.clock.advance_to(next);
        for subscription in &wanted {
            let is_tf = subscription.topic == self.sensors.tf_topics()[0];
            let after = if is_tf { self.tf_fed_until } else { now };
            let messages = self.messages(subscription, after, next.min(end));
            self.recording.feed(&self.sensors, subscription, messages);
        }
        Some(PlaybackRound { time: now.min(end), cameras, samples })
    }

    /// The time of the next frame of any played camera, or else the end of the interval. While every camera is stale we
    /// skip ahead to it, because a bag can have gaps of years.
    fn next_frame(&self, wanted: &[Subscription], now: Time) -> Time {
        let bag = &self.recording.bag;
        let played: Vec<_> = wanted.iter().map(|subscription| ImageTopic::parse(&subscription.topic).camera).collect();
        let cameras = bag.cameras().filter(|topic| played.contains(&ImageTopic::parse(&topic.name).camera));
        let next_frames = cameras.flat_map(|topic| bag.next(&topic.name, now, 1));
        next_frames.map(ListedMessage::time).fold(*self.interval.end(), Time::min)
    }

    /// The messages to feed for one step. For a camera that is not a video, that is only the newest frame.
    fn messages(&mut self, subscription: &Subscription, after: Time, until: Time) -> Vec<ListedMessage> {
        let after = (after + Duration::from_nanos(1)).max(until - SAMPLE_INTERVAL * 12);
        let mut messages = self.recording.bag.list(&subscription.topic, after..=until, Take::All);
        if subscription.kind.is_camera()
            && let Some(&newest) = messages.last()
        {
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
