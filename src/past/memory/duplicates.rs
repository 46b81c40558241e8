//! Finds the earlier keyframe that a new one duplicates: the same view, from the same place.
//!
//! When in doubt we keep both: a duplicate only costs room, but a wrong match loses a sighting.

use std::time::Duration;

use super::KeyframeRecord;
use crate::sensors::RobotPose;
use crate::sensors::keyframes::Thumbnail;

/// Keyframes that are closer in time than this are never duplicates. Otherwise, as the robot drives along a featureless
/// corridor, each would replace the one before.
const MIN_TIME_APART: Duration = Duration::from_secs(20);
const SAME_PLACE_M: f64 = 0.5;
const SAME_HEADING_DEG: f64 = 12.0;
/// Up to this [`pose_offset`], the robot counts as not having moved, and the
/// pictures are compared without aligning them.
const MAX_UNMOVED_OFFSET: f64 = 0.02;
/// How many of the nearest earlier keyframes are compared. Without poses, the latest ones are compared.
const MAX_CANDIDATES: usize = 12;

/// The earlier record that a new one duplicates, if there is one. `records` are oldest first.
pub fn find_duplicate<'a>(
    new: &KeyframeRecord,
    thumbnail: &Thumbnail,
    records: impl DoubleEndedIterator<Item = &'a KeyframeRecord>,
    thumbnail_of: impl Fn(i64) -> Option<Thumbnail>,
) -> Option<&'a KeyframeRecord> {
    let mut nearby = Vec::new();
    for old in records.rev() {
        if old.camera == new.camera
            && new.time.since(old.time) >= MIN_TIME_APART
            && let Some(offset) = pose_offset(old.first_pose.as_ref(), new.pose.as_ref())
        {
            nearby.push((offset, old));
        }
    }
    // The sort is stable, so the newest comes first among records that are equally near.
    nearby.sort_by(|(a, _), (b, _)| a.total_cmp(b));
    for (offset, old) in nearby.into_iter().take(MAX_CANDIDATES) {
        let has_moved = offset > MAX_UNMOVED_OFFSET;
        if thumbnail_of(old.id).is_some_and(|earlier| thumbnail.looks_like(&earlier, has_moved)) {
            return Some(old);
        }
    }
    None
}

/// How far apart two poses are, from 0 (the same) to 1 (at the limit of distance or heading). It is `None` beyond that.
/// Two unknown poses count as the same.
fn pose_offset(a: Option<&RobotPose>, b: Option<&RobotPose>) -> Option<f64> {
    let (a, b) = match (a, b) {
        (Some(a), Some(b)) => (a, b),
        (None, None) => return Some(0.0),
        _ => return None,
    };
    let turn = ((a.yaw_deg - b.yaw_deg + 180.0).rem_euclid(360.0) - 180.0).abs();
    let offset = ((a.x - b.x).hypot(a.y - b.y) / SAME_PLACE_M).max(turn / SAME_HEADING_DEG);
    (offset <= 1.0 && a.frame == b.frame).then_some(offset)
}
