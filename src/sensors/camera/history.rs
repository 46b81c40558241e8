//! Past frames, thinned so that they reach far back in little memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::CameraFrame;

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
    shots: VecDeque<CameraFrame>,
    bytes: usize,
}

impl History {
    pub fn shots(&self) -> &VecDeque<CameraFrame> {
        &self.shots
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, shot: CameraFrame, window: Duration) {
        let now = shot.received;
        self.bytes += shot.frame.bytes();
        self.shots.push_back(shot);
        // The last two always stay: one to fall back on, and to match with depth that lags.
        if let Some(older) = self.shots.len().checked_sub(4)
            && self.shots[older + 1].received - self.shots[older].received < SPACING
        {
            self.remove(older + 1);
        }
        if self.shots.len() > MAX_FRAMES {
            self.thin(now);
        }
        self.expire(window, now);
    }

    /// One frame just past the window stays, or thinning would leave the window's far end empty.
    pub fn expire(&mut self, window: Duration, now: Instant) {
        let age = |shot: &CameraFrame| now.saturating_duration_since(shot.received);
        while self.shots.len() > 1 && (age(&self.shots[1]) >= window || age(&self.shots[0]) > window.mul_f64(1.25)) {
            self.remove(0);
        }
    }

    pub fn discard(&mut self, shot: &CameraFrame) {
        if let Some(index) = self.shots.iter().position(|kept| Arc::ptr_eq(&kept.frame, &shot.frame)) {
            self.remove(index);
        }
    }

    /// Drops the frame that is missed least: the one that leaves the smallest gap for its age.
    fn thin(&mut self, now: Instant) {
        let loss = |index: usize| {
            let gap = self.shots[index + 1].received - self.shots[index - 1].received;
            gap.as_secs_f64() / (now.saturating_duration_since(self.shots[index].received).as_secs_f64() + 10.0)
        };
        let inner = (1..self.shots.len() - 1).map(|index| (loss(index), index));
        self.remove(inner.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, index)| index));
    }

    fn remove(&mut self, index: usize) {
        self.bytes -= self.shots.remove(index).map_or(0, |shot| shot.frame.bytes());
    }
}

/// Thins whichever history is largest, so that a large camera cannot crowd out the rest.
pub fn share(mut histories: Vec<&mut History>, max_bytes: usize, now: Instant) {
    while histories.iter().map(|history| history.bytes()).sum::<usize>() > max_bytes {
        let can_give = histories.iter_mut().filter(|history| history.shots.len() > 1);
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
    fn run(sizes: &[usize], window: Duration) -> (Vec<History>, Instant) {
        let data: Vec<Bytes> = sizes.iter().map(|&size| vec![0; size].into()).collect();
        let mut histories: Vec<History> = sizes.iter().map(|_| History::default()).collect();
        let mut now = Instant::now();
        for _ in 0..180 * 30 {
            now += Duration::from_secs(1) / 30;
            for (history, data) in histories.iter_mut().zip(&data) {
                let frame = Arc::new(Frame::compressed("", data.clone()));
                history.push(CameraFrame { topic: "/camera".into(), frame, received: now }, window);
            }
            share(histories.iter_mut().collect(), BUDGET, now);
            assert!(histories.iter().map(History::bytes).sum::<usize>() <= BUDGET);
        }
        (histories, now)
    }

    #[test]
    fn raw_1080p_reaches_a_minute_back_without_large_gaps() {
        let (histories, now) = run(&[1920 * 1080 * 3], Duration::from_secs(60));
        let ages: Vec<f64> = histories[0].shots().iter().map(|shot| (now - shot.received).as_secs_f64()).collect();
        assert!((60.0..66.0).contains(&ages[0]), "{ages:?}");
        assert!(ages.windows(2).all(|pair| pair[0] - pair[1] < 6.0), "{ages:?}");
        assert_eq!(ages.last(), Some(&0.0));
    }

    #[test]
    fn a_large_camera_leaves_room_for_a_small_one() {
        let (histories, now) = run(&[3840 * 2160 * 3, 100_000], Duration::from_secs(60));
        assert!(histories[1].shots().len() > 400);
        assert!(histories.iter().all(|history| (now - history.shots()[0].received).as_secs() >= 55));
    }

    #[test]
    fn no_window_keeps_the_newest_frame_alone() {
        let (histories, now) = run(&[1000], Duration::ZERO);
        assert_eq!(histories[0].shots().iter().map(|shot| shot.received).collect::<Vec<_>>(), [now]);
    }
}
