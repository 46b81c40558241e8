//! Finds out how many frames a model can take in at once.
//!
//! A small model can say yes to a frame and no to any batch that holds it. So until a yes to a
//! batch has proved right, a short change on one camera is checked frame by frame while calls are
//! to spare. And a no to a batch is now and then put to the test: its likeliest frame is checked
//! alone. If that is a yes, batches are halved, down to single frames.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::frames::ScaledFrame;

/// The most frames in one check. More would be too small to make out.
const MAX_FRAMES: usize = 72;
/// The most waiting frames that are still checked one by one.
const SHORT_CHANGE: usize = 8;
/// With no calls to spare, one batch in this many is put to the test.
const TEST_EVERY: u32 = 6;
/// Batches are tried again after this long, as a good model can also err.
const LOWERED_FOR: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct BatchSize {
    lowered: Option<(usize, Instant)>,
    is_proven: bool,
    untested: u32,
}

impl BatchSize {
    pub fn limit(&self) -> usize {
        self.lowered.filter(|(_, when)| when.elapsed() < LOWERED_FOR).map_or(MAX_FRAMES, |(limit, _)| limit)
    }

    pub fn is_lowered(&self) -> bool {
        self.limit() < MAX_FRAMES
    }

    /// Whether these frames are better checked one by one, given calls to spare.
    pub fn prefers_single(&self, frames: &[Arc<ScaledFrame>]) -> bool {
        !self.is_proven && frames.len() <= SHORT_CHANGE && frames.iter().all(|frame| frame.topic == frames[0].topic)
    }

    /// Whether to put the no that a batch has just got to the test.
    pub fn should_test(&mut self, has_spare_calls: bool) -> bool {
        self.untested += 1;
        let should_test = !self.is_proven && (has_spare_calls || self.untested >= TEST_EVERY);
        if should_test {
            self.untested = 0;
        }
        should_test
    }

    /// Notes that a frame got a yes alone, after a yes to its batch.
    pub fn note_seen(&mut self) {
        self.is_proven = true;
    }

    /// Notes that a frame got a yes alone, after a no to its batch of this many.
    pub fn note_missed(&mut self, frames: usize) {
        self.lowered = Some(((frames / 2).max(1), Instant::now()));
    }
}
