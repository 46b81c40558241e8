//! Which cameras are followed.

use lookout::sensors::MessageKind;
use serde_json::json;

use crate::support::*;

const DEPTH: &str = "/front/depth/image_raw";

fn depth() -> lookout::frame::Frame {
    raw("16UC1", 64, 48, 1500u16.to_le_bytes().repeat(64 * 48))
}

#[tokio::test(start_paused = true)]
async fn cameras_that_do_not_fit_are_listed_for_get_image() {
    let rig = Rig::start(json!({"llm.max_images": 2})).await;
    for (number, colour) in [RED, GREEN, BLUE].into_iter().enumerate() {
        rig.robot.camera(&format!("/cam{number}/image_raw"), solid(colour));
    }
    rig.call(json!({}), "get_image", json!({"camera": "/cam2/image_raw"})).await;
    assert_eq!([0, 1].map(|index| rig.model.request(index).colours()), [[RED, GREEN], [GREEN, BLUE]]);
    assert_has(rig.model.request(0).text(), "not attached, for lack of room: /cam2/image_raw");
}

#[tokio::test(start_paused = true)]
async fn resizing_keeps_the_aspect_and_never_enlarges() {
    for ((width, height), sent) in [((2000, 500), (1024, 256)), ((300, 1200), (256, 1024)), ((90, 60), (90, 60))] {
        let (rig, camera) = Rig::with_camera(json!({})).await;
        camera.show(raw("rgb8", width, height, RED.repeat((width * height) as usize)));
        rig.look().await.unwrap();
        assert_eq!((rig.model.last().images()[0].size(), rig.model.last().colours()), (sent, vec![RED]));
    }
}

#[tokio::test(start_paused = true)]
async fn short_lived_topics_give_way_to_live_cameras() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    for batch in 0..15 {
        let topic = |number: usize| format!("/a{batch}_{number}/image");
        let passing: Vec<_> = (0..40).map(|number| rig.robot.camera(&topic(number), solid(GREEN))).collect();
        pass(0.6).await;
        passing.iter().for_each(Camera::unplug);
        assert_eq!(rig.staleness(FRONT), None);
    }
    rig.robot.camera("/z/image_raw", solid(BLUE));
    pass(3.0).await;
    rig.look().await.unwrap();
    assert_eq!(rig.model.last().colours(), [RED, BLUE]);
    assert!(rig.engine.status().cameras.len() <= 64);
}

#[tokio::test(start_paused = true)]
async fn a_live_camera_is_found_among_silent_ones_and_the_cap_is_stated() {
    let rig = Rig::start(json!({})).await;
    (0..80).for_each(|number| rig.robot.advertise(&format!("/a{number}/image"), MessageKind::Image.type_name()));
    rig.robot.camera(FRONT, solid(RED));
    pass(8.0).await;
    for _ in 0..3 {
        let answer = rig.look().await.unwrap();
        assert_eq!(rig.model.last().colours(), [RED]);
        assert_has(answer.summary.warnings.last().unwrap(), "there are 81 cameras, and the limit is 64");
        pass(5.0).await;
    }
    assert_has(&rig.engine.status().limits[0], "the limit is 64");
}

#[tokio::test(start_paused = true)]
async fn depth_is_subscribed_to_only_while_its_camera_is_in_use() {
    let (rig, colour) = Rig::with_camera(json!({"cameras": [FRONT]})).await;
    rig.robot.camera(DEPTH, depth());
    rig.robot.camera(REAR, solid(BLUE));
    rig.robot.camera("/rear/depth/image_raw", depth());
    pass(1.0).await;
    assert!(rig.robot.is_subscribed(DEPTH) && !rig.robot.is_subscribed("/rear/depth/image_raw"));
    colour.hang();
    pass(11.0).await;
    assert!(!rig.robot.is_subscribed(DEPTH));
    colour.resume();
    pass(1.0).await;
    assert_eq!(rig.staleness(DEPTH), None);
}

#[tokio::test(start_paused = true)]
async fn depth_can_be_turned_off() {
    let (rig, _) = Rig::with_camera(json!({"tools.depth": false})).await;
    rig.robot.camera(DEPTH, depth());
    assert!(rig.look().await.unwrap().summary.warnings.is_empty());
    assert!(!rig.robot.is_subscribed(DEPTH) && !rig.model.last().tools.contains(&"measure_distance"));
}

#[tokio::test(start_paused = true)]
async fn doctor_names_a_forbidden_pattern_that_matches_nothing() {
    let (rig, _) = Rig::with_camera(json!({"access.forbidden": ["/frnt/*", "/rear/*"]})).await;
    rig.robot.camera(REAR, solid(BLUE));
    let report = rig.answer(json!({"doctor": true})).await.text;
    assert_has(&report, "warn  access  \"/frnt/*\"");
    assert!(!report.contains("/rear/*"));
}

#[tokio::test(start_paused = true)]
async fn a_camera_that_has_left_is_stale_and_then_gone_until_it_is_back_or_dismissed() {
    let (rig, _front) = Rig::with_camera(json!({})).await;
    let leaving = [REAR, "/top/image_raw"].map(|topic| rig.robot.camera(topic, solid(BLUE)));
    let gone = || Vec::from_iter(rig.engine.cameras().gone().into_iter().map(|camera| camera.topic));
    pass(2.0).await;
    leaving.iter().for_each(Camera::unplug);
    pass(290.0).await;
    assert_eq!((rig.engine.status().cameras.len(), gone().len()), (3, 0));
    pass(20.0).await;
    assert_eq!((rig.engine.status().cameras.len(), gone()), (1, vec![REAR.to_owned(), "/top/image_raw".to_owned()]));

    rig.engine.cameras().dismiss("/top/image_raw");
    assert_eq!(gone(), [REAR]);
    rig.robot.camera(REAR, solid(BLUE));
    pass(2.0).await;
    assert!(gone().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_history_makes_room_for_the_frames_that_follow_up_questions_need() {
    let (rig, camera) = Rig::with_camera(json!({"history.max_mb": 16})).await;
    camera.set_rate(2.0);
    // Noise keeps the frames large when they are compressed.
    let frames = [0, 1, 2, 3, 4].map(|seed| frame_of(&with_noise(&wall(640, 480, seed), 40, seed)));
    camera.show_each(move |number, _| frames[number as usize % 5].clone());
    let megabytes_kept = || {
        let kept = rig.engine.cameras().past(None).unwrap();
        kept.iter().map(|kept| kept.frame.bytes()).sum::<usize>() as f64 / 1e6
    };
    pass(60.0).await;
    // A raw frame has 0.92 MB, and the history makes room for the next one before it compresses the last.
    assert!((14.6..=16.0).contains(&megabytes_kept()), "{}", megabytes_kept());
    for _ in 0..5 {
        rig.answer(json!({"conversation": "chat"})).await;
        pass(1.0).await;
    }
    // The frames of those questions take up to an eighth.
    assert!((12.6..14.6).contains(&megabytes_kept()), "{}", megabytes_kept());
}
