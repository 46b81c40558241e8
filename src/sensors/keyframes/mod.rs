//! Keyframes: the frames in which something changed.
//!
//! A [`Sampler`] decodes its cameras' newest frames a few times a second, once for all who want
//! them. For each camera, a `Selector` compares their `Thumbnail`s and picks the [`Keyframe`]s.

mod selector;
mod thumbnail;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::{CameraFrame, Cameras};
use crate::blocking::off_thread;
use crate::clock::{Clock, Time};
use crate::frame::{FrameError, Header, Legend, Pixels};
use selector::Selector;
pub use thumbnail::Thumbnail;

/// How often [`Sampler::sample`] should be called.
pub const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// The time between the keyframes of a moving camera.
pub const KEYFRAME_INTERVAL: Duration = Duration::from_secs(1);
/// Past this, the oldest keyframes are scaled down to make room.
const MAX_BYTES: usize = 128_000_000;
/// They are never scaled below this, as a model could make little of them.
const MIN_SIDE: u32 = 128;

/// A decoded frame.
pub struct Keyframe {
    pub topic: Arc<str>,
    pub time: Time,
    pub header: Header,
    pub legend: Option<Legend>,
    pub thumbnail: Thumbnail,
    pixels: Mutex<Pixels>,
}

impl Keyframe {
    pub fn pixels(&self) -> Pixels {
        self.pixels.lock().clone()
    }
}

/// What one camera gave in one round.
#[derive(Default)]
pub struct Sample {
    /// The new keyframes, oldest first.
    pub keyframes: Vec<Arc<Keyframe>>,
    /// The newest frame that was decoded, whether or not anything changed in it.
    pub newest: Option<Arc<Keyframe>>,
    /// Why its frames do not decode, if several in a row have not.
    pub fault: Option<FrameError>,
}

pub struct Sampler {
    cameras: Arc<Cameras>,
    clock: Arc<dyn Clock>,
    selectors: HashMap<String, Selector>,
    /// The keyframes that were handed out, oldest first.
    handed_out: Vec<Weak<Keyframe>>,
}

/// A frame as it comes from the decoder.
struct Decoded {
    pixels: Pixels,
    legend: Option<Legend>,
    thumbnail: Thumbnail,
}

impl Sampler {
    pub fn new(cameras: Arc<Cameras>, clock: Arc<dyn Clock>) -> Self {
        Self { cameras, clock, selectors: HashMap::new(), handed_out: Vec::new() }
    }

    /// Samples these cameras, and forgets all others. Frames are scaled to fit `max_side`.
    pub async fn sample(&mut self, topics: &BTreeSet<&str>, max_side: u32) -> HashMap<String, Sample> {
        let now = self.clock.now();
        self.selectors.retain(|topic, _| topics.contains(topic.as_str()));
        let mut samples = HashMap::new();
        for &topic in topics {
            let selector = self.selectors.entry(topic.to_owned()).or_default();
            if let Some(frame) = self.cameras.current(Some(topic)).ok().filter(|frame| selector.wants(frame, now)) {
                let started = self.clock.now();
                let decoded = decode(&frame, max_side).await.inspect_err(|fault| self.cameras.discard(&frame, fault));
                // Cameras that would take over a tenth of a core are sampled only for their keyframes.
                let is_costly = self.clock.now().since(started) * topics.len() as u32 > SAMPLE_INTERVAL / 10;
                selector.add(&frame, decoded, is_costly.then(|| now + KEYFRAME_INTERVAL));
            }
            let sample = selector.select(now);
            self.handed_out.extend(sample.keyframes.iter().map(Arc::downgrade));
            samples.insert(topic.to_owned(), sample);
        }
        self.keep_within_memory().await;
        samples
    }

    async fn keep_within_memory(&mut self) {
        self.handed_out.retain(|keyframe| keyframe.strong_count() > 0);
        let in_use: Vec<_> = self.handed_out.iter().filter_map(Weak::upgrade).collect();
        let mut bytes: usize = in_use.iter().map(|keyframe| keyframe.pixels().rgb().len()).sum();
        // All are scaled a little before any is scaled much.
        for side in [MIN_SIDE * 4, MIN_SIDE * 2, MIN_SIDE] {
            for keyframe in &in_use {
                if bytes <= MAX_BYTES {
                    return;
                }
                let pixels = keyframe.pixels();
                if pixels.longest_side() > side {
                    bytes -= pixels.rgb().len();
                    let smaller = off_thread(move || pixels.fit(side)).await;
                    bytes += smaller.rgb().len();
                    *keyframe.pixels.lock() = smaller;
                }
            }
        }
    }
}

async fn decode(frame: &CameraFrame, max_side: u32) -> Result<Decoded, FrameError> {
    let frame = frame.frame.clone();
    off_thread(move || {
        let (full, legend) = frame.decode()?.into_picture();
        let pixels = frame.turn.apply(&full.fit(max_side));
        Ok(Decoded { thumbnail: Thumbnail::of(&pixels), pixels, legend })
    })
    .await
}
