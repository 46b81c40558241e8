//! The state machine of the watches. It does no input or output and reads no clock, so it serves a robot and a bag
//! alike.
//!
//! A driver gives the [`Monitor`] each [`SampleRound`] of camera samples, asks it for the next [`WatchCall`], and
//! brings back that call's [`CallOutcome`]. The monitor hands out [`PictureJob`]s for the frames that it has picked,
//! and [`PendingAlert`]s for the driver to raise.
//!
//! # Terms
//!
//! - A *round* is one sampling of all cameras.
//! - To *pick* a frame is to queue it for the model.
//! - The *sweep* is the regular picking of one frame from each camera whose view is changing.
//! - A *close-up* is a small part of a frame, sent as a picture of its own so that a small thing can be seen.
//! - A *check* is a model call about camera pictures. A *test* is a call about drawn pictures with known answers.
//! - A *verdict* is the model's yes or no for one picture and one condition.
//! - An *incident* is one occurrence of a watch's condition. It raises one alert, however many frames show it.
//! - A watch is *blind* while it cannot tell whether its condition holds.
//! - A camera's *key* identifies it, and stays the same if the camera switches to another of its topics.
//!
//! # Files
//!
//! - `messages`: the values that pass between the monitor and its driver.
//! - `sampled_camera`: detects changes in one camera's view, for all watches.
//! - `close_up`: chooses where to crop close-ups.
//! - `picking`: decides which frames are examined.
//! - `pace`: computes the sweep's interval.
//! - `queue`: holds the pictures that wait for verdicts.
//! - `backlog`: notices and limits a queue that grows too long.
//! - `calls`: decides when to call the model, and handles each outcome.
//! - `budget`: limits the calls per hour.
//! - `capability`: finds out how many pictures the model can judge in one call.
//! - `model_state`: tracks the model's latency and failures.
//! - `watch`: turns one watch's verdicts into alerts.
//! - `watched_camera`: what one watch knows about one camera.
//! - `incident`: tells new incidents from known ones.
//! - `blindness`: tracks why watches are blind, and groups the alerts about it.
//! - `status`: reports each watch's state and pace.
//! - `restart`: exports and restores what survives a restart.

mod backlog;
mod blindness;
mod budget;
mod calls;
mod capability;
mod close_up;
mod incident;
mod messages;
mod model_state;
mod pace;
mod picking;
mod queue;
mod restart;
mod sampled_camera;
mod status;
mod watch;
mod watched_camera;

use std::collections::BTreeMap;

use super::definition::Definition;
use crate::clock::Time;
use crate::events::AlertKind;
pub use blindness::CauseKind;
use blindness::UnannouncedCauses;
pub use budget::CallBudget;
pub use calls::{CallOutcome, CallPurpose, PictureCheck, WatchCall};
use capability::ModelCapability;
pub use capability::TestResult;
pub use close_up::CloseUp;
pub use incident::Viewpoint;
pub use messages::{
    AlertPicture, CameraStateEntry, MonitorSettings, PendingAlert, PictureJob, PictureResult, SampleRound, Verdict,
    WatchNumber,
};
use model_state::ModelState;
use queue::PictureQueue;
pub use queue::QueuedPicture;
pub use restart::WatchProgress;
pub use sampled_camera::CameraInput;
use sampled_camera::SampledCamera;
pub use status::MAX_ROUND_GAP;
use watch::Watch;

/// The state of all watches, and of the cameras, queue and budget that they share.
pub struct Monitor {
    settings: MonitorSettings,
    /// Whether the user has named the node's cameras.
    has_named_cameras: bool,
    watches: Vec<Watch>,
    /// The cameras of the last round, by key.
    cameras: BTreeMap<String, SampledCamera>,
    /// Why the last round had no camera. Empty if it had one.
    no_camera_reason: String,
    queue: PictureQueue,
    budget: CallBudget,
    capability: ModelCapability,
    model: ModelState,
    /// Why the monitor has stopped, if it has. It then takes no more rounds and makes no more calls.
    stopped: Option<String>,
    has_had_verdict: bool,
    last_round: Time,
    /// When the cameras with still views last became due for a recheck.
    last_recheck: Time,
    /// The last number that was given to a watch or a queued picture.
    last_number: u64,
    unannounced_causes: UnannouncedCauses,
    alerts: Vec<PendingAlert>,
    picture_jobs: Vec<PictureJob>,
}

impl Monitor {
    /// A monitor with no watches, whose model has yet to be tested.
    pub fn new(settings: MonitorSettings, has_named_cameras: bool, budget: CallBudget, now: Time) -> Self {
        Self {
            capability: ModelCapability::untested(settings.max_pictures, settings.frames_per_call),
            settings,
            has_named_cameras,
            watches: Vec::new(),
            cameras: BTreeMap::new(),
            no_camera_reason: String::new(),
            queue: PictureQueue::default(),
            budget,
            model: ModelState::default(),
            stopped: None,
            has_had_verdict: false,
            last_round: now,
            last_recheck: now,
            last_number: 0,
            unannounced_causes: UnannouncedCauses::default(),
            alerts: Vec::new(),
            picture_jobs: Vec::new(),
        }
    }

    /// Applies the current parameters. The model is tested again if a change could affect the result.
    pub fn set_settings(&mut self, new: MonitorSettings, now: Time) {
        if new.calls_per_hour != self.budget.calls_per_hour {
            self.budget = self.budget.with_rate(new.calls_per_hour, now);
        }
        if new.min_side != self.settings.min_side {
            // A verdict at one picture size says nothing about what the model would see at another.
            self.cameras.values_mut().for_each(SampledCamera::reset_view);
        }
        let old = &self.settings;
        let needs_new_tests = new.model != old.model
            || new.min_side != old.min_side
            || new.frames_per_call != old.frames_per_call
            || new.max_pictures != old.max_pictures;
        if needs_new_tests {
            self.capability = ModelCapability::untested(new.max_pictures, new.frames_per_call);
        }
        self.settings = new;
    }

    /// Starts a watch.
    pub fn add(&mut self, definition: Definition, now: Time) {
        if self.watches.is_empty() {
            // Without a watch, no camera was tracked and no call was made, so what we know of both is out of date.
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
        self.announce(PendingAlert {
            gap,
            ..PendingAlert::new(AlertKind::Ended, vec![watch.id_and_condition()], cause)
        });
        true
    }

    /// Stops for good, and announces every watch as blind. Only a restart of the node resumes them.
    pub fn stop(&mut self, cause: &str, now: Time) {
        self.stopped.get_or_insert_with(|| cause.to_owned());
        self.update_causes(now);
        self.alerts.extend(self.unannounced_causes.take_alerts());
    }

    /// The cause that was given to [`Self::stop`], if that has been called.
    pub fn stopped(&self) -> Option<&str> {
        self.stopped.as_deref()
    }

    /// The definitions of the active watches, oldest first.
    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.watches.iter().map(|watch| &watch.definition)
    }

    /// Whether any frame has got a yes or a no.
    pub fn has_had_verdict(&self) -> bool {
        self.has_had_verdict
    }

    /// The time of the last round.
    pub fn last_round(&self) -> Time {
        self.last_round
    }

    /// Announces that no watch has seen a frame between `from` and `now`, for the reason in `text`.
    pub fn note_gap(&mut self, text: String, from: Time, now: Time) {
        self.cameras.values_mut().for_each(SampledCamera::reset_view);
        let mut affected = Vec::new();
        for watch in self.watches.iter_mut().filter(|watch| !watch.is_off) {
            watch.update_cameras(&self.cameras, now);
            watch.blindness.since.get_or_insert(from);
            affected.push(watch.id_and_condition());
        }
        self.announce(PendingAlert {
            gap: Some((from, Some(now))),
            ..PendingAlert::new(AlertKind::Blind, affected, text)
        });
    }

    /// Drops all waiting pictures if the time of any is covered, and announces that they were not examined.
    pub fn drop_waiting(&mut self, is_covered: impl Fn(Time) -> bool, now: Time) {
        let times = || self.queue.iter().map(|picture| picture.time);
        let Some(oldest) = times().min().filter(|_| times().any(is_covered)) else { return };
        for watch in &self.watches {
            self.queue.forget_watch(watch.number);
        }
        self.note_gap("frames were forgotten on request before they were examined".into(), oldest, now);
    }

    /// Updates the cameras and watches from one round of samples, and picks the frames to examine.
    pub fn take_round(&mut self, round: SampleRound, now: Time) {
        let SampleRound { cameras, no_camera_reason, private, robot_places, time_of_day } = round;
        if self.stopped.is_some() {
            return;
        }
        (self.last_round, self.no_camera_reason) = (now, no_camera_reason);
        let mut earlier = std::mem::take(&mut self.cameras);
        for input in cameras {
            let (key, mut camera) =
                earlier.remove_entry(&input.key).unwrap_or((input.key.clone(), SampledCamera::default()));
            camera.update(input, self.settings.min_side);
            self.cameras.insert(key, camera);
        }
        for watch in &mut self.watches {
            let is_outside_hours = watch.definition.hours.is_some_and(|hours| !hours.contains(time_of_day));
            watch.set_off(is_outside_hours, private.clone(), now);
            watch.is_robot_away = watch.definition.place.as_ref().is_some_and(|place| !robot_places.contains(place));
            watch.update_cameras(&self.cameras, now);
        }
        self.pick_frames(now);
        self.drop_backlog(now);
        self.update_blindness(now);
    }

    /// Removes and returns the alerts to raise, in order.
    pub fn take_alerts(&mut self) -> Vec<PendingAlert> {
        std::mem::take(&mut self.alerts)
    }

    /// Removes and returns the jobs for newly picked frames.
    pub fn take_picture_jobs(&mut self) -> Vec<PictureJob> {
        std::mem::take(&mut self.picture_jobs)
    }

    /// Removes and returns the new timeline entries of all watches.
    pub fn take_timeline(&mut self) -> Vec<CameraStateEntry> {
        self.watches.iter_mut().flat_map(|watch| std::mem::take(&mut watch.timeline)).collect()
    }

    /// The pictures that at least one watch still needs an answer for, oldest first.
    pub fn waiting(&self) -> impl Iterator<Item = &QueuedPicture> {
        self.queue.iter()
    }

    /// Passes a result to its watch, and queues any alert that follows from it.
    fn record(&mut self, mut result: PictureResult, now: Time) {
        let Some(picture) = self.queue.mark_answered(result.picture_id, result.watch) else { return };
        if let (Verdict::No, Some(doubt)) = (&result.verdict, &picture.doubt) {
            result.verdict = Verdict::Unknown(CauseKind::CameraInDoubt, doubt.clone());
        }
        let is_unknown = matches!(result.verdict, Verdict::Unknown(..));
        self.has_had_verdict |= !is_unknown;
        let watch = self.watches.iter_mut().find(|watch| watch.number == result.watch);
        if let Some(alert) = watch.and_then(|watch| watch.record(&picture, result, now)) {
            self.announce(alert);
        }
        // Record the blindness at once. Otherwise a verdict on the next frame of the same call would hide that this
        // frame got none.
        if is_unknown {
            self.update_causes(now);
        }
    }

    /// Every frame of a watch from before this time has had its verdict, or has been announced as lost.
    fn examined_until(&self, watch: &Watch) -> Time {
        let waiting = self.queue.iter().filter(|picture| picture.watches.contains(&watch.number));
        waiting.map(|picture| picture.time).min().unwrap_or(self.last_round)
    }

    /// Queues an alert, unless it is about no watch. Any `blind` alerts that are still being grouped are queued first,
    /// as their causes came earlier.
    fn announce(&mut self, alert: PendingAlert) {
        if !alert.watches.is_empty() {
            self.alerts.extend(self.unannounced_causes.take_alerts());
            self.alerts.push(alert);
        }
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }
}

#[cfg(test)]
mod tests;
