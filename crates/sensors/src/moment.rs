//! When a sensor's message was taken.
//!
//! A message has two witnesses of its time: its stamp, which is exact but may be on any clock, and
//! its arrival, which is on our clock but comes late. A [`Moment`] holds the one time that lookout
//! makes of them, and what the stamp is still good for.

use std::time::Duration;

use super::Arrival;
use crate::clock::Time;
use crate::doubt::{Check, Doubt};
use crate::wait::MAX_DELAY;

/// Times that are farther apart than this are plainly on different clocks, as when one of them is a
/// simulator's, a recording's or a device's uptime. Nearer ones could as well show a delay.
pub const SAME_CLOCK: Duration = Duration::from_secs(100);
/// How far two exact times of one moment may differ, as the way from each publisher takes its own time.
pub const TRANSPORT_JITTER: Duration = Duration::from_millis(250);
/// A driver that estimates its stamps may put them this far into the future.
const STAMP_JITTER_NS: i64 = 50_000_000;

/// When a sensor's message was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// On the engine's clock.
    pub time: Time,
    /// What its header says.
    pub stamp: Stamp,
}

/// A message's stamp, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stamp {
    /// It is on its publisher's wall clock. The moment's time is worked out from it, and is exact.
    Wall(i64),
    /// It is on another clock, which TF may share. The moment's time may be a little late.
    Other(i64),
    /// It says nothing: it is zero, stands still, or is to be ignored.
    Unusable,
}

impl Stamp {
    pub fn nanos(self) -> Option<i64> {
        match self {
            Self::Wall(nanos) | Self::Other(nanos) => Some(nanos),
            Self::Unusable => None,
        }
    }
}

impl Moment {
    /// A moment that is known by its time alone.
    pub fn at(time: Time) -> Self {
        Self { time, stamp: Stamp::Unusable }
    }

    /// How far apart two messages were taken.
    pub fn apart_from(self, other: Self) -> Duration {
        let by_time = self.time.abs_diff(other.time);
        let Some((stamp, other_stamp)) = self.stamp.nanos().zip(other.stamp.nanos()) else { return by_time };
        let by_stamp = Duration::from_nanos(stamp.abs_diff(other_stamp));
        let are_exact = matches!((self.stamp, other.stamp), (Stamp::Wall(_), Stamp::Wall(_)));
        let share_clock = by_stamp.abs_diff(by_time) <= if are_exact { TRANSPORT_JITTER } else { SAME_CLOCK };
        // Stamps repeat when a bag loops, so they count only between messages that came at about the same time.
        if !share_clock || by_time > MAX_DELAY {
            return by_time;
        }
        // The small second term decides between messages with equal stamps.
        by_stamp + by_time / 1000
    }
}

/// How long a message took from its stamp to being sent, if the stamp is on its publisher's wall clock.
/// A publisher that `is_known` to stamp by that clock may be late by any amount.
pub fn delay_on_wall_clock(stamp_ns: i64, arrival: Arrival, is_known: bool) -> Option<Duration> {
    let offset_ns = arrival.sent_ns.filter(|_| stamp_ns > 0)?.saturating_sub(stamp_ns);
    let delay = Duration::from_nanos(offset_ns.max(0).cast_unsigned());
    (offset_ns >= -STAMP_JITTER_NS && (is_known || delay <= SAME_CLOCK)).then_some(delay)
}

/// A stamp that is well before its message's arrival shows either a delay or a clock that is off.
/// Nothing in the message tells which, so its age and all that is matched to it are in doubt.
pub fn check_stamps(topic: &str, delay: Duration) -> Doubt {
    Check::Stamps.doubt_if(delay > MAX_DELAY, || {
        format!(
            "the messages on {topic} are stamped {:.0} s before they come, so they may be that old (if only the \
             sensor's clock is off, name the topic in image.ignore_stamps)",
            delay.as_secs_f64()
        )
    })
}
