//! [`LastingBlindness`] keeps a brief blindness from waking anyone. It holds each `blind` alert back for a while, and
//! drops it together with its `resumed` if that comes in time.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use crate::events::{Alert, AlertKind};

/// A blindness is told once it has lasted this long.
const HOLD: Duration = Duration::from_secs(60);

/// The `blind` alerts that are being held back.
#[derive(Default)]
pub struct LastingBlindness {
    /// Oldest first, each with when it is due. Its `watches` are those that have not resumed since.
    held: VecDeque<(Instant, Alert)>,
    /// The watches whose blindness has been told, and whose recovery must therefore be told too.
    told: BTreeSet<String>,
}

impl LastingBlindness {
    /// Takes an alert, and returns it if it is to be posted now.
    pub fn pass(&mut self, alert: &Alert, now: Instant) -> Option<Alert> {
        let watches = watches_of(alert);
        match alert.kind {
            AlertKind::Triggered | AlertKind::Cleared => {}
            AlertKind::Blind => {
                self.held.push_back((now + HOLD, Alert { watches, ..alert.clone() }));
                return None;
            }
            AlertKind::Resumed | AlertKind::Ended => {
                // After a restart, a `resumed` belongs to a blindness that the last run has told.
                let is_held = |watch: &String| self.held.iter().any(|(_, blind)| blind.watches.contains(watch));
                let is_untold = watches.iter().all(|watch| is_held(watch) && !self.told.contains(watch));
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

    /// Releases the oldest held alert, whether or not it is due.
    pub fn release(&mut self) -> Option<Alert> {
        let (_, blind) = self.held.pop_front()?;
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
        let alert = json!({
            "type": kind, "watch": watches[0], "watches": watches, "condition": "", "text": "", "evidence": [],
            "time": "2027-01-01T00:00:00Z",
        });
        blindness.pass(&serde_json::from_value(alert).unwrap(), Instant::now()).is_some()
    }

    #[test]
    fn a_brief_blindness_is_not_told_and_a_lasting_one_is_with_its_end() {
        let blindness = &mut LastingBlindness::default();
        assert!(!passes(blindness, "blind", &["a", "b"]) && passes(blindness, "triggered", &["a"]));
        assert!(!passes(blindness, "resumed", &["a"]));
        assert!(blindness.next_due().unwrap() > Instant::now() + HOLD / 2);
        assert_eq!(blindness.release().unwrap().watches, ["b"]);

        // A second cause comes and goes quickly, but the first has been told.
        assert!(!passes(blindness, "blind", &["b"]) && passes(blindness, "resumed", &["b"]));
        assert!(!passes(blindness, "blind", &["b"]) && passes(blindness, "ended", &["b"]));
        assert!(blindness.release().is_none());
        assert!(passes(blindness, "resumed", &["from before a restart"]));
    }
}
