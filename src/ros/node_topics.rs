//! The operator's end of a node's topics. [`NodeInputs`] publishes to the node, and [`NodeOutputs`] hears from it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use lookout_cdr as cdr;

use super::rcl::{self, GenericPublisher, GenericSubscription, QosProfile, WaitSet};
use super::{COMPRESSED_IMAGE, DEEP, EVIDENCE, STRING, listing, read_text, without_nul};
use crate::client::Incoming;

/// Reads the messages of one topic.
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

/// Joins the topics of the node with this full name, which need not be running yet.
pub fn connect(name: &str, wants_pictures: bool) -> anyhow::Result<(NodeInputs, NodeOutputs)> {
    let operator = listing::operator_node()?;
    let publisher = |topic, profile| GenericPublisher::new(&operator, &format!("{name}/{topic}"), STRING, profile);
    let inputs = NodeInputs {
        query: publisher("query", DEEP)?,
        cancel: publisher("cancel", DEEP)?,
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
        subscribe("evidence", COMPRESSED_IMAGE, EVIDENCE, |message| {
            let (_header, _format, file): (cdr::HeaderMsg, String, &[u8]) = cdr::decode(message)?;
            Ok(Incoming::Picture(Bytes::copy_from_slice(file)))
        })?;
    }
    subscribe("events", STRING, DEEP, |message| read_json(message).map(Incoming::Event))?;
    subscribe("alerts", STRING, DEEP, |message| read_json(message).map(Incoming::Alert))?;
    // The status comes last: DDS announces endpoints in order, so once it flows, all the rest do.
    subscribe("status", STRING, QosProfile::latched(2), |message| read_json(message).map(Incoming::Status))?;

    let outputs = NodeOutputs { wait_set: WaitSet::new(&operator)?, operator, subscriptions };
    Ok((inputs, outputs))
}

impl NodeInputs {
    /// Whether the node would hear a query, and its cancellation.
    pub fn is_heard(&self) -> bool {
        self.query.has_subscribers() && self.cancel.has_subscribers()
    }

    /// The full names of all lookout nodes on the domain.
    pub fn running_nodes(&self) -> Vec<String> {
        listing::running_nodes(&self.operator)
    }

    pub fn ask(&self, query: &str) -> anyhow::Result<()> {
        send_text(&self.query, query)
    }

    pub fn cancel(&self, id: &str) -> anyhow::Result<()> {
        send_text(&self.cancel, id)
    }

    pub fn renew(&self, id: &str) -> anyhow::Result<()> {
        send_text(&self.renew, id)
    }
}

impl NodeOutputs {
    /// The full names of all lookout nodes on the domain.
    pub fn running_nodes(&self) -> Vec<String> {
        listing::running_nodes(&self.operator)
    }

    /// Blocks until something comes or the time is up. Messages that cannot be read are left out.
    pub fn receive(&mut self, timeout: Duration) -> anyhow::Result<Vec<Incoming>> {
        let subscriptions: Vec<_> = self.subscriptions.iter().map(|(subscription, _)| subscription).collect();
        self.wait_set.wait(&subscriptions, &[], timeout)?;
        let mut heard = Vec::new();
        for (subscription, parse) in &self.subscriptions {
            while let Some(message) = subscription.take() {
                heard.extend(parse(&message.cdr));
            }
        }
        Ok(heard)
    }
}

fn send_text(publisher: &GenericPublisher, text: &str) -> anyhow::Result<()> {
    Ok(publisher.publish(&cdr::encode(&without_nul(text)))?)
}

fn read_json<T: serde::de::DeserializeOwned>(message: &[u8]) -> anyhow::Result<T> {
    Ok(serde_json::from_str(read_text(message)?)?)
}
