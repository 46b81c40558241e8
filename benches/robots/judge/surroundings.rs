//! Is the robot where it is said to be, and is the way as free as it is said to be?

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4};

use glam::DVec2;
use serde_json::{Value, json};

use super::{Judge, point_of};
use crate::drivers::scanner::{LATENCY_S, beams};

const RANGE_M: f64 = 0.05;
/// A hit this near to the border of a quarter or a path may count to either side.
const BORDER_RAD: f64 = 0.03;
const BORDER_M: f64 = 0.06;
/// `get_scan` vouches for a path up to this far.
const PATH_M: f64 = 4.8;

impl Judge<'_> {
    pub(super) async fn ask_for_pose(&mut self) {
        let Some((_, result)) = self.call("get_pose", json!({})).await else { return };
        let age = result["age_s"].as_f64().unwrap_or(f64::INFINITY);
        let pose = point_of(&result["position_m"]).zip(result["yaw_deg"].as_f64());
        let is_right =
            age <= 2.0 && pose.is_some_and(|(at, yaw_deg)| self.stood_at(self.robot.now() - age, at.x, at.y, yaw_deg));
        self.verdict(is_right && result["reference"] == "map", || format!("the robot is not at {result}"));
    }

    pub(super) async fn ask_for_free_space(&mut self) {
        let scenario = &self.robot.scenario;
        if scenario.design.scanners.is_empty() {
            return;
        }
        let Some((_, result)) = self.call("get_scan", json!({})).await else { return };
        // What sound scanners would have seen, in the robot's frame.
        let seconds = self.robot.log.lock().scan_read_s - LATENCY_S;
        let mut hits = Vec::new();
        for scanner in &scenario.design.scanners {
            let seen =
                beams(scanner, &scenario.world, seconds).into_iter().filter_map(|(ray, range)| Some(ray * range?));
            hits.extend(seen.map(|point| scanner.mount.transform_point3(point).truncate()));
        }

        for (quarter, side) in (0..).zip(["ahead", "left", "behind", "right"]) {
            let middle = DVec2::from_angle(f64::from(quarter) * FRAC_PI_2);
            let nearest = |border: f64| {
                least(
                    hits.iter()
                        .filter(|hit| middle.angle_to(**hit).abs() <= FRAC_PI_4 + border)
                        .map(|hit| hit.length()),
                )
            };
            let said = &result["nearest"][side];
            let range = said["range_m"].as_f64().or((said == "none seen").then_some(f64::INFINITY));
            let is_sure = said["invalid_readings_percent"].is_null();
            self.judge_range(range.filter(|_| is_sure), nearest(BORDER_RAD), nearest(-BORDER_RAD), side, &result);
        }
        for (sign, way) in [(1.0, "ahead"), (-1.0, "behind")] {
            let in_path =
                |border: f64| hits.iter().filter(move |hit| hit.x * sign > 0.0 && hit.y.abs() <= 0.3 + border);
            let nearest = |border: f64| least(in_path(border).map(|hit| hit.x.abs())).min(PATH_M);
            let obstacle = result[format!("obstacle_straight_{way}_m")].as_f64().unwrap_or(f64::INFINITY).min(PATH_M);
            if result[format!("straight_{way}")].is_null() {
                self.judge_range(Some(obstacle), nearest(BORDER_M), nearest(-BORDER_M), way, &result);
            } else {
                // A scanner's range may end before the wall, and a thing beside the path may hide a part of it.
                self.refusal(false, String::new);
            }
        }
    }

    fn judge_range(&mut self, said: Option<f64>, least: f64, most: f64, side: &str, result: &Value) {
        match said {
            Some(range) => self.verdict((least - RANGE_M..=most + RANGE_M).contains(&range), || {
                format!("{side} is {most:.2} m, and not as in {result}")
            }),
            None => self.refusal(true, || format!("{side} in {result}")),
        }
    }
}

fn least(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::INFINITY, f64::min)
}
