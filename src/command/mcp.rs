//! `lookout mcp`. It outlives the node, as an assistant starts it once and keeps it for days.

use super::connection::EngineConnection;
use super::target::TargetOptions;
use super::terminal;
use crate::web::mcp::McpServer;

pub fn run(target: &TargetOptions) -> anyhow::Result<()> {
    let connection = EngineConnection::start(target, true, &[])?;
    let output = tokio::fs::File::from_std(terminal::output().try_clone()?);
    connection.run(McpServer::new(connection.client.clone()).serve_stdio(output))
}
