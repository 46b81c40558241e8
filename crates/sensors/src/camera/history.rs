//! One topic's past: its keyframes, and its last few frames.
//!
//! A depth topic also keeps the frames that go with other cameras' keyframes and pictures.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::CameraFrame;
use super::coverage::Coverage;
use crate::clock::Time;
use crate::keyframes::Keyframe;
use crate::{Moment, PictureBudget};

/// The newest frame, and two to fall back on if it is bad.
const LAST_FRAMES: usize = 3;
/// Depth waits this long to be wanted, as a keyframe can be selected a second after it was taken.
const DEPTH_WAIT: Duration = Duration::from_millis(1500);
/// While it waits, frames closer together than this are dropped.
const DEPTH_SPACING: Duration = Duration::from_millis(100);
/// Bounds the work of thinning when frames are tiny.
const MAX_FRAMES: usize = 640;

/// How much is kept, over all cameras. The newest frame of each is always kept.
#[derive(Debug, Clone)]
pub struct HistoryLimits {
    /// How far back to reach.
    pub window: Duration,
    /// The memory that the history shares with all other kept pictures.
    pub budget: PictureBudget,
}

#[derive(Default)]
pub struct History {
    /// Oldest first.
    entries: VecDeque<HistoryEntry>,
    bytes: usize,
    /// The recent moments for which the nearest frame is to be kept.
    wanted: Vec<Moment>,
    pub coverage: Coverage,
}

struct HistoryEntry {
    frame: CameraFrame,
    reason: Reason,
}

/// Why a frame is kept.
enum Reason {
    Recent,
    Wanted,
    Keyframe(Box<Keyframe>),
}

impl History {
    /// Oldest first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &CameraFrame> {
        self.entries.iter().map(|entry| &entry.frame)
    }

    /// Oldest first.
    pub fn keyframes(&self) -> impl Iterator<Item = &Keyframe> {
        self.entries.iter().filter_map(HistoryEntry::keyframe)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, frame: CameraFrame, window: Duration, now: Time) {
        let newest = frame.time;
        let is_depth = frame.frame.is_depth();
        self.insert(self.entries.len(), HistoryEntry { frame, reason: Reason::Recent });
        for index in (0..self.entries.len().saturating_sub(LAST_FRAMES)).rev() {
            if !matches!(self.entries[index].reason, Reason::Recent) {
                continue;
            }
            if self.is_wanted(index) {
                self.entries[index].reason = Reason::Wanted;
            } else if !(is_depth && self.may_wait(index, newest)) {
                self.remove(index);
            }
        }
        self.wanted.retain(|moment| newest.since(moment.time) < DEPTH_WAIT * 2);
        self.expire(window, now);
    }

    /// Keeps a keyframe, which may already have left the last few frames.
    pub fn keep(&mut self, keyframe: &Keyframe, window: Duration, now: Time) {
        let reason = Reason::Keyframe(Box::new(keyframe.clone()));
        match self.position(&keyframe.frame) {
            Some(index) => self.entries[index].reason = reason,
            None => {
                let index = self.entries.partition_point(|entry| entry.frame.time < keyframe.frame.time);
                // It is newer than the newest only if that has since proved to be a frozen frame.
                if index < self.entries.len() {
                    self.insert(index, HistoryEntry { frame: keyframe.frame.clone(), reason });
                }
            }
        }
        self.expire(window, now);
    }

    /// Keeps the frame that is nearest to a moment, even if that has yet to come.
    pub fn want(&mut self, moment: Moment) {
        self.wanted.truncate(MAX_FRAMES);
        self.wanted.insert(0, moment);
    }

    /// Puts a frame in the place of all from its time on, which were copies of it.
    pub fn replace_from(&mut self, frame: CameraFrame, window: Duration, now: Time) {
        let mut keyframe = None;
        while let Some(copy) = self.entries.back().filter(|newest| newest.frame.time >= frame.time) {
            keyframe = copy.keyframe().map(|kept| Keyframe { frame: frame.clone(), ..kept.clone() }).or(keyframe);
            self.remove(self.entries.len() - 1);
        }
        self.coverage.keep_only(&(now - window..frame.time));
        self.push(frame, window, now);
        keyframe.inspect(|keyframe| self.keep(keyframe, window, now));
    }

    /// One frame just past the window stays, or thinning would leave the window's far end empty.
    pub fn expire(&mut self, window: Duration, now: Time) {
        let age = |entry: &HistoryEntry| now.since(entry.frame.time);
        while self.entries.len() > 1
            && (age(&self.entries[1]) >= window || age(&self.entries[0]) > window.mul_f64(1.25))
        {
            self.remove(0);
        }
        while self.entries.len() > MAX_FRAMES {
            self.thin(now);
        }
    }

    pub fn discard(&mut self, frame: &CameraFrame) {
        if let Some(index) = self.position(frame) {
            self.remove(index);
        }
    }

    fn position(&self, frame: &CameraFrame) -> Option<usize> {
        self.entries.iter().rposition(|entry| Arc::ptr_eq(&entry.frame.frame, &frame.frame))
    }

    fn is_wanted(&self, index: usize) -> bool {
        let neighbours = index.saturating_sub(1)..=index + 1;
        self.wanted.iter().any(|&moment| {
            let apart = |other: &usize| self.entries[*other].frame.moment().apart_from(moment);
            neighbours.clone().min_by_key(apart) == Some(index)
        })
    }

    fn may_wait(&self, index: usize, newest: Time) -> bool {
        let time = self.entries[index].frame.time;
        newest.since(time) < DEPTH_WAIT
            && (index == 0 || time.since(self.entries[index - 1].frame.time) >= DEPTH_SPACING)
    }

    /// Drops the frame that is missed least: one like its neighbours, that leaves a small gap for its age.
    fn thin(&mut self, now: Time) {
        let loss = |index: usize| {
            let [before, entry, after] = [index - 1, index, index + 1].map(|index| &self.entries[index]);
            let worth = entry.keyframe().map_or(0.1, |keyframe| {
                let next = self.entries.range(index + 1..).find_map(HistoryEntry::keyframe).unwrap_or(keyframe);
                1.0 + f64::from(keyframe.change.min(next.change).min(0.1)) * 300.0
            });
            let gap = after.frame.time.since(before.frame.time).as_secs_f64();
            worth * gap / (now.since(entry.frame.time).as_secs_f64() + 10.0)
        };
        let inner = (1..self.entries.len() - 1).map(|index| (loss(index), index));
        self.remove(inner.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, index)| index));
    }

    fn insert(&mut self, index: usize, entry: HistoryEntry) {
        self.bytes += entry.frame.frame.bytes();
        self.entries.insert(index, entry);
    }

    fn remove(&mut self, index: usize) {
        self.bytes -= self.entries.remove(index).map_or(0, |entry| entry.frame.frame.bytes());
    }
}

impl HistoryEntry {
    fn keyframe(&self) -> Option<&Keyframe> {
        if let Reason::Keyframe(keyframe) = &self.reason { Some(keyframe) } else { None }
    }
}

/// Thins whichever history is largest, so that a large camera cannot crowd out the rest.
pub fn fit_in_budget(mut histories: Vec<&mut History>, max_bytes: usize, now: Time) {
    while histories.iter().map(|history| history.bytes()).sum::<usize>() > max_bytes {
        let can_give = histories.iter_mut().filter(|history| history.entries.len() > 1);
        let Some(largest) = can_give.max_by_key(|history| history.bytes()) else { return };
        largest.thin(now);
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::keyframes::Thumbnail;
    use lookout_frame::{Frame, Pixels};

    const BUDGET: usize = 256_000_000;
    const MINUTE: Duration = Duration::from_secs(60);
    const FULL_HD: usize = 1920 * 1080 * 3;

    /// Feeds cameras with frames of these sizes at 30 Hz for three minutes.
    fn run(sizes: &[usize], window: Duration, is_moving: bool) -> (Vec<History>, Time) {
        let data: Vec<Bytes> = sizes.iter().map(|&size| vec![0; size].into()).collect();
        let thumbnail = Thumbnail::from(Pixels::new(1, 1, vec![0; 3].into()));
        let mut histories: Vec<History> = sizes.iter().map(|_| History::default()).collect();
        let mut now = Time::from_nanos(0);
        for number in 0..180 * 30 {
            now = now + Duration::from_secs(1) / 30;
            for (history, data) in histories.iter_mut().zip(&data) {
                let frame = CameraFrame::new("/camera".into(), Frame::compressed("", data.clone()), now);
                history.push(frame.clone(), window, now);
                if number == 0 || (is_moving && number % 30 == 0) {
                    let keyframe =
                        Keyframe { frame, thumbnail: thumbnail.clone(), change: 1.0, placement: Default::default() };
                    history.keep(&keyframe, window, now);
                }
            }
            fit_in_budget(histories.iter_mut().collect(), BUDGET, now);
            assert!(histories.iter().map(History::bytes).sum::<usize>() <= BUDGET);
        }
        (histories, now)
    }

    fn ages(history: &History, now: Time) -> Vec<f64> {
        history.frames().map(|frame| now.since(frame.time).as_secs_f64()).collect()
    }

    #[test]
    fn moving_raw_1080p_reaches_a_minute_back_without_large_gaps() {
        let (histories, now) = run(&[FULL_HD], MINUTE, true);
        let ages = ages(&histories[0], now);
        assert!((59.0..75.0).contains(&ages[0]), "{ages:?}");
        assert!(ages[1..].windows(2).all(|pair| pair[0] - pair[1] < 6.0), "{ages:?}");
        assert_eq!(ages.last(), Some(&0.0));
    }

    #[test]
    fn a_still_scene_keeps_only_its_last_frames() {
        assert_eq!(run(&[FULL_HD], MINUTE, false).0[0].frames().count(), LAST_FRAMES);
    }

    #[test]
    fn a_large_camera_leaves_room_for_a_small_one() {
        let (histories, now) = run(&[FULL_HD * 4, 100_000], MINUTE, true);
        assert!(histories[1].keyframes().count() >= 60);
        assert!(histories.iter().all(|history| ages(history, now)[0] >= 50.0));
    }

    #[test]
    fn no_window_keeps_the_newest_frame_alone() {
        let (histories, now) = run(&[1000], Duration::ZERO, true);
        assert_eq!(ages(&histories[0], now), [0.0]);
    }
}
