//! Decoding, scaling and encoding one 1080p frame. Run with `cargo bench`.

use std::io::Cursor;

use divan::Bencher;
use image::{DynamicImage, ImageFormat, RgbImage};
use lookout::frame::{FileFormat, Frame, Pixels, RawLayout};

const WIDTH: u32 = 1920;
const HEIGHT: u32 = 1080;

fn main() {
    divan::main();
}

/// Gradients with a little noise, which compress about as a photo does.
fn scene() -> RgbImage {
    RgbImage::from_fn(WIDTH, HEIGHT, |x, y| {
        let noise = xxhash_rust::xxh3::xxh3_64(&(y * WIDTH + x).to_le_bytes()).to_le_bytes();
        [(x / 9, noise[0]), (y / 5, noise[1]), ((x + y) / 14, noise[2])]
            .map(|(base, noise)| base as u8 + noise % 6)
            .into()
    })
}

fn pixels() -> Pixels {
    Pixels::new(WIDTH, HEIGHT, scene().into_raw().into())
}

#[divan::bench(args = [
    ("rgb8", 3), ("bgr8", 3), ("bgra8", 4), ("rgb16", 6), ("mono8", 1), ("mono16", 2), ("bayer_rggb8", 1),
    ("bayer_rggb16", 2), ("uyvy", 2), ("yuyv", 2), ("nv12", 1), ("nv21", 1), ("nv24", 1), ("16UC1", 2), ("32FC1", 4),
])]
fn decode_raw(bencher: Bencher, (encoding, bytes): (&str, u32)) {
    let layout =
        RawLayout { width: WIDTH, height: HEIGHT, encoding: encoding.into(), step: WIDTH * bytes, big_endian: false };
    let frame = Frame::raw(layout, scene().repeat(2));
    bencher.bench(|| frame.decode().unwrap().into_picture());
}

#[divan::bench(args = ["jpeg", "png", "tiff", "16UC1; compressedDepth png", "16UC1; compressedDepth rvl"])]
fn decode_compressed(bencher: Bencher, format: &str) {
    let write = |image: DynamicImage, kind, header: &[u8]| {
        let mut file = Cursor::new(Vec::new());
        image.write_to(&mut file, kind).unwrap();
        [header, file.get_ref()].concat()
    };
    let data = match ImageFormat::from_extension(format) {
        Some(kind) => write(scene().into(), kind, &[]),
        None if format.ends_with("png") => {
            write(DynamicImage::from(scene()).to_luma16().into(), ImageFormat::Png, &[0; 12])
        }
        // Each word is one run: no holes, and six readings that go up and down.
        None => [0, 0, 0, WIDTH, HEIGHT]
            .into_iter()
            .chain([0x0664_2531].repeat((WIDTH * HEIGHT / 6) as usize))
            .flat_map(u32::to_le_bytes)
            .collect(),
    };
    let frame = Frame::compressed(format, data);
    bencher.bench(|| frame.decode().unwrap().into_picture());
}

#[divan::bench(args = [1024, 64])]
fn resize(bencher: Bencher, max_side: u32) {
    let pixels = pixels();
    bencher.bench(|| pixels.fit(max_side));
}

#[divan::bench(args = [(FileFormat::Png, 0), (FileFormat::Png, 1024), (FileFormat::Jpeg, 0), (FileFormat::Jpeg, 1024)])]
fn encode(bencher: Bencher, (format, max_side): (FileFormat, u32)) {
    let pixels = pixels().fit(max_side);
    bencher.bench(|| pixels.encode(format));
}
