//! `lookout log`. [`LogCommand`] prints the journal's records, or writes them to an HTML report.
//!
//! It reads the journal's file directly, so it needs no running node.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::target::{TargetOptions, node_of_folder};
use super::terminal::{self, brief};
use super::{ask, files, watch};
use crate::config::{NodeContext, data_folder};
use crate::events::EventKind;
use crate::journal::{self, Filter, JournalReader, Record, RecordKind, Selection, Totals};
use crate::time_spec::{TimeSpec, local_time};
use crate::web::html::write_report;

const DEFAULT_COUNT: usize = 20;

/// The arguments of `lookout log`.
#[derive(clap::Args)]
pub struct LogCommand {
    /// Show this query, watch or tool call in full
    #[arg(conflicts_with_all = ["from", "to", "conversation", "text"])]
    id: Option<String>,
    /// Only from this time on, such as 8h (ago), 22:00 or 2026-03-01
    #[arg(long, value_name = "TIME")]
    from: Option<TimeSpec>,
    /// Only up to this time
    #[arg(long, value_name = "TIME")]
    to: Option<TimeSpec>,
    /// Only the questions of this conversation
    #[arg(long, value_name = "NAME")]
    conversation: Option<String>,
    /// Only those with these words in the question, the answer or the alert
    #[arg(long, value_name = "WORDS")]
    text: Option<String>,
    /// How many of the latest to take [default: 20, or all with a filter, --html or --usage]
    #[arg(short = 'n', long)]
    count: Option<usize>,
    /// Write one HTML file with each answer, picture, time and place
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    html: Option<PathBuf>,
    /// Print JSON Lines, a record to a line
    #[arg(long)]
    json: bool,
    /// Print only the calls and the tokens, for each model and each use
    #[arg(long, conflicts_with = "html")]
    usage: bool,
    /// Save the pictures and recordings of that id in this folder
    #[arg(long, value_name = "DIR", requires = "id")]
    save: Option<PathBuf>,
    /// Read this journal, such as one copied from a robot
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
}

impl LogCommand {
    /// Prints or reports the chosen records, followed by their totals.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let (path, reader) = open_journal(self.file.as_deref(), target)?;
        let filter = self.filter()?;
        let selection = match &self.id {
            Some(id) => reader.selection_by_id(id)?,
            None => reader.selection(&filter, self.count())?,
        };
        let mut totals = Totals::default();
        for record in selection.records() {
            let record = record?;
            if !self.json || self.usage {
                totals.add(&record);
            }
            if self.html.is_none() && !self.usage {
                self.print(&record)?;
            }
        }
        if self.id.is_some() {
            ensure!(selection.records().next().is_some(), "the journal has no query, watch or tool call with that id");
        } else if !self.json || self.usage {
            self.add_checks(&reader, filter, &mut totals)?;
        }

        if let Some(file) = &self.html {
            self.report(file, &path, &reader, &selection, &totals)?;
        }
        for cost in totals.costs() {
            match (self.usage, self.json) {
                (true, true) => terminal::json(&cost)?,
                (true, false) => terminal::line(&cost.to_string())?,
                (false, _) => terminal::note(&cost.to_string()),
            }
        }
        if !self.json {
            terminal::note(&totals.to_string());
        }
        if let (Some(id), Some(folder)) = (&self.id, &self.save) {
            for (record, artifact) in reader.artifacts(id)? {
                // The record's number keeps the names apart, as picture ids in older journals repeat between runs.
                // Slashes are replaced so that a name in a copied journal cannot lead outside the folder.
                files::save(folder, &format!("{record}-{}", artifact.name.replace('/', "_")), &artifact.data)?;
            }
        }
        Ok(())
    }

    fn filter(&self) -> anyhow::Result<Filter> {
        let (from, to) = TimeSpec::interval(self.from, self.to, None, jiff::Timestamp::now());
        ensure!(from.zip(to).is_none_or(|(from, to)| from <= to), "--from is later than --to");
        Ok(Filter { from, to, conversation: self.conversation.clone(), text: self.text.clone(), ..Filter::default() })
    }

    /// How many of the latest records to take, or `None` for all.
    fn count(&self) -> Option<usize> {
        let has_filter = self.from.or(self.to).is_some() || self.conversation.is_some() || self.text.is_some();
        self.count.or((self.html.is_none() && !self.usage && !has_filter).then_some(DEFAULT_COUNT))
    }

    /// Counts the checks (a watch's calls to the model) of the period that is shown. They are not listed themselves.
    fn add_checks(&self, reader: &JournalReader, filter: Filter, totals: &mut Totals) -> anyhow::Result<()> {
        // A check has neither words nor a conversation, so it matches no search for them.
        if filter.conversation.is_some() || filter.text.as_ref().is_some_and(|text| !text.trim().is_empty()) {
            return Ok(());
        }
        let is_cut_short = self.count().is_some_and(|count| totals.count() == count as u64);
        let from = totals.period().filter(|_| is_cut_short).map(|(oldest, _)| oldest).or(filter.from);
        for check in reader.selection(&Filter { kind: Some(RecordKind::Check), from, ..filter }, None)?.records() {
            totals.add(&check?);
        }
        Ok(())
    }

    fn print(&self, record: &Record) -> anyhow::Result<()> {
        if self.json {
            return terminal::json(record);
        }
        let lines = if self.id.is_some() { details(record) } else { vec![summary(record)] };
        for line in &lines {
            terminal::line(line)?;
        }
        Ok(())
    }

    fn report(
        &self,
        file: &Path,
        journal: &Path,
        reader: &JournalReader,
        selection: &Selection<'_>,
        totals: &Totals,
    ) -> anyhow::Result<()> {
        ensure!(
            file.canonicalize().ok() != Some(journal.canonicalize()?),
            "cannot write {}: that is the journal itself",
            file.display()
        );
        let mut title = vec![source_name(journal)];
        title.extend(self.id.clone());
        title.extend(self.conversation.as_ref().map(|name| format!("conversation {name}")));
        title.extend(self.text.as_ref().map(|words| format!("with “{words}”")));
        files::write_file(file, |file| write_report(file, reader, selection, totals, &title.join(", ")))
    }
}

/// Opens the journal in `file`, or else the node's. Returns its path too.
pub fn open_journal(file: Option<&Path>, target: &TargetOptions) -> anyhow::Result<(PathBuf, JournalReader)> {
    let path = file.map_or_else(|| journal_of(target), |file| Ok(file.to_owned()))?;
    let hint = if file.is_some() { "" } else { " (its path depends on --node, ROS_HOME and ROS_DOMAIN_ID)" };
    let reader = JournalReader::open(&path).with_context(|| format!("cannot read the journal{hint}"))?;
    Ok((path, reader))
}

/// The path of the journal to read. If several nodes have one and the user has named none, the default node's is used.
fn journal_of(target: &TargetOptions) -> anyhow::Result<PathBuf> {
    let default = data_folder(NodeContext::named(&target.node())).join(journal::FILE_NAME);
    match target.folder_with(journal::FILE_NAME) {
        Err(advice) if default.exists() => {
            terminal::warn(&format!("this is the journal of {}; {advice}", target.node()));
            Ok(default)
        }
        folder => Ok(folder?.join(journal::FILE_NAME)),
    }
}

/// The name of the node that wrote this journal. For a file outside the data folders, it is the file's name.
pub fn source_name(journal: &Path) -> String {
    let node = journal.parent().and_then(node_of_folder);
    node.unwrap_or_else(|| journal.file_name().unwrap_or_default().to_string_lossy().into())
}

/// A record in one line, for the list.
fn summary(record: &Record) -> String {
    let outcome = match record.alert() {
        Some(alert) => Some(alert.kind.name().to_owned()),
        None => record.steps().find_map(|event| event.response()),
    };
    let outcome = brief(outcome.as_deref().unwrap_or("(not ended)"), 60);
    format!("{}  {:12}  {}  →  {outcome}", local_time(record.time), brief(&record.id, 128), brief(&record.text, 50))
}

/// A record in full, for when the user has given its id.
fn details(record: &Record) -> Vec<String> {
    if let Some(alert) = record.alert() {
        return [watch::describe_alert(&alert)]
            .into_iter()
            .chain(alert.evidence.iter().map(|picture| format!("  saw {}", picture.caption)))
            .collect();
    }
    let replies = || record.replies.iter().map(|reply| format!("  model: {}", brief(reply, 10_000)));
    if record.kind == RecordKind::Check {
        let usage = record.events.first().map(|event| event["usage"].to_string());
        let heading = format!("{}  checked    {}", local_time(record.time), usage.unwrap_or_default());
        return [heading].into_iter().chain(replies()).collect();
    }
    let mut lines = vec![format!("{}  {}", local_time(record.time), record.text)];
    for event in record.steps() {
        if let EventKind::ToolCall { call_id, .. } = &event {
            lines.push(format!("  call {call_id}"));
        }
        lines.extend(ask::describe_step(&event, 10_000));
        if let Some(summary) = event.summary() {
            lines.extend(replies());
            lines.extend(summary.evidence.iter().map(|picture| format!("  saw {}", picture.caption)));
            lines.extend(summary.warnings.iter().map(|warning| format!("  warning: {warning}")));
            lines.push(format!("  {:.0} ms, {}", summary.timings.total_ms, summary.usage));
        }
        lines.extend(event.response());
    }
    if record.ending().is_none() {
        lines.push("(not ended)".into());
    }
    lines
}
