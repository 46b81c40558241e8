//! Frames that are kept for later take little memory, and keep what tools need of them.

use image::{Rgb, RgbImage};
use lookout::frame::{Channel, Decoded, Frame};
use serde_json::json;

use crate::support::*;

const SIZE: (u32, u32) = (320, 240);
const RAW_BYTES: usize = 320 * 240 * 3;

/// A wall that changes each second, with a label of red and blue lines that are one pixel wide.
fn scene(second: u64) -> RgbImage {
    RgbImage::from_fn(SIZE.0, SIZE.1, |x, y| match (x, y) {
        (0..32, 0..24) => Rgb(if x % 2 == 0 { RED } else { BLUE }),
        _ => Rgb([(40 + (u64::from(x / 40) + second) % 5 * 40) as u8, 120, (y / 2) as u8]),
    })
}

fn label() -> serde_json::Value {
    json!({"left": 0, "top": 0, "right": 100, "bottom": 100})
}

fn assert_lines_are_distinct(zoom: &RgbImage) {
    let factor = zoom.width() / 32;
    for line in 0..32 {
        let Rgb([red, _, blue]) = *zoom.get_pixel(line * factor + factor / 2, zoom.height() / 2);
        let (own, other) = if line % 2 == 0 { (red, blue) } else { (blue, red) };
        assert!(own > 180 && other < 60, "line {line} has {red} red and {blue} blue");
    }
}

async fn moving_camera(max_mb: f64) -> (Rig, Camera) {
    let (rig, camera) = Rig::with_camera(json!({"history.max_mb": max_mb})).await;
    let start = rig.clock.now();
    camera.show_each(move |_, time| frame_of(&scene(time.since(start).as_secs())));
    (rig, camera)
}

#[tokio::test(start_paused = true)]
async fn a_whole_minute_fits_in_the_room_of_a_few_frames_and_keeps_fine_lines() {
    let (rig, _camera) = moving_camera(8.0 * RAW_BYTES as f64 / 1e6).await;
    pass(70.0).await;
    let kept = rig.engine.cameras().past(None).unwrap();
    assert!(kept.len() >= 60, "{}", kept.len());
    assert_eq!(kept.last().unwrap().frame.data.0.len(), RAW_BYTES);

    let tools = rig.engine.tools("");
    tools.call("look_back", &json!({"seconds": 50, "until": 45, "frames": 1})).await;
    assert_lines_are_distinct(&pixels_of(&tools.call("zoom", &label()).await.content.artifact.images[0]));
}

#[tokio::test(start_paused = true)]
async fn other_peoples_pictures_do_not_soon_push_out_an_earlier_one() {
    // The pictures for follow-up questions have room for six raw frames.
    let (rig, _camera) = moving_camera(8.0 * 6.0 * RAW_BYTES as f64 / 1e6).await;
    let assistant = rig.engine.tools("assistant");
    pass(1.0).await;
    assistant.call("get_image", &json!({})).await;
    for _ in 0..8 {
        pass(1.0).await;
        rig.engine.tools("operator").call("get_image", &json!({})).await;
    }
    let zoomed = assistant.call("zoom", &label()).await.content;
    assert_lines_are_distinct(&pixels_of(zoomed.artifact.images.first().expect(&zoomed.text)));
}

#[test]
fn depth_and_temperatures_lose_nothing() {
    let values: Vec<u8> = (0..64 * 48u16).flat_map(|place| (29_000 + place % 64 * 7).to_le_bytes()).collect();
    let depth = raw("16UC1", 64, 48, values.clone());
    let readings = |frame: &Frame| match frame.decode().unwrap() {
        Decoded::Depth(map) => map.readings().collect::<Vec<_>>(),
        other => panic!("{other:?}"),
    };
    let compressed = depth.compress().unwrap();
    assert!(compressed.is_depth() && readings(&compressed) == readings(&depth));

    let thermal = Frame { channel: Channel::Thermal, ..raw("mono16", 64, 48, values) };
    let picture = |frame: &Frame| frame.decode().unwrap().into_picture();
    assert_eq!(picture(&thermal.compress().unwrap()), picture(&thermal));
}

#[test]
fn the_few_readings_of_a_large_sparse_depth_frame_set_its_colours() {
    let mut values = vec![0; 1920 * 1080 * 2];
    values[2..6].copy_from_slice([1000u16.to_le_bytes(), 4000u16.to_le_bytes()].as_flattened());
    let (_, legend) = raw("16UC1", 1920, 1080, values).decode().unwrap().into_picture();
    assert_has(legend.unwrap(), "red is 1.00 m or nearer, green 2.50 m, blue 4.00 m");
}

#[tokio::test(start_paused = true)]
async fn only_a_camera_with_a_detector_keeps_spare_frames_for_its_late_detections() {
    let rig = Rig::start(json!({"watch.detections": ["front/image_raw=front/detections"], "history.seconds": 5})).await;
    let _cameras = [FRONT, REAR].map(|topic| rig.robot.camera(topic, frame_of(&scene(0))));
    pass(20.0).await;
    assert_eq!([FRONT, REAR].map(|topic| rig.engine.cameras().past(Some(topic)).unwrap().len()), [3, 1]);
}
