//! The memory, and finding things in it.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use glam::{DQuat, DVec3};
use image::{Rgb, RgbImage, imageops};
use lookout::engine::ToolOutput;
use serde_json::{Value, json};

use crate::support::*;

/// A lap takes this long, at a metre a second.
const LAP_S: f64 = 30.0;

async fn start(home: &Home, mut parameters: Value) -> Rig {
    for (name, default) in [("memory.max_mb", json!(50)), ("memory.model", json!("colours"))] {
        parameters.as_object_mut().unwrap().entry(name).or_insert(default);
    }
    Rig::build(parameters, Some(home), |builder| builder.embedder(Arc::new(ColourEmbedder))).await
}

/// Drives laps past a wall of grey blocks, looking at it. No lap is quite like another. A blue box
/// stands at 10 m, and in the second lap only, a green one at 20 m.
fn patrol(rig: &Rig, top: &'static str) -> Camera {
    let position = |seconds: f64| (seconds + random((seconds / LAP_S) as u32, 7, 99) as f64 / 100.0) % LAP_S;
    rig.robot.drive(top, "base_link", move |seconds| (DVec3::X * position(seconds), DQuat::IDENTITY));
    let mut wall =
        RgbImage::from_fn(LAP_S as u32 * 40 + 128, 96, |x, y| Rgb([60 + random(x / 16 * 8 + y / 16, 1, 160) as u8; 3]));
    imageops::replace(&mut wall, &RgbImage::from_pixel(24, 24, Rgb(BLUE)), 10 * 40 + 52, 40);
    let mut second = wall.clone();
    imageops::replace(&mut second, &RgbImage::from_pixel(12, 12, Rgb(GREEN)), 20 * 40 + 58, 40);
    let camera = rig.robot.camera(FRONT, solid(RED));
    camera.show_each(move |_, time| {
        let seconds = time.since(START).as_secs_f64();
        let wall = if (LAP_S..LAP_S * 2.0).contains(&seconds) { &second } else { &wall };
        frame_of(&imageops::crop_imm(wall, (position(seconds) * 40.0) as u32, 0, 128, 96).to_image())
    });
    camera
}

async fn find(rig: &Rig, arguments: Value) -> (Value, ToolOutput) {
    let output = rig.engine.tools("").call("find", &arguments).await;
    (serde_json::from_str(&output.content.text).expect(&output.content.text), output)
}

fn keyframes(rig: &Rig) -> usize {
    rig.engine.status().memory.unwrap().keyframes
}

async fn stop(rig: Rig, camera: Camera) {
    camera.unplug();
    until("the index", || rig.engine.status().memory.unwrap().indexed.is_none_or(|count| count == keyframes(&rig)))
        .await;
    rig.engine.stop().await;
}

fn bytes_on_disk(rig: &Rig) -> u64 {
    let files = rig.folder.read_dir().unwrap().map(Result::unwrap);
    files
        .filter(|file| file.file_name().to_string_lossy().starts_with("memory"))
        .map(|file| file.metadata().unwrap().len())
        .sum()
}

#[tokio::test(start_paused = true)]
async fn a_keyframe_is_not_stored_with_the_pose_from_before_late_tf() {
    let home = Home::new();
    let rig = start(&home, json!({})).await;
    let has_moved = |seconds: f64| seconds >= 5.0;
    rig.robot.drive("map", "base_link", move |seconds| (DVec3::X * f64::from(has_moved(seconds)), DQuat::IDENTITY));
    rig.robot.delay("/tf", 0.45);
    let camera = rig.robot.camera(FRONT, solid(RED));
    camera.show_each(move |_, time| solid(if has_moved(seconds(time.as_timestamp()) - 0.15) { BLUE } else { RED }));
    pass(8.0).await;
    stop(rig, camera).await;

    let (result, _) = find(&start(&home, json!({})).await, json!({"text": "blue"})).await;
    assert_eq!(result["results"][0]["robot_at"]["x"], 1.0, "{result}");
}

#[tokio::test(start_paused = true)]
async fn a_frame_that_was_in_doubt_is_still_so_after_a_restart() {
    let home = Home::new();
    let rig = start(&home, json!({})).await;
    let yuyv = [100, 190, 100, 90].repeat(32 * 48);
    let camera = rig.robot.camera(FRONT, raw("uyvy", 64, 48, yuyv));
    until("a keyframe", || keyframes(&rig) > 0).await;
    let doubt = rig.engine.status().cameras[0].doubt.clone().unwrap();
    stop(rig, camera).await;

    let rig = start(&home, json!({})).await;
    let output = rig.engine.tools("").call("find", &json!({"text": "blue"})).await;
    assert_has(output.content.text, &format!("the result is withheld, as {doubt}"));
}

#[tokio::test(start_paused = true)]
async fn what_was_seen_is_found_after_a_restart_with_when_and_where() {
    let home = Home::new();
    let rig = start(&home, json!({})).await;
    let camera = patrol(&rig, "map");
    pass(LAP_S).await;
    stop(rig, camera).await;
    pass(7200.0).await;

    let rig = start(&home, json!({})).await;
    let (result, output) = find(&rig, json!({"text": "a blue box", "count": 2})).await;
    let best = &output.evidence[0];
    let pose = best.pose.as_ref().unwrap();
    assert!(
        (pose.x - 10.0).abs() < 1.6 && pose.frame == "map" && (seconds(best.time.unwrap()) - pose.x).abs() < 1.1,
        "{result}"
    );
    assert!(best.age_s.unwrap() > 7200.0 && best.searched_for.as_deref() == Some("a blue box"));
    assert_has(&best.caption, "from memory");
    assert_has(&result["note"], "not sightings");

    let session = rig.engine.tools("");
    let zoomed =
        session.call("zoom", &json!({"left": 0, "top": 400, "right": 1000, "bottom": 700, "image": best.id})).await;
    assert_eq!((zoomed.evidence[0].time, &zoomed.evidence[0].pose), (best.time, &best.pose));
    assert!(pixels_of(&zoomed.content.artifact.images[0]).pixels().any(|pixel| pixel.0[2] > 200 && pixel.0[0] < 50));
    assert_has(
        session.call("measure_distance", &json!({"x": 500, "y": 500})).await.content.text,
        "no range data was kept",
    );

    let (_, output) = find(&rig, json!({"x": 25, "y": 0, "radius_m": 1.5, "count": 8})).await;
    assert!(
        output.evidence.len() == 3
            && output.evidence.iter().all(|seen| (seen.pose.as_ref().unwrap().x - 25.0).abs() <= 1.5)
    );
    assert_eq!(find(&rig, json!({"from": "1h"})).await.0["results"], json!([]));
    assert_eq!(find(&rig, json!({"to": "1h", "camera": FRONT})).await.1.evidence.len(), 4);
    for file in rig.folder.read_dir().unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o077, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_dropped_while_there_is_room_and_sightings_come_in_order() {
    let home = Home::new();
    let rig = start(&home, json!({"memory.index_share": 1})).await;
    patrol(&rig, "map");
    pass(LAP_S * 4.0).await;
    assert!(keyframes(&rig) >= 118, "{}", keyframes(&rig));

    let laps = async |text: &str, order: &str| {
        let (result, output) = find(&rig, json!({"text": text, "order": order, "count": 8})).await;
        let times: Vec<_> = output.evidence.iter().map(|seen| seconds(seen.time.unwrap())).collect();
        let (likely, beyond): (Vec<f64>, Vec<f64>) =
            times.iter().partition(|time| if order == "latest" { **time <= times[0] } else { **time >= times[0] });
        assert_eq!(beyond, times[likely.len()..], "weaker matches come last");
        assert!((1..=4).contains(&beyond.len()), "{result}");
        let mut laps: Vec<_> = likely.iter().map(|time| (time / LAP_S) as u32).collect();
        laps.dedup();
        laps.truncate(3);
        (result["most_alike_at"].as_array().unwrap().len(), laps)
    };
    assert_eq!(laps("blue", "latest").await, (4, vec![3, 2, 1]));
    assert_eq!(laps("blue", "earliest").await, (4, vec![0, 1, 2]));
    assert_eq!(laps("green", "latest").await, (1, vec![1]));
    let (_, output) = find(&rig, json!({"text": "blue", "from": "110", "to": "100"})).await;
    assert!(output.evidence.iter().all(|seen| (100.0..=110.0).contains(&seen.age_s.unwrap())));

    let minute = (START + std::time::Duration::from_secs(60)).as_timestamp();
    let (_, output) = find(&rig, json!({"from": minute, "to": minute})).await;
    assert_eq!(output.evidence.iter().filter(|seen| (60.0..=120.0).contains(&seconds(seen.time.unwrap()))).count(), 4);

    let result = rig.call(json!({}), "look_back", json!({"seconds": 110, "until": 90})).await;
    let ages = result["frames"].as_array().unwrap().iter().map(|frame| frame["age_s"].as_f64().unwrap());
    assert_eq!(ages.filter(|age| (90.0..=111.0).contains(age)).count(), 4, "{result}");
}

#[tokio::test(start_paused = true)]
async fn a_full_memory_is_thinned_evenly_within_the_limit() {
    let home = Home::new();
    let rig = start(&home, json!({"memory.max_mb": 2, "memory.model": "", "history.seconds": 0})).await;
    let camera = rig.robot.camera(FRONT, solid(RED));
    camera.set_rate(1.0);
    camera.show_each(|number, _| frame_of(&with_noise(&wall(160, 120, number), 40, number)));
    for _ in 0..1000 {
        pass(1.0).await;
        assert!(bytes_on_disk(&rig) <= 2_000_000);
    }
    let (result, output) = find(&rig, json!({"text": "anything", "count": 11})).await;
    assert_has(&result["not_ranked"], "memory.model");
    let ages: Vec<_> = output.evidence.iter().map(|seen| seen.age_s.unwrap()).collect();
    assert!(ages[0] < 2.0 && ages[10] > 998.0 && keyframes(&rig) < 400, "{ages:?}");
    assert!(ages.windows(2).all(|pair| (60.0..150.0).contains(&(pair[1] - pair[0]))), "{ages:?}");
}

#[tokio::test(start_paused = true)]
async fn without_a_memory_or_a_model_find_says_what_it_cannot_do() {
    let (rig, _camera) = Rig::with_camera(json!({})).await;
    pass(200.0).await;
    assert_has(&rig.call(json!({}), "find", json!({"from": "10m", "to": "5m"})).await["not_kept"], "memory.max_mb");
    assert_has(&rig.model.last().descriptions, "It cannot search by description");
}

#[tokio::test(start_paused = true)]
async fn a_later_rule_hides_what_was_stored_before_it_and_deletes_nothing() {
    let home = Home::new();
    let rig = start(&home, json!({})).await;
    let camera = patrol(&rig, "map");
    pass(15.0).await;
    stop(rig, camera).await;

    for (forbidden, has_pictures, has_poses) in
        [("/front/*", false, false), ("/tf", true, false), ("/rear", true, true)]
    {
        let rig = start(&home, json!({"access.forbidden": [forbidden]})).await;
        let (result, output) = find(&rig, json!({"text": "blue"})).await;
        assert_eq!((!output.evidence.is_empty(), keyframes(&rig) > 0), (has_pictures, has_pictures), "{result}");
        assert_eq!(result.to_string().contains("yaw_deg"), has_poses);
        assert_eq!(rig.engine.tools("").call("find", &json!({"camera": FRONT})).await.is_error, !has_pictures);
        rig.engine.stop().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pose_from_odometry_does_not_outlive_its_run() {
    let home = Home::new();
    let rig = start(&home, json!({})).await;
    let camera = patrol(&rig, "odom");
    pass(15.0).await;
    assert_eq!(find(&rig, json!({"x": 10, "y": 0})).await.1.evidence[0].pose.as_ref().unwrap().frame, "odom");
    stop(rig, camera).await;
    let (result, output) = find(&start(&home, json!({})).await, json!({"x": 10, "y": 0})).await;
    assert!(output.evidence.is_empty());
    assert_has(&result["without_a_place"], "have no pose");
}

#[tokio::test(start_paused = true)]
async fn by_default_nothing_is_stored_and_the_history_is_searched() {
    for model in ["", "colours"] {
        let home = Home::new();
        let rig = start(&home, json!({"memory.max_mb": 0, "memory.model": model})).await;
        let camera = rig.robot.camera(FRONT, solid(RED));
        pass(200.0).await;
        assert_eq!(find(&rig, json!({"text": "red"})).await.1.evidence[0].size, (64, 48));
        camera.show(solid(BLUE));
        pass(10.0).await;
        let (result, output) = find(&rig, json!({"text": "blue"})).await;
        assert_eq!(colour_of(&output.content.artifact.images[0]), BLUE);
        assert!(output.evidence.iter().all(|seen| seen.age_s < Some(61.0)), "{result}");
        assert_eq!((result.get("not_ranked").is_some(), bytes_on_disk(&rig)), (model.is_empty(), 0));
        camera.unplug();
    }
}

#[tokio::test(start_paused = true)]
async fn the_result_says_what_is_not_yet_indexed() {
    struct Refusing;
    impl lookout::search::Embedder for Refusing {
        fn embed_picture(&self, _: &lookout::frame::Pixels) -> anyhow::Result<Vec<f32>> {
            anyhow::bail!("out of memory")
        }
        fn embed_text(&self, text: &str) -> anyhow::Result<Vec<f32>> {
            ColourEmbedder.embed_text(text)
        }
    }
    let home = Home::new();
    let rig = start(&home, json!({})).await;
    let camera = patrol(&rig, "map");
    pass(15.0).await;
    stop(rig, camera).await;
    // The embeddings of another model do not count.
    let parameters = json!({"memory.max_mb": 50, "memory.model": "another"});
    let rig = Rig::build(parameters, Some(&home), |builder| builder.embedder(Arc::new(Refusing))).await;
    pass(1.0).await;
    let (result, _) = find(&rig, json!({"text": "blue"})).await;
    assert_has(&result["not_yet_indexed"], &format!("{} keyframes from", keyframes(&rig)));
    assert_has(&result["memory_fault"], "out of memory");
    assert_eq!(result["keyframes_searched"], 0);
}

#[tokio::test(start_paused = true)]
async fn a_damaged_file_is_set_aside_and_a_later_format_is_left_alone() {
    let home = Home::new();
    let rig = start(&home, json!({})).await;
    let path = rig.folder.join("memory.sqlite");
    rig.engine.stop().await;
    drop(rig);
    rusqlite::Connection::open(&path)
        .unwrap()
        .execute_batch("PRAGMA user_version = 3; PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    let later = std::fs::read(&path).unwrap();
    let rig = start(&home, json!({})).await;
    let camera = rig.robot.camera(FRONT, solid(RED));
    assert!(rig.look().await.is_ok());
    assert_has(rig.engine.status().memory.unwrap().fault.unwrap(), "version 3");
    stop(rig, camera).await;
    assert!(std::fs::read(&path).unwrap() == later);

    std::fs::write(&path, [7; 8192]).unwrap();
    let rig = start(&home, json!({})).await;
    rig.robot.camera(FRONT, solid(RED));
    until("a keyframe", || keyframes(&rig) == 1).await;
    assert_has(rig.engine.status().memory.unwrap().fault.unwrap(), "set aside as");
}

#[tokio::test(start_paused = true)]
async fn a_slow_change_does_not_erase_how_the_place_looked_before() {
    let home = Home::new();
    let rig = start(&home, json!({"memory.model": ""})).await;
    rig.robot.drive("map", "base_link", |seconds| (DVec3::X * 0.1 * ((seconds / 30.0).floor() % 2.0), DQuat::IDENTITY));
    rig.robot.camera(FRONT, solid(RED)).show_each(|_, time| {
        let mut floor = RgbImage::from_pixel(128, 96, Rgb([128; 3]));
        let spill = 8 + (time.since(START).as_secs() / 30) as u32 * 2;
        imageops::replace(&mut floor, &RgbImage::from_pixel(spill, spill, Rgb(BLUE)), 10, 10);
        frame_of(&floor)
    });
    pass(600.0).await;
    let (result, output) = find(&rig, json!({"to": "9m", "count": 1})).await;
    assert!(output.evidence[0].age_s.unwrap() > 450.0, "{result}");
}

#[tokio::test(start_paused = true)]
async fn what_is_dated_after_now_has_no_age() {
    let home = Home::new();
    let rig = start(&home, json!({})).await;
    let camera = patrol(&rig, "map");
    pass(5.0).await;
    let file = rig.folder.join("memory.sqlite");
    stop(rig, camera).await;
    let set_date_back = "UPDATE keyframes SET time_ns = time_ns + 86400000000000";
    rusqlite::Connection::open(file).unwrap().execute(set_date_back, []).unwrap();

    let (result, output) = find(&start(&home, json!({})).await, json!({"count": 1})).await;
    assert_eq!((output.evidence[0].age_s, &result["results"][0]["age_s"]), (None, &json!("unknown")));
    assert_has(&output.evidence[0].caption, "of unknown age");
}

#[tokio::test(start_paused = true)]
async fn a_file_that_cannot_be_opened_at_the_start_is_tried_again() {
    let home = Home::new();
    let obstacle = home.0.join("lookout/domain0/lookout/memory.sqlite");
    std::fs::create_dir_all(&obstacle).unwrap();
    let rig = start(&home, json!({})).await;
    rig.robot.camera(FRONT, solid(BLUE));
    pass(20.0).await;
    assert_has(rig.engine.status().memory.unwrap().fault.unwrap(), "cannot use the memory");

    std::fs::remove_dir(&obstacle).unwrap();
    until("a keyframe to be indexed", || rig.engine.status().memory.unwrap().indexed == Some(1)).await;
    assert_eq!(rig.engine.status().memory.unwrap().fault, None);
}
