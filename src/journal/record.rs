//! The journal's records: what they hold, which of them a reader wants, and what they cost.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::events::{Alert, Event, EventKind};
use crate::llm::Usage;

/// A query, an alert, or a watch's call to the model.
#[derive(Debug, Clone, Serialize)]
pub struct Record {
    /// Counts up.
    pub number: i64,
    /// `query`, `alert` or `check`.
    pub kind: String,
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
}

/// Which records to read. The default is all queries and alerts.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Only this kind. Checks are read only if it names them.
    pub kind: Option<String>,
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

/// What a set of records adds up to.
#[derive(Debug, Clone, Default)]
pub struct Totals {
    queries: u64,
    alerts: u64,
    model_calls: u64,
    /// Whether a query is from a version that did not count its calls. It then counts as one.
    has_uncounted_query: bool,
    usage: Usage,
}

impl Record {
    /// The events of a query.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = EventKind> {
        self.events.iter().filter_map(|json| Event::deserialize(json).ok()).map(|event| event.kind)
    }

    /// The answer or the error that a query ended in, if it has ended.
    pub fn ending(&self) -> Option<EventKind> {
        self.steps().rfind(|event| event.summary().is_some())
    }

    /// The alert, if it is one.
    pub fn alert(&self) -> Option<Alert> {
        Alert::deserialize(self.events.first()?).ok()
    }

    /// The conversation of a query that was accepted.
    pub fn conversation(&self) -> Option<&str> {
        self.events.first()?["conversation"].as_str()
    }

    fn words(&self) -> String {
        let alert = self.alert().map(|alert| format!("{} {}", alert.kind.name(), alert.text));
        let outcome = alert.or_else(|| self.ending()?.response());
        format!("{} {}", self.text, outcome.unwrap_or_default()).to_lowercase()
    }
}

impl Filter {
    /// Whether a record is wanted.
    pub fn admits(&self, record: &Record) -> bool {
        let has_words = |text: &String| {
            let words = record.words();
            text.to_lowercase().split_whitespace().all(|word| words.contains(word))
        };
        self.admits_heading(record)
            && self.conversation.as_deref().is_none_or(|name| record.conversation() == Some(name))
            && self.text.as_ref().is_none_or(has_words)
    }

    /// The part that can be decided before a record's events are read.
    pub(super) fn admits_heading(&self, record: &Record) -> bool {
        self.kind.as_ref().map_or(record.kind != "check", |kind| record.kind == *kind)
            && self.id_prefix.as_ref().is_none_or(|prefix| record.id.starts_with(prefix))
            && self.before.is_none_or(|before| record.number < before)
            && self.from.is_none_or(|from| record.time >= from)
            && self.to.is_none_or(|to| record.time <= to)
    }
}

impl Totals {
    /// Counts a record.
    pub fn add(&mut self, record: &Record) {
        match record.kind.as_str() {
            "alert" => self.alerts += 1,
            "check" => {
                self.model_calls += 1;
                self.usage += record.events.iter().filter_map(|event| Usage::deserialize(&event["usage"]).ok()).sum();
            }
            _ => {
                self.queries += 1;
                let ending = record.ending();
                let Some(summary) = ending.as_ref().and_then(EventKind::summary) else { return };
                let has_count = record.events.iter().any(|event| event.get("model_calls").is_some());
                let is_uncounted = !has_count && summary.timings.model_ms > 0.0;
                self.has_uncounted_query |= is_uncounted;
                self.model_calls += summary.model_calls + u64::from(is_uncounted);
                self.usage += summary.usage;
            }
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queries, alerts, model_calls, usage, .. } = self;
        let bound = if self.has_uncounted_query { "at least " } else { "" };
        write!(f, "queries: {queries}, alerts: {alerts}, model calls: {bound}{model_calls}, {usage}")
    }
}
