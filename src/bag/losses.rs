//! Keeps track of what is missing from a bag or cannot be read, so that it is never mistaken for a time in which
//! nothing happened.
//!
//! Each [`Loss`] is one such gap. A bag has one list of them, [`Losses`], to which each of its files adds through a
//! [`FileLosses`].

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::clock::Time;

/// Losses with the same topic and text are merged if they are at most this far apart.
const MERGE_GAP: Duration = Duration::from_secs(1);

/// Some data of a bag that is missing or unreadable.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Loss {
    /// The topic that lost messages. `None` if any topic may have.
    pub topic: Option<String>,
    /// When the lost messages were recorded. `None` if that is unknown.
    pub span: Option<RangeInclusive<Time>>,
    /// What is lost and why, as a sentence.
    pub text: String,
}

/// The losses that have been found so far. Cloning it gives another handle to the same list.
#[derive(Clone, Default)]
pub struct Losses(Arc<Mutex<Vec<Loss>>>);

/// Where one file of a bag reports its losses.
pub struct FileLosses {
    pub name: String,
    pub losses: Losses,
}

impl Losses {
    /// Adds a loss, or merges it into a known one that has the same cause and is close in time.
    pub fn add(&self, new: Loss) {
        let mut losses = self.0.lock();
        let same_cause = losses.iter_mut().rev().filter(|known| known.topic == new.topic && known.text == new.text);
        for known in same_cause {
            match (&mut known.span, &new.span) {
                (None, None) => return,
                (Some(a), Some(b)) if *a.start() <= *b.end() + MERGE_GAP && *b.start() <= *a.end() + MERGE_GAP => {
                    *a = *a.start().min(b.start())..=*a.end().max(b.end());
                    return;
                }
                _ => {}
            }
        }
        losses.push(new);
    }

    /// Adds a loss whose topic and time are both unknown.
    pub fn add_anywhere(&self, text: String) {
        self.add(Loss { topic: None, span: None, text });
    }

    /// A copy of the losses, in the order in which they were found.
    pub fn all(&self) -> Vec<Loss> {
        self.0.lock().clone()
    }
}

impl FileLosses {
    /// Reports that whatever was recorded between these two times, in either order, may be lost.
    pub fn add_between(&self, a: Time, b: Time) {
        let text = format!("a damaged part of {} cannot be read", self.name);
        self.losses.add(Loss { topic: None, span: Some(a.min(b)..=a.max(b)), text });
    }

    /// Reports a loss of unknown time.
    pub fn add_anywhere(&self, cause: impl std::fmt::Display) {
        self.losses.add_anywhere(format!("a part of {} cannot be read: {cause:#}", self.name));
    }
}
