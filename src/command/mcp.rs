//! `lookout mcp` runs an [`McpServer`] on standard input and output.
//!
//! An assistant starts this command once and keeps it for days. So it starts without waiting for the node, and keeps
//! running when the node stops or restarts.

use super::connection::EngineConnection;
use super::target::TargetOptions;
use super::terminal;
use crate::web::mcp::McpServer;

/// Serves until the assistant closes the connection, or the process is interrupted.
pub fn run(target: &TargetOptions) -> anyhow::Result<()> {
    let connection = EngineConnection::start(target, true, &[])?;
    let output = tokio::fs::File::from_std(terminal::output().try_clone()?);
    connection.run(McpServer::new(connection.client.clone(), connection.bag.is_none()).serve_stdio(output))
}
