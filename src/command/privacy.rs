//! `lookout pause`, `lookout resume` and `lookout forget`. The node takes them only through its socket or its page.

use anyhow::ensure;

use super::connection::EngineConnection;
use super::target::TargetOptions;
use super::terminal;
use crate::engine::{ForgetRequest, Query};
use crate::time_spec::TimeSpec;

/// The arguments of `lookout forget`.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
pub struct ForgetCommand {
    /// From this time on, such as 10m (ago), 22:00 or 2026-03-01
    #[arg(long, value_name = "TIME", group = "what", value_parser = checked_time)]
    from: Option<String>,
    /// Up to this time
    #[arg(long, value_name = "TIME", group = "what", value_parser = checked_time)]
    to: Option<String>,
    /// Only what was seen in this place of the site file
    #[arg(long, value_name = "NAME", group = "what")]
    place: Option<String>,
}

/// Pauses the node, or lets it go on.
pub fn set_paused(target: &TargetOptions, is_paused: bool) -> anyhow::Result<()> {
    let answer = EngineConnection::open(target, false)?.answer(Query { pause: Some(is_paused), ..Query::default() })?;
    Ok(terminal::line(&answer.text)?)
}

impl ForgetCommand {
    /// Says what has been deleted. It fails if a file could not be searched.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let forget = Some(ForgetRequest { from: self.from, to: self.to, place: self.place });
        let answer = EngineConnection::open(target, false)?.answer(Query { forget, ..Query::default() })?;
        answer.text.lines().try_for_each(terminal::line)?;
        let json = answer.json.unwrap_or_default();
        ensure!(json["damaged"].as_array().is_some_and(Vec::is_empty), "not all is forgotten");
        Ok(())
    }
}

/// The node resolves the time, by its own clock and zone.
fn checked_time(text: &str) -> Result<String, String> {
    text.parse::<TimeSpec>().map(|_| text.to_owned()).map_err(|error| error.to_string())
}
