//! The distances that a real range sensor can give.

use std::ops::RangeInclusive;

/// From a close-up depth camera's least to a car's lidar's most. A driver that takes millimetres
/// for metres, or metres for millimetres, falls outside.
const REAL_RANGES_M: RangeInclusive<f64> = 0.05..=300.0;

pub fn is_real_range(metres: f64) -> bool {
    REAL_RANGES_M.contains(&metres)
}
