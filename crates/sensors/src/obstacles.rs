//! The nearest obstacle on each side of the robot.
//!
//! A scan or a map adds its beams and obstacles to [`NearestObstacles`], which summarises them for a tool's result. It
//! has a `Side` for each quarter around the robot, and a `Corridor` for the paths straight ahead and behind.

use std::ops::Range;

use glam::DVec2;
use serde_json::{Value, json};

use crate::text::rounded;

const SIDES: [&str; 4] = ["ahead", "left", "behind", "right"];
/// The names of the sides when the scanner's mount is unknown. It may be mounted backwards or upside down, so its sides
/// must not be mistaken for the robot's.
const SCANNER_SIDES: [&str; 4] = ["scanner_front", "scanner_left", "scanner_back", "scanner_right"];
const PATH_WIDTH_M: f64 = 0.6;
/// The check of a path starts this far beyond the outermost sensor. Any nearer, a sensor with a narrow view cannot see
/// the path's whole width.
const PATH_START_M: f64 = 0.5;
/// The check of a path ends this far from the robot's origin.
const PATH_END_M: f64 = 5.0;
const PATH_STEP_M: f64 = 0.05;
/// Every scanner drops a few beams. If at least this share of a side's beams is invalid, they could hide an obstacle.
const NOTABLE_PERCENT: usize = 10;

/// The nearest obstacle in each of four quarters around the robot, and in the paths straight ahead and behind. Each
/// quarter spans 45° to either side of its direction.
#[derive(Debug, Clone, Default)]
pub struct NearestObstacles {
    sides: [Side; 4],
    /// The paths are kept apart from the quarters because, in an aisle, the nearest obstacle in the quarter ahead is a
    /// side wall that is not in the way.
    ahead: Corridor,
    behind: Corridor,
}

/// The strip, `PATH_WIDTH_M` wide, that the robot would cover by driving straight ahead or straight back.
#[derive(Debug, Clone, Default)]
struct Corridor {
    obstacle_m: Option<f64>,
    /// The distance up to which the strip is known to be free, if part of it before the obstacle has no valid reading.
    unseen_beyond_m: Option<f64>,
}

#[derive(Debug, Clone, Default)]
struct Side {
    nearest: Option<DVec2>,
    /// Whether something on this side is nearer than the sensor can measure.
    is_too_close: bool,
    valid_beams: usize,
    invalid_beams: usize,
    /// Whether this side has a run of invalid beams that is wide enough to hide an obstacle.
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
        // A beam at a right angle is neither ahead nor behind, although rounding gives it an x of about 1e-17.
        let forward = direction.x;
        if point.y.abs() <= PATH_WIDTH_M / 2.0 && forward.abs() > 1e-6 * direction.length() {
            let in_path = if forward > 0.0 { &mut self.ahead.obstacle_m } else { &mut self.behind.obstacle_m };
            let distance = (point.x * forward.signum()).max(0.0);
            *in_path = Some(in_path.map_or(distance, |other| other.min(distance)));
        }
        let nearest = &mut self.sides[side_of(direction)].nearest;
        if nearest.is_none_or(|other| point.length_squared() < other.length_squared()) {
            *nearest = Some(point);
        }
    }

    /// Finds how far each path is known to be free, since a stretch without readings could hide another obstacle. Call
    /// this after adding all obstacles. `sensors_x` runs from the x of the rearmost sensor to that of the foremost.
    pub(super) fn follow_paths(&mut self, sensors_x: Range<f64>, is_free: impl Fn(DVec2) -> bool) {
        self.ahead.follow(sensors_x.end, |along, across| is_free(DVec2::new(along, across)));
        self.behind.follow(-sensors_x.start, |along, across| is_free(DVec2::new(-along, across)));
    }

    /// The nearest obstacle of each side that has one.
    pub(super) fn points(&self) -> impl Iterator<Item = DVec2> {
        self.sides.iter().filter_map(|side| side.nearest)
    }

    /// Adds the sides, and the paths ahead and behind, to a tool's result.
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
    /// Steps along the strip until a point is not known to be free. `is_free` takes metres along and across it.
    fn follow(&mut self, sensor_m: f64, is_free: impl Fn(f64, f64) -> bool) {
        let start = sensor_m + PATH_START_M;
        // Stop a little short of the obstacle. Just before a slanting wall, a free point can lie next to a beam that
        // has already hit the wall, and would count as unseen.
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

/// The index in [`SIDES`] of the quarter that a direction lies in.
fn side_of(DVec2 { x, y }: DVec2) -> usize {
    match x.abs() >= y.abs() {
        true if x >= 0.0 => 0,
        true => 2,
        false if y > 0.0 => 1,
        false => 3,
    }
}
