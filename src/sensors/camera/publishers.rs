//! The publishers that have been heard on one image topic: how late each one's frames are, and
//! whether several are sending at once.

use std::time::Duration;

use super::rate::FrameRate;
use crate::clock::Time;
use crate::sensors::Arrival;
use crate::sensors::lag::LagEstimator;

/// Stamps that come this near to the publisher's clock are on that clock. Those of a bag or a
/// simulator are much farther off, and may run at any speed, so they prove no lag.
const SAME_CLOCK: Duration = Duration::from_secs(10);
const MAX_PUBLISHERS: usize = 16;

/// In the order in which they were last heard.
#[derive(Default)]
pub struct Publishers(Vec<Publisher>);

struct Publisher {
    id: u128,
    first_heard: Time,
    rate: FrameRate,
    last_stamp_ns: i64,
    lag: LagEstimator,
}

impl Publishers {
    /// Notes a frame, and returns how long it took from its stamp to being sent.
    pub fn record(&mut self, arrival: Arrival, stamp_ns: Option<i64>) -> Duration {
        let known = self.0.iter().position(|publisher| publisher.id == arrival.publisher);
        let publisher = known.map_or_else(|| Publisher::new(arrival), |index| self.0.remove(index));
        if self.0.len() == MAX_PUBLISHERS {
            self.0.remove(0);
        }
        let publisher = self.0.push_mut(publisher);
        publisher.rate.record(arrival.time);
        match (stamp_ns, arrival.sent_ns) {
            (Some(stamp_ns @ 1..), Some(sent_ns)) => publisher.lag_of(stamp_ns, sent_ns, arrival.time),
            _ => Duration::ZERO,
        }
    }

    /// How many are sending. One that stopped before the newest began was replaced, as by a restart.
    pub fn count_sending(&self, now: Time) -> usize {
        let Some(newest) = self.0.last() else { return 0 };
        let is_sending = |publisher: &&Publisher| {
            let last = publisher.rate.last().unwrap_or(publisher.first_heard);
            last >= newest.first_heard && now.since(last) <= publisher.rate.stale_after()
        };
        self.0.iter().filter(is_sending).count()
    }
}

impl Publisher {
    fn new(arrival: Arrival) -> Self {
        Self {
            id: arrival.publisher,
            first_heard: arrival.time,
            rate: FrameRate::default(),
            last_stamp_ns: 0,
            lag: LagEstimator::default(),
        }
    }

    fn lag_of(&mut self, stamp_ns: i64, sent_ns: i64, now: Time) -> Duration {
        let offset_ns = sent_ns.saturating_sub(stamp_ns);
        let is_repeated = std::mem::replace(&mut self.last_stamp_ns, stamp_ns) == stamp_ns;
        let lag = if is_repeated { self.lag.hold(offset_ns, now) } else { self.lag.measure(offset_ns, now) };
        if self.lag.skew() <= SAME_CLOCK { lag } else { Duration::ZERO }
    }
}
