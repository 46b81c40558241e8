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
    async fn start(home: &Home) -> Self {
        Self::with(home, "max: 4", json!({})).await
    }

    /// `terms` are further fields of the check.
    async fn with(home: &Home, terms: &str, mut parameters: Value) -> Self {
        let site = format!(
            "places:
  pump: {{x: 1, y: 0}}
checks:
  pressure: {{place: pump, ask: What does the gauge read?, type: number, {terms}}}
"
        );
        parameters["site.file"] = json!(home.site_file(&site));
        let rig = Rig::build(parameters, Some(home), |builder| builder).await;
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

    fn journal(&self) -> JournalReader {
        JournalReader::open(&self.rig.folder.join("journal.sqlite")).unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_without_a_picture_of_its_place_cannot_tell() {
    let home = Home::new();
    let plant = Plant::start(&home).await;
    pass(3.0).await;
    plant.rig.model.script([calling([("get_pose", json!({}))]), saying("3")]);
    let result = plant.check().await;
    assert_eq!(result["status"], "cannot_tell");
    assert_has(&result["text"], "no camera gave a picture of pump");
}

#[tokio::test(start_paused = true)]
async fn a_check_gets_no_reading_once_the_robot_has_driven_on() {
    let home = Home::new();
    let plant = Plant::start(&home).await;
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
async fn a_pass_outlives_a_restart_but_not_a_change_of_its_check() {
    for (terms, is_passed) in [("max: 4", true), ("max: 3", false), ("max: 4, camera: /rear/image_raw", false)] {
        let home = Home::new();
        let plant = Plant::start(&home).await;
        let _camera = plant.plug_in_camera().await;
        plant.rig.model.reply_with(|_| saying("3.8"));
        plant.order(Task::StartRound).await;
        assert_eq!(plant.check().await["status"], "ok");
        plant.rig.engine.stop().await;

        let plant = Plant::with(&home, terms, json!({})).await;
        *plant.x.lock() = 5.0;
        pass(3.0).await;
        assert_eq!(plant.order(Task::EndRound).await["passed"], is_passed);
    }
}

#[tokio::test(start_paused = true)]
async fn forgetting_a_failure_does_not_make_its_round_pass() {
    let home = Home::new();
    let plant = Plant::start(&home).await;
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
    let round = plant.journal().rounds(1, None).unwrap().remove(0);
    assert_eq!(round.results.iter().map(|result| result.status).collect::<Vec<_>>(), [CheckStatus::Ok]);
    assert_eq!(round.statuses()["pressure"], CheckStatus::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_is_forgotten_or_has_expired_still_fails_its_open_round() {
    for is_by_age in [false, true] {
        let home = Home::new();
        let plant = Plant::with(&home, "max: 4", json!({"journal.max_days": 0.005})).await;
        let camera = plant.plug_in_camera().await;
        plant.rig.model.reply_with(|_| saying("4.54321"));
        plant.order(Task::StartRound).await;
        pass(5.0).await;
        until("the result", || plant.rig.stores(b"4.54321")).await;
        camera.unplug();
        if is_by_age {
            pass(600.0).await;
        } else {
            plant.rig.forget_place("pump").await;
            assert_eq!(plant.journal().rounds(1, None).unwrap()[0].statuses()["pressure"], CheckStatus::Failed);
        }
        until("the deletion", || !plant.rig.stores(b"4.54321")).await;
        plant.rig.engine.stop().await;

        let plant = Plant::start(&home).await;
        plant.rig.model.reply_with(|_| saying("3.8"));
        let _camera = plant.plug_in_camera().await;
        assert_eq!(plant.check().await["status"], "ok");
        assert_eq!(plant.order(Task::EndRound).await["checks"]["pressure"], "failed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_round_has_not_passed_before_its_end_nor_when_its_last_minutes_are_forgotten() {
    let home = Home::new();
    let plant = Plant::start(&home).await;
    let _camera = plant.plug_in_camera().await;
    plant.rig.model.reply_with(|_| saying("3.8"));
    plant.order(Task::StartRound).await;
    pass(10.0).await;
    until("the result", || plant.rig.stores(b"\"status\":\"ok\"")).await;
    let from = Some(plant.rig.clock.timestamp(plant.rig.clock.now()).to_string());
    let forget = || plant.order(Task::Forget(ForgetRequest { from: from.clone(), ..ForgetRequest::default() }));
    let round = || plant.journal().rounds(1, None).unwrap().remove(0);
    forget().await;
    assert_eq!((round().statuses()["pressure"], round().has_passed()), (CheckStatus::Ok, false));

    plant.rig.model.reply_with(|_| saying("4.5"));
    plant.check().await;
    plant.order(Task::EndRound).await;
    forget().await;
    assert_eq!(round().statuses()["pressure"], CheckStatus::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_full_journal_drops_later_questions_before_an_earlier_result() {
    let home = Home::new();
    let plant = Plant::with(&home, "max: 4", json!({"journal.max_mb": 1})).await;
    let camera = plant.plug_in_camera().await;
    plant.rig.model.reply_with(|_| saying("3.8"));
    plant.order(Task::StartRound).await;
    plant.check().await;
    plant.order(Task::EndRound).await;
    for number in 0..20 {
        camera.show(frame_of(&with_noise(&pattern(240, 180), 90, number)));
        pass(0.5).await;
        plant.rig.answer(json!({"id": format!("question-{number}")})).await;
    }
    plant.rig.engine.stop().await;

    let journal = plant.journal();
    assert!(journal.find("question-5").unwrap().is_empty() && !journal.find("question-19").unwrap().is_empty());
    let result = journal.rounds(1, None).unwrap()[0].results.remove(0);
    assert!(result.value == 3.8 && journal.artifact(&result.picture.unwrap().digest).unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn forgetting_a_place_reaches_every_record_that_repeats_its_results() {
    let home = Home::new();
    let plant = Plant::start(&home).await;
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

    plant.rig.forget_place("pump").await;
    assert!(!plant.rig.stores(b"4.54321") && plant.rig.stores(b"a pallet"));
}
