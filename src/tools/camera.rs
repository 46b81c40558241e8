//! Tools that show a camera: now, closer, and earlier.

use anyhow::ensure;
use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Context, Tool, seconds};
use crate::clock::Time;
use crate::frame::Region;
use crate::message::{Content, Image};
use crate::sensors::CameraFrame;

const MAX_PAST_FRAMES: usize = 8;

pub struct GetImage;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetImageArguments {
    /// Topic
    camera: Option<String>,
}

impl Tool for GetImage {
    const NAME: &str = "get_image";
    const DESCRIPTION: &str = "The current picture of a camera.";
    type Arguments = GetImageArguments;

    fn available(&self, context: &Context) -> bool {
        context.cameras.status().iter().any(|camera| camera.stale.is_none())
    }

    async fn call(&self, arguments: GetImageArguments, context: &Context) -> anyhow::Result<Content> {
        Ok(captioned(context.pictures.show_current(arguments.camera.as_deref()).await?))
    }
}

pub struct Zoom;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ZoomArguments {
    left: f64,
    top: f64,
    right: f64,
    bottom: f64,
    /// Picture id; default the last shown
    image: Option<String>,
}

impl Tool for Zoom {
    const NAME: &str = "zoom";
    const DESCRIPTION: &str =
        "A region of a picture at full resolution, to read small detail. Positions run 0-1000 from the top left.";
    type Arguments = ZoomArguments;

    fn available(&self, context: &Context) -> bool {
        !context.pictures.is_empty() || LookBack.available(context)
    }

    async fn call(&self, arguments: ZoomArguments, context: &Context) -> anyhow::Result<Content> {
        let ZoomArguments { left, top, right, bottom, image } = arguments;
        let picture = context.pictures.find(image.as_deref())?;
        let from = picture.locate(left, top)?.floor();
        let to = picture.locate(right, bottom)?.ceil();
        let is_ordered = left < right && top < bottom && from.cmplt(to).all();
        ensure!(is_ordered, "the region is empty: left must be less than right, and top less than bottom");
        let region = Region {
            left: from.x as u32,
            top: from.y as u32,
            width: (to.x - from.x) as u32,
            height: (to.y - from.y) as u32,
        };
        let detail = format!("{}x{} pixels cut from {}", region.width, region.height, picture.id);
        Ok(captioned(context.pictures.show_part(&picture, region, None, detail).await?))
    }
}

pub struct LookBack;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LookBackArguments {
    seconds: f64,
    /// 1-8; default 4
    frames: Option<usize>,
    /// Topic
    camera: Option<String>,
}

impl Tool for LookBack {
    const NAME: &str = "look_back";
    const DESCRIPTION: &str = "Past pictures of a camera, spread from some seconds ago until now, oldest first.";
    type Arguments = LookBackArguments;

    fn available(&self, context: &Context) -> bool {
        context.cameras.status().iter().any(|camera| camera.age_s.is_some())
    }

    async fn call(&self, arguments: LookBackArguments, context: &Context) -> anyhow::Result<Content> {
        ensure!(arguments.seconds >= 0.0, "seconds counts back from now, and cannot be negative");
        let count = arguments.frames.unwrap_or(4);
        ensure!(count > 0, "frames must be from 1 to {MAX_PAST_FRAMES}");
        let past = context.cameras.past(arguments.camera.as_deref())?;
        let now = context.clock.now();
        let chosen = spread(&past, now, arguments.seconds, count.min(MAX_PAST_FRAMES));

        let shown = join_all(chosen.iter().map(|&frame| context.pictures.show_frame(frame.clone()))).await;
        let mut content = Content::default();
        let mut frames = Vec::new();
        for (frame, image) in chosen.iter().zip(shown) {
            frames.push(match &image {
                Ok(image) => json!({"image": image.id, "age_s": seconds(now.since(frame.time))}),
                Err(fault) => json!({"error": fault.to_string(), "age_s": seconds(now.since(frame.time))}),
            });
            content.artifact.images.extend(image);
        }
        ensure!(!content.artifact.is_empty(), "no past frame is usable: {}", json!(frames));

        let mut result =
            json!({"camera": past[0].topic, "history_reaches_s": seconds(now.since(past[0].time)), "frames": frames});
        if let Err(stale) = context.cameras.current(Some(&past[0].topic)) {
            result["note"] = stale.to_string().into();
        }
        content.text = result.to_string();
        Ok(content)
    }
}

/// The frames nearest to evenly spaced times, from `seconds` ago until the newest, each once.
fn spread(past: &[CameraFrame], now: Time, seconds: f64, count: usize) -> Vec<&CameraFrame> {
    let ages: Vec<f64> = past.iter().map(|frame| now.since(frame.time).as_secs_f64()).collect();
    let newest = ages[ages.len() - 1];
    let oldest = seconds.min(ages[0]).max(newest);
    let nearest = |step: usize| {
        let wanted = oldest + (newest - oldest) * step as f64 / (count - 1).max(1) as f64;
        (0..ages.len()).min_by(|&a, &b| (ages[a] - wanted).abs().total_cmp(&(ages[b] - wanted).abs()))
    };
    let mut indices: Vec<_> = (0..count).filter_map(nearest).collect();
    indices.dedup();
    indices.into_iter().map(|index| &past[index]).collect()
}

fn captioned(image: Image) -> Content {
    Content::from(image.caption.clone()).with_image(image)
}
