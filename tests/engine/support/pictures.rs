//! Frames to publish, and ways to look at the pictures that come back.

use base64::Engine as _;
use glam::{DQuat, EulerRot};
use image::{Rgb, RgbImage};
use lookout::frame::{Frame, Header, Pixels, RawLayout};
use lookout::message::Image;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub type Colour = [u8; 3];
pub const RED: Colour = [220, 20, 20];
pub const GREEN: Colour = [20, 200, 20];
pub const BLUE: Colour = [20, 20, 220];

pub fn raw(encoding: &str, width: u32, height: u32, data: Vec<u8>) -> Frame {
    let step = data.len() as u32 / height;
    Frame::raw(RawLayout { width, height, encoding: encoding.into(), step, big_endian: false }, data)
}

pub fn frame_of(picture: &RgbImage) -> Frame {
    raw("rgb8", picture.width(), picture.height(), picture.to_vec())
}

pub fn solid(colour: Colour) -> Frame {
    raw("rgb8", 64, 48, colour.repeat(64 * 48))
}

/// The same number from 0 to `limit` for the same place and seed.
pub fn random(place: u32, seed: u64, limit: u64) -> u64 {
    xxh3_64_with_seed(&place.to_le_bytes(), seed) % (limit + 1)
}

/// No two pixels alike, so that any crop of it can be recognised.
pub fn pattern(width: u32, height: u32) -> RgbImage {
    RgbImage::from_fn(width, height, |x, y| Rgb([0, 1, 2].map(|seed| random(y * width + x, seed, 255) as u8)))
}

/// A picture with a sensor's noise of up to `amount` either way.
pub fn with_noise(picture: &RgbImage, amount: u8, seed: u64) -> RgbImage {
    let noisy = |(place, value): (u32, &u8)| {
        (i64::from(*value) + random(place, seed, u64::from(amount) * 2) as i64 - i64::from(amount)).clamp(0, 255) as u8
    };
    RgbImage::from_raw(picture.width(), picture.height(), (0..).zip(picture.iter()).map(noisy).collect()).unwrap()
}

/// The first pixel of a picture. JPEG can shift a plain colour by one step, which is undone for the three named ones.
pub fn colour_of(image: &Image) -> Colour {
    let pixel = pixels_of(image).get_pixel(0, 0).0;
    let is_near = |named: &Colour| named.iter().zip(pixel).all(|(named, value)| named.abs_diff(value) <= 1);
    [RED, GREEN, BLUE].into_iter().find(is_near).unwrap_or(pixel)
}

pub fn pixels_of(image: &Image) -> RgbImage {
    image::load_from_memory(image.data()).unwrap().into_rgb8()
}

/// A PNG file as a query carries it.
pub fn inline(picture: &RgbImage) -> String {
    let image = Image::from_pixels(picture.width(), picture.height(), picture).unwrap();
    base64::prelude::BASE64_STANDARD.encode(image.data())
}

pub fn inline_solid(colour: Colour) -> String {
    inline(&RgbImage::from_pixel(64, 48, Rgb(colour)))
}

pub fn in_frame(frame_id: &str, frame: Frame) -> Frame {
    Frame { header: Header { stamp_ns: 0, frame_id: frame_id.into() }, ..frame }
}

/// The rotation of an optical frame that is turned left, tilted down and rolled by these degrees.
pub fn optical(yaw: f64, pitch: f64, roll: f64) -> DQuat {
    let link = DQuat::from_euler(EulerRot::ZYX, yaw.to_radians(), pitch.to_radians(), roll.to_radians());
    link * DQuat::from_xyzw(-0.5, 0.5, -0.5, 0.5)
}

/// A cut of a picture, enlarged by a factor as a small zoom is.
pub fn enlarged(cut: &RgbImage, factor: u32) -> RgbImage {
    let (width, height) = (cut.width() * factor, cut.height() * factor);
    let pixels = Pixels::new(cut.width(), cut.height(), cut.to_vec().into()).resize((width, height));
    RgbImage::from_raw(width, height, pixels.rgb().to_vec()).unwrap()
}
