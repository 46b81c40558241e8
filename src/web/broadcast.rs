//! What the engine reports, held ready for browsers.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::broadcast;

use crate::events::{Listener, Report};
use crate::message::Image;

/// Recent pictures are served from memory, as the journal may be behind, or off.
const MAX_PICTURE_BYTES: usize = 32 << 20;

/// Listens to the engine for the page.
pub struct Broadcast {
    messages: broadcast::Sender<(&'static str, Arc<str>)>,
    /// By digest, newest first.
    pictures: Mutex<VecDeque<(String, Image)>>,
}

impl Default for Broadcast {
    fn default() -> Self {
        Self { messages: broadcast::Sender::new(2048), pictures: Mutex::default() }
    }
}

impl Broadcast {
    pub(super) fn subscribe(&self) -> broadcast::Receiver<(&'static str, Arc<str>)> {
        self.messages.subscribe()
    }

    pub(super) fn picture(&self, digest: &str) -> Option<Image> {
        self.pictures.lock().iter().find(|(known, _)| known == digest).map(|(_, image)| image.clone())
    }

    fn keep(&self, digest: &str, image: &Image) {
        let mut pictures = self.pictures.lock();
        pictures.push_front((digest.to_owned(), image.clone()));
        // Small pictures count for more than their size, which bounds their number too.
        let size = |(_, image): &(String, Image)| image.data().len().max(100_000);
        while pictures.len() > 1 && pictures.iter().map(size).sum::<usize>() > MAX_PICTURE_BYTES {
            pictures.pop_back();
        }
    }

    fn send(&self, kind: &'static str, data: Value) {
        // It fails only if the last browser has just left.
        let _ = self.messages.send((kind, data.to_string().into()));
    }
}

impl Listener for Broadcast {
    fn on_report(&self, report: &Report) {
        if self.messages.receiver_count() == 0 {
            return;
        }
        match report {
            Report::Asked { id, text } => self.send("asked", json!({"id": id, "text": text})),
            Report::Event(event) => self.send("event", json!(event)),
            Report::Alert(alert, _) => self.send("alert", json!(alert)),
            Report::Picture { id, evidence, image, .. } => {
                self.keep(&evidence.digest, image);
                self.send("picture", json!({"id": id, "evidence": evidence}));
            }
            Report::Recording { .. } | Report::Checked { .. } => {}
        }
    }
}
