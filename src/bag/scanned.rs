//! The index of a file whose own is missing or damaged. It is made by reading the whole file.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use anyhow::ensure;

use super::losses::FileLosses;
use super::storage::{IndexEntry, Take, TopicDescription};
use crate::clock::Time;

const MAX_MESSAGES: usize = 20_000_000;

/// Each topic's entries, oldest first.
pub struct ScannedIndex(HashMap<String, Vec<IndexEntry>>);

/// Refuses a file of which a scan has found this many messages, if they would take too much memory.
pub fn check_count(messages: usize) -> anyhow::Result<()> {
    ensure!(
        messages <= MAX_MESSAGES,
        "it has no usable index and over {MAX_MESSAGES} messages; repair it with `mcap recover` or sqlite3's `.recover`"
    );
    Ok(())
}

impl ScannedIndex {
    /// The entries and the topics are both by the file's own ids.
    pub fn new(
        entries: HashMap<i64, Vec<IndexEntry>>,
        topics: &HashMap<i64, TopicDescription>,
        losses: &FileLosses,
    ) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for (id, entries) in entries {
            match topics.get(&id) {
                Some(topic) => index.entry(topic.name.clone()).or_default().extend(entries),
                None => losses.anywhere("the name and the type of a topic are lost"),
            }
        }
        for entries in index.values_mut() {
            entries.sort_unstable();
        }
        Self(index)
    }

    pub fn has(&self, topic: &str) -> bool {
        self.0.contains_key(topic)
    }

    pub fn span(&self) -> Option<RangeInclusive<Time>> {
        let times = || self.0.values().flatten().map(|entry| entry.time);
        Some(times().min()?..=times().max()?)
    }

    pub fn list(&self, topic: &str, interval: &RangeInclusive<Time>, take: Take) -> Vec<IndexEntry> {
        let entries = self.0.get(topic).map_or(&[][..], Vec::as_slice);
        let entries = &entries[entries.partition_point(|entry| entry.time < *interval.start())..];
        take.of_sorted(&entries[..entries.partition_point(|entry| entry.time <= *interval.end())]).to_vec()
    }
}
