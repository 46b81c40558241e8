//! A watch covers every camera all the time, within its budget, or says what it has not covered.

use lookout::events::AlertKind;
use lookout::llm::Fault;
use serde_json::json;

use crate::support::*;

const SMALL: (u32, u32) = (64, 48);

fn checks(rig: &Rig) -> usize {
    rig.model.requests.lock().iter().filter(|seen| is_check(seen)).count()
}

async fn catches_every_visit_to_four_moving_cameras(rig: Rig) {
    let visits = Visit::schedule(4, 200);
    rig.moving_cameras(4, SMALL, &visits);
    rig.watch().await;
    pass(225.0).await;

    let alerts = rig.alerts();
    assert!(visits.iter().all(|visit| visit.alert(&alerts).is_some()), "{}", rig.story());
    assert_eq!(alerts.iter().filter(|alert| alert.kind == AlertKind::Triggered).count(), visits.len());
    assert!(rig.engine.watches()[0].clear, "{}", rig.story());
    assert!(checks(&rig) <= 225 / 6 + 11, "{}", checks(&rig));
    let status = rig.engine.watches().remove(0);
    assert_eq!(status.calls as usize, checks(&rig));
    assert!(status.cameras.iter().all(|camera| camera.coverage > 0.99 && camera.size == Some(SMALL)), "{status:?}");
}

#[tokio::test(start_paused = true)]
async fn four_moving_cameras_are_covered() {
    let rig = Rig::start(json!({})).await;
    rig.model.reply_with(|seen| judge(seen).after(1.0));
    catches_every_visit_to_four_moving_cameras(rig).await;
}

#[tokio::test(start_paused = true)]
async fn a_script_that_asks_twice_a_second_starves_no_watch() {
    let rig = Rig::start(json!({})).await;
    rig.model.reply_with(|seen| naming_judge(seen).after(1.0));
    rig.keep_asking();
    catches_every_visit_to_four_moving_cameras(rig).await;
}

#[tokio::test(start_paused = true)]
async fn a_visit_to_a_still_scene_is_told_within_three_seconds() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    rig.robot.camera(REAR, solid(BLUE));
    rig.model.reply_with(|seen| judge(seen).after(1.0));
    rig.watch().await;
    pass(5.0).await;
    camera.show(solid(GREEN));
    let alert = rig.expect(&["triggered"]).await;
    assert_eq!((alert.camera.as_deref(), alert.text.as_str()), (Some(FRONT), "Yes."));
    assert!(seconds(alert.time) < 8.0 && seconds(alert.frame_time.unwrap()) >= 5.0, "{alert:?}");
}

#[tokio::test(start_paused = true)]
async fn something_that_comes_and_goes_between_two_keyframes_is_seen() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    rig.model.reply_with(judge);
    rig.watch().await;
    pass(5.0).await;
    for (colour, seconds) in [(BLUE, 0.3), (GREEN, 0.4), (BLUE, 0.0)] {
        camera.show(solid(colour));
        pass(seconds).await;
    }
    rig.expect(&["triggered", "cleared"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_model_or_a_small_budget_makes_an_alert_later_and_loses_none() {
    for (delay_s, calls_per_hour) in [(20.0, 600), (1.0, 120)] {
        let rig = Rig::start(json!({"watch.calls_per_hour": calls_per_hour})).await;
        let now = rig.clock.now().since(START).as_secs_f64();
        let visit = Visit { camera: 0, from: now + 70.0, to: now + 72.0 };
        let cameras = rig.moving_cameras(1, SMALL, &[visit]);
        rig.model.reply_with(move |seen| judge(seen).after(delay_s));
        rig.watch().await;
        pass(180.0).await;
        assert!(visit.alert(&rig.alerts()).is_some(), "{}", rig.story());
        rig.engine.stop().await;
        cameras[0].hang();
    }
}

#[tokio::test(start_paused = true)]
async fn a_visit_during_an_outage_of_the_model_is_told_after_it() {
    let rig = Rig::start(json!({})).await;
    let visit = Visit { camera: 1, from: 30.0, to: 32.0 };
    rig.moving_cameras(2, SMALL, &[visit]);
    rig.model.script([failing(Fault::Unreachable)]);
    rig.watch().await;
    pass(120.0).await;
    rig.expect(&["blind"]).await;

    rig.model.reply_with(judge);
    until("the watch to catch up", || rig.alert_kinds().last() == Some(&"resumed")).await;
    until("the visit", || visit.alert(&rig.alerts()).is_some()).await;
    until("its end", || rig.engine.watches()[0].clear).await;
}

#[tokio::test(start_paused = true)]
async fn frames_that_cannot_be_examined_are_announced_with_their_camera_and_interval() {
    let rig = Rig::start(json!({"watch.calls_per_hour": 1})).await;
    rig.moving_cameras(1, SMALL, &[]);
    rig.model.reply_with(judge);
    rig.watch().await;
    assert_has(rig.expect(&["blind"]).await.text, "the budget of 1 model calls an hour is too small");
    pass(700.0).await;
    rig.engine.cancel("visitor");

    let alerts = rig.alerts();
    let mut announced_until = seconds(alerts[0].gap.unwrap().from);
    for alert in &alerts[1..] {
        let gap = alert.gap.unwrap();
        assert!((seconds(gap.from) - announced_until).abs() < 0.3, "{}", rig.story());
        if alert.kind == AlertKind::Blind {
            assert_eq!(alert.camera, Some(topic(0)));
            assert_has(&alert.text, "dropped unexamined");
            announced_until = seconds(gap.to.unwrap());
        }
    }
    assert!(announced_until > 120.0 && alerts.len() < 8, "{}", rig.story());
    assert_eq!(rig.model.count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_visit_that_lasts_is_told_once_and_hides_no_other() {
    let rig = Rig::start(json!({})).await;
    let visits = [Visit { camera: 0, from: 20.0, to: 150.0 }, Visit { camera: 1, from: 90.0, to: 92.0 }];
    rig.moving_cameras(2, SMALL, &visits);
    rig.model.reply_with(|seen| judge(seen).after(1.0));
    rig.watch().await;
    pass(180.0).await;
    assert_eq!(rig.expect(&["triggered", "triggered", "cleared"]).await.camera, Some(topic(0)));
    assert!(visits.iter().all(|visit| visit.alert(&rig.alerts()).is_some()));
}

#[tokio::test(start_paused = true)]
async fn a_wrong_yes_to_a_batch_raises_no_alert() {
    let rig = Rig::start(json!({})).await;
    rig.moving_cameras(2, SMALL, &[]);
    rig.model.reply_with(|seen| saying(if seen.images().len() > 1 { "Yes." } else { "No." }));
    rig.watch().await;
    pass(20.0).await;
    assert!(rig.model.count() > 3 && !rig.alert_kinds().contains(&"triggered"));
}

#[tokio::test(start_paused = true)]
async fn a_question_waits_briefly_for_a_check_and_a_long_one_loses_no_frame() {
    let (rig, camera) = Rig::with_camera(json!({})).await;
    rig.model.script([never(), saying("An answer.").after(40.0)]);
    rig.watch().await;
    until("the first check", || rig.model.count() == 1).await;
    let question = rig.send(json!({}));
    until("the question", || rig.model.count() == 2).await;
    rig.model.reply_with(judge);
    for colour in [GREEN, RED] {
        camera.show(solid(colour));
        pass(2.0).await;
    }
    assert_eq!(rig.model.count(), 2, "a check went before the question");
    rig.expect(&["triggered", "cleared"]).await;
    question.result().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_server_that_takes_one_picture_gets_one_sheet() {
    let rig = Rig::start(json!({})).await;
    let visit = Visit { camera: 2, from: 40.0, to: 42.0 };
    rig.moving_cameras(3, SMALL, &[visit]);
    rig.model.reply_with(|seen| if seen.images().len() > 1 { failing(Fault::TooManyImages) } else { judge(seen) });
    rig.watch().await;
    rig.expect(&["triggered"]).await;
    assert!(visit.alert(&rig.alerts()).is_some());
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
    until("a check", || rig.model.count() == 1).await;
    assert_has(rig.model.last().text(), "Staff wear blue.");
    assert_has(&rig.model.last().images()[0].caption, "stored photo \"staff\"");
    assert_eq!(rig.model.last().colours()[1..], [RED]);
}

#[tokio::test(start_paused = true)]
async fn a_yes_that_the_budget_cannot_trace_is_still_an_alert() {
    let rig = Rig::start(json!({"watch.calls_per_hour": 10})).await;
    let visit = Visit { camera: 0, from: 340.0, to: 342.0 };
    rig.moving_cameras(1, SMALL, &[visit]);
    rig.model.reply_with(judge);
    rig.watch().await;
    pass(365.0).await;
    let alert = rig.expect(&["blind", "triggered"]).await;
    assert!(visit.is_told_untraced(&rig.alerts()));
    assert_eq!((alert.camera, alert.frame_time, alert.evidence.len()), (Some(topic(0)), None, 1));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_misses_things_in_batches_gets_single_frames() {
    let rig = Rig::start(json!({"watch.calls_per_hour": 4000})).await;
    let visits = [10.0, 40.0].map(|from| Visit { camera: 1, from, to: from + 10.0 });
    rig.moving_cameras(2, SMALL, &visits);
    rig.model.reply_with(|seen| if seen.text().contains("camera frames") { saying("No.") } else { judge(seen) });
    rig.watch().await;
    pass(30.0).await;
    let count = rig.model.count();
    pass(30.0).await;
    assert!(visits.iter().all(|visit| visit.alert(&rig.alerts()).is_some()), "{}", rig.story());
    assert!(rig.model.requests.lock()[count..].iter().all(|seen| seen.images().len() == 1));
}
