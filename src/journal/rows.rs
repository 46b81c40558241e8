//! [`rows_for`] turns the engine's reports into [`JournalRow`]s. A row's [`Fields`] say which table it goes into.

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Record, RecordKind};
use crate::events::{EventKind, Evidence, FrameOrigin, MapPicture, Report};
use crate::message::Image;

/// One row for the journal. It belongs to the newest record of its kind and id.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JournalRow {
    /// The kind of its record.
    pub kind: RecordKind,
    /// The id of the query or the watch.
    pub id: String,
    pub fields: Fields,
    /// The contents of an artifact's file. It is empty in other rows.
    #[serde(skip)]
    pub data: Bytes,
}

/// The columns of each table, as schema.sql has them.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fields {
    Record { time: Timestamp, text: String },
    Event { json: String, is_final: bool },
    Artifact { call_id: Option<String>, name: String, digest: String, mime: String },
}

impl JournalRow {
    /// Roughly how many bytes the row takes on disk, with SQLite's overhead.
    pub fn size(&self) -> usize {
        let content = match &self.fields {
            Fields::Record { text, .. } => text.len(),
            Fields::Event { json, .. } => json.len(),
            Fields::Artifact { .. } => self.data.len(),
        };
        content + content / 100 + 1024
    }

    /// Whether the row ends a query or is an alert. Someone may want to read those at once, so they end a batch.
    pub fn is_final(&self) -> bool {
        matches!(self.fields, Fields::Event { is_final: true, .. })
    }

    fn new(kind: RecordKind, id: &str, fields: Fields) -> Self {
        Self { kind, id: id.to_owned(), fields, data: Bytes::new() }
    }

    fn event(kind: RecordKind, id: &str, json: &Value, is_final: bool) -> Self {
        Self::new(kind, id, Fields::Event { json: json.to_string(), is_final })
    }

    fn reply(kind: RecordKind, id: &str, text: &str) -> Self {
        Self::event(kind, id, &json!({"type": "reply", "text": text}), false)
    }

    fn shown(kind: RecordKind, id: &str, frames: &[FrameOrigin]) -> Self {
        Self::event(kind, id, &json!({"type": "shown", "frames": frames}), false)
    }

    /// The rows of a new record. Its pictures come before its events, so that a reader who finds an alert finds its
    /// picture too.
    fn of_new_record(record: Record, pictures: Vec<Self>) -> Vec<Self> {
        let Record { kind, id, time, text, events, replies, .. } = record;
        let mut rows = vec![Self::new(kind, &id, Fields::Record { time, text })];
        rows.extend(pictures);
        rows.extend(events.iter().map(|json| Self::event(kind, &id, json, kind != RecordKind::Check)));
        rows.extend(replies.iter().map(|text| Self::reply(kind, &id, text)));
        rows
    }

    fn picture(kind: RecordKind, id: &str, call_id: Option<String>, evidence: &Evidence, image: &Image) -> Self {
        let mime = image.kind().mime().to_owned();
        let fields = Fields::Artifact { call_id, name: evidence.file_name(), digest: evidence.digest.clone(), mime };
        Self { data: image.data().clone(), ..Self::new(kind, id, fields) }
    }
}

/// The rows that record a report. `now` is the time of a report that has none of its own.
pub fn rows_for(report: &Report, now: Timestamp) -> Vec<JournalRow> {
    let mut rows = content_rows(report);
    if let Some(record) = Record::begun_by(report, now) {
        rows = JournalRow::of_new_record(record, rows);
    }
    rows
}

/// The events, replies and artifacts that a report adds to a record, beyond what [`Record::begun_by`] covers.
fn content_rows(report: &Report) -> Vec<JournalRow> {
    use RecordKind::{Alert, Query};
    match report {
        Report::Event(step) if matches!(step.kind, EventKind::Delta { .. }) => Vec::new(),
        Report::Event(step) => {
            vec![JournalRow::event(Query, &step.id, &json!(step), step.kind.is_final())]
        }
        Report::Picture { id, call_id, evidence, image } => {
            let origin = FrameOrigin::of(evidence).map(|origin| JournalRow::shown(Query, id, &[origin]));
            origin.into_iter().chain([JournalRow::picture(Query, id, call_id.clone(), evidence, image)]).collect()
        }
        Report::Repeated { id, frames } => vec![JournalRow::shown(Query, id, frames)],
        Report::Checked { watch, frames, .. } => vec![JournalRow::shown(RecordKind::Check, watch, frames)],
        Report::Recording { id, call_id, audio } => {
            let digest = Evidence::digest_of(audio.data());
            let name = format!("audio-{digest:.8}.{}", audio.kind().extension());
            let fields = Fields::Artifact { call_id: call_id.clone(), name, digest, mime: audio.kind().mime().into() };
            vec![JournalRow { data: audio.data().clone(), ..JournalRow::new(Query, id, fields) }]
        }
        Report::Reply { id, text } => vec![JournalRow::reply(Query, id, text)],
        Report::Alert(alert, image) => {
            let pictures = alert.evidence.iter().zip(image);
            pictures.map(|(evidence, image)| JournalRow::picture(Alert, &alert.watch, None, evidence, image)).collect()
        }
        Report::CheckResult(result, image) => {
            let picture =
                |(evidence, image)| JournalRow::picture(RecordKind::Result, &result.check, None, evidence, image);
            result.picture.iter().zip(image).map(picture).collect()
        }
        Report::Round(round, image) => {
            let map = |(map, image): (&MapPicture, &Image)| {
                let (name, digest, mime) = ("map.png".into(), map.digest.clone(), image.kind().mime().into());
                let fields = Fields::Artifact { call_id: None, name, digest, mime };
                JournalRow { data: image.data().clone(), ..JournalRow::new(RecordKind::Round, &round.id, fields) }
            };
            round.map.iter().zip(image).map(map).collect()
        }
        // A watch's picture is kept only if it raises an alert.
        Report::Asked { .. } | Report::WatchPicture { .. } | Report::Forgotten(_) => Vec::new(),
    }
}
