//! Runs an [`McpServer`] on standard input and output, through a [`BackpressureTransport`].

use std::io;
use std::sync::Arc;

use rmcp::service::{RxJsonRpcMessage, ServerInitializeError, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleServer, ServiceExt};
use tokio::fs::File;
use tokio::io::Stdin;
use tokio::sync::Semaphore;

use super::McpServer;

const MAX_UNWRITTEN_MESSAGES: usize = 16;

/// Stops reading calls while too many results are waiting to be written. Otherwise an assistant that does not read its
/// results would make them pile up in memory without limit.
struct BackpressureTransport {
    pipes: AsyncRwTransport<RoleServer, Stdin, File>,
    /// Each outgoing message holds a permit until it has been written.
    permits: Arc<Semaphore>,
}

impl McpServer {
    /// Serves on standard input and this output, until the assistant closes them.
    pub async fn serve_stdio(self, output: File) -> anyhow::Result<()> {
        let pipes = AsyncRwTransport::new_server(tokio::io::stdin(), output);
        let permits = Arc::new(Semaphore::new(MAX_UNWRITTEN_MESSAGES));
        match self.serve(BackpressureTransport { pipes, permits }).await {
            Ok(running) => {
                // When the input closes, rmcp gives the calls that are still running 5 s to send their results.
                running.waiting().await?;
            }
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

impl Transport<RoleServer> for BackpressureTransport {
    type Error = io::Error;

    fn send(&mut self, message: TxJsonRpcMessage<RoleServer>) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (permits, write) = (self.permits.clone(), self.pipes.send(message));
        async move {
            let _permit = permits.acquire().await;
            write.await
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        // Wait until a permit is free, without keeping it.
        drop(self.permits.acquire().await);
        self.pipes.receive().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.pipes.close().await
    }
}
