//! Measures the distance to a thing in a picture. If a distance cannot be trusted, the result is "unknown", with the
//! reason.
//!
//! The tools [`MeasureDistance`] and [`PointAt`] turn the model's coordinates into a [`Target`], and take a
//! [`Measurement`] of it.
//!
//! - `measurement`: tries each range sensor in turn, and places the result on the robot and in the map.
//! - `point_at`: the tool that marks a thing for the operator, and also measures it.

mod measurement;
mod point_at;

use std::time::Duration;

use anyhow::bail;
use glam::{DVec2, DVec3};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::picture::{Annotation, Picture};
use super::{Context, Tool};
use crate::message::{Content, Image};
use crate::past::LaterLooks;
use crate::ranging::{Target, has_clouds};
use crate::sensors::CameraFrame;
use crate::sensors::placement::Placement;
use crate::time_spec::local_time;
use measurement::Measurement;
pub use point_at::PointAt;

/// What an older picture shows may have changed since.
const OLD_PICTURE: Duration = Duration::from_secs(10);
/// A model would take a plain "no" for proof that the robot has not been back.
const NO_CLEAR_LOOK: &str = "not clearly; a later picture may show it from afar, at its border or without range data";

/// The `measure_distance` tool.
pub struct MeasureDistance;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DistanceArguments {
    x: Option<f64>,
    y: Option<f64>,
    left: Option<f64>,
    top: Option<f64>,
    right: Option<f64>,
    bottom: Option<f64>,
    /// Picture id; default the last shown
    image: Option<String>,
}

impl Tool for MeasureDistance {
    const NAME: &str = "measure_distance";
    const DESCRIPTION: &str = "The distance to a thing in a camera's picture. Give x and y of a spot on it, or a tight box \
                               around it, which adds its size. range_m is straight from the camera, depth_m along its axis. Also its 3D \
                               point on the robot (x forward, y left, z up), in the camera's optical frame \
                               and in the map. In an old picture, it also shows the latest look at that spot. {positions}";
    const READ_ONLY: bool = true;
    type Arguments = DistanceArguments;

    fn available(&self, context: &Context) -> bool {
        can_measure(context) || context.past.has_ranges()
    }

    async fn call(&self, arguments: DistanceArguments, context: &Context) -> anyhow::Result<Content> {
        let DistanceArguments { x, y, left, top, right, bottom, image } = arguments;
        let position = ModelCoordinates::read(x.zip(y), [left, top, right, bottom])?;
        let picture = context.pictures.find(image.as_deref())?;
        let target = position.locate(&picture, context)?;
        let what = if target.corners.is_some() { "your box" } else { "a ring on your spot" };
        let annotation = Annotation { corners: target.corners, ..Annotation::ring(target.spot) };
        let marked = context.pictures.show_part(
            &picture,
            picture.region,
            Some(annotation),
            format!("{} with {what}", picture.id),
        );
        let (measurement, marked) = futures::join!(Measurement::take(&picture, target, context), marked);
        let result = measurement.describe(&picture, context);
        Ok(tool_result(result, marked?, &measurement, &picture, context).await)
    }
}

/// Whether any camera has a frame, and depth or a point cloud with which to measure in it.
pub(crate) fn can_measure(context: &Context) -> bool {
    let cameras = context.cameras.status();
    let mut newest = cameras.iter().filter_map(|camera| context.cameras.past(Some(&camera.topic)).ok()?.pop());
    let has_clouds = has_clouds(context.past.sensors());
    newest.any(|frame| {
        has_clouds
            || frame.frame.is_depth()
            || context.cameras.depth_for(&frame).is_some_and(|(_, depth)| depth.is_some())
    })
}

/// Where the thing in a box is in the map, with the name of the map's frame.
/// The corners are in the pixels of the upright frame.
pub(crate) async fn place_in_map(
    frame: CameraFrame,
    placement: Placement,
    corners: [DVec2; 2],
    context: &Context,
) -> Option<(String, DVec3)> {
    let size = frame.frame.turn.size(frame.frame.check().ok()?);
    let target = Target { spot: corners[0].midpoint(corners[1]), corners: Some(corners) };
    let measurement = Measurement::in_frame(&frame, None, &placement, (target, size), context).await;
    measurement.point_in_map()
}

/// A spot or a box, in the model's own units.
#[derive(Clone, Copy)]
struct ModelCoordinates {
    spot: (f64, f64),
    /// Left, top, right and bottom.
    bounds: Option<[f64; 4]>,
    /// Whether the spot was given, and is not just the box's centre.
    has_spot: bool,
}

impl ModelCoordinates {
    /// Validates a tool's arguments. Without a spot, the centre of the box is used.
    fn read(spot: Option<(f64, f64)>, sides: [Option<f64>; 4]) -> anyhow::Result<Self> {
        let bounds = match sides {
            [Some(left), Some(top), Some(right), Some(bottom)] if left < right && top < bottom => {
                Some([left, top, right, bottom])
            }
            [None, None, None, None] => None,
            _ => bail!("a box needs left less than right, and top less than bottom"),
        };
        let centre = bounds.map(|[left, top, right, bottom]| (left.midpoint(right), top.midpoint(bottom)));
        let Some(chosen) = spot.or(centre) else { bail!("give x and y, or left, top, right and bottom") };
        Ok(Self { spot: chosen, bounds, has_spot: spot.is_some() })
    }

    /// The box's corners in the pixels of the whole upright frame.
    fn corners(self, picture: &Picture, context: &Context) -> anyhow::Result<Option<[DVec2; 2]>> {
        let Some([left, top, right, bottom]) = self.bounds else { return Ok(None) };
        let locate = |x, y| picture.locate(x, y, context.coordinates);
        Ok(Some([locate(left, top)?, locate(right, bottom)?]))
    }

    /// The target to measure. If the model gave both a spot and a box, the spot is measured.
    fn locate(self, picture: &Picture, context: &Context) -> anyhow::Result<Target> {
        let spot = picture.locate(self.spot.0, self.spot.1, context.coordinates)?;
        let corners = self.corners(picture, context)?;
        Ok(Target { spot, corners: if self.has_spot { None } else { corners } })
    }
}

/// Puts a tool's result together. If the picture is too old to measure in, a current one is attached too, which saves
/// the model a step.
async fn tool_result(
    mut result: Value,
    marked: Image,
    measurement: &Measurement,
    picture: &Picture,
    context: &Context,
) -> Content {
    let mut images = vec![marked];
    images.extend(look_again(&mut result, measurement, picture, context).await);
    if measurement.needs_new_picture
        && let Some(frame) = picture.origin.camera_frame()
        && let Ok(new) = context.pictures.show_current(Some(&frame.topic)).await
    {
        result["try_again_with_image"] = json!(new.id);
        images.push(new);
    }
    images.into_iter().fold(Content::from(result.to_string()), Content::with_image).with_doubt(&measurement.doubt)
}

/// For a thing in an old picture, adds to the result when the robot has looked at its place since. Returns the picture
/// of the latest look, in which the model can see whether the thing is still there.
async fn look_again(
    result: &mut Value,
    measurement: &Measurement,
    picture: &Picture,
    context: &Context,
) -> Option<Image> {
    let taken = picture.origin.camera_frame()?.time;
    let (map, point) = measurement.point_in_map().filter(|_| context.clock.now().since(taken) > OLD_PICTURE)?;
    let LaterLooks { looks, is_cut_short } = context.past.later_looks(map, point, taken + OLD_PICTURE).await?;
    let Some((latest, spot)) = looks.first() else {
        result["spot_looked_at_again"] = if is_cut_short { "unknown" } else { NO_CLEAR_LOOK }.into();
        return None;
    };
    let times: Value = looks.iter().map(|(record, _)| local_time(record.time.as_timestamp())).collect();
    result["spot_looked_at_again"] = json!({if is_cut_short { "lately_at" } else { "at" }: times});
    let frame = context.past.frame_of(latest).await.ok()?;
    let detail = format!("the latest look at that spot of {}, which is ringed", picture.id);
    let image = context.pictures.show_ringed(frame, latest, *spot, detail).await.ok()?;
    result["spot_looked_at_again"]["image"] = json!(image.id);
    Some(image)
}
