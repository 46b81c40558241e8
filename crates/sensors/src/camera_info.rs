//! The history of the calibrations on each `camera_info` topic.
//!
//! A lens can zoom while a model is still looking at an earlier picture, so the newest calibration is not enough.
//! [`CameraInfos`] keeps the earlier ones too, and finds the [`Calibration`] that held when a picture was taken.

use std::collections::{HashMap, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::moment::TRANSPORT_JITTER;
use super::{Calibration, Moment};
use crate::clock::{Clock, Time};
use crate::doubt::{Check, Observation};
use crate::wait::{self, MAX_DELAY};

/// How many calibrations are kept for each topic. A zooming lens has a new one for each frame, and this covers half a
/// minute of that.
const MAX_PERIODS: usize = 1000;
/// If a calibration is replaced and then returns within this time, two publishers are probably sharing the topic.
const ALTERNATION_WINDOW: Duration = Duration::from_secs(2);

/// The recent calibrations of each `camera_info` topic that is subscribed to.
pub struct CameraInfos {
    clock: Arc<dyn Clock>,
    /// By topic, oldest first. Each topic has at least one.
    periods: Mutex<HashMap<String, VecDeque<CalibrationPeriod>>>,
    arrived: Notify,
}

/// A run of messages with one calibration.
struct CalibrationPeriod {
    calibration: Calibration,
    /// When the first message of the run arrived.
    first: Time,
    /// When its last message arrived.
    last: Time,
    stamps: RangeInclusive<i64>,
}

impl CameraInfos {
    pub(crate) fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, periods: Mutex::default(), arrived: Notify::new() }
    }

    pub(super) fn receive(&self, topic: &str, calibration: Calibration, time: Time) {
        let stamp = calibration.stamp_ns;
        let mut all = self.periods.lock();
        let periods = all.entry(topic.to_owned()).or_default();
        match periods.back_mut().filter(|period| period.calibration.is_same_as(&calibration)) {
            Some(period) => {
                period.last = time;
                period.stamps = stamp.min(*period.stamps.start())..=stamp;
            }
            None => {
                periods.push_back(CalibrationPeriod { calibration, first: time, last: time, stamps: stamp..=stamp })
            }
        }
        if periods.len() > MAX_PERIODS {
            periods.pop_front();
        }
        self.arrived.notify_waiters();
    }

    /// Forgets every topic that is not in `topics`.
    pub(super) fn keep_only(&self, topics: &[String]) {
        self.periods.lock().retain(|topic, _| topics.contains(topic));
    }

    /// Whether a calibration has been received on a topic.
    pub fn has(&self, topic: &str) -> bool {
        self.periods.lock().contains_key(topic)
    }

    /// Waits briefly for the calibration that goes with a frame taken at `time`. There is no wait if the topic has sent
    /// only one message, or has gone silent.
    pub async fn catch_up(&self, topic: &str, time: Time) {
        let is_behind = || {
            let all = self.periods.lock();
            let Some(periods) = all.get(topic) else { return false };
            let (first, last) = (periods[0].first, periods[periods.len() - 1].last);
            first < last && last < time && time.since(last) <= MAX_DELAY
        };
        wait::while_behind(is_behind, &self.arrived, time, &*self.clock).await;
    }

    /// The calibration that held for a frame taken at `moment`, or `None` if the topic has sent none.
    pub fn at(&self, topic: &str, moment: Moment) -> Option<Observation<Calibration>> {
        let all = self.periods.lock();
        let periods = all.get(topic)?;
        let has_stamp =
            |index: &usize| moment.stamp.nanos().is_some_and(|stamp| periods[*index].stamps.contains(&stamp));
        // If the calibration changed between two messages, either one may hold for a frame in between.
        let may_hold = |index: &usize| {
            let has_begun = *index == 0 || periods[index - 1].last < moment.time + TRANSPORT_JITTER;
            has_begun && periods.get(index + 1).is_none_or(|next| next.first > moment.time - TRANSPORT_JITTER)
        };
        // A matching stamp decides, if exactly one period has it. Otherwise we go by arrival times.
        let mut candidates: Vec<_> = (0..periods.len()).filter(has_stamp).collect();
        if candidates.len() != 1 {
            candidates = (0..periods.len()).filter(may_hold).collect();
        }
        let index = *candidates.last()?;
        let is_evicted = periods.len() == MAX_PERIODS && moment.time < periods[0].first;
        let change = Check::Simultaneity.doubt_if(candidates.len() > 1 || is_evicted, || {
            format!("{topic} changed around the time of this picture, so its calibration is not known")
        });

        // Looks for the pattern A, B, A close to the frame's time, starting at the period `earlier`.
        let comes_back = |earlier: usize| {
            let (Some(before), Some(again)) = (periods.get(earlier), periods.get(earlier + 2)) else { return false };
            let is_near =
                before.last < moment.time + ALTERNATION_WINDOW && again.first > moment.time - ALTERNATION_WINDOW;
            is_near
                && again.first.since(before.last) < ALTERNATION_WINDOW
                && again.calibration.is_same_as(&before.calibration)
        };
        let alternation = Check::Publishers.doubt_if((index.saturating_sub(2)..=index).any(comes_back), || {
            format!("{topic} takes turns between two calibrations, as it does when two nodes publish it")
        });
        Some(Observation::new(periods[index].calibration.clone(), Some(moment.time), alternation.and(&change)))
    }
}
