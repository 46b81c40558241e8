//! The [`Timeline`] keeps this run's latest questions and alerts in memory, each as a [`TimelineEntry`].
//!
//! The journal alone would not do for a live page: it has no text of an answer until that is complete, it may lag, and
//! it may be turned off. Each change increments a revision number, and a browser asks for the changes since the last
//! revision that it saw.

use std::collections::{HashSet, VecDeque};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use crate::events::{CheckResult, Event, EventKind, Forgetting, KeptImage, Listener, Report};
use crate::journal::{Record, RecordKind};
use crate::message::Image;
use crate::sensors::{PictureBudget, PictureShelf};
use crate::web::html::card::QueryProgress;

/// How many finished questions are kept, and how many alerts. They are counted apart, so neither evicts the other.
const MAX_RECORDS: usize = 200;

/// Listens to the engine, and keeps its latest records with their pictures.
pub struct Timeline(Mutex<TimelineState>);

struct TimelineState {
    /// Oldest first.
    entries: VecDeque<TimelineEntry>,
    revision: i64,
    /// The highest revision of any evicted entry. A browser whose revision is older has missed a change for good.
    evicted_revision: i64,
    /// By digest.
    pictures: PictureShelf<String, KeptImage>,
}

/// A question or an alert in the timeline.
#[derive(Clone)]
pub struct TimelineEntry {
    /// The record so far. Its `number` is the revision at which it was added, and not its number in the journal.
    pub record: Record,
    /// The streamed text and the pictures, which the record lacks until the query is answered.
    pub progress: QueryProgress,
    /// Whether this is a query that has not ended yet.
    pub is_open: bool,
    /// The step of the query that `progress.text` belongs to.
    step: usize,
    /// The revision of its last change.
    revision: i64,
}

impl Timeline {
    /// An empty timeline, whose pictures count against `budget`.
    pub fn new(budget: &PictureBudget) -> Self {
        Self(Mutex::new(TimelineState {
            entries: VecDeque::new(),
            revision: 0,
            evicted_revision: 0,
            pictures: budget.shelf(),
        }))
    }

    /// Returns the current revision, and the entries that have changed since the revision `after`.
    /// The entries are `None` if `after` is, or if some of them have been evicted.
    pub fn changes(&self, after: Option<i64>) -> (i64, Option<Vec<TimelineEntry>>) {
        let state = self.0.lock();
        let changed = match after {
            Some(after) if after >= state.evicted_revision => {
                Some(state.entries.iter().filter(|entry| entry.revision > after).cloned().collect())
            }
            _ => None,
        };
        (state.revision, changed)
    }

    /// The entries that are wanted, newest first.
    pub fn select(&self, is_wanted: impl Fn(&TimelineEntry) -> bool) -> Vec<TimelineEntry> {
        self.0.lock().entries.iter().rev().filter(|entry| is_wanted(entry)).cloned().collect()
    }

    /// A number that changes whenever a round starts, ends or gets a result, or something is forgotten.
    pub fn rounds_revision(&self) -> i64 {
        let state = self.0.lock();
        let latest = state.entries.iter().rfind(|entry| !entry.record.kind.is_listed());
        latest.map_or(0, |entry| entry.revision).max(state.evicted_revision)
    }

    /// The picture with this digest, unless it has been evicted.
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
                if let Some(entry) = state.mark_changed(&event.id) {
                    entry.apply(event);
                }
            }
            Report::Picture { id, evidence, image, .. } => {
                let Some(entry) = state.mark_changed(id) else { return };
                entry.progress.evidence.push(evidence.clone());
                state.keep_picture(&evidence.digest, image);
            }
            Report::Alert(alert, Some(image)) => {
                for evidence in &alert.evidence {
                    state.keep_picture(&evidence.digest, image);
                }
            }
            Report::CheckResult(CheckResult { picture: Some(picture), .. }, Some(image)) => {
                state.keep_picture(&picture.digest, image);
            }
            Report::Forgotten(forgetting) => state.forget(forgetting),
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

        let can_evict = |entry: &TimelineEntry| entry.record.kind == kind && !entry.is_open;
        while self.entries.iter().filter(|entry| can_evict(entry)).count() > MAX_RECORDS {
            let oldest = self.entries.iter().position(can_evict).and_then(|index| self.entries.remove(index));
            self.evicted_revision = self.evicted_revision.max(oldest.map_or(0, |entry| entry.revision));
        }
    }

    /// Gives the running query with this id a new revision, and returns it.
    fn mark_changed(&mut self, id: &str) -> Option<&mut TimelineEntry> {
        let entry = self.entries.iter_mut().find(|entry| entry.is_open && entry.record.id == id)?;
        self.revision += 1;
        entry.revision = self.revision;
        Some(entry)
    }

    /// Drops what is to be forgotten, and makes each browser load its cards again.
    fn forget(&mut self, forgetting: &Forgetting) {
        let count = self.entries.len();
        self.entries.retain(|TimelineEntry { record, is_open, .. }| {
            *is_open || !forgetting.covers_record(record.time, &record.evidence())
        });
        if self.entries.len() == count && forgetting.is_expiry {
            return;
        }
        let pictures = self.entries.iter().flat_map(|entry| {
            let kept_with_result = entry.record.check_result().and_then(|result| result.picture);
            entry.record.evidence().into_iter().chain(entry.progress.evidence.clone()).chain(kept_with_result)
        });
        let digests: HashSet<_> = pictures.map(|picture| picture.digest).collect();
        self.pictures.retain(|digest, _| digests.contains(digest));
        self.revision += 1;
        self.evicted_revision = self.revision;
    }

    fn keep_picture(&mut self, digest: &str, image: &Image) {
        self.pictures.put([(digest.to_owned(), KeptImage(image.clone()))], 1);
    }
}

impl TimelineEntry {
    fn apply(&mut self, event: &Event) {
        if let EventKind::Delta { text, step } = &event.kind {
            if self.step != *step {
                self.step = *step;
                self.progress.text.clear();
            }
            self.progress.text.push_str(text);
            return;
        }
        self.record.events.push(json!(event));
        self.is_open = !event.kind.is_final();
        if matches!(event.kind, EventKind::Answer(_)) {
            self.progress = QueryProgress::default();
        }
    }
}
