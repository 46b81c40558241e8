//! The distance at a spot of a depth picture, from the few pixels around it.

use glam::DVec2;

use super::Miss;
use super::range::median;
use crate::doubt::Check;
use lookout_frame::DepthMap;

/// The patch is 5 by 5 pixels.
const RADIUS: i32 = 2;
const MIN_READINGS: usize = 7;
/// A reading is on another surface if it is off the patch's plane by this share of its distance, and by a sensor's noise.
const OFF_SURFACE: f32 = 0.04;
const NOISE_M: f32 = 0.02;
/// One stray reading is noise. Two may be a thin thing.
const STRAYS: usize = 1;

/// The depth at a spot that runs from 0 to 1 across and down the picture.
pub fn depth_at(map: &DepthMap, spot: DVec2) -> Result<f32, Miss> {
    let (width, height) = map.size();
    let centre = |position: f64, side: u32| ((position * f64::from(side)) as u32).min(side - 1);
    let (x, y) = (centre(spot.x, width), centre(spot.y, height));
    let pixel = |dx: i32, dy: i32| x.checked_add_signed(dx).zip(y.checked_add_signed(dy));
    let at = |dx: i32, dy: i32| pixel(dx, dy).and_then(|(x, y)| map.at(x, y));
    let offsets = || (-RADIUS..=RADIUS).flat_map(|dy| (-RADIUS..=RADIUS).map(move |dx| (dx, dy)));

    let too_close = offsets().filter_map(|(dx, dy)| pixel(dx, dy)).filter(|&(x, y)| map.is_too_close(x, y));
    if too_close.count() > STRAYS {
        return Err(Miss::TooClose);
    }
    let readings: Vec<_> = offsets().filter_map(|(dx, dy)| Some((dx, dy, at(dx, dy)?))).collect();
    if readings.len() < MIN_READINGS || Check::Target.fails(at(0, 0).is_none()) {
        return Err(Miss::NoReading);
    }
    // On a slope, only readings that come in opposite pairs have the spot's depth for their median.
    let paired = readings.iter().filter(|(dx, dy, _)| at(-dx, -dy).is_some());
    let depth = median(paired.map(|&(.., metres)| metres)).ok_or(Miss::NoReading)?;

    // The inverse of a plane's depth changes evenly from pixel to pixel. A step leaves the median change as it is.
    let slope = |across: i32, down: i32| {
        let change = |&(dx, dy, metres): &(i32, i32, f32)| Some(1.0 / at(dx + across, dy + down)? - 1.0 / metres);
        median(readings.iter().filter_map(change)).unwrap_or(0.0)
    };
    let (across, down) = (slope(1, 0), slope(0, 1));
    let is_off_surface = |&&(dx, dy, metres): &&(i32, i32, f32)| {
        let expected = 1.0 / depth + across * dx as f32 + down * dy as f32;
        (1.0 / metres - expected).abs() * depth > OFF_SURFACE.max(NOISE_M / depth)
    };
    if Check::Target.fails(readings.iter().filter(is_off_surface).count() > STRAYS) {
        return Err(Miss::Edge);
    }
    Ok(depth)
}
