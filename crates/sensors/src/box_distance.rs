//! The distance of the object in a bounding box, from the range readings inside the box.
//!
//! A box is seldom tight, and its edges show floor and background. So only its middle is read: half its width and half
//! its height. [`BoxRays`] describes that area, and [`RangeData::distance_in_box`] measures it.

use glam::{Affine3A, Mat3, Vec2, Vec3};

use super::range::median;
use super::{Miss, RangeData};
use crate::doubt::Check;

/// How far in front of their median an object's readings may lie, as a share of its distance. The allowance is the
/// box's shorter side, clamped to this range.
const THICKNESS: std::ops::RangeInclusive<f32> = 0.05..=0.15;
/// One reading in this many may be noise, and so may lie in front of the object.
const READINGS_PER_OUTLIER: usize = 100;
/// Two readings are from different rings or rows if their elevations differ by more than this, in radians.
const ROW_GAP: f32 = 0.002;

/// The middle of a box is taken to show a single object if this much of it has the colour of its centre.
const UNIFORM_PERCENT: usize = 90;

/// The middle half of a box, as unit rays of the camera.
#[derive(Debug, Clone, Copy)]
pub struct BoxRays {
    /// Through the centre of the box.
    pub centre: Vec3,
    /// Through the point halfway from the centre to the right edge.
    pub right: Vec3,
    /// Through the point halfway from the centre to the bottom edge.
    pub down: Vec3,
}

/// A reading in or near the box.
struct BoxReading {
    /// Its position across and down. The middle half of the box runs from -1 to 1.
    place: Vec2,
    /// Its distance along the centre's ray.
    distance: f32,
    /// Its angle from the sensor's vertical axis, which identifies its ring or row.
    row: f32,
}

impl RangeData {
    /// The distance of the boxed object, along the ray through the box's centre.
    ///
    /// `camera` transforms the camera's optical frame into the sensor's. Given a point in the optical frame,
    /// `looks_like_centre` says whether the picture looks the same there as at the box's centre.
    pub fn distance_in_box(
        &self,
        camera: Affine3A,
        rays: BoxRays,
        looks_like_centre: impl Fn(Vec3) -> bool,
    ) -> Result<f32, Miss> {
        let [across, down] = [rays.right, rays.down].map(|ray| ray / ray.dot(rays.centre) - rays.centre);
        let to_box = Affine3A::from_mat3(Mat3::from_cols(across, down, rays.centre).inverse()) * camera.inverse();
        let half_size = Vec2::new(across.length(), down.length());
        // Readings are collected from the whole box, plus a margin wide enough to hold the next readings outside it.
        let surroundings = 2.0 + self.reach / half_size;
        let near = |&point: &Vec3| {
            let seen = to_box.transform_point3(point);
            let place = seen.truncate() / seen.z;
            let is_near = seen.z > 0.0 && place.abs().cmple(surroundings).all();
            is_near.then(|| BoxReading { place, distance: seen.z, row: point.angle_between(self.up) })
        };
        let (inside, outside): (Vec<_>, Vec<_>) =
            self.points.iter().filter_map(near).partition(|near| near.place.abs().max_element() <= 1.0);

        let distance_of = |readings: &[BoxReading]| median(readings.iter().map(|near| near.distance));
        let distance = distance_of(&inside).ok_or(Miss::NoReadingInBox)?;
        let thickness = distance * (half_size.min_element() * 4.0).clamp(*THICKNESS.start(), *THICKNESS.end());
        let nearer = inside.iter().filter(|near| near.distance < distance - thickness).count();
        if Check::Target.fails(nearer * READINGS_PER_OUTLIER > inside.len()) {
            return Err(Miss::SeveralThings);
        }
        // A thin object may have no readings at all, and those in the box are then of the background. So they must
        // either be nearer than their surroundings, or cover a box that shows one uniform object.
        let stands_out = distance_of(&outside).is_some_and(|behind| behind > distance + thickness);
        let is_uniform = || {
            let steps = || (-4..=4).map(|step| step as f32 / 4.0);
            let rays: Vec<_> =
                steps().flat_map(|x| steps().map(move |y| rays.centre + across * x + down * y)).collect();
            rays.iter().filter(|&&ray| looks_like_centre(ray)).count() * 100 >= rays.len() * UNIFORM_PERCENT
        };
        if Check::Target.fails(!(stands_out || (fills_box(&inside) && is_uniform()))) {
            return Err(Miss::NoReadingInBox);
        }
        // The ray may pass behind parts of the object itself, so it is checked only up to the object's front.
        self.check_shadow(camera, rays.centre, distance - thickness)?;
        Ok(distance)
    }

    /// The reading in the whole box that is nearest to the camera, in the camera's optical frame. Outliers are skipped.
    pub fn nearest_in_box(&self, camera: Affine3A, rays: BoxRays) -> Option<Vec3> {
        let [across, down] = [rays.right, rays.down].map(|ray| ray / ray.dot(rays.centre) - rays.centre);
        let (to_box, to_camera) = (Mat3::from_cols(across, down, rays.centre).inverse(), camera.inverse());
        let is_inside = |point: &Vec3| {
            let seen = to_box * *point;
            seen.z > 0.0 && seen.truncate().abs().max_element() <= 2.0 * seen.z
        };
        let mut inside: Vec<_> =
            self.points.iter().map(|point| to_camera.transform_point3(*point)).filter(is_inside).collect();
        let outliers = inside.len().checked_sub(1)? / READINGS_PER_OUTLIER;
        Some(*inside.select_nth_unstable_by(outliers, |a, b| a.length().total_cmp(&b.length())).1)
    }
}

/// Whether there are readings on all sides of the centre, from more than one ring.
fn fills_box(inside: &[BoxReading]) -> bool {
    let has_quadrant = |quadrant| inside.iter().any(|near| (near.place.x > 0.0, near.place.y > 0.0) == quadrant);
    let has_other_row = inside.iter().any(|near| (near.row - inside[0].row).abs() > ROW_GAP);
    has_other_row && [(false, false), (false, true), (true, false), (true, true)].into_iter().all(has_quadrant)
}
