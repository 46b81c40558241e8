//! Renders the journal's records as HTML.
//!
//! - `card` renders one question or one alert as a `Card`. The operator's page shows cards as they change.
//! - `report` has [`write_report`], which puts cards in one self-contained file.
//! - `round` has [`RoundReport`], the report of an inspection round. `round_drawings` lays out its charts and its map.
//! - `markdown` converts a model's answer to safe HTML. That is the only markup that the templates insert as it is;
//!   they escape all other values.

pub(crate) mod card;
mod markdown;
mod report;
mod round;
pub(crate) mod round_drawings;

use std::sync::LazyLock;

use minijinja::Environment;
use minijinja::value::Serde;
use serde::Serialize;

pub use report::write_report;
pub(crate) use round::{FileOf, RoundReport};

/// The styles of cards, for the page and the report.
pub(crate) const CARD_STYLE: &str = include_str!("cards.css");
/// The styles of a round's report, likewise.
pub(crate) const ROUND_STYLE: &str = include_str!("round.css");
/// How many rounds a report's charts go back.
pub(crate) const DEFAULT_HISTORY: usize = 30;

static TEMPLATES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut templates = Environment::new();
    // The names must end in `.html`, as that is what makes minijinja escape the values.
    for (name, source) in [
        ("query.html", include_str!("query.html")),
        ("alert.html", include_str!("alert.html")),
        ("picture.html", include_str!("picture.html")),
        ("round.html", include_str!("round.html")),
        ("report.html", include_str!("report.html")),
    ] {
        templates.add_template(name, source).expect("the templates are part of the program");
    }
    templates
});

fn render(template: &str, values: &impl Serialize) -> String {
    let html = TEMPLATES.get_template(template).and_then(|template| template.render(Serde(values)));
    html.expect("the templates are part of the program")
}
