//! Looking back by change.

use image::{Rgb, RgbImage};
use serde_json::{Value, json};

use crate::support::*;

/// A noisy camera on a still wall, with a visitor in these intervals of seconds from now.
async fn still_room(parameters: Value, visits: &[(f64, f64)]) -> (Rig, Camera) {
    let (rig, camera) = Rig::with_camera(parameters).await;
    let start = rig.clock.now();
    let visits = visits.to_vec();
    let room = RgbImage::from_pixel(80, 60, Rgb([130, 120, 110]));
    let frames =
        [room.clone(), visited(room)].map(|scene| [0, 1, 2, 3, 4].map(|seed| frame_of(&with_noise(&scene, 2, seed))));
    camera.show_each(move |number, time| {
        let is_visited = visits.iter().any(|(from, to)| (*from..*to).contains(&time.since(start).as_secs_f64()));
        frames[usize::from(is_visited)][number as usize % 5].clone()
    });
    (rig, camera)
}

/// The result, and the ages of the frames that show the visitor.
async fn look_back(rig: &Rig, arguments: Value) -> (Value, Vec<f64>) {
    let output = rig.engine.tools("").call("look_back", &arguments).await;
    let seen =
        output.content.artifact.images.iter().zip(&output.evidence).filter(|(image, _)| find_visitor(image).is_some());
    let ages = seen.map(|(_, evidence)| evidence.age_s.unwrap()).collect();
    (serde_json::from_str(&output.content.text).expect(&output.content.text), ages)
}

fn intervals(list: &Value) -> Vec<[i64; 2]> {
    let list: Vec<[f64; 2]> = serde_json::from_value(list.clone()).unwrap();
    list.into_iter().map(|interval| interval.map(|age| age.round() as i64)).collect()
}

#[tokio::test(start_paused = true)]
async fn a_visit_of_one_second_is_always_among_the_frames() {
    for (number, start) in [71.0, 80.13, 95.26, 110.38, 127.5].into_iter().enumerate() {
        // With room for only a few frames, too.
        let parameters = json!({"history.max_mb": if number % 2 == 0 { 256.0 } else { 0.075 }});
        let (rig, camera) = still_room(parameters, &[(start, start + 1.0)]).await;
        pass(130.0).await;
        for frames in [1, 4] {
            let (result, ages) = look_back(&rig, json!({"seconds": 60, "frames": frames})).await;
            assert!(ages.len() == 1 && (start..start + 1.0).contains(&(130.0 - ages[0] + 0.01)), "{start}: {result}");
        }
        camera.unplug();
    }
}

#[tokio::test(start_paused = true)]
async fn the_result_says_when_nothing_changed_and_when_nothing_was_seen() {
    let (rig, camera) = still_room(json!({}), &[(30.0, 32.0), (50.0, 51.0)]).await;
    pass(60.0).await;
    camera.hang();
    pass(10.0).await;
    camera.resume();
    pass(10.0).await;

    let (result, ages) = look_back(&rig, json!({"seconds": 55, "frames": 2})).await;
    assert_eq!(ages.iter().map(|age| age.round()).collect::<Vec<_>>(), [50.0, 30.0], "{result}");
    assert_eq!(intervals(&result["unchanged_s_ago"]), [[55, 50], [50, 48], [48, 30], [29, 20], [10, 0]]);
    assert_eq!(intervals(&result["not_seen_s_ago"]), [[20, 10]]);
    assert_has(&result["changes_not_shown"], "2;");

    let (result, ages) = look_back(&rig, json!({"seconds": 45, "until": 35})).await;
    assert_eq!((ages.len(), intervals(&result["unchanged_s_ago"])), (0, vec![[45, 35]]));
    assert_eq!(look_back(&rig, json!({"seconds": 49, "until": 49})).await.1.len(), 1);

    let (result, _) = look_back(&rig, json!({"seconds": 1e300})).await;
    assert_eq!(intervals(&result["not_seen_s_ago"])[0][1], 60);
}

#[tokio::test(start_paused = true)]
async fn a_still_scene_keeps_almost_nothing() {
    let (rig, _) = still_room(json!({}), &[]).await;
    pass(100.0).await;
    assert_eq!(rig.engine.cameras().past(None).unwrap().len(), 1);
    let (result, _) = look_back(&rig, json!({"seconds": 60})).await;
    assert_eq!((result["frames"].as_array().unwrap().len(), intervals(&result["unchanged_s_ago"])), (1, vec![[60, 0]]));
}

#[tokio::test(start_paused = true)]
async fn a_moving_cameras_frames_are_spread_out() {
    let rig = Rig::start(json!({})).await;
    rig.moving_cameras(1, (64, 48), &[]);
    pass(50.0).await;
    let (result, _) = look_back(&rig, json!({"seconds": 40})).await;
    let ages: Vec<_> =
        result["frames"].as_array().unwrap().iter().map(|frame| frame["age_s"].as_f64().unwrap()).collect();
    assert!(ages.len() == 4 && ages[0] > 38.0 && ages.windows(2).all(|pair| pair[0] - pair[1] > 7.0), "{result}");
    assert_eq!(result["unchanged_s_ago"], json!([]));
}

#[tokio::test(start_paused = true)]
async fn the_past_has_true_ages_after_the_camera_has_died() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    until("the camera", || rig.robot.is_subscribed(FRONT)).await;
    for colour in [RED, GREEN, BLUE] {
        camera.show(solid(colour));
        pass(2.0).await;
    }
    camera.unplug();
    pass(3.0).await;

    let result = rig.call(json!({"conversation": "one"}), "look_back", json!({"seconds": 3600, "frames": 3})).await;
    assert_eq!(rig.model.last().colours(), [RED, GREEN, BLUE]);
    let age = |index: usize| result["frames"][index]["age_s"].as_f64().unwrap();
    assert_eq!([age(0) - age(1), age(1) - age(2)].map(f64::round), [2.0, 2.0]);
    assert!(age(2) > 3.0);
    assert_has(&result["note"], "is stale");

    let region = json!({"left": 0, "top": 0, "right": 500, "bottom": 500, "image": result["frames"][1]["image"]});
    rig.call(json!({"conversation": "one"}), "zoom", region).await;
    assert_eq!(rig.model.last().colours(), [GREEN]);
}

#[tokio::test(start_paused = true)]
async fn without_history_there_is_only_the_newest_frame() {
    let (rig, _) = Rig::with_camera(json!({"history.seconds": 0})).await;
    pass(5.0).await;
    let result = rig.call(json!({}), "look_back", json!({"seconds": 30})).await;
    assert_eq!(result["frames"].as_array().unwrap().len(), 1);
    assert!(result["history_reaches_s"].as_f64().unwrap() < 0.2);
    assert_eq!(intervals(&result["not_seen_s_ago"]), [[30, 0]]);
}

#[tokio::test(start_paused = true)]
async fn the_scene_before_the_first_change_is_shown_and_seconds_count_from_the_question() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    for colour in [GREEN, BLUE, GREEN, BLUE] {
        pass(4.0).await;
        camera.show(solid(colour));
    }
    pass(4.0).await;
    let look_back =
        |seconds: f64, until: f64| calling([("look_back", json!({"seconds": seconds, "until": until, "frames": 3}))]);
    rig.model.script([look_back(18.0, 0.0), saying("Done.")]);
    rig.answer(json!({"cameras": []})).await;
    assert_eq!(rig.model.last().colours()[0], RED);

    // The model takes so long that, counted from its call, the interval would have only blue.
    rig.model.script([look_back(6.5, 5.5).after(10.0), saying("Done.")]);
    rig.answer(json!({"cameras": []})).await;
    assert_eq!(rig.model.last().colours().last(), Some(&GREEN));
}
