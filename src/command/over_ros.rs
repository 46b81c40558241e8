//! The way to a running node.

use std::time::Instant;

use crate::events::{Incoming, Status};
use crate::ros::{DISCOVERY, Interest, NodeClient};

use crate::command::target::TargetOptions;
use crate::command::terminal;
use crate::command::transport::Transport;

struct RosTransport {
    client: NodeClient,
    interest: Interest,
    /// When the domain was last seen without a node, for as long as its only one would do too.
    takes_any_since: Option<Instant>,
}

pub fn to_node(target: &TargetOptions, wants_pictures: bool) -> anyhow::Result<Box<dyn Transport>> {
    target.check_for_node()?;
    let interest = if wants_pictures { Interest::WithEvidence } else { Interest::TextOnly };
    let client = NodeClient::new(&target.node(), interest)?;
    Ok(Box::new(RosTransport { client, interest, takes_any_since: (!target.names_node()).then(Instant::now) }))
}

impl RosTransport {
    /// Once a node has been found, or several have been seen, no other is taken: it would be another robot.
    fn choose_only_node(&mut self) -> anyhow::Result<()> {
        let Some(since) = self.takes_any_since else { return Ok(()) };
        match self.client.running_nodes().as_slice() {
            [] => {
                self.takes_any_since = Some(Instant::now());
                return Ok(());
            }
            [only] if only != self.client.name() && since.elapsed() < DISCOVERY => return Ok(()),
            [only] if only != self.client.name() => {
                terminal::note(&format!("using {only}, the only node on this domain"));
                self.client = NodeClient::new(only, self.interest)?;
            }
            _ => {}
        }
        self.takes_any_since = None;
        Ok(())
    }
}

impl Transport for RosTransport {
    fn name(&self) -> &str {
        self.client.name()
    }

    fn ask(&self, query: &str) -> anyhow::Result<()> {
        self.client.ask(query)
    }

    fn cancel(&self, id: &str) -> anyhow::Result<()> {
        self.client.cancel(id)
    }

    fn renew(&self, id: &str) -> anyhow::Result<()> {
        self.client.renew(id)
    }

    fn listen(&mut self) -> anyhow::Result<Vec<Incoming>> {
        let incoming = self.client.listen()?;
        self.choose_only_node()?;
        Ok(incoming)
    }

    fn status(&self) -> Option<Status> {
        self.client.status().cloned()
    }

    fn other_nodes(&self) -> Vec<String> {
        self.client.running_nodes().into_iter().filter(|node| node != self.name()).collect()
    }
}
