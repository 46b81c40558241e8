//! What was asked, seen and answered, in SQLite.
//!
//! The `Journal` listens to the engine, turns its reports into `JournalRow`s, and hands them to a `Writer`
//! on a thread of its own. A [`JournalReader`] reads the file, from any process and at any time.

mod backlog;
mod database;
mod reader;
mod record;
mod rows;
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
pub use reader::{JournalReader, StoredFile};
pub use record::{Filter, Record, RecordKind, Totals};
use rows::{JournalRow, RowMaker};
use writer::Writer;

/// The journal's name in a node's [data folder](crate::config::data_folder).
pub const FILE_NAME: &str = "journal.sqlite";
/// A slow disk may hold up this much before rows are dropped.
const MAX_PENDING_BYTES: usize = 128 << 20;
/// Writing waits this long for a query's end, so that it does not compete with sending the question.
const BATCH_TIME: Duration = Duration::from_millis(250);
/// How often waiting rows are offered to a journal that another program holds.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How long the status goes on showing a fault that has passed.
const FAULT_SHOWN_FOR: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub(crate) struct JournalSettings {
    pub path: PathBuf,
    pub max_bytes: usize,
}

/// Records reports. A disk that fails costs a warning and a fault in the status, and nothing else.
pub(crate) struct Journal {
    clock: Arc<dyn Clock>,
    /// `None` once it is closed.
    input: Mutex<Option<(RowMaker, Sender<JournalRow>)>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    shared: Arc<WriterState>,
}

struct WriterState {
    path: PathBuf,
    pending_bytes: AtomicUsize,
    status: Mutex<JournalStatus>,
    last_fault: Mutex<Option<(String, Instant)>>,
}

impl Journal {
    pub fn start(settings: JournalSettings, clock: Arc<dyn Clock>) -> std::io::Result<Self> {
        let shared = Arc::new(WriterState {
            path: settings.path.clone(),
            pending_bytes: AtomicUsize::new(0),
            status: Mutex::default(),
            last_fault: Mutex::default(),
        });
        let (sender, receiver) = channel();
        let for_thread = shared.clone();
        let write = move || for_thread.keep_writing(&receiver, Writer::new(settings));
        let thread = std::thread::Builder::new().name("journal".into()).spawn(write)?;
        let input = Mutex::new(Some((RowMaker::default(), sender)));
        Ok(Self { clock, input, thread: Mutex::new(Some(thread)), shared })
    }

    pub fn path(&self) -> &Path {
        &self.shared.path
    }

    pub fn status(&self) -> JournalStatus {
        let mut status = self.shared.status.lock().clone();
        // On a full disk, small writes succeed between those that fail.
        let recent = self.shared.last_fault.lock().clone().filter(|(_, when)| when.elapsed() < FAULT_SHOWN_FOR);
        status.fault = status.fault.or(recent.map(|(fault, _)| fault));
        status
    }

    /// Writes what is pending, and stops.
    pub fn close(&self) {
        self.input.lock().take();
        if self.thread.lock().take().is_some_and(|thread| thread.join().is_err()) {
            self.shared.set_fault(Some("its writer crashed".into()));
        }
    }
}

impl Listener for Journal {
    fn on_report(&self, report: &Report) {
        let mut input = self.input.lock();
        let Some((maker, sender)) = input.as_mut() else { return };
        for row in maker.rows(report, self.clock.timestamp(self.clock.now())) {
            let bytes = row.size();
            let has_room = self.shared.pending_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes <= MAX_PENDING_BYTES;
            if !has_room || sender.send(row).is_err() {
                self.shared.pending_bytes.fetch_sub(bytes, Ordering::Relaxed);
                self.shared.set_fault(Some("the disk cannot keep up".into()));
            }
        }
    }
}

impl WriterState {
    fn keep_writing(&self, receiver: &Receiver<JournalRow>, mut writer: Writer) {
        // The first write has no rows. It opens the file, so that a fault shows at the start.
        let mut next = Some(VecDeque::new());
        while let Some(batch) = next {
            let bytes = batch.iter().map(JournalRow::size).sum();
            self.set_fault(writer.write(batch).err().map(|error| error.to_string()));
            self.status.lock().note = writer.note();
            self.pending_bytes.fetch_sub(bytes, Ordering::Relaxed);
            next = next_batch(receiver, if writer.has_backlog() { RETRY_INTERVAL } else { Duration::MAX });
        }
    }

    fn set_fault(&self, cause: Option<String>) {
        let fault = cause.map(|cause| format!("cannot write the journal at {}: {cause}", self.path.display()));
        let mut status = self.status.lock();
        if let (None, Some(fault)) = (&status.fault, &fault) {
            tracing::warn!("{fault}");
        }
        if let Some(fault) = &fault {
            *self.last_fault.lock() = Some((fault.clone(), Instant::now()));
        }
        status.fault = fault;
    }
}

/// The rows to write next. They are none if nothing comes within `wait`, and `None` at the end.
fn next_batch(receiver: &Receiver<JournalRow>, wait: Duration) -> Option<VecDeque<JournalRow>> {
    let mut batch = match receiver.recv_timeout(wait) {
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
