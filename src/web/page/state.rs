//! The routes from which a browser gets the status and the cards.
//!
//! It polls [`state`] with its [`PollCursor`] for what has changed, and loads older cards from [`records`].

use std::collections::HashSet;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::timeline::TimelineEntry;
use super::{Fallible, SharedPage};
use crate::journal::{Filter, Record, RecordKind};
use crate::sensors::Withheld;
use crate::web::html::card::Card;
use crate::web::html::round_drawings::shape_of;
use crate::web::html::write_report;

const PAGE_LENGTH: usize = 20;
/// A report is made in RAM, so it has only this many of the latest records.
const MAX_REPORTED: usize = 200;

/// The node's run id and the timeline's revision, as of the browser's last poll. Both are absent in its first poll.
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
    /// The number of events. If a browser gets two copies of a card, the one with more events is the newer.
    events: usize,
    html: String,
}

/// The status, and the cards that have changed since the browser's last poll.
///
/// If those changes are not known, as after a restart, the reply sets `starts_over` and has only the running queries.
/// The browser then loads the other cards from [`records`].
pub async fn state(State(page): SharedPage, Query(cursor): Query<PollCursor>) -> Json<Value> {
    let status = page.engine.status();
    // Revisions start again with each run, so one from an earlier run means nothing.
    let known_revision = if cursor.run.as_ref() == Some(&status.run) { cursor.revision } else { None };
    let (revision, changes) = page.timeline.changes(known_revision);
    let starts_over = changes.is_none();
    let entries = changes.unwrap_or_else(|| page.timeline.select(|entry| entry.is_open));
    let site = page.engine.site();
    Json(json!({
        "revision": revision,
        "starts_over": starts_over,
        "cards": entries.iter().filter(|entry| entry.record.kind.is_listed()).map(CardJson::of_entry).collect::<Vec<_>>(),
        "alerts": page.alerts.summaries(&status.watches),
        "lost_cameras": page.engine.gone_cameras(),
        "pose": page.engine.robot_pose(),
        "rounds_revision": page.timeline.rounds_revision(),
        "site": {
            "has_checks": !site.checks.is_empty(),
            "frame": site.places.frame,
            // They do not change during a run.
            "places": starts_over.then(|| site.places.all.iter().map(shape_of).collect::<Value>()),
        },
        "is_paused": page.engine.withheld() == Some(Withheld::Paused),
        "status": status,
    }))
}

/// One page of the records that match a filter. To get the next older page, pass the `before` of the reply.
pub async fn records(State(page): SharedPage, Query(filter): Query<Filter>) -> Fallible<Json<Value>> {
    let for_journal = filter.clone();
    let stored = page.read_journal(move |journal| journal.select(&for_journal, PAGE_LENGTH)).await;
    let (stored, fault) = match stored {
        Ok(stored) => (stored, None),
        Err(fault) => (Vec::new(), Some(fault)),
    };
    // Only a full page can have older records before it.
    let oldest = if stored.len() == PAGE_LENGTH { stored.first() } else { None };

    // Prefer the timeline's copy of a record, which is more up to date. On the first page, also add the timeline's
    // records that the journal lacks.
    let stored_keys: HashSet<_> = stored.iter().map(key).collect();
    let is_stored = |entry: &TimelineEntry| stored_keys.contains(&key(&entry.record));
    let is_on_this_page = |entry: &TimelineEntry| oldest.is_none_or(|oldest| entry.record.time >= oldest.time);
    let in_timeline = page.timeline.select(|entry| {
        is_stored(entry) || (filter.before.is_none() && is_on_this_page(entry) && filter.admits(&entry.record))
    });
    let timeline_keys: HashSet<_> = in_timeline.iter().map(|entry| key(&entry.record)).collect();
    let only_stored = stored.iter().filter(|record| !timeline_keys.contains(&key(record)));
    let cards: Vec<_> =
        only_stored.map(CardJson::of_record).chain(in_timeline.iter().map(CardJson::of_entry)).collect();
    Ok(Json(json!({"cards": cards, "before": oldest.map(|record| record.number), "fault": fault})))
}

/// The records that match a filter, such as one conversation's, as an HTML file.
pub async fn report(State(page): SharedPage, Query(filter): Query<Filter>) -> Fallible<Vec<u8>> {
    let title = page.node.clone();
    let written = page.read_journal(move |journal| {
        let (selection, mut file) = (journal.selection(&filter, Some(MAX_REPORTED))?, Vec::new());
        let written = write_report(&mut file, &journal, &selection, &journal.totals(&filter)?, &title);
        Ok(Some(written.map(|()| file).map_err(|error| error.to_string())))
    });
    let written = written.await.and_then(|written| written.unwrap_or(Err("the node keeps no journal".into())));
    written.map_err(|fault| (StatusCode::SERVICE_UNAVAILABLE, fault))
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

/// Identifies a record, whether it comes from the journal or from the timeline.
fn key(Record { time, kind, id, .. }: &Record) -> String {
    format!("{time} {} {id}", kind.name())
}
