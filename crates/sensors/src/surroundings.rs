//! What is around the robot, by all its laser scanners together.

use std::f64::consts::FRAC_PI_2;

use glam::{DAffine2, DAffine3, DVec2};

use super::obstacles::NearestObstacles;
use super::scan::{Beam, Scan};
use super::top_view::{FREE, OBSTACLE, TopView, UNKNOWN};
use lookout_frame::Pixels;

/// A scanner that is tilted by more than this looks at the floor or the ceiling, and not along the way.
const MAX_TILT_DEG: f64 = 10.0;

/// A scan, with its place on the robot.
pub struct MountedScan {
    scan: Scan,
    /// Takes points from the scanner into the robot, with x forward, y left and z up.
    mount: DAffine3,
    unmount: DAffine3,
}

impl MountedScan {
    /// The scanner may be turned or upside down.
    pub fn new(scan: Scan, mount: DAffine3) -> Self {
        Self { scan, mount, unmount: mount.inverse() }
    }

    /// Whether a scanner with this mount looks along the floor.
    pub fn is_level(mount: DAffine3) -> bool {
        mount.z_axis.z.abs() >= MAX_TILT_DEG.to_radians().cos()
    }

    /// Whether a beam passed over this point of the floor.
    fn is_free(&self, point: DVec2) -> bool {
        self.scan.is_free(self.unmount.transform_point3(point.extend(self.mount.translation.z)).truncate())
    }
}

/// The nearest obstacles, and a picture in which the robot faces up.
pub fn analyse(scans: &[MountedScan]) -> (NearestObstacles, Pixels) {
    let mut obstacles = NearestObstacles::default();
    let mut hits = Vec::new();
    for MountedScan { scan, mount, .. } in scans {
        for (ray, beam) in scan.beams() {
            let direction = mount.transform_vector3(ray.extend(0.0)).truncate();
            let point_at = |range: f64| mount.transform_point3((ray * range).extend(0.0)).truncate();
            obstacles.add_beam(direction, !matches!(beam, Beam::Invalid | Beam::InGap));
            match beam {
                Beam::Hit(range) => obstacles.add_obstacle(*hits.push_mut(point_at(range))),
                Beam::TooClose => obstacles.add_too_close(*hits.push_mut(point_at(scan.range_min.max(0.0))), direction),
                Beam::InGap => obstacles.add_gap(direction),
                Beam::Clear | Beam::Invalid => {}
            }
        }
    }
    let is_free = |point| scans.iter().any(|scan| scan.is_free(point));
    let positions = || scans.iter().map(|scan| scan.mount.translation.x);
    obstacles.follow_paths(positions().fold(0.0, f64::min)..positions().fold(0.0, f64::max), is_free);
    let picture = draw(&hits, &obstacles, is_free);
    (obstacles, picture)
}

fn draw(hits: &[DVec2], obstacles: &NearestObstacles, is_free: impl Fn(DVec2) -> bool) -> Pixels {
    let reach = hits.iter().map(|hit| hit.abs().max_element()).fold(1.0, f64::max).min(15.0) * 1.1;
    let facing_up = DAffine2::from_angle(FRAC_PI_2);
    let to_robot = facing_up.inverse();
    let ground = |point| if is_free(to_robot.transform_point2(point)) { FREE } else { UNKNOWN };
    let mut view = TopView::new(DVec2::ZERO, DVec2::splat(reach * 2.0), ground);
    for &hit in hits {
        view.canvas.dot(view.pixel(facing_up.transform_point2(hit)), 2, OBSTACLE);
    }
    view.draw_robot(facing_up, obstacles.points());
    view.finish()
}
