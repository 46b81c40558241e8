//! The keyframes that wait for a verdict. They are scaled down at once, as many may have to wait.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::blocking::off_thread;
use crate::clock::Time;
use crate::doubt::Doubt;
use crate::frame::{FrameError, Header, Legend, Pixels};
use crate::sensors::keyframes::{Keyframe, Sample, Thumbnail};
use crate::sensors::placement::Placement;
use crate::sensors::{CameraFrame, Stamp};

/// Past this, the oldest frames are scaled down further to make room.
const MAX_BYTES: usize = 128_000_000;
/// They are never scaled below this, as a model could make little of them.
const MIN_SIDE: u32 = 128;

/// A keyframe, decoded and upright.
pub struct ScaledFrame {
    pub topic: Arc<str>,
    pub time: Time,
    pub stamp: Stamp,
    pub doubt: Doubt,
    pub header: Header,
    pub legend: Option<Legend>,
    pub thumbnail: Thumbnail,
    pub placement: Placement,
    pixels: Mutex<Pixels>,
}

/// What one camera gave the watches in one round.
pub struct ScaledSample {
    /// The new keyframes, oldest first.
    pub keyframes: Vec<Arc<ScaledFrame>>,
    /// The time of the newest frame that was decoded.
    pub newest_time: Option<Time>,
    /// That frame, if a watch is due to check one whether or not anything changed.
    pub newest: Option<Arc<ScaledFrame>>,
    pub fault: Option<FrameError>,
}

/// By topic.
pub type ScaledSamples = HashMap<String, ScaledSample>;

#[derive(Default)]
pub struct Scaler {
    /// Oldest first.
    handed_out: Vec<Weak<ScaledFrame>>,
}

impl ScaledFrame {
    pub async fn of(keyframe: &Keyframe, max_side: u32) -> Result<Arc<Self>, FrameError> {
        let Keyframe { frame: source, thumbnail, placement, .. } = keyframe.clone();
        off_thread(move || {
            let (full, legend) = source.frame.decode()?.into_picture();
            let pixels = Mutex::new(source.frame.turn.apply(&full.fit(max_side)));
            let header = source.frame.header.clone();
            let CameraFrame { topic, time, stamp, doubt, .. } = source;
            Ok(Arc::new(Self { topic, time, stamp, doubt, header, legend, thumbnail, placement, pixels }))
        })
        .await
    }

    pub fn pixels(&self) -> Pixels {
        self.pixels.lock().clone()
    }
}

impl Scaler {
    pub async fn scale(&mut self, sample: &Sample, wants_newest: bool, max_side: u32) -> ScaledSample {
        let newest_time = sample.newest.as_ref().map(|newest| newest.frame.time);
        let mut scaled = ScaledSample { keyframes: Vec::new(), newest_time, newest: None, fault: sample.fault.clone() };
        for keyframe in &sample.keyframes {
            match self.scale_one(keyframe, max_side).await {
                Ok(frame) => scaled.keyframes.push(frame),
                Err(fault) => scaled.fault = Some(fault),
            }
        }
        if let Some(newest) = sample.newest.as_ref().filter(|_| wants_newest && scaled.keyframes.is_empty()) {
            match self.scale_one(newest, max_side).await {
                Ok(frame) => scaled.newest = Some(frame),
                Err(fault) => scaled.fault = Some(fault),
            }
        }
        scaled
    }

    async fn scale_one(&mut self, keyframe: &Keyframe, max_side: u32) -> Result<Arc<ScaledFrame>, FrameError> {
        let frame = ScaledFrame::of(keyframe, max_side).await?;
        self.handed_out.push(Arc::downgrade(&frame));
        self.keep_within_memory().await;
        Ok(frame)
    }

    async fn keep_within_memory(&mut self) {
        self.handed_out.retain(|frame| frame.strong_count() > 0);
        let in_use: Vec<_> = self.handed_out.iter().filter_map(Weak::upgrade).collect();
        let mut bytes: usize = in_use.iter().map(|frame| frame.pixels().rgb().len()).sum();
        // All are scaled a little before any is scaled much.
        for side in [MIN_SIDE * 4, MIN_SIDE * 2, MIN_SIDE] {
            for frame in &in_use {
                if bytes <= MAX_BYTES {
                    return;
                }
                let pixels = frame.pixels();
                if pixels.longest_side() > side {
                    bytes -= pixels.rgb().len();
                    let smaller = off_thread(move || pixels.fit(side)).await;
                    bytes += smaller.rgb().len();
                    *frame.pixels.lock() = smaller;
                }
            }
        }
    }
}
