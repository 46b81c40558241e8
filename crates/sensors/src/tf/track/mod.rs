//! The history of one publisher's transforms for one link of TF.
//!
//! A [`Track`] is a sorted list of [`PoseSample`]s, and its [`LinkRole`] says what motion to expect of them. This file
//! records the samples, including those that arrive late or after the clock was set back.
//!
//! - `lookup`: reads the pose at a given time.
//! - `checks`: finds reasons to doubt the track.

mod checks;
mod lookup;

use std::collections::VecDeque;
use std::time::Duration;

use super::STALE_AFTER;
use super::rigid::{PoseTolerance, Rigid};
use crate::Arrival;
use crate::clock::Time;
use crate::moment::delay_on_wall_clock;
use crate::wait::MAX_DELAY;

/// To save memory, a transform is skipped if it comes this soon after the last one and has hardly moved.
const MIN_SPACING: Duration = Duration::from_millis(15);
/// Two poses of a moving link count as the same if they are this close. The margin is wide because they are never
/// sampled at quite the same time.
pub const HARDLY_MOVED: PoseTolerance = PoseTolerance { metres: 0.1, radians: 0.05 };
/// Bounds the memory of a link that is sent in bursts, or jumps with every message.
const MAX_SAMPLES: usize = 12_000;
/// One or two transforms may simply arrive late. If this many in a row are stamped far behind the newest, the clock was
/// set back, as when a bag loops or a simulator is reset.
const LATE_IN_A_ROW: usize = 3;

/// What a link is for, which decides how it may behave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkRole {
    /// It is from `/tf_static`, and describes how the robot is built.
    Static,
    /// It follows a moving body, as odometry or a joint does.
    Motion,
    /// It is a localiser's correction from the map to the odometry. It seldom changes, but then it jumps.
    Localiser,
}

/// One publisher's recent transforms for one link.
pub struct Track {
    pub publisher: u128,
    pub parent: String,
    pub role: LinkRole,
    /// When its last message arrived.
    pub last_heard: Time,
    /// Sorted by stamp, and also by time. There is at least one.
    samples: VecDeque<PoseSample>,
    /// The transforms stamped far behind the newest that have arrived since the last one that was in order.
    late: Vec<PoseSample>,
    /// Whether its stamps have ever advanced. Stamps that are zero or constant cannot date a transform.
    has_advanced: bool,
    /// The time from the newest transform's stamp to its sending, if the stamps are on the publisher's wall clock.
    wall_delay: Option<Duration>,
    /// When its clock was last set back.
    restarted: Option<Time>,
}

/// One transform. `stamp_ns` is on the publisher's clock, and `time` is on ours.
#[derive(Clone, Copy)]
struct PoseSample {
    stamp_ns: i64,
    time: Time,
    pose: Rigid,
    /// Whether the link leapt to this pose and back again, as it does when it alternates between two sources.
    is_leap: bool,
}

/// A point in time on a track, measured either by the stamps of its samples or by their times.
#[derive(Clone, Copy)]
struct TrackPosition {
    /// Reads a sample's stamp or its time, whichever `nanos` is to be compared with.
    key: fn(&PoseSample) -> i64,
    nanos: i64,
}

impl TrackPosition {
    fn of_stamp(stamp_ns: i64) -> Self {
        Self { key: |sample| sample.stamp_ns, nanos: stamp_ns }
    }

    fn of_time(time: Time) -> Self {
        Self { key: |sample| sample.time.as_nanos(), nanos: time.as_nanos() }
    }

    /// How long after `sample` this position is, or zero if it is earlier.
    fn since(self, sample: &PoseSample) -> Duration {
        Time::from_nanos(self.nanos).since(Time::from_nanos((self.key)(sample)))
    }

    /// How far this position is along the step between two samples: 0 at `from`, and 1 at `to`.
    fn fraction(self, from: &PoseSample, to: &PoseSample) -> f64 {
        let step = (self.key)(to) - (self.key)(from);
        if step > 0 { (self.nanos - (self.key)(from)) as f64 / step as f64 } else { 1.0 }
    }
}

impl Track {
    /// Starts a track with its first transform.
    pub fn new(parent: &str, role: LinkRole, pose: Rigid, stamp_ns: i64, arrival: Arrival) -> Self {
        let wall_delay = delay_on_wall_clock(stamp_ns, arrival, false);
        let time = arrival.time - wall_delay.unwrap_or_default();
        Self {
            publisher: arrival.publisher,
            parent: parent.to_owned(),
            role,
            last_heard: arrival.time,
            samples: [PoseSample { stamp_ns, time, pose, is_leap: false }].into(),
            late: Vec::new(),
            has_advanced: false,
            wall_delay,
            restarted: None,
        }
    }

    /// Adds a transform, and forgets those that are older than `buffer`.
    pub fn add(&mut self, pose: Rigid, stamp_ns: i64, arrival: Arrival, buffer: Duration) {
        self.last_heard = arrival.time;
        let newest = *self.newest();
        let uses_wall_clock = self.wall_delay.is_some() && stamp_ns > newest.stamp_ns;
        let is_repeated_stamp = stamp_ns == newest.stamp_ns;
        let wall_delay = if is_repeated_stamp { None } else { delay_on_wall_clock(stamp_ns, arrival, uses_wall_clock) };
        let sample = PoseSample { stamp_ns, time: arrival.time - wall_delay.unwrap_or_default(), pose, is_leap: false };
        if self.role == LinkRole::Static {
            // The transform that this one replaces is kept too, as it still applies to earlier pictures.
            if self.sample_before(sample.time).pose != pose {
                self.samples.insert(self.samples.partition_point(|other| other.time <= sample.time), sample);
            }
        } else if stamp_ns < newest.stamp_ns {
            self.add_late(sample);
        } else {
            self.late.clear();
            if stamp_ns > newest.stamp_ns {
                self.has_advanced = true;
                self.wall_delay = wall_delay;
            }
            if self.is_worth_keeping(&sample) {
                self.insert(self.samples.len(), sample);
            }
        }
        let is_expired = |sample: &PoseSample| arrival.time.since(sample.time) > buffer;
        while self.samples.len() > MAX_SAMPLES || self.samples.get(1).is_some_and(is_expired) {
            self.samples.pop_front();
        }
    }

    /// Whether a sample adds anything to the newest one.
    fn is_worth_keeping(&self, sample: &PoseSample) -> bool {
        let newest = self.newest();
        // A publisher that repeats both stamp and pose is stuck, so its link must go stale as if it were silent.
        if self.has_advanced && sample.stamp_ns == newest.stamp_ns && sample.pose == newest.pose {
            return false;
        }
        let is_soon = sample.time.since(newest.time) < MIN_SPACING
            && TrackPosition::of_stamp(sample.stamp_ns).since(newest) < MIN_SPACING;
        !is_soon || !sample.pose.is_near(newest.pose, HARDLY_MOVED)
    }

    /// Inserts a late transform in the order of stamps, as tf2 does, unless it shows that the clock was set back.
    fn add_late(&mut self, sample: PoseSample) {
        if TrackPosition::of_stamp(self.newest().stamp_ns).since(&sample) > MAX_DELAY {
            self.late.push(sample);
        }
        if self.late.len() == LATE_IN_A_ROW {
            return self.restart();
        }
        let index = self.samples.partition_point(|other| other.stamp_ns <= sample.stamp_ns);
        if index > 0 {
            self.insert(index, sample);
        }
    }

    /// Handles a clock that was set back: drops the history, and starts again from the late transforms.
    fn restart(&mut self) {
        let mut late = std::mem::take(&mut self.late);
        late.sort_by_key(|sample| sample.stamp_ns);
        let advances = late[0].stamp_ns < late[LATE_IN_A_ROW - 1].stamp_ns;
        // A clock that was set back keeps running. A constant stamp is only a placeholder, as from a localiser that has
        // no fix yet.
        if self.has_advanced && !advances {
            return;
        }
        // No clock is set back every second or two. If it seems so, there are two sources, each with its own clock.
        let is_leap = self.restarted.is_some_and(|last| self.last_heard.since(last) < STALE_AFTER);
        self.restarted = Some(self.last_heard);
        self.has_advanced = advances;
        self.wall_delay = None;
        self.samples.clear();
        for sample in late {
            self.insert(self.samples.len(), PoseSample { is_leap, ..sample });
        }
    }

    /// Inserts a sample, clamping its time so that the times stay sorted. Then marks any leap that it reveals.
    fn insert(&mut self, index: usize, mut sample: PoseSample) {
        if let Some(before) = index.checked_sub(1) {
            sample.time = sample.time.max(self.samples[before].time);
        }
        if let Some(after) = self.samples.get(index) {
            sample.time = sample.time.min(after.time);
        }
        self.samples.insert(index, sample);
        for middle in index.saturating_sub(1).max(1)..=index + 1 {
            if middle + 1 < self.samples.len() && self.is_leap(middle) {
                self.samples[middle].is_leap = true;
            }
        }
    }

    /// The time between two samples: by their stamps if those advance, or else by our clock.
    fn seconds_between(&self, a: &PoseSample, b: &PoseSample) -> f64 {
        let by_stamp = Duration::from_nanos(a.stamp_ns.abs_diff(b.stamp_ns));
        let interval = if self.has_advanced { by_stamp } else { a.time.abs_diff(b.time) };
        interval.as_secs_f64()
    }

    fn newest(&self) -> &PoseSample {
        self.samples.back().expect("a track has a sample")
    }

    /// Whether its stamps have ever advanced.
    pub fn has_advanced(&self) -> bool {
        self.has_advanced
    }

    /// The last sample up to a time, or else the first.
    fn sample_before(&self, time: Time) -> &PoseSample {
        &self.samples[self.samples.partition_point(|sample| sample.time <= time).saturating_sub(1)]
    }
}
