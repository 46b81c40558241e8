//! A thing that is too small to be seen in a scaled frame is seen in a close-up: of a change, or of a detector's box.

use glam::DVec2;
use image::{Rgb, RgbImage, imageops};
use lookout::events::AlertKind;
use lookout::frame::{Frame, Header};
use lookout::sensors::{Detection, Detections, MessageKind, SensorMessage};
use serde_json::{Value, json};

use crate::support::*;

const DETECTIONS: &str = "/front/detections";

/// A picture with a visitor whose top left corner is here. Scaled to 448 pixels, it is a speck.
fn with_speck(picture: &RgbImage, (left, top): (u32, u32)) -> RgbImage {
    let mut picture = picture.clone();
    let height = picture.width() / 75;
    imageops::replace(&mut picture, &RgbImage::from_pixel(height * 2 / 5, height, Rgb(GREEN)), left.into(), top.into());
    picture
}

async fn still_scene(parameters: Value, model: fn(&Seen) -> Scripted, condition: &str) -> (Rig, Camera, RgbImage) {
    let rig = Rig::start(parameters).await;
    let scene = wall(1920, 1080, 0);
    let camera = rig.robot.camera(FRONT, frame_of(&scene));
    camera.set_rate(4.0);
    rig.model.reply_with(move |seen| model(seen).after(1.0));
    rig.answer(json!({"watch": condition})).await;
    until("the first verdict", || rig.watch_status().clear).await;
    pass(3.0).await;
    (rig, camera, scene)
}

#[tokio::test(start_paused = true)]
async fn a_speck_in_a_still_scene_is_told_at_once_and_followed_until_it_goes() {
    for model in [judge, plain_judge] {
        let (rig, camera, scene) = still_scene(json!({}), model, VISITOR).await;
        let came = rig.clock.now().since(START).as_secs_f64();
        camera.show(frame_of(&with_speck(&scene, (1500, 700))));
        let alert = rig.expect(&["triggered"]).await;
        assert!(seconds(alert.time) - came < 2.0);
        let [left, top, right, bottom] = alert.evidence[0].mark.as_ref().unwrap().r#box.unwrap();
        assert!(left < 500.0 && top < 500.0 && right > 500.0 && bottom > 500.0 && bottom - top < 200.0, "{alert:?}");

        // Neither the next look at the whole frame nor a step aside loses it.
        for place in [(1500, 700), (300, 200)] {
            camera.show(frame_of(&with_speck(&scene, place)));
            for _ in 0..100 {
                pass(1.0).await;
                assert!(!rig.watch_status().clear && rig.alerts().len() == 1, "{}", rig.story());
            }
        }
        camera.show(frame_of(&scene));
        rig.expect(&["triggered", "cleared"]).await;
        camera.hang();
    }
}

#[tokio::test(start_paused = true)]
async fn a_passer_by_or_a_second_speck_erases_no_speck() {
    for model in [judge, plain_judge] {
        let (rig, camera, scene) = still_scene(json!({}), model, VISITOR).await;
        let first = with_speck(&scene, (1500, 200));
        for picture in [&first, &visited(first.clone()), &first, &with_speck(&first, (300, 900)), &first] {
            camera.show(frame_of(picture));
            pass(20.0).await;
            assert!(!rig.watch_status().clear && rig.alert_kinds() == ["triggered"], "{}", rig.story());
        }
        camera.show(frame_of(&scene));
        rig.expect(&["triggered", "cleared"]).await;
        camera.hang();
    }
}

#[tokio::test(start_paused = true)]
async fn a_close_up_that_got_no_verdict_is_sent_again() {
    let (rig, camera, scene) = still_scene(json!({}), judge, VISITOR).await;
    rig.model.script([saying("Hmm.")]);
    camera.show(frame_of(&with_speck(&scene, (1500, 700))));
    rig.expect(&["blind"]).await;
    rig.model.reply_with(judge);
    rig.expect(&["blind", "triggered", "resumed"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_does_not_clear_a_speck() {
    let (home, scene) = (Home::new(), wall(1920, 1080, 0));
    let first = Rig::build(json!({}), Some(&home), |builder| builder).await;
    first.model.reply_with(judge);
    let camera = first.robot.camera(FRONT, frame_of(&scene));
    first.watch().await;
    pass(5.0).await;
    camera.show(frame_of(&with_speck(&scene, (1500, 700))));
    first.expect(&["triggered"]).await;
    first.engine.stop().await;

    let second = Rig::build(json!({}), Some(&home), |builder| builder).await;
    second.model.reply_with(judge);
    second.robot.camera(FRONT, frame_of(&with_speck(&scene, (1500, 700))));
    second.expect(&["triggered", "resumed"]).await;
    assert!(!second.watch_status().clear);
}

#[tokio::test(start_paused = true)]
async fn a_speck_that_came_while_the_lens_was_covered_is_seen() {
    let (rig, camera, scene) = still_scene(json!({}), judge, VISITOR).await;
    camera.show(frame_of(&RgbImage::new(1920, 1080)));
    pass(5.0).await;
    camera.show(frame_of(&with_speck(&scene, (1500, 700))));
    rig.expect(&["blind", "triggered", "resumed"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_still_view_is_examined_again_at_a_new_size() {
    let (rig, _camera, _) = still_scene(json!({}), judge, VISITOR).await;
    rig.engine.set_parameters(&[("watch.min_side".into(), json!(1280))].into()).unwrap();
    pass(6.0).await;
    assert_eq!(rig.watch_status().cameras[0].size, Some((1280, 720)));
}

#[tokio::test(start_paused = true)]
async fn a_detector_finds_its_camera_by_any_of_its_names_or_says_why_it_is_of_no_use() {
    for (camera, centre, fault) in [
        ("front/image_rect", 20.0, None),
        ("frnt/image_raw", 20.0, Some("there is no camera")),
        ("front/image_raw", 5000.0, Some("cover no part of the frames")),
    ] {
        let (rig, _camera) =
            Rig::with_camera(json!({"watch.detections": [format!("{camera}=front/detections")]})).await;
        rig.robot.stream(DETECTIONS, MessageKind::Detections, move |_| {
            let found =
                vec![Detection { class: "person".into(), centre: DVec2::splat(centre), size: DVec2::splat(4.0) }];
            SensorMessage::Detections(Detections { stamp_ns: 0, found })
        });
        rig.model.reply_with(judge);
        rig.watch().await;
        pass(3.0).await;
        let faults = rig.engine.status().watch_faults;
        assert_eq!(faults.len(), usize::from(fault.is_some()), "{faults:?}");
        assert_has(faults.concat(), fault.unwrap_or_default());
    }
}

#[tokio::test(start_paused = true)]
async fn sixteen_watches_share_the_close_up_of_a_speck() {
    let (rig, camera, scene) = still_scene(json!({"watch.conditions": vec![VISITOR; 15]}), judge, VISITOR).await;
    camera.show(frame_of(&with_speck(&scene, (1500, 700))));
    pass(70.0).await;
    assert_eq!((checked_pictures(&rig.model.last()).len(), rig.watch_status().cameras[0].interval_s), (2, 2.0));
}

#[tokio::test(start_paused = true)]
async fn a_clock_in_the_picture_hides_no_speck() {
    let (rig, camera, scene) = still_scene(json!({}), judge, VISITOR).await;
    let came = rig.clock.now() + std::time::Duration::from_secs(100);
    camera.show_each(move |number, now| {
        let mut picture = if now >= came { with_speck(&scene, (1500, 700)) } else { scene.clone() };
        imageops::replace(&mut picture, &wall(80, 24, number / 4), 20, 20);
        frame_of(&picture)
    });
    pass(112.0).await;
    assert_eq!(rig.alert_kinds(), ["triggered"]);
}

#[tokio::test(start_paused = true)]
async fn a_plain_model_is_shown_no_close_up_for_something_that_is_missing() {
    let (rig, camera, scene) = still_scene(json!({}), plain_judge, "the extinguisher is missing").await;
    camera.show(frame_of(&with_speck(&scene, (1500, 700))));
    pass(5.0).await;
    assert!(
        rig.watch_status().clear && rig.model.requests.lock().iter().all(|seen| !seen.text().contains("close-up of"))
    );
}

/// A panning camera with a speck in these visits, and a detector that finds it a tenth of a second late.
fn camera_with_detector(rig: &Rig, visits: &[Visit]) -> Camera {
    let (wall, visits, robot) = (wall(6400, 480, 0), visits.to_vec(), rig.robot.clone());
    robot.advertise(DETECTIONS, MessageKind::Detections.type_name());
    robot.delay(DETECTIONS, 0.1);
    let camera = robot.camera(FRONT, solid(RED));
    camera.show_each(move |_, now| {
        let time = now.since(START).as_secs_f64();
        let view = imageops::crop_imm(&wall, (time * 200.0) as u32 % 5760, 0, 640, 480).to_image();
        let visit = visits.iter().find(|visit| (visit.from..visit.to).contains(&time));
        let place = visit.map(|visit| (600 - ((time - visit.from) * 200.0) as u32 % 600, 300));
        let detection = |(x, y): (u32, u32)| Detection {
            class: "person".into(),
            centre: DVec2::new(f64::from(x) + 1.5, f64::from(y) + 4.0),
            size: DVec2::new(3.0, 8.0),
        };
        let found = place.map(detection).into_iter().collect();
        robot.publish(DETECTIONS, SensorMessage::Detections(Detections { stamp_ns: now.as_nanos(), found }), 1);
        let frame = frame_of(&place.map_or_else(|| view.clone(), |place| with_speck(&view, place)));
        Frame { header: Header { stamp_ns: now.as_nanos(), frame_id: String::new() }, ..frame }
    });
    camera
}

#[tokio::test(start_paused = true)]
async fn a_new_detection_goes_first_and_a_lasting_one_is_one_alert() {
    let rig = Rig::start(json!({"watch.detections": ["front/image_raw=front/detections"]})).await;
    let visits =
        [(80.3, 1.0), (101.7, 1.0), (120.0, 20.0)].map(|(from, length)| Visit { camera: 0, from, to: from + length });
    rig.moving_cameras(3, (64, 48), &[]);
    camera_with_detector(&rig, &visits);
    rig.model.reply_with(|seen| judge(seen).after(1.0));
    rig.watch().await;
    pass(160.0).await;
    rig.expect(&["triggered", "cleared"].repeat(3)).await;
    let alerts = rig.alerts();
    for (alert, visit) in alerts.iter().filter(|alert| alert.kind == AlertKind::Triggered).zip(visits) {
        assert!((visit.from..visit.from + 3.0).contains(&seconds(alert.time)), "{}", rig.story());
    }
    assert!(seconds(alerts[5].time) > 140.0, "{}", rig.story());
}

#[tokio::test(start_paused = true)]
async fn a_dead_or_chatty_detector_costs_the_sweep_nothing() {
    for is_chatty in [false, true] {
        let rig = Rig::start(json!({"watch.detections": ["cam0/image_raw=front/detections"]})).await;
        let now = rig.clock.now().since(START).as_secs_f64();
        let shifted = |visit: Visit| Visit { from: visit.from + now, to: visit.to + now, ..visit };
        let visits: Vec<_> = Visit::schedule(12, 4, 4.0, 15.0).into_iter().map(shifted).collect();
        let cameras = rig.moving_cameras(4, (64, 48), &visits);
        if is_chatty {
            rig.robot.stream(DETECTIONS, MessageKind::Detections, |now| {
                let found = vec![Detection {
                    class: now.as_nanos().to_string(),
                    centre: DVec2::splat(20.0),
                    size: DVec2::splat(4.0),
                }];
                SensorMessage::Detections(Detections { stamp_ns: 0, found })
            });
        }
        rig.model.reply_with(|seen| judge(seen).after(1.0));
        rig.watch().await;
        pass(210.0).await;
        assert!(visits.iter().all(|visit| visit.alert(&rig.alerts()).is_some()), "{}", rig.story());
        assert!(!rig.alert_kinds().contains(&"blind"), "{}", rig.story());
        assert_eq!(rig.engine.status().watch_faults.len(), usize::from(!is_chatty));
        cameras.iter().for_each(Camera::hang);
    }
}
