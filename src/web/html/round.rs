//! A [`RoundReport`] shows one inspection round, beside the rounds before it. It is rendered for the page, as a file
//! of its own, or as CSV.

use std::io::Write;

use serde_json::{Value, json};

use super::card::{PictureView, time};
use super::round_drawings::{map, trend};
use super::{CARD_STYLE, ROUND_STYLE, render};
use crate::events::{CheckInfo, CheckResult, CheckStatus};
use crate::llm::to_base64;
use crate::site::{CheckOutcome, RoundLog};

/// Finds the file of a picture by its digest.
pub type FileOf<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// One round, with its history.
pub struct RoundReport<'a> {
    /// The round that the report is about.
    pub round: &'a RoundLog,
    /// The rounds before it, oldest first.
    pub earlier: &'a [RoundLog],
    /// Where the pictures and the map come from.
    pub file_of: FileOf<'a>,
}

impl RoundReport<'_> {
    /// The report as a part of the page, which loads the pictures itself.
    #[cfg(feature = "ros")]
    pub fn to_html(&self) -> String {
        render("round.html", &self.values(false))
    }

    /// Writes the report as one HTML file that has its pictures in it. `title` names the robot or the bag.
    pub fn write_html(&self, mut file: impl Write, title: &str) -> std::io::Result<()> {
        let heading = json!({"title": title, "style": CARD_STYLE.to_owned() + ROUND_STYLE, "is_round": true});
        let body = render("round.html", &self.values(true));
        writeln!(file, "{}\n{body}\n</body>\n</html>", render("report.html", &heading))?;
        file.flush()
    }

    /// Writes one row for each check of each round, oldest first.
    pub fn write_csv(&self, file: impl Write) -> csv::Result<()> {
        let mut rows = csv::Writer::from_writer(file);
        rows.write_record(["round", "time", "check", "place", "status", "value", "min", "max", "expect", "text"])?;
        for log in self.rounds() {
            for outcome in log.outcomes() {
                let CheckInfo { name, place, min, max, expect, .. } = outcome.check;
                let time = outcome.result.map_or(log.round.started, |result| result.time);
                let time = time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%FT%T%:z").to_string();
                let value = outcome.result.map(|result| &result.value);
                let row =
                    json!([log.round.id, time, name, place, outcome.status, value, min, max, expect, outcome.text()]);
                rows.write_record(row.as_array().into_iter().flatten().map(cell))?;
            }
        }
        Ok(rows.flush()?)
    }

    fn rounds(&self) -> impl DoubleEndedIterator<Item = &RoundLog> {
        self.earlier.iter().chain([self.round])
    }

    fn values(&self, embeds: bool) -> Value {
        let RoundLog { round, .. } = self.round;
        let outcomes = self.round.outcomes();
        let map_source = round.map.as_ref().and_then(|map| self.data_url(&map.digest, "png"));
        json!({
            "id": round.id,
            "started": time(round.started),
            "ended": round.ended.map(time),
            "has_passed": self.round.has_passed(),
            "counts": self.round.describe_counts(),
            "checks": outcomes.iter().map(|outcome| self.check(outcome, embeds)).collect::<Value>(),
            "map": map(round, &outcomes, map_source),
        })
    }

    fn check(&self, outcome: &CheckOutcome<'_>, embeds: bool) -> Value {
        let check = outcome.check;
        let history: Vec<_> = self.rounds().filter_map(|log| Some((log, same_check_in(log, check)?))).collect();
        let with_picture = |result: &&CheckResult| result.picture.is_some();
        let last = history.iter().rev().skip(1).find_map(|(_, outcome)| outcome.result.filter(with_picture));
        let picture = |result: &CheckResult| {
            let evidence = result.picture.as_ref()?;
            let source = embeds.then(|| self.data_url(&evidence.digest, &evidence.format));
            Some(PictureView { evidence, found: None, embedded: source }.to_html())
        };
        let past = |(log, outcome): &(&RoundLog, CheckOutcome<'_>)| json!({"status": outcome.status, "words": outcome.status.words(), "time": time(log.round.started)});
        json!({
            "name": check.name,
            "place": check.place,
            "ask": check.ask,
            "limits": describe_limits(check),
            "status": outcome.status,
            "words": outcome.status.words(),
            "is_exception": outcome.status != CheckStatus::Ok,
            "text": outcome.text(),
            "time": outcome.result.map(|result| time(result.time)),
            "picture": outcome.result.and_then(picture),
            "last": last.map(|last| json!({"picture": picture(last), "text": last.text})),
            "past": history.iter().map(past).collect::<Value>(),
            "trend": trend(check, history.iter().filter_map(|(_, outcome)| outcome.result)),
        })
    }

    fn data_url(&self, digest: &str, format: &str) -> Option<String> {
        // The format comes from a journal, which may have been copied from anywhere.
        let format = if format == "png" { "png" } else { "jpeg" };
        Some(format!("data:image/{format};base64,{}", to_base64(&(self.file_of)(digest)?)))
    }
}

/// The outcome in another round of the check that has the same name and place.
fn same_check_in<'a>(log: &'a RoundLog, check: &CheckInfo) -> Option<CheckOutcome<'a>> {
    let same = log.round.checks.iter().find(|other| other.name == check.name && other.place == check.place)?;
    Some(log.outcome(same))
}

fn describe_limits(check: &CheckInfo) -> Option<String> {
    match (check.min, check.max, &check.expect) {
        (Some(min), Some(max), _) => Some(format!("It must be from {min} to {max}.")),
        (Some(min), None, _) => Some(format!("It must be at least {min}.")),
        (None, Some(max), _) => Some(format!("It must be at most {max}.")),
        (None, None, expect) => expect.as_ref().map(|expected| format!("It must be {expected}.")),
    }
}

/// A value as a cell. Text that a spreadsheet would run as a formula gets an apostrophe before it.
fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => format!("'{text}"),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
