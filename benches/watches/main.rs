//! What a watch catches in real pictures, and at what cost, with the default budget and a model that takes 1 s.
//!
//! It runs the whole engine on controlled time. A real person is pasted into real backgrounds, and a
//! real detector stands in for the model, so the watch finds only what the pixels that it sends still hold.
//! `scripts/bench-watches` installs the detector and runs this. Arguments choose scenarios by a part of their name.

mod detector;
mod scenes;
#[allow(dead_code, unused_imports, reason = "the benchmark uses only a part")]
#[path = "../../tests/engine/support/mod.rs"]
mod support;

use std::sync::Arc;

use lookout::events::{Alert, AlertKind, Listener, Report};
use parking_lot::Mutex;
use serde_json::json;

use detector::Detector;
use scenes::{Pictures, Scene};
use support::*;

/// The watch spends its savings first, so visits begin only when it has settled to its pace.
const WARM_UP_S: f64 = 120.0;

#[derive(Clone, Copy)]
struct Scenario {
    name: &'static str,
    cameras: usize,
    is_moving: bool,
    has_detectors: bool,
    watches: usize,
    visits: u32,
    /// How long a visit lasts, the time from one to the next, and the visitor's height in pixels.
    length_s: f64,
    period_s: f64,
    height: u32,
}

const ONE: Scenario = Scenario {
    name: "one moving camera",
    cameras: 1,
    is_moving: true,
    has_detectors: false,
    watches: 1,
    visits: 100,
    length_s: 2.0,
    period_s: 15.0,
    height: 90,
};
const FOUR: Scenario = Scenario { name: "four moving cameras", cameras: 4, length_s: 4.0, ..ONE };
const DETECTORS: Scenario =
    Scenario { name: "detectors", has_detectors: true, visits: 50, period_s: 25.0, length_s: 1.0, height: 40, ..FOUR };
const SCENARIOS: [Scenario; 6] = [
    ONE,
    FOUR,
    Scenario { name: "sixteen watches", watches: 16, ..FOUR },
    DETECTORS,
    Scenario { name: "busy detectors", period_s: 8.0, ..DETECTORS },
    Scenario { name: "a still camera", is_moving: false, visits: 20, period_s: 25.0, length_s: 5.0, height: 25, ..ONE },
];

/// The camera and the time of each frame that went to the model. It tells the watch's misses from the judge's.
#[derive(Default)]
struct ExaminedFrames(Mutex<Vec<(String, f64)>>);

impl Listener for ExaminedFrames {
    fn on_report(&self, report: &Report) {
        if let Report::WatchPicture { evidence, .. } = report {
            self.0.lock().extend(evidence.camera.clone().zip(evidence.time.map(seconds)));
        }
    }
}

impl ExaminedFrames {
    fn has_any_of(&self, visit: &Visit) -> bool {
        let frames = self.0.lock();
        frames.iter().any(|(camera, time)| *camera == topic(visit.camera) && (visit.from..visit.to).contains(time))
    }
}

fn main() {
    let filters: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_chosen = |name: &str| filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
    let (Ok(pictures), Ok(command)) = (std::env::var("LOOKOUT_WATCH_PICTURES"), std::env::var("LOOKOUT_WATCH_JUDGE"))
    else {
        return println!("skipped: scripts/bench-watches runs this benchmark");
    };
    let (pictures, judge) =
        (Arc::new(Pictures::load(pictures.as_ref())), Arc::new(Mutex::new(Detector::start(&command))));
    for scenario in SCENARIOS.into_iter().filter(|scenario| is_chosen(scenario.name)) {
        let (pictures, judge) = (pictures.clone(), judge.clone());
        // Each gets a thread of its own, on which time starts at `START`.
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        std::thread::spawn(move || runtime().block_on(run(scenario, pictures, judge))).join().unwrap();
    }
}

async fn run(scenario: Scenario, pictures: Arc<Pictures>, judge: Arc<Mutex<Detector>>) {
    let Scenario { cameras, length_s, period_s, .. } = scenario;
    let delayed = |visit: Visit| Visit { from: visit.from + WARM_UP_S, to: visit.to + WARM_UP_S, ..visit };
    let visits: Vec<_> =
        Visit::schedule(scenario.visits, cameras, length_s, period_s).into_iter().map(delayed).collect();
    let scene =
        Arc::new(Scene { pictures, visits: visits.clone(), is_moving: scenario.is_moving, height: scenario.height });

    let pairs = (0..cameras)
        .filter(|_| scenario.has_detectors)
        .map(|camera| format!("{}={}", topic(camera), scenes::detections(camera)));
    let conditions = (0..scenario.watches).map(|number| format!("a person is in view ({number})"));
    let parameters =
        json!({"watch.detections": pairs.collect::<Vec<_>>(), "watch.conditions": conditions.collect::<Vec<_>>()});
    let examined = Arc::new(ExaminedFrames::default());
    let rig = Rig::build(parameters, None, |builder| builder.listener(examined.clone())).await;
    (0..cameras).for_each(|camera| scene.publish(&rig, camera));
    // The pixels of each call.
    let calls = Arc::new(Mutex::new(Vec::new()));
    rig.model.reply_with({
        let (calls, judge) = (calls.clone(), judge.clone());
        move |seen| {
            calls
                .lock()
                .push(seen.images().iter().map(|image| f64::from(image.size().0 * image.size().1)).sum::<f64>());
            judge_with(seen, |image| judge.lock().find_person(image.data())).after(1.0)
        }
    });
    pass(WARM_UP_S).await;
    calls.lock().clear();
    let mut interval_s: f64 = 0.0;
    let seconds_run = (visits[visits.len() - 1].to - WARM_UP_S + 15.0).ceil();
    for _ in 0..seconds_run as u32 {
        pass(1.0).await;
        rig.model.requests.lock().clear();
        interval_s = rig.watch_status().cameras.iter().map(|camera| camera.interval_s).fold(interval_s, f64::max);
    }

    let alerts: Vec<_> = rig.alerts().into_iter().filter(|alert| alert.is_about("watch-1")).collect();
    let count = |kind| alerts.iter().filter(|alert| alert.kind == kind).count();
    let is_false = |alert: &&Alert| {
        alert.kind == AlertKind::Triggered
            && visits.iter().all(|visit| visit.alert(std::slice::from_ref(alert)).is_none())
    };
    let delay_of = |visit: &Visit| Some(seconds(visit.alert(&alerts)?.time) - visit.from);
    let mut delays: Vec<_> = visits.iter().filter_map(delay_of).collect();
    delays.sort_by(f64::total_cmp);
    let is_found_whole = |visit: &&Visit| scene.frames_of(visit).any(|file| judge.lock().find_person(&file).is_some());
    let findable: Vec<_> = visits.iter().filter(is_found_whole).collect();

    println!(
        "{}: {} visits of {length_s} s, {} pixels high, one in {period_s} s",
        scenario.name,
        visits.len(),
        scenario.height
    );
    println!("  the model was shown a frame of {}", visits.iter().filter(|visit| examined.has_any_of(visit)).count());
    println!("  caught {}, of which {} within 3 s", delays.len(), delays.iter().filter(|delay| **delay <= 3.0).count());
    let caught = findable.iter().filter_map(|visit| delay_of(visit)).count();
    println!("  the judge finds {} in the whole frames, of which the watch caught {caught}", findable.len());
    for visit in findable.iter().filter(|visit| delay_of(visit).is_none()) {
        let found = scene.frames_of(visit).filter(|file| judge.lock().find_person(file).is_some()).count();
        println!(
            "    missed at {:.1} s; the judge finds it in {found} of {} frames",
            visit.from,
            scene.frames_of(visit).count()
        );
    }
    for alert in alerts.iter().filter(is_false) {
        println!("    false at {:.1} s: {}", seconds(alert.frame_time.unwrap()), alert.evidence[0].caption);
    }
    let false_alerts = alerts.iter().filter(is_false).count();
    let repeats = count(AlertKind::Triggered) - delays.len() - false_alerts;
    println!("  {false_alerts} false alerts, {repeats} repeated, {} blind", count(AlertKind::Blind));
    println!("  visit to alert: median {:.1} s, longest {:.1} s", delays[delays.len() / 2], delays[delays.len() - 1]);
    let (calls, per_hour) = (calls.lock(), 3600.0 / seconds_run);
    let megapixels = calls.iter().sum::<f64>() / 1e6;
    println!(
        "  interval_s at most {interval_s}; {:.0} calls and {:.0} megapixels an hour",
        calls.len() as f64 * per_hour,
        megapixels * per_hour
    );
}
