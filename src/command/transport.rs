//! The two ways to reach an engine: over a node's topics, or in this process.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use crate::engine::{Engine, EngineBuilder};
use crate::events::{Incoming, Listener, Report, Status};
use tokio::runtime::Runtime;

const SPIN: Duration = Duration::from_millis(50);

pub trait Transport: Send {
    /// The node's name, or the bag's.
    fn name(&self) -> &str;

    fn ask(&self, query: &str) -> anyhow::Result<()>;

    fn cancel(&self, id: &str) -> anyhow::Result<()>;

    /// Renews the lease of a watch.
    fn renew(&self, id: &str) -> anyhow::Result<()>;

    /// Listens for a moment.
    fn listen(&mut self) -> anyhow::Result<Vec<Incoming>>;

    /// The last status, once a query can be heard.
    fn status(&self) -> Option<Status>;

    /// The other nodes that could have been meant.
    fn other_nodes(&self) -> Vec<String> {
        Vec::new()
    }
}

pub struct LocalTransport {
    name: String,
    engine: Engine,
    incoming: Receiver<Incoming>,
}

struct Forwarder(Sender<Incoming>);

impl LocalTransport {
    pub fn start(name: String, builder: EngineBuilder, runtime: &Runtime) -> anyhow::Result<Self> {
        let (sender, incoming) = channel();
        Ok(Self { name, engine: runtime.block_on(builder.listener(Arc::new(Forwarder(sender))).start())?, incoming })
    }
}

impl Listener for Forwarder {
    fn on_report(&self, report: &Report) {
        let incoming = match report {
            Report::Event(event) => Incoming::Event(event.clone()),
            Report::Picture { image, .. } => Incoming::Evidence(image.data().to_vec()),
            _ => return,
        };
        // It fails only once the command is ending.
        let _ = self.0.send(incoming);
    }
}

impl Transport for LocalTransport {
    fn name(&self) -> &str {
        &self.name
    }

    fn ask(&self, query: &str) -> anyhow::Result<()> {
        self.engine.ask_text(query);
        Ok(())
    }

    fn cancel(&self, id: &str) -> anyhow::Result<()> {
        self.engine.cancel(id);
        Ok(())
    }

    fn renew(&self, id: &str) -> anyhow::Result<()> {
        self.engine.renew_watch(id);
        Ok(())
    }

    fn listen(&mut self) -> anyhow::Result<Vec<Incoming>> {
        Ok(self.incoming.recv_timeout(SPIN).into_iter().chain(self.incoming.try_iter()).collect())
    }

    fn status(&self) -> Option<Status> {
        Some(self.engine.status())
    }
}

/// What to do if no node is found.
pub fn how_to_start() -> String {
    format!(
        "start it with `ros2 launch lookout lookout.launch.py`, and check that it has this ROS_DOMAIN_ID ({}) \
         and that ROS_AUTOMATIC_DISCOVERY_RANGE lets the two meet",
        std::env::var("ROS_DOMAIN_ID").unwrap_or_else(|_| "0".into())
    )
}

#[cfg(not(feature = "ros"))]
pub use without_ros::{list_nodes, to_node};

#[cfg(feature = "ros")]
pub use {crate::command::over_ros::to_node, crate::ros::list_nodes};

#[cfg(not(feature = "ros"))]
mod without_ros {
    use super::{Status, Transport};
    use crate::command::target::Target;

    const CAUSE: &str = "this lookout was built without ROS, so it works only on a recording; give one with --bag";

    pub fn to_node(_: &Target, _: bool) -> anyhow::Result<Box<dyn Transport>> {
        anyhow::bail!(CAUSE)
    }

    pub fn list_nodes() -> anyhow::Result<Vec<(String, Option<Status>)>> {
        anyhow::bail!(CAUSE)
    }
}
