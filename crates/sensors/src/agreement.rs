//! Whether two range sensors can have seen the same scene.
//!
//! One sensor may rightly miss what another sees, because objects hide each other. But it cannot see *through* a
//! surface that the other has found. If that happens at more points than the two agree on, one of them has a wrong
//! scale, mount or time, or is blind.
//!
//! Each sensor's reading is turned into a [`Sweep`], and [`Sweep::contradicts`] compares two of them.

use glam::{Affine3A, Vec3, Vec3Swizzles};
use lookout_frame::DepthMap;

use super::Lens;
use super::scan::{Beam, Scan};

/// Directions are compared in cells of one degree.
const COLUMNS: usize = 360;
const ROWS: usize = 181;
/// A scanner's or a lidar's nearer returns may be of the robot itself.
const NEAREST_M: f32 = 0.3;
/// Farther points are too noisy to contradict anything.
const FARTHEST_M: f32 = 8.0;
/// A beam without a return proves free space only up to this range. A dark object farther away also gives no return.
const CLEAR_M: f64 = 5.0;
/// Two ranges agree if they differ by at farthest `MARGIN_SHARE` of the range plus `MARGIN_M`.
const MARGIN_SHARE: f32 = 0.1;
const MARGIN_M: f32 = 0.1;
/// A contradiction needs at shortest this many points. Fewer may be a table's leg or a passer-by.
const MIN_POINTS: usize = 12;
/// A depth picture is subsampled to about this many columns.
const DEPTH_COLUMNS: u32 = 160;
/// A cloud is subsampled to about this many points.
const CLOUD_POINTS: usize = 30_000;

/// One sensor's reading, indexed by direction so that it can be compared with another's.
pub struct Sweep {
    /// The returns, in the sensor's frame.
    points: Vec<Vec3>,
    /// For each cell of directions that has a beam: the length of its shortest beam, and the range of its farthest
    /// return.
    ranges: Vec<Option<(f32, f32)>>,
    /// Whether the sensor's frame is optical, so that its vertical axis is y. Otherwise the vertical axis is z.
    is_optical: bool,
}

impl Sweep {
    /// The sweep of a point cloud. `is_optical` says whether the points are in an optical frame.
    pub fn of_cloud(points: &[Vec3], is_optical: bool) -> Self {
        // A lidar has an even number of rings, so an even step could skip some rings altogether.
        let step = (points.len() / CLOUD_POINTS) | 1;
        let sampled = points.iter().copied().step_by(step);
        let kept = sampled.filter(|point| is_optical || point.length() >= NEAREST_M).collect();
        Self::new(kept, &[], is_optical)
    }

    /// The sweep of a laser scan.
    pub fn of_scan(scan: &Scan) -> Self {
        let (mut hits, mut clear) = (Vec::new(), Vec::new());
        for (ray, beam) in scan.beams() {
            match beam {
                Beam::Hit(range) if range >= NEAREST_M.into() => hits.push((ray * range).extend(0.0).as_vec3()),
                Beam::Clear => clear.push((ray * scan.range_max.min(CLEAR_M)).extend(0.0).as_vec3()),
                _ => {}
            }
        }
        // A scan without any return may be from a blind scanner. To check that against a lidar, whose rings need not
        // lie exactly in the scanner's plane, the beams are repeated one degree above and below it.
        if hits.is_empty() {
            let tilted = |&end: &Vec3| [-1f32, 1.0].map(|degrees| end.with_z(end.length() * degrees.to_radians()));
            clear.extend(clear.iter().flat_map(tilted).collect::<Vec<_>>());
        }
        Self::new(hits, &clear, false)
    }

    /// The sweep of a depth picture.
    ///
    /// Surfaces that the camera sees at a slant are left out. Otherwise one degree of error in the camera's mount would
    /// lift a distant floor into a scanner's plane.
    pub fn of_depth(map: &DepthMap, lens: &Lens) -> Self {
        let (width, height) = map.size();
        let step = width.div_ceil(DEPTH_COLUMNS);
        // The largest relative change of depth between neighbouring samples on a surface that faces the camera.
        let steepest = (lens.width_in_radians() / f64::from(width) * f64::from(step) * 2.5) as f32;
        let point_at = |x: u32, y: u32| {
            let metres = map.at(x, y)?;
            let faces_camera = |other: Option<f32>| other.is_some_and(|other| (other / metres - 1.0).abs() < steepest);
            lens.depth_point(map, x, y)
                .filter(|_| faces_camera(map.at(x + step, y)) && faces_camera(map.at(x, y + step)))
        };
        let mut points = Vec::new();
        for y in (0..height).step_by(step as usize) {
            for x in (0..width).step_by(step as usize) {
                points.extend(point_at(x, y));
            }
        }
        Self::new(points, &[], true)
    }

    /// `clear` are the ends of beams that met nothing.
    fn new(points: Vec<Vec3>, clear: &[Vec3], is_optical: bool) -> Self {
        let mut ranges = vec![None; COLUMNS * ROWS];
        // A beam that met nothing gets a return range of zero, so that no point near its end counts as agreeing.
        let beams = points.iter().map(|&end| (end, end.length())).chain(clear.iter().map(|&end| (end, 0.0)));
        for (end, hit) in beams.filter(|(end, _)| end.is_finite()) {
            let (shortest, farthest): &mut (f32, f32) = ranges[cell_of(end, is_optical)].get_or_insert((f32::MAX, 0.0));
            (*shortest, *farthest) = (shortest.min(end.length()), farthest.max(hit));
        }
        Self { points, ranges, is_optical }
    }

    /// Whether either sensor sees through what the other has found. `into_other` transforms points from this sensor's
    /// frame into the other's.
    pub fn contradicts(&self, other: &Self, into_other: Affine3A) -> bool {
        other.sees_through(self, into_other) || self.sees_through(other, into_other.inverse())
    }

    /// Whether this sensor's beams pass through more of the other's points than they confirm.
    fn sees_through(&self, other: &Self, from_other: Affine3A) -> bool {
        let (mut agreeing, mut seen_through) = (0, 0);
        for &point in &other.points {
            let point = from_other.transform_point3(point);
            let Some((shortest, farthest)) = self.ranges[cell_of(point, self.is_optical)] else { continue };
            let range = point.length();
            let margin = range * MARGIN_SHARE + MARGIN_M;
            if range + margin < shortest {
                seen_through += usize::from(range <= FARTHEST_M);
            } else if range - margin <= farthest {
                agreeing += 1;
            }
        }
        seen_through >= MIN_POINTS && seen_through > agreeing
    }
}

/// The index of the one-degree cell that holds the direction of a point.
fn cell_of(point: Vec3, is_optical: bool) -> usize {
    let point = if is_optical { point.zxy() } else { point };
    let column = (point.y.atan2(point.x).to_degrees() + 360.5) as usize % COLUMNS;
    let row = (point.z.atan2(point.truncate().length()).to_degrees() + 90.5) as usize;
    row.min(ROWS - 1) * COLUMNS + column
}
