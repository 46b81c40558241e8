//! The loop that finds keyframes, once for the history, the memory and the watches.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::MissedTickBehavior;

use super::Inner;
use crate::blocking::on_own_thread;
use crate::sensors::keyframes::{SAMPLE_INTERVAL, Sampler};

pub(super) async fn run(engine: Arc<Inner>) {
    tokio::select! {
        biased;
        () = engine.tasks.stopping() => {}
        _ = AssertUnwindSafe(keep_sampling(&engine)).catch_unwind() => engine.watches.stop_after_bug(),
    }
}

async fn keep_sampling(engine: &Inner) {
    let sensors = &engine.agent.sensors;
    let keeps_past = engine.past.wants_keyframes();
    let mut sampler = Sampler::new(sensors.clone());
    let mut rounds = tokio::time::interval(SAMPLE_INTERVAL);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        rounds.tick().await;
        sensors.robot.catch_up(Duration::ZERO).await;
        let watched = engine.watches.topics();
        let views = if keeps_past { sensors.cameras.select(None).unwrap_or_default() } else { Vec::new() };
        let topics: BTreeSet<_> = views.into_iter().map(|camera| camera.topic).chain(watched.clone()).collect();
        let samples;
        (samples, sampler) = on_own_thread(move || (sampler.sample(&topics, &watched), sampler)).await;

        engine.past.remember(&samples);
        engine.watches.take_samples(samples);
        if !keeps_past {
            engine.watches.until_any().await;
        }
    }
}
