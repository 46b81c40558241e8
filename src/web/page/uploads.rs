//! Middleware that reads a request's body before its route runs.
//!
//! It limits the size of a body, the time for which it may stall, and the memory that all bodies take together.

use axum::body::{Body, HttpBody as _};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use futures::TryStreamExt as _;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Fallible;
use super::connections::CLIENT_TIMEOUT;
use crate::engine::MAX_QUERY_BYTES;

/// The memory budget of all bodies that are being received or handled, with one permit per byte.
static BODY_BYTES: Semaphore = Semaphore::const_new(4 * MAX_QUERY_BYTES);

/// Reads the whole body, and then runs the route. The body counts against the budget until the route has returned.
pub async fn receive(request: Request, next: Next) -> Fallible<Response> {
    let (head, body) = request.into_parts();
    check_length(body.size_hint().lower())?;
    let stalled = |_| (StatusCode::REQUEST_TIMEOUT, format!("the upload has stalled for {CLIENT_TIMEOUT:?}"));
    let broken = |error| (StatusCode::BAD_REQUEST, format!("the upload has broken off: {error}"));
    let busy = |_| (StatusCode::SERVICE_UNAVAILABLE, "too many large uploads are under way; try again".to_owned());

    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    let mut permits = BODY_BYTES.try_acquire_many(0).map_err(busy)?;
    while let Some(chunk) = timeout(CLIENT_TIMEOUT, chunks.try_next()).await.map_err(stalled)?.map_err(broken)? {
        check_length((bytes.len() + chunk.len()) as u64)?;
        permits.merge(BODY_BYTES.try_acquire_many(chunk.len() as u32).map_err(busy)?);
        bytes.extend_from_slice(&chunk);
    }
    Ok(next.run(Request::from_parts(head, Body::from(bytes))).await)
}

fn check_length(bytes: u64) -> Fallible<()> {
    if bytes > MAX_QUERY_BYTES as u64 {
        let message = format!("the upload is past the limit of {} MiB", MAX_QUERY_BYTES >> 20);
        return Err((StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(())
}
