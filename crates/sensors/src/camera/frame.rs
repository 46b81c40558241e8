//! [`CameraFrame`]: a frame together with its topic, the time at which it was taken, and any doubt about it.

use std::sync::Arc;
use std::time::Duration;

use lookout_frame::Frame;

use crate::clock::Time;
use crate::doubt::Doubt;
use crate::{Moment, Stamp};

/// A frame, with its camera and its time. Clones share the pixels.
#[derive(Debug, Clone)]
pub struct CameraFrame {
    /// The topic that carried it.
    pub topic: Arc<str>,
    /// The frame as it arrived.
    pub frame: Arc<Frame>,
    /// When it was taken, on the engine's clock.
    pub time: Time,
    /// Its header's stamp, and which clock that is on.
    pub stamp: Stamp,
    /// The reasons to doubt its source, its time or its layout. Bad light is not among them, as that shows only when
    /// the frame is decoded.
    pub doubt: Doubt,
}

impl CameraFrame {
    /// A frame with no usable stamp and no doubt.
    pub fn new(topic: Arc<str>, frame: Frame, time: Time) -> Self {
        Self { topic, frame: Arc::new(frame), time, stamp: Stamp::Unusable, doubt: Doubt::default() }
    }

    /// Its time and its stamp, for matching it with other sensors' messages.
    pub fn moment(&self) -> Moment {
        Moment { time: self.time, stamp: self.stamp }
    }

    /// How far apart two frames were taken.
    pub fn apart_from(&self, other: &Self) -> Duration {
        self.moment().apart_from(other.moment())
    }
}
