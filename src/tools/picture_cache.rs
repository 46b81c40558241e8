//! The [`PictureCache`] keeps the pictures of earlier queries, so that a follow-up question can return to them.

use std::sync::Arc;

use parking_lot::Mutex;

use super::picture::Picture;
use super::picture_ids::PictureIds;
use crate::sensors::{HoldsPixels, PictureBudget, PictureShelf, PixelBuffer};

/// Hands out picture ids, and keeps the latest pictures of each conversation.
pub struct PictureCache {
    ids: PictureIds,
    /// By id.
    kept: Mutex<PictureShelf<String, KeptPicture>>,
}

struct KeptPicture {
    conversation: String,
    picture: Arc<Picture>,
}

impl PictureCache {
    /// An empty cache, whose pictures count towards `budget`.
    pub fn new(budget: &PictureBudget, ids: PictureIds) -> Self {
        Self { ids, kept: Mutex::new(budget.shelf()) }
    }

    /// An id that no other picture has.
    pub(super) fn next_id(&self) -> String {
        self.ids.next()
    }

    /// A conversation's pictures, newest first.
    pub(super) fn pictures(&self, conversation: &str) -> Vec<Arc<Picture>> {
        let shelf = self.kept.lock();
        let own = shelf.iter().filter(|(_, kept)| kept.conversation == conversation);
        own.map(|(_, kept)| kept.picture.clone()).collect()
    }

    /// Keeps the pictures of a query that has ended. Even if they do not fit the budget, all of them stay until the
    /// next query with pictures ends.
    pub(super) fn keep(&self, conversation: &str, pictures: Vec<Arc<Picture>>) {
        if pictures.is_empty() {
            return;
        }
        let count = pictures.len();
        let with_id = |picture: Arc<Picture>| {
            (picture.id.clone(), KeptPicture { conversation: conversation.to_owned(), picture })
        };
        self.kept.lock().put(pictures.into_iter().map(with_id), count);
    }
}

impl HoldsPixels for KeptPicture {
    fn buffers(&self) -> Vec<PixelBuffer> {
        self.picture.origin.buffers()
    }
}
