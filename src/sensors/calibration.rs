//! A camera's geometry: from a spot in the picture to a ray.

use glam::{DVec2, DVec3};

/// The fields of a `sensor_msgs/CameraInfo`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Calibration {
    /// The size of the sensor's full picture.
    pub size: (u32, u32),
    /// The part of it that is published, as left, top, width and height; zero for all.
    pub roi: [u32; 4],
    /// `fx`, `fy`, `cx` and `cy` of the raw picture, from `K`.
    pub raw: [f64; 4],
    /// The same of the rectified picture, from `P`.
    pub rectified: [f64; 4],
    /// The name of the distortion model.
    pub model: String,
    /// Its coefficients, `D`.
    pub distortion: Vec<f64>,
}

impl Calibration {
    /// The ray through a spot, scaled to a depth of 1. The spot runs from 0 to 1 across the picture,
    /// so binning and scaling do not matter. An error says why there is none.
    pub fn ray(&self, spot: DVec2, is_rectified: bool) -> Result<DVec3, String> {
        let [fx, fy, cx, cy] = if is_rectified && self.rectified[0] > 0.0 { self.rectified } else { self.raw };
        let [left, top, width, height] = self.window();
        if !(fx > 0.0 && fy > 0.0 && width > 0.0 && height > 0.0 && (fx + fy + cx + cy).is_finite()) {
            return Err("the camera is not calibrated: its camera_info holds no focal length or size".into());
        }
        // Whole pixel coordinates lie at the centres of pixels.
        let pixel = DVec2::new(left, top) + spot * DVec2::new(width, height) - 0.5;
        let seen = (pixel - DVec2::new(cx, cy)) / DVec2::new(fx, fy);
        let is_distorted = !is_rectified && self.distortion.iter().any(|&coefficient| coefficient != 0.0);
        match self.model.as_str() {
            _ if !is_distorted => Ok(seen.extend(1.0)),
            "plumb_bob" | "rational_polynomial" => Ok(self.undistort(seen).extend(1.0)),
            other => Err(format!("the lens model {other:?} is not supported; use the rectified topic")),
        }
    }

    /// Width over height of the picture that this describes.
    pub fn aspect(&self) -> f64 {
        let [_, _, width, height] = self.window();
        width / height
    }

    fn window(&self) -> [f64; 4] {
        if self.roi[2] == 0 { [0, 0, self.size.0, self.size.1] } else { self.roi }.map(f64::from)
    }

    /// Inverts the Brown-Conrady model by fixed-point iteration.
    fn undistort(&self, seen: DVec2) -> DVec2 {
        let [k1, k2, p1, p2, k3, k4, k5, k6] = std::array::from_fn(|i| self.distortion.get(i).copied().unwrap_or(0.0));
        (0..20).fold(seen, |DVec2 { x, y }, _| {
            let r2 = x * x + y * y;
            let radial = (1.0 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1.0 + r2 * (k4 + r2 * (k5 + r2 * k6)));
            let tangential =
                DVec2::new(2.0 * p1 * x * y + p2 * (r2 + 2.0 * x * x), 2.0 * p2 * x * y + p1 * (r2 + 2.0 * y * y));
            (seen - tangential) / radial
        })
    }
}
