//! This run's questions and alerts, as they stand now.
//!
//! The journal has no answer before its end, may be behind, and may be off. So the latest records
//! are also held here. Each change counts up a revision, and a browser asks for what came after its own.

use std::collections::VecDeque;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use crate::events::{Event, EventKind, KeptImage, Listener, Report};
use crate::journal::{Record, RecordKind};
use crate::message::Image;
use crate::sensors::{PictureBudget, PictureShelf};
use crate::web::html::card::QueryProgress;

/// Of questions, and of alerts. Neither pushes the other out.
const MAX_RECORDS: usize = 200;

pub struct Timeline(Mutex<TimelineState>);

struct TimelineState {
    /// Oldest first.
    entries: VecDeque<TimelineEntry>,
    revision: i64,
    /// The highest revision of an entry that has been dropped.
    dropped: i64,
    /// By digest.
    pictures: PictureShelf<String, KeptImage>,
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
    pub fn new(budget: &PictureBudget) -> Self {
        Self(Mutex::new(TimelineState { entries: VecDeque::new(), revision: 0, dropped: 0, pictures: budget.shelf() }))
    }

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
        self.0.lock().pictures.get(&digest.to_owned()).map(|KeptImage(image)| image.clone())
    }
}

impl Listener for Timeline {
    fn on_report(&self, report: &Report) {
        let mut state = self.0.lock();
        if let Some(record) = Record::begun_by(report, Timestamp::now()).filter(|new| new.kind != RecordKind::Check) {
            state.add(record);
        }
        match report {
            Report::Event(event) => {
                if let Some(entry) = state.change(&event.id) {
                    entry.apply(event);
                }
            }
            Report::Picture { id, evidence, image, .. } => {
                let Some(entry) = state.change(id) else { return };
                entry.progress.evidence.push(evidence.clone());
                state.keep(&evidence.digest, image);
            }
            Report::Alert(alert, Some(image)) => {
                for evidence in &alert.evidence {
                    state.keep(&evidence.digest, image);
                }
            }
            _ => {}
        }
    }
}

impl TimelineState {
    fn add(&mut self, record: Record) {
        self.revision += 1;
        let (revision, kind) = (self.revision, record.kind);
        let record = Record { number: revision, ..record };
        let is_open = kind == RecordKind::Query;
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
        self.pictures.put([(digest.to_owned(), KeptImage(image.clone()))], 1);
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
