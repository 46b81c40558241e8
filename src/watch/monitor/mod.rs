//! The state machine of the watches.
//! It does no input or output and reads no clock, so it serves a robot and a bag alike.
//!
//! Its driver gives the [`Monitor`] each [`Round`] of sampling, asks it for the next [`WatchCall`], and brings
//! back that call's [`CallOutcome`]. The monitor in turn gives [`Order`]s for the pictures that it has
//! picked, and [`Notice`]s that become alerts.
//!
//! - `picking` decides which frames are examined, from each `SampledCamera`'s changes and the `Pace`.
//! - `calls` takes them from the `ShotQueue` to the model, as the `CallBudget` and the model's `Ability` allow.
//! - Each `Watch` turns its verdicts into `Incidents`, and knows its `Blindness`.
//! - `status` says where each watch stands, and `progress` what outlives a restart.

mod ability;
mod blindness;
mod budget;
mod calls;
mod camera;
mod close_up;
mod incident;
mod pace;
mod picking;
mod progress;
mod queue;
mod status;
mod watch;
mod watched_camera;

use std::collections::BTreeMap;
use std::time::Duration;

use glam::DVec3;

use super::definition::Definition;
use crate::clock::Time;
use crate::events::Evidence;
use crate::events::{AlertKind, PeriodKind};
use crate::message::Image;
use crate::sensors::CameraFrame;
use crate::text::list_some;
use ability::Ability;
pub use ability::TestResult;
pub use blindness::CauseKind;
use blindness::{Cause, NewCauses, distinct};
pub use budget::CallBudget;
use calls::ModelState;
pub use calls::{CallOutcome, CallPurpose, PictureCheck, WatchCall};
pub use camera::CameraInput;
use camera::SampledCamera;
pub use close_up::CloseUp;
pub use incident::Viewpoint;
pub use progress::WatchProgress;
pub use queue::Shot;
use queue::ShotQueue;
pub use status::LONGEST_ROUND;
use watch::Watch;

/// Tells a watch from an earlier one with the same id, whose check may still be under way.
pub type WatchNumber = u64;

/// The parameters that the monitor follows. They can change from one round to the next.
#[derive(Debug, Clone, PartialEq)]
pub struct MonitorSettings {
    /// The model's name. Another model must pass the tests anew.
    pub model: String,
    pub calls_per_hour: u32,
    pub min_side: u32,
    pub max_age: Duration,
    pub frames_per_call: Option<usize>,
    /// How many pictures a request has room for.
    pub max_pictures: usize,
}

/// The world in one round of sampling.
pub struct Round {
    pub cameras: Vec<CameraInput>,
    /// Why no camera was found, if none was.
    pub absence: String,
    pub time_of_day: jiff::civil::Time,
}

/// A frame that has been picked, whose pictures are to be made now. Each has the id of its [`Shot`].
pub struct Order {
    pub whole: (u64, CameraFrame),
    pub close_ups: Vec<(u64, CloseUp)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Yes,
    No,
    /// There is none, for this reason.
    Unknown(CauseKind, String),
}

/// The answer for one picture and one watch.
#[derive(Clone)]
pub struct Finding {
    pub shot: u64,
    pub watch: WatchNumber,
    pub verdict: Verdict,
    /// What the model said.
    pub words: String,
    pub picture: Option<AlertPicture>,
    pub viewpoint: Option<Viewpoint>,
    /// Where the thing is in the map, if it was measured.
    pub point: Option<DVec3>,
}

#[derive(Clone)]
pub struct AlertPicture {
    pub evidence: Evidence,
    pub image: Image,
}

/// An alert that has yet to be raised.
pub struct Notice {
    pub kind: AlertKind,
    /// The id and the condition of each watch that it is about. There is at least one.
    pub watches: Vec<(String, String)>,
    pub text: String,
    pub cameras: Vec<String>,
    pub frame_time: Option<Time>,
    pub gap: Option<(Time, Option<Time>)>,
    pub picture: Option<AlertPicture>,
}

/// What is so on one camera from some time on. Without a kind, there is nothing to report.
pub struct Stretch {
    pub key: String,
    pub topic: String,
    pub from: Time,
    pub kind: Option<PeriodKind>,
    pub text: String,
    pub evidence: Vec<Evidence>,
    /// If it began with a `triggered` alert, when that incident began. With `for_s`, that is earlier.
    pub incident_since: Option<Time>,
}

pub struct Monitor {
    limits: MonitorSettings,
    /// Whether the user has named the node's cameras.
    has_named_cameras: bool,
    watches: Vec<Watch>,
    /// By their keys.
    cameras: BTreeMap<String, SampledCamera>,
    absence: String,
    queue: ShotQueue,
    budget: CallBudget,
    ability: Ability,
    model: ModelState,
    /// Why no more rounds will come.
    stopped: Option<String>,
    has_had_verdict: bool,
    last_round: Time,
    last_recheck: Time,
    /// The last number that was given to a watch or a shot.
    last_number: u64,
    new_causes: NewCauses,
    notices: Vec<Notice>,
    orders: Vec<Order>,
}

impl Monitor {
    pub fn new(limits: MonitorSettings, has_named_cameras: bool, budget: CallBudget, now: Time) -> Self {
        Self {
            ability: Ability::untested(limits.max_pictures, limits.frames_per_call),
            limits,
            has_named_cameras,
            watches: Vec::new(),
            cameras: BTreeMap::new(),
            absence: String::new(),
            queue: ShotQueue::default(),
            budget,
            model: ModelState::default(),
            stopped: None,
            has_had_verdict: false,
            last_round: now,
            last_recheck: now,
            last_number: 0,
            new_causes: NewCauses::default(),
            notices: Vec::new(),
            orders: Vec::new(),
        }
    }

    pub fn set_limits(&mut self, new: MonitorSettings, now: Time) {
        let old = std::mem::replace(&mut self.limits, new.clone());
        if new.calls_per_hour != self.budget.calls_per_hour {
            self.budget = self.budget.with_rate(new.calls_per_hour, now);
        }
        if new.min_side != old.min_side {
            // A verdict at one size says nothing of what another would show.
            self.cameras.values_mut().for_each(SampledCamera::interrupt);
        }
        let of_ability =
            |limits: MonitorSettings| (limits.model, limits.min_side, limits.frames_per_call, limits.max_pictures);
        if of_ability(old) != of_ability(new.clone()) {
            self.ability = Ability::untested(new.max_pictures, new.frames_per_call);
        }
    }

    pub fn add(&mut self, definition: Definition, now: Time) {
        if self.watches.is_empty() {
            // No camera is followed and no call is made while there is no watch, so what is known of them is old.
            self.cameras.clear();
            self.model.forget_fault();
            (self.last_round, self.last_recheck) = (now, now);
        }
        let number = self.next_number();
        self.watches.push(Watch::new(number, definition, self.has_named_cameras, now));
    }

    /// Ends a watch for good, and returns whether there was one with this id.
    pub fn end(&mut self, id: &str, cause: &str) -> bool {
        let Some(index) = self.watches.iter().position(|watch| watch.definition.id == id) else { return false };
        let watch = self.watches.remove(index);
        let gap = Some((self.examined_until(&watch), None));
        self.queue.forget_watch(watch.number);
        self.announce(Notice { gap, ..Notice::new(AlertKind::Ended, vec![watch.name()], cause) });
        true
    }

    /// Leaves every watch blind until the next run.
    pub fn stop(&mut self, cause: &str, now: Time) {
        self.stopped.get_or_insert_with(|| cause.to_owned());
        self.note_causes(now);
        self.notices.extend(self.new_causes.take_notices());
    }

    pub fn stopped(&self) -> Option<&str> {
        self.stopped.as_deref()
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.watches.iter().map(|watch| &watch.definition)
    }

    /// Whether any frame has got a yes or a no.
    pub fn has_had_verdict(&self) -> bool {
        self.has_had_verdict
    }

    pub fn last_round(&self) -> Time {
        self.last_round
    }

    /// Announces that no watch has seen a frame since some time.
    pub fn note_gap(&mut self, text: String, from: Time, now: Time) {
        self.cameras.values_mut().for_each(SampledCamera::interrupt);
        let mut affected = Vec::new();
        for watch in self.watches.iter_mut().filter(|watch| !watch.is_off) {
            watch.update_cameras(&self.cameras, now);
            watch.blindness.since.get_or_insert(from);
            affected.push(watch.name());
        }
        self.announce(Notice { gap: Some((from, Some(now))), ..Notice::new(AlertKind::Blind, affected, text) });
    }

    pub fn take_round(&mut self, Round { cameras, absence, time_of_day }: Round, now: Time) {
        if self.stopped.is_some() {
            return;
        }
        (self.last_round, self.absence) = (now, absence);
        let mut earlier = std::mem::take(&mut self.cameras);
        for input in cameras {
            let (key, mut camera) =
                earlier.remove_entry(&input.key).unwrap_or((input.key.clone(), SampledCamera::default()));
            camera.update(input, self.limits.min_side);
            self.cameras.insert(key, camera);
        }
        for watch in &mut self.watches {
            watch.set_off(watch.definition.hours.is_some_and(|hours| !hours.contains(time_of_day)), now);
            watch.update_cameras(&self.cameras, now);
        }
        self.pick_frames(now);
        self.drop_backlog(now);
        self.update_blindness(now);
    }

    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    pub fn take_orders(&mut self) -> Vec<Order> {
        std::mem::take(&mut self.orders)
    }

    pub fn take_stretches(&mut self) -> Vec<Stretch> {
        self.watches.iter_mut().flat_map(|watch| std::mem::take(&mut watch.stretches)).collect()
    }

    /// The shots that have yet to get all their answers, oldest first.
    pub fn waiting(&self) -> impl Iterator<Item = &Shot> {
        self.queue.shots()
    }

    /// Hands a finding to its watch.
    fn record(&mut self, mut finding: Finding, now: Time) {
        let Some(shot) = self.queue.settle(finding.shot, finding.watch) else { return };
        if let (Verdict::No, Some(doubt)) = (&finding.verdict, &shot.doubt) {
            finding.verdict = Verdict::Unknown(CauseKind::CameraInDoubt, doubt.clone());
        }
        let is_unknown = matches!(finding.verdict, Verdict::Unknown(..));
        self.has_had_verdict |= !is_unknown;
        let watch = self.watches.iter_mut().find(|watch| watch.number == finding.watch);
        if let Some(notice) = watch.and_then(|watch| watch.record(&shot, finding, now)) {
            self.announce(notice);
        }
        // A verdict on the next frame of the same call must not hide that this one had none.
        if is_unknown {
            self.note_causes(now);
        }
    }

    /// Raises `blind` for the new causes, and `resumed` for the watches that have none left.
    fn update_blindness(&mut self, now: Time) {
        self.note_causes(now);
        if self.new_causes.is_due(now) {
            self.notices.extend(self.new_causes.take_notices());
        }
        let (mut resumed, mut topics, mut from) = (Vec::new(), Vec::new(), now);
        for watch in self.watches.iter_mut().filter(|watch| !watch.is_off && watch.has_verdicts(now)) {
            let Some(since) = watch.blindness.resume() else { continue };
            resumed.push(watch.name());
            topics.extend(watch.counted(now).map(|camera| camera.topic.clone()));
            from = from.min(since);
        }
        let text = format!("watching {}", list_some(&distinct(topics), ", ", 8));
        self.announce(Notice { gap: Some((from, Some(now))), ..Notice::new(AlertKind::Resumed, resumed, text) });
    }

    fn note_causes(&mut self, now: Time) {
        let causes: Vec<_> = self.watches.iter().map(|watch| self.causes_for(watch, now)).collect();
        for (watch, causes) in self.watches.iter_mut().zip(causes) {
            for cause in watch.blindness.update(causes) {
                self.new_causes.add(watch.name(), cause, now);
            }
        }
    }

    fn causes_for(&self, watch: &Watch, now: Time) -> Vec<Cause> {
        let since = self.examined_until(watch);
        let of_watch = |kind, text: &str| Cause { kind, camera: None, text: text.to_owned(), since };
        if let Some(cause) = &self.stopped {
            return vec![of_watch(CauseKind::Stopped, cause)];
        }
        if watch.is_off {
            return Vec::new();
        }
        let mut causes = watch.causes_of_blindness(&self.absence, now);
        if let Some(fault) = self.model.fault() {
            causes.push(of_watch(CauseKind::ModelFault, fault));
        } else if self.is_behind(watch, now) {
            causes.push(of_watch(CauseKind::Behind, &self.describe_backlog(now)));
        }
        causes
    }

    /// Every frame of a watch from before this time has had its verdict, or has been announced as lost.
    fn examined_until(&self, watch: &Watch) -> Time {
        let waiting = self.queue.shots().filter(|shot| shot.watches.contains(&watch.number));
        waiting.map(|shot| shot.time).min().unwrap_or(self.last_round)
    }

    /// Adds a notice, unless it is about no watch. Causes that are being gathered came first, so they go before it.
    fn announce(&mut self, notice: Notice) {
        if !notice.watches.is_empty() {
            self.notices.extend(self.new_causes.take_notices());
            self.notices.push(notice);
        }
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

impl Finding {
    pub fn new(shot: u64, watch: WatchNumber, verdict: Verdict) -> Self {
        Self { shot, watch, verdict, words: String::new(), picture: None, viewpoint: None, point: None }
    }
}

impl Notice {
    fn new(kind: AlertKind, watches: Vec<(String, String)>, text: impl Into<String>) -> Self {
        Self { kind, watches, text: text.into(), cameras: Vec::new(), frame_time: None, gap: None, picture: None }
    }
}

impl Stretch {
    pub fn new(key: &str, topic: &str, from: Time, kind: Option<PeriodKind>) -> Self {
        let (key, topic) = (key.to_owned(), topic.to_owned());
        Self { key, topic, from, kind, text: String::new(), evidence: Vec::new(), incident_since: None }
    }
}

#[cfg(test)]
mod tests;
