//! What one publisher has said about one link of TF, over time.

use std::collections::VecDeque;
use std::time::Duration;

use super::STALE_AFTER;
use super::rigid::{PoseTolerance, Rigid};
use crate::clock::Time;
use crate::doubt::{Check, Doubt};
use crate::moment::{SAME_CLOCK, TRANSPORT_JITTER, delay_on_wall_clock};
use crate::wait::MAX_DELAY;
use crate::{Arrival, Moment, Stamp};

/// Transforms that are closer together than this, and hardly differ, add nothing but memory.
const SPACING: Duration = Duration::from_millis(15);
const HARDLY_MOVED: PoseTolerance = PoseTolerance { metres: 0.1, radians: 0.05 };
/// Bounds the memory of a link that is sent in bursts, or jumps with every message.
const MAX_SAMPLES: usize = 12_000;
/// How far a link's motion is continued past its last transform: just enough for a link at 10 Hz.
const MAX_EXTRAPOLATION: Duration = Duration::from_millis(125);
/// A transform or two can come late. This many in a row, far behind the newest, mean that the clock
/// was set back, as when a bag loops or a simulator is reset.
const LATE_IN_A_ROW: usize = 3;
/// No robot accelerates harder than this, in m/s² and rad/s².
const MAX_ACCELERATION: PoseTolerance = PoseTolerance { metres: 30.0, radians: 100.0 };
/// A link that has leapt away and back is doubted for this long before and after. That spans the
/// gaps of a second source that sends once a second.
const AROUND_A_LEAP: Duration = Duration::from_millis(1500);

/// What a link is for, which decides how it may behave.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkRole {
    /// It is how the robot was built.
    Static,
    /// It is a body's motion.
    Motion,
    /// It corrects the odometry in the map. It changes seldom, but in steps.
    Localiser,
}

pub struct Track {
    pub publisher: u128,
    pub parent: String,
    pub role: LinkRole,
    /// When its last message came.
    pub heard: Time,
    /// In the order of their stamps, and of their times too. There is at least one.
    samples: VecDeque<PoseSample>,
    /// The transforms that have come late since the last that did not.
    late: Vec<PoseSample>,
    /// Whether its stamps have ever advanced. Zero and constant ones say nothing.
    has_advanced: bool,
    /// How long the newest transform took from its stamp to being sent, if that is on the wall clock.
    wall_delay: Option<Duration>,
    /// When its clock was last set back.
    restarted: Option<Time>,
}

#[derive(Clone, Copy)]
struct PoseSample {
    stamp_ns: i64,
    time: Time,
    pose: Rigid,
    /// Whether the link leapt here and back again, as it does between two sources.
    is_leap: bool,
}

/// Where a moment lies on a track, by its stamps or else by its times.
#[derive(Clone, Copy)]
struct TrackPosition {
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

    /// How long after a sample it is.
    fn after(self, sample: &PoseSample) -> Duration {
        Time::from_nanos(self.nanos).since(Time::from_nanos((self.key)(sample)))
    }

    /// The same, in multiples of the step from that sample to the next.
    fn share(self, from: &PoseSample, to: &PoseSample) -> f64 {
        let step = (self.key)(to) - (self.key)(from);
        if step > 0 { (self.nanos - (self.key)(from)) as f64 / step as f64 } else { 1.0 }
    }
}

impl Track {
    pub fn new(parent: &str, role: LinkRole, pose: Rigid, stamp_ns: i64, arrival: Arrival) -> Self {
        let wall_delay = delay_on_wall_clock(stamp_ns, arrival, false);
        let time = arrival.time - wall_delay.unwrap_or_default();
        Self {
            publisher: arrival.publisher,
            parent: parent.to_owned(),
            role,
            heard: arrival.time,
            samples: [PoseSample { stamp_ns, time, pose, is_leap: false }].into(),
            late: Vec::new(),
            has_advanced: false,
            wall_delay,
            restarted: None,
        }
    }

    /// Takes a transform, and forgets those that are older than `buffer`.
    pub fn add(&mut self, pose: Rigid, stamp_ns: i64, arrival: Arrival, buffer: Duration) {
        self.heard = arrival.time;
        let newest = *self.newest();
        let is_known = self.wall_delay.is_some() && stamp_ns > newest.stamp_ns;
        let wall_delay = delay_on_wall_clock(stamp_ns, arrival, is_known).filter(|_| stamp_ns != newest.stamp_ns);
        let sample = PoseSample { stamp_ns, time: arrival.time - wall_delay.unwrap_or_default(), pose, is_leap: false };
        if self.role == LinkRole::Static {
            // It is kept beside the one that it replaces, which still holds for earlier pictures.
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
            if self.is_news(&sample) {
                self.insert(self.samples.len(), sample);
            }
        }
        let is_expired = |sample: &PoseSample| arrival.time.since(sample.time) > buffer;
        while self.samples.len() > MAX_SAMPLES || self.samples.get(1).is_some_and(is_expired) {
            self.samples.pop_front();
        }
    }

    /// A transform that is repeated whole is no news, so the link ages as if it were silent.
    fn is_news(&self, sample: &PoseSample) -> bool {
        let newest = self.newest();
        if self.has_advanced && sample.stamp_ns == newest.stamp_ns && sample.pose == newest.pose {
            return false;
        }
        let is_soon = sample.time.since(newest.time) < SPACING
            && TrackPosition::of_stamp(sample.stamp_ns).after(newest) < SPACING;
        !is_soon || !sample.pose.is_near(newest.pose, HARDLY_MOVED)
    }

    /// Puts a late transform in its place, as tf2 does, unless it shows that the clock was set back.
    fn add_late(&mut self, sample: PoseSample) {
        if TrackPosition::of_stamp(self.newest().stamp_ns).after(&sample) > MAX_DELAY {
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

    /// Goes on from the late transforms alone.
    fn restart(&mut self) {
        let mut late = std::mem::take(&mut self.late);
        late.sort_by_key(|sample| sample.stamp_ns);
        let advances = late[0].stamp_ns < late[LATE_IN_A_ROW - 1].stamp_ns;
        // A clock that is set back runs on. A stamp that stands is a placeholder's, as from a localiser that has no fix yet.
        if self.has_advanced && !advances {
            return;
        }
        // A clock is not set back every second or two. Those are two sources, each with a clock of its own.
        let is_leap = self.restarted.replace(self.heard).is_some_and(|last| self.heard.since(last) < STALE_AFTER);
        self.has_advanced = advances;
        self.wall_delay = None;
        self.samples.clear();
        for sample in late {
            self.insert(self.samples.len(), PoseSample { is_leap, ..sample });
        }
    }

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

    /// Whether a sample is farther off the way between its neighbours than a body can go and come back.
    fn is_leap(&self, index: usize) -> bool {
        let [before, sample, after] = [index - 1, index, index + 1].map(|index| &self.samples[index]);
        let reach = self.seconds(before, sample) * self.seconds(sample, after) / 2.0;
        !sample.pose.is_between(before.pose, after.pose, self.noise() + MAX_ACCELERATION * reach)
    }

    /// Whether the link's way from one sample to the next is known: the step is small, or it is what
    /// the motion before or after it leads to expect.
    fn is_smooth(&self, index: usize) -> bool {
        let (from, to) = (&self.samples[index], &self.samples[index + 1]);
        let continues = |far: &PoseSample, near: &PoseSample, end: &PoseSample| {
            let steps = 1.0 + self.seconds(near, end) / self.seconds(far, near);
            steps.is_finite() && far.pose.towards(near.pose, steps).is_near(end.pose, self.noise())
        };
        let earlier = index.checked_sub(1).map(|index| &self.samples[index]);
        let later = self.samples.get(index + 2);
        from.pose.is_near(to.pose, self.noise())
            || self.samples.len() == 2
            || earlier.is_some_and(|earlier| continues(earlier, from, to))
            || later.is_some_and(|later| continues(later, to, from))
    }

    /// How far a sound link may stray from smooth motion. A localiser's small turn about a far origin is a long step.
    pub fn noise(&self) -> PoseTolerance {
        PoseTolerance { metres: if self.role == LinkRole::Localiser { 1.0 } else { 0.2 }, radians: 0.1 }
    }

    fn seconds(&self, a: &PoseSample, b: &PoseSample) -> f64 {
        let by_stamp = Duration::from_nanos(a.stamp_ns.abs_diff(b.stamp_ns));
        if self.has_advanced { by_stamp } else { a.time.abs_diff(b.time) }.as_secs_f64()
    }

    fn newest(&self) -> &PoseSample {
        self.samples.back().expect("a track has a sample")
    }

    /// How long its last transform holds.
    fn slack(&self) -> Duration {
        if self.role == LinkRole::Localiser { STALE_AFTER } else { MAX_EXTRAPOLATION }
    }

    /// When the link was last known. A constant stamp says nothing, unless `others_advance`: then it
    /// is one that has stopped, as a localiser's does when it gets no more scans.
    pub fn last_known(&self, others_advance: bool) -> Time {
        let has_stopped = others_advance && !self.has_advanced && self.newest().stamp_ns != 0;
        if has_stopped { self.samples[0].time } else { self.newest().time }
    }

    pub fn has_advanced(&self) -> bool {
        self.has_advanced
    }

    /// How long before a time the track had a stamp, if the stamp is on its clock.
    pub fn delay_of(&self, stamp_ns: i64, time: Time) -> Option<Duration> {
        let stamp = Time::from_nanos(stamp_ns);
        let is_about_to_have_it =
            TrackPosition::of_stamp(stamp_ns).after(self.newest()).max(time.since(self.newest().time)) <= MAX_DELAY;
        let delay = match self.samples.get(self.samples.partition_point(|sample| sample.stamp_ns < stamp_ns)) {
            Some(next) => time.since(next.time - Time::from_nanos(next.stamp_ns).since(stamp)),
            None if is_about_to_have_it => Duration::ZERO,
            None => return None,
        };
        (self.has_advanced && delay <= SAME_CLOCK).then_some(delay)
    }

    /// The transform that is nearest to a time, with its own moment, unless the track was silent then.
    pub fn nearest(&self, time: Time) -> Option<(Rigid, Moment)> {
        let sample = self.sample_before(time);
        let stamp = if self.has_advanced { Stamp::Other(sample.stamp_ns) } else { Stamp::Unusable };
        (sample.time.abs_diff(time) <= STALE_AFTER).then_some((sample.pose, Moment { time: sample.time, stamp }))
    }

    /// The last sample up to a time, or else the first.
    fn sample_before(&self, time: Time) -> &PoseSample {
        &self.samples[self.samples.partition_point(|sample| sample.time <= time).saturating_sub(1)]
    }

    /// The link at a time, or as near to it as the track reaches.
    pub fn around(&self, time: Time) -> Rigid {
        if self.role == LinkRole::Static {
            return self.sample_before(time).pose;
        }
        let place = TrackPosition::of_time(time.clamp(self.samples[0].time, self.newest().time));
        match self.index_before(place) {
            Some(index) if index + 1 < self.samples.len() && self.is_smooth(index) => self.between(index, place),
            index => self.samples[index.unwrap_or(0)].pose,
        }
    }

    /// The link at a moment, if the track reaches it. `child` names the link in the doubt.
    pub fn at(&self, moment: Moment, child: &str) -> Option<(Rigid, Doubt)> {
        if self.role == LinkRole::Static {
            return Some((self.sample_before(moment.time).pose, Doubt::default()));
        }
        // It has been restarted since, so its stamps are those of another run.
        if self.samples[0].time.since(moment.time) > STALE_AFTER {
            return None;
        }
        let (place, skew) = self.place_of(moment);
        let index = self.index_before(place)?;
        let sample = &self.samples[index];
        let elapsed = place.after(sample);
        // Some links are sent only now and then while they rest. For others, a long gap is an outage.
        let is_bridged = |next: &&PoseSample| {
            self.role == LinkRole::Localiser
                || self.seconds(sample, next) <= STALE_AFTER.as_secs_f64()
                || next.pose == sample.pose
        };
        let (pose, has_jumped) = match self.samples.get(index + 1).filter(is_bridged) {
            _ if elapsed.is_zero() => (sample.pose, false),
            Some(_) => (self.between(index, place), !self.is_smooth(index)),
            None if elapsed > self.slack() => return None,
            None if self.role == LinkRole::Motion && index > 0 && self.is_smooth(index - 1) => {
                (self.between(index - 1, place), false)
            }
            None => (sample.pose, false),
        };
        Some((pose, self.check_jump(has_jumped, child).and(&self.check_skew(moment.time, skew, child))))
    }

    fn index_before(&self, place: TrackPosition) -> Option<usize> {
        self.samples.partition_point(|sample| (place.key)(sample) <= place.nanos).checked_sub(1)
    }

    /// On the line through a sample and the next.
    fn between(&self, index: usize, place: TrackPosition) -> Rigid {
        let (from, to) = (&self.samples[index], &self.samples[index + 1]);
        from.pose.towards(to.pose, place.share(from, to))
    }

    /// A moment is placed by its stamp if that is on the track's clock, and otherwise by its time.
    /// Also returns how far apart two clocks are that should have been the same.
    fn place_of(&self, moment: Moment) -> (TrackPosition, Duration) {
        let by_time = TrackPosition::of_time(moment.time);
        let Some(stamp_ns) = moment.stamp.nanos().filter(|_| self.has_advanced) else {
            return (by_time, Duration::ZERO);
        };
        let near = self.sample_before(moment.time);
        let expected_ns = near.stamp_ns.saturating_add(moment.time.as_nanos() - near.time.as_nanos());
        let skew = Duration::from_nanos(stamp_ns.abs_diff(expected_ns));

        // A time that is not exact is late, by any amount. So the stamp may seem early if the
        // moment's time is not exact, and late if the track's times are not.
        let is_moment_exact = matches!(moment.stamp, Stamp::Wall(_));
        let allowed = match (stamp_ns < expected_ns, is_moment_exact, self.wall_delay.is_some()) {
            (true, false, _) | (false, _, false) => SAME_CLOCK,
            // A localiser dates its transforms ahead, to say how long they hold.
            (true, true, false) => STALE_AFTER,
            (_, _, true) => TRANSPORT_JITTER,
        };
        if skew <= allowed {
            (TrackPosition::of_stamp(stamp_ns), Duration::ZERO)
        } else {
            (by_time, if is_moment_exact && skew <= SAME_CLOCK { skew } else { Duration::ZERO })
        }
    }

    /// Whether the link has yet to reach a moment, but is near enough to do so soon.
    pub fn is_behind(&self, moment: Moment) -> bool {
        let lag = self.place_of(moment).0.after(self.newest());
        self.role != LinkRole::Static && self.slack() < lag && lag <= MAX_DELAY
    }

    /// Doubts the link's motion between two times, if it jumped in between.
    pub fn check_way(&self, from: Time, to: Time, child: &str) -> Doubt {
        let index_at = |time| self.index_before(TrackPosition::of_time(time)).unwrap_or(0);
        let mut steps = index_at(from.min(to))..index_at(from.max(to));
        self.check_jump(self.role != LinkRole::Static && steps.any(|index| !self.is_smooth(index)), child)
    }

    /// The doubts that hold for all of the track near a time.
    pub fn check_around(&self, time: Time, child: &str) -> Doubt {
        let first = self.samples.partition_point(|sample| sample.time < time - AROUND_A_LEAP);
        let mut near = self.samples.range(first..).take_while(|sample| sample.time <= time + AROUND_A_LEAP);
        let leaps = Check::Speed.doubt_if(near.any(|sample| sample.is_leap), || {
            format!("the transform to {child} leaps to and fro, as it does when two nodes publish it")
        });
        let delay = self.wall_delay.filter(|_| self.role != LinkRole::Static && self.has_advanced).unwrap_or_default();
        leaps.and(&Check::Stamps.doubt_if(delay > self.slack().max(MAX_DELAY), || {
            format!(
                "the transform to {child} is stamped {:.0} s before it comes, so it may be that old",
                delay.as_secs_f64()
            )
        }))
    }

    fn check_jump(&self, has_jumped: bool, child: &str) -> Doubt {
        Check::Speed.doubt_if(has_jumped, || format!("the transform to {child} jumped at that time"))
    }

    /// Clocks that differ do no harm while the link rests.
    fn check_skew(&self, time: Time, skew: Duration, child: &str) -> Doubt {
        let has_moved = |other| !skew.is_zero() && !self.around(other).is_near(self.around(time), HARDLY_MOVED);
        Check::Stamps.doubt_if(has_moved(time - skew) || has_moved(time + skew), || {
            format!(
                "the sensor's clock is {:.1} s from that of the transform to {child}, which moves; synchronise them",
                skew.as_secs_f64()
            )
        })
    }
}
