//! Tells when a query, its ending or its pictures have been lost on the link to the node.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::events::Evidence;
use crate::events::Incoming;
use anyhow::ensure;
use bytes::Bytes;

/// How long a query may take to reach the node, photos and all.
const QUERY_WAIT: Duration = Duration::from_secs(60);
/// How long pictures may trail the answer.
const PICTURE_WAIT: Duration = Duration::from_secs(20);
/// On a poor link, an event can come later than a status. After this many statuses that show an idle
/// node, it is taken to be lost.
const MAX_IDLE_STATUSES: usize = 20;
const MAX_PICTURE_BYTES: usize = 256 << 20;

/// A query that has been sent, and whose ending has yet to come.
pub struct Delivery {
    id: String,
    pub sent: Instant,
    has_arrived: bool,
    idle_statuses: usize,
}

/// The pictures that have come, oldest first. They are those of all the node's queries and watches.
#[derive(Default)]
pub struct Pictures(VecDeque<Picture>);

struct Picture {
    digest: String,
    file: Bytes,
    arrived: Instant,
}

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
        let digest = Evidence::digest_of(&file);
        self.0.retain(|picture| picture.digest != digest);
        self.0.push_back(Picture { digest, file: file.into(), arrived: Instant::now() });
        while self.0.iter().map(|picture| picture.file.len()).sum::<usize>() > MAX_PICTURE_BYTES {
            self.0.pop_front();
        }
    }

    pub fn drop_before(&mut self, time: Instant) {
        self.0.retain(|picture| picture.arrived >= time);
    }

    /// The file of a picture of a query that has ended. It is `None` while it may still come.
    pub fn file_of(&self, picture: &Evidence, ended: Instant) -> anyhow::Result<Option<Bytes>> {
        let file = self.0.iter().find(|held| held.digest == picture.digest).map(|held| held.file.clone());
        ensure!(
            file.is_some() || ended.elapsed() < PICTURE_WAIT,
            "{} did not arrive; `lookout log` on the robot has it",
            picture.id
        );
        Ok(file)
    }
}
