//! Pictures are upright, and say where they looked.

use glam::{DQuat, DVec3};
use image::imageops;
use lookout::sensors::{MessageKind, SensorMessage, StampedTransform};
use serde_json::json;

use crate::support::*;

const FRAME: &str = "front_optical";

async fn mounted(frame_id: &str, rotation: DQuat, parameters: serde_json::Value) -> Rig {
    let rig = Rig::start(parameters).await;
    rig.robot.mount(&[(frame_id, DVec3::Z, rotation)]);
    rig.robot.camera(FRONT, in_frame(frame_id, frame_of(&pattern(40, 20))));
    pass(1.0).await;
    rig
}

#[tokio::test(start_paused = true)]
async fn tf_sets_a_picture_upright_and_a_zoom_agrees() {
    let frame = pattern(40, 20);
    // Rolled to its right, a camera has the sky at the left of its frame.
    let turned = [
        (10.0, frame.clone()),
        (80.0, imageops::rotate90(&frame)),
        (180.0, imageops::rotate180(&frame)),
        (-102.0, imageops::rotate270(&frame)),
    ];
    for (roll, upright) in turned {
        let rig = mounted(FRAME, optical(0.0, 20.0, roll), json!({})).await;
        let evidence = rig.look().await.unwrap().summary.evidence.remove(0);
        assert_eq!((rig.model.last().last_picture(), evidence.size), (upright.clone(), upright.dimensions()), "{roll}");
        rig.call(json!({}), "zoom", json!({"left": 500, "top": 0, "right": 1000, "bottom": 250})).await;
        let (width, height) = upright.dimensions();
        assert_eq!(
            rig.model.last().last_picture(),
            enlarged(&imageops::crop_imm(&upright, width / 2, 0, width / 2, height / 4).to_image(), 16)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_caption_and_the_evidence_say_where_and_when() {
    let rig = mounted("cam0_optical", optical(180.0, 0.0, 0.0), json!({})).await;
    rig.robot.drive("map", "base_link", |seconds| (DVec3::new(seconds, 2.0, 0.0), DQuat::from_rotation_z(0.5)));
    pass(50.0).await;
    rig.model.script([calling([("look_back", json!({"seconds": 45, "frames": 1}))]), saying("Done.")]);
    for evidence in rig.look().await.unwrap().summary.evidence {
        let pose = evidence.pose.unwrap();
        assert!((pose.x - seconds(evidence.time.unwrap())).abs() < 0.11, "{pose:?}");
        assert_eq!(
            (pose.frame.as_str(), pose.y, pose.yaw_deg, evidence.facing.as_deref()),
            ("map", 2.0, 28.6, Some("backward"))
        );
        assert_has(&evidence.caption, " s old, taken ");
        assert!(evidence.caption.ends_with(", 40x20, facing backward"), "{}", evidence.caption);
    }
    let pose = rig.call(json!({}), "get_pose", json!({"frame": "cam0_optical", "reference": "base_link"})).await;
    assert_eq!((&pose["facing"], pose["looks_yaw_deg"].as_f64().unwrap().abs()), (&json!("backward"), 180.0));
}

#[tokio::test(start_paused = true)]
async fn late_tf_gives_the_pose_of_the_picture_or_none() {
    for (top, delay_s, is_placed) in [("odom", 0.4, true), ("map", 0.8, true), ("map", 1.5, false)] {
        let rig = mounted(FRAME, optical(0.0, 0.0, 0.0), json!({})).await;
        rig.robot.drive(top, "base_link", |seconds| (DVec3::X * seconds, DQuat::IDENTITY));
        pass(2.0).await;
        rig.robot.delay("/tf", delay_s);
        pass(3.0).await;
        let evidence = rig.look().await.unwrap().summary.evidence.remove(0);
        let error_m = evidence.pose.map(|pose| (pose.x - seconds(evidence.time.unwrap())).abs());
        assert_eq!(error_m.map(|error| error < 0.13), is_placed.then_some(true), "{delay_s} s: {error_m:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn tf_without_stamps_places_a_picture_by_its_time_however_late_it_is_used() {
    let rig = mounted(FRAME, optical(0.0, 0.0, 0.0), json!({})).await;
    rig.robot.stream("/tf", MessageKind::Tf, |now| {
        SensorMessage::Transforms(vec![StampedTransform {
            parent: "map".into(),
            child: "base_link".into(),
            translation: DVec3::X * now.since(START).as_secs_f64(),
            rotation: DQuat::IDENTITY,
            stamp_ns: Some(0),
        }])
    });
    pass(3.0).await;
    let conversation = json!({"conversation": "one"});
    let shown = rig.answer(conversation.clone()).await.summary.evidence.remove(0);
    let pose = shown.pose.clone().unwrap();
    assert!((pose.x - seconds(shown.time.unwrap())).abs() < 0.13, "{pose:?}");
    for pause_s in [1.5, 10.0] {
        pass(pause_s).await;
        let zoom = json!({"image": shown.id, "left": 0, "top": 0, "right": 500, "bottom": 500});
        rig.model.script([calling([("zoom", zoom)]), saying("Done.")]);
        let zoomed = rig.answer(conversation.clone()).await.summary.evidence.pop().unwrap();
        assert_eq!(zoomed.time, shown.time);
        assert!((zoomed.pose.unwrap().x - pose.x).abs() < 0.13, "after {pause_s} s");
    }
}

#[tokio::test(start_paused = true)]
async fn where_tf_cannot_tell_nothing_is_said_or_turned() {
    let rolled_link = DQuat::from_rotation_x(-90f64.to_radians());
    let downward_link = DQuat::from_rotation_y(90f64.to_radians());
    for (name, rotation, facing) in [
        ("camera_link", DQuat::IDENTITY, None),
        ("cam0", rolled_link, None),
        ("cam0", downward_link, None),
        ("cam0", optical(0.0, 0.0, 0.0), Some("forward")),
        (FRAME, optical(170.0, 85.0, 60.0), Some("down")),
    ] {
        let rig = mounted(name, rotation, json!({})).await;
        let evidence = rig.look().await.unwrap().summary.evidence.remove(0);
        assert_eq!((evidence.facing.as_deref(), evidence.pose), (facing, None), "{name}");
        assert_eq!(rig.model.last().last_picture(), pattern(40, 20));
    }
}

#[tokio::test(start_paused = true)]
async fn a_parameter_gives_the_turn() {
    let rig = mounted("unknown", DQuat::IDENTITY, json!({"image.turns": ["front/image_raw=180"]})).await;
    rig.look().await.unwrap();
    assert_eq!(rig.model.last().last_picture(), imageops::rotate180(&pattern(40, 20)));
}

#[tokio::test(start_paused = true)]
async fn a_wrist_camera_does_not_flip_and_its_roll_is_told() {
    let rig = Rig::start(json!({})).await;
    rig.robot.drive("base_link", FRAME, |seconds| (DVec3::Z, optical(0.0, 0.0, seconds * 10.0)));
    rig.robot.camera(FRONT, in_frame(FRAME, frame_of(&pattern(40, 20))));
    for _ in 0..4 {
        pass(9.0).await;
        rig.look().await.unwrap();
        assert_eq!(rig.model.last().last_picture(), pattern(40, 20));
    }
    assert_has(rig.model.request(0).text(), "° anticlockwise");
}

#[tokio::test(start_paused = true)]
async fn one_device_gives_one_view() {
    let rig = Rig::start(json!({})).await;
    for (folder, colour) in [("rgb", RED), ("ir", BLUE), ("rgb_to_depth", BLUE), ("thermal", GREEN)] {
        rig.robot.camera(&format!("/k4a/{folder}/image_raw"), solid(colour));
    }
    pass(1.0).await;
    let cameras: Vec<_> =
        rig.look().await.unwrap().summary.evidence.into_iter().filter_map(|seen| seen.camera).collect();
    assert_eq!(cameras, ["/k4a/rgb/image_raw", "/k4a/thermal/image_raw"]);
    rig.answer(json!({"cameras": ["/k4a/ir/image_raw"]})).await;
}
