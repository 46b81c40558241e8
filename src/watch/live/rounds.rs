//! The watches' part in each round of sampling.

use std::collections::{BTreeMap, BTreeSet};

use super::{LiveState, Watches};
use crate::sensors::CameraStatus;
use crate::sensors::keyframes::CameraSamples;
use crate::watch::monitor::{CameraInput, LONGEST_ROUND};

impl Watches {
    /// The topics of the cameras that must be sampled for the watches.
    pub fn topics(&self) -> BTreeSet<String> {
        self.cameras().into_iter().map(|camera| camera.topic).collect()
    }

    pub fn take_samples(&self, samples: CameraSamples) {
        // They are read again, as a camera may have come to life while it was sampled.
        let cameras = self.cameras();
        let expired = self.update(|LiveState { monitor, leases, .. }, now| {
            let last = monitor.last_round();
            if now.since(last) > LONGEST_ROUND {
                let text =
                    format!("the node was paused or overloaded, and saw no frame for {} s", now.since(last).as_secs());
                monitor.note_gap(text, last, now);
                // No one could renew a lease in that time.
                leases.values_mut().for_each(|(_, renewed)| *renewed = now);
            }
            monitor.take_round(self.with.round(cameras, samples, now), now);
            let has_expired = |(lease, renewed): &(_, _)| now.since(*renewed) > *lease;
            leases.iter().filter(|(_, lease)| has_expired(lease)).map(|(id, _)| id.clone()).collect::<Vec<_>>()
        });
        for id in expired {
            self.end(&id, "the command that the watch was tied to has stopped renewing it");
        }
        self.changed.send_replace(());
    }

    /// The cameras that any watch has chosen. A name that leads to none gives a camera that says so.
    fn cameras(&self) -> Vec<CameraInput> {
        let chosen: Vec<_> = self.state.lock().monitor.definitions().map(|watch| watch.cameras.clone()).collect();
        let sensors = &self.with.sensors;
        let mut cameras = BTreeMap::new();
        let mut add = |status: CameraStatus, name: Option<&String>| {
            if status.depth.is_none() {
                // A cloud must be there already when a yes comes, or the thing cannot be placed on the map.
                sensors.robot.clouds.want();
            }
            let camera = cameras.entry(status.key.clone()).or_insert_with(|| CameraInput::from(status));
            camera.names.extend(name.cloned());
        };
        if chosen.contains(&None) {
            sensors.cameras.select(None).into_iter().flatten().for_each(|status| add(status, None));
        }
        let mut missing = Vec::new();
        for name in chosen.iter().flatten().flatten().collect::<BTreeSet<_>>() {
            match sensors.cameras.select(Some(std::slice::from_ref(name))) {
                Ok(found) => found.into_iter().for_each(|status| add(status, Some(name))),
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
