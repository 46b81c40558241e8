//! The cameras that were live in this run, and have left the graph.
//!
//! The engine forgets such a camera after some minutes. An operator who comes back later must still learn of it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;

use crate::sensors::CameraStatus;

const MAX_CAMERAS: usize = 128;

/// By the key that all topics of a camera share.
#[derive(Default)]
pub struct LostCameras(Mutex<BTreeMap<String, LastSeen>>);

#[derive(Clone, Serialize)]
pub struct LastSeen {
    topic: String,
    facing: Option<String>,
    time: Timestamp,
}

impl LostCameras {
    /// Takes the cameras as they are now, and returns those that are no longer among them.
    pub fn update(&self, cameras: &[CameraStatus]) -> Vec<LastSeen> {
        let mut seen = self.0.lock();
        for CameraStatus { key, topic, facing, .. } in cameras.iter().filter(|one| one.is_view && one.stale.is_none()) {
            if seen.len() < MAX_CAMERAS || seen.contains_key(key) {
                seen.insert(
                    key.clone(),
                    LastSeen { topic: topic.clone(), facing: facing.clone(), time: Timestamp::now() },
                );
            }
        }
        let is_gone =
            |key: &String, last: &LastSeen| cameras.iter().all(|one| one.key != *key && one.topic != last.topic);
        seen.iter().filter(|(key, last)| is_gone(key, last)).map(|(_, last)| last.clone()).collect()
    }

    pub fn forget(&self, topic: &str) {
        self.0.lock().retain(|_, last| last.topic != topic);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_camera_that_has_left_is_told_until_it_is_dismissed_or_back() {
        let camera = |key: &str, topic: &str| CameraStatus {
            key: key.into(),
            ..serde_json::from_value(json!({"topic": topic, "is_view": true})).unwrap()
        };
        let lost = LostCameras::default();
        let topics = |cameras: &[CameraStatus]| Vec::from_iter(lost.update(cameras).into_iter().map(|last| last.topic));
        assert!(
            topics(&[camera("front", "/front/raw"), camera("rear", "/rear/raw"), camera("top", "/top/raw")]).is_empty()
        );
        assert_eq!(topics(&[camera("front", "/front/compressed")]), ["/rear/raw", "/top/raw"]);
        lost.forget("/top/raw");
        assert!(topics(&[camera("front", "/front/raw"), camera("rear", "/rear/raw")]).is_empty());
    }
}
