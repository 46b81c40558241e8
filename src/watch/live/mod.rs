//! The watches of a running robot.
//!
//! [`Watches`] holds the monitor behind a mutex, and raises the alerts that come of each change to it.
//! The engine's sampling feeds it `rounds`, one task makes its `calls`, and another does the `saving`.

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
use super::monitor::{AlertPicture, Monitor, Notice};
use super::{Dependencies, MAX_WATCHES, WatchStore};
use crate::agent::WatchRequest;
use crate::clock::Time;
use crate::events::{Alert, AlertKind, ErrorCode, Event, EventKind, Failure, Gap, Report, WatchStatus};

/// An alert that is published before the subscribers have found a new node reaches none of them.
const DISCOVERY: Duration = Duration::from_secs(3);
/// A new watch's acknowledgement waits this long for the model's test, so that it can state the pace.
const TEST_WAIT: Duration = Duration::from_secs(5);
const BUG: &str = "the watches hit a bug and have stopped; the node's console says where";

/// All standing watches.
pub struct Watches {
    with: Arc<Dependencies>,
    state: Mutex<LiveState>,
    checker: Checker,
    store: WatchStore,
    /// Signals each round, each new watch and the end of each call.
    changed: watch::Sender<()>,
    /// Each request that is waiting for its acknowledgement holds a receiver of this.
    starting: watch::Sender<()>,
    needs_saving: Notify,
}

struct LiveState {
    monitor: Monitor,
    /// By the id of the watch: how often it must be renewed, and when it last was.
    leases: HashMap<String, (Duration, Time)>,
    /// Alerts are held back until then.
    quiet_until: Time,
}

/// A watch that has started.
pub struct Started {
    pub acknowledgement: String,
    /// `None` if it has been cancelled already.
    pub status: Option<WatchStatus>,
}

impl Watches {
    /// Starts the configured watches, and those that an earlier run stored.
    pub fn start(with: Arc<Dependencies>, mut store: WatchStore) -> Arc<Self> {
        let monitor = saving::restore(&with, store.take_contents());
        let quiet_for = if monitor.definitions().next().is_some() { DISCOVERY } else { Duration::ZERO };
        let watches = Arc::new(Self {
            state: Mutex::new(LiveState { monitor, leases: HashMap::new(), quiet_until: with.clock.now() + quiet_for }),
            checker: Checker::new(with.clone()),
            with,
            store,
            changed: watch::Sender::default(),
            starting: watch::Sender::default(),
            needs_saving: Notify::new(),
        });
        watches.with.tasks.spawn(watches.clone().run());
        watches
    }

    /// Starts a watch, unless it names a camera that does not exist. It returns well within `timeout`.
    pub async fn add(
        &self,
        id: &str,
        mut request: WatchRequest,
        timeout: Option<Duration>,
    ) -> Result<Started, Failure> {
        let _starting = self.starting.subscribe();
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

        let status = self.status().into_iter().find(|watch| watch.id == id);
        sentences.extend(status.iter().flat_map(WatchStatus::notes));
        sentences.extend(
            self.store.fault().filter(|_| is_stored).map(|fault| format!("It will not outlive a restart: {fault}")),
        );
        Ok(Started { acknowledgement: sentences.join("\n"), status })
    }

    /// Waits for the cameras to be found, for a round with them, and for the model's tests.
    async fn until_pace_is_known(&self) {
        let Dependencies { sensors, clock, .. } = &*self.with;
        sensors.cameras.settle(None).await;
        let settled = clock.now();
        let is_known = |_: &()| {
            let monitor = &self.state.lock().monitor;
            monitor.last_round() > settled && monitor.is_pace_settled(clock.now())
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
            // Its owner begins to renew it only after the acknowledgement.
            leases.extend(request.lease.map(|lease| (id.to_owned(), (lease, now + TEST_WAIT))));
            monitor.add(Definition::new(id, request), now);
            Ok(())
        });
        self.changed.send_replace(());
        added
    }

    pub fn contains(&self, id: &str) -> bool {
        self.state.lock().monitor.definitions().any(|watch| watch.id == id)
    }

    /// The id of a standing watch that does just what this one would.
    pub fn find_like(&self, request: &WatchRequest) -> Option<String> {
        let wanted = Definition::new("", request.clone());
        self.state.lock().monitor.definitions().find(|watch| watch.is_like(&wanted)).map(|watch| watch.id.clone())
    }

    pub fn renew(&self, id: &str) {
        if let Some((_, renewed)) = self.state.lock().leases.get_mut(id) {
            *renewed = self.with.clock.now();
        }
    }

    pub fn cancel(&self, id: &str) {
        self.end(id, "the watch was cancelled");
    }

    pub fn status(&self) -> Vec<WatchStatus> {
        self.state.lock().monitor.status(self.with.clock.now())
    }

    /// Why the watches cannot be stored, and which of their detectors are of no use.
    pub fn faults(&self) -> Vec<String> {
        let robot = &self.with.sensors.robot;
        let of_detectors = if self.is_any_standing() {
            robot.detectors.faults(&robot.graph(), &self.with.sensors.cameras)
        } else {
            Vec::new()
        };
        self.store.fault().into_iter().chain(of_detectors).collect()
    }

    /// Waits until a watch is standing.
    pub async fn until_any(&self) {
        let _ = self.changed.subscribe().wait_for(|()| self.is_any_standing()).await;
    }

    /// Leaves every watch blind, as no more frames will come.
    pub fn stop_after_bug(&self) {
        self.stop(BUG);
    }

    fn is_any_standing(&self) -> bool {
        self.state.lock().monitor.definitions().next().is_some()
    }

    async fn topics_of(&self, names: &[String]) -> Result<Vec<String>, Failure> {
        let cameras = &self.with.sensors.cameras;
        cameras.settle(Some(names)).await;
        let chosen = cameras.select(Some(names)).map_err(|error| Failure::new(ErrorCode::UnknownCamera, error))?;
        Ok(chosen.into_iter().map(|camera| camera.topic).collect())
    }

    fn end(&self, id: &str, cause: &str) {
        let has_ended = self.update(|state, now| {
            state.leases.remove(id);
            let has_ended = state.monitor.end(id, cause);
            if has_ended {
                state.quiet_until = now;
            }
            has_ended
        });
        if has_ended {
            self.with.reporter.report(&Report::Event(Event { id: id.to_owned(), kind: EventKind::WatchEnded }));
            self.needs_saving.notify_one();
        }
    }

    fn stop(&self, cause: &str) {
        self.update(|state, now| {
            state.quiet_until = now;
            state.monitor.stop(cause, now);
        });
    }

    async fn run(self: Arc<Self>) {
        let work = futures::future::join(self.keep_calling(), self.keep_saving());
        self.stop(tokio::select! {
            biased;
            () = self.with.tasks.stopping() => "the node is shutting down",
            _ = AssertUnwindSafe(work).catch_unwind() => BUG,
        });
        self.save().await;
    }

    /// Changes the state, and does what the monitor then asks for.
    /// Alerts are raised under the lock, which keeps their order.
    fn update<T>(&self, change: impl FnOnce(&mut LiveState, Time) -> T) -> T {
        let mut state = self.state.lock();
        let now = self.with.clock.now();
        state.monitor.set_limits(self.with.limits(), now);
        let outcome = change(&mut state, now);
        self.checker.take_orders(&mut state.monitor, &self.with.sensors.robot.transforms);
        state.monitor.take_stretches();
        if now >= state.quiet_until {
            state.monitor.take_notices().into_iter().for_each(|notice| self.raise(notice));
        }
        outcome
    }

    fn raise(&self, Notice { kind, watches, text, cameras, frame_time, gap, picture }: Notice) {
        let Dependencies { clock, reporter, .. } = &*self.with;
        let (ids, mut conditions): (Vec<_>, Vec<_>) = watches.into_iter().unzip();
        tracing::info!("watch {} is {}", format!("{ids:?}").trim_matches(['[', ']']), kind.name());
        if let Some(AlertPicture { evidence, image }) =
            picture.clone().filter(|picture| picture.evidence.mark.is_some())
        {
            reporter.report(&Report::Picture { id: ids[0].clone(), call_id: None, evidence, image });
        }
        let (evidence, image) = picture.map(|picture| (picture.evidence, picture.image)).unzip();
        let alert = Alert {
            watch: ids[0].clone(),
            watches: ids,
            kind,
            condition: conditions.remove(0),
            text,
            camera: cameras.first().filter(|_| cameras.len() == 1).cloned(),
            cameras,
            frame_time: evidence.as_ref().and_then(|seen| seen.time).or(frame_time.map(|time| clock.timestamp(time))),
            gap: gap.map(|(from, to)| Gap { from: clock.timestamp(from), to: to.map(|to| clock.timestamp(to)) }),
            evidence: evidence.into_iter().collect(),
            time: clock.timestamp(clock.now()),
        };
        reporter.report(&Report::Alert(alert, image));
        if matches!(kind, AlertKind::Triggered | AlertKind::Cleared) {
            self.needs_saving.notify_one();
        }
    }
}
