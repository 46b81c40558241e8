//! `lookout list`. [`ListCommand`] prints the nodes on the ROS domain, each with a summary of its status.

use serde_json::json;

use super::connection::EngineConnection;
use super::target::TargetOptions;
use super::terminal;
use crate::events::Status;
#[cfg(feature = "ros")]
use crate::ros::list_nodes;

/// The arguments of `lookout list`.
#[derive(clap::Args)]
pub struct ListCommand {
    /// Print JSON, a node to a line, with its whole status
    #[arg(long)]
    json: bool,
}

impl ListCommand {
    /// Looks for nodes for a few seconds, and prints a line for each. Given a link, it lists that node alone.
    pub fn run(self, target: &TargetOptions) -> anyhow::Result<()> {
        let nodes = if target.link().is_some() {
            let connection = EngineConnection::open(target, false)?;
            vec![(connection.client.name(), Some(connection.client.status()?))]
        } else {
            list_nodes()?
        };
        let width = nodes.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
        for (name, status) in nodes {
            if self.json {
                terminal::json(&json!({"node": name, "status": status}))?;
            } else {
                let state = status.map_or_else(|| "not answering".into(), |status| describe(&status));
                terminal::line(&format!("{name:width$}  {}", terminal::brief(&state, 300)))?;
            }
        }
        Ok(())
    }
}

#[cfg(not(feature = "ros"))]
fn list_nodes() -> anyhow::Result<Vec<(String, Option<Status>)>> {
    anyhow::bail!(super::target::WITHOUT_ROS)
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
    parts.join("; ")
}
