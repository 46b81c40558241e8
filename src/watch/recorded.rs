//! Runs a watch over a bag.
//!
//! [`watch_recording`] drives the same [`Monitor`] as a robot does, but on the bag's time, and reports periods instead
//! of alerts. [`BagPace`] chooses whether the robot's limits apply.

use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use tokio::time::Instant;

use super::Dependencies;
use super::check::Checker;
use super::definition::Definition;
use super::monitor::{CallBudget, CallOutcome, CameraInput, Monitor, MonitorSettings, WatchCall};
use super::periods::Periods;
use crate::agent::WatchRequest;
use crate::bag::{PlaybackRound, Recording};
use crate::clock::Time;
use crate::events::{ErrorCode, Failure, Period, WatchStatus, new_id};
use crate::llm::Retries;
use crate::sensors::keyframes::SAMPLE_INTERVAL;
use crate::sensors::{SensorInput, Transforms};

/// More calls an hour than any bag can use.
const UNLIMITED_BUDGET: u32 = 1_000_000_000;
/// With [`BagPace::Thorough`], a frame waits up to this much bag time for others to share its call. Calls are unlimited
/// then, but each still takes real time.
const BATCH_WAIT: Duration = Duration::from_secs(8);

/// The watch gives up after this many failed calls in a row, as the rest of the bag would only be reported as blind.
const MAX_FAILURES: usize = 3;

/// How closely a bag is watched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BagPace {
    /// A frame for each second in which a view changes, however many calls that takes.
    Thorough,
    /// As the robot would: within `watch.calls_per_hour`, and with the bag going on while the model thinks.
    AsOnRobot,
}

/// Watches a bag from its start to the engine's current time, and returns the watch's final status.
///
/// `on_period` gets each period in which the condition held, or could not be judged, as soon as that period has ended.
pub async fn watch_recording(
    deps: Arc<Dependencies>,
    recording: &Arc<Recording>,
    mut request: WatchRequest,
    pace: BagPace,
    on_period: impl FnMut(Period),
) -> Result<WatchStatus, Failure> {
    request.validate()?;
    deps.resolve_place(&mut request)?;
    let names = request.cameras.take();
    let cameras = deps.sensors.cameras.select(names.as_deref());
    if cameras.map_err(|error| Failure::new(ErrorCode::UnknownCamera, error))?.is_empty() {
        return Err(Failure::new(ErrorCode::NoEvidence, deps.sensors.cameras.describe_absence()));
    }
    let (start, end) = (recording.after_start_up(recording.bag.start()), deps.clock.now());
    let settings = match pace {
        BagPace::Thorough => MonitorSettings { calls_per_hour: UNLIMITED_BUDGET, ..deps.monitor_settings() },
        BagPace::AsOnRobot => deps.monitor_settings(),
    };
    let budget = CallBudget::full(settings.calls_per_hour, start);
    let mut monitor = Monitor::new(settings, names.is_some() || deps.config.has_named_cameras, budget, start);
    monitor.add(Definition::new(new_id(), request), start);
    let mut replay =
        Replay { deps: deps.clone(), monitor, checker: Checker::new(deps.clone()), pace, now: start, in_flight: None };
    let mut periods = Periods::new(&recording.bag, on_period);

    let (sensors, rounds) = recording.play(start..=end, names, Duration::ZERO).await;
    let take = |monitor: &mut Monitor| {
        // Only the engine's journal hears these, for a report.
        for alert in monitor.take_alerts() {
            let time = alert.frame_time.or(alert.gap.map(|(from, to)| to.unwrap_or(from)));
            deps.raise(alert, time.unwrap_or(sensors.clock.now()));
        }
        periods.take(monitor);
    };
    let outcome = replay.play(rounds, &sensors, take).await;
    periods.finish(if outcome.is_ok() { end } else { replay.now.min(end) });
    outcome?;

    for fault in sensors.robot.detectors.faults(&sensors.robot.graph(), &sensors.cameras) {
        tracing::warn!(target: crate::progress::NOTICE, "{fault}");
    }
    let status = replay.monitor.status(replay.now).remove(0);
    if !replay.monitor.has_had_verdict() {
        if let Some(cause) = status.private {
            return Err(Failure::new(ErrorCode::Private, format!("no frame got a verdict, as {cause}")));
        }
        let cause = if status.off {
            "no frame got a verdict, as the bag lies outside the watch's hours"
        } else {
            "no frame got a verdict"
        };
        return Err(Failure::new(ErrorCode::NoEvidence, cause));
    }
    Ok(status)
}

/// Feeds a bag's frames to the monitor, and makes the calls that the monitor asks for.
struct Replay {
    deps: Arc<Dependencies>,
    monitor: Monitor,
    checker: Checker,
    pace: BagPace,
    now: Time,
    in_flight: Option<InFlightCall>,
}

/// A call that the model has already answered. The monitor gets the outcome only once `took` has passed in the bag.
struct InFlightCall {
    call: WatchCall,
    outcome: CallOutcome,
    took: Duration,
    began: Time,
}

impl Replay {
    /// Runs until the bag has ended and no picture is waiting. `after_round` is called after each round, to collect the
    /// monitor's output.
    async fn play(
        &mut self,
        rounds: impl Stream<Item = PlaybackRound>,
        sensors: &SensorInput,
        mut after_round: impl FnMut(&mut Monitor),
    ) -> Result<(), Failure> {
        let mut rounds = std::pin::pin!(rounds.fuse());
        loop {
            let round = rounds.next().await;
            let is_at_end = round.is_none();
            if let Some(PlaybackRound { time, cameras, samples }) = round {
                // The last few rounds all carry the bag's end time, and our time must not go back to it.
                self.now = self.now.max(time);
                let cameras =
                    cameras.into_iter().map(|camera| CameraInput { is_view: true, ..camera.into() }).collect();
                self.monitor.take_round(self.deps.build_round(sensors, cameras, samples, self.now), self.now);
            } else if self.monitor.waiting().next().is_none() {
                return Ok(());
            }
            let outcome = self.make_calls(&sensors.robot.transforms, is_at_end).await;
            after_round(&mut self.monitor);
            outcome?;
            self.now = self.now + SAMPLE_INTERVAL;
        }
    }

    /// Makes the calls that are due. Unlike a robot's watch, it gives up if the model keeps failing.
    async fn make_calls(&mut self, tf: &Transforms, is_at_end: bool) -> Result<(), Failure> {
        loop {
            self.checker.start_picture_jobs(&mut self.monitor, tf);
            let finished = self.in_flight.take_if(|call| call.began + call.took <= self.now);
            if let Some(InFlightCall { call, outcome, took, .. }) = finished {
                let error = if let CallOutcome::Failed(error, _) = &outcome { Some(error.clone()) } else { None };
                self.monitor.end_call(call, outcome, took, self.now);
                if let Some(error) = error
                    && self.monitor.failures() >= MAX_FAILURES
                {
                    return Err(error.into());
                }
            }
            if self.pace == BagPace::Thorough && !is_at_end && !self.is_worth_a_call() {
                return Ok(());
            }
            let Some(call) = self.monitor.next_call(false, self.now) else { return Ok(()) };
            self.checker.start_picture_jobs(&mut self.monitor, tf);
            // No live alert is held up by a slow call here, so the call gets all of `llm.timeout_s`.
            let call = WatchCall { usual_time: None, ..call };
            let (outcome, took) = self.make_with_retries(&call).await;
            let took = if self.pace == BagPace::Thorough { Duration::ZERO } else { took };
            self.in_flight = Some(InFlightCall { call, outcome, took, began: self.now });
        }
    }

    fn is_worth_a_call(&self) -> bool {
        self.monitor.has_full_batch()
            || self
                .monitor
                .waiting()
                .any(|picture| picture.is_urgent || self.now.since(picture.picked_at) >= BATCH_WAIT)
    }

    async fn make_with_retries(&self, call: &WatchCall) -> (CallOutcome, Duration) {
        let mut retries = Retries::default();
        let deadline = Instant::now() + self.deps.settings().model_timeout;
        loop {
            let (outcome, took) = self.checker.make_call(call, || false).await;
            if let CallOutcome::Failed(error, _) = &outcome
                && let Some(delay) = retries.after(error)
                && Instant::now() + delay < deadline
            {
                tokio::time::sleep(delay).await;
            } else {
                return (outcome, took);
            }
        }
    }
}
