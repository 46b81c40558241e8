//! [`AlertGroups`] groups the alerts by watch, and tracks which of them no operator has seen yet.
//!
//! The page gets a [`GroupSummary`] of each group, and sends a [`Seen`] to mark its alerts as read. Only those marks
//! are stored here. The alerts themselves are in the journal.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::events::{Alert, AlertKind, Forgetting, Listener, Report, WatchStatus};
use crate::sensors::RobotPose;
use crate::storage::private_file;

const FILE_NAME: &str = "alerts-seen.json";
const VERSION: u32 = 1;
const MAX_GROUPS: usize = 64;
/// The highest unread count of a group. It is also how many alerts are read from the journal at the start. Those belong
/// to at most this many watches, so it limits the number of stored marks too.
pub const MAX_UNREAD: usize = 9999;
/// How long a watch that has ended, and whose alerts have been seen, stays in the page.
const ENDED_SHOWN_FOR: SignedDuration = SignedDuration::from_hours(1);

/// A watch's id and its condition. The id alone is not enough, as it can be reused for another condition.
type Key = (String, String);

/// Listens to the engine, and keeps each watch's latest alert and its unread ones.
pub struct AlertGroups {
    path: PathBuf,
    groups: Mutex<BTreeMap<Key, Group>>,
    /// For each watch, the time up to which its alerts have been seen. The lock is held while the file is written.
    seen: Mutex<BTreeMap<Key, Timestamp>>,
}

struct Group {
    latest: Alert,
    /// The latest unread trigger, or without one the latest unread alert. It is kept apart from `latest`, so that
    /// neither a `cleared` nor a `blind` hides the `triggered` before it.
    latest_unread: Option<Alert>,
    /// The kinds of the unread alerts, by their times.
    unread: BTreeMap<Timestamp, AlertKind>,
}

/// A group, as the page gets it.
#[derive(Serialize)]
pub struct GroupSummary {
    /// The latest unread alert, or else the latest of all.
    latest: Alert,
    unread: usize,
    unread_triggers: usize,
    unread_since: Option<Timestamp>,
    unread_until: Option<Timestamp>,
    /// Where the robot stood at the latest unread alert.
    unread_at: Option<RobotPose>,
}

/// An operator has seen the alerts of a watch up to a time.
#[derive(Serialize, Deserialize)]
pub struct Seen {
    watch: String,
    condition: String,
    until: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct SeenAlertsFile {
    version: u32,
    seen: Vec<Seen>,
}

impl AlertGroups {
    /// Reads the stored marks. If the file cannot be read, all alerts count as unread, so that none is missed.
    pub fn open(folder: &Path) -> Self {
        let path = folder.join(FILE_NAME);
        let stored = std::fs::read(&path).ok().and_then(|file| serde_json::from_slice::<SeenAlertsFile>(&file).ok());
        let marks = stored.filter(|stored| stored.version == VERSION).into_iter().flat_map(|stored| stored.seen);
        let seen = marks.map(|Seen { watch, condition, until }| ((watch, condition), until)).collect();
        Self { path, groups: Mutex::default(), seen: Mutex::new(seen) }
    }

    /// Adds the journal's alerts, which must come newest first.
    /// An alert that the engine has reported too is counted once.
    pub fn add_earlier(&self, alerts: impl Iterator<Item = Alert>) {
        let seen = self.seen.lock();
        let mut groups = self.groups.lock();
        for alert in alerts {
            let group = groups.entry(key(&alert)).or_insert_with(|| Group::new(&alert));
            let is_unseen = seen.get(&key(&alert)).is_none_or(|until| alert.time > *until);
            if is_unseen {
                group.add_unread(&alert);
            }
        }
        evict_oldest(&mut groups);
    }

    /// The groups to show: those with unread alerts, with a recent alert, or whose watch is among the `standing` ones.
    pub fn summaries(&self, standing: &[WatchStatus]) -> Vec<GroupSummary> {
        let is_shown = |((id, condition), group): &(&Key, &Group)| {
            !group.unread.is_empty()
                || Timestamp::now().duration_since(group.latest.time) < ENDED_SHOWN_FOR
                || standing.iter().any(|watch| watch.id == *id && watch.condition == *condition)
        };
        let summary = |(_, group): (_, &Group)| {
            let latest = group.latest_unread.as_ref().unwrap_or(&group.latest).clone();
            let unread_since = group.unread.keys().next().copied();
            let unread_at = group.latest_unread.as_ref().and_then(|alert| alert.evidence.first()?.pose.clone());
            GroupSummary {
                latest: Alert { evidence: Vec::new(), ..latest },
                unread: group.unread.len(),
                unread_triggers: group.unread.values().filter(|kind| **kind == AlertKind::Triggered).count(),
                unread_since,
                unread_until: group.unread.keys().last().copied(),
                unread_at,
            }
        };
        self.groups.lock().iter().filter(is_shown).map(summary).collect()
    }

    /// Marks a watch's alerts as seen up to a time. This blocks while it writes the file.
    pub fn mark_seen(&self, Seen { watch, condition, until }: Seen) -> io::Result<()> {
        let key = (watch, condition);
        let mut seen = self.seen.lock();
        match self.groups.lock().get_mut(&key) {
            Some(group) if group.unread.keys().next().is_some_and(|first| *first <= until) => {
                group.unread.retain(|time, _| *time > until);
                group.latest_unread.take_if(|alert| alert.time <= until);
            }
            // There is nothing to mark, as when another tab has marked these alerts already.
            _ => return Ok(()),
        }
        seen.insert(key, until);
        let mark = |((watch, condition), until): (Key, _)| Seen { watch, condition, until };
        let mut marks: Vec<_> = seen.clone().into_iter().map(mark).collect();
        marks.sort_by_key(|mark| std::cmp::Reverse(mark.until));
        marks.truncate(MAX_UNREAD);
        private_file::replace(&self.path, &serde_json::to_vec(&SeenAlertsFile { version: VERSION, seen: marks })?)
    }
}

impl Listener for AlertGroups {
    fn on_report(&self, report: &Report) {
        if let Report::Forgotten(forgetting) = report {
            self.groups.lock().retain(|_, group| group.forget(forgetting));
        }
        let Report::Alert(alert, _) = report else { return };
        let mut groups = self.groups.lock();
        let group = groups.entry(key(alert)).or_insert_with(|| Group::new(alert));
        group.latest = alert.clone();
        group.add_unread(alert);
        evict_oldest(&mut groups);
    }
}

impl Group {
    fn new(latest: &Alert) -> Self {
        Self { latest: latest.clone(), latest_unread: None, unread: BTreeMap::new() }
    }

    /// Drops the alerts that are to be forgotten, and returns whether any is left to show.
    fn forget(&mut self, forgetting: &Forgetting) -> bool {
        let is_covered = |alert: &Alert| forgetting.covers_record(alert.time, &alert.evidence);
        self.unread.retain(|time, _| !forgetting.covers_frame(*time, None));
        if let Some(forgotten) = self.latest_unread.take_if(|alert| is_covered(alert)) {
            self.unread.remove(&forgotten.time);
        }
        if is_covered(&self.latest) {
            self.latest.text = "what was seen has since been forgotten".into();
            self.latest.evidence.clear();
            return !self.unread.is_empty();
        }
        true
    }

    /// Counts an alert as unread if it needs attention. Only `triggered` and `blind` do.
    fn add_unread(&mut self, alert: &Alert) {
        if !matches!(alert.kind, AlertKind::Triggered | AlertKind::Blind) {
            return;
        }
        self.unread.insert(alert.time, alert.kind);
        if self.unread.len() > MAX_UNREAD {
            self.unread.pop_first();
        }
        let rank = |alert: &Alert| (alert.kind == AlertKind::Triggered, alert.time);
        if self.latest_unread.as_ref().is_none_or(|shown| rank(alert) >= rank(shown)) {
            self.latest_unread = Some(alert.clone());
        }
    }
}

fn key(alert: &Alert) -> Key {
    (alert.watch.clone(), alert.condition.clone())
}

/// Evicts groups until [`MAX_GROUPS`] are left: first those with no unread alerts, and among equals the oldest.
fn evict_oldest(groups: &mut BTreeMap<Key, Group>) {
    while groups.len() > MAX_GROUPS {
        let oldest = groups.iter().min_by_key(|(_, group)| (!group.unread.is_empty(), group.latest.time));
        let Some((key, _)) = oldest else { return };
        let key = key.clone();
        groups.remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn alert(watch: usize, kind: &str, second: i64) -> Alert {
        let time = Timestamp::from_second(second).unwrap();
        let fields = json!({"watch": watch.to_string(), "type": kind, "condition": "", "text": "", "evidence": [], "time": time});
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn a_trigger_that_has_cleared_is_still_the_news() {
        let folder = tempfile::tempdir().unwrap();
        let groups = AlertGroups::open(folder.path());
        groups.on_report(&Report::Alert(alert(0, "triggered", 1), None));
        groups.on_report(&Report::Alert(alert(0, "cleared", 2), None));
        let summary = groups.summaries(&[]).remove(0);
        assert_eq!((summary.latest.kind, summary.unread), (AlertKind::Triggered, 1));
    }

    #[test]
    fn what_was_seen_stays_so_after_more_watches_than_there_are_groups() {
        let folder = tempfile::tempdir().unwrap();
        let groups = AlertGroups::open(folder.path());
        let alerts: Vec<_> = (0..MAX_GROUPS + 5).map(|watch| alert(watch, "triggered", watch as i64)).collect();
        for alert in &alerts {
            groups.on_report(&Report::Alert(alert.clone(), None));
            groups.mark_seen(Seen { watch: alert.watch.clone(), condition: String::new(), until: alert.time }).unwrap();
        }
        let groups = AlertGroups::open(folder.path());
        groups.add_earlier([alert(0, "blind", 1000)].into_iter().chain(alerts.into_iter().rev()));
        assert_eq!(groups.summaries(&[]).iter().map(|group| group.unread).collect::<Vec<_>>(), [1]);
    }
}
