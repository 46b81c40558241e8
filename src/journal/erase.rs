//! Deletes records from the journal for good: [`erase`] on request, and [`expire`] by age.
//!
//! Both use a connection of their own. Meanwhile, the writer finds the file locked, and uses its backlog.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;

use super::database::SCHEMA;
use super::{FILE_NAME, Journal, JournalReader, StorageError, backlog};
use crate::events::{Forgetting, FrameOrigin};
use crate::storage::{self, Erased};

/// How long to wait for rows that are on their way to the file.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

/// Erases what `forgetting` covers from the journal in a data folder, but for the records of the query `kept_id`.
/// The file may be there although the journal is now turned off. It blocks.
pub fn erase(
    running: Option<&Journal>,
    folder: &Path,
    forgetting: &Forgetting,
    kept_id: &str,
) -> anyhow::Result<Erased> {
    let path = folder.join(FILE_NAME);
    let is_flushed = running.is_none_or(|journal| journal.flush(FLUSH_TIMEOUT));
    ensure!(is_flushed && !backlog::path_beside(&path).exists(), "another program holds the journal; try again");
    let reader = match JournalReader::open(&path) {
        Err(StorageError::Missing { .. }) => return Ok(Erased::default()),
        reader => reader.context("the journal")?,
    };
    let (mut numbers, mut unplaced) = (Vec::new(), 0);
    for record in reader.everything()?.records() {
        let record = record?;
        let evidence = record.evidence();
        let frames: Vec<_> = evidence.iter().filter_map(FrameOrigin::of).chain(record.frames.clone()).collect();
        let is_covered = forgetting.covers_record(record.time, &evidence)
            || frames.iter().any(|frame| forgetting.covers_origin(frame));
        // A round's own records go only with its start. They hold nothing that was seen, and they keep its failures.
        let is_of_kept_round = record.round().is_some_and(|round| !forgetting.has_time(round.started));
        if record.id == kept_id || is_of_kept_round {
            continue;
        } else if is_covered {
            numbers.push(record.number);
        } else {
            let may_miss = frames.iter().any(|frame| forgetting.may_miss_frame(frame.time, frame.pose.as_ref()));
            // In version 0.2.0, a query that was cut off may have stored pictures, but not where they were taken.
            let is_cut_off = record.is_cut_off() && frames.is_empty() && forgetting.may_miss_frame(record.time, None);
            unplaced += usize::from(may_miss || is_cut_off);
        }
    }
    storage::erase_rows(&SCHEMA.open_to_read(&path)?, "DELETE FROM records WHERE number = ?", &numbers)
        .context("the journal")?;
    Ok(Erased { deleted: numbers.len(), unplaced })
}

/// Deletes the records from before a time. It blocks.
pub fn expire(path: &Path, oldest: Timestamp) -> Result<(), StorageError> {
    let connection = match SCHEMA.open_to_read(path) {
        Err(StorageError::Missing { .. }) => return Ok(()),
        connection => connection?,
    };
    // Times in RFC 3339 sort as text, to within a second.
    storage::delete_overwriting(&connection, |connection| {
        connection.execute("DELETE FROM records WHERE time < ?", [oldest.to_string()])
    })?;
    Ok(())
}
