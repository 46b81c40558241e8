//! What a watch knows of one camera: what the model has seen, and what it has yet to.

use std::time::Duration;
use tokio::time::Instant;

use super::change::Sketch;
use crate::frame::FrameError;
use crate::sensors::CameraFrame;

/// A change that has waited this long for its verdict is not being watched.
const OVERDUE: Duration = Duration::from_secs(30);
/// One frame that does not decode is no blindness. This many in a row are.
const MAX_BAD_FRAMES: usize = 5;

#[derive(Default)]
pub struct Post {
    /// The last verdict.
    pub holds: bool,
    /// The scene that was last sent to the model.
    checked: Option<Sketch>,
    /// The frame that differs most from it, so that something brief between checks is not missed.
    pending: Option<Change>,
    /// A check that gave way to a question, and comes before `pending`.
    interrupted: Option<Change>,
    /// Since when a change has been without a verdict.
    unjudged: Option<Instant>,
    sampled: Option<crate::clock::Time>,
    bad_frames: usize,
    trouble: Option<String>,
}

pub struct Change {
    pub shot: CameraFrame,
    sketch: Sketch,
    size: usize,
}

impl Post {
    /// Whether this frame has not been offered before.
    pub fn is_new(&mut self, shot: &CameraFrame) -> bool {
        self.sampled.replace(shot.time) != Some(shot.time)
    }

    pub fn compare(&mut self, shot: CameraFrame, sketch: Result<Sketch, FrameError>) {
        self.bad_frames = if sketch.is_ok() { 0 } else { self.bad_frames + 1 };
        let sketch = match sketch {
            Ok(sketch) => sketch,
            Err(_) if self.bad_frames < MAX_BAD_FRAMES => return,
            Err(fault) => return self.fail(format!("the frames of {} are unusable, as {fault}", shot.topic)),
        };
        let size = self.checked.as_ref().map_or(usize::MAX, |checked| sketch.change_since(checked));
        // A watch that has said it is blind starts again from the present, not from an old frame.
        if self.trouble.is_some() || size >= self.pending.as_ref().map_or(1, |pending| pending.size) {
            self.pending = Some(Change { shot, sketch, size });
            self.unjudged.get_or_insert_with(Instant::now);
        }
    }

    /// Since when it has had something for the model; `None` if it has nothing.
    pub fn waiting_since(&self) -> Option<Instant> {
        self.unjudged.filter(|_| self.pending.is_some() || self.interrupted.is_some())
    }

    pub fn take(&mut self) -> Option<Change> {
        let change = self.interrupted.take().filter(|_| self.trouble.is_none()).or_else(|| self.pending.take())?;
        self.checked = Some(change.sketch.clone());
        Some(change)
    }

    pub fn put_back(&mut self, change: Change) {
        self.interrupted = Some(change);
    }

    pub fn judge(&mut self, holds: bool) {
        if self.trouble.take().is_some() {
            // While it was blind, every frame counted as a change. The next is compared afresh.
            (self.pending, self.sampled) = (None, None);
        }
        (self.holds, self.unjudged) = (holds, self.pending.as_ref().map(|_| Instant::now()));
    }

    pub fn fail(&mut self, cause: String) {
        (self.trouble, self.sampled, self.unjudged) = (Some(cause), None, Some(Instant::now()));
    }

    pub fn note_if_overdue(&mut self) {
        if self.trouble.is_none() && self.unjudged.is_some_and(|since| since.elapsed() > OVERDUE) {
            self.trouble = Some(format!("a change has waited {OVERDUE:?} for a verdict, as the model is busy or slow"));
        }
    }

    /// Why this camera is not being watched, though it sends frames.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.clone()
    }
}
