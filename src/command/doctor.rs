//! `lookout doctor`. It checks that the node can be reached or the bag opened, and then asks the engine to check its
//! own cameras and model. Each finding is a [`Diagnosis`].

use anyhow::ensure;

use super::connection::{EngineConnection, Interrupted};
use super::target::TargetOptions;
use super::{ask, terminal};
use crate::engine::{Diagnosis, Level, Query};

/// Prints each finding, and fails if any check has failed. With `test_alert`, the node also posts to its webhook.
pub fn run(target: &TargetOptions, test_alert: bool) -> anyhow::Result<()> {
    let findings = match examine(target, test_alert) {
        Ok(findings) => findings,
        Err(error) if error.is::<Interrupted>() => return Err(error),
        Err(error) => vec![Diagnosis::new("node", Level::Fail, format!("{error:#}"))],
    };
    for finding in &findings {
        terminal::line(&finding.to_string())?;
    }
    let failed = findings.iter().filter(|finding| finding.level == Level::Fail).count();
    ensure!(failed == 0, "{failed} of the checks failed");
    Ok(())
}

/// Connects, prints that this has worked, and returns the bag's notes and the engine's findings.
fn examine(target: &TargetOptions, test_alert: bool) -> anyhow::Result<Vec<Diagnosis>> {
    let connection = EngineConnection::open(target, false)?;
    let (subject, state) = if connection.bag.is_some() { ("bag", "opens") } else { ("node", "is running") };
    let state = match connection.client.status()?.middleware {
        Some(middleware) => format!("{state}, on {middleware}"),
        None => state.to_owned(),
    };
    terminal::line(&Diagnosis::new(subject, Level::Ok, format!("{} {state}", connection.client.name())).to_string())?;
    let check = |query| -> anyhow::Result<Vec<Diagnosis>> {
        let ending = connection.run(connection.client.ask(query))?;
        Ok(serde_json::from_value(ask::outcome(ending)?.unwrap_or_default())?)
    };
    let mut findings = check(Query { doctor: Some(true), ..Query::default() })?;
    if test_alert {
        findings.extend(check(Query { test_alert: Some(true), ..Query::default() })?);
    }
    let notes = connection.bag.iter().flat_map(|bag| bag.notes()).map(|note| Diagnosis::new("bag", Level::Warn, note));
    Ok(notes.chain(findings).collect())
}
