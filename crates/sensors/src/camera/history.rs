//! The frames that are kept of one topic.
//!
//! A [`History`] keeps the topic's keyframes and its last few frames. A depth topic's history also keeps the frames
//! that were taken with other cameras' keyframes, or with pictures that the model was shown. [`HistoryLimits`] bound
//! the age and the memory of all histories together, and [`fit_in_budget`] evicts frames to stay within that memory.
//! All but the last few frames are compressed soon after they are kept.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use lookout_frame::{Frame, Layout};

use super::CameraFrame;
use super::coverage::Coverage;
use crate::clock::Time;
use crate::keyframes::Keyframe;
use crate::{Moment, PictureBudget};

/// Depth frames are buffered for this long in case they get pinned. A colour frame can be selected as a keyframe a
/// second after it was taken, and its depth must still be there then.
const DEPTH_BUFFER_TIME: Duration = Duration::from_millis(1500);
/// Buffered depth frames are at least this far apart, to save memory.
const DEPTH_SPACING: Duration = Duration::from_millis(100);
/// The most frames in one history. The memory budget alone would allow so many tiny frames that eviction became slow.
const MAX_FRAMES: usize = 640;

/// How much history is kept, over all cameras. Each camera's newest frame is kept regardless.
#[derive(Debug, Clone)]
pub struct HistoryLimits {
    /// How far back the history reaches.
    pub window: Duration,
    /// The memory that the history shares with all other kept pictures.
    pub budget: PictureBudget,
}

/// The kept frames of one topic.
#[derive(Default)]
pub(super) struct History {
    /// Oldest first.
    entries: VecDeque<HistoryEntry>,
    /// The memory that the frames in `entries` take.
    bytes: usize,
    /// The recent moments whose nearest frame is to be kept, the latest request first.
    pinned_moments: Vec<Moment>,
    pub coverage: Coverage,
    /// Whether an object detector works on these frames.
    pub has_detector: bool,
}

struct HistoryEntry {
    frame: CameraFrame,
    reason: Reason,
    has_tried_compressing: bool,
}

/// Why a frame is kept.
enum Reason {
    /// It is one of the last few frames, or a buffered depth frame.
    Recent,
    /// It is the nearest frame to a pinned moment.
    Pinned,
    /// Something changed in it.
    Keyframe(Box<Keyframe>),
}

impl History {
    /// All kept frames, oldest first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = &CameraFrame> {
        self.entries.iter().map(|entry| &entry.frame)
    }

    /// The keyframes, oldest first.
    pub fn keyframes(&self) -> impl Iterator<Item = &Keyframe> {
        self.entries.iter().filter_map(HistoryEntry::keyframe)
    }

    /// The kept frame that was taken nearest in time to `other`.
    pub fn nearest_to(&self, other: &CameraFrame) -> Option<&CameraFrame> {
        self.frames().min_by_key(|frame| frame.apart_from(other))
    }

    /// The memory that the frames take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds the newest frame, and drops the older ones that there is no more reason to keep.
    pub fn push(&mut self, frame: CameraFrame, window: Duration, now: Time) {
        let newest = frame.time;
        let is_depth = frame.frame.is_depth();
        self.insert(self.entries.len(), HistoryEntry::new(frame, Reason::Recent));
        for index in (0..self.entries.len().saturating_sub(self.last_frames())).rev() {
            if !matches!(self.entries[index].reason, Reason::Recent) {
                continue;
            }
            if self.is_nearest_to_pin(index) {
                self.entries[index].reason = Reason::Pinned;
            } else if !(is_depth && self.stays_buffered(index, newest)) {
                self.remove(index);
            }
        }
        self.pinned_moments.retain(|moment| newest.since(moment.time) < DEPTH_BUFFER_TIME * 2);
        self.expire(window, now);
    }

    /// Marks a frame as a keyframe. If the frame has already been dropped, it is put back.
    pub fn keep_keyframe(&mut self, keyframe: &Keyframe, window: Duration, now: Time) {
        let reason =
            |frame: &CameraFrame| Reason::Keyframe(Box::new(Keyframe { frame: frame.clone(), ..keyframe.clone() }));
        match self.position(&keyframe.frame) {
            Some(index) => self.entries[index].reason = reason(&self.entries[index].frame),
            None => {
                let index = self.entries.partition_point(|entry| entry.frame.time < keyframe.frame.time);
                // A keyframe can be later than all kept frames only if it has since turned out to be a frozen copy, and
                // `replace_from` has removed it. Putting it back would make the camera look live.
                if index < self.entries.len() {
                    self.insert(index, HistoryEntry::new(keyframe.frame.clone(), reason(&keyframe.frame)));
                }
            }
        }
        self.expire(window, now);
    }

    /// Asks to keep the frame that is nearest to a moment. That frame need not have arrived yet.
    pub fn pin_nearest(&mut self, moment: Moment) {
        self.pinned_moments.truncate(MAX_FRAMES);
        self.pinned_moments.insert(0, moment);
    }

    /// Replaces all frames from `frame.time` on with `frame`. This is for a frozen camera, whose frames since
    /// then were copies of that one. If any of them was a keyframe, `frame` becomes one.
    pub fn replace_from(&mut self, frame: CameraFrame, window: Duration, now: Time) {
        let mut keyframe = None;
        while let Some(copy) = self.entries.back().filter(|newest| newest.frame.time >= frame.time) {
            if let Some(kept) = copy.keyframe() {
                keyframe = Some(Keyframe { frame: frame.clone(), ..kept.clone() });
            }
            self.remove(self.entries.len() - 1);
        }
        self.coverage.keep_only(&(now - window..frame.time));
        self.push(frame, window, now);
        if let Some(keyframe) = keyframe {
            self.keep_keyframe(&keyframe, window, now);
        }
    }

    /// Drops the frames that are older than `window`, and evicts any beyond [`MAX_FRAMES`].
    ///
    /// One frame stays until it is a quarter older than the window. Eviction leaves wide gaps between old frames, so
    /// without it the start of the window could have no frame.
    pub fn expire(&mut self, window: Duration, now: Time) {
        let age = |entry: &HistoryEntry| now.since(entry.frame.time);
        while self.entries.len() > 1
            && (age(&self.entries[1]) >= window || age(&self.entries[0]) > window.mul_f64(1.25))
        {
            self.remove(0);
        }
        while self.entries.len() > MAX_FRAMES {
            self.evict_one(now);
        }
    }

    /// The frames that are kept for long and have yet to be compressed. Each is returned only once.
    pub fn take_uncompressed(&mut self) -> impl Iterator<Item = CameraFrame> {
        let last_frames = self.last_frames();
        let older = self.entries.iter_mut().rev().skip(last_frames);
        older.filter(|entry| !entry.has_tried_compressing && !matches!(entry.reason, Reason::Recent)).map(|entry| {
            entry.has_tried_compressing = true;
            entry.frame.clone()
        })
    }

    /// Puts a compressed copy in the place of a frame, if that is still kept.
    pub fn replace_with_compressed(&mut self, original: &CameraFrame, compressed: Frame) {
        let Some(index) = self.position(original) else { return };
        let entry = &mut self.entries[index];
        self.bytes = self.bytes - entry.frame.frame.bytes() + compressed.bytes();
        entry.frame.frame = Arc::new(compressed);
        if let Reason::Keyframe(keyframe) = &mut entry.reason {
            keyframe.frame = entry.frame.clone();
        }
    }

    /// Removes a frame, if it is kept.
    pub fn discard(&mut self, frame: &CameraFrame) {
        if let Some(index) = self.position(frame) {
            self.remove(index);
        }
    }

    /// How many of the latest frames are kept as they came. A raw picture is large, so only the newest is kept. There
    /// are two spares where they are of use:
    ///
    /// - A frame that came compressed can turn out to be bad when it is decoded.
    /// - A depth frame is matched with a picture by its time.
    /// - A detection names the frame that it was made in, and comes a little later.
    fn last_frames(&self) -> usize {
        let is_raw_picture = |frame: &Frame| matches!(frame.layout, Layout::Raw(_)) && !frame.is_depth();
        let is_raw = self.entries.back().is_some_and(|newest| is_raw_picture(&newest.frame.frame));
        if is_raw && !self.has_detector { 1 } else { 3 }
    }

    fn position(&self, frame: &CameraFrame) -> Option<usize> {
        let is_copy = |entry: &HistoryEntry| entry.has_tried_compressing && entry.frame.time == frame.time;
        self.entries.iter().rposition(|entry| Arc::ptr_eq(&entry.frame.frame, &frame.frame) || is_copy(entry))
    }

    /// Whether the frame at `index` is nearer than both its neighbours to any pinned moment.
    fn is_nearest_to_pin(&self, index: usize) -> bool {
        let neighbours = index.saturating_sub(1)..=index + 1;
        self.pinned_moments.iter().any(|&moment| {
            let apart = |other: &usize| self.entries[*other].frame.moment().apart_from(moment);
            neighbours.clone().min_by_key(apart) == Some(index)
        })
    }

    /// Whether the depth frame at `index` is recent enough to buffer, and far enough from the frame before it.
    fn stays_buffered(&self, index: usize, newest: Time) -> bool {
        let time = self.entries[index].frame.time;
        newest.since(time) < DEPTH_BUFFER_TIME
            && (index == 0 || time.since(self.entries[index - 1].frame.time) >= DEPTH_SPACING)
    }

    /// Evicts the frame that will be missed least. The newest always stays, and the oldest goes only if there is no
    /// frame between the two.
    fn evict_one(&mut self, now: Time) {
        let costs = (1..self.entries.len() - 1).map(|index| (self.eviction_cost(index, now), index));
        let cheapest = costs.min_by(|a, b| a.0.total_cmp(&b.0));
        self.remove(cheapest.map_or(0, |(_, index)| index));
    }

    /// How much would be lost by evicting a frame that lies between two others. The cost is low for a frame that looks
    /// like a neighbour, and for one that leaves a small gap for its age. So older frames end up further apart.
    fn eviction_cost(&self, index: usize, now: Time) -> f64 {
        let [before, entry, after] = [index - 1, index, index + 1].map(|index| &self.entries[index]);
        let worth = match entry.keyframe() {
            // A keyframe is worth from 1 to 31, by the smaller of its changes from the keyframes before and after it.
            Some(keyframe) => {
                let next = self.entries.range(index + 1..).find_map(HistoryEntry::keyframe).unwrap_or(keyframe);
                1.0 + f64::from(keyframe.change.min(next.change).min(0.1)) * 300.0
            }
            None => 0.1,
        };
        let gap = after.frame.time.since(before.frame.time).as_secs_f64();
        worth * gap / (now.since(entry.frame.time).as_secs_f64() + 10.0)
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
    fn new(frame: CameraFrame, reason: Reason) -> Self {
        Self { frame, reason, has_tried_compressing: false }
    }

    fn keyframe(&self) -> Option<&Keyframe> {
        if let Reason::Keyframe(keyframe) = &self.reason { Some(keyframe) } else { None }
    }
}

/// Evicts frames until the histories fit in `max_bytes`, or each has only one frame left.
/// It always evicts from the largest history, so that a camera with large frames cannot crowd out the rest.
pub(super) fn fit_in_budget(mut histories: Vec<&mut History>, max_bytes: usize, now: Time) {
    while histories.iter().map(|history| history.bytes()).sum::<usize>() > max_bytes {
        let evictable = histories.iter_mut().filter(|history| history.entries.len() > 1);
        let Some(largest) = evictable.max_by_key(|history| history.bytes()) else { return };
        largest.evict_one(now);
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use lookout_frame::Pixels;

    use super::*;
    use crate::keyframes::Thumbnail;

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
                    history.keep_keyframe(&keyframe, window, now);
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
        assert_eq!(run(&[FULL_HD], MINUTE, false).0[0].frames().count(), 3);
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
