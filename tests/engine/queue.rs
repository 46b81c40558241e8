//! Whose turn it is, deadlines, and cancelling.

use futures::StreamExt;
use futures::future::join_all;
use lookout::engine::{Attachment, Question};
use lookout::events::ErrorCode;
use serde_json::{Value, json};

use crate::support::*;

fn echo(request: &Seen) -> Scripted {
    saying(request.question())
}

fn asked(rig: &Rig) -> Vec<String> {
    rig.model.requests.lock().iter().map(|request| request.question().to_owned()).collect()
}

#[tokio::test(start_paused = true)]
async fn conversations_run_side_by_side_up_to_a_limit() {
    let (rig, _) = Rig::with_camera(json!({"queue.parallel": 2, "queue.capacity": 4})).await;
    rig.model.script([saying("Done.").after(10.0)]);
    let send = |(number, name)| rig.send(json!({"text": format!("Question {number}"), "conversation": name}));
    let mut queries: Vec<_> = "aabcd".chars().enumerate().map(send).collect();

    assert_eq!(queries.pop().unwrap().result().await.unwrap_err().code, ErrorCode::QueueFull);
    pass(5.0).await;
    assert_eq!((rig.engine.status().running, rig.engine.status().waiting), (2, 2));
    let mut running = asked(&rig);
    running.sort();
    assert_eq!(running, ["Question 0", "Question 2"]);
    for query in queries {
        assert_eq!(query.result().await.unwrap().text, "Done.");
    }
}

#[tokio::test(start_paused = true)]
async fn the_files_of_all_waiting_queries_share_one_limit() {
    let (rig, _) = Rig::with_camera(json!({"queue.max_wait_s": 0.5})).await;
    rig.model.script([never()]);
    rig.send(json!({"conversation": "one"}));
    let images = vec![Attachment::File(vec![0; 20 << 20].into())];
    let question = Question { conversation: Some("one".into()), images, ..Question::new("What is this?") };
    let endings = join_all([(); 7].map(|()| rig.engine.ask(question.clone()).result())).await;
    let codes: Vec<_> = endings.into_iter().map(|ending| ending.unwrap_err().code).collect();
    assert_eq!((&codes[..6], codes[6]), (&[ErrorCode::QueueTimeout; 6][..], ErrorCode::QueueFull));
}

#[tokio::test(start_paused = true)]
async fn waiting_has_a_deadline() {
    let (rig, _) = Rig::with_camera(json!({"queue.max_wait_s": 0.5})).await;
    rig.model.script([never()]);
    rig.send(json!({"conversation": "one"}));
    assert_eq!(rig.error(json!({"conversation": "one"})).await.code, ErrorCode::QueueTimeout);
}

#[tokio::test(start_paused = true)]
async fn timeout_s_counts_from_arrival_wherever_the_query_is() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.robot.advertise("/silent", "std_msgs/msg/Bool");
    rig.look().await.unwrap();
    let in_tool = calling([("read_topic", json!({"topic": "/silent"}))]);
    for (reply, conversation) in [(never(), "a"), (in_tool, "b"), (never(), "busy")] {
        rig.model.script([reply]);
        rig.send(json!({"conversation": "busy"}));
        let error = rig.error(json!({"conversation": conversation, "timeout_s": 2.5})).await;
        assert_eq!((error.code, error.summary.timings.total_ms), (ErrorCode::Timeout, 2500.0));
    }
}

#[tokio::test(start_paused = true)]
async fn cancel_stops_a_query_wherever_it_is() {
    let in_tool = calling([("read_topic", json!({"topic": "silent"}))]);
    for (stage, slow) in [("delta", saying("The way").then_stalling()), ("tool_call", in_tool)] {
        let (rig, _) = Rig::with_camera(json!({})).await;
        rig.robot.advertise("/silent", "std_msgs/msg/String");
        rig.model.script([slow, saying("All clear.")]);
        let [running, waiting, last] = [(); 3].map(|()| rig.send(json!({"conversation": "one"})));
        let id = running.id().to_owned();
        until(stage, || rig.events_of(&id).iter().any(|event| event["type"] == stage)).await;

        waiting.cancel();
        rig.engine.cancel(&id);
        for query in [waiting, running] {
            assert_eq!(query.result().await.unwrap_err().code, ErrorCode::Cancelled);
        }
        assert_eq!(last.result().await.unwrap().text, "All clear.");
        assert!(rig.events_of(&id).iter().all(|event| event["type"] != "tool_result"));
        assert_eq!(rig.model.last().roles(), ["system", "user"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_id_in_use_is_refused_under_another() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.model.script([saying("First.").after(1.0)]);
    let [first, second] = [(); 2].map(|()| rig.send(json!({"id": "same"})));
    assert_ne!(second.id(), "same");
    assert_has(second.result().await.unwrap_err(), "the id \"same\" is already in use");
    assert_eq!(first.result().await.unwrap().text, "First.");
    assert_eq!(rig.answer(json!({"id": "same"})).await.text, "First.");
}

#[tokio::test(start_paused = true)]
async fn stopping_ends_every_query_once() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.model.script([never()]);
    let queries = [(); 3].map(|()| rig.send(json!({"conversation": "one"})));
    pass(2.0).await;
    rig.engine.stop().await;
    for query in queries.into_iter().chain([rig.send(json!({}))]) {
        let events: Vec<_> = query.map(|event| json!(event)).collect().await;
        assert_eq!(
            events.iter().map(|event| &event["code"]).collect::<Vec<_>>(),
            [&Value::Null, &json!("shutting_down")]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn neither_programs_nor_people_can_starve_the_other() {
    let person = |text: &str| json!({"text": text});
    let program = |text: &str| json!({"text": text, "remember": false});
    for (flood, one) in [(program("flood"), person("one")), (person("flood"), program("one"))] {
        let (rig, _) = Rig::with_camera(json!({})).await;
        rig.model.reply_with(|request| if request.question() == "one" { saying("Here.") } else { never() });
        let mut queries: Vec<_> = (0..129).map(|_| rig.send(flood.clone())).collect();
        assert_eq!(queries.pop().unwrap().result().await.unwrap_err().code, ErrorCode::QueueFull);
        pass(2.0).await;
        assert_eq!(rig.answer(one).await.summary.timings.queue_ms, 0.0);
        assert_eq!(rig.engine.status().running, 4);
    }
}

#[tokio::test(start_paused = true)]
async fn on_a_one_slot_server_they_take_turns() {
    let (rig, _) = Rig::with_camera(json!({"queue.parallel": 1})).await;
    rig.model.script([saying("Done.").after(1.0)]);
    let programs = (0..3).map(|_| rig.send(json!({"text": "program", "remember": false})));
    let queries: Vec<_> = programs.chain((0..2).map(|_| rig.send(json!({"text": "person"})))).collect();
    assert_eq!(rig.engine.status().running, 1);
    join_all(queries.into_iter().map(|query| query.result())).await;
    assert_eq!(asked(&rig), ["program", "person", "program", "person", "program"]);
}

#[tokio::test(start_paused = true)]
async fn bad_queries_get_an_error_and_lookalikes_an_answer() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.model.reply_with(echo);
    for (query, cause) in [
        (" \r\n".into(), "the question is empty"),
        ("{}".into(), "the question is empty"),
        (r#"{"txt": "Hello?"}"#.into(), "unknown field `txt`"),
        (r#"{"watch": "a person",}"#.into(), "trailing comma"),
        (r#"{"text": "cut off"#.into(), "EOF while parsing"),
        (r#"{"text": 5}"#.into(), "text: invalid type"),
        (r#"{"text": "a", "watch": "b"}"#.into(), "only one of"),
        (json!({"text": "a", "audios": ["AAAA"]}).to_string(), "audios[0] is unusable"),
        (json!({"text": "a", "images": vec!["AAAA"; 9]}).to_string(), "leaves room for 8"),
        (json!({"text": "a", "cameras": vec!["a"; 65]}).to_string(), "more than 64 entries"),
        (json!({"text": "a", "schema": vec![0; 200_000]}).to_string(), "past the limit of 16 KiB"),
        ("x".repeat(20_000), "past the limit of 16 KiB"),
    ] {
        assert_has(rig.engine.ask_text(&query).result().await.unwrap_err(), cause);
    }
    for question in ["{what is this?}", "[1, 2]", "42"] {
        assert_eq!(rig.engine.ask_text(question).result().await.unwrap().text, question);
    }
    let saved_on_windows = "\u{feff}{\r\n  \"text\": \"Größe? 大きさ\"\r\n}\r\n";
    assert_eq!(rig.engine.ask_text(saved_on_windows).result().await.unwrap().text, "Größe? 大きさ");
    assert_eq!(rig.engine.ask(Question::new(" ")).result().await.unwrap_err().code, ErrorCode::BadQuery);
}
