//! MCP over standard input and output.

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

const MAX_UNWRITTEN: usize = 16;

/// Takes no new call while the assistant leaves too many results unread. They would pile up without end.
struct Paced {
    pipes: AsyncRwTransport<RoleServer, Stdin, File>,
    /// Each message holds a permit until it has been written.
    room: Arc<Semaphore>,
}

impl McpServer {
    /// Serves on standard input and this output, until the assistant closes them.
    pub async fn serve_stdio(self, output: File) -> anyhow::Result<()> {
        let pipes = AsyncRwTransport::new_server(tokio::io::stdin(), output);
        match self.serve(Paced { pipes, room: Arc::new(Semaphore::new(MAX_UNWRITTEN)) }).await {
            Ok(running) => _ = running.waiting().await?,
            Err(ServerInitializeError::ConnectionClosed(_)) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }
}

impl Transport<RoleServer> for Paced {
    type Error = io::Error;

    fn send(&mut self, message: TxJsonRpcMessage<RoleServer>) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (room, write) = (self.room.clone(), self.pipes.send(message));
        async move {
            let _permit = room.acquire().await;
            write.await
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        drop(self.room.acquire().await);
        self.pipes.receive().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.pipes.close().await
    }
}
