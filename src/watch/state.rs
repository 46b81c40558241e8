//! A watch's state, and the alerts that its changes raise. It does no input or output.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::blindness::{Blindness, Cause};
use super::camera::{FIRST_FRAME, View, WatchedCamera};
use super::check::Examined;
use super::frames::{ScaledFrame, ScaledSamples};
use super::standing::Definition;
use super::timeline::{Finding, Picture};
use crate::clock::Time;
use crate::events::{AlertKind, WatchStatus};
use crate::text::list_some;

/// Frames are dropped when they have waited this long.
const MAX_WAIT: Duration = Duration::from_secs(600);
/// The oldest are also dropped when more than this many wait.
const MAX_WAITING: usize = 2500;
/// While frames are being dropped, they are announced this often.
const DROP_NOTICE_INTERVAL: Duration = Duration::from_secs(60);
/// Cameras that are live this soon after the first are the ones that the watch was meant for.
const SAME_START: Duration = Duration::from_secs(2);
/// No round of samples takes this long, unless the node was paused or is overloaded.
const LONGEST_ROUND: Duration = Duration::from_secs(3);

/// An alert that has yet to be raised.
pub struct Notice {
    pub kind: AlertKind,
    pub text: String,
    pub camera: Option<String>,
    pub frame_time: Option<Time>,
    pub gap: Option<(Time, Option<Time>)>,
    pub picture: Option<Picture>,
}

impl Notice {
    fn new(kind: AlertKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), camera: None, frame_time: None, gap: None, picture: None }
    }

    fn of_finding(kind: AlertKind, Finding { topic, time, words, picture, .. }: Finding) -> Self {
        Self {
            camera: Some(topic.to_string()),
            frame_time: Some(time),
            picture: Some(picture),
            ..Self::new(kind, words)
        }
    }
}

pub struct WatchState {
    cameras: BTreeMap<String, WatchedCamera>,
    has_named_cameras: bool,
    started: Time,
    first_frame: Option<Time>,
    last_round: Time,
    running_since: Time,
    last_recheck: Time,
    last_drop_notice: Option<Time>,
    /// Why there is no camera, if there is none.
    absence: Option<String>,
    /// Why the last check failed.
    pub model_fault: Option<Cause>,
    /// What the checks last had to wait for, in words.
    pub slowness: String,
    /// Whether the model has said yes of a batch, and the frame is still being sought.
    pub is_tracing: bool,
    blindness: Blindness,
    is_triggered: bool,
    /// The newest frame of a batch whose yes was not traced.
    last_untraced: Option<Time>,
    is_finished: bool,
    calls: u64,
    notices: Vec<Notice>,
}

impl WatchState {
    pub fn new(has_named_cameras: bool, now: Time) -> Self {
        Self {
            cameras: BTreeMap::new(),
            has_named_cameras,
            started: now,
            first_frame: None,
            last_round: now,
            running_since: now,
            last_recheck: now,
            last_drop_notice: None,
            absence: None,
            model_fault: None,
            slowness: String::new(),
            is_tracing: false,
            blindness: Blindness::default(),
            is_triggered: false,
            last_untraced: None,
            is_finished: false,
            calls: 0,
            notices: Vec::new(),
        }
    }

    pub fn resume_after_restart(&mut self, examined_until: Time, was_triggered: bool, now: Time) {
        self.is_triggered = was_triggered;
        let seconds = now.since(examined_until).as_secs().max(1);
        let text = format!("the node was restarted, and nothing was watched for {seconds} s");
        self.announce_gap(None, text, examined_until, now);
    }

    /// Takes a round of samples. `absence` says why there is no camera, if there is none.
    pub fn take_samples(&mut self, views: &[View], samples: &ScaledSamples, absence: Option<String>, now: Time) {
        self.count_round(now);
        self.absence = absence;
        for view in views {
            let new = || WatchedCamera::new(&view.topic, self.has_named_cameras, now);
            let camera = self.cameras.entry(view.key.clone()).or_insert_with(new);
            camera.take_sample(view, &samples[&view.topic], now);
            if camera.is_live() {
                camera.is_expected |= now.since(*self.first_frame.get_or_insert(now)) < SAME_START;
            }
        }
        self.cameras.retain(|key, camera| {
            if views.iter().any(|view| view.key == *key) {
                return true;
            }
            camera.set_lost(Some(format!("camera {} is gone", camera.topic)));
            camera.counts(now) || camera.oldest_waiting().is_some()
        });
        self.drop_oldest_frames(now);
        self.announce_sight(now);
    }

    /// Marks the cameras that are due for a check, changed or not, and returns those that are not.
    pub fn schedule_rechecks(&mut self, interval: Duration, now: Time) -> Vec<String> {
        let recheck_before = self.recheck_before(interval, now);
        self.cameras.values_mut().for_each(|camera| camera.schedule_recheck(recheck_before));
        self.cameras.iter().filter(|(_, camera)| !camera.needs_check()).map(|(key, _)| key.clone()).collect()
    }

    /// Up to `limit` frames to check next. The camera that was checked longest ago decides which.
    pub fn next_batch(&mut self, limit: usize) -> Vec<Arc<ScaledFrame>> {
        self.cameras.values_mut().for_each(|camera| camera.timeline.skip_known_visits());
        let with_frames = self.cameras.values().filter(|camera| camera.oldest_waiting().is_some());
        let longest_unchecked = with_frames.min_by_key(|camera| camera.last_checked);
        if let Some(frame) = longest_unchecked.and_then(|camera| camera.timeline.frame_for_lasting_visit()) {
            return vec![frame.clone()];
        }
        let mut frames: Vec<_> =
            self.cameras.values().flat_map(|camera| camera.timeline.frames_for_batch()).cloned().collect();
        // The newest go first, so that a backlog does not delay word of the present. Within a second, cameras take turns.
        let last_checked =
            |frame: &ScaledFrame| self.cameras.values().find(|camera| *camera.topic == *frame.topic)?.last_checked;
        let newest = frames.iter().map(|frame| frame.time).max();
        frames
            .sort_by_cached_key(|frame| (newest.map(|newest| newest.since(frame.time).as_secs()), last_checked(frame)));
        frames.truncate(limit);
        frames
    }

    /// Whether the oldest frames are halfway to being dropped.
    pub fn is_far_behind(&self, now: Time) -> bool {
        let waiting: usize = self.cameras.values().map(|camera| camera.timeline.waiting().len()).sum();
        waiting > MAX_WAITING / 2 || self.oldest_waiting().is_some_and(|oldest| now.since(oldest) > MAX_WAIT / 2)
    }

    pub fn count_call(&mut self, frames: &[Arc<ScaledFrame>], now: Time) {
        self.calls += 1;
        let cameras = self.cameras.values_mut().filter(|camera| frames.iter().any(|frame| has(camera, frame)));
        cameras.for_each(|camera| camera.count_call(now));
    }

    /// Takes the model's verdict on some frames. A yes must be for exactly one frame.
    pub fn record(&mut self, mut examined: Vec<Examined>, now: Time) {
        examined.sort_by_key(|one| one.frame.time);
        let mut began = Vec::new();
        let mut ending = None;
        for camera in self.cameras.values_mut() {
            let own: Vec<_> = examined.iter().filter(|one| has(camera, &one.frame)).collect();
            if let Some(oldest) = own.first() {
                camera.note_examined(oldest.size, oldest.frame.time, now);
            }
            for Examined { finding, .. } in own {
                let changes = camera.timeline.record(finding.clone());
                began.extend(changes.began);
                ending = changes.has_ended.then_some(finding).or(ending);
            }
        }
        self.announce_sight(now);
        self.is_triggered |= !began.is_empty();
        self.notices.extend(began.into_iter().map(|finding| Notice::of_finding(AlertKind::Triggered, finding)));

        // After a restart or an untraced yes, or when the visited camera has left, no camera has a
        // visit to end. It is then over when every live camera has a verdict, and the frames are later ones.
        let is_all_examined = self.counted(now).all(|camera| !camera.is_live() || camera.timeline.holds().is_some())
            && !self.cameras.values().any(|camera| camera.is_starting(now));
        let is_over = |newest: &&Finding| {
            is_all_examined && !self.is_any_visit_open(now) && Some(newest.time) > self.last_untraced
        };
        let ending = ending.or_else(|| examined.last().map(|one| &one.finding).filter(is_over));
        let holds = self.cameras.values().any(|camera| camera.timeline.holds() == Some(true));
        if let Some(finding) = ending.filter(|_| self.is_triggered && !holds) {
            self.is_triggered = false;
            self.notices.push(if finding.holds {
                let text = "it no longer held in a later frame";
                Notice { camera: Some(finding.topic.to_string()), ..Notice::new(AlertKind::Cleared, text) }
            } else {
                Notice::of_finding(AlertKind::Cleared, finding.clone())
            });
        }
    }

    /// Takes a yes to several frames, without knowing to which.
    pub fn record_untraced(&mut self, examined: &[Examined], picture: Picture) {
        for camera in self.cameras.values_mut() {
            let times: Vec<_> =
                examined.iter().filter(|one| has(camera, &one.frame)).map(|one| one.frame.time).collect();
            camera.timeline.remove(|time| times.contains(&time));
        }
        let Finding { topic, words, .. } = &examined[0].finding;
        let camera = examined.iter().all(|one| one.frame.topic == *topic).then(|| topic.to_string());
        let times = || examined.iter().map(|one| one.frame.time);
        let gap = times().min().map(|first| (first, times().max()));
        let text = format!("{words} (in one of {} frames; the budget is too small to find which)", examined.len());
        self.notices.push(Notice { camera, gap, picture: Some(picture), ..Notice::new(AlertKind::Triggered, text) });
        self.is_triggered = true;
        self.last_untraced = self.last_untraced.max(times().max());
    }

    /// Gives up on frames of which the model will give no verdict, but for each camera's newest.
    pub fn give_up_on(&mut self, frames: &[Arc<ScaledFrame>]) {
        self.is_tracing = false;
        for camera in self.cameras.values_mut() {
            let newest = camera.timeline.waiting().back().map(|frame| frame.time);
            let times: Vec<_> = frames.iter().filter(|frame| has(camera, frame)).map(|frame| frame.time).collect();
            camera.drop_frames(|time| times.contains(&time) && Some(time) != newest);
        }
    }

    /// Raises the last alert, with the time that is left unexamined.
    pub fn finish(&mut self, kind: AlertKind, cause: &str, now: Time) {
        self.announce_dropped_frames(now);
        let since = self.examined_until();
        self.blindness.update(vec![Cause::of_watch("finished", cause.to_owned(), since)]);
        self.notices.push(Notice { gap: Some((since, None)), ..Notice::new(kind, cause) });
        self.is_finished = true;
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// Every frame before this has had its verdict, or has been announced as lost.
    pub fn examined_until(&self) -> Time {
        self.oldest_waiting().unwrap_or(self.last_round)
    }

    pub fn oldest_waiting(&self) -> Option<Time> {
        self.cameras.values().filter_map(WatchedCamera::oldest_waiting).min()
    }

    pub fn running_since(&self) -> Time {
        self.running_since
    }

    pub fn is_triggered(&self) -> bool {
        self.is_triggered
    }

    pub fn status(&self, definition: &Definition, now: Time) -> WatchStatus {
        let blind = self.blindness.describe();
        let is_sampling = now.since(self.last_round) < LONGEST_ROUND;
        let is_absent =
            self.has_verdicts(now) && self.counted(now).all(|camera| camera.timeline.holds() == Some(false));
        let camera = |camera: &WatchedCamera| camera.status(self.blindness.describe_for(&camera.topic), now);
        WatchStatus {
            id: definition.id.clone(),
            condition: definition.condition.clone(),
            triggered: self.is_triggered,
            clear: blind.is_none() && is_sampling && is_absent && !self.is_tracing && !self.is_triggered,
            blind,
            calls: self.calls,
            chosen_cameras: definition.cameras.clone(),
            cameras: self.cameras.values().map(camera).collect(),
        }
    }

    /// Raises `blind` for each new cause, and `resumed` when none is left and every camera has a verdict.
    pub fn announce_sight(&mut self, now: Time) {
        if self.is_finished {
            return;
        }
        let causes = self.causes(now);
        for Cause { camera, text, since, .. } in self.blindness.update(causes) {
            let camera = camera.map(|camera| camera.to_string());
            self.notices.push(Notice { camera, gap: Some((since, None)), ..Notice::new(AlertKind::Blind, text) });
        }
        let is_due = self.last_drop_notice.is_none_or(|last| now.since(last) >= DROP_NOTICE_INTERVAL);
        if is_due || !self.blindness.has_cause() {
            self.announce_dropped_frames(now);
        }
        if self.has_verdicts(now) && self.blindness.resume() {
            let topics: Vec<_> = self.counted(now).map(|camera| &camera.topic).collect();
            self.notices.push(Notice::new(AlertKind::Resumed, format!("watching {}", list_some(&topics, ", ", 8))));
        }
    }

    /// If a recheck is due, returns a cutoff: cameras with no keyframe since then are checked again.
    fn recheck_before(&mut self, interval: Duration, now: Time) -> Option<Time> {
        let is_unexplained = self.is_triggered && !self.is_any_visit_open(now) && self.oldest_waiting().is_none();
        if is_unexplained {
            return Some(now);
        }
        // Still cameras are checked again together, so that one call serves them all.
        (now.since(self.last_recheck) >= interval).then(|| {
            self.last_recheck = now;
            now - interval / 2
        })
    }

    fn is_any_visit_open(&self, now: Time) -> bool {
        self.counted(now).any(|camera| camera.timeline.is_visit_open())
    }

    fn causes(&mut self, now: Time) -> Vec<Cause> {
        let is_starting = now.since(self.started) < FIRST_FRAME;
        // If no camera counts, the faults of all are reported.
        let has_none = self.counted(now).next().is_none();
        let slowness = Some(self.slowness.as_str()).filter(|_| self.model_fault.is_none());
        let telling =
            self.cameras.values_mut().filter(|camera| (has_none || camera.counts(now)) && !camera.is_starting(now));
        let mut causes: Vec<_> = telling.flat_map(|camera| camera.causes(slowness, now)).collect();
        let absence = self.absence.clone().filter(|_| self.cameras.is_empty() && !is_starting);
        causes.extend(absence.map(|text| Cause::of_watch("no camera", text, self.started)));
        causes.extend(self.model_fault.clone());
        causes
    }

    fn counted(&self, now: Time) -> impl Iterator<Item = &WatchedCamera> {
        self.cameras.values().filter(move |camera| camera.counts(now))
    }

    fn has_verdicts(&self, now: Time) -> bool {
        self.counted(now).next().is_some() && self.counted(now).all(|camera| camera.timeline.holds().is_some())
    }

    fn count_round(&mut self, now: Time) {
        let last = std::mem::replace(&mut self.last_round, now);
        let length = now.since(last);
        let was_paused = length > LONGEST_ROUND;
        self.cameras.values_mut().for_each(|camera| camera.count_round(length, was_paused));
        if was_paused {
            self.running_since = now;
            let text = format!("the node was paused or overloaded, and saw no frame for {} s", length.as_secs());
            self.announce_gap(None, text, last, now);
        }
    }

    fn drop_oldest_frames(&mut self, now: Time) {
        let share = MAX_WAITING / self.cameras.len().max(1);
        for camera in self.cameras.values_mut() {
            let past_share = camera.timeline.waiting().iter().nth_back(share).map(|frame| frame.time);
            camera.drop_frames(|time| now.since(time) > MAX_WAIT || Some(time) <= past_share);
        }
    }

    fn announce_dropped_frames(&mut self, now: Time) {
        let cameras = self.cameras.values_mut();
        let dropped: Vec<_> =
            cameras.filter_map(|camera| Some((camera.take_dropped()?, camera.topic.clone()))).collect();
        for ((from, to, count), topic) in dropped {
            let cause = self.model_fault.as_ref().map_or(&self.slowness, |fault| &fault.text);
            let text = format!("{count} frames of camera {topic} were dropped unexamined, as {cause}");
            self.announce_gap(Some(topic), text, from, to);
            self.last_drop_notice = Some(now);
        }
    }

    fn announce_gap(&mut self, camera: Option<String>, text: String, from: Time, to: Time) {
        self.blindness.note_gap();
        self.notices.push(Notice { camera, gap: Some((from, Some(to))), ..Notice::new(AlertKind::Blind, text) });
    }
}

fn has(camera: &WatchedCamera, frame: &ScaledFrame) -> bool {
    camera.timeline.waiting().iter().any(|waiting| std::ptr::eq(&**waiting, frame))
}
