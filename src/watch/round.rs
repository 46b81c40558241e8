//! The watches' part in one round of sampling.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Watches;
use super::frames::{ScaledSamples, Scaler};
use super::standing::Watch;
use crate::sensors::keyframes::{Sample, Samples};

pub struct Round<'a> {
    all: &'a Watches,
    watches: Vec<Arc<Watch>>,
}

impl Watches {
    pub fn begin_round(&self) -> Round<'_> {
        Round { all: self, watches: self.all() }
    }
}

impl Round<'_> {
    /// The cameras that must be sampled.
    pub fn topics(&self) -> BTreeSet<String> {
        self.watches.iter().flat_map(|watch| watch.views()).map(|view| view.topic).collect()
    }

    pub async fn finish(self, samples: &Samples, scaler: &mut Scaler) {
        let max_side = self.all.with.settings.borrow().style.max_side;
        let recheck_interval = self.all.budget.recheck_interval(self.watches.len());
        // They are read again, as a camera may have come to life while it was sampled.
        let watches: Vec<_> = self.watches.iter().map(|watch| (watch, watch.views())).collect();
        let due: Vec<_> =
            watches.iter().flat_map(|(watch, views)| watch.due_for_check(views, recheck_interval)).collect();
        let mut scaled = ScaledSamples::new();
        let unsampled = Sample::default();
        for topic in watches.iter().flat_map(|(_, views)| views).map(|view| view.topic.as_str()) {
            if !scaled.contains_key(topic) {
                let sample = samples.get(topic).unwrap_or(&unsampled);
                scaled.insert(topic.to_owned(), scaler.scale(sample, due.contains(&topic), max_side).await);
            }
        }
        for (watch, views) in &watches {
            watch.take_samples(views, &scaled);
        }
        self.all.end(Watch::has_expired, "the command that the watch was tied to has stopped renewing it");
    }
}
