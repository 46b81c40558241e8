//! Notices two cameras that send the very same frames, as some simulator plugins do. Each stream remembers the
//! [`Fingerprints`] of its last frames, which take far less memory than the frames would.

use std::collections::VecDeque;

use lookout_frame::{Frame, Header};

/// One camera's frames can arrive this many behind another's.
const FRAMES_REMEMBERED: usize = 3;
/// The data of a raw picture of one plain colour repeats every 12 bytes, since a pixel has 1, 2, 3, 4, 6 or 12 bytes in
/// the common encodings.
const PLAIN_COLOUR_PERIOD: usize = 12;

/// The headers of a stream's last frames, each with a hash of its data; newest first.
#[derive(Default)]
pub(super) struct Fingerprints(VecDeque<(Header, u64)>);

impl Fingerprints {
    /// Remembers a frame, and returns whether it could be told from another camera's. That is not so for a
    /// frame without a stamp, or for one of a plain colour, which two separate cameras can both show.
    pub fn add(&mut self, frame: &Frame) -> bool {
        let data = &frame.data.0;
        let is_plain = || data.get(PLAIN_COLOUR_PERIOD..).is_none_or(|rest| data.starts_with(rest));
        if frame.header.stamp_ns <= 0 || is_plain() {
            return false;
        }
        self.0.truncate(FRAMES_REMEMBERED - 1);
        self.0.push_front((frame.header.clone(), xxhash_rust::xxh3::xxh3_64(data)));
        true
    }

    /// Whether the newest frame has the stamp and the data of one of `other`'s, under a different `frame_id`.
    pub fn newest_repeats(&self, other: &Self) -> bool {
        let Some((header, hash)) = self.0.front() else { return false };
        other.0.iter().any(|(other, other_hash)| {
            hash == other_hash && header.stamp_ns == other.stamp_ns && header.frame_id != other.frame_id
        })
    }
}
