//! When a bag begins and ends.
//!
//! Its earliest message does not tell. Under simulated time, what arrives before the first `/clock`
//! is recorded at time 0, and a robot that learns the date late starts its recording in 1970.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::storage::Take;
use super::{Bag, TopicDescription};
use crate::clock::Time;

/// A silence on all topics ends the recording if it is longer than this, and than the recording itself.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// A recording that goes on this soon after time 0 did begin there, as a simulator's does.
const SOON_AFTER_ZERO: Duration = Duration::from_secs(1);
const ZERO: Time = Time::from_nanos(0);

impl Bag {
    /// The time of the cameras' frames, and of all other messages that follow on from them.
    /// `whole` runs from the earliest message to the latest.
    pub(super) fn span_without_strays(&self, whole: RangeInclusive<Time>) -> RangeInclusive<Time> {
        let timed = ZERO + Duration::from_nanos(1)..=*whole.end();
        let all_within = |interval: &RangeInclusive<Time>| {
            // This spares a sound bag the search through its topics.
            let has_all = interval.contains(whole.start()) && interval.contains(whole.end());
            if has_all { Some(whole.clone()) } else { self.span_of(self.topics.values(), interval) }
        };
        let Some(mut span) = self.span_of(self.cameras(), &timed).or_else(|| all_within(&timed)) else { return whole };
        loop {
            let reach = span.end().since(*span.start()).max(LONGEST_SILENCE);
            match all_within(&((*span.start() - reach).max(*timed.start())..=*span.end() + reach)) {
                Some(wider) if wider.start() < span.start() || wider.end() > span.end() => span = wider,
                _ => break,
            }
        }
        if *span.start() <= ZERO + SOON_AFTER_ZERO { *whole.start()..=*span.end() } else { span }
    }

    /// The times of these topics' first and last messages in an interval.
    pub(super) fn span_of<'a>(
        &self,
        topics: impl Iterator<Item = &'a TopicDescription>,
        interval: &RangeInclusive<Time>,
    ) -> Option<RangeInclusive<Time>> {
        let ends = |topic: &TopicDescription| {
            [Take::First(1), Take::Last(1)].map(|take| self.list(&topic.name, interval.clone(), take))
        };
        let times: Vec<_> = topics.flat_map(ends).flatten().map(|listed| listed.time()).collect();
        Some(*times.iter().min()?..=*times.iter().max()?)
    }
}
