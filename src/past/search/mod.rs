//! Finds keyframes by description, time and place.
//!
//! An [`Embedder`] puts pictures and texts in one space, where what belongs together is close. SigLIP
//! is built in with the `siglip` feature. A `ImageTextModel` loads it, and a `Search` picks among records.

#[cfg(feature = "siglip")]
mod download;
mod ranker;
#[cfg(feature = "siglip")]
mod siglip;

use std::ops::RangeInclusive;
use std::time::Duration;

use glam::DVec2;

use crate::clock::Time;
use crate::frame::Pixels;
use crate::past::memory::{Embedding, KeyframeRecord};
use crate::sensors::conventions::{ImageTopic, is_map_frame};
pub(crate) use ranker::ImageTextModel;

/// The model that the `lookout` command uses, unless `memory.model` names another.
pub const DEFAULT_MODEL: &str = "google/siglip-base-patch16-224";

/// Frames of one camera that are closer together than this show much the same.
const ONE_SIGHTING: Duration = Duration::from_millis(1500);

/// An image-text model. Its methods block.
pub trait Embedder: Send + Sync {
    /// The vector of a picture.
    fn embed_picture(&self, picture: &Pixels) -> anyhow::Result<Vec<f32>>;

    /// The vector of a description.
    fn embed_text(&self, text: &str) -> anyhow::Result<Vec<f32>>;
}

/// What to look for. Its times are dates, as a record's are.
#[derive(Clone)]
pub(crate) struct Search {
    pub text: Option<Embedding>,
    pub interval: RangeInclusive<Time>,
    pub camera: Option<String>,
    /// Where the robot stood, and within how many metres.
    pub near: Option<(DVec2, f64)>,
    pub count: usize,
}

#[derive(Default)]
pub(crate) struct SearchResult {
    /// Best first, each with its similarity to the text. Without a text, they are newest first.
    pub hits: Vec<(KeyframeRecord, Option<f32>)>,
    /// How many records were of the right time, camera and place.
    pub matching: usize,
    /// The times of those that could not be ranked yet.
    pub not_indexed: Vec<Time>,
    /// How many could not be placed.
    pub without_pose: usize,
    pub oldest: Option<Time>,
    /// The last time before the interval of which there is a record.
    pub last_before: Option<Time>,
}

impl Search {
    pub fn run<'a>(&self, records: impl Iterator<Item = &'a KeyframeRecord> + Clone) -> SearchResult {
        // Before the robot was localised, its poses were in the odometry's frame, which lies elsewhere.
        let is_in_map = |record: &KeyframeRecord| record.pose.as_ref().is_some_and(|pose| is_map_frame(&pose.frame));
        let needs_map = self.near.is_some() && records.clone().any(is_in_map);
        let mut found = SearchResult::default();
        let mut matching = Vec::new();
        for record in records {
            let first = record.earlier.first().copied().unwrap_or(record.time);
            found.oldest = Some(found.oldest.map_or(first, |oldest| oldest.min(first)));
            let before = record.earlier.iter().chain([&record.time]).rfind(|time| *time < self.interval.start());
            found.last_before = found.last_before.max(before.copied().filter(|_| self.is_at_place(record)));
            let lacks_place = self.near.is_some() && (record.pose.is_none() || (needs_map && !is_in_map(record)));
            found.without_pose += usize::from(lacks_place && self.is_in_time(record));
            matching.extend((!lacks_place && self.matches(record)).then_some(record));
        }
        found.matching = matching.len();
        let hits = match &self.text {
            Some(text) => {
                let waiting = matching.iter().filter(|record| record.embedding.is_none());
                found.not_indexed = waiting.map(|record| record.time).collect();
                self.best(&matching, text)
            }
            None => self.spread(matching),
        };
        found.hits = hits.into_iter().map(|(record, score)| (record.clone(), score)).collect();
        found
    }

    pub fn matches(&self, record: &KeyframeRecord) -> bool {
        self.is_in_time(record) && self.is_at_place(record)
    }

    /// A camera may have been stored under another of its topics.
    fn is_at_place(&self, record: &KeyframeRecord) -> bool {
        let is_near = |(place, radius): (DVec2, f64)| {
            record.pose.as_ref().is_some_and(|pose| place.distance(DVec2::new(pose.x, pose.y)) <= radius)
        };
        let is_same = |topic: &String| {
            *topic == *record.camera || ImageTopic::parse(topic).camera == ImageTopic::parse(&record.camera).camera
        };
        self.near.is_none_or(is_near) && self.camera.as_ref().is_none_or(is_same)
    }

    fn is_in_time(&self, record: &KeyframeRecord) -> bool {
        record.earlier.iter().chain([&record.time]).any(|time| self.interval.contains(time))
    }

    fn best<'a>(&self, records: &[&'a KeyframeRecord], text: &Embedding) -> Vec<(&'a KeyframeRecord, Option<f32>)> {
        let score = |record: &&'a KeyframeRecord| Some((*record, record.embedding.as_ref()?.similarity(text)));
        let mut scored: Vec<_> = records.iter().filter_map(score).collect();
        scored.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(b.0.time.cmp(&a.0.time)));
        let mut hits: Vec<(&KeyframeRecord, _)> = Vec::new();
        for (record, score) in scored {
            let repeats = |(hit, _): &(&KeyframeRecord, _)| {
                hit.camera == record.camera && hit.time.abs_diff(record.time) < ONE_SIGHTING
            };
            if hits.len() == self.count {
                break;
            } else if !hits.iter().any(repeats) {
                hits.push((record, Some(score)));
            }
        }
        hits
    }

    /// The newest, and then evenly back to the oldest.
    fn spread<'a>(&self, mut records: Vec<&'a KeyframeRecord>) -> Vec<(&'a KeyframeRecord, Option<f32>)> {
        records.sort_unstable_by_key(|record| std::cmp::Reverse(record.time));
        let count = self.count.min(records.len());
        (0..count).map(|step| (records[step * (records.len() - 1) / (count - 1).max(1)], None)).collect()
    }
}
