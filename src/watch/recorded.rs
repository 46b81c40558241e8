//! A watch over a bag.
//! It drives the same monitor as a robot does, on the bag's time, and tells periods in the place of alerts.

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
use crate::sensors::Transforms;
use crate::sensors::keyframes::SAMPLE_INTERVAL;

/// More calls an hour than any bag can use.
const NO_BUDGET: u32 = 1_000_000_000;
/// Without a budget, frames still wait this long for others to share their call, as each call takes real time.
const BATCHING: Duration = Duration::from_secs(8);

/// After this many failed calls in a row, the rest of the bag would only be blind.
const MAX_FAILURES: usize = 3;

/// How closely a bag is watched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BagPace {
    /// A frame for each second in which a view changes, however many calls that takes.
    Thorough,
    /// As the robot would: within `watch.calls_per_hour`, and with the bag going on while the model thinks.
    AsOnRobot,
}

/// Tells each period in which the condition held, or could not be judged, as soon as it has ended. It returns
/// the watch's last status.
pub async fn watch_recording(
    with: Arc<Dependencies>,
    recording: &Arc<Recording>,
    mut request: WatchRequest,
    pace: BagPace,
    tell: impl FnMut(Period),
) -> Result<WatchStatus, Failure> {
    request.validate()?;
    let names = request.cameras.take();
    let cameras = with.sensors.cameras.select(names.as_deref());
    if cameras.map_err(|error| Failure::new(ErrorCode::UnknownCamera, error))?.is_empty() {
        return Err(Failure::new(ErrorCode::NoEvidence, with.sensors.cameras.describe_absence()));
    }
    let (start, end) = (recording.after_start_up(recording.bag.start()), with.clock.now());
    let limits = match pace {
        BagPace::Thorough => MonitorSettings { calls_per_hour: NO_BUDGET, ..with.limits() },
        BagPace::AsOnRobot => with.limits(),
    };
    let budget = CallBudget::full(limits.calls_per_hour, start);
    let mut monitor = Monitor::new(limits, names.is_some() || with.config.has_named_cameras, budget, start);
    monitor.add(Definition::new(new_id(), request), start);
    let mut replay =
        Replay { with: with.clone(), monitor, checker: Checker::new(with.clone()), pace, now: start, under_way: None };
    let mut periods = Periods::new(&recording.bag, tell);

    let (sensors, steps) = recording.play(start..=end, names, Duration::ZERO).await;
    let outcome = replay.play(steps, &sensors.robot.transforms, |monitor| periods.take(monitor)).await;
    periods.finish(if outcome.is_ok() { end } else { replay.now.min(end) });
    outcome?;

    for fault in sensors.robot.detectors.faults(&sensors.robot.graph(), &sensors.cameras) {
        tracing::warn!(target: crate::progress::NOTICE, "{fault}");
    }
    let status = replay.monitor.status(replay.now).remove(0);
    if !replay.monitor.has_had_verdict() {
        let cause = if status.off {
            "no frame got a verdict, as the bag lies outside the watch's hours"
        } else {
            "no frame got a verdict"
        };
        return Err(Failure::new(ErrorCode::NoEvidence, cause));
    }
    Ok(status)
}

struct Replay {
    with: Arc<Dependencies>,
    monitor: Monitor,
    checker: Checker,
    pace: BagPace,
    now: Time,
    /// A call that has been made, with its outcome, how long it took and when it began. The monitor hears of it once
    /// that much of the bag has passed.
    under_way: Option<(WatchCall, CallOutcome, Duration, Time)>,
}

impl Replay {
    /// `after_step` gets the monitor whenever that may have something to tell.
    async fn play(
        &mut self,
        steps: impl Stream<Item = PlaybackRound>,
        tf: &Transforms,
        mut after_step: impl FnMut(&mut Monitor),
    ) -> Result<(), Failure> {
        let mut steps = std::pin::pin!(steps.fuse());
        loop {
            let step = steps.next().await;
            let is_at_end = step.is_none();
            if let Some(PlaybackRound { time, cameras, samples }) = step {
                // The last few steps all have the time of the end.
                self.now = self.now.max(time);
                let cameras =
                    cameras.into_iter().map(|camera| CameraInput { is_view: true, ..camera.into() }).collect();
                self.monitor.take_round(self.with.round(cameras, samples, self.now), self.now);
            } else if self.monitor.waiting().next().is_none() {
                return Ok(());
            }
            let outcome = self.make_calls(tf, is_at_end).await;
            after_step(&mut self.monitor);
            outcome?;
            self.now = self.now + SAMPLE_INTERVAL;
        }
    }

    /// Makes the calls that are due. Unlike a robot's watch, it gives up if the model keeps failing.
    async fn make_calls(&mut self, tf: &Transforms, is_at_end: bool) -> Result<(), Failure> {
        loop {
            self.checker.take_orders(&mut self.monitor, tf);
            if let Some((call, outcome, took, _)) =
                self.under_way.take_if(|(_, _, took, began)| *began + *took <= self.now)
            {
                let error = if let CallOutcome::Failed(error, _) = &outcome { Some(error.clone()) } else { None };
                self.monitor.end_call(call, outcome, took, self.now);
                if let Some(error) = error.filter(|_| self.monitor.failures() >= MAX_FAILURES) {
                    return Err(error.into());
                }
            }
            if self.pace == BagPace::Thorough && !is_at_end && !self.is_worth_a_call() {
                return Ok(());
            }
            let Some(call) = self.monitor.next_call(false, self.now) else { return Ok(()) };
            self.checker.take_orders(&mut self.monitor, tf);
            // Nothing is waiting to happen, so a slow call gets all of `llm.timeout_s`.
            let call = WatchCall { usual_time: None, ..call };
            let (outcome, took) = self.make_with_retries(&call).await;
            let took = if self.pace == BagPace::Thorough { Duration::ZERO } else { took };
            self.under_way = Some((call, outcome, took, self.now));
        }
    }

    fn is_worth_a_call(&self) -> bool {
        self.monitor.has_full_call()
            || self.monitor.waiting().any(|shot| shot.is_urgent || self.now.since(shot.picked_at) >= BATCHING)
    }

    async fn make_with_retries(&self, call: &WatchCall) -> (CallOutcome, Duration) {
        let mut retries = Retries::default();
        let deadline = Instant::now() + self.with.settings().model_timeout;
        loop {
            let (outcome, took) = self.checker.make(call, || false).await;
            let delay = if let CallOutcome::Failed(error, _) = &outcome { retries.after(error) } else { None };
            let Some(delay) = delay.filter(|delay| Instant::now() + *delay < deadline) else { return (outcome, took) };
            tokio::time::sleep(delay).await;
        }
    }
}
