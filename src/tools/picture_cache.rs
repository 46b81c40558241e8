//! The [`PictureCache`] keeps the pictures of earlier queries, so that a follow-up question can return to them.
//! The older ones are compressed, so that a few large frames do not push out all others.

use std::sync::Arc;

use parking_lot::Mutex;

use super::picture::{Origin, Picture};
use super::picture_ids::PictureIds;
use crate::frame::Frame;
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
    has_tried_compressing: bool,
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
            (
                picture.id.clone(),
                KeptPicture { conversation: conversation.to_owned(), picture, has_tried_compressing: false },
            )
        };
        self.kept.lock().put(pictures.into_iter().map(with_id), count);
    }

    /// Drops all pictures.
    pub fn clear(&self) {
        self.kept.lock().retain(|_, _| false);
    }

    /// Compresses the frames of the older pictures. It blocks.
    pub fn compress_older(&self) {
        while let Some(due) = self.next_to_compress() {
            self.compress(due);
        }
    }

    /// The frame of the very last picture stays exact, however large it is.
    fn next_to_compress(&self) -> Option<Picture> {
        let shelf = self.kept.lock();
        let last = shelf.iter().next()?.1.picture.origin.frame();
        let is_due =
            |kept: &&KeptPicture| !kept.has_tried_compressing && !Arc::ptr_eq(kept.picture.origin.frame(), last);
        shelf.older().find(is_due).map(|kept| Picture::clone(&kept.picture))
    }

    fn compress(&self, Picture { id, mut origin, .. }: Picture) {
        let with_copy = |original: &mut Arc<Frame>| Some((Arc::new(original.compress()?), original.clone()));
        let copies: Vec<_> = camera_frames(&mut origin).filter_map(with_copy).collect();
        // Zooms and marks share a picture's frames, so all of them get the copies.
        self.kept.lock().update(|kept| {
            kept.has_tried_compressing |= kept.picture.id == id;
            for frame in camera_frames(&mut Arc::make_mut(&mut kept.picture).origin) {
                if let Some((copy, _)) = copies.iter().find(|(_, original)| Arc::ptr_eq(original, frame)) {
                    *frame = copy.clone();
                }
            }
        });
    }
}

/// The colour and the depth of a picture that a camera took.
fn camera_frames(origin: &mut Origin) -> impl Iterator<Item = &mut Arc<Frame>> {
    let frames =
        if let Origin::Camera { colour, depth, .. } = origin { [Some(colour), depth.as_mut()] } else { [None, None] };
    frames.into_iter().flatten().map(|frame| &mut frame.frame)
}

impl HoldsPixels for KeptPicture {
    fn buffers(&self) -> Vec<PixelBuffer> {
        self.picture.origin.buffers()
    }
}
