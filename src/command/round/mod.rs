//! `lookout round`. [`RoundCommand`] starts or ends an inspection round, or reports one.
//!
//! A report is made from the journal's file, so it needs no running node. `recorded` runs the rounds of a bag instead.

mod recorded;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use serde_json::json;

use super::connection::EngineConnection;
use super::files::write_file;
use super::target::TargetOptions;
use super::{log, terminal};
use crate::engine::{Query, RoundStep};
use crate::site::RoundLog;
use crate::web::html::{DEFAULT_HISTORY, FileOf, RoundReport};
use recorded::Laps;

/// The subcommands of `lookout round`.
#[derive(clap::Subcommand)]
pub enum RoundCommand {
    /// Start a round, and end any that is open. Checks then run wherever the robot comes to rest
    Start,
    /// End the round. It fails unless every check is ok
    End,
    /// Report a round from the journal, or run the checks on a bag and report that
    Report(ReportCommand),
}

/// The arguments of `lookout round report`.
#[derive(clap::Args)]
pub struct ReportCommand {
    /// The round's id, or how that begins, such as a date [default: the latest]
    #[arg(conflicts_with = "bag")]
    id: Option<String>,
    /// Write one HTML file with the exceptions, the pictures, the values over time and a map
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write a row for each check of this round, and of those before it
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Print JSON Lines, a round to a line
    #[arg(long)]
    json: bool,
    /// How many rounds the charts and the CSV have
    #[arg(long, value_name = "COUNT", default_value_t = DEFAULT_HISTORY)]
    rounds: usize,
    /// Read this journal, such as one copied from a robot
    #[arg(long, value_name = "PATH", conflicts_with = "bag")]
    file: Option<PathBuf>,
    #[command(flatten)]
    laps: Laps,
}

impl RoundCommand {
    /// Does what the subcommand says.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let step = match self {
            Self::Start => RoundStep::Start,
            Self::End => RoundStep::End,
            Self::Report(report) => return report.run(target),
        };
        ensure!(target.bag.is_none(), "on a bag, `lookout round report` runs the whole round");
        let answer = EngineConnection::open(target, false)?.answer(Query { round: Some(step), ..Query::default() })?;
        answer.text.lines().try_for_each(terminal::line)?;
        ensure!(answer.json.unwrap_or_default()["passed"] != false, "the round has not passed");
        Ok(())
    }
}

impl ReportCommand {
    fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        if let Some((bag, path)) = target.open_bag()?.zip(target.bag.as_ref()) {
            let (rounds, files) = self.laps.run(target, &bag, |log| self.print(log))?;
            let title = path.file_name().unwrap_or_default().to_string_lossy();
            return self.write(&rounds, &|digest| files.get(digest).map(|file| file.to_vec()), &title);
        }
        let (path, journal) = log::open_journal(self.file.as_deref(), target)?;
        let rounds = journal.rounds(self.rounds.max(1), self.id.as_deref())?;
        self.print(rounds.last().context(match self.id {
            Some(_) => "the journal has no round with that id",
            None => "the journal has no round; `lookout round start` starts one",
        })?)?;
        for file in self.html.iter().chain(&self.csv) {
            ensure!(file.canonicalize().ok() != Some(path.canonicalize()?), "{} is the journal itself", file.display());
        }
        self.write(&rounds, &|digest| Some(journal.artifact(digest).ok()??.data), &log::source_name(&path))
    }

    fn print(&self, log: &RoundLog) -> anyhow::Result<()> {
        if self.json {
            let RoundLog { round, results } = log;
            let (passed, checks) = (log.has_passed(), log.statuses());
            return terminal::json(&json!({
                "round": round.id, "started": round.started, "ended": round.ended,
                "passed": passed, "checks": checks, "results": results,
            }));
        }
        Ok(log.describe().lines().try_for_each(terminal::line)?)
    }

    /// Writes the files that were asked for, about the last of these rounds.
    fn write(&self, rounds: &[RoundLog], file_of: FileOf<'_>, title: &str) -> anyhow::Result<()> {
        let Some((round, earlier)) = rounds.split_last() else { return Ok(()) };
        let report = RoundReport { round, earlier, file_of };
        if let Some(path) = &self.html {
            write_file(path, |file| Ok(report.write_html(file, title)?))?;
        }
        if let Some(path) = &self.csv {
            write_file(path, |file| Ok(report.write_csv(file)?))?;
        }
        Ok(())
    }
}
