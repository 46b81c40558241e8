//! The routes that give pictures. Each is made only when a browser asks, which it does only for what is in view.

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Fallible, SiteState};
use crate::frame::{FileFormat, Frame};
use crate::tools::{Style, off_thread, render};

const SMALLEST_SIDE: u32 = 160;
const LARGEST_SIDE: u32 = 1920;
/// A digest names one file for good.
const KEEP_FOR_GOOD: &str = "private, max-age=31536000, immutable";

#[derive(Deserialize)]
pub struct CameraRequest {
    topic: String,
    side: u32,
    /// Whether the operator can point at it.
    #[serde(default)]
    hold: bool,
}

#[derive(Deserialize)]
pub struct Size {
    /// Without it, the file is the one that the model got.
    side: Option<u32>,
}

/// A camera's newest frame, live or not. The headers give its age, and the id under which it is held.
pub async fn camera(State(page): SiteState, Query(view): Query<CameraRequest>) -> Fallible<Response> {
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

pub async fn evidence(
    State(page): SiteState,
    Path(digest): Path<String>,
    Query(size): Query<Size>,
) -> Fallible<Response> {
    let (mime, file) = match page.timeline.picture(&digest) {
        Some(image) => (image.kind().mime().to_owned(), image.data().clone()),
        None => {
            let stored = page.read_journal(move |journal| journal.artifact(&digest)).await;
            let stored = stored.map_err(|fault| (StatusCode::SERVICE_UNAVAILABLE, fault))?;
            stored.map(|stored| (stored.mime, stored.data.into())).ok_or_else(|| not_found("it is no longer kept"))?
        }
    };
    let (mime, file) = match size.side {
        Some(side) => {
            let frame = Frame::compressed(mime.trim_start_matches("image/"), file);
            (FileFormat::Jpeg.mime().to_owned(), off_thread(move || jpeg(&frame, side)).await?)
        }
        None => (mime, file),
    };
    Ok(([(header::CONTENT_TYPE, mime.as_str()), (header::CACHE_CONTROL, KEEP_FOR_GOOD)], file).into_response())
}

/// The map, with where its first cell lies and how it is turned. Its first row is the one at that corner.
pub async fn map(State(page): SiteState) -> Fallible<Json<Value>> {
    let map = page.engine.map().await.map_err(not_found)?;
    let (_, yaw, corner) = map.origin.to_scale_angle_translation();
    let mut json = json!({
        "frame": map.header.frame_id,
        "x": corner.x,
        "y": corner.y,
        "yaw_deg": yaw.to_degrees(),
        "width": f64::from(map.size.0) * map.resolution,
        "height": f64::from(map.size.1) * map.resolution,
    });
    let file = off_thread(move || map.overview().map(|pixels| pixels.encode(FileFormat::Png))).await;
    json["source"] = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(file.map_err(not_found)?)).into();
    Ok(Json(json))
}

fn jpeg(frame: &Frame, side: u32) -> Fallible<Bytes> {
    let style = Style { format: FileFormat::Jpeg, max_side: side.clamp(SMALLEST_SIDE, LARGEST_SIDE) };
    Ok(render(frame, style).map_err(not_found)?.data().clone())
}

fn not_found(cause: impl ToString) -> (StatusCode, String) {
    (StatusCode::NOT_FOUND, cause.to_string())
}
