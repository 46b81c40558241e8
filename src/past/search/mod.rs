//! Finds keyframes by description, time and place.
//!
//! An [`Embedder`] turns pictures and texts into vectors, which are close if the text describes the picture. A `Search`
//! filters keyframes by time and place, and ranks them by those vectors into a `SearchResult`.
//!
//! - `image_text_model`: loads the embedder, and applies it to descriptions and stored keyframes.
//! - `sightings`: orders the likely sightings by time.
//! - `download`: fetches its files from Hugging Face.

#[cfg(feature = "siglip")]
mod download;
mod image_text_model;
mod sightings;

use std::ops::RangeInclusive;
use std::time::Duration;

use glam::DVec2;

use crate::clock::Time;
use crate::frame::Pixels;
use crate::past::memory::{Embedding, KeyframeRecord};
use crate::sensors::conventions::{ImageTopic, is_map_frame};
use crate::sensors::places::Area;
use crate::storage::cache;
pub(crate) use image_text_model::ImageTextModel;
use sightings::Sightings;

/// The model that the `lookout` command uses, unless `memory.model` names another.
pub const DEFAULT_MODEL: &str = "google/siglip-base-patch16-224";

/// Frames of one camera that are closer in time than this show much the same, so only the best of them is a hit.
const MIN_HIT_SPACING: Duration = Duration::from_millis(1500);

/// Whether the default model is in the cache, so that using it needs no download.
pub(crate) fn has_default_model() -> bool {
    // The weights are downloaded last.
    cache::path(&format!("models/{DEFAULT_MODEL}/model.safetensors")).exists()
}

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
    /// The embedding of the description, if there is one.
    pub text: Option<Embedding>,
    pub interval: RangeInclusive<Time>,
    pub camera: Option<String>,
    /// Where the robot stood.
    pub area: Option<Area>,
    /// The frame of the site's places, which counts as a map's whatever it is called.
    pub map_frame: String,
    /// Which of the records that look like the description come first.
    pub order: Order,
    /// The most hits to return.
    pub count: usize,
}

/// The order of a search's hits.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[schemars(inline, description = "")]
pub(crate) enum Order {
    #[default]
    Best,
    Latest,
    Earliest,
}

/// The hits of a search, and what it could not cover.
#[derive(Default)]
pub(crate) struct SearchResult {
    /// Best first, each with its similarity to the text. Without a text, they are newest first.
    pub hits: Vec<(KeyframeRecord, Option<f32>)>,
    /// In a search for the latest or the earliest, the times in which the thing was likely in view, in that order.
    pub sightings: Vec<RangeInclusive<Time>>,
    /// How many records were of the right time, camera and place.
    pub matching: usize,
    /// The times of the matching records that have no embedding yet, and so could not be ranked.
    pub not_indexed: Vec<Time>,
    /// In a search by place, how many records of the right time were left out as they have no usable pose.
    pub without_pose: usize,
    /// The earliest time of any record, whether it matches or not.
    pub oldest: Option<Time>,
    /// The last time before the interval at which there is a record of the right camera and place.
    pub last_before: Option<Time>,
}

impl Search {
    /// Searches these records.
    pub fn run<'a>(&self, records: impl Iterator<Item = &'a KeyframeRecord> + Clone) -> SearchResult {
        // Poses from before the robot was localised are in the odometry frame, and cannot be compared with a point in
        // the map. So if any record has a pose in the map, only such poses count.
        let is_in_map = |record: &KeyframeRecord| {
            record.pose.as_ref().is_some_and(|pose| is_map_frame(&pose.frame) || pose.frame == self.map_frame)
        };
        let needs_map = self.area.is_some() && records.clone().any(is_in_map);
        let mut found = SearchResult::default();
        let mut matching = Vec::new();
        for record in records {
            found.oldest = record.times().take(1).chain(found.oldest).min();
            if self.matches_camera_and_place(record) {
                found.last_before = found.last_before.max(record.times().rfind(|time| time < self.interval.start()));
            }
            let lacks_place = self.area.is_some() && (record.pose.is_none() || (needs_map && !is_in_map(record)));
            if lacks_place {
                found.without_pose += usize::from(self.matches_time(record));
            } else if self.matches(record) {
                matching.push(record);
            }
        }
        found.matching = matching.len();
        let hits = match &self.text {
            Some(text) => {
                let waiting = matching.iter().filter(|record| record.embedding.is_none());
                found.not_indexed = waiting.map(|record| record.time).collect();
                let score = |record: &&'a KeyframeRecord| Some((*record, record.embedding.as_ref()?.similarity(text)));
                let mut ranked: Vec<_> = matching.iter().filter_map(score).collect();
                // Of two that are equally similar, the newer wins.
                ranked.sort_unstable_by(|(a, a_score), (b, b_score)| {
                    b_score.total_cmp(a_score).then(b.time.cmp(&a.time))
                });
                if self.order == Order::Best {
                    spaced(ranked, self.count)
                } else {
                    let Sightings { times, pictures, beyond } = sightings::in_order(ranked, self.order);
                    found.sightings = times;
                    let beyond = spaced(beyond, self.count / 2);
                    [spaced(pictures, self.count - beyond.len()), beyond].concat()
                }
            }
            None => self.spread_evenly(matching),
        };
        found.hits = hits.into_iter().map(|(record, score)| (record.clone(), score)).collect();
        found
    }

    /// Whether a record is of the right time, camera and place.
    pub fn matches(&self, record: &KeyframeRecord) -> bool {
        self.matches_time(record) && self.matches_camera_and_place(record)
    }

    fn matches_camera_and_place(&self, record: &KeyframeRecord) -> bool {
        let is_in = |area: &Area| record.pose.as_ref().is_some_and(|pose| area.contains(DVec2::new(pose.x, pose.y)));
        // A camera may have been stored under another of its topics.
        let is_same_camera = |topic: &String| {
            *topic == *record.camera || ImageTopic::parse(topic).camera == ImageTopic::parse(&record.camera).camera
        };
        self.area.as_ref().is_none_or(is_in) && self.camera.as_ref().is_none_or(is_same_camera)
    }

    fn matches_time(&self, record: &KeyframeRecord) -> bool {
        record.times().any(|time| self.interval.contains(&time))
    }

    /// Records at even steps from the newest to the oldest, for a search without a text.
    fn spread_evenly<'a>(&self, mut records: Vec<&'a KeyframeRecord>) -> Vec<(&'a KeyframeRecord, Option<f32>)> {
        records.sort_unstable_by_key(|record| std::cmp::Reverse(record.time));
        if self.order == Order::Earliest {
            records.reverse();
        }
        let count = self.count.min(records.len());
        let index_at = |step: usize| step * (records.len() - 1) / (count - 1).max(1);
        (0..count).map(|step| (records[index_at(step)], None)).collect()
    }
}

/// The first `count` of these records, without those that were taken just before or after one that comes earlier.
fn spaced(scored: Vec<(&KeyframeRecord, f32)>, count: usize) -> Vec<(&KeyframeRecord, Option<f32>)> {
    let mut hits: Vec<(&KeyframeRecord, _)> = Vec::new();
    for (record, score) in scored {
        if hits.len() == count {
            break;
        }
        let is_near_a_hit =
            hits.iter().any(|(hit, _)| hit.camera == record.camera && hit.time.abs_diff(record.time) < MIN_HIT_SPACING);
        if !is_near_a_hit {
            hits.push((record, Some(score)));
        }
    }
    hits
}
