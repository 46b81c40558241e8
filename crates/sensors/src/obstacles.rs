//! The nearest obstacle on each side of the robot.

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;

use glam::DVec2;
use serde_json::{Value, json};

use crate::text::rounded;

const SIDES: [&str; 4] = ["ahead", "left", "behind", "right"];
/// A scanner may be mounted backwards or upside down, so its sides must not pass for the robot's.
const SCANNER_SIDES: [&str; 4] = ["scanner_front", "scanner_left", "scanner_back", "scanner_right"];
const PATH_WIDTH_M: f64 = 0.6;
/// A path is followed from this far beyond the outermost sensor, where a narrow view first spans it, and up to this far.
const PATH_START_M: f64 = 0.5;
const PATH_END_M: f64 = 5.0;
const PATH_STEP_M: f64 = 0.05;
/// Every scanner drops a few beams. From this share on, they could hide an obstacle.
const NOTABLE_PERCENT: usize = 10;

/// Four quarters around the robot, each 45 degrees to either side of its direction.
#[derive(Debug, Clone, Default)]
pub struct NearestObstacles {
    sides: [Side; 4],
    /// In an aisle, the nearest obstacle of the quarter ahead is a wall that is not in the way.
    ahead: Corridor,
    behind: Corridor,
}

/// The way straight ahead, or straight behind.
#[derive(Debug, Clone, Default)]
struct Corridor {
    obstacle_m: Option<f64>,
    /// How far it was seen to be free, if a part of it before the obstacle was not.
    unseen_beyond_m: Option<f64>,
}

#[derive(Debug, Clone, Default)]
struct Side {
    nearest: Option<DVec2>,
    /// Whether something on this side is nearer than the sensor can measure.
    is_too_close: bool,
    valid_beams: usize,
    invalid_beams: usize,
    has_gap: bool,
}

impl NearestObstacles {
    /// Notes that the sensor looked in a direction, and whether it got a valid reading.
    pub(super) fn add_beam(&mut self, direction: DVec2, is_valid: bool) {
        let side = &mut self.sides[side_of(direction)];
        if is_valid {
            side.valid_beams += 1;
        } else {
            side.invalid_beams += 1;
        }
    }

    /// Notes that a direction lies in a run of invalid readings.
    pub(super) fn add_gap(&mut self, direction: DVec2) {
        self.sides[side_of(direction)].has_gap = true;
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
            let in_path = if forward > 0.0 { &mut self.ahead.obstacle_m } else { &mut self.behind.obstacle_m };
            let distance = (point.x * forward.signum()).max(0.0);
            *in_path = Some(in_path.map_or(distance, |other| other.min(distance)));
        }
        let nearest = &mut self.sides[side_of(direction)].nearest;
        if nearest.is_none_or(|other| point.length_squared() < other.length_squared()) {
            *nearest = Some(point);
        }
    }

    /// Finds how far the paths were seen, once all obstacles are noted. Where a sensor has no
    /// reading there may be one more. `sensors_x` is from the rearmost sensor to the foremost.
    pub(super) fn follow_paths(&mut self, sensors_x: Range<f64>, is_free: impl Fn(DVec2) -> bool) {
        self.ahead.follow(sensors_x.end, |along, across| is_free(DVec2::new(along, across)));
        self.behind.follow(-sensors_x.start, |along, across| is_free(DVec2::new(-along, across)));
    }

    /// The nearest obstacle of each side that has one.
    pub(super) fn points(&self) -> impl Iterator<Item = DVec2> {
        self.sides.iter().filter_map(|side| side.nearest)
    }

    /// Adds the sides and the path ahead to a tool's result.
    pub fn describe(&self, result: &mut Value) {
        result["nearest"] = self.by_side(SIDES);
        self.ahead.describe("ahead", result);
        self.behind.describe("behind", result);
    }

    /// Adds the sides of a scanner whose place on the robot is not known.
    pub fn describe_unmounted(&self, result: &mut Value) {
        result["nearest"] = self.by_side(SCANNER_SIDES);
    }

    fn by_side(&self, names: [&str; 4]) -> Value {
        names.into_iter().zip(&self.sides).map(|(name, side)| (name, side.describe())).collect()
    }
}

impl Corridor {
    fn follow(&mut self, sensor_m: f64, is_free: impl Fn(f64, f64) -> bool) {
        let start = sensor_m + PATH_START_M;
        // Just before a slanting wall, a point can lie between a beam that passes it and one that does not.
        let end = self.obstacle_m.map_or(PATH_END_M, |obstacle| (obstacle - 4.0 * PATH_STEP_M).min(PATH_END_M));
        let lanes = (PATH_WIDTH_M / 2.0 / PATH_STEP_M).round() as i32 - 1;
        let is_seen = |along: f64| (-lanes..=lanes).all(|lane| is_free(along, f64::from(lane) * PATH_STEP_M));
        let steps = (0..).map(|step| start + f64::from(step) * PATH_STEP_M);
        let unseen = steps.take_while(|&along| along <= end).find(|&along| !is_seen(along));
        self.unseen_beyond_m = unseen.map(|along| if along > start { along - PATH_STEP_M } else { 0.0 });
    }

    fn describe(&self, way: &str, result: &mut Value) {
        if let Some(metres) = self.obstacle_m {
            result[format!("obstacle_straight_{way}_m")] = json!(rounded(metres, 3));
        }
        if let Some(metres) = self.unseen_beyond_m {
            let beyond = if metres > 0.0 { format!(" beyond {metres:.1} m") } else { String::new() };
            result[format!("straight_{way}")] =
                json!(format!("not known to be free{beyond}: part of it has no valid reading"));
        }
    }
}

impl Side {
    fn describe(&self) -> Value {
        let invalid_percent = (self.invalid_beams * 100).div_ceil((self.valid_beams + self.invalid_beams).max(1));
        let may_hide_obstacle = self.has_gap || invalid_percent >= NOTABLE_PERCENT;
        let Some(point) = self.nearest else {
            return match (self.valid_beams, may_hide_obstacle) {
                (0, _) => json!("unknown: no valid reading on this side"),
                (_, false) => json!("none seen"),
                _ => json!(format!("unknown: none seen, but {invalid_percent}% of the readings are invalid")),
            };
        };
        let bearing = point.to_angle().to_degrees();
        let mut found = json!({"range_m": rounded(point.length(), 3), "bearing_deg": rounded(bearing, 0)});
        if self.is_too_close {
            found["too_close"] = json!("something is within the scanner's minimum range, and may be touching it");
        }
        if may_hide_obstacle {
            found["invalid_readings_percent"] = json!(invalid_percent);
        }
        found
    }
}

fn side_of(direction: DVec2) -> usize {
    (direction.to_angle() / FRAC_PI_2).round().rem_euclid(4.0) as usize
}
