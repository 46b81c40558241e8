//! The [`PictureQueue`] holds the [`QueuedPicture`]s that wait for verdicts, and chooses those of the next call. The
//! pictures of one camera always stay in time order.

use std::collections::VecDeque;
use std::time::Duration;

use super::WatchNumber;
use super::close_up::Crop;
use crate::clock::Time;

/// A whole frame or a close-up that has been picked for a check. The checker holds its pixels, under the same id.
#[derive(Debug, Clone)]
pub struct QueuedPicture {
    /// Unique, and higher for pictures that were picked later.
    pub id: u64,
    /// The id of the whole frame that this picture belongs to. For a whole frame, it equals `id`.
    pub whole_id: u64,
    /// The camera's key.
    pub camera: String,
    /// When the whole frame was taken.
    pub time: Time,
    /// When the frame was queued.
    pub picked_at: Time,
    /// Where a close-up lies in its frame. `None` for a whole frame.
    pub crop: Option<Crop>,
    /// The watches that have yet to get their answer.
    pub watches: Vec<WatchNumber>,
    /// Why the camera was in doubt, if it was. A no for this picture then does not count as a verdict.
    pub doubt: Option<String>,
    /// Whether the picture should be sent without waiting for others to fill its call.
    pub is_urgent: bool,
}

/// The pictures that at least one watch still needs an answer for.
#[derive(Default)]
pub struct PictureQueue {
    /// A frame's close-ups come before the frame itself, so that their answers are known when a no on the frame is
    /// recorded.
    pictures: VecDeque<QueuedPicture>,
    /// The picture ids and the watches of the call in flight.
    in_flight: (Vec<u64>, Vec<WatchNumber>),
}

impl PictureQueue {
    /// Adds a picture at the end.
    pub fn push(&mut self, picture: QueuedPicture) {
        self.pictures.push_back(picture);
    }

    /// The waiting pictures, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &QueuedPicture> {
        self.pictures.iter()
    }

    /// The pictures of one camera that a watch still needs answers for.
    pub fn waiting_for(&self, watch: WatchNumber, camera: &str) -> impl Iterator<Item = &QueuedPicture> {
        self.pictures.iter().filter(move |picture| picture.camera == camera && picture.watches.contains(&watch))
    }

    /// How many calls the waiting pictures will take, not counting the call in flight.
    pub fn calls_needed(&self, pictures_per_call: usize) -> f64 {
        let (asked_pictures, asked_watches) = &self.in_flight;
        let calls_for = |picture: &QueuedPicture| {
            let is_unasked =
                |watch: &&WatchNumber| !(asked_pictures.contains(&picture.id) && asked_watches.contains(watch));
            calls_for_picture(picture.watches.iter().filter(is_unasked).count(), pictures_per_call)
        };
        self.pictures.iter().map(calls_for).sum()
    }

    /// Chooses the pictures of the next call, earliest deadline first. They stay queued until they are answered.
    ///
    /// An urgent picture is due when it is picked, and any other `can_wait` later. A picture also inherits the deadline
    /// of any later one from its camera, which keeps each camera's pictures in order.
    pub fn begin_call(&mut self, pictures_per_call: usize, can_wait: Duration) -> Vec<QueuedPicture> {
        let own_deadline =
            |picture: &QueuedPicture| if picture.is_urgent { picture.picked_at } else { picture.picked_at + can_wait };
        let deadline = |picture: &QueuedPicture| {
            let this_and_later = self
                .pictures
                .iter()
                .filter(|other| other.camera == picture.camera && other.whole_id >= picture.whole_id);
            this_and_later.map(own_deadline).min()
        };
        let mut pictures: Vec<_> = self.pictures.iter().cloned().collect();
        pictures.sort_by_cached_key(deadline);
        pictures.truncate(pictures_per_call);
        // A call with one picture also asks about only one condition.
        if pictures_per_call == 1
            && let Some(only) = pictures.first_mut()
        {
            only.watches.truncate(1);
        }
        let watches = pictures.iter().flat_map(|picture| picture.watches.clone()).collect();
        self.in_flight = (pictures.iter().map(|picture| picture.id).collect(), watches);
        pictures
    }

    /// Notes that no call is in flight.
    pub fn end_call(&mut self) {
        self.in_flight = Default::default();
    }

    /// Notes that a watch has its answer for a picture, and returns the picture. Returns `None` if the watch was not
    /// waiting for it.
    pub fn mark_answered(&mut self, id: u64, watch: WatchNumber) -> Option<QueuedPicture> {
        let picture = self.pictures.iter_mut().find(|picture| picture.id == id && picture.watches.contains(&watch))?;
        picture.watches.retain(|other| *other != watch);
        let answered = picture.clone();
        self.pictures.retain(|picture| !picture.watches.is_empty());
        Some(answered)
    }

    /// Removes a watch from all pictures, and drops those that no other watch needs.
    pub fn forget_watch(&mut self, watch: WatchNumber) {
        for picture in &mut self.pictures {
            picture.watches.retain(|other| *other != watch);
        }
        self.pictures.retain(|picture| !picture.watches.is_empty());
    }
}

/// How many calls one picture costs. A model that takes several pictures answers for all watches at once, so the
/// picture costs a fraction of a call. A model that takes one picture needs a call for each watch.
pub fn calls_for_picture(watches: usize, pictures_per_call: usize) -> f64 {
    if pictures_per_call == 1 { watches as f64 } else { watches.min(1) as f64 / pictures_per_call as f64 }
}
