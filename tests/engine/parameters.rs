//! Changing parameters while the engine runs.

use lookout::config::ConfigError;
use serde_json::{Value, json};

use crate::support::*;

fn set(rig: &Rig, changes: Value) -> Result<(), ConfigError> {
    rig.engine.set_parameters(&serde_json::from_value(changes).unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_running_query_keeps_its_settings_and_the_next_gets_the_new_ones() {
    let (rig, _) = Rig::with_camera(json!({"llm.model": "old", "prompt.system": "Old."})).await;
    rig.model.script([calling([("get_image", json!({}))]).after(5.0), saying("Done.")]);
    let running = rig.send(json!({}));
    until("the first call", || rig.model.count() == 1).await;
    let changes = json!({"llm.model": "new", "prompt.system": "New.", "llm.temperature": 0.2, "image.max_side": 32});
    set(&rig, changes).unwrap();
    let settings = |seen: &Seen| {
        let size = seen.images().last().unwrap().size();
        (seen.options.model.clone(), seen.messages[0].content().text.clone(), seen.options.temperature, size)
    };

    running.result().await.unwrap();
    assert_eq!(settings(&rig.model.last()), ("old".into(), "Old.".into(), None, (64, 48)));
    rig.look().await.unwrap();
    assert_eq!(settings(&rig.model.last()), ("new".into(), "New.".into(), Some(0.2), (32, 24)));
    assert!(rig.engine.status().model.name.starts_with("new at "));
    set(&rig, json!({"llm.temperature": null})).unwrap();
    assert_eq!(rig.engine.parameters()["llm.temperature"].value, Value::Null);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_change_is_refused_whole_with_its_cause() {
    let rig = Rig::start(json!({})).await;
    for (name, value, cause) in [
        ("image.max_side", json!(-1), "a whole number from 0"),
        ("image.max_side", json!(null), "cannot be unset"),
        ("llm.temperature", json!("hot"), "a number from 0 to 2"),
        ("prompt.system", json!("x".repeat(100_000)), "past the limit"),
        ("llm.modle", json!("x"), "no such parameter"),
        ("llm.base_url", json!("http://127.0.0.1:9"), "read-only"),
        ("llm.provider", json!("ollama"), "read-only"),
        ("llm.api_key_env", json!("HOME"), "read-only"),
        ("access.forbidden", json!([]), "read-only"),
        ("cameras", json!(["/cabin"]), "read-only"),
        ("prompt.images", json!(["photo.png"]), "read-only"),
        ("journal.max_mb", json!(1), "read-only"),
        ("web.port", json!(8600), "read-only"),
    ] {
        let error = set(&rig, json!({"llm.model": "new", name: value})).unwrap_err();
        assert!(error.0[0].starts_with(name) && error.0[0].contains(cause), "{error}");
        assert_eq!(rig.engine.parameters()["llm.model"].value, "");
    }
}
