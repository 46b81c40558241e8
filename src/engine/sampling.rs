//! The background loop that samples the cameras for keyframes. One [`Sampler`] serves the history, the memory and the
//! watches, so that each frame is examined only once. A second loop compresses the frames that are kept for later.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::time::MissedTickBehavior;

use super::Inner;
use crate::blocking::on_own_thread;
use crate::sensors::keyframes::{SAMPLE_INTERVAL, Sampler};

/// Samples until the engine stops. If sampling panics, every watch is reported as blind, because it will get no more
/// frames.
pub(super) async fn run(engine: Arc<Inner>) {
    tokio::select! {
        biased;
        () = engine.tasks.stopping() => {}
        _ = AssertUnwindSafe(keep_sampling(&engine)).catch_unwind() => engine.watches.stop_after_bug(),
    }
}

/// Compresses kept frames until the engine stops. This has its own loop so that it cannot delay a watch's samples.
pub(super) async fn keep_compressing(engine: Arc<Inner>) {
    let compress = async {
        loop {
            tokio::time::sleep(SAMPLE_INTERVAL).await;
            let (cameras, pictures) = (engine.agent.sensors.cameras.clone(), engine.pictures.clone());
            on_own_thread(move || {
                cameras.compress_history();
                pictures.compress_older();
            })
            .await;
        }
    };
    tokio::select! {
        () = engine.tasks.stopping() => {}
        _ = compress => {}
    }
}

async fn keep_sampling(engine: &Inner) {
    let sensors = &engine.agent.sensors;
    let wants_keyframes = engine.past.wants_keyframes();
    let mut sampler = Sampler::new(sensors.clone());
    let mut rounds = tokio::time::interval(SAMPLE_INTERVAL);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        rounds.tick().await;
        sensors.robot.catch_up(Duration::ZERO).await;
        let watched = engine.watches.topics();
        let views = if wants_keyframes { sensors.cameras.select(None).unwrap_or_default() } else { Vec::new() };
        let topics: BTreeSet<_> = views.into_iter().map(|camera| camera.topic).chain(watched.clone()).collect();
        // The sampler moves to the other thread for the round, and comes back with the samples.
        let samples;
        (samples, sampler) = on_own_thread(move || (sampler.sample(&topics, &watched), sampler)).await;

        engine.past.remember(&samples);
        engine.watches.take_samples(samples);
        // Only watches need samples in this case, so sleep while there is none.
        if !wants_keyframes {
            engine.watches.until_any().await;
        }
    }
}
