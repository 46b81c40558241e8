//! What a question is told of earlier ones.

use serde_json::json;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_follow_up_sees_its_own_conversation_as_text() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.model.script([saying("A forklift."), saying("Nothing."), saying("Yellow.")]);
    rig.engine.ask_text("What is ahead?").result().await.unwrap();
    rig.answer(json!({"text": "What is behind?"})).await;
    pass(90.0).await;
    rig.engine.ask_text("What colour is it?").result().await.unwrap();
    let request = rig.model.last();
    assert_eq!((request.roles(), request.images().len()), (vec!["system", "user", "assistant", "user"], 1));
    assert_has(request.text(), "(asked 90 s ago) What is ahead?");
    assert_has(request.text(), "A forklift.");
    assert!(!request.text().contains("behind?"));
}

#[tokio::test(start_paused = true)]
async fn requests_stay_flat() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    rig.robot.camera("/left/image_raw", solid(GREEN));
    rig.robot.camera("/right/image_raw", solid(GREEN));
    for number in 0..200 {
        rig.answer(json!({"text": format!("Question {number}: is the way clear?"), "conversation": "shift"})).await;
        assert_eq!(rig.model.last().images().len(), 3);
    }
    let size = |index: usize| rig.model.request(index).text().len();
    assert!(size(199) <= size(0) + 4000 && size(199) <= size(19) + 1000);
}

#[tokio::test(start_paused = true)]
async fn a_stateless_question_reads_joins_delays_and_evicts_no_conversation() {
    let (rig, _) = Rig::with_camera(json!({"conversation.max_count": 1, "history.seconds": 0})).await;
    let seen = rig.answer(json!({"text": "A secret.", "conversation": "chat"})).await.summary.evidence.remove(0);
    rig.model.script([never(), saying("All clear.")]);
    let slow = rig.send(json!({"conversation": "chat"}));
    until("the slow question", || rig.model.count() == 2).await;

    let answer = rig.answer(json!({"text": "By a program.", "conversation": "chat", "remember": false})).await;
    assert_eq!((answer.summary.timings.queue_ms, rig.model.last().roles()), (0.0, vec!["system", "user"]));
    rig.look().await.unwrap();
    let zoom = json!({"left": 0, "top": 0, "right": 500, "bottom": 500, "image": seen.id});
    assert_has(rig.call(json!({"remember": false}), "zoom", zoom).await, "does not exist");

    slow.cancel();
    rig.answer(json!({"conversation": "chat"})).await;
    assert_has(rig.model.last().text(), "A secret.");
    assert!(!rig.model.last().text().contains("By a program."));
}

#[tokio::test(start_paused = true)]
async fn conversations_of_one_question_go_first_and_a_loss_is_said() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    for conversation in ["chat", "chat", "", "begun"] {
        rig.answer(json!({"text": "Remember me.", "conversation": conversation})).await;
    }
    for _ in 0..200 {
        assert!(rig.answer(json!({})).await.summary.warnings.is_empty());
    }
    for conversation in ["chat", ""] {
        assert!(rig.answer(json!({"conversation": conversation})).await.summary.warnings.is_empty());
        assert_has(rig.model.last().text(), "Remember me.");
    }
    let warnings = rig.answer(json!({"conversation": "begun"})).await.summary.warnings;
    assert_has(&warnings[0], "earlier questions were forgotten");
    assert_has(rig.model.last().text(), &warnings[0]);
    assert!(rig.answer(json!({"conversation": "begun"})).await.summary.warnings.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_conversation_that_outgrows_its_bytes_says_so_to_the_operator_and_the_model() {
    let (rig, _) = Rig::with_camera(json!({})).await;
    let ask =
        async |name: &str, text: &str| rig.answer(json!({"text": text, "conversation": name})).await.summary.warnings;
    ask("long", "The code is 4711.").await;
    loop {
        let warnings = ask("long", &"Go on. ".repeat(100)).await;
        if !rig.model.last().text().contains("4711") {
            assert_has(&warnings[0], "the start of this conversation was forgotten");
            assert_has(rig.model.last().text(), &warnings[0]);
            break;
        }
        assert!(warnings.is_empty());
    }
    ask("one long question", &"word ".repeat(1000)).await;
    assert_has(&ask("one long question", "And?").await[0], "conversation.max_bytes");
}

#[tokio::test(start_paused = true)]
async fn a_picture_id_from_before_a_restart_never_means_a_new_picture() {
    // An earlier release stored no ids, but its journal has them.
    for (journal_mb, has_stored_ids) in [(0, true), (16, true), (16, false)] {
        let home = Home::new();
        let mut earlier_ids = Vec::new();
        for _run in 0..3 {
            let rig = Rig::build(json!({"journal.max_mb": journal_mb}), Some(&home), |builder| builder).await;
            rig.robot.camera(FRONT, solid(RED));
            let id = rig.answer(json!({"conversation": "chat"})).await.summary.evidence.remove(0).id;
            for earlier in &earlier_ids {
                let zoom = json!({"left": 0, "top": 0, "right": 500, "bottom": 500, "image": earlier});
                assert_has(rig.call(json!({"conversation": "chat"}), "zoom", zoom).await, "no longer kept");
            }
            earlier_ids.push(id);
            rig.engine.stop().await;
            if !has_stored_ids {
                std::fs::remove_file(rig.folder.join("picture-ids.json")).unwrap();
            }
        }
    }
}
