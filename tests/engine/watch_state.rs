//! A watch says its state truly, camera by camera.

use lookout::events::Alert;
use lookout::frame::Frame;
use lookout::llm::Fault;
use lookout::message::Image;
use serde_json::json;

use crate::support::*;

const DEBUG: &str = "/debug/image";

/// A watch on a red camera in front, which has had its first verdict.
async fn watching() -> (Rig, Camera) {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    rig.model.reply_with(judge);
    rig.watch().await;
    until("the first verdict", || rig.watch_status().clear).await;
    (rig, camera)
}

fn camera_of(alert: &Alert) -> &str {
    alert.camera.as_deref().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_camera_that_goes_while_the_condition_holds_hides_nothing() {
    let (rig, front) = watching().await;
    let rear = rig.robot.camera(REAR, solid(BLUE));
    front.show(solid(GREEN));
    assert_eq!(camera_of(&rig.expect(&["triggered"]).await), FRONT);
    front.unplug();
    assert_eq!(camera_of(&rig.expect(&["triggered", "blind"]).await), FRONT);

    rear.show(solid(GREEN));
    assert_eq!(camera_of(&rig.expect(&["triggered", "blind", "triggered"]).await), REAR);
    rear.show(solid(BLUE));
    pass(400.0).await;
    // No one has seen that it is over in front.
    assert_eq!(rig.alert_kinds(), ["triggered", "blind", "triggered"]);
    let status = rig.watch_status();
    let cameras: Vec<_> = status.cameras.iter().map(|camera| (camera.holds, camera.blind.is_some())).collect();
    assert_eq!((status.clear, cameras), (false, vec![(None, true), (Some(false), false)]));
    assert!(status.cameras[0].coverage < 0.1 && status.cameras[1].coverage > 0.99, "{status:?}");
    rig.robot.camera(FRONT, solid(RED));
    rig.expect(&["triggered", "blind", "triggered", "cleared", "resumed"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_topic_that_comes_and_goes_is_missed_only_briefly() {
    let (rig, _front) = watching().await;
    pass(5.0).await;
    let debug = rig.robot.camera(DEBUG, solid(GREEN));
    rig.expect(&["triggered"]).await;
    debug.unplug();
    assert_eq!(camera_of(&rig.expect(&["triggered", "blind"]).await), DEBUG);
    rig.expect(&["triggered", "blind", "resumed", "cleared"]).await;
    assert!(rig.watch_status().clear && rig.clock.now().since(START).as_secs() < 25);
}

#[tokio::test(start_paused = true)]
async fn a_camera_that_came_late_and_stayed_is_missed_for_good() {
    let (rig, _front) = watching().await;
    pass(5.0).await;
    let rear = rig.robot.camera(REAR, solid(BLUE));
    pass(70.0).await;
    rear.unplug();
    pass(900.0).await;
    assert!(!rig.watch_status().clear && rig.alert_kinds() == ["blind"], "{}", rig.story());
}

#[tokio::test(start_paused = true)]
async fn a_stall_of_eight_cameras_under_eight_watches_is_one_notice() {
    let conditions: Vec<_> = (0..8).map(|number| format!("thing {number}")).collect();
    let rig = Rig::start(json!({"watch.conditions": conditions})).await;
    let cameras: Vec<_> = (0..8).map(|number| rig.robot.camera(&topic(number), solid(RED))).collect();
    rig.model.reply_with(judge);
    pass(10.0).await;
    for camera in &cameras {
        camera.hang();
        pass(0.08).await;
    }
    pass(6.0).await;
    cameras.iter().for_each(Camera::resume);
    pass(30.0).await;
    rig.expect(&["blind", "resumed"]).await;
    assert!(rig.alerts().iter().all(|alert| alert.watches.len() == 8 && alert.is_about("watch-8")));
    assert_eq!((rig.alerts()[0].cameras.len(), &rig.alerts()[0].camera), (8, &None));
}

#[tokio::test(start_paused = true)]
async fn a_lens_that_is_covered_in_any_colour_is_one_cause_of_blindness() {
    for colour in [[3, 3, 3], [120, 120, 120], [150, 60, 40]] {
        let rig = Rig::start(json!({})).await;
        let scene = wall(160, 120, 0);
        let camera = rig.robot.camera(FRONT, frame_of(&scene));
        rig.model.reply_with(plain_judge);
        rig.watch().await;
        until("the first verdict", || rig.watch_status().clear).await;
        let cover = image::RgbImage::from_pixel(160, 120, image::Rgb(colour));
        camera.show_each(move |number, _| frame_of(&with_noise(&cover, 3, number)));
        pass(0.5).await;
        assert!(!rig.watch_status().clear);
        pass(30.0).await;
        camera.show_each(move |number, _| frame_of(&with_noise(&scene, 3, number)));
        rig.expect(&["blind", "resumed"]).await;
        assert!(rig.watch_status().cameras[0].coverage < 0.1);
        camera.hang();
    }
}

#[tokio::test(start_paused = true)]
async fn a_lens_that_is_covered_from_the_start_is_not_clear() {
    for (colour, noise) in [([120, 120, 120], 0), ([128, 124, 118], 0), ([150, 60, 40], 3)] {
        let rig = Rig::start(json!({})).await;
        let cover = image::RgbImage::from_pixel(160, 120, image::Rgb(colour));
        rig.robot.camera(FRONT, frame_of(&with_noise(&cover, noise, 0)));
        rig.model.reply_with(plain_judge);
        rig.watch().await;
        assert_has(rig.expect(&["blind"]).await.text, "as if its lens were covered");
        assert!(!rig.watch_status().clear);
    }
}

#[tokio::test(start_paused = true)]
async fn cannot_tell_for_one_condition_blinds_that_watch_alone() {
    let (rig, front) = watching().await;
    rig.model.reply_with(|seen| {
        fill_in(seen, |_, condition| if condition == "smoke" { "cannot tell, haze" } else { "no" }.into())
    });
    rig.answer(json!({"watch": "smoke", "id": "smoke"})).await;
    front.show(solid(BLUE));
    assert_eq!(rig.expect(&["blind"]).await.watches, ["smoke"]);
    pass(30.0).await;
    let states: Vec<_> =
        rig.engine.watches().iter().map(|watch| (watch.clear, watch.cameras[0].coverage > 0.9)).collect();
    assert_eq!((states, rig.alerts().len()), (vec![(true, true), (false, false)], 1));
    rig.model.reply_with(judge);
    rig.expect(&["blind", "resumed"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_silent_topic_and_a_healthy_new_camera_raise_no_alert() {
    let (rig, _front) = watching().await;
    rig.robot.camera(DEBUG, solid(RED)).hang();
    rig.robot.camera(REAR, solid(BLUE));
    pass(60.0).await;
    let status = rig.watch_status();
    assert!(status.clear && rig.alerts().is_empty(), "{}", rig.story());
    let blind: Vec<_> =
        status.cameras.iter().filter(|camera| camera.blind.is_some()).map(|camera| &camera.topic).collect();
    assert_eq!(blind, [DEBUG]);
}

#[tokio::test(start_paused = true)]
async fn a_silent_camera_is_blindness_if_it_was_named_or_is_the_only_one() {
    for (parameters, has_other) in [(json!({"cameras": [FRONT, REAR]}), true), (json!({}), false)] {
        let rig = Rig::start(parameters).await;
        rig.robot.camera(REAR, solid(RED)).hang();
        let _front = has_other.then(|| rig.robot.camera(FRONT, solid(RED)));
        rig.model.reply_with(judge);
        rig.watch().await;
        assert_eq!(camera_of(&rig.expect(&["blind"]).await), REAR);
        assert!(!rig.watch_status().clear);
    }
}

#[tokio::test(start_paused = true)]
async fn no_camera_at_all_is_blindness() {
    let rig = Rig::start(json!({"watch.conditions": [VISITOR]})).await;
    rig.model.reply_with(judge);
    assert_has(rig.expect(&["blind"]).await.text, "no camera was found");
    rig.robot.camera(FRONT, solid(GREEN));
    rig.expect(&["blind", "triggered", "resumed"]).await;
}

#[tokio::test(start_paused = true)]
async fn each_new_cause_of_blindness_is_told_and_only_the_present_ones_are_shown() {
    let (rig, front) = watching().await;
    rig.model.script([saying("Perhaps.")]);
    front.show(solid(BLUE));
    assert_has(rig.expect(&["blind"]).await.text, "no verdict");
    rig.model.script([failing(Fault::Unauthorized)]);
    rig.expect(&["blind", "blind"]).await;
    front.hang();
    assert_has(rig.expect(&["blind"; 3]).await.text, "is stale");

    rig.model.reply_with(judge);
    pass(60.0).await;
    let blind = rig.watch_status().blind.unwrap();
    assert!(blind.starts_with("camera /front/image_raw is stale") && !blind.contains("model"), "{blind}");
    front.resume();
    rig.expect(&["blind", "blind", "blind", "resumed"]).await;
    assert!(rig.watch_status().clear);
}

#[tokio::test(start_paused = true)]
async fn a_still_noisy_scene_costs_a_call_a_minute_which_mends_a_wrong_verdict_and_finds_a_dead_model() {
    let (rig, camera) = Rig::with_camera(json!({"watch.frames_per_call": 1})).await;
    let scene = wall(160, 120, 0);
    let frames: Vec<_> = (0..7).map(|seed| frame_of(&with_noise(&scene, 20, seed))).collect();
    camera.show_each(move |number, _| {
        let mut frame = frames[number as usize % 7].clone();
        // Frames that repeat exactly would be those of a frozen camera.
        frame.data.0 = frame.data.0.iter().map(|value| value ^ (number / 7 % 4) as u8).collect();
        frame
    });
    rig.model.script([saying("Yes."), saying("No."), failing(Fault::Unreachable)]);
    rig.watch().await;
    pass(110.0).await;
    assert_eq!((rig.model.count(), rig.alert_kinds()), (2, vec!["triggered", "cleared"]));
    rig.expect(&["triggered", "cleared", "blind"]).await;
}

#[tokio::test(start_paused = true)]
async fn frames_that_do_not_decode_are_blindness() {
    let rig = Rig::start(json!({})).await;
    let picture = wall(64, 48, 0);
    let file = Image::from_pixels(64, 48, &picture).unwrap().data().clone();
    let camera = rig.robot.camera("/front/image/compressed", Frame::compressed("png", file.clone()));
    rig.model.reply_with(judge);
    rig.watch().await;
    until("the first verdict", || rig.watch_status().clear).await;
    camera.show(Frame::compressed("png", file.slice(..file.len() / 2)));
    assert_has(rig.expect(&["blind"]).await.text, "PNG data is truncated");
    camera.show(Frame::compressed("png", file));
    rig.expect(&["blind", "resumed"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_camera_that_has_sent_only_unusable_frames_is_blindness() {
    let (rig, _front) = Rig::with_camera(json!({})).await;
    rig.robot.camera(REAR, raw("rgb8", 64, 48, vec![0; 48]));
    rig.model.reply_with(judge);
    rig.watch().await;
    pass(120.0).await;
    assert!(!rig.watch_status().clear && rig.alert_kinds() == ["blind"], "{}", rig.story());
}

#[tokio::test(start_paused = true)]
async fn a_pause_of_the_node_is_a_gap() {
    let (rig, _front) = watching().await;
    tokio::time::advance(std::time::Duration::from_secs(20)).await;
    until("the watch to resume", || rig.alert_kinds().last() == Some(&"resumed")).await;
    let gap = rig.alerts()[0].gap.unwrap();
    assert!((20.0..21.0).contains(&(seconds(gap.to.unwrap()) - seconds(gap.from))), "{gap:?}");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_is_an_alert_and_so_is_a_lease_that_runs_out() {
    let (rig, _front) = watching().await;
    rig.engine.cancel("visitor");
    assert_eq!(rig.expect(&["ended"]).await.text, "the watch was cancelled");

    rig.answer(json!({"watch": VISITOR, "id": "tied", "lease_s": 10})).await;
    for _ in 0..5 {
        pass(8.0).await;
        rig.engine.renew_watch("tied");
    }
    assert_eq!(rig.engine.watches().len(), 1);
    assert_has(rig.expect(&["ended", "ended"]).await.text, "stopped renewing");
    let calls = rig.model.count();
    pass(120.0).await;
    assert_eq!((rig.engine.watches().len(), rig.model.count()), (0, calls));
}
