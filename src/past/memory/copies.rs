//! Whether a keyframe shows what an earlier one did, from the same place.
//!
//! When in doubt they are not copies: a copy costs room, but a wrong match loses a sighting.

use std::time::Duration;

use super::KeyframeRecord;
use crate::sensors::RobotPose;
use crate::sensors::keyframes::Thumbnail;

/// Keyframes closer together than this are of one pass. In a plain corridor, each would replace the last.
const ONE_PASS: Duration = Duration::from_secs(20);
const SAME_PLACE_M: f64 = 0.5;
const SAME_HEADING_DEG: f64 = 12.0;
/// A robot that is this share of those limits from its old pose has not moved.
const UNMOVED: f64 = 0.02;
/// How many of the nearest earlier keyframes are compared. Without a pose, they are the latest.
const CANDIDATES: usize = 12;

/// The earlier record that a new one repeats, if there is one. `records` are oldest first.
pub fn repeated<'a>(
    new: &KeyframeRecord,
    thumbnail: &Thumbnail,
    records: impl DoubleEndedIterator<Item = &'a KeyframeRecord>,
    thumbnail_of: impl Fn(i64) -> Option<Thumbnail>,
) -> Option<&'a KeyframeRecord> {
    let earlier = records.rev().filter(|old| old.camera == new.camera && new.time.since(old.time) >= ONE_PASS);
    let mut near: Vec<_> =
        earlier.filter_map(|old| Some((offset(old.first_pose.as_ref(), new.pose.as_ref())?, old))).collect();
    near.sort_by(|a, b| a.0.total_cmp(&b.0));
    let is_repeated = |(offset, old): &(f64, &KeyframeRecord)| {
        thumbnail_of(old.id).is_some_and(|old| thumbnail.looks_like(&old, *offset > UNMOVED))
    };
    near.into_iter().take(CANDIDATES).find(is_repeated).map(|(_, old)| old)
}

/// How far apart two poses are, from 0 to 1; `None` if they are not the same place.
fn offset(a: Option<&RobotPose>, b: Option<&RobotPose>) -> Option<f64> {
    let Some((a, b)) = a.zip(b) else { return (a.is_none() && b.is_none()).then_some(0.0) };
    let turn = ((a.yaw_deg - b.yaw_deg + 180.0).rem_euclid(360.0) - 180.0).abs();
    let offset = ((a.x - b.x).hypot(a.y - b.y) / SAME_PLACE_M).max(turn / SAME_HEADING_DEG);
    (offset <= 1.0 && a.frame == b.frame).then_some(offset)
}
