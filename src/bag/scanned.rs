//! [`ScannedIndex`] replaces the index of a file whose own index is missing or damaged. It is built by reading the
//! whole file, and is kept in memory.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use anyhow::ensure;

use super::file_format::{IndexEntry, Take, TopicDescription};
use super::losses::FileLosses;
use crate::clock::Time;

const MAX_MESSAGES: usize = 20_000_000;

/// Each topic's entries, oldest first.
pub struct ScannedIndex(HashMap<String, Vec<IndexEntry>>);

/// Fails once a scan has found so many messages that their index would take too much memory.
pub fn check_message_count(messages: usize) -> anyhow::Result<()> {
    ensure!(
        messages <= MAX_MESSAGES,
        "it has no usable index and over {MAX_MESSAGES} messages; repair it with `mcap recover` or sqlite3's `.recover`"
    );
    Ok(())
}

impl ScannedIndex {
    /// Builds the index. `entries` and `topics` are both keyed by the file's own topic ids. Entries whose topic is not
    /// described are dropped, and reported as a loss.
    pub fn new(
        entries: HashMap<i64, Vec<IndexEntry>>,
        topics: &HashMap<i64, TopicDescription>,
        losses: &FileLosses,
    ) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for (id, entries) in entries {
            match topics.get(&id) {
                Some(topic) => index.entry(topic.name.clone()).or_default().extend(entries),
                None => losses.add_anywhere("some messages belong to a topic whose name and type are lost"),
            }
        }
        for entries in index.values_mut() {
            entries.sort_unstable();
        }
        Self(index)
    }

    /// Whether the scan found any message of a topic.
    pub fn has(&self, topic: &str) -> bool {
        self.0.contains_key(topic)
    }

    /// The times of the first and the last message, if there are any.
    pub fn span(&self) -> Option<RangeInclusive<Time>> {
        let times = || self.0.values().flatten().map(|entry| entry.time);
        Some(times().min()?..=times().max()?)
    }

    /// A topic's messages in an interval, oldest first.
    pub fn list(&self, topic: &str, interval: &RangeInclusive<Time>, take: Take) -> Vec<IndexEntry> {
        let entries = self.0.get(topic).map_or(&[][..], Vec::as_slice);
        let entries = &entries[entries.partition_point(|entry| entry.time < *interval.start())..];
        take.of_sorted(&entries[..entries.partition_point(|entry| entry.time <= *interval.end())]).to_vec()
    }
}
