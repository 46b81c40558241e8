//! [`LookBack`], the tool that shows what changed in front of a camera during an interval.
//!
//! It picks the keyframes that differ most, and lists the times at which nothing changed or nothing was seen.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use anyhow::ensure;
use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, Tool, off_thread, seconds};
use crate::clock::Time;
use crate::message::Content;
use crate::past::memory::KeyframeRecord;
use crate::past::search::{Order, Search};
use crate::sensors::RecentFrames;
use crate::sensors::keyframes::{KEYFRAME_INTERVAL, Keyframe, Thumbnail, most_changed};
use crate::sensors::placement::Placement;
use crate::text::rounded;

const MAX_FRAMES: usize = 8;
/// The most still or unseen intervals that a result lists. If there are more, it lists the longest.
const MAX_INTERVALS: usize = 12;
/// Arguments are capped at this so that the arithmetic cannot overflow. It is thirty years, which no bag lasts.
const MAX_SECONDS: f64 = 1e9;

/// The `look_back` tool.
pub struct LookBack;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LookBackArguments {
    /// Start, in seconds ago
    seconds: f64,
    /// End, in seconds ago; default 0
    until: Option<f64>,
    /// 1-8; default 4
    frames: Option<usize>,
    /// Topic
    camera: Option<String>,
}

impl Tool for LookBack {
    const NAME: &str = "look_back";
    const DESCRIPTION: &str = "A camera's past: the pictures in which most changed, and when nothing did. It compares \
                               4 frames a second, over the last minute or so, or all of a recording.";
    const READ_ONLY: bool = true;
    type Arguments = LookBackArguments;

    fn available(&self, context: &Context) -> bool {
        context.cameras.status().iter().any(|camera| camera.age_s.is_some())
    }

    async fn call(&self, arguments: LookBackArguments, context: &Context) -> anyhow::Result<Content> {
        let LookBackArguments { seconds: from, until, frames, camera } = arguments;
        let until = until.unwrap_or(0.0);
        ensure!(from >= 0.0 && until >= 0.0, "seconds and until count back from now, and cannot be negative");
        ensure!(frames != Some(0), "frames must be from 1 to {MAX_FRAMES}");
        let now = context.clock.now();
        // The present is as late as there are frames. Any other moment counts back from the question.
        let ago = |seconds: f64| if seconds == 0.0 { now } else { context.asked_at } - Duration::from_secs_f64(seconds.min(MAX_SECONDS));
        let interval = ago(from.max(until))..ago(from.min(until));
        let count = frames.unwrap_or(4).min(MAX_FRAMES).min(context.max_pictures);

        let past = context.past.recall(camera.as_deref(), &interval).await?;
        let topic = past.newest.topic.clone();
        let history_start = history_start(&past, now);
        // The memory gets a share of the pictures if it has a part of the interval, and all if it has the whole.
        let is_all_earlier = interval.end < history_start;
        let earlier = interval.start..=interval.end.min(history_start - KEYFRAME_INTERVAL);
        let remembered = remembered(&topic, earlier, if is_all_earlier { count } else { count / 2 }, context).await?;
        let count = if is_all_earlier && !remembered.is_empty() { 0 } else { count - remembered.len() };
        let covered =
            if remembered.is_empty() { interval.clone() } else { history_start.min(interval.end)..interval.end };
        let mut result = describe_coverage(&past, &covered, context);
        if !remembered.is_empty() {
            result["earlier"] = json!("the pictures from before that are spread evenly, from memory; find has more");
        }
        let unreadable = context.past.unreadable(Some(&topic), &interval);
        let (chosen, left_out) = off_thread(move || choose(&past, &interval, count)).await?;

        let mut content = Content::default().with_doubt(unreadable.as_slice());
        let mut frames = Vec::new();
        for record in &remembered {
            let age = seconds(context.past.date_of(now).since(record.time));
            let image = context.pictures.show_found(context.past.frame_of(record).await?, record, None).await?;
            frames.push(json!({"image": content.artifact.images.push_mut(image).id, "age_s": age}));
        }
        let show = |Keyframe { frame, placement, .. }| async move {
            (seconds(now.since(frame.time)), context.pictures.show_placed(frame, placement).await)
        };
        for (age, shown) in join_all(chosen.into_iter().map(show)).await {
            match shown {
                Ok(image) => frames.push(json!({"image": content.artifact.images.push_mut(image).id, "age_s": age})),
                Err(fault) => frames.push(json!({"error": fault.to_string(), "age_s": age})),
            }
        }
        ensure!(!content.artifact.is_empty(), "no past frame is usable: {}", json!(frames));
        result["frames"] = frames.into();
        if left_out > 0 {
            result["changes_not_shown"] = format!("{left_out}; a shorter interval shows more of them").into();
        }
        if let Err(stale) = context.cameras.current(Some(&topic)) {
            result["note"] = stale.to_string().into();
        }
        content.text = result.to_string();
        Ok(content)
    }
}

/// Pictures from a robot's memory at even steps through an interval, oldest first.
async fn remembered(
    camera: &str,
    interval: RangeInclusive<Time>,
    count: usize,
    context: &Context,
) -> anyhow::Result<Vec<KeyframeRecord>> {
    if !context.past.search_reaches_further() || interval.is_empty() || count == 0 {
        return Ok(Vec::new());
    }
    let search = Search {
        text: None,
        interval: context.past.date_of(*interval.start())..=context.past.date_of(*interval.end()),
        camera: Some(camera.to_owned()),
        area: None,
        map_frame: String::new(),
        order: Order::Earliest,
        count,
    };
    Ok(context.past.search(search, context.timeout).await?.hits.into_iter().map(|(record, _)| record).collect())
}

/// The frames to show, oldest first, and how many keyframes with a change are not among them.
fn choose(past: &RecentFrames, interval: &Range<Time>, count: usize) -> anyhow::Result<(Vec<Keyframe>, usize)> {
    if count == 0 {
        return Ok((Vec::new(), 0));
    }
    let end = scene_at(past, interval.end)?;
    let is_within =
        |keyframe: &&Keyframe| interval.contains(&keyframe.frame.time) && keyframe.frame.time != end.frame.time;
    let within: Vec<_> = past.keyframes.iter().filter(is_within).cloned().collect();
    // A change can be told only from how the scene looked before it, if that was still.
    let first_change =
        within.iter().chain([&end]).find(|keyframe| keyframe.change > 0.0).map(|keyframe| keyframe.frame.time);
    let before = first_change.and_then(|change| past.keyframes.iter().rfind(|keyframe| keyframe.frame.time < change));
    let mut chosen: Vec<_> = most_changed(&within, &end, count).into_iter().cloned().collect();
    if let Some(before) = before.filter(|before| {
        count > 2 && before.change == 0.0 && chosen.first().is_none_or(|first| first.frame.time > before.frame.time)
    }) {
        chosen = [before].into_iter().chain(most_changed(&within, &end, count - 1)).cloned().collect();
    }
    let changes = |keyframes: &[Keyframe]| keyframes.iter().filter(|keyframe| keyframe.change > 0.0).count();
    let left_out = changes(&within).saturating_sub(changes(&chosen));
    if chosen.len() < count {
        chosen.insert(chosen.partition_point(|keyframe| keyframe.frame.time < end.frame.time), end);
    }
    Ok((chosen, left_out))
}

/// The frame that best shows the scene at a time: the last one before it, or the next if that is nearer and the same.
fn scene_at(past: &RecentFrames, time: Time) -> anyhow::Result<Keyframe> {
    let thumbnail = Thumbnail::of_frame(&past.newest.frame)?;
    let newest = Keyframe { frame: past.newest.clone(), thumbnail, change: 0.0, placement: Placement::default() };
    let frames = || past.keyframes.iter().chain([&newest]);
    let before = frames().rfind(|keyframe| keyframe.frame.time <= time);
    // A later frame shows the same scene only if nothing changed in between. The short time just before the newest
    // frame has not been compared yet, so that does not count as a change.
    let is_unchanged_until = |later: &Keyframe| {
        let not_still = past.coverage.still.gaps_in(&(time..later.frame.time));
        not_still.iter().all(|gap| gap.end == newest.frame.time && length(gap) < KEYFRAME_INTERVAL / 2)
    };
    let after = frames().find(|keyframe| keyframe.frame.time > time);
    let best = match (before, after) {
        (Some(before), Some(after)) => {
            let is_nearer = after.frame.time.abs_diff(time) < before.frame.time.abs_diff(time);
            if is_nearer && is_unchanged_until(after) { after } else { before }
        }
        _ => before.or(after).unwrap_or(&newest),
    };
    Ok(best.clone())
}

/// The start of the result: how far back the history reaches, when nothing changed, and when nothing was seen.
fn describe_coverage(past: &RecentFrames, interval: &Range<Time>, context: &Context) -> Value {
    let now = context.clock.now();
    let earliest = context.past.start().unwrap_or_else(|| history_start(past, now));
    let mut result = json!({
        "camera": past.newest.topic,
        "history_reaches_s": seconds(now.since(earliest)),
        "unchanged_s_ago": longest_in_seconds_ago(past.coverage.still.within(interval), now),
    });
    let unseen = longest_in_seconds_ago(past.coverage.seen.gaps_in(interval), now);
    if !unseen.is_empty() {
        result["not_seen_s_ago"] = json!(unseen);
    }
    result
}

/// The earliest time at which the history has a frame, or has compared frames.
fn history_start(past: &RecentFrames, now: Time) -> Time {
    let mut earliest = past.newest.time;
    if let Some(first_compared) = past.coverage.seen.within(&(Time::from_nanos(i64::MIN)..now)).first() {
        earliest = earliest.min(first_compared.start);
    }
    if let Some(first_keyframe) = past.keyframes.first() {
        earliest = earliest.min(first_keyframe.frame.time);
    }
    earliest
}

/// The longest intervals, oldest first, each as its start and its end in seconds ago.
fn longest_in_seconds_ago(mut intervals: Vec<Range<Time>>, now: Time) -> Vec<[f64; 2]> {
    intervals.retain(|interval| length(interval) >= KEYFRAME_INTERVAL);
    intervals.sort_by_key(|interval| std::cmp::Reverse(length(interval)));
    intervals.truncate(MAX_INTERVALS);
    intervals.sort_by_key(|interval| interval.start);
    let ago = |time| rounded(now.since(time).as_secs_f64(), 1);
    intervals.into_iter().map(|interval| [ago(interval.start), ago(interval.end)]).collect()
}

fn length(interval: &Range<Time>) -> Duration {
    interval.end.since(interval.start)
}
