//! A [`SentQuery`] follows one query to its ending, and notices if the query, its
//! ending or a picture is lost on the way.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures::StreamExt;
use tokio::time::{Instant, timeout_at};

use super::{Inbox, Incoming, Transport};
use crate::events::{Event, Evidence};

/// How long a query may take to reach the node, photos and all.
const ARRIVAL_TIMEOUT: Duration = Duration::from_secs(60);
/// How long after the ending its pictures may come.
const PICTURE_TIMEOUT: Duration = Duration::from_secs(20);
/// On a poor link, an ending can come later than a status which shows that the node is idle. After this many such
/// statuses in a row, the ending is taken to be lost.
const MAX_IDLE_STATUSES: usize = 20;
const MAX_PICTURE_BYTES: usize = 256 << 20;

/// A query on its way. Dropping it before its ending cancels the query.
pub struct SentQuery {
    id: String,
    inbox: Inbox,
    transport: Arc<dyn Transport>,
    /// When to give up on the query's first event. It is `None` once that has come.
    arrival_deadline: Option<Instant>,
    idle_statuses: usize,
    /// When the ending came, if it has.
    ended_at: Option<Instant>,
    /// The files that have come, with their digests, oldest first. A node sends those of all its queries and watches,
    /// and only the ending tells which are ours.
    files: VecDeque<(String, Bytes)>,
}

impl SentQuery {
    pub(super) fn new(id: String, inbox: Inbox, transport: Arc<dyn Transport>) -> Self {
        let arrival_deadline = Some(Instant::now() + ARRIVAL_TIMEOUT);
        Self { id, inbox, transport, arrival_deadline, idle_statuses: 0, ended_at: None, files: VecDeque::new() }
    }

    /// The query's next event. The last is its ending.
    pub async fn next_event(&mut self) -> anyhow::Result<Event> {
        loop {
            let incoming = match self.arrival_deadline {
                Some(deadline) => timeout_at(deadline, self.receive())
                    .await
                    .ok()
                    .with_context(|| format!("the query has not reached the node in {ARRIVAL_TIMEOUT:?}"))??,
                None => self.receive().await?,
            };
            match incoming {
                Incoming::Event(event) if event.id == self.id => {
                    self.arrival_deadline = None;
                    self.ended_at = event.kind.is_final().then(Instant::now);
                    return Ok(event);
                }
                Incoming::Status(status) => self.note_load(status.waiting + status.running)?,
                _ => {}
            }
        }
    }

    /// Waits for the ending, and skips the events before it.
    pub async fn ending(&mut self) -> anyhow::Result<Event> {
        loop {
            let event = self.next_event().await?;
            if event.kind.is_final() {
                return Ok(event);
            }
        }
    }

    /// The file of a picture in the ending's evidence. It may still be on its way.
    pub async fn file_of(&mut self, picture: &Evidence) -> anyhow::Result<Bytes> {
        let deadline = self.ended_at.unwrap_or_else(Instant::now) + PICTURE_TIMEOUT;
        loop {
            if let Some((_, file)) = self.files.iter().find(|(digest, _)| *digest == picture.digest) {
                return Ok(file.clone());
            }
            let received = timeout_at(deadline, self.receive()).await.ok();
            received.with_context(|| format!("{} did not arrive; `lookout log` on the robot has it", picture.id))??;
        }
    }

    /// Takes the next thing from the inbox, and keeps it if it is a picture.
    async fn receive(&mut self) -> anyhow::Result<Incoming> {
        let incoming = self.inbox.next().await.context("the connection to the engine has closed")??;
        if let Incoming::Picture(file) = &incoming {
            self.files.push_back((Evidence::digest_of(file), file.clone()));
            while self.files.iter().map(|(_, file)| file.len()).sum::<usize>() > MAX_PICTURE_BYTES {
                self.files.pop_front();
            }
        }
        Ok(incoming)
    }

    /// Notes how many queries a status says are waiting or running. If that stays at zero, our query is over and its
    /// ending has been lost.
    fn note_load(&mut self, queries: usize) -> anyhow::Result<()> {
        let has_arrived = self.arrival_deadline.is_none();
        self.idle_statuses = if has_arrived && queries == 0 { self.idle_statuses + 1 } else { 0 };
        ensure!(
            self.idle_statuses < MAX_IDLE_STATUSES,
            "the query has ended, but its ending was lost; see `lookout log {}` on the robot",
            self.id
        );
        Ok(())
    }
}

impl Drop for SentQuery {
    fn drop(&mut self) {
        if self.ended_at.is_none() {
            self.transport.cancel(&self.id);
        }
    }
}
