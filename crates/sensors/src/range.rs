//! The distances that a real range sensor can give.

use std::ops::RangeInclusive;

use crate::doubt::Check;

/// From a close-up depth camera's least to a car's lidar's most. A driver that takes millimetres
/// for metres, or metres for millimetres, falls outside.
const REAL_RANGES_M: RangeInclusive<f64> = 0.05..=300.0;
/// Ranges within this share of each other are equal, but for rounding.
const SAME_RANGE: f32 = 1e-4;
/// A nearer surface that is the same everywhere is more likely a simulated wall, seen head-on.
const LEAST_FAR_LIMIT_M: f32 = 9.9;

pub fn is_real_range(metres: f64) -> bool {
    REAL_RANGES_M.contains(&metres)
}

/// The lower median, which is a real reading and not a mean of two surfaces.
pub fn median(readings: impl Iterator<Item = f32>) -> Option<f32> {
    let mut readings: Vec<_> = readings.collect();
    let middle = readings.len().checked_sub(1)? / 2;
    Some(*readings.select_nth_unstable_by(middle, f32::total_cmp).1)
}

/// The value that a sensor gives to all that is out of its range, if it has one.
///
/// Simulators write their far limit in the place of "no reading". It shows as the largest value,
/// which many readings have exactly. Real ones never do, as they have noise.
pub fn far_limit(ranges: impl Iterator<Item = f32> + Clone) -> Option<f32> {
    let limit = ranges.clone().fold(0.0, f32::max) * (1.0 - SAME_RANGE);
    let (at_limit, all) =
        ranges.fold((0, 0), |(at_limit, all), range| (at_limit + usize::from(range >= limit), all + 1));
    Check::Range.fails(limit >= LEAST_FAR_LIMIT_M && at_limit * 50 > all).then_some(limit)
}
