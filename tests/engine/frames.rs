//! Whatever a camera sends, the decoders give a picture of the stated size or an error.
//!
//! The seed is fixed. To search further, set `PROPTEST_RNG_SEED` and `PROPTEST_CASES`.

use std::io::Cursor;

use image::{DynamicImage, ImageFormat, RgbImage};
use lookout::frame::{Decoded, FileFormat, Frame, FrameError, RawLayout};
use lookout::message::Image;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// Each with its bits for a pixel.
const ENCODINGS: [(&str, u32); 18] = [
    ("rgb8", 24),
    ("bgra8", 32),
    ("bgr16", 48),
    ("rgba16", 64),
    ("mono8", 8),
    ("mono16", 16),
    ("8SC3", 24),
    ("16UC1", 16),
    ("32SC4", 128),
    ("32FC1", 32),
    ("64FC3", 192),
    ("bayer_rggb8", 8),
    ("bayer_gbrg16", 16),
    ("uyvy", 16),
    ("yuyv", 16),
    ("nv12", 8),
    ("nv21", 8),
    ("nv24", 8),
];
const FORMATS: [&str; 7] = [
    "jpeg",
    "",
    "16UC1; png compressed ",
    "bayer_rggb16; jpeg compressed ",
    "bayer_rggb8; png compressed ",
    "32FC1; compressedDepth",
    "16UC1; compressedDepth rvl",
];

fn config() -> ProptestConfig {
    let config = ProptestConfig::default();
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..config }
}

/// The frame's pixels, if it has any, having checked that they go all the way to a file.
fn picture(frame: &Frame) -> Result<Vec<u8>, FrameError> {
    let pixels = frame.decode()?.into_picture().0;
    assert_eq!(frame.check(), Ok(pixels.size()));
    let file = image::load_from_memory(&pixels.fit(16).encode(FileFormat::Png)).unwrap();
    assert_eq!(file.width().max(file.height()), pixels.size().0.max(pixels.size().1).min(16));
    Ok(pixels.rgb().to_vec())
}

fn raw(encoding: &str, width: u32, height: u32, step: u32, data: Vec<u8>) -> Frame {
    Frame::raw(RawLayout { width, height, encoding: encoding.into(), step, big_endian: false }, data)
}

fn files() -> Vec<Vec<u8>> {
    let colour = DynamicImage::from(RgbImage::from_fn(24, 17, |x, y| [(x * 10) as u8, (x * y) as u8, 9].into()));
    let grey = DynamicImage::from(colour.to_luma16());
    let write = |image: &DynamicImage, format| {
        let mut file = Cursor::new(Vec::new());
        image.write_to(&mut file, format).unwrap();
        file.into_inner()
    };
    let rvl = [0, 0, 0, 3, 2, 0x2345_6100, 0x1200_0000].map(u32::to_le_bytes).concat();
    let mut files = vec![[vec![0; 12], write(&grey, ImageFormat::Png)].concat(), rvl];
    files.extend([ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::Tiff].map(|format| write(&colour, format)));
    files.extend([ImageFormat::Png, ImageFormat::Tiff].map(|format| write(&grey, format)));
    files
}

fn dimension() -> impl Strategy<Value = u32> {
    prop_oneof![8 => 0..20u32, 1 => select(vec![16_384, 16_385, 1 << 31, u32::MAX])]
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_geometry_decodes_exactly_when_it_passes_the_check(
        (encoding, _) in select(&ENCODINGS[..]),
        (width, height) in (dimension(), dimension()),
        step in prop_oneof![0..200u32, any::<u32>()],
        data in prop::collection::vec(any::<u8>(), 0..4000),
    ) {
        let frame = raw(encoding, width, height, step, data);
        prop_assert_eq!(picture(&frame).err(), frame.check().err());
    }

    #[test]
    fn row_padding_changes_no_pixel(
        (encoding, bits) in select(&ENCODINGS[..15]),
        (width, height, padding) in (1..10u32, 2..10u32, 1..40usize),
        data in prop::collection::vec(any::<u8>(), 20 * 10 * 24),
    ) {
        let row = (width * 2 * bits / 8) as usize;
        let rows = || data.chunks(row).take(height as usize);
        let padded = rows().flat_map(|row| [row, &data[..padding]].concat()).collect();
        let packed = raw(encoding, width * 2, height, row as u32, rows().flatten().copied().collect());
        prop_assert_eq!(picture(&raw(encoding, width * 2, height, (row + padding) as u32, padded)).unwrap(), picture(&packed).unwrap());
    }

    #[test]
    fn a_damaged_file_gives_a_picture_of_its_size_or_an_error(
        mut file in select(files()),
        format in select(&FORMATS[..]),
        damage in prop::collection::vec(any::<(Index, u8)>(), 0..4),
    ) {
        for (place, byte) in damage {
            *place.get_mut(&mut file) = byte;
        }
        if let Err(error) = picture(&Frame::compressed(format, file)) {
            prop_assert!(!error.to_string().is_empty());
        }
    }

    #[test]
    fn a_cut_file_never_gives_other_pixels(file in select(files()), cut in any::<Index>()) {
        let decode = |data: &[u8]| picture(&Frame::compressed("16UC1; compressedDepth rvl", data.to_vec()));
        if let Ok(pixels) = decode(&file[..cut.index(file.len())]) {
            prop_assert_eq!(pixels, decode(&file).unwrap());
        }
    }
}

#[test]
fn rvl_has_holes_and_differences() {
    let Ok(Decoded::Depth(map)) = Frame::compressed("16UC1; compressedDepth rvl", files().swap_remove(1)).decode()
    else {
        panic!("it is depth");
    };
    let millimetres =
        [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1)].map(|(x, y)| map.at(x, y).map(|m| (m * 1000.0).round()));
    assert_eq!(millimetres, [None, None, Some(2.0), None, Some(2.0), None]);
}

/// A file of a few pixels whose header claims this size.
fn png_claiming(side: u32, colour: png::ColorType, depth: png::BitDepth) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, side, side);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    encoder.write_header().unwrap().write_chunk(png::chunk::IDAT, &[0x78, 0x9C]).unwrap();
    file
}

fn zstd_claiming(encoding: &str, step: u32) -> Frame {
    let words = |words: [u32; 2]| words.map(u32::to_le_bytes).concat();
    let header = [words([8192, 8192]), vec![0], words([step, encoding.len() as u32]), encoding.into()].concat();
    Frame::compressed("zstd", [header, zstd::bulk::compress(&[0; 8192], 1).unwrap()].concat())
}

/// A TIFF of one strip, which is all of `data`.
fn tiff_claiming(side: u32, bits: u32, compression: u32, data: &[u8]) -> Vec<u8> {
    let length = data.len() as u32;
    let tags = [(256, side), (257, side), (258, bits), (259, compression), (262, 2), (273, 8), (277, 3), (279, length)];
    let entry = |(tag, value): (u16, u32)| [&tag.to_le_bytes()[..], &[4, 0, 1, 0, 0, 0], &value.to_le_bytes()].concat();
    [b"II*\0", &(8 + length).to_le_bytes()[..], data, &[8, 0], &tags.map(entry).concat(), &[0; 4]].concat()
}

#[test]
fn what_would_decode_to_too_many_bytes_is_refused_by_its_header() {
    let png = png_claiming(8192, png::ColorType::Rgba, png::BitDepth::Sixteen);
    let tiff = tiff_claiming(8192, 16, 8, &[0; 16]);
    for (frame, mebibytes) in [
        (zstd_claiming("mono8", 8192 * 32), 2048),
        (zstd_claiming("64FC4", 8192 * 32), 2048),
        (raw("8SC4", 8192, 8192, 8192 * 4, Vec::new()), 1024),
        (Frame::compressed("png", png.clone()), 512),
        (Frame::compressed("16UC1; compressedDepth", [vec![0; 12], png.clone()].concat()), 512),
        (Frame::compressed("tiff", tiff.clone()), 384),
    ] {
        let refusal = Some(FrameError::TooManyBytes(mebibytes << 20));
        assert_eq!((frame.check().err(), frame.decode().err()), (refusal.clone(), refusal));
    }
    for photo in [png, tiff] {
        assert!(Image::from_bytes(&photo).unwrap_err().to_string().contains("past the limit of 256 MiB"));
    }
    assert_eq!(zstd_claiming("rgba8", 8192 * 4).check(), Ok((8192, 8192)));
}

#[test]
fn a_small_tiff_cannot_hide_a_large_jpeg() {
    let mut jpeg = files().swap_remove(2);
    assert!(Frame::compressed("tiff", tiff_claiming(16, 8, 7, &jpeg)).check().is_ok());
    let size = jpeg.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap() + 5;
    jpeg[size..size + 4].copy_from_slice(&[0x40, 0, 0x40, 0]);
    let refusal = Frame::compressed("tiff", tiff_claiming(16, 8, 7, &jpeg)).decode().err();
    assert_eq!(refusal, Some(FrameError::TooLarge { width: 16_384, height: 16_384 }));
}
