//! [`NearestNode`], the client's [`Transport`] to a node that is known by its name: through its socket while it runs on
//! this machine, and otherwise over DDS.

use std::sync::OnceLock;

use anyhow::anyhow;

use super::remote_node::{RemoteNode, RemoteOptions};
use crate::client::{Inbox, Transport};
use crate::direct::DirectNode;
use crate::events::Status;
use crate::tools::ToolDescription;

/// Both ways to one node. They are chosen between on each call, as the node may start, stop or move at any time.
pub struct NearestNode {
    socket: DirectNode,
    options: RemoteOptions,
    /// Joining the domain is slow, so it is done only once the socket has failed.
    dds: OnceLock<Result<RemoteNode, String>>,
}

impl NearestNode {
    /// `socket` must be that of the node which `options` name.
    pub fn new(socket: DirectNode, options: RemoteOptions) -> Self {
        Self { socket, options, dds: OnceLock::new() }
    }

    fn current(&self) -> anyhow::Result<&dyn Transport> {
        // Over DDS, a node of another name may have been chosen. The socket would then lead to another robot.
        let is_same_node = self.started_dds().is_none_or(|dds| dds.name() == self.options.name);
        if is_same_node && !self.socket.has_failed() {
            return Ok(&self.socket);
        }
        let connect = || {
            let mut options = self.options.clone();
            // Once the node has been found, no other may take its place while it is down.
            options.falls_back_to_only_node &= !self.socket.has_ever_worked();
            RemoteNode::connect(options).map_err(|error| format!("{error:#}"))
        };
        match self.dds.get_or_init(connect) {
            Ok(dds) => Ok(dds),
            Err(error) => Err(anyhow!("cannot look for {}: {error}", self.options.name)),
        }
    }

    fn started_dds(&self) -> Option<&RemoteNode> {
        self.dds.get()?.as_ref().ok()
    }

    /// For calls that cannot fail. The socket takes them even while it has no connection.
    fn current_or_socket(&self) -> &dyn Transport {
        self.current().unwrap_or(&self.socket)
    }
}

impl Transport for NearestNode {
    fn name(&self) -> String {
        self.started_dds().map_or_else(|| self.options.name.clone(), Transport::name)
    }

    fn status(&self) -> anyhow::Result<Option<Status>> {
        self.current()?.status()
    }

    fn advice_if_absent(&self) -> String {
        self.current_or_socket().advice_if_absent()
    }

    fn tools(&self) -> Option<Vec<ToolDescription>> {
        None
    }

    fn send(&self, id: &str, json: &str) -> anyhow::Result<Inbox> {
        self.current()?.send(id, json)
    }

    fn listen(&self) -> Inbox {
        self.current_or_socket().listen()
    }

    fn cancel(&self, id: &str) {
        match self.started_dds() {
            Some(_) => self.current_or_socket().cancel(id),
            // If the socket has just been lost, joining the domain now would only delay the exit.
            None => self.socket.cancel(id),
        }
    }

    fn renew(&self, id: &str) -> anyhow::Result<()> {
        self.current()?.renew(id)
    }

    fn close(&self) {
        self.socket.close();
        if let Some(dds) = self.started_dds() {
            dds.close();
        }
    }
}
