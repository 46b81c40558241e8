//! The distances that a real range sensor can give.
//!
//! [`is_real_range`] catches wrong units, and [`far_limit`] finds the value that a simulator writes for "no reading".

use std::ops::RangeInclusive;

use crate::doubt::Check;

/// From the minimum range of a close-up depth camera to the maximum range of a car's lidar. The readings of a driver
/// that confuses millimetres and metres fall outside.
const REAL_RANGES_M: RangeInclusive<f64> = 0.05..=300.0;
/// Ranges within this share of each other are equal, but for rounding.
const SAME_RANGE: f32 = 1e-4;
/// A far limit is at least this distant. Many equal readings that are nearer are more likely a simulated wall, seen
/// head-on.
const MIN_FAR_LIMIT_M: f32 = 9.9;

/// Whether a real range sensor can measure this distance.
pub fn is_real_range(metres: f64) -> bool {
    REAL_RANGES_M.contains(&metres)
}

/// The lower median. Unlike the mean of the two middle values, it cannot fall between two surfaces.
pub(crate) fn median(readings: impl Iterator<Item = f32>) -> Option<f32> {
    let mut readings: Vec<_> = readings.collect();
    let middle = readings.len().checked_sub(1)? / 2;
    Some(*readings.select_nth_unstable_by(middle, f32::total_cmp).1)
}

/// The sensor's far limit, if it reports everything out of range as that distance. Readings at or above the result
/// should be discarded.
///
/// Simulators write their far limit instead of "no reading". We detect it when over 2% of the readings equal the
/// largest one. Real readings never do, because they have noise. Values that are not positive and finite are no
/// readings.
pub fn far_limit(ranges: &[f32]) -> Option<f32> {
    // Positive floats are in the same order as their bits, and integers can be compared several at a time.
    let order = |range: &f32| if *range < f32::INFINITY { range.to_bits().cast_signed() } else { 0 };
    let limit = f32::from_bits(ranges.iter().map(order).fold(0, i32::max).cast_unsigned()) * (1.0 - SAME_RANGE);
    let count_from = |least: f32| ranges.iter().filter(|range| (least..f32::INFINITY).contains(*range)).count();
    let is_far_limit = limit >= MIN_FAR_LIMIT_M && count_from(limit) * 50 > count_from(f32::MIN_POSITIVE);
    Check::Range.fails(is_far_limit).then_some(limit)
}
