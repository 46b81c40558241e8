//! Whether two range sensors can have seen the same scene.
//!
//! One sensor may rightly miss what another sees, as things hide each other. But it cannot see
//! *through* what the other has found. If it does so more often than they agree, one of them has a
//! wrong scale, mount or time, or is blind.

use glam::{Affine3A, DVec2, Vec3, Vec3Swizzles};

use super::Lens;
use super::scan::{Beam, Scan};
use lookout_frame::DepthMap;

/// Directions are compared in cells of one degree.
const COLUMNS: usize = 360;
const ROWS: usize = 181;
/// A scanner's or a lidar's nearer returns may be of the robot itself.
const NEAREST_M: f32 = 0.3;
/// Farther points are too noisy to contradict anything.
const FARTHEST_M: f32 = 8.0;
/// A beam without a return shows free space only this far, as a dark thing beyond it gives none.
const CLEAR_M: f64 = 5.0;
/// Two ranges agree if they differ by less than this share and this distance together.
const MARGIN_SHARE: f32 = 0.1;
const MARGIN_M: f32 = 0.1;
/// Fewer points than this may be a table's leg or a passer-by.
const LEAST_POINTS: usize = 12;
/// A depth picture is read in about this many columns, and a cloud in this many points.
const DEPTH_COLUMNS: u32 = 160;
const CLOUD_POINTS: usize = 30_000;

/// What one sensor saw from where it stands.
pub struct Sweep {
    /// In the sensor's frame.
    points: Vec<Vec3>,
    /// For each direction, the shortest beam and the farthest return.
    reach: Vec<Option<(f32, f32)>>,
    /// Whether the frame is optical, with y across the rows. Otherwise that is z.
    is_optical: bool,
}

impl Sweep {
    pub fn of_cloud(points: &[Vec3], is_optical: bool) -> Self {
        // An odd step does not fall in with the number of rings.
        let step = (points.len() / CLOUD_POINTS) | 1;
        Self::new(
            points.iter().copied().step_by(step).filter(|point| is_optical || point.length() >= NEAREST_M).collect(),
            &[],
            is_optical,
        )
    }

    pub fn of_scan(scan: &Scan) -> Self {
        let (mut hits, mut clear) = (Vec::new(), Vec::new());
        for (ray, beam) in scan.beams() {
            match beam {
                Beam::Hit(range) if range >= NEAREST_M.into() => hits.push((ray * range).extend(0.0).as_vec3()),
                Beam::Clear => clear.push((ray * scan.range_max.min(CLEAR_M)).extend(0.0).as_vec3()),
                _ => {}
            }
        }
        // A blind scanner is blind in a lidar's nearest rings too, which need not lie in its very plane.
        if hits.is_empty() {
            let tilted = |&end: &Vec3| [-1f32, 1.0].map(|degrees| end.with_z(end.length() * degrees.to_radians()));
            clear.extend(clear.iter().flat_map(tilted).collect::<Vec<_>>());
        }
        Self::new(hits, &clear, false)
    }

    /// Surfaces that the camera sees at a slant are left out. A degree of error in its mount would
    /// lift a far floor into a scanner's plane.
    pub fn of_depth(map: &DepthMap, lens: &Lens) -> Self {
        let (width, height) = map.size();
        let step = width.div_ceil(DEPTH_COLUMNS);
        let size = DVec2::new(width.into(), height.into());
        let steepest = (lens.width_in_radians() / size.x * f64::from(step) * 2.5) as f32;
        let point = |(x, y): (u32, u32)| {
            let metres = map.at(x, y)?;
            let faces_camera = |other: Option<f32>| other.is_some_and(|other| (other / metres - 1.0).abs() < steepest);
            let ray = lens.ray((DVec2::new(x.into(), y.into()) + 0.5) / size).filter(|ray| ray.z > 0.0)?;
            (faces_camera(map.at(x + step, y)) && faces_camera(map.at(x, y + step)))
                .then(|| (ray / ray.z).as_vec3() * metres)
        };
        let along = |side: u32| (0..side).step_by(step as usize);
        Self::new(along(height).flat_map(|y| along(width).map(move |x| (x, y))).filter_map(point).collect(), &[], true)
    }

    /// `clear` are the ends of beams that met nothing.
    fn new(points: Vec<Vec3>, clear: &[Vec3], is_optical: bool) -> Self {
        let mut reach = vec![None; COLUMNS * ROWS];
        // A beam that met nothing agrees with no point, however near to its end.
        let beams = points.iter().map(|&end| (end, end.length())).chain(clear.iter().map(|&end| (end, 0.0)));
        for (end, hit) in beams.filter(|(end, _)| end.is_finite()) {
            let (least, most): &mut (f32, f32) = reach[cell_of(end, is_optical)].get_or_insert((f32::MAX, 0.0));
            (*least, *most) = (least.min(end.length()), most.max(hit));
        }
        Self { points, reach, is_optical }
    }

    /// `into_other` takes points from this sensor's frame into the other's.
    pub fn contradicts(&self, other: &Self, into_other: Affine3A) -> bool {
        other.sees_through(self, into_other) || self.sees_through(other, into_other.inverse())
    }

    fn sees_through(&self, other: &Self, from_other: Affine3A) -> bool {
        let (mut agreeing, mut seen_through) = (0, 0);
        for &point in &other.points {
            let point = from_other.transform_point3(point);
            let Some((least, most)) = self.reach[cell_of(point, self.is_optical)] else { continue };
            let range = point.length();
            let margin = range * MARGIN_SHARE + MARGIN_M;
            if range + margin < least {
                seen_through += usize::from(range <= FARTHEST_M);
            } else if range - margin <= most {
                agreeing += 1;
            }
        }
        seen_through >= LEAST_POINTS && seen_through > agreeing
    }
}

fn cell_of(point: Vec3, is_optical: bool) -> usize {
    let point = if is_optical { point.zxy() } else { point };
    let column = (point.y.atan2(point.x).to_degrees() + 360.5) as usize % COLUMNS;
    let row = (point.z.atan2(point.truncate().length()).to_degrees() + 90.5) as usize;
    row.min(ROWS - 1) * COLUMNS + column
}
