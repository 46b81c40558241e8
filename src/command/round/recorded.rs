//! Runs the site's checks on a bag of a patrol, at the moments at which a running node would have: wherever the robot
//! came to rest at a place. [`Laps`] says how the bag is divided into rounds.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use bytes::Bytes;
use parking_lot::Mutex;

use crate::bag::Bag;
use crate::clock::Time;
use crate::command::bag_time::moment_in;
use crate::command::target::TargetOptions;
use crate::command::terminal;
use crate::engine::{Engine, EngineRequest, Task};
use crate::events::{CheckResult, Listener, Report};
use crate::site::RoundLog;
use crate::time_spec::TimeSpec;

/// The files of pictures, by their digests.
type Files = HashMap<String, Bytes>;
/// When the robot came to rest, and at which place.
type Stop = (Time, String);

/// The arguments that choose a bag's rounds.
#[derive(clap::Args)]
pub struct Laps {
    /// With --bag, start a new round each time that the robot stops at this place [default: the bag is one round]
    #[arg(long, value_name = "PLACE", requires = "bag")]
    lap_at: Option<String>,
    /// With --bag, begin at this moment
    #[arg(long, value_name = "TIME", requires = "bag")]
    from: Option<TimeSpec>,
    /// With --bag, end at this moment
    #[arg(long, value_name = "TIME", requires = "bag")]
    to: Option<TimeSpec>,
}

/// Collects the results that the engines report, and their pictures.
#[derive(Default)]
struct Collected {
    results: Mutex<Vec<CheckResult>>,
    files: Mutex<Files>,
}

impl Laps {
    /// Runs each round, and calls `on_round` when it has ended.
    pub fn run(
        &self,
        target: &TargetOptions,
        bag: &Arc<Bag>,
        on_round: impl Fn(&RoundLog) -> anyhow::Result<()>,
    ) -> anyhow::Result<(Vec<RoundLog>, Files)> {
        ensure!(!target.names_moment(), "a round takes --from and --to, and not --at");
        let from = self.from.map_or(Ok(bag.start()), |from| moment_in(bag, from))?;
        let to = self.to.map_or(Ok(bag.end()), |to| moment_in(bag, to))?;
        ensure!(from <= to, "--from is later than --to");
        let runtime = tokio::runtime::Runtime::new()?;
        let collected = Arc::new(Collected::default());
        let engine_at = |moment| {
            let builder = Engine::builder_for_bag(target.config(&[])?, bag.clone(), moment);
            runtime.block_on(builder.listener(collected.clone()).start())
        };

        let at_end = engine_at(to)?;
        let site = at_end.site();
        let lap_at =
            self.lap_at.as_ref().map(|name| site.places.named(name)).transpose().map_err(|cause| anyhow!(cause))?;
        let stops = at_end.stops_in_bag(from..=to);
        if stops.is_empty() {
            terminal::warn(&format!("by the bag's TF, the robot rests at no place in {}", site.places.frame));
        }
        let laps = divide(&stops, lap_at.map(|place| place.name.as_str()));
        let map = runtime.block_on(at_end.map_picture()).ok();
        collected.files.lock().extend(map.iter().map(|(map, image)| (map.digest.clone(), image.data().clone())));

        let mut rounds = Vec::new();
        for (index, lap) in laps.iter().enumerate() {
            let started = if index == 0 { from } else { lap[0].0 };
            let round = site.new_round(started.as_timestamp()).map_err(|cause| anyhow!(cause))?;
            for (moment, place) in lap.iter().filter(|(_, place)| site.checks_at(place).next().is_some()) {
                let engine = engine_at(*moment)?;
                for check in site.checks_at(place) {
                    let request = EngineRequest::new(Task::Check(check.info.name.clone()));
                    runtime.block_on(engine.ask(request).result())?;
                }
                runtime.block_on(engine.stop());
            }
            let in_round = |result| CheckResult { round: Some(round.id.clone()), ..result };
            let results = collected.results.lock().drain(..).map(in_round).collect();
            let mut log = RoundLog { round, results };
            log.round.map = map.as_ref().map(|(map, _)| map.clone());
            log.end(laps.get(index + 1).map_or(to, |next| next[0].0).as_timestamp());
            on_round(&log)?;
            rounds.push(log);
        }
        bag.notes().iter().for_each(|note| terminal::warn(note));
        Ok((rounds, std::mem::take(&mut collected.files.lock())))
    }
}

/// Divides the stops into laps, each of which begins at the place `first`. Without stops, there is one empty lap.
fn divide<'a>(stops: &'a [Stop], first: Option<&str>) -> Vec<&'a [Stop]> {
    let begins_lap = |(_, place): &Stop| Some(place.as_str()) == first;
    // Places may overlap, so one rest can be several stops. They belong to the same lap.
    let lap_starts: Vec<_> = stops.iter().filter(|stop| begins_lap(stop)).map(|(moment, _)| *moment).collect();
    let laps: Vec<_> =
        stops.chunk_by(|(earlier, _), (later, _)| earlier == later || !lap_starts.contains(later)).collect();
    if laps.is_empty() { vec![stops] } else { laps }
}

impl Listener for Collected {
    fn on_report(&self, report: &Report) {
        let Report::CheckResult(result, image) = report else { return };
        self.results.lock().push(result.clone());
        if let Some((picture, image)) = result.picture.as_ref().zip(image.as_ref()) {
            self.files.lock().insert(picture.digest.clone(), image.data().clone());
        }
    }
}
