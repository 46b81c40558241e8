//! Property tests of the monitor. Each runs a random [`World`] of cameras, a budget and a model, and checks the
//! [`Record`] of what happened.

use std::collections::HashMap;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::*;
use crate::agent::WatchRequest;
use crate::events::WatchStatus;
use crate::frame::Pixels;
use crate::llm::{Fault, ModelError};
use crate::sensors::CameraFrame;
use crate::sensors::keyframes::{SAMPLE_INTERVAL, Thumbnail};

const START: Time = Time::from_nanos(1_800_000_000_000_000_000);
const MAX_AGE: Duration = Duration::from_secs(3);

/// What one camera shows for a number of rounds.
#[derive(Debug, Clone, Copy)]
struct Phase {
    rounds: usize,
    is_moving: bool,
    has_visitor: bool,
    is_lost: bool,
    is_doubted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Behaviour {
    Truthful,
    CannotTell,
    Fails(Fault),
}

#[derive(Debug, Clone)]
struct World {
    /// Each camera goes through its phases again and again.
    cameras: Vec<Vec<Phase>>,
    watches: usize,
    calls_per_hour: u32,
    /// The most pictures with which the model passes its test.
    manages: usize,
    /// The model goes through these again and again, one for each call, with the rounds that the call takes.
    model: Vec<(Behaviour, u32)>,
}

/// One camera in one round. The scene's number changes whenever its view does.
#[derive(Debug, Clone, Copy)]
struct Truth {
    scene: u64,
    phase: Phase,
}

/// The round in which an answer came, the round of its frame, and whether it was a no.
type Answer = (usize, usize, bool);

/// All that happened in a world.
#[derive(Default)]
struct Record {
    /// By round, and then by camera.
    truth: Vec<Vec<Truth>>,
    statuses: Vec<Vec<WatchStatus>>,
    alerts: Vec<(usize, PendingAlert)>,
    /// The round in which each call began.
    calls: Vec<usize>,
    /// By the watch and the camera.
    answers: HashMap<(WatchNumber, usize), Vec<Answer>>,
    most_waiting: usize,
}

fn time_of(round: usize) -> Time {
    START + SAMPLE_INTERVAL * round as u32
}

fn round_of(time: Time) -> usize {
    time.since(START).div_duration_f64(SAMPLE_INTERVAL) as usize
}

fn truth_of(phases: &[Phase]) -> impl Iterator<Item = Truth> {
    let rounds = phases.iter().cycle().flat_map(|phase| (0..phase.rounds).map(move |round| (round, *phase)));
    rounds.scan(0, |scene, (round, phase)| {
        *scene += u64::from(round == 0 || phase.is_moving);
        Some(Truth { scene: *scene, phase })
    })
}

fn input(camera: usize, Truth { scene, phase }: Truth, now: Time) -> CameraInput {
    // Only a part differs between scenes, as a change all over would pass for noise.
    let value = |index: u32| if index < 48 { xxh3_64_with_seed(&index.to_le_bytes(), scene) as u8 } else { 128 };
    let pixels = Pixels::new(8, 8, (0..8 * 8 * 3).map(value).collect());
    let frame = CameraFrame::new(camera.to_string().into(), pixels.clone().into_frame(), now);
    CameraInput {
        key: camera.to_string(),
        topic: camera.to_string(),
        is_view: true,
        has_sent: true,
        lost: phase.is_lost.then(|| "lost".into()),
        doubt: phase.is_doubted.then(|| "doubted".into()),
        newest: Some((frame, Thumbnail::from(pixels))),
        ..CameraInput::default()
    }
}

impl World {
    fn run(&self, rounds: usize) -> Record {
        let settings = MonitorSettings {
            model: String::new(),
            calls_per_hour: self.calls_per_hour,
            min_side: 448,
            max_age: MAX_AGE,
            frames_per_call: None,
            max_pictures: 8,
        };
        let mut monitor = Monitor::new(settings, true, CallBudget::full(self.calls_per_hour, START), START);
        for number in 0..self.watches {
            monitor.add(Definition::new(number.to_string(), WatchRequest::default()), START);
        }
        let mut cameras: Vec<_> = self.cameras.iter().map(|phases| truth_of(phases)).collect();
        let mut model = self.model.iter().cycle();
        let mut record = Record::default();
        let mut in_flight = None;
        for round in 0..rounds {
            let now = time_of(round);
            let truth: Vec<_> = cameras.iter_mut().filter_map(Iterator::next).collect();
            let cameras = truth.iter().enumerate().map(|(camera, truth)| input(camera, *truth, now)).collect();
            record.truth.push(truth);
            monitor.take_round(
                SampleRound {
                    cameras,
                    no_camera_reason: String::new(),
                    private: None,
                    robot_places: Vec::new(),
                    time_of_day: jiff::civil::Time::MIN,
                },
                now,
            );
            if let Some((call, behaviour, began, _)) = in_flight.take_if(|(_, _, _, ends)| *ends <= round) {
                let outcome = self.outcome(&call, behaviour, round, &mut record);
                monitor.end_call(call, outcome, now.since(time_of(began)), now);
            }
            if let Some(call) = monitor.next_call(false, now) {
                let &(behaviour, takes) = model.next().unwrap();
                assert!(in_flight.replace((call, behaviour, round, round + takes as usize)).is_none());
                record.calls.push(round);
            }
            monitor.take_picture_jobs();
            record.alerts.extend(monitor.take_alerts().into_iter().map(|alert| (round, alert)));
            record.statuses.push(monitor.status(now));
            record.most_waiting = record.most_waiting.max(monitor.waiting().count());
        }
        record
    }

    fn outcome(&self, call: &WatchCall, behaviour: Behaviour, round: usize, record: &mut Record) -> CallOutcome {
        let check = match (&call.purpose, behaviour) {
            (_, Behaviour::Fails(fault)) => return CallOutcome::Failed(ModelError::new(fault, ""), Vec::new()),
            (CallPurpose::Test(pictures), _) if *pictures > self.manages => {
                return CallOutcome::Tested(TestResult::Failed);
            }
            (CallPurpose::Test(_), _) => return CallOutcome::Tested(TestResult::Passed { gives_boxes: true }),
            (CallPurpose::Check(check), _) => check,
        };
        assert!(check.pictures.len() <= self.manages && (self.manages > 1 || check.watches.len() == 1));
        let mut results = Vec::new();
        for picture in &check.pictures {
            let (camera, taken): (usize, _) = (picture.camera.parse().unwrap(), round_of(picture.time));
            let verdict = match behaviour {
                Behaviour::CannotTell => Verdict::Unknown(CauseKind::NoVerdict, "cannot tell".into()),
                _ if record.truth[taken][camera].phase.has_visitor => Verdict::Yes,
                _ => Verdict::No,
            };
            for &watch in &picture.watches {
                record.answers.entry((watch, camera)).or_default().push((round, taken, verdict == Verdict::No));
                results.push(PictureResult::new(picture.id, watch, verdict.clone()));
            }
        }
        CallOutcome::Answered { results, was_readable: true }
    }
}

impl Record {
    /// The kinds of one watch's alerts up to a round.
    fn alerts(&self, watch: usize, until: usize) -> impl DoubleEndedIterator<Item = AlertKind> {
        let is_its_own = move |alert: &PendingAlert| alert.watches.iter().any(|(id, _)| *id == watch.to_string());
        self.alerts
            .iter()
            .filter(move |(round, alert)| *round <= until && is_its_own(alert))
            .map(|(_, alert)| alert.kind)
    }
}

fn worlds(is_healthy: bool) -> impl Strategy<Value = World> {
    let trouble = move || prop::bool::weighted(if is_healthy { 0.0 } else { 0.12 });
    let phase = (1..80usize, any::<bool>(), prop::bool::weighted(0.3), trouble(), trouble()).prop_map(
        |(rounds, is_moving, has_visitor, is_lost, is_doubted)| Phase {
            rounds,
            is_moving,
            has_visitor,
            is_lost,
            is_doubted,
        },
    );
    let faults = [Fault::Unreachable, Fault::Busy, Fault::Timeout, Fault::Overflow, Fault::Filtered];
    let reply = prop_oneof![
        12 => (Just(Behaviour::Truthful), 1..8u32),
        1 => (Just(Behaviour::Truthful), 8..120u32),
        1 => (Just(Behaviour::CannotTell), 1..8u32),
        2 => (prop::sample::select(faults.to_vec()).prop_map(Behaviour::Fails), 1..8u32),
    ];
    let model = if is_healthy {
        (1..24u32).prop_map(|takes| vec![(Behaviour::Truthful, takes)]).boxed()
    } else {
        prop::collection::vec(reply, 1..20).boxed()
    };
    let cameras = prop::collection::vec(prop::collection::vec(phase, 1..8), 1..5);
    let (budgets, batch_sizes) =
        (prop::sample::select(vec![60, 600, 4000, 100_000]), prop::sample::select(vec![1, 4, 8]));
    (cameras, 1..4usize, budgets, batch_sizes, model).prop_map(|(cameras, watches, calls_per_hour, manages, model)| {
        World { cameras, watches, calls_per_hour, manages, model }
    })
}

/// In a healthy world, no camera is lost or in doubt, and the model never fails.
fn for_random_worlds(is_healthy: bool, property: impl Fn(World)) {
    // The seed is fixed so that a failure repeats. `PROPTEST_CASES` tries more worlds.
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() };
    proptest!(config, |(world in worlds(is_healthy))| property(world));
}

#[test]
fn clear_needs_a_no_for_every_camera_that_is_young_or_of_the_present_view() {
    for_random_worlds(false, |world| {
        let record = world.run(1000);
        for (round, statuses) in record.statuses.iter().enumerate() {
            for (watch, _) in (1..).zip(statuses).filter(|(_, status)| status.clear) {
                for (camera, now) in record.truth[round].iter().enumerate() {
                    let last = record.answers[&(watch, camera)].iter().rfind(|(answered, ..)| *answered <= round);
                    let &(_, taken, is_no) = last.unwrap();
                    let since = || record.truth[taken..=round].iter().map(|truth| truth[camera]);
                    let is_young = time_of(round).since(time_of(taken)) < MAX_AGE;
                    assert!(is_no && (is_young || record.truth[taken][camera].scene == now.scene), "round {round}");
                    assert!(since().all(|truth| !truth.phase.is_lost && !truth.phase.is_doubted), "round {round}");
                }
            }
        }
    });
}

#[test]
fn alerts_tell_the_status_and_come_in_order() {
    for_random_worlds(false, |world| {
        let record = world.run(1000);
        for (round, watch) in (0..990).flat_map(|round| (0..world.watches).map(move |watch| (round, watch))) {
            let status = &record.statuses[round][watch];
            let last_of = |kinds: [AlertKind; 2], until| record.alerts(watch, until).rfind(|kind| kinds.contains(kind));
            let is_told_triggered =
                last_of([AlertKind::Triggered, AlertKind::Cleared], round) == Some(AlertKind::Triggered);
            assert_eq!(status.triggered, is_told_triggered);
            let is_told_blind = last_of([AlertKind::Blind, AlertKind::Resumed], round) == Some(AlertKind::Blind);
            let is_told_soon = record
                .alerts(watch, round + 4)
                .skip(record.alerts(watch, round).count())
                .any(|kind| kind == AlertKind::Blind);
            assert!(
                if status.blind.is_some() { is_told_blind || is_told_soon } else { !is_told_blind },
                "round {round}"
            );
            assert!(
                status.blind.is_some()
                    || record.truth[round].iter().all(|truth| !truth.phase.is_lost && !truth.phase.is_doubted)
            );
        }
        assert!(record.answers.values().all(|answers| answers.is_sorted_by_key(|(_, taken, _)| *taken)));
    });
}

#[test]
fn calls_and_memory_are_bounded() {
    for_random_worlds(false, |world| {
        let record = world.run(3000);
        let budget = CallBudget::full(world.calls_per_hour, START);
        for (first, began) in record.calls.iter().enumerate() {
            for (calls, round) in (1..).zip(&record.calls[first..]) {
                let earned = time_of(*round).since(time_of(*began)).div_duration_f64(budget.period());
                assert!(f64::from(calls) <= f64::from(budget.capacity()) + earned + 1e-6);
            }
        }
        assert!(record.most_waiting < 170);
    });
}

#[test]
fn a_healthy_model_examines_whatever_stays_for_the_stated_interval() {
    for_random_worlds(true, |world| {
        let record = world.run(4000);
        // The tests and the first checks tell the model's speed, and a small budget takes long to pay for them.
        let settled = record.calls[4];
        let stated =
            record.statuses[settled..].iter().flat_map(|statuses| &statuses[0].cameras).map(|camera| camera.interval_s);
        let rounds = (stated.fold(0.0, f64::max) / SAMPLE_INTERVAL.as_secs_f64()) as usize;
        for ((_, camera), answers) in &record.answers {
            for [(_, before, _), (_, after, _)] in
                answers.array_windows().filter(|[(_, before, _), _]| *before > settled)
            {
                let unseen = |truth: &&Vec<Truth>| {
                    ![*before, *after].iter().any(|seen| record.truth[*seen][*camera].scene == truth[*camera].scene)
                };
                assert!(
                    record.truth[*before..*after].iter().filter(unseen).count() < rounds,
                    "{before} to {after}, with {rounds} stated"
                );
            }
        }
        assert!(
            record.alerts.iter().all(|(round, alert)| alert.kind != AlertKind::Blind || *round < settled + 4 * rounds)
        );
    });
}
