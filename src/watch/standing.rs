//! One standing watch: what it is for, and its state behind a mutex.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Dependencies;
use super::camera::View;
use super::frames::ScaledSamples;
use super::state::{Notice, WatchState};
use super::store::{Progress, StoredWatch};
use crate::clock::Time;
use crate::events::{Alert, AlertKind, Event, EventKind, Gap, Report, WatchStatus};

/// An alert that is published before the subscribers have found a new node reaches none of them.
const DISCOVERY: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Definition {
    pub id: String,
    pub condition: String,
    /// `None` is all cameras.
    pub cameras: Option<Vec<String>>,
    /// Whether it comes from `watch.conditions`.
    pub is_configured: bool,
}

pub struct Watch {
    pub definition: Definition,
    with: Arc<Dependencies>,
    state: Mutex<WatchState>,
    lease: Option<Duration>,
    renewed: Mutex<Time>,
    /// Alerts are held back until then.
    quiet_until: Time,
    sampled: Notify,
    /// Cancelled with the last alert.
    ended: CancellationToken,
}

impl Watch {
    pub fn new(definition: Definition, lease: Option<Duration>, with: &Arc<Dependencies>) -> Self {
        let now = with.clock.now();
        let has_named_cameras = definition.cameras.is_some() || with.config.has_named_cameras;
        Self {
            definition,
            with: with.clone(),
            state: Mutex::new(WatchState::new(has_named_cameras, now)),
            lease,
            renewed: Mutex::new(now),
            quiet_until: now,
            sampled: Notify::new(),
            ended: CancellationToken::new(),
        }
    }

    /// A watch that starts with the node. `earlier` is how far it had come in the last run.
    pub fn at_start(definition: Definition, earlier: Option<Progress>, with: &Arc<Dependencies>) -> Self {
        let now = with.clock.now();
        let watch = Self { quiet_until: now + DISCOVERY, ..Self::new(definition, None, with) };
        if let Some(Progress { examined_until, triggered }) = earlier {
            let downtime = with.clock.timestamp(now).duration_since(examined_until).try_into().unwrap_or_default();
            watch.state.lock().resume_after_restart(now - downtime, triggered, now);
        }
        watch
    }

    /// Its cameras as they are now. One that is missing does not hide the others.
    pub fn views(&self) -> Vec<View> {
        let cameras = &self.with.sensors.cameras;
        let Some(names) = &self.definition.cameras else {
            return cameras.select(None).into_iter().flatten().map(View::from).collect();
        };
        let view = |name: &String| match cameras.select(Some(std::slice::from_ref(name))) {
            Ok(mut found) => View { key: name.clone(), ..found.remove(0).into() },
            Err(error) => View::missing(name, error.to_string()),
        };
        names.iter().map(view).collect()
    }

    /// The topics of the live cameras whose newest frame is due for a check, changed or not.
    pub fn due_for_check<'a>(&self, views: &'a [View], recheck_interval: Duration) -> Vec<&'a str> {
        let not_due = self.state.lock().schedule_rechecks(recheck_interval, self.with.clock.now());
        let due = views.iter().filter(|view| view.stale.is_none() && !not_due.contains(&view.key));
        due.map(|view| view.topic.as_str()).collect()
    }

    pub fn take_samples(&self, views: &[View], samples: &ScaledSamples) {
        let absence = views.is_empty().then(|| self.with.sensors.cameras.describe_absence());
        self.update(|state, now| state.take_samples(views, samples, absence, now));
        self.sampled.notify_one();
    }

    /// Waits for the next round of samples.
    pub async fn sampled(&self) {
        self.sampled.notified().await;
    }

    /// Changes the state, and raises the alerts that come of it.
    pub fn update<T>(&self, change: impl FnOnce(&mut WatchState, Time) -> T) -> T {
        let mut state = self.state.lock();
        let now = self.with.clock.now();
        let outcome = change(&mut state, now);
        if now >= self.quiet_until && !self.ended.is_cancelled() {
            self.raise_alerts(&mut state);
        }
        outcome
    }

    pub fn status(&self) -> WatchStatus {
        self.state.lock().status(&self.definition, self.with.clock.now())
    }

    pub fn renew(&self) {
        *self.renewed.lock() = self.with.clock.now();
    }

    /// Time for which the node itself was paused does not count against the lease.
    pub fn has_expired(&self) -> bool {
        let since = (*self.renewed.lock()).max(self.state.lock().running_since());
        self.lease.is_some_and(|lease| self.with.clock.now().since(since) > lease)
    }

    pub fn to_store(&self) -> Option<StoredWatch> {
        let state = self.state.lock();
        let examined_until = self.with.clock.timestamp(state.examined_until());
        let progress = Progress { examined_until, triggered: state.is_triggered() };
        self.lease.is_none().then(|| StoredWatch { definition: self.definition.clone(), progress })
    }

    /// Ends the watch for good.
    pub fn end(&self, cause: &str) {
        self.finish(AlertKind::Ended, cause);
        let event = Event { id: self.definition.id.clone(), kind: EventKind::WatchEnded };
        self.with.reporter.report(&Report::Event(event));
    }

    /// Leaves the watch blind until the next run.
    pub fn stop(&self, cause: &str) {
        self.finish(AlertKind::Blind, cause);
    }

    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }

    fn finish(&self, kind: AlertKind, cause: &str) {
        let mut state = self.state.lock();
        state.finish(kind, cause, self.with.clock.now());
        self.raise_alerts(&mut state);
        self.ended.cancel();
    }

    fn raise_alerts(&self, state: &mut WatchState) {
        let timestamp = |time| self.with.clock.timestamp(time);
        for Notice { kind, text, camera, frame_time, gap, picture } in state.take_notices() {
            tracing::info!("watch {:?} is {}", self.definition.id, kind.name());
            let evidence = picture.as_ref().map(|picture| &picture.evidence);
            let alert = Alert {
                watch: self.definition.id.clone(),
                kind,
                condition: self.definition.condition.clone(),
                text,
                camera,
                frame_time: frame_time
                    .map(|time| evidence.and_then(|seen| seen.time).unwrap_or_else(|| timestamp(time))),
                gap: gap.map(|(from, to)| Gap { from: timestamp(from), to: to.map(timestamp) }),
                evidence: evidence.into_iter().cloned().collect(),
                time: timestamp(self.with.clock.now()),
            };
            self.with.reporter.report(&Report::Alert(alert, picture.map(|picture| picture.image)));
        }
    }
}
