//! A frame's age is the truth about it. Each kind of staleness is tested beside its false alarms.

use std::io::Cursor;

use image::{Rgb, RgbImage};
use lookout::clock::Time;
use lookout::events::ErrorCode;
use lookout::frame::{Frame, Header};
use serde_json::{Value, json};

use crate::support::*;

/// Runs a camera for 20 s. `stamp` gives each stamp's distance from the start, in seconds.
async fn run_with_stamps(parameters: Value, stamp: fn(f64) -> Option<f64>) -> Rig {
    let (rig, camera) = Rig::with_camera(parameters).await;
    let start = rig.clock.now();
    camera.show_each(move |_, now: Time| {
        let stamp_ns = stamp(now.since(start).as_secs_f64()).map_or(0, |s| start.as_nanos() + (s * 1e9) as i64);
        Frame { header: Header { stamp_ns, frame_id: String::new() }, ..solid(RED) }
    });
    pass(20.0).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn growing_lag_is_part_of_the_age() {
    let rig = run_with_stamps(json!({}), |time| Some(time * 0.95)).await;
    let picture = rig.look().await.unwrap().summary.evidence.remove(0);
    assert!((0.95..1.15).contains(&picture.age_s.unwrap()), "{picture:?}");
    assert_eq!(picture.time.unwrap().as_second(), 1_800_000_018 + i64::from(picture.age_s.unwrap() <= 1.0));

    for stamp in
        [|time| Some(time * 0.6), |time| Some(time * 0.6 - 3.0), |time: f64| Some(time - (time * 2.0).min(8.0))]
    {
        let error = run_with_stamps(json!({}), stamp).await.look().await.unwrap_err();
        assert_eq!(error.code, ErrorCode::NoEvidence);
        assert_has(error, "its frames lag by");
    }
}

#[tokio::test(start_paused = true)]
async fn a_camera_that_catches_up_is_live_again() {
    let rig = run_with_stamps(json!({}), |time| Some(if time < 15.0 { time * 0.5 } else { time })).await;
    assert_eq!(rig.staleness(FRONT), None);
}

#[tokio::test(start_paused = true)]
async fn other_clocks_raise_no_false_alarm() {
    type Stamps = fn(f64) -> Option<f64>;
    let clocks: [(&str, Stamps); 8] = [
        ("zero stamps", |_| None),
        ("an hour behind", |time| Some(time - 3600.0)),
        ("a minute ahead", |time| Some(time + 60.0)),
        ("stuck", |_| Some(0.0)),
        ("a slow bag", |time| Some(time * 0.1 - 120.0)),
        ("a fast bag", |time| Some(time * 10.0 - 120.0)),
        ("a looping bag", |time| Some(time % 3.0 - 86_400.0)),
        ("a slow simulator", |time| Some(time * 0.3 - 1.8e9 + 1.0)),
    ];
    for (name, stamp) in clocks {
        let answer =
            run_with_stamps(json!({}), stamp).await.look().await.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(answer.summary.evidence[0].age_s.unwrap() < 0.2, "{name}");
        assert_eq!(answer.text, "All clear.", "{name}");
    }
    let rig = run_with_stamps(json!({"use_sim_time": true}), |time| Some(time * 0.3)).await;
    assert_eq!(rig.staleness(FRONT), None);
}

#[tokio::test(start_paused = true)]
async fn stamps_that_are_well_before_the_frames_are_a_doubt_until_they_are_ignored() {
    type Stamps = fn(f64) -> Option<f64>;
    let clocks: [(f64, Stamps); 3] = [
        (5.0, |time| Some(time - 5.0)),
        (70.0, |time| Some(time - 70.0)),
        (5.0, |time| Some(if time < 10.0 { time } else { time - 5.0 })),
    ];
    for (age, stamp) in clocks {
        let rig = run_with_stamps(json!({}), stamp).await;
        let answer = rig.look().await.unwrap();
        assert_has(&answer.text, &format!("[the messages on {FRONT} are stamped {age} s before they come"));
        assert!((answer.summary.evidence[0].age_s.unwrap() - age).abs() < 0.2);
        assert_eq!(rig.error(json!({"schema": boolean()})).await.code, ErrorCode::UnreliableEvidence);

        let answer = run_with_stamps(json!({"image.ignore_stamps": [FRONT]}), stamp).await.look().await.unwrap();
        assert_eq!(answer.text, "All clear.");
        assert!(answer.summary.evidence[0].age_s.unwrap() < 0.2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_repeated_whole_is_stale_even_without_noise() {
    let rig = run_with_stamps(json!({"use_sim_time": true}), |time| Some(time.min(10.0))).await;
    assert_has(rig.staleness(FRONT).unwrap(), "it is frozen, and has repeated one frame for 10 s");
}

/// A wall with shading, and a box whose place is given.
fn scene(box_x: u32) -> RgbImage {
    RgbImage::from_fn(128, 96, |x, y| {
        let is_box = (box_x..box_x + 20).contains(&x) && (40..70).contains(&y);
        Rgb(if is_box { RED } else { [(60 + x) as u8, (70 + y + box_x / 4) as u8, 120] })
    })
}

fn jpeg(picture: &RgbImage) -> Frame {
    let mut file = Cursor::new(Vec::new());
    picture.write_to(&mut file, image::ImageFormat::Jpeg).unwrap();
    Frame::compressed("jpeg", file.into_inner())
}

/// Why a camera is stale 10 s after it began to repeat its 20th frame, if it is.
async fn after_repeating(frame: fn(u64) -> Frame) -> (Rig, Camera, Option<String>) {
    let rig = Rig::start(json!({})).await;
    let camera = rig.robot.camera(FRONT, frame(0));
    let frames: Vec<_> = (0..=20).map(frame).collect();
    camera.show_each(move |number, _| frames[number.min(20) as usize].clone());
    pass(12.0).await;
    let staleness = rig.staleness(FRONT);
    (rig, camera, staleness)
}

#[tokio::test(start_paused = true)]
async fn a_noisy_camera_that_repeats_a_frame_is_frozen() {
    let cameras: [fn(u64) -> Frame; 5] = [
        |number| frame_of(&with_noise(&scene(0), 1, number)),
        |number| frame_of(&with_noise(&scene(number as u32 * 3), 4, number)),
        |number| frame_of(&with_noise(&scene(0), 4, number / 2)),
        |number| jpeg(&with_noise(&scene(0), 8, number)),
        |number| {
            raw(
                "16UC1",
                64,
                48,
                (0..64 * 48).flat_map(|at| (1500 + random(at, number, 6) as u16).to_le_bytes()).collect(),
            )
        },
    ];
    for frame in cameras {
        let (rig, camera, staleness) = after_repeating(frame).await;
        assert_has(staleness.unwrap(), "it is frozen, and has repeated one frame for 10 s");
        assert_eq!(rig.look().await.unwrap_err().code, ErrorCode::NoEvidence);
        camera.show_each(move |number, _| frame(number));
        pass(0.5).await;
        assert_eq!(rig.staleness(FRONT), None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_source_without_noise_may_repeat_its_frame() {
    type Make = fn(u64) -> Frame;
    let sources: [(&str, Make); 6] = [
        ("a grainy still", |_| frame_of(&with_noise(&scene(0), 8, 0))),
        ("a simulator that parks", |number| frame_of(&scene(number as u32 * 3))),
        ("the same as JPEG", |number| jpeg(&scene(number as u32 * 3))),
        ("a pan across a photo", |number| {
            frame_of(&image::imageops::crop_imm(&pattern(160, 96), number as u32, 0, 128, 96).to_image())
        }),
        ("a flashing light", |number| solid([RED, GREEN][number as usize % 2])),
        ("a test card after a camera", |number| {
            if number < 20 {
                frame_of(&with_noise(&scene(0), 4, number))
            } else {
                raw("rgb8", 128, 96, GREEN.repeat(128 * 96))
            }
        }),
    ];
    for (name, frame) in sources {
        assert_eq!(after_repeating(frame).await.2, None, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_camera_gets_a_moment_to_settle() {
    for hz in [30.0, 2.0] {
        let (rig, camera) = Rig::with_camera(json!({})).await;
        camera.set_rate(hz);
        camera.show_each(|number, _| solid(if number < 5 { [3 + number as u8 * 3; 3] } else { RED }));
        assert_eq!(rig.look().await.unwrap().text, "All clear.");
        assert_eq!(rig.model.last().colours(), [RED]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_camera_that_comes_back_slower_is_live_by_its_third_frame() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    pass(3.0).await;
    camera.hang();
    pass(30.0).await;
    camera.set_rate(0.2);
    camera.resume();
    pass(10.1).await;
    for _ in 0..40 {
        assert_eq!(rig.staleness(FRONT), None);
        pass(0.5).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_camera_at_a_fifth_of_a_hertz_is_live_between_its_frames() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    camera.set_rate(0.2);
    assert_eq!(rig.look().await.unwrap().text, "All clear.");
    pass(8.0).await;
    let answer = rig.look().await.unwrap();
    assert!(answer.summary.evidence[0].age_s.unwrap() > 2.5);
    assert_eq!((answer.text.as_str(), answer.summary.warnings.len()), ("All clear.", 0));
}

#[tokio::test(start_paused = true)]
async fn a_question_that_waited_gets_the_frame_of_its_turn() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    rig.model.script([saying("Slow.").after(5.0)]);
    let [_, second] = [(); 2].map(|()| rig.send(json!({"conversation": "one"})));
    until("the first call", || rig.model.count() == 1).await;
    camera.show(solid(GREEN));
    second.result().await.unwrap();
    assert_eq!(rig.model.last().colours(), [GREEN]);
}

#[tokio::test(start_paused = true)]
async fn two_drivers_on_one_topic_are_a_doubt_and_a_restart_is_none() {
    let (rig, first) = Rig::with_camera(json!({})).await;
    pass(1.0).await;
    first.hang();
    let second = rig.robot.camera(FRONT, solid(BLUE));
    pass(0.5).await;
    assert_eq!(rig.look().await.unwrap().text, "All clear.");

    first.resume();
    pass(0.5).await;
    assert!(rig.look().await.unwrap().text.starts_with("[camera /front/image_raw has 2 publishers"));
    assert_eq!(rig.error(json!({"schema": boolean()})).await.code, ErrorCode::UnreliableEvidence);
    assert_has(
        rig.answer(json!({"doctor": true})).await.text,
        "fail  camera  camera /front/image_raw has 2 publishers",
    );

    second.hang();
    pass(2.5).await;
    assert_eq!(rig.look().await.unwrap().text, "All clear.");
}
