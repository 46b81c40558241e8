//! A watch looks as often as it says, within its budget, or announces what it has not covered.

use std::collections::BTreeMap;

use lookout::events::AlertKind;
use lookout::llm::Fault;
use serde_json::json;

use crate::support::*;

const SMALL: (u32, u32) = (64, 48);

fn triggers(rig: &Rig) -> usize {
    rig.alerts().iter().filter(|alert| alert.kind == AlertKind::Triggered).count()
}

#[track_caller]
fn assert_one_alert_for_each(rig: &Rig, visits: &[Visit]) {
    let alerts = rig.alerts();
    assert!(visits.iter().all(|visit| visit.alert(&alerts).is_some()), "{visits:?}\n{}", rig.story());
    assert_eq!(triggers(rig), visits.len(), "{}", rig.story());
}

async fn catches_what_stays_four_seconds_on_four_moving_cameras(rig: &Rig) {
    let visits = Visit::schedule(20, 4, 4.0, 15.0);
    rig.moving_cameras(4, SMALL, &visits);
    rig.model.reply_with(|seen| judge(seen).after(1.0));
    let acknowledgement = rig.watch().await;
    assert_has(
        acknowledgement,
        "Whatever stays in view for 3.8 s is examined. A watch.calls_per_hour of 2200 would make that 1 s.",
    );
    pass(320.0).await;

    assert_one_alert_for_each(rig, &visits);
    assert!(!rig.alert_kinds().contains(&"blind"), "{}", rig.story());
    let status = rig.watch_status();
    assert!(status.calls <= 20 + 322 * 581 / 3600, "{status:?}");
    for camera in status.cameras {
        assert!(
            camera.interval_s <= 4.0 && (0.25..0.5).contains(&camera.coverage) && camera.size == Some(SMALL),
            "{camera:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn four_moving_cameras_are_examined_as_often_as_is_stated() {
    catches_what_stays_four_seconds_on_four_moving_cameras(&Rig::start(json!({})).await).await;
}

#[tokio::test(start_paused = true)]
async fn a_script_that_asks_twice_a_second_starves_no_watch() {
    let rig = Rig::start(json!({})).await;
    rig.keep_asking();
    catches_what_stays_four_seconds_on_four_moving_cameras(&rig).await;
}

#[tokio::test(start_paused = true)]
async fn no_pace_is_promised_without_a_camera() {
    assert_has(Rig::start(json!({})).await.watch().await, "It has no camera to look at.");
}

#[tokio::test(start_paused = true)]
async fn ten_visits_are_ten_alerts() {
    let rig = Rig::start(json!({})).await;
    let visits = Visit::schedule(10, 1, 2.0, 8.0);
    rig.moving_cameras(1, SMALL, &visits);
    rig.model.reply_with(|seen| judge(seen).after(2.0));
    rig.watch().await;
    pass(110.0).await;
    assert_one_alert_for_each(&rig, &visits);
    assert!(rig.watch_status().cameras[0].coverage > 0.85);
}

#[tokio::test(start_paused = true)]
async fn sixteen_watches_have_the_calls_and_the_interval_of_one() {
    let mut figures = Vec::new();
    for count in [1, 16] {
        let conditions: Vec<_> = (0..count).map(|number| format!("thing {number} is in view")).collect();
        let rig = Rig::start(json!({"watch.conditions": conditions})).await;
        let cameras = rig.moving_cameras(4, SMALL, &[]);
        rig.model.reply_with(|seen| judge(seen).after(1.0));
        pass(200.0).await;
        let watches = rig.engine.watches();
        assert!(
            watches.iter().all(|watch| watch.pace == watches[0].pace) && rig.alerts().is_empty(),
            "{}",
            rig.story()
        );
        figures.push((rig.model.count(), watches[0].cameras[0].interval_s));
        rig.engine.stop().await;
        cameras.iter().for_each(Camera::hang);
    }
    assert_eq!(figures[0], figures[1]);
}

#[tokio::test(start_paused = true)]
async fn a_plain_model_gets_a_longer_interval_and_the_budget_that_is_named_shortens_it() {
    let rig = Rig::start(json!({})).await;
    rig.moving_cameras(2, SMALL, &[]);
    rig.model.reply_with(|seen| plain_judge(seen).after(0.2));
    assert_has(rig.watch().await, "for 14.8 s is examined. The model gets one frame and one condition in each call.");
    pass(600.0).await;
    let status = rig.watch_status();
    assert!(status.cameras.iter().all(|camera| camera.coverage < 0.15) && rig.alerts().is_empty(), "{status:?}");

    let budget = BTreeMap::from([("watch.calls_per_hour".into(), json!(status.calls_per_hour_for_1_s.unwrap()))]);
    rig.engine.set_parameters(&budget).unwrap();
    pass(30.0).await;
    let count = rig.model.count();
    pass(30.0).await;
    assert!((59..=61).contains(&(rig.model.count() - count)), "{}", rig.model.count() - count);
    assert!(rig.watch_status().cameras.iter().all(|camera| camera.interval_s <= 1.1));
}

#[tokio::test(start_paused = true)]
async fn a_slow_model_or_a_slow_camera_lengthens_the_stated_interval() {
    let rig = Rig::start(json!({"watch.calls_per_hour": 100_000})).await;
    let camera = rig.moving_cameras(1, SMALL, &[]).remove(0);
    rig.model.reply_with(|seen| plain_judge(seen).after(2.0));
    rig.watch().await;
    pass(30.0).await;
    assert_has(rig.watch_status().pace, "No budget would make that 1 s, as a call takes 2.0 s.");
    assert!((2.0..3.0).contains(&rig.watch_status().cameras[0].interval_s));
    for (hz, least_s) in [(0.5, 4.0), (0.2, 5.0)] {
        camera.set_rate(hz);
        pass(90.0).await;
        assert!(rig.watch_status().cameras[0].interval_s >= least_s);
    }
}

#[tokio::test(start_paused = true)]
async fn still_cameras_leave_their_share_to_one_that_moves() {
    let rig = Rig::start(json!({})).await;
    let visits = Visit::schedule(15, 1, 1.2, 12.0);
    rig.moving_cameras(1, SMALL, &visits);
    for number in 1..8 {
        rig.robot.camera(&topic(number), solid(RED));
    }
    rig.model.reply_with(|seen| judge(seen).after(1.0));
    rig.watch().await;
    pass(200.0).await;
    assert_one_alert_for_each(&rig, &visits);
}

#[tokio::test(start_paused = true)]
async fn visits_while_the_model_is_unreachable_are_told_afterwards() {
    tells_the_visits_during_an_outage(Fault::Unreachable).await;
}

#[tokio::test(start_paused = true)]
async fn visits_while_the_model_is_overloaded_are_told_afterwards() {
    tells_the_visits_during_an_outage(Fault::Busy).await;
}

async fn tells_the_visits_during_an_outage(fault: Fault) {
    let rig = Rig::start(json!({})).await;
    let visits = [32.0, 43.0, 54.0].map(|from| Visit { camera: 0, from, to: from + 3.0 });
    rig.moving_cameras(1, SMALL, &visits);
    rig.model.reply_with(judge);
    rig.watch().await;
    pass(25.0).await;
    rig.model.script([failing(fault)]);
    pass(37.0).await;
    rig.expect(&["blind"]).await;
    rig.model.reply_with(judge);
    pass(40.0).await;
    assert_one_alert_for_each(&rig, &visits);
    assert_eq!(rig.watch_status().blind, None);
}

#[tokio::test(start_paused = true)]
async fn a_long_outage_is_one_notice_and_is_not_counted_as_covered() {
    let rig = Rig::start(json!({})).await;
    rig.moving_cameras(1, SMALL, &[]);
    rig.model.reply_with(judge);
    rig.watch().await;
    rig.model.script([failing(Fault::Unreachable)]);
    pass(900.0).await;
    assert!(rig.watch_status().cameras[0].waiting < 170);
    rig.model.reply_with(judge);
    let gap = rig.expect(&["blind", "resumed"]).await.gap.unwrap();
    assert!(seconds(gap.from) < 3.0 && seconds(gap.to.unwrap()) > 900.0, "{gap:?}");
    until("the watch to catch up", || rig.watch_status().clear).await;
    assert!(rig.watch_status().cameras[0].coverage < 0.25 && rig.alerts().len() == 2, "{}", rig.story());
}

#[tokio::test(start_paused = true)]
async fn a_moving_camera_is_clear_only_on_a_young_no() {
    let rig = Rig::start(json!({})).await;
    let visits = Visit::schedule(12, 1, 5.0, 20.0);
    rig.moving_cameras(1, SMALL, &visits);
    rig.model.reply_with(|seen| judge(seen).after(1.0));
    rig.watch().await;
    let mut times_clear = 0;
    for _ in 0..2500 {
        pass(0.1).await;
        let now = rig.clock.now().since(START).as_secs_f64();
        let is_clear = rig.watch_status().clear;
        assert!(!(is_clear && visits.iter().any(|visit| (visit.from + 3.0..visit.to).contains(&now))), "{now}");
        times_clear += usize::from(is_clear);
    }
    assert!(times_clear > 250, "{times_clear}");
}
