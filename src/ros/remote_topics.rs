//! The `lookout` command's end of a node's topics. [`NodeInputs`] publishes to the node, and [`NodeOutputs`] receives
//! what the node publishes.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lookout_cdr as cdr;

use super::rcl::{self, GenericPublisher, GenericSubscription, QosProfile, WaitSet};
use super::{COMPRESSED_IMAGE, DEEP_QOS, EVIDENCE_QOS, STRING, find_nodes, read_text, without_nul};
use crate::client::Incoming;

/// Parses a serialised message of one topic.
type ParseMessage = fn(&[u8]) -> anyhow::Result<Incoming>;

/// The topics that the node subscribes to.
pub struct NodeInputs {
    operator: Arc<rcl::Node>,
    query: GenericPublisher,
    cancel: GenericPublisher,
    renew: GenericPublisher,
}

/// The topics that the node publishes.
pub struct NodeOutputs {
    operator: Arc<rcl::Node>,
    wait_set: WaitSet,
    subscriptions: Vec<(GenericSubscription, ParseMessage)>,
}

/// Creates publishers and subscriptions for the node with this full name. The node need not be running yet.
pub fn connect(name: &str, wants_pictures: bool) -> anyhow::Result<(NodeInputs, NodeOutputs)> {
    let operator = find_nodes::operator_node()?;
    let publisher = |topic, profile| GenericPublisher::new(&operator, &format!("{name}/{topic}"), STRING, profile);
    let inputs = NodeInputs {
        query: publisher("query", DEEP_QOS)?,
        cancel: publisher("cancel", DEEP_QOS)?,
        renew: publisher("renew", QosProfile::reliable(1))?,
        operator: operator.clone(),
    };

    let mut subscriptions = Vec::new();
    let mut subscribe = |topic, type_name, profile, parse: ParseMessage| {
        let subscription = GenericSubscription::new(&operator, &format!("{name}/{topic}"), type_name, profile)?;
        subscriptions.push((subscription, parse));
        anyhow::Ok(())
    };
    if wants_pictures {
        subscribe("evidence", COMPRESSED_IMAGE, EVIDENCE_QOS, |message| {
            let (_header, _format, file): (cdr::HeaderMsg, String, &[u8]) = cdr::decode(message)?;
            Ok(Incoming::Picture(Bytes::copy_from_slice(file)))
        })?;
    }
    subscribe("events", STRING, DEEP_QOS, |message| read_json(message).map(Incoming::Event))?;
    subscribe("alerts", STRING, DEEP_QOS, |message| read_json(message).map(Incoming::Alert))?;
    // Subscribe to the status last. DDS announces endpoints in order, so once a status arrives, we know that the other
    // topics are connected too.
    subscribe("status", STRING, QosProfile::latched(2), |message| read_json(message).map(Incoming::Status))?;

    let outputs = NodeOutputs { wait_set: WaitSet::new(&operator)?, operator, subscriptions };
    Ok((inputs, outputs))
}

impl NodeInputs {
    /// Whether both `~/query` and `~/cancel` have a subscriber, so that the node would receive what we send.
    pub fn has_subscribers(&self) -> bool {
        self.query.has_subscribers() && self.cancel.has_subscribers()
    }

    /// The full names of all lookout nodes on the domain.
    pub fn running_nodes(&self) -> Vec<String> {
        find_nodes::running_nodes(&self.operator)
    }

    /// Publishes a query on `~/query`.
    pub fn ask(&self, query: &str) -> anyhow::Result<()> {
        send_text(&self.query, query)
    }

    /// Publishes the id of a query or a watch on `~/cancel`.
    pub fn cancel(&self, id: &str) -> anyhow::Result<()> {
        send_text(&self.cancel, id)
    }

    /// Publishes a watch's id on `~/renew`, to renew its lease.
    pub fn renew(&self, id: &str) -> anyhow::Result<()> {
        send_text(&self.renew, id)
    }
}

impl NodeOutputs {
    /// The full names of all lookout nodes on the domain.
    pub fn running_nodes(&self) -> Vec<String> {
        find_nodes::running_nodes(&self.operator)
    }

    /// Blocks until a message arrives or the timeout passes. Messages that cannot be parsed are skipped.
    pub fn receive(&mut self, timeout: Duration) -> anyhow::Result<Vec<Incoming>> {
        let subscriptions: Vec<_> = self.subscriptions.iter().map(|(subscription, _)| subscription).collect();
        self.wait_set.wait(&subscriptions, &[], timeout)?;
        let mut received = Vec::new();
        for (subscription, parse) in &self.subscriptions {
            while let Some(message) = subscription.take() {
                if let Ok(incoming) = parse(&message.cdr) {
                    received.push(incoming);
                }
            }
        }
        Ok(received)
    }
}

fn send_text(publisher: &GenericPublisher, text: &str) -> anyhow::Result<()> {
    Ok(publisher.publish(&cdr::encode(&without_nul(text)))?)
}

fn read_json<T: serde::de::DeserializeOwned>(message: &[u8]) -> anyhow::Result<T> {
    Ok(serde_json::from_str(read_text(message)?)?)
}
