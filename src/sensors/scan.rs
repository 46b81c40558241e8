//! Laser scans, seen from the robot.

use std::f64::consts::FRAC_PI_2;

use glam::{DAffine2, DAffine3, DVec2};

use super::obstacles::NearestObstacles;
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

/// What one range means, by REP 117.
enum Beam {
    Hit(f64),
    /// Something is nearer than `range_min`.
    TooClose,
    /// Nothing is within `range_max`.
    Clear,
    /// The beam says nothing, for or against an obstacle.
    Invalid,
}

impl Scan {
    /// The nearest obstacles, and a picture in which the robot faces up. `mount` is where the
    /// scanner sits in the robot's frame; it may be turned or upside down.
    pub(crate) fn analyse(&self, mount: DAffine3) -> (NearestObstacles, Pixels) {
        let mut obstacles = NearestObstacles::default();
        let mut hits = Vec::new();
        for (index, &range) in self.ranges.iter().enumerate() {
            let ray = DVec2::from_angle(self.angle_min + self.angle_increment * index as f64).extend(0.0);
            let direction = mount.transform_vector3(ray).truncate();
            let point_at = |range: f64| mount.transform_point3(ray * range).truncate();
            let beam = if direction.is_finite() { self.beam(range) } else { Beam::Invalid };
            obstacles.add_beam(direction, !matches!(beam, Beam::Invalid));
            match beam {
                Beam::Hit(range) => obstacles.add_obstacle(*hits.push_mut(point_at(range))),
                Beam::TooClose => obstacles.add_too_close(*hits.push_mut(point_at(self.range_min.max(0.0))), direction),
                Beam::Clear | Beam::Invalid => {}
            }
        }
        let picture = self.draw(mount, &hits, &obstacles);
        (obstacles, picture)
    }

    fn beam(&self, range: f32) -> Beam {
        let range = f64::from(range);
        if range == f64::NEG_INFINITY {
            Beam::TooClose
        } else if range == f64::INFINITY || range == self.range_max {
            // Drivers from before REP 117 report "no return" as `range_max` itself.
            Beam::Clear
        } else if range > 0.0 && (self.range_min..self.range_max).contains(&range) {
            Beam::Hit(range)
        } else {
            Beam::Invalid
        }
    }

    fn draw(&self, mount: DAffine3, hits: &[DVec2], obstacles: &NearestObstacles) -> Pixels {
        let reach = hits.iter().map(|hit| hit.abs().max_element()).fold(1.0, f64::max).min(15.0) * 1.1;
        let facing_up = DAffine2::from_angle(FRAC_PI_2);
        let to_robot = facing_up.inverse();
        let to_scanner = mount.inverse();
        let mut view = TopView::new(DVec2::ZERO, DVec2::splat(reach * 2.0), |point| {
            let in_scanner = to_scanner.transform_point3(to_robot.transform_point2(point).extend(mount.translation.z));
            if self.is_free(in_scanner.truncate()) { FREE } else { UNKNOWN }
        });
        for &hit in hits {
            view.canvas.dot(view.pixel(facing_up.transform_point2(hit)), 2, OBSTACLE);
        }
        view.draw_robot(facing_up, obstacles.points());
        view.finish()
    }

    /// Whether a beam passed through this point of the scanner's plane.
    fn is_free(&self, point: DVec2) -> bool {
        let step = self.angle_increment.abs();
        let swept = (point.to_angle() - self.angle_min) * self.angle_increment.signum();
        let index = ((swept + step / 2.0).rem_euclid(std::f64::consts::TAU) / step) as usize;
        match self.ranges.get(index).map(|&range| self.beam(range)) {
            Some(Beam::Hit(range)) => point.length() < range,
            Some(Beam::Clear) => point.length() < self.range_max,
            Some(Beam::TooClose | Beam::Invalid) | None => false,
        }
    }
}
