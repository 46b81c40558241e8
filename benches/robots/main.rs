//! Random robots: every result must be right or in doubt, and a sound robot must get its answers.
//!
//! A seed makes a `Scenario`: a `World` of boxes with a drive through it, the `Design` of a robot,
//! and up to three `Fault`s. The `drivers` feed the whole engine with it on controlled time, and the
//! `judge` asks for pictures, poses, distances and free space.
//!
//! ```sh
//! cargo bench --bench robots                   # 10,000 seeds
//! cargo bench --bench robots -- --seed 4711    # one of them again, with every question and result
//! ```
//!
//! As a test it runs 200 seeds. With the feature `check-switch` it then switches each check off in
//! turn, and fails unless some robot notices.

mod design;
mod drivers;
mod faults;
mod judge;
mod optics;
mod random;
mod robot;
mod world;

use std::ops::Range;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use clap::Parser;
use lookout::clock::TokioClock;
use lookout::config::{Config, NodeContext};
use lookout::engine::Engine;
use lookout::llm::{Limits, Model, ModelError, OnText, Reply, Request};
use parking_lot::Mutex;
use serde_json::json;

use design::Stamps;
use judge::Score;
use robot::{Robot, START, Scenario};

/// The engines of a process share four workers. With more threads, one could wait for another's
/// while its controlled time ran on, and a seed would no longer replay exactly.
const THREADS: usize = 2;
const LEAST_MEASURED: f64 = 0.99;

#[derive(Parser)]
struct Arguments {
    /// Replays one seed
    #[arg(long)]
    seed: Option<u64>,
    /// How many seeds to run
    #[arg(long)]
    seeds: Option<u64>,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// `cargo bench` gives this
    #[arg(long, hide = true)]
    bench: bool,
    /// `cargo test` may give this
    #[arg(long, hide = true)]
    include_ignored: bool,
    /// Runs only if "robots" has this in it, as cargo's own tests do
    filter: Option<String>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    if arguments.filter.is_some_and(|filter| !"robots".contains(&filter)) {
        return ExitCode::SUCCESS;
    }
    let is_passed = if let Some(seed) = arguments.seed {
        println!("{:#.3?}", Scenario::new(seed));
        let failures = run(seed, true).failures;
        failures.iter().for_each(|failure| println!("{failure}"));
        failures.is_empty()
    } else {
        let count = arguments.seeds.unwrap_or(if arguments.bench { 10_000 } else { 200 });
        report(arguments.from..arguments.from + count) && (arguments.seeds.is_some() || each_check_is_needed())
    };
    if is_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn report(seeds: Range<u64>) -> bool {
    let score = run_all(seeds.clone(), |_| false);
    score.failures.iter().for_each(|failure| println!("{failure}"));
    let sound = seeds.clone().filter(|&seed| Scenario::new(seed).faults.is_empty()).count();
    let measured = score.measured_spots as f64 / score.clear_spots as f64;
    println!("seeds {seeds:?}, of which {sound} are sound");
    println!("{} results right, {} refused, {} failures", score.right, score.refused, score.failures.len());
    println!("{} distances were of what lay behind a thing outside the lidar's view", score.outside_lidars_view);
    println!("{} of {} clear spots measured ({:.2}%)", score.measured_spots, score.clear_spots, measured * 100.0);
    if !score.failures.is_empty() {
        println!("replay one with: cargo bench --bench robots -- --seed N");
    }
    score.failures.is_empty() && measured >= LEAST_MEASURED
}

#[cfg(feature = "check-switch")]
fn each_check_is_needed() -> bool {
    use lookout::doubt::{Check, switch::switch_off};

    let is_needed = |check: &Check| {
        switch_off(Some(*check));
        let failure = run_all(0..2000, |score| !score.failures.is_empty()).failures.into_iter().next();
        switch_off(None);
        println!("without {check:?}: {:.200}", failure.as_deref().unwrap_or("NO ROBOT FAILS"));
        failure.is_some()
    };
    Check::ALL.into_iter().filter(is_needed).count() == Check::ALL.len()
}

#[cfg(not(feature = "check-switch"))]
fn each_check_is_needed() -> bool {
    println!("skipped: switching each check off in turn needs --features check-switch");
    true
}

/// Runs seeds until there are no more, or the score so far `is_enough`.
fn run_all(seeds: Range<u64>, is_enough: impl Fn(&Score) -> bool + Sync) -> Score {
    let next = AtomicU64::new(seeds.start);
    let total = Mutex::new(Score::default());
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                loop {
                    let seed = next.fetch_add(1, Ordering::Relaxed);
                    if seed >= seeds.end || is_enough(&total.lock()) {
                        break;
                    }
                    let score = run(seed, false);
                    *total.lock() += score;
                }
            });
        }
    });
    total.into_inner()
}

fn run(seed: u64, is_verbose: bool) -> Score {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime can be built").block_on(async {
        let scenario = Scenario::new(seed);
        let home = tempfile::tempdir().expect("there is a folder for temporary files");
        let environment = |name: &str| (name == "ROS_HOME").then(|| home.path().to_string_lossy().into_owned());
        let node = NodeContext { environment: &environment, ..NodeContext::named("/lookout") };
        // Half the robots on a simulator's clock have forgotten to say so.
        let uses_sim_time = matches!(scenario.design.clock, Stamps::Other { .. }) && seed.is_multiple_of(2);
        let parameters = serde_json::from_value(json!({"journal.max_mb": 0, "use_sim_time": uses_sim_time}));
        let config = Config::read(&parameters.expect("a map of parameters"), node).expect("valid parameters");

        let clock = Arc::new(TokioClock::starting_at(START));
        let robot = Robot::new(scenario, clock.clone());
        let engine = Engine::builder(config, clock, robot.clone()).model(Arc::new(NoModel)).start().await;
        let engine = engine.expect("the engine starts");
        drivers::start(&robot);
        let score = judge::examine(&engine, &robot, is_verbose).await;
        engine.stop().await;
        robot.disconnect();
        score
    })
}

/// The judge calls the tools itself.
struct NoModel;

#[async_trait]
impl Model for NoModel {
    async fn complete(&self, _: Request<'_>, _: OnText<'_>) -> Result<Reply, ModelError> {
        unreachable!("no question is put to a model")
    }

    fn limits(&self) -> Limits {
        Limits { image_side: 16_384, image_bytes: 1 << 24, request_bytes: 1 << 26, images: 100, audio: false }
    }
}
