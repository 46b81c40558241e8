//! Laser scans, seen from the robot.

use std::f64::consts::FRAC_PI_2;

use glam::{DAffine2, DAffine3, DVec2};

use super::NearestObstacles;
use super::top_view::{FREE, OBSTACLE, TopView, UNKNOWN};
use crate::frame::{Header, Pixels};

/// The fields of a `sensor_msgs/LaserScan`.
#[derive(Debug, Clone)]
#[allow(missing_docs, reason = "the names are the message's")]
pub struct Scan {
    pub header: Header,
    pub angle_min: f64,
    pub angle_increment: f64,
    pub range_min: f64,
    pub range_max: f64,
    pub ranges: Vec<f32>,
}

impl Scan {
    /// The nearest obstacles and a picture in which the robot faces up. `mount` is where the
    /// scanner sits in the robot's frame; it may be turned or upside down.
    pub fn survey(&self, mount: DAffine3) -> (NearestObstacles, Pixels) {
        let mut obstacles = NearestObstacles::default();
        let mut hits = Vec::new();
        for (index, &range) in self.ranges.iter().enumerate() {
            let direction = DVec2::from_angle(self.angle_min + self.angle_increment * index as f64).extend(0.0);
            let hit = mount.transform_point3(direction * f64::from(range)).truncate();
            if self.is_hit(range) && hit.is_finite() {
                obstacles.obstacle(hit);
                hits.push(hit);
            } else if self.is_open(range) {
                obstacles.open(mount.transform_vector3(direction).truncate());
            }
        }
        let picture = self.draw(mount, &hits, &obstacles);
        (obstacles, picture)
    }

    /// Drivers report "nothing there" as zero, as `range_max` itself, or beyond it.
    fn is_hit(&self, range: f32) -> bool {
        range > 0.0 && (self.range_min..self.range_max).contains(&f64::from(range))
    }

    fn is_open(&self, range: f32) -> bool {
        f64::from(range) >= self.range_max
    }

    fn draw(&self, mount: DAffine3, hits: &[DVec2], obstacles: &NearestObstacles) -> Pixels {
        let reach = hits.iter().map(|hit| hit.abs().max_element()).fold(1.0, f64::max).min(15.0) * 1.1;
        let facing_up = DAffine2::from_angle(FRAC_PI_2);
        let (to_robot, to_scanner) = (facing_up.inverse(), mount.inverse());
        let mut view = TopView::new(DVec2::ZERO, DVec2::splat(reach * 2.0), |point| {
            let in_scanner = to_scanner.transform_point3(to_robot.transform_point2(point).extend(mount.translation.z));
            if self.sees(in_scanner.truncate()) { FREE } else { UNKNOWN }
        });
        for &hit in hits {
            view.canvas.dot(view.pixel(facing_up.transform_point2(hit)), 2, OBSTACLE);
        }
        view.robot(facing_up, obstacles.points());
        view.finish()
    }

    /// Whether a beam passed through this point of the scanner's plane.
    fn sees(&self, point: DVec2) -> bool {
        let step = self.angle_increment.abs();
        let swept = (point.to_angle() - self.angle_min) * self.angle_increment.signum();
        let beam = ((swept + step / 2.0).rem_euclid(std::f64::consts::TAU) / step) as usize;
        self.ranges.get(beam).is_some_and(|&range| {
            (self.is_hit(range) || self.is_open(range)) && point.length() < f64::from(range).min(self.range_max)
        })
    }
}
