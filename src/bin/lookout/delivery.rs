//! Tells when a query, its ending or its pictures have been lost on the link to the node.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::ensure;
use bytes::Bytes;
use lookout::events::Incoming;
use lookout::tools::Evidence;

/// How long a query may take to reach the node, photos and all.
const QUERY_WAIT: Duration = Duration::from_secs(60);
/// How long pictures may trail the answer.
const PICTURE_WAIT: Duration = Duration::from_secs(20);
/// On a poor link, an event can come later than a status. After this many statuses that show an idle
/// node, it is taken to be lost.
const MAX_IDLE_STATUSES: usize = 20;

/// A query that has been sent, and whose ending has yet to come.
pub struct Delivery {
    id: String,
    sent: Instant,
    has_arrived: bool,
    idle_statuses: usize,
}

/// The files of the pictures that have come, by digest.
#[derive(Default)]
pub struct Pictures(HashMap<String, Bytes>);

impl Delivery {
    pub fn new(id: &str) -> Self {
        Self { id: id.to_owned(), sent: Instant::now(), has_arrived: false, idle_statuses: 0 }
    }

    pub fn note(&mut self, incoming: &Incoming) {
        match incoming {
            Incoming::Event(event) => self.has_arrived |= event.id == self.id,
            Incoming::Status(status) => {
                let is_idle = self.has_arrived && status.waiting + status.running == 0;
                self.idle_statuses = if is_idle { self.idle_statuses + 1 } else { 0 };
            }
            Incoming::Evidence(_) | Incoming::Alert(_) => {}
        }
    }

    /// It fails when waiting is of no more use.
    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.idle_statuses < MAX_IDLE_STATUSES,
            "the query has ended, but its ending was lost; see `lookout log {}` on the robot",
            self.id
        );
        ensure!(
            self.has_arrived || self.sent.elapsed() < QUERY_WAIT,
            "the query has not reached the node in {QUERY_WAIT:?}"
        );
        Ok(())
    }
}

impl Pictures {
    pub fn add(&mut self, file: Vec<u8>) {
        self.0.insert(Evidence::digest_of(&file), file.into());
    }

    /// The file of a picture of a query that has ended. It is `None` while it may still come.
    pub fn file_of(&self, picture: &Evidence, ended: Instant) -> anyhow::Result<Option<Bytes>> {
        let file = self.0.get(&picture.digest).cloned();
        ensure!(
            file.is_some() || ended.elapsed() < PICTURE_WAIT,
            "{} did not arrive; `lookout log` on the robot has it",
            picture.id
        );
        Ok(file)
    }
}
