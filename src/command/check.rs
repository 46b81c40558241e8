//! `lookout check`. [`CheckCommand`] runs one check of the site file, and succeeds only if that is `ok`.

use std::path::PathBuf;

use anyhow::ensure;

use super::connection::EngineConnection;
use super::target::TargetOptions;
use super::{ask, terminal};
use crate::engine::Query;
use crate::events::{CheckResult, CheckStatus};

/// The arguments of `lookout check`.
#[derive(clap::Args)]
pub struct CheckCommand {
    /// The check's name in the site file
    name: String,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Save the pictures that the model saw in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
}

impl CheckCommand {
    /// Prints the result.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let connection = EngineConnection::open(target, self.save.is_some())?;
        let mut query = connection.client.send(Query { check: Some(self.name), ..Query::default() })?;
        let answer = ask::answer_of(connection.run(query.ending())?)?;
        let result: CheckResult = serde_json::from_value(answer.json.unwrap_or_default())?;
        if self.json {
            terminal::json(&result)?
        } else {
            terminal::line(&result.describe())?
        }
        if let Some(folder) = &self.save {
            connection.save(&mut query, &result.evidence, folder)?;
        }
        ensure!(result.status == CheckStatus::Ok, "the check has not passed");
        Ok(())
    }
}
