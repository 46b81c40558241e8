//! One camera's keyframes that wait for a verdict, and the verdicts so far.
//!
//! Verdicts come in any order, as a trace tries the likeliest frame first and a backlog is worked
//! from its newest end. A visit is a run of verdicts of yes, and each is announced once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::frames::ScaledFrame;
use crate::clock::Time;
use crate::message::Image;
use crate::tools::Evidence;

/// Frames this close to a yes are taken for the same visit.
const MARGIN_AROUND_YES: Duration = Duration::from_secs(3);
/// So are the frames between two that are this close together.
const MAX_GAP_IN_VISIT: Duration = Duration::from_secs(15);

/// What the model said of a frame.
#[derive(Clone)]
pub struct Finding {
    pub topic: Arc<str>,
    pub time: Time,
    pub holds: bool,
    pub words: String,
    /// The picture that held the frame.
    pub picture: Picture,
}

#[derive(Clone)]
pub struct Picture {
    pub evidence: Evidence,
    pub image: Image,
}

#[derive(Default)]
pub struct Timeline {
    /// Oldest first. A frame stays here while the model looks at it.
    waiting: VecDeque<Arc<ScaledFrame>>,
    /// Oldest first, from the last one before any waiting frame.
    verdicts: Vec<Verdict>,
    /// Whether a visit was announced, and its end has not been seen.
    is_visit_open: bool,
}

struct Verdict {
    time: Time,
    /// `None` marks where the camera was lost.
    holds: Option<bool>,
    /// A yes that may yet prove to be a visit of its own.
    unannounced: Option<Finding>,
}

/// What a verdict has brought to light.
#[derive(Default)]
pub struct Changes {
    pub began: Vec<Finding>,
    pub has_ended: bool,
}

impl Timeline {
    /// Adds a frame, unless a later one has been added.
    pub fn push(&mut self, frame: &Arc<ScaledFrame>) {
        if self.waiting.back().is_none_or(|newest| frame.time > newest.time) {
            self.waiting.push_back(frame.clone());
        }
    }

    pub fn waiting(&self) -> &VecDeque<Arc<ScaledFrame>> {
        &self.waiting
    }

    /// Takes frames out without a verdict, and returns their times.
    pub fn remove(&mut self, is_chosen: impl Fn(Time) -> bool) -> Vec<Time> {
        let times = self.waiting.iter().map(|frame| frame.time).filter(|&time| is_chosen(time)).collect();
        self.waiting.retain(|frame| !is_chosen(frame.time));
        times
    }

    /// The newest verdict.
    pub fn holds(&self) -> Option<bool> {
        self.verdicts.last()?.holds
    }

    pub fn is_visit_open(&self) -> bool {
        self.is_visit_open
    }

    /// What was seen before the camera was lost says nothing of what comes after.
    pub fn mark_lost_after(&mut self, last_frame: Time) {
        self.verdicts.push(Verdict { time: last_frame + Duration::from_nanos(1), holds: None, unannounced: None });
        self.forget_settled_verdicts();
    }

    /// While a visit lasts, the only question is whether it is over, and this frame can settle it.
    pub fn frame_for_lasting_visit(&self) -> Option<&Arc<ScaledFrame>> {
        self.waiting.back().filter(|frame| self.is_in_lasting_visit(frame.time))
    }

    /// The frames that go in a batch. Those of a lasting visit would make every batch a yes.
    pub fn frames_for_batch(&self) -> impl Iterator<Item = &Arc<ScaledFrame>> {
        self.waiting.iter().filter(|frame| !self.is_in_lasting_visit(frame.time))
    }

    /// Takes out the frames that belong to a visit that is known. The newest stays, to show its end.
    pub fn skip_known_visits(&mut self) {
        let newest = self.waiting.back().map(|frame| frame.time);
        let verdicts = &self.verdicts;
        self.waiting.retain(|frame| {
            let (earlier, later) = verdicts.split_at(verdicts.partition_point(|verdict| verdict.time < frame.time));
            let time_of_yes = |verdict: &Verdict| (verdict.holds == Some(true)).then_some(verdict.time);
            let before = earlier.last().and_then(time_of_yes);
            let after = later.first().and_then(time_of_yes);
            let is_near = before.into_iter().chain(after).any(|yes| yes.abs_diff(frame.time) <= MARGIN_AROUND_YES);
            let is_between = before.zip(after).is_some_and(|(before, after)| after.since(before) <= MAX_GAP_IN_VISIT);
            !(is_near || is_between) || (Some(frame.time) == newest && later.is_empty())
        });
    }

    pub fn record(&mut self, finding: Finding) -> Changes {
        let Finding { time, holds, .. } = finding;
        // The alert stood for all the frames since the last yes, whatever they show.
        let last_yes = self.verdicts.last().filter(|_| self.is_in_lasting_visit(time)).map(|verdict| verdict.time);
        self.waiting
            .retain(|frame| frame.time != time && !last_yes.is_some_and(|yes| (yes..time).contains(&frame.time)));

        let index = self.verdicts.partition_point(|verdict| verdict.time <= time);
        self.verdicts.insert(index, Verdict { time, holds: Some(holds), unannounced: holds.then_some(finding) });
        let runs = self.verdicts.chunk_by_mut(|a, b| a.holds == b.holds);
        let new_visits = runs.filter(|run| run.iter().all(|verdict| verdict.unannounced.is_some()));
        let began: Vec<_> = new_visits.filter_map(|run| run[0].unannounced.take()).collect();

        let was_open = self.is_visit_open || !began.is_empty();
        let has_ended = was_open && self.holds() == Some(false);
        self.is_visit_open = was_open && !has_ended;
        self.forget_settled_verdicts();
        Changes { began, has_ended }
    }

    fn is_in_lasting_visit(&self, time: Time) -> bool {
        matches!(self.verdicts.as_slice(), [.., a, b] if a.holds == Some(true) && b.holds == Some(true) && time > b.time)
    }

    fn forget_settled_verdicts(&mut self) {
        // With no frame left between them, two verdicts of yes are one visit for good.
        for index in 1..self.verdicts.len() {
            let [earlier, later] = &mut self.verdicts[index - 1..=index] else { unreachable!() };
            let is_between = |frame: &Arc<ScaledFrame>| (earlier.time..later.time).contains(&frame.time);
            if earlier.holds == Some(true) && earlier.unannounced.is_none() && !self.waiting.iter().any(is_between) {
                later.unannounced = None;
            }
        }
        let oldest_waiting = self.waiting.front().map(|frame| frame.time);
        let settled = self.verdicts.partition_point(|verdict| oldest_waiting.is_none_or(|time| verdict.time < time));
        self.verdicts.drain(..settled.saturating_sub(2));
    }
}
