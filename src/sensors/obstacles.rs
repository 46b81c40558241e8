//! The nearest obstacle on each side of the robot.

use std::f64::consts::FRAC_PI_2;

use glam::DVec2;
use serde_json::{Value, json};

use crate::text::rounded;

const SIDES: [&str; 4] = ["ahead", "left", "behind", "right"];
/// A scanner may be mounted backwards or upside down, so its sides must not pass for the robot's.
const SCANNER_SIDES: [&str; 4] = ["scanner_front", "scanner_left", "scanner_back", "scanner_right"];
const PATH_WIDTH_M: f64 = 0.6;
/// Beams within this many degrees of the robot's heading look straight ahead.
const STRAIGHT_DEG: f64 = 5.0;
/// Every scanner drops a few beams. From this share on, they could hide an obstacle.
const NOTABLE_PERCENT: usize = 10;

/// Four quarters around the robot, each 45 degrees to either side of its direction.
#[derive(Debug, Clone, Default)]
pub struct NearestObstacles {
    sides: [Side; 4],
    /// In an aisle, the nearest obstacle of the quarter ahead is a wall that is not in the way.
    in_path_m: Option<f64>,
    in_path_behind_m: Option<f64>,
    sees_straight_ahead: bool,
}

#[derive(Debug, Clone, Default)]
struct Side {
    nearest: Option<DVec2>,
    /// Whether something on this side is nearer than the sensor can measure.
    is_too_close: bool,
    valid_beams: usize,
    invalid_beams: usize,
}

impl NearestObstacles {
    /// Notes that the sensor looked in a direction, and whether it got a valid reading.
    pub(super) fn add_beam(&mut self, direction: DVec2, is_valid: bool) {
        let side = &mut self.sides[side_of(direction)];
        if is_valid {
            side.valid_beams += 1;
            self.sees_straight_ahead |= direction.to_angle().to_degrees().abs() <= STRAIGHT_DEG;
        } else {
            side.invalid_beams += 1;
        }
    }

    /// Notes an obstacle at a point in the robot's frame.
    pub(super) fn add_obstacle(&mut self, point: DVec2) {
        self.add(point, point);
    }

    /// Notes an obstacle between the sensor and `limit`, the nearest point that it can measure.
    pub(super) fn add_too_close(&mut self, limit: DVec2, direction: DVec2) {
        self.add(limit, direction);
        self.sides[side_of(direction)].is_too_close = true;
    }

    fn add(&mut self, point: DVec2, direction: DVec2) {
        // A beam at a right angle has an x of 1e-17 or so, and is beside the path.
        let forward = direction.normalize_or_zero().x;
        if forward.abs() > 1e-6 && point.y.abs() <= PATH_WIDTH_M / 2.0 {
            let in_path = if forward > 0.0 { &mut self.in_path_m } else { &mut self.in_path_behind_m };
            let distance = (point.x * forward.signum()).max(0.0);
            *in_path = Some(in_path.map_or(distance, |other| other.min(distance)));
        }
        let nearest = &mut self.sides[side_of(direction)].nearest;
        if nearest.is_none_or(|other| point.length_squared() < other.length_squared()) {
            *nearest = Some(point);
        }
    }

    /// The nearest obstacle of each side that has one.
    pub(super) fn points(&self) -> impl Iterator<Item = DVec2> {
        self.sides.iter().filter_map(|side| side.nearest)
    }

    /// Adds the sides and the path ahead to a tool's result.
    pub fn describe(&self, result: &mut Value) {
        result["nearest"] = self.by_side(SIDES);
        if let Some(metres) = self.in_path_m {
            result["obstacle_straight_ahead_m"] = json!(rounded(metres, 3));
        }
        if let Some(metres) = self.in_path_behind_m {
            result["obstacle_straight_behind_m"] = json!(rounded(metres, 3));
        }
        if !self.sees_straight_ahead {
            result["straight_ahead"] = json!("not known to be free: there is no valid reading in that direction");
        }
    }

    /// Adds the sides of a scanner whose place on the robot is not known.
    pub fn describe_unmounted(&self, result: &mut Value) {
        result["nearest"] = self.by_side(SCANNER_SIDES);
    }

    fn by_side(&self, names: [&str; 4]) -> Value {
        names.into_iter().zip(&self.sides).map(|(name, side)| (name, side.describe())).collect()
    }
}

impl Side {
    fn describe(&self) -> Value {
        let invalid_percent = self.invalid_beams * 100 / (self.valid_beams + self.invalid_beams).max(1);
        let Some(point) = self.nearest else {
            return match (self.valid_beams, invalid_percent) {
                (0, _) => json!("unknown: no valid reading on this side"),
                (_, ..NOTABLE_PERCENT) => json!("none seen"),
                _ => json!(format!("unknown: none seen, but {invalid_percent}% of the readings are invalid")),
            };
        };
        let bearing = point.to_angle().to_degrees();
        let mut found = json!({"range_m": rounded(point.length(), 3), "bearing_deg": rounded(bearing, 0)});
        if self.is_too_close {
            found["too_close"] = json!("something is within the scanner's minimum range, and may be touching it");
        }
        if invalid_percent >= NOTABLE_PERCENT {
            found["invalid_readings_percent"] = json!(invalid_percent);
        }
        found
    }
}

fn side_of(direction: DVec2) -> usize {
    (direction.to_angle() / FRAC_PI_2).round().rem_euclid(4.0) as usize
}
