//! Joins the verdicts of a watch over a bag into periods.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::monitor::{Monitor, Stretch};
use crate::bag::Bag;
use crate::clock::Time;
use crate::events::{Period, PeriodKind};

pub struct Periods<'a, Tell> {
    bag: &'a Bag,
    tell: Tell,
    /// The loss of a camera is known at once, and must wait here for the verdicts on its last frames.
    waiting: Vec<Stretch>,
    /// The stretch that each camera is in, by its key.
    current: BTreeMap<String, Stretch>,
    /// The blind periods that have been told, each with its camera's key.
    blind: Vec<(String, RangeInclusive<Time>)>,
}

impl<'a, Tell: FnMut(Period)> Periods<'a, Tell> {
    pub fn new(bag: &'a Bag, tell: Tell) -> Self {
        Self { bag, tell, waiting: Vec::new(), current: BTreeMap::new(), blind: Vec::new() }
    }

    /// Takes the monitor's new stretches, and tells the periods that they end.
    pub fn take(&mut self, monitor: &mut Monitor) {
        monitor.take_notices();
        self.waiting.extend(monitor.take_stretches());
        // A loss is dated by the camera's last frame, so it goes after the verdict on that frame.
        self.waiting.sort_by_key(|stretch| (stretch.from, stretch.kind == Some(PeriodKind::Blind)));
        let is_in_order = |stretch: &mut Stretch| {
            monitor.waiting().all(|shot| shot.camera != stretch.key || shot.time > stretch.from)
        };
        for mut stretch in self.waiting.extract_if(.., is_in_order).collect::<Vec<_>>() {
            let current = self.current.get(&stretch.key);
            if current.is_some_and(|current| current.kind == stretch.kind) {
                continue;
            }
            // A period reaches back to the start of its incident, but into no other period.
            if let Some(empty) = current.filter(|current| current.kind.is_none()) {
                stretch.from = stretch.incident_since.unwrap_or(stretch.from).max(empty.from);
            }
            let to = stretch.from;
            if let Some(ended) = self.current.insert(stretch.key.clone(), stretch) {
                self.close(ended, to);
            }
        }
    }

    /// Tells the periods that last until the end, and the parts of the bag that are lost.
    pub fn finish(mut self, end: Time) {
        for (key, last) in std::mem::take(&mut self.current) {
            let topic = last.topic.clone();
            self.close(last, end);
            // A lost part makes no camera stale if it is short, or at an end of the bag.
            for (lost, text) in self.bag.lost_frames(Some(&topic), &(self.bag.start()..end + Duration::from_nanos(1))) {
                let (from, to) = lost.into_inner();
                if !self.blind.iter().any(|(of, span)| *of == key && *span.start() <= to && from <= *span.end()) {
                    self.close(Stretch { text, ..Stretch::new(&key, &topic, from, Some(PeriodKind::Blind)) }, to);
                }
            }
        }
    }

    fn close(&mut self, Stretch { key, topic, from, kind, text, evidence, incident_since }: Stretch, to: Time) {
        let Some(kind) = kind else { return };
        if kind == PeriodKind::Blind {
            self.blind.push((key, from..=to));
        }
        (self.tell)(Period {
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
