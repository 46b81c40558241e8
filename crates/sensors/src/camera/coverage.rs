//! When a camera's frames were compared, and when nothing changed in them.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use crate::clock::Time;

/// Intervals that do not touch, oldest first.
#[derive(Debug, Clone, Default)]
pub struct Intervals(VecDeque<Range<Time>>);

#[derive(Debug, Clone, Default)]
pub struct Coverage {
    pub seen: Intervals,
    pub still: Intervals,
    last_sample: Option<Time>,
}

impl Coverage {
    /// Takes a sample. Nothing is known of the time since the last, if that is more than `longest_gap`.
    pub fn add(&mut self, time: Time, is_still: bool, longest_gap: Duration) {
        let Some(last) = self.last_sample.replace(time) else { return };
        if last < time && time.since(last) <= longest_gap {
            self.seen.add(last..time);
            if is_still {
                self.still.add(last..time);
            }
        }
    }

    /// Forgets what lies outside an interval.
    pub fn keep_only(&mut self, interval: &Range<Time>) {
        for intervals in [&mut self.seen, &mut self.still] {
            intervals.0.retain_mut(|one| {
                *one = overlap(one, interval);
                !one.is_empty()
            });
        }
    }
}

impl Intervals {
    /// The parts that lie in an interval.
    pub fn within(&self, interval: &Range<Time>) -> Vec<Range<Time>> {
        self.0.iter().map(|one| overlap(one, interval)).filter(|part| !part.is_empty()).collect()
    }

    /// The parts of an interval that none of these has.
    pub fn gaps_in(&self, interval: &Range<Time>) -> Vec<Range<Time>> {
        let parts = self.within(interval);
        let starts = [interval.start].into_iter().chain(parts.iter().map(|part| part.end));
        let ends = parts.iter().map(|part| part.start).chain([interval.end]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
    }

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
