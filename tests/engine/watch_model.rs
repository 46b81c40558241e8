//! What a watch asks of its model, and how it bears a model that is weak, slow or failing.

use std::sync::Arc;

use lookout::events::Report;
use lookout::llm::Fault;
use serde_json::json;

use crate::support::*;

fn checks(rig: &Rig) -> Vec<Arc<Seen>> {
    rig.model.requests.lock().iter().filter(|seen| is_check(seen)).cloned().collect()
}

/// Two watches on three moving cameras, after a minute.
async fn after_a_minute(parameters: serde_json::Value, model: impl FnMut(&Seen) -> Scripted + Send + 'static) -> Rig {
    let rig = Rig::start(parameters).await;
    rig.moving_cameras(3, (64, 48), &[]);
    rig.model.reply_with(model);
    rig.watch().await;
    rig.answer(json!({"watch": "smoke"})).await;
    pass(60.0).await;
    rig
}

fn most_pictures(rig: &Rig) -> usize {
    checks(rig).iter().map(|seen| checked_pictures(seen).len()).max().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_model_that_fails_the_test_gets_one_frame_and_one_condition() {
    let says_no_to_all = |seen: &Seen| {
        saying("img1 A: no; B: no; C: no\nimg2 A: no; B: no; C: no").after(f64::from(u8::from(is_check(seen))))
    };
    for model in [plain_judge, says_no_to_all] {
        let rig = after_a_minute(json!({}), model).await;
        assert_eq!((most_pictures(&rig), rig.watch_status().frames_per_call), (1, 1));
        assert!(checks(&rig).iter().all(|seen| seen.question().contains(VISITOR) != seen.question().contains("smoke")));
        assert_eq!(rig.model.count() - checks(&rig).len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_model_gets_as_many_frames_as_it_has_shown_that_it_manages() {
    let rig = after_a_minute(json!({}), |seen| if seen.images().len() > 5 { saying("No.") } else { judge(seen) }).await;
    assert_eq!((most_pictures(&rig), rig.alerts().len()), (4, 0));
    let rig =
        after_a_minute(
            json!({}),
            |seen| if seen.images().len() > 1 { failing(Fault::TooManyImages) } else { judge(seen) },
        )
        .await;
    assert_eq!((most_pictures(&rig), rig.alerts().len()), (1, 0));
    let rig = after_a_minute(json!({"watch.frames_per_call": 3}), judge).await;
    assert_eq!((most_pictures(&rig), rig.model.count()), (3, checks(&rig).len()));
}

#[tokio::test(start_paused = true)]
async fn a_model_whose_boxes_miss_in_the_test_is_not_asked_for_any() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    // It gives y before x, as some families do.
    rig.model.reply_with(|seen| {
        let swapped = regex::Regex::new(r"\[(\S+), (\S+), (\S+), (\S+)\]").unwrap();
        saying(&swapped.replace_all(judge(seen).text(), "[$2, $1, $4, $3]"))
    });
    rig.watch().await;
    camera.show(solid(GREEN));
    assert_eq!(rig.expect(&["triggered"]).await.evidence[0].mark, None);
    assert!(rig.watch_status().frames_per_call == 8 && !rig.model.last().question().contains("box"));
}

#[tokio::test(start_paused = true)]
async fn frames_keep_their_size_however_many_there_are() {
    for (parameters, size) in
        [(json!({"image.max_side": 256}), (448, 336)), (json!({"watch.min_side": 1000}), (640, 480))]
    {
        let rig = Rig::start(parameters).await;
        let cameras = rig.moving_cameras(4, (640, 480), &[]);
        rig.model.reply_with(|seen| judge(seen).after(1.0));
        rig.watch().await;
        pass(5.0).await;
        assert!(most_pictures(&rig) >= 4);
        assert!(checks(&rig).iter().all(|seen| seen.images().iter().all(|image| image.size() == size)));
        cameras.iter().for_each(Camera::hang);
    }
}

#[tokio::test(start_paused = true)]
async fn a_check_that_overflows_gets_smaller_and_costs_a_question_no_camera() {
    let overflows =
        |seen: &Seen| if is_check(seen) && seen.images().len() > 2 { failing(Fault::Overflow) } else { judge(seen) };
    let rig = after_a_minute(json!({}), overflows).await;
    assert!(rig.watch_status().frames_per_call <= 2 && rig.alerts().is_empty(), "{}", rig.story());
    assert_eq!(rig.look().await.unwrap().summary.evidence.len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_check_that_gets_no_reply_delays_its_alert_by_five_seconds() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    rig.model.reply_with(|seen| judge(seen).after(1.0));
    rig.watch().await;
    pass(10.0).await;
    let mut is_first = true;
    rig.model.reply_with(move |seen| if std::mem::take(&mut is_first) { never() } else { judge(seen).after(1.0) });
    let came = rig.clock.now().since(START).as_secs_f64();
    camera.show(solid(GREEN));
    assert!(seconds(rig.expect(&["triggered"]).await.time) - came < 6.5);

    let usage =
        |report: &Report| if let Report::Checked { usage, .. } = report { Some(usage.uncounted_calls) } else { None };
    let bills: Vec<_> = rig.reports.0.lock().iter().filter_map(usage).collect();
    assert_eq!((bills.len(), bills.iter().sum()), (rig.model.count(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_never_answers_is_blindness_after_half_a_minute() {
    let (rig, _camera) = Rig::with_camera(json!({})).await;
    rig.model.script([never()]);
    rig.watch().await;
    assert!(seconds(rig.expect(&["blind"]).await.time) < 33.0);
}

#[tokio::test(start_paused = true)]
async fn a_frame_on_which_the_model_always_hangs_or_chokes_holds_up_no_other() {
    // An error of the server is first taken for an outage, and the frame is kept for a minute.
    for (trouble, most_s) in [(never(), 15.0), (failing(Fault::Filtered), 15.0), (failing(Fault::Busy), 80.0)] {
        let (rig, camera) = Rig::with_camera(json!({})).await;
        rig.model.reply_with(move |seen| if seen.colours().contains(&BLUE) { trouble.clone() } else { judge(seen) });
        rig.watch().await;
        camera.show(solid(BLUE));
        pass(20.0).await;
        let came = rig.clock.now().since(START).as_secs_f64();
        camera.show(solid(GREEN));
        until("the alert", || rig.watch_status().triggered).await;
        assert!(
            rig.alert_kinds().contains(&"blind") && seconds(rig.alerts().pop().unwrap().time) - came < most_s,
            "{}",
            rig.story()
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_model_leaves_a_changed_view_unclear_and_loses_no_alert() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    rig.model.reply_with(plain_judge);
    rig.watch().await;
    pass(10.0).await;
    assert!(rig.watch_status().clear);
    rig.model.reply_with(|seen| plain_judge(seen).after(20.0));
    camera.show(solid(GREEN));
    pass(0.5).await;
    assert!(!rig.watch_status().clear);
    pass(20.0).await;
    assert_eq!(rig.alert_kinds(), ["triggered"]);
}

#[tokio::test(start_paused = true)]
async fn replies_are_capped_and_the_cap_grows_only_for_a_model_that_thinks() {
    let (rig, _camera) = Rig::with_camera(json!({})).await;
    rig.model.reply_with(|seen| {
        if seen.options.max_tokens.unwrap() < 3000 { failing(Fault::TokenLimit) } else { judge(seen) }
    });
    rig.watch().await;
    until("a verdict", || rig.watch_status().clear).await;
    assert!(rig.alerts().is_empty() && rig.watch_status().frames_per_call == 8 && !rig.model.last().options.is_steady);

    for (words, kind) in [("Yes, a person. A person. A person.", "triggered"), ("No. No. No. No.", "blind")] {
        let (rig, _camera) = Rig::with_camera(json!({"watch.frames_per_call": 1})).await;
        rig.model.script([saying(words).then_failing(Fault::TokenLimit)]);
        rig.watch().await;
        pass(30.0).await;
        assert_eq!(rig.alert_kinds()[0], kind);
        assert!(checks(&rig).iter().all(|seen| seen.options.max_tokens.unwrap() < 2000 && seen.options.is_steady));
    }
}

#[tokio::test(start_paused = true)]
async fn a_question_waits_only_briefly_for_a_check_which_is_then_made_again() {
    let (rig, _camera) = Rig::with_camera(json!({"watch.frames_per_call": 1})).await;
    rig.model.script([never(), saying("An answer.").after(4.0), saying("Yes.")]);
    rig.watch().await;
    until("the first check", || rig.model.count() == 1).await;
    let question = rig.send(json!({}));
    pass(2.0).await;
    assert_eq!(rig.alert_kinds(), ["triggered"]);
    question.result().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn checks_get_the_prompt_and_its_photos() {
    let home = Home::new();
    std::fs::create_dir_all(&home.0).unwrap();
    let photo = home.0.join("staff.png");
    pattern(8, 8).save(&photo).unwrap();
    let (rig, _camera) = Rig::with_camera(json!({"prompt.system": "Staff wear blue.", "prompt.images": [photo]})).await;
    rig.model.reply_with(judge);
    rig.watch().await;
    until("a verdict", || rig.watch_status().clear).await;
    assert_has(rig.model.last().text(), "Staff wear blue.");
    assert_has(&rig.model.last().images()[0].caption, "stored photo \"staff\"");
    assert_eq!((&rig.model.last().colours()[1..], rig.watch_status().frames_per_call), (&[RED][..], 7));
}
