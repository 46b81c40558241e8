//! The routes that serve the page's markup, styles and scripts. The files of `static/` are compiled into the program.

use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use minijinja::{Environment, context};
use serde_json::{Value, json};

use super::{Fallible, SharedPage};
use crate::web::html::{CARD_STYLE, ROUND_STYLE};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("static/", $name)))),*] };
}

/// The name and the source of each script.
const SCRIPTS: &[(&str, &str)] = files![
    "api.js",
    "attachments.js",
    "camera-names.js",
    "cameras.js",
    "cards.js",
    "chat.js",
    "composer.js",
    "dialogs.js",
    "dom.js",
    "header.js",
    "large-view.js",
    "live-picture.js",
    "main.js",
    "map.js",
    "notify.js",
    "pictures.js",
    "problems.js",
    "rounds.js",
    "search.js",
    "ticker.js",
    "watch-order.js",
    "watches.js",
];

/// The page itself, with its styles inline.
pub async fn index(State(page): SharedPage) -> Html<String> {
    // Requests for scripts need the token too. An `import` cannot send a header, so an import map adds it to each URL.
    let token = page.guard.token();
    let with_token =
        |(name, _): &(&str, &str)| (format!("./page/{name}"), json!(format!("./page/{name}?token={token}")));
    let imports = json!({"imports": Value::Object(SCRIPTS.iter().map(with_token).collect())});
    let values = context! {
        node => page.node.as_str(),
        nonce => page.guard.nonce.as_str(),
        imports => imports.to_string(),
        style => [CARD_STYLE, ROUND_STYLE, include_str!("static/page.css")].concat(),
    };
    let html = Environment::new().render_named_str("index.html", include_str!("static/index.html"), values);
    Html(html.expect("the template is part of the program"))
}

/// One of the [`SCRIPTS`].
pub async fn script(Path(name): Path<String>) -> Fallible<Response> {
    let script = SCRIPTS.iter().find(|(known, _)| *known == name);
    let (_, source) = script.ok_or((StatusCode::NOT_FOUND, "There is no such script.".into()))?;
    Ok(([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], *source).into_response())
}
