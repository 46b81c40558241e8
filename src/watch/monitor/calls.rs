//! Decides when the model is called, and handles the outcome of each call. Only one call is in flight at a time.
//!
//! [`Monitor::next_call`] gives a [`WatchCall`], whose [`CallPurpose`] is a test or a [`PictureCheck`]. The driver
//! makes the call, and passes its [`CallOutcome`] to [`Monitor::end_call`].

use std::time::Duration;

use super::blindness::CauseKind;
use super::queue::QueuedPicture;
use super::{Monitor, PictureResult, TestResult, Verdict, WatchNumber};
use crate::clock::Time;
use crate::llm::{Fault, ModelError};
use crate::watch::definition::Definition;

/// After this many server errors in a row, which takes about a minute, we suspect that the pictures themselves cause
/// them, and give up on those pictures.
const MAX_CHECK_ATTEMPTS: usize = 8;
/// The same limit for the first series of tests. It is lower because no check is made until they are over.
const MAX_TEST_ATTEMPTS: usize = 3;

/// A call that is to be made now.
pub struct WatchCall {
    /// What to ask the model.
    pub purpose: CallPurpose,
    /// The watch under which the call's usage and pictures are reported.
    pub watch_id: String,
    /// How long calls have taken lately.
    pub usual_time: Option<Duration>,
}

/// What a call asks the model.
pub enum CallPurpose {
    /// Tests whether the model manages this many pictures.
    Test(usize),
    /// Asks about camera pictures.
    Check(PictureCheck),
}

/// The pictures and conditions of one call.
pub struct PictureCheck {
    /// The pictures to judge, each with the watches that it is asked for.
    pub pictures: Vec<QueuedPicture>,
    /// Each watch that any of the pictures is for.
    pub watches: Vec<(WatchNumber, Definition)>,
    /// Whether this is a bare yes-or-no question about one picture, for a model that cannot manage more.
    pub is_single_question: bool,
    /// Whether the model is asked to give a box with each yes.
    pub wants_boxes: bool,
}

/// How a call ended.
pub enum CallOutcome {
    /// The model answered a test.
    Tested(TestResult),
    /// The model answered a check.
    Answered {
        /// One result for each picture and each of its watches.
        results: Vec<PictureResult>,
        /// Whether any answer could be parsed from the reply.
        was_readable: bool,
    },
    /// The call failed. The results are any yeses that arrived before the error.
    Failed(ModelError, Vec<PictureResult>),
    /// This picture could not be made, for the given reason, so the model was not called.
    Unusable(QueuedPicture, String),
    /// The call must be made again, and does not count as a failure. Either a question needed the model, or the token
    /// cap was too low.
    Aborted,
}

impl Monitor {
    /// The call to make now, if any. A check that is not yet due is made early if the budget has a call to spare and no
    /// question needs the model.
    pub fn next_call(&mut self, has_questions: bool, now: Time) -> Option<WatchCall> {
        let is_backing_off = self.model.is_backing_off(now);
        let saved = self.budget.saved(now);
        if self.model.is_busy() || is_backing_off || saved < 1.0 || self.stopped.is_some() || self.watches.is_empty() {
            return None;
        }
        let has_spare_call = !has_questions && saved >= self.budget.reserve() + 1.0;
        let purpose = match self.capability.next_test {
            Some(pictures) => CallPurpose::Test(pictures),
            None if self.is_call_due(now) || has_spare_call => CallPurpose::Check(self.next_check(now)?),
            None => return None,
        };
        self.budget.spend(now);
        self.model.busy_since = Some(now);
        let watch_id = self.count_call(&purpose)?;
        Some(WatchCall { purpose, watch_id, usual_time: self.model.latency })
    }

    /// Takes a call from the budget to send the request in flight a second time. Returns whether it may be sent.
    pub fn pay_for_resend(&mut self, call: &WatchCall, now: Time) -> bool {
        self.budget.spend(now) && self.count_call(&call.purpose).is_some()
    }

    /// How many calls in a row have failed.
    pub fn failures(&self) -> usize {
        self.model.failures
    }

    /// Whether the waiting pictures fill a call.
    pub fn has_full_batch(&self) -> bool {
        // Thirds and sevenths of a call do not add up to exactly one.
        self.queue.calls_needed(self.capability.pictures_per_call) > 0.999
    }

    fn is_call_due(&self, now: Time) -> bool {
        // An urgent call must leave a call in the budget for the sweep.
        let can_hurry = self.budget.saved(now) >= 2.0;
        let longest_wait = self.pace().call_interval();
        self.has_full_batch()
            || self
                .queue
                .iter()
                .any(|picture| (picture.is_urgent && can_hurry) || now.since(picture.picked_at) >= longest_wait)
    }

    fn next_check(&mut self, now: Time) -> Option<PictureCheck> {
        self.drop_backlog(now);
        self.fill_batch(now);
        let pictures = self.queue.begin_call(self.capability.pictures_per_call, self.pace().call_interval());
        let asking =
            self.watches.iter().filter(|watch| pictures.iter().any(|picture| picture.watches.contains(&watch.number)));
        let watches: Vec<_> = asking.map(|watch| (watch.number, watch.definition.clone())).collect();
        let is_single_question = self.capability.is_single_question();
        let wants_boxes = self.capability.gives_boxes && !is_single_question;
        (!watches.is_empty()).then_some(PictureCheck { pictures, watches, is_single_question, wants_boxes })
    }

    /// Adds a call to the count of each watch and camera that it is for, and returns the first watch's id.
    fn count_call(&mut self, purpose: &CallPurpose) -> Option<String> {
        let mut first = None;
        for watch in &mut self.watches {
            if let CallPurpose::Check(PictureCheck { pictures, .. }) = purpose {
                let own: Vec<_> = pictures.iter().filter(|picture| picture.watches.contains(&watch.number)).collect();
                if own.is_empty() {
                    continue;
                }
                for (key, camera) in &mut watch.cameras {
                    camera.calls += u64::from(own.iter().any(|picture| picture.camera == *key));
                }
            }
            watch.calls += 1;
            first.get_or_insert_with(|| watch.definition.id.clone());
        }
        first
    }

    /// Takes the outcome of the call in flight. `took` is how long the model needed for it.
    pub fn end_call(&mut self, call: WatchCall, outcome: CallOutcome, took: Duration, now: Time) {
        self.model.busy_since = None;
        self.queue.end_call();
        if self.stopped.is_some() {
            return;
        }
        match outcome {
            CallOutcome::Tested(result) => {
                self.model.forget_fault();
                self.model.note_latency(took, true);
                self.note_test(&call.purpose, result);
            }
            CallOutcome::Answered { results, was_readable } => {
                self.model.forget_fault();
                self.model.note_latency(took, false);
                self.capability.note_check(was_readable);
                self.record_all(results, now);
            }
            CallOutcome::Failed(error, results) => self.note_failure(&call.purpose, &error, results, took, now),
            CallOutcome::Unusable(picture, cause) => {
                let verdict =
                    Verdict::Unknown(CauseKind::CameraInDoubt, format!("a frame was not examined, as {cause}"));
                let result_for = |watch: &WatchNumber| PictureResult::new(picture.id, *watch, verdict.clone());
                self.record_all(picture.watches.iter().map(result_for).collect(), now);
            }
            CallOutcome::Aborted => {}
        }
        self.update_blindness(now);
    }

    fn note_test(&mut self, purpose: &CallPurpose, result: TestResult) {
        // Ignore the result if a parameter changed during the call and a different test is due.
        if matches!(purpose, CallPurpose::Test(pictures) if self.capability.next_test == Some(*pictures)) {
            self.capability.note_test(result);
        }
    }

    fn record_all(&mut self, mut results: Vec<PictureResult>, now: Time) {
        // If a whole frame got a yes, record it before its close-ups, as it makes the better picture for an alert. Any
        // other answer for the frame goes after them, because what they show overrides it.
        let sort_key = |result: &PictureResult| {
            let picture = self.queue.iter().find(|picture| picture.id == result.picture_id)?;
            let rank = match (picture.crop, &result.verdict) {
                (None, Verdict::Yes) => 0,
                (Some(_), _) => 1,
                (None, _) => 2,
            };
            Some((picture.whole_id, rank))
        };
        results.sort_by_cached_key(sort_key);
        for result in results {
            self.record(result, now);
        }
    }

    fn note_failure(
        &mut self,
        purpose: &CallPurpose,
        error: &ModelError,
        yeses: Vec<PictureResult>,
        took: Duration,
        now: Time,
    ) {
        let is_too_large = matches!(error.fault, Fault::Overflow | Fault::TooManyImages);
        match purpose {
            CallPurpose::Test(_) if is_too_large => return self.note_test(purpose, TestResult::Failed),
            CallPurpose::Check(check) if is_too_large && !check.is_single_question => {
                return self.capability.note_too_large(check.pictures.len());
            }
            _ => {}
        }
        if error.fault == Fault::Timeout {
            self.model.note_latency(took, matches!(purpose, CallPurpose::Test(_)));
        }
        let max_attempts = match purpose {
            CallPurpose::Check(_) => MAX_CHECK_ATTEMPTS,
            CallPurpose::Test(_) if self.capability.is_known => 1,
            CallPurpose::Test(_) => MAX_TEST_ATTEMPTS,
        };
        let may_be_caused_by_pictures = match error.fault {
            Fault::Unreachable
            | Fault::Loading
            | Fault::Unauthorized
            | Fault::Quota
            | Fault::UnknownModel
            | Fault::NoVision => false,
            Fault::Busy | Fault::Cut | Fault::Garbled => self.model.failures + 1 >= max_attempts,
            _ => true,
        };
        // If the server is at fault, the pictures stay queued for another try. If they may have caused the error, they
        // get no verdict and leave the queue, so that they do not block later ones.
        match purpose {
            CallPurpose::Test(_) if may_be_caused_by_pictures => self.note_test(purpose, TestResult::Error),
            CallPurpose::Check(check) if may_be_caused_by_pictures || !yeses.is_empty() => {
                self.model.note_fault(error, now);
                let no_verdict = Verdict::Unknown(CauseKind::ModelFault, error.to_string());
                let mut results = Vec::new();
                for picture in &check.pictures {
                    for &watch in &picture.watches {
                        let yes = yeses.iter().find(|yes| yes.picture_id == picture.id && yes.watch == watch);
                        results.push(match yes {
                            Some(yes) => yes.clone(),
                            None => PictureResult::new(picture.id, watch, no_verdict.clone()),
                        });
                    }
                }
                self.record_all(results, now);
            }
            _ => self.model.note_fault(error, now),
        }
    }
}
