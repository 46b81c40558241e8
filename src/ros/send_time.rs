//! Estimates when a message was sent, on our clock.
//!
//! The moment at which we take a message says little, because the message may have waited in a socket while this
//! process was paused, or on a congested link. Its send time is on the publisher's clock, which may be skewed. So an
//! [`ArrivalEstimator`] takes the smallest delay that it has seen from a publisher as the skew, and counts only the
//! delay above that. A [`PauseDetector`] covers the case in which a publisher's very first message waited out a pause.

use std::collections::VecDeque;
use std::time::Duration;

use super::rcl::TakenMessage;
use crate::clock::Time;
use crate::sensors::Arrival;
use crate::sensors::lag::LagEstimator;

const MAX_PUBLISHERS: usize = 256;
/// A longer gap between two spins means that the process was paused.
const LONGEST_SPIN: Duration = Duration::from_secs(1);
/// For this long after a pause, messages that were sent during the pause may still arrive.
const AFTER_PAUSE: Duration = Duration::from_secs(5);

/// Notices when the spin thread has not run for a while.
pub struct PauseDetector {
    last_spin: Time,
    last_pause: Option<Pause>,
}

#[derive(Clone, Copy)]
struct Pause {
    length: Duration,
    ended: Time,
}

impl PauseDetector {
    /// Starts as if the thread had last spun at `now`.
    pub fn new(now: Time) -> Self {
        Self { last_spin: now, last_pause: None }
    }

    /// Call this on every spin, and before dating a message.
    pub fn note_spin(&mut self, now: Time) {
        let length = now.since(std::mem::replace(&mut self.last_spin, now));
        if length > LONGEST_SPIN {
            self.last_pause = Some(Pause { length, ended: now });
        }
    }
}

/// Estimates the delay of one subscription's messages. It tracks each publisher separately, and evicts the one that it
/// heard least recently, which is at the front.
#[derive(Default)]
pub struct ArrivalEstimator(VecDeque<HeardPublisher>);

struct HeardPublisher {
    id: u128,
    first_heard: Time,
    lag: LagEstimator,
}

impl ArrivalEstimator {
    /// Dates a message that was taken at `now`.
    pub fn arrival_of(&mut self, message: &TakenMessage, pauses: &PauseDetector, now: Time) -> Arrival {
        let since = |wall_ns: i64| Time::wall().since(Time::from_nanos(wall_ns));
        let mut delay = message.received_ns.map(since).unwrap_or_default();
        if let Some(sent_ns) = message.sent_ns {
            let publisher = self.publisher(message.publisher, now);
            delay = delay.max(publisher.lag.measure(now.as_nanos().saturating_sub(sent_ns), now));
            // If we first heard this publisher after a pause, even its smallest delay may include that pause. So if the
            // message's send time falls in the pause, or so shortly before it that it was still on its way, we trust
            // the publisher's clock.
            if let Some(pause) = pauses.last_pause
                && publisher.first_heard >= pause.ended
                && now.since(pause.ended) < AFTER_PAUSE
                && since(sent_ns) <= LONGEST_SPIN + pause.length + now.since(pause.ended)
            {
                delay = delay.max(since(sent_ns));
            }
        }
        Arrival {
            time: now - delay,
            sent_ns: message.sent_ns,
            publisher: message.publisher,
            sequence: message.sequence,
        }
    }

    /// Finds or adds a publisher, and marks it as the most recently heard.
    fn publisher(&mut self, id: u128, now: Time) -> &mut HeardPublisher {
        let index = self.0.iter().rposition(|publisher| publisher.id == id);
        let known = index.and_then(|index| self.0.remove(index));
        if self.0.len() == MAX_PUBLISHERS {
            self.0.pop_front();
        }
        self.0.push_back_mut(known.unwrap_or(HeardPublisher { id, first_heard: now, lag: LagEstimator::default() }))
    }
}
