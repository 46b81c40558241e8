//! The alerts of each watch, and which of them no operator has seen yet.
//!
//! The alerts themselves are in the journal. Only how far each watch's were seen is stored here.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::events::{Alert, AlertKind, Listener, Report};
use crate::private_file;

const FILE_NAME: &str = "alerts-seen.json";
const VERSION: u32 = 1;
const MAX_GROUPS: usize = 64;
/// The count of a group stops here.
pub const MAX_UNREAD: usize = 9999;

pub struct AlertGroups {
    path: PathBuf,
    /// By watch and condition, as an id can be used again for another.
    groups: Mutex<BTreeMap<(String, String), Group>>,
    /// Held while the file is written, so that two writers cannot mix.
    storing: Mutex<()>,
}

#[derive(Default)]
struct Group {
    latest: Option<Alert>,
    unread: BTreeSet<Timestamp>,
    seen: Option<Timestamp>,
}

/// A group, as the page gets it.
#[derive(Serialize)]
pub struct GroupSummary {
    latest: Alert,
    unread: usize,
    unread_since: Option<Timestamp>,
}

/// An operator has seen the alerts of a watch up to a time.
#[derive(Serialize, Deserialize)]
pub struct Seen {
    watch: String,
    condition: String,
    until: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    seen: Vec<Seen>,
}

impl AlertGroups {
    /// If the file cannot be read, all alerts count as unread, which hides none.
    pub fn open(folder: &Path) -> Self {
        let path = folder.join(FILE_NAME);
        let stored = std::fs::read(&path).ok().and_then(|file| serde_json::from_slice::<Stored>(&file).ok());
        let group =
            |Seen { watch, condition, until }| ((watch, condition), Group { seen: Some(until), ..Group::default() });
        let groups = stored.filter(|stored| stored.version == VERSION).into_iter().flat_map(|stored| stored.seen);
        Self { path, groups: Mutex::new(groups.map(group).collect()), storing: Mutex::default() }
    }

    /// Takes the journal's alerts, newest first. Some may have been heard already.
    pub fn add_earlier(&self, alerts: impl Iterator<Item = Alert>) {
        let mut groups = self.groups.lock();
        for alert in alerts {
            let group = groups.entry(key(&alert)).or_default();
            if group.seen.is_none_or(|seen| alert.time > seen) {
                group.count(&alert);
            }
            group.latest.get_or_insert(alert);
        }
        drop_oldest(&mut groups);
    }

    pub fn summaries(&self) -> Vec<GroupSummary> {
        let summary = |group: &Group| {
            let latest = Alert { evidence: Vec::new(), ..group.latest.clone()? };
            Some(GroupSummary { latest, unread: group.unread.len(), unread_since: group.unread.first().copied() })
        };
        self.groups.lock().values().filter_map(summary).collect()
    }

    /// It blocks, to write the file.
    pub fn mark_seen(&self, Seen { watch, condition, until }: Seen) -> io::Result<()> {
        let _one_at_a_time = self.storing.lock();
        let mut groups = self.groups.lock();
        if let Some(group) = groups.get_mut(&(watch, condition)) {
            group.unread.retain(|time| *time > until);
            group.seen = Some(until);
        }
        let seen = groups.iter().filter_map(|((watch, condition), group)| {
            Some(Seen { watch: watch.clone(), condition: condition.clone(), until: group.seen? })
        });
        let file = serde_json::to_vec(&Stored { version: VERSION, seen: seen.collect() })?;
        drop(groups);
        private_file::replace(&self.path, &file)
    }
}

impl Listener for AlertGroups {
    fn on_report(&self, report: &Report) {
        let Report::Alert(alert, _) = report else { return };
        let mut groups = self.groups.lock();
        let group = groups.entry(key(alert)).or_default();
        group.count(alert);
        group.latest = Some(alert.clone());
        drop_oldest(&mut groups);
    }
}

impl Group {
    /// The other kinds say that something has passed, and need no attention.
    fn count(&mut self, alert: &Alert) {
        if matches!(alert.kind, AlertKind::Triggered | AlertKind::Blind) && self.unread.len() < MAX_UNREAD {
            self.unread.insert(alert.time);
        }
    }
}

fn key(alert: &Alert) -> (String, String) {
    (alert.watch.clone(), alert.condition.clone())
}

/// Groups that have been read go first.
fn drop_oldest(groups: &mut BTreeMap<(String, String), Group>) {
    let worth = |group: &Group| (!group.unread.is_empty(), group.latest.as_ref().map(|alert| alert.time));
    while groups.len() > MAX_GROUPS {
        let least = groups.iter().min_by_key(|(_, group)| worth(group)).map(|(key, _)| key.clone());
        least.and_then(|key| groups.remove(&key));
    }
}
