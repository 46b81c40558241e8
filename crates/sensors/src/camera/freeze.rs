//! Notices a driver that keeps publishing its last frame after the camera has stopped.
//!
//! A real sensor has noise, so it never gives the same frame twice. A simulator or a still picture
//! has none, and repeats its frame whenever nothing moves. So a repeated frame means a freeze only
//! if the frames just before it had noise. [`FreezeDetector`] applies that rule to one topic.

use std::collections::VecDeque;
use std::time::Duration;

use lookout_frame::{Decoded, Frame, Pixels};
use memchr::memmem;

use super::CameraFrame;
use crate::clock::Time;

/// Drivers that publish faster than their camera repeat each frame, but not for this long.
const LONGEST_REPEAT: Duration = Duration::from_secs(1);
/// Only this many rows of each raw frame are kept and compared.
const ROWS: u32 = 24;
/// Noise is looked for in runs of this many pixels.
const RUN: usize = 32;
/// A picture has sensor noise if at least this share of its runs is noisy. Real noise covers the whole picture, whereas
/// the moving textures of a rendering look like noise only in places.
const NOISY_SHARE: f32 = 0.6;

/// Follows one topic's frames, and tells when they have frozen.
#[derive(Default)]
pub(super) struct FreezeDetector {
    /// Rows of the last three frames that differed, oldest first.
    samples: VecDeque<Frame>,
    /// When the newest of those pictures first arrived, and when it last arrived.
    repeated: Option<(Time, Time)>,
    /// Whether the newest picture is frozen. It is worked out once, when it has been repeated for [`LONGEST_REPEAT`].
    is_frozen: Option<bool>,
}

impl FreezeDetector {
    /// Call this with every frame. If the camera is frozen, it returns when the repeated picture first arrived.
    pub fn frozen_since(&mut self, new: &CameraFrame) -> Option<Time> {
        let sample = new.frame.sample_rows(ROWS);
        let is_repeat = self.samples.back().is_some_and(|last| last.data.0 == sample.data.0);
        let Some((first, _)) = self.repeated.filter(|_| is_repeat) else {
            self.start_new_picture(sample, new.time);
            return None;
        };
        self.repeated = Some((first, new.time));
        if new.time.since(first) < LONGEST_REPEAT {
            return None;
        }
        let is_frozen = *self.is_frozen.get_or_insert_with(|| had_noise(&self.samples, &new.frame));
        is_frozen.then_some(first)
    }

    fn start_new_picture(&mut self, sample: Frame, time: Time) {
        // If the previous picture was held for long, this may be a slide show. The differences between slides must
        // not be taken for noise, so the earlier samples are forgotten.
        if self.repeated.is_some_and(|(first, last)| last.since(first) >= LONGEST_REPEAT) {
            self.samples.clear();
        }
        if self.samples.len() == 3 {
            self.samples.pop_front();
        }
        self.samples.push_back(sample);
        self.repeated = Some((time, time));
        self.is_frozen = None;
    }
}

/// Whether the last three different pictures differed by sensor noise. `newest` is the whole frame of the last of them.
fn had_noise(samples: &VecDeque<Frame>, newest: &Frame) -> bool {
    let decoded: Vec<_> = samples.iter().filter_map(|sample| sample.decode().ok()).collect();
    let [first, second, third] = decoded.as_slice() else { return false };
    let is_pan = match (second, newest.decode()) {
        (Decoded::Colour(earlier), Ok(Decoded::Colour(later))) => is_shifted_copy(earlier, &later),
        _ => false,
    };
    !is_pan && noisy_share(&values(first), &values(second), &values(third)) >= NOISY_SHARE
}

/// One value for each pixel of the sampled rows: its green, or its depth. A pixel that is clipped or has no reading
/// cannot show noise, and gives NaN.
fn values(decoded: &Decoded) -> Vec<f32> {
    let rows = |height: u32| (0..ROWS.min(height)).map(move |row| row * height / ROWS.min(height));
    match decoded {
        Decoded::Depth(map) => {
            let (width, height) = map.size();
            rows(height).flat_map(|y| (0..width).map(move |x| map.at(x, y).unwrap_or(f32::NAN))).collect()
        }
        Decoded::Colour(pixels) | Decoded::Stretched(pixels) => {
            let (width, height) = pixels.size();
            let green = |x: u32, y: u32| match pixels.rgb()[(y * width + x) as usize * 3 + 1] {
                0 | 255 => f32::NAN,
                value => f32::from(value),
            };
            rows(height).flat_map(|y| (0..width).map(move |x| green(x, y))).collect()
        }
    }
}

/// The share of runs that look noisy.
/// A run does if, over three frames, some of its pixels went up and back while others went down and back.
/// Motion and changing light do not do that, because they move neighbouring pixels the same way.
fn noisy_share(first: &[f32], second: &[f32], third: &[f32]) -> f32 {
    if first.len() != second.len() || second.len() != third.len() {
        return 0.0;
    }
    let mut usable = 0;
    let mut noisy = 0;
    for ((before, middle), after) in first.chunks(RUN).zip(second.chunks(RUN)).zip(third.chunks(RUN)) {
        let pixels = || before.iter().zip(middle).zip(after).map(|((before, middle), after)| (before, middle, after));
        if middle.iter().filter(|value| value.is_nan()).count() <= middle.len() / 2 {
            let has_peak = pixels().any(|(before, middle, after)| middle > before && middle > after);
            let has_dip = pixels().any(|(before, middle, after)| middle < before && middle < after);
            usable += 1;
            noisy += usize::from(has_peak && has_dip);
        }
    }
    noisy as f32 / usable.max(1) as f32
}

/// Whether most detailed pieces of the earlier picture appear unchanged somewhere in the later one.
///
/// That happens in a pan across a still picture, whose grain would otherwise be taken for noise. It does not happen
/// with a real sensor, whose noise is new in each frame.
fn is_shifted_copy(earlier: &Pixels, later: &Pixels) -> bool {
    const PIECES: usize = 16;
    let is_detailed = |piece: &&[u8]| {
        let pixels = piece.as_chunks::<3>().0;
        pixels.windows(2).filter(|pair| pair[0] != pair[1]).count() > pixels.len() / 2
    };
    let detailed: Vec<_> = earlier.rgb().chunks_exact(RUN * 3).filter(is_detailed).collect();
    let pieces: Vec<_> = detailed.iter().step_by(detailed.len() / PIECES + 1).collect();
    let found = pieces.iter().filter(|piece| memmem::find(later.rgb(), piece).is_some()).count();
    found * 2 > pieces.len()
}
