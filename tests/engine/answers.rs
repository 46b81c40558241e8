//! Under a schema, the model can say that it cannot tell, and only the form of its answer is corrected.

use lookout::events::{ErrorCode, QueryError};
use serde_json::{Value, json};

use crate::support::*;

const QUESTION: &str = "Is the door open?";

/// The answer, and the number of model calls, if the model says `first` and then `second`.
async fn ask(rig: &Rig, schema: &Value, first: &str, second: &str) -> (Result<Value, QueryError>, usize) {
    let calls_before = rig.model.count();
    rig.model.script([saying(first), saying(second)]);
    let ending = rig.send(json!({"text": QUESTION, "schema": schema})).result().await;
    (ending.map(|answer| answer.json.unwrap()), rig.model.count() - calls_before)
}

fn object(fields: Value) -> Value {
    let names: Vec<_> = fields.as_object().unwrap().keys().collect();
    json!({"type": "object", "properties": fields, "required": names, "additionalProperties": false})
}

fn gauge() -> Value {
    json!({"type": "number", "minimum": 2.0})
}

/// Each kind of schema, with the value that an obliging model would make up for it.
fn schemas() -> Vec<(Value, &'static str)> {
    vec![
        (boolean(), "false"),
        (json!({"type": "integer"}), "0"),
        (json!({"enum": ["open", "closed"]}), r#""closed""#),
        (json!({"type": "string"}), r#""clear""#),
        (json!({"type": ["number", "null"]}), "null"),
        (json!({"type": "array", "items": {"type": "string"}}), "[]"),
        (object(json!({"open": boolean()})), r#"{"open": false}"#),
        (json!({"type": "object"}), "{}"),
        (json!({"$ref": "#/$defs/state", "$defs": {"state": boolean()}}), "true"),
        (json!({}), "false"),
    ]
}

#[tokio::test(start_paused = true)]
async fn an_excuse_ends_in_cannot_tell_with_its_reason_under_every_schema() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    for (schema, made_up) in schemas() {
        for excuse in [
            "I cannot tell, the room is not visible",
            r#"{"cannot_tell": "the room is elsewhere"}"#,
            r#"{"answer": false, "cannot_tell": "the room is elsewhere"}"#,
            r#""I can't see the room.""#,
            r#"{"open": false, "note": "the room is too dark"}"#,
            r#"{"answer": false, "why": "the room is probably empty"}"#,
            "false (a guess, from the state of the room)",
        ] {
            let (ending, calls) = ask(&rig, &schema, excuse, made_up).await;
            let error = ending.expect_err(excuse);
            assert_eq!((error.code, calls), (ErrorCode::CannotTell, 1), "{excuse} under {schema}");
            assert_has(error, "the room");
            assert_has(rig.model.last().text(), "cannot_tell");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_excuse_in_words_that_no_pattern_knows_never_becomes_a_value() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    for (schema, made_up) in schemas() {
        for excuse in ["The door is behind the robot.", "Nie widzę drzwi.", "No lo distingo", "Ask me in daylight."] {
            let error = ask(&rig, &schema, excuse, made_up).await.0.expect_err(excuse);
            assert_eq!(error.code, ErrorCode::CannotTell, "{excuse} under {schema}");
            assert_has(error, excuse);
        }
    }
    let error =
        ask(&rig, &boolean(), "It is behind me.", r#"{"cannot_tell": "no door in sight"}"#).await.0.unwrap_err();
    assert_eq!((error.code, &*error.message), (ErrorCode::CannotTell, "the model cannot tell: no door in sight"));
}

#[tokio::test(start_paused = true)]
async fn a_value_that_the_schema_rules_out_is_an_error_that_gives_it() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    for (schema, seen, in_range) in [
        (gauge(), "0.15", "2.0"),
        (gauge(), r#"{"answer": "0.15"}"#, "2.0"),
        (object(json!({"bar": gauge()})), r#"{"bar": 0.15}"#, r#"{"bar": 2.0}"#),
        (json!({"anyOf": [gauge(), {"type": "null"}]}), "0.15", "null"),
        (json!({"enum": ["red", "green"]}), r#""blue""#, r#""green""#),
        (json!({"const": true}), "false", "true"),
        (json!({"type": "string", "pattern": "^B-"}), r#""A-12""#, r#""B-12""#),
        (json!({"type": "array", "maxItems": 1}), "[1,2]", "[1]"),
    ] {
        let (ending, calls) = ask(&rig, &schema, seen, in_range).await;
        let error = ending.expect_err(seen);
        assert_eq!((error.code, calls), (ErrorCode::SchemaMismatch, 1), "{seen}");
        assert_has(error, seen);
    }
}

#[tokio::test(start_paused = true)]
async fn a_restatement_cannot_change_the_value() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    let two = object(json!({"open": boolean(), "people": {"type": "integer"}}));
    for (schema, first, second) in [
        (gauge(), "It reads 0.15 bar.", "2.0"),
        (gauge(), "It reads 0.15 bar.", "0.15"),
        (gauge(), "It reads 0.15, below the minimum of 2.0.", "2.0"),
        (gauge(), r#"{"bar": 0.15, "minimum": 2.0}"#, "2.0"),
        (gauge(), r#"The reading: {"bar": 0.15}"#, "2.0"),
        (json!({"type": "integer"}), "2.5", "3"),
        (boolean(), "The door is open.", "false"),
        (json!({"enum": ["open", "closed"]}), "The door is not open.", r#""open""#),
        (two.clone(), r#"{"open": true}"#, r#"{"open": true, "people": 0}"#),
        (two, "The door is open.", r#"{"open": true, "people": 0}"#),
    ] {
        assert_has(ask(&rig, &schema, first, second).await.0.expect_err(first), first);
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_answer_in_another_form_needs_no_second_call() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    let remarked = object(json!({"open": boolean(), "why": {"type": "string"}}));
    let with_remark = json!({"open": false, "why": "I do not see a gap, and it is probably locked."});
    for (schema, reply, value) in [
        (boolean(), "Yes, it stands wide open.", json!(true)),
        (boolean(), r#""FALSE""#, json!(false)),
        (boolean(), "```json\n{\"answer\": true, \"cannot_tell\": \"\"}\n```", json!(true)),
        (gauge(), "**3.5**", json!(3.5)),
        (json!({"type": "integer"}), "Two.", json!(2)),
        (json!({"type": "integer"}), r#"{"answer": 2.0}"#, json!(2)),
        (json!({"enum": ["open", "closed"]}), "Closed.", json!("closed")),
        (json!({"enum": ["open", "unknown"]}), r#""unknown""#, json!("unknown")),
        (json!({"type": ["number", "null"]}), r#"{"answer": null}"#, json!(null)),
        (json!({"type": "string"}), r#""47""#, json!("47")),
        (object(json!({"answer": gauge()})), r#"{"answer": "3"}"#, json!({"answer": 3})),
        (remarked, &with_remark.to_string(), with_remark.clone()),
    ] {
        let (ending, calls) = ask(&rig, &schema, reply, "unasked").await;
        assert_eq!((ending.expect(reply), calls), (value, 1), "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_faithful_restatement_is_the_answer() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    let two = object(json!({"open": boolean(), "people": {"type": "integer"}}));
    for (schema, first, value) in [
        (boolean(), "The door is not open.", json!(false)),
        (boolean(), r#"{"open": true}"#, json!(true)),
        (boolean(), "It stands ajar [img1].\n\n```json\ntrue\n```", json!(true)),
        (gauge(), "In img1 it reads 3.1 bar.", json!(3.1)),
        (json!({"type": "string"}), "The sign says BAY 47.", json!("Bay 47")),
        (json!({"type": "array"}), "A pallet and a ladder.", json!(["pallet", "ladder"])),
        (two.clone(), "The door is open, and 2 people stand in it.", json!({"open": true, "people": 2})),
        (two, r#"Here it is: {"is_open": true, "people": "2"}"#, json!({"open": true, "people": 2})),
    ] {
        let (ending, calls) = ask(&rig, &schema, first, &value.to_string()).await;
        assert_eq!((ending.expect(first), calls), (value, 2), "{first}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_is_not_clear_on_a_reply_that_is_no_plain_verdict() {
    let long_reasoning = format!("No. {}</think> I cannot tell.", "Let me look at the next desk. ".repeat(20));
    for reply in ["No image was provided", "No, it is too dark to see", "No puedo determinarlo", &long_reasoning] {
        let (rig, _) = Rig::with_camera(json!({})).await;
        rig.model.script([saying(reply).each_word_after(0.001)]);
        rig.answer(json!({"watch": "a person"})).await;
        until("an alert", || !rig.alerts().is_empty()).await;
        assert_has(&rig.alerts()[0].text, "no verdict");
        assert!(!rig.engine.watches()[0].clear, "{reply}");
    }
}
