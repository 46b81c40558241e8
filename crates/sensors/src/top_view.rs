//! Draws scans and maps from above.
//!
//! A [`TopView`] is a canvas that is addressed in metres. It adds what both kinds of picture have: the robot, rings
//! around the nearest obstacles, and a scale bar.

use glam::{DAffine2, DVec2};
use lookout_frame::{Canvas, Colour, Pixels};

use super::places::Place;

/// The longer side of the picture, in pixels.
const SIDE: u32 = 768;
pub(crate) const FREE: Colour = [255, 255, 255];
pub(crate) const OBSTACLE: Colour = [0, 0, 0];
pub(crate) const UNKNOWN: Colour = [200, 200, 200];
const ROBOT: Colour = [0, 90, 230];
const PLACE: Colour = [0, 150, 70];
const NEAREST: Colour = [230, 30, 30];

/// A picture of the ground that is being drawn.
pub(crate) struct TopView {
    pub canvas: Canvas,
    to_pixels: DAffine2,
    pixels_per_metre: f64,
    height: i32,
}

impl TopView {
    /// Shows `extent` metres around `centre`, with x to the right and y up, coloured by `ground`.
    pub fn new(centre: DVec2, extent: DVec2, ground: impl Fn(DVec2) -> Colour) -> Self {
        let pixels_per_metre = f64::from(SIDE) / extent.max_element();
        let size = (extent * pixels_per_metre).round().max(DVec2::splat(320.0));
        let to_pixels = DAffine2::from_translation(size / 2.0)
            * DAffine2::from_scale(DVec2::new(pixels_per_metre, -pixels_per_metre))
            * DAffine2::from_translation(-centre);
        let to_metres = to_pixels.inverse();
        let paint = |x, y| ground(to_metres.transform_point2(DVec2::new(f64::from(x), f64::from(y)) + 0.5));
        let canvas = Canvas::from_fn(size.x as u32, size.y as u32, paint);
        Self { canvas, to_pixels, pixels_per_metre, height: size.y as i32 }
    }

    /// The pixel of a point that is given in metres. Points far outside the picture are clamped to lie nearer, though
    /// still outside, so that the drawing arithmetic cannot overflow.
    pub fn pixel(&self, point: DVec2) -> (i32, i32) {
        let pixel = self.to_pixels.transform_point2(point).floor().clamp(DVec2::splat(-100.0), DVec2::splat(1000.0));
        (pixel.x as i32, pixel.y as i32)
    }

    pub fn pixels_per_metre(&self) -> f64 {
        self.pixels_per_metre
    }

    /// Draws the outline of a place, and its name if its middle is in the picture.
    pub fn draw_place(&mut self, place: &Place) {
        let corners: Vec<_> = place.area.outline().into_iter().map(|at| self.to_pixels.transform_point2(at)).collect();
        // An edge is drawn point by point, as clamping its ends to the picture would turn it.
        for (from, to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
            let steps = from.distance(*to).clamp(1.0, 20_000.0) as u32;
            for point in (0..steps).map(|step| from.lerp(*to, f64::from(step) / f64::from(steps))) {
                if point.abs().max_element() <= f64::from(SIDE) {
                    self.canvas.point((point.x as i32, point.y as i32), PLACE);
                }
            }
        }
        let (x, y) = self.pixel(place.area.centre());
        if (0..SIDE as i32).contains(&x) && (0..self.height).contains(&y) {
            self.canvas.label_above((x, y), &place.name);
        }
    }

    /// Draws the robot as an arrowhead, and a ring around each of the `nearest` obstacles, which are in the robot's
    /// frame.
    pub fn draw_robot(&mut self, pose: DAffine2, nearest: impl Iterator<Item = DVec2>) {
        for point in nearest {
            self.canvas.ring(self.pixel(pose.transform_point2(point)), 8, 3, NEAREST);
        }
        let corners = [DVec2::new(18.0, 0.0), DVec2::new(-10.0, 9.0), DVec2::new(-10.0, -9.0)];
        let corners = corners.map(|corner| self.pixel(pose.transform_point2(corner / self.pixels_per_metre)));
        self.canvas.triangle(corners, ROBOT);
    }

    /// Adds a scale bar of a round length.
    pub fn finish(mut self) -> Pixels {
        let lengths = [0.01, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0];
        let metres = lengths.into_iter().rfind(|metres| metres * self.pixels_per_metre <= 200.0).unwrap_or(lengths[0]);
        let (left, right, y) = (16, 16 + (metres * self.pixels_per_metre).round() as i32, self.height - 16);
        self.canvas.label((left + 6, y - 26), &format!("{metres} m"));
        self.canvas.line((left, y), (right, y), 3, OBSTACLE);
        for x in [left, right] {
            self.canvas.line((x, y - 6), (x, y + 6), 3, OBSTACLE);
        }
        self.canvas.finish()
    }
}
