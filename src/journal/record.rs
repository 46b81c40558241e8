//! A [`Record`] is one entry of the journal, as a reader gets it. A [`Filter`] selects records, and [`Totals`] adds up
//! their model calls and tokens.

use jiff::Timestamp;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::events::{Alert, CheckResult, Event, EventKind, Evidence, FrameOrigin, InspectionRound, Report};

/// What a [`Record`] describes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordKind {
    /// A question, a tool call, or the start of a watch.
    Query,
    /// An alert of a watch.
    Alert,
    /// A watch's call to the model.
    Check,
    /// The result of one of the site's checks.
    Result,
    /// The start or the end of an inspection round.
    Round,
}

/// A query, an alert, or a watch's call to the model.
#[derive(Debug, Clone, Serialize)]
pub struct Record {
    /// Its position in the journal. A later record has a higher number.
    pub number: i64,
    /// What it is a record of.
    pub kind: RecordKind,
    /// The id of the query or the watch.
    pub id: String,
    /// When it began.
    pub time: Timestamp,
    /// The question, or the watch's condition.
    pub text: String,
    /// What happened, as on `~/events` and `~/alerts`.
    pub events: Vec<Value>,
    /// What the model said in each of its replies, those that were withheld included.
    pub replies: Vec<String>,
    /// The frames that went to the model, and those whose findings it repeats. A query that was retried or cut off has
    /// more than its evidence names.
    #[serde(skip)]
    pub(crate) frames: Vec<FrameOrigin>,
}

/// Which records to read. The default is all queries and alerts.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Only this kind.
    pub kind: Option<RecordKind>,
    /// Only those whose id starts with this.
    pub id_prefix: Option<String>,
    /// Only those whose number is lower.
    pub before: Option<i64>,
    /// Only those from this time on.
    pub from: Option<Timestamp>,
    /// Only those up to this time.
    pub to: Option<Timestamp>,
    /// Only the queries of this conversation.
    pub conversation: Option<String>,
    /// Only those with all these words, in any case, in the question, the answer or the alert.
    pub text: Option<String>,
}

impl RecordKind {
    /// Whether it is a query or an alert, which are what the log and the page list.
    pub fn is_listed(self) -> bool {
        matches!(self, Self::Query | Self::Alert)
    }

    /// Its name in the journal and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Query => "query",
            Self::Alert => "alert",
            Self::Check => "check",
            Self::Result => "result",
            Self::Round => "round",
        }
    }
}

impl FromSql for RecordKind {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_value(value.as_str()?.into()).map_err(FromSqlError::other)
    }
}

impl Record {
    /// The record that a report begins, if it begins one. Its number is zero, as it has yet to be stored.
    /// `now` is the time of a report that has none of its own.
    pub(crate) fn begun_by(report: &Report, now: Timestamp) -> Option<Self> {
        let (kind, id, time, text, events, replies) = match report {
            Report::Asked { id, text, time } => (RecordKind::Query, id, *time, text.as_str(), vec![], vec![]),
            Report::Alert(alert, _) => {
                (RecordKind::Alert, &alert.watch, alert.time, alert.condition.as_str(), vec![json!(alert)], vec![])
            }
            Report::Checked { watch, model, reply, usage, .. } => (
                RecordKind::Check,
                watch,
                now,
                "",
                vec![json!({"type": "check", "model": model, "usage": usage})],
                vec![reply.clone()],
            ),
            Report::CheckResult(result, _) => {
                (RecordKind::Result, &result.check, result.time, result.check.as_str(), vec![json!(result)], vec![])
            }
            Report::Round(round, _) => {
                (RecordKind::Round, &round.id, round.ended.unwrap_or(round.started), "", vec![json!(round)], vec![])
            }
            _ => return None,
        };
        Some(Self { number: 0, kind, id: id.clone(), time, text: text.to_owned(), events, replies, frames: Vec::new() })
    }

    /// The events of a query.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = EventKind> {
        self.events.iter().filter_map(|json| Event::deserialize(json).ok()).map(|event| event.kind)
    }

    /// The answer or the error that a query ended in, if it has ended.
    pub fn ending(&self) -> Option<EventKind> {
        self.steps().rfind(|event| event.summary().is_some())
    }

    /// The alert, if this is the record of one.
    pub fn alert(&self) -> Option<Alert> {
        Alert::deserialize(self.events.first()?).ok()
    }

    /// The result of a check, if this is the record of one.
    pub fn check_result(&self) -> Option<CheckResult> {
        CheckResult::deserialize(self.events.first()?).ok()
    }

    /// The round, if this is the record of its start or its end.
    pub fn round(&self) -> Option<InspectionRound> {
        InspectionRound::deserialize(self.events.first()?).ok()
    }

    /// The pictures that its answer, error, alert or result rests on.
    pub fn evidence(&self) -> Vec<Evidence> {
        self.events.iter().filter_map(|event| Vec::deserialize(event.get("evidence")?).ok()).flatten().collect()
    }

    /// Whether it is a query that has no ending, as its node was killed or it is still running.
    pub(super) fn is_cut_off(&self) -> bool {
        self.kind == RecordKind::Query && self.ending().is_none()
    }

    /// The model that it rests on, if there is one.
    pub fn model(&self) -> Option<&str> {
        self.events.iter().rev().find_map(|event| event["model"].as_str())
    }

    /// The conversation of a query that was accepted.
    pub fn conversation(&self) -> Option<&str> {
        self.events.first()?["conversation"].as_str()
    }

    /// The question or condition together with the answer or alert, in lower case.
    fn searchable_text(&self) -> String {
        let alert = self.alert().map(|alert| {
            let facing = alert.evidence.first().and_then(|picture| picture.facing.as_ref());
            let about = alert.camera.iter().chain(&alert.cameras).chain(facing).chain(&alert.place);
            format!("{} {} {}", alert.kind.name(), alert.text, about.cloned().collect::<Vec<_>>().join(" "))
        });
        let outcome = alert.or_else(|| self.ending()?.response());
        format!("{} {}", self.text, outcome.unwrap_or_default()).to_lowercase()
    }
}

impl Filter {
    /// Whether a record matches the filter.
    pub fn admits(&self, record: &Record) -> bool {
        let has_words = |text: &String| {
            let searchable = record.searchable_text();
            text.to_lowercase().split_whitespace().all(|word| searchable.contains(word))
        };
        self.admits_heading(record)
            && self.conversation.as_deref().is_none_or(|name| record.conversation() == Some(name))
            && self.text.as_ref().is_none_or(has_words)
    }

    /// The part of [`Self::admits`] that can be decided before a record's events are read.
    pub(super) fn admits_heading(&self, record: &Record) -> bool {
        self.kind.map_or(record.kind.is_listed(), |kind| record.kind == kind)
            && self.id_prefix.as_ref().is_none_or(|prefix| record.id.starts_with(prefix))
            && self.before.is_none_or(|before| record.number < before)
            && self.from.is_none_or(|from| record.time >= from)
            && self.to.is_none_or(|to| record.time <= to)
    }
}
