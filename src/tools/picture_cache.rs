//! The pictures of earlier queries, kept so that a follow-up question can return to them.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use super::picture::Picture;
use super::picture_ids::PictureIds;

const MAX_PICTURES: usize = 256;

/// Hands out picture ids, and keeps the latest pictures of each conversation within a budget.
pub struct PictureCache {
    max_bytes: usize,
    ids: PictureIds,
    /// Newest first, each with its conversation.
    kept: Mutex<VecDeque<(String, Arc<Picture>)>>,
}

impl PictureCache {
    /// The last query's pictures are kept even if they pass `max_bytes`.
    pub fn new(max_bytes: usize, ids: PictureIds) -> Self {
        Self { max_bytes, ids, kept: Mutex::default() }
    }

    pub(super) fn next_id(&self) -> String {
        self.ids.next()
    }

    /// A conversation's pictures, newest first.
    pub(super) fn pictures(&self, conversation: &str) -> Vec<Arc<Picture>> {
        self.kept.lock().iter().filter(|(owner, _)| owner == conversation).map(|(_, picture)| picture.clone()).collect()
    }

    pub(super) fn keep(&self, conversation: &str, pictures: Vec<Arc<Picture>>) {
        let mut kept = self.kept.lock();
        let newest = pictures.len();
        for picture in pictures {
            kept.push_front((conversation.to_owned(), picture));
        }
        // Several pictures can be cut from one frame, which then counts once.
        let mut counted = HashSet::new();
        let mut bytes = 0;
        let within_budget = kept.iter().take_while(|(_, picture)| {
            let new_frames = picture.origin.frames().filter(|frame| counted.insert(Arc::as_ptr(frame)));
            bytes += new_frames.map(|frame| frame.bytes()).sum::<usize>();
            bytes <= self.max_bytes
        });
        let count = within_budget.count().min(MAX_PICTURES).max(newest);
        if newest > 0 {
            kept.truncate(count);
        }
    }
}
