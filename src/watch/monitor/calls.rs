//! Decides when the model is called, and takes in how each call ended. There is one call at a time.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::blindness::CauseKind;
use super::queue::Shot;
use super::{Finding, Monitor, TestResult, Verdict, WatchNumber};
use crate::clock::Time;
use crate::llm::{Fault, ModelError};

/// A model that keeps failing is tried less and less often.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_secs(2))
    .with_factor(1.5)
    .with_max_delay(Duration::from_secs(30))
    .without_max_times();
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// A server that answers with an error this often in a row, which takes a minute,
/// may be choking on these very pictures.
const TRIES_OF_CHECK: usize = 8;
/// The same for the first test, which holds up all checks.
const TRIES_OF_TEST: usize = 3;

/// A call that is to be made now.
pub struct WatchCall {
    pub task: CallPurpose,
    /// The id of a watch to book it to.
    pub watch: String,
    /// How long calls have taken lately.
    pub usual_time: Option<Duration>,
}

pub enum CallPurpose {
    /// Tests whether the model manages this many pictures.
    Test(usize),
    Check(PictureCheck),
}

pub struct PictureCheck {
    pub shots: Vec<Shot>,
    /// Each watch that any of them is for, with its condition.
    pub conditions: Vec<(WatchNumber, String)>,
    /// Whether it is one picture and one condition, for a model that is asked only for a yes or a no.
    pub is_plain: bool,
    pub wants_boxes: bool,
}

pub enum CallOutcome {
    Tested(TestResult),
    /// There is a finding for each shot and each of its watches.
    Answered {
        findings: Vec<Finding>,
        was_readable: bool,
    },
    /// The findings are any yeses that came before the error.
    Failed(ModelError, Vec<Finding>),
    /// This shot has no picture, for this reason, so the call was not made.
    Unusable(Shot, String),
    /// The call was broken off through no fault of the model, and is to be made again.
    Withdrawn,
}

/// How the model has fared.
#[derive(Default)]
pub struct ModelState {
    /// How long a call takes, on a running average.
    latency: Option<Duration>,
    /// Whether that is still the time of a test, which the first check's time replaces.
    is_latency_of_test: bool,
    /// When the call that is under way began.
    busy_since: Option<Time>,
    /// Why the last call failed, and when to try again.
    fault: Option<(String, Time)>,
    failures: usize,
}

impl ModelState {
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_ref().map(|(text, _)| text.as_str())
    }

    pub fn is_busy(&self) -> bool {
        self.busy_since.is_some()
    }

    pub fn is_timed(&self) -> bool {
        self.latency.is_some()
    }

    /// How long a call takes. Until the first has ended, it is as long as that one has taken so far.
    pub fn expected_latency(&self, now: Time) -> Duration {
        self.latency.unwrap_or_else(|| now.since(self.busy_since.unwrap_or(now)))
    }

    pub fn forget_fault(&mut self) {
        (self.fault, self.failures) = (None, 0);
    }

    fn note_fault(&mut self, error: &ModelError, now: Time) {
        let asked_for = error.retry_after.map(|delay| delay.min(LONGEST_RETRY_AFTER));
        // The pauses are at their longest well before this many failures.
        let pause = PAUSES.build().nth(self.failures.min(20)).max(asked_for).unwrap_or_default();
        self.fault = Some((error.to_string(), now + pause));
        self.failures += 1;
    }

    fn note_time(&mut self, took: Duration, is_test: bool) {
        let earlier = self.latency.filter(|_| !self.is_latency_of_test);
        if is_test && earlier.is_some() {
            return;
        }
        self.latency = Some(earlier.map_or(took, |earlier| (earlier + took) / 2));
        self.is_latency_of_test = is_test;
    }
}

impl Monitor {
    /// The call to make now, if any. While questions are being answered, it is only one that cannot wait.
    pub fn next_call(&mut self, has_questions: bool, now: Time) -> Option<WatchCall> {
        let is_pausing = self.model.fault.as_ref().is_some_and(|(_, until)| now < *until);
        let saved = self.budget.saved(now);
        if self.model.is_busy() || is_pausing || saved < 1.0 || self.stopped.is_some() || self.watches.is_empty() {
            return None;
        }
        let task = match self.ability.next_test {
            Some(pictures) => CallPurpose::Test(pictures),
            None if self.is_call_due(now) || (!has_questions && saved >= self.budget.reserve() + 1.0) => {
                CallPurpose::Check(self.next_check(now)?)
            }
            None => return None,
        };
        self.budget.spend(now);
        self.model.busy_since = Some(now);
        let watch = self.count_call(&task)?;
        Some(WatchCall { task, watch, usual_time: self.model.latency })
    }

    /// Pays for a second copy of the call that is under way, if the budget has a call left.
    pub fn pay_for_copy(&mut self, call: &WatchCall, now: Time) -> bool {
        self.budget.spend(now) && self.count_call(&call.task).is_some()
    }

    /// How many calls in a row have failed.
    pub fn failures(&self) -> usize {
        self.model.failures
    }

    /// Whether the waiting pictures fill a call.
    pub fn has_full_call(&self) -> bool {
        // Thirds and sevenths of a call do not add up to exactly one.
        self.queue.calls_needed(self.ability.pictures) > 0.999
    }

    fn is_call_due(&self, now: Time) -> bool {
        // An urgent call must leave a call in the budget for the sweep.
        let can_hurry = self.budget.saved(now) >= 2.0;
        let longest_wait = self.pace().call_interval();
        self.has_full_call()
            || self.queue.shots().any(|shot| (shot.is_urgent && can_hurry) || now.since(shot.picked_at) >= longest_wait)
    }

    fn next_check(&mut self, now: Time) -> Option<PictureCheck> {
        self.drop_backlog(now);
        self.top_up(now);
        let shots = self.queue.begin_call(self.ability.pictures, self.pace().call_interval());
        let asking = self.watches.iter().filter(|watch| shots.iter().any(|shot| shot.watches.contains(&watch.number)));
        let conditions: Vec<_> = asking.map(|watch| (watch.number, watch.definition.condition.clone())).collect();
        let (is_plain, wants_boxes) = (self.ability.is_plain(), self.ability.gives_boxes && !self.ability.is_plain());
        (!conditions.is_empty()).then_some(PictureCheck { shots, conditions, is_plain, wants_boxes })
    }

    /// Adds a call to the count of each watch and camera that it is for, and returns the first watch's id.
    fn count_call(&mut self, task: &CallPurpose) -> Option<String> {
        let mut first = None;
        for watch in &mut self.watches {
            if let CallPurpose::Check(PictureCheck { shots, .. }) = task {
                let own: Vec<_> = shots.iter().filter(|shot| shot.watches.contains(&watch.number)).collect();
                if own.is_empty() {
                    continue;
                }
                for (key, camera) in &mut watch.cameras {
                    camera.calls += u64::from(own.iter().any(|shot| shot.camera == *key));
                }
            }
            watch.calls += 1;
            first.get_or_insert_with(|| watch.definition.id.clone());
        }
        first
    }

    /// Takes the outcome of the call that was under way. `took` is how long the model needed for it.
    pub fn end_call(&mut self, call: WatchCall, outcome: CallOutcome, took: Duration, now: Time) {
        self.model.busy_since = None;
        self.queue.end_call();
        if self.stopped.is_some() {
            return;
        }
        match outcome {
            CallOutcome::Tested(result) => {
                self.model.forget_fault();
                self.model.note_time(took, true);
                self.note_test(&call.task, result);
            }
            CallOutcome::Answered { findings, was_readable } => {
                self.model.forget_fault();
                self.model.note_time(took, false);
                self.ability.note_check(was_readable);
                self.record_all(findings, now);
            }
            CallOutcome::Failed(error, findings) => self.note_failure(&call.task, &error, findings, took, now),
            CallOutcome::Unusable(shot, cause) => {
                let verdict =
                    Verdict::Unknown(CauseKind::CameraInDoubt, format!("a frame was not examined, as {cause}"));
                self.record_all(
                    shot.watches.iter().map(|watch| Finding::new(shot.id, *watch, verdict.clone())).collect(),
                    now,
                );
            }
            CallOutcome::Withdrawn => {}
        }
        self.update_blindness(now);
    }

    fn note_test(&mut self, task: &CallPurpose, result: TestResult) {
        // The parameters may have changed during the call, and the tests begun again.
        if matches!(task, CallPurpose::Test(pictures) if self.ability.next_test == Some(*pictures)) {
            self.ability.note_test(result);
        }
    }

    fn record_all(&mut self, mut findings: Vec<Finding>, now: Time) {
        // A whole frame's yes goes before the answers for its close-ups, as it is the better picture for an alert.
        // Any other answer for it goes after them.
        let place = |finding: &Finding| {
            let shot = self.queue.shots().find(|shot| shot.id == finding.shot)?;
            let rank = match (shot.cut, &finding.verdict) {
                (None, Verdict::Yes) => 0,
                (Some(_), _) => 1,
                (None, _) => 2,
            };
            Some((shot.whole, rank))
        };
        findings.sort_by_cached_key(place);
        findings.into_iter().for_each(|finding| self.record(finding, now));
    }

    fn note_failure(&mut self, task: &CallPurpose, error: &ModelError, yeses: Vec<Finding>, took: Duration, now: Time) {
        let is_too_large = matches!(error.fault, Fault::Overflow | Fault::TooManyImages);
        match task {
            CallPurpose::Test(_) if is_too_large => return self.note_test(task, TestResult::Failed),
            CallPurpose::Check(check) if is_too_large && !check.is_plain => {
                return self.ability.note_too_large(check.shots.len());
            }
            _ => {}
        }
        if error.fault == Fault::Timeout {
            self.model.note_time(took, matches!(task, CallPurpose::Test(_)));
        }
        let tries = match task {
            CallPurpose::Check(_) => TRIES_OF_CHECK,
            CallPurpose::Test(_) if self.ability.is_known => 1,
            CallPurpose::Test(_) => TRIES_OF_TEST,
        };
        let may_be_its_pictures = match error.fault {
            Fault::Unreachable
            | Fault::Loading
            | Fault::Unauthorized
            | Fault::Quota
            | Fault::UnknownModel
            | Fault::NoVision => false,
            Fault::Busy | Fault::Cut | Fault::Garbled => self.model.failures + 1 >= tries,
            _ => true,
        };
        // Pictures wait out a fault of the server. If the fault may be their own, they must not hold up the others.
        match task {
            CallPurpose::Test(_) if may_be_its_pictures => self.note_test(task, TestResult::Error),
            CallPurpose::Check(check) if may_be_its_pictures || !yeses.is_empty() => {
                self.model.note_fault(error, now);
                let no_verdict = Verdict::Unknown(CauseKind::ModelFault, error.to_string());
                let asked = check.shots.iter().flat_map(|shot| shot.watches.iter().map(|watch| (shot.id, *watch)));
                let finding = |(shot, watch)| {
                    let yes = yeses.iter().find(|yes| yes.shot == shot && yes.watch == watch);
                    yes.cloned().unwrap_or_else(|| Finding::new(shot, watch, no_verdict.clone()))
                };
                self.record_all(asked.map(finding).collect(), now);
            }
            _ => self.model.note_fault(error, now),
        }
    }
}
