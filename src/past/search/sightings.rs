//! Orders the likely sightings of a thing by time, for "where was it last?" and "since when is it there?".
//!
//! An image-text model's scores have no fixed meaning, so a picture is likely by how it compares with the others. A
//! sighting is a run of a camera's likely pictures, with no other picture between them.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use super::Order;
use crate::clock::Time;
use crate::past::memory::KeyframeRecord;

/// A picture is likely if its score is this far on the way from that of an ordinary picture to the best.
const LIKELY: f32 = 0.6;

type Scored<'a> = (&'a KeyframeRecord, f32);

/// The likely sightings of a thing, in the wanted order.
#[derive(Default)]
pub struct Sightings<'a> {
    pub times: Vec<RangeInclusive<Time>>,
    /// The best picture of each. The first is also shown by its very latest or earliest, as the thing may have moved
    /// while it was in view.
    pub pictures: Vec<Scored<'a>>,
    /// The pictures that are later than the latest sighting, or earlier than the earliest, best first. A thing that
    /// is farther off or among others scores lower, so its true last sighting can be one of these.
    pub beyond: Vec<Scored<'a>>,
}

/// Takes records that are best first.
pub fn in_order(mut ranked: Vec<Scored<'_>>, order: Order) -> Sightings<'_> {
    let Some(&(_, best)) = ranked.first() else { return Default::default() };
    // The thing may be in most pictures, so an ordinary one is taken from near the end.
    let ordinary = ranked[ranked.len() * 9 / 10].1;
    let is_likely = |(_, score): &Scored<'_>| *score >= ordinary + (best - ordinary) * LIKELY;

    let mut in_time = ranked.clone();
    in_time.sort_by_key(|(record, _)| (&record.camera, record.time));
    let runs = in_time.chunk_by(|a, b| a.0.camera == b.0.camera && is_likely(a) == is_likely(b));
    let mut sightings: Vec<_> = runs.filter(|run| is_likely(&run[0])).collect();
    let outermost = |run: &'_ [Scored<'_>]| if order == Order::Latest { run.len() - 1 } else { 0 };
    sightings.sort_by_key(|run| run[outermost(run)].0.time);
    if order == Order::Latest {
        sightings.reverse();
    }
    let first = sightings.first().map(|run| run[outermost(run)]);
    let best_of_each = sightings.iter().filter_map(|run| run.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1)));
    let times = sightings.iter().map(|run| run[0].0.time..=run[run.len() - 1].0.time).collect();
    let further = if order == Order::Latest { Ordering::Greater } else { Ordering::Less };
    ranked.retain(|(record, _)| first.is_some_and(|(first, _)| record.time.cmp(&first.time) == further));
    Sightings { times, pictures: first.into_iter().chain(best_of_each).collect(), beyond: ranked }
}
