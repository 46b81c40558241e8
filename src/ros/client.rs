//! The operator's end of a node's topics.

use std::time::{Duration, Instant};

use anyhow::bail;
use futures::StreamExt;
use futures::stream::{LocalBoxStream, SelectAll};
use r2r::Publisher;
use r2r::sensor_msgs::msg::CompressedImage;
use r2r::std_msgs::msg::String as Text;

use super::{DEEP, EVIDENCE, LATCHED, drain, graph, string_message};
use crate::agent::{Alert, Event, Status, new_id};

const SPIN: Duration = Duration::from_millis(50);
/// The node reports its status every second. This much silence means that it, or the link, is gone.
const SILENCE: Duration = Duration::from_secs(15);

/// Something that the node has published.
#[allow(missing_docs, reason = "the names say it")]
pub enum Incoming {
    Event(Event),
    Alert(Alert),
    /// The file of a picture.
    Evidence(Vec<u8>),
    Status(Status),
}

/// Whether to receive the pictures, which are most of the traffic.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Interest {
    TextOnly,
    WithEvidence,
}

/// A connection to a node. Its methods block.
pub struct NodeClient {
    target: String,
    node: r2r::Node,
    query: Publisher<Text>,
    cancel: Publisher<Text>,
    incoming: SelectAll<LocalBoxStream<'static, Option<Incoming>>>,
    status: Option<Status>,
    /// For how long this has listened without hearing a status.
    silence: Duration,
}

impl NodeClient {
    /// Starts looking for the node with this full name.
    pub fn new(target: &str, interest: Interest) -> anyhow::Result<Self> {
        let mut node = r2r::Node::create(r2r::Context::create()?, &format!("_lookout_operator_{}", new_id()), "")?;
        graph::pad(&mut node)?;
        let topic = |name: &str| format!("{target}/{name}");
        let (query, cancel) =
            (node.create_publisher(&topic("query"), DEEP)?, node.create_publisher(&topic("cancel"), DEEP)?);

        let mut incoming = SelectAll::new();
        if interest == Interest::WithEvidence {
            let pictures = node.subscribe::<CompressedImage>(&topic("evidence"), EVIDENCE)?;
            incoming.push(pictures.map(|picture| Some(Incoming::Evidence(picture.data))).boxed_local());
        }
        // The status comes last: DDS announces endpoints in order, so once it flows, all the rest do.
        type Parse = fn(&str) -> serde_json::Result<Incoming>;
        let texts: [(_, _, Parse); 3] = [
            ("events", DEEP, |text| serde_json::from_str(text).map(Incoming::Event)),
            ("alerts", DEEP, |text| serde_json::from_str(text).map(Incoming::Alert)),
            ("status", LATCHED, |text| serde_json::from_str(text).map(Incoming::Status)),
        ];
        for (name, qos, parse) in texts {
            incoming
                .push(node.subscribe::<Text>(&topic(name), qos)?.map(move |text| parse(&text.data).ok()).boxed_local());
        }
        Ok(Self { target: target.to_owned(), node, query, cancel, incoming, status: None, silence: Duration::ZERO })
    }

    /// The node's last status, once it has been found and can hear a query.
    pub fn status(&self) -> Option<&Status> {
        let is_heard =
            |publisher: &Publisher<Text>| publisher.get_inter_process_subscription_count().is_ok_and(|count| count > 0);
        self.status.as_ref().filter(|_| is_heard(&self.query) && is_heard(&self.cancel))
    }

    /// The full names of the other lookout nodes on the domain.
    pub fn other_nodes(&self) -> Vec<String> {
        let topics = graph::topics(&self.node).unwrap_or_default();
        graph::lookouts(&topics).into_iter().filter(|node| *node != self.target).map(String::from).collect()
    }

    /// Publishes a query.
    pub fn ask(&self, query: &str) -> anyhow::Result<()> {
        Ok(self.query.publish(&string_message(query))?)
    }

    /// Cancels a query or a watch.
    pub fn cancel(&self, id: &str) -> anyhow::Result<()> {
        Ok(self.cancel.publish(&string_message(id))?)
    }

    /// Listens for a moment. It fails if the node has gone, or was restarted and so has forgotten us.
    pub fn listen(&mut self) -> anyhow::Result<Vec<Incoming>> {
        let started = Instant::now();
        self.node.spin_once(SPIN);
        self.silence += started.elapsed().min(SPIN * 2);
        let heard: Vec<_> = drain(&mut self.incoming).flatten().collect();
        for item in &heard {
            let Incoming::Status(status) = item else { continue };
            self.silence = Duration::ZERO;
            if self.status.replace(status.clone()).is_some_and(|earlier| earlier.run != status.run) {
                bail!("{} was restarted, or two nodes have that name", self.target);
            }
        }
        if self.status.is_some() && self.silence > SILENCE {
            self.status = None;
            bail!("{} has stopped answering: the node or the link to it is down", self.target);
        }
        Ok(heard)
    }
}
