//! What a watch carries over a restart of the node.

use std::collections::BTreeMap;

use super::watched_camera::WatchedCamera;
use super::{CallBudget, Monitor, Notice};
use crate::clock::Time;
use crate::events::AlertKind;
use crate::frame::Region;
use crate::watch::definition::Definition;

/// How far a watch had come.
pub struct WatchProgress {
    pub examined_until: Time,
    pub is_triggered: bool,
    /// The topics of the cameras that it had found and come to expect, by their keys.
    pub found_cameras: BTreeMap<String, String>,
    /// Where each camera's close-ups had shown a small thing. Without them, a whole frame's no would clear it.
    pub small_things: BTreeMap<String, Vec<Region>>,
    /// Whether it was announced as blind when the node stopped. After a kill, it was not.
    pub is_stop_announced: bool,
}

impl Monitor {
    pub fn progress(&self) -> impl Iterator<Item = (&Definition, WatchProgress)> {
        self.watches.iter().map(|watch| {
            let found = watch.cameras.iter().filter(|(_, camera)| camera.is_expected && !watch.has_named_cameras);
            let following = watch.cameras.iter().filter(|(_, camera)| !camera.small_things.is_empty());
            let mut small_things = watch.restored_small_things.clone();
            small_things.extend(following.map(|(key, camera)| (key.clone(), camera.small_things.clone())));
            let progress = WatchProgress {
                examined_until: self.examined_until(watch),
                is_triggered: watch.is_triggered,
                found_cameras: found.map(|(key, camera)| (key.clone(), camera.topic.clone())).collect(),
                small_things,
                is_stop_announced: self.stopped.is_some(),
            };
            (&watch.definition, progress)
        })
    }

    pub fn budget(&self) -> CallBudget {
        self.budget
    }

    /// Starts the watches of an earlier run. They are blind until they have verdicts again.
    pub fn restore(&mut self, earlier: Vec<(Definition, Option<WatchProgress>)>, now: Time) {
        let (mut unannounced, mut from) = (Vec::new(), now);
        for (definition, progress) in earlier {
            self.add(definition, now);
            let Some((watch, progress)) = self.watches.last_mut().zip(progress) else { continue };
            let since = progress.examined_until.min(now);
            watch.is_triggered = progress.is_triggered;
            watch.blindness.since = Some(since);
            for (key, topic) in progress.found_cameras.into_iter().filter(|_| !watch.has_named_cameras) {
                watch.cameras.insert(key, WatchedCamera::new(&topic, true, now));
            }
            watch.restored_small_things = progress.small_things;
            if !progress.is_stop_announced {
                unannounced.push(watch.name());
                from = from.min(since);
            }
        }
        let text =
            format!("the node was restarted, and nothing was watched for {} s", now.since(from).as_secs().max(1));
        self.announce(Notice { gap: Some((from, Some(now))), ..Notice::new(AlertKind::Blind, unannounced, text) });
    }
}
