//! How late messages are, judged by two clocks that need not agree.
//!
//! A [`LagEstimator`] follows one publisher, and separates real delay from the constant offset between the clocks.

use std::time::Duration;

use crate::clock::Time;

/// How fast two healthy clocks may drift apart: twice the tolerance of a common crystal.
const MAX_DRIFT: f64 = 200e-6;
/// Lag cannot grow faster than time passes. If it seems to by more than this, a clock was set.
const CLOCK_STEP: Duration = Duration::from_secs(1);

/// Estimates lag from a message's offset: a later time in its life, such as its arrival, minus its stamp.
///
/// The offset is the skew between the two clocks plus the lag. We take the smallest offset so far as the skew, so
/// anything above it must be lag.
#[derive(Debug, Default)]
pub struct LagEstimator {
    skew_ns: i64,
    /// The last offset, and when it was measured.
    last: Option<(i64, Time)>,
}

impl LagEstimator {
    /// Takes a message's offset, and returns its lag.
    pub fn measure(&mut self, offset_ns: i64, now: Time) -> Duration {
        self.skew_ns = match self.last {
            Some((last_offset, then)) if excess(offset_ns, last_offset) <= now.since(then) + CLOCK_STEP => {
                let drift = now.since(then).mul_f64(MAX_DRIFT).as_nanos() as i64;
                offset_ns.min(self.skew_ns.saturating_add(drift))
            }
            // This is the first message, or a clock was set: start again.
            _ => offset_ns,
        };
        self.last = Some((offset_ns, now));
        excess(offset_ns, self.skew_ns)
    }

    /// How far apart the two clocks are.
    pub(crate) fn skew(&self) -> Duration {
        Duration::from_nanos(self.skew_ns.unsigned_abs())
    }
}

/// By how much `offset_ns` exceeds `base_ns`, or zero if it does not.
fn excess(offset_ns: i64, base_ns: i64) -> Duration {
    Time::from_nanos(offset_ns).since(Time::from_nanos(base_ns))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last lag, in seconds, of a message each second with these offsets.
    fn lag_after(offsets: impl IntoIterator<Item = f64>) -> f64 {
        let mut estimator = LagEstimator::default();
        let times = (0..).map(|second| Time::from_nanos(second * 1_000_000_000));
        let lags = offsets.into_iter().zip(times).map(|(offset, now)| estimator.measure((offset * 1e9) as i64, now));
        lags.last().unwrap().as_secs_f64()
    }

    #[test]
    fn lag_shows_above_any_skew() {
        for skew in [0.0, -3600.0, 5.0] {
            assert!((7.99..8.01).contains(&lag_after((0..=16).map(|step| skew + f64::from(step) / 2.0))));
        }
    }

    #[test]
    fn a_clock_that_is_set_or_drifts_is_no_lag() {
        assert_eq!(lag_after([0.0, 0.0, 5.0, 5.0]), 0.0);
        assert_eq!(lag_after([0.0, 0.0, -5.0, -5.0]), 0.0);
        assert_eq!(lag_after((0..100_000).map(|second| f64::from(second) * 100e-6)), 0.0);
    }
}
