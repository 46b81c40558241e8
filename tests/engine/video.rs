//! H.264 cameras give whole pictures or none.

use std::sync::Arc;

use lookout::frame::Frame;
use openh264::encoder::Encoder;
use openh264::formats::{RgbSliceU8, YUVBuffer};
use parking_lot::Mutex;
use serde_json::json;

use crate::support::*;

const TOPIC: &str = "/front/image_raw/compressed";
const KEYFRAME_INTERVAL: usize = 50;

/// A bar that moves a pixel with each frame.
fn picture(number: usize) -> Vec<u8> {
    (0..256 * 32).flat_map(|index| [if (number..number + 8).contains(&(index % 256)) { 240 } else { 60 }; 3]).collect()
}

fn packets() -> Vec<Vec<u8>> {
    let mut encoder = Encoder::new().unwrap();
    let encode = |number: usize| {
        if number.is_multiple_of(KEYFRAME_INTERVAL) {
            encoder.force_intra_frame();
        }
        encoder.encode(&YUVBuffer::from_rgb_source(RgbSliceU8::new(&picture(number), (256, 32)))).unwrap().to_vec()
    };
    (0..200).map(encode).collect()
}

#[tokio::test(start_paused = true)]
async fn joining_midway_or_losing_a_packet_gives_no_picture_until_the_next_keyframe() {
    let rig = Rig::start(json!({})).await;
    let packets = packets();
    let sent = Arc::new(Mutex::new(0));
    let camera = rig.robot.camera(TOPIC, Frame::compressed("h264", Vec::new()));
    camera.show_each({
        let sent = sent.clone();
        let mut numbers = (30..200).filter(|&number| number != 110).cycle();
        move |_, _| {
            let number = numbers.next().unwrap();
            *sent.lock() = number;
            in_frame(&number.to_string(), Frame::compressed("h264", packets[number].clone()))
        }
    });
    let mut seen = Vec::new();
    while *sent.lock() < 190 {
        pass(0.3).await;
        let Ok(frame) = rig.engine.cameras().current(None) else { continue };
        let number: usize = frame.frame.header.frame_id.parse().unwrap();
        let (pixels, _) = frame.frame.decode().unwrap().into_picture();
        let error = pixels.rgb().iter().zip(picture(number)).map(|(got, wanted)| got.abs_diff(wanted)).max().unwrap();
        assert!(error < 80, "frame {number} is off by {error}");
        seen.push(number);
    }
    assert!(seen.iter().all(|number| (50..110).contains(number) || *number >= 150), "{seen:?}");
    assert!(seen[0] < 54 && seen.len() > 30, "{seen:?}");

    let first = rig.engine.cameras().past(None).unwrap().remove(0);
    assert_eq!(first.frame.decode().unwrap().into_picture().0.size(), (256, 32));
}

#[tokio::test(start_paused = true)]
async fn another_codec_is_an_error_with_the_remedy() {
    let rig = Rig::start(json!({})).await;
    rig.robot.camera(TOPIC, Frame::compressed("hevc_nvenc", vec![0, 0, 0, 1, 0x40, 1]));
    assert_has(rig.look().await.unwrap_err(), "the video is hevc_nvenc, which lookout cannot decode; send H.264");
}

#[tokio::test(start_paused = true)]
async fn a_stream_whose_reference_pictures_would_take_too_much_memory_is_refused() {
    // The parameter sets and the start of a keyframe, for 8192x4096 at level 6.2 with 16 reference pictures.
    let bits = [
        "0 11 00111  01000010 00000000 00111110  1 1 011 000010001 0 0000000001000000000 00000000100000000 1 1 0 0 1",
        "0 11 01000  1 1 0 0 1 1 1 0 00 1 1 1 0 0 0 1",
        "0 11 00101  1 0001000 1 0000 1 0 0 1 11111111",
    ];
    let unit = |bits: &str| {
        let bits: Vec<_> = bits.bytes().filter(u8::is_ascii_digit).map(|digit| digit - b'0').collect();
        let byte = |bits: &[u8]| bits.iter().fold(0u8, |byte, bit| byte << 1 | bit) << (8 - bits.len());
        [vec![0, 0, 1], bits.chunks(8).map(byte).collect()].concat()
    };
    let rig = Rig::start(json!({})).await;
    let _camera = rig.robot.camera(TOPIC, Frame::compressed("h264", bits.map(unit).concat()));
    assert_has(rig.error(json!({})).await.message, "816 MiB when decoded, past the limit of 256 MiB");
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_declares_level_6_2_is_decoded() {
    let rig = Rig::start(json!({})).await;
    let mut keyframe = packets().remove(0);
    assert_eq!(keyframe[4] & 0x1f, 7, "the packet starts with its sequence parameters");
    keyframe[7] = 62;
    rig.robot.camera(TOPIC, Frame::compressed("h264", keyframe));
    pass(1.0).await;
    let (pixels, _) = rig.engine.cameras().current(None).unwrap().frame.decode().unwrap().into_picture();
    assert!(pixels.rgb().iter().zip(picture(0)).all(|(got, wanted)| got.abs_diff(wanted) < 80));
}
