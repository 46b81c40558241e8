//! A [`Card`] renders one question or one alert as HTML, from its [`Record`].
//!
//! The record of a query that is still running is incomplete, so its [`QueryProgress`] supplies the rest.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{markdown, render};
use crate::events::{Alert, AlertKind, Answer, EventKind, Evidence, Located, Summary};
use crate::journal::Record;
use crate::text::rounded;
use crate::time_spec::local_time;
use crate::tools::limits_of_search;

/// What a running query has produced so far that its record lacks: streamed text and pictures.
#[derive(Clone, Default)]
pub struct QueryProgress {
    /// The text of the current step, so far.
    pub text: String,
    /// The pictures that the query has used so far.
    pub evidence: Vec<Evidence>,
}

type EmbedPicture<'a> = &'a dyn Fn(&Evidence) -> Option<String>;

/// A record, with what is needed to render it.
pub struct Card<'a> {
    /// The question or the alert.
    pub record: &'a Record,
    /// The progress of a running query. If this is `None` and the record has no ending, the query is shown as cut off.
    pub progress: Option<&'a QueryProgress>,
    /// Returns a picture's data URL, for a report. If this is `None`, the page loads the pictures by their digests.
    pub embed: Option<EmbedPicture<'a>>,
}

/// One picture of a card or a report.
pub(super) struct PictureView<'a> {
    pub evidence: &'a Evidence,
    /// What to call it on the map, if it belongs there, and whether it is only a search's result that nobody has
    /// judged.
    pub found: Option<(&'a str, bool)>,
    /// In a file, the picture's data URL if it is still kept. It is `None` in the page, which loads pictures itself.
    pub embedded: Option<Option<String>>,
}

/// A tool call together with its result.
#[derive(Serialize)]
struct ToolStep {
    #[serde(skip)]
    call_id: String,
    name: String,
    arguments: String,
    result: Option<String>,
    is_error: bool,
}

impl Card<'_> {
    /// Renders the card.
    pub fn to_html(&self) -> String {
        match self.record.alert() {
            Some(alert) => render("alert.html", &self.alert(&alert)),
            None => render("query.html", &self.query()),
        }
    }

    /// The values for `query.html`.
    fn query(&self) -> Value {
        let ending = self.record.ending();
        let steps = steps(self.record);
        // If the query calls a tool directly, the call has the query's id. The answer is then the tool's result, which
        // the step shows already.
        let direct_call = steps.first().filter(|step| step.call_id == self.record.id);
        let partial = self.progress.map(|progress| markdown::to_html(&progress.text)).unwrap_or_default();
        let mut values = match &ending {
            Some(EventKind::Answer(answer)) if direct_call.is_some() => {
                json!({"state": "answered", "notes": answer.json.as_ref().map(notes_on_search)})
            }
            Some(EventKind::Answer(answer)) if answer.text.starts_with(['{', '[']) && answer.json.is_some() => {
                json!({"state": "answered", "json": serde_json::to_string_pretty(&answer.json).ok()})
            }
            Some(EventKind::Answer(answer)) => {
                let (notice, words) = split_notice(answer);
                json!({"state": "answered", "notice": notice, "answer": markdown::to_html(words)})
            }
            Some(EventKind::Error(error)) => json!({"state": "failed", "answer": partial, "error": error.message}),
            _ if self.progress.is_some() => json!({"state": "open", "answer": partial}),
            _ => json!({"state": "failed", "error": "No ending is recorded: it was cut off, or had not ended yet."}),
        };
        let summary = ending.as_ref().and_then(EventKind::summary);
        let evidence = summary.map(|summary| &summary.evidence).or(self.progress.map(|progress| &progress.evidence));
        let response = ending.as_ref().and_then(EventKind::response).unwrap_or_default();
        let warnings = summary.into_iter().flat_map(|summary| summary.warnings_not_in(&response));
        values["question"] = match direct_call {
            Some(call) if call.name == "find" => describe_search(self.record).into(),
            Some(call) => format!("Tool: {}", call.name).into(),
            None => self.record.text.clone().into(),
        };
        values["time"] = time(self.record.time);
        values["steps"] = json!(steps);
        values["warnings"] = warnings.collect();
        let is_search = direct_call.is_some_and(|call| call.name == "find");
        let label = is_search.then_some(("a past picture", true));
        values["pictures"] = evidence.into_iter().flatten().map(|picture| self.picture(picture, label)).collect();
        values["cost"] = json!(summary.and_then(cost));
        values
    }

    /// The values for `alert.html`.
    fn alert(&self, alert: &Alert) -> Value {
        let found = (alert.kind == AlertKind::Triggered).then_some((alert.condition.as_str(), false));
        json!({
            "kind": alert.kind,
            "condition": alert.condition,
            "others": alert.describe_other_watches(),
            "text": alert.text,
            "camera": alert.camera,
            "place": alert.place.as_ref().map(|place| match alert.place_of {
                Some(Located::Thing) => format!("It is in {place}."),
                _ => format!("The robot was in {place}. Where the thing is could not be measured."),
            }),
            "time": time(alert.frame_time.unwrap_or(alert.time)),
            "gap": alert.gap.map(|gap| json!({"from": time(gap.from), "to": gap.to.map(time)})),
            "pictures": alert.evidence.iter().map(|picture| self.picture(picture, found)).collect::<Value>(),
        })
    }

    fn picture(&self, evidence: &Evidence, found: Option<(&str, bool)>) -> String {
        PictureView { evidence, found, embedded: self.embed.map(|embed| embed(evidence)) }.to_html()
    }
}

impl PictureView<'_> {
    /// Renders the picture with its caption.
    pub fn to_html(&self) -> String {
        let Self { evidence, found, embedded } = self;
        let mark = evidence.mark.as_ref();
        // On the map, a picture is shown at the point that it marks, or else where the robot stood when it was taken.
        let marked_point = mark.and_then(|mark| {
            let [x, y, _] = mark.point_m?;
            Some(json!({"label": mark.label, "frame": mark.frame, "x": x, "y": y}))
        });
        let likeness = evidence.searched_for.as_ref().map(|text| format!("looks like: {text}"));
        let seen_from = likeness.as_deref().map(|label| (label, true)).or(*found).zip(evidence.pose.as_ref()).map(
            |((label, is_unconfirmed), pose)| {
                let label = format!("{label} (seen from here)");
                json!({"label": label, "frame": pose.frame, "x": pose.x, "y": pose.y, "is_unconfirmed": is_unconfirmed})
            },
        );
        let place = |frame: &str, x: f64, y: f64| format!("{:.1}, {:.1} in {frame}", rounded(x, 1), rounded(y, 1));
        let mark_at = mark.and_then(|mark| {
            let [x, y, _] = mark.point_m?;
            Some(place(mark.frame.as_ref()?, x, y))
        });
        let values = json!({
            "evidence": evidence,
            "is_embedded": embedded.is_some(),
            "source": embedded,
            "time": evidence.time.map(time),
            "robot_at": evidence.pose.as_ref().map(|pose| place(&pose.frame, pose.x, pose.y)),
            "mark_at": mark_at,
            "likeness": likeness,
            "on_map": marked_point.or(seen_from).map(|place| place.to_string()),
        });
        render("picture.html", &values)
    }
}

/// A time for the templates.
pub(super) fn time(time: Timestamp) -> Value {
    json!({"exact": time, "local": local_time(time)})
}

fn steps(record: &Record) -> Vec<ToolStep> {
    let mut steps: Vec<ToolStep> = Vec::new();
    for event in record.steps() {
        match event {
            EventKind::ToolCall { call_id, name, arguments } => {
                steps.push(ToolStep {
                    call_id,
                    name,
                    arguments: describe_arguments(&arguments),
                    result: None,
                    is_error: false,
                });
            }
            EventKind::ToolResult { call_id, text, is_error, .. } => {
                // Some servers give every call the same id, so take the first such call that has no result yet.
                let Some(step) = steps.iter_mut().find(|step| step.call_id == call_id && step.result.is_none()) else {
                    continue;
                };
                step.result = Some(text.parse::<Value>().map_or(text, |json| format!("{json:#}")));
                step.is_error = is_error;
            }
            _ => {}
        }
    }
    steps
}

/// Takes lookout's own notice off the start of an answer, so that it is not read as the model's words.
fn split_notice(answer: &Answer) -> (Option<&str>, &str) {
    let split = answer.text.strip_prefix('[').and_then(|text| text.split_once("]\n"));
    match split.filter(|(notice, _)| answer.summary.warnings.iter().any(|warning| notice.contains(warning))) {
        Some((notice, words)) => (Some(notice), words),
        None => (None, &answer.text),
    }
}

/// The heading of a direct call of `find`.
fn describe_search(record: &Record) -> String {
    let text = record.events.iter().find_map(|event| event["arguments"]["text"].as_str());
    match text.filter(|text| !text.trim().is_empty()) {
        Some(text) => format!("Pictures that look like “{text}”"),
        None => "Pictures from that time".into(),
    }
}

fn notes_on_search(result: &Value) -> Vec<String> {
    let is_empty = result["results"].as_array().is_some_and(Vec::is_empty);
    limits_of_search(result).chain(is_empty.then(|| "no picture was found".into())).collect()
}

fn describe_arguments(arguments: &Value) -> String {
    match arguments {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join(", ")
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The time and the tokens that a query took. It is `None` if the query called no model.
fn cost(summary: &Summary) -> Option<String> {
    (summary.timings.model_ms > 0.0).then(|| format!("{:.1} s, {}", summary.timings.total_ms / 1000.0, summary.usage))
}
