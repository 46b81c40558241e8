//! One watch. It samples its cameras for change while, beside that, the model checks what changed.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::change::Sketch;
use super::check::{Verdict, check};
use super::{Surroundings, Watches};
use crate::agent::{Alert, AlertKind, Report, WatchStatus};
use crate::camera::{Shot, list_some};
use crate::tools::off_thread;

/// Frames that are slow to decode are sampled less often, to keep to about a tenth of a core.
const SAMPLE_INTERVAL: (Duration, Duration) = (Duration::from_millis(300), Duration::from_millis(1500));
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A model that keeps failing is tried less and less often, down to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A change that has waited this long for its verdict is not being watched.
const OVERDUE: Duration = Duration::from_secs(30);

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

/// What is known of one camera.
#[derive(Default)]
struct Post {
    /// The scene that the model saw last.
    checked: Option<Sketch>,
    /// The frame that differs most from it, so that something brief between checks is not missed.
    pending: Option<Change>,
    /// Since when a change has been without a verdict.
    unjudged: Option<Instant>,
    sampled: Option<Instant>,
    holds: bool,
    trouble: Option<String>,
}

#[derive(Clone)]
struct Change {
    shot: Shot,
    sketch: Sketch,
    size: usize,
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
            () = with.tasks.stopping.cancelled() => "the node is shutting down",
            _ = work.catch_unwind() => "the watch hit a bug and has stopped; the node's console says where",
        };
        self.state.lock().blind = Some(cause.into());
        self.alert(with, AlertKind::Blind, cause.into(), None);
    }

    async fn keep_sampling(&self, with: &Surroundings) {
        with.cameras.settle(self.cameras.as_deref()).await;
        loop {
            let started = Instant::now();
            let (cameras, silence) = match with.cameras.select(self.cameras.as_deref()) {
                Ok(cameras) if cameras.is_empty() => (cameras, vec![with.cameras.absence()]),
                Ok(cameras) => (cameras.clone(), cameras.into_iter().filter_map(|camera| camera.stale).collect()),
                Err(error) => (Vec::new(), vec![error.to_string()]),
            };
            for shot in cameras.iter().filter_map(|camera| with.cameras.current(Some(&camera.topic)).ok()) {
                self.sample(with, shot).await;
            }
            {
                let mut state = self.state.lock();
                state.posts.retain(|topic, _| cameras.iter().any(|camera| camera.topic == *topic));
                state.silence = (!silence.is_empty()).then(|| list_some(&silence, "; ", 4));
                self.announce_sight(with, &mut state);
            }
            tokio::time::sleep((started.elapsed() * 9).clamp(SAMPLE_INTERVAL.0, SAMPLE_INTERVAL.1)).await;
        }
    }

    async fn sample(&self, with: &Surroundings, shot: Shot) {
        let topic = shot.topic.to_string();
        if self.state.lock().posts.entry(topic.clone()).or_default().sampled.replace(shot.received)
            == Some(shot.received)
        {
            return;
        }
        let frame = shot.frame.clone();
        let sketch = off_thread(move || Sketch::of(&frame)).await;
        let mut state = self.state.lock();
        let post = state.posts.entry(topic).or_default();
        match sketch {
            Ok(sketch) => post.compare(shot, sketch),
            Err(fault) => {
                with.cameras.discard(&shot, &fault);
                // Should every frame be like this, the watch falls overdue.
                post.unjudged.get_or_insert_with(Instant::now);
            }
        }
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
                Err(spent) => Err(spent),
                Ok(()) => tokio::select! {
                    outcome = check(with, &self.id, &self.condition, change.shot.clone()) => outcome.map(Some),
                    // A local server has one slot, and the operator is waiting for it.
                    () = with.queue.until_idle_is(false) => Ok(None),
                },
            };
            pause = if outcome.is_ok() { CHECK_INTERVAL } else { pause.mul_f64(1.5).min(LONGEST_PAUSE) };
            self.record(with, &topic, change, outcome);
            tokio::time::sleep(pause).await;
        }
    }

    fn take_longest_waiting(&self) -> Option<(String, Change)> {
        let mut state = self.state.lock();
        let waiting = state.posts.iter_mut().filter(|(_, post)| post.pending.is_some());
        let (topic, post) = waiting.min_by_key(|(_, post)| post.unjudged)?;
        let change = post.pending.take()?;
        post.checked = Some(change.sketch.clone());
        Some((topic.clone(), change))
    }

    /// `Ok(None)` is a check that gave way to a question.
    fn record(&self, with: &Surroundings, topic: &str, change: Change, outcome: Result<Option<Verdict>, String>) {
        let mut state = self.state.lock();
        let Some(post) = state.posts.get_mut(topic) else { return };
        let verdict = match outcome {
            Ok(Some(verdict)) => verdict,
            Ok(None) => return post.pending = Some(Change { size: usize::MAX, ..change }),
            Err(trouble) => {
                (post.checked, post.sampled, post.trouble, post.unjudged) =
                    (None, None, Some(trouble), Some(Instant::now()));
                return self.announce_sight(with, &mut state);
            }
        };
        (post.holds, post.trouble, post.unjudged) =
            (verdict.holds, None, post.pending.as_ref().map(|_| Instant::now()));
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
    fn announce_sight(&self, with: &Surroundings, state: &mut State) {
        for post in state.posts.values_mut().filter(|post| post.unjudged.is_some_and(|since| since.elapsed() > OVERDUE))
        {
            post.trouble.get_or_insert_with(|| {
                format!("a change has waited {OVERDUE:?} for a verdict, as the model is busy or slow")
            });
        }
        let blind = state.silence.clone().or_else(|| state.posts.values().find_map(|post| post.trouble.clone()));
        match (std::mem::replace(&mut state.blind, blind.clone()), blind) {
            (None, Some(cause)) => self.alert(with, AlertKind::Blind, cause, None),
            (Some(_), None) => {
                let topics: Vec<_> = state.posts.keys().collect();
                self.alert(with, AlertKind::Resumed, format!("watching {} again", list_some(&topics, ", ", 8)), None);
            }
            _ => {}
        }
    }

    fn alert(&self, with: &Surroundings, kind: AlertKind, text: String, verdict: Option<Verdict>) {
        tracing::info!("watch {:?} is {}: {text:?}", self.id, kind.name());
        let (evidence, image) =
            verdict.map(|verdict| (vec![verdict.evidence], Some(verdict.image))).unwrap_or_default();
        let (watch, condition, time) = (self.id.clone(), self.condition.clone(), jiff::Timestamp::now());
        with.reporter.report(Report::Alert(Alert { watch, kind, condition, text, evidence, time }, image));
    }
}

impl Post {
    fn compare(&mut self, shot: Shot, sketch: Sketch) {
        let size = self.checked.as_ref().map_or(usize::MAX, |checked| sketch.change_since(checked));
        // A watch that has said it is blind starts again from the present, not from an old frame.
        let supersedes = |pending: &Change| size >= pending.size || self.trouble.is_some();
        if self.pending.as_ref().map_or(size > 0 || self.trouble.is_some(), supersedes) {
            self.pending = Some(Change { shot, sketch, size });
            self.unjudged.get_or_insert_with(Instant::now);
        }
    }
}
