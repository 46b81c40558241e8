//! The two ways to reach an engine: over a node's topics, or in this process.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use lookout::engine::{Engine, EngineBuilder};
use lookout::events::{Incoming, Listener, Report, Status};
use tokio::runtime::Runtime;

const SPIN: Duration = Duration::from_millis(50);

pub trait Link: Send {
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

pub struct LocalLink {
    engine: Engine,
    incoming: Receiver<Incoming>,
}

struct Forwarder(Sender<Incoming>);

impl LocalLink {
    pub fn start(builder: EngineBuilder, runtime: &Runtime) -> anyhow::Result<Self> {
        let (sender, incoming) = channel();
        Ok(Self { engine: runtime.block_on(builder.listener(Arc::new(Forwarder(sender))).start())?, incoming })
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

impl Link for LocalLink {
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

#[cfg(not(feature = "ros"))]
pub fn to_node(_: &str, _: bool) -> anyhow::Result<Box<dyn Link>> {
    anyhow::bail!("this lookout was built without ROS, so it works only on a recording; give one with --bag")
}

#[cfg(feature = "ros")]
pub use over_ros::to_node;

#[cfg(feature = "ros")]
mod over_ros {
    use lookout::ros::{Interest, NodeClient};

    use super::{Incoming, Link, Status};

    pub fn to_node(name: &str, wants_pictures: bool) -> anyhow::Result<Box<dyn Link>> {
        Ok(Box::new(NodeClient::new(name, if wants_pictures { Interest::WithEvidence } else { Interest::TextOnly })?))
    }

    impl Link for NodeClient {
        fn ask(&self, query: &str) -> anyhow::Result<()> {
            self.ask(query)
        }

        fn cancel(&self, id: &str) -> anyhow::Result<()> {
            self.cancel(id)
        }

        fn renew(&self, id: &str) -> anyhow::Result<()> {
            self.renew(id)
        }

        fn listen(&mut self) -> anyhow::Result<Vec<Incoming>> {
            self.listen()
        }

        fn status(&self) -> Option<Status> {
            self.status().cloned()
        }

        fn other_nodes(&self) -> Vec<String> {
            self.other_nodes()
        }
    }
}
