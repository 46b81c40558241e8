//! Finds reasons to doubt a [`Track`]: motion that no real body makes, and stamps that are late or on a skewed clock.
//!
//! A *jump* is one sudden step, as when odometry is reset. A *leap* goes away and straight back, as when two sources
//! publish one link.

use std::time::Duration;

use super::{HARDLY_MOVED, LinkRole, PoseSample, Track, TrackPosition};
use crate::clock::Time;
use crate::doubt::{Check, Doubt};
use crate::tf::rigid::PoseTolerance;
use crate::wait::MAX_DELAY;

/// No robot accelerates harder than this, in m/s² and rad/s².
const MAX_ACCELERATION: PoseTolerance = PoseTolerance { metres: 30.0, radians: 100.0 };
/// A link that has leapt away and back is doubted for this long before and after the leap. That is enough to keep the
/// doubt up while a second source publishes once a second.
const LEAP_WINDOW: Duration = Duration::from_millis(1500);

impl Track {
    /// Doubts the link's motion between two times, if it jumped in between.
    pub fn check_continuity(&self, from: Time, to: Time, child: &str) -> Doubt {
        let index_at = |time| self.index_before(TrackPosition::of_time(time)).unwrap_or(0);
        let mut steps = index_at(from.min(to))..index_at(from.max(to));
        let has_jumped = self.role != LinkRole::Static && steps.any(|index| !self.is_smooth(index));
        self.check_jump(has_jumped, child)
    }

    /// Doubts the track if it leaps back and forth near a time, or if its transforms arrive long after their stamps.
    pub fn check_around(&self, time: Time, child: &str) -> Doubt {
        let first = self.samples.partition_point(|sample| sample.time < time - LEAP_WINDOW);
        let mut near = self.samples.range(first..).take_while(|sample| sample.time <= time + LEAP_WINDOW);
        let leaps = Check::Speed.doubt_if(near.any(|sample| sample.is_leap), || {
            format!("the transform to {child} leaps to and fro, as it does when two nodes publish it")
        });
        let has_usable_stamps = self.role != LinkRole::Static && self.has_advanced;
        let delay = if has_usable_stamps { self.wall_delay.unwrap_or_default() } else { Duration::ZERO };
        let lateness = Check::Stamps.doubt_if(delay > self.validity().max(MAX_DELAY), || {
            format!(
                "the transform to {child} is stamped {:.0} s before it comes, so it may be that old",
                delay.as_secs_f64()
            )
        });
        leaps.and(&lateness)
    }

    pub(super) fn check_jump(&self, has_jumped: bool, child: &str) -> Doubt {
        Check::Speed.doubt_if(has_jumped, || format!("the transform to {child} jumped at that time"))
    }

    /// Doubts a pose if the sensor's clock is `skew` off the track's, and the link moves within that time. While the
    /// link rests, the skew does no harm.
    pub(super) fn check_skew(&self, time: Time, skew: Duration, child: &str) -> Doubt {
        let has_moved = |other| !skew.is_zero() && !self.pose_near(other).is_near(self.pose_near(time), HARDLY_MOVED);
        Check::Stamps.doubt_if(has_moved(time - skew) || has_moved(time + skew), || {
            format!(
                "the sensor's clock is {:.1} s from that of the transform to {child}, which moves; synchronise them",
                skew.as_secs_f64()
            )
        })
    }

    /// Whether a sample is farther from the line between its neighbours than a real body could go and return in the
    /// time.
    pub(super) fn is_leap(&self, index: usize) -> bool {
        let [before, sample, after] = [index - 1, index, index + 1].map(|index| &self.samples[index]);
        let reach = self.seconds_between(before, sample) * self.seconds_between(sample, after) / 2.0;
        !sample.pose.is_between(before.pose, after.pose, self.noise_tolerance() + MAX_ACCELERATION * reach)
    }

    /// Whether it is safe to interpolate from a sample to the next. It is if the step is small, if it continues the
    /// motion before or after it, or if there is no other step to compare it with.
    pub(super) fn is_smooth(&self, index: usize) -> bool {
        let (from, to) = (&self.samples[index], &self.samples[index + 1]);
        let continues = |far: &PoseSample, near: &PoseSample, end: &PoseSample| {
            let steps = 1.0 + self.seconds_between(near, end) / self.seconds_between(far, near);
            steps.is_finite() && far.pose.interpolate(near.pose, steps).is_near(end.pose, self.noise_tolerance())
        };
        let earlier = index.checked_sub(1).map(|index| &self.samples[index]);
        let later = self.samples.get(index + 2);
        from.pose.is_near(to.pose, self.noise_tolerance())
            || self.samples.len() == 2
            || earlier.is_some_and(|earlier| continues(earlier, from, to))
            || later.is_some_and(|later| continues(later, to, from))
    }

    /// How far a healthy link may stray from smooth motion. A localiser gets more room, as a small turn about a distant
    /// origin is a long translation.
    fn noise_tolerance(&self) -> PoseTolerance {
        let metres = if self.role == LinkRole::Localiser { 1.0 } else { 0.2 };
        PoseTolerance { metres, radians: 0.1 }
    }
}
