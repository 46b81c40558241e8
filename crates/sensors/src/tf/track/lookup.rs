//! Reads a [`Track`]: its pose at a given time, and how its clock relates to a sensor's.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{LinkRole, PoseSample, Track, TrackPosition};
use crate::clock::Time;
use crate::doubt::Doubt;
use crate::moment::{SAME_CLOCK, TRANSPORT_JITTER};
use crate::tf::rigid::Rigid;
use crate::tf::{PathError, STALE_AFTER};
use crate::wait::MAX_DELAY;
use crate::{Moment, Stamp};

/// How far a link's motion is extrapolated past its last transform: just enough for a link at 10 Hz.
const MAX_EXTRAPOLATION: Duration = Duration::from_millis(125);

impl Track {
    /// The pose at a moment, or `None` if the track does not cover it. `child` names the link in the doubt.
    pub fn at(&self, moment: Moment, child: &str) -> Option<(Rigid, Doubt)> {
        if self.role == LinkRole::Static {
            return Some((self.sample_before(moment.time).pose, Doubt::default()));
        }
        // The track began or restarted well after the moment. Even if it has the moment's stamp, that is from another
        // run.
        if self.samples[0].time.since(moment.time) > STALE_AFTER {
            return None;
        }
        let (position, skew) = self.position_of(moment);
        let index = self.index_before(position)?;
        let sample = &self.samples[index];
        let elapsed = position.since(sample);
        let can_interpolate = self.samples.get(index + 1).is_some_and(|next| self.can_bridge(sample, next));
        let (pose, has_jumped) = if elapsed.is_zero() {
            (sample.pose, false)
        } else if can_interpolate {
            (self.pose_on_step(index, position), !self.is_smooth(index))
        } else if elapsed > self.validity() {
            return None;
        } else if self.role == LinkRole::Motion && index > 0 && self.is_smooth(index - 1) {
            // Extrapolate the last step.
            (self.pose_on_step(index - 1, position), false)
        } else {
            (sample.pose, false)
        };
        Some((pose, self.check_jump(has_jumped, child).and(&self.check_skew(moment.time, skew, child))))
    }

    /// The pose at a time, or at the nearer end of the track if the time is outside it.
    pub fn pose_near(&self, time: Time) -> Rigid {
        if self.role == LinkRole::Static {
            return self.sample_before(time).pose;
        }
        let position = TrackPosition::of_time(time.clamp(self.samples[0].time, self.newest().time));
        match self.index_before(position) {
            Some(index) if index + 1 < self.samples.len() && self.is_smooth(index) => {
                self.pose_on_step(index, position)
            }
            index => self.samples[index.unwrap_or(0)].pose,
        }
    }

    /// The last transform up to `time` (or else the first), with its own moment. Returns `None` if the track was silent
    /// around that time.
    pub fn published_near(&self, time: Time) -> Option<(Rigid, Moment)> {
        let sample = self.sample_before(time);
        (sample.time.abs_diff(time) <= STALE_AFTER).then_some((sample.pose, self.moment_of(sample)))
    }

    /// The moments of the transforms from the last one before `interval` to the first one after it. If `stamp_ns` is on
    /// the track's clock, they also cover that stamp, and [`MAX_DELAY`] before it.
    pub fn moments_covering(
        &self,
        interval: RangeInclusive<Time>,
        stamp_ns: Option<i64>,
    ) -> Result<Vec<Moment>, PathError> {
        let mut positions = vec![TrackPosition::of_time(*interval.start()), TrackPosition::of_time(*interval.end())];
        let is_on_clock =
            |stamp: &Time| self.has_advanced && stamp.abs_diff(Time::from_nanos(self.newest().stamp_ns)) <= SAME_CLOCK;
        if let Some(stamp) = stamp_ns.map(Time::from_nanos).filter(is_on_clock) {
            positions.extend([stamp - MAX_DELAY, stamp].map(|stamp| TrackPosition::of_stamp(stamp.as_nanos())));
        }
        let (mut first, mut last) = (usize::MAX, 0);
        for position in positions {
            let before =
                self.index_before(position).ok_or_else(|| PathError::Unknown("TF has only just begun".into()))?;
            let after = before + usize::from(!position.since(&self.samples[before]).is_zero());
            (first, last) = (first.min(before), last.max(after));
        }
        if last == self.samples.len() {
            return Err(PathError::NotYet);
        }
        let samples = || self.samples.range(first..=last);
        if samples()
            .zip(samples().skip(1))
            .any(|(sample, next)| self.seconds_between(sample, next) > STALE_AFTER.as_secs_f64())
        {
            return Err(PathError::Unknown("TF had stopped".into()));
        }
        Ok(samples().map(|sample| self.moment_of(sample)).collect())
    }

    fn moment_of(&self, sample: &PoseSample) -> Moment {
        let stamp = if self.has_advanced { Stamp::Other(sample.stamp_ns) } else { Stamp::Unusable };
        Moment { time: sample.time, stamp }
    }

    /// When the link was last known.
    ///
    /// A constant stamp is normally ignored, and the link is as fresh as its last message. But `others_advance` says
    /// that other links do have working stamps. A constant stamp other than zero then means that the publisher is
    /// stuck, as a localiser is when it gets no more scans, so the link is as old as its first sample.
    pub fn last_known(&self, others_advance: bool) -> Time {
        let has_stopped = others_advance && !self.has_advanced && self.newest().stamp_ns != 0;
        if has_stopped { self.samples[0].time } else { self.newest().time }
    }

    /// Whether the track does not cover a moment yet, but is close enough that it soon may.
    pub fn is_behind(&self, moment: Moment) -> bool {
        let (position, _) = self.position_of(moment);
        let lag = position.since(self.newest());
        self.role != LinkRole::Static && self.validity() < lag && lag <= MAX_DELAY
    }

    /// How long before `time` this track's clock read `stamp_ns`. Returns `None` if the stamp is not on that clock.
    pub fn delay_of(&self, stamp_ns: i64, time: Time) -> Option<Duration> {
        let stamp = Time::from_nanos(stamp_ns);
        let next_index = self.samples.partition_point(|sample| sample.stamp_ns < stamp_ns);
        let delay = if let Some(next) = self.samples.get(next_index) {
            let time_of_stamp = next.time - Time::from_nanos(next.stamp_ns).since(stamp);
            time.since(time_of_stamp)
        } else {
            // The stamp is ahead of the track. It can be on the same clock only if the track is live and close behind.
            let lead = TrackPosition::of_stamp(stamp_ns).since(self.newest());
            let silence = time.since(self.newest().time);
            if lead > MAX_DELAY || silence > MAX_DELAY {
                return None;
            }
            Duration::ZERO
        };
        (self.has_advanced && delay <= SAME_CLOCK).then_some(delay)
    }

    /// How long a transform stays valid if no other follows it.
    pub(super) fn validity(&self) -> Duration {
        if self.role == LinkRole::Localiser { STALE_AFTER } else { MAX_EXTRAPOLATION }
    }

    /// Whether the gap between two samples may be filled in. A long gap is an outage, unless the link is a localiser's
    /// or has not moved: some links are seldom published while they rest.
    fn can_bridge(&self, sample: &PoseSample, next: &PoseSample) -> bool {
        self.role == LinkRole::Localiser
            || self.seconds_between(sample, next) <= STALE_AFTER.as_secs_f64()
            || next.pose == sample.pose
    }

    /// The index of the last sample at or before a position.
    pub(super) fn index_before(&self, position: TrackPosition) -> Option<usize> {
        self.samples.partition_point(|sample| (position.key)(sample) <= position.nanos).checked_sub(1)
    }

    /// The pose at a position on the line through a sample and the next. The position may lie beyond them.
    fn pose_on_step(&self, index: usize, position: TrackPosition) -> Rigid {
        let (from, to) = (&self.samples[index], &self.samples[index + 1]);
        from.pose.interpolate(to.pose, position.fraction(from, to))
    }

    /// Finds a moment on the track: by its stamp if that is on the track's clock, and otherwise by its time.
    ///
    /// Also returns the skew between the sensor's clock and the track's, if they should agree but do not. Otherwise the
    /// skew is zero.
    fn position_of(&self, moment: Moment) -> (TrackPosition, Duration) {
        let by_time = TrackPosition::of_time(moment.time);
        let Some(stamp_ns) = moment.stamp.nanos().filter(|_| self.has_advanced) else {
            return (by_time, Duration::ZERO);
        };
        let near = self.sample_before(moment.time);
        let expected_ns = near.stamp_ns.saturating_add(moment.time.as_nanos() - near.time.as_nanos());
        let skew = Duration::from_nanos(stamp_ns.abs_diff(expected_ns));

        // A time is exact if it comes from a stamp on the wall clock. Otherwise it is a time of arrival, which may be
        // late by any amount. A late moment makes its stamp seem early, and a late track makes the stamp seem late.
        let is_moment_exact = matches!(moment.stamp, Stamp::Wall(_));
        let is_track_exact = self.wall_delay.is_some();
        let may_be_delay = if stamp_ns < expected_ns { !is_moment_exact } else { !is_track_exact };
        let allowed = if may_be_delay {
            SAME_CLOCK
        } else if is_track_exact {
            TRANSPORT_JITTER
        } else {
            // A localiser stamps its transforms in the future, to say how long they are valid.
            STALE_AFTER
        };
        if skew <= allowed {
            return (TrackPosition::of_stamp(stamp_ns), Duration::ZERO);
        }
        let should_agree = is_moment_exact && skew <= SAME_CLOCK;
        (by_time, if should_agree { skew } else { Duration::ZERO })
    }
}
