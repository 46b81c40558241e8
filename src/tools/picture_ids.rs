//! [`PictureIds`] hands out the ids of pictures.
//!
//! A conversation or an assistant may still refer to an id after lookout restarts. So a file records which ids are
//! taken, and no run reuses those of another.

use std::path::PathBuf;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::storage::private_file;

/// The file's name in a node's data folder.
pub const FILE_NAME: &str = "picture-ids.json";
/// Ids are reserved this many at a time, so that the file is seldom written. A restart skips those left over.
const BLOCK_SIZE: u64 = 1000;

/// Hands out `img1`, `img2` and so on. The default stores nothing, and so starts again with each run.
#[derive(Default)]
pub struct PictureIds {
    file: Option<PathBuf>,
    state: Mutex<IdCounter>,
}

/// The last number handed out, and the last that may be handed out before another block must be reserved.
#[derive(Default)]
struct IdCounter {
    last: u64,
    reserved: u64,
}

#[derive(Serialize, Deserialize)]
struct PictureIdsFile {
    version: u32,
    reserved: u64,
}

impl PictureIds {
    /// Continues after the ids that the file has reserved. If the file is missing or unreadable, continues after
    /// `last_known`.
    pub fn resume(file: PathBuf, last_known: impl FnOnce() -> u64) -> Self {
        let stored = std::fs::read(&file).ok().and_then(|json| serde_json::from_slice::<PictureIdsFile>(&json).ok());
        let last = stored.map_or_else(last_known, |stored| stored.reserved);
        Self { file: Some(file), state: Mutex::new(IdCounter { last, reserved: last }) }
    }

    /// A new id.
    pub(super) fn next(&self) -> String {
        let mut state = self.state.lock();
        if state.last == state.reserved {
            if let Err(error) = self.store(state.last + BLOCK_SIZE) {
                tracing::warn!(
                    "cannot write {FILE_NAME} ({error}), so pictures are numbered by the clock to keep their ids \
                     unique; check that the data folder is writable"
                );
                // The next run will not know of these ids. If it cannot write either, it starts from a later time, and
                // so from a higher number.
                state.last = state.last.max(jiff::Timestamp::now().as_millisecond().unsigned_abs() / 10);
            }
            state.reserved = state.last + BLOCK_SIZE;
        }
        state.last += 1;
        format!("img{}", state.last)
    }

    fn store(&self, reserved: u64) -> std::io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        private_file::replace(file, &serde_json::to_vec(&PictureIdsFile { version: 1, reserved })?)
    }
}
