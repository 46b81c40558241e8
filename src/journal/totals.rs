//! [`Totals`] adds up what a set of records has cost, by model and by use.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Record, RecordKind};
use crate::events::EventKind;
use crate::llm::Usage;

/// Stands for the model of a record from a release that did not name it.
const UNNAMED: &str = "not recorded";

/// What a set of records adds up to.
#[derive(Debug, Clone, Default)]
pub struct Totals {
    queries: u64,
    alerts: u64,
    /// The calls and the tokens, by model and by use.
    costs: BTreeMap<(String, &'static str), (u64, Usage)>,
    /// Whether some query was recorded by a release that did not count model calls. Such a query counts as one call.
    has_uncounted_query: bool,
    /// The times of the earliest and the latest query or alert.
    period: Option<(Timestamp, Timestamp)>,
}

/// What one model has cost in one use.
#[derive(Debug, Serialize)]
pub struct Cost<'a> {
    model: &'a str,
    /// `questions`, `checks` or `watches`.
    r#use: &'static str,
    calls: u64,
    #[serde(flatten)]
    usage: Usage,
}

impl Totals {
    /// The times of the earliest and the latest query or alert, if there is any.
    pub fn period(&self) -> Option<(Timestamp, Timestamp)> {
        self.period
    }

    /// How many queries and alerts have been counted.
    pub fn count(&self) -> u64 {
        self.queries + self.alerts
    }

    /// The cost of each model in each use.
    pub fn costs(&self) -> impl Iterator<Item = Cost<'_>> {
        self.costs.iter().map(|((model, r#use), &(calls, usage))| Cost { model, r#use, calls, usage })
    }

    /// Counts a record.
    pub fn add(&mut self, record: &Record) {
        if record.kind.is_listed() {
            let (from, to) = self.period.unwrap_or((record.time, record.time));
            self.period = Some((from.min(record.time), to.max(record.time)));
        }
        match record.kind {
            RecordKind::Result | RecordKind::Round => {}
            RecordKind::Alert => self.alerts += 1,
            RecordKind::Check => {
                let usage = record.events.iter().filter_map(|event| Usage::deserialize(&event["usage"]).ok()).sum();
                self.add_cost(record, "watches", 1, usage);
            }
            RecordKind::Query => {
                self.queries += 1;
                let ending = record.ending();
                let Some(summary) = ending.as_ref().and_then(EventKind::summary) else { return };
                let has_count = record.events.iter().any(|event| event.get("model_calls").is_some());
                let is_uncounted = !has_count && summary.timings.model_ms > 0.0;
                self.has_uncounted_query |= is_uncounted;
                let r#use = if record.text.starts_with(crate::agent::CHECK_PREFIX) { "checks" } else { "questions" };
                self.add_cost(record, r#use, summary.model_calls + u64::from(is_uncounted), summary.usage);
            }
        }
    }

    fn add_cost(&mut self, record: &Record, r#use: &'static str, calls: u64, usage: Usage) {
        if calls > 0 {
            let cost = self.costs.entry((record.model().unwrap_or(UNNAMED).to_owned(), r#use)).or_default();
            cost.0 += calls;
            cost.1 += usage;
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { queries, alerts, .. } = self;
        let calls: u64 = self.costs().map(|cost| cost.calls).sum();
        let usage: Usage = self.costs().map(|cost| cost.usage).sum();
        let bound = if self.has_uncounted_query { "at least " } else { "" };
        write!(f, "queries: {queries}, alerts: {alerts}, model calls: {bound}{calls}, {usage}")
    }
}

impl fmt::Display for Cost<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, for {}: {} calls, {}", self.model, self.r#use, self.calls, self.usage)
    }
}
