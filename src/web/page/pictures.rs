//! The routes that serve pictures: camera frames, the evidence of cards, and the map.
//!
//! A picture is encoded only when a browser asks for it, and a browser asks only for those that are in view.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Fallible, SharedPage};
use crate::frame::{FileFormat, Frame};
use crate::llm::to_base64;
use crate::tools::{Style, off_thread, render};

const SMALLEST_SIDE: u32 = 160;
const LARGEST_SIDE: u32 = 1920;
/// The file behind a digest never changes, so a browser may cache it forever.
const CACHE_FOREVER: &str = "private, max-age=31536000, immutable";

/// The query parameters of [`camera`].
#[derive(Deserialize)]
pub struct CameraRequest {
    topic: String,
    /// The longest side of the picture, in pixels.
    side: u32,
    /// Whether to hold the frame on the node, so that the operator can point at a spot in it.
    #[serde(default)]
    hold: bool,
}

/// The query parameters of [`evidence`].
#[derive(Deserialize)]
pub struct EvidenceRequest {
    /// The longest side, in pixels. If absent, the reply is the very file that the model got.
    side: Option<u32>,
}

/// A camera's newest frame as JPEG, even if it is stale. The headers give its age and, if it is held, its id.
pub async fn camera(State(page): SharedPage, Query(view): Query<CameraRequest>) -> Fallible<Response> {
    if let Some(cause) = page.engine.withheld() {
        return Err((StatusCode::FORBIDDEN, format!("no picture is shown, as {cause}")));
    }
    let cameras = page.engine.cameras();
    let newest = cameras.past(Some(&view.topic)).map_err(not_found)?.pop().ok_or_else(|| not_found("no frame"))?;
    let id = view.hold.then(|| page.frames.add(page.engine.hold(newest.clone())));
    let headers = [
        (header::CONTENT_TYPE, FileFormat::Jpeg.mime().to_owned()),
        (HeaderName::from_static("frame-age-s"), cameras.age(&newest).as_secs_f64().to_string()),
        (HeaderName::from_static("frame-id"), id.unwrap_or_default()),
    ];
    Ok((headers, off_thread(move || jpeg(&newest.frame, view.side)).await?).into_response())
}

/// A picture of a card, by its digest. It comes from the timeline, or else from the journal.
pub async fn evidence(
    State(page): SharedPage,
    Path(digest): Path<String>,
    Query(size): Query<EvidenceRequest>,
) -> Fallible<Response> {
    let (mime, file) = match page.timeline.picture(&digest) {
        Some(image) => (image.kind().mime().to_owned(), image.data().clone()),
        None => {
            let stored = page.read_journal(move |journal| journal.artifact(&digest)).await;
            let stored = stored.map_err(|fault| (StatusCode::SERVICE_UNAVAILABLE, fault))?;
            let stored = stored.ok_or_else(|| not_found("it is no longer kept"))?;
            (stored.mime, stored.data.into())
        }
    };
    let (mime, file) = match size.side {
        Some(side) => {
            let frame = Frame::compressed(mime.trim_start_matches("image/"), file);
            (FileFormat::Jpeg.mime().to_owned(), off_thread(move || jpeg(&frame, side)).await?)
        }
        None => (mime, file),
    };
    Ok(([(header::CONTENT_TYPE, mime.as_str()), (header::CACHE_CONTROL, CACHE_FOREVER)], file).into_response())
}

/// The map as a PNG, with the position and yaw of its origin and its size in metres. The PNG's first row is the one
/// at the origin.
pub async fn map(State(page): SharedPage) -> Fallible<Json<Value>> {
    let (place, image) = page.engine.map_picture().await.map_err(not_found)?;
    let mut json = json!(place);
    json["source"] = format!("data:image/png;base64,{}", to_base64(image.data())).into();
    Ok(Json(json))
}

fn jpeg(frame: &Frame, side: u32) -> Fallible<Bytes> {
    let style = Style { format: FileFormat::Jpeg, max_side: side.clamp(SMALLEST_SIDE, LARGEST_SIDE) };
    Ok(render(frame, style).map_err(not_found)?.data().clone())
}

fn not_found(cause: impl ToString) -> (StatusCode, String) {
    (StatusCode::NOT_FOUND, cause.to_string())
}
