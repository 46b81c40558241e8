//! Asks whether a watch is standing, and ends one. Both go by what the engine says from now on, as its last status may
//! be a second old.

use anyhow::Context;
use futures::StreamExt;

use super::{EngineClient, Inbox, Incoming, MAX_SILENCE};
use crate::events::{AlertKind, Status};

impl EngineClient {
    /// Cancels a watch, and waits until the engine shows that it has ended. Returns false if there was no such watch.
    pub async fn end_watch(&self, id: &str, inbox: &mut Inbox) -> anyhow::Result<bool> {
        if !fresh_status(inbox).await?.has_watch(id) {
            return Ok(false);
        }
        self.cancel(id);
        let until_ended = async {
            loop {
                match receive(inbox).await? {
                    Incoming::Alert(alert) if alert.kind == AlertKind::Ended && alert.is_about(id) => return Ok(true),
                    // The alerts may be remapped to a topic that we do not hear.
                    Incoming::Status(status) if !status.has_watch(id) => return Ok(true),
                    _ => {}
                }
            }
        };
        tokio::time::timeout(MAX_SILENCE, until_ended).await.ok().with_context(|| {
            format!("the node did not confirm the end of the watch {id:?}, so it may still be standing")
        })?
    }
}

/// Waits for the engine's next status, and discards whatever comes before it.
pub async fn fresh_status(inbox: &mut Inbox) -> anyhow::Result<Status> {
    loop {
        if let Incoming::Status(status) = receive(inbox).await? {
            return Ok(status);
        }
    }
}

/// Waits for the next thing that is heard.
pub async fn receive(inbox: &mut Inbox) -> anyhow::Result<Incoming> {
    inbox.next().await.context("the connection to the node has closed")?
}
