//! The routes by which an operator does something.

use axum::Json;
use axum::extract::{self, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::alert_groups::Seen;
use super::{Fallible, Site, SiteState};
use crate::blocking::on_own_thread;
use crate::engine::{HeldFrame, Query, Spot, Task, WatchRequest};
use crate::events::WatchStatus;

/// A spot in a held frame, from 0 to 1 across and down.
#[derive(Deserialize)]
pub struct Pointing {
    frame: Option<String>,
    x: Option<f64>,
    y: Option<f64>,
}

/// Takes a query as `~/query` does. One that cannot be read is refused here, so that the operator keeps the text.
pub async fn query(
    State(page): SiteState,
    extract::Query(pointing): extract::Query<Pointing>,
    text: String,
) -> Fallible<Json<Value>> {
    let mut request = Query::parse(&text).map_err(|refusal| (StatusCode::BAD_REQUEST, refusal.failure.message))?;
    request.validate().map_err(|failure| (StatusCode::BAD_REQUEST, failure.message))?;
    match (&mut request.task, pointing) {
        (Task::Question(question), Pointing { frame: Some(id), x: Some(x), y: Some(y) }) => {
            question.spot = Some(Box::new(Spot { frame: pinned(&page, &id)?, x, y }));
        }
        (Task::Watch(watch), _) if page.engine.watches().iter().any(|standing| covers(standing, watch)) => {
            return Err((StatusCode::CONFLICT, "that is being watched for already".into()));
        }
        _ => {}
    }
    // It is a task of its own, as a reload ends the request but must not end the question.
    let asking = tokio::spawn(async move {
        if let Some(conversation) = request.conversation() {
            page.engine.resume_conversation(conversation).await;
        }
        let is_watch = matches!(request.task, Task::Watch(_));
        let mut handle = page.engine.ask(request);
        // A watch that is refused has no card of its own in which to say so.
        if is_watch {
            handle.ending().await.map_err(|error| (StatusCode::CONFLICT, error.message))?;
        }
        Ok(Json(json!({"id": handle.id()})))
    });
    asking.await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

pub async fn cancel(State(page): SiteState, id: String) {
    match id.trim() {
        "" => page.engine.cancel_queries(|_| true),
        id => page.engine.cancel(id),
    }
}

pub async fn pin(State(page): SiteState, id: String) -> Fallible<()> {
    pinned(&page, &id).map(drop)
}

pub async fn forget_camera(State(page): SiteState, topic: String) {
    page.engine.cameras().dismiss(&topic);
}

pub async fn mark_seen(State(page): SiteState, Json(seen): Json<Seen>) -> Fallible<()> {
    let stored = on_own_thread(move || page.alerts.mark_seen(seen)).await;
    stored.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("they will be unread after a restart: {error}")))
}

fn pinned(page: &Site, id: &str) -> Fallible<HeldFrame> {
    page.frames.pin(id).ok_or((StatusCode::GONE, "that picture is no longer held; point at the spot again".into()))
}

fn covers(standing: &WatchStatus, new: &WatchRequest) -> bool {
    let has_cameras = match (&standing.chosen_cameras, &new.cameras) {
        (None, _) => true,
        (Some(watched), Some(wanted)) => wanted.iter().all(|camera| watched.contains(camera)),
        (Some(_), None) => false,
    };
    let for_s = new.duration.map(|duration| duration.as_secs_f64());
    has_cameras
        && (standing.for_s, standing.hours) == (for_s, new.hours)
        && standing.condition.to_lowercase() == new.condition.to_lowercase()
}
