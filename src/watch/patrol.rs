//! One watch. It samples its cameras for change while, beside that, the model checks what changed.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::time::Duration;
use tokio::time::Instant;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::change::Sketch;
use super::check::{Trouble, Verdict, check};
use super::post::{Change, Post};
use super::{Dependencies, HOUR, Watches};
use crate::events::{Alert, AlertKind, Report, WatchStatus};
use crate::sensors::conventions::ImageTopic;
use crate::sensors::{CameraFrame, CameraStatus};
use crate::text::list_some;
use crate::tools::off_thread;

/// Frames that are slow to decode are sampled less often, to keep to about a tenth of a core.
const SAMPLE_INTERVAL: (Duration, Duration) = (Duration::from_millis(300), Duration::from_millis(1500));
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A model that keeps failing is tried less and less often, down to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Patrol {
    pub id: String,
    pub condition: String,
    pub cameras: Option<Vec<String>>,
    pub cancel: CancellationToken,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    posts: BTreeMap<String, Post>,
    /// Why cameras give no frames.
    silence: Option<String>,
    /// What the operator was last told.
    triggered: bool,
    blind: Option<String>,
}

impl State {
    /// Drops the posts of cameras that have changed their topic. One that has gone, and been
    /// forgotten, is still missed here: returns the words for each of those.
    fn follow(&mut self, cameras: &[CameraStatus]) -> Vec<String> {
        let is_gone = |topic: &str| {
            let own = ImageTopic::parse(topic).camera;
            cameras.iter().all(|camera| ImageTopic::parse(&camera.topic).camera != own)
        };
        self.posts.retain(|topic, _| cameras.iter().any(|camera| camera.topic == *topic) || is_gone(topic));
        self.posts.keys().filter(|topic| is_gone(topic)).map(|topic| format!("camera {topic} is gone")).collect()
    }
}

impl Patrol {
    pub fn new(id: &str, condition: &str, cameras: Option<Vec<String>>) -> Self {
        let (cancel, state, changed) = Default::default();
        Self { id: id.to_owned(), condition: condition.to_owned(), cameras, cancel, state, changed }
    }

    pub fn status(&self) -> WatchStatus {
        let state = self.state.lock();
        WatchStatus {
            id: self.id.clone(),
            condition: self.condition.clone(),
            triggered: state.triggered,
            blind: state.blind.clone(),
        }
    }

    pub async fn run(&self, watches: &Watches) {
        let with = &watches.with;
        let work = AssertUnwindSafe(async { tokio::join!(self.keep_sampling(with), self.keep_checking(watches)) });
        let cause = tokio::select! {
            biased;
            () = self.cancel.cancelled() => return,
            () = with.tasks.stopping() => "the node is shutting down",
            _ = work.catch_unwind() => "the watch hit a bug and has stopped; the node's console says where",
        };
        self.state.lock().blind = Some(cause.into());
        self.alert(with, AlertKind::Blind, cause.into(), None);
    }

    async fn keep_sampling(&self, with: &Dependencies) {
        with.cameras.settle(self.cameras.as_deref()).await;
        loop {
            let started = Instant::now();
            let (cameras, mut silence) = match with.cameras.select(self.cameras.as_deref()) {
                Ok(cameras) if cameras.is_empty() => (cameras, vec![with.cameras.describe_absence()]),
                Ok(cameras) => (cameras.clone(), cameras.into_iter().filter_map(|camera| camera.stale).collect()),
                Err(error) => (Vec::new(), vec![error.to_string()]),
            };
            for shot in cameras.iter().filter_map(|camera| with.cameras.current(Some(&camera.topic)).ok()) {
                self.sample(with, shot).await;
            }
            {
                let mut state = self.state.lock();
                silence.extend(state.follow(&cameras));
                state.silence = (!silence.is_empty()).then(|| list_some(&silence, "; ", 4));
                self.announce_sight(with, &mut state);
            }
            tokio::time::sleep((started.elapsed() * 9).clamp(SAMPLE_INTERVAL.0, SAMPLE_INTERVAL.1)).await;
        }
    }

    async fn sample(&self, with: &Dependencies, shot: CameraFrame) {
        let topic = shot.topic.to_string();
        if !self.state.lock().posts.entry(topic.clone()).or_default().is_new(&shot) {
            return;
        }
        let frame = shot.frame.clone();
        let sketch =
            off_thread(move || Sketch::of(&frame)).await.inspect_err(|fault| with.cameras.discard(&shot, fault));
        self.state.lock().posts.entry(topic).or_default().compare(shot, sketch);
        self.changed.notify_one();
    }

    async fn keep_checking(&self, watches: &Watches) {
        let (with, mut pause) = (&watches.with, CHECK_INTERVAL);
        loop {
            with.queue.until_idle_is(true).await;
            let Some((topic, change)) = self.take_longest_waiting() else {
                self.changed.notified().await;
                continue;
            };
            let outcome = match watches.spend() {
                Err(spent) => Err(spent.into()),
                Ok(()) => tokio::select! {
                    outcome = check(with, &self.id, &self.condition, change.shot.clone()) => outcome.map(Some),
                    // A local server has one slot, and the operator is waiting for it.
                    () = with.queue.until_idle_is(false) => Ok(None),
                },
            };
            pause = if outcome.is_ok() { CHECK_INTERVAL } else { pause.mul_f64(1.5).min(LONGEST_PAUSE) };
            let asked_for = outcome.as_ref().err().and_then(|trouble| trouble.retry_after).unwrap_or_default();
            self.record(with, &topic, change, outcome);
            tokio::time::sleep(pause.max(asked_for.min(HOUR))).await;
        }
    }

    fn take_longest_waiting(&self) -> Option<(String, Change)> {
        let mut state = self.state.lock();
        let waiting = state.posts.iter_mut().filter_map(|(topic, post)| Some((post.waiting_since()?, topic, post)));
        let (_, topic, post) = waiting.min_by_key(|(since, ..)| *since)?;
        Some((topic.clone(), post.take()?))
    }

    /// `Ok(None)` is a check that gave way to a question.
    fn record(&self, with: &Dependencies, topic: &str, change: Change, outcome: Result<Option<Verdict>, Trouble>) {
        let mut state = self.state.lock();
        let Some(post) = state.posts.get_mut(topic) else { return };
        let verdict = match outcome {
            Ok(Some(verdict)) => verdict,
            Ok(None) => return post.put_back(change),
            Err(trouble) => {
                post.fail(trouble.cause);
                return self.announce_sight(with, &mut state);
            }
        };
        post.judge(verdict.holds);
        self.announce_sight(with, &mut state);
        let holds = state.posts.values().any(|post| post.holds);
        if std::mem::replace(&mut state.triggered, holds) != holds {
            self.alert(
                with,
                if holds { AlertKind::Triggered } else { AlertKind::Cleared },
                verdict.words.clone(),
                Some(verdict),
            );
        }
    }

    /// Tells the operator when the watch has lost its sight, or has it back.
    fn announce_sight(&self, with: &Dependencies, state: &mut State) {
        state.posts.values_mut().for_each(Post::note_if_overdue);
        let blind = state.silence.clone().or_else(|| state.posts.values().find_map(Post::trouble));
        match (std::mem::replace(&mut state.blind, blind.clone()), blind) {
            (None, Some(cause)) => self.alert(with, AlertKind::Blind, cause, None),
            (Some(_), None) => {
                let topics: Vec<_> = state.posts.keys().collect();
                self.alert(with, AlertKind::Resumed, format!("watching {} again", list_some(&topics, ", ", 8)), None);
            }
            _ => {}
        }
    }

    fn alert(&self, with: &Dependencies, kind: AlertKind, text: String, verdict: Option<Verdict>) {
        tracing::info!("watch {:?} is {}: {text:?}", self.id, kind.name());
        let (evidence, image) =
            verdict.map(|verdict| (vec![verdict.evidence], Some(verdict.image))).unwrap_or_default();
        let (watch, condition, time) =
            (self.id.clone(), self.condition.clone(), with.clock.timestamp(with.clock.now()));
        with.reporter.report(&Report::Alert(Alert { watch, kind, condition, text, evidence, time }, image));
    }
}
