//! One question or one alert, as HTML.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{markdown, render};
use crate::events::Evidence;
use crate::events::{Alert, AlertKind, EventKind, Summary};
use crate::journal::Record;
use crate::text::rounded;
use crate::time_spec::local_time;
use crate::tools::limits_of_search;

/// What is known of a running query besides its record, which has no deltas and no pictures yet.
#[derive(Clone, Default)]
pub struct QueryProgress {
    /// The text of the current step, so far.
    pub text: String,
    pub evidence: Vec<Evidence>,
}

type Embed<'a> = &'a dyn Fn(&Evidence) -> Option<String>;

/// A record, ready to be written.
pub struct Card<'a> {
    pub record: &'a Record,
    /// Without it, a query that has no ending was cut off.
    pub progress: Option<&'a QueryProgress>,
    /// Gives a picture's data URL. Without it, the page loads the pictures by their digests.
    pub embed: Option<Embed<'a>>,
}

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
    pub fn to_html(&self) -> String {
        match self.record.alert() {
            Some(alert) => render("alert.html", &self.alert(&alert)),
            None => render("query.html", &self.query()),
        }
    }

    fn query(&self) -> Value {
        let ending = self.record.ending();
        let steps = steps(self.record);
        // A direct call of a tool has the query's id. Its result is its answer, and is shown as the step's.
        let call = steps.first().filter(|step| step.call_id == self.record.id);
        let partial = self.progress.map(|progress| markdown::to_html(&progress.text)).unwrap_or_default();
        let mut values = match &ending {
            Some(EventKind::Answer(answer)) if call.is_some() => {
                json!({"state": "answered", "notes": answer.json.as_ref().map(notes_on_search)})
            }
            Some(EventKind::Answer(answer)) if answer.text.starts_with(['{', '[']) && answer.json.is_some() => {
                json!({"state": "answered", "json": serde_json::to_string_pretty(&answer.json).ok()})
            }
            Some(EventKind::Answer(answer)) => json!({"state": "answered", "answer": markdown::to_html(&answer.text)}),
            Some(EventKind::Error(error)) => json!({"state": "failed", "answer": partial, "error": error.message}),
            _ if self.progress.is_some() => json!({"state": "open", "answer": partial}),
            _ => json!({"state": "failed", "error": "No ending is recorded: it was cut off, or had not ended yet."}),
        };
        let summary = ending.as_ref().and_then(EventKind::summary);
        let evidence = summary.map(|summary| &summary.evidence).or(self.progress.map(|progress| &progress.evidence));
        let told = ending.as_ref().and_then(EventKind::response).unwrap_or_default();
        let warnings = summary.into_iter().flat_map(|summary| summary.warnings_not_in(&told));
        values["question"] =
            call.map_or_else(|| self.record.text.clone(), |call| format!("Tool: {}", call.name)).into();
        values["time"] = time(self.record.time);
        values["steps"] = json!(steps);
        values["warnings"] = warnings.collect();
        values["pictures"] = evidence.into_iter().flatten().map(|picture| self.picture(picture, None)).collect();
        values["cost"] = json!(summary.and_then(cost));
        values
    }

    fn alert(&self, alert: &Alert) -> Value {
        let found = (alert.kind == AlertKind::Triggered).then_some(alert.condition.as_str());
        json!({
            "kind": alert.kind,
            "condition": alert.condition,
            "others": alert.describe_other_watches(),
            "text": alert.text,
            "camera": alert.camera,
            "time": time(alert.frame_time.unwrap_or(alert.time)),
            "gap": alert.gap.map(|gap| json!({"from": time(gap.from), "to": gap.to.map(time)})),
            "pictures": alert.evidence.iter().map(|picture| self.picture(picture, found)).collect::<Value>(),
        })
    }

    /// `found` is what an alert saw in it.
    fn picture(&self, evidence: &Evidence, found: Option<&str>) -> String {
        let mark = evidence.mark.as_ref();
        let marked_at = mark.and_then(|mark| {
            let [x, y, _] = mark.point_m?;
            Some(json!({"label": mark.label, "frame": mark.frame, "x": x, "y": y}))
        });
        let likeness = evidence.searched_for.as_ref().map(|text| format!("looks like: {text}"));
        let seen_from = likeness.as_deref().or(found).zip(evidence.pose.as_ref()).map(|(label, pose)| {
            let label = format!("{label} (seen from here)");
            json!({"label": label, "frame": pose.frame, "x": pose.x, "y": pose.y, "is_unconfirmed": likeness.is_some()})
        });
        let place = |frame: &str, x: f64, y: f64| format!("{:.1}, {:.1} in {frame}", rounded(x, 1), rounded(y, 1));
        let values = json!({
            "evidence": evidence,
            "is_embedded": self.embed.is_some(),
            "source": self.embed.and_then(|embed| embed(evidence)),
            "time": evidence.time.map(time),
            "robot_at": evidence.pose.as_ref().map(|pose| place(&pose.frame, pose.x, pose.y)),
            "mark_at": mark.and_then(|mark| Some(place(mark.frame.as_ref()?, mark.point_m?[0], mark.point_m?[1]))),
            "likeness": likeness,
            "on_map": marked_at.or(seen_from).map(|place| place.to_string()),
        });
        render("picture.html", &values)
    }
}

fn time(time: Timestamp) -> Value {
    json!({"exact": time, "local": local_time(time)})
}

fn steps(record: &Record) -> Vec<ToolStep> {
    let mut steps: Vec<ToolStep> = Vec::new();
    for event in record.steps() {
        match event {
            EventKind::ToolCall { call_id, name, arguments } => {
                steps.push(ToolStep { call_id, name, arguments: named(&arguments), result: None, is_error: false });
            }
            EventKind::ToolResult { call_id, text, is_error, .. } => {
                // Some servers give every call the same id.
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

fn notes_on_search(result: &Value) -> Vec<String> {
    let is_empty = result["results"].as_array().is_some_and(Vec::is_empty);
    limits_of_search(result).chain(is_empty.then(|| "no picture was found".into())).collect()
}

fn named(arguments: &Value) -> String {
    match arguments {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("{name}: {value}")).collect::<Vec<_>>().join(", ")
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn cost(summary: &Summary) -> Option<String> {
    (summary.timings.model_ms > 0.0).then(|| format!("{:.1} s, {}", summary.timings.total_ms / 1000.0, summary.usage))
}
