//! The route through which the `lookout` command connects with the page's link.

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use hyper_util::rt::TokioIo;

use super::{Fallible, SharedPage};
use crate::client::LocalEngine;
use crate::direct::{PROTOCOL, serve_client};

/// Upgrades the request to a direct connection, which lasts only as long as its token is the current one.
pub async fn connect(State(page): SharedPage, mut request: Request) -> Fallible<impl IntoResponse> {
    if request.headers().get(header::UPGRADE).is_none_or(|protocol| protocol != PROTOCOL) {
        return Err((StatusCode::UPGRADE_REQUIRED, format!("this route is for the lookout command, in {PROTOCOL}")));
    }
    let upgrade = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        if let Ok(stream) = upgrade.await {
            let engine = LocalEngine { name: page.node.clone(), engine: page.engine.clone() };
            serve_client(TokioIo::new(stream), engine, move || page.guard.check(&request).is_ok()).await;
        }
    });
    Ok((StatusCode::SWITCHING_PROTOCOLS, [(header::CONNECTION, "upgrade"), (header::UPGRADE, PROTOCOL)]))
}
