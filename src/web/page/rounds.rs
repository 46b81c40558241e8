//! The routes of inspection rounds: one round as a part of the page, and its report as a file.

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Fallible, PageState, SharedPage};
use crate::blocking::on_own_thread;
use crate::journal::JournalReader;
use crate::site::RoundLog;
use crate::web::html::{DEFAULT_HISTORY, RoundReport};

/// How many rounds an operator can choose from.
const LISTED: usize = 100;

/// The query parameters of both routes.
#[derive(Deserialize)]
pub struct RoundChoice {
    /// The round's id. The default is the latest.
    id: Option<String>,
    #[serde(default)]
    csv: bool,
}

/// The rounds that there are, newest first, and the HTML of the chosen one.
pub async fn show(State(page): SharedPage, Query(choice): Query<RoundChoice>) -> Fallible<Json<Value>> {
    let all = rounds(&page).await?;
    let entry =
        |log: &RoundLog| json!({"id": log.round.id, "time": log.round.started, "counts": log.describe_counts()});
    let listed: Value = all.iter().rev().map(entry).collect();
    let html = with_report(&page, all, choice.id, |report| report.to_html()).await;
    Ok(Json(json!({"rounds": listed, "html": html})))
}

/// The chosen round's report, as HTML or CSV.
pub async fn download(State(page): SharedPage, Query(choice): Query<RoundChoice>) -> Fallible<Vec<u8>> {
    let node = page.node.clone();
    let write = move |report: RoundReport<'_>| {
        let mut file = Vec::new();
        if choice.csv {
            report.write_csv(&mut file)?
        } else {
            report.write_html(&mut file, &node)?
        }
        anyhow::Ok(file)
    };
    let written = with_report(&page, rounds(&page).await?, choice.id, write).await;
    let written = written.ok_or((StatusCode::NOT_FOUND, "there is no such round".into()))?;
    written.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

/// The latest rounds, oldest first. The open one comes from the engine, as the journal may lag or be turned off.
async fn rounds(page: &PageState) -> Fallible<Vec<RoundLog>> {
    let stored = page.read_journal(|journal| journal.rounds(LISTED, None)).await;
    let mut rounds = stored.map_err(|fault| (StatusCode::SERVICE_UNAVAILABLE, fault))?;
    if let Some(open) = page.engine.open_round() {
        rounds.retain(|log| log.round.id != open.round.id);
        rounds.push(open);
    }
    Ok(rounds)
}

/// Calls `work` with the report of one of these rounds. Returns `None` if none has that id.
async fn with_report<T: Send + 'static>(
    page: &PageState,
    rounds: Vec<RoundLog>,
    id: Option<String>,
    work: impl FnOnce(RoundReport<'_>) -> T + Send + 'static,
) -> Option<T> {
    let index = rounds.iter().rposition(|log| id.as_ref().is_none_or(|id| *id == log.round.id))?;
    let (timeline, path) = (page.timeline.clone(), page.engine.journal_path().map(ToOwned::to_owned));
    let reporting = on_own_thread(move || {
        let journal = path.and_then(|path| JournalReader::open(&path).ok());
        let file_of = |digest: &str| match timeline.picture(digest) {
            Some(image) => Some(image.data().to_vec()),
            None => Some(journal.as_ref()?.artifact(digest).ok()??.data),
        };
        let earlier = &rounds[(index + 1).saturating_sub(DEFAULT_HISTORY)..index];
        work(RoundReport { round: &rounds[index], earlier, file_of: &file_of })
    });
    Some(reporting.await)
}
