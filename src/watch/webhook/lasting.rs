//! [`LastingBlindness`] keeps a brief blindness from waking anyone. It holds each `blind` alert back for a while, and
//! drops it together with its `resumed` if that comes in time.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::events::{Alert, AlertKind};

/// A blindness is told once it has lasted this long.
const HOLD: Duration = Duration::from_secs(60);

/// The `blind` alerts that are being held back.
pub struct LastingBlindness {
    started: Instant,
    /// Soonest first, each with when it is due. Its `watches` are those that have not resumed since.
    held: VecDeque<(Instant, Alert)>,
    /// The watches whose blindness has been told, and whose recovery must therefore be told too.
    told: BTreeSet<String>,
}

impl LastingBlindness {
    /// `started` is when this run of the node began.
    pub fn new(started: Instant) -> Self {
        Self { started, held: VecDeque::new(), told: BTreeSet::new() }
    }

    /// Takes an alert, and returns it if it is to be posted now.
    pub fn pass(&mut self, alert: &Alert, now: Instant) -> Option<Alert> {
        let watches = watches_of(alert);
        // An alert can come long after the blindness began, as after a power cut.
        let lasted = alert
            .gap
            .map_or(Duration::ZERO, |gap| gap.to.unwrap_or(alert.time).duration_since(gap.from).unsigned_abs());
        match alert.kind {
            AlertKind::Triggered | AlertKind::Cleared => {}
            AlertKind::Blind if lasted >= HOLD => self.told.extend(watches),
            AlertKind::Blind => {
                let due = now + (HOLD - lasted);
                let place = self.held.partition_point(|(other, _)| *other <= due);
                self.held.insert(place, (due, Alert { watches, ..alert.clone() }));
                return None;
            }
            AlertKind::Resumed | AlertKind::Ended => {
                // If the blindness began before this run, the last run has told of it as it stopped.
                let is_of_this_run = lasted <= now - self.started;
                let is_held = |watch: &String| self.held.iter().any(|(_, blind)| blind.watches.contains(watch));
                let is_untold =
                    is_of_this_run && watches.iter().all(|watch| is_held(watch) && !self.told.contains(watch));
                self.told.retain(|watch| !watches.contains(watch));
                self.held.retain_mut(|(_, blind)| {
                    blind.watches.retain(|watch| !watches.contains(watch));
                    !blind.watches.is_empty()
                });
                if alert.kind == AlertKind::Resumed && is_untold {
                    return None;
                }
            }
        }
        Some(alert.clone())
    }

    /// When the next held alert is due.
    pub fn next_due(&self) -> Option<Instant> {
        self.held.front().map(|(due, _)| *due)
    }

    /// Releases the next held alert, whether or not it is due.
    pub fn release(&mut self) -> Option<Alert> {
        let (_, mut blind) = self.held.pop_front()?;
        // The alert has only its first watch's condition. If that watch has resumed, the next is named by its id.
        if let Some(first) = blind.watches.first().filter(|first| **first != blind.watch) {
            (blind.watch, blind.condition) = (first.clone(), format!("watch {first}"));
        }
        self.told.extend(blind.watches.iter().cloned());
        Some(blind)
    }
}

fn watches_of(alert: &Alert) -> Vec<String> {
    if alert.watches.is_empty() { vec![alert.watch.clone()] } else { alert.watches.clone() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn passes(blindness: &mut LastingBlindness, kind: &str, watches: &[&str]) -> bool {
        passes_after(blindness, kind, watches, "2027-01-01T08:00:00Z")
    }

    fn passes_after(blindness: &mut LastingBlindness, kind: &str, watches: &[&str], from: &str) -> bool {
        let alert = json!({
            "type": kind, "watch": watches[0], "watches": watches, "condition": "", "text": "", "evidence": [],
            "time": "2027-01-01T08:00:00Z", "gap": {"from": from, "to": null},
        });
        blindness.pass(&serde_json::from_value(alert).unwrap(), Instant::now()).is_some()
    }

    #[test]
    fn a_brief_blindness_is_not_told_and_a_lasting_one_is_with_its_end() {
        let blindness = &mut LastingBlindness::new(Instant::now());
        assert!(!passes(blindness, "blind", &["a", "b"]) && passes(blindness, "triggered", &["a"]));
        assert!(!passes(blindness, "resumed", &["a"]));
        assert!(blindness.next_due().unwrap() > Instant::now() + HOLD / 2);
        let told = blindness.release().unwrap();
        assert_eq!((told.condition, told.watches), ("watch b".into(), vec!["b".into()]));

        // A second cause comes and goes quickly, but the first has been told.
        assert!(!passes(blindness, "blind", &["b"]) && passes(blindness, "resumed", &["b"]));
        assert!(!passes(blindness, "blind", &["b"]) && passes(blindness, "ended", &["b"]));
        assert!(blindness.release().is_none());
        assert!(passes(blindness, "resumed", &["from before a restart"]));
    }

    #[test]
    fn a_blindness_from_before_this_run_counts_from_its_start() {
        let blindness = &mut LastingBlindness::new(Instant::now());
        assert!(
            passes_after(blindness, "blind", &["a"], "2027-01-01T00:00:00Z") && passes(blindness, "resumed", &["a"])
        );
        // A quick restart, after which the camera is slow to come up.
        assert!(
            !passes(blindness, "blind", &["b"]) && passes_after(blindness, "resumed", &["b"], "2027-01-01T07:59:40Z")
        );
    }
}
