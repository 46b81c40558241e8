//! The distance of a thing that a box is drawn around, from the readings inside the box.
//!
//! A box is seldom tight, and its edges show floor and background. So only its middle half is read.

use glam::{Affine3A, Mat3, Vec2, Vec3};

use super::range::median;
use super::{Miss, RangeData};
use crate::doubt::Check;

/// A thing's readings may lie before its median by as much as it is wide, within these shares of its distance.
const THICKNESS: std::ops::RangeInclusive<f32> = 0.05..=0.15;
/// One reading in this many may be a speck of noise.
const SPECKS: usize = 100;
/// Readings are from more than one ring or row if they are this far apart across them, in radians.
const ROW_GAP: f32 = 0.002;

/// The middle of a box shows one thing if this much of it has one colour.
const PLAIN_PERCENT: usize = 90;

/// The middle half of a box, as unit rays of the camera.
#[derive(Debug, Clone, Copy)]
pub struct BoxRays {
    pub centre: Vec3,
    /// Halfway from the centre to the box's right side, and to its bottom.
    pub right: Vec3,
    pub down: Vec3,
}

/// A reading near the box.
struct Near {
    /// From -1 to 1 across and down the middle half.
    place: Vec2,
    /// Along the centre's ray.
    distance: f32,
    /// Its angle across the sensor's rings or rows.
    row: f32,
}

impl RangeData {
    /// The distance along the ray of the box's centre. `camera` takes its optical frame into the sensor's.
    /// `looks_like_centre` tells whether the picture shows the same at a point of that frame as at the centre.
    pub fn distance_in_box(
        &self,
        camera: Affine3A,
        rays: BoxRays,
        looks_like_centre: impl Fn(Vec3) -> bool,
    ) -> Result<f32, Miss> {
        let [across, down] = [rays.right, rays.down].map(|ray| ray / ray.dot(rays.centre) - rays.centre);
        let to_box = Affine3A::from_mat3(Mat3::from_cols(across, down, rays.centre).inverse()) * camera.inverse();
        let half_size = Vec2::new(across.length(), down.length());
        // The whole box, and as far beyond it as the next readings may be.
        let surroundings = 2.0 + self.reach / half_size;
        let near = |&point: &Vec3| {
            let seen = to_box.transform_point3(point);
            let place = seen.truncate() / seen.z;
            let is_near = seen.z > 0.0 && place.abs().cmple(surroundings).all();
            is_near.then(|| Near { place, distance: seen.z, row: point.angle_between(self.up) })
        };
        let (inside, outside): (Vec<_>, Vec<_>) =
            self.points.iter().filter_map(near).partition(|near| near.place.abs().max_element() <= 1.0);

        let distance_of = |readings: &[Near]| median(readings.iter().map(|near| near.distance));
        let distance = distance_of(&inside).ok_or(Miss::NoReadingInBox)?;
        let thickness = distance * (half_size.min_element() * 4.0).clamp(*THICKNESS.start(), *THICKNESS.end());
        let nearer = inside.iter().filter(|near| near.distance < distance - thickness).count();
        if Check::Target.fails(nearer * SPECKS > inside.len()) {
            return Err(Miss::SeveralThings);
        }
        // Readings that are no nearer than their surroundings may all be from behind a thin thing that has none.
        let stands_out = distance_of(&outside).is_some_and(|behind| behind > distance + thickness);
        let is_plain = || {
            let steps = || (-4..=4).map(|step| step as f32 / 4.0);
            let rays: Vec<_> =
                steps().flat_map(|x| steps().map(move |y| rays.centre + across * x + down * y)).collect();
            rays.iter().filter(|&&ray| looks_like_centre(ray)).count() * 100 >= rays.len() * PLAIN_PERCENT
        };
        if Check::Target.fails(!(stands_out || (fills_box(&inside) && is_plain()))) {
            return Err(Miss::NoReadingInBox);
        }
        // The ray may pass behind parts of the thing itself, so it is followed only up to the thing.
        self.check_shadow(camera, rays.centre, distance - thickness)?;
        Ok(distance)
    }
}

/// Whether there are readings on all sides of the centre, from more than one ring.
fn fills_box(inside: &[Near]) -> bool {
    let has_quadrant = |quadrant| inside.iter().any(|near| (near.place.x > 0.0, near.place.y > 0.0) == quadrant);
    let has_other_row = inside.iter().any(|near| (near.row - inside[0].row).abs() > ROW_GAP);
    has_other_row && [(false, false), (false, true), (true, false), (true, true)].into_iter().all(has_quadrant)
}
