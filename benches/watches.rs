//! How much a watch catches, and at what cost, with the default budget and a model that takes 1 s.
//!
//! It runs the whole engine on controlled time. Arguments choose scenarios by a part of their name.
//! Memory is the process's, so run a scenario alone to read it.

#[allow(dead_code, unused_imports, reason = "the benchmark uses only a part")]
#[path = "../tests/engine/support/mod.rs"]
mod support;

use std::sync::Arc;

use lookout::events::AlertKind;
use parking_lot::Mutex;
use serde_json::json;
use support::*;

const VGA: (u32, u32) = (640, 480);

#[derive(Clone, Copy)]
struct Scenario {
    name: &'static str,
    minutes: u32,
    size: (u32, u32),
    judge: fn(&Seen) -> Scripted,
    has_script: bool,
}

const MOVING: Scenario = Scenario { name: "four moving cameras", minutes: 20, size: VGA, judge, has_script: false };
const SCENARIOS: [Scenario; 4] = [
    MOVING,
    Scenario { name: "the same, with a script", has_script: true, ..MOVING },
    Scenario { name: "the same, with a model that names the picture", judge: naming_judge, ..MOVING },
    Scenario { name: "twelve hours", minutes: 720, size: (64, 48), ..MOVING },
];

fn main() {
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_chosen = |name: &str| filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
    if is_chosen("a still scene") {
        on_controlled_time(still_scene);
    }
    for scenario in SCENARIOS.into_iter().filter(|scenario| is_chosen(scenario.name)) {
        on_controlled_time(move || moving_cameras(scenario));
    }
}

/// Each gets a thread of its own, on which time starts at `START`.
fn on_controlled_time<F: Future<Output = ()>>(run: impl FnOnce() -> F + Send + 'static) {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    std::thread::spawn(move || runtime().block_on(run())).join().unwrap();
}

async fn still_scene() {
    let rig = Rig::start(json!({})).await;
    let scene = wall(VGA.0, VGA.1, 0);
    let cameras: Vec<_> = (0..4).map(|index| rig.robot.camera(&topic(index), frame_of(&scene))).collect();
    rig.model.reply_with(|seen| judge(seen).after(1.0));
    rig.watch().await;
    let mut delays = Vec::new();
    for number in 0..20 {
        pass(23.0 + random(number, 0, 999) as f64 / 1000.0).await;
        let camera = &cameras[number as usize % 4];
        let (arrived, told) = (rig.clock.now(), rig.alerts().len());
        camera.show(frame_of(&visited(scene.clone())));
        until("an alert", || rig.alerts()[told..].iter().any(|alert| alert.kind == AlertKind::Triggered)).await;
        delays.push(rig.clock.now().since(arrived).as_secs_f64());
        camera.show(frame_of(&scene));
    }
    println!("a still scene\n  visit to alert: {}", spread(delays));
}

async fn moving_cameras(scenario: Scenario) {
    let rig = Rig::start(json!({})).await;
    let visits = Visit::schedule(4, scenario.minutes * 60);
    rig.moving_cameras(4, scenario.size, &visits);
    // The time and the pixels of each check.
    let checks = Arc::new(Mutex::new(Vec::new()));
    rig.model.reply_with({
        let (checks, clock) = (checks.clone(), rig.clock.clone());
        move |seen| {
            let pixels: u32 = seen.images().iter().map(|image| image.size().0 * image.size().1).sum();
            checks.lock().extend(is_check(seen).then(|| (clock.now().since(START).as_secs_f64(), pixels)));
            (scenario.judge)(seen).after(1.0)
        }
    });
    if scenario.has_script {
        rig.keep_asking();
    }
    rig.watch().await;

    let mut memory = Vec::new();
    let mut widths = Vec::new();
    for _ in 0..scenario.minutes {
        pass(60.0).await;
        rig.model.requests.lock().clear();
        memory.push(resident_mib());
        widths.extend(rig.engine.watches()[0].cameras.iter().filter_map(|camera| Some(f64::from(camera.size?.0))));
    }
    let checks = checks.lock().clone();
    // The last visit needs a moment more for its verdict.
    pass(20.0).await;

    let alerts = rig.alerts();
    let count = |kind| alerts.iter().filter(|alert| alert.kind == kind).count();
    let delays: Vec<_> =
        visits.iter().filter_map(|visit| Some(seconds(visit.alert(&alerts)?.time) - visit.from)).collect();
    let in_hour_from = |start: f64| checks.iter().filter(|(time, _)| (start..start + 3600.0).contains(time)).count();
    let megapixels = checks.iter().map(|&(_, pixels)| f64::from(pixels)).sum::<f64>() / 1e6;
    let coverage = rig.engine.watches()[0].cameras.iter().map(|camera| camera.coverage).fold(1.0, f64::min);
    println!("{}, {} minutes at {}x{}", scenario.name, scenario.minutes, scenario.size.0, scenario.size.1);
    println!("  caught {} of {} visits, with {} alerts", delays.len(), visits.len(), count(AlertKind::Triggered));
    let untraced = visits.iter().filter(|visit| visit.alert(&alerts).is_none() && visit.is_told_untraced(&alerts));
    println!("  {} more were told without their frame", untraced.count());
    println!("  visit to alert: {}", spread(delays));
    println!("  blind {} times; lowest coverage {coverage}", count(AlertKind::Blind));
    println!(
        "  {} calls; at most {} in an hour",
        checks.len(),
        checks.iter().map(|&(time, _)| in_hour_from(time)).max().unwrap()
    );
    println!(
        "  {:.0} megapixels an hour; frame width {}",
        megapixels * 60.0 / f64::from(scenario.minutes),
        spread(widths)
    );
    println!("  memory: {} MiB after a tenth, {} MiB at the end", memory[memory.len() / 10], memory[memory.len() - 1]);
}

fn spread(mut values: Vec<f64>) -> String {
    values.sort_by(f64::total_cmp);
    format!("least {:.1}, median {:.1}, most {:.1}", values[0], values[values.len() / 2], values[values.len() - 1])
}

fn resident_mib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
}
