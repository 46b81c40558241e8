//! Reads inspection rounds from the journal, each as a [`RoundLog`].

use std::collections::HashMap;

use super::{Filter, JournalReader, RecordKind, StorageError};
use crate::site::RoundLog;

impl JournalReader {
    /// The latest rounds with their results, up to `count` of them, oldest first. With `last`, the latest is the round
    /// whose id starts with that.
    pub fn rounds(&self, count: usize, last: Option<&str>) -> Result<Vec<RoundLog>, StorageError> {
        let of_kind = |kind| Filter { kind: Some(kind), ..Filter::default() };
        // A round has a record for its start, its end, and each `forget` in between. The last has all that is known.
        let mut logs: Vec<RoundLog> = Vec::new();
        let mut is_reached = last.is_none();
        for record in self.selection(&of_kind(RecordKind::Round), None)?.records().rev() {
            let Some(round) = record?.round() else { continue };
            is_reached |= last.is_some_and(|last| round.id.starts_with(last));
            if is_reached && logs.iter().all(|log| log.round.id != round.id) {
                logs.push(RoundLog { round, results: Vec::new() });
            }
            // A round may end after the next has begun, so read one more than is needed.
            if logs.len() > count {
                break;
            }
        }
        logs.sort_by_key(|log| log.round.started);
        if let Some(last) = last {
            logs.truncate(logs.iter().rposition(|log| log.round.id.starts_with(last)).map_or(0, |index| index + 1));
        }
        logs.drain(..logs.len().saturating_sub(count));

        let Some(from) = logs.first().map(|log| log.round.started) else { return Ok(logs) };
        let by_id: HashMap<_, _> = logs.iter().enumerate().map(|(index, log)| (log.round.id.clone(), index)).collect();
        for record in self.selection(&Filter { from: Some(from), ..of_kind(RecordKind::Result) }, None)?.records() {
            if let Some(result) = record?.check_result()
                && let Some(&index) = result.round.as_ref().and_then(|id| by_id.get(id))
            {
                logs[index].results.push(result);
            }
        }
        Ok(logs)
    }
}
