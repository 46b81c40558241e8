//! One standing watch: its cameras, its incidents and its blindness, and the alerts that its verdicts raise.

use std::collections::BTreeMap;
use std::time::Duration;

use super::blindness::{Blindness, Cause, CauseKind};
use super::camera::SampledCamera;
use super::incident::{FORGOTTEN_AFTER, Incidents, Look};
use super::queue::Shot;
use super::watched_camera::{FIRST_FRAME, WatchedCamera};
use super::{Finding, Notice, Stretch, Verdict, WatchNumber};
use crate::clock::Time;
use crate::events::{AlertKind, PeriodKind};
use crate::frame::Region;
use crate::watch::definition::Definition;

/// Cameras that are live this soon after the first are the ones that the watch was meant for.
const SAME_START: Duration = Duration::from_secs(2);

pub struct Watch {
    pub number: WatchNumber,
    pub definition: Definition,
    /// By their keys.
    pub cameras: BTreeMap<String, WatchedCamera>,
    pub blindness: Blindness,
    /// Whether its last alert of the two kinds was `triggered`, and not `cleared`.
    pub is_triggered: bool,
    /// Whether it is outside its hours.
    pub is_off: bool,
    pub calls: u64,
    /// What has become of its cameras since this was last emptied, for a watch over a bag.
    pub stretches: Vec<Stretch>,
    /// The small things from before a restart, by the key of their camera, until that camera is back.
    pub restored_small_things: BTreeMap<String, Vec<Region>>,
    incidents: Incidents,
    /// Whether the user has named its cameras, here or for the whole node.
    pub has_named_cameras: bool,
    started: Time,
    first_frame: Option<Time>,
}

impl Watch {
    pub fn new(number: WatchNumber, definition: Definition, has_named_cameras: bool, now: Time) -> Self {
        Self {
            number,
            has_named_cameras: has_named_cameras || definition.cameras.is_some(),
            definition,
            cameras: BTreeMap::new(),
            blindness: Blindness::default(),
            is_triggered: false,
            is_off: false,
            calls: 0,
            stretches: Vec::new(),
            restored_small_things: BTreeMap::new(),
            incidents: Incidents::default(),
            started: now,
            first_frame: None,
        }
    }

    /// Its id and its condition, as a notice has them.
    pub fn name(&self) -> (String, String) {
        (self.definition.id.clone(), self.definition.condition.clone())
    }

    /// Takes the cameras as they are in this round.
    pub fn update_cameras(&mut self, all: &BTreeMap<String, SampledCamera>, now: Time) {
        let names = self.definition.cameras.as_ref();
        let is_chosen = |camera: &&SampledCamera| match names {
            Some(names) => names.iter().any(|name| camera.input.names.contains(name)),
            None => camera.input.is_view,
        };
        for (key, camera) in all.iter().filter(|(_, camera)| is_chosen(camera)) {
            let new = || WatchedCamera::new(&camera.input.topic, self.has_named_cameras, now);
            let watched = self.cameras.entry(key.clone()).or_insert_with(new);
            watched.small_things.extend(self.restored_small_things.remove(key).unwrap_or_default());
        }
        self.cameras.retain(|key, watched| {
            let camera = all.get(key).filter(is_chosen);
            let was_lost = watched.lost.is_some();
            watched.update(camera, self.is_off, now);
            match &watched.lost {
                None => watched.is_expected |= now.since(*self.first_frame.get_or_insert(now)) < SAME_START,
                Some(cause) if !was_lost && !self.is_off => {
                    self.incidents.forget_unannounced(key);
                    let stretch = Stretch::new(key, &watched.topic, watched.last_frame(), Some(PeriodKind::Blind));
                    self.stretches.push(Stretch { text: cause.clone(), ..stretch });
                }
                Some(_) => {}
            }
            // A name always has a camera, if only one that says that it is missing.
            let is_replaced = camera.is_none() && names.is_some();
            if is_replaced || !watched.counts(now) {
                self.incidents.forget_camera(key);
            }
            camera.is_some() || (watched.counts(now) && !is_replaced)
        });
    }

    /// Switches it off or on, by its hours. Nothing that it has seen outlasts the time in which it did not look.
    pub fn set_off(&mut self, is_off: bool, now: Time) {
        for (key, camera) in &mut self.cameras {
            if is_off && !self.is_off {
                self.stretches.push(Stretch::new(key, &camera.topic, now, None));
            } else if self.is_off && !is_off {
                // This waits until it comes on again, as its last frames get their verdicts only after it has gone off.
                camera.forget_verdict();
                self.incidents = Incidents::default();
            }
        }
        self.is_off = is_off;
    }

    /// Takes the model's answer for a shot, and returns the alert that it raises.
    pub fn record(&mut self, shot: &Shot, finding: Finding, now: Time) -> Option<Notice> {
        let Finding { verdict, words, picture, viewpoint, point, .. } = finding;
        let camera = self.cameras.get_mut(&shot.camera)?;
        if let (None, Some(picture)) = (shot.cut, &picture) {
            (camera.size, camera.delay) = (Some(picture.evidence.size), Some(now.since(shot.time)));
        }
        if !camera.record(shot, &verdict, now) {
            return None;
        }
        let look = Look { camera: &shot.camera, time: shot.time, viewpoint };
        let mut stretch = Stretch::new(&shot.camera, &camera.topic, shot.time, None);
        let cameras = vec![camera.topic.clone()];
        let kind = match verdict {
            Verdict::Yes => {
                let incident = self.incidents.note_yes(look, point);
                let is_new = !incident.is_announced && shot.time.since(incident.since) >= self.definition.duration();
                incident.is_announced |= is_new;
                if incident.is_announced {
                    let evidence = picture.iter().map(|picture| picture.evidence.clone()).collect();
                    let incident_since = is_new.then_some(incident.since);
                    stretch = Stretch {
                        kind: Some(PeriodKind::Held),
                        text: words.clone(),
                        evidence,
                        incident_since,
                        ..stretch
                    };
                }
                is_new.then_some(AlertKind::Triggered)
            }
            Verdict::No => {
                self.incidents.note_no(look, FORGOTTEN_AFTER + self.definition.duration());
                (self.is_triggered && self.is_all_over(now)).then_some(AlertKind::Cleared)
            }
            Verdict::Unknown(_, text) => {
                stretch = Stretch { kind: Some(PeriodKind::Blind), text, ..stretch };
                None
            }
        };
        self.stretches.push(stretch);
        let kind = kind?;
        self.is_triggered = kind == AlertKind::Triggered;
        Some(Notice { cameras, frame_time: Some(shot.time), picture, ..Notice::new(kind, vec![self.name()], words) })
    }

    /// Whether all that was announced is known to be over. That cannot be said while any camera lacks a no.
    fn is_all_over(&self, now: Time) -> bool {
        !self.incidents.is_any_announced()
            && !self.is_any_starting(now)
            && self.counted(now).all(|camera| camera.holds() == Some(false))
    }

    /// Whether a camera whose view has not changed must be examined all the same. A verdict from before
    /// `recheck_before` is due for a second look, and a frame that got none is tried again after `retry_after`.
    pub fn wants_look(&self, key: &str, recheck_before: Time, retry_after: Duration, now: Time) -> bool {
        let Some(camera) = self.cameras.get(key) else { return false };
        let may_have_lasted = |since| camera.last_frame().since(since) >= self.definition.duration();
        match camera.verdict() {
            None => true,
            Some((Verdict::Unknown(..), time)) if !camera.is_in_doubt() => now.since(time) >= retry_after,
            Some((_, time)) if camera.is_in_doubt() => time < recheck_before,
            Some((_, time)) => {
                time < recheck_before
                    // `cleared` comes only with a frame.
                    || (self.is_triggered && self.is_all_over(now))
                    || (!camera.places_to_follow().is_empty() && !camera.is_unchanged())
                    || self.incidents.unannounced_since(key).is_some_and(may_have_lasted)
            }
        }
    }

    /// Why its own cameras are not being watched. `absence` says why there is none, if there is none.
    pub fn causes_of_blindness(&self, absence: &str, now: Time) -> Vec<Cause> {
        if self.cameras.is_empty() && now.since(self.started) >= FIRST_FRAME {
            return vec![Cause { kind: CauseKind::NoCamera, camera: None, text: absence.into(), since: self.started }];
        }
        // If no camera counts, the faults of all are reported.
        let has_none = self.counted(now).next().is_none();
        let telling =
            self.cameras.values().filter(|camera| (has_none || camera.counts(now)) && !camera.is_starting(now));
        telling.filter_map(WatchedCamera::cause_of_blindness).collect()
    }

    /// The cameras that it answers for.
    pub fn counted(&self, now: Time) -> impl Iterator<Item = &WatchedCamera> {
        self.cameras.values().filter(move |camera| camera.counts(now))
    }

    /// Whether every camera has a yes or a no.
    pub fn has_verdicts(&self, now: Time) -> bool {
        self.counted(now).next().is_some() && self.counted(now).all(|camera| camera.holds().is_some())
    }

    pub fn is_clear(&self, max_age: Duration, now: Time) -> bool {
        self.blindness.since.is_none()
            && self.has_verdicts(now)
            && !self.is_any_starting(now)
            && self.counted(now).all(|camera| camera.is_clear(max_age, now))
    }

    fn is_any_starting(&self, now: Time) -> bool {
        self.cameras.values().any(|camera| camera.is_starting(now))
    }
}
