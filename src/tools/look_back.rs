//! The tool that shows what changed in a camera's past.

use std::ops::Range;
use std::time::Duration;

use anyhow::ensure;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Context, Tool, off_thread, seconds};
use crate::clock::Time;
use crate::message::Content;
use crate::sensors::RecentFrames;
use crate::sensors::keyframes::{KEYFRAME_INTERVAL, Keyframe, Thumbnail, most_changed};
use crate::sensors::placement::Placement;
use crate::text::rounded;

const MAX_FRAMES: usize = 8;
/// Of more intervals than this, the longest are listed.
const MAX_INTERVALS: usize = 12;
/// Thirty years, which no bag lasts.
const MAX_SECONDS: f64 = 1e9;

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
        let ago = |seconds: f64| now - Duration::from_secs_f64(seconds.min(MAX_SECONDS));
        let interval = ago(from.max(until))..ago(from.min(until));
        let count = frames.unwrap_or(4).min(MAX_FRAMES).min(context.max_pictures);

        let past = context.past.recall(camera.as_deref(), &interval).await?;
        let mut result = describe_coverage(&past, &interval, context);
        let topic = past.newest.topic.clone();
        let unreadable = context.past.unreadable(Some(&topic), &interval);
        let (chosen, left_out) = off_thread(move || choose(&past, &interval, count)).await?;

        let mut content = Content::default().with_doubt(unreadable.as_slice());
        let mut frames = Vec::new();
        for Keyframe { frame, placement, .. } in chosen {
            let age = seconds(now.since(frame.time));
            match context.pictures.show_placed(frame, placement).await {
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

/// The frames to show, oldest first, and how many keyframes with a change are not among them.
fn choose(past: &RecentFrames, interval: &Range<Time>, count: usize) -> anyhow::Result<(Vec<Keyframe>, usize)> {
    let end = scene_at(past, interval.end)?;
    let is_within =
        |keyframe: &&Keyframe| interval.contains(&keyframe.frame.time) && keyframe.frame.time != end.frame.time;
    let within: Vec<_> = past.keyframes.iter().filter(is_within).cloned().collect();
    let mut chosen: Vec<_> = most_changed(&within, &end, count).into_iter().cloned().collect();
    let changes = |keyframes: &[Keyframe]| keyframes.iter().filter(|keyframe| keyframe.change > 0.0).count();
    let left_out = changes(&within) - changes(&chosen);
    if chosen.len() < count {
        chosen.insert(chosen.partition_point(|keyframe| keyframe.frame.time < end.frame.time), end);
    }
    Ok((chosen, left_out))
}

/// The frame that best shows how things stood at a time.
fn scene_at(past: &RecentFrames, time: Time) -> anyhow::Result<Keyframe> {
    let thumbnail = Thumbnail::of_frame(&past.newest.frame)?;
    let newest = Keyframe { frame: past.newest.clone(), thumbnail, change: 0.0, placement: Placement::default() };
    let frames = || past.keyframes.iter().chain([&newest]);
    let before = frames().rfind(|keyframe| keyframe.frame.time <= time);
    // A later frame shows the same only if nothing changed until then.
    let is_same = |after: &&Keyframe| {
        let changed = past.coverage.still.gaps_in(&(time..after.frame.time));
        before.is_none()
            || changed.iter().all(|gap| gap.end == newest.frame.time && length(gap) < KEYFRAME_INTERVAL / 2)
    };
    let after = frames().find(|keyframe| keyframe.frame.time > time).filter(is_same);
    Ok(before
        .into_iter()
        .chain(after)
        .min_by_key(|keyframe| keyframe.frame.time.abs_diff(time))
        .unwrap_or(&newest)
        .clone())
}

fn describe_coverage(past: &RecentFrames, interval: &Range<Time>, context: &Context) -> Value {
    let now = context.clock.now();
    let list = |mut intervals: Vec<Range<Time>>| {
        intervals.retain(|one| length(one) >= KEYFRAME_INTERVAL);
        intervals.sort_by_key(|one| std::cmp::Reverse(length(one)));
        intervals.truncate(MAX_INTERVALS);
        intervals.sort_by_key(|one| one.start);
        let ago = |time| rounded(now.since(time).as_secs_f64(), 1);
        intervals.into_iter().map(|one| [ago(one.start), ago(one.end)]).collect::<Vec<_>>()
    };
    let compared = past.coverage.seen.within(&(Time::from_nanos(i64::MIN)..now));
    let kept = compared
        .first()
        .map(|first| first.start)
        .into_iter()
        .chain(past.keyframes.first().map(|first| first.frame.time));
    let reach = context.past.start().unwrap_or_else(|| kept.fold(past.newest.time, Time::min));
    let mut result = json!({
        "camera": past.newest.topic,
        "history_reaches_s": seconds(now.since(reach)),
        "unchanged_s_ago": list(past.coverage.still.within(interval)),
    });
    let unseen = list(past.coverage.seen.gaps_in(interval));
    if !unseen.is_empty() {
        result["not_seen_s_ago"] = json!(unseen);
    }
    if interval.start < reach && context.past.search_reaches_further() {
        result["earlier"] = json!("use find");
    }
    result
}

fn length(interval: &Range<Time>) -> Duration {
    interval.end.since(interval.start)
}
