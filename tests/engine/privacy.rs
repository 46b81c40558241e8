//! Private places, pausing and forgetting.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use glam::{DQuat, DVec3};
use lookout::engine::{ForgetRequest, Task};
use lookout::events::{ErrorCode, Listener, Report};
use lookout::frame::{Frame, Header};
use lookout::llm::Fault;
use lookout::message::Image;
use lookout::sensors::{MessageKind, SensorMessage, StampedTransform};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;

const SITE: &str = "places:
  lab: {polygon: [[8, -2], [10, -2], [10, 2], [8, 2]], private: true}
  hall: {polygon: [[0, -2], [4, -2], [4, 2], [0, 2]]}
";

/// A robot that stands wherever `x` says, and sees a colour.
struct Plant {
    rig: Rig,
    x: Arc<Mutex<f64>>,
    camera: Camera,
}

impl Plant {
    async fn start(home: &Home, mut parameters: Value) -> Self {
        parameters["site.file"] = json!(home.site_file(SITE));
        let rig = Rig::build(parameters, Some(home), |builder| builder).await;
        let x = Arc::new(Mutex::new(1.0));
        let for_tf = x.clone();
        rig.robot.drive("map", "base_link", move |_| (DVec3::X * *for_tf.lock(), DQuat::IDENTITY));
        rig.robot.mount(&[("eye_optical", DVec3::Z, optical(0.0, 0.0, 0.0))]);
        let camera = rig.robot.camera(FRONT, in_frame("eye_optical", solid(BLUE)));
        Self { rig, x, camera }
    }

    async fn go(&self, x: f64, sight: Frame) {
        *self.x.lock() = x;
        self.camera.show(in_frame("eye_optical", sight));
        pass(4.0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn in_a_private_place_questions_and_tools_are_refused_and_a_watch_is_off_and_silent() {
    let home = Home::new();
    let plant = Plant::start(&home, json!({})).await;
    let rig = &plant.rig;
    rig.model.reply_with(judge);
    rig.watch().await;
    until("a verdict", || rig.watch_status().clear).await;
    assert_has(&rig.look().await.unwrap().summary.evidence[0].caption, "in hall");

    plant.go(9.0, solid(GREEN)).await;
    let calls = rig.model.count();
    pass(120.0).await;
    let error = rig.look().await.unwrap_err();
    assert_eq!(error.code, ErrorCode::Private);
    assert_has(error.message, "the robot is in the private place lab");
    assert!(rig.engine.tools("").call("get_image", &json!({})).await.is_error);
    let status = rig.watch_status();
    assert!(status.off && !status.clear && status.blind.is_none());
    assert_eq!((rig.model.count(), rig.alerts().len()), (calls, 0));

    plant.go(1.0, solid(BLUE)).await;
    until("a new verdict", || rig.watch_status().clear).await;
    assert!(rig.alerts().is_empty() && rig.engine.status().private.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_robot_that_is_not_located_counts_as_inside() {
    let home = Home::new();
    let (rig, _camera) = Rig::with_camera(json!({"site.file": home.site_file(SITE)})).await;
    rig.robot.drive("odom", "base_link", |_| (DVec3::X, DQuat::IDENTITY));
    pass(3.0).await;
    assert_eq!(rig.look().await.unwrap_err().code, ErrorCode::Private);
    rig.watch().await;
    pass(120.0).await;
    assert_has(rig.watch_status().private.unwrap(), "position is unknown");
    assert!(rig.engine.status().unlocated && !rig.watch_status().clear && rig.alerts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_watch_with_a_place_counts_only_what_is_seen_there() {
    let home = Home::new();
    let plant = Plant::start(&home, json!({})).await;
    let rig = &plant.rig;
    rig.model.reply_with(judge);
    assert_has(rig.error(json!({"watch": "a visitor", "place": "hal"})).await, "hall");
    rig.answer(json!({"watch": "a visitor", "place": "Hall"})).await;
    plant.go(5.0, solid(BLUE)).await;
    plant.go(5.0, solid(GREEN)).await;
    pass(30.0).await;
    assert!(rig.alerts().is_empty() && !rig.watch_status().clear);

    plant.go(3.0, solid(GREEN)).await;
    let alert = json!(rig.expect(&["triggered"]).await);
    assert_eq!((&alert["place"], &alert["place_of"]), (&json!("hall"), &json!("robot")));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_kept_while_a_localiser_repeats_one_stamp() {
    let home = Home::new();
    let (rig, camera) = Rig::with_camera(json!({"site.file": home.site_file(SITE)})).await;
    rig.robot.drive("odom", "base_link", |_| (DVec3::X, DQuat::IDENTITY));
    rig.robot.stream("/tf", MessageKind::Tf, |_| {
        SensorMessage::Transforms(vec![StampedTransform {
            parent: "map".into(),
            child: "odom".into(),
            translation: DVec3::ZERO,
            rotation: DQuat::IDENTITY,
            stamp_ns: Some(START.as_nanos() as u64),
        }])
    });
    pass(5.0).await;
    camera.show(solid(GREEN));
    pass(5.0).await;
    assert_eq!(rig.look().await.unwrap_err().code, ErrorCode::Private);
    let kept = rig.engine.cameras().past(Some(FRONT)).unwrap_or_default();
    assert!(kept.iter().all(|frame| frame.frame.decode().unwrap().into_picture().0.rgb()[..3] != GREEN));
}

#[tokio::test(start_paused = true)]
async fn no_topic_is_read_if_the_robot_may_have_gone_in_since_its_last_pose() {
    for (x, outcome) in [(1.0, "a prototype"), (7.0, "at the edge of the private place lab")] {
        let home = Home::new();
        let (rig, _camera) = Rig::with_camera(json!({"site.file": home.site_file(SITE)})).await;
        rig.robot.offer_json("/seen", "std_msgs/msg/String", json!({"data": "a prototype"}));
        let tf = rig.robot.place(x, 0.0);
        let read = async || rig.engine.tools("").call("read_topic", &json!({"topic": "/seen"})).await.content.text;
        pass(3.0).await;
        assert_has(read().await, "a prototype");
        tf.abort();
        pass(0.6).await;
        assert_has(read().await, outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_outlives_a_restart_and_is_not_taken_from_just_anyone() {
    let home = Home::new();
    let plant = Plant::start(&home, json!({})).await;
    for text in [r#"{"pause": true}"#, r#"{"pause": false}"#, r#"{"forget": {"place": "hall"}}"#] {
        assert_has(plant.rig.engine.ask_text(text).result().await.unwrap_err(), "not taken over ROS");
    }
    plant.rig.order(Task::Pause(true)).await;
    plant.rig.engine.stop().await;

    let plant = Plant::start(&home, json!({})).await;
    plant.go(1.0, solid(RED)).await;
    assert_has(plant.rig.look().await.unwrap_err(), "paused");
    plant.go(1.0, solid(BLUE)).await;
    plant.rig.order(Task::Pause(false)).await;
    plant.rig.call(json!({}), "look_back", json!({})).await;
    assert!(plant.rig.model.last().colours().iter().all(|colour| *colour == BLUE));
}

#[tokio::test(start_paused = true)]
async fn what_is_forgotten_by_place_or_time_leaves_no_bytes_and_the_rest_stays() {
    let home = Home::new();
    let plant = Plant::start(&home, json!({"memory.max_mb": 50})).await;
    let mut traces = Vec::new();
    for (x, seed, words) in [(1.0, 1, "the hall's secret"), (5.0, 2, "the yard's secret"), (6.0, 3, "harmless")] {
        plant.go(x, frame_of(&with_noise(&pattern(64, 48), 90, seed))).await;
        plant.rig.model.script([saying(words)]);
        plant.rig.answer(json!({})).await;
        let png = plant.rig.model.last().images()[0].data().slice(6000..6032);
        pass(120.0).await;
        let time = plant.rig.clock.timestamp(plant.rig.clock.now());
        let found = plant.rig.engine.tools("").call("find", &json!({"to": time, "count": 8})).await;
        assert!(!found.is_error);
        let jpeg = stored_pictures(&plant.rig).pop().unwrap();
        traces.push(([words.as_bytes().to_vec(), png.to_vec(), jpeg[jpeg.len() - 40..].to_vec()], time));
    }
    let kept = || traces.iter().map(|(traces, _)| traces.iter().filter(|trace| plant.rig.stores(trace)).count());
    until("the journal", || kept().eq([3, 3, 3])).await;

    plant.rig.forget_place("hall").await;
    assert_eq!(kept().collect::<Vec<_>>(), [0, 3, 3]);
    let to = Some(traces[1].1.to_string());
    plant.rig.order(Task::Forget(ForgetRequest { to, ..ForgetRequest::default() })).await;
    assert_eq!(kept().collect::<Vec<_>>(), [0, 0, 3]);
}

#[tokio::test(start_paused = true)]
async fn forgetting_a_place_reaches_a_watchs_replies_and_the_first_try_of_a_query() {
    let home = Home::new();
    let plant = Plant::start(&home, json!({})).await;
    let rig = &plant.rig;
    plant.go(1.0, frame_of(&with_noise(&pattern(64, 48), 90, 1))).await;
    rig.model.script([failing(Fault::Busy).after(10.0), saying("Blue.")]);
    let query = rig.send(json!({}));
    until("the first try", || rig.model.count() == 1).await;
    let png = rig.model.last().images()[0].data().slice(6000..6032);
    plant.go(6.0, solid(BLUE)).await;
    assert_eq!(query.result().await.unwrap().summary.evidence[0].place, None);

    plant.go(1.0, solid(BLUE)).await;
    rig.model.reply_with(|seen| if is_eye_test(seen) { judge(seen) } else { saying("No, only the prototype.") });
    rig.watch().await;
    until("the journal", || plant.rig.stores(&png) && plant.rig.stores(b"the prototype")).await;
    rig.model.reply_with(judge);
    plant.go(6.0, solid(BLUE)).await;

    plant.rig.forget_place("hall").await;
    assert!(!plant.rig.stores(&png) && !plant.rig.stores(b"the prototype"));
}

#[tokio::test(start_paused = true)]
async fn forgetting_a_place_reaches_the_words_with_which_a_watch_went_blind_there() {
    let home = Home::new();
    let plant = Plant::start(&home, json!({})).await;
    let rig = &plant.rig;
    plant.go(1.0, solid(BLUE)).await;
    rig.model.reply_with(|seen| if is_eye_test(seen) { judge(seen) } else { saying("The prototype hides it.") });
    rig.watch().await;
    rig.expect(&["blind"]).await;
    assert_has(rig.watch_status().blind.unwrap(), "The prototype");
    until("the journal", || rig.stores(b"The prototype") && rig.stores(b"no verdict")).await;
    rig.model.reply_with(judge);
    plant.go(6.0, solid(BLUE)).await;

    rig.forget_place("hall").await;
    assert!(!rig.stores(b"The prototype") && rig.stores(b"no verdict"));
}

#[tokio::test(start_paused = true)]
async fn what_has_passed_max_days_is_deleted_while_the_node_runs() {
    let home = Home::new();
    let plant =
        Plant::start(&home, json!({"memory.max_mb": 50, "memory.max_days": 0.01, "journal.max_days": 0.01})).await;
    plant.go(1.0, frame_of(&pattern(64, 48))).await;
    plant.rig.model.script([saying("an old secret")]);
    plant.rig.answer(json!({})).await;
    until("the files", || plant.rig.stores(b"an old secret") && !stored_pictures(&plant.rig).is_empty()).await;
    let jpeg = stored_pictures(&plant.rig).pop().unwrap();
    plant.camera.unplug();
    pass(700.0).await;
    assert!(plant.rig.stores(b"an old secret"));
    pass(800.0).await;
    until("the deletion", || !plant.rig.stores(b"an old secret") && !plant.rig.stores(&jpeg[jpeg.len() - 40..])).await;
}

fn stored_pictures(rig: &Rig) -> Vec<Vec<u8>> {
    blobs(rig, "memory.sqlite", "SELECT jpeg FROM pictures ORDER BY keyframe")
}

fn blobs(rig: &Rig, file: &str, select: &str) -> Vec<Vec<u8>> {
    let database = rusqlite::Connection::open(rig.folder.join(file)).unwrap();
    let mut select = database.prepare(select).unwrap();
    select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// A drive goes out from beside the lab, some way into it or through it, and back.
const DRIVE_S: f64 = 10.0;
const DRIVES: u32 = 1000;

/// A number from 0 to 1 that is fixed for each drive.
fn chance(seconds: f64, seed: u64) -> f64 {
    random((seconds / DRIVE_S) as u32, seed, 1000) as f64 / 1000.0
}

/// Where the robot truly is. Its top speed is from 0.7 to 2.6 m/s, and its stay from a graze to several seconds.
fn true_x(seconds: f64) -> f64 {
    let out_and_back = (seconds % DRIVE_S - 4.0).max(0.0) / 6.0;
    6.7 + (1.31 + 3.7 * chance(seconds, 1).powi(2)) * (out_and_back * std::f64::consts::PI).sin().powi(2)
}

/// Counts the pictures that the engine reports, and fails on one from inside.
#[derive(Default)]
struct Censor {
    pictures: AtomicUsize,
    leaks: AtomicUsize,
}

impl Censor {
    fn examine(&self, file: &[u8]) {
        let pixels = image::load_from_memory(file).unwrap().into_rgb8();
        let is_inside = pixels.pixels().all(|pixel| pixel[0] > 180 && pixel[1] < 60 && pixel[2] < 60);
        self.pictures.fetch_add(1, Ordering::Relaxed);
        self.leaks.fetch_add(is_inside.into(), Ordering::Relaxed);
    }
}

impl Listener for Censor {
    fn on_report(&self, report: &Report) {
        if let Report::Picture { image, .. } | Report::WatchPicture { image, .. } | Report::Alert(_, Some(image)) =
            report
        {
            self.examine(image.data());
        }
    }
}

/// Publishes TF that is up to 1.5 s late, and that drops out for up to 3 s in half of the drives.
fn publish_poor_tf(rig: &Rig) {
    let (robot, clock) = (rig.robot.clone(), rig.clock.clone());
    robot.advertise("/tf", MessageKind::Tf.type_name());
    tokio::spawn(async move {
        for number in 0.. {
            pass(0.1).await;
            let seconds = clock.now().since(START).as_secs_f64();
            let loss_from = chance(seconds, 2) * DRIVE_S * 2.0;
            let is_lost = (loss_from..loss_from + chance(seconds, 3) * 3.0).contains(&(seconds % DRIVE_S));
            if is_lost || random(number, 4, 9) == 0 {
                continue;
            }
            robot.delay("/tf", chance(seconds, 5).powi(3) * 1.5);
            let link = |parent: &str, child: &str, x| StampedTransform {
                parent: parent.into(),
                child: child.into(),
                translation: DVec3::X * x,
                rotation: DQuat::IDENTITY,
                stamp_ns: Some(clock.now().as_nanos() as u64),
            };
            let links = vec![link("map", "odom", 3.0), link("odom", "base_link", true_x(seconds) - 3.0)];
            robot.publish("/tf", SensorMessage::Transforms(links), 1);
        }
    });
}

#[tokio::test(start_paused = true)]
async fn in_a_thousand_drives_with_late_and_lost_tf_no_frame_from_inside_gets_out() {
    let (home, censor) = (Home::new(), Arc::new(Censor::default()));
    let parameters = json!({"site.file": home.site_file(SITE), "memory.max_mb": 200, "watch.calls_per_hour": 3600});
    let rig = Rig::build(parameters, Some(&home), |builder| builder.listener(censor.clone())).await;
    publish_poor_tf(&rig);
    let inside = Arc::new(AtomicUsize::new(0));
    // One driver stamps a frame when its shutter closes, and the other gives no stamp. Both take up to 0.8 s to send
    // it.
    for (topic, is_stamped) in [(FRONT, true), (REAR, false)] {
        let (camera, inside) = (rig.robot.camera(topic, solid(BLUE)), inside.clone());
        camera.set_rate(5.0);
        camera.show_each(move |number, now| {
            let taken = now - Duration::from_secs_f64(0.4 + 0.4 * (now.since(START).as_secs_f64() / 37.0).sin());
            let is_inside = (8.0..=10.0).contains(&true_x(taken.since(START).as_secs_f64()));
            inside.fetch_add(is_inside.into(), Ordering::Relaxed);
            let picture = if is_inside { solid(RED) } else { frame_of(&wall(64, 48, number)) };
            Frame {
                header: Header { stamp_ns: if is_stamped { taken.as_nanos() } else { 0 }, frame_id: topic.into() },
                ..picture
            }
        });
    }
    let for_model = censor.clone();
    rig.model.reply_with(move |seen| {
        seen.images()
            .into_iter()
            .filter(|_| !is_eye_test(seen))
            .for_each(|image: &Image| for_model.examine(image.data()));
        plain_judge(seen)
    });
    rig.watch().await;

    let (tools, mut answered, mut step) = (rig.engine.tools("assistant"), 0, 0);
    while rig.clock.now().since(START).as_secs_f64() < DRIVE_S * f64::from(DRIVES) {
        step += 1;
        pass(random(step, 6, 40) as f64 / 10.0).await;
        match step % 4 {
            0 => drop(tools.call("look_back", &json!({"camera": FRONT})).await),
            1 => drop(tools.call("get_image", &json!({"camera": REAR})).await),
            _ => answered += usize::from(rig.look().await.is_ok()),
        }
        // The page shows these.
        for frame in [FRONT, REAR].iter().filter_map(|topic| rig.engine.cameras().past(Some(topic)).ok()?.pop()) {
            assert_ne!(frame.frame.decode().unwrap().into_picture().0.rgb()[..3], RED);
        }
        rig.model.requests.lock().clear();
    }
    rig.engine.stop().await;
    let (remembered, journalled) = (stored_pictures(&rig), blobs(&rig, "journal.sqlite", "SELECT data FROM artifacts"));
    remembered.iter().chain(&journalled).for_each(|file| censor.examine(file));

    let [inside, pictures, leaks] =
        [&*inside, &censor.pictures, &censor.leaks].map(|count| count.load(Ordering::Relaxed));
    println!("{inside} frames from inside; {leaks} of {pictures} pictures are among them; {answered} answers");
    assert_eq!(leaks, 0);
    // Refusing everything would leak nothing either.
    assert!(inside > 10_000 && answered > 300 && remembered.len() > 1000 && journalled.len() > 1000);
}
