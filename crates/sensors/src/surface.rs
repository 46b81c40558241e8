//! Finds where a camera's ray meets the surface that a range sensor saw.
//!
//! The two look from different places, so the sensor sees things that are hidden from the camera.
//! In the sensor's own view, though, each direction has one range. So the ray is followed outwards,
//! and at each step the four returns around it in that view are read. It hits the first surface
//! that they agree on. If they disagree, the spot is at an edge and could be on either side. And
//! if the ray has passed behind something, it may have hit what the sensor could not see there.

use glam::{Affine3A, FloatExt, Mat3, Vec2, Vec3};

/// Ranges within this share of each other are one surface, whatever its slope.
const SAME_SURFACE: f32 = 0.02;
/// So are ranges within this many metres, which is a sensor's noise.
const NOISE_M: f32 = 0.025;
/// A return within this share of the ray's range could be what the ray hits.
const NEARBY: f32 = 0.1;
/// Single returns go missing everywhere, and leave a gap of up to this angle.
const SMALL_GAP: f32 = 0.009;

/// Returns this near to the sensor are of the robot itself, and the ray is taken to be clear this far.
const ROBOT_M: f32 = 0.5;

/// What a range sensor saw.
pub struct RangeData {
    /// In the sensor's frame.
    pub points: Vec<Vec3>,
    /// The axis across the sensor's rings or rows.
    pub up: Vec3,
    /// How far from a direction the returns around it may be, in radians.
    pub reach: f32,
    /// A gap between returns of up to this angle is never a hole.
    pub small_gap: f32,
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

/// A return near a direction: its offset across and up, as tangents, and the inverse of its distance along it.
#[derive(Clone, Copy)]
struct Return {
    offset: Vec2,
    nearness: f32,
}

enum RayStep {
    /// The ray meets a surface at this distance.
    Hit(f32),
    Stop(Miss),
    Free,
}

impl RangeData {
    /// A lidar's rings can be 3° apart.
    pub fn of_cloud(points: Vec<Vec3>, up: Vec3) -> Self {
        Self { points, up, reach: 3f32.to_radians(), small_gap: SMALL_GAP }
    }

    /// `pixel` is the angle that one pixel spans. A direction's nearest readings can be two pixels apart.
    pub fn of_depth(points: Vec<Vec3>, pixel: f32) -> Self {
        Self { points, up: Vec3::Y, reach: pixel * 3.0, small_gap: SMALL_GAP.max(pixel * 2.2) }
    }

    /// The distance along a unit ray of the camera. `camera` takes its optical frame into the sensor's.
    pub fn distance(&self, camera: Affine3A, ray: Vec3) -> Result<f32, Miss> {
        let origin = Vec3::from(camera.translation);
        let direction = camera.transform_vector3(ray);
        let band = self.band(origin, direction);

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
            // The returns were those around a nearby point, so they are read again around the hit itself.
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

    /// The returns on all sides of the point at which a ray has hit, in the camera's frame.
    pub fn returns_around(&self, camera: Affine3A, hit: Vec3) -> Vec<Vec3> {
        let band = self.band(camera.translation.into(), camera.transform_vector3(hit));
        let (to_view, returns) = self.view_towards(&band, camera.transform_point3(hit));
        let in_sensor = |corner: Return| to_view.transpose() * (corner.offset.extend(1.0) / corner.nearness);
        self.corners(&returns)
            .into_iter()
            .flatten()
            .map(|corner| camera.inverse().transform_point3(in_sensor(corner)))
            .collect()
    }

    /// Refuses a ray of the camera that passes behind something on its way to a distance.
    pub(super) fn check_shadow(&self, camera: Affine3A, ray: Vec3, distance: f32) -> Result<(), Miss> {
        let (origin, direction) = (camera.translation.into(), camera.transform_vector3(ray));
        if self.is_shadowed(&self.band(origin, direction), origin, direction, distance) {
            Err(Miss::Shadow)
        } else {
            Ok(())
        }
    }

    /// Seen from the sensor, a whole ray lies in one plane. These are the returns near that.
    fn band(&self, origin: Vec3, direction: Vec3) -> Vec<Vec3> {
        let normal =
            origin.cross(direction).try_normalize().unwrap_or_else(|| direction.normalize().any_orthonormal_vector());
        let is_near_plane =
            |point: &Vec3| point.dot(normal).powi(2) < (2.0 * self.reach).powi(2) * point.length_squared();
        self.points.iter().copied().filter(is_near_plane).collect()
    }

    /// Whether the ray passes behind any return on its way to `end`.
    fn is_shadowed(&self, band: &[Vec3], origin: Vec3, direction: Vec3, end: f32) -> bool {
        let start = ROBOT_M.min(end);
        let arc = (origin + direction * start).angle_between(origin + direction * end);
        let steps = ((arc / self.reach * 3.0) as usize).clamp(1, 100);
        // Even steps in inverse distance are even steps in the sensor's view.
        let distances = (0..steps).map(|step| 1.0 / (1.0 / start).lerp(1.0 / end, step as f32 / steps as f32));
        distances.map(|distance| origin + direction * distance).any(|point| {
            let (_, returns) = self.view_towards(band, point);
            let corners = self.corners(&returns);
            let blocks_view = |nearness: f32| nearness * point.length() > 1.0 + NEARBY && nearness < 1.0 / ROBOT_M;
            if !corners.iter().flatten().any(|corner| blocks_view(corner.nearness)) {
                return false;
            }
            // Just above a floor, the lower returns are nearer than the point, and yet hide nothing.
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
        (to_view, around.map(|seen| Return { offset: seen.truncate() / seen.z, nearness: 1.0 / seen.z }).collect())
    }

    fn step(&self, band: &[Vec3], origin: Vec3, direction: Vec3, distance: f32) -> RayStep {
        let point = origin + direction * distance;
        let (to_view, returns) = self.view_towards(band, point);
        let corners = self.corners(&returns);
        let is_nearby = |corner: &Return| (corner.nearness * point.length() - 1.0).abs() < NEARBY;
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
        let nearness = 1.0 / (origin + direction * hit).dot(point.normalize());
        let (least, most) = extent(corners.map(|corner| corner.nearness));
        let is_among_them = (least * (1.0 - SAME_SURFACE)..=most * (1.0 + SAME_SURFACE)).contains(&nearness);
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

/// Whether the returns leave a much wider gap here than beside it, as glass or a black thing does.
fn is_hole(returns: &[Return], corners: &[Return; 4], small_gap: f32) -> bool {
    [(0, 1), (1, 0)].into_iter().any(|(along, across)| {
        let (low, high) = extent(corners.map(|corner| corner.offset[across]));
        // A ring is a cone, so it bends away from a straight strip.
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

/// The plane through the corners, as the vector whose product with each of its points is 1.
fn surface_through(corners: &[Return; 4], returns: &[Return]) -> Option<Vec3> {
    let (least, most) = extent(corners.map(|corner| corner.nearness));
    let spread = most - least;
    let centre = corners.iter().map(|corner| corner.offset).sum::<Vec2>() / 4.0;
    let mean = corners.iter().map(|corner| corner.nearness).sum::<f32>() / 4.0;
    // Least squares. The small extra term keeps noise from tilting a plane through close returns.
    let mut moments = glam::Mat2::IDENTITY * 1e-6;
    let mut sums = Vec2::ZERO;
    for corner in corners {
        let offset = corner.offset - centre;
        moments += glam::Mat2::from_cols(offset * offset.x, offset * offset.y);
        sums += offset * (corner.nearness - mean);
    }
    let slope = moments.inverse() * sums;
    let plane = slope.extend(mean - slope.dot(centre));
    // A floor seen at a slant also has a wide spread. Unlike an edge, it goes on past the corners, both across and up.
    let is_on_it = |near: &&Return| {
        (plane.dot(near.offset.extend(1.0)) - near.nearness).abs() < spread * 0.06 + near.nearness * 0.002
    };
    let goes_on = [0, 1].into_iter().all(|axis| {
        let (low, high) = extent(corners.map(|corner| corner.offset[axis]));
        let is_beyond = |near: &&Return| (near.offset[axis] - centre[axis]).abs() > high - low;
        returns.iter().filter(is_beyond).filter(is_on_it).count() >= 3
    });
    let is_flat = corners
        .iter()
        .all(|corner| (plane.dot(corner.offset.extend(1.0)) / corner.nearness - 1.0).abs() < SAME_SURFACE / 4.0);
    (spread <= most * SAME_SURFACE.max(NOISE_M * least) || (is_flat && goes_on)).then_some(plane)
}

fn extent(values: [f32; 4]) -> (f32, f32) {
    (values.into_iter().fold(f32::INFINITY, f32::min), values.into_iter().fold(f32::NEG_INFINITY, f32::max))
}
