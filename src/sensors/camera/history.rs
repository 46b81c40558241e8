//! Past frames, thinned so that they reach far back in little memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::CameraFrame;
use crate::clock::Time;

/// Frames closer together than this add nothing to a look back.
const SPACING: Duration = Duration::from_millis(100);
/// Bounds the work of thinning when frames are tiny.
const MAX_FRAMES: usize = 640;

/// How much is kept, over all cameras. The newest frame of each is always kept.
#[derive(Debug, Clone, Copy)]
pub struct HistoryLimits {
    /// How far back to reach.
    pub window: Duration,
    /// The most memory to use.
    pub max_bytes: usize,
}

/// One topic's frames, oldest first.
#[derive(Default)]
pub struct History {
    frames: VecDeque<CameraFrame>,
    bytes: usize,
}

impl History {
    pub fn frames(&self) -> &VecDeque<CameraFrame> {
        &self.frames
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, frame: CameraFrame, window: Duration, now: Time) {
        self.bytes += frame.frame.bytes();
        self.frames.push_back(frame);
        // The last two stay, to fall back on if the newest is bad and to pair with depth that lags.
        if let Some(older) = self.frames.len().checked_sub(4)
            && self.frames[older + 1].time.since(self.frames[older].time) < SPACING
        {
            self.remove(older + 1);
        }
        if self.frames.len() > MAX_FRAMES {
            self.thin(now);
        }
        self.expire(window, now);
    }

    /// Puts a frame in the place of all from its time on, which were copies of it.
    pub fn replace_from(&mut self, frame: CameraFrame, window: Duration, now: Time) {
        while self.frames.back().is_some_and(|newest| newest.time >= frame.time) {
            self.remove(self.frames.len() - 1);
        }
        self.push(frame, window, now);
    }

    /// One frame just past the window stays, or thinning would leave the window's far end empty.
    pub fn expire(&mut self, window: Duration, now: Time) {
        let age = |frame: &CameraFrame| now.since(frame.time);
        while self.frames.len() > 1 && (age(&self.frames[1]) >= window || age(&self.frames[0]) > window.mul_f64(1.25)) {
            self.remove(0);
        }
    }

    pub fn discard(&mut self, frame: &CameraFrame) {
        if let Some(index) = self.frames.iter().position(|kept| Arc::ptr_eq(&kept.frame, &frame.frame)) {
            self.remove(index);
        }
    }

    /// Drops the frame that leaves the smallest gap for its age.
    fn thin(&mut self, now: Time) {
        let loss = |index: usize| {
            let gap = self.frames[index + 1].time.since(self.frames[index - 1].time);
            gap.as_secs_f64() / (now.since(self.frames[index].time).as_secs_f64() + 10.0)
        };
        let inner = (1..self.frames.len() - 1).map(|index| (loss(index), index));
        self.remove(inner.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, index)| index));
    }

    fn remove(&mut self, index: usize) {
        self.bytes -= self.frames.remove(index).map_or(0, |frame| frame.frame.bytes());
    }
}

/// Thins whichever history is largest, so that a large camera cannot crowd out the rest.
pub fn fit_in_budget(mut histories: Vec<&mut History>, max_bytes: usize, now: Time) {
    while histories.iter().map(|history| history.bytes()).sum::<usize>() > max_bytes {
        let can_give = histories.iter_mut().filter(|history| history.frames.len() > 1);
        let Some(largest) = can_give.max_by_key(|history| history.bytes()) else { return };
        largest.thin(now);
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::frame::Frame;

    const BUDGET: usize = 256_000_000;

    /// Feeds cameras with frames of these sizes at 30 Hz for three minutes.
    fn run(sizes: &[usize], window: Duration) -> (Vec<History>, Time) {
        let data: Vec<Bytes> = sizes.iter().map(|&size| vec![0; size].into()).collect();
        let mut histories: Vec<History> = sizes.iter().map(|_| History::default()).collect();
        let mut now = Time::from_nanos(0);
        for _ in 0..180 * 30 {
            now = now + Duration::from_secs(1) / 30;
            for (history, data) in histories.iter_mut().zip(&data) {
                let frame = Arc::new(Frame::compressed("", data.clone()));
                history.push(CameraFrame { topic: "/camera".into(), frame, time: now }, window, now);
            }
            fit_in_budget(histories.iter_mut().collect(), BUDGET, now);
            assert!(histories.iter().map(History::bytes).sum::<usize>() <= BUDGET);
        }
        (histories, now)
    }

    #[test]
    fn raw_1080p_reaches_a_minute_back_without_large_gaps() {
        let (histories, now) = run(&[1920 * 1080 * 3], Duration::from_secs(60));
        let ages: Vec<f64> = histories[0].frames().iter().map(|frame| now.since(frame.time).as_secs_f64()).collect();
        assert!((60.0..66.0).contains(&ages[0]), "{ages:?}");
        assert!(ages.windows(2).all(|pair| pair[0] - pair[1] < 6.0), "{ages:?}");
        assert_eq!(ages.last(), Some(&0.0));
    }

    #[test]
    fn a_large_camera_leaves_room_for_a_small_one() {
        let (histories, now) = run(&[3840 * 2160 * 3, 100_000], Duration::from_secs(60));
        assert!(histories[1].frames().len() > 400);
        assert!(histories.iter().all(|history| now.since(history.frames()[0].time).as_secs() >= 55));
    }

    #[test]
    fn no_window_keeps_the_newest_frame_alone() {
        let (histories, now) = run(&[1000], Duration::ZERO);
        assert_eq!(histories[0].frames().iter().map(|frame| frame.time).collect::<Vec<_>>(), [now]);
    }
}
