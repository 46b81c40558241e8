//! Builds each watch's [`WatchStatus`] from the [`Monitor`]: its state, its cameras, and how often it looks.

use std::time::Duration;

use super::Monitor;
use super::pace::MIN_INTERVAL;
use super::watch::Watch;
use super::watched_camera::WatchedCamera;
use crate::clock::Time;
use crate::events::{WatchStatus, WatchedCameraStatus};
use crate::text::rounded;

/// A longer gap between two rounds means that the node was paused or overloaded.
pub const MAX_ROUND_GAP: Duration = Duration::from_secs(3);

impl Monitor {
    /// The status of each watch, oldest first.
    pub fn status(&self, now: Time) -> Vec<WatchStatus> {
        let interval = self.promised_interval(now);
        let budget = self.pace().budget_for_min_interval(self.calls_per_sweep(now));
        let is_sampling = now.since(self.last_round) < MAX_ROUND_GAP;
        let status_of = |watch: &Watch| {
            let cameras: Vec<_> = watch
                .cameras
                .iter()
                .map(|(key, camera)| self.camera_status(watch, key, camera, interval, now))
                .collect();
            let slowest = cameras.iter().map(|camera| camera.interval_s).fold(interval.as_secs_f64(), f64::max);
            WatchStatus {
                id: watch.definition.id.clone(),
                condition: watch.definition.condition.clone(),
                for_s: watch.definition.for_s,
                hours: watch.definition.hours,
                triggered: watch.is_triggered,
                blind: watch.blindness.describe().filter(|_| !watch.is_off),
                place: watch.definition.place.clone(),
                off: watch.is_off,
                private: watch.private.clone(),
                clear: is_sampling && !watch.is_off && watch.is_clear(self.settings.max_age, now),
                pace: if watch.counted_cameras(now).next().is_some() {
                    self.describe_pace(slowest, interval, budget)
                } else {
                    "It has no camera to look at.".into()
                },
                frames_per_call: self.capability.pictures_per_call,
                calls_per_hour_for_1_s: budget,
                advice: watch.definition.advice(),
                calls: watch.calls,
                chosen_cameras: watch.definition.cameras.clone(),
                cameras,
            }
        };
        self.watches.iter().map(status_of).collect()
    }

    /// Whether the pace is known: the model's tests are over, or cannot be made now.
    pub fn is_pace_known(&self, now: Time) -> bool {
        let is_held_up = self.model.fault().is_some() || (!self.model.is_busy() && self.budget.saved(now) < 1.0);
        self.capability.next_test.is_none() || is_held_up
    }

    fn camera_status(
        &self,
        watch: &Watch,
        key: &str,
        camera: &WatchedCamera,
        interval: Duration,
        now: Time,
    ) -> WatchedCameraStatus {
        let (coverage, over) = camera.coverage(self.last_round);
        let interval = self.cameras.get(key).map_or(interval, |camera| camera.real_interval(interval));
        let is_wanted = !watch.is_off && !camera.is_starting(now);
        WatchedCameraStatus {
            topic: camera.topic.clone(),
            holds: camera.holds().filter(|_| !watch.is_off),
            blind: watch.blindness.describe_for(&camera.topic).or_else(|| camera.lost.clone().filter(|_| is_wanted)),
            // Users rely on this interval as an upper bound, so it is rounded up.
            interval_s: interval.as_millis().div_ceil(100) as f64 / 10.0,
            coverage,
            coverage_over_s: over.as_secs(),
            waiting: self.queue.waiting_for(watch.number, key).filter(|picture| picture.crop.is_none()).count(),
            size: camera.size,
            delay_s: camera.delay.map(|delay| rounded(delay.as_secs_f64(), 1)),
            calls: camera.calls,
        }
    }

    fn describe_pace(&self, real_s: f64, planned: Duration, budget: Option<u32>) -> String {
        let mut words = format!("Whatever stays in view for {real_s} s is examined.");
        if planned == MIN_INTERVAL {
            return words;
        }
        if self.capability.is_single_question() {
            words += match self.capability.next_test {
                Some(_) => {
                    " The model has yet to pass its test, so this assumes one frame and one condition in each call."
                }
                None => " The model gets one frame and one condition in each call.",
            };
        }
        words += &match budget {
            Some(calls) => format!(" A watch.calls_per_hour of {calls} would make that 1 s."),
            None => {
                format!(" No budget would make that 1 s, as a call takes {:.1} s.", self.pace().latency.as_secs_f64())
            }
        };
        words
    }
}
