//! `lookout list`. [`ListCommand`] prints the nodes on the ROS domain, each with a summary of its status. Given the
//! nodes that should be there, it is a check of the whole fleet.

use anyhow::ensure;
use serde_json::json;

use super::connection::EngineConnection;
use super::target::TargetOptions;
use super::terminal;
use crate::events::Status;
use crate::sensors::absolute_topic;

/// The arguments of `lookout list`.
#[derive(clap::Args)]
pub struct ListCommand {
    /// The nodes that should be there, or their namespaces. The command fails if one is missing or unwell
    #[arg(value_name = "NODE")]
    expected: Vec<String>,
    /// Print JSON, a node to a line, with its whole status
    #[arg(long)]
    json: bool,
}

/// A node's name, and its status if it has sent one.
type ListedNode = (String, Option<Status>);

impl ListCommand {
    /// Looks for nodes for a few seconds, and prints a line for each. Given a link, it lists that node alone.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let nodes = if target.link().is_some() {
            ensure!(self.expected.is_empty(), "a link leads to one node, so give either that or names");
            let connection = EngineConnection::open(target, false)?;
            vec![(connection.client.name(), Some(connection.client.status()?))]
        } else {
            list_nodes()?
        };
        #[cfg(feature = "ros")]
        ensure!(!nodes.is_empty() || !self.expected.is_empty(), "no node was found; {}", crate::ros::how_to_start());

        let width = nodes.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
        for (name, status) in &nodes {
            if self.json {
                terminal::json(&json!({"node": name, "status": status}))?;
            } else {
                let state = status.as_ref().map_or_else(|| "not answering".into(), describe);
                terminal::line(&format!("{name:width$}  {}", terminal::brief(&state, 300)))?;
            }
        }
        let faults: Vec<_> = self.expected.iter().filter_map(|expected| fault_of(expected, &nodes)).collect();
        for fault in &faults {
            terminal::note(&terminal::brief(fault, 1000));
        }
        ensure!(faults.is_empty(), "missing or unwell: {} of {}", faults.len(), self.expected.len());
        Ok(())
    }
}

/// The nodes on the domain.
pub fn list_nodes() -> anyhow::Result<Vec<ListedNode>> {
    cfg_select! {
        feature = "ros" => crate::ros::list_nodes(),
        _ => anyhow::bail!(super::target::WITHOUT_ROS),
    }
}

/// What is wrong with a node that should be there, if anything is.
fn fault_of(expected: &str, nodes: &[ListedNode]) -> Option<String> {
    let expected = absolute_topic(expected, "/");
    let in_namespace = absolute_topic("lookout", &expected);
    match nodes.iter().find(|(name, _)| *name == expected || *name == in_namespace) {
        None => Some(format!("{expected} is missing")),
        Some((name, None)) => Some(format!("{name} is not answering")),
        Some((name, Some(status))) => {
            let faults = faults_in(status);
            (!faults.is_empty()).then(|| format!("{name} is unwell: {}", faults.join("; ")))
        }
    }
}

/// All that keeps a node from answering, watching or recording.
fn faults_in(status: &Status) -> Vec<String> {
    let views: Vec<_> = status.cameras.iter().filter(|camera| camera.is_view).collect();
    let mut faults = Vec::from_iter(status.doubt.clone());
    faults.extend(views.is_empty().then(|| "it has no camera".into()));
    match &status.private {
        None => faults.extend(views.iter().filter_map(|camera| camera.stale.clone().or_else(|| camera.doubt.clone()))),
        Some(cause) => faults.extend(status.unlocated.then(|| cause.clone())),
    }
    faults.extend(status.model.fault.clone());
    let blind = status.watches.iter().filter(|watch| watch.blind.is_some());
    faults.extend(blind.map(|watch| format!("watch {} is blind", watch.id)));
    faults.extend(status.watch_faults.iter().cloned());
    faults.extend(status.journal.as_ref().and_then(|journal| journal.fault.clone()));
    faults.extend(status.memory.as_ref().and_then(|memory| memory.fault.clone()));
    faults
}

fn describe(status: &Status) -> String {
    let views = || status.cameras.iter().filter(|camera| camera.is_view);
    let live = views().filter(|camera| camera.stale.is_none()).count();
    let mut parts = vec![format!("cameras: {live} of {} live", views().count())];
    if !status.watches.is_empty() {
        let triggered = status.watches.iter().filter(|watch| watch.triggered).count();
        let blind = status.watches.iter().filter(|watch| watch.blind.is_some()).count();
        parts.push(format!("watches: {} ({triggered} triggered, {blind} blind)", status.watches.len()));
    }
    parts.push(format!("model: {}", status.model.fault.as_ref().unwrap_or(&status.model.name)));
    parts.extend(status.doubt.clone());
    parts.extend(status.private.clone());
    parts.extend(status.version.as_ref().map(|version| format!("version {version}")));
    parts.join("; ")
}
