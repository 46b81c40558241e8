//! The routes for an operator's actions: asking, cancelling, pointing at a frame, and dismissing alerts and cameras.

use axum::Json;
use axum::extract::{self, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::alert_groups::Seen;
use super::{Fallible, PageState, SharedPage};
use crate::blocking::on_own_thread;
use crate::engine::{HeldFrame, Query, Spot, Task, WatchRequest};
use crate::events::WatchStatus;

/// The spot that a question is about, if any: the id of a held frame, and a position from 0 to 1 across and down.
#[derive(Deserialize)]
pub struct Pointing {
    frame: Option<String>,
    x: Option<f64>,
    y: Option<f64>,
}

/// Accepts a query in the same form as the topic `~/query`, and returns its id.
///
/// An invalid query is refused with an HTTP error, so that the page can leave its text in the question box.
pub async fn query(
    State(page): SharedPage,
    extract::Query(pointing): extract::Query<Pointing>,
    text: String,
) -> Fallible<Json<Value>> {
    let mut request = Query::parse(&text).map_err(|refusal| (StatusCode::BAD_REQUEST, refusal.failure.message))?;
    request.validate().map_err(|failure| (StatusCode::BAD_REQUEST, failure.message))?;
    match (&mut request.task, pointing) {
        (Task::Question(question), Pointing { frame: Some(id), x: Some(x), y: Some(y) }) => {
            question.spot = Some(Box::new(Spot { frame: pin_frame(&page, &id)?, x, y }));
        }
        (Task::Watch(watch), _) if page.engine.watches().iter().any(|standing| covers(standing, watch)) => {
            return Err((StatusCode::CONFLICT, "that is being watched for already".into()));
        }
        _ => {}
    }
    // Reloading the page drops this handler. The work is spawned so that the question is still asked.
    let asking = tokio::spawn(async move {
        if let Some(conversation) = request.conversation() {
            page.engine.resume_conversation(conversation).await;
        }
        // The end of a round may have to wait for the model.
        let is_prompt = matches!(request.task, Task::Watch(_) | Task::StartRound | Task::Pause(_));
        let mut handle = page.engine.ask(request);
        // The operator is not looking at these requests' cards, so wait for the outcome and return any error here.
        if is_prompt {
            handle.ending().await.map_err(|error| (StatusCode::CONFLICT, error.message))?;
        }
        Ok(Json(json!({"id": handle.id()})))
    });
    asking.await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

/// Cancels the query or the watch with this id. An empty id cancels all queries.
pub async fn cancel(State(page): SharedPage, id: String) {
    match id.trim() {
        "" => page.engine.cancel_queries(|_| true),
        id => page.engine.cancel(id),
    }
}

/// Keeps a frame that the operator has pointed at, while the question is being written.
pub async fn pin(State(page): SharedPage, id: String) -> Fallible<()> {
    pin_frame(&page, &id)?;
    Ok(())
}

/// Dismisses the notice that a camera is gone.
pub async fn forget_camera(State(page): SharedPage, topic: String) {
    page.engine.cameras().dismiss(&topic);
}

/// Marks a watch's alerts as seen, for all operators.
pub async fn mark_seen(State(page): SharedPage, Json(seen): Json<Seen>) -> Fallible<()> {
    let stored = on_own_thread(move || page.alerts.mark_seen(seen)).await;
    stored.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("they will be unread after a restart: {error}")))
}

fn pin_frame(page: &PageState, id: &str) -> Fallible<HeldFrame> {
    page.frames.expire(&page.engine);
    page.frames.pin(id).ok_or((StatusCode::GONE, "that picture is no longer held; point at the spot again".into()))
}

/// Whether a standing watch already does all that the new one would do.
fn covers(standing: &WatchStatus, new: &WatchRequest) -> bool {
    let has_cameras = match (&standing.chosen_cameras, &new.cameras) {
        (None, _) => true,
        (Some(watched), Some(wanted)) => wanted.iter().all(|camera| watched.contains(camera)),
        (Some(_), None) => false,
    };
    let for_s = new.duration.map(|duration| duration.as_secs_f64());
    has_cameras
        && (standing.for_s, standing.hours) == (for_s, new.hours)
        && standing.place.as_ref().map(|name| name.to_lowercase()) == new.place.as_ref().map(|name| name.to_lowercase())
        && standing.condition.to_lowercase() == new.condition.to_lowercase()
}
