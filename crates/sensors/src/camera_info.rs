//! What each `camera_info` topic has said, and when. A lens can zoom while a model looks at its last picture.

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

/// A lens that zooms has a new calibration for each frame. This is half a minute of that.
const MAX_PERIODS: usize = 1000;
/// A calibration that comes back as soon as this is taking turns with another publisher's.
const TAKING_TURNS: Duration = Duration::from_secs(2);

pub struct CameraInfos {
    clock: Arc<dyn Clock>,
    /// By topic, oldest first. Each topic has at least one.
    periods: Mutex<HashMap<String, VecDeque<CalibrationPeriod>>>,
    arrived: Notify,
}

/// A run of messages with one calibration.
struct CalibrationPeriod {
    calibration: Calibration,
    first: Time,
    last: Time,
    stamps: RangeInclusive<i64>,
}

impl CameraInfos {
    pub fn new(clock: Arc<dyn Clock>) -> Self {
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

    /// Forgets all other topics.
    pub(super) fn keep_only(&self, topics: &[String]) {
        self.periods.lock().retain(|topic, _| topics.contains(topic));
    }

    pub fn has(&self, topic: &str) -> bool {
        self.periods.lock().contains_key(topic)
    }

    /// Waits for the message that goes with a frame of this time, if the topic is sent over and over.
    pub async fn catch_up(&self, topic: &str, time: Time) {
        let is_behind = || {
            let all = self.periods.lock();
            let Some(periods) = all.get(topic) else { return false };
            let (first, last) = (periods[0].first, periods[periods.len() - 1].last);
            first < last && last < time && time.since(last) <= MAX_DELAY
        };
        wait::while_behind(is_behind, &self.arrived, time, &*self.clock).await;
    }

    /// The calibration of a frame of this moment.
    pub fn at(&self, topic: &str, moment: Moment) -> Option<Observation<Calibration>> {
        let all = self.periods.lock();
        let periods = all.get(topic)?;
        let has_stamp =
            |index: &usize| moment.stamp.nanos().is_some_and(|stamp| periods[*index].stamps.contains(&stamp));
        // Between two messages that differ, either may hold.
        let may_hold = |index: &usize| {
            let has_begun = *index == 0 || periods[index - 1].last < moment.time + TRANSPORT_JITTER;
            has_begun && periods.get(index + 1).is_none_or(|next| next.first > moment.time - TRANSPORT_JITTER)
        };
        let mut candidates: Vec<_> = (0..periods.len()).filter(has_stamp).collect();
        if candidates.len() != 1 {
            candidates = (0..periods.len()).filter(may_hold).collect();
        }
        let index = *candidates.last()?;
        let is_forgotten = periods.len() == MAX_PERIODS && moment.time < periods[0].first;
        let change = Check::Simultaneity.doubt_if(candidates.len() > 1 || is_forgotten, || {
            format!("{topic} changed around the time of this picture, so its calibration is not known")
        });

        let comes_back = |earlier: usize| {
            let (Some(before), Some(again)) = (periods.get(earlier), periods.get(earlier + 2)) else { return false };
            let is_near = before.last < moment.time + TAKING_TURNS && again.first > moment.time - TAKING_TURNS;
            is_near
                && again.first.since(before.last) < TAKING_TURNS
                && again.calibration.is_same_as(&before.calibration)
        };
        let rivalry = Check::Publishers.doubt_if((index.saturating_sub(2)..=index).any(comes_back), || {
            format!("{topic} takes turns between two calibrations, as it does when two nodes publish it")
        });
        Some(Observation::new(periods[index].calibration.clone(), Some(moment.time), rivalry.and(&change)))
    }
}
