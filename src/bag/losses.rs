//! What is missing from a bag, or cannot be read. It must never pass for a time in which nothing happened.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::clock::Time;

/// Losses of one cause that are this close count as one.
const SAME_STRETCH: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Loss {
    /// `None` if it may be any topic's.
    pub topic: Option<String>,
    /// `None` if it may be at any time.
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
    pub fn add(&self, new: Loss) {
        let mut losses = self.0.lock();
        let same_cause = losses.iter_mut().rev().filter(|known| known.topic == new.topic && known.text == new.text);
        for known in same_cause {
            match (&mut known.span, &new.span) {
                (None, None) => return,
                (Some(a), Some(b))
                    if *a.start() <= *b.end() + SAME_STRETCH && *b.start() <= *a.end() + SAME_STRETCH =>
                {
                    *a = *a.start().min(b.start())..=*a.end().max(b.end());
                    return;
                }
                _ => {}
            }
        }
        losses.push(new);
    }

    /// Adds one that may be of any topic and any time.
    pub fn add_anywhere(&self, text: String) {
        self.add(Loss { topic: None, span: None, text });
    }

    pub fn all(&self) -> Vec<Loss> {
        self.0.lock().clone()
    }
}

impl FileLosses {
    /// Reports that whatever was recorded between these two times, in either order, may be lost.
    pub fn between(&self, a: Time, b: Time) {
        let text = format!("a damaged part of {} cannot be read", self.name);
        self.losses.add(Loss { topic: None, span: Some(a.min(b)..=a.max(b)), text });
    }

    /// Reports a loss of unknown time.
    pub fn anywhere(&self, cause: impl std::fmt::Display) {
        self.losses.add_anywhere(format!("a part of {} cannot be read: {cause:#}", self.name));
    }
}
