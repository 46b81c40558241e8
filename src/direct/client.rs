//! [`DirectNode`], the client's [`Transport`] to a node at the other end of a direct connection.
//!
//! A background task holds the connection, and opens a new one whenever it is lost. So a command that runs for days,
//! as `lookout mcp` does, outlives the node's restarts.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use parking_lot::{Condvar, Mutex};
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

use super::address::{NodeAddress, Refused};
use super::frames;
use super::wire::{ClientMessage, MAX_NODE_FRAME, NodeMessage, PROTOCOL};
use crate::client::{CLOSE_TIMEOUT, Inbox, RemoteState, Transport};
use crate::events::Status;
use crate::tools::ToolDescription;

const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);

/// A node that is reached without ROS. Its clones share the connection.
#[derive(Clone)]
pub struct DirectNode(Arc<DirectLink>);

struct DirectLink {
    address: NodeAddress,
    wants_pictures: bool,
    state: Mutex<ConnectionState>,
    /// Notified when a connection has ended.
    disconnected: Condvar,
}

#[derive(Default)]
struct ConnectionState {
    remote: RemoteState,
    /// Takes the frames for the node, while there is a connection. Dropping it ends our half of that connection.
    outbox: Option<UnboundedSender<Bytes>>,
    /// Why the last connection failed or ended, until a new one has brought a status.
    last_fault: Option<String>,
    has_ever_worked: bool,
    is_closing: bool,
}

impl DirectNode {
    /// Starts connecting, on the current Tokio runtime.
    pub fn connect(address: NodeAddress, wants_pictures: bool) -> Self {
        let state = ConnectionState { remote: RemoteState::new(address.describe(None)), ..ConnectionState::default() };
        let link = Arc::new(DirectLink { address, wants_pictures, state: state.into(), disconnected: Condvar::new() });
        tokio::spawn(link.clone().stay_connected());
        Self(link)
    }

    /// Whether the node has been heard from at all.
    #[cfg(feature = "ros")]
    pub fn has_ever_worked(&self) -> bool {
        self.0.state.lock().has_ever_worked
    }

    /// Whether connecting has failed or the connection has been lost, and no new one works yet.
    #[cfg(feature = "ros")]
    pub fn has_failed(&self) -> bool {
        self.0.state.lock().last_fault.is_some()
    }
}

impl Transport for DirectNode {
    fn name(&self) -> String {
        self.0.state.lock().remote.name.clone()
    }

    fn status(&self) -> anyhow::Result<Option<Status>> {
        self.0.state.lock().remote.status()
    }

    fn advice_if_absent(&self) -> String {
        match &self.0.state.lock().last_fault {
            Some(fault) => format!("{} ({fault})", self.0.address.advice()),
            None => "it does not reply, so it may be paused".into(),
        }
    }

    fn tools(&self) -> Option<Vec<ToolDescription>> {
        None
    }

    fn send(&self, id: &str, json: &str) -> anyhow::Result<Inbox> {
        let query = ClientMessage::Query { id: id.to_owned(), query: RawValue::from_string(json.to_owned())? };
        let mut state = self.0.state.lock();
        state.send(&query)?;
        Ok(state.remote.open_inbox())
    }

    fn listen(&self) -> Inbox {
        let mut state = self.0.state.lock();
        // Without a connection, the first status of the next one will do.
        let _ = state.send(&ClientMessage::GetStatus);
        state.remote.open_inbox()
    }

    fn cancel(&self, id: &str) {
        // If the connection has ended, the node has cancelled its queries, and a watch's lease will run out.
        let _ = self.0.state.lock().send(&ClientMessage::Cancel(id.to_owned()));
    }

    fn renew(&self, id: &str) -> anyhow::Result<()> {
        self.0.state.lock().send(&ClientMessage::Renew(id.to_owned()))
    }

    /// The node ends its half of the connection once it has read all of ours, so we wait for that.
    fn close(&self) {
        let mut state = self.0.state.lock();
        state.is_closing = true;
        if state.outbox.take().is_some() {
            self.0.disconnected.wait_for(&mut state, CLOSE_TIMEOUT);
        }
    }
}

impl ConnectionState {
    fn send(&self, message: &ClientMessage) -> anyhow::Result<()> {
        let frame = message.encode()?;
        let sent = self.outbox.as_ref().and_then(|outbox| outbox.unbounded_send(frame).ok());
        sent.with_context(|| format!("{} is not running, or cannot be reached", self.remote.name))
    }
}

impl DirectLink {
    async fn stay_connected(self: Arc<Self>) {
        while !self.state.lock().is_closing {
            let Err(fault) = self.run_connection().await;
            self.note_end(&fault);
            tokio::time::sleep(RECONNECT_INTERVAL).await;
        }
        self.state.lock().remote.close();
    }

    /// Opens a connection, and passes messages both ways until it ends.
    async fn run_connection(&self) -> anyhow::Result<std::convert::Infallible> {
        let (reader, writer) = tokio::io::split(self.address.connect().await?);
        let (outbox, unsent) = unbounded();
        let greeting = ClientMessage::Greeting { protocol: PROTOCOL.into(), wants_pictures: self.wants_pictures };
        outbox.unbounded_send(greeting.encode()?)?;
        self.state.lock().outbox = Some(outbox);

        let writing = async {
            // If writing fails, reading ends too, and may first bring the node's reason.
            let _ = write_all(unsent, writer).await;
            std::future::pending().await
        };
        tokio::select! {
            outcome = self.read(BufReader::new(reader)) => outcome,
            outcome = writing => outcome,
        }
    }

    async fn read(&self, mut reader: impl AsyncRead + Unpin) -> anyhow::Result<std::convert::Infallible> {
        loop {
            let length = frames::unless_silent(frames::read_length(&mut reader, MAX_NODE_FRAME)).await??;
            let frame = frames::read_bytes(&mut reader, length.context("it has closed the connection")?).await?;
            let message = NodeMessage::decode(frame);
            let ConnectionState { remote, last_fault, has_ever_worked, .. } = &mut *self.state.lock();
            match message {
                Ok(NodeMessage::Greeting { name }) => {
                    remote.name = self.address.describe(Some(&name));
                    remote.refusal = None;
                }
                Ok(NodeMessage::Report(incoming)) => {
                    remote.hear(&incoming);
                    *last_fault = None;
                    *has_ever_worked = true;
                }
                Ok(NodeMessage::Refusal(cause)) => bail!(Refused(format!("{} refuses: {cause}", remote.name))),
                Err(error) => bail!(Refused(format!("{} is another version of lookout: {error}", remote.name))),
            }
        }
    }

    fn note_end(&self, fault: &anyhow::Error) {
        let mut state = self.state.lock();
        state.outbox = None;
        state.last_fault = Some(fault.root_cause().to_string());
        state.remote.refusal = fault.downcast_ref::<Refused>().map(Refused::to_string);
        if let Some(refusal) = state.remote.refusal.clone() {
            state.remote.fail(&refusal);
        }
        state.remote.lose();
        self.disconnected.notify_all();
    }
}

/// Writes frames until their sender is dropped. However it ends, it closes our half of the connection.
async fn write_all(mut unsent: UnboundedReceiver<Bytes>, mut writer: impl AsyncWrite + Unpin) -> std::io::Result<()> {
    while let Some(frame) = unsent.next().await
        && frames::write(&mut writer, frame).await.is_ok()
    {}
    writer.shutdown().await
}
