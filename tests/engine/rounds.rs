//! Checks and rounds: the ways in which one might pass without having been seen to be right.

use std::sync::Arc;

use glam::{DQuat, DVec3};
use lookout::engine::{ForgetRequest, Task};
use lookout::events::CheckStatus;
use lookout::journal::JournalReader;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::*;

/// A robot that stands at the pump, until `x` says otherwise.
struct Plant {
    rig: Rig,
    x: Arc<Mutex<f64>>,
}

impl Plant {
    async fn start(home: &Home, max: f64) -> Self {
        let site = format!(
            "places:
  pump: {{x: 1, y: 0}}
checks:
  pressure: {{place: pump, ask: What does the gauge read?, type: number, max: {max}}}
"
        );
        let rig = Rig::build(json!({"site.file": home.site_file(&site)}), Some(home), |builder| builder).await;
        let x = Arc::new(Mutex::new(1.0));
        let for_tf = x.clone();
        rig.robot.drive("map", "base_link", move |_| (DVec3::X * *for_tf.lock(), DQuat::IDENTITY));
        rig.robot.mount(&[("eye_optical", DVec3::Z, optical(0.0, 0.0, 0.0))]);
        Self { rig, x }
    }

    async fn plug_in_camera(&self) -> Camera {
        let camera = self.rig.robot.camera(FRONT, in_frame("eye_optical", solid(BLUE)));
        pass(3.0).await;
        camera
    }

    async fn order(&self, task: Task) -> Value {
        self.rig.order(task).await.json.unwrap()
    }

    async fn check(&self) -> Value {
        self.order(Task::Check("pressure".into())).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_without_a_picture_of_its_place_cannot_tell() {
    let home = Home::new();
    let plant = Plant::start(&home, 4.0).await;
    pass(3.0).await;
    plant.rig.model.script([calling([("get_pose", json!({}))]), saying("3")]);
    let result = plant.check().await;
    assert_eq!(result["status"], "cannot_tell");
    assert_has(&result["text"], "no camera gave a picture of pump");
}

#[tokio::test(start_paused = true)]
async fn a_check_gets_no_reading_once_the_robot_has_driven_on() {
    let home = Home::new();
    let plant = Plant::start(&home, 4.0).await;
    let _camera = plant.plug_in_camera().await;
    plant.rig.robot.offer_json("/pressure", "std_msgs/msg/Float64", json!({"data": 3.25}));
    let read = || calling([("read_topic", json!({"topic": "/pressure"}))]);
    plant.rig.model.script([read(), read().after(5.0), saying("3")]);
    let drive_on = async {
        until("the first reading", || plant.rig.model.count() == 2).await;
        *plant.x.lock() = 5.0;
    };
    tokio::join!(plant.check(), drive_on);
    let shown = plant.rig.model.last().text();
    assert_eq!(shown.matches("3.25").count(), 1, "{shown}");
    assert_has(shown, "no longer at pump");
}

#[tokio::test(start_paused = true)]
async fn a_pass_outlives_a_restart_but_not_a_change_of_its_limit() {
    for (new_max, is_passed) in [(4.0, true), (3.0, false)] {
        let home = Home::new();
        let plant = Plant::start(&home, 4.0).await;
        let _camera = plant.plug_in_camera().await;
        plant.rig.model.reply_with(|_| saying("3.8"));
        plant.order(Task::StartRound).await;
        assert_eq!(plant.check().await["status"], "ok");
        plant.rig.engine.stop().await;

        let plant = Plant::start(&home, new_max).await;
        *plant.x.lock() = 5.0;
        pass(3.0).await;
        assert_eq!(plant.order(Task::EndRound).await["passed"], is_passed);
    }
}

#[tokio::test(start_paused = true)]
async fn forgetting_a_failure_does_not_make_its_round_pass() {
    let home = Home::new();
    let plant = Plant::start(&home, 4.0).await;
    let _camera = plant.plug_in_camera().await;
    plant.rig.model.reply_with(|_| saying("4.5"));
    plant.order(Task::StartRound).await;
    pass(10.0).await;
    let to = Some(plant.rig.clock.timestamp(plant.rig.clock.now()).to_string());
    pass(10.0).await;
    plant.rig.model.reply_with(|_| saying("3.8"));
    assert_eq!(plant.check().await["status"], "ok");
    assert_eq!(plant.order(Task::EndRound).await["checks"]["pressure"], "failed");

    // From after the round's own first record.
    let from = Some((START + std::time::Duration::from_millis(3500)).as_timestamp().to_string());
    plant.order(Task::Forget(ForgetRequest { from, to, place: None })).await;
    let journal = JournalReader::open(&plant.rig.folder.join("journal.sqlite")).unwrap();
    let round = journal.rounds(1, None).unwrap().remove(0);
    assert_eq!(round.results.iter().map(|result| result.status).collect::<Vec<_>>(), [CheckStatus::Ok]);
    assert_eq!(round.statuses()["pressure"], CheckStatus::Failed);
}

#[tokio::test(start_paused = true)]
async fn forgetting_a_place_reaches_every_record_that_repeats_its_results() {
    let home = Home::new();
    let plant = Plant::start(&home, 4.0).await;
    let _camera = plant.plug_in_camera().await;
    plant.rig.model.reply_with(|_| saying("4.54321"));
    plant.order(Task::StartRound).await;
    plant.check().await;
    *plant.x.lock() = 5.0;
    pass(3.0).await;
    plant.order(Task::EndRound).await;
    // Only the newest two entries are listed with their pictures, so the result will be there in words alone.
    for label in ["a spill", "a pallet"] {
        plant.rig.call(json!({}), "point_at", json!({"label": label, "x": 500, "y": 500})).await;
    }
    until("the journal", || plant.rig.stores(b"4.54321") && plant.rig.stores(b"a pallet")).await;
    let listed = plant.rig.engine.tools("").call("read_journal", &json!({})).await;
    assert_has(&listed.content.text, "4.54321");

    plant.order(Task::Forget(ForgetRequest { place: Some("pump".into()), ..ForgetRequest::default() })).await;
    assert!(!plant.rig.stores(b"4.54321") && plant.rig.stores(b"a pallet"));
}
