//! One incident is one alert, with the thing boxed and placed. `for_s` and `hours` say how long and when.

use std::sync::Arc;

use glam::{DQuat, DVec3};
use image::{Rgb, RgbImage};
use jiff::tz::TimeZone;
use lookout::clock::Time;
use lookout::events::Alert;
use lookout::sensors::{Calibration, MessageKind, SensorMessage};
use parking_lot::Mutex;
use serde_json::json;

use crate::support::*;

const SIZE: (u32, u32) = (96, 72);
const FOCAL: f64 = 80.0;
const WALL_M: f64 = 6.0;
const WORKER_M: f64 = 3.0;

/// A robot that turns on the spot at (10, 20), in a round room.
/// Workers stand 3 m from it, at these bearings in degrees.
#[derive(Clone, Default)]
struct Room(Arc<Mutex<Layout>>);

#[derive(Default)]
struct Layout {
    workers: Vec<f64>,
    yaw_deg: f64,
}

impl Room {
    async fn watched(has_depth: bool, model: fn(&Seen) -> Scripted) -> (Rig, Self) {
        Self::watched_by(Rig::start(json!({"watch.calls_per_hour": 10_000})).await, has_depth, model).await
    }

    async fn watched_by(rig: Rig, has_depth: bool, model: fn(&Seen) -> Scripted) -> (Rig, Self) {
        let room = Self::around(&rig, has_depth, model);
        rig.watch().await;
        until("the first verdict", || rig.watch_status().clear).await;
        (rig, room)
    }

    fn around(rig: &Rig, has_depth: bool, model: fn(&Seen) -> Scripted) -> Self {
        let room = Self::default();
        rig.robot.mount(&[("eye_optical", DVec3::Z, optical(0.0, 0.0, 0.0))]);
        let for_tf = room.clone();
        rig.robot.drive("map", "base_link", move |_| {
            (DVec3::new(10.0, 20.0, 0.0), DQuat::from_rotation_z(for_tf.0.lock().yaw_deg.to_radians()))
        });
        let for_colour = room.clone();
        rig.robot.camera("/rs/color/image_raw", solid(RED)).show_each(move |_, _| {
            let picture = RgbImage::from_fn(SIZE.0, SIZE.1, |x, y| Rgb(for_colour.cast(x, y).0));
            in_frame("eye_optical", frame_of(&picture))
        });
        if has_depth {
            let info = Calibration {
                frame_id: "eye_optical".into(),
                size: SIZE,
                raw: [FOCAL, FOCAL, 47.5, 35.5],
                ..Default::default()
            };
            rig.robot.stream("/rs/color/camera_info", MessageKind::CameraInfo, move |_| {
                SensorMessage::Calibration(info.clone())
            });
            let for_depth = room.clone();
            rig.robot.camera("/rs/aligned_depth_to_color/image_raw", solid(RED)).show_each(move |_, _| {
                let metres = (0..SIZE.0 * SIZE.1).map(|index| for_depth.cast(index % SIZE.0, index / SIZE.0).1 as f32);
                in_frame("eye_optical", raw("32FC1", SIZE.0, SIZE.1, metres.flat_map(f32::to_le_bytes).collect()))
            });
        }
        rig.model.reply_with(move |seen| model(seen).after(0.3));
        room
    }

    /// The colour and the depth at a pixel.
    fn cast(&self, x: u32, y: u32) -> (Colour, f64) {
        let layout = self.0.lock();
        let off_axis = ((47.5 - f64::from(x)) / FOCAL).atan();
        let bearing = layout.yaw_deg + off_axis.to_degrees();
        if (20..56).contains(&y) && layout.workers.iter().any(|worker| (worker - bearing).abs() < 5.0) {
            return (GREEN, WORKER_M * off_axis.cos());
        }
        let stripe = (bearing / 8.0).floor() as i32 as u32;
        ([90 + random(stripe, 0, 160) as u8, 60, random(stripe, 1, 255) as u8], WALL_M * off_axis.cos())
    }

    async fn place_workers(&self, workers: &[f64]) {
        self.0.lock().workers = workers.to_vec();
        pass(4.0).await;
    }

    /// Turns at 20° a second, and then stands for a while.
    async fn turn_to(&self, yaw_deg: f64) {
        let step = (yaw_deg - self.0.lock().yaw_deg).signum();
        while self.0.lock().yaw_deg != yaw_deg {
            self.0.lock().yaw_deg += step;
            pass(0.05).await;
        }
        pass(4.0).await;
    }
}

fn place_of(alert: &Alert) -> (f64, f64) {
    let mark = alert.evidence[0].mark.as_ref().unwrap();
    assert_eq!(mark.frame.as_deref(), Some("map"));
    mark.point_m.map(|[x, y, _]| (x, y)).unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_alert_has_the_thing_boxed_and_its_place_on_the_map() {
    let (rig, room) = Room::watched(true, judge).await;
    room.turn_to(90.0).await;
    room.place_workers(&[105.0]).await;
    let alert = rig.expect(&["triggered"]).await;
    let (x, y) = place_of(&alert);
    assert!((x - 9.224).abs() < 0.05 && (y - 22.898).abs() < 0.05, "{x} {y}");
    assert_eq!(alert.describe_place().unwrap(), "at 9.2, 22.9 in map");

    let image = rig.alert_picture(&alert);
    let [left, top, ..] = alert.evidence[0].mark.as_ref().unwrap().r#box.unwrap();
    assert_eq!(image.get_pixel((left * 0.096) as u32 - 4, (top * 0.072) as u32 + 10).0, [255, 0, 255]);
}

#[tokio::test(start_paused = true)]
async fn an_alert_from_outside_is_forgotten_with_the_place_of_its_thing_and_so_are_its_repeated_words() {
    let home = Home::new();
    let site = home.site_file("places:\n  bench: {x: 13, y: 20}\n  door: {x: 7, y: 20}\n");
    let rig = Rig::build(json!({"site.file": site}), Some(&home), |builder| builder).await;
    let (rig, room) = Room::watched_by(rig, true, judge).await;
    room.place_workers(&[0.0]).await;
    rig.expect(&["triggered"]).await;
    // Only the newest two entries are listed with their pictures, so the alert will be there in words alone.
    room.turn_to(180.0).await;
    for label in ["a spill", "a pallet"] {
        rig.call(json!({}), "point_at", json!({"label": label, "x": 500, "y": 500})).await;
    }
    until("the journal", || rig.stores(b"a pallet")).await;
    assert_has(rig.engine.tools("").call("read_journal", &json!({})).await.content.text, "alert triggered");
    until("the listing", || rig.stores(b"alert triggered")).await;

    for (place, is_kept) in [("door", true), ("bench", false)] {
        rig.forget_place(place).await;
        assert_eq!((rig.stores(b"alert triggered"), rig.stores(b"a pallet")), (is_kept, true), "{place}");
    }
}

#[tokio::test(start_paused = true)]
async fn looking_away_and_back_is_no_new_incident() {
    for (has_depth, model) in [(true, judge as fn(&Seen) -> Scripted), (false, plain_judge)] {
        let (rig, room) = Room::watched(has_depth, model).await;
        room.place_workers(&[5.0]).await;
        for yaw_deg in [120.0, 0.0, -100.0, 10.0] {
            room.turn_to(yaw_deg).await;
            assert_eq!(rig.alert_kinds(), ["triggered"], "{}", rig.story());
            assert_eq!(rig.watch_status().clear, yaw_deg.abs() > 90.0);
        }

        // Another place is another incident, and both end only when the robot has seen that they are over.
        room.place_workers(&[5.0, 120.0]).await;
        room.turn_to(120.0).await;
        room.place_workers(&[]).await;
        assert_eq!(rig.alert_kinds(), ["triggered", "triggered"]);
        room.turn_to(0.0).await;
        room.place_workers(&[5.0]).await;
        assert_eq!(rig.alert_kinds(), ["triggered", "triggered", "cleared", "triggered"]);
        rig.engine.stop().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_does_not_clear_an_incident_that_is_out_of_view() {
    let home = Home::new();
    let start = || Rig::build(json!({"watch.calls_per_hour": 10_000}), Some(&home), |builder| builder);
    let (mut rig, room) = Room::watched_by(start().await, true, judge).await;
    room.place_workers(&[120.0]).await;
    room.turn_to(120.0).await;
    room.turn_to(0.0).await;
    rig.expect(&["triggered"]).await;
    for _ in 0..2 {
        rig.engine.stop().await;
        rig = start().await;
        Room::around(&rig, true, judge).place_workers(&[120.0]).await;
        pass(130.0).await;
        assert_eq!(rig.alert_kinds(), ["resumed"]);
    }
    pass(90.0).await;
    rig.expect(&["resumed", "cleared"]).await;
}

#[tokio::test(start_paused = true)]
async fn one_who_steps_into_an_empty_view_is_new_and_one_out_of_view_is_forgotten() {
    let (rig, room) = Room::watched(false, plain_judge).await;
    room.place_workers(&[0.0]).await;
    room.turn_to(100.0).await;
    room.place_workers(&[]).await;
    // From here the first worker's place is at the edge of the picture, so its being empty proves nothing.
    room.turn_to(45.0).await;
    room.place_workers(&[45.0]).await;
    assert_eq!(rig.alert_kinds(), ["triggered", "triggered"]);
    room.turn_to(180.0).await;
    pass(280.0).await;
    assert_eq!(rig.alert_kinds(), ["triggered", "triggered"]);
    rig.expect(&["triggered", "triggered", "cleared"]).await;
}

#[tokio::test(start_paused = true)]
async fn two_yeses_in_a_row_that_lie_far_apart_are_two_incidents() {
    let (rig, room) = Room::watched(true, judge).await;
    room.place_workers(&[0.0, 180.0]).await;
    room.place_workers(&[2.0, 180.0]).await;
    // It has just been seen to move, so the next frame follows a second later.
    room.0.lock().workers[0] = 4.0;
    pass(0.3).await;
    room.0.lock().yaw_deg = 180.0;
    pass(4.0).await;
    assert_eq!(rig.alert_kinds(), ["triggered", "triggered"]);
}

#[tokio::test(start_paused = true)]
async fn a_lens_that_is_covered_before_for_s_has_passed_costs_no_calls() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    rig.model.reply_with(judge);
    camera.show(solid(GREEN));
    rig.answer(json!({"watch": VISITOR, "for_s": 5})).await;
    camera.show(solid([2; 3]));
    pass(100.0).await;
    assert!(rig.model.count() < 8 && rig.alert_kinds() == ["blind"], "{}", rig.model.count());
}

#[tokio::test(start_paused = true)]
async fn a_yes_that_comes_just_after_the_hours_does_not_swallow_the_next_days_alert() {
    let (rig, camera) = Rig::with_camera(json!({"watch.frames_per_call": 1})).await;
    rig.model.reply_with(|seen| judge(seen).after(4.0));
    // It is off for one minute of the day.
    rig.answer(json!({"watch": VISITOR, "hours": format!("{}-{}", local_time_after(2), local_time_after(1))})).await;
    pass(58.0 - rig.clock.now().since(START).as_secs_f64()).await;
    camera.show(solid(GREEN));
    assert!(seconds(rig.expect(&["triggered"]).await.time) > 60.0);
    assert!(seconds(rig.expect(&["triggered"; 2]).await.time) > 120.0);
}

#[tokio::test(start_paused = true)]
async fn blind_time_does_not_count_towards_for_s() {
    // The slower model's yes comes only after the camera has been lost.
    for model_s in [0.0, 6.0] {
        let (rig, camera) = Rig::with_camera(json!({"watch.frames_per_call": 1})).await;
        rig.model.reply_with(move |seen| judge(seen).after(model_s));
        camera.show(solid(GREEN));
        rig.answer(json!({"watch": VISITOR, "for_s": 30})).await;
        pass(3.0).await;
        camera.hang();
        pass(60.0).await;
        camera.resume();
        pass(25.0).await;
        assert_eq!(rig.alert_kinds(), ["blind", "resumed"]);
        rig.expect(&["blind", "resumed", "triggered"]).await;
    }
}

fn local_time_after(minutes: u64) -> String {
    let time: Time = START + std::time::Duration::from_secs(minutes * 60);
    time.as_timestamp().to_zoned_datetime(TimeZone::system()).strftime("%H:%M").to_string()
}

#[tokio::test(start_paused = true)]
async fn for_s_passes_over_a_brief_visit_but_is_not_clear_during_it() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    rig.model.reply_with(judge);
    let answer = rig.answer(json!({"watch": VISITOR, "for_s": 5})).await;
    assert_has(answer.text, "once the condition has held for 5 s");
    for (colour, seconds) in [(GREEN, 4.0), (RED, 2.0), (GREEN, 4.0), (RED, 4.0)] {
        camera.show(solid(colour));
        pass(seconds).await;
        assert_eq!((rig.watch_status().clear, rig.alerts().len()), (colour == RED, 0));
    }
    let came = rig.clock.now().since(START).as_secs_f64();
    camera.show(solid(GREEN));
    assert!((5.0..6.0).contains(&(seconds(rig.expect(&["triggered"]).await.time) - came)));
}

#[tokio::test(start_paused = true)]
async fn outside_its_hours_a_watch_makes_no_check_wakes_nobody_and_is_not_clear() {
    let (rig, camera) = Rig::with_camera(json!({"watch.frames_per_call": 1})).await;
    rig.model.reply_with(judge);
    let answer = rig
        .answer(json!({"watch": VISITOR, "hours": format!("{}-{}", local_time_after(1), local_time_after(2))}))
        .await;
    assert_has(answer.text, "so not now");
    camera.show(solid(GREEN));
    pass(30.0).await;
    camera.show(solid(RED));
    assert_eq!((rig.model.count(), rig.watch_status().off, rig.watch_status().clear), (0, true, false));
    pass(35.0).await;
    assert!(rig.watch_status().clear);
    pass(57.0).await;
    assert!(!rig.watch_status().clear);
    camera.hang();
    pass(20.0).await;
    assert!(rig.alerts().is_empty() && rig.watch_status().blind.is_none());
    assert!(rig.watch_status().cameras[0].coverage > 0.95);
}

#[tokio::test(start_paused = true)]
async fn a_condition_that_speaks_of_time_gets_a_word_and_bad_hours_are_refused() {
    let (rig, _camera) = Rig::with_camera(json!({})).await;
    assert_has(
        rig.answer(json!({"watch": "Stood for 5 s in hall B, after 22:00"})).await.text,
        "give it in for_s and hours",
    );
    assert_has(rig.error(json!({"watch": VISITOR, "hours": "10pm-6am"})).await, "as in 22:00-06:00");
    assert_has(rig.error(json!({"for_s": 5})).await, "only a watch takes");
}
