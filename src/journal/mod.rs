//! The journal: a record in SQLite of what was asked, seen and answered.
//!
//! The `Journal` listens to the engine, turns its reports into `JournalRow`s, and hands them to a `Writer`
//! on a thread of its own. A [`JournalReader`] reads the file back as [`Record`]s, from any process and at any time.
//!
//! - `rows`: turns the engine's reports into rows.
//! - `writer`: gets rows onto disk, even if the file is locked or damaged.
//! - `database`: inserts rows into the journal's tables, within the size limit.
//! - `backlog`: queues rows in a second file while the journal is locked.
//! - `reader`: selects records and their pictures.
//! - `rounds`: reads inspection rounds with their results.
//! - `erase`: deletes records for good, on request and by age.
//! - `search`: finds the records that may have some words, through an index.
//! - `record`: a record as readers get it, with the [`Filter`] that selects records.
//! - `totals`: the [`Totals`] of what records have cost.
//! - `tool`: `read_journal`, with which a model or an assistant reads it.

mod backlog;
mod database;
mod erase;
mod reader;
mod record;
mod rounds;
mod rows;
mod search;
mod tool;
mod totals;
mod writer;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::clock::Clock;
use crate::events::{JournalStatus, Listener, Report};
pub use crate::storage::StorageError;
pub(crate) use erase::erase;
pub use reader::{JournalReader, Selection, StoredFile};
pub use record::{Filter, Record, RecordKind};
use rows::{JournalRow, rows_for};
pub(crate) use tool::ReadJournal;
pub use totals::{Cost, Totals};
use writer::Writer;

/// The journal's name in a node's [data folder](crate::config::data_folder).
pub const FILE_NAME: &str = "journal.sqlite";
/// How many bytes of rows may wait in RAM for a slow disk. Further rows are dropped.
const MAX_PENDING_BYTES: usize = 128 << 20;
/// Rows are collected for this long, or until a query ends, so that writing does not compete with sending the question.
const BATCH_TIME: Duration = Duration::from_millis(250);
/// How often we try to move the backlog into a journal that another program has locked.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How long the status goes on showing a fault that has passed.
const FAULT_SHOWN_FOR: Duration = Duration::from_secs(10);

/// Where the journal is, and how large it may grow.
#[derive(Debug, Clone)]
pub(crate) struct JournalSettings {
    pub path: PathBuf,
    pub max_bytes: usize,
    pub max_age: Option<Duration>,
}

/// Records the engine's reports.
/// If the disk fails, it logs a warning and shows a fault in the status, but no query fails.
pub(crate) struct Journal {
    clock: Arc<dyn Clock>,
    max_age: Option<Duration>,
    /// `None` once the journal is closed.
    input: Mutex<Option<Sender<JournalRow>>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    shared: Arc<WriterState>,
}

/// What the [`Journal`] shares with its writer thread.
struct WriterState {
    path: PathBuf,
    /// The size of the rows that were sent to the thread and have not been written yet.
    pending_bytes: AtomicUsize,
    status: Mutex<JournalStatus>,
    last_fault: Mutex<Option<(String, Instant)>>,
}

impl Journal {
    /// Starts the writer thread, which opens the file.
    pub fn start(settings: JournalSettings, clock: Arc<dyn Clock>) -> std::io::Result<Self> {
        let shared = Arc::new(WriterState {
            path: settings.path.clone(),
            pending_bytes: AtomicUsize::new(0),
            status: Mutex::default(),
            last_fault: Mutex::default(),
        });
        let (sender, receiver) = channel();
        let (for_thread, max_age) = (shared.clone(), settings.max_age);
        let write = move || for_thread.keep_writing(&receiver, Writer::new(settings));
        let thread = std::thread::Builder::new().name("journal".into()).spawn(write)?;
        let input = Mutex::new(Some(sender));
        Ok(Self { clock, max_age, input, thread: Mutex::new(Some(thread)), shared })
    }

    /// The journal's file.
    pub fn path(&self) -> &Path {
        &self.shared.path
    }

    /// The current or recent fault, and any note for the operator.
    pub fn status(&self) -> JournalStatus {
        let mut status = self.shared.status.lock().clone();
        // On a full disk, small writes succeed between those that fail.
        // Showing a recent fault too keeps the status from flickering.
        let recent = self.shared.last_fault.lock().clone().filter(|(_, when)| when.elapsed() < FAULT_SHOWN_FOR);
        status.fault = status.fault.or(recent.map(|(fault, _)| fault));
        status
    }

    /// The value of `journal.max_days`, if it is set.
    pub fn max_age(&self) -> Option<Duration> {
        self.max_age
    }

    /// Deletes the records that have passed that age. It blocks.
    pub fn expire(&self) -> Result<(), StorageError> {
        self.max_age.map_or(Ok(()), |age| erase::expire(self.path(), self.clock.timestamp(self.clock.now() - age)))
    }

    /// Waits until a moment at which every row has been written, and returns whether one came in time. It blocks.
    fn flush(&self, timeout: Duration) -> bool {
        let deadline = Instant::now() + timeout;
        while self.shared.pending_bytes.load(Ordering::Relaxed) > 0 {
            if Instant::now() > deadline {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }

    /// Writes the pending rows, and stops the writer thread.
    pub fn close(&self) {
        // Dropping the sender ends the thread's loop.
        self.input.lock().take();
        if let Some(thread) = self.thread.lock().take()
            && thread.join().is_err()
        {
            self.shared.set_fault(Some("its writer crashed".into()));
        }
    }
}

impl Listener for Journal {
    fn on_report(&self, report: &Report) {
        let input = self.input.lock();
        let Some(sender) = input.as_ref() else { return };
        for row in rows_for(report, self.clock.timestamp(self.clock.now())) {
            let bytes = row.size();
            let pending_bytes = self.shared.pending_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
            if pending_bytes > MAX_PENDING_BYTES || sender.send(row).is_err() {
                self.shared.pending_bytes.fetch_sub(bytes, Ordering::Relaxed);
                self.shared.set_fault(Some("the disk cannot keep up".into()));
            }
        }
    }
}

impl WriterState {
    /// The writer thread's loop. It ends when the journal is closed.
    fn keep_writing(&self, receiver: &Receiver<JournalRow>, mut writer: Writer) {
        // The first write has no rows. It opens the file, so that a fault shows at the start.
        let mut next = Some(VecDeque::new());
        while let Some(batch) = next {
            let bytes = batch.iter().map(JournalRow::size).sum();
            let outcome = writer.write(batch);
            self.set_fault(outcome.err().map(|error| error.to_string()));
            self.status.lock().note = writer.note();
            self.pending_bytes.fetch_sub(bytes, Ordering::Relaxed);
            let timeout = if writer.has_backlog() { RETRY_INTERVAL } else { Duration::MAX };
            next = next_batch(receiver, timeout);
        }
    }

    /// Sets or clears the fault. Of several failures in a row, only the first is logged.
    fn set_fault(&self, cause: Option<String>) {
        let fault = cause.map(|cause| format!("cannot write the journal at {}: {cause}", self.path.display()));
        let mut status = self.status.lock();
        if let Some(fault) = &fault {
            if status.fault.is_none() {
                tracing::warn!("{fault}");
            }
            *self.last_fault.lock() = Some((fault.clone(), Instant::now()));
        }
        status.fault = fault;
    }
}

/// The rows to write next. The batch is empty if no row comes within `timeout`, and `None` once the journal is closed.
fn next_batch(receiver: &Receiver<JournalRow>, timeout: Duration) -> Option<VecDeque<JournalRow>> {
    let mut batch = match receiver.recv_timeout(timeout) {
        Ok(first) => VecDeque::from([first]),
        Err(RecvTimeoutError::Timeout) => return Some(VecDeque::new()),
        Err(RecvTimeoutError::Disconnected) => return None,
    };
    let deadline = Instant::now() + BATCH_TIME;
    while !batch.back().is_some_and(JournalRow::is_final)
        && let Ok(row) = receiver.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        batch.push_back(row);
    }
    // All that has piled up goes in one write, or a slow disk would never catch up.
    batch.extend(receiver.try_iter());
    Some(batch)
}
