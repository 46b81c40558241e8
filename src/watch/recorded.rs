//! A watch over a bag. Nothing is waiting to happen, so there is no budget: each keyframe gets a check of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};

use super::check::{CheckError, check};
use super::frames::ScaledFrame;
use super::standing::Definition;
use super::{Dependencies, Watches};
use crate::agent::WatchRequest;
use crate::bag::{Recording, Step};
use crate::clock::Time;
use crate::events::{ErrorCode, Failure, Period, PeriodKind, new_id};
use crate::llm::Retries;
use crate::sensors::keyframes::Keyframe;
use crate::tools::Evidence;

/// What happened on a camera, in the order of the bag.
enum Happening {
    Changed(Box<Keyframe>),
    Lost { camera: String, time: Time, cause: String },
}

/// The state of a camera from some time on. Without a kind, the condition does not hold.
struct State {
    camera: String,
    since: Time,
    kind: Option<PeriodKind>,
    text: String,
    evidence: Vec<Evidence>,
}

impl State {
    fn blind(camera: String, since: Time, text: String) -> Self {
        Self { camera, since, kind: Some(PeriodKind::Blind), text, evidence: Vec::new() }
    }

    fn blind_until(&self, end: Time) -> Option<RangeInclusive<Time>> {
        (self.kind == Some(PeriodKind::Blind)).then_some(self.since..=end)
    }
}

impl Watches {
    /// Tells each period in which the condition held, or could not be judged, as soon as it has ended.
    pub async fn over_recording(
        &self,
        recording: &Arc<Recording>,
        mut request: WatchRequest,
        parallel: usize,
        mut tell: impl FnMut(Period),
    ) -> Result<(), Failure> {
        request.validate()?;
        let with = &*self.with;
        let cameras = with.sensors.cameras.select(request.cameras.as_deref());
        if cameras.map_err(|error| Failure::new(ErrorCode::UnknownCamera, error))?.is_empty() {
            return Err(Failure::new(ErrorCode::NoEvidence, with.sensors.cameras.describe_absence()));
        }
        let (bag, end) = (&recording.bag, with.clock.now());
        let (_, steps) =
            recording.play(recording.first_usable(bag.start())..=end, request.cameras, Duration::ZERO).await;
        let watch = Definition { id: new_id(), condition: request.condition, cameras: None, is_configured: false };
        let mut lost = BTreeSet::new();
        let happenings = steps.flat_map(|step| stream::iter(happenings(step, &mut lost)));
        let judged = happenings.map(|(key, happening)| judge(with, &watch, happening).map(|state| (key, state)));
        let mut states = std::pin::pin!(judged.buffered(parallel));

        let mut close = |state: State, to: Time| {
            let State { camera, since, kind: Some(kind), text, evidence } = state else { return };
            let (from_offset_s, to_offset_s) = (bag.offset_s(since), bag.offset_s(to));
            tell(Period {
                kind,
                camera,
                from: since.as_timestamp(),
                to: to.as_timestamp(),
                from_offset_s,
                to_offset_s,
                text,
                evidence,
            });
        };
        let mut current = BTreeMap::<String, State>::new();
        let mut has_verdict = false;
        let mut blind_spans = Vec::new();
        while let Some((key, state)) = states.next().await {
            let state = state?;
            has_verdict |= state.kind != Some(PeriodKind::Blind);
            if current.get(&key).is_none_or(|old| old.kind != state.kind) {
                let since = state.since;
                if let Some(old) = current.insert(key.clone(), state) {
                    blind_spans.extend(old.blind_until(since).map(|span| (key, span)));
                    close(old, since);
                }
            }
        }
        for (key, state) in current {
            let camera = state.camera.clone();
            blind_spans.extend(state.blind_until(end).map(|span| (key.clone(), span)));
            close(state, end);
            // A lost stretch makes no camera stale if it is short, or at an end of the bag.
            for (lost, text) in bag.lost_frames(Some(&camera), &(bag.start()..end + Duration::from_nanos(1))) {
                let (from, to) = lost.into_inner();
                if !blind_spans.iter().any(|(of, span)| *of == key && *span.start() <= to && from <= *span.end()) {
                    close(State::blind(camera.clone(), from, text), to);
                }
            }
        }
        if has_verdict { Ok(()) } else { Err(Failure::new(ErrorCode::NoEvidence, "no frame got a verdict")) }
    }
}

/// Each goes with its camera's key, as a camera can change its topic. `lost` holds the keys of those without a picture.
fn happenings(Step { time, cameras, mut samples }: Step, lost: &mut BTreeSet<String>) -> Vec<(String, Happening)> {
    let mut happenings = Vec::new();
    for camera in cameras {
        let mut sample = samples.remove(&camera.topic).unwrap_or_default();
        let fault = sample.fault.map(|fault| format!("the frames of {} are unusable, as {fault}", camera.topic));
        let cause = fault.or(camera.stale).or(camera.doubt);
        // A camera that comes back gets a check even if nothing has changed.
        if cause.is_none() && lost.remove(&camera.key) && sample.keyframes.is_empty() {
            sample.keyframes.extend(sample.newest);
        }
        happenings.extend(
            sample.keyframes.into_iter().map(|keyframe| (camera.key.clone(), Happening::Changed(Box::new(keyframe)))),
        );
        if let Some(cause) = cause.filter(|_| lost.insert(camera.key.clone())) {
            let time = time - Duration::from_secs_f64(camera.age_s.unwrap_or(0.0));
            happenings.push((camera.key, Happening::Lost { camera: camera.topic, time, cause }));
        }
    }
    happenings
}

async fn judge(with: &Dependencies, watch: &Definition, happening: Happening) -> Result<State, Failure> {
    let keyframe = match happening {
        Happening::Lost { camera, time, cause } => return Ok(State::blind(camera, time, cause)),
        Happening::Changed(keyframe) => keyframe,
    };
    let (camera, since) = (keyframe.frame.topic.to_string(), keyframe.frame.time);
    let max_side = with.settings.borrow().style.max_side;
    let frame = match ScaledFrame::of(&keyframe, max_side).await {
        Ok(frame) => frame,
        Err(fault) => return Ok(State::blind(camera, since, fault.to_string())),
    };
    let mut retries = Retries::default();
    loop {
        match check(with, watch, vec![frame.clone()]).await {
            Ok(mut verdict) => {
                let finding = verdict.frames.remove(0).finding;
                let kind = finding.holds.then_some(PeriodKind::Held);
                return Ok(State {
                    camera,
                    since,
                    kind,
                    text: finding.words,
                    evidence: vec![finding.picture.evidence],
                });
            }
            Err(CheckError::NoVerdict(words)) => {
                return Ok(State::blind(camera, since, format!("the model gave no verdict: {words:?}")));
            }
            Err(CheckError::Adapted) => {}
            Err(CheckError::Model(error)) => match retries.after(&error) {
                Some(delay) => tokio::time::sleep(delay).await,
                None => return Err(error.into()),
            },
        }
    }
}
