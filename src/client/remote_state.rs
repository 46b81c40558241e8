//! [`RemoteState`], what a client has heard from a node in another process, and who is waiting to hear more.
//!
//! The transports over DDS and over a direct connection both keep one, so they give a node up for the same reasons.

use std::time::Duration;

use anyhow::{anyhow, bail};
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};

use super::{Inbox, Incoming};
use crate::events::Status;

/// A node reports its status every second. This much silence means that it, or the link to it, is gone.
pub const MAX_SILENCE: Duration = Duration::from_secs(15);
/// How long a client that is closing waits for the node to take its last cancellations.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// A node's last status, and the open inboxes.
#[derive(Default)]
pub struct RemoteState {
    /// What to call the node in messages.
    pub name: String,
    /// Why waiting for the node is pointless, as when it has refused us.
    pub refusal: Option<String>,
    status: Option<Status>,
    inboxes: Vec<UnboundedSender<anyhow::Result<Incoming>>>,
    is_closed: bool,
}

impl RemoteState {
    /// The state of a node from which nothing has been heard.
    pub fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    /// See [`Transport::status`](super::Transport::status).
    pub fn status(&self) -> anyhow::Result<Option<Status>> {
        let doubt = self.status.as_ref().and_then(|status| status.doubt.as_ref());
        match self.refusal.as_ref().or(doubt) {
            Some(cause) => bail!("{cause}"),
            None => Ok(self.status.clone()),
        }
    }

    /// An inbox for all that is heard from now on.
    pub fn open_inbox(&mut self) -> Inbox {
        let (sender, receiver) = unbounded();
        if !self.is_closed {
            self.inboxes.push(sender);
        }
        receiver.boxed()
    }

    /// Passes a message to every inbox. If it shows that the node was restarted, or shares its name with another, they
    /// get an error instead.
    pub fn hear(&mut self, incoming: &Incoming) {
        if let Incoming::Status(status) = incoming {
            let earlier = self.status.replace(status.clone());
            if let Some(doubt) = &status.doubt {
                return self.fail(doubt);
            }
            if earlier.is_some_and(|earlier| earlier.run != status.run) {
                return self.fail(&format!("{} was restarted, or two nodes have the same name", self.name));
            }
        }
        self.inboxes.retain(|inbox| inbox.unbounded_send(Ok(incoming.clone())).is_ok());
    }

    /// Gives the node up until it sends another status.
    pub fn lose(&mut self) {
        if self.status.take().is_some() {
            let name = &self.name;
            self.fail(&format!("{name} has stopped answering: the node is paused or down, or cannot be reached"));
        }
    }

    /// Tells every inbox that what it waits for will not come.
    pub fn fail(&mut self, cause: &str) {
        self.inboxes.retain(|inbox| inbox.unbounded_send(Err(anyhow!("{cause}"))).is_ok());
    }

    /// Ends every inbox, including any that is opened later.
    pub fn close(&mut self) {
        self.is_closed = true;
        self.inboxes.clear();
    }
}
