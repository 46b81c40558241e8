//! This run's questions and alerts, as they stand now.
//!
//! The journal has no answer before its end, may be behind, and may be off. So the latest records
//! are also held here. Each change counts up a revision, and a browser asks for what came after its own.

use std::collections::VecDeque;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::events::{Event, EventKind, Listener, Report};
use crate::journal::Record;
use crate::message::Image;
use crate::web::html::card::QueryProgress;

/// Of questions, and of alerts. Neither pushes the other out.
const MAX_RECORDS: usize = 200;
const MAX_PICTURE_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Timeline(Mutex<TimelineState>);

#[derive(Default)]
struct TimelineState {
    /// Oldest first.
    entries: VecDeque<TimelineEntry>,
    revision: i64,
    /// The highest revision of an entry that has been dropped.
    dropped: i64,
    /// By digest, newest first.
    pictures: VecDeque<(String, Image)>,
}

#[derive(Clone)]
pub struct TimelineEntry {
    /// Its number is the revision at which it began, and not the journal's.
    pub record: Record,
    pub progress: QueryProgress,
    pub is_open: bool,
    step: usize,
    revision: i64,
}

impl Timeline {
    /// The revision now, and the entries that have changed after another. There are none if some
    /// of them are no longer held, or the caller has no revision.
    pub fn changes(&self, after: Option<i64>) -> (i64, Option<Vec<TimelineEntry>>) {
        let state = self.0.lock();
        let changed = |after| state.entries.iter().filter(|entry| entry.revision > after).cloned().collect();
        (state.revision, after.filter(|after| *after >= state.dropped).map(changed))
    }

    /// The entries that are wanted, newest first.
    pub fn select(&self, is_wanted: impl Fn(&TimelineEntry) -> bool) -> Vec<TimelineEntry> {
        self.0.lock().entries.iter().rev().filter(|entry| is_wanted(entry)).cloned().collect()
    }

    pub fn picture(&self, digest: &str) -> Option<Image> {
        self.0.lock().pictures.iter().find(|(known, _)| known == digest).map(|(_, image)| image.clone())
    }
}

impl Listener for Timeline {
    fn on_report(&self, report: &Report) {
        let mut state = self.0.lock();
        match report {
            Report::Asked { id, text, time } => state.add("query", id, *time, text, Vec::new()),
            Report::Event(event) => state.change(&event.id).into_iter().for_each(|entry| entry.apply(event)),
            Report::Picture { id, evidence, image, .. } => {
                let Some(entry) = state.change(id) else { return };
                entry.progress.evidence.push(evidence.clone());
                state.keep(&evidence.digest, image);
            }
            Report::Alert(alert, image) => {
                state.add("alert", &alert.watch, alert.time, &alert.condition, vec![json!(alert)]);
                alert.evidence.iter().zip(image).for_each(|(evidence, image)| state.keep(&evidence.digest, image));
            }
            Report::Recording { .. } | Report::Reply { .. } | Report::Checked { .. } => {}
        }
    }
}

impl TimelineState {
    fn add(&mut self, kind: &str, id: &str, time: Timestamp, text: &str, events: Vec<Value>) {
        self.revision += 1;
        let revision = self.revision;
        let record = Record {
            number: revision,
            kind: kind.into(),
            id: id.into(),
            time,
            text: text.into(),
            events,
            replies: Vec::new(),
        };
        let is_open = kind == "query";
        self.entries.push_back(TimelineEntry {
            record,
            progress: QueryProgress::default(),
            is_open,
            step: 0,
            revision,
        });

        let can_drop = |entry: &TimelineEntry| entry.record.kind == kind && !entry.is_open;
        while self.entries.iter().filter(|entry| can_drop(entry)).count() > MAX_RECORDS {
            let oldest = self.entries.iter().position(can_drop).and_then(|index| self.entries.remove(index));
            self.dropped = self.dropped.max(oldest.map_or(0, |entry| entry.revision));
        }
    }

    /// The running query with this id, marked as changed.
    fn change(&mut self, id: &str) -> Option<&mut TimelineEntry> {
        let entry = self.entries.iter_mut().find(|entry| entry.is_open && entry.record.id == id)?;
        self.revision += 1;
        entry.revision = self.revision;
        Some(entry)
    }

    fn keep(&mut self, digest: &str, image: &Image) {
        self.pictures.retain(|(known, _)| known != digest);
        self.pictures.push_front((digest.to_owned(), image.clone()));
        // Small pictures count for more than their size, which bounds their number too.
        let size = |(_, image): &(String, Image)| image.data().len().max(100_000);
        while self.pictures.len() > 1 && self.pictures.iter().map(size).sum::<usize>() > MAX_PICTURE_BYTES {
            self.pictures.pop_back();
        }
    }
}

impl TimelineEntry {
    fn apply(&mut self, event: &Event) {
        if let EventKind::Delta { text, step } = &event.kind {
            if std::mem::replace(&mut self.step, *step) != *step {
                self.progress.text.clear();
            }
            return self.progress.text.push_str(text);
        }
        self.record.events.push(json!(event));
        self.is_open = !event.kind.is_final();
        if matches!(event.kind, EventKind::Answer(_)) {
            self.progress = QueryProgress::default();
        }
    }
}
