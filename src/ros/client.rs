//! The operator's end of a node's topics.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use serde::Deserialize;

use super::rcl::{self, GenericPublisher, GenericSubscription, QosProfile, WaitSet};
use super::{COMPRESSED_IMAGE, DEEP, EVIDENCE, STRING, listing, read_text, without_nul};
use crate::events::{Incoming, Status};
use lookout_cdr::{self as cdr, HeaderMsg};

const SPIN: Duration = Duration::from_millis(50);
/// The node reports its status every second. This much silence means that it, or the link, is gone.
const SILENCE: Duration = Duration::from_secs(15);

/// Whether to receive the pictures, which are most of the traffic.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Interest {
    TextOnly,
    WithEvidence,
}

type Parse = fn(&[u8]) -> anyhow::Result<Incoming>;

/// A connection to a node. Its methods block.
pub struct NodeClient {
    target: String,
    node: Arc<rcl::Node>,
    wait_set: WaitSet,
    query: GenericPublisher,
    cancel: GenericPublisher,
    renew: GenericPublisher,
    subscriptions: Vec<(GenericSubscription, Parse)>,
    status: Option<Status>,
    /// For how long this has listened without hearing a status.
    silence: Duration,
}

#[derive(Deserialize)]
struct CompressedImage<'a> {
    _header: HeaderMsg,
    _format: String,
    data: &'a [u8],
}

impl NodeClient {
    /// Starts looking for the node with this full name.
    pub fn new(target: &str, interest: Interest) -> anyhow::Result<Self> {
        let node = listing::operator_node()?;
        let topic = |name: &str| format!("{target}/{name}");
        let query = GenericPublisher::new(&node, &topic("query"), STRING, DEEP)?;
        let cancel = GenericPublisher::new(&node, &topic("cancel"), STRING, DEEP)?;
        let renew = GenericPublisher::new(&node, &topic("renew"), STRING, QosProfile::reliable(1))?;

        let mut subscriptions = Vec::new();
        let mut subscribe = |name, type_name, profile, parse: Parse| {
            GenericSubscription::new(&node, &topic(name), type_name, profile)
                .map(|new| subscriptions.push((new, parse)))
        };
        if interest == Interest::WithEvidence {
            subscribe("evidence", COMPRESSED_IMAGE, EVIDENCE, |cdr| {
                Ok(Incoming::Evidence(cdr::decode::<CompressedImage>(cdr)?.data.to_vec()))
            })?;
        }
        subscribe("events", STRING, DEEP, |cdr| Ok(Incoming::Event(serde_json::from_str(read_text(cdr)?)?)))?;
        subscribe("alerts", STRING, DEEP, |cdr| Ok(Incoming::Alert(serde_json::from_str(read_text(cdr)?)?)))?;
        // The status comes last: DDS announces endpoints in order, so once it flows, all the rest do.
        let latched = QosProfile::latched(2);
        subscribe("status", STRING, latched, |cdr| Ok(Incoming::Status(serde_json::from_str(read_text(cdr)?)?)))?;

        let wait_set = WaitSet::new(&node)?;
        let target = target.to_owned();
        Ok(Self { target, node, wait_set, query, cancel, renew, subscriptions, status: None, silence: Duration::ZERO })
    }

    /// The node's full name.
    pub fn name(&self) -> &str {
        &self.target
    }

    /// The node's last status, once it has been found and can hear a query.
    pub fn status(&self) -> Option<&Status> {
        self.status.as_ref().filter(|_| self.query.has_subscribers() && self.cancel.has_subscribers())
    }

    /// The full names of all lookout nodes on the domain.
    pub fn running_nodes(&self) -> Vec<String> {
        listing::running_nodes(&self.node)
    }

    /// Publishes a query.
    pub fn ask(&self, query: &str) -> anyhow::Result<()> {
        Ok(self.query.publish(&cdr::encode(&without_nul(query)))?)
    }

    /// Cancels a query or a watch.
    pub fn cancel(&self, id: &str) -> anyhow::Result<()> {
        Ok(self.cancel.publish(&cdr::encode(&without_nul(id)))?)
    }

    /// Renews the lease of a watch.
    pub fn renew(&self, id: &str) -> anyhow::Result<()> {
        Ok(self.renew.publish(&cdr::encode(&without_nul(id)))?)
    }

    /// Listens for a moment. It fails if the node has gone, was restarted, or shares its name.
    pub fn listen(&mut self) -> anyhow::Result<Vec<Incoming>> {
        let started = Instant::now();
        let subscriptions: Vec<_> = self.subscriptions.iter().map(|(subscription, _)| subscription).collect();
        self.wait_set.wait(&subscriptions, &[], SPIN)?;
        // Time for which this process was itself paused is not the node's silence.
        self.silence += started.elapsed().min(SPIN * 2);

        let mut incoming = Vec::new();
        for (subscription, parse) in &self.subscriptions {
            incoming.extend(std::iter::from_fn(|| subscription.take()).filter_map(|message| parse(&message.cdr).ok()));
        }
        for item in &incoming {
            if let Incoming::Status(status) = item {
                self.note_status(status)?;
            }
        }
        if self.status.is_some() && self.silence > SILENCE {
            self.status = None;
            bail!("{} has stopped answering: the node is paused or down, or the link to it is", self.target);
        }
        Ok(incoming)
    }

    fn note_status(&mut self, status: &Status) -> anyhow::Result<()> {
        self.silence = Duration::ZERO;
        let earlier = self.status.replace(status.clone());
        if let Some(doubt) = &status.doubt {
            bail!("{doubt}");
        }
        if earlier.is_some_and(|earlier| earlier.run != status.run) {
            bail!("{} was restarted, or two nodes have the same name", self.target);
        }
        Ok(())
    }
}
