//! `lookout log`. It reads the journal's file, so it needs no running node.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use lookout::config::{NodeContext, data_folder};
use lookout::events::{Alert, Event, EventKind};
use lookout::journal::{self, JournalReader, Record};
use lookout::time_spec::local_time;
use serde::Deserialize;

use crate::terminal::{self, brief};
use crate::{ask, watch};

#[derive(clap::Args)]
pub struct Log {
    /// Show this query, watch or tool call in full
    id: Option<String>,
    /// How many of the latest to list
    #[arg(short = 'n', long, default_value_t = 20)]
    count: u32,
    /// Save its pictures and recordings in this folder
    #[arg(long, value_name = "DIR", requires = "id")]
    save: Option<PathBuf>,
    /// Print JSON, a record to a line
    #[arg(long)]
    json: bool,
    /// Read this journal, such as one copied from a robot
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
}

impl Log {
    pub fn run(self, node: &str) -> anyhow::Result<()> {
        let path = self.file.unwrap_or_else(|| data_folder(NodeContext::named(node)).join(journal::FILE_NAME));
        let reader = JournalReader::open(&path)
            .context("cannot read the journal (its place follows --node, ROS_HOME and ROS_DOMAIN_ID)")?;
        let records = match &self.id {
            Some(id) => reader.find(id)?,
            None => reader.latest(self.count)?,
        };
        ensure!(self.id.is_none() || !records.is_empty(), "the journal has no query, watch or tool call with that id");
        for record in &records {
            match (self.json, &self.id) {
                (true, _) => terminal::json(record)?,
                (false, None) => terminal::line(&summary(record))?,
                (false, Some(_)) => details(record).iter().try_for_each(|line| terminal::line(line))?,
            }
        }
        if let (Some(id), Some(folder)) = (&self.id, &self.save) {
            for (record, artifact) in reader.artifacts(id)? {
                // Picture ids start again with each run of the node. A copied journal could hold any name.
                terminal::save(folder, &format!("{record}-{}", artifact.name.replace('/', "_")), &artifact.data)?;
            }
        }
        Ok(())
    }
}

fn events(record: &Record) -> impl Iterator<Item = EventKind> {
    record.events.iter().filter_map(|json| Event::deserialize(json).ok()).map(|event| event.kind)
}

fn alert(record: &Record) -> Option<Alert> {
    Alert::deserialize(record.events.first()?).ok()
}

fn summary(record: &Record) -> String {
    let outcome = alert(record)
        .map(|alert| alert.kind.name().to_owned())
        .or_else(|| events(record).find_map(|event| event.response()));
    let outcome = brief(outcome.as_deref().unwrap_or("(not ended)"), 60);
    format!("{}  {:12}  {}  →  {outcome}", local_time(record.time), brief(&record.id, 128), brief(&record.text, 50))
}

fn details(record: &Record) -> Vec<String> {
    if let Some(alert) = alert(record) {
        return [watch::describe(&alert)]
            .into_iter()
            .chain(alert.evidence.iter().map(|picture| format!("  saw {}", picture.caption)))
            .collect();
    }
    if record.kind == "check" {
        let usage = record.events.first().map(|event| event["usage"].to_string());
        return vec![format!("{}  checked    {}", local_time(record.time), usage.unwrap_or_default())];
    }
    let mut lines = vec![format!("{}  {}", local_time(record.time), record.text)];
    for event in events(record) {
        if let EventKind::ToolCall { call_id, .. } = &event {
            lines.push(format!("  call {call_id}"));
        }
        lines.extend(ask::describe_step(&event, 10_000));
        if let Some(summary) = event.summary() {
            lines.extend(summary.evidence.iter().map(|picture| format!("  saw {}", picture.caption)));
            lines.extend(summary.warnings.iter().map(|warning| format!("  warning: {warning}")));
            lines.push(format!("  {:.0} ms, {}", summary.timings.total_ms, summary.usage));
        }
        lines.extend(event.response());
    }
    lines
}
