//! The times for which we know whether a camera's scene changed.
//!
//! A time without keyframes may mean that nothing happened, or that we were not looking. [`Coverage`] tells the two
//! apart. It holds the [`Intervals`] in which the camera was sampled, and those in which its scene was still.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use crate::clock::Time;

/// Intervals of time that neither overlap nor touch, oldest first.
#[derive(Debug, Clone, Default)]
pub struct Intervals(VecDeque<Range<Time>>);

/// When one camera was sampled, and when its scene was still.
#[derive(Debug, Clone, Default)]
pub struct Coverage {
    /// The times in which its frames were sampled without a long gap.
    pub seen: Intervals,
    /// The parts of `seen` in which nothing changed.
    pub still: Intervals,
    last_sample: Option<Time>,
}

impl Coverage {
    /// Records a sample. The time since the previous sample counts as seen, unless it is more than `longest_gap`.
    pub(crate) fn add(&mut self, time: Time, is_still: bool, longest_gap: Duration) {
        let Some(last) = self.last_sample.replace(time) else { return };
        if last < time && time.since(last) <= longest_gap {
            self.seen.add(last..time);
            if is_still {
                self.still.add(last..time);
            }
        }
    }

    /// Forgets what lies outside an interval.
    pub(crate) fn keep_only(&mut self, interval: &Range<Time>) {
        for intervals in [&mut self.seen, &mut self.still] {
            intervals.0.retain_mut(|kept| {
                *kept = overlap(kept, interval);
                !kept.is_empty()
            });
        }
    }
}

impl Intervals {
    /// The parts of these intervals that lie inside `interval`.
    pub fn within(&self, interval: &Range<Time>) -> Vec<Range<Time>> {
        self.0.iter().map(|kept| overlap(kept, interval)).filter(|part| !part.is_empty()).collect()
    }

    /// The parts of `interval` that none of these intervals covers.
    pub fn gaps_in(&self, interval: &Range<Time>) -> Vec<Range<Time>> {
        let parts = self.within(interval);
        let starts = [interval.start].into_iter().chain(parts.iter().map(|part| part.end));
        let ends = parts.iter().map(|part| part.start).chain([interval.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
    }

    /// Appends an interval, merging it with the last one if the two touch.
    fn add(&mut self, new: Range<Time>) {
        match self.0.back_mut() {
            Some(last) if last.end >= new.start => last.end = new.end,
            _ => self.0.push_back(new),
        }
    }
}

fn overlap(a: &Range<Time>, b: &Range<Time>) -> Range<Time> {
    a.start.max(b.start)..a.end.min(b.end)
}
