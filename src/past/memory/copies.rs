//! Whether a keyframe shows what an earlier one did, from the same place.
//!
//! A robot never passes a place exactly as before, so the two may be shifted against each other.
//! When in doubt they are not copies: a copy costs room, but a wrong match loses a sighting.

use std::time::Duration;

use super::KeyframeRecord;
use crate::frame::Colour;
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
/// The turn of the robot shifts the whole picture by up to this many cells.
const MAX_SHIFT: isize = 8;
/// Parallax moves a thing by this many cells more.
const REACH: isize = 2;
/// How much a colour may differ, of 255.
const TOLERANCE: u8 = 20;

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
        thumbnail_of(old.id).is_some_and(|old| {
            thumbnail.change_since(&old) == 0.0 || (*offset > UNMOVED && is_same_view(thumbnail, &old))
        })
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

/// Whether, once they are lined up, neither has a patch of two by two cells that the other lacks.
fn is_same_view(a: &Thumbnail, b: &Thumbnail) -> bool {
    if a.pixels().size() != b.pixels().size() {
        return false;
    }
    let (a, b) = (ColourGrid::of(a), ColourGrid::of(b));
    let mean_difference = |shift: isize| {
        let differences = a.places().filter_map(|(x, y)| Some(difference(a.at(x, y)?, b.at(x + shift, y)?)));
        let (sum, count) = differences.fold((0, 1), |(sum, count), one| (sum + usize::from(one), count + 1));
        sum * 100 / count
    };
    let shift = (-MAX_SHIFT..=MAX_SHIFT).min_by_key(|&shift| mean_difference(shift)).unwrap_or(0);
    !a.has_patch_missing_from(&b, shift) && !b.has_patch_missing_from(&a, -shift)
}

struct ColourGrid<'a> {
    cells: &'a [Colour],
    width: isize,
    height: isize,
}

impl<'a> ColourGrid<'a> {
    fn of(thumbnail: &'a Thumbnail) -> Self {
        let (width, height) = thumbnail.pixels().size();
        Self { cells: thumbnail.cells(), width: width as isize, height: height as isize }
    }

    fn places(&self) -> impl Iterator<Item = (isize, isize)> {
        (0..self.height).flat_map(|y| (0..self.width).map(move |x| (x, y)))
    }

    fn at(&self, x: isize, y: isize) -> Option<Colour> {
        ((0..self.width).contains(&x) && (0..self.height).contains(&y))
            .then(|| self.cells[(y * self.width + x) as usize])
    }

    fn has_patch_missing_from(&self, other: &Self, shift: isize) -> bool {
        let is_missing = |x: isize, y: isize| {
            let Some((colour, _)) = self.at(x, y).zip(other.at(x + shift, y)) else { return false };
            let around = (-REACH..=REACH).flat_map(|dy| (-REACH..=REACH).map(move |dx| (dx, dy)));
            around
                .filter_map(|(dx, dy)| other.at(x + shift + dx, y + dy))
                .all(|near| difference(colour, near) > TOLERANCE)
        };
        self.places()
            .any(|(x, y)| [(0, 0), (1, 0), (0, 1), (1, 1)].into_iter().all(|(dx, dy)| is_missing(x + dx, y + dy)))
    }
}

fn difference(a: Colour, b: Colour) -> u8 {
    a.iter().zip(b).map(|(a, b)| a.abs_diff(b)).max().unwrap_or(0)
}
