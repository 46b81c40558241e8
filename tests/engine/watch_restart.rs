//! Watches outlive the engine.

use serde_json::{Value, json};

use crate::support::*;

async fn start(home: &Home, parameters: Value) -> Rig {
    let rig = Rig::build(parameters, Some(home), |builder| builder).await;
    rig.model.reply_with(judge);
    rig
}

fn ids(rig: &Rig) -> Vec<String> {
    rig.engine.watches().into_iter().map(|watch| watch.id).collect()
}

#[tokio::test(start_paused = true)]
async fn a_watch_comes_back_with_its_gap_and_its_state() {
    let home = Home::new();
    let first = start(&home, json!({})).await;
    first.robot.camera(FRONT, solid(GREEN));
    first.watch().await;
    first.expect(&["triggered"]).await;
    pass(10.0).await;
    first.engine.stop().await;
    let stopped = first.expect(&["triggered", "blind"]).await;

    pass(100.0).await;
    let second = start(&home, json!({})).await;
    second.robot.camera(FRONT, solid(RED));
    assert!(second.engine.watches()[0].blind.is_some());
    // The stop was announced, so the restart is no second cause.
    let gap = second.expect(&["cleared", "resumed"]).await.gap.unwrap();
    assert_eq!(gap.from, stopped.gap.unwrap().from);
    assert!((100.0..101.0).contains(&(seconds(gap.to.unwrap()) - seconds(gap.from))), "{gap:?}");
}

#[tokio::test(start_paused = true)]
async fn the_first_alerts_wait_for_a_subscriber_that_is_slow_to_be_discovered() {
    let home = Home::new();
    let rig = start(&home, json!({"watch.conditions": [VISITOR]})).await;
    rig.robot.camera(FRONT, solid(GREEN));
    // After a kill, Fast DDS often needs its peers' next announcement, and those are 3 s apart.
    pass(3.5).await;
    assert!(rig.engine.watches()[0].triggered && rig.alert_kinds().is_empty(), "{}", rig.story());
    rig.expect(&["triggered"]).await;
}

#[tokio::test(start_paused = true)]
async fn watches_that_were_cancelled_tied_or_taken_out_of_the_parameters_do_not() {
    let home = Home::new();
    let first = start(&home, json!({"watch.conditions": ["smoke", "fire"]})).await;
    first.robot.camera(FRONT, solid(RED));
    first.answer(json!({"watch": "a", "id": "kept", "cameras": ["front"], "for_s": 2.5})).await;
    first.answer(json!({"watch": "b", "id": "cancelled"})).await;
    first.answer(json!({"watch": "c", "id": "tied", "lease_s": 60})).await;
    first.engine.cancel("cancelled");
    first.engine.stop().await;

    let second = start(&home, json!({"watch.conditions": ["fire"]})).await;
    second.robot.camera(FRONT, solid(RED));
    second.robot.camera(REAR, solid(RED));
    assert_eq!(ids(&second), ["watch-1", "kept"]);
    assert_eq!(second.expect(&["resumed"]).await.watches, ["watch-1", "kept"]);
    let cameras: Vec<_> = second.engine.watches().iter().map(|watch| watch.cameras.len()).collect();
    assert_eq!((cameras, second.engine.watches()[1].for_s), (vec![2, 1], Some(2.5)));
}

#[tokio::test(start_paused = true)]
async fn a_file_that_cannot_be_read_is_left_alone_and_told() {
    for (contents, cause) in [("{\"version\": 1, \"wat", "EOF"), ("{\"version\": 2, \"watches\": 0}", "later lookout")]
    {
        let home = Home::new();
        let first = start(&home, json!({})).await;
        first.watch().await;
        first.engine.stop().await;
        let file = first.folder.join("watches.json");
        std::fs::write(&file, contents).unwrap();

        let second = start(&home, json!({})).await;
        assert_has(&second.engine.status().watch_faults[0], cause);
        assert_has(second.answer(json!({"watch": VISITOR})).await.text, "will not outlive a restart");
        second.engine.stop().await;
        assert_eq!(std::fs::read_to_string(file).unwrap(), contents);
    }
}

#[tokio::test(start_paused = true)]
async fn a_condition_that_still_holds_after_a_restart_is_not_cleared_by_another_camera() {
    for (visited, other) in [(FRONT, REAR), (REAR, FRONT)] {
        let home = Home::new();
        for _ in 0..2 {
            let rig = start(&home, json!({"watch.conditions": [VISITOR]})).await;
            let late = rig.robot.camera(visited, solid(GREEN));
            late.hang();
            rig.robot.camera(other, solid(RED));
            pass(2.0).await;
            late.resume();
            pass(20.0).await;
            rig.engine.stop().await;
            assert!(rig.engine.watches()[0].triggered && !rig.alert_kinds().contains(&"cleared"), "{}", rig.story());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_camera_that_died_before_the_restart_is_still_missed() {
    let home = Home::new();
    let first = start(&home, json!({})).await;
    first.robot.camera(FRONT, solid(RED));
    let rear = first.robot.camera(REAR, solid(RED));
    first.watch().await;
    until("the first verdicts", || first.watch_status().clear).await;
    rear.unplug();
    first.expect(&["blind"]).await;
    first.engine.stop().await;

    let second = start(&home, json!({})).await;
    second.robot.camera(FRONT, solid(RED));
    assert_has(second.expect(&["blind"]).await.text, "camera /rear/image_raw is gone");
    assert!(!second.watch_status().clear);
    second.robot.camera(REAR, solid(RED));
    second.expect(&["blind", "resumed"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_trigger_is_not_cleared_after_a_restart_while_its_camera_is_covered() {
    let home = Home::new();
    for colour in [GREEN, [2; 3]] {
        let rig = start(&home, json!({"watch.conditions": [VISITOR]})).await;
        rig.robot.camera(FRONT, solid(colour));
        rig.robot.camera(REAR, solid(RED));
        pass(120.0).await;
        rig.engine.stop().await;
        assert!(rig.watch_status().triggered, "{}", rig.story());
    }
}

#[tokio::test(start_paused = true)]
async fn ten_restarts_spend_no_more_than_one_run() {
    let home = Home::new();
    let mut calls = 0;
    for _ in 0..10 {
        let rig = start(&home, json!({"watch.conditions": [VISITOR], "watch.calls_per_hour": 6})).await;
        rig.robot.camera(FRONT, solid(RED));
        pass(6.0).await;
        rig.engine.stop().await;
        calls += rig.model.count();
    }
    assert_eq!(calls, 3);
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_was_set_at_run_time_holds_until_another_is_configured() {
    let home = Home::new();
    let first = start(&home, json!({})).await;
    first.engine.set_parameters(&[("watch.calls_per_hour".into(), json!(2200))].into()).unwrap();
    first.engine.stop().await;
    for (parameters, budget) in
        [(json!({}), 2200), (json!({}), 2200), (json!({"watch.calls_per_hour": 900}), 900), (json!({}), 600)]
    {
        let rig = start(&home, parameters).await;
        assert_eq!(rig.engine.parameters()["watch.calls_per_hour"].value, budget);
        rig.engine.stop().await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_file_of_the_first_release_opens() {
    let home = Home::new();
    let first = start(&home, json!({})).await;
    first.engine.stop().await;
    let watch = json!({
        "id": "night", "condition": VISITOR, "cameras": null, "is_configured": false,
        "examined_until": "2027-01-02T07:16:37.495349026Z", "triggered": true,
    });
    std::fs::create_dir_all(&first.folder).unwrap();
    std::fs::write(first.folder.join("watches.json"), json!({"version": 1, "watches": [watch]}).to_string()).unwrap();

    let second = start(&home, json!({})).await;
    second.robot.camera(FRONT, solid(RED));
    second.expect(&["blind", "cleared", "resumed"]).await;
    assert_eq!(second.alerts()[0].gap.unwrap().from.to_string(), watch["examined_until"]);
}
