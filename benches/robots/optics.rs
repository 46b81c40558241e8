//! A lens, as OpenCV's manual defines it, and the bytes in which drivers send its pictures.

use glam::{DVec2, DVec3, Vec3A};
use lookout::frame::{Frame, RawLayout};
use lookout::message::Image;
use lookout::sensors::Calibration;

use crate::random::Random;
use crate::world::Colour;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Optics {
    pub size: (u32, u32),
    pub focal: f64,
    /// In pixels, whose centres are at whole numbers.
    pub centre: DVec2,
    pub distortion: Distortion,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Distortion {
    None,
    /// The first radial coefficient of `plumb_bob`.
    Radial(f64),
    /// `equidistant`, without coefficients.
    Fisheye,
}

impl Optics {
    pub fn new(random: &mut Random) -> Self {
        let size = random.pick(&[(128, 96), (128, 72), (160, 90), (112, 84)]);
        let middle = (DVec2::new(size.0.into(), size.1.into()) - 1.0) / 2.0;
        let radial = Distortion::Radial(random.within(-0.12..0.08));
        Self {
            size,
            focal: f64::from(size.0) * random.within(0.75..1.1),
            centre: middle * DVec2::new(random.within(0.92..1.08), random.within(0.92..1.08)),
            distortion: random.pick(&[Distortion::None, Distortion::None, radial, Distortion::Fisheye]),
        }
    }

    pub fn zoomed(self, factor: f64) -> Self {
        Self { focal: self.focal * factor, ..self }
    }

    /// The unit ray of a pixel, with x right, y down and z forward.
    pub fn ray(&self, pixel: DVec2) -> DVec3 {
        let seen = (pixel - self.centre) / self.focal;
        match self.distortion {
            Distortion::None => seen.extend(1.0).normalize(),
            Distortion::Radial(k) => {
                (0..12).fold(seen, |ideal, _| seen / (1.0 + k * ideal.length_squared())).extend(1.0).normalize()
            }
            Distortion::Fisheye => (seen.normalize_or_zero() * seen.length().sin()).extend(seen.length().cos()),
        }
    }

    /// The pixel of a point, if that is in the picture with a margin to spare.
    pub fn pixel(&self, point: DVec3, margin: f64) -> Option<DVec2> {
        let ideal = point.truncate() / point.z;
        let seen = match self.distortion {
            Distortion::None => ideal,
            Distortion::Radial(k) => ideal * (1.0 + k * ideal.length_squared()),
            Distortion::Fisheye => ideal.normalize_or_zero() * ideal.length().atan(),
        };
        let pixel = seen * self.focal + self.centre;
        let last = DVec2::new(self.size.0.into(), self.size.1.into()) - 1.0;
        let is_inside = pixel.min_element() >= margin && (last - pixel).min_element() >= margin;
        (point.z > 0.0 && ideal.length() < 1.2 && is_inside).then_some(pixel)
    }

    /// The ray of each pixel, row by row.
    pub fn rays(&self) -> Vec<Vec3A> {
        let (width, height) = self.size;
        (0..width * height)
            .map(|at| self.ray(DVec2::new((at % width).into(), (at / width).into())).as_vec3a())
            .collect()
    }

    /// `baseline_m` is how far to the right of its frame the lens is.
    pub fn calibration(&self, frame_id: &str, stamp_ns: i64, baseline_m: f64) -> Calibration {
        let (model, distortion) = match self.distortion {
            Distortion::None => ("plumb_bob", vec![0.0; 5]),
            Distortion::Radial(k) => ("plumb_bob", vec![k, 0.0, 0.0, 0.0, 0.0]),
            Distortion::Fisheye => ("equidistant", vec![0.0; 4]),
        };
        let matrix = [self.focal, self.focal, self.centre.x, self.centre.y];
        Calibration {
            stamp_ns,
            frame_id: frame_id.into(),
            size: self.size,
            raw: matrix,
            rectified: matrix,
            baseline: [-self.focal * baseline_m, 0.0],
            model: model.into(),
            distortion,
            ..Calibration::default()
        }
    }
}

pub const ENCODINGS: [&str; 7] = ["rgb8", "bgr8", "bgra8", "mono8", "bayer_grbg8", "yuyv", "png"];

pub fn grey([red, green, blue]: Colour) -> u8 {
    ((u32::from(red) * 299 + u32::from(green) * 587 + u32::from(blue) * 114) / 1000) as u8
}

pub fn encode(pixels: &[Colour], (width, height): (u32, u32), encoding: &str) -> Frame {
    let bytes: Vec<u8> = match encoding {
        "png" => {
            let image = Image::from_pixels(width, height, pixels.as_flattened()).expect("three channels");
            return Frame::compressed("png", image.data().clone());
        }
        "rgb8" => pixels.as_flattened().to_vec(),
        "bgr8" => pixels.iter().flat_map(|&[red, green, blue]| [blue, green, red]).collect(),
        "bgra8" => pixels.iter().flat_map(|&[red, green, blue]| [blue, green, red, 0]).collect(),
        "yuyv" => pixels.as_chunks().0.iter().flat_map(|&pair| yuyv(pair)).collect(),
        "mono8" => pixels.iter().copied().map(grey).collect(),
        _ => (0..)
            .zip(pixels)
            .map(|(at, colour)| colour[[[1, 0], [2, 1]][(at / width % 2) as usize][(at % 2) as usize]])
            .collect(),
    };
    raw(encoding, (width, height), bytes)
}

/// Two pixels in limited-range BT.601, with the colour of the first.
fn yuyv(pair: [Colour; 2]) -> [u8; 4] {
    let [first, second] = pair.map(|colour| DVec3::from_array(colour.map(f64::from)));
    let luma = |colour: DVec3| 16.0 + colour.dot(DVec3::new(0.257, 0.504, 0.098));
    let u = 128.0 + first.dot(DVec3::new(-0.148, -0.291, 0.439));
    let v = 128.0 + first.dot(DVec3::new(0.439, -0.368, -0.071));
    [luma(first), u, luma(second), v].map(|value| value.round() as u8)
}

/// Zero is a hole. `unit_m` is what 1 stands for.
pub fn encode_depth(metres: &[f32], size: (u32, u32), is_float: bool, unit_m: f32) -> Frame {
    if is_float {
        raw("32FC1", size, metres.iter().flat_map(|metres| (metres / unit_m).to_le_bytes()).collect())
    } else {
        raw("16UC1", size, metres.iter().flat_map(|metres| ((metres / unit_m).round() as u16).to_le_bytes()).collect())
    }
}

fn raw(encoding: &str, (width, height): (u32, u32), bytes: Vec<u8>) -> Frame {
    let step = bytes.len() as u32 / height;
    Frame::raw(RawLayout { width, height, encoding: encoding.into(), step, big_endian: false }, bytes)
}

/// Each picture has its number in its top left corner, as a row of black and white squares. That
/// tells the judge which picture it has been given, whatever its stamp says.
pub const CODE_SIDE: u32 = 4;
const CODE_BITS: u32 = 10;

pub fn write_code(pixels: &mut [Colour], width: u32, number: usize) {
    for (x, y) in (0..CODE_SIDE).flat_map(|y| (0..CODE_SIDE * CODE_BITS).map(move |x| (x, y))) {
        pixels[(y * width + x) as usize] = [if number >> (x / CODE_SIDE) & 1 == 1 { 255 } else { 0 }; 3];
    }
}

pub fn read_code(colour_at: impl Fn(u32, u32) -> Colour) -> usize {
    (0..CODE_BITS).map(|bit| usize::from(colour_at(bit * CODE_SIDE + 1, 1)[1] > 127) << bit).sum()
}
