//! Starts and ends inspection rounds, and runs a place's checks when the robot comes to rest there.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::{Engine, EngineRequest, Inner, Task, queries};
use crate::agent::{AnswerBody, Caller};
use crate::blocking::{off_thread, on_own_thread};
use crate::clock::Time;
use crate::events::{ErrorCode, Failure, FrameOrigin, MapPicture, QueryReporter, Report};
use crate::frame::FileFormat;
use crate::message::Image;
use crate::sensors::RobotPose;
use crate::site::{RoundLog, RunningRound, Stops};

/// How often the robot's pose is read.
const POSE_INTERVAL: Duration = Duration::from_millis(100);
/// How long the end of a round waits for the map that its report shows.
const MAP_TIMEOUT: Duration = Duration::from_secs(2);

/// Opens a new round. One that is still open is ended, as a patrol that laps need only mark each start.
pub(super) async fn start(engine: &Arc<Inner>) -> Result<AnswerBody, Failure> {
    let now = engine.clock.timestamp(engine.clock.now());
    let round = engine.site.new_round(now).map_err(|cause| Failure::new(ErrorCode::BadQuery, cause))?;
    let mut text = format!("Round {} has started, with {} checks.", round.id, round.checks.len());
    engine.reporter.report(&Report::Round(round.clone(), None));
    if let Some(earlier) = engine.rounds.replace(Some(round.clone())) {
        let engine = engine.clone();
        engine.tasks.clone().spawn(async move { _ = close(&engine, earlier).await });
    }
    if let Err(error) = save(engine).await {
        text += &format!(" It will not outlive a restart: {error}");
    }
    Ok(AnswerBody { text, json: Some(json!({"round": round.id})) })
}

/// Ends the open round, once its running checks have their results.
pub(super) async fn end(engine: &Arc<Inner>) -> Result<RoundLog, Failure> {
    let round = engine.rounds.replace(None).ok_or_else(|| Failure::new(ErrorCode::BadQuery, "no round is open"))?;
    let for_task = engine.clone();
    let ending = async move {
        if let Err(error) = save(&for_task).await {
            tracing::warn!("the round will be open again after a restart: {error}");
        }
        close(&for_task, round).await
    };
    queries::despite_cancelling(engine, ending).await
}

/// The answer to the query that has ended a round. It repeats each result, and so must be forgotten with any of them.
pub(super) fn sum_up(log: &RoundLog, events: &QueryReporter) -> AnswerBody {
    events.repeated(log.results.iter().flat_map(|result| &result.evidence).filter_map(FrameOrigin::of).collect());
    let json = json!({"round": log.round.id, "passed": log.has_passed(), "checks": log.statuses()});
    AnswerBody { text: log.describe(), json: Some(json) }
}

/// Begins a new round if the open one is from before the site file was changed. Its passes may no longer hold.
pub(super) async fn restart_if_outdated(engine: Arc<Inner>) {
    let Some(RoundLog { round, .. }) = engine.rounds.current() else { return };
    if round.site_digest == engine.site.digest {
        return;
    }
    let outcome = match engine.site.checks.is_empty() {
        false => start(&engine).await.map(|answer| answer.text),
        true => end(&engine).await.map(|log| log.describe_counts()),
    };
    let text = outcome.unwrap_or_else(|failure| failure.message);
    tracing::warn!("round {} has ended, as the site file has changed. {text}", round.id);
}

/// Follows the robot for as long as the engine runs.
pub(super) async fn check_at_stops(engine: Arc<Inner>) {
    let (mut followed_round, mut stops) = (None, Stops::default());
    loop {
        tokio::time::sleep(POSE_INTERVAL).await;
        let round = engine.rounds.current_id();
        // A robot that stands at a place when a round starts has stopped there in that round.
        if round != followed_round {
            (followed_round, stops) = (round, Stops::default());
        }
        if followed_round.is_none() {
            continue;
        }
        let pose = RobotPose::latest(&engine.agent.sensors.robot.transforms, engine.clock.now());
        for place in stops.observe(&engine.site.places, pose) {
            for check in engine.site.checks_at(&place) {
                let request = EngineRequest::new(Task::Check(check.info.name.clone()));
                queries::admit(&engine, Ok(EngineRequest { caller: Caller::Program, ..request }));
            }
        }
    }
}

/// Waits for a round's running checks, and reports the checks that it has missed, and then its end.
async fn close(engine: &Arc<Inner>, round: RunningRound) -> RoundLog {
    let ended = engine.clock.timestamp(engine.clock.now());
    let mut log = round.finish().await;
    for missed in log.end(ended) {
        engine.reporter.report(&Report::CheckResult(missed, None));
    }
    let map = tokio::time::timeout(MAP_TIMEOUT, Engine(engine.clone()).map_picture()).await;
    let (map, image) = map.ok().and_then(Result::ok).unzip();
    log.round.map = map;
    engine.reporter.report(&Report::Round(log.round.clone(), image));
    log
}

/// Writes the open round to its file.
pub(super) async fn save(engine: &Inner) -> std::io::Result<()> {
    let rounds = engine.rounds.clone();
    on_own_thread(move || rounds.save()).await
}

impl Engine {
    /// The open round so far, if there is one.
    pub(crate) fn open_round(&self) -> Option<RoundLog> {
        self.0.rounds.current()
    }

    /// When and at which place the robot came to rest, in an interval of the engine's bag. It blocks.
    pub(crate) fn stops_in_bag(&self, interval: RangeInclusive<Time>) -> Vec<(Time, String)> {
        let Some(recording) = self.0.past.recording() else { return Vec::new() };
        let (mut stops, mut found) = (Stops::default(), Vec::new());
        recording.follow_robot(interval, |now, pose| {
            found.extend(stops.observe(&self.0.site.places, pose).into_iter().map(|place| (now, place)));
        });
        found
    }

    /// The robot's map as a small picture, and where that lies.
    pub(crate) async fn map_picture(&self) -> anyhow::Result<(MapPicture, Image)> {
        let map = self.map().await?;
        let (_, yaw, corner) = map.origin.to_scale_angle_translation();
        let [width, height] = [map.size.0, map.size.1].map(|cells| f64::from(cells) * map.resolution);
        let frame = map.header.frame_id.clone();
        let image = off_thread(move || map.overview().map(|pixels| Image::encode(&pixels, FileFormat::Png))).await?;
        let digest = crate::events::Evidence::digest_of(image.data());
        Ok((MapPicture { digest, frame, x: corner.x, y: corner.y, yaw_deg: yaw.to_degrees(), width, height }, image))
    }
}
