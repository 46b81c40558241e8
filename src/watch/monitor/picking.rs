//! Decides which frames are examined.
//!
//! The sweep takes a frame from each changing view at even intervals. That is what a watch promises,
//! so it never gives way. What the budget has left pays for frames that should not wait, and for close-ups.

use std::time::Duration;

use super::blindness::CauseKind;
use super::camera::SampledCamera;
use super::close_up::CloseUp;
use super::pace::{Pace, SHORTEST_INTERVAL};
use super::queue::{Shot, calls_for_picture};
use super::watch::Watch;
use super::{Finding, Monitor, Order, Verdict, WatchNumber};
use crate::clock::Time;

/// A view that does not change is examined again this often, in case the model was wrong or has died.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);
/// The same if its last frame got no verdict.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// A watch is blind once a frame has waited this much longer than the pace explains.
const OVERDUE: Duration = Duration::from_secs(30);
/// A backlog delays word of the present, so it is kept to what the model can work off in this time.
const CATCHING_UP: Duration = Duration::from_secs(20);
/// The same in pixels, of which each takes two bytes or so.
const MAX_BACKLOG_PIXELS: usize = 32_000_000;

impl Monitor {
    pub(super) fn pace(&self) -> Pace {
        Pace { budget: self.budget, latency: self.model.expected_latency(self.last_round) }
    }

    /// The calls that one frame from each camera takes, if all watches are on and all views move.
    pub(super) fn calls_per_sweep(&self, now: Time) -> f64 {
        let calls_for = |key: &String| {
            let counts = |watch: &&Watch| {
                watch.cameras.get(key).is_some_and(|camera| camera.counts(now) || camera.is_starting(now))
            };
            self.calls_for_frame(key, &self.watches.iter().filter(counts).collect::<Vec<_>>())
        };
        self.cameras.keys().map(calls_for).sum()
    }

    /// The time between a camera's frames in that case. It is the interval that is promised.
    pub(super) fn longest_interval(&self, now: Time) -> Duration {
        self.pace().frame_interval(self.calls_per_sweep(now))
    }

    /// The interval for now. Cameras whose views are still leave their share to the others.
    fn sweep_interval(&self, now: Time) -> Duration {
        let longest = self.longest_interval(now);
        let is_moving =
            |(_, camera): &(&String, &SampledCamera)| camera.changed_at.is_some_and(|time| now.since(time) <= longest);
        let calls =
            self.cameras.iter().filter(is_moving).map(|(key, _)| self.calls_for_frame(key, &self.watches_on(key)));
        self.pace().frame_interval(calls.sum())
    }

    fn calls_for_frame(&self, key: &str, watches: &[&Watch]) -> f64 {
        let calls_for = |watches: usize| calls_for_picture(watches, self.ability.pictures);
        let of_close_ups =
            self.with_followed(key, watches, Vec::new()).into_iter().map(|(_, asking)| calls_for(asking.len()));
        calls_for(watches.len()) + of_close_ups.sum::<f64>()
    }

    /// Adds the close-ups of the small things that some watches are following.
    /// Each comes with the watches that it is for.
    fn with_followed(
        &self,
        key: &str,
        watches: &[&Watch],
        mut parts: Vec<(CloseUp, Vec<WatchNumber>)>,
    ) -> Vec<(CloseUp, Vec<WatchNumber>)> {
        for watch in watches {
            let places = watch.cameras[key].places_to_follow().iter();
            for new in places.flat_map(|place| self.cameras[key].follow(*place, self.limits.min_side)) {
                match parts.iter_mut().find(|(part, _)| part.cut.shows(new.cut.subject)) {
                    Some((_, asking)) if asking.contains(&watch.number) => {}
                    Some((_, asking)) => asking.push(watch.number),
                    None => parts.push((new, vec![watch.number])),
                }
            }
        }
        parts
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

    pub(super) fn pick_frames(&mut self, now: Time) {
        let (interval, longest) = (self.sweep_interval(now), self.longest_interval(now));
        // Still cameras are examined again together, so that one call serves them all.
        // That takes at most a quarter of the budget.
        let recheck_interval = RECHECK_INTERVAL.max(longest * 4);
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
                self.pick_unchanged(&key, recheck_before, RETRY_INTERVAL.max(longest), now);
            }
        }
    }

    /// Fills the free places of a call that is about to be made with the newest frames of the changing views.
    pub(super) fn top_up(&mut self, now: Time) {
        let interval = self.sweep_interval(now);
        for key in self.live_cameras() {
            let camera = &self.cameras[&key];
            let has_room = self.queue.calls_needed(self.ability.pictures) < 1.0;
            if has_room && camera.has_changed && camera.has_waited(SHORTEST_INTERVAL, now) {
                self.pick_changed(&key, interval, now);
            }
        }
    }

    /// Whether a camera's frame can go now, with its close-ups, and still leave the sweep its calls and its time.
    fn can_afford_more(&self, key: &str, now: Time) -> bool {
        let (camera, per_call) = (&self.cameras[key], self.ability.pictures);
        let queued = self.queue.calls_needed(per_call);
        let more = (1 + camera.close_up_count()) as f64 * calls_for_picture(self.watches_on(key).len(), per_call);
        let (has_time, kept) = if camera.is_urgent {
            let is_served = self.queue.shots().any(|shot| shot.is_urgent && shot.camera == key);
            (!is_served && queued <= (self.calls_per_sweep(now) / 2.0).max(1.0), 0.0)
        } else {
            (queued < 1.0, self.budget.reserve() / 2.0)
        };
        has_time && self.budget.saved(now) >= ((queued + more).ceil() + kept).min(self.budget.capacity().into())
    }

    fn pick_changed(&mut self, key: &str, interval: Duration, now: Time) {
        let takes_close_ups = self.can_afford_more(key, now);
        let watches = self.watches_on(key).iter().map(|watch| watch.number).collect();
        let Some(camera) = self.cameras.get_mut(key) else { return };
        let close_ups = if takes_close_ups { camera.take_close_ups() } else { Vec::new() };
        let is_urgent = camera.is_urgent;
        camera.note_pick(interval, now);
        self.enqueue(key, watches, close_ups, is_urgent, now);
    }

    fn pick_unchanged(&mut self, key: &str, recheck_before: Time, retry_after: Duration, now: Time) {
        let wants_look = |watch: &Watch| {
            watch.wants_look(key, recheck_before, retry_after, now)
                && self.queue.waiting_for(watch.number, key).next().is_none()
        };
        let watches = self.watches_on(key);
        if !watches.iter().any(|watch| wants_look(watch)) {
            return;
        }
        let is_first = watches.iter().any(|watch| wants_look(watch) && watch.cameras[key].verdict().is_none());
        // In a call of several conditions, the other watches cost nothing.
        let asking = watches.into_iter().filter(|watch| wants_look(watch) || !self.ability.is_plain());
        self.enqueue(key, asking.map(|watch| watch.number).collect(), Vec::new(), is_first, now);
    }

    /// Queues a camera's newest frame, with these close-ups and those of the small things that are being followed.
    fn enqueue(&mut self, key: &str, watches: Vec<WatchNumber>, close_ups: Vec<CloseUp>, is_urgent: bool, now: Time) {
        let camera = &self.cameras[key];
        let Some((frame, _)) = camera.input.newest.clone() else { return };
        // After a change of the camera's size or of `watch.min_side`, a place may have no close-up any more.
        for watched in self.watches.iter_mut().filter_map(|watch| watch.cameras.get_mut(key)) {
            watched
                .small_things
                .retain(|place| camera.follow(*place, self.limits.min_side).iter().any(|part| part.cut.shows(*place)));
        }
        let asking: Vec<_> = self.watches.iter().filter(|watch| watches.contains(&watch.number)).collect();
        // Shown a close-up alone, a model would say that anything outside it is missing.
        let can_judge = |watch: &&&Watch| !(self.ability.is_plain() && watch.definition.speaks_of_absence());
        let judges: Vec<_> = asking.iter().filter(can_judge).map(|watch| watch.number).collect();
        let new = close_ups.into_iter().filter(|_| !judges.is_empty()).map(|part| (part, judges.clone()));
        let parts = self.with_followed(key, &asking, new.collect());

        let (camera, doubt) = (key.to_owned(), camera.input.doubt.clone());
        let id = self.next_number();
        let whole =
            Shot { id, whole: id, camera, time: frame.time, picked_at: now, cut: None, watches, doubt, is_urgent };
        let mut order = Order { whole: (id, frame), close_ups: Vec::new() };
        for (close_up, watches) in parts {
            let id = self.next_number();
            self.queue.push(Shot { id, cut: Some(close_up.cut), watches, ..whole.clone() });
            order.close_ups.push((id, close_up));
        }
        self.queue.push(whole);
        self.orders.push(order);
    }

    /// Gives up on the oldest frames of a backlog that is too long to be worked off.
    /// Their time is announced as not covered.
    pub(super) fn drop_backlog(&mut self, now: Time) {
        let per_call = self.ability.pictures;
        let by_speed = CATCHING_UP.div_duration_f64(self.pace().latency);
        // However slow the calls are, a sweep must be able to wait with its close-ups while the last is answered.
        let max_calls = by_speed.min(self.budget.capacity().into()).max(4.0 * self.calls_per_sweep(now).max(1.0));
        let max_shots =
            (MAX_BACKLOG_PIXELS / (self.limits.min_side as usize).pow(2)).max(4 * self.cameras.len().max(per_call));
        // The oldest frames are those of the call that is under way, so only a lack of memory drops any during it.
        let max_calls = if self.model.is_busy() { f64::INFINITY } else { max_calls };
        while self.queue.calls_needed(per_call) > max_calls || self.queue.shots().count() > max_shots {
            let Some(oldest) = self.queue.shots().next().cloned() else { return };
            let verdict = match self.model.fault() {
                Some(fault) => Verdict::Unknown(CauseKind::ModelFault, fault.to_owned()),
                None => Verdict::Unknown(CauseKind::Behind, self.describe_backlog(now)),
            };
            for watch in oldest.watches {
                self.record(Finding::new(oldest.id, watch, verdict.clone()), now);
            }
        }
    }

    pub(super) fn is_behind(&self, watch: &Watch, now: Time) -> bool {
        let oldest = self.queue.shots().find(|shot| shot.watches.contains(&watch.number));
        // While all is well, a frame can wait for the rest of its own sweep and for a part of the one before.
        let pace = self.pace();
        let usual_wait = (pace.call_interval().max(self.longest_interval(now)) + pace.latency) * 2;
        let usual_wait = if self.model.is_timed() { usual_wait } else { Duration::ZERO };
        oldest.is_some_and(|shot| now.since(shot.picked_at) > usual_wait + OVERDUE)
    }

    pub(super) fn describe_backlog(&self, now: Time) -> String {
        if self.budget.saved(now) >= 1.0 {
            return "frames are waiting too long for their verdicts, as the model is busy or slow".into();
        }
        format!(
            "frames are waiting too long for their verdicts, as the budget of {} model calls an hour is spent; raise \
             watch.calls_per_hour",
            self.budget.calls_per_hour
        )
    }
}
