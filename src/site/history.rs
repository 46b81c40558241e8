//! A [`RoundLog`] is a round with its results. It gives one [`CheckOutcome`] for each check, as a report shows it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::events::{CheckInfo, CheckResult, CheckStatus, InspectionRound};

/// A round, with what has been found in it.
#[derive(Debug, Clone, Serialize)]
pub struct RoundLog {
    /// The round itself.
    pub round: InspectionRound,
    /// Oldest first. A check has several if the robot stopped at its place more than once.
    pub results: Vec<CheckResult>,
}

/// How one check of a round has turned out.
pub struct CheckOutcome<'a> {
    /// The check, as it was defined when the round began.
    pub check: &'a CheckInfo,
    /// Without a result it is never `ok`, so that a check which was missed or lost does not pass.
    pub status: CheckStatus,
    /// The result that decides the status.
    pub result: Option<&'a CheckResult>,
}

impl RoundLog {
    /// The outcome of one of the round's checks. Of several results, the latest of the weightiest status counts.
    pub fn outcome<'a>(&'a self, check: &'a CheckInfo) -> CheckOutcome<'a> {
        let settled = self.round.statuses.get(&check.name).copied();
        let own = self.results.iter().filter(|result| result.check == check.name);
        let deciding = own.filter(|result| settled.is_none_or(|status| status == result.status));
        let result = deciding.max_by_key(|result| result.status.weight());
        let without_result = settled.filter(|status| *status != CheckStatus::Ok).unwrap_or(CheckStatus::NotVisited);
        CheckOutcome { check, status: result.map_or(without_result, |result| result.status), result }
    }

    /// The outcome of each check: the exceptions first, and otherwise in the site file's order.
    pub fn outcomes(&self) -> Vec<CheckOutcome<'_>> {
        let mut outcomes: Vec<_> = self.round.checks.iter().map(|check| self.outcome(check)).collect();
        outcomes.sort_by_key(|outcome| outcome.status);
        outcomes
    }

    /// The status of each check, by its name.
    pub fn statuses(&self) -> BTreeMap<String, CheckStatus> {
        self.outcomes().iter().map(|outcome| (outcome.check.name.clone(), outcome.status)).collect()
    }

    /// Ends the round. Each check that was missed gets a result of `not_visited`, and those are returned.
    pub fn end(&mut self, ended: Timestamp) -> Vec<CheckResult> {
        self.round.ended = Some(ended);
        let missed = |outcome: &CheckOutcome<'_>| {
            let text = match &outcome.check.place {
                Some(place) => format!("the robot did not come to rest at {place}"),
                None => "it has no place, and nobody asked for it".into(),
            };
            let result = CheckResult::new(outcome.check, CheckStatus::NotVisited, text, ended);
            CheckResult { round: Some(self.round.id.clone()), ..result }
        };
        let is_missed = |outcome: &&CheckOutcome<'_>| outcome.result.is_none() && outcome.status != CheckStatus::Failed;
        let missed: Vec<_> = self.outcomes().iter().filter(is_missed).map(missed).collect();
        self.results.extend(missed.clone());
        self.round.statuses = self.statuses();
        missed
    }

    /// The round as text: a line with its counts, and one for each check.
    pub fn describe(&self) -> String {
        let open = if self.round.ended.is_none() { " (not ended)" } else { "" };
        let heading = format!("Round {}{open}: {}", self.round.id, self.describe_counts());
        let line = |outcome: CheckOutcome<'_>| {
            let text = outcome.text().split_whitespace().collect::<Vec<_>>().join(" ");
            format!("\n  {:11}  {}: {text}", outcome.status.name(), outcome.check.name)
        };
        heading + &self.outcomes().into_iter().map(line).collect::<String>()
    }

    /// Whether the round has ended with every check `ok`. Until its end, any of them may still fail.
    pub fn has_passed(&self) -> bool {
        self.round.ended.is_some() && self.outcomes().iter().all(|outcome| outcome.status == CheckStatus::Ok)
    }

    /// The counts in words, such as "1 failed, 5 ok".
    pub fn describe_counts(&self) -> String {
        let outcomes = self.outcomes();
        let groups = outcomes.chunk_by(|a, b| a.status == b.status);
        groups.map(|group| format!("{} {}", group.len(), group[0].status.words())).collect::<Vec<_>>().join(", ")
    }
}

impl CheckOutcome<'_> {
    /// What was found, in words.
    pub fn text(&self) -> &str {
        self.result.map_or("no result is on record", |result| &result.text)
    }
}
