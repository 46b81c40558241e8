//! Finds where a camera's ray meets the surface that a range sensor saw.
//!
//! The camera and the sensor look from different places, so the sensor sees things that are hidden from the camera, and
//! its points cannot simply be projected into the picture. In the sensor's own view, though, each direction has one
//! range.
//!
//! So [`RangeData::distance`] follows the ray outwards. At each step it reads the four returns that surround that point
//! in the sensor's view, which the code calls its corners. The ray hits the first surface that all four lie on.
//! Otherwise the result is a [`Miss`]. If the corners disagree, the spot is at an edge and could be on either side. If
//! the ray has passed behind something, it may have hit an object that the sensor could not see there.

use glam::{Affine3A, FloatExt, Mat3, Vec2, Vec3};

/// Ranges within this share of each other are one surface, whatever its slope.
const SAME_SURFACE: f32 = 0.02;
/// Ranges within this many metres of each other are also one surface. This allows for the sensor's noise.
const NOISE_M: f32 = 0.025;
/// A return within this share of the ray's range could be what the ray hits.
const NEARBY: f32 = 0.1;
/// Every sensor drops single returns, which leaves gaps of up to this angle, in radians.
const SMALL_GAP: f32 = 0.009;

/// Returns within this distance of the sensor are taken to be of the robot itself, and a ray is assumed to be clear for
/// this distance.
const ROBOT_RADIUS_M: f32 = 0.5;

/// The points that a lidar or a depth camera measured, with how densely it samples.
pub struct RangeData {
    /// The returns, in the sensor's frame.
    pub(crate) points: Vec<Vec3>,
    /// The sensor's vertical axis, along which its rings or rows are stacked.
    pub(crate) up: Vec3,
    /// The search radius for the returns around a direction, in radians.
    pub(crate) reach: f32,
    /// A gap between returns of up to this angle is never a hole.
    small_gap: f32,
}

/// Why a ray has no distance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Miss {
    /// There are no returns all around the ray.
    #[error("it has no reading at this spot (a hole, or outside its view)")]
    NoReading,
    /// The returns around the ray are on different surfaces.
    #[error("this spot is at an edge, and could be on either side; try the middle of the object, or a box around it")]
    Edge,
    /// On its way, the ray passes where the sensor cannot see.
    #[error("something blocks its view of the way to this spot")]
    Shadow,
    /// A depth camera says that something is nearer than it can measure.
    #[error("something at this spot is too close for the depth camera to measure")]
    TooClose,
    /// The returns around the ray need not be on the thing that the picture shows there.
    #[error("it has no reading on what is at this very spot; give a box around the thing")]
    BetweenReadings,
    /// Too few returns lie in a box to be sure that they are on the thing.
    #[error("it has too few readings in the middle of this box to be sure that they are on the thing")]
    NoReadingInBox,
    /// Part of a box is nearer than most of it.
    #[error("the middle of this box holds things at different distances; draw it tighter around one of them")]
    SeveralThings,
}

/// A return, as the sensor sees it when looking in some direction.
#[derive(Clone, Copy)]
struct Return {
    /// Its offset from that direction, across and up, as the tangents of the angles.
    offset: Vec2,
    /// One over its distance along that direction. On a plane, this is a linear function of `offset`.
    inverse_depth: f32,
}

/// What a ray finds at one step.
enum RayStep {
    /// The ray meets a surface at this distance.
    Hit(f32),
    /// Something is here, but its distance cannot be measured.
    Stop(Miss),
    /// Nothing is here, and the ray goes on.
    Free,
}

impl RangeData {
    /// The data of a point cloud, with a search radius that allows for lidar rings 3° apart. `up` is the sensor's
    /// vertical axis.
    pub fn of_cloud(points: Vec<Vec3>, up: Vec3) -> Self {
        Self { points, up, reach: 3f32.to_radians(), small_gap: SMALL_GAP }
    }

    /// The data of a depth picture. `pixel` is the angle that one pixel spans. The limits allow for the readings around
    /// a direction being two pixels apart.
    pub fn of_depth(points: Vec<Vec3>, pixel: f32) -> Self {
        Self { points, up: Vec3::Y, reach: pixel * 3.0, small_gap: SMALL_GAP.max(pixel * 2.2) }
    }

    /// The distance to the first surface along a unit ray of the camera. `camera` transforms the camera's optical frame
    /// into the sensor's.
    pub fn distance(&self, camera: Affine3A, ray: Vec3) -> Result<f32, Miss> {
        let origin = Vec3::from(camera.translation);
        let direction = camera.transform_vector3(ray);
        let band = self.band(origin, direction);

        // The ray is tested only at the distances where it passes close to a return.
        let along_ray = |&point: &Vec3| {
            let distance = (point - origin).dot(direction);
            let is_near = (origin + direction * distance).distance(point) < self.reach * point.length();
            (distance > 0.0 && is_near).then_some(distance)
        };
        let mut distances: Vec<_> = band.iter().filter_map(along_ray).collect();
        distances.sort_by(f32::total_cmp);
        distances.dedup_by(|farther, nearer| *farther < *nearer * 1.02);
        for distance in distances {
            let mut step = self.step(&band, origin, direction, distance);
            // That hit came from the returns around a nearby point. Confirm it with those around the hit itself.
            if let RayStep::Hit(distance) = step {
                step = match self.step(&band, origin, direction, distance) {
                    RayStep::Free => RayStep::Stop(Miss::Edge),
                    step => step,
                };
            }
            match step {
                RayStep::Hit(distance) if self.is_shadowed(&band, origin, direction, distance) => {
                    return Err(Miss::Shadow);
                }
                RayStep::Hit(distance) => return Ok(distance),
                RayStep::Stop(miss) => return Err(miss),
                RayStep::Free => {}
            }
        }
        Err(Miss::NoReading)
    }

    /// The nearest return in each quadrant around the point `hit`. The point and the result are in the camera's frame.
    pub fn returns_around(&self, camera: Affine3A, hit: Vec3) -> Vec<Vec3> {
        let band = self.band(camera.translation.into(), camera.transform_vector3(hit));
        let (to_view, returns) = self.view_towards(&band, camera.transform_point3(hit));
        let in_sensor = |corner: Return| to_view.transpose() * (corner.offset.extend(1.0) / corner.inverse_depth);
        self.corners(&returns)
            .into_iter()
            .flatten()
            .map(|corner| camera.inverse().transform_point3(in_sensor(corner)))
            .collect()
    }

    /// Fails if, in the sensor's view, the camera's ray passes behind something before it reaches `distance`.
    pub(super) fn check_shadow(&self, camera: Affine3A, ray: Vec3, distance: f32) -> Result<(), Miss> {
        let (origin, direction) = (camera.translation.into(), camera.transform_vector3(ray));
        if self.is_shadowed(&self.band(origin, direction), origin, direction, distance) {
            Err(Miss::Shadow)
        } else {
            Ok(())
        }
    }

    /// The returns near the plane through the sensor and the ray. Only these can lie around the ray in the sensor's
    /// view.
    fn band(&self, origin: Vec3, direction: Vec3) -> Vec<Vec3> {
        let normal =
            origin.cross(direction).try_normalize().unwrap_or_else(|| direction.normalize().any_orthonormal_vector());
        let is_near_plane =
            |point: &Vec3| point.dot(normal).powi(2) < (2.0 * self.reach).powi(2) * point.length_squared();
        self.points.iter().copied().filter(is_near_plane).collect()
    }

    /// Whether the ray passes behind any return on its way to `end`.
    fn is_shadowed(&self, band: &[Vec3], origin: Vec3, direction: Vec3, end: f32) -> bool {
        let start = ROBOT_RADIUS_M.min(end);
        let arc = (origin + direction * start).angle_between(origin + direction * end);
        let steps = ((arc / self.reach * 3.0) as usize).clamp(1, 100);
        // Even steps in inverse distance are even steps in the sensor's view.
        let distances = (0..steps).map(|step| 1.0 / (1.0 / start).lerp(1.0 / end, step as f32 / steps as f32));
        distances.map(|distance| origin + direction * distance).any(|point| {
            let (_, returns) = self.view_towards(band, point);
            let corners = self.corners(&returns);
            let blocks_view = |inverse_depth: f32| {
                inverse_depth * point.length() > 1.0 + NEARBY && inverse_depth < 1.0 / ROBOT_RADIUS_M
            };
            if !corners.iter().flatten().any(|corner| blocks_view(corner.inverse_depth)) {
                return false;
            }
            // For a point just above a floor, the lower returns are nearer than the point but do not hide it. So where
            // the corners form a plane, that plane's distance in the point's direction decides.
            let [Some(a), Some(b), Some(c), Some(d)] = corners else { return true };
            surface_through(&[a, b, c, d], &returns).is_none_or(|plane| blocks_view(plane.z))
        })
    }

    /// The rotation into the sensor's view towards a point, and the returns around that direction.
    fn view_towards(&self, band: &[Vec3], point: Vec3) -> (Mat3, Vec<Return>) {
        let ahead = point.normalize();
        let across = self.up.cross(ahead).try_normalize().unwrap_or_else(|| ahead.any_orthonormal_vector());
        let to_view = Mat3::from_cols(across, ahead.cross(across), ahead).transpose();
        let is_around = |seen: &Vec3| seen.truncate().abs().max_element() < 2.0 * self.reach * seen.z;
        let around = band.iter().map(|&point| to_view * point).filter(is_around);
        (to_view, around.map(|seen| Return { offset: seen.truncate() / seen.z, inverse_depth: 1.0 / seen.z }).collect())
    }

    /// Tests whether the ray meets a surface at about `distance`.
    fn step(&self, band: &[Vec3], origin: Vec3, direction: Vec3, distance: f32) -> RayStep {
        let point = origin + direction * distance;
        let (to_view, returns) = self.view_towards(band, point);
        let corners = self.corners(&returns);
        let is_nearby = |corner: &Return| (corner.inverse_depth * point.length() - 1.0).abs() < NEARBY;
        let is_any_nearby = corners.iter().flatten().any(is_nearby);
        let stop_if_nearby = |miss| if is_any_nearby { RayStep::Stop(miss) } else { RayStep::Free };
        let [Some(a), Some(b), Some(c), Some(d)] = corners else { return stop_if_nearby(Miss::NoReading) };
        let corners = [a, b, c, d];
        if is_hole(&returns, &corners, self.small_gap) {
            return stop_if_nearby(Miss::NoReading);
        }
        let Some(plane) = surface_through(&corners, &returns) else { return stop_if_nearby(Miss::Edge) };

        let plane = to_view.transpose() * plane;
        let hit = (1.0 - plane.dot(origin)) / plane.dot(direction);
        let inverse_depth = 1.0 / (origin + direction * hit).dot(point.normalize());
        let (least, most) = extent(corners.map(|corner| corner.inverse_depth));
        let is_among_them = (least * (1.0 - SAME_SURFACE)..=most * (1.0 + SAME_SURFACE)).contains(&inverse_depth);
        let is_here = (least * (1.0 - NEARBY)..=most * (1.0 + NEARBY)).contains(&(1.0 / point.length()));
        if hit > 0.0 && is_among_them && is_here { RayStep::Hit(hit) } else { RayStep::Free }
    }

    /// The nearest return in each quadrant.
    fn corners(&self, returns: &[Return]) -> [Option<Return>; 4] {
        [(false, false), (false, true), (true, false), (true, true)].map(|quadrant| {
            let inside = returns.iter().filter(|near| (near.offset.x > 0.0, near.offset.y > 0.0) == quadrant);
            let nearest = inside.min_by(|a, b| a.offset.length_squared().total_cmp(&b.offset.length_squared()));
            nearest.copied().filter(|near| near.offset.length() < self.reach)
        })
    }
}

/// Whether the gap between the corners is much wider than the gaps beside it. Glass and black objects leave such holes.
fn is_hole(returns: &[Return], corners: &[Return; 4], small_gap: f32) -> bool {
    [(0, 1), (1, 0)].into_iter().any(|(along, across)| {
        let (low, high) = extent(corners.map(|corner| corner.offset[across]));
        // The strip is widened a little, because a lidar's ring is a cone and so curves in this view.
        let strip = low - SMALL_GAP / 4.0..=high + SMALL_GAP / 4.0;
        let in_strip = returns.iter().filter(|near| strip.contains(&near.offset[across]));
        let mut positions: Vec<_> = in_strip.map(|near| near.offset[along]).collect();
        positions.sort_by(f32::total_cmp);
        let widest_other =
            positions.array_windows().filter(|[a, b]| *a > 0.0 || *b <= 0.0).map(|[a, b]| b - a).fold(0.0, f32::max);
        let (first, last) = extent(corners.map(|corner| corner.offset[along]));
        // With no returns beyond the corners, nothing shows how dense the sensor is.
        let has_more = positions[0] < first - SMALL_GAP || positions[positions.len() - 1] > last + SMALL_GAP;
        has_more && last - first > small_gap.max(widest_other * 1.8)
    })
}

/// Fits a plane to the corners, or returns `None` if they are not on one surface. The plane is given as the vector
/// whose dot product with each of its points is 1.
fn surface_through(corners: &[Return; 4], returns: &[Return]) -> Option<Vec3> {
    let (least, most) = extent(corners.map(|corner| corner.inverse_depth));
    let spread = most - least;
    let centre = corners.iter().map(|corner| corner.offset).sum::<Vec2>() / 4.0;
    let mean = corners.iter().map(|corner| corner.inverse_depth).sum::<f32>() / 4.0;
    // Least squares. The small extra term keeps noise from tilting a plane through close returns.
    let mut moments = glam::Mat2::IDENTITY * 1e-6;
    let mut sums = Vec2::ZERO;
    for corner in corners {
        let offset = corner.offset - centre;
        moments += glam::Mat2::from_cols(offset * offset.x, offset * offset.y);
        sums += offset * (corner.inverse_depth - mean);
    }
    let slope = moments.inverse() * sums;
    let plane = slope.extend(mean - slope.dot(centre));
    // Corners at very different depths are either at an edge or on a slanting surface, such as a floor. A surface is
    // flat, and continues beyond the corners along both axes.
    let is_on_it = |near: &&Return| {
        (plane.dot(near.offset.extend(1.0)) - near.inverse_depth).abs() < spread * 0.06 + near.inverse_depth * 0.002
    };
    let extends_beyond = [0, 1].into_iter().all(|axis| {
        let (low, high) = extent(corners.map(|corner| corner.offset[axis]));
        let is_beyond = |near: &&Return| (near.offset[axis] - centre[axis]).abs() > high - low;
        returns.iter().filter(is_beyond).filter(is_on_it).count() >= 3
    });
    let is_flat = corners
        .iter()
        .all(|corner| (plane.dot(corner.offset.extend(1.0)) / corner.inverse_depth - 1.0).abs() < SAME_SURFACE / 4.0);
    (spread <= most * SAME_SURFACE.max(NOISE_M * least) || (is_flat && extends_beyond)).then_some(plane)
}

/// The smallest and the largest value.
fn extent(values: [f32; 4]) -> (f32, f32) {
    (values.into_iter().fold(f32::INFINITY, f32::min), values.into_iter().fold(f32::NEG_INFINITY, f32::max))
}
