//! [`Rounds`] knows which round is open, and stores it so that it outlives a restart.
//!
//! A check belongs to the round in which it began, and holds a [`RoundTicket`] until it has its result. A round that
//! has been closed waits for its tickets, so that a slow model's answer still counts.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::RoundLog;
use crate::events::{CheckResult, CheckStatus, Forgetting, InspectionRound};
use crate::storage::private_file;

const FILE_NAME: &str = "round.json";
const VERSION: u32 = 1;

/// The open round, if there is one.
pub struct Rounds {
    /// `None` if nothing is stored.
    path: Option<PathBuf>,
    open: Mutex<Option<RunningRound>>,
    /// Held during a write, so that an older state cannot overtake a newer one.
    writing: Mutex<()>,
}

/// A round that is open, or that waits for its last checks.
pub struct RunningRound {
    log: Arc<Mutex<RoundLog>>,
    /// Each ticket holds a receiver. Nothing is ever sent.
    tickets: watch::Sender<()>,
}

/// A check's place in a round.
pub struct RoundTicket {
    log: Arc<Mutex<RoundLog>>,
    _counted: watch::Receiver<()>,
}

#[derive(Serialize, Deserialize)]
struct RoundFile {
    version: u32,
    round: InspectionRound,
    results: Vec<CheckResult>,
}

impl Rounds {
    /// Goes on with the round that is stored in a data folder, if there is one. Without a folder, nothing is stored.
    pub fn open(folder: Option<&Path>) -> Self {
        let path = folder.map(|folder| folder.join(FILE_NAME));
        let stored = path.as_deref().and_then(|path| {
            // Its checks that have no result are still reported, as not visited.
            let warn =
                |error: &_| tracing::error!("the open round is lost, as {} cannot be read: {error}", path.display());
            read(path).inspect_err(warn).ok()?
        });
        Self { path, open: Mutex::new(stored.map(RunningRound::new)), writing: Mutex::default() }
    }

    /// The open round so far.
    pub fn current(&self) -> Option<RoundLog> {
        Some(self.open.lock().as_ref()?.log.lock().clone())
    }

    /// The id of the open round.
    pub fn current_id(&self) -> Option<String> {
        Some(self.open.lock().as_ref()?.log.lock().round.id.clone())
    }

    /// Opens a round, or with `None` leaves none open. Returns the one that was open until now.
    pub fn replace(&self, round: Option<InspectionRound>) -> Option<RunningRound> {
        let new = round.map(|round| RunningRound::new(RoundLog { round, results: Vec::new() }));
        std::mem::replace(&mut self.open.lock(), new)
    }

    /// Enters a check in the open round, if there is one.
    pub fn ticket(&self) -> Option<RoundTicket> {
        let open = self.open.lock();
        open.as_ref().map(|open| RoundTicket { log: open.log.clone(), _counted: open.tickets.subscribe() })
    }

    /// Drops those of the open round's results that are to be forgotten, and returns whether there were any. A check
    /// that had failed stays failed.
    pub fn forget(&self, forgetting: &Forgetting) -> bool {
        let Some(open) = &*self.open.lock() else { return false };
        let RoundLog { round, results } = &mut *open.log.lock();
        let is_covered = |result: &mut CheckResult| forgetting.covers_record(result.time, &result.evidence);
        let forgotten: Vec<_> = results.extract_if(.., is_covered).collect();
        let failures = forgotten.iter().filter(|result| result.status == CheckStatus::Failed);
        round.statuses.extend(failures.map(|result| (result.check.clone(), result.status)));
        !forgotten.is_empty()
    }

    /// Writes the open round to its file, or removes the file if there is none. It blocks.
    pub fn save(&self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let _writing = self.writing.lock();
        match self.current() {
            Some(RoundLog { round, results }) => {
                private_file::replace(path, &serde_json::to_vec(&RoundFile { version: VERSION, round, results })?)
            }
            None if path.exists() => std::fs::remove_file(path),
            None => Ok(()),
        }
    }
}

impl RunningRound {
    fn new(log: RoundLog) -> Self {
        Self { log: Arc::new(Mutex::new(log)), tickets: watch::Sender::default() }
    }

    /// Waits for the checks that are still running, and returns all results.
    pub async fn finish(self) -> RoundLog {
        self.tickets.closed().await;
        self.log.lock().clone()
    }
}

impl RoundTicket {
    /// The id of its round.
    pub fn round_id(&self) -> String {
        self.log.lock().round.id.clone()
    }

    /// Adds a result. Only the one that decides a check's outcome is kept, so a round that is never ended stays small.
    pub fn hand_in(self, result: CheckResult) {
        let results = &mut self.log.lock().results;
        match results.iter_mut().find(|earlier| earlier.check == result.check) {
            Some(earlier) if earlier.status.weight() > result.status.weight() => {}
            Some(earlier) => *earlier = result,
            None => results.push(result),
        }
    }
}

fn read(path: &Path) -> anyhow::Result<Option<RoundLog>> {
    let bytes = match std::fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(None),
        bytes => bytes?,
    };
    let RoundFile { version, round, results } = serde_json::from_slice(&bytes)?;
    anyhow::ensure!(version <= VERSION, "its format is version {version}, from a later lookout");
    Ok(Some(RoundLog { round, results }))
}
