//! Decides when a watch calls the model, and with which frames.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Watches;
use super::batch_size::BatchSize;
use super::blindness::Cause;
use super::check::{CheckError, Examined, Verdict, check, overview};
use super::frames::ScaledFrame;
use super::ranking::Ranking;
use super::standing::Watch;
use super::trace::Trace;
use crate::llm::Fault;
use crate::sensors::keyframes::KEYFRAME_INTERVAL;

/// A scene that has had no keyframe for this long is still.
const STILL: Duration = Duration::from_millis(1500);
/// How long a frame waits for questions to end.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a question waits for a check to end, before that gives way.
const GRACE: Duration = Duration::from_millis(1500);
/// A model that keeps failing is tried less and less often.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(2))
    .with_factor(1.5)
    .with_max_delay(Duration::from_secs(30))
    .without_max_times();
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// After this many failures in a row that may be due to the frames, those are given up.
const MAX_REFUSALS: u32 = 3;

pub struct Checker {
    watches: Arc<Watches>,
    watch: Arc<Watch>,
    step: Step,
    ranking: Ranking,
    batch_size: BatchSize,
    /// When the last batch began, and how long the next waits after that.
    last_batch: Instant,
    spacing: Duration,
    /// A check gives way to a question only once, or a script could starve the watch.
    has_given_way: bool,
    pauses: ExponentialBackoff,
    refusals: u32,
}

/// What the next check is of.
#[derive(Default)]
enum Step {
    /// The frames that are waiting.
    #[default]
    Batch,
    /// Some of the frames of a batch that got a yes.
    Trace(Trace),
    /// One frame of a batch that got a no. See [`BatchSize`].
    Test { frame: Arc<ScaledFrame>, batch: usize },
}

impl Checker {
    pub fn new(watches: Arc<Watches>, watch: Arc<Watch>) -> Self {
        Self {
            watches,
            watch,
            step: Step::Batch,
            ranking: Ranking::default(),
            batch_size: BatchSize::default(),
            last_batch: Instant::now(),
            spacing: Duration::ZERO,
            has_given_way: false,
            pauses: PAUSES.build(),
            refusals: 0,
        }
    }

    pub async fn run(mut self) {
        loop {
            if matches!(self.step, Step::Batch) {
                self.wait_for_frames().await;
            }
            self.wait_for_budget().await;
            // Questions come first, but only until a frame has waited too long.
            let _ = timeout(PATIENCE.saturating_sub(self.longest_wait()), self.watches.with.queue.until_idle()).await;
            // The frames are chosen last, so that the check covers all that came during the waits.
            let Some(frames) = self.next_frames() else { continue };
            match self.check_unless_a_question_waits(frames.clone()).await {
                Some(Ok(verdict)) => self.record(verdict).await,
                Some(Err(error)) => self.pause_after(error, &frames).await,
                None => {}
            }
        }
    }

    /// A change in a still scene is checked at once. If the change goes on, the checks slow to the budget's pace.
    async fn wait_for_frames(&mut self) {
        let started = Instant::now();
        let limit = self.batch_size.limit();
        let count = loop {
            match self.watch.update(|state, _| state.next_batch(limit).len()) {
                0 => self.watch.sampled().await,
                count => break count,
            }
        };
        if started.elapsed() >= STILL || count == limit {
            self.spacing = Duration::ZERO;
        }
        sleep_until(self.last_batch + self.spacing).await;
        self.spacing = (self.spacing * 2).min(self.watches.budget.interval).max(KEYFRAME_INTERVAL);
    }

    async fn wait_for_budget(&self) {
        let budget = &self.watches.budget;
        let mut take = std::pin::pin!(async {
            match self.step {
                Step::Batch => budget.take(self.longest_wait()).await,
                _ => budget.take_from_reserve().await,
            }
        });
        let has_to_wait = futures::poll!(&mut take).is_pending();
        self.note_slowness(has_to_wait);
        if has_to_wait {
            take.await;
        }
    }

    fn note_slowness(&self, is_budget: bool) {
        let calls = self.watches.budget.calls_per_hour;
        let mut slowness = if is_budget {
            format!("the budget of {calls} model calls an hour is too small; raise watch.calls_per_hour")
        } else {
            "the model is busy or slow".into()
        };
        if self.batch_size.is_lowered() {
            slowness += &format!(
                " (the model misses things in batches, so it gets at most {} frames at once)",
                self.batch_size.limit()
            );
        }
        self.watch.update(|state, _| state.slowness = slowness);
    }

    fn longest_wait(&self) -> Duration {
        self.watch.update(|state, now| now.since(state.oldest_waiting().unwrap_or(now)))
    }

    fn next_frames(&mut self) -> Option<Vec<Arc<ScaledFrame>>> {
        let frames = match &self.step {
            Step::Batch => {
                self.last_batch = Instant::now();
                let mut frames = self.watch.update(|state, _| state.next_batch(self.batch_size.limit()));
                if self.watches.budget.has_spare() && self.batch_size.prefers_single(&frames) {
                    frames.truncate(1);
                    self.spacing = KEYFRAME_INTERVAL;
                }
                frames
            }
            Step::Trace(trace) => trace.group().to_vec(),
            Step::Test { frame, .. } => vec![frame.clone()],
        };
        (!frames.is_empty())
            .then_some(frames)
            .inspect(|frames| self.watch.update(|state, now| state.count_call(frames, now)))
    }

    /// A local server has one slot, and a person may be waiting for it.
    async fn check_unless_a_question_waits(
        &mut self,
        frames: Vec<Arc<ScaledFrame>>,
    ) -> Option<Result<Verdict, CheckError>> {
        let with = &self.watches.with;
        let may_give_way = !self.has_given_way && with.queue.length() == (0, 0);
        let question_has_waited = async {
            loop {
                with.queue.until_busy().await;
                if timeout(GRACE, with.queue.until_idle()).await.is_err() {
                    return;
                }
            }
        };
        let note_if_slow = async {
            sleep(PATIENCE).await;
            self.note_slowness(false);
            std::future::pending().await
        };
        let outcome = tokio::select! {
            biased;
            outcome = check(with, &self.watch.definition, frames) => Some(outcome),
            () = question_has_waited, if may_give_way => None,
            never = note_if_slow => never,
        };
        self.has_given_way = outcome.is_none();
        outcome
    }

    async fn record(&mut self, Verdict { holds, frames }: Verdict) {
        self.pauses = PAUSES.build();
        self.refusals = 0;
        self.watch.update(|state, _| state.model_fault = None);
        let step = std::mem::take(&mut self.step);
        self.step = match (holds, frames.len()) {
            (false, _) => self.after_no(step, frames),
            (true, 1) => self.after_yes_to_one(&step, frames),
            (true, _) => self.after_yes_to_several(&step, &frames).await,
        };
        self.watch.update(|state, _| state.is_tracing = matches!(self.step, Step::Trace(_)));
    }

    fn after_no(&mut self, step: Step, mut frames: Vec<Examined>) -> Step {
        let batch = frames.len();
        let next = match step {
            Step::Trace(trace) => trace.without_group().map_or(Step::Batch, Step::Trace),
            Step::Batch if batch > 1 && self.batch_size.should_test(self.watches.budget.has_spare()) => {
                let frame = Trace::new(&frames, &self.ranking, true).group()[0].clone();
                frames.retain(|one| !Arc::ptr_eq(&one.frame, &frame));
                Step::Test { frame, batch }
            }
            _ => Step::Batch,
        };
        self.settle(frames);
        next
    }

    fn after_yes_to_one(&mut self, step: &Step, frames: Vec<Examined>) -> Step {
        match step {
            Step::Batch => {}
            Step::Trace(_) => self.batch_size.note_seen(),
            Step::Test { batch, .. } => self.batch_size.note_missed(*batch),
        }
        self.settle(frames);
        Step::Batch
    }

    async fn after_yes_to_several(&self, step: &Step, frames: &[Examined]) -> Step {
        if self.watches.budget.is_spent() && self.watch.update(|state, now| state.is_far_behind(now)) {
            // The calls of a trace would now cost other frames their check, and an alert matters more.
            let picture = overview(&self.watches.with, &self.watch.definition, frames).await;
            self.watch.update(|state, _| state.record_untraced(frames, picture));
            return Step::Batch;
        }
        // A second guess is worth a call only if the model has given a new hint.
        let guesses = matches!(step, Step::Batch) || frames.iter().any(|one| one.is_named);
        Step::Trace(Trace::new(frames, &self.ranking, guesses))
    }

    fn settle(&mut self, frames: Vec<Examined>) {
        frames.iter().for_each(|one| self.ranking.learn(&one.frame, one.finding.holds));
        self.watch.update(|state, now| state.record(frames, now));
    }

    async fn pause_after(&mut self, error: CheckError, frames: &[Arc<ScaledFrame>]) {
        let (fault, text, retry_after) = match error {
            CheckError::Adapted => return,
            CheckError::NoVerdict(words) => (None, format!("the model gave no verdict: {words:?}"), None),
            CheckError::Model(error) => (Some(error.fault), error.to_string(), error.retry_after),
        };
        let may_be_the_frames = matches!(fault, None | Some(Fault::Filtered | Fault::Empty | Fault::Malformed));
        self.refusals = if may_be_the_frames { self.refusals + 1 } else { 0 };
        if self.refusals >= MAX_REFUSALS {
            self.step = Step::Batch;
            self.watch.update(|state, _| state.give_up_on(frames));
        }
        self.watch.update(|state, now| {
            state.model_fault = Some(Cause::of_watch(format!("{fault:?}"), text, state.examined_until()));
            state.announce_sight(now);
        });
        let asked_for = retry_after.map(|delay| delay.min(LONGEST_RETRY_AFTER));
        sleep(self.pauses.next().max(asked_for).unwrap_or_default()).await;
    }
}
