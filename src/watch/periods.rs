//! Merges the verdicts of a watch over a bag into periods.
//!
//! The monitor gives a [`CameraStateEntry`] for each verdict and each lost camera. [`Periods`] joins a camera's
//! consecutive entries of the same kind into one [`Period`].

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::monitor::{CameraStateEntry, Monitor};
use crate::bag::Bag;
use crate::clock::Time;
use crate::events::{Period, PeriodKind};

/// Builds the periods of one watch, and passes each to `on_period` as soon as it has ended.
pub struct Periods<'a, OnPeriod> {
    bag: &'a Bag,
    on_period: OnPeriod,
    /// Entries held back to keep them in time order. The loss of a camera is known at once, before the verdicts on its
    /// last frames have arrived.
    waiting: Vec<CameraStateEntry>,
    /// The entry that began each camera's current state, by camera key.
    current: BTreeMap<String, CameraStateEntry>,
    /// The blind periods reported so far, each with its camera's key.
    blind: Vec<(String, RangeInclusive<Time>)>,
}

impl<'a, OnPeriod: FnMut(Period)> Periods<'a, OnPeriod> {
    /// Starts with no periods.
    pub fn new(bag: &'a Bag, on_period: OnPeriod) -> Self {
        Self { bag, on_period, waiting: Vec::new(), current: BTreeMap::new(), blind: Vec::new() }
    }

    /// Takes the monitor's new timeline entries, and reports the periods that they end.
    pub fn take(&mut self, monitor: &mut Monitor) {
        self.waiting.extend(monitor.take_timeline());
        // A loss is dated by the camera's last frame, so it goes after the verdict on that frame.
        self.waiting.sort_by_key(|entry| (entry.from, entry.kind == Some(PeriodKind::Blind)));
        let is_final = |entry: &mut CameraStateEntry| {
            monitor.waiting().all(|picture| picture.camera != entry.key || picture.time > entry.from)
        };
        for mut entry in self.waiting.extract_if(.., is_final).collect::<Vec<_>>() {
            let current = self.current.get(&entry.key);
            if current.is_some_and(|current| current.kind == entry.kind) {
                continue;
            }
            // With `for_s`, a period is backdated to the start of its incident, but never so far that it overlaps the
            // previous period.
            if let Some(current) = current
                && current.kind.is_none()
            {
                entry.from = entry.incident_since.unwrap_or(entry.from).max(current.from);
            }
            let to = entry.from;
            if let Some(ended) = self.current.insert(entry.key.clone(), entry) {
                self.close(ended, to);
            }
        }
    }

    /// Reports the periods that are still open at `end`, and reports lost parts of the bag as blind periods.
    pub fn finish(mut self, end: Time) {
        for (key, last) in std::mem::take(&mut self.current) {
            let topic = last.topic.clone();
            self.close(last, end);
            // The monitor does not notice a lost part that is short or lies at either end of the bag, as no camera goes
            // stale then.
            let whole_bag = self.bag.start()..end + Duration::from_nanos(1);
            for (lost, text) in self.bag.lost_frames(Some(&topic), &whole_bag) {
                let (from, to) = lost.into_inner();
                let is_reported = self
                    .blind
                    .iter()
                    .any(|(camera, span)| *camera == key && *span.start() <= to && from <= *span.end());
                if !is_reported {
                    self.close(
                        CameraStateEntry { text, ..CameraStateEntry::new(&key, &topic, from, Some(PeriodKind::Blind)) },
                        to,
                    );
                }
            }
        }
    }

    fn close(
        &mut self,
        CameraStateEntry { key, topic, from, kind, text, evidence, incident_since }: CameraStateEntry,
        to: Time,
    ) {
        let Some(kind) = kind else { return };
        if kind == PeriodKind::Blind {
            self.blind.push((key, from..=to));
        }
        (self.on_period)(Period {
            kind,
            camera: topic,
            from: from.as_timestamp(),
            to: to.as_timestamp(),
            from_offset_s: self.bag.offset_s(from),
            to_offset_s: self.bag.offset_s(to),
            text,
            evidence,
            alert: incident_since.is_some(),
        });
    }
}
