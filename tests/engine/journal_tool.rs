//! `read_journal`.

use glam::{DQuat, DVec3};
use lookout::events::ErrorCode;
use serde_json::{Value, json};

use crate::support::*;

async fn read(rig: &Rig, arguments: Value) -> Value {
    let output = rig.engine.tools("").call("read_journal", &arguments).await;
    serde_json::from_str(&output.content.text).expect(&output.content.text)
}

async fn entries(rig: &Rig, arguments: Value) -> Vec<Value> {
    read(rig, arguments).await["entries"].as_array().unwrap().clone()
}

/// Leaves a journal with a trigger and a mark, both seen from x = 3.
async fn record_a_night(home: &Home) {
    let rig = Rig::build(json!({}), Some(home), |builder| builder).await;
    rig.robot.drive("map", "base_link", |_| (DVec3::X * 3.0, DQuat::IDENTITY));
    rig.robot.camera(FRONT, solid(GREEN));
    pass(2.0).await;
    rig.call(json!({"text": "A private question"}), "point_at", json!({"label": "the spill", "x": 500, "y": 500}))
        .await;
    rig.model.reply_with(plain_judge);
    rig.watch().await;
    rig.expect(&["triggered"]).await;
    rig.engine.cancel("visitor");
    rig.engine.stop().await;
    pass(7200.0).await;
}

#[tokio::test(start_paused = true)]
async fn past_alerts_and_marks_are_found_by_time_and_words_and_ground_no_answer() {
    let home = Home::new();
    record_a_night(&home).await;
    let rig = Rig::build(json!({}), Some(&home), |builder| builder).await;
    let all = entries(&rig, json!({"from": "8h"})).await;
    assert_eq!(all.iter().map(|entry| &entry["type"]).collect::<Vec<_>>(), ["alert ended", "alert triggered", "mark"]);
    assert!(!json!(all).to_string().contains("private question") && all[2]["robot_at"]["x"] == 3.0);
    assert!(entries(&rig, json!({"from": "1h"})).await.is_empty());
    assert_eq!(entries(&rig, json!({"text": "SPILL"})).await.len(), 1);

    let shown = entries(&rig, json!({"entry": all[1]["entry"]})).await;
    let region = json!({"left": 0, "top": 0, "right": 500, "bottom": 500, "image": shown[0]["image"]});
    let zoomed = rig.engine.tools("").call("zoom", &region).await;
    assert_eq!(colour_of(&zoomed.content.artifact.images[0]), GREEN);
    assert_has(&zoomed.evidence[0].caption, "not live");

    rig.model.script([calling([("read_journal", json!({}))]), saying("Someone is there now.")]);
    assert_eq!(rig.look().await.unwrap_err().code, ErrorCode::NoEvidence);
}

#[tokio::test(start_paused = true)]
async fn a_time_that_is_not_on_record_is_told_from_a_quiet_one() {
    let home = Home::new();
    record_a_night(&home).await;
    let rig = Rig::build(json!({}), Some(&home), |builder| builder).await;
    let (quiet, earlier) = (read(&rig, json!({"from": "1h"})).await, read(&rig, json!({"to": "5h"})).await);
    assert_eq!((&quiet["entries"], &quiet["note"], &earlier["entries"]), (&json!([]), &Value::Null, &json!([])));
    assert_has(&earlier["note"], "so those are unknown");
}

#[tokio::test(start_paused = true)]
async fn todays_rules_and_private_places_hide_what_was_recorded_before_them() {
    let home = Home::new();
    record_a_night(&home).await;
    let site = home.site_file("places: {lab: {x: 3, y: 0, private: true}}");
    for (parameters, pictures, has_poses) in [
        (json!({"access.forbidden": ["/front/*"]}), 0, false),
        (json!({"site.file": site}), 0, false),
        (json!({"access.forbidden": ["/tf"]}), 2, false),
        (json!({}), 2, true),
    ] {
        let rig = Rig::build(parameters, Some(&home), |builder| builder).await;
        let found = entries(&rig, json!({})).await;
        assert_eq!(found.iter().filter(|entry| entry.get("camera").is_some()).count(), pictures, "{found:?}");
        assert_eq!(json!(found).to_string().contains("robot_at"), has_poses);
        assert_eq!(read(&rig, json!({"text": "forklift"})).await.to_string().contains("withheld"), pictures == 0);
        rig.engine.stop().await;
    }
}
