//! Distances from a depth camera. Where one cannot be trusted, the result is "unknown" and why.

use std::time::Duration;

use glam::{DVec2, DVec3};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::picture::{Origin, Picture};
use super::{Context, Tool, metres, off_thread, seconds};
use crate::frame::{Decoded, DepthMap};
use crate::message::Content;
use crate::sensors::conventions::ImageTopic;
use crate::sensors::{Alignment, Calibration, CameraFrame, DepthSource, Transforms};
use crate::text::rounded;

/// The patch is 5 by 5 pixels of the depth frame.
const PATCH_RADIUS: u32 = 2;
const MIN_READINGS: usize = 7;
/// How far apart in time the picture and its depth may be: a slow depth camera gets more room.
const GAP_ALLOWED: Duration = Duration::from_millis(250);
const GAP_ALLOWED_WHEN_SLOW: Duration = Duration::from_secs(1);

/// How far apart a raw and a rectified picture may be at the spot: about half a degree.
const MAX_RAY_GAP: f64 = 0.01;

pub struct MeasureDistance;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    x: f64,
    y: f64,
    /// Picture id; default the last shown
    image: Option<String>,
}

impl Tool for MeasureDistance {
    const NAME: &str = "measure_distance";
    const DESCRIPTION: &str = "The distance to a spot in a camera's picture. Positions run 0-1000 from the top left.";
    type Arguments = Arguments;

    fn available(&self, context: &Context) -> bool {
        let has_depth = |topic: &str| {
            let newest = context.cameras.past(Some(topic)).ok().and_then(|mut past| past.pop());
            newest.and_then(|colour| context.cameras.depth_for(&colour)?.1).is_some()
        };
        context.cameras.status().iter().any(|camera| has_depth(&camera.topic))
    }

    async fn call(&self, arguments: Arguments, context: &Context) -> anyhow::Result<Content> {
        let picture = context.pictures.find(arguments.image.as_deref())?;
        let pixel = picture.locate(arguments.x, arguments.y)?;
        let spot = pixel / DVec2::new(picture.full_size.0.into(), picture.full_size.1.into());
        let detail = format!("{} with a ring on the measured spot", picture.id);
        let marked = context.pictures.show(picture.origin.clone(), Some(picture.region), Some(pixel), Some(detail));
        let (measured, marked) = futures::join!(measure(&picture, spot, context), marked);
        let result = measured.unwrap_or_else(|reason| json!({"distance": "unknown", "reason": reason}));
        Ok(Content::from(result.to_string()).with_image(marked?))
    }
}

/// `spot` runs from 0 to 1 across the whole frame.
async fn measure(picture: &Picture, spot: DVec2, context: &Context) -> Result<Value, String> {
    let Origin::Camera { colour, depth: pinned } = &picture.origin else {
        return Err(format!("{} is not from a camera, so it has no depth", picture.id));
    };
    let (source, depth) = nearest_depth(colour, pinned.clone(), context)?;
    let calibration = aligned_calibration(picture, colour, &source, &depth, context)?;
    let ray_in = |colour: &CameraFrame| calibration.ray(spot, ImageTopic::parse(&colour.topic).is_rectified());
    let ray = ray_in(colour)?;
    if source.alignment != Alignment::Vouched && ray.distance(ray_in(&depth)?) > MAX_RAY_GAP {
        return Err(format!(
            "only one of {} and {} is rectified, so they differ at this spot",
            colour.topic, depth.topic
        ));
    }

    let frame = depth.frame.clone();
    let depth_m = match off_thread(move || frame.decode()).await {
        Ok(Decoded::Depth(map)) => patch_median(&map, spot)?,
        Ok(_) => return Err(format!("{} does not hold depth", depth.topic)),
        Err(fault) => return Err(format!("the frame on {} is unusable, as {fault}", depth.topic)),
    };
    let point = ray * f64::from(depth_m);
    if !point.is_finite() {
        return Err("the camera's calibration gives no ray for this spot".into());
    }
    let age = || context.cameras.age(colour);
    let in_robot = context.robot.transforms.wait_for(|tf| in_robot_frame(point, colour, age(), tf)).await;
    let mut result = json!({
        "depth_m": rounded(point.z, 3),
        "range_m": rounded(point.length(), 3),
        "point_camera_m": metres(point),
        "age_s": seconds(age()),
    });
    match in_robot {
        Ok((frame, point)) => {
            result["point_robot_m"] = metres(point);
            result["robot_frame"] = frame.into();
        }
        Err(reason) => result["point_robot_m"] = format!("unknown: {reason}").into(),
    }
    Ok(result)
}

/// The pinned frame may have left the history, and a nearer one may have arrived since.
fn nearest_depth(
    colour: &CameraFrame,
    pinned: Option<CameraFrame>,
    context: &Context,
) -> Result<(DepthSource, CameraFrame), String> {
    let (source, kept) = (context.cameras.depth_for(colour))
        .ok_or_else(|| format!("no depth topic was found for {}; tools.depth_topics can name one", colour.topic))?;
    let depth = pinned.into_iter().chain(kept).min_by_key(|depth| depth.apart_from(colour));
    let depth = depth.ok_or_else(|| format!("{} has sent no usable frame", source.topic))?;

    let status = context.cameras.status().into_iter().find(|camera| *camera.topic == *depth.topic);
    let period = status.and_then(|status| Duration::try_from_secs_f64(1.0 / status.rate_hz?).ok());
    match depth.apart_from(colour) {
        gap if gap <= period.unwrap_or_default().clamp(GAP_ALLOWED, GAP_ALLOWED_WHEN_SLOW) => Ok((source, depth)),
        gap => Err(format!("the nearest frame on {} is {:.1} s from this picture", depth.topic, gap.as_secs_f64())),
    }
}

/// The picture's calibration, provided that the depth frame shows the same view.
fn aligned_calibration(
    picture: &Picture,
    colour: &CameraFrame,
    source: &DepthSource,
    depth: &CameraFrame,
    context: &Context,
) -> Result<Calibration, String> {
    let unaligned = |why: &str| Err(format!("{} is not aligned with {}: {why}", depth.topic, colour.topic));
    let colour_frame = &colour.frame.header.frame_id;
    let depth_frame = &depth.frame.header.frame_id;
    if source.alignment == Alignment::Unstated && (colour_frame != depth_frame || colour_frame.is_empty()) {
        return unaligned(&format!(
            "their frames are {depth_frame:?} and {colour_frame:?}; turn on the driver's alignment"
        ));
    }
    let aspect = |(width, height): (u32, u32)| f64::from(width) / f64::from(height);
    let differs = |a: f64, b: f64| (a / b - 1.0).abs() > 0.02;
    if differs(aspect(picture.full_size), aspect(depth.frame.check().map_err(|fault| fault.to_string())?)) {
        return unaligned("their pictures have different shapes");
    }

    let topics = [&colour.topic, &depth.topic].map(|topic| ImageTopic::parse(topic).camera_info());
    let calibration = match topics.each_ref().map(|topic| context.robot.calibration(topic)) {
        [Some(a), Some(b)]
            if source.alignment == Alignment::Unstated
                && differs(a.raw[0] / f64::from(a.size.0), b.raw[0] / f64::from(b.size.0)) =>
        {
            return unaligned("their fields of view differ");
        }
        [Some(calibration), _] | [None, Some(calibration)] => calibration,
        [None, None] => return Err(format!("the intrinsics are missing: no camera_info has come on {}", topics[0])),
    };
    if differs(calibration.aspect(), aspect(picture.full_size)) {
        return Err("the camera_info describes a picture of another shape".into());
    }
    Ok(calibration)
}

/// The median is a real reading, so a patch across an edge gives one side, never the air between.
fn patch_median(map: &DepthMap, spot: DVec2) -> Result<f32, &'static str> {
    let around = |position: f64, side: u32| {
        let centre = ((position * f64::from(side)) as u32).min(side - 1);
        centre.saturating_sub(PATCH_RADIUS)..=centre + PATCH_RADIUS
    };
    let (width, height) = map.size();
    let patch = around(spot.y, height).flat_map(|y| around(spot.x, width).map(move |x| (x, y)));
    let reading = |(x, y)| if map.is_too_close(x, y) { Some(f32::NEG_INFINITY) } else { map.at(x, y) };
    let mut readings: Vec<f32> = patch.filter_map(reading).collect();
    if readings.len() < MIN_READINGS {
        return Err("the depth camera has no reading at this spot (a hole)");
    }
    readings.sort_by(f32::total_cmp);
    Some(readings[(readings.len() - 1) / 2])
        .filter(|median| median.is_finite())
        .ok_or("something at this spot is too close for the depth camera to measure")
}

fn in_robot_frame(
    point: DVec3,
    colour: &CameraFrame,
    age: Duration,
    transforms: &Transforms,
) -> Result<(String, DVec3), String> {
    let header = &colour.frame.header;
    if transforms.is_empty() {
        return Err("there is no TF".into());
    }
    let robot = transforms.robot_frame();
    let pose = transforms.lookup(&header.frame_id, &robot, Some(header.stamp_ns)).map_err(|error| error.to_string())?;
    if pose.age.is_some_and(|pose_age| pose_age > age) && pose.is_stale() {
        return Err("the camera's transform is stale".into());
    }
    // Simulators often stamp pictures with the camera's link, whose y axis points left, not down.
    if !header.frame_id.contains("optical") && pose.transform.y_axis.z > -0.3 {
        return Err(format!("{} does not seem to be an optical frame", header.frame_id));
    }
    Ok((robot, pose.transform.transform_point3(point)))
}
