//! The one limit on the memory that kept pictures take, `history.max_mb`.
//!
//! Whatever keeps pictures for later puts them on a [`PictureShelf`]: the frames for follow-up questions, the page's
//! frames and files, and the pictures of alerts that wait for the webhook. Each shelf may fill an eighth of the
//! [`PictureBudget`]. The cameras' history gets all that the shelves leave.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A shelf may fill one part in this many of the budget.
const SHELF_SHARE: usize = 8;
/// However small a picture is, it counts as this much, which bounds the number of pictures too.
const LEAST_BYTES: usize = 100_000;

/// How much memory all kept pictures may take. Its clones share one account.
#[derive(Debug, Clone)]
pub struct PictureBudget {
    max_bytes: usize,
    on_shelves: Arc<AtomicUsize>,
}

/// Something that keeps pixels in memory.
pub trait HoldsPixels {
    /// The buffers that it keeps. One that several things on a shelf share is counted once.
    fn buffers(&self) -> Vec<PixelBuffer>;
}

/// A block of memory with pixels in it.
pub struct PixelBuffer {
    /// Tells it from every other that exists at the same time.
    pub address: usize,
    /// Its size.
    pub bytes: usize,
}

/// Pictures of one kind, each under a key. When it is full, the oldest are evicted.
pub struct PictureShelf<K, V> {
    budget: PictureBudget,
    /// Newest first.
    items: VecDeque<(K, V)>,
    bytes: usize,
}

impl PictureBudget {
    /// A budget of which nothing has been spent.
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, on_shelves: Arc::default() }
    }

    /// An empty shelf that draws on this budget.
    pub fn shelf<K, V>(&self) -> PictureShelf<K, V> {
        PictureShelf { budget: self.clone(), items: VecDeque::new(), bytes: 0 }
    }

    /// What the shelves leave for the history.
    pub(crate) fn left_for_history(&self) -> usize {
        self.max_bytes.saturating_sub(self.on_shelves.load(Ordering::Relaxed))
    }
}

impl<K: PartialEq, V: HoldsPixels> PictureShelf<K, V> {
    /// Adds pictures, oldest first, each in the place of any with its key. The newest `at_least` on the shelf stay
    /// even if they do not fit, as they are in use.
    pub fn put(&mut self, new: impl IntoIterator<Item = (K, V)>, at_least: usize) {
        for (key, value) in new {
            self.items.retain(|(other, _)| *other != key);
            self.items.push_front((key, value));
        }
        let room = self.budget.max_bytes / SHELF_SHARE;
        let fitting = self.running_totals().take_while(|total| *total <= room).count();
        self.items.truncate(fitting.max(at_least));
        self.settle_account();
    }

    /// The picture with this key, unless it has been evicted.
    pub fn get(&self, key: &K) -> Option<&V> {
        self.iter().find(|(other, _)| other == key).map(|(_, value)| value)
    }

    /// All pictures, newest first.
    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.items.iter()
    }

    /// The pictures that remain after the newest have filled a quarter of the shelf, newest first. They are the next to
    /// be evicted.
    pub fn older(&self) -> impl Iterator<Item = &V> {
        let quarter = self.budget.max_bytes / SHELF_SHARE / 4;
        let newer = self.running_totals().take_while(|total| *total <= quarter).count();
        self.items.iter().skip(newer).map(|(_, value)| value)
    }

    /// Changes every picture in place.
    pub fn update(&mut self, change: impl FnMut(&mut V)) {
        self.items.iter_mut().map(|(_, value)| value).for_each(change);
        self.settle_account();
    }

    /// Lets go of the pictures that are no longer wanted.
    pub fn retain(&mut self, is_wanted: impl Fn(&K, &V) -> bool) {
        self.items.retain(|(key, value)| is_wanted(key, value));
        self.settle_account();
    }

    /// The bytes of the newest picture, of the newest two, and so on.
    fn running_totals(&self) -> impl Iterator<Item = usize> {
        let mut counted = HashSet::new();
        let mut total = 0;
        self.items.iter().map(move |(_, value)| {
            let new_buffers = value.buffers().into_iter().filter(|buffer| counted.insert(buffer.address));
            total += new_buffers.map(|buffer| buffer.bytes).sum::<usize>().max(LEAST_BYTES);
            total
        })
    }

    fn settle_account(&mut self) {
        let bytes = self.running_totals().last().unwrap_or(0);
        self.budget.on_shelves.fetch_add(bytes, Ordering::Relaxed);
        self.budget.on_shelves.fetch_sub(std::mem::replace(&mut self.bytes, bytes), Ordering::Relaxed);
    }
}

impl<K, V> Drop for PictureShelf<K, V> {
    fn drop(&mut self) {
        self.budget.on_shelves.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl HoldsPixels for bytes::Bytes {
    fn buffers(&self) -> Vec<PixelBuffer> {
        vec![PixelBuffer { address: self.as_ptr().addr(), bytes: self.len() }]
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;

    const MB: usize = 1_000_000;

    fn file(megabytes: usize) -> Bytes {
        vec![0; megabytes * MB].into()
    }

    fn keys(shelf: &PictureShelf<char, Bytes>) -> String {
        shelf.iter().map(|(key, _)| key).collect()
    }

    #[test]
    fn a_shelf_evicts_its_oldest_and_the_history_gets_the_rest() {
        let budget = PictureBudget::new(32 * MB);
        let (mut shelf, mut other) = (budget.shelf(), budget.shelf());
        other.put([('x', file(1))], 1);
        shelf.put([('a', file(2)), ('b', file(2)), ('c', file(1))], 1);
        assert_eq!((keys(&shelf), budget.left_for_history()), ("cb".into(), 28 * MB));

        shelf.put([('d', file(9))], 1);
        assert_eq!((keys(&shelf), keys(&other), budget.left_for_history()), ("d".into(), "x".into(), 22 * MB));
        shelf.retain(|_, _| false);
        drop(other);
        assert_eq!(budget.left_for_history(), 32 * MB);
    }

    #[test]
    fn a_shared_frame_counts_once_and_tiny_pictures_do_not_pile_up() {
        let mut shelf = PictureBudget::new(32 * MB).shelf();
        let shared = file(3);
        shelf.put(('a'..='z').map(|key| (key, shared.clone())), 1);
        assert_eq!(keys(&shelf), "zyxwvutsrqp");
    }
}
