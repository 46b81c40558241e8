//! Tells whether the robot has looked at a point of the map again, since a picture was taken.

use std::time::Duration;

use glam::{DVec2, DVec3};

use super::memory::{KeyframeRecord, Memory};
use crate::clock::Time;
use crate::storage::StorageError;

/// From farther away than this, a look at a place says little about what is there.
const REACH_M: f64 = 10.0;
/// Looks that are closer in time than this are one. It is longer than the interval at which a still scene is stored.
const SAME_LOOK: Duration = Duration::from_secs(35);
/// How many looks are returned.
const MAX_LOOKS: usize = 4;
/// In how many pictures it is worked out whether the point is hidden, which takes some milliseconds each.
const MAX_TRIES: usize = 200;

/// The remembered pictures in which a point was in view.
#[derive(Default)]
pub struct LaterLooks {
    /// The last picture of each look, newest first, with the point's spot in it from 0 to 1.
    pub looks: Vec<(KeyframeRecord, DVec2)>,
    /// Whether there may be more than these.
    pub is_cut_short: bool,
}

/// The looks at a point in the TF frame `map`, after a date. It blocks.
pub fn later_looks(memory: &Memory, map: &str, point: DVec3, after: Time) -> Result<LaterLooks, StorageError> {
    let is_near = |record: &&KeyframeRecord| {
        let pose = record.pose.as_ref().filter(|pose| pose.frame == map);
        record.time > after && pose.is_some_and(|pose| point.truncate().distance([pose.x, pose.y].into()) <= REACH_M)
    };
    let ids: Vec<_> = memory.records().values().rev().filter(is_near).map(|record| record.id).collect();
    let (mut found, mut tries) = (LaterLooks::default(), 0);
    for id in ids {
        let Some(record) = memory.records().get(&id).cloned() else { continue };
        if found.looks.last().is_some_and(|(later, _)| later.time.since(record.time) < SAME_LOOK) {
            continue;
        }
        let Some(ranges) = memory.ranges(id)? else { continue };
        let Some(spot) = ranges.geometry.spot_of(point) else { continue };
        if found.looks.len() == MAX_LOOKS || tries == MAX_TRIES {
            return Ok(LaterLooks { is_cut_short: true, ..found });
        }
        tries += 1;
        if ranges.has_clear_view_of(point) {
            found.looks.push((record, spot));
        }
    }
    Ok(found)
}
