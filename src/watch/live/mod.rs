//! The watches of a running robot.
//!
//! [`Watches`] holds the [`Monitor`] behind a mutex, and raises the alerts that result from each change to it.
//!
//! - `rounds`: feeds the monitor with the engine's camera samples.
//! - `calls`: the loop that makes the model calls.
//! - `saving`: the loop that stores the watches, and their restoration at the start.

mod calls;
mod rounds;
mod saving;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::check::Checker;
use super::definition::Definition;
use super::monitor::{Monitor, PendingAlert};
use super::{Dependencies, MAX_WATCHES, WatchStore};
use crate::agent::WatchRequest;
use crate::clock::Time;
use crate::events::{AlertKind, ErrorCode, Event, EventKind, Failure, Forgetting, Report, WatchStatus};
use crate::sensors::DISCOVERY_TIME;

/// A new watch's acknowledgement waits this long for the model's test, so that it can state the pace.
const TEST_WAIT: Duration = Duration::from_secs(5);
const BUG_MESSAGE: &str = "the watches hit a bug and have stopped; the node's console says where";

/// All active watches of a running robot.
pub struct Watches {
    deps: Arc<Dependencies>,
    state: Mutex<LiveState>,
    checker: Checker,
    store: WatchStore,
    /// Signals each round, each new watch and the end of each call.
    changed: watch::Sender<()>,
    /// Counts the requests that are still starting a watch: each holds a receiver. Nothing is ever sent.
    starting: watch::Sender<()>,
    needs_saving: Notify,
}

struct LiveState {
    monitor: Monitor,
    /// The leases of the watches that have one, by watch id.
    leases: HashMap<String, Lease>,
    /// Until this time, alerts stay in the monitor. One that is published before the node has discovered its
    /// subscribers reaches none of them.
    hold_alerts_until: Time,
}

/// Ties a watch to a client. The watch ends if it goes without renewal for longer than `duration`.
struct Lease {
    duration: Duration,
    renewed_at: Time,
}

/// A watch that has started.
pub struct Started {
    /// The reply for the user: that the watch has started, how often it looks, and any warnings.
    pub acknowledgement: String,
    /// Its sentences on the watch's pace and terms. The rest of the status is left out, as that can quote the model on
    /// a picture, and this reply is stored without the picture.
    pub notes: Vec<String>,
}

impl Watches {
    /// Starts the configured watches, and those that an earlier run stored.
    pub fn start(deps: Arc<Dependencies>, mut store: WatchStore) -> Arc<Self> {
        let monitor = saving::restore(&deps, store.take_contents());
        let hold_for = if monitor.definitions().next().is_some() { DISCOVERY_TIME } else { Duration::ZERO };
        let watches = Arc::new(Self {
            state: Mutex::new(LiveState {
                monitor,
                leases: HashMap::new(),
                hold_alerts_until: deps.clock.now() + hold_for,
            }),
            checker: Checker::new(deps.clone()),
            deps,
            store,
            changed: watch::Sender::default(),
            starting: watch::Sender::default(),
            needs_saving: Notify::new(),
        });
        watches.deps.tasks.spawn(watches.clone().run());
        watches
    }

    /// Starts a watch, and waits for its pace to be known for at most half of `timeout`.
    ///
    /// Fails if a named camera does not exist, if there are too many watches, or if the watches have stopped.
    pub async fn add(
        &self,
        id: &str,
        mut request: WatchRequest,
        timeout: Option<Duration>,
    ) -> Result<Started, Failure> {
        let _starting = self.starting.subscribe();
        self.deps.resolve_place(&mut request)?;
        if let Some(names) = &request.cameras {
            request.cameras = Some(self.topics_of(names).await?);
        }
        let mut sentences = vec![format!("Watch {id} has started: {}", request.condition)];
        let is_stored = request.lease.is_none();
        self.insert(id, request)?;
        if is_stored {
            self.save().await;
        }

        let wait = timeout.map_or(TEST_WAIT, |timeout| TEST_WAIT.min(timeout / 2));
        let _ = tokio::time::timeout(wait, self.until_pace_is_known()).await;
        self.renew(id);

        let notes: Vec<_> = self.status().iter().filter(|watch| watch.id == id).flat_map(WatchStatus::notes).collect();
        sentences.extend(notes.clone());
        if is_stored && let Some(fault) = self.store.fault() {
            sentences.push(format!("It will not outlive a restart: {fault}"));
        }
        Ok(Started { acknowledgement: sentences.join("\n"), notes })
    }

    /// Waits until the cameras have been discovered and sampled once, and the model's tests are over.
    async fn until_pace_is_known(&self) {
        let Dependencies { sensors, clock, .. } = &*self.deps;
        sensors.cameras.settle(None).await;
        let settled = clock.now();
        let is_known = |_: &()| {
            let monitor = &self.state.lock().monitor;
            monitor.last_round() > settled && monitor.is_pace_known(clock.now())
        };
        let _ = self.changed.subscribe().wait_for(is_known).await;
    }

    fn insert(&self, id: &str, request: WatchRequest) -> Result<(), Failure> {
        let added = self.update(|LiveState { monitor, leases, .. }, now| {
            if let Some(cause) = monitor.stopped() {
                return Err(Failure::new(ErrorCode::Internal, cause));
            }
            if monitor.definitions().count() >= MAX_WATCHES {
                let cause = format!("{MAX_WATCHES} watches are standing already; cancel one first");
                return Err(Failure::new(ErrorCode::TooManyWatches, cause));
            }
            if let Some(duration) = request.lease {
                // The client starts renewing only after the acknowledgement, which can take `TEST_WAIT`.
                leases.insert(id.to_owned(), Lease { duration, renewed_at: now + TEST_WAIT });
            }
            monitor.add(Definition::new(id, request), now);
            Ok(())
        });
        self.changed.send_replace(());
        added
    }

    /// Whether a watch with this id is active.
    pub fn contains(&self, id: &str) -> bool {
        self.state.lock().monitor.definitions().any(|watch| watch.id == id)
    }

    /// The id of an active watch that already does what `request` asks for.
    pub fn find_equivalent(&self, request: &WatchRequest) -> Option<String> {
        let wanted = Definition::new("", request.clone());
        self.state.lock().monitor.definitions().find(|watch| watch.is_equivalent(&wanted)).map(|watch| watch.id.clone())
    }

    /// Renews a watch's lease, if it has one.
    pub fn renew(&self, id: &str) {
        if let Some(lease) = self.state.lock().leases.get_mut(id) {
            lease.renewed_at = self.deps.clock.now();
        }
    }

    /// Ends a watch, if there is one with this id.
    pub fn cancel(&self, id: &str) {
        self.end(id, "the watch was cancelled");
    }

    /// Drops the frames that wait for the model, if any is of a time that is to be forgotten.
    pub fn forget(&self, forgetting: &Forgetting) {
        let is_covered = |time| forgetting.has_time(self.deps.clock.timestamp(time));
        self.update(|state, now| state.monitor.drop_waiting(is_covered, now));
    }

    /// The current status of each watch.
    pub fn status(&self) -> Vec<WatchStatus> {
        self.state.lock().monitor.status(self.deps.clock.now())
    }

    /// Problems to show in the status: why the watches cannot be stored, and which detectors are not working.
    pub fn faults(&self) -> Vec<String> {
        let robot = &self.deps.sensors.robot;
        let detector_faults = if self.is_any_standing() {
            robot.detectors.faults(&robot.graph(), &self.deps.sensors.cameras)
        } else {
            Vec::new()
        };
        self.store.fault().into_iter().chain(detector_faults).collect()
    }

    /// Waits until there is at least one watch.
    pub async fn until_any(&self) {
        let _ = self.changed.subscribe().wait_for(|()| self.is_any_standing()).await;
    }

    /// Makes every watch blind. Called when the sampling loop has panicked, so that no more frames will come.
    pub fn stop_after_bug(&self) {
        self.stop(BUG_MESSAGE);
    }

    fn is_any_standing(&self) -> bool {
        self.state.lock().monitor.definitions().next().is_some()
    }

    async fn topics_of(&self, names: &[String]) -> Result<Vec<String>, Failure> {
        let cameras = &self.deps.sensors.cameras;
        cameras.settle(Some(names)).await;
        let chosen = cameras.select(Some(names)).map_err(|error| Failure::new(ErrorCode::UnknownCamera, error))?;
        Ok(chosen.into_iter().map(|camera| camera.topic).collect())
    }

    fn end(&self, id: &str, cause: &str) {
        let has_ended = self.update(|state, now| {
            state.leases.remove(id);
            let has_ended = state.monitor.end(id, cause);
            if has_ended {
                state.hold_alerts_until = now;
            }
            has_ended
        });
        if has_ended {
            self.deps.reporter.report(&Report::Event(Event { id: id.to_owned(), kind: EventKind::WatchEnded }));
            self.needs_saving.notify_one();
        }
    }

    fn stop(&self, cause: &str) {
        self.update(|state, now| {
            state.hold_alerts_until = now;
            state.monitor.stop(cause, now);
        });
    }

    async fn run(self: Arc<Self>) {
        let work = futures::future::join(self.keep_calling(), self.keep_saving());
        let cause = tokio::select! {
            biased;
            () = self.deps.tasks.stopping() => "the node is shutting down",
            _ = AssertUnwindSafe(work).catch_unwind() => BUG_MESSAGE,
        };
        self.stop(cause);
        self.save().await;
    }

    /// Applies `change` to the state, then starts the monitor's picture jobs and raises its alerts.
    /// Alerts are raised under the lock, which keeps them in order.
    fn update<T>(&self, change: impl FnOnce(&mut LiveState, Time) -> T) -> T {
        let mut state = self.state.lock();
        let now = self.deps.clock.now();
        state.monitor.set_settings(self.deps.monitor_settings(), now);
        let outcome = change(&mut state, now);
        self.checker.start_picture_jobs(&mut state.monitor, &self.deps.sensors.robot.transforms);
        // Only a watch over a bag uses the timeline. Here it is discarded so that it does not grow.
        state.monitor.take_timeline();
        if now >= state.hold_alerts_until {
            for alert in state.monitor.take_alerts() {
                self.raise(alert);
            }
        }
        outcome
    }

    fn raise(&self, alert: PendingAlert) {
        let kind = alert.kind;
        self.deps.raise(alert, self.deps.clock.now());
        if matches!(kind, AlertKind::Triggered | AlertKind::Cleared) {
            self.needs_saving.notify_one();
        }
    }
}
