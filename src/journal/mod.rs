//! What was asked, seen and answered, in SQLite.
//!
//! [`Journal`] listens to the agent and writes on a thread of its own. [`JournalReader`] reads, from any
//! process and at any time.

mod reader;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::agent::{Event, EventKind, Listener, Report};
pub use reader::{Artifact, JournalReader, Record};
use writer::Writer;

const VERSION: u32 = 1;
/// A slow disk may hold up this much before reports are dropped.
const MAX_PENDING: (usize, usize) = (4096, 128 << 20);
/// Writing waits this long for a query's end, so that it does not compete with sending the question.
const BATCH_TIME: Duration = Duration::from_millis(250);

/// Why the journal cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum JournalError {
    #[error("there is no journal at {0}")]
    Missing(PathBuf),
    #[error("its format is version {0}, and this lookout knows only version {VERSION}")]
    Version(u32),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

/// Where the journal of a node lies. The domain and the node's full name keep nodes apart.
pub fn path_of(node: &str) -> PathBuf {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let home =
        variable("ROS_HOME").map_or_else(|| std::env::home_dir().unwrap_or_default().join(".ros"), PathBuf::from);
    let domain = variable("ROS_DOMAIN_ID").unwrap_or_else(|| "0".into());
    home.join("lookout").join(format!("domain{domain}")).join(node.trim_start_matches('/')).join("journal.sqlite")
}

/// Records reports. A disk that fails costs a warning and [`Self::fault`], and nothing else.
pub struct Journal {
    sender: Mutex<Option<SyncSender<(Timestamp, Report)>>>,
    writer: Mutex<Option<JoinHandle<()>>>,
    shared: Arc<Shared>,
}

struct Shared {
    path: PathBuf,
    pending_bytes: AtomicUsize,
    fault: Mutex<Option<String>>,
}

impl Journal {
    /// Starts the writer.
    pub fn start(path: PathBuf, max_bytes: usize) -> std::io::Result<Self> {
        let shared = Arc::new(Shared { path, pending_bytes: AtomicUsize::new(0), fault: Mutex::default() });
        let (sender, receiver) = sync_channel(MAX_PENDING.0);
        let for_writer = shared.clone();
        let writer =
            std::thread::Builder::new().name("journal".into()).spawn(move || for_writer.write(&receiver, max_bytes))?;
        Ok(Self { sender: Mutex::new(Some(sender)), writer: Mutex::new(Some(writer)), shared })
    }

    /// Why the last write failed, if it did.
    pub fn fault(&self) -> Option<String> {
        self.shared.fault.lock().clone()
    }

    /// Writes what is pending, and stops.
    pub fn close(&self) {
        self.sender.lock().take();
        if self.writer.lock().take().is_some_and(|writer| writer.join().is_err()) {
            self.shared.note(Err("its writer crashed".into()));
        }
    }
}

impl Listener for Journal {
    fn on_report(&self, report: &Report) {
        if matches!(report, Report::Event(Event { kind: EventKind::Delta { .. }, .. })) {
            return;
        }
        let bytes = writer::size_of(report);
        let has_room = self.shared.pending_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes <= MAX_PENDING.1;
        let send = |sender: &SyncSender<_>| sender.try_send((Timestamp::now(), report.clone())).is_ok();
        if !(has_room && self.sender.lock().as_ref().is_some_and(send)) {
            self.shared.pending_bytes.fetch_sub(bytes, Ordering::Relaxed);
            self.shared.note(Err("the disk cannot keep up".into()));
        }
    }
}

impl Shared {
    fn write(&self, receiver: &Receiver<(Timestamp, Report)>, max_bytes: usize) {
        let mut store = Writer::new(self.path.clone(), max_bytes);
        self.note(store.write(&[]).map_err(|error| error.to_string()));
        while let Ok(first) = receiver.recv() {
            let (mut batch, deadline) = (vec![first], Instant::now() + BATCH_TIME);
            let is_ending = |(_, report): &(Timestamp, Report)| match report {
                Report::Event(event) => event.kind.is_final(),
                other => matches!(other, Report::Alert(..)),
            };
            while !batch.last().is_some_and(is_ending)
                && let Ok(next) = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                batch.push(next);
            }
            // A backlog goes in one transaction, or a slow disk would never catch up.
            batch.extend(receiver.try_iter().take(MAX_PENDING.0));
            self.note(store.write(&batch).map_err(|error| error.to_string()));
            self.pending_bytes
                .fetch_sub(batch.iter().map(|(_, report)| writer::size_of(report)).sum(), Ordering::Relaxed);
        }
    }

    fn note(&self, outcome: Result<(), String>) {
        let fault = outcome.err().map(|cause| format!("cannot write the journal at {}: {cause}", self.path.display()));
        if let (None, Some(fault)) = (std::mem::replace(&mut *self.fault.lock(), fault.clone()), fault) {
            tracing::warn!("{fault}");
        }
    }
}
