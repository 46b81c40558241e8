//! [`HeldFrames`] keeps the frames behind the page's large views, so that a question about a spot is asked of the very
//! frame in which the operator pointed at it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::engine::{Engine, HeldFrame};
use crate::events::new_id;
use crate::sensors::{HoldsPixels, PictureBudget, PictureShelf, PixelBuffer};

/// How long a frame is held after it was sent to a browser.
const WHILE_SHOWN: Duration = Duration::from_secs(10);
/// How long a frame is held after the operator has pointed at it. That leaves time to write the question.
const WHILE_PINNED: Duration = Duration::from_secs(600);
/// However large they are, we keep the frame that a browser shows and the one that it is loading.
const FRAMES_IN_USE: usize = 2;

/// The held frames, by the id that the browser got with each. Shown and pinned frames are on separate shelves, so that
/// a live view cannot evict a frame that someone has pointed at.
pub struct HeldFrames {
    shown: Mutex<PictureShelf<String, TimedFrame>>,
    pinned: Mutex<PictureShelf<String, TimedFrame>>,
}

struct TimedFrame {
    frame: HeldFrame,
    until: Instant,
}

impl HeldFrames {
    /// Starts with no frames. Those that are added count against `budget`.
    pub fn new(budget: &PictureBudget) -> Self {
        Self { shown: Mutex::new(budget.shelf()), pinned: Mutex::new(budget.shelf()) }
    }

    /// Holds a frame for a moment, and returns its id.
    pub fn add(&self, frame: HeldFrame) -> String {
        let id = new_id();
        self.shown.lock().put([(id.clone(), TimedFrame { frame, until: Instant::now() + WHILE_SHOWN })], FRAMES_IN_USE);
        id
    }

    /// Holds a frame for longer, and returns it. Returns `None` if the frame has expired or been evicted.
    pub fn pin(&self, id: &str) -> Option<HeldFrame> {
        let id = id.to_owned();
        let find_on = |shelf: &Mutex<PictureShelf<_, TimedFrame>>| Some(shelf.lock().get(&id)?.frame.clone());
        let frame = find_on(&self.pinned).or_else(|| find_on(&self.shown))?;
        let pinned = TimedFrame { frame: frame.clone(), until: Instant::now() + WHILE_PINNED };
        self.pinned.lock().put([(id, pinned)], FRAMES_IN_USE);
        Some(frame)
    }

    /// Drops the frames whose time has run out, and those that the engine has been told to forget.
    pub fn expire(&self, engine: &Engine) {
        for shelf in [&self.shown, &self.pinned] {
            shelf.lock().retain(|_, held| Instant::now() < held.until && !engine.has_forgotten(&held.frame));
        }
    }
}

impl HoldsPixels for TimedFrame {
    fn buffers(&self) -> Vec<PixelBuffer> {
        self.frame.buffers()
    }
}
