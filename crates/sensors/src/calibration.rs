//! A camera's geometry: from a spot in the picture to a ray, and back.
//!
//! A [`Calibration`] holds what a `camera_info` message says. [`Calibration::lens`] turns it into a [`Lens`] for
//! pictures of one size, which does the conversions.

use std::ops::RangeInclusive;

use glam::{DMat2, DMat3, DVec2, DVec3, Vec3};
use lookout_frame::DepthMap;

/// Two pictures have the same shape if their aspect ratios differ by at most this share.
const ASPECT_TOLERANCE: f64 = 0.02;
/// How far from the picture's middle the principal point of a real camera can be, as shares of the width and the
/// height. Pictures are often cropped at the top or the bottom, and seldom at one side.
const MAX_OFF_CENTRE: DVec2 = DVec2::new(0.09, 0.26);
/// The focal length of a real lens, in widths of the sensor: from a fisheye to a long zoom.
const FOCAL_LENGTHS: RangeInclusive<f64> = 0.1..=100.0;
/// The aspect ratios of real pixels, which are square, or nearly so in analogue video.
const PIXEL_ASPECTS: RangeInclusive<f64> = 0.8..=1.25;
/// The longest baseline of a real stereo pair, in metres.
const MAX_BASELINE_M: f64 = 2.0;

/// The fields of a `sensor_msgs/CameraInfo`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Calibration {
    /// The stamp of its header, which is usually that of a frame.
    pub stamp_ns: i64,
    /// The camera's optical frame.
    pub frame_id: String,
    /// The size of the sensor's full picture.
    pub size: (u32, u32),
    /// The part of the full picture that is published, as left, top, width and height. A zero width means all of it.
    pub roi: [u32; 4],
    /// `fx`, `fy`, `cx` and `cy` of the raw picture, from `K`.
    pub raw: [f64; 4],
    /// `fx`, `fy`, `cx` and `cy` of the rectified picture, from `P`.
    pub rectified: [f64; 4],
    /// `R`, row by row, which rotates the raw picture's rays into the optical frame. All zeros means no rotation.
    pub rectification: [f64; 9],
    /// `Tx` and `Ty`, from `P`. The second camera of a stereo pair has them.
    pub baseline: [f64; 2],
    /// The name of the distortion model.
    pub model: String,
    /// Its coefficients, `D`.
    pub distortion: Vec<f64>,
}

/// Converts between spots in a picture and rays in the camera's optical frame.
///
/// A spot's coordinates run from 0 to 1 across and down the picture, so binning and scaling do not matter.
///
/// It is stored with remembered pictures, so its fields must keep their names.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Lens {
    /// The focal lengths, as shares of the picture's width and height.
    focal: DVec2,
    /// The principal point, as a spot.
    centre: DVec2,
    distortion: Distortion,
    /// Rotates rays from the picture's own axes into the optical frame.
    rotation: DMat3,
}

#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Distortion {
    None,
    /// Brown-Conrady: k1, k2, p1, p2, k3, k4, k5, k6.
    Brown([f64; 8]),
    /// Kannala-Brandt: k1 to k4.
    Fisheye([f64; 4]),
}

impl Calibration {
    /// Whether two calibrations are equal apart from their stamps.
    pub fn is_same_as(&self, other: &Self) -> bool {
        *self == Self { stamp_ns: self.stamp_ns, ..other.clone() }
    }

    /// The position of a stereo pair's second camera in the first one's frame, computed as in `image_geometry`.
    pub fn stereo_offset(&self) -> DVec3 {
        let offset = -DVec2::from(self.baseline) / DVec2::new(self.rectified[0], self.rectified[1]);
        if offset.is_finite() { offset.extend(0.0) } else { DVec3::ZERO }
    }

    fn intrinsics(&self, is_rectified: bool) -> [f64; 4] {
        if is_rectified && self.rectified[0] > 0.0 { self.rectified } else { self.raw }
    }

    /// Describes what is wrong if no real lens can have these values. The usual cause is a calibration that was made
    /// for another resolution.
    pub fn implausibility(&self, is_rectified: bool) -> Option<String> {
        let [fx, fy, cx, cy] = self.intrinsics(is_rectified);
        let (width, height) = self.size;
        let off_centre = (DVec2::new(cx, cy) + 0.5) / DVec2::new(width.into(), height.into()) - 0.5;
        if !off_centre.abs().cmple(MAX_OFF_CENTRE).all() {
            Some(format!("puts the centre of a {width}x{height} picture at ({cx:.0}, {cy:.0})"))
        } else if !FOCAL_LENGTHS.contains(&(fx / f64::from(width))) || !PIXEL_ASPECTS.contains(&(fx / fy)) {
            Some(format!("gives a {width}x{height} picture focal lengths of {fx:.1} and {fy:.1} pixels"))
        } else {
            let baseline = self.stereo_offset().length();
            (baseline > MAX_BASELINE_M).then(|| format!("gives a stereo baseline of {baseline:.1} m"))
        }
    }

    /// The lens of a picture of this size. An error says why the calibration does not describe it.
    pub fn lens(&self, picture: (u32, u32), is_rectified: bool) -> Result<Lens, String> {
        let [fx, fy, cx, cy] = self.intrinsics(is_rectified);
        let [left, top, width, height] =
            if self.roi[2] == 0 { [0, 0, self.size.0, self.size.1] } else { self.roi }.map(f64::from);
        if !(fx > 0.0 && fy > 0.0 && width > 0.0 && height > 0.0 && (fx + fy + cx + cy).is_finite()) {
            return Err("the camera is not calibrated: its camera_info holds no focal length or size".into());
        }
        let mut window = DVec2::new(width, height);
        let actual = DVec2::new(picture.0.into(), picture.1.into());
        if !is_same_shape(window, actual) {
            // Calibration files often state a wrong height. We use the picture's real size if the widths match and the
            // principal point is nearer to the real middle than to the stated one.
            if width != actual.x || (cy - actual.y / 2.0).abs() >= (cy - top - height / 2.0).abs() {
                return Err("the camera_info describes a picture of another shape".into());
            }
            window = actual;
        }
        let coefficient = |index: usize| self.distortion.get(index).copied().unwrap_or(0.0);
        let distortion = match self.model.as_str() {
            _ if is_rectified => Distortion::None,
            "equidistant" | "fisheye" | "kannala_brandt" => Distortion::Fisheye(std::array::from_fn(coefficient)),
            _ if self.distortion.iter().all(|&coefficient| coefficient == 0.0) => Distortion::None,
            "plumb_bob" | "rational_polynomial" => Distortion::Brown(std::array::from_fn(coefficient)),
            other => return Err(format!("the lens model {other:?} is not supported; use the rectified topic")),
        };
        // Whole pixel coordinates lie at the centres of pixels.
        let centre = (DVec2::new(cx - left, cy - top) + 0.5) / window;
        let stated = DMat3::from_cols_array(&self.rectification).transpose();
        let is_rotation = (stated * stated.transpose()).abs_diff_eq(DMat3::IDENTITY, 0.01);
        let rotation = if is_rotation && !is_rectified { stated } else { DMat3::IDENTITY };
        Ok(Lens { focal: DVec2::new(fx, fy) / window, centre, distortion, rotation })
    }
}

/// Whether two sizes have the same aspect ratio, within 2%.
pub fn is_same_shape(a: DVec2, b: DVec2) -> bool {
    (a.x / a.y / (b.x / b.y) - 1.0).abs() <= ASPECT_TOLERANCE
}

impl Lens {
    /// The unit ray through a spot. There is none where the lens model cannot be inverted.
    pub fn ray(&self, spot: DVec2) -> Option<DVec3> {
        self.unrotated_ray(spot).map(|ray| self.rotation * ray)
    }

    /// The point that a pixel of a depth picture shows, if the pixel has a reading and its ray points forwards.
    pub fn depth_point(&self, map: &DepthMap, x: u32, y: u32) -> Option<Vec3> {
        let metres = map.at(x, y)?;
        let (width, height) = map.size();
        let spot = (DVec2::new(x.into(), y.into()) + 0.5) / DVec2::new(width.into(), height.into());
        let ray = self.ray(spot).filter(|ray| ray.z > 0.0)?;
        Some((ray / ray.z).as_vec3() * metres)
    }

    fn unrotated_ray(&self, spot: DVec2) -> Option<DVec3> {
        let seen = (spot - self.centre) / self.focal;
        match self.distortion {
            Distortion::None => Some(seen.extend(1.0).normalize()),
            Distortion::Brown(_) => Some(self.undistort(seen)?.extend(1.0).normalize()),
            Distortion::Fisheye(_) => {
                let angles = self.undistort(seen).filter(|angles| angles.length() < std::f64::consts::PI)?;
                let (sine, cosine) = angles.length().sin_cos();
                Some((angles.normalize_or_zero() * sine).extend(cosine))
            }
        }
    }

    /// The spot at which a point in the optical frame is seen, if it is in the picture.
    pub fn project(&self, point: DVec3) -> Option<DVec2> {
        let point = self.rotation.transpose() * point;
        let ideal = match self.distortion {
            Distortion::Fisheye(_) => point.truncate().normalize_or_zero() * point.angle_between(DVec3::Z),
            _ => point.truncate() / point.z,
        };
        let spot = self.distort(ideal) * self.focal + self.centre;
        let is_inside = spot.cmpge(DVec2::ZERO).all() && spot.cmple(DVec2::ONE).all();
        // Far outside the view, a polynomial can fold a point back into it.
        (is_inside && self.unrotated_ray(spot)?.angle_between(point) < 1e-3).then_some(spot)
    }

    /// The horizontal field of view, if every pixel spanned the same angle as the one at the centre.
    pub fn width_in_radians(&self) -> f64 {
        1.0 / self.focal.x
    }

    fn distort(&self, ideal: DVec2) -> DVec2 {
        let DVec2 { x, y } = ideal;
        let r2 = ideal.length_squared();
        match self.distortion {
            Distortion::None => ideal,
            Distortion::Fisheye([k1, k2, k3, k4]) => ideal * (1.0 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k4)))),
            Distortion::Brown([k1, k2, p1, p2, k3, k4, k5, k6]) => {
                let radial = (1.0 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1.0 + r2 * (k4 + r2 * (k5 + r2 * k6)));
                let tangential =
                    DVec2::new(2.0 * p1 * x * y + p2 * (r2 + 2.0 * x * x), 2.0 * p2 * x * y + p1 * (r2 + 2.0 * y * y));
                ideal * radial + tangential
            }
        }
    }

    /// Inverts `distort` by Newton's method. The polynomial can fold back on itself and give false solutions, so a
    /// solution counts only if there is no fold between it and the centre.
    fn undistort(&self, seen: DVec2) -> Option<DVec2> {
        let mut ideal = seen;
        for _ in 0..30 {
            let error = self.distort(ideal) - seen;
            if error.length() < 1e-9 {
                let is_unfolded = (1..=8).all(|step| self.jacobian(ideal * f64::from(step) / 8.0).determinant() > 0.0);
                return is_unfolded.then_some(ideal);
            }
            ideal -= (self.jacobian(ideal).try_inverse()? * error).clamp_length_max(0.25);
        }
        None
    }

    fn jacobian(&self, at: DVec2) -> DMat2 {
        const STEP: f64 = 1e-6;
        let slope = |axis: DVec2| (self.distort(at + axis * STEP) - self.distort(at)) / STEP;
        DMat2::from_cols(slope(DVec2::X), slope(DVec2::Y))
    }
}
