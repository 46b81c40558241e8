//! The loop of model and tools.

use futures::StreamExt;
use lookout::events::{ErrorCode, EventKind};
use lookout::llm::Fault;
use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_handle_has_the_events_of_its_query_alone_and_in_order() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.model.reply_with(|request| match request.question() {
        "Mine?" => calling([("get_image", json!({}))]),
        "Another?" => saying("Not yours."),
        _ => saying("A red wall."),
    });
    let query = rig.send(json!({"text": "Mine?"}));
    rig.send(json!({"text": "Another?"}));
    let events: Vec<_> = query.collect().await;
    let types: Vec<_> = events.iter().map(|event| json!(event)["type"].clone()).collect();
    assert_eq!(types, ["accepted", "tool_call", "tool_result", "delta", "delta", "delta", "answer"]);
    assert_eq!(deltas(&events).concat(), "A red wall.");
    assert_eq!(events[6].summary().unwrap().usage.input_tokens, 200);
}

#[tokio::test(start_paused = true)]
async fn deltas_are_merged_and_none_is_held_back() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    let text = "word ".repeat(1000);
    for (word_delay_s, most) in [(0.0, 9), (0.001, 30)] {
        rig.model.script([saying(&text).each_word_after(word_delay_s)]);
        let events: Vec<_> = rig.send(json!({})).collect().await;
        assert!(deltas(&events).len() <= most, "{} deltas", deltas(&events).len());
        assert_eq!(deltas(&events).concat(), text);
    }
    rig.model.script([saying(&text).then_stalling()]);
    let events: Vec<_> = rig.send(json!({})).take_until(pass(0.2)).collect().await;
    assert_eq!(deltas(&events).concat(), text);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_keeps_calling_tools_is_stopped() {
    let (rig, _) = Rig::with_camera(json!({"tools.max_steps": 3})).await;
    rig.model.script([calling([("get_image", json!({}))])]);
    assert_eq!((rig.look().await.unwrap_err().code, rig.model.count()), (ErrorCode::TooManySteps, 3));
}

#[tokio::test(start_paused = true)]
async fn all_calls_of_a_query_share_the_models_time() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.model.script([calling([("get_image", json!({}))]).after(50.0)]);
    let error = rig.look().await.unwrap_err();
    assert_eq!((error.code, error.summary.timings.model_ms, rig.model.count()), (ErrorCode::Timeout, 120_000.0, 3));
}

#[tokio::test(start_paused = true)]
async fn a_retry_takes_the_frame_anew() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    rig.model.script([failing(Fault::Busy).after(5.0), saying("Green.")]);
    let query = rig.send(json!({}));
    until("the first call", || rig.model.count() == 1).await;
    camera.show(solid(GREEN));
    assert_eq!(query.result().await.unwrap().summary.evidence.len(), 1);
    assert_eq!(rig.model.last().colours(), [GREEN]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_of_tools_holds_for_ten_minutes() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.model.reply_with(|request| if request.tools.is_empty() { saying("Red.") } else { failing(Fault::NoTools) });
    for (seconds, calls) in [(0.0, 2), (590.0, 3), (20.0, 5)] {
        pass(seconds).await;
        assert_has(&rig.look().await.unwrap().summary.warnings[0], "does not take tools");
        assert_eq!(rig.model.count(), calls);
    }
}

#[tokio::test(start_paused = true)]
async fn a_schema_that_the_server_refuses_is_left_to_the_prompt() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.model.reply_with(|request| if request.has_schema { failing(Fault::NoSchema) } else { saying("Red.") });
    let events: Vec<_> = rig.send(json!({"schema": boolean()})).collect().await;
    assert!(matches!(events.last(), Some(EventKind::Error(error)) if error.code == ErrorCode::SchemaMismatch));
    assert_eq!((rig.model.count(), deltas(&events).len()), (3, 0));
}
