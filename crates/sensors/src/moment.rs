//! When a sensor's message was taken.
//!
//! A message has two clues to its time. Its stamp is exact, but may be on any clock. Its arrival is on our clock, but
//! is late. A [`Moment`] holds the time that lookout derives from the two, and a [`Stamp`], which says how far the
//! stamp can be used to match the message with others.

use std::time::Duration;

use super::Arrival;
use crate::clock::Time;
use crate::doubt::{Check, Doubt};
use crate::wait::MAX_DELAY;

/// Two times that differ by more than this must be on different clocks, such as a simulator's, a recording's or a
/// device's uptime. A smaller difference could just as well be a delay.
pub(crate) const SAME_CLOCK: Duration = Duration::from_secs(100);
/// How far our times for two simultaneous messages may differ, because each takes its own time to reach us.
pub(crate) const TRANSPORT_JITTER: Duration = Duration::from_millis(250);
/// A driver that estimates its stamps may put them this far into the future.
const STAMP_JITTER_NS: i64 = 50_000_000;

/// When a sensor's message was taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    /// The best estimate of the time, on the engine's clock.
    pub time: Time,
    /// What its header says.
    pub stamp: Stamp,
}

/// A message's stamp, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stamp {
    /// The stamp is on its publisher's wall clock. The moment's time is derived from it, and is exact.
    Wall(i64),
    /// The stamp is on another clock, which TF may share. The moment's time may be a little late.
    Other(i64),
    /// The stamp is zero, does not advance, or is ignored because of `image.ignore_stamps`.
    Unusable,
}

impl Stamp {
    /// The stamp's value, unless it is unusable.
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

    /// How far apart two messages were taken. This goes by their stamps if those seem to be on one clock, and otherwise
    /// by their times.
    pub fn apart_from(self, other: Self) -> Duration {
        let by_time = self.time.abs_diff(other.time);
        let Some((stamp, other_stamp)) = self.stamp.nanos().zip(other.stamp.nanos()) else { return by_time };
        let by_stamp = Duration::from_nanos(stamp.abs_diff(other_stamp));
        let are_exact = matches!((self.stamp, other.stamp), (Stamp::Wall(_), Stamp::Wall(_)));
        let tolerance = if are_exact { TRANSPORT_JITTER } else { SAME_CLOCK };
        let share_clock = by_stamp.abs_diff(by_time) <= tolerance;
        // Stamps repeat when a bag loops, so they count only between messages that came at about the same time.
        if !share_clock || by_time > MAX_DELAY {
            return by_time;
        }
        // The small second term decides between messages with equal stamps.
        by_stamp + by_time / 1000
    }
}

/// The time from a message's stamp until it was sent, or `None` if the stamp is not on its publisher's wall clock.
///
/// A delay over [`SAME_CLOCK`] normally means another clock. With `is_known_wall_clock`, earlier messages have shown
/// that this publisher stamps by the wall clock, and any delay is believed.
pub(crate) fn delay_on_wall_clock(stamp_ns: i64, arrival: Arrival, is_known_wall_clock: bool) -> Option<Duration> {
    let offset_ns = arrival.sent_ns.filter(|_| stamp_ns > 0)?.saturating_sub(stamp_ns);
    let delay = Duration::from_nanos(offset_ns.max(0).cast_unsigned());
    (offset_ns >= -STAMP_JITTER_NS && (is_known_wall_clock || delay <= SAME_CLOCK)).then_some(delay)
}

/// Doubts a message that is stamped well before its arrival. Either it was delayed or the sensor's clock is off, and
/// nothing in the message says which. So its age is uncertain, and so is any data matched to it by time.
pub(crate) fn check_stamps(topic: &str, delay: Duration) -> Doubt {
    Check::Stamps.doubt_if(delay > MAX_DELAY, || {
        format!(
            "the messages on {topic} are stamped {:.0} s before they come, so they may be that old (if only the \
             sensor's clock is off, name the topic in image.ignore_stamps)",
            delay.as_secs_f64()
        )
    })
}
