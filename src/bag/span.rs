//! Decides when a [`Bag`] begins and ends, and which of its moments counts as now.
//!
//! The earliest and the latest message are not a safe guide. Under simulated time, whatever arrives before the first
//! `/clock` is recorded at time 0, and a robot that sets its clock late starts its recording in 1970. We call such
//! messages, far in time from the rest, strays.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::file_format::Take;
use super::{Bag, TopicDescription};
use crate::clock::Time;

/// Messages beyond a gap on all topics are strays if the gap is longer than this, and longer than the recording so far.
const MAX_GAP: Duration = Duration::from_secs(600);
/// If a recording has messages this soon after time 0, it really did begin at 0, as a simulation does.
const SOON_AFTER_ZERO: Duration = Duration::from_secs(1);
/// If the last frame is more than this before the end of the bag, the cameras count as having stopped early.
const MAX_FRAME_AGE_AT_END: Duration = Duration::from_secs(1);
const ZERO: Time = Time::from_nanos(0);

impl Bag {
    /// The moment to ask about if the user names none: the end of the bag, or the time of its last frame if the cameras
    /// stopped earlier.
    pub fn default_moment(&self) -> Time {
        let last_frame = self.span_of(self.cameras(), &self.span).map(|frames| *frames.end());
        last_frame.filter(|&time| self.end().since(time) > MAX_FRAME_AGE_AT_END).unwrap_or(self.end())
    }

    /// The span of the bag without its strays. `whole` runs from the earliest message to the latest.
    ///
    /// We start with the span of the cameras' frames, and widen it for as long as other messages lie near enough.
    pub(super) fn span_without_strays(&self, whole: RangeInclusive<Time>) -> RangeInclusive<Time> {
        let after_zero = ZERO + Duration::from_nanos(1)..=*whole.end();
        let all_within = |interval: &RangeInclusive<Time>| {
            // In a bag without strays, this shortcut saves a search through every topic.
            let has_all = interval.contains(whole.start()) && interval.contains(whole.end());
            if has_all { Some(whole.clone()) } else { self.span_of(self.topics.values(), interval) }
        };
        let Some(mut span) = self.span_of(self.cameras(), &after_zero).or_else(|| all_within(&after_zero)) else {
            return whole;
        };
        loop {
            let reach = span.end().since(*span.start()).max(MAX_GAP);
            match all_within(&((*span.start() - reach).max(*after_zero.start())..=*span.end() + reach)) {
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
