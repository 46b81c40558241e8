//! Decides which frames the [`Monitor`] queues for the model.
//!
//! The sweep picks a frame from each changing view at regular intervals. A watch promises that interval to its user, so
//! the sweep always has priority. What is left of the budget pays for urgent frames and for close-ups.

use std::time::Duration;

use super::close_up::CloseUp;
use super::pace::{MIN_INTERVAL, Pace};
use super::queue::{QueuedPicture, calls_for_picture};
use super::watch::Watch;
use super::{Monitor, PictureJob, WatchNumber};
use crate::clock::Time;

/// A view that does not change is examined again this often, in case the model was wrong or has died.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);
/// An unchanged view whose last frame got no verdict is tried again after this long.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

impl Monitor {
    /// The current limits on the rate of checks.
    pub(super) fn pace(&self) -> Pace {
        Pace { budget: self.budget, latency: self.model.expected_latency(self.last_round) }
    }

    /// How many calls it takes to examine one frame from each camera, if all watches are on and all views are changing.
    pub(super) fn calls_per_sweep(&self, now: Time) -> f64 {
        let calls_for = |key: &String| {
            let is_watching = |watch: &&Watch| {
                watch.cameras.get(key).is_some_and(|camera| camera.counts(now) || camera.is_starting(now))
            };
            let watches: Vec<_> = self.watches.iter().filter(is_watching).collect();
            self.calls_for_frame(key, &watches)
        };
        self.cameras.keys().map(calls_for).sum()
    }

    /// The time between a camera's examined frames if all watches are on and all views are changing. This worst case is
    /// the interval that the status states.
    pub(super) fn promised_interval(&self, now: Time) -> Duration {
        self.pace().frame_interval(self.calls_per_sweep(now))
    }

    /// The interval to use right now. It can be shorter than promised, as still cameras leave their share to the
    /// others.
    fn sweep_interval(&self, now: Time) -> Duration {
        let promised = self.promised_interval(now);
        let mut calls = 0.0;
        for (key, camera) in &self.cameras {
            let is_moving = camera.changed_at.is_some_and(|time| now.since(time) <= promised);
            if is_moving {
                calls += self.calls_for_frame(key, &self.watches_on(key));
            }
        }
        self.pace().frame_interval(calls)
    }

    /// How many calls one frame of a camera takes, including the close-ups that these watches are tracking.
    fn calls_for_frame(&self, key: &str, watches: &[&Watch]) -> f64 {
        let calls_for = |watches: usize| calls_for_picture(watches, self.capability.pictures_per_call);
        let close_ups = self.add_tracking_close_ups(key, watches, Vec::new());
        let calls_for_close_ups: f64 = close_ups.iter().map(|(_, asking)| calls_for(asking.len())).sum();
        calls_for(watches.len()) + calls_for_close_ups
    }

    /// Extends `close_ups` with those of the small things that these watches are tracking on a camera. Each close-up
    /// comes with the watches that it is for, and is shared if it already shows the thing.
    fn add_tracking_close_ups(
        &self,
        key: &str,
        watches: &[&Watch],
        mut close_ups: Vec<(CloseUp, Vec<WatchNumber>)>,
    ) -> Vec<(CloseUp, Vec<WatchNumber>)> {
        for watch in watches {
            let places = watch.cameras[key].places_to_track().iter();
            for new in places.flat_map(|place| self.cameras[key].tracking_close_ups(*place, self.settings.min_side)) {
                match close_ups.iter_mut().find(|(close_up, _)| close_up.crop.shows(new.crop.subject)) {
                    Some((_, asking)) if asking.contains(&watch.number) => {}
                    Some((_, asking)) => asking.push(watch.number),
                    None => close_ups.push((new, vec![watch.number])),
                }
            }
        }
        close_ups
    }

    /// The watches that want a camera examined now.
    fn watches_on(&self, key: &str) -> Vec<&Watch> {
        let is_on =
            |watch: &&Watch| !watch.is_off && watch.cameras.get(key).is_some_and(|camera| camera.lost.is_none());
        self.watches.iter().filter(is_on).collect()
    }

    /// The keys of the cameras that have a frame to pick. Those that have waited longest come first.
    fn live_cameras(&self) -> Vec<String> {
        let has_frame = |key: &&String| self.cameras[*key].steady_since.is_some() && !self.watches_on(key).is_empty();
        let mut keys: Vec<_> = self.cameras.keys().filter(has_frame).cloned().collect();
        keys.sort_by_key(|key| self.cameras[key].picked_at);
        keys
    }

    /// Queues a frame from each camera that is due for one.
    pub(super) fn pick_frames(&mut self, now: Time) {
        let (interval, promised) = (self.sweep_interval(now), self.promised_interval(now));
        // Still cameras are rechecked at the same moment, so that one call serves them all. Waiting at least four sweep
        // intervals keeps rechecks to a quarter of the budget.
        let recheck_interval = RECHECK_INTERVAL.max(promised * 4);
        if now.since(self.last_recheck) >= recheck_interval {
            self.last_recheck = now;
        }
        let recheck_before = self.last_recheck - recheck_interval / 2;
        for key in self.live_cameras() {
            let camera = &self.cameras[&key];
            let is_due = camera.has_changed && camera.has_waited(interval, now);
            let has_only_close_ups = !camera.has_changed && camera.has_close_ups();
            if is_due || ((camera.is_urgent || has_only_close_ups) && self.can_afford_more(&key, now)) {
                self.pick_changed(&key, interval, now);
            } else if !camera.has_changed {
                self.pick_unchanged(&key, recheck_before, RETRY_INTERVAL.max(promised), now);
            }
        }
    }

    /// Fills the free slots of a call that is about to be made with the newest frames of the changing views.
    pub(super) fn fill_batch(&mut self, now: Time) {
        let interval = self.sweep_interval(now);
        for key in self.live_cameras() {
            let camera = &self.cameras[&key];
            let has_room = self.queue.calls_needed(self.capability.pictures_per_call) < 1.0;
            if has_room && camera.has_changed && camera.has_waited(MIN_INTERVAL, now) {
                self.pick_changed(&key, interval, now);
            }
        }
    }

    /// Whether a camera's frame and its close-ups can be queued now without taking calls or time from the sweep.
    fn can_afford_more(&self, key: &str, now: Time) -> bool {
        let (camera, per_call) = (&self.cameras[key], self.capability.pictures_per_call);
        let queued = self.queue.calls_needed(per_call);
        let added = (1 + camera.close_up_count()) as f64 * calls_for_picture(self.watches_on(key).len(), per_call);
        let has_time = if camera.is_urgent {
            let has_urgent_queued = self.queue.iter().any(|picture| picture.is_urgent && picture.camera == key);
            !has_urgent_queued && queued <= (self.calls_per_sweep(now) / 2.0).max(1.0)
        } else {
            queued < 1.0
        };
        // Only an urgent frame may use up the whole reserve.
        let reserved = if camera.is_urgent { 0.0 } else { self.budget.reserve() / 2.0 };
        let needed = ((queued + added).ceil() + reserved).min(self.budget.capacity().into());
        has_time && self.budget.saved(now) >= needed
    }

    /// Queues the frame of a camera whose view has changed, with its close-ups if they are affordable.
    fn pick_changed(&mut self, key: &str, interval: Duration, now: Time) {
        let takes_close_ups = self.can_afford_more(key, now);
        let watches = self.watches_on(key).iter().map(|watch| watch.number).collect();
        let Some(camera) = self.cameras.get_mut(key) else { return };
        let close_ups = if takes_close_ups { camera.take_close_ups() } else { Vec::new() };
        let is_urgent = camera.is_urgent;
        camera.note_pick(interval, now);
        self.enqueue(key, watches, close_ups, is_urgent, now);
    }

    /// Queues the frame of a camera whose view has not changed, if a watch needs it checked anyway.
    fn pick_unchanged(&mut self, key: &str, recheck_before: Time, retry_after: Duration, now: Time) {
        let needs_check = |watch: &Watch| {
            watch.needs_check(key, recheck_before, retry_after, now)
                && self.queue.waiting_for(watch.number, key).next().is_none()
        };
        let watches = self.watches_on(key);
        if !watches.iter().any(|watch| needs_check(watch)) {
            return;
        }
        let is_first_check = watches.iter().any(|watch| needs_check(watch) && watch.cameras[key].verdict().is_none());
        // If one call can hold several conditions, the other watches can join at no cost.
        let asking = watches.into_iter().filter(|watch| needs_check(watch) || !self.capability.is_single_question());
        self.enqueue(key, asking.map(|watch| watch.number).collect(), Vec::new(), is_first_check, now);
    }

    /// Queues a camera's newest frame, with these close-ups and those of the small things that are being tracked.
    fn enqueue(&mut self, key: &str, watches: Vec<WatchNumber>, close_ups: Vec<CloseUp>, is_urgent: bool, now: Time) {
        let camera = &self.cameras[key];
        let Some((frame, _)) = camera.input.newest.clone() else { return };
        // Stop tracking places that no close-up can show, as can happen after the frame size or `watch.min_side` has
        // changed.
        for watched in self.watches.iter_mut().filter_map(|watch| watch.cameras.get_mut(key)) {
            watched.small_things.retain(|place| {
                let close_ups = camera.tracking_close_ups(*place, self.settings.min_side);
                close_ups.iter().any(|close_up| close_up.crop.shows(*place))
            });
        }
        let asking: Vec<_> = self.watches.iter().filter(|watch| watches.contains(&watch.number)).collect();
        // A model that sees only a close-up would say that anything outside it is missing. So with one picture per
        // call, a condition about an absence gets no new close-ups.
        let mut close_up_watches = Vec::new();
        for watch in &asking {
            if !(self.capability.is_single_question() && watch.definition.mentions_absence()) {
                close_up_watches.push(watch.number);
            }
        }
        let new_close_ups = if close_up_watches.is_empty() {
            Vec::new()
        } else {
            close_ups.into_iter().map(|close_up| (close_up, close_up_watches.clone())).collect()
        };
        let close_ups = self.add_tracking_close_ups(key, &asking, new_close_ups);

        let (camera, doubt) = (key.to_owned(), camera.input.doubt.clone());
        let id = self.next_number();
        let whole = QueuedPicture {
            id,
            whole_id: id,
            camera,
            time: frame.time,
            picked_at: now,
            crop: None,
            watches,
            doubt,
            is_urgent,
        };
        let mut job = PictureJob { whole: (id, frame), close_ups: Vec::new() };
        for (close_up, watches) in close_ups {
            let id = self.next_number();
            self.queue.push(QueuedPicture { id, crop: Some(close_up.crop), watches, ..whole.clone() });
            job.close_ups.push((id, close_up));
        }
        self.queue.push(whole);
        self.picture_jobs.push(job);
    }
}
