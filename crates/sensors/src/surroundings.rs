//! What is around the robot, by all its laser scanners together.
//!
//! [`analyse`] takes a [`MountedScan`] from each scanner, finds the nearest obstacles, and draws them from above.

use std::f64::consts::FRAC_PI_2;

use glam::{DAffine2, DAffine3, DVec2};
use lookout_frame::Pixels;

use super::obstacles::NearestObstacles;
use super::scan::{Beam, Scan};
use super::top_view::{FREE, OBSTACLE, TopView, UNKNOWN};

/// A scanner that is tilted by more than this sees the floor or the ceiling instead of the robot's path.
const MAX_TILT_DEG: f64 = 10.0;

/// A scan, with its place on the robot.
pub struct MountedScan {
    scan: Scan,
    /// Transforms points from the scanner's frame into the robot's, with x forward, y left and z up.
    mount: DAffine3,
    /// Transforms points of the floor, raised to the scanner's height, into the scanner's plane.
    from_floor: DAffine2,
}

/// A scan's free range in each direction, as a table. It serves the picture, where finding each pixel's beam by its
/// angle would take most of the tool's time.
struct FreeArea {
    from_floor: DAffine2,
    squared_ranges: Vec<f64>,
}

impl MountedScan {
    /// `mount` transforms points from the scanner's frame into the robot's. The scanner may be rotated or upside down.
    pub fn new(scan: Scan, mount: DAffine3) -> Self {
        let inverse = mount.inverse();
        let origin = inverse.transform_point3(DVec2::ZERO.extend(mount.translation.z));
        let from_floor = DAffine2::from_cols(inverse.x_axis.truncate(), inverse.y_axis.truncate(), origin.truncate());
        Self { scan, mount, from_floor }
    }

    /// Whether a scanner with this mount scans parallel to the floor.
    pub fn is_level(mount: DAffine3) -> bool {
        mount.z_axis.z.abs() >= MAX_TILT_DEG.to_radians().cos()
    }

    /// Whether a beam passed over this point of the floor.
    fn is_free(&self, point: DVec2) -> bool {
        let point = self.from_floor.transform_point2(point);
        point.length() < self.scan.free_range(point)
    }
}

impl FreeArea {
    /// The table has this many directions for each half of the plane. Two neighbours are at most half a pixel apart.
    const STEPS: usize = 4096;

    /// The directions are evenly spaced along a diamond around the scanner: first the left half, and then the right.
    fn of(scan: &MountedScan) -> Self {
        let squared_range = |index: usize| {
            let x = ((index % Self::STEPS) as f64 + 0.5) / Self::STEPS as f64 * 2.0 - 1.0;
            let y = if index < Self::STEPS { 1.0 - x.abs() } else { x.abs() - 1.0 };
            scan.scan.free_range(DVec2::new(x, y)).powi(2)
        };
        Self { from_floor: scan.from_floor, squared_ranges: (0..2 * Self::STEPS).map(squared_range).collect() }
    }

    fn contains(&self, point: DVec2) -> bool {
        let point = self.from_floor.transform_point2(point);
        let x_on_diamond = point.x / point.abs().element_sum();
        let step = (((x_on_diamond + 1.0) * (Self::STEPS / 2) as f64) as u32 as usize).min(Self::STEPS - 1);
        point.length_squared() < self.squared_ranges[if point.y < 0.0 { Self::STEPS + step } else { step }]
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
                Beam::Hit(range) => {
                    let point = point_at(range);
                    hits.push(point);
                    obstacles.add_obstacle(point);
                }
                Beam::TooClose => {
                    let limit = point_at(scan.range_min.max(0.0));
                    hits.push(limit);
                    obstacles.add_too_close(limit, direction);
                }
                Beam::InGap => obstacles.add_gap(direction),
                Beam::Clear | Beam::Invalid => {}
            }
        }
    }
    let is_free = |point| scans.iter().any(|scan| scan.is_free(point));
    let positions = || scans.iter().map(|scan| scan.mount.translation.x);
    let (rearmost, foremost) = (positions().fold(0.0, f64::min), positions().fold(0.0, f64::max));
    obstacles.follow_paths(rearmost..foremost, is_free);
    let picture = draw(&hits, &obstacles, scans);
    (obstacles, picture)
}

fn draw(hits: &[DVec2], obstacles: &NearestObstacles, scans: &[MountedScan]) -> Pixels {
    let areas: Vec<_> = scans.iter().map(FreeArea::of).collect();
    let is_free = |point| areas.iter().any(|area| area.contains(point));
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
