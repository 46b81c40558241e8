//! The routes that tell a browser how things stand, and what came before.

use std::collections::HashSet;

use axum::Json;
use axum::extract::{Query, State};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::timeline::TimelineEntry;
use super::{Fallible, SiteState};
use crate::journal::{Filter, Record, RecordKind};
use crate::web::html::card::Card;

const PAGE_LENGTH: usize = 20;

/// How far a browser has come.
#[derive(Deserialize)]
pub struct PollCursor {
    run: Option<String>,
    revision: Option<i64>,
}

#[derive(Serialize)]
struct CardJson {
    key: String,
    kind: RecordKind,
    id: String,
    text: String,
    time: Timestamp,
    conversation: Option<String>,
    is_open: bool,
    /// Of two copies of a card, the one with more events is the later.
    events: usize,
    html: String,
}

/// The status, and the cards that have changed. A browser that has missed too much is told to
/// start over. It then gets the running queries here, and the rest from [`records`].
pub async fn state(State(page): SiteState, Query(position): Query<PollCursor>) -> Json<Value> {
    let status = page.engine.status();
    let (revision, changes) =
        page.timeline.changes(position.revision.filter(|_| position.run.as_ref() == Some(&status.run)));
    let starts_over = changes.is_none();
    let entries = changes.unwrap_or_else(|| page.timeline.select(|entry| entry.is_open));
    Json(json!({
        "revision": revision,
        "starts_over": starts_over,
        "cards": entries.iter().map(CardJson::of_entry).collect::<Vec<_>>(),
        "alerts": page.alerts.summaries(&status.watches),
        "lost_cameras": page.engine.gone_cameras(),
        "pose": page.engine.robot_pose(),
        "status": status,
    }))
}

/// A page of the records that a filter admits. `before` in the reply leads to the next.
pub async fn records(State(page): SiteState, Query(filter): Query<Filter>) -> Fallible<Json<Value>> {
    let for_journal = filter.clone();
    let stored = page.read_journal(move |journal| journal.select(&for_journal, PAGE_LENGTH)).await;
    let (stored, fault) = stored.map_or_else(|fault| (Vec::new(), Some(fault)), |stored| (stored, None));
    let oldest = stored.first().filter(|_| stored.len() == PAGE_LENGTH);

    // The timeline knows a record better than the journal, and has those that the journal lacks.
    let stored_keys: HashSet<_> = stored.iter().map(key).collect();
    let is_stored = |entry: &TimelineEntry| stored_keys.contains(&key(&entry.record));
    let is_on_this_page = |entry: &TimelineEntry| oldest.is_none_or(|oldest| entry.record.time >= oldest.time);
    let held = page.timeline.select(|entry| {
        is_stored(entry) || (filter.before.is_none() && is_on_this_page(entry) && filter.admits(&entry.record))
    });
    let held_keys: HashSet<_> = held.iter().map(|entry| key(&entry.record)).collect();
    let only_stored = stored.iter().filter(|record| !held_keys.contains(&key(record)));
    let cards: Vec<_> = only_stored.map(CardJson::of_record).chain(held.iter().map(CardJson::of_entry)).collect();
    Ok(Json(json!({"cards": cards, "before": oldest.map(|record| record.number), "fault": fault})))
}

impl CardJson {
    fn of_record(record: &Record) -> Self {
        Self::new(&Card { record, progress: None, embed: None }, false)
    }

    fn of_entry(entry: &TimelineEntry) -> Self {
        Self::new(&Card { record: &entry.record, progress: Some(&entry.progress), embed: None }, entry.is_open)
    }

    fn new(card: &Card<'_>, is_open: bool) -> Self {
        let Record { kind, id, text, time, events, .. } = card.record;
        Self {
            key: key(card.record),
            kind: *kind,
            id: id.clone(),
            text: text.clone(),
            time: *time,
            conversation: card.record.conversation().map(str::to_owned),
            is_open,
            events: events.len(),
            html: card.to_html(),
        }
    }
}

/// The same for a record of the journal and of the timeline.
fn key(Record { time, kind, id, .. }: &Record) -> String {
    format!("{time} {} {id}", kind.name())
}
