//! The nearest obstacle on each side of the robot.

use std::f64::consts::FRAC_PI_2;

use glam::DVec2;
use serde_json::{Value, json};

use super::rounded;

const SIDES: [&str; 4] = ["ahead", "left", "behind", "right"];
/// A scanner may be mounted backwards or upside down, so its sides must not pass for the robot's.
const SCANNER_SIDES: [&str; 4] = ["scanner_front", "scanner_left", "scanner_back", "scanner_right"];
const PATH_WIDTH_M: f64 = 0.6;

/// Four quarters around the robot, each 45 degrees to either side of its direction.
#[derive(Debug, Clone, Default)]
pub struct NearestObstacles {
    nearest: [Option<DVec2>; 4],
    observed: [bool; 4],
    /// In an aisle, the nearest obstacle of the quarter ahead is a wall that is not in the way.
    in_path_m: Option<f64>,
}

impl NearestObstacles {
    /// Notes an obstacle at a point in the robot's frame.
    pub(super) fn obstacle(&mut self, point: DVec2) {
        if point.x > 0.0 && point.y.abs() <= PATH_WIDTH_M / 2.0 {
            self.in_path_m = Some(self.in_path_m.unwrap_or(point.x).min(point.x));
        }
        let nearest = &mut self.nearest[side(point)];
        if nearest.is_none_or(|other| point.length_squared() < other.length_squared()) {
            *nearest = Some(point);
        }
    }

    /// Notes that the sensor saw open space in this direction.
    pub(super) fn open(&mut self, direction: DVec2) {
        self.observed[side(direction)] = true;
    }

    /// The nearest obstacles that there are.
    pub(super) fn points(&self) -> impl Iterator<Item = DVec2> {
        self.nearest.into_iter().flatten()
    }

    /// Adds to a result, by side: range and bearing, or whether the side is free or was not seen.
    pub fn describe(&self, result: &mut Value) {
        result["nearest"] = self.by_side(SIDES);
        if let Some(metres) = self.in_path_m {
            result["obstacle_straight_ahead_m"] = json!(rounded(metres, 3));
        }
    }

    /// The same around a scanner whose place on the robot is not known.
    pub fn describe_unmounted(&self, result: &mut Value) {
        result["nearest"] = self.by_side(SCANNER_SIDES);
    }

    fn by_side(&self, names: [&str; 4]) -> Value {
        let describe = |side: usize| match self.nearest[side] {
            Some(point) => {
                json!({"range_m": rounded(point.length(), 3), "bearing_deg": rounded(point.to_angle().to_degrees(), 0)})
            }
            None if self.observed[side] => json!("none seen"),
            None => json!("unknown: no valid reading on this side"),
        };
        names.into_iter().enumerate().map(|(side, name)| (name, describe(side))).collect()
    }
}

fn side(direction: DVec2) -> usize {
    (direction.to_angle() / FRAC_PI_2).round().rem_euclid(4.0) as usize
}
