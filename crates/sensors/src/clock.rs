//! The time by which sensor data ages.
//!
//! The engine never reads the system's time for a sensor. It asks a [`Clock`] for the [`Time`]. That clock is the
//! [`SystemClock`] on a robot, a [`ManualClock`] in a bag and a [`TokioClock`] in tests.
//!
//! Timeouts are different: they limit how long a caller really waits, so they always run on Tokio's timer.

use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A moment on a [`Clock`], in nanoseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(i64);

impl Time {
    /// The moment this many nanoseconds after the Unix epoch.
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the Unix epoch.
    pub const fn as_nanos(self) -> i64 {
        self.0
    }

    /// The time that has passed since `earlier`. It is zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0).cast_unsigned())
    }

    /// The time between two moments, in either order.
    pub fn abs_diff(self, other: Self) -> Duration {
        Duration::from_nanos(self.0.abs_diff(other.0))
    }

    /// The system's date and time, which can jump.
    pub fn wall() -> Self {
        Self::from_timestamp(Timestamp::now())
    }

    /// Converts a date and time. The result saturates outside the years 1678 to 2261.
    pub fn from_timestamp(time: Timestamp) -> Self {
        Self(time.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    /// The date and time of a moment in a recording. On a robot, use [`Clock::timestamp`].
    pub fn as_timestamp(self) -> Timestamp {
        Timestamp::from_nanosecond(self.0.into()).expect("64 bits of nanoseconds are within jiff's range")
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}

fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// Tells the time. It never goes backwards.
pub trait Clock: Send + Sync {
    /// The present moment.
    fn now(&self) -> Time;

    /// The date and time of day of a moment, to show or to store.
    fn timestamp(&self, time: Time) -> Timestamp {
        time.as_timestamp()
    }

    /// The inverse of [`timestamp`](Self::timestamp): this clock's time at a date and time of day.
    fn time_of(&self, timestamp: Timestamp) -> Time {
        let now = self.now();
        let shift = now.0.saturating_sub(Time::from_timestamp(self.timestamp(now)).0);
        Time(Time::from_timestamp(timestamp).0.saturating_add(shift))
    }

    /// Whether time passes only when the clock is set, so that waiting brings no new data.
    fn is_stopped(&self) -> bool {
        false
    }
}

/// Real time. It runs on while the machine is suspended, and does not jump when the date is set.
pub struct SystemClock {
    boot: Time,
}

impl Default for SystemClock {
    fn default() -> Self {
        Self { boot: Time::wall() - uptime() }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Time {
        self.boot + uptime()
    }

    /// Counts back from the system's current date, because many robots learn the date only after they have started.
    fn timestamp(&self, time: Time) -> Timestamp {
        Time(Time::wall().0.saturating_sub(self.now().0.saturating_sub(time.0))).as_timestamp()
    }
}

fn uptime() -> Duration {
    let clock = cfg_select! {
        target_os = "linux" => ClockId::Boottime,
        _ => ClockId::Monotonic,
    };
    clock_gettime(clock).try_into().unwrap_or_default()
}

/// Follows Tokio's timer, which a test can pause and advance.
pub struct TokioClock {
    start: Time,
    started: tokio::time::Instant,
}

impl TokioClock {
    /// A clock that reads `start` now.
    pub fn starting_at(start: Time) -> Self {
        Self { start, started: tokio::time::Instant::now() }
    }
}

impl Clock for TokioClock {
    fn now(&self) -> Time {
        self.start + self.started.elapsed()
    }
}

/// A clock that stands still until it is advanced.
pub struct ManualClock(AtomicI64);

impl ManualClock {
    /// A clock that reads `time`.
    pub fn at(time: Time) -> Self {
        Self(AtomicI64::new(time.0))
    }

    /// Moves the clock forward to `time`. An earlier time is ignored.
    pub fn advance_to(&self, time: Time) {
        self.0.fetch_max(time.0, Ordering::Relaxed);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Time {
        Time(self.0.load(Ordering::Relaxed))
    }

    fn is_stopped(&self) -> bool {
        true
    }
}
