//! The frames behind the large views, so that a spot is asked about in the very frame that the operator saw.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::engine::HeldFrame;
use crate::events::new_id;

/// Of frames that were only shown, and again of those that were pointed at.
const MAX_FRAMES: usize = 8;
const WHILE_SHOWN: Duration = Duration::from_secs(10);
/// Time to write a question.
const WHILE_PINNED: Duration = Duration::from_secs(600);

/// Newest first.
#[derive(Default)]
pub struct HeldFrames(Mutex<VecDeque<Held>>);

struct Held {
    id: String,
    frame: HeldFrame,
    since: Instant,
    is_pinned: bool,
}

impl HeldFrames {
    /// Holds a frame for a moment, and returns its id.
    pub fn add(&self, frame: HeldFrame) -> String {
        let id = new_id();
        self.insert(Held { id: id.clone(), frame, since: Instant::now(), is_pinned: false });
        id
    }

    /// Holds a frame for longer, and returns it. It is `None` if the frame has been let go.
    pub fn pin(&self, id: &str) -> Option<HeldFrame> {
        let held = {
            let mut frames = self.0.lock();
            frames.iter().position(|held| held.id == id).and_then(|index| frames.remove(index))?
        };
        let frame = held.frame.clone();
        self.insert(Held { since: Instant::now(), is_pinned: true, ..held });
        Some(frame)
    }

    /// Lets go of the frames whose time has run out.
    pub fn expire(&self) {
        self.0.lock().retain(|held| held.since.elapsed() < if held.is_pinned { WHILE_PINNED } else { WHILE_SHOWN });
    }

    fn insert(&self, new: Held) {
        let is_pinned = new.is_pinned;
        let mut frames = self.0.lock();
        frames.push_front(new);
        let mut count = 0;
        frames.retain(|held| {
            count += usize::from(held.is_pinned == is_pinned);
            held.is_pinned != is_pinned || count <= MAX_FRAMES
        });
    }
}
