//! Doubt travels from a reading to a notice for a person, or an error for a program.
//! `benches/robots` has many more inputs of each kind.

use glam::{DQuat, DVec3};
use image::{Rgb, RgbImage};
use lookout::events::ErrorCode;
use lookout::frame::{Frame, Header};
use lookout::sensors::{MessageKind, Scan, SensorMessage, StampedTransform};
use serde_json::{Value, json};

use crate::support::*;

async fn showing(topic: &str, frame: Frame, parameters: Value) -> Rig {
    let rig = Rig::start(parameters).await;
    rig.robot.camera(topic, frame);
    rig.model.script([saying("true")]);
    pass(5.0).await;
    rig
}

fn grey(value: u8) -> RgbImage {
    RgbImage::from_pixel(96, 72, Rgb([value; 3]))
}

#[tokio::test(start_paused = true)]
async fn a_picture_without_light_is_in_doubt_through_every_door() {
    let with_clock = RgbImage::from_fn(96, 72, |x, y| Rgb([if x < 30 && y < 3 { 255 } else { 2 }; 3]));
    for (picture, words) in [
        (with_noise(&grey(2), 8, 0), "too dark"),
        (grey(16), "too dark"),
        (with_clock, "too dark"),
        (grey(254), "overexposed"),
    ] {
        // Without a history nothing samples the camera, and each door must see for itself.
        let rig = showing(FRONT, frame_of(&picture), json!({"history.seconds": 0})).await;
        let answer = rig.look().await.unwrap();
        assert!(answer.text.starts_with('[') && answer.text.contains(words), "{}", answer.text);
        assert_has(&answer.summary.evidence[0].doubt, words);
        assert_has(rig.model.last().text(), words);
        assert_eq!(rig.error(json!({"schema": boolean()})).await.code, ErrorCode::UnreliableEvidence);

        let tool = |query: Value| rig.engine.ask_text(&query.to_string()).result();
        assert_eq!(tool(json!({"tool": "get_image"})).await.unwrap_err().code, ErrorCode::UnreliableEvidence);
        assert_has(&tool(json!({"tool": "get_image", "allow_doubt": true})).await.unwrap().summary.warnings[0], words);
        assert_has(
            rig.answer(json!({"doctor": true})).await.text,
            &format!("fail  camera  the picture of camera {FRONT}"),
        );
        let with_photo = json!({"cameras": [], "images": [inline(&picture)], "schema": boolean()});
        assert_eq!(rig.error(with_photo).await.code, ErrorCode::UnreliableEvidence);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dim_scene_a_plain_wall_thermal_and_depth_are_in_no_doubt() {
    let dim = RgbImage::from_fn(96, 72, |x, _| Rgb([4 + x as u8 / 3; 3]));
    let lit_doorway = RgbImage::from_fn(96, 72, |x, y| Rgb([if x < 20 && y > 30 { 150 } else { 3 }; 3]));
    for (topic, frame) in [
        (FRONT, frame_of(&dim)),
        (FRONT, frame_of(&lit_doorway)),
        (FRONT, frame_of(&grey(240))),
        ("/thermal/image_raw", raw("mono8", 64, 48, vec![3; 64 * 48])),
        ("/depth/image_raw", raw("16UC1", 64, 48, 800u16.to_le_bytes().repeat(64 * 48))),
    ] {
        let rig = showing(topic, frame, json!({})).await;
        assert_eq!(rig.answer(json!({"schema": boolean()})).await.text, "true", "{topic}");
        assert_eq!(rig.engine.status().cameras[0].doubt, None);
    }
}

#[tokio::test(start_paused = true)]
async fn yuyv_that_is_labelled_uyvy_is_in_doubt() {
    let (pale_grey, deep_blue) = ([200, 128, 200, 128], [100, 190, 100, 90]);
    for pair in [pale_grey, deep_blue] {
        for (encoding, is_in_doubt) in [("yuyv", false), ("uyvy", true)] {
            let rig = showing(FRONT, raw(encoding, 64, 48, pair.repeat(32 * 48)), json!({})).await;
            assert_eq!(rig.engine.status().cameras[0].doubt.is_some(), is_in_doubt, "{pair:?} as {encoding}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_covered_lens_is_never_clear() {
    let rig = Rig::start(json!({"watch.conditions": ["a person is there"]})).await;
    let camera = rig.robot.camera(FRONT, solid(RED));
    rig.model.script([saying("No.")]);
    until("the watch to be clear", || rig.engine.watches().iter().any(|watch| watch.clear)).await;
    camera.show(solid([2; 3]));
    pass(10.0).await;
    assert!(!rig.engine.watches()[0].clear);
}

#[tokio::test(start_paused = true)]
async fn a_pictures_age_and_pose_are_of_one_time() {
    for (parameters, age) in
        [(json!({}), 12.0), (json!({"image.ignore_stamps": [FRONT]}), 0.0), (json!({"use_sim_time": true}), 12.0)]
    {
        let rig = Rig::start(parameters).await;
        rig.robot.drive("map", "base_link", |seconds| (DVec3::X * seconds, DQuat::IDENTITY));
        rig.robot.camera(FRONT, solid(RED)).show_each(|_, now| Frame {
            header: Header { stamp_ns: now.as_nanos() - 12_000_000_000, frame_id: "eye".into() },
            ..solid(RED)
        });
        pass(20.0).await;
        let picture = rig.look().await.unwrap().summary.evidence.remove(0);
        assert!((picture.age_s.unwrap() - age).abs() < 0.15, "{picture:?}");
        assert!((picture.pose.unwrap().x - seconds(picture.time.unwrap())).abs() < 0.01);
        assert_eq!(picture.doubt.is_empty(), age == 0.0);
    }
}

#[tokio::test(start_paused = true)]
async fn two_odometries_put_the_pose_in_doubt_and_leave_the_picture_alone() {
    let rig = showing(FRONT, solid(RED), json!({})).await;
    rig.robot.drive("odom", "base_link", |_| (DVec3::ZERO, DQuat::IDENTITY));
    pass(1.05).await;
    for _ in 0..3 {
        let stamp_ns = Some(rig.clock.now().as_nanos() as u64);
        let (parent, child) = ("odom".into(), "base_link".into());
        let rival =
            StampedTransform { parent, child, translation: DVec3::X * 3.6, rotation: DQuat::IDENTITY, stamp_ns };
        rig.robot.publish("/tf", SensorMessage::Transforms(vec![rival]), 2);
        pass(0.5).await;
    }
    assert_eq!(rig.answer(json!({"schema": boolean()})).await.summary.evidence[0].pose, None);
    assert_has(
        &rig.call(json!({}), "get_pose", json!({})).await["doubt"],
        "several nodes publish the transform to base_link",
    );
    rig.model.script([calling([("get_pose", json!({}))]), saying("true")]);
    assert_eq!(rig.error(json!({"schema": boolean()})).await.code, ErrorCode::UnreliableEvidence);
    assert_has(rig.answer(json!({"doctor": true})).await.text, "warn  tf      several nodes");
}

#[tokio::test(start_paused = true)]
async fn a_body_whose_z_points_down_has_upright_pictures_and_its_true_left() {
    let rig = Rig::start(json!({})).await;
    let upside_down = DQuat::from_rotation_x(std::f64::consts::PI);
    rig.robot.drive("map", "base_link", move |_| (DVec3::Z, upside_down));
    rig.robot.mount(&[("eye_optical", DVec3::ZERO, upside_down * optical(90.0, 0.0, 0.0))]);
    rig.robot.camera(FRONT, in_frame("eye_optical", frame_of(&pattern(40, 20))));
    pass(1.0).await;
    assert_eq!(rig.look().await.unwrap().summary.evidence[0].facing.as_deref(), Some("left"));
    assert_eq!(rig.model.last().last_picture(), pattern(40, 20));
}

/// Half a turn of beams that meet nothing nearer than 5.5 m, except the middle one.
fn half_scan(frame_id: &str, middle: f32) -> SensorMessage {
    SensorMessage::Scan(Scan {
        header: Header { stamp_ns: 0, frame_id: frame_id.into() },
        angle_min: -90f64.to_radians(),
        angle_max: 90f64.to_radians(),
        angle_increment: 1f64.to_radians(),
        range_min: 0.1,
        range_max: 10.0,
        ranges: (-90..=90).map(|degree| if degree == 0 { middle } else { 5.5 }).collect(),
    })
}

#[tokio::test(start_paused = true)]
async fn the_surroundings_are_all_that_the_robot_scans() {
    let rig = Rig::start(json!({})).await;
    let backwards = DQuat::from_rotation_z(std::f64::consts::PI);
    rig.robot.mount(&[("front", DVec3::ZERO, DQuat::IDENTITY), ("rear", DVec3::ZERO, backwards)]);
    rig.robot.offer("/scan_front", MessageKind::Scan, half_scan("front", 0.9));
    rig.robot.offer("/scan_rear", MessageKind::Scan, half_scan("rear", 2.0));
    pass(1.0).await;
    let get_scan = |arguments| rig.call(json!({"cameras": []}), "get_scan", arguments);
    let result = get_scan(json!({})).await;
    assert_eq!(
        (&result["obstacle_straight_ahead_m"], &result["obstacle_straight_behind_m"]),
        (&json!(0.9), &json!(2.0))
    );
    assert_eq!(result.get("doubt"), None);

    let result = get_scan(json!({"topic": "/scan_rear"})).await;
    assert_eq!(result["scanners_not_included"], json!(["/scan_front"]));
    assert_has(&result["straight_ahead"], "not known to be free");

    rig.robot.advertise("/scan_side", MessageKind::Scan.type_name());
    pass(1.0).await;
    assert_has(&get_scan(json!({})).await["doubt"], "/scan_side is silent");
}

#[tokio::test(start_paused = true)]
async fn another_robots_cameras_are_used_only_when_named() {
    let cameras = ["/front/image_raw", "/r1/front/image_raw", "/r2/front/image_raw"];
    for (parameters, expected) in [(json!({}), &cameras[..1]), (json!({"cameras": cameras}), &cameras[..])] {
        let rig = Rig::start(parameters).await;
        rig.robot.input().note_lookout_in("/r1");
        rig.robot.place(0.0, 0.0);
        rig.robot.drive("map", "r2/base_link", |_| (DVec3::X, DQuat::IDENTITY));
        pass(0.5).await;
        for (topic, frame_id) in cameras.into_iter().zip(["base_link", "eye", "r2/base_link"]) {
            rig.robot.camera(topic, in_frame(frame_id, solid(RED)));
        }
        pass(1.0).await;
        let answer = rig.look().await.unwrap();
        assert_eq!(answer.text, "All clear.");
        assert!(
            answer.summary.evidence.iter().filter_map(|picture| picture.camera.as_deref()).eq(expected.iter().copied())
        );
    }
}
