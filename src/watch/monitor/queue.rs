//! The pictures that wait for their verdicts. Those of one camera are always in the order of time.

use std::collections::VecDeque;
use std::time::Duration;

use super::WatchNumber;
use super::close_up::Cut;
use crate::clock::Time;

/// A picture that has been picked for a check: a whole frame, or a close-up.
#[derive(Debug, Clone)]
pub struct Shot {
    pub id: u64,
    /// The id of the whole frame that it goes with, which may be its own.
    pub whole: u64,
    /// The camera's key.
    pub camera: String,
    /// When the whole frame was taken, and when it was picked.
    pub time: Time,
    pub picked_at: Time,
    /// `None` for a whole frame.
    pub cut: Option<Cut>,
    /// The watches that have yet to get their answer.
    pub watches: Vec<WatchNumber>,
    /// Why a no for it would be no verdict.
    pub doubt: Option<String>,
    pub is_urgent: bool,
}

#[derive(Default)]
pub struct ShotQueue {
    /// A frame's close-ups come before it, so that its own no is the last word on it.
    shots: VecDeque<Shot>,
    /// The shots and the watches of the call that is under way.
    asked: (Vec<u64>, Vec<WatchNumber>),
}

impl ShotQueue {
    pub fn push(&mut self, shot: Shot) {
        self.shots.push_back(shot);
    }

    /// Oldest first.
    pub fn shots(&self) -> impl Iterator<Item = &Shot> {
        self.shots.iter()
    }

    /// The shots that wait for an answer for one camera of one watch.
    pub fn waiting_for(&self, watch: WatchNumber, camera: &str) -> impl Iterator<Item = &Shot> {
        self.shots.iter().filter(move |shot| shot.camera == camera && shot.watches.contains(&watch))
    }

    /// The calls that the waiting shots will take, after the one that is under way.
    pub fn calls_needed(&self, pictures_per_call: usize) -> f64 {
        let (asked_shots, asked_watches) = &self.asked;
        let calls_for = |shot: &Shot| {
            let is_unasked = |watch: &&WatchNumber| !(asked_shots.contains(&shot.id) && asked_watches.contains(watch));
            calls_for_picture(shot.watches.iter().filter(is_unasked).count(), pictures_per_call)
        };
        self.shots.iter().map(calls_for).sum()
    }

    /// The shots of the next call, each with the watches that it is asked for. An urgent shot goes before those that
    /// have waited for less than `can_wait`, and takes its camera's earlier shots with it.
    pub fn begin_call(&mut self, pictures_per_call: usize, can_wait: Duration) -> Vec<Shot> {
        let own_deadline = |shot: &Shot| if shot.is_urgent { shot.picked_at } else { shot.picked_at + can_wait };
        let deadline = |shot: &Shot| {
            let from_it_on = self.shots.iter().filter(|other| other.camera == shot.camera && other.whole >= shot.whole);
            from_it_on.map(own_deadline).min()
        };
        let mut shots: Vec<_> = self.shots.iter().cloned().collect();
        shots.sort_by_cached_key(deadline);
        shots.truncate(pictures_per_call);
        if let ([only], 1) = (shots.as_mut_slice(), pictures_per_call) {
            only.watches.truncate(1);
        }
        let watches = shots.iter().flat_map(|shot| shot.watches.clone()).collect();
        self.asked = (shots.iter().map(|shot| shot.id).collect(), watches);
        shots
    }

    pub fn end_call(&mut self) {
        self.asked = Default::default();
    }

    /// Notes that a watch has had its answer for a shot, and returns that. It is `None` if none was awaited.
    pub fn settle(&mut self, id: u64, watch: WatchNumber) -> Option<Shot> {
        let shot = self.shots.iter_mut().find(|shot| shot.id == id && shot.watches.contains(&watch))?;
        shot.watches.retain(|other| *other != watch);
        let settled = shot.clone();
        self.shots.retain(|shot| !shot.watches.is_empty());
        Some(settled)
    }

    pub fn forget_watch(&mut self, watch: WatchNumber) {
        self.shots.iter_mut().for_each(|shot| shot.watches.retain(|other| *other != watch));
        self.shots.retain(|shot| !shot.watches.is_empty());
    }
}

/// The calls that one picture takes. A call of several pictures serves all watches, and a call of one serves one.
pub fn calls_for_picture(watches: usize, pictures_per_call: usize) -> f64 {
    if pictures_per_call == 1 { watches as f64 } else { watches.min(1) as f64 / pictures_per_call as f64 }
}
