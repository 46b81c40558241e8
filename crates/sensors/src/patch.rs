//! The distance at a spot of a depth picture, from the few pixels around it.
//!
//! [`depth_at`] takes the median of a small patch. It returns a [`Miss`] instead if the patch has too few readings, or
//! lies across the edge of an object, where the distance could be that of either surface.

use glam::DVec2;
use lookout_frame::DepthMap;

use super::Miss;
use super::range::median;
use crate::doubt::Check;

/// The patch is 5 by 5 pixels.
const RADIUS: i32 = 2;
/// How many of the patch's 25 pixels must have a reading.
const MIN_READINGS: usize = 7;
/// A reading is on another surface if it is off the patch's plane by more than this share of the distance, and also by
/// more than [`NOISE_M`].
const OFF_SURFACE_SHARE: f32 = 0.04;
/// The noise that we expect of a depth sensor.
const NOISE_M: f32 = 0.02;
/// How many pixels may be too close or on another surface. One is probably noise, but two may be a thin object.
const MAX_OUTLIERS: usize = 1;

/// The depth in metres at `spot`, whose coordinates run from 0 to 1 across and down the picture.
pub fn depth_at(map: &DepthMap, spot: DVec2) -> Result<f32, Miss> {
    let (width, height) = map.size();
    let centre = |position: f64, side: u32| ((position * f64::from(side)) as u32).min(side - 1);
    let (x, y) = (centre(spot.x, width), centre(spot.y, height));
    let pixel = |dx: i32, dy: i32| x.checked_add_signed(dx).zip(y.checked_add_signed(dy));
    let at = |dx: i32, dy: i32| pixel(dx, dy).and_then(|(x, y)| map.at(x, y));
    let offsets = || (-RADIUS..=RADIUS).flat_map(|dy| (-RADIUS..=RADIUS).map(move |dx| (dx, dy)));

    let too_close = offsets().filter_map(|(dx, dy)| pixel(dx, dy)).filter(|&(x, y)| map.is_too_close(x, y));
    if too_close.count() > MAX_OUTLIERS {
        return Err(Miss::TooClose);
    }
    let readings: Vec<_> = offsets().filter_map(|(dx, dy)| Some((dx, dy, at(dx, dy)?))).collect();
    if readings.len() < MIN_READINGS || Check::Target.fails(at(0, 0).is_none()) {
        return Err(Miss::NoReading);
    }
    // On a sloping surface, holes on one side of the spot would pull the median towards the other side.
    // So a reading counts only if the pixel opposite it has one too.
    let paired = readings.iter().filter(|(dx, dy, _)| at(-dx, -dy).is_some());
    let depth = median(paired.map(|&(.., metres)| metres)).ok_or(Miss::NoReading)?;

    // Fit a plane, and count the readings that are off it. On a plane, 1/depth changes by the same amount from each
    // pixel to the next. We take the median of those changes, so that the step at an edge does not tilt the plane.
    let slope = |across: i32, down: i32| {
        let change = |&(dx, dy, metres): &(i32, i32, f32)| Some(1.0 / at(dx + across, dy + down)? - 1.0 / metres);
        median(readings.iter().filter_map(change)).unwrap_or(0.0)
    };
    let (across, down) = (slope(1, 0), slope(0, 1));
    let is_off_surface = |&&(dx, dy, metres): &&(i32, i32, f32)| {
        let expected = 1.0 / depth + across * dx as f32 + down * dy as f32;
        (1.0 / metres - expected).abs() * depth > OFF_SURFACE_SHARE.max(NOISE_M / depth)
    };
    if Check::Target.fails(readings.iter().filter(is_off_surface).count() > MAX_OUTLIERS) {
        return Err(Miss::Edge);
    }
    Ok(depth)
}
