//! Exports each watch's [`WatchProgress`] from the [`Monitor`], and restores it after a restart of the node.

use std::collections::BTreeMap;

use super::watched_camera::WatchedCamera;
use super::{CallBudget, Monitor, PendingAlert};
use crate::clock::Time;
use crate::events::AlertKind;
use crate::frame::Region;
use crate::watch::definition::Definition;

/// The state of a watch that survives a restart.
pub struct WatchProgress {
    /// Every frame before this time was dealt with. The gap that a restart announces starts here.
    pub examined_until: Time,
    /// Whether the watch had raised `triggered`, and no `cleared` since.
    pub is_triggered: bool,
    /// When an open incident that had a place was last seen. Without this, a no from anywhere else would clear it.
    pub last_placed_sighting: Option<Time>,
    /// The topics of the discovered cameras that the watch had come to expect, by key. Empty if its cameras are named.
    pub found_cameras: BTreeMap<String, String>,
    /// Where close-ups had shown a small thing, by camera key. Without these places, a no on a whole frame would clear
    /// the watch although the thing is still there.
    pub small_things: BTreeMap<String, Vec<Region>>,
    /// Whether the watch was announced as blind when the node stopped. False if the node was killed.
    pub is_stop_announced: bool,
}

impl Monitor {
    /// Each watch with its current progress.
    pub fn progress(&self) -> impl Iterator<Item = (&Definition, WatchProgress)> {
        self.watches.iter().map(|watch| {
            let found = watch.cameras.iter().filter(|(_, camera)| camera.is_expected && !watch.has_named_cameras);
            let following = watch.cameras.iter().filter(|(_, camera)| !camera.small_things.is_empty());
            let mut small_things = watch.restored_small_things.clone();
            small_things.extend(following.map(|(key, camera)| (key.clone(), camera.small_things.clone())));
            let progress = WatchProgress {
                examined_until: self.examined_until(watch),
                is_triggered: watch.is_triggered,
                last_placed_sighting: watch.incidents.last_placed_sighting(),
                found_cameras: found.map(|(key, camera)| (key.clone(), camera.topic.clone())).collect(),
                small_things,
                is_stop_announced: self.stopped.is_some(),
            };
            (&watch.definition, progress)
        })
    }

    /// The current state of the call budget.
    pub fn budget(&self) -> CallBudget {
        self.budget
    }

    /// Starts the watches at start-up. Those with progress from an earlier run are blind until they have verdicts
    /// again.
    pub fn restore(&mut self, earlier: Vec<(Definition, Option<WatchProgress>)>, now: Time) {
        let (mut unannounced, mut from) = (Vec::new(), now);
        for (definition, progress) in earlier {
            self.add(definition, now);
            let Some((watch, progress)) = self.watches.last_mut().zip(progress) else { continue };
            let since = progress.examined_until.min(now);
            watch.is_triggered = progress.is_triggered;
            if let Some(last_seen) = progress.last_placed_sighting {
                watch.incidents.restore(last_seen.min(now));
            }
            watch.blindness.since = Some(since);
            if !watch.has_named_cameras {
                for (key, topic) in progress.found_cameras {
                    watch.cameras.insert(key, WatchedCamera::new(&topic, true, now));
                }
            }
            watch.restored_small_things = progress.small_things;
            if !progress.is_stop_announced {
                unannounced.push(watch.id_and_condition());
                from = from.min(since);
            }
        }
        let text =
            format!("the node was restarted, and nothing was watched for {} s", now.since(from).as_secs().max(1));
        self.announce(PendingAlert {
            gap: Some((from, Some(now))),
            ..PendingAlert::new(AlertKind::Blind, unannounced, text)
        });
    }
}
