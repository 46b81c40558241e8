//! Connects [`Watches`] to the engine's sampling loop: says which cameras to sample, and takes the samples.

use std::collections::{BTreeMap, BTreeSet};

use super::{LiveState, Watches};
use crate::sensors::CameraStatus;
use crate::sensors::keyframes::CameraSamples;
use crate::watch::monitor::{CameraInput, MAX_ROUND_GAP};

impl Watches {
    /// The topics of the cameras that must be sampled for the watches.
    pub fn topics(&self) -> BTreeSet<String> {
        self.cameras().into_iter().map(|camera| camera.topic).collect()
    }

    /// Gives one round of samples to the monitor, and ends the watches whose leases have expired.
    pub fn take_samples(&self, samples: CameraSamples) {
        // Read the cameras' status again, as a camera may have started sending since `topics` was called.
        let cameras = self.cameras();
        let expired = self.update(|LiveState { monitor, leases, .. }, now| {
            let last = monitor.last_round();
            if now.since(last) > MAX_ROUND_GAP {
                let text =
                    format!("the node was paused or overloaded, and saw no frame for {} s", now.since(last).as_secs());
                monitor.note_gap(text, last, now);
                // Clients could not renew their leases during the pause, so it must not count against them.
                for lease in leases.values_mut() {
                    lease.renewed_at = now;
                }
            }
            monitor.take_round(self.deps.build_round(&self.deps.sensors, cameras, samples, now), now);
            let expired = leases.iter().filter(|(_, lease)| now.since(lease.renewed_at) > lease.duration);
            expired.map(|(id, _)| id.clone()).collect::<Vec<_>>()
        });
        for id in expired {
            self.end(&id, "the watch's lease ran out, as the client that started it has stopped renewing it");
        }
        self.changed.send_replace(());
    }

    /// The cameras that any watch has chosen. A name that matches no camera gives a placeholder that is marked as lost.
    fn cameras(&self) -> Vec<CameraInput> {
        let chosen: Vec<_> = self.state.lock().monitor.definitions().map(|watch| watch.cameras.clone()).collect();
        let sensors = &self.deps.sensors;
        let mut cameras = BTreeMap::new();
        let mut add = |status: CameraStatus, name: Option<&String>| {
            if status.depth.is_none() {
                // Keep the point clouds subscribed. One must already be there when a yes comes, or the thing cannot be
                // placed on the map.
                sensors.robot.clouds.want();
            }
            let camera = cameras.entry(status.key.clone()).or_insert_with(|| CameraInput::from(status));
            camera.names.extend(name.cloned());
        };
        if chosen.contains(&None) {
            for status in sensors.cameras.select(None).unwrap_or_default() {
                add(status, None);
            }
        }
        let mut missing = Vec::new();
        let names: BTreeSet<_> = chosen.iter().flatten().flatten().collect();
        for name in names {
            match sensors.cameras.select(Some(std::slice::from_ref(name))) {
                Ok(found) => {
                    for status in found {
                        add(status, Some(name));
                    }
                }
                Err(error) => missing.push(CameraInput {
                    key: name.clone(),
                    topic: name.clone(),
                    names: vec![name.clone()],
                    lost: Some(error.to_string()),
                    ..CameraInput::default()
                }),
            }
        }
        cameras.into_values().chain(missing).collect()
    }
}
