//! From reports to the rows that record them.

use std::collections::HashSet;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::events::Evidence;
use crate::events::{EventKind, Report};
use crate::message::Image;

/// One row for the journal. It belongs to the newest record of its kind and id.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JournalRow {
    /// `query`, `alert` or `check`.
    pub kind: String,
    /// The id of the query or the watch.
    pub id: String,
    pub fields: Fields,
    /// An artifact's file.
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
    /// About how much room it needs.
    pub fn size(&self) -> usize {
        let content = match &self.fields {
            Fields::Record { text, .. } => text.len(),
            Fields::Event { json, .. } => json.len(),
            Fields::Artifact { .. } => self.data.len(),
        };
        content + content / 100 + 1024
    }

    /// Whether it ends a query or is an alert, which someone may want to read at once.
    pub fn is_final(&self) -> bool {
        matches!(self.fields, Fields::Event { is_final: true, .. })
    }

    fn new(kind: &str, id: &str, fields: Fields) -> Self {
        Self { kind: kind.to_owned(), id: id.to_owned(), fields, data: Bytes::new() }
    }

    fn picture(kind: &str, id: &str, call_id: Option<String>, evidence: &Evidence, image: &Image) -> Self {
        let mime = image.kind().mime().to_owned();
        let fields = Fields::Artifact { call_id, name: evidence.file_name(), digest: evidence.digest.clone(), mime };
        Self { data: image.data().clone(), ..Self::new(kind, id, fields) }
    }
}

/// Turns reports into rows.
#[derive(Default)]
pub struct RowMaker {
    /// The queries that have not ended. Other pictures are those of watches, kept only with an alert.
    open_queries: HashSet<String>,
}

impl RowMaker {
    pub fn rows(&mut self, report: &Report, now: Timestamp) -> Vec<JournalRow> {
        let record =
            |kind, id, time, text: &str| JournalRow::new(kind, id, Fields::Record { time, text: text.to_owned() });
        let event = |kind, id, json: serde_json::Value, is_final| {
            JournalRow::new(kind, id, Fields::Event { json: json.to_string(), is_final })
        };
        let reply = |text: &str| json!({"type": "reply", "text": text});
        match report {
            Report::Asked { id, text, time } => {
                self.open_queries.insert(id.clone());
                vec![record("query", id, *time, text)]
            }
            Report::Event(step) if matches!(step.kind, EventKind::Delta { .. }) => Vec::new(),
            Report::Event(step) => {
                if step.kind.is_final() {
                    self.open_queries.remove(&step.id);
                }
                vec![event("query", &step.id, json!(step), step.kind.is_final())]
            }
            Report::Picture { id, .. } if !self.open_queries.contains(id) => Vec::new(),
            Report::Picture { id, call_id, evidence, image } => {
                vec![JournalRow::picture("query", id, call_id.clone(), evidence, image)]
            }
            Report::Recording { id, call_id, audio } => {
                let digest = Evidence::digest_of(audio.data());
                let name = format!("audio-{digest:.8}.{}", audio.kind().extension());
                let fields =
                    Fields::Artifact { call_id: call_id.clone(), name, digest, mime: audio.kind().mime().into() };
                vec![JournalRow { data: audio.data().clone(), ..JournalRow::new("query", id, fields) }]
            }
            Report::Reply { id, text } => vec![event("query", id, reply(text), false)],
            Report::Alert(alert, image) => {
                let id = &alert.watch;
                let pictures = alert.evidence.iter().zip(image);
                let mut rows = vec![record("alert", id, alert.time, &alert.condition)];
                rows.extend(pictures.map(|(evidence, image)| JournalRow::picture("alert", id, None, evidence, image)));
                rows.push(event("alert", id, json!(alert), true));
                rows
            }
            Report::Checked { watch, reply: text, usage } => {
                vec![
                    record("check", watch, now, ""),
                    event("check", watch, json!({"type": "check", "usage": usage}), false),
                    event("check", watch, reply(text), false),
                ]
            }
        }
    }
}
