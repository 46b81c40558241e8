//! [`BagReport`], the option `--html` of `ask`, `find` and `watch` on a bag.
//!
//! The bag's engine gets a journal in a temporary folder, and the report is that journal's.

use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::files::write_file;
use super::target::TargetOptions;
use crate::journal::{self, Filter, JournalReader};
use crate::web::html::write_report;

/// Where to write the report, if anywhere.
#[derive(Clone, clap::Args)]
pub struct BagReport {
    /// With --bag, also write one HTML file with the result and its pictures
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl BagReport {
    /// Runs a subcommand, and reports what it did, even if it failed.
    pub fn around(
        &self,
        target: &TargetOptions,
        run: impl FnOnce(&TargetOptions) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Some(file) = &self.html else { return run(target) };
        let bag =
            target.bag.as_ref().context("--html goes with --bag; for a node, `lookout log --html` writes a report")?;
        let is_the_bag = file.canonicalize().is_ok_and(|file| bag.canonicalize().is_ok_and(|bag| file == bag));
        ensure!(!is_the_bag, "{} is the bag itself", file.display());
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(journal::FILE_NAME);
        let mut target = target.clone();
        target.journal = Some(path.clone());
        let outcome = run(&target);
        // If the engine did not even start, there is nothing to report.
        let journal = match JournalReader::open(&path) {
            Ok(journal) => journal,
            Err(error) => return outcome.and(Err(error.into())),
        };
        let name = bag.file_name().unwrap_or_default().to_string_lossy();
        let title = match &outcome {
            Ok(()) => name.into_owned(),
            Err(error) => format!("{name} (incomplete: {error:#})"),
        };
        let selection = journal.selection(&Filter::default(), None)?;
        let totals = journal.totals(&Filter::default())?;
        write_file(file, |file| write_report(file, &journal, &selection, &totals, &title))?;
        outcome
    }
}
